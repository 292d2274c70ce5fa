"""Finding the headings and the fragment markers of a Markdown text.

A fragment marker is a `{{> name}}` line, at which a profile inserts the shared prompt file `name`.

The scanner follows CommonMark's block structure, with two exceptions for forms that are common in prompts: a heading
may directly follow an XML tag, and a line inside a list item's code fence may lack the item's indentation.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MAX_INDENT = 3
"""A line with more indentation than this, relative to its list item, is an indented code block."""
_MAX_LIST_DEPTH = 16
"""List items that are nested deeper than this are not tracked, which bounds the time to scan one line."""

_ATX_HEADING = re.compile(rb"(#{1,6})(?: |\Z)")
_SETEXT_UNDERLINE = re.compile(rb"=++|-++")
_THEMATIC_BREAK = re.compile(rb"([-*_])(?: *+\1){2,}+")
_FENCE = re.compile(rb"`{3,}+(?=[^`]*+\Z)|~{3,}+")
_LIST_MARKER = re.compile(rb"(?:[-+*]|[0-9]{1,9}[.)])(?: {1,4}+(?! )| |\Z)")
_RAW_HTML = re.compile(rb"<(?:!--|(pre|script|style|textarea)(?:[ >]|\Z))", re.IGNORECASE)
_QUOTE_TABLE_OR_TAG = re.compile(rb"[>|]|</?[A-Za-z][^<>]*+>\Z")
_FRAGMENT_MARKER = re.compile(rb"\{\{>([^{}]++)\}\}")
_POSSIBLE_HEADING_LINE = re.compile(rb"\n(?<=[^\n]\n) *+[-=]++\s*?(?=\n)|\n *+#[^\n]*+")


class StructuralLine(NamedTuple):
    """A heading or a fragment marker. `start` and `end` are the byte offsets of its lines, without the last newline."""

    level: int
    """A heading's level from 1 to 6, or 0 for a marker."""
    title: str
    """A heading's text, or the name in a marker."""
    start: int
    end: int


def find_structural_lines(text: bytes) -> Iterator[StructuralLine]:
    """Yield the headings and `{{> name}}` lines of the UTF-8 `text`, except those in code and in HTML comments."""
    scanner = _BlockScanner(text)
    start = 0
    for line in text.split(b"\n"):
        end = start + len(line)
        structural_line = scanner.scan_line(line.expandtabs(4).rstrip(), start, end)
        if structural_line:
            yield structural_line
        start = end + 1


def find_title(text: bytes) -> str | None:
    """Return the text of the first level-1 heading of the UTF-8 `text` that is not blank, or None."""
    for line in find_structural_lines(text):
        if line.level == 1 and line.title:
            return line.title
    return None


def list_possible_heading_titles(text: bytes) -> list[str] | None:
    """Return a superset of the titles of the headings in `text`, much faster than `find_structural_lines` finds them.

    Return None if `text` may have a setext (underlined) heading, whose title only a full scan can determine.
    """
    titles = []
    for line in _POSSIBLE_HEADING_LINE.findall(b"\n%b\n" % text):
        content = line[1:].expandtabs(4).strip()
        if not content.startswith(b"#"):
            return None
        titles.append(_get_atx_title(content.lstrip(b"#")))
    return titles


class _BlockScanner:
    """Scans a text line by line, and tracks which Markdown blocks are open."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._list_indents = [0]
        """The content column of the document, and of each open list item."""
        self._open_fence = b""
        self._html_terminator = b""
        self._is_in_paragraph = False
        self._title_start: int | None = None
        """The offset of the open paragraph, if an underline would make it a heading."""

    def scan_line(self, line: bytes, start: int, end: int) -> StructuralLine | None:
        """Consume `line`, which spans `start` to `end` of the text. Return the heading or marker on it, if any."""
        content = line.lstrip(b" ")
        indent = len(line) - len(content)
        if self._open_fence or self._html_terminator:
            self._scan_raw_block_line(content, indent)
            return None
        was_in_paragraph = self._is_in_paragraph
        title_start = self._title_start
        self._is_in_paragraph = False
        self._title_start = None
        if not content:
            return None
        previous_list_indents = self._list_indents
        self._list_indents = [column for column in previous_list_indents if column <= indent]
        is_indented = indent - self._list_indents[-1] > _MAX_INDENT
        if is_indented and not was_in_paragraph:
            return None
        marker = _FRAGMENT_MARKER.fullmatch(content)
        if marker:
            return StructuralLine(0, marker[1].decode().strip(), start, end)
        if not is_indented:
            if title_start is not None and _SETEXT_UNDERLINE.fullmatch(content):
                title = " ".join(self._text[title_start:start].decode().split())
                return StructuralLine(1 if content.startswith(b"=") else 2, title, title_start, end)
            heading = _ATX_HEADING.match(content)
            if heading and indent <= _MAX_INDENT:
                return StructuralLine(len(heading[1]), _get_atx_title(content[heading.end() :]), start, end)
            if heading or self._open_block(content, indent):
                return None
        self._is_in_paragraph = True
        if was_in_paragraph:  # A paragraph continuation line stays in its list item even if it is not indented.
            self._list_indents = previous_list_indents
            self._title_start = title_start
        elif len(self._list_indents) == 1:
            self._title_start = start
        return None

    def _scan_raw_block_line(self, content: bytes, indent: int) -> None:
        """Close the open code fence or raw HTML block if `content` ends it."""
        if self._html_terminator:
            if self._html_terminator in content.lower():
                self._html_terminator = b""
            return
        is_closing_fence = content.startswith(self._open_fence) and not content.strip(self._open_fence[:1])
        if is_closing_fence and indent - self._list_indents[-1] <= _MAX_INDENT:
            self._open_fence = b""

    def _open_block(self, content: bytes, indent: int) -> bool:
        """Open the blocks that `content` starts. Return False if it is only the text of a paragraph."""
        if _THEMATIC_BREAK.fullmatch(content):
            return True
        offset = 0
        list_marker = _LIST_MARKER.match(content)
        while list_marker:
            offset = list_marker.end()
            if len(self._list_indents) <= _MAX_LIST_DEPTH:
                self._list_indents.append(indent + offset)
            list_marker = _LIST_MARKER.match(content, offset)
        fence = _FENCE.match(content, offset)
        if fence:
            self._open_fence = fence[0]
            return True
        html_match = _RAW_HTML.match(content, offset)
        if html_match:
            self._html_terminator = b"</%b>" % html_match[1].lower() if html_match[1] else b"-->"
            self._scan_raw_block_line(content, indent)
            return True
        self._is_in_paragraph = offset > 0 or bool(_QUOTE_TABLE_OR_TAG.match(content))
        return self._is_in_paragraph


def _get_atx_title(content: bytes) -> str:
    """Return `content`, the text after a heading's opening `#`s, without its closing `#`s."""
    without_hashes = content.rstrip(b"#")
    if not without_hashes or without_hashes.endswith(b" "):
        content = without_hashes
    return content.decode().strip()
