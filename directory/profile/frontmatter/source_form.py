"""Rewriting a key's new value so that its unchanged parts keep their original YAML source form.

The source form of a value is how the file writes it: for example, `a, b` or `[a, b]`, quoted or plain, and in which
letter case.
"""

import re
from contextlib import suppress
from typing import Any

from directory.profile.entries import FrontmatterEntry, PlainScalar, to_json_value
from directory.profile.errors import ParseError
from directory.profile.field_parsers import WILDCARD, parse_field
from directory.profile.fields import DISPLAY_KEYS, LIST_KEYS
from directory.profile.section_keys import parse_section_names

_SEPARATOR = re.compile(r",\s*|\n")


def match_existing_value(key: str, entry: FrontmatterEntry, value: Any) -> Any:
    """Return a value of `key` that is equivalent to `value`, and as close as possible to `entry.value`."""
    old_value = entry.value
    if key == "variables" and isinstance(old_value, dict) and isinstance(value, dict):
        return _preserve_variables(old_value, value)
    if key in DISPLAY_KEYS and isinstance(old_value, str) and isinstance(value, str) and not value.endswith("\n"):
        # `parse_field` strips the values of `DISPLAY_KEYS`, so `value` lacks the final newline of a block scalar.
        # Restore that newline, so that the scalar keeps its source form.
        return value + "\n" if old_value.endswith("\n") and value else value
    if key == "include" and isinstance(old_value, dict) and isinstance(value, list) and value:
        value = {"add": value}  # `include: [a]` and `include: {add: [a]}` are equivalent.
    if key in ("tools", "skills", "include") and isinstance(old_value, dict) and isinstance(value, dict):
        old_actions = {action.lower(): action for action in old_value if action.lower() in value}
        preserved_actions = {
            action: _preserve_names(key, entry, old_value[action], value[name]) for name, action in old_actions.items()
        }
        if value.keys() <= {"add", "remove"}:
            return preserved_actions | {action: names for action, names in value.items() if action not in old_actions}
    if key == "sections" and isinstance(old_value, dict) and isinstance(value, dict):
        return _preserve_sections(entry, value)
    if key in LIST_KEYS or key == "required_variables":
        return _preserve_names(key, entry, old_value, value)
    return value


def _preserve_sections(entry: FrontmatterEntry, sections: dict[str, Any]) -> dict[str, Any]:
    """Return `sections` with the actions in the order and letter case that `entry` has.

    An action whose names are unchanged keeps its old value as written.
    """
    preserved_actions = {}
    new_sections = dict(sections)
    for action, old_names in entry.value.items():
        if action.lower() not in new_sections:
            continue
        names = new_sections.pop(action.lower())
        preserved_actions[action] = names
        with suppress(ParseError):
            if parse_section_names(old_names, entry) == names:
                preserved_actions[action] = old_names
    return preserved_actions | new_sections


def _preserve_variables(old_variables: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    """Return `variables` with the source forms of `old_variables`, matched by name or, after a rename, by value."""
    removed_values = {
        variable_value: variable_value
        for name, variable_value in old_variables.items()
        if name not in variables and isinstance(variable_value, str)
    }
    preserved_variables = {}
    for name, variable_value in variables.items():
        if name in old_variables:
            preserved_variables[name] = _preserve_variable(old_variables[name], variable_value)
        else:
            preserved_variables[name] = (
                removed_values.get(variable_value, variable_value)
                if isinstance(variable_value, str)
                else variable_value
            )
    return preserved_variables


def _preserve_variable(old_value: Any, new_value: Any) -> Any:
    """Return `new_value` in the style of `old_value`. Variables are strings, so `10` and `true` need no quotes."""
    if not isinstance(new_value, str) or isinstance(old_value, list | dict):
        return new_value
    if new_value == (old_value or ""):
        return old_value
    is_number_or_boolean = not isinstance(to_json_value(PlainScalar(new_value)), str)
    return PlainScalar(new_value) if isinstance(old_value, PlainScalar) and is_number_or_boolean else new_value


def _parse_names_or_empty(key: str, entry: FrontmatterEntry, value: Any) -> tuple[str, ...]:
    """Parse `value` as the list field `key`. Return an empty tuple if it is not a list of names."""
    try:
        names = parse_field(key, entry._replace(value=value), [])
    except ParseError:
        return ()
    return names if type(names) is tuple else ()


def _preserve_names(key: str, entry: FrontmatterEntry, old_value: Any, names: Any) -> Any:
    """Return `names`, reusing the equivalent items of `old_value`. If `old_value` is `a, b`, keep that string form."""
    if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return names
    if isinstance(old_value, list):
        return _preserve_items(key, entry, old_value, names)
    if not isinstance(old_value, str) or old_value == WILDCARD:
        return names
    separator = _SEPARATOR.search(old_value.strip())
    if separator is None and len(names) > 1:
        return names
    items = _preserve_items(key, entry, _SEPARATOR.split(old_value.strip()), names)
    joined_names = (separator[0] if separator else "").join(items) + old_value[len(old_value.rstrip()) :]
    expected_names = _parse_names_or_empty(key, entry, names)
    return (
        joined_names if expected_names and _parse_names_or_empty(key, entry, joined_names) == expected_names else names
    )


def _preserve_items(key: str, entry: FrontmatterEntry, old_items: list[Any], names: list[str]) -> list[Any]:
    """Return `names`, with each name that also occurs in `old_items` in the source form of that old item."""
    # A group is a sequence of `old_items` with balanced parentheses. Each group is indexed by its first parsed name.
    groups_by_first_name: dict[str, tuple[tuple[str, ...], list[Any]]] = {}
    group: list[Any] = []
    parenthesis_depth = 0
    for item in old_items:
        group.append(item)
        parenthesis_depth += str(item).count("(") - str(item).count(")")  # YAML splits `[Bash(a, b)]` at the comma.
        if parenthesis_depth > 0:
            continue
        group_names = _parse_names_or_empty(key, entry, group)
        if group_names:
            groups_by_first_name.setdefault(group_names[0], (group_names, group))
        group = []
        parenthesis_depth = 0
    items: list[Any] = []
    index = 0
    while index < len(names):
        group_names, group = groups_by_first_name.get(names[index], ((), []))
        if group and tuple(names[index : index + len(group_names)]) == group_names:
            items += group
            index += len(group_names)
        else:
            items.append(names[index])
            index += 1
    return items
