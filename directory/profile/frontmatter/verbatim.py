"""Reading and writing a key's value as verbatim YAML, for the text boxes of the web editor's form."""

import re
from typing import NamedTuple

from directory.profile.entries import FrontmatterEntry, to_json_value
from directory.profile.errors import ParseError
from directory.profile.frontmatter.block_items import find_line_end, get_indent, make_unparsed_item
from directory.profile.frontmatter.delimiters import detect_line_ending, locate_frontmatter
from directory.profile.frontmatter.editor import OPEN_BRACE
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.text.diff import apply_changes, list_changes

_NEXT_LINE = re.compile(r"(?:\r\n|\n|\r)[^\r\n]*")

_STRUCTURED_VALUE_KEYS = ("policy", "functions_policy")
"""The keys whose values are always YAML. In a one-line value of any other key, ` #` and `: ` are literal text."""


class _ValueSource(NamedTuple):
    """The text of a value, from the colon at `start` to `end`.

    `key_line` is the part on the key's line, and `suffix` is a comment after it that the text box omits.
    `lines` are the lines below the key, each starting with a line terminator. The text box shows them without `indent`.
    """

    start: int
    end: int
    key_line: str
    suffix: str
    lines: list[str]
    indent: str
    is_inline: bool
    """Whether the value starts on the line of its key."""

    def list_dedented_lines(self) -> list[str]:
        """List `lines` without their terminators and `indent`."""
        return [re.sub(rf"\A[\r\n]+ {{0,{len(self.indent)}}}", "", line) for line in self.lines]


def read_verbatim(text: str, entries: dict[str, FrontmatterEntry]) -> dict[str, str]:
    """Return the dedented YAML of each value in `entries` that is valid YAML on lines of its own."""
    if not entries or _is_flow_frontmatter(text):
        return {}
    yaml_by_key = {}
    for key, entry in entries.items():
        if not entry.is_repaired:
            value_source = _locate_value_source(text, key, entry)
            yaml_by_key[key] = "\n".join([value_source.key_line.strip(), *value_source.list_dedented_lines()]).strip(
                "\n"
            )
    return yaml_by_key


def write_verbatim(text: str, key: str, yaml_source: str) -> str | None:
    """Return `text` with `yaml_source` as the value of the existing `key`. Unchanged lines keep their bytes.

    Return None if `yaml_source` is not one YAML value, or would change another key.
    """
    if _is_flow_frontmatter(text):
        return None
    span = locate_frontmatter(text)
    entries = parse_frontmatter(text, span).entries
    value_source = _locate_value_source(text, key, entries[key])
    lines = re.split(r"\r\n|\n|\r", yaml_source.rstrip().lstrip("\r\n"))
    is_one_line = len(lines) == 1 and value_source.is_inline and key not in _STRUCTURED_VALUE_KEYS
    key_indent = get_indent(text, entries[key].start)
    inline_options = [True] if is_one_line else [value_source.is_inline, not value_source.is_inline]
    for is_inline in inline_options:
        key_line, lines_below = _format_value_source(
            value_source, lines, is_inline, key_indent, detect_line_ending(text)
        )
        edited_text = (
            text[: value_source.start] + key_line + value_source.suffix + lines_below + text[value_source.end :]
        )
        entry = _read_changed_entry(edited_text, key, entries)
        if entry is None:
            continue
        # Reject the edit if YAML would alter plain text, by truncating it at ` #` or by folding its line breaks.
        is_truncated = is_one_line and entry.end != value_source.start + len(key_line.rstrip())
        is_folded = isinstance(entry.value, str) and len(lines) > 1 and edited_text[entry.value_start] not in "'\"|>"
        was_folded = isinstance(entries[key].value, str) and bool(value_source.lines)
        if (
            not is_truncated
            and (was_folded or not is_folded)
            and edited_text[locate_frontmatter(edited_text).end :] == text[span.end :]
        ):
            return edited_text
    return None


