"""Support for `eval --bisect`, which reverts changed files to find those that caused a regression.

This module lists the changed files that a profile depends on, and resolves the profile with some of them reverted.
"""

import posixpath
from collections.abc import Mapping

from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.errors import DirectoryError
from directory.evals.plan import ProfileVersion
from directory.profile.document_source import SourceLookup
from directory.profile.resolver import Resolver
from directory.services import lookup
from directory.services.eval_snapshots import CapturedProject, FrozenFile, build_profile_version, replace_resolution
from directory.store.skill_set import ResolvedSkill, SkillSet

_FileKey = tuple[str, str]
"""The directory name of a resource kind, and an id."""


class ProjectChanges:
    """The differences between `old_project` and `new_project`. It implements the `FileChanges` protocol of `evals`.

    `old_ids` maps each profile's id in `new_project` to its id in `old_project`, which differs after a rename.
    """

    def __init__(
        self, old_project: CapturedProject, new_project: CapturedProject, old_ids: Mapping[str, str], project_path: str
    ) -> None:
        self._old_project = old_project
        self._new_project = new_project
        self._old_ids = old_ids
        self._project_path = project_path

    def list_changed_files(self, profile_id: str) -> list[str]:
        display_paths = [
            *self._find_changed_files(profile_id).values(),
            *self._find_changed_skills(profile_id).values(),
        ]
        return list(dict.fromkeys(display_paths))

    def revert_files(self, profile_id: str, paths: frozenset[str]) -> ProfileVersion | None:
        reverted_file_keys = {
            file_key for file_key, path in self._find_changed_files(profile_id).items() if path in paths
        }
        resolver = Resolver(
            self._make_lookup(AGENTS.directory_name, reverted_file_keys),
            self._make_lookup(PROMPTS.directory_name, reverted_file_keys),
        )
        resolved = resolver.resolve(profile_id)
        if resolved is None:
            return None
        reverted_skill_names = {name for name, path in self._find_changed_skills(profile_id).items() if path in paths}
        try:
            old_skills = lookup.resolve_skills(self._old_project.store, resolved).skills
            new_skills = lookup.resolve_skills(self._new_project.store, resolved).skills
            skills = [skill for skill in old_skills if skill.name in reverted_skill_names]
            skills += [skill for skill in new_skills if skill.name not in reverted_skill_names]
            skill_set = SkillSet(sorted(skills, key=lambda skill: skill.name))
            profile = replace_resolution(self._new_project.profiles[profile_id], resolved, skill_set)
            return build_profile_version(profile, self._project_path)
        except DirectoryError:
            return None

    def _make_lookup(self, directory_name: str, reverted_file_keys: set[_FileKey]) -> SourceLookup:
        def find_file(id: str, depth: int) -> FrozenFile | None:
            file_key = (directory_name, id)
            # A file that is missing from `self._new_project` is read from `self._old_project`, because a reverted
            # profile may still extend or include the missing file.
            project = (
                self._old_project
                if file_key in reverted_file_keys or file_key not in self._new_project.files
                else self._new_project
            )
            files = project.files.get(file_key, [])
            return files[depth] if depth < len(files) else None

        return find_file

    def _find_changed_files(self, profile_id: str) -> dict[_FileKey, str]:
        """Return the display path of each changed profile or included system prompt that `profile_id` uses.

        The files that `profile_id` uses in the old project and in the new project both count.
        """
        file_keys = []
        for profile in (self._new_project.profiles[profile_id], self._old_project.profiles[self._old_ids[profile_id]]):
            assert profile.resolved
            file_keys += [(AGENTS.directory_name, id) for id in profile.ancestry]
            file_keys += [(PROMPTS.directory_name, name) for name in profile.resolved.settings.include]
        display_paths = {}
        for file_key in file_keys:
            old_files = self._old_project.files.get(file_key, [])
            new_files = self._new_project.files.get(file_key, [])
            old_revisions = [file.revision for file in old_files]
            if old_revisions != [file.revision for file in new_files]:
                changed_files = [file for file in new_files if file.revision not in old_revisions]
                display_paths[file_key] = (changed_files or old_files)[0].display_path
        return display_paths

    def _find_changed_skills(self, profile_id: str) -> dict[str, str]:
        """Return the display path of each skill of `profile_id` whose files differ, by skill name."""
        skills_by_side = []
        profiles = (self._old_project.profiles[self._old_ids[profile_id]], self._new_project.profiles[profile_id])
        for project in (self._old_project, self._new_project):
            skill_sets = [
                lookup.resolve_skills(project.store, profile.resolved) for profile in profiles if profile.resolved
            ]
            skills_by_side.append({skill.name: skill for skill_set in skill_sets for skill in skill_set.skills})
        old_skills, new_skills = skills_by_side
        display_paths = {}
        for name, skill in (old_skills | new_skills).items():
            if name not in old_skills or name not in new_skills:
                display_paths[name] = skill.display_path
            elif old_skills[name].contents.digest != skill.contents.digest:
                display_paths[name] = _format_skill_change(old_skills[name], skill)
        return display_paths


def _format_skill_change(old_skill: ResolvedSkill, new_skill: ResolvedSkill) -> str:
    """Return the path of the file that differs, or the path of the skill's directory if several files differ."""
    old_files = {(file.path, file.sha256, file.is_executable) for file in old_skill.files}
    new_files = {(file.path, file.sha256, file.is_executable) for file in new_skill.files}
    changed_paths = {path for path, _, _ in old_files ^ new_files}
    if changed_paths == {"SKILL.md"}:
        return new_skill.display_path
    return posixpath.join(
        posixpath.dirname(new_skill.display_path), changed_paths.pop() if len(changed_paths) == 1 else ""
    )
