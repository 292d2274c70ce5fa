"""Editing the keys and the body of a file's text while keeping every other byte.

A `Splice` replaces one span of the text. A repaired value is one that is invalid YAML without quotes, and that the
parser read as a string (see `error_recovery`).
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from directory.profile.entries import FrontmatterEntry, PlainScalar, to_json_value
from directory.profile.errors import ParseError
from directory.profile.fields import DISPLAY_KEYS, OVERRIDE_KEYS, get_canonical_key
from directory.profile.frontmatter.block_items import Item, find_line_end, get_indent, make_unparsed_item, parse_items
from directory.profile.frontmatter.delimiters import (
    LINE_END,
    LINE_WITH_END,
    decode_file,
    detect_line_ending,
    get_body_offset,
    locate_frontmatter,
    locate_optional_frontmatter,
)
from directory.profile.frontmatter.parser import ParsedFrontmatter, parse_frontmatter
from directory.profile.frontmatter.source_form import match_existing_value
from directory.profile.frontmatter.splices import (
    Splice,
    apply_splices,
    is_same_value,
    list_comments,
    replace_value,
    splice_value,
)
from directory.profile.frontmatter.tools_map import preserve_map_denials
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.size_limits import MAX_FRONTMATTER_DEPTH, FrontmatterBudget, make_depth_error
from directory.text.diff import apply_changes, list_changes
from directory.text.formatting import quote_for_message

OPEN_BRACE = re.compile(r"(?:\s|#[^\r\n]*+)*+\{")
"""Matches the start of a frontmatter that is one flow mapping, such as `{key: value}`."""

_LEADING_DELIMITER = re.compile(r"\s*---")
_BLANK_LINES = re.compile(r"[ \t]*+[\r\n\x85\u2028\u2029]\s*")
_STRING_KEYS = frozenset({*DISPLAY_KEYS, *OVERRIDE_KEYS, "extends"}) - {"hidden"}


def edit_document(
    text: str,
    values: Mapping[str, Any] | None = None,
    unset: Iterable[str] = (),
    body: str | None = None,
    *,
    requires_frontmatter: bool = True,
) -> str:
    """Return `text` with `values` set, the keys in `unset` removed, and `body` as its body if that is not None.

    A value of None also removes its key. If `values` replaces a `tools` map of booleans, the tools that were false move
    to `disallowed_tools`. Raise `ParseError` if the edit would change anything else.
    """
    changes = dict.fromkeys(unset) | dict(values or {})
    if not requires_frontmatter and locate_optional_frontmatter(text) is None:
        changes = {key: value for key, value in changes.items() if value is not None}
        if changes or _needs_empty_frontmatter(text, body):
            start = get_body_offset(text, None)
            line_end = detect_line_ending(text)
            text = f"{text[:start]}---{line_end}---{line_end}{text[start:]}"
    if changes:
        text = _change_keys(text, changes, sets_tools="tools" in map(get_canonical_key, values or ()))
    if body is None:
        return text
    return _replace_text_from(text, _find_body_offset(text, requires_frontmatter), body)


def rename_key(text: str, old_key: str, new_key: str) -> str:
    """Return `text` with `old_key` renamed to `new_key` in place. Raise `ParseError` if anything else would change."""
    entries = _parse_required_frontmatter(text).entries
    old_canonical_key = get_canonical_key(old_key) or old_key
    new_canonical_key = get_canonical_key(new_key) or new_key
    if old_canonical_key in entries and new_canonical_key not in entries:
        entry = entries[old_canonical_key]
        colon_offset = make_unparsed_item(text, entry).indicator_end - 1
        renamed_text = text[: entry.start] + to_yaml(new_key) + text[colon_offset:]
        expected_values = {name: other_entry.value for name, other_entry in entries.items()}
        expected_values[new_canonical_key] = expected_values.pop(old_canonical_key)
        if _parses_to_values(renamed_text, expected_values):
            return renamed_text
    message = f"{quote_for_message(old_key)} cannot be renamed to {quote_for_message(new_key)} in place"
    raise ParseError("unsafe-edit", message)


def _needs_empty_frontmatter(text: str, body: str | None) -> bool:
    """Return whether the new `body` would be parsed as frontmatter unless a real frontmatter precedes it."""
    if not body or not _LEADING_DELIMITER.match(body):
        return False
    return body != get_body(text, requires_frontmatter=False)


def parse_yaml_value(key: str, text: str) -> Any:
    """Return the JSON value of `key: text`. A profile field of type string takes all of `text` literally."""
    canonical_key = get_canonical_key(key)
    if canonical_key in _STRING_KEYS:
        return text
    source = f"value: {text}\n"
    frontmatter = parse_frontmatter(source)
    entry, *other_entries = frontmatter.entries.values()
    for diagnostic in frontmatter.diagnostics:
        # A comma truncated a value in a flow mapping. Raise now, because the serialized value would look valid.
        if diagnostic.rule == "cut-by-comma":
            raise ParseError("bad-value", diagnostic.message)
    if other_entries:
        message = f"{quote_for_message(key)} takes one value; quote a multi-line text"
        raise ParseError("bad-value", message)
    if entry.value is None and canonical_key == "tools":
        raise ParseError("bad-value", 'tools has no value; write [] for no tool, or "*" for every tool')
    if isinstance(entry.value, PlainScalar | None) and _get_rest_of_line(source, entry.end).strip():
        return text.strip()  # Return the raw text, because YAML would drop everything after ` #` as a comment.
    return to_json_value(entry.value)


def quote_repaired_values(text: str) -> str:
    """Return `text` with quotes around each value that needed error recovery, which makes it valid YAML."""
    splices = []
    for repair in _parse_required_frontmatter(text).repairs:
        # YAML accepts a tab in the blank lines below a plain value, but not below a quoted one.
        match = _BLANK_LINES.match(text, repair.end)
        blank_lines = match[0] if match else ""
        replacement = to_yaml(repair.value, '"') + blank_lines.replace("\t", " ")
        splices.append((repair.start, repair.end + len(blank_lines), replacement))
    return apply_splices(text, splices)


def get_body(text: str, *, requires_frontmatter: bool = True) -> str:
    """Return the untrimmed body of `text` with LF line endings. As `body` of `edit_document`, it changes nothing."""
    return LINE_END.sub("\n", text[_find_body_offset(text, requires_frontmatter) :])


def to_editor_text(text: str) -> str:
    """Return the whole of `text` as a browser's text area stores it: with LF line endings and without a BOM."""
    return LINE_END.sub("\n", text[get_body_offset(text, None) :])


