"""How a run gives the agent its skills: through the CLI's own skill tool, as an index in the prompt, or not at all.

In native loading, the agent CLI loads the run's copies of the skills with its skill tool. Otherwise, the system prompt
lists the skills' paths, and the agent reads the files.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from directory.backends.skill_files import SKILL_FILE_NAME
from directory.errors import InvalidFileError, RunRejectedError
from directory.harness.definitions import HarnessDefinition
from directory.profile.headings import find_title
from directory.store.skill_set import ResolvedSkill, SkillSet, is_model_invocation_disabled
from directory.tools.registry import parse_tool
from directory.tools.translation import get_capabilities
from directory.vendors.skill_commands import describe_skill_commands
from directory.vendors.skill_copies import copy_skill, get_copy_directory_name, is_single_file_skill

_INDEX_HEADING = "\n\n## Skills\n\nWhen one of these fits the task, {instruction} first.\n"
# A CLI's permission rules treat a skill's name as a pattern, so a name with other characters could match another skill.
_PLAIN_SKILL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class RunSkills(NamedTuple):
    """The skills of one run. Copies of skills are written to `directory`."""

    skills: Sequence[ResolvedSkill]
    directory: Path
    is_loaded_by_cli: bool = False
    """Whether the CLI loads the skills itself."""

    @property
    def native_names(self) -> list[str]:
        """The names of the skills that the CLI loads itself."""
        return [get_copy_directory_name(skill) for skill in self.skills] if self.is_loaded_by_cli else []

    @property
    def readable_directories(self) -> list[Path]:
        """The directories that the agent must be able to read."""
        directories = set()
        for skill in self.skills:
            directories.add(self.directory if self._is_copied(skill) else Path(skill.path).parents[skill.id.count("/")])
        return sorted(directories)

    def format_index(self, skill_tool: str | None) -> str:
        """Return the Markdown section that lists the skills, or an empty string if the agent needs none.

        `skill_tool` is the name of the CLI's skill tool if the CLI does not list the skills itself, and otherwise None.
        """
        if not self.skills or (self.is_loaded_by_cli and skill_tool is None):
            return ""
        lines = [_INDEX_HEADING.format(instruction=f"call {skill_tool}" if self.is_loaded_by_cli else "read its file")]
        for skill in self.skills:
            name = get_copy_directory_name(skill) if self.is_loaded_by_cli else skill.name
            path = self._get_copy_directory(skill) / SKILL_FILE_NAME if self._is_copied(skill) else skill.path
            lines.append(f"- {name}: {_get_summary(skill)} ({path})")
        return "\n".join(lines)

    def write_copies(self, edit_main_file: Callable[[bytes], bytes]) -> None:
        """Copy the skills that are loaded natively or are not on disk. Raise `SkillChangedError` if one has changed.

        `edit_main_file` transforms the content of each SKILL.md.
        """
        for skill in filter(self._is_copied, self.skills):
            copy_skill(skill, self._get_copy_directory(skill), edit_main_file)

    def _is_copied(self, skill: ResolvedSkill) -> bool:
        is_from_git_ref = not skill.contents.signatures  # Only files on disk have stat signatures.
        return self.is_loaded_by_cli or is_from_git_ref

    def _get_copy_directory(self, skill: ResolvedSkill) -> Path:
        return self.directory / (get_copy_directory_name(skill) if self.is_loaded_by_cli else skill.name)


def select_skills(
    skill_set: SkillSet, *, is_listed_by_profile: bool, auto_approve: bool, notices: list[str]
) -> list[ResolvedSkill]:
    """Return the skills of `skill_set` that the model may use. Append to `notices` for each omitted skill.

    `is_listed_by_profile` means that the profile's `skills` key names the skills. In that case, the run is
    rejected if a skill is broken, or if a skill can run commands and `auto_approve` is False.
    """
    try:
        skill_set.require_usable()
    except InvalidFileError as error:
        raise RunRejectedError(error.detail, hint=error.hint) from None
    if skill_set.unknown_names:
        notices.append(f"omits the skills {', '.join(skill_set.unknown_names)}, which do not exist")
    skills = []
    for skill in skill_set.skills:
        if is_model_invocation_disabled(skill.get_document()):
            continue
        commands_description = None if auto_approve else _describe_commands(skill)
        if commands_description is None:
            skills.append(skill)
        elif is_listed_by_profile:
            raise RunRejectedError(
                f'the skill "{skill.name}" {commands_description}.',
                hint=f"read {skill.display_path}, then pass --approve.",
            )
        else:
            notices.append(f'omits the skill "{skill.name}", which {commands_description} and so needs --approve')
    return skills


def can_load_natively(
    skills: Sequence[ResolvedSkill], definition: HarnessDefinition, tools: Sequence[str], work_directory: Path
) -> bool:
    """Return whether the CLI of `definition`, with `tools`, can load all of `skills` and no other skill."""
    if not skills or not definition.native_skills or "skill" not in get_capabilities(tools, definition.tool_table):
        return False
    skills_by_name = {get_copy_directory_name(skill): skill for skill in skills}
    if len(skills_by_name) < len(skills) or not all(map(_is_natively_loadable, skills)):
        return False
    return definition.vendor.can_isolate_skills(skills_by_name, work_directory)


def can_read_files(definition: HarnessDefinition, tools: Sequence[str] | None) -> bool:
    """Return False if an agent with `tools` (None if unknown) cannot read a file when `definition` runs it."""
    if not definition.offers_tools or definition.executor == "chat":
        return False
    if tools is None or not all(
        specifier in definition.tool_table or parse_tool(specifier).is_known for specifier in tools
    ):
        return True
    capabilities = get_capabilities(tools, definition.tool_table)
    return "shell" in capabilities or ("read" in capabilities and not definition.vendor.reads_files_through_shell)


def _is_natively_loadable(skill: ResolvedSkill) -> bool:
    """Return whether a CLI would load a copy of `skill` under its directory's name.

    The copy of a single-file skill is given a `name` and a `description`.
    """
    directory_name = get_copy_directory_name(skill)
    frontmatter = skill.get_document().values
    has_required_keys = frontmatter.get("name") == directory_name and bool(frontmatter.get("description"))
    return bool(_PLAIN_SKILL_NAME.fullmatch(directory_name)) and (is_single_file_skill(skill) or has_required_keys)


def _describe_commands(skill: ResolvedSkill) -> str | None:
    main_file = skill.contents.find_file(SKILL_FILE_NAME)
    assert main_file, "a skill that is not broken has this file"
    return describe_skill_commands(main_file.read().decode(errors="replace"), [file.path for file in skill.files])


def _get_summary(skill: ResolvedSkill) -> str:
    """Return the description of `skill` on one line or, if it has none, its title."""
    document = skill.get_document()
    summary = document.values.get("description") or document.extra.get("title") or document.values.get("name")
    if not summary:
        summary = find_title(document.body.utf8) or skill.id
    return " ".join(str(summary).split())
