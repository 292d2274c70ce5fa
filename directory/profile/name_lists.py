"""Parsing a frontmatter value that is a list of names, or an `{add, remove}` edit of one."""

import re
from typing import Any

from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import ParseError

_NESTING_OR_NEWLINE = re.compile(r"[\n(\[{]")
_SEPARATOR_OR_BRACKET = re.compile(r"[,\n()\[\]{}]")


def make_value_error(entry: FrontmatterEntry, expected: str) -> ParseError:
    """Return the error for an `entry` whose value is not what `expected` describes."""
    return ParseError("bad-value", f"{entry.key} must be {expected}", entry.line)


def parse_names(value: Any, entry: FrontmatterEntry) -> tuple[str, ...]:
    """Parse `value`, which is a part of `entry`, as a YAML list, a comma-separated string or a single name.

    A comma inside brackets, as in `Bash(a, b)`, does not separate names.
    """
    items = value if isinstance(value, list) else [value]
    items = [item for item in items if item is not None]
    if not all(isinstance(item, str) for item in items):
        raise make_value_error(entry, "a list of names; quote a name that has a colon in it")
    # YAML has already split `[Bash(a, b)]` at its comma, so join the items before looking for top-level commas.
    names = _split_names(", ".join(items))
    if names is None:
        if not isinstance(value, list):
            raise make_value_error(entry, "a list of names, but a bracket in it is not closed")
        names = items
    return tuple(dict.fromkeys(filter(None, map(str.strip, names))))


def _split_names(text: str) -> list[str] | None:
    """Split `text` at the commas and newlines outside brackets. Return None if a bracket is not closed."""
    if not _NESTING_OR_NEWLINE.search(text):
        return text.split(",")
    names = []
    start = 0
    bracket_depth = 0
    for match in _SEPARATOR_OR_BRACKET.finditer(text):
        if match[0] in "([{":
            bracket_depth += 1
        elif match[0] in ")]}":
            bracket_depth = max(bracket_depth - 1, 0)
        elif bracket_depth == 0:
            names.append(text[start : match.start()])
            start = match.end()
    return None if bracket_depth else [*names, text[start:]]


def get_add_and_remove(entry: FrontmatterEntry) -> tuple[Any, Any]:
    """Return the values under `add` and `remove` in the mapping of `entry`, which may have no other key."""
    values_by_action = {key.lower(): value for key, value in entry.value.items()}
    if not values_by_action.keys() <= {"add", "remove"} or len(values_by_action) < len(entry.value):
        raise make_value_error(entry, "a list, or a map with only add and remove")
    return values_by_action.get("add"), values_by_action.get("remove")
