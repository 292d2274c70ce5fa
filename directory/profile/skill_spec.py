"""The rules of the Agent Skills specification (agentskills.io) for the frontmatter of a SKILL.md."""

import unicodedata
from collections.abc import Iterator

from directory.models.diagnostics import Diagnostic
from directory.profile.errors import make_diagnostic
from directory.profile.parser import Document
from directory.text.formatting import quote_for_message

SKILL_SPEC_RULE = "skill-spec"

_MAX_LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}


def find_spec_violations(document: Document, directory_name: str) -> list[Diagnostic]:
    """Return a warning for each violation in `document`, the SKILL.md in the directory `directory_name`.

    A key that the specification does not define is allowed, since each agent CLI adds its own.
    """
    diagnostics = []
    for key, message in _iterate_violations(document, directory_name):
        diagnostics.append(make_diagnostic(SKILL_SPEC_RULE, message, document.key_lines.get(key, 1), key))
    return diagnostics


def _iterate_violations(document: Document, directory_name: str) -> Iterator[tuple[str, str]]:
    """Yield the key and the message of each violation."""
    values = document.extra | document.values
    for key in ("name", "description"):
        if not str(values.get(key) or "").strip():
            yield key, f"the frontmatter of a SKILL.md needs a `{key}`"
    for key, max_length in _MAX_LENGTHS.items():
        value = values.get(key)
        if isinstance(value, str) and len(value.strip()) > max_length:
            yield key, f"`{key}` has {len(value.strip()):,} characters; the maximum is {max_length:,}"

    name = unicodedata.normalize("NFKC", document.values.get("name", "").strip())
    if name and not all(word.isalnum() and word == word.lower() for word in name.split("-")):
        yield "name", f"`name` must be lowercase letters and digits with single hyphens, got {quote_for_message(name)}"
    elif name and name != unicodedata.normalize("NFKC", directory_name):
        quoted_directory = quote_for_message(directory_name)
        yield "name", f"`name` must match the directory name, {quoted_directory}, got {quote_for_message(name)}"

    if "compatibility" in values and not (values["compatibility"] and isinstance(values["compatibility"], str)):
        yield "compatibility", "`compatibility` must be a string of 1 to 500 characters"
    if not isinstance(values.get("metadata") or {}, dict):
        yield "metadata", "`metadata` must be a mapping"
