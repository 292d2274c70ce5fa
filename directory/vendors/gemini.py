"""Policy files, `@path` file mentions and home directory isolation for runs with Gemini CLI."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from directory.errors import RunRejectedError
from directory.store.skill_set import ResolvedSkill
from directory.tools.registry import TOOLS
from directory.tools.translation import ToolSelection, is_read_only_tool
from directory.vendors.base import ConfigPlaceholder, InstructionIsolation, RunSettings, Vendor
from directory.vendors.config_files import filter_nonempty_files, get_config_directory, iter_project_directories
from directory.vendors.installed_skills import iter_installed_skills

_SKILL_TOOL = "activate_skill"
_PROMPT_VARIABLE = re.compile(r"\$\{(?:AgentSkills|SubAgents|AvailableTools|\w+_ToolName)\}")
_MENTION = re.compile(r"""(?<!\\)@(?P<path>(?:"[^"\n\r]*"|\\.|[^ \t\n\r,;!?()\[\]{}."'`]|\.(?!\Z|[ \t\n\r]))++)""")
_BACKSLASH_ESCAPE = re.compile(r"\\(.)")
_PATH_DELIMITERS = "()[]{}\"',;!."


class _PolicyRule(NamedTuple):
    tool_names: Sequence[str]
    decision: Literal["allow", "ask_user", "deny"]
    priority: int
    arguments_pattern: str | None = None


def render_policy(settings: RunSettings) -> str:
    """Return a TOML policy file for `settings`. An `allow` rule both enables a tool and approves its calls."""
    toml_tables = []
    for rule in _build_policy_rules(settings.selection, settings.approve) + _build_skill_rules(settings):
        if not rule.tool_names:
            continue
        lines = [
            "[[rule]]",
            f"toolName = {json.dumps(rule.tool_names)}",
            f'decision = "{rule.decision}"',
            f"priority = {rule.priority}",
        ]
        if rule.arguments_pattern:
            lines.append(f"argsPattern = {json.dumps(rule.arguments_pattern)}")
        if rule.decision == "allow" and settings.approve:
            lines += ["allowRedirection = true", "allowCommandSubstitution = true"]
        toml_tables.append("\n".join(lines) + "\n\n")
    return "".join(toml_tables)


class GeminiVendor(Vendor):
    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {
        "gemini_policy": ConfigPlaceholder(render_policy, includes_tool_limits=True)
    }
    unlisted_skill_tool = _SKILL_TOOL
    # Gemini exits with 41 if the login is missing. After an API error, it exits with the HTTP status modulo 256.
    auth_exit_codes = frozenset({41, 401 % 256})
    mention_patterns = (_MENTION,)
    mention_search_tool = "glob"

    def list_mentioned_paths(self, mention_text: str) -> list[str]:
        """Return `mention_text` unescaped, and each of its words, with and without a line number such as `:12`."""
        path = _BACKSLASH_ESCAPE.sub(r"\1", mention_text)
        candidates = [path, path.strip('"'), *(word.strip(_PATH_DELIMITERS) for word in path.split())]
        candidates += [re.split("[:#]", candidate, maxsplit=1)[0] for candidate in candidates]
        return [candidate for candidate in candidates if candidate]

    def validate_system_prompt(self, system_prompt: str) -> None:
        match = _PROMPT_VARIABLE.search(system_prompt)
        if match:
            raise RunRejectedError(
                f"Gemini would replace {match[0]} in the system prompt with a built-in value.",
                hint="remove that variable from the prompt.",
            )

    def can_isolate_skills(self, skills_by_name: Mapping[str, ResolvedSkill], work_directory: Path) -> bool:
        """Return False if the project or an extension has a skill that is not in `skills_by_name`.

        A run cannot disable such a skill, because only the user's settings file can do that.
        """
        for installed_skill in iter_installed_skills(
            [work_directory / ".gemini/skills", work_directory / ".agents/skills"]
        ):
            skill = skills_by_name.get(installed_skill.directory.name)
            if skill is None or not installed_skill.is_copy_of(skill):
                return False
        return not any(_get_home_directory().glob(".gemini/extensions/*/skills"))

    def isolate_user_instructions(
        self, settings: RunSettings, files_directory: Path, state_directory: Path
    ) -> InstructionIsolation:
        """Give Gemini a home directory with the run's skills, and without the user's Markdown files or skills.

        The isolated home directory has symlinks to the user's other Gemini files. If the run has no skills and no file
        must be hidden, Gemini uses the user's own home directory.
        """
        home = _get_home_directory()
        hidden_paths = []
        if not settings.project_context:
            hidden_paths = [*home.glob(".gemini/*.md"), *home.glob(".gemini/tmp/*/memory/*.md")]
        if not hidden_paths and not settings.skill_names:
            return InstructionIsolation({}, {})
        isolated_home = files_directory / "home"
        symlink_targets = [path for path in home.glob(".gemini/*") if path.name != "skills"]
        if not settings.project_context:
            symlink_targets = [path for path in symlink_targets if path.suffix != ".md" and path.name != "tmp"]
        symlink_targets += home.glob(".env")
        symlinks = {isolated_home / target.relative_to(home): target for target in symlink_targets}
        if settings.skill_names and settings.skills_directory:
            symlinks[isolated_home / ".gemini/skills"] = settings.skills_directory
        return InstructionIsolation({"GEMINI_CLI_HOME": str(isolated_home)}, symlinks)

    def list_extra_instruction_files(self, work_directory: Path) -> list[str]:
        paths = [directory / "GEMINI.md" for directory in iter_project_directories(work_directory)]
        paths += _get_home_directory().glob(".gemini/extensions/*/GEMINI.md")
        return filter_nonempty_files(paths)


def _build_skill_rules(settings: RunSettings) -> list[_PolicyRule]:
    """Return the rules that let the model activate only the run's skills.

    The default is to deny, because Gemini also has built-in skills.
    """
    rules = [_PolicyRule([_SKILL_TOOL], "deny", 650)]
    if settings.skill_names:
        names_pattern = "|".join(name.replace(".", r"\.") for name in settings.skill_names)
        rules.append(_PolicyRule([_SKILL_TOOL], "allow", 660, f'"name":"({names_pattern})"'))
    return rules


def _get_home_directory() -> Path:
    return get_config_directory("GEMINI_CLI_HOME")


def _build_policy_rules(selection: ToolSelection, auto_approve: bool) -> list[_PolicyRule]:
    """Return the policy rules for `selection`. With `auto_approve`, every enabled tool runs without confirmation.

    Without a terminal, `ask_user` shows a tool to the model but denies its calls.
    """
    if selection.tools is None:
        if auto_approve:
            rules = [_PolicyRule(["*"], "allow", 500)]
        else:
            unapproved_tools = [name for name in TOOLS["gemini"] if not is_read_only_tool(name)]
            rules = [_PolicyRule(unapproved_tools, "ask_user", 500)]
        # Deny `enter_plan_mode`: without a terminal, Gemini disables all approval checks when it exits plan mode.
        rules.append(_PolicyRule(["enter_plan_mode"], "deny", 600))
    else:
        approved_tools = [name for name in selection.tools if auto_approve or is_read_only_tool(name)]
        unapproved_tools = [name for name in selection.tools if name not in approved_tools]
        rules = [
            _PolicyRule(["*"], "deny", 500),
            _PolicyRule(approved_tools, "allow", 600),
            _PolicyRule(unapproved_tools, "ask_user", 600),
        ]
    rules.append(_PolicyRule(selection.denied, "deny", 700))
    return rules
