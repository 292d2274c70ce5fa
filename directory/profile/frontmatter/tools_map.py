"""Keeping the denials (the tools that are set to false) of OpenCode's `tools` map when an edit replaces that map."""

from typing import Any

from directory.profile.entries import FrontmatterEntry
from directory.profile.field_parsers import parse_boolean_map
from directory.profile.fields import PROFILE_KEYS
from directory.profile.limits import read_limits
from directory.profile.name_lists import parse_names


def preserve_map_denials(entries: dict[str, FrontmatterEntry], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `changes`, with the denials that its `tools` would drop from `entries` added to `disallowed_tools`.

    A map such as `tools: {bash: false}` is read as both `tools` and `disallowed_tools`, but a list replaces only the
    former. Return `changes` unmodified if it sets `disallowed_tools`, or sets `tools` to another map of booleans.
    """
    if "tools" not in changes or "disallowed_tools" in changes or "tools" not in entries:
        return changes
    if not parse_boolean_map(entries["tools"]) or _is_boolean_map(changes["tools"]):
        return changes
    extra_keys = [key for key in entries if key not in PROFILE_KEYS]
    other_entries = {key: entry for key, entry in entries.items() if key != "tools"}
    remaining_denials = set(read_limits(other_entries, extra_keys).denied)
    dropped_denials = [name for name in read_limits(entries, extra_keys).denied if name not in remaining_denials]
    if not dropped_denials:
        return changes
    deny_entry = entries.get("disallowed_tools")
    listed_denials = parse_names(deny_entry.value, deny_entry) if deny_entry else ()
    return changes | {"disallowed_tools": list(dict.fromkeys((*listed_denials, *dropped_denials)))}


def _is_boolean_map(value: Any) -> bool:
    """Return whether the JSON `value` is a map of booleans with at least one key."""
    return isinstance(value, dict) and bool(value) and all(isinstance(item, bool) for item in value.values())
