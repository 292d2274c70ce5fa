"""Reading a file's tool restrictions (its limits) in any agent CLI's syntax.

A recognized limit is merged into `tools` and `disallowed_tools`, or stays in `Document.extra`, where the module
`vendor_limits` reads it. An unrecognized limit gets a blocking diagnostic, which stops the profile and all its
descendants from running.
"""

from typing import Any

from directory.models.diagnostics import Diagnostic
from directory.profile.denials import expand_denial, list_typo_corrections
from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import make_diagnostic
from directory.profile.field_parsers import (
    WILDCARD,
    ListEdit,
    parse_boolean,
    parse_boolean_map,
)
from directory.profile.fields import is_vendor_key, normalize_key, suggest_key
from directory.profile.opencode import (
    PermissionRule,
    list_allowed_tools,
    list_denied_tools,
    merge_tools_map,
    parse_rules,
)
from directory.profile.restriction_keys import is_active_restriction
from directory.profile.section_keys import has_section_actions
from directory.profile.tool_lists import check_tool_count, has_known_tool, parse_tool_names
from directory.profile.vendor_limits import (
    find_mode_error,
    is_claude_settings_permissions,
    is_mode_key,
    is_permission_key,
)
from directory.text.formatting import quote_for_message
from directory.tools.matching import remove_denied_tools, select_covered_entries
from directory.tools.registry import parse_tool

# A typo of one of these keys is a blocking error, because ignoring it would drop a restriction or change the prompt.
_KEYS_REJECTING_TYPOS = frozenset(
    {
        "extends",
        "include",
        "sections",
        "variables",
        "required_variables",
        "policy",
        "functions_policy",
        "skills",
        "tools",
        "disallowed_tools",
    }
)
# The tool groups that Roo Code lists under its `groups` key.
_ROO_GROUPS = ("read", "edit", "browser", "command", "mcp")
_UNKNOWN_LIMIT_HINT = "write it as tools, disallowed_tools or policy, or move it under metadata if it limits no call"


class Limits:
    """The limits that a file sets in any form other than a `tools` list and `disallowed_tools`."""

    def __init__(self) -> None:
        self.allow_lists: list[tuple[str, ...]] = []
        self.denied: list[str] = []
        """The tool entries to add to `disallowed_tools`."""
        self.diagnostics: list[Diagnostic] = []

    @property
    def restricts_tools(self) -> bool:
        return bool(self.allow_lists or self.denied)

    def apply(self, values: dict[str, Any]) -> None:
        """Narrow `tools` and extend `disallowed_tools` in `values`."""
        for allow_list in self.allow_lists:
            tools = values.get("tools")
            if isinstance(tools, ListEdit):
                self.denied += [tool_entry for tool_entry in tools.remove if parse_tool(tool_entry).pattern]
            values["tools"] = _intersect_tools(allow_list, tools)
        if self.denied:
            values["disallowed_tools"] = tuple(dict.fromkeys((*values.get("disallowed_tools", ()), *self.denied)))

    def add_diagnostic(
        self, rule: str, message: str, entry: FrontmatterEntry, *, blocks_resolution: bool = False
    ) -> None:
        self.diagnostics.append(make_diagnostic(rule, message, entry.line, entry.key, blocks_resolution))

    def add_rules(self, rules: list[PermissionRule], entry: FrontmatterEntry) -> None:
        allowed_tools = list_allowed_tools(rules)
        denied_tools = list_denied_tools(rules)
        check_tool_count((*(allowed_tools or ()), *denied_tools), entry)
        if allowed_tools is not None:
            self.allow_lists.append(allowed_tools)
        for denial in denied_tools:
            self.denied += expand_denial(denial)
            corrections = list_typo_corrections(denial)
            if corrections:
                message = f"{quote_for_message(denial)} also denies {', '.join(corrections)}; correct the name"
                self.add_diagnostic("doubtful-tool", message, entry)


def read_limits(entries: dict[str, FrontmatterEntry], extra_keys: list[str]) -> Limits:
    """Read the limits in a `tools` map and under `extra_keys`, the keys of `entries` that are not profile fields."""
    limits = Limits()
    enabled_by_tool = parse_boolean_map(entries["tools"]) if "tools" in entries else None
    for key in extra_keys:
        entry = entries[key]
        if is_permission_key(key):
            rules = _read_permission(entry, limits)
            if enabled_by_tool and normalize_key(key) == "permission":
                rules = merge_tools_map(enabled_by_tool, rules)
                enabled_by_tool = None
            limits.add_rules(rules, entry)
        elif is_mode_key(key):
            error = find_mode_error(key, entry.value)
            if error:
                limits.add_diagnostic("unknown-limit", error, entry, blocks_resolution=True)
        elif suggest_key(key):
            _read_misspelled_key(entry, limits)
        elif not is_vendor_key(key):
            _check_unknown_key(entry, limits)
    if enabled_by_tool:
        limits.add_rules(merge_tools_map(enabled_by_tool, []), entries["tools"])
    return limits


def _read_permission(entry: FrontmatterEntry, limits: Limits) -> list[PermissionRule]:
    is_rule_list = normalize_key(entry.key) == "permissions" and isinstance(entry.value, list)
    if is_claude_settings_permissions(entry.value):
        rules: list[PermissionRule] = []
        errors: list[str] = []
        for effect in ("deny", "ask"):
            limits.denied += parse_tool_names(entry.value.get(effect), entry, limits.diagnostics, is_deny_list=True)
    else:
        rules, errors = parse_rules(entry.value)
    if errors:
        limits.add_diagnostic(
            "unknown-limit", f"{entry.key} is not understood: {errors[0]}", entry, blocks_resolution=True
        )
    elif normalize_key(entry.key) != "permission" and not is_rule_list:
        message = f"the key {quote_for_message(entry.key)} is read for its denials only; did you mean permission?"
        limits.add_diagnostic("near-miss-key", message, entry)
    return rules


