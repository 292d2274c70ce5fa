"""Parsing one file into a `Document`: its keys and its body, with nothing inherited."""

import re
from dataclasses import dataclass, replace
from typing import Any

from directory.models.diagnostics import Diagnostic
from directory.profile.encoded_text import EncodedText
from directory.profile.entries import FrontmatterEntry, to_json_value
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.field_parsers import ListEdit, parse_field
from directory.profile.fields import PROFILE_KEYS, is_prompt_metadata_key
from directory.profile.frontmatter.delimiters import (
    get_body_offset,
    get_line_number,
    locate_frontmatter,
    locate_optional_frontmatter,
    normalize_line_endings,
)
from directory.profile.frontmatter.indentation_warnings import find_indentation_errors, find_prose_in_frontmatter
from directory.profile.frontmatter.parser import ParsedFrontmatter, find_conflict_marker, parse_frontmatter
from directory.profile.limits import read_limits
from directory.profile.misplaced_keys import find_keys_in_body, find_keys_in_description
from directory.profile.section_keys import has_section_actions
from directory.profile.vendor_limits import find_vendor_limits
from directory.text.formatting import format_name_list, quote_for_message

WRITE_REJECTING_RULES = frozenset({"missing-name", "bad-logo", "empty-body"})
"""The `Diagnostic.rule` of each warning for which saving a file fails, unless the file already had that warning."""

_PROMPT_KEYS = ("name", "description")
_PROFILE_ONLY_KEYS = frozenset(
    {"extends", "include", "variables", "required_variables", "tools", "disallowed_tools", "policy", "functions_policy"}
)
_NON_BLANK = re.compile(r"\S")
_CODE_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


@dataclass(frozen=True, slots=True)
class Document:
    """A parsed profile, system prompt or skill."""

    values: dict[str, Any]
    """The profile fields that are set, by canonical key. Lists are tuples, and `{add, remove}` is a `ListEdit`."""
    extra: dict[str, Any]
    """The other keys, as JSON values."""
    key_lines: dict[str, int]
    """The line number of each key."""
    body: EncodedText
    body_line: int
    """The line at which `body` starts."""
    diagnostics: tuple[Diagnostic, ...]
    key_aliases: tuple[str, ...] = ()
    """The non-canonical names of profile fields in the file, such as `disallowedTools`."""
    removed_fragments: tuple[str, ...] = ()
    """The ids of the shared prompt files (fragments) under `include.remove`. `values["include"]` has the added ids."""
    models: tuple[str, ...] = ()
    """All items of the key `model`, if the file lists several alternatives. `values["model"]` is only the first."""

    @property
    def edits_layout(self) -> bool:
        """Whether the file has `sections` or `include.remove`, or may have a `{{> fragment}}` marker in its body.

        If False, the resolved prompt is a concatenation: the inherited prompt, the included fragments, then `body`.
        """
        if "sections" in self.values or self.removed_fragments:
            return True
        return "include" in self.values and b"{{>" in self.body.utf8

    @property
    def blocking_diagnostics(self) -> list[Diagnostic]:
        """The errors that prevent running, exporting or importing this file, or a profile that inherits from it."""
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.is_blocking]


def format_blocking_diagnostics(document: Document) -> str:
    """Format the first few of `document.blocking_diagnostics` as one line, each with its line number."""
    return format_name_list(
        [f"line {diagnostic.line}: {diagnostic.message}" for diagnostic in document.blocking_diagnostics]
    )


def parse_profile(text: str) -> Document:
    """Parse `text` as a profile. Raise `ParseError` if it is invalid."""
    span = locate_frontmatter(text)
    frontmatter = parse_frontmatter(text, span)
    entries = frontmatter.entries
    values, extra = _parse_fields(frontmatter, PROFILE_KEYS)
    diagnostics = frontmatter.diagnostics
    if extra or ("tools" in entries and "tools" not in values):
        limits = read_limits(entries, list(extra))
        limits.apply(values)
        diagnostics += limits.diagnostics
    diagnostics += find_indentation_errors(text, entries)
    diagnostics += find_keys_in_body(text, span.body_offset, entries)
    diagnostics += find_keys_in_description(text, entries)
    for variable_name in values.get("required_variables", ()):
        if variable_name in values.get("variables", ()):
            message = (
                f"{quote_for_message(variable_name)} is required, but also has a default under variables; keep one"
            )
            raise ParseError("bad-value", message, entries["required_variables"].line)
    include = values.get("include")
    removed_fragments: tuple[str, ...] = ()
    if isinstance(include, ListEdit):
        values["include"] = include.add
        removed_fragments = include.remove
    if "name" not in values:
        line = get_line_number(text, span.start)
        diagnostics.append(make_diagnostic("missing-name", "the frontmatter needs a name", line, "name"))
    if not _NON_BLANK.search(text, span.body_offset) and "extends" not in values and not values.get("include"):
        message = "the body is blank, and neither extends nor include is set"
        diagnostics.append(make_diagnostic("empty-body", message, get_line_number(text, span.end), "body"))
    document = _build_document(text, span.body_offset, frontmatter, values, extra)
    return replace(document, removed_fragments=removed_fragments) if removed_fragments else document


