"""Editing a multi-line YAML scalar while preserving its style and the line wrapping of unchanged words."""

import re
from collections.abc import Iterator

import yaml

from directory.profile.frontmatter.delimiters import LINE_END
from directory.text.diff import apply_changes, list_changes

_WHITE_SPACE = re.compile(r"([ \t\r\n]+)")
_BLOCK_HEADER = re.compile(r"[|>](?P<indicators>[-+0-9]*)(?P<comment>[^\r\n]*)(?P<line_end>\r\n|\n|\r)?")
_FIRST_INDENT = re.compile(r"(?:\A|[\r\n])( *)[^ \r\n]")
# The chomping indicator of a block scalar, by the number of newlines at the end of its value.
_CHOMPING_INDICATORS = {0: "-", 1: ""}


def rewrite_scalar(source: str, style: str, old_value: str, new_value: str, indent: str, line_end: str) -> str | None:
    """Return the YAML scalar `source` with its value changed from `old_value` to `new_value`.

    Return None if `style` cannot represent `new_value`. `indent` is the indentation of the scalar's key or list marker.
    """
    if style in ("|", ">"):
        candidates = list(_rewrite_block_scalar(source, old_value, new_value, indent, line_end))
    else:
        candidates = list(_rewrite_flow_scalar(source, style, old_value, new_value, line_end))
    for candidate in candidates:
        try:
            parsed_mapping = yaml.load(f"{indent}key: {candidate}\n", yaml.CBaseLoader)
        except (yaml.YAMLError, UnicodeError):
            continue
        if isinstance(parsed_mapping["key"], str) and parsed_mapping["key"].rstrip("\n") == new_value.rstrip("\n"):
            return candidate
    return None


def _count_final_newlines(text: str) -> int:
    return len(text) - len(text.rstrip("\n"))


def _rewrite_block_scalar(source: str, old_value: str, new_value: str, indent: str, line_end: str) -> Iterator[str]:
    """Yield `new_value` in the block style of `source`, and then as a `|` block, which can represent more strings."""
    block_header = _BLOCK_HEADER.match(source)
    if block_header is None or not new_value.strip():
        return
    indent_width = block_header["indicators"].strip("-+")
    indicators = block_header["indicators"]
    if _count_final_newlines(new_value) != _count_final_newlines(old_value):
        if _count_final_newlines(new_value) not in _CHOMPING_INDICATORS:
            return
        indicators = indent_width + _CHOMPING_INDICATORS[_count_final_newlines(new_value)]
    content = source[block_header.end() :]
    first_line = _FIRST_INDENT.search(content)
    content_indent = first_line[1] if first_line and not indent_width else indent + " " * int(indent_width or 2)
    block_prefix = indicators + block_header["comment"] + (block_header["line_end"] or line_end) + content_indent
    style = source[0]
    old_value = old_value.rstrip("\n")
    new_value = new_value.rstrip("\n")
    content = content.removeprefix(content_indent)
    yield style + block_prefix + _rewrite_words(content, style, old_value, new_value, content_indent, line_end)
    yield "|" + block_prefix + _rewrite_words("", "|", "", new_value, content_indent, line_end)


def _rewrite_flow_scalar(source: str, quote: str, old_value: str, new_value: str, line_end: str) -> Iterator[str]:
    """Yield the plain or quoted scalar `source` with the value `new_value`, unless the result has only one line."""
    line_break = LINE_END.search(source)
    second_line = line_break and _FIRST_INDENT.search(source, line_break.start())
    if not second_line or new_value != new_value.strip():
        return
    content = source[len(quote) : len(source) - len(quote)]
    rewritten = _rewrite_words(content, quote, old_value, new_value, second_line[1], line_end)
    if LINE_END.search(rewritten):
        yield quote + rewritten + quote


def _rewrite_words(source: str, style: str, old_value: str, new_value: str, indent: str, line_end: str) -> str:
    """Apply the word diff from `old_value` to `new_value` to `source`, the YAML text of `old_value`.

    If the words of `source` and `old_value` do not correspond one to one, encode all of `new_value` instead.
    """

    def encode_token(token: str) -> str:
        prefix, newline, suffix = token.rpartition("\n")
        if newline:
            folded_break = "" if style == "|" else "\n"
            return (prefix + newline + folded_break).replace("\n", line_end) + indent + suffix
        if style == '"':
            return token.replace("\\", "\\\\").replace('"', '\\"')
        return token.replace("'", "''") if style == "'" else token

    source_tokens = _WHITE_SPACE.split(source)
    old_tokens = _WHITE_SPACE.split(old_value)
    new_tokens = _WHITE_SPACE.split(new_value)
    if len(source_tokens) != len(old_tokens):
        return "".join(map(encode_token, new_tokens))
    changes = [
        change._replace(items=list(map(encode_token, change.items))) for change in list_changes(old_tokens, new_tokens)
    ]
    return "".join(apply_changes(source_tokens, changes))
