"""Codex's agent files, which are TOML."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import PurePath
from types import MappingProxyType
from typing import Any

from directory.profile.errors import ParseError
from directory.profile.fields import get_canonical_key
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.vendors.agent_files.base import AgentFormat, AgentSettings, ApprovalLimit, get_mapping

# Strings are matched too, so that a # inside a string is not taken for a comment.
_TOML_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|(#[^\r\n\x85\u2028\u2029]*)''', re.DOTALL
)


class NotAnAgentError(Exception):
    """A TOML file does not define an agent."""


class CodexFormat(AgentFormat):
    name = "codex"
    display_name = "Codex"
    config_directory_names = (".codex",)
    skill_directories = (".agents/skills", ".codex/skills")
    built_in_skill_directories = (".codex/skills/.system",)
    file_suffixes = (".toml",)
    required_keys = ("name", "description")
    settings_files = MappingProxyType({".codex": ("config.toml",)})
    # In `workspace-write` mode, commands can write only in the workspace and have no network access. The mode also
    # applies to the commands of sub-agents.
    approval_limits = (
        ApprovalLimit("sandbox_mode", "workspace-write", ("shell", "fetch", "delegate"), permits_sandboxed=True),
    )

    def can_define_agents(self, settings_path: str) -> bool:
        return PurePath(settings_path).parts[-2:] == (".codex", "config.toml")

    def iter_agent_settings(self, path: str, settings: Any) -> Iterator[AgentSettings]:
        for name, agent_table in get_mapping(settings, "agents").items():
            # Skip scalar options such as `max_threads`, which are in the same TOML table as the agents.
            if not isinstance(agent_table, dict):
                continue
            values = {"name": name} | {key: value for key, value in agent_table.items() if key != "config_file"}
            agent_file = None
            if isinstance(agent_table.get("config_file"), str):
                agent_file = os.path.normpath(os.path.join(os.path.dirname(path), agent_table["config_file"]))
            yield AgentSettings(path, name, _convert_dates_to_text(values), agent_file)


def convert_toml(text: str) -> str:
    """Convert the agent file `text` to frontmatter and a body. Raise `ParseError` or `NotAnAgentError`."""
    try:
        values = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ParseError("bad-toml", f"it is not valid TOML: {error}") from None
    prompt = values.pop("developer_instructions", None)
    if not isinstance(prompt, str):
        if "name" in values and "description" in values:
            raise ParseError("empty-body", "it has no developer_instructions")
        raise NotAnAgentError
    lines = [comment for comment in _TOML_COMMENT.findall(text) if comment]
    for key, value in _convert_dates_to_text(values).items():
        lines.append(f"{to_yaml(_get_profile_key(key, value))}: {to_yaml(value)}")
    return "\n".join(["---", *lines, "---", prompt.removesuffix("\n"), ""])


def _convert_dates_to_text(values: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(values, default=str)))


def _get_profile_key(key: str, value: Any) -> str:
    if key == "model_reasoning_effort":
        return "reasoning_effort"
    # Codex's `skills` is a table, but a profile's `skills` is a list of ids, so the key cannot be copied as it is.
    if get_canonical_key(key) == "skills" and isinstance(value, dict):
        return "skills_config"
    return key
