"""Parsing the `sections` key of a frontmatter.

The key maps each action to the names of the sections (a heading and the text under it) that the action applies to.
`replace`, `append` and `remove` edit an inherited section, and `lock` stops descendants from editing a section.
"""

from typing import Any, Literal, NamedTuple

from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import ParseError
from directory.profile.name_lists import make_value_error
from directory.profile.size_limits import MAX_SECTION_NAMES
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

SECTION_ACTIONS = ("replace", "append", "remove", "lock")

SectionNames = dict[str, list[str]]
"""The value of `sections`: the section names by action. An action without names is omitted."""


class SectionOperation(NamedTuple):
    """One name under `sections` in the profile `profile_id`."""

    action: Literal["replace", "append", "remove", "lock"]
    name: str
    profile_id: str


def parse_sections(entry: FrontmatterEntry) -> SectionNames | None:
    """Return the value of the `sections` key in `entry`, or None if it lists no section."""
    expected = "a map with only replace, append, remove and lock, such as {replace: [Testing]}"
    if not isinstance(entry.value, dict):
        raise make_value_error(entry, expected)
    sections: SectionNames = {}
    for key, value in entry.value.items():
        action = key.lower()
        if action not in SECTION_ACTIONS:
            suggestions = find_similar_words(action, SECTION_ACTIONS)
            suggestion_suffix = f"; did you mean {suggestions[0]}?" if suggestions else ""
            raise make_value_error(entry, f"{expected}, but it has {quote_for_message(key)}{suggestion_suffix}")
        if action in sections:
            raise make_value_error(entry, f"a map that has {action} once")
        sections[action] = parse_section_names(value, entry)
    name_count = sum(map(len, sections.values()))
    if name_count > MAX_SECTION_NAMES:
        message = f"{entry.key} has {name_count:,} names; the maximum is {MAX_SECTION_NAMES}"
        raise ParseError("over-limit", message, entry.line)
    return {action: names for action, names in sections.items() if names} or None


def parse_section_names(value: Any, entry: FrontmatterEntry) -> list[str]:
    """Parse `value`, the names under one action. A string is split at commas, but an item of a list is not."""
    if value is None:
        return []
    if isinstance(value, str):
        items: list[Any] = value.replace("\n", ",").split(",")
    else:
        items = value if isinstance(value, list) else [value]
    names = [_parse_name(item, entry) for item in items]
    return list(dict.fromkeys(filter(None, names)))


def _parse_name(list_item: Any, entry: FrontmatterEntry) -> str:
    if isinstance(list_item, dict) and len(list_item) == 1:  # YAML reads `Testing:` and `Step 1: Plan` as maps.
        ((key, value),) = list_item.items()
        if isinstance(value, str | None):
            return f"{key}: {value or ''}".strip()
    if not isinstance(list_item, str):
        raise make_value_error(
            entry, "lists of headings; omit the leading #, and quote a heading with special characters"
        )
    return list_item.strip()


def has_section_actions(value: Any) -> bool:
    """Return whether `value` is meant for `sections`, as opposed to metadata such as `section: backend`."""
    return isinstance(value, dict) and any(key.lower() in SECTION_ACTIONS for key in value)
