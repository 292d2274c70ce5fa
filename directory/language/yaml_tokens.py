"""Locating the keys and the scalars of YAML that is being edited, and so is often invalid.

The profile parser decides what a file means. This scanner only finds where each name is written, and never fails.
"""

import re
from typing import Literal, NamedTuple

_LINE_PATTERN = re.compile(r"( *+)((?:-(?:[ \t]++|(?![^\r\n])))*+)([^\r\n]*+)(?:\r\n|\r|\n|\Z)")
_QUOTED_PATTERN = r""""(?:[^"\\\r\n]|\\.)*+"?|'(?:[^'\r\n]|'')*+'?"""
_QUOTED_SCALAR = re.compile(_QUOTED_PATTERN)
_BLOCK_KEY = re.compile(rf"""((?>{_QUOTED_PATTERN})|[^\s\[{{"'#](?:[^:\r\n]|:(?=\S))*+)[ \t]*+:(?!\S)[ \t]*+""")
_PLAIN_SCALAR = re.compile(r"(?:[^\r\n#]|(?<=\S)#)*+")
_ANCHOR = re.compile(r"&\S++[ \t]*+")
_FLOW_TOKEN = re.compile(
    r"(?P<end>[\r\n](?=[^\s\]}#][^\r\n:]*+:))"
    r"|(?P<space>\s|(?<!\S)#[^\r\n]*+)"
    r"|(?P<open>[\[{])|(?P<close>[\]}])|(?P<separator>[,:])"
    rf"|(?P<scalar>{_QUOTED_PATTERN}|(?:[^\r\n,\[\]{{}}:#]|:(?![\s,\]}}])|(?<=\S)#)++)"
)
_FLOW_NAME_PATTERN = re.compile(r"(?:[^\r\n,\[\]{}#]|(?<=\S)#)++")
_FLOW_COLON = re.compile(r"[ \t]*+:")
_MAX_DEPTH = 64


class Token(NamedTuple):
    """A key or a scalar. `start` and `end` are its offsets in the file, without any quotes."""

    role: Literal["key", "value", "item"]
    """`item` is a scalar in a list, and `value` is any other scalar that is not a key."""
    path: tuple[str, ...]
    """The keys of the mappings that enclose the token, outermost first."""
    text: str
    start: int
    end: int
    quote: str = ""
    is_in_flow: bool = False
    """Whether the token is in a YAML flow collection, that is, inside brackets or braces."""


def scan_tokens(text: str, start: int, end: int) -> list[Token]:
    """Return the tokens of the YAML at `text[start:end]`, in order."""
    return _Scanner(text, end).scan_lines(start)


def _is_section_list(key_path: tuple[str, ...]) -> bool:
    """Return True for the lists under `sections`, in which `Step 1: Plan` is one name and not a mapping."""
    return len(key_path) == 2 and key_path[0].lower() == "sections"


class _Scanner:
    def __init__(self, text: str, end: int) -> None:
        self._text = text
        self._end = end
        self._tokens: list[Token] = []

    def scan_lines(self, offset: int) -> list[Token]:
        enclosing_keys: list[tuple[int, str]] = []
        scalar_column: int | None = None  # A line that is indented beyond this column continues the previous scalar.
        while offset < self._end:
            line_match = _LINE_PATTERN.match(self._text, offset, self._end)
            assert line_match
            offset = line_match.end()
            content_start = line_match.start(3)
            if not line_match[3].strip() or line_match[3].lstrip().startswith("#"):
                continue
            is_continuation = scalar_column is not None and len(line_match[1]) > scalar_column
            if is_continuation:
                self._add_scalar(
                    "value", tuple(key for _, key in enclosing_keys), line_match.start(2), line_match.end(3)
                )
                continue
            column = content_start - line_match.start()
            while enclosing_keys and enclosing_keys[-1][0] >= column:
                enclosing_keys.pop()
            key_path = tuple(key for _, key in enclosing_keys)
            role: Literal["value", "item"] = "item" if line_match[2] else "value"
            scalar_column = len(line_match[1]) if line_match[2] else None
            key = None if _is_section_list(key_path) else _BLOCK_KEY.match(self._text, content_start, line_match.end(3))
            if key and len(key_path) < _MAX_DEPTH:
                key_name = self._add_scalar("key", key_path, *key.span(1))
                enclosing_keys.append((column, key_name))
                key_path = (*key_path, key_name)
                content_start = key.end()
                role = "value"
                scalar_column = column

            anchor_match = _ANCHOR.match(self._text, content_start, line_match.end(3))
            if anchor_match:
                content_start = anchor_match.end()
            first_character = self._text[content_start : line_match.end(3)][:1]
            if first_character in ("", "#"):
                scalar_column = None
            elif first_character in "[{":
                offset = max(offset, self._scan_flow(key_path, content_start))
            elif first_character not in "|>":
                pattern = _QUOTED_SCALAR if first_character in "\"'" else _PLAIN_SCALAR
                scalar_match = pattern.match(self._text, content_start, line_match.end(3))
                assert scalar_match
                self._add_scalar(role, key_path, *scalar_match.span())
        return self._tokens

    def _scan_flow(self, key_path: tuple[str, ...], offset: int) -> int:
        """Scan the collection that opens at `offset`, and return its end. An unclosed one ends at the next key."""
        open_collections: list[tuple[str, tuple[str, ...]]] = []
        while offset < self._end and len(open_collections) < _MAX_DEPTH:
            token_match = _FLOW_TOKEN.match(self._text, offset, self._end)
            if token_match is None:
                offset += 1
                continue
            offset = token_match.end()
            if token_match.lastgroup == "end":
                break
            if token_match.lastgroup == "open":
                open_collections.append((token_match[0], key_path))
            elif token_match.lastgroup == "close":
                open_collections.pop()
                if not open_collections:
                    break
            elif token_match[0] == ",":
                key_path = open_collections[-1][1]
            elif token_match.lastgroup == "scalar":
                bracket, collection_key_path = open_collections[-1]
                name_match = _FLOW_NAME_PATTERN.match(self._text, token_match.start(), self._end)
                if name_match and _is_section_list(key_path) and token_match[0][0] not in "\"'":
                    offset = name_match.end()
                is_new_entry = key_path == collection_key_path
                if is_new_entry and (bracket == "{" or _FLOW_COLON.match(self._text, offset, self._end)):
                    key_path = (
                        *key_path,
                        self._add_scalar("key", key_path, token_match.start(), offset, is_in_flow=True),
                    )
                else:
                    self._add_scalar(
                        "item" if is_new_entry else "value", key_path, token_match.start(), offset, is_in_flow=True
                    )
        return offset

    def _add_scalar(
        self,
        role: Literal["key", "value", "item"],
        key_path: tuple[str, ...],
        start: int,
        end: int,
        is_in_flow: bool = False,
    ) -> str:
        """Add the token for the scalar between `start` and `end`, and return its text."""
        raw_text = self._text[start:end].rstrip()
        quote = raw_text[:1] if raw_text.startswith(('"', "'")) else ""
        raw_text = raw_text.removeprefix(quote).removesuffix(quote)
        start += len(quote)
        text = raw_text
        if quote == "'":
            text = raw_text.replace("''", "'")
        elif quote:
            text = re.sub(r'\\(["\\])', r"\1", raw_text)
        self._tokens.append(Token(role, key_path, text, start, start + len(raw_text), quote, is_in_flow))
        return text
