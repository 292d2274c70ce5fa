"""Parsing the value of each profile field (a frontmatter key that Agent Directory defines, such as `tools`)."""

import re
from typing import Any, NamedTuple

from directory.models.diagnostics import Diagnostic
from directory.profile.entries import FrontmatterEntry, to_json_value
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.fields import DISPLAY_KEYS
from directory.profile.functions_policy import read_functions_policy
from directory.profile.ids import normalize_id
from directory.profile.name_lists import get_add_and_remove, make_value_error, parse_names
from directory.profile.section_keys import parse_sections
from directory.profile.tool_lists import parse_tool_names
from directory.text.formatting import quote_for_message

WILDCARD = "*"

_PICTOGRAPH = (
    "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf\u2934\u2935\u2b05-\u2b55"
    "\u3030\u303d\u3297\u3299\U0001f000-\U0001f1e5\U0001f200-\U0001faff]"
    "[\ufe0e\ufe0f]?[\U0001f3fb-\U0001f3ff]?[\U000e0020-\U000e007f]*"
)
# `_EMOJI` is slow to compile, so it stays a string and is compiled only when a file sets `logo`.
_EMOJI = f"[\U0001f1e6-\U0001f1ff]{{2}}|[0-9#*]\ufe0f?\u20e3|{_PICTOGRAPH}(?:\u200d{_PICTOGRAPH}){{0,4}}"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_RESOLUTION_ONLY_KEYS = ("extends", "include", "sections", "variables", "required_variables")
_GIT_REF_MARKER = re.compile(r"[@\uff20]|\?ref=")


class ListEdit(NamedTuple):
    """`{add, remove}`: a change to the inherited list."""

    add: tuple[str, ...]
    remove: tuple[str, ...]


def find_unresolved_keys(values: dict[str, Any]) -> set[str]:
    """Return the keys of `values` that take effect only when the profile is resolved (merged with what it inherits).

    An agent CLI that reads the file directly does not apply these keys.
    """
    list_edit_keys = {key for key, value in values.items() if isinstance(value, ListEdit)}
    return list_edit_keys | {key for key in _RESOLUTION_ONLY_KEYS if values.get(key)}


def parse_field(key: str, entry: FrontmatterEntry, diagnostics: list[Diagnostic]) -> Any:
    """Return the value of the profile field `key` in `entry`, or None if the field is treated as unset.

    Append any warnings to `diagnostics`, and raise `ParseError` if the value is invalid.
    """
    if key == "functions_policy":
        return read_functions_policy(entry)
    if key == "tools" and entry.value in (None, {}):
        message = 'tools has no value, and is read as no tool; write [] for that, or "*" for every tool'
        diagnostics.append(make_diagnostic("empty-tools", message, entry.line, key))
        return ()
    if entry.value is None:
        return None
    if key in DISPLAY_KEYS:
        return _parse_display_field(key, entry, diagnostics)
    match key:
        case "extends":
            name = _parse_string(entry.value, entry)
            return _parse_reference(name, entry) if name else None
        case "model" | "reasoning_effort" | "harness":
            return _parse_override_field(key, entry)
        case "tools":
            return _parse_tools(entry, diagnostics)
        case "skills":
            return _parse_skills(entry)
        case "disallowed_tools":
            return parse_tool_names(entry.value, entry, diagnostics, is_deny_list=True)
        case "functions":
            return parse_names(entry.value, entry)
        case "include":
            return _parse_include(entry)
        case "sections":
            return parse_sections(entry)
        case "required_variables":
            return _parse_required_variables(entry)
        case "skills_index":
            is_enabled = parse_boolean(entry.value)
            if is_enabled is None:
                raise make_value_error(entry, "true or false")
            return is_enabled
        case "variables":
            return _parse_variables(entry)
    return to_json_value(entry.value)


def parse_boolean(value: Any) -> bool | None:
    """Return the boolean that a `value` such as `true` or `off` stands for, or None."""
    return _BOOLEANS.get(value.lower()) if isinstance(value, str) else None


def parse_boolean_map(entry: FrontmatterEntry) -> dict[str, bool] | None:
    """Return a map such as OpenCode's `tools: {bash: false}`, or None if `entry` has another form."""
    if not isinstance(entry.value, dict):
        return None
    enabled_by_name = {}
    for name, value in entry.value.items():
        is_enabled = parse_boolean(value)
        if is_enabled is None:
            return None
        enabled_by_name[name] = is_enabled
    return enabled_by_name


def get_effects_by_pattern(rule: Any) -> dict[str, Any]:
    """Return the OpenCode permission `rule` as a map from pattern to effect (`allow`, `ask` or `deny`).

    A `rule` that is only an effect applies to every call, so its pattern is `WILDCARD`.
    """
    if isinstance(rule, dict):
        return dict(rule)
    return {} if rule is None else {WILDCARD: rule}


