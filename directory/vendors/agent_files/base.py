"""The interface that each agent CLI's file format implements. An agent file defines one agent for that CLI."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from directory.profile.parser import Document

AgentRenamer = Callable[[Any], Any]
"""A function that maps an agent's name to its profile id, and returns any other value unchanged."""


class AgentSettings(NamedTuple):
    """The entry for the agent `name` in the settings file `path`, as frontmatter keys."""

    path: str
    name: str
    values: dict[str, Any]
    agent_file: str | None = None
    """The path of the agent's file, if the entry specifies one."""


class ApprovalLimit(NamedTuple):
    """A frontmatter `key` and `value` with which a CLI asks for approval before an agent uses `capabilities`."""

    key: str
    value: str
    capabilities: tuple[str, ...]
    permits_sandboxed: bool = False
    """Whether a call that is confined to the workspace needs no approval."""


class AgentFormat:
    """The rules of one CLI that its export target (the file format in `bundled/targets.yaml`) cannot express.

    All paths must use forward slashes.
    """

    name: str
    """The name of the export target."""
    display_name: str
    config_directory_names: tuple[str, ...]
    """The names of the CLI's configuration directories, such as `.claude`, which contain its agent directories."""
    user_directories: tuple[str, ...] = ()
    """The agent directories in a user's home directory, besides those of the export target."""
    skill_directories: tuple[str, ...] = ()
    """The CLI's skill directories, relative to a project or a user's home directory."""
    built_in_skill_directories: tuple[str, ...] = ()
    """The directories under `skill_directories` into which the CLI unpacks its built-in skills."""
    file_suffixes: tuple[str, ...] = ()
    """The suffixes that identify the format outside the CLI's directories."""
    identifying_keys: tuple[str, ...] = ()
    """The frontmatter keys that identify the format if the path does not."""
    required_keys: tuple[str, ...] = ()
    """The keys without which the CLI does not load a file."""
    has_only_subagents = True
    """Whether the CLI only delegates to its agents, and never runs one as the main agent."""
    settings_files: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """The paths of the settings files, relative to each of `config_directory_names`."""
    approval_limits: tuple[ApprovalLimit, ...] = ()
    unfiltered_mcp_servers_key: str | None = None
    """The frontmatter key for an agent's own MCP servers. Set only if `tools` does not restrict those servers."""

    def allows_missing_frontmatter(self, path: str, is_in_agent_directory: bool) -> bool:
        """Return whether the CLI loads `path` without frontmatter.

        `is_in_agent_directory` is True if `path` is in one of this CLI's agent directories.
        """
        return False

    def is_named_by_file(self, path: str) -> bool:
        """Return whether the CLI names the agent in `path` after the file, even if the file has a `name` key."""
        return False

    def uses_relative_path_as_id(self, path: str, document: Document) -> bool:
        """Return whether the CLI names an agent that has no `name` key after its path in the agent directory."""
        return False

    def get_implied_keys(self, directory_name: str) -> dict[str, Any]:
        """Return the keys that the CLI derives from the name of the agent directory."""
        return {}

    def describe_ignored_file(self, relative_path: str) -> str | None:
        """Return why the CLI does not load `relative_path` from its agent directory, or None if it does."""
        return None

    def check_document(self, path: str, document: Document) -> None:
        """Raise `ParseError` if `document` would allow more tools as a profile than it does in this CLI.

        The check applies only if `path` is one of this CLI's files.
        """

    def can_define_agents(self, settings_path: str) -> bool:
        """Return whether `settings_path` is a settings file of the CLI that can define whole agents."""
        return False

    def iter_agent_settings(self, path: str, settings: Any) -> Iterator[AgentSettings]:
        """Yield the entries for agents in `settings`, the parsed content of `path`."""
        return iter(())

    def validate_and_filter_settings(self, values: dict[str, Any], frontmatter: dict[str, Any]) -> dict[str, Any]:
        """Return the items of `values`, a settings entry, that apply to the agent file with `frontmatter`."""
        return values

    def rename_references(self, key: str, value: Any, rename_agent: AgentRenamer) -> Any:
        """Return `value` with its agent names renamed, if `key` is a key of the CLI that refers to agents."""
        return value

    def list_referenced_agents(self, extra: Mapping[str, Any]) -> list[str]:
        """Return the agent names that `extra`, a profile's vendor-specific keys, refers to.

        The CLI matches these names against the `name` key of other agents.
        """
        return []


def get_mapping(parent: Any, key: str) -> dict[str, Any]:
    """Return `parent[key]` if `parent` and that value are both dicts, and otherwise an empty dict."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def rename_agent_in_field(mapping: Any, key: str, rename_agent: AgentRenamer) -> Any:
    """Return `mapping` with the agent name under `key` renamed."""
    if isinstance(mapping, dict) and key in mapping:
        return mapping | {key: rename_agent(mapping[key])}
    return mapping
