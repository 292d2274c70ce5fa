"""The fixes of `check --fix`. Each fix only adds quotes around a frontmatter value."""

import re

from directory.backends.resource_kinds import ResourceKind
from directory.models.diagnostics import Diagnostic
from directory.profile.entries import PlainScalar
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import locate_frontmatter
from directory.profile.frontmatter.editor import quote_repaired_values
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.parser import Document

# The keys in which ` #word` is restored as part of the value. Under other keys it may be an intended comment, as in
# `model: haiku #cheap`.
_PROSE_KEYS = ("name", "description", "composer_placeholder")
_ACCIDENTAL_COMMENT = re.compile(r"[ \t]+#[^\s#][^\r\n]*?(?=[ \t]+#\s|[ \t]*[\r\n])")


def is_fixable(document: Document, diagnostic: Diagnostic) -> bool:
    """Return whether `apply_fixes` fixes `diagnostic`, an item of `document.diagnostics`."""
    if diagnostic.rule == "cut-by-comment":
        preceding_keys = [(line, key) for key, line in document.key_lines.items() if line <= (diagnostic.line or 0)]
        return bool(preceding_keys) and max(preceding_keys)[1] in _PROSE_KEYS
    return diagnostic.rule in ("unquoted-value", "run-on-description")


def apply_fixes(resource_kind: ResourceKind, text: str) -> str:
    """Return `text` with quotes around each value that is invalid YAML or is truncated by ` #`.

    Return `text` unchanged if it cannot be parsed, or if quoting the invalid values would change any parsed value.
    """
    try:
        original_document = resource_kind.parse(text)
        quoted_text = quote_repaired_values(text)
        quoted_document = resource_kind.parse(quoted_text)
        if (
            original_document.values != quoted_document.values
            or original_document.extra != quoted_document.extra
            or original_document.body != quoted_document.body
        ):
            return text
        return _restore_truncated_values(quoted_text)
    except ParseError:
        return text


def _restore_truncated_values(text: str) -> str:
    """Quote each value of `_PROSE_KEYS` together with the text after ` #` that YAML parsed as a comment."""
    entries = parse_frontmatter(text, locate_frontmatter(text)).entries
    for key, entry in reversed(entries.items()):  # In reverse, so that the earlier offsets stay valid.
        if key not in _PROSE_KEYS or not isinstance(entry.value, PlainScalar):
            continue
        comment = _ACCIDENTAL_COMMENT.match(text, entry.end)
        if comment:
            text = text[: entry.value_start] + to_yaml(entry.value + comment[0], '"') + text[comment.end() :]
    return text