def _parse_string(value: Any, entry: FrontmatterEntry) -> str:
    if isinstance(value, list | dict):
        raise make_value_error(entry, "one value, not a list or a map")
    return str(value or "").strip()


def _parse_reference(reference: str, entry: FrontmatterEntry) -> str:
    """Return the id that `reference` refers to."""
    if _GIT_REF_MARKER.search(reference):  # `normalize_id` would turn `base@v1` into `base-v1`, another profile's id.
        message = (
            f"{entry.key} takes no ref, and {quote_for_message(reference)} has one; write the id alone. "
            "To pin a whole chain, request the profile as id@ref"
        )
        raise ParseError("bad-value", message, entry.line)
    id = normalize_id(reference)
    if "," in reference or not id:
        raise make_value_error(entry, f"a single id, got {quote_for_message(reference)}")
    return id


def _parse_references(value: Any, entry: FrontmatterEntry) -> tuple[str, ...]:
    ids = [_parse_reference(reference, entry) for reference in parse_names(value, entry)]
    return tuple(dict.fromkeys(ids))


def _parse_include(entry: FrontmatterEntry) -> ListEdit | tuple[str, ...]:
    if not isinstance(entry.value, dict):
        return _parse_references(entry.value, entry)
    added, removed = get_add_and_remove(entry)
    list_edit = ListEdit(_parse_references(added, entry), _parse_references(removed, entry))
    contradicted_ids = sorted(set(list_edit.add) & set(list_edit.remove))
    if contradicted_ids:
        raise make_value_error(entry, f'a map that has "{contradicted_ids[0]}" under add or under remove, not both')
    return list_edit


def _parse_required_variables(entry: FrontmatterEntry) -> tuple[str, ...] | None:
    expected = "a list of names without braces or defaults, such as [customer]"
    items = entry.value if isinstance(entry.value, list) else [entry.value]
    if any(isinstance(item, list | dict) for item in items):
        raise make_value_error(entry, expected)
    names = parse_names(entry.value, entry)
    if any("{" in name or "}" in name for name in names):
        raise make_value_error(entry, expected)
    return names or None


def _parse_override_field(key: str, entry: FrontmatterEntry) -> str | None:
    """Parse one of `OVERRIDE_KEYS`. Return None if the value is empty or is `model: inherit`."""
    value = entry.value
    if isinstance(value, list):  # A list of alternatives, of which the first is preferred.
        value = next(iter(value), None)
    text = _parse_string(value, entry)
    if not text or (key == "model" and text.lower() == "inherit"):
        return None
    return text


def _parse_display_field(key: str, entry: FrontmatterEntry, diagnostics: list[Diagnostic]) -> str | bool | None:
    text = entry.value.strip() if isinstance(entry.value, str) else None
    if text == "":
        return None
    value: str | bool | None = text
    rule = "unusable-value"
    expected = "text"
    if key == "hidden":
        value = parse_boolean(text)
        expected = "true or false"
    elif key == "logo":
        value = text if text and re.fullmatch(_EMOJI, text) else None
        rule = "bad-logo"
        expected = "a single emoji"
    if value is None:
        diagnostics.append(make_diagnostic(rule, f"{key} must be {expected}", entry.line, key))
    return value


def _parse_skills(entry: FrontmatterEntry) -> ListEdit | tuple[str, ...] | None:
    if isinstance(entry.value, dict):
        added, removed = get_add_and_remove(entry)
        return ListEdit(parse_names(added, entry), parse_names(removed, entry))
    return parse_names(entry.value, entry) or None


def _parse_tools(entry: FrontmatterEntry, diagnostics: list[Diagnostic]) -> ListEdit | tuple[str, ...] | str | None:
    if parse_boolean_map(entry) is not None:  # `limits.read_limits` parses the `{bash: false}` form.
        return None
    if isinstance(entry.value, dict):
        added, removed = get_add_and_remove(entry)
        return ListEdit(
            parse_tool_names(added, entry, diagnostics),
            parse_tool_names(removed, entry, diagnostics, is_deny_list=True),
        )
    tool_entries = parse_tool_names(entry.value, entry, diagnostics)
    if WILDCARD not in tool_entries:
        return tool_entries
    if any(tool_entry.startswith("-") for tool_entry in tool_entries):
        raise make_value_error(entry, 'tool names only; write "*", and put the exceptions under disallowed_tools')
    return WILDCARD


def _parse_variables(entry: FrontmatterEntry) -> dict[str, str]:
    if not isinstance(entry.value, dict) or any(isinstance(value, list | dict) for value in entry.value.values()):
        raise make_value_error(entry, "a map from each name to its default text, such as {language: Python}")
    for name, value in entry.value.items():
        if not name or re.search(r"[{}\n]", name) or (value is None and ":" in name):
            raise make_value_error(entry, f"a map of name: text, and {quote_for_message(name)} cannot be a name")
    return {name: str(value or "") for name, value in entry.value.items()}