def parse_prompt(text: str) -> Document:
    """Parse `text` as a system prompt or a skill, whose frontmatter is optional. Raise `ParseError` if invalid."""
    span = locate_optional_frontmatter(text)
    frontmatter = parse_frontmatter(text, span) if span else ParsedFrontmatter({}, [], [])
    diagnostics = frontmatter.diagnostics
    for key, entry in frontmatter.entries.items():
        if _is_profile_only(key, entry):
            message = f"{key} has no effect outside a profile; set it in the profiles that include this text"
            blocks_resolution = entry.value is not None
            diagnostics.append(make_diagnostic("profile-only-key", message, entry.line, key, blocks_resolution))
    diagnostics += find_prose_in_frontmatter(frontmatter.entries)
    body_offset = get_body_offset(text, span)
    for diagnostic in find_keys_in_body(text, body_offset, frontmatter.entries):
        if diagnostic.is_blocking:
            diagnostics.append(diagnostic)
    values, extra = _parse_fields(frontmatter, _PROMPT_KEYS)
    return _build_document(text, body_offset, frontmatter, values, extra)


def _is_profile_only(key: str, entry: FrontmatterEntry) -> bool:
    """Return whether `key` affects inheritance, variables or restrictions, and so applies only in a profile."""
    if key in _PROFILE_ONLY_KEYS or (key == "sections" and has_section_actions(entry.value)):
        return True
    if key in PROFILE_KEYS or is_prompt_metadata_key(key):
        return False
    limits = read_limits({key: entry}, [key])
    blocks_resolution = any(diagnostic.is_blocking for diagnostic in limits.diagnostics)
    return limits.restricts_tools or blocks_resolution or bool(find_vendor_limits({key: to_json_value(entry.value)}))


def _parse_fields(frontmatter: ParsedFrontmatter, field_keys: tuple[str, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parsed values of the `field_keys` that are set, and the JSON values of all other keys."""
    values = {}
    extra = {}
    for key, entry in frontmatter.entries.items():
        if key not in field_keys:
            extra[entry.key] = to_json_value(entry.value)
            continue
        value = parse_field(key, entry, frontmatter.diagnostics)
        if value is not None:
            values[key] = value
    return values, extra


def _build_document(
    text: str, body_offset: int, frontmatter: ParsedFrontmatter, values: dict[str, Any], extra: dict[str, Any]
) -> Document:
    raw_body = normalize_line_endings(text[body_offset:]).rstrip()
    body = EncodedText.from_body(raw_body)
    leading_blank_count = raw_body.count("\n", 0, len(raw_body) - body.length)
    body_line = get_line_number(text, body_offset) + leading_blank_count
    diagnostics = frontmatter.diagnostics
    conflict_line_index = _find_conflict_line(body)
    if conflict_line_index is not None:
        message = "this is a git conflict marker; finish the merge, or put an example in a code fence"
        line = body_line + conflict_line_index
        diagnostics.append(make_diagnostic("conflict-markers", message, line, "body", blocks_resolution=True))
    if diagnostics:
        diagnostics = sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.line or 0)
    lines_by_key = {key: entry.line for key, entry in frontmatter.entries.items()}
    key_aliases = [entry.key for key, entry in frontmatter.entries.items() if entry.key != key]
    models: tuple[str, ...] = ()
    if "model" in values and isinstance(frontmatter.entries["model"].value, list):
        models = tuple(str(model) for model in to_json_value(frontmatter.entries["model"].value) if model is not None)
    return Document(values, extra, lines_by_key, body, body_line, tuple(diagnostics), tuple(key_aliases), models=models)


def _find_conflict_line(body: EncodedText) -> int | None:
    """Return the 0-based index of the first line of `body` that is a git conflict marker outside a code fence."""
    # Fast path: most bodies lack the marker's first byte, and searching for one byte is ten times as fast as searching
    # for the whole marker.
    if not any(marker[:1] in body.utf8 and marker in body.utf8 for marker in (b"<<<<<<<", b">>>>>>>")):
        return None
    open_fence = ""
    for index, line in enumerate(str(body).split("\n")):
        fence = _CODE_FENCE.match(line)
        if fence is None:
            if not open_fence and find_conflict_marker(line):
                return index
        elif not open_fence:
            open_fence = fence[1]
        elif fence[1].startswith(open_fence) and not line[fence.end() :].strip():
            open_fence = ""
    return None
