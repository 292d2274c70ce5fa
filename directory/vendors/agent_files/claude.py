"""Claude Code's sub-agent files."""

import re
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.vendors.agent_files.base import AgentFormat, AgentSettings, ApprovalLimit, get_mapping

_AGENT_RULE = re.compile(r"(?:Agent|Task)\((.+)\)")


class ClaudeFormat(AgentFormat):
    name = "claude"
    display_name = "Claude Code"
    config_directory_names = (".claude",)
    skill_directories = (".claude/skills",)
    identifying_keys = ("description",)
    required_keys = ("name", "description")
    settings_files = MappingProxyType({".claude": ("settings.json",)})
    unfiltered_mcp_servers_key = "mcpServers"
    approval_limits = (
        # With this key, the agent changes a temporary copy of the repository, and never the user's working tree.
        ApprovalLimit("isolation", "worktree", ("edit", "write", "shell", "delegate")),
        # In this mode, Claude Code denies every call that would ask for approval.
        ApprovalLimit(
            "permissionMode", "dontAsk", ("edit", "write", "shell", "fetch", "web-search", "delegate", "mcp")
        ),
    )

    def check_document(self, path: str, document: Document) -> None:
        """Reject a map under `tools`, which in a profile would allow every tool that the map does not deny."""
        # For a map under `tools`, `document` has a line number but no value.
        is_tool_map = "tools" in document.key_lines and "tools" not in document.values
        if is_tool_map and "extends" not in document.values and "/.claude/" in path:
            raise ParseError(
                "unclear-tools",
                "this `tools` allows no tool in Claude Code, but every tool in a profile; write a list, or remove it",
                document.key_lines["tools"],
            )

    def iter_agent_settings(self, path: str, settings: Any) -> Iterator[AgentSettings]:
        deny_rules = get_mapping(settings, "permissions").get("deny")
        if not isinstance(deny_rules, list):
            return
        for rule in deny_rules:
            match = _AGENT_RULE.fullmatch(str(rule))
            if match:
                yield AgentSettings(path, match[1], {"disable": True})
