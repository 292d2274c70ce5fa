"""The schema of export targets.

An export target describes where an agent CLI stores its agent files, and which keys and values the CLI accepts. A
capability is a vendor-neutral name for what a tool does, such as `shell` or `edit`.
"""

import re
from functools import cache
from pathlib import PureWindowsPath
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from directory.filesystem.paths import get_package_data_path
from directory.tools.registry import TOOLS
from directory.vendors.mcp_servers.formats import McpFormatName

ValueType = Literal["text", "number", "count", "flag", "list", "map", "any"]
ProfileField = Literal["id", "name", "description", "model", "reasoning_effort", "color", "hidden", "skills"]

_PYTHON_TYPES_BY_VALUE_TYPE: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "number": (int, float),
    "flag": (bool,),
    "list": (list,),
    "map": (dict,),
}


class _StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class PatternRule(_StrictModel):
    """Accepts a string that matches `pattern` in full."""

    pattern: re.Pattern[str]


class EntryRule(_StrictModel):
    """Accepts a map whose values (entries) are also maps, such as MCP servers by name."""

    required: list[str] = Field(default_factory=list)
    """The keys that each entry must have."""
    forbidden: list[str] = Field(default_factory=list)
    """The keys that no entry may have."""
    choices: dict[str, list[str]] = Field(default_factory=dict)
    """The permitted values, by key."""

    def is_valid_entry(self, entry: Any) -> bool:
        if not isinstance(entry, dict) or not entry.keys() >= set(self.required):
            return False
        if not entry.keys().isdisjoint(self.forbidden):
            return False
        return all(entry[key] in values for key, values in self.choices.items() if key in entry)


class CapabilityOverride(_StrictModel):
    """The keys to `set` in an agent file when the profile lacks any capability in `without`.

    A switch restricts a CLI whose agent files have no tool list, such as Codex with `sandbox_mode`.
    """

    without: list[str]
    set: dict[str, Any]
    note: str | None = None
    """A message that describes what else the keys in `set` disable."""
    read_only: list[str] = Field(default_factory=list)
    """The capabilities in `without` that the switch restricts to reading, and cannot deny."""


class ToolListFormat(_StrictModel):
    """How an agent file lists tools."""

    names: str | dict[str, list[str]]
    """The name of a CLI in the tool registry, or the capabilities by tool name."""
    key: str = "tools"
    """The frontmatter key for the allowed tools."""
    deny_key: str | None = None
    """The frontmatter key for the denied tools, if the CLI has one."""
    style: Literal["list", "commas", "permission"] = "list"
    """The syntax of the value: a YAML list, a comma-separated string, or OpenCode's `permission` map."""
    always: list[str] = Field(default_factory=list)
    """The capabilities that the agent has regardless of its tool list."""
    confined_capabilities: list[str] = Field(default_factory=list)
    """The capabilities that the CLI confines to the workspace."""
    accepts_subagent_lists: bool = False
    """Whether the tool list accepts a specifier that names sub-agents, such as `Agent(scout, fixer)`."""
    skip_marker_keys: dict[str, Any] = Field(default_factory=dict)
    """Frontmatter keys that make other CLIs, which load the same directory, skip a file.

    They are added if the file has a restriction outside the tool list, such as `deny_key`, which those CLIs ignore.
    """

    @field_validator("names")
    @classmethod
    def _validate_names(cls, names: str | dict[str, list[str]]) -> str | dict[str, list[str]]:
        if isinstance(names, str) and names not in TOOLS:
            raise ValueError(f"use one of {', '.join(TOOLS)}, or map each tool's name to its capabilities")
        return names


