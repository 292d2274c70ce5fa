"""Gemini CLI's sub-agent files."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from directory.vendors.agent_files.base import AgentFormat, AgentSettings, get_mapping


class GeminiFormat(AgentFormat):
    name = "gemini"
    display_name = "Gemini CLI"
    config_directory_names = (".gemini",)
    skill_directories = (".gemini/skills",)
    required_keys = ("name", "description")
    settings_files = MappingProxyType({".gemini": ("settings.json",)})
    unfiltered_mcp_servers_key = "mcp_servers"

    def describe_ignored_file(self, relative_path: str) -> str | None:
        if relative_path.startswith("_"):
            return "Gemini CLI does not load a file whose name starts with _"
        if "/" in relative_path:
            return "Gemini CLI does not load files in subdirectories"
        return None

    def iter_agent_settings(self, path: str, settings: Any) -> Iterator[AgentSettings]:
        overrides = get_mapping(get_mapping(settings, "agents"), "overrides")
        for name in overrides:
            if get_mapping(overrides, name).get("enabled") is False:
                yield AgentSettings(path, name, {"disable": True})