def _read_misspelled_key(entry: FrontmatterEntry, limits: Limits) -> None:
    """Report `entry`, whose key is a typo or a synonym of a known key.

    If the known key is `tools` or `disallowed_tools`, also read the value as that list.
    """
    suggested_key = suggest_key(entry.key)
    if suggested_key == "sections" and "." not in entry.key and not has_section_actions(entry.value):
        return  # The key is ordinary metadata, such as `section: backend`.
    if suggested_key in ("tools", "disallowed_tools") and _is_tool_list(entry):
        _read_tool_list(entry, limits, is_deny_list=suggested_key == "disallowed_tools")
        limits.add_diagnostic(
            "near-miss-key", f"the key {quote_for_message(entry.key)} is read as {suggested_key}; rename it", entry
        )
        return
    is_unset = not entry.value or (suggested_key == "extends" and parse_boolean(entry.value) is False)
    typo_blocks_resolution = (
        suggested_key in _KEYS_REJECTING_TYPOS
        or is_active_restriction(str(suggested_key), entry.value)
        or is_mode_key(str(suggested_key))
    )
    if typo_blocks_resolution and not is_unset:
        quoted_key = quote_for_message(entry.key)
        message = f"the key {quoted_key} is unknown; did you mean {suggested_key}? If not, move it under metadata"
        limits.add_diagnostic("near-miss-key", message, entry, blocks_resolution=True)
    else:
        message = f"the key {quote_for_message(entry.key)} is kept, but has no effect; did you mean {suggested_key}?"
        limits.add_diagnostic("near-miss-key", message, entry)


def _is_tool_list(entry: FrontmatterEntry) -> bool:
    if "." in entry.key:
        return False
    if isinstance(entry.value, dict) and parse_boolean_map(entry) is None:
        return False
    if isinstance(entry.value, list) and any(isinstance(item, list | dict) for item in entry.value):
        return False
    return normalize_key(entry.key).endswith("tools") or entry.value == [] or has_known_tool(str(entry.value))


def _read_tool_list(entry: FrontmatterEntry, limits: Limits, *, is_deny_list: bool) -> None:
    value = entry.value
    enabled_by_tool = parse_boolean_map(entry)
    if enabled_by_tool is not None:
        value = [name for name, is_enabled in enabled_by_tool.items() if is_enabled]
    tool_entries = parse_tool_names(value, entry, limits.diagnostics, is_deny_list=is_deny_list, split_words=True)
    if is_deny_list:
        limits.denied += tool_entries
    elif WILDCARD not in tool_entries:
        limits.allow_lists.append(tool_entries)


def _check_unknown_key(entry: FrontmatterEntry, limits: Limits) -> None:
    key_path = _find_restriction(entry.key, entry.value)
    if key_path:
        message = (
            f"the key {quote_for_message(key_path)} looks like a restriction and is not understood; "
            f"{_UNKNOWN_LIMIT_HINT}"
        )
        limits.add_diagnostic("unknown-limit", message, entry, blocks_resolution=True)


def _find_restriction(key: str, value: Any) -> str | None:
    """Return the dotted path of the first key that looks like a restriction: `key` itself, or one nested in `value`."""
    if is_active_restriction(key, value):
        return key
    if isinstance(value, str) and (value.lower() == "deny" or _is_tool_denial(key, value)):
        return key
    if key == "groups" and isinstance(value, list) and any(_is_roo_group(item) for item in value):
        return key
    if isinstance(value, dict):
        for nested_key, nested_value in value.items():
            if nested_key == "tools" and has_known_tool(str(nested_value)):
                return f"{key}.{nested_key}"
            nested_key_path = _find_restriction(nested_key, nested_value)
            if nested_key_path:
                return f"{key}.{nested_key_path}"
    return None


def _is_tool_denial(key: str, value: str) -> bool:
    """Return whether `key: value`, such as `bash: false`, is an OpenCode permission rule that lacks its indentation."""
    is_tool_name = key == WILDCARD or (parse_tool(key).is_known and key != "agent")
    return is_tool_name and (value.lower() == "ask" or parse_boolean(value) is False)


def _is_roo_group(item: Any) -> bool:
    group_name = item[0] if isinstance(item, list) and item else item
    return group_name in _ROO_GROUPS


def _intersect_tools(allow_list: tuple[str, ...], tools: Any) -> tuple[str, ...]:
    """Return the tool entries that both `allow_list` and the file's value of `tools` permit."""
    if isinstance(tools, ListEdit):
        return remove_denied_tools(allow_list, tools.remove)
    if not isinstance(tools, tuple):
        return allow_list
    kept_tools = select_covered_entries(tools, allow_list)
    # Add the narrower entries of `allow_list`: the intersection of `Bash` and `bash(git *)` is `bash(git *)`.
    redundant_entries = set(select_covered_entries(allow_list, kept_tools))
    return (
        *kept_tools,
        *(
            tool_entry
            for tool_entry in select_covered_entries(allow_list, tools)
            if tool_entry not in redundant_entries
        ),
    )