class ExportTarget(_StrictModel):
    """The agent file format of one CLI. A user can define one under `export` in `harnesses.yaml`."""

    folder: str
    """The directory for the agent files, relative to the output directory."""
    also_reads: list[str] = Field(default_factory=list)
    """Other directories from which the CLI loads agents."""
    suffix: str = ".md"
    format: Literal["markdown", "toml"] = "markdown"
    prompt_key: str | None = None
    """In TOML, the key that contains the prompt."""
    fields: dict[ProfileField, str] = Field(default={"id": "name", "description": "description", "model": "model"})
    """The key under which each field of a profile is written."""
    keys: dict[str, ValueType | list[str] | PatternRule | EntryRule] = Field(default_factory=dict)
    """The values that each key accepts. A profile's extra keys are written only if they are listed here."""
    renamed_keys: dict[str, str] = Field(default_factory=dict)
    """For each key in `keys` that has a different name in the agent file, that name."""
    subagent_keys: dict[str, Any] = Field(default_factory=dict)
    """Default keys for a profile that was imported from another CLI's sub-agent file."""
    command_keys: list[str] = Field(default_factory=list)
    """The keys with which the CLI runs commands."""
    ignores: list[str] = Field(default_factory=list)
    """The keys that the CLI accepts but does not enforce."""
    auto_approved_capabilities: list[str] = Field(default_factory=list)
    """The capabilities, other than reading, that the CLI uses by default without approval. `mcp` means MCP tools."""
    sandboxed_capabilities: list[str] = Field(default_factory=list)
    """Those of `auto_approved_capabilities` that can neither write outside the workspace nor reach the network."""
    tools: ToolListFormat | None = None
    switches: list[CapabilityOverride] = Field(default_factory=list)
    models: str = ""
    """The name of the CLI whose model names the file must use. See `translate_model_name`."""
    accepts_model_list: bool = False
    """Whether the model key accepts a list of fallbacks."""
    max_prompt_characters: int | None = None
    id_pattern: re.Pattern[str] | None = None
    """Matches the profile ids that the CLI accepts as agent names."""
    placeholder: re.Pattern[str] | None = None
    """Matches prompt text that the CLI would parse as an undefined variable, which is an error."""
    variable_pattern: re.Pattern[str] | None = None
    """Matches prompt text that the CLI would replace with a built-in value."""
    built_in: list[str] = Field(default_factory=list)
    """The ids of the CLI's built-in agents, which a file with the same id overrides."""
    mcp_servers: McpFormatName | None = None
    """The CLI in whose format the file defines MCP servers."""
    skills_directory: str | None = None
    """The directory from which the CLI loads skills."""

    @field_validator("folder", "suffix", "skills_directory")
    @classmethod
    def _validate_relative_path(cls, path_text: str | None) -> str | None:
        if path_text is None:
            return None
        path = PureWindowsPath(path_text)  # `PureWindowsPath` parses both kinds of separator, and drive letters.
        if not path.parts or path.anchor or ".." in path.parts:
            raise ValueError("use a relative path that stays inside the output directory")
        return path_text

    @model_validator(mode="after")
    def _validate_prompt_key(self) -> Self:
        if (self.format == "toml") != (self.prompt_key is not None):
            raise ValueError("the format toml needs `prompt_key`, and no other format accepts it")
        return self

    @property
    def uses_permission_rules(self) -> bool:
        return self.tools is not None and self.tools.style == "permission"

    def get_path(self, id: str) -> str:
        """Return the path of the file for `id`, relative to the output directory."""
        return f"{self.folder.rstrip('/')}/{id}{self.suffix}"

    def loads_path(self, path: str) -> bool:
        """Return whether the CLI would load an agent from `path`, which is relative to the output directory."""
        prefixes = tuple(f"{directory.rstrip('/')}/" for directory in (self.folder, *self.also_reads))
        return path.startswith(prefixes) and ".." not in PureWindowsPath(path).parts

    def is_valid_value(self, key: str, value: Any) -> bool:
        if self.format == "toml" and _contains_null(value):  # TOML has no null.
            return False
        rule = self.keys.get(key, "any")
        if isinstance(rule, PatternRule):
            return isinstance(value, str) and rule.pattern.fullmatch(value) is not None
        if isinstance(rule, EntryRule):
            return isinstance(value, dict) and all(map(rule.is_valid_entry, value.values()))
        if isinstance(rule, list):
            return value in rule
        if rule == "count":
            return type(value) is int and value > 0
        return value is not None and (rule == "any" or type(value) in _PYTHON_TYPES_BY_VALUE_TYPE[rule])


def _contains_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_contains_null, value.values()))
    if isinstance(value, list):
        return any(map(_contains_null, value))
    return value is None


@cache
def read_target_definitions() -> dict[str, Any]:
    """Return the definitions of the built-in targets without validating them.

    An import needs only their directories, so it avoids the cost of building the pydantic schema.
    """
    data = (get_package_data_path("bundled") / "targets.yaml").read_bytes()
    return dict(yaml.load(data, yaml.CSafeLoader)["targets"])


@cache
def load_builtin_targets() -> dict[str, ExportTarget]:
    return {name: ExportTarget.model_validate(definition) for name, definition in read_target_definitions().items()}
