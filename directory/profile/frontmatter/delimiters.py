"""Locating the frontmatter, the body and the lines in a file's text."""

import re
from typing import NamedTuple

from directory.profile.errors import ParseError
from directory.profile.size_limits import MAX_FILE_BYTES

LINE_END = re.compile(r"\r\n|\n|\r")
LINE_WITH_END = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")
KEY_LINE = re.compile(r"[^\W\d][\w-]*[ \t]*:(?=\s|\Z)")

_DELIMITER = r"-{3,}[ \t\xa0]*(?:\r\n|\n|\r|\Z)"
OPENING_DELIMITER = re.compile(r"[\s\ufeff]*" + _DELIMITER)
_CLOSING_DELIMITER = re.compile(r"[\r\n]" + _DELIMITER)
_FIRST_KEY = re.compile(r"(?:\s|#[^\r\n]*+)*+" + KEY_LINE.pattern)


class FrontmatterSpan(NamedTuple):
    """Offsets in a file: `text[start:end]` is the YAML between the delimiters, and the body starts at `body_offset`."""

    start: int
    end: int
    body_offset: int


def decode_file(data: bytes) -> str:
    """Decode `data` as UTF-8, keeping its BOM and line endings. Raise `ParseError` if it is invalid or too large."""
    if len(data) > MAX_FILE_BYTES:
        raise ParseError("over-limit", "the file is over the limit of 256 KiB; move parts of it into fragments")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError("not-utf8", "the file is not UTF-8; save it again with that encoding", line) from None


def get_line_number(text: str, offset: int) -> int:
    """Return the 1-based number of the line of `text` that contains `offset`."""
    return text.count("\n", 0, offset) + text.count("\r", 0, offset) - text.count("\r\n", 0, offset) + 1


def detect_line_ending(text: str) -> str:
    """Return the line ending to use for lines that are added to `text`: that of its first line, or else LF."""
    match = LINE_END.search(text)
    return match[0] if match else "\n"


def normalize_line_endings(text: str) -> str:
    """Replace CRLF with LF. A lone CR counts as a line ending only if `text` has no LF."""
    if "\r" not in text:
        return text
    if "\n" in text:
        return text.replace("\r\n", "\n")
    return text.replace("\r", "\n")


def locate_frontmatter(text: str) -> FrontmatterSpan:
    """Return the span of the frontmatter of `text`. Raise `ParseError` if there is none."""
    opening_delimiter = OPENING_DELIMITER.match(text)
    if opening_delimiter is None:
        raise _make_missing_frontmatter_error(text)
    closing_delimiter = _CLOSING_DELIMITER.search(text, opening_delimiter.end() - 1)
    if closing_delimiter is None:
        line = get_line_number(text, text.index("-"))
        raise ParseError("no-header", "the frontmatter is not closed; end it with a line of ---", line)
    return FrontmatterSpan(opening_delimiter.end(), closing_delimiter.start() + 1, closing_delimiter.end())


def _make_missing_frontmatter_error(text: str) -> ParseError:
    delimiter = _CLOSING_DELIMITER.search(text)
    if delimiter and _FIRST_KEY.match(text, delimiter.end()) and _CLOSING_DELIMITER.search(text, delimiter.end()):
        line = get_line_number(text, delimiter.start() + 1)
        message = f"there is text above the frontmatter, which starts at line {line}; move it below the frontmatter"
        return ParseError("text-above-header", message, 1)
    return ParseError("no-header", "there is no frontmatter; start the file with ---, then name: …, then ---", 1)


def locate_optional_frontmatter(text: str) -> FrontmatterSpan | None:
    """Return the span of the frontmatter of `text`, or None.

    A horizontal rule (`---`) followed by prose is not frontmatter.
    """
    opening_delimiter = OPENING_DELIMITER.match(text)
    if opening_delimiter is None:
        return None
    if _FIRST_KEY.match(text, opening_delimiter.end()) or _CLOSING_DELIMITER.match(text, opening_delimiter.end() - 1):
        return locate_frontmatter(text)
    return None


def get_body_offset(text: str, span: FrontmatterSpan | None) -> int:
    """Return the offset of the body: after the frontmatter at `span` or, if that is None, after any BOM."""
    if span:
        return span.body_offset
    return len(text) - len(text.lstrip("\ufeff"))