def _is_flow_frontmatter(text: str) -> bool:
    span = locate_frontmatter(text)
    return OPEN_BRACE.match(text, span.start, span.end) is not None


def _locate_value_source(text: str, key: str, entry: FrontmatterEntry) -> _ValueSource:
    start = make_unparsed_item(text, entry).indicator_end
    key_line_end = find_line_end(text, start)
    key_indent = get_indent(text, entry.start)
    is_inline = entry.value_start < min(entry.end, key_line_end)
    if is_inline and entry.end <= key_line_end and key not in _STRUCTURED_VALUE_KEYS:
        return _ValueSource(
            start, key_line_end, text[start : entry.end], text[entry.end : key_line_end], [], key_indent, True
        )
    # Include the indented comments below the value, such as a policy rule that is commented out.
    trailing_comments = re.compile(rf"(?:(?:[ \t]*+[\r\n])++{key_indent}[ \t]++#[^\r\n]*+)*+")
    end = trailing_comments.match(text, find_line_end(text, entry.end)).end()  # type: ignore[union-attr]
    lines = _NEXT_LINE.findall(text, key_line_end, end)
    if is_inline:
        indent = key_indent
    elif entry.value_start < entry.end:
        indent = get_indent(text, entry.value_start)
    else:
        indent = get_indent(text, text.index("#", key_line_end)) if lines else f"{key_indent}  "
    return _ValueSource(start, end, text[start:key_line_end], "", lines, indent, is_inline)


def _format_value_source(
    value_source: _ValueSource, lines: list[str], is_inline: bool, key_indent: str, line_end: str
) -> tuple[str, str]:
    """Return the text beside the key and the text below it. With `is_inline`, `lines[0]` goes beside the key."""
    key_line = "" if value_source.key_line.strip() else value_source.key_line
    if is_inline == value_source.is_inline and lines[0] == value_source.key_line.strip():
        key_line = value_source.key_line
        lines = lines[1:]
    elif is_inline:
        key_line = (value_source.key_line.removesuffix(value_source.key_line.lstrip()) or " ") + lines[0].lstrip()
        lines = lines[1:]
    first_content_line = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "-")
    indent = value_source.indent
    if is_inline:
        indent = key_indent
    elif indent == key_indent and (value_source.is_inline or not first_content_line.startswith("-")):
        indent += "  "  # Only a list may start at the column of its key.

    def format_lines(dedented_lines: list[str]) -> list[str]:
        return [line_end + (indent + line if line else "") for line in dedented_lines]

    if indent != value_source.indent:
        return key_line, "".join(format_lines(lines))
    old_lines = value_source.list_dedented_lines()
    leading_blank_line_count = 0
    if not key_line.strip():
        leading_blank_line_count = next((index for index, line in enumerate(old_lines) if line), 0)
    changes = list_changes(old_lines, [""] * leading_blank_line_count + lines)
    changes = [change._replace(items=format_lines(change.items)) for change in changes]
    return key_line, "".join(apply_changes(value_source.lines, changes))


def _read_changed_entry(
    edited_text: str, key: str, old_entries: dict[str, FrontmatterEntry]
) -> FrontmatterEntry | None:
    """Return the entry of `key` in `edited_text`, or None if it is misparsed or any other of `old_entries` changed."""
    try:
        frontmatter = parse_frontmatter(edited_text, locate_frontmatter(edited_text))
    except ParseError:
        return None
    if list(frontmatter.entries) != list(old_entries) or frontmatter.entries[key].is_repaired:
        return None
    for name, entry in frontmatter.entries.items():
        if name != key and repr(to_json_value(entry.value)) != repr(to_json_value(old_entries[name].value)):
            return None
    entry = frontmatter.entries[key]
    last_line = entry.line + edited_text.count("\n", entry.start, entry.end)
    if any(
        diagnostic.rule == "cut-by-comma" and entry.line <= (diagnostic.line or 0) <= last_line
        for diagnostic in frontmatter.diagnostics
    ):
        return None
    return entry
