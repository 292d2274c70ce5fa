"""Converting one agent CLI's restriction keys, such as `sandbox_mode`, to the tools that other CLIs must deny.

A limit is a frontmatter key that restricts an agent's tools. `extra` is the part of a frontmatter that is not profile
fields.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from directory.profile.denials import expand_denial
from directory.profile.fields import normalize_key, suggest_key
from directory.profile.opencode import list_restricted_tools, parse_rules
from directory.text.formatting import quote_for_message

_MUTATING_TOOLS = ("Edit", "Write", "Bash")
_WEB_TOOLS = ("WebSearch", "WebFetch")
_TRUE_VALUES = ("true", "yes", "on", "1")
_FALSE_VALUES = ("false", "no", "off", "0")


class _ModeKey(NamedTuple):
    """A key with a fixed set of values. Any value outside `unrestricted_values` disables `disabled_tools`."""

    unrestricted_values: tuple[str, ...]
    restricted_values: tuple[str, ...]
    disabled_tools: tuple[str, ...]


_MODE_KEYS = {
    # Claude Code
    "permissionmode": _ModeKey(
        ("default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions"), ("plan",), _MUTATING_TOOLS
    ),
    # Codex
    "sandboxmode": _ModeKey(("workspace-write", "danger-full-access"), ("read-only",), _MUTATING_TOOLS),
    "approvalpolicy": _ModeKey(("never", "on-request", "on-failure"), ("untrusted",), _MUTATING_TOOLS),
    "websearch": _ModeKey(("cached", "indexed", "live", "true"), ("disabled", "false"), _WEB_TOOLS),
    # Cursor
    "readonly": _ModeKey(_FALSE_VALUES, _TRUE_VALUES, _MUTATING_TOOLS),
    # Gemini CLI and its forks
    "approvalmode": _ModeKey(("default", "auto_edit", "yolo"), ("plan",), _MUTATING_TOOLS),
    # Antigravity
    "commandexecutionpolicy": _ModeKey(("auto", "eager"), ("off", "sandbox"), ("Bash",)),
}
_CODEX_FEATURES = {"shell_tool": ("Bash",), "multi_agent": ("Agent",), "web_search_request": _WEB_TOOLS}
_MCP_DENY_KEYS = ("excludetools", "disabledtools")
_MCP_ALLOW_KEYS = ("tools", "includetools", "enabledtools")
# The events at which a hook can reject a tool call, in Claude Code, Copilot and Gemini CLI.
_REJECTING_HOOK_EVENTS = ("pretooluse", "permissionrequest", "beforetool")
_LITERAL_MATCHER = re.compile(r"[\w*-]+")


def find_vendor_limits(extra: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Map each key of `extra` that is one CLI's limit to the tools that the other CLIs must disable in its place.

    The caller should deny those tools, unless the target CLI reads the key itself. Keys are compared after
    `normalize_key`. Any value that is not known to leave the agent unrestricted counts as a limit.
    """
    disabled_tools_by_key = {
        key: _list_disabled_tools(key, value) for key, value in extra.items() if value not in (None, "")
    }
    return {key: tools for key, tools in disabled_tools_by_key.items() if tools}