def apply_editor_text(text: str, editor_text: str) -> str:
    """Return `text` changed to `editor_text`, keeping the BOM and the line endings that `to_editor_text` removed."""
    if "\0" in text and "\0" not in editor_text:  # In UTF-16 that was decoded as UTF-8, a NUL splits each CRLF.
        text = text.replace("\0", "")
    return _replace_text_from(text, get_body_offset(text, None), editor_text)


def _parse_required_frontmatter(text: str) -> ParsedFrontmatter:
    return parse_frontmatter(text, locate_frontmatter(text))


def _find_body_offset(text: str, requires_frontmatter: bool) -> int:
    span = locate_frontmatter(text) if requires_frontmatter else locate_optional_frontmatter(text)
    return get_body_offset(text, span)


def _change_keys(text: str, changes: dict[str, Any], *, sets_tools: bool) -> str:
    """Set each key in `changes`, or remove it if its value is None, and verify the result by parsing it."""
    decode_file(text.encode(errors="replace"))  # Called only to enforce the file size limit before parsing.
    entries = _parse_required_frontmatter(text).entries
    # Write a new key with the caller's spelling instead of the canonical one, because an agent CLI that reads the file
    # directly accepts `disallowedTools`, but not `disallowed_tools`.
    requested_keys = {get_canonical_key(key) or key: key for key in changes}
    changes = {key: changes[requested_key] for key, requested_key in requested_keys.items()}
    if sets_tools:
        changes = preserve_map_denials(entries, changes)
        requested_keys = {key: requested_keys.get(key, key) for key in changes}
    json_values = {key: to_json_value(entry.value) for key, entry in entries.items()}
    _check_size_limits(_merge_values(json_values, changes), FrontmatterBudget())
    for key in changes.keys() & entries.keys():
        changes[key] = match_existing_value(key, entries[key], changes[key])
    expected_values = _merge_values({key: entry.value for key, entry in entries.items()}, changes)
    changes = {key: value for key, value in changes.items() if _is_entry_changed(text, entries.get(key), value)}
    if not changes:
        return text
    # A key that is added below an unquoted multi-line description may be parsed as a part of that description. In that
    # case, retry with the description quoted.
    for base_text in dict.fromkeys((text, _quote_description(text, entries))):
        for keep_style in (True, False):
            edited_text = apply_splices(base_text, _list_splices(base_text, changes, requested_keys, keep_style))
            if _parses_to_values(edited_text, expected_values):
                return edited_text
    first_key = next(iter(changes))
    keys_description = "these keys" if len(changes) > 1 else quote_for_message(first_key)
    message = f"{keys_description} cannot be changed without changing other keys; edit the whole file instead"
    line = entries[first_key].line if first_key in entries else None
    raise ParseError("unsafe-edit", message, line)


