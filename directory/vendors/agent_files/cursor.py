"""Cursor's sub-agent files."""

from directory.vendors.agent_files.base import AgentFormat


class CursorFormat(AgentFormat):
    name = "cursor"
    display_name = "Cursor"
    config_directory_names = (".cursor",)
    skill_directories = (".cursor/skills",)
