"""Profile keys that deny no tool, but require the user's approval for file changes, commands or network access.

An example is `permissionMode: dontAsk`. A capability is a vendor-neutral name for what a tool does, such as `shell`.
"""

from collections.abc import Iterable

from directory.models.profiles import Profile
from directory.profile.fields import normalize_key
from directory.vendors.agent_files.registry import AGENT_FORMATS
from directory.vendors.export_target import ExportTarget

_LIMITS_BY_SETTING = {
    (normalize_key(limit.key), normalize_key(limit.value)): limit
    for agent_format in AGENT_FORMATS
    for limit in agent_format.approval_limits
}
_TOOL_BY_CAPABILITY = {
    "edit": "Edit",
    "write": "Write",
    "shell": "Bash",
    "fetch": "WebFetch",
    "web-search": "WebSearch",
    "delegate": "Agent",
    "mcp": "mcp__*",
}


def find_unapproved_capabilities(profile: Profile, target: ExportTarget) -> dict[str, list[str]]:
    """Return, for each key of `profile`, the capabilities that the key restricts and `target` auto-approves."""
    capabilities_by_key = {}
    for key, value in profile.extra.items():
        approval_limit = (
            _LIMITS_BY_SETTING.get((normalize_key(key), normalize_key(value))) if isinstance(value, str) else None
        )
        if approval_limit is None or (key in target.keys and target.is_valid_value(key, value)):
            continue
        auto_approved_capabilities = set(target.auto_approved_capabilities)
        if approval_limit.permits_sandboxed:
            auto_approved_capabilities -= set(target.sandboxed_capabilities)
        capabilities = [
            capability for capability in approval_limit.capabilities if capability in auto_approved_capabilities
        ]
        if capabilities:
            capabilities_by_key[key] = capabilities
    return capabilities_by_key


def list_tools_with_capabilities(capabilities: Iterable[str]) -> tuple[str, ...]:
    """Return the tools to disable if an agent CLI cannot ask for approval before an agent uses `capabilities`."""
    return tuple(_TOOL_BY_CAPABILITY[capability] for capability in capabilities)
