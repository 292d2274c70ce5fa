"""Run Atheris on one parser.

Usage: python -m fuzz.parsers TARGET SECONDS WORK_DIRECTORY
"""

import json
import os
import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["directory"]):
    # `directory` imports these lazily, too late to be instrumented.
    import directory.services.release_listing
    import directory.services.verify  # noqa: F401
    from directory.releases import storage
    from fuzz import format_properties, format_seeds, properties, proposal_properties
    from fuzz.seeds import KEYS, PROFILES, SESSIONS, TOKENS, TRANSCRIPTS, VALUES

EDGE_CASE_SCALARS = [None, True, -1, 1e308, 10**30, float("nan"), "", "\ud800", "secret"]
EDGE_CASE_VALUES = [*EDGE_CASE_SCALARS, [], {}, [None], [[]], {"type": []}]


def fuzz_frontmatter(data):
    properties.check_parsing(data.decode(errors="ignore"))


def fuzz_edits(data):
    """Decode `data` as a key index, a value index, the file, a NUL, and a string to use as key, value and body."""
    if len(data) <= 2:
        return
    text, _, fuzzed_string = data[2:].decode(errors="ignore").partition("\0")
    keys = [*KEYS, fuzzed_string]
    values = [*VALUES, fuzzed_string, [fuzzed_string, "Read"], {"language": "Go", "a": fuzzed_string}]
    properties.check_editing(text, keys[data[0] % len(keys)], values[data[1] % len(values)], fuzzed_string)


def fuzz_sections(data):
    """Decode `data` as a parent profile, a NUL and its child."""
    parent_text, _, child_text = data.decode(errors="ignore").partition("\0")
    format_properties.check_headings(parent_text)
    format_properties.check_section_edits(parent_text, child_text)


def fuzz_evals(data):
    """Decode `data` as an eval file, a NUL, and a string to use as task, variable and assertion."""
    text, _, fuzzed_string = data.decode(errors="ignore").partition("\0")
    format_properties.check_eval_file(text, fuzzed_string)


def fuzz_releases(data):
    format_properties.check_release(data)


def mutate_json_lines(data, max_size, seed):
    """Replace one value in the JSON lines of `data`. Mutate bytes only 30% of the time: that mostly breaks the JSON."""
    rng = random.Random(seed)
    try:
        records = [json.loads(line) for line in data.splitlines()]
    except (ValueError, RecursionError):
        records = []
    if not records or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    locations = list(_iter_locations(records))
    target_container, target_key = rng.choice(locations)
    source_container, source_key = rng.choice(locations)
    replacement = rng.choice([source_container[source_key], rng.choice(EDGE_CASE_VALUES)])
    target_container[target_key] = json.loads(json.dumps(replacement))  # A deep copy, so that no cycle can form.
    return "\n".join(map(json.dumps, records)).encode()[:max_size]


def _iter_locations(value):
    """Yield (container, key or index) for every value nested in `value`."""
    if isinstance(value, dict):
        keys = value.keys()
    elif isinstance(value, list):
        keys = range(len(value))
    else:
        return
    for key in keys:
        yield value, key
        yield from _iter_locations(value[key])


def make_edit_seeds():
    seeds = []
    for text in PROFILES:
        for key_index in range(len(KEYS)):
            value_index = key_index * 7 % 256
            seeds.append(bytes([key_index, value_index]) + text.encode() + b"\0New: text")
    return seeds


def write_dictionary(path):
    """Write `TOKENS` in libFuzzer's dictionary format."""
    lines = []
    for token in (*TOKENS, *format_seeds.FORMAT_TOKENS):
        escaped = "".join(f"\\x{byte:02x}" for byte in token.encode())
        lines.append(f'"{escaped}"\n')
    path.write_text("".join(lines))


def main(target_name, seconds, work_directory):
    targets = {
        "frontmatter": (fuzz_frontmatter, [text.encode() for text in PROFILES], None),
        "edits": (fuzz_edits, make_edit_seeds(), None),
        "transcripts": (properties.check_transcript, TRANSCRIPTS, mutate_json_lines),
        "sessions": (properties.check_transcript, SESSIONS, mutate_json_lines),
        "sections": (fuzz_sections, format_seeds.SECTIONS, None),
        "evals": (fuzz_evals, format_seeds.EVAL_FILES, None),
        "manifest": (format_properties.check_manifest, format_seeds.MANIFESTS, None),
        "lock": (format_properties.check_lock_file, format_seeds.LOCK_FILES, mutate_json_lines),
        "releases": (fuzz_releases, format_seeds.RELEASES, mutate_json_lines),
        "proposals": (proposal_properties.check_proposal, proposal_properties.SEEDS, None),
        "skills": (format_properties.check_skill, format_seeds.SKILL_FILES, None),
    }
    if target_name not in targets:
        sys.exit(f"Unknown target {target_name!r}; expected one of {', '.join(targets)}.")
    storage.WAIT_SECONDS = 0  # No missing file of a release ever arrives.
    target, seeds, mutator = targets[target_name]
    os.environ["DIRECTORY_HOME"] = str(work_directory / "home")
    os.environ["XDG_STATE_HOME"] = str(work_directory / "state")
    corpus_directory = work_directory / "corpus"
    corpus_directory.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (corpus_directory / f"seed-{index}").write_bytes(seed)
    dictionary_path = work_directory / "dictionary"
    write_dictionary(dictionary_path)
    options = {
        "max_total_time": seconds,
        "max_len": 16384 if mutator else 600,
        "timeout": 20,
        "dict": dictionary_path,
        "artifact_prefix": f"{work_directory}/",
        "print_final_stats": 1,
        "verbosity": 0,
    }
    argv = [sys.argv[0], str(corpus_directory), *(f"-{option}={value}" for option, value in options.items())]
    if mutator:
        atheris.Setup(argv, target, custom_mutator=mutator)
    else:
        atheris.Setup(argv, target)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
