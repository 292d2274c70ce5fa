"""The symbols of one file: each location where it declares or refers to a name."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, ResourceKind
from directory.errors import DirectoryError
from directory.language.yaml_tokens import Token, scan_tokens
from directory.profile.encoded_text import PLACEHOLDER
from directory.profile.errors import ParseError
from directory.profile.fields import get_canonical_key
from directory.profile.frontmatter.delimiters import (
    LINE_END,
    OPENING_DELIMITER,
    FrontmatterSpan,
    locate_frontmatter,
    locate_optional_frontmatter,
)
from directory.profile.headings import find_structural_lines
from directory.profile.ids import normalize_id
from directory.profile.section_keys import SECTION_ACTIONS

SymbolKind = Literal["key", "text", "profile", "fragment", "skill", "tool", "variable", "section", "heading", "case"]
"""What a symbol names.

`section` is a name under the key `sections`, `heading` is a Markdown heading in the body, `fragment` is an included
system prompt, `case` is the id of a test case under an eval file's `skip`, and `text` is any other scalar.
"""

_SYMBOL_KINDS_BY_LIST_KEY: dict[str, SymbolKind] = {
    "include": "fragment",
    "skills": "skill",
    "tools": "tool",
    "disallowed_tools": "tool",
    "required_variables": "variable",
}
_POLICY_TOOL_KEYS = ("allowed_tools", "forbidden_tools", "required_tools")
_LIST_ITEM = re.compile(r"[^,\s](?:\([^()]*+\)|[^,])*+")
_HEADING_PREFIX = re.compile(r" *#{1,6}[ \t]*")


class Span(NamedTuple):
    start: int
    end: int


class Symbol(NamedTuple):
    """One occurrence of `name`. For a profile or a fragment, `name` is the normalized id."""

    kind: SymbolKind
    name: str
    span: Span
    token: Token | None = None
    """The YAML token that contains the symbol, with canonical keys in its path, or None for a symbol in the body."""

    @property
    def path(self) -> tuple[str, ...]:
        return self.token.path if self.token else ()


class Location(NamedTuple):
    file: CachedFile
    span: Span


class TextEdit(NamedTuple):
    span: Span
    text: str


class Outline:
    """The `text` of a file of `kind`, with its lines and symbols. Offsets count code points."""

    def __init__(self, kind: ResourceKind, text: str) -> None:
        self.kind = kind
        self.text = text
        self.yaml_span = _locate_yaml(kind, text)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def get_line_number(self, offset: int) -> int:
        """Return the 1-based number of the line that contains `offset`."""
        return bisect_right(self.line_starts, offset)

    def get_line_span(self, line_number: int) -> Span:
        """Return the span of the 1-based line `line_number`, or of the last line, without its line ending."""
        start = self.line_starts[min(line_number, len(self.line_starts)) - 1]
        line_end = LINE_END.search(self.text, start)
        return Span(start, line_end.start() if line_end else len(self.text))

    @cached_property
    def yaml_symbols(self) -> list[Symbol]:
        symbols: list[Symbol] = []
        for token in scan_tokens(self.text, self.yaml_span.start, self.yaml_span.end):
            if self.kind is AGENTS:
                symbols += _list_profile_symbols(self.text, _normalize_key_path(token))
            else:
                kind = _get_eval_symbol_kind(token) if self.kind is EVALS else None
                symbols.append(_make_symbol(kind, token))
        return symbols

    @cached_property
    def placeholders(self) -> list[Symbol]:
        """The variables in the body."""
        matches = PLACEHOLDER.finditer(self.text, self.yaml_span.body_offset) if self.kind in (AGENTS, PROMPTS) else ()
        return [Symbol("variable", match[1], Span(*match.span(1))) for match in matches if match[1][0] != ">"]

    @cached_property
    def headings_and_markers(self) -> list[Symbol]:
        """The headings and the fragment markers (`{{> id}}`) in the body."""
        return list(self._scan_headings_and_markers()) if self.kind in (AGENTS, PROMPTS) else []

    @property
    def symbols(self) -> list[Symbol]:
        return [*self.yaml_symbols, *self.placeholders, *self.headings_and_markers]

    def find_symbol(self, offset: int) -> Symbol | None:
        """Return the symbol that contains `offset` or ends at it."""
        return next((symbol for symbol in self.symbols if symbol.span.start <= offset <= symbol.span.end), None)

    def list_names(self, kind: SymbolKind) -> list[str]:
        """Return the names of `kind` in the YAML."""
        return [symbol.name for symbol in self.yaml_symbols if symbol.kind == kind]

    def _scan_headings_and_markers(self) -> Iterator[Symbol]:
        body = self.text[self.yaml_span.body_offset :]
        encoded_body = (body if "\n" in body else body.replace("\r", "\n")).encode(errors="replace")
        line_offset = self.yaml_span.body_offset
        line_byte_offset = 0
        for structural_line in find_structural_lines(encoded_body):
            line_offset += len(encoded_body[line_byte_offset : structural_line.start].decode())
            line_byte_offset = structural_line.start
            line_text = encoded_body[structural_line.start : structural_line.end].decode()
            title_span = _locate_title(line_text, structural_line.title, is_marker=not structural_line.level)
            span = Span(line_offset + title_span.start, line_offset + title_span.end)
            if structural_line.level:
                yield Symbol("heading", structural_line.title, span)
            elif self.kind is AGENTS:
                yield Symbol("fragment", normalize_id(structural_line.title), span)


def read_outline(file: CachedFile) -> Outline:
    """Return the outline of the current text of `file`. It is empty if `file` is unreadable."""
    try:
        data = file.read()
    except DirectoryError:
        data = b""
    # An editor removes the byte order mark from its buffer, so positions do not count it.
    return parse_outline(file.kind, data.decode("utf-8-sig", errors="replace"))


@lru_cache(maxsize=64)
def parse_outline(kind: ResourceKind, text: str) -> Outline:
    """Return the outline of `text`. The result is cached, so all requests for one version of a file share it."""
    return Outline(kind, text)


def apply_edits(text: str, edits: list[TextEdit]) -> str:
    """Return `text` after `edits`, which must not overlap."""
    for span, replacement in sorted(edits, reverse=True):
        text = text[: span.start] + replacement + text[span.end :]
    return text


def _locate_yaml(kind: ResourceKind, text: str) -> FrontmatterSpan:
    """Return the span of the YAML in `text`. A frontmatter that is not closed yet extends to the end."""
    if kind is EVALS:
        return FrontmatterSpan(0, len(text), len(text))
    try:
        span = locate_frontmatter(text) if kind is AGENTS else locate_optional_frontmatter(text)
    except ParseError:
        opening = OPENING_DELIMITER.match(text)
        span = FrontmatterSpan(opening.end(), len(text), len(text)) if opening else None
    return span or FrontmatterSpan(0, 0, 0)


def _locate_title(line_text: str, title: str, is_marker: bool) -> Span:
    """Return the span of `title` in `line_text`, a heading or a marker. White space in `title` is normalized."""
    heading_prefix = _HEADING_PREFIX.match(line_text)
    start = heading_prefix.end() if heading_prefix else 0
    if is_marker:
        start = line_text.index(">") + 1
    end = start
    for index, word in enumerate(title.split()):
        word_start = max(line_text.find(word, end), end)
        end = word_start + len(word)
        if index == 0:
            start = word_start
    return Span(start, end)


def _normalize_key_path(token: Token) -> Token:
    if not token.path:
        return token
    key = get_canonical_key(token.path[0]) or token.path[0]
    if key == "sections" or key in _SYMBOL_KINDS_BY_LIST_KEY:
        return token._replace(path=(key, *map(str.lower, token.path[1:])))
    return token._replace(path=(key, *token.path[1:]))


def _make_symbol(kind: SymbolKind | None, token: Token) -> Symbol:
    default_kind: SymbolKind = "key" if token.role == "key" else "text"
    name = normalize_id(token.text) if kind in ("profile", "fragment") else token.text
    return Symbol(kind or default_kind, name, Span(token.start, token.end), token)


def _list_profile_symbols(text: str, token: Token) -> list[Symbol]:
    kind = _get_profile_symbol_kind(token)
    is_one_name = token.role == "key" or (kind == "section" and token.role == "item")
    if kind in (None, "profile") or is_one_name or "," not in token.text:
        return [_make_symbol(kind, token)]
    symbols = []
    for item_match in _LIST_ITEM.finditer(text, token.start, token.end):
        name = item_match[0].rstrip()
        symbol = _make_symbol(kind, token._replace(text=name))
        symbols.append(symbol._replace(span=Span(item_match.start(), item_match.start() + len(name)), token=token))
    return symbols


def _get_profile_symbol_kind(token: Token) -> SymbolKind | None:
    key_path = token.path
    if token.role == "key":
        return "variable" if key_path == ("variables",) else None
    if not key_path:
        return None
    if key_path == ("extends",):
        return "profile"
    if key_path[0] == "sections" and len(key_path) == 2 and key_path[1] in SECTION_ACTIONS:
        return "section"
    if key_path[0] == "policy" and key_path[-1] in _POLICY_TOOL_KEYS:
        return "tool"
    return _SYMBOL_KINDS_BY_LIST_KEY.get(key_path[0]) if key_path[1:] in ((), ("add",), ("remove",)) else None


def _get_eval_symbol_kind(token: Token) -> SymbolKind | None:
    if token.role == "key":
        if token.path == ("cases", "variables"):
            return "variable"
        return "case" if token.path == ("skip",) and token.text not in ("id", "reason") else None
    if token.path in (("cases", "expect", "calls"), ("cases", "expect", "not_calls")):
        return "tool"
    return "case" if token.path == ("skip", "id") else None
