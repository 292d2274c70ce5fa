"""Generate seeded profiles for the benchmarks to read."""

import random
import subprocess
from pathlib import Path

MAX_HOPS = 8

# The last two words need escaping or are not ASCII, and are left out of descriptions.
_VOCABULARY = """
    the a of to and review change test code before after each every file error user data check write read report
    function tool call result small clear first never always design fault input output cause plan step risk query
    schema deploy cache index migrate secure audit latency budget release branch contract interface "quoted" naïve
"""
_WORDS = _VOCABULARY.split()


def generate_markdown(size_bytes: int, rng: random.Random) -> str:
    """Return about `size_bytes` of Markdown, including quotes, newlines and non-ASCII text that JSON must escape."""
    lines = []
    for index in range(size_bytes // 76 + 1):
        line = f"- {' '.join(rng.choices(_WORDS, k=12))}."
        if index % 12 == 11:
            line = f"\n## {line[2:30]}\n"
        lines.append(line)
    return "\n".join(lines)


def make_profile_id(index: int) -> str:
    return f"p{index:05d}"


def make_corpus(
    root: Path, profile_count: int, *, body_bytes: int = 7000, descendant_count: int = 0, seed: int = 1
) -> dict[int, list[str]]:
    """Write chains of every depth into `root/agents`, and return the ids grouped by their number of `extends` hops.

    The first `descendant_count` profiles after `p00000` all descend from it.
    """
    rng = random.Random(seed)
    ids_by_hops = {hops: [] for hops in range(MAX_HOPS + 1)}
    (root / "agents").mkdir(parents=True, exist_ok=True)
    for index in range(profile_count):
        hops = _count_hops(index, descendant_count)
        fields = [f"name: Agent {index}", f"description: {' '.join(rng.choices(_WORDS[:-2], k=20))}"]
        if hops == 0:
            fields.append("tools: Read, Grep, Glob, Bash")
        elif hops == 1 and index <= descendant_count:
            fields.append(f"extends: {make_profile_id(0)}")
        else:
            fields.append(f"extends: {make_profile_id(index - 1)}")
        if index % 3 == 0:
            fields.append("model: sonnet")
        profile_id = make_profile_id(index)
        text = "\n".join(["---", *fields, "---", generate_markdown(body_bytes, rng), ""])
        (root / "agents" / f"{profile_id}.md").write_text(text, encoding="utf-8")
        ids_by_hops[hops].append(profile_id)
    return ids_by_hops


def run_git(root: Path, *arguments: str) -> None:
    config = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0")
    subprocess.run(["git", *config, *arguments], cwd=root, check=True, capture_output=True)


def commit_corpus(root: Path) -> None:
    """Make `root` a git repository whose branch `main` has one commit with all files."""
    run_git(root, "init", "--initial-branch", "main")
    run_git(root, "add", ".")
    run_git(root, "commit", "-m", "First")


def _count_hops(index: int, descendant_count: int) -> int:
    if index == 0 or descendant_count == 0:
        return index % (MAX_HOPS + 1)
    if index <= descendant_count:
        return (index - 1) % MAX_HOPS + 1
    return (index - descendant_count - 1) % (MAX_HOPS + 1)
