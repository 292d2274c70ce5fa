"""The rules for the text of prompts: misspelled placeholders, unused variables and duplicate prompts."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.lint.diagnostics import make_file_diagnostic
from directory.lint.inheritance_rules import find_profile_file
from directory.models.diagnostics import Diagnostic
from directory.profile.encoded_text import PLACEHOLDER, EncodedText
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.segments import PromptSegment
from directory.store.recording_view import FileLookup
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list, quote_for_message
from directory.text.similarity import is_one_edit_apart

_MIN_TYPO_LENGTH = 3
_MAX_TYPO_LENGTH = 64


class _TypoIndex:
    """Finds the name at edit distance 0 or 1 from a word, without comparing the word with every name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._name_by_variant = {variant: name for name in names for variant in _list_deletion_variants(name.lower())}

    def suggest_name(self, word: str) -> str | None:
        word = word.strip().lower()
        for variant in _list_deletion_variants(word):
            name = self._name_by_variant.get(variant)
            if name and (word == name.lower() or is_one_edit_apart(word, name.lower())):
                return name
        return None


def _list_deletion_variants(word: str) -> list[str]:
    """Return `word`, and `word` with each character deleted. Two words that are one edit apart share a variant."""
    if not _MIN_TYPO_LENGTH <= len(word) <= _MAX_TYPO_LENGTH:
        return [word]
    return [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))]


def _find_placeholders(text: EncodedText) -> dict[str, int]:
    """Return the name in each `{{name}}` of `text`, with the 0-based line of its first occurrence."""
    line_offsets: dict[str, int] = {}
    tokens = PLACEHOLDER.split(str(text))
    line_offset = 0
    for preceding_text, name in zip(tokens[::2], tokens[1::2], strict=False):
        line_offset += preceding_text.count("\n")
        line_offsets.setdefault(name, line_offset)
    return line_offsets


class VariableUsage(NamedTuple):
    """The variables of one resolved profile."""

    used_names: Sequence[str]
    """The variables that the prompt uses, including those that a misspelled placeholder probably refers to."""
    declared_names: Sequence[str]
    """The variables that the profile's own file declares."""
    typos: Sequence[Diagnostic]
    """The misspelled placeholders in the prompt, which may be in an ancestor or in an included prompt file."""


class VariableScanner:
    """Finds the variables that profiles use. It scans a text that several profiles inherit only once."""

    def __init__(self) -> None:
        self._find_placeholders = cache(_find_placeholders)
        self._build_typo_index = cache(_TypoIndex)

    def scan_profile(self, file_lookup: FileLookup, profile: ResolvedProfile) -> VariableUsage | None:
        """Return the variable usage of `profile`, or None if it has no variables."""
        variables = dict.fromkeys((*profile.settings.variables, *profile.settings.required_variables))
        if not variables:
            return None
        typo_index = self._build_typo_index(tuple(variables))
        used_names = set()
        typos: list[Diagnostic] = []
        for segment in profile.segments:
            for placeholder_name, line_offset in self._find_placeholders(segment.text).items():
                if placeholder_name in variables:
                    used_names.add(placeholder_name)
                    continue
                is_fragment_marker = placeholder_name.startswith(">")
                suggestion = None if is_fragment_marker else typo_index.suggest_name(placeholder_name)
                if suggestion:
                    used_names.add(suggestion)
                    typos += _report_typo(file_lookup, segment, line_offset, placeholder_name, suggestion)
        values = profile.document.values
        declared_names = {*values.get("variables", ()), *values.get("required_variables", ())}
        return VariableUsage(sorted(used_names), sorted(declared_names), typos)


class PromptHasher:
    """Hashes resolved prompts. It reads a text that several profiles inherit only once."""

    def __init__(self) -> None:
        self._hash_text = cache(lambda text: hashlib.sha256(text).digest())

    def compute_hash(self, profile: ResolvedProfile) -> str | None:
        """Return a hash of the resolved prompt of `profile`.

        Return None if the profile's own body is empty, because such a profile has no text that could be a copy.
        """
        if not profile.document.body:
            return None
        text_hashes = [self._hash_text(segment.text.utf8) for segment in profile.segments]
        return hashlib.sha256(b"".join(text_hashes)).hexdigest()[:32]