def _merge_values(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `values` updated with `changes`, without the keys that `changes` sets to None."""
    return {key: value for key, value in (values | changes).items() if value is not None or key not in changes}


def _check_size_limits(value: Any, budget: FrontmatterBudget, depth: int = 0) -> None:
    """Raise `ParseError` if `value` is too large to be parsed again, before time is spent on serializing it."""
    if depth:
        budget.add_usage(len(value) if isinstance(value, str) else 0)
    if not isinstance(value, list | dict):
        return
    if depth >= MAX_FRONTMATTER_DEPTH:
        raise make_depth_error()
    items: Iterable[Any] = value
    if isinstance(value, dict):
        budget.add_usage(sum(len(str(key)) for key in value), value_count=0)
        items = value.values()
    for item in items:
        _check_size_limits(item, budget, depth + 1)


def _is_entry_changed(text: str, entry: FrontmatterEntry | None, new_value: Any) -> bool:
    if entry is None or new_value is None:
        return entry is not None or new_value is not None
    return not is_same_value(entry.value, new_value) or _ends_with_trailing_comment(text, entry, new_value)


def _list_splices(
    text: str, changes: dict[str, Any], requested_keys: dict[str, str], keep_style: bool
) -> Iterator[Splice]:
    """Yield the splices for `changes`. Without `keep_style`, each changed value is rewritten on one line."""
    span = locate_frontmatter(text)
    frontmatter = parse_frontmatter(text, span)
    entries = frontmatter.entries
    indent = get_indent(text, next(iter(entries.values())).start) if entries else ""
    brace = OPEN_BRACE.match(text, span.start, span.end)
    items: dict[int, Item] = {}
    if keep_style and changes.keys() & entries.keys():
        items = parse_items(text, span, frontmatter)
    for key, value in changes.items():
        entry = entries.get(key)
        if entry is None and brace:
            yield brace.end(), brace.end(), to_yaml({requested_keys[key]: value})[1:-1] + ", "
        elif entry is None:
            yield (
                span.end,
                span.end,
                f"{indent}{to_yaml(requested_keys[key])}: {to_yaml(value)}{detect_line_ending(text)}",
            )
        elif value is None:
            yield _remove_entry(text, entry)
        elif _ends_with_trailing_comment(text, entry, value):
            separator = "" if entry.value_start < entry.end else " "
            yield entry.value_start, find_line_end(text, entry.end), separator + to_yaml(value)
        elif entry.start in items and not entry.is_repaired:
            yield from splice_value(text, items[entry.start], entry.value, value)
        else:
            yield replace_value(text, make_unparsed_item(text, entry), value, is_repaired=entry.is_repaired)


def _parses_to_values(text: str, expected_values: dict[str, Any]) -> bool:
    try:
        entries = _parse_required_frontmatter(text).entries
    except ParseError as error:
        if error.rule == "over-limit":
            raise
        return False
    if entries.keys() != expected_values.keys():
        return False
    return all(is_same_value(entry.value, expected_values[key]) for key, entry in entries.items())


def _quote_description(text: str, entries: dict[str, FrontmatterEntry]) -> str:
    entry = entries.get("description")
    if entry is None or not entry.is_repaired:
        return text
    return text[: entry.value_start] + to_yaml(entry.value, '"') + text[entry.end :]


def _get_rest_of_line(text: str, offset: int) -> str:
    return text[offset : find_line_end(text, offset)]


def _ends_with_trailing_comment(text: str, entry: FrontmatterEntry, new_value: Any) -> bool:
    """Return whether `new_value` ends with the text that YAML parsed as a ` #` comment after `entry`."""
    comment = _get_rest_of_line(text, entry.end).strip()
    if not comment or comment.startswith("# "):
        return False
    return isinstance(new_value, str) and new_value.endswith(comment)


def _remove_entry(text: str, entry: FrontmatterEntry) -> Splice:
    """Return the splice that removes the lines of `entry`, but keeps each of their comments on a line of its own."""
    end = find_line_end(text, entry.end)
    entry_source = text[entry.start : end]
    if entry.is_repaired:  # Mask the value: it is not valid YAML, and a `#` in it is not a comment.
        entry_source = text[entry.start : entry.value_start] + "x" + text[entry.end : end]
    terminator = LINE_END.match(text, end)
    line_end = terminator[0] if terminator else ""
    start = len(text[: entry.start].rstrip(" "))
    indent = text[start : entry.start]
    comment_lines = "".join(indent + comment + line_end for comment in list_comments(entry_source))
    return start, end + len(line_end), comment_lines


def _replace_text_from(text: str, start: int, replacement: str) -> str:
    """Replace `text[start:]` with `replacement`. New lines get the file's line ending; others keep theirs."""
    prefix = text[:start]
    if not replacement:
        return prefix
    line_end = detect_line_ending(text)
    old_lines = LINE_WITH_END.findall(text[start:])
    new_lines = LINE_WITH_END.findall(LINE_END.sub("\n", replacement))
    normalized_old_lines = [LINE_END.sub("\n", line) for line in old_lines]
    changes = []
    for change in list_changes(normalized_old_lines, new_lines):
        lines = [line.replace("\n", line_end) for line in change.items]
        changes.append(change._replace(items=lines))
    if prefix and prefix[-1] not in "\r\n\ufeff":
        prefix += line_end
    output_lines = [prefix]
    for line in apply_changes(old_lines, changes):
        if (
            output_lines[-1].endswith("\r") and line == "\n"
        ):  # A lone CR and a blank line's LF would be read as one CRLF.
            output_lines.append("\n")
        output_lines.append(line)
    return "".join(output_lines)
