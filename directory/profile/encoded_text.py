"""The text that one file contributes to a prompt, stored once and shared by every profile that inherits it."""

import json
import re
from collections.abc import Mapping, Sequence

PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")

_LEADING_BLANK_LINES = re.compile(r"\s*\n")


class EncodedText:
    """Text stored as UTF-8.

    The bytes can be written to a response without encoding them again. They also use less memory: Python stores a
    `str` that contains an emoji with four bytes for every character.
    """

    __slots__ = ("__weakref__", "_json_escaped", "_tokens", "length", "utf8")

    def __init__(self, text: str) -> None:
        self.utf8 = text.encode()
        self.length = len(text)
        """The length in code points."""
        self._json_escaped: bytes | None = None
        self._tokens: Sequence[tuple[str | None, EncodedText]] | None = None

    @classmethod
    def from_body(cls, body: str) -> "EncodedText":
        """Encode `body` without its leading blank lines and trailing white space."""
        body = body.rstrip()
        blank_lines = _LEADING_BLANK_LINES.match(body)
        return cls(body[blank_lines.end() :] if blank_lines else body)

    def __str__(self) -> str:
        return self.utf8.decode()

    def __bool__(self) -> bool:
        return self.length > 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EncodedText) and self.utf8 == other.utf8

    def __hash__(self) -> int:
        return hash(self.utf8)

    @property
    def json_escaped(self) -> bytes:
        """The text as it appears between the quotes of a JSON string."""
        if self._json_escaped is None:
            self._json_escaped = json.dumps(str(self), ensure_ascii=False)[1:-1].encode()
        return self._json_escaped

    def substitute_variables(self, values_by_variable: Mapping[str, "EncodedText"]) -> list["EncodedText"]:
        """Return the text in chunks, with each `{{name}}` that is in `values_by_variable` replaced, in one pass."""
        if self._tokens is None:
            self._tokens = self._split_at_placeholders()
        if not any(name in values_by_variable for name, _ in self._tokens):
            return [self]
        return [values_by_variable.get(name, text) if name else text for name, text in self._tokens]

    def _split_at_placeholders(self) -> list[tuple[str | None, "EncodedText"]]:
        """Return (variable name, source text) pairs. The name is None for the text between placeholders."""
        tokens: list[tuple[str | None, EncodedText]] = []
        if b"{{" not in self.utf8:
            return tokens
        for index, token in enumerate(PLACEHOLDER.split(str(self))):
            if index % 2:
                tokens.append((token, EncodedText("{{" + token + "}}")))
            elif token:
                tokens.append((None, EncodedText(token)))
        return tokens
