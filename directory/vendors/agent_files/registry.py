"""The agent file formats of the supported agent CLIs, and detection of a file's format."""

import os
from collections.abc import Collection
from typing import NamedTuple

from directory.vendors.agent_files.base import AgentFormat
from directory.vendors.agent_files.claude import ClaudeFormat
from directory.vendors.agent_files.codex import CodexFormat
from directory.vendors.agent_files.copilot import CopilotFormat
from directory.vendors.agent_files.cursor import CursorFormat
from directory.vendors.agent_files.gemini import GeminiFormat
from directory.vendors.agent_files.opencode import OpenCodeFormat

# If a file has the `identifying_keys` of two formats, the earlier format takes precedence.
AGENT_FORMATS = (OpenCodeFormat(), CodexFormat(), ClaudeFormat(), GeminiFormat(), CopilotFormat(), CursorFormat())
AGENT_DIRECTORY_NAMES = frozenset({"agent", "agents", "chatmodes", "mode", "modes"})

_FORMAT_BY_CONFIG_DIRECTORY = {
    name: agent_format for agent_format in AGENT_FORMATS for name in agent_format.config_directory_names
}


class AgentFileLocation(NamedTuple):
    """The location of a file in a CLI's agent directory: `config_directory`/`directory_name`/`relative_path`."""

    format: AgentFormat
    config_directory: str
    """The path of the CLI's configuration directory, such as `project/.claude`."""
    directory_name: str
    """The name of the agent directory, such as `agents`."""
    relative_path: str
    """The path within the agent directory, with forward slashes."""


def find_agent_file_location(path: str) -> AgentFileLocation | None:
    """Return the location of `path` in a CLI's agent directory, or None if it is not in one."""
    parts = path.replace(os.sep, "/").split("/")
    for index in reversed(range(len(parts) - 1)):
        if parts[index] in _FORMAT_BY_CONFIG_DIRECTORY and parts[index + 1] in AGENT_DIRECTORY_NAMES:
            config_directory = os.sep.join(parts[: index + 1])
            return AgentFileLocation(
                _FORMAT_BY_CONFIG_DIRECTORY[parts[index]],
                config_directory,
                parts[index + 1],
                "/".join(parts[index + 2 :]),
            )
    return None


def get_format_by_config_directory(config_directory: str) -> AgentFormat | None:
    """Return the format of the CLI that owns `config_directory`, such as `project/.claude`."""
    return _FORMAT_BY_CONFIG_DIRECTORY.get(os.path.basename(config_directory))


def get_format_by_path(path: str) -> AgentFormat | None:
    """Return the format that the location or the suffix of `path` identifies.

    The location takes precedence, except for a TOML file.
    """
    location = find_agent_file_location(path)
    if location and not path.endswith(".toml"):
        return location.format
    for agent_format in AGENT_FORMATS:
        if path.endswith(agent_format.file_suffixes):
            return agent_format
    return None


def get_format_by_keys(keys: Collection[str]) -> AgentFormat | None:
    """Return the format that the frontmatter `keys` identify."""
    for agent_format in AGENT_FORMATS:
        if any(key in keys for key in agent_format.identifying_keys):
            return agent_format
    return None
