"""Choosing the skills that an export copies with one profile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from directory.errors import InvalidFileError
from directory.interop.errors import ExportError
from directory.interop.skill_summaries import SkillSummaryCache
from directory.profile.resolver import ResolvedProfile
from directory.store.skill_set import ResolvedSkill
from directory.store.snapshot import Snapshot
from directory.vendors.skill_copies import get_copy_directory_name


class ListedSkills(NamedTuple):
    """The skills that a profile's `skills` key lists."""

    names: list[str]
    """Every listed skill, by the name under which the agent CLI loads it."""
    skills: list[ResolvedSkill]
    """The listed skills that exist, which the export copies."""
    unknown_names: list[str]
    """The listed skills that were not found. The agent CLI may have them from elsewhere, such as a plugin."""


@dataclass
class SkillSelector:
    """Looks up listed skills. It rejects a skill that has a secret or, without `allow_commands`, runs commands."""

    snapshot: Snapshot
    summary_cache: SkillSummaryCache
    allow_commands: bool
    _selection_cache: dict[tuple[tuple[str, ...], bool], ListedSkills] = field(default_factory=dict, init=False)

    def select_working_tree_skills(self, skill_names: Sequence[str], *, include_user: bool) -> ListedSkills:
        """Return the skills `skill_names`, or raise `ExportError` if one of them may not be exported."""
        cache_key = (tuple(skill_names), include_user)
        if cache_key not in self._selection_cache:
            self._selection_cache[cache_key] = self._select_skills(
                {name: self.snapshot.find_skill(name, include_user=include_user) for name in skill_names}
            )
        return self._selection_cache[cache_key]

    def select_committed_skills(self, profile: ResolvedProfile) -> ListedSkills:
        """Return the skills that `profile` lists in an export at a git ref or a label.

        A label, such as `production`, names a set of released profiles. Each released profile has its own version of a
        skill.
        """
        skill_set = self.snapshot.resolve_skills(profile)
        skills = (*skill_set.skills, *skill_set.broken_skills)
        listed_skills = {}
        for name in profile.settings.skills:
            listed_skills[name] = next((skill for skill in skills if name in (skill.id, skill.name)), None)
        return self._select_skills(listed_skills)

    def _select_skills(self, listed_skills: Mapping[str, ResolvedSkill | None]) -> ListedSkills:
        skills_by_name: dict[str, ResolvedSkill] = {}
        exported_names = []
        unknown_names = []
        for listed_name, skill in listed_skills.items():
            if skill is None:
                exported_names.append(listed_name)
                unknown_names.append(listed_name)
                continue
            self._check_skill(skill)
            directory_name = get_copy_directory_name(skill)
            other_skill = skills_by_name.setdefault(directory_name, skill)
            if other_skill.id != skill.id:
                raise ExportError(
                    f'the skills "{other_skill.name}" and "{skill.name}" would both be copied as {directory_name}',
                    hint="rename one of them",
                )
            exported_names.append(directory_name)
        return ListedSkills(list(dict.fromkeys(exported_names)), list(skills_by_name.values()), unknown_names)

    def _check_skill(self, skill: ResolvedSkill) -> None:
        try:
            summary = self.summary_cache.get_summary(skill)
        except InvalidFileError as error:
            raise ExportError(error.message) from None
        if summary.secret:
            raise ExportError(f'in the skill "{skill.name}", {summary.secret}', hint="remove it and revoke it")
        if summary.commands and not self.allow_commands:
            raise ExportError(
                f'the skill "{skill.name}" {summary.commands}',
                hint=f"read {skill.display_path}, then export with --allow-commands",
            )