def inherit_extra(parent_extra: Mapping[str, Any], child_extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parent_extra` overridden by `child_extra`, but keep each limit that `child_extra` omits.

    Otherwise `permission: {edit: ask}` in a child would remove its parent's `permission: {bash: ask}`.
    """
    merged_extra = {**parent_extra, **child_extra}
    for key in child_extra.keys() & parent_extra.keys():
        parent_value = parent_extra[key]
        child_value = child_extra[key]
        if is_permission_key(key):
            merged_extra[key] = _inherit_ask_rules(parent_value, child_value)
        elif (
            isinstance(parent_value, dict)
            and isinstance(child_value, dict)
            and normalize_key(key) in ("features", "hooks")
        ):
            inherited_limits = {
                name: item for name, item in parent_value.items() if _list_disabled_tools(key, {name: item})
            }
            merged_extra[key] = inherited_limits | child_value
    return merged_extra


def _inherit_ask_rules(parent_value: Any, child_value: Any) -> Any:
    """Return `child_value` with the `ask` rules of `parent_value` prepended. Both are OpenCode `permission` values.

    The `deny` rules need no copying, because they are inherited through `disallowed_tools`.
    """
    if is_claude_settings_permissions(parent_value) or is_claude_settings_permissions(child_value):
        return child_value
    ask_rules = [rule for rule in parse_rules(parent_value).rules if rule.effect == "ask"]
    if not ask_rules:
        return child_value
    if isinstance(child_value, list):
        return [rule._asdict() for rule in ask_rules] + child_value
    effects_by_action: dict[str, dict[str, str]] = {}
    for rule in ask_rules + parse_rules(child_value).rules:
        effects_by_resource = effects_by_action.setdefault(rule.action, {})
        effects_by_resource.pop(rule.resource, None)
        effects_by_resource[rule.resource] = rule.effect
    # OpenCode applies the last rule that matches. Move the child's actions to the end, so that they override the
    # parent's wildcards.
    for rule in parse_rules(child_value).rules:
        effects_by_action[rule.action] = effects_by_action.pop(rule.action)
    return {
        action: effects_by_resource["*"] if effects_by_resource.keys() == {"*"} else effects_by_resource
        for action, effects_by_resource in effects_by_action.items()
    }


def is_enabled(value: Any) -> bool:
    """Return False if `value` is None or represents false."""
    return str(value).lower() not in ("none", *_FALSE_VALUES)


def is_mode_key(key: str) -> bool:
    """Return whether `key` is a vendor's key with a fixed set of values, such as `sandbox_mode`."""
    return normalize_key(key) in _MODE_KEYS


def is_permission_key(key: str) -> bool:
    """Return whether `key` is OpenCode's `permission` or `permissions`, or a typo of either."""
    return "." not in key and (normalize_key(key) in ("permission", "permissions") or suggest_key(key) == "permission")


def is_claude_settings_permissions(value: Any) -> bool:
    """Return whether `value` has the form of `permissions` in Claude Code's settings: `{allow, ask, deny}`."""
    return isinstance(value, dict) and bool(value) and value.keys() <= {"allow", "ask", "deny"}


def find_mode_error(key: str, value: Any) -> str | None:
    """Return an error message if `value` is invalid for `key`, or None. `is_mode_key(key)` must be true."""
    mode_key = _MODE_KEYS[normalize_key(key)]
    choices = (*mode_key.restricted_values, *mode_key.unrestricted_values)
    if value in (None, "") or _is_one_of(value, choices):
        return None
    return f"{key} must be one of {', '.join(choices)}, got {quote_for_message(str(value))}"


def _is_one_of(value: Any, choices: tuple[str, ...]) -> bool:
    return normalize_key(str(value)) in map(normalize_key, choices)


def _list_disabled_tools(key: str, value: Any) -> tuple[str, ...]:
    if is_permission_key(key):
        return () if is_claude_settings_permissions(value) else list_restricted_tools(parse_rules(value).rules)
    normalized_key = normalize_key(key)
    if normalized_key in _MODE_KEYS:
        mode_key = _MODE_KEYS[normalized_key]
        return () if _is_one_of(value, mode_key.unrestricted_values) else mode_key.disabled_tools
    if normalized_key == "mode":
        # In OpenCode, `mode` only defines who may call the agent. In other CLIs, these two values mean read-only.
        return _MUTATING_TOOLS if _is_one_of(value, ("plan", "read-only")) else ()
    if normalized_key == "agents":  # Copilot's list of the sub-agents that may be called.
        return () if _is_wildcard(value) else ("Agent",)
    if not isinstance(value, dict):
        return ()
    if normalized_key == "features":
        disabled_tool_groups = [
            tools for feature, tools in _CODEX_FEATURES.items() if not is_enabled(value.get(feature, True))
        ]
        return tuple(tool for tools in disabled_tool_groups for tool in tools)
    if normalized_key == "sandboxworkspacewrite":  # Codex's limits for the commands in its sandbox.
        return () if is_enabled(value.get("network_access", True)) else ("Bash",)
    if normalized_key == "skillsconfig":  # Codex's `[[skills.config]]` tables.
        configs = value["config"] if isinstance(value.get("config"), list) else []
        is_restricted = any(
            isinstance(config, dict) and not is_enabled(config.get("enabled", True)) for config in configs
        )
        return ("Skill",) if is_restricted else ()
    if normalized_key == "hooks":
        return _list_tools_matched_by_hooks(value)
    if normalized_key == "mcpservers":
        return tuple(tool for server, config in value.items() for tool in _list_disabled_mcp_tools(server, config))
    return ()


def _is_wildcard(value: Any) -> bool:
    return value == "*" or (isinstance(value, list) and "*" in value)


def _list_tools_matched_by_hooks(hooks: dict[str, Any]) -> tuple[str, ...]:
    """Return the tools whose calls `hooks` can reject. A hook whose `matcher` is not a list of names gives `*`."""
    tools: list[str] = []
    for event, hook_configs in hooks.items():
        if normalize_key(event) not in _REJECTING_HOOK_EVENTS or not hook_configs:
            continue
        for hook_config in _to_list(hook_configs):
            matcher = hook_config.get("matcher") if isinstance(hook_config, dict) else None
            tool_names = [name.strip().replace(".*", "*") for name in re.split("[|,]", str(matcher or "*"))]
            tools += tool_names if all(map(_LITERAL_MATCHER.fullmatch, tool_names)) else ["*"]
    for wildcard_name in [name for name in tools if "*" in name and name != "*"]:
        tools += expand_denial(f"*{wildcard_name}")[1:]  # Prepend `*`, because a hook matcher is not anchored.
    return tuple(dict.fromkeys(tools))


def _list_disabled_mcp_tools(server_name: str, server_config: Any) -> list[str]:
    """Return the tools of the MCP server `server_name` that `server_config` disables.

    If `server_config` has an allow list or disables the server, return `mcp__<server>`, which matches all its tools.
    """
    if not isinstance(server_config, dict):
        return []
    options = {normalize_key(key): value for key, value in server_config.items() if value is not None}
    has_allow_list = any(not _is_wildcard(options.get(key, "*")) for key in _MCP_ALLOW_KEYS)
    if has_allow_list or not is_enabled(options.get("enabled", True)) or is_enabled(options.get("disabled")):
        return [f"mcp__{server_name}"]
    tools = []
    for key in _MCP_DENY_KEYS:
        tools += [f"mcp__{server_name}__{name}" for name in _to_list(options.get(key, []))]
    return tools


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
