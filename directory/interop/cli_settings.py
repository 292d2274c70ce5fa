"""The agent definitions, overrides and disabled agents in an agent CLI's own settings files.

An entry (`AgentSettings`) is the part of a settings file that configures one agent.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from directory.filesystem.containment import Boundary
from directory.interop.discovery import SYMLINK_REASON, DiscoveredPath, get_explicit_path_boundary, read_bounded_bytes
from directory.profile.errors import ParseError
from directory.profile.size_limits import MAX_FILE_BYTES
from directory.text.formatting import quote_for_message
from directory.vendors.agent_files.base import AgentFormat, AgentSettings
from directory.vendors.agent_files.registry import AGENT_FORMATS, AgentFileLocation, get_format_by_config_directory

# Both patterns also match JSON strings, so that a // or a comma in a string is kept. An unclosed string or comment
# extends to the end of the text.
_JSON_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_JSON_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*+"?)|,(?=\s*+[}\]])', re.DOTALL)
# Matches a setting, serialized as JSON, that denies or disables a tool.
_SESSION_DENIAL = re.compile(r'"(?:deny|exclude)"(?!: \[\])|: false\b|"read-only"')


class _SettingsFile(NamedTuple):
    format: AgentFormat
    entries: list[AgentSettings]
    session_limit_keys: list[str]
    """The top-level keys that restrict every agent in a session."""
    error: ParseError | None = None


class CliSettingsReader:
    """Reads each settings file once, and records which of its entries belong to an agent file."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._files_by_path: dict[str, _SettingsFile] = {}
        self._applied_settings: set[tuple[str, str]] = set()

    def load_directory(self, directory: str) -> None:
        """Read the settings files of `directory`: a project, or a configuration directory such as `.codex`."""
        self._load_config_directory(directory)
        for agent_format in AGENT_FORMATS:
            for name in agent_format.settings_files:
                if name.startswith("."):
                    self._load_config_directory(os.path.join(directory, name))

    def load_explicit_file(self, path: str) -> bool:
        """Read `path` if it is a settings file that can define agents.

        Return True if the file has an entry for an agent, or cannot be parsed.
        """
        for agent_format in AGENT_FORMATS:
            if agent_format.can_define_agents(path):
                settings_file = self._load_file(path, agent_format)
                return bool(settings_file.entries or settings_file.error)
        return False

    def find_agent_settings(self, location: AgentFileLocation, agent_path: str, agent_name: str) -> list[AgentSettings]:
        """Return the entries for the agent `agent_name`, whose agent file is `agent_path`.

        Raise `ParseError` if a settings file cannot be read.
        """
        matches = []
        for settings_path, settings_file in self._load_config_directory(location.config_directory).items():
            if settings_file.error:
                cause = f"{os.path.basename(settings_path)} may restrict this agent, but {settings_file.error}"
                raise ParseError("bad-settings", cause)
            for agent_settings in settings_file.entries:
                if agent_settings.agent_file == agent_path or (
                    agent_settings.agent_file is None and agent_settings.name == agent_name
                ):
                    self._applied_settings.add((agent_settings.path, agent_settings.name))
                    matches.append(agent_settings)
        return matches

    def iter_unapplied_files(self) -> Iterator[DiscoveredPath]:
        """Yield each settings file that cannot be read, or that has entries or restrictions that were not imported."""
        for path, settings_file in self._files_by_path.items():
            if settings_file.error:
                yield DiscoveredPath(path, str(settings_file.error), is_error=True)
                continue
            unapplied_names = [
                quote_for_message(agent_settings.name)
                for agent_settings in settings_file.entries
                if (path, agent_settings.name) not in self._applied_settings
            ]
            if unapplied_names and settings_file.format.can_define_agents(path):
                cli_name = settings_file.format.display_name
                reason = (
                    f"it defines {', '.join(unapplied_names)} in {cli_name}'s configuration format, "
                    "which import does not read"
                )
                yield DiscoveredPath(path, f"{reason}; move each to a file in {cli_name}'s agent directory")
            if settings_file.session_limit_keys:
                keys = ", ".join(f"`{key}`" for key in settings_file.session_limit_keys)
                reason = f"its {keys} limits that tool's whole session, so it belongs to no agent"
                yield DiscoveredPath(path, reason)

    def _load_config_directory(self, config_directory: str) -> dict[str, _SettingsFile]:
        """Return the settings files in a CLI's `config_directory`, such as `project/.claude`, by path."""
        agent_format = get_format_by_config_directory(config_directory)
        if agent_format is None:
            return {}
        files = {}
        for relative_path in agent_format.settings_files.get(os.path.basename(config_directory), ()):
            path = os.path.normpath(os.path.join(config_directory, relative_path))
            files[path] = self._load_file(path, agent_format)
        return files

    def _load_file(self, path: str, agent_format: AgentFormat) -> _SettingsFile:
        if path not in self._files_by_path:
            try:
                settings = self._parse_file(path)
            except ParseError as error:
                self._files_by_path[path] = _SettingsFile(agent_format, [], [], error)
            else:
                entries = list(agent_format.iter_agent_settings(path, settings))
                self._files_by_path[path] = _SettingsFile(agent_format, entries, _list_session_limit_keys(settings))
        return self._files_by_path[path]

    def _parse_file(self, path: str) -> Any:
        if not os.path.isfile(path):
            return {}
        if not get_explicit_path_boundary(self._boundary, os.path.dirname(path)).contains(path):
            raise ParseError("link-outside", SYMLINK_REASON)
        try:
            data = read_bounded_bytes(path)
            if len(data) > MAX_FILE_BYTES:
                raise ParseError("over-limit", "it is over the limit of 256 KiB")
            text = data.decode("utf-8-sig")
            if path.endswith(".toml"):
                return tomllib.loads(text)
            text = _JSON_TRAILING_COMMA.sub(r"\1", _JSON_COMMENT.sub(r"\1", text))
            return json.loads(text.strip() or "{}")
        except OSError as error:
            raise ParseError("bad-settings", f"it cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise ParseError("bad-settings", f"it cannot be parsed: {error}") from None


def merge_agent_settings(
    agent_format: AgentFormat, entries: list[AgentSettings], frontmatter: dict[str, Any]
) -> dict[str, Any]:
    """Return the keys that `entries` add to `frontmatter` or extend. The agent's own file takes precedence."""
    inherited_values: dict[str, Any] = {}
    for agent_settings in entries:
        inherited_values = _merge_values(inherited_values, agent_settings.values)
    inherited_values = agent_format.validate_and_filter_settings(inherited_values, frontmatter)
    merged_values = _merge_values(inherited_values, frontmatter)
    return {
        key: merged_values[key] for key in inherited_values if repr(merged_values[key]) != repr(frontmatter.get(key))
    }


def _merge_values(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Merge `override` into `base` recursively.

    OpenCode 2's `permissions` lists are concatenated. In such a list, the last matching rule takes precedence.
    """
    merged = dict(base)
    for key, value in override.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict):
            merged[key] = _merge_values(base[key], value)
        elif key == "permissions" and isinstance(base.get(key), list) and isinstance(value, list):
            merged[key] = base[key] + value
        elif value is not None:
            merged[key] = value
    return merged


def _list_session_limit_keys(settings: Any) -> list[str]:
    """Return the top-level keys with which a settings file denies calls to every agent."""
    if not isinstance(settings, dict):
        return []
    keys = ("permission", "permissions", "tools", "sandbox_mode")
    return [key for key in keys if _SESSION_DENIAL.search(json.dumps(settings.get(key), default=str))]
