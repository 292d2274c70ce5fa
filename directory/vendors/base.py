"""The interface that each vendor's module implements for its agent CLI, such as Claude Code.

A harness definition (`HarnessDefinition`) is the YAML that gives a CLI's command line. A `Vendor` adds the behaviour
that needs code.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from directory.store.skill_set import ResolvedSkill
from directory.tools.translation import ToolSelection


class RunSettings(NamedTuple):
    """The settings of one run (one task for an agent) that a vendor's configuration depends on."""

    selection: ToolSelection
    """The allowed and the denied tools, in the CLI's own names."""
    approve: bool
    """Whether tool calls are approved automatically."""
    work_directory: Path
    prompt_file: Path
    interactive: bool = False
    model: str | None = None
    reasoning_effort: str | None = None
    readable_directories: Sequence[Path] = ()
    """Directories outside `work_directory` that the agent may read."""
    skill_names: Sequence[str] = ()
    """The only skills that the CLI may load. Their copies are in `skills_directory`."""
    skills_directory: Path | None = None
    project_context: bool = False
    """Whether the CLI loads its instruction files, such as AGENTS.md, and its configured MCP servers."""


class ConfigPlaceholder(NamedTuple):
    """A placeholder, such as `{gemini_policy}`, whose value is a document in a vendor's configuration format."""

    render: Callable[[RunSettings], str]
    includes_tool_limits: bool = False
    """Whether the document contains both the allowed and the denied tools."""
    includes_system_prompt: bool = False
    includes_model_effort: bool = False
    """Whether the document contains the reasoning effort. The effort then applies only if the run specifies a model."""


class InstructionIsolation(NamedTuple):
    """The environment variables and symlinks that hide the user's instruction files from a CLI."""

    environment: dict[str, str]
    symlinks: dict[Path, Path]
    """The target of each symlink to create, by the symlink's path."""


class SkillMentionSyntax(NamedTuple):
    """The syntax of file mentions in a SKILL.md. A mention, such as `@path`, makes the CLI attach that file."""

    frontmatter: re.Pattern[str]
    """Matches the frontmatter, which the CLI does not search for mentions."""
    patterns: Sequence[re.Pattern[str]]
    """Patterns for text that becomes a mention after the CLI substitutes placeholders. Each has the group `path`."""
    directory_prefix: str
    """The prefix of a mentioned path that refers to the skill's own directory."""


class TokenUsage(NamedTuple):
    input_tokens: int
    output_tokens: int


class Vendor:
    """The behaviour of one agent CLI that a harness definition cannot express.

    The defaults describe an unknown CLI, and each subclass overrides what differs.
    """

    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {}
    """The placeholders that this vendor defines, by name. Any harness definition may use them."""
    omits_patterns_from_tool_list: ClassVar[bool] = False
    """Whether the `{tools}` placeholder must list `Bash` for the specifier `Bash(git *)`.

    Such a CLI accepts patterns only in its approval rules.
    """
    can_disable_every_tool: ClassVar[bool] = False
    """Whether the CLI takes no tool list, but has other arguments that can disable each of its tools."""
    reads_files_through_shell: ClassVar[bool] = False
    """Whether the shell is the CLI's only tool for reading files."""
    unlisted_skill_tool: ClassVar[str | None] = None
    """The name of the tool that loads a skill. Set only if a custom system prompt removes the CLI's list of skills."""
    auth_exit_codes: ClassVar[frozenset[int]] = frozenset()
    """The exit codes that mean a missing or expired login."""
    mention_patterns: ClassVar[Sequence[re.Pattern[str]]] = ()
    """The syntax with which a task makes the CLI attach a file. Each pattern has the group `path`."""
    mention_search_tool: ClassVar[str | None] = None
    """The tool with which the CLI looks for a similar file name if a mentioned path does not exist."""
    skill_mention_syntax: ClassVar[SkillMentionSyntax | None] = None
    """Set if `mention_patterns` also apply to the skills that the CLI loads."""

    def list_mentioned_paths(self, mention_text: str) -> list[str]:
        """Return the paths that the CLI may derive from `mention_text`, the `path` group of a mention pattern."""
        return [mention_text]

    def validate_run(self, settings: RunSettings) -> None:
        """Raise `RunRejectedError` if the CLI would do more than `settings` permit."""

    def validate_system_prompt(self, system_prompt: str) -> None:
        """Raise `RunRejectedError` if the CLI would alter `system_prompt`."""

    def can_enforce_pattern(self, tool_specifier: str) -> bool:
        """Return False if the CLI supports tool patterns, but cannot enforce the pattern in `tool_specifier`."""
        return True

    def can_isolate_skills(self, skills_by_name: Mapping[str, ResolvedSkill], work_directory: Path) -> bool:
        """Return False if the CLI would load a skill that is not in `skills_by_name`, or a different version of one."""
        return True

    def read_user_environment(self, settings: RunSettings) -> dict[str, str]:
        """Return the environment variables in the user's settings file, if the run does not load that file.

        The values may be secrets.
        """
        return {}

    def isolate_user_instructions(
        self, settings: RunSettings, files_directory: Path, state_directory: Path
    ) -> InstructionIsolation:
        """Return the settings that stop the CLI from adding the user's instruction files to the system prompt.

        `files_directory` contains the generated files of one run. `state_directory` is shared by all runs.
        """
        return InstructionIsolation({}, {})

    def list_extra_instruction_files(self, work_directory: Path) -> list[str]:
        """Describe the instruction files, such as AGENTS.md, that the CLI loads in `work_directory` and cannot skip."""
        return []

    def list_limitations(self, argv: Sequence[str], selection: ToolSelection) -> list[str]:
        """Return a message for each part of `selection` that the command `argv` cannot provide.

        Each message is a verb phrase, such as "starts no MCP server". The caller prepends the harness name.
        """
        return []

    def read_token_usage(self, files_directory: Path) -> TokenUsage | None:
        """Return the usage that the CLI wrote to a file in `files_directory`, if its stdout does not report usage."""
        return None

    def find_error_cause(self, message: str, stderr_file: Path) -> str | None:
        """Return the cause from `stderr_file` if the transcript's error `message` only refers to the log."""
        return None