def check_variables(snapshot: Snapshot, profiles: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `report_variables` for `profiles`."""
    scanner = VariableScanner()
    usages = [(profile.chain, scanner.scan_profile(snapshot, profile)) for profile in profiles]
    return report_variables(snapshot, [(chain, usage) for chain, usage in usages if usage])


def report_variables(snapshot: Snapshot, usages: list[tuple[Sequence[str], VariableUsage]]) -> Iterator[Diagnostic]:
    """Yield each misspelled placeholder once, and the variables that no profile or descendant uses.

    Each item of `usages` is a profile's `ResolvedProfile.chain` (the ids of its ancestors, then its own id) and its
    variable usage.
    """
    used_names_by_id: dict[str, set[str]] = defaultdict(set)
    typos_by_location: dict[tuple[str | None, int | None, str | None], Diagnostic] = {}
    for chain, usage in usages:
        for id in chain:
            used_names_by_id[id].update(usage.used_names)
        for typo in usage.typos:
            typos_by_location.setdefault((typo.path, typo.line, typo.subject), typo)
    yield from typos_by_location.values()

    build_typo_index = cache(_TypoIndex)
    for chain, usage in usages:
        used_names = used_names_by_id[chain[-1]]
        unused_names = [name for name in usage.declared_names if name not in used_names]
        if unused_names:
            file = find_profile_file(snapshot, chain[-1])
            if file.layer.writable:
                yield from _report_unused_variables(file, unused_names, build_typo_index(tuple(sorted(used_names))))


def check_duplicates(snapshot: Snapshot, profiles: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `report_duplicates` for `profiles`."""
    hasher = PromptHasher()
    return report_duplicates(snapshot, {profile.id: hasher.compute_hash(profile) for profile in profiles})


def report_duplicates(snapshot: Snapshot, hashes_by_id: Mapping[str, str | None]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each prompt hash that several profiles have."""
    ids_by_hash: dict[str, list[str]] = defaultdict(list)
    for id, prompt_hash in hashes_by_id.items():
        if prompt_hash:
            ids_by_hash[prompt_hash].append(id)
    for ids in ids_by_hash.values():
        if len(ids) > 1:
            yield from _report_duplicate_group(snapshot, list(filter(None, map(snapshot.resolve, ids))))


def _report_typo(
    file_lookup: FileLookup, segment: PromptSegment, line_offset: int, placeholder_name: str, suggestion: str
) -> Iterator[Diagnostic]:
    file, first_line = _locate_segment(file_lookup, segment)
    if file.layer.writable:
        hint = f"did you mean the variable {quote_for_message(suggestion)}?"
        message = f"{_quote_placeholder(placeholder_name)} is not substituted; {hint}"
        yield make_file_diagnostic(
            "near-miss-variable", file, message, line=first_line + line_offset, subject=placeholder_name
        )


def _report_unused_variables(
    file: CachedFile, unused_names: Iterable[str], typo_index: _TypoIndex
) -> Iterator[Diagnostic]:
    for variable_name in unused_names:
        suggestion = typo_index.suggest_name(variable_name)
        hint = f"did you mean {quote_for_message(suggestion)}?" if suggestion else "use it, or remove it"
        message = f"no prompt has {_quote_placeholder(variable_name)}; {hint}"
        key = "required_variables" if variable_name in file.values.get("required_variables", ()) else "variables"
        yield make_file_diagnostic("unused-variable", file, message, key=key, subject=variable_name)


def _quote_placeholder(name: str) -> str:
    return quote_for_message("{{" + name + "}}")


def _locate_segment(file_lookup: FileLookup, segment: PromptSegment) -> tuple[CachedFile, int]:
    """Return the file that has the text of `segment`, and the line at which that text starts."""
    kind = PROMPTS if segment.kind == "fragment" else AGENTS
    for file in file_lookup.list_defining_files(kind, segment.id):
        document = file.document
        if isinstance(document, Document) and segment.text.utf8 in document.body.utf8:
            preceding_text = document.body.utf8.partition(segment.text.utf8)[0]
            return file, document.body_line + preceding_text.count(b"\n")
    raise AssertionError(f"no file of {segment.kind} {segment.id} has its segment")


def _report_duplicate_group(snapshot: Snapshot, duplicates: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    """Yield one diagnostic for all of `duplicates`, in the last of their files that the user can edit."""
    writable_profiles = [profile for profile in duplicates if find_profile_file(snapshot, profile.id).layer.writable]
    if not writable_profiles:
        return
    reported_profile = writable_profiles[-1]
    other_ids = format_name_list([profile.id for profile in duplicates if profile is not reported_profile])
    distinct_settings = {repr(profile.settings._replace(origins={}, include=(), sections=())) for profile in duplicates}
    if len(distinct_settings) == 1:
        rule = "duplicate-profile"
        message = f"this is the same agent as {other_ids}; keep one, and delete the others or make them extend it"
    else:
        rule = "duplicate-prompt"
        message = f"this prompt duplicates that of {other_ids}; move it to a common base"
    file = find_profile_file(snapshot, reported_profile.id)
    yield make_file_diagnostic(rule, file, message, line=reported_profile.document.body_line)
