"""GitHub Copilot's custom agents, and the older chat modes of VS Code."""

from collections.abc import Mapping
from typing import Any

from directory.vendors.agent_files.base import AgentFormat, AgentRenamer, rename_agent_in_field


class CopilotFormat(AgentFormat):
    name = "copilot"
    display_name = "Copilot"
    config_directory_names = (".github", ".copilot")
    skill_directories = (".github/skills", ".copilot/skills")
    user_directories = (".copilot/agents",)
    file_suffixes = (".agent.md", ".chatmode.md")
    has_only_subagents = False

    def allows_missing_frontmatter(self, path: str, is_in_agent_directory: bool) -> bool:
        return path.endswith(".chatmode.md")

    def is_named_by_file(self, path: str) -> bool:
        return path.endswith(self.file_suffixes) or "/.github/agents/" in path

    def rename_references(self, key: str, value: Any, rename_agent: AgentRenamer) -> Any:
        if key == "agents":
            return list(map(rename_agent, value)) if isinstance(value, list) else rename_agent(value)
        if key == "handoffs" and isinstance(value, list):
            return [rename_agent_in_field(handoff, "agent", rename_agent) for handoff in value]
        return value

    def list_referenced_agents(self, extra: Mapping[str, Any]) -> list[str]:
        agent_names = []
        for key in ("agents", "handoffs"):
            if isinstance(extra.get(key), list):
                agent_names += [
                    str(reference.get("agent") if isinstance(reference, dict) else reference)
                    for reference in extra[key]
                ]
        return agent_names
