"""OpenCode's agent files, of versions 1 and 2."""

import os
import re
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.vendors.agent_files.base import (
    AgentFormat,
    AgentRenamer,
    AgentSettings,
    get_mapping,
    rename_agent_in_field,
)

_SETTINGS_FILES = ("opencode.json", "opencode.jsonc")
_ENV_OR_FILE_REFERENCE = re.compile(r"\{(?:env|file):")


class OpenCodeFormat(AgentFormat):
    name = "opencode"
    display_name = "OpenCode"
    config_directory_names = (".opencode", "opencode")
    skill_directories = (".opencode/skill", ".opencode/skills", ".config/opencode/skill", ".config/opencode/skills")
    user_directories = (".config/opencode/agent", ".config/opencode/agents")
    identifying_keys = ("mode", "permission", "permissions")
    has_only_subagents = False
    settings_files = MappingProxyType(
        {".opencode": ("../opencode.json", "../opencode.jsonc", *_SETTINGS_FILES), "opencode": _SETTINGS_FILES}
    )

    def allows_missing_frontmatter(self, path: str, is_in_agent_directory: bool) -> bool:
        return is_in_agent_directory or "/.opencode/" in path

    def uses_relative_path_as_id(self, path: str, document: Document) -> bool:
        return "opencode/" in path or not document.extra.keys().isdisjoint(self.identifying_keys)

    def get_implied_keys(self, directory_name: str) -> dict[str, Any]:
        return {"mode": "primary"} if directory_name in ("mode", "modes") else {}

    def can_define_agents(self, settings_path: str) -> bool:
        return os.path.basename(settings_path) in _SETTINGS_FILES

    def iter_agent_settings(self, path: str, settings: Any) -> Iterator[AgentSettings]:
        for settings_key in ("agent", "agents", "mode"):
            settings_by_agent = get_mapping(settings, settings_key)
            for agent_name in settings_by_agent:
                agent_settings = get_mapping(settings_by_agent, agent_name)
                values = {
                    key: value for key, value in agent_settings.items() if key not in ("name", "prompt", "system")
                }
                yield AgentSettings(path, agent_name, values)

    def validate_and_filter_settings(self, values: dict[str, Any], frontmatter: dict[str, Any]) -> dict[str, Any]:
        if _ENV_OR_FILE_REFERENCE.search(str(values)):
            raise ParseError(
                "bad-settings",
                "its entry in opencode.json uses {env:…} or {file:…}; replace the reference with its value",
            )
        if not isinstance(values.get("permission"), dict):
            return values
        # In OpenCode, an agent file's `tools` overrides `permission` in the settings file, but not `permission` in the
        # same agent file. An import moves the settings file's rules into the profile, where they would override
        # `tools`. Drop each rule for a tool that `tools` disables.
        disabled_tools = {name for name, enabled in get_mapping(frontmatter, "tools").items() if enabled is False}
        if not disabled_tools.isdisjoint({"write", "patch"}):
            disabled_tools.add("edit")
        rules = {name: rule for name, rule in values["permission"].items() if name not in disabled_tools}
        return values | {"permission": rules}

    def rename_references(self, key: str, value: Any, rename_agent: AgentRenamer) -> Any:
        if key == "permissions" and isinstance(value, list):
            return [
                rename_agent_in_field(rule, "resource", rename_agent) if _is_subagent_rule(rule) else rule
                for rule in value
            ]
        if key == "permission" and isinstance(value, dict) and isinstance(value.get("task"), dict):
            return value | {"task": {rename_agent(name): effect for name, effect in value["task"].items()}}
        return value


def _is_subagent_rule(rule: Any) -> bool:
    return isinstance(rule, dict) and rule.get("action") in ("subagent", "task")
