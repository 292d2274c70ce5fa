"""The rules for skills: specification violations, broken skills, and skills in directories that are not read.

A skill is a directory with a SKILL.md and any supporting files, or a standalone Markdown file.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from directory.backends.exported_skills import MANIFEST_FILE_NAME, list_exported_skills, read_manifest_text
from directory.backends.layers import Layer
from directory.backends.resource_kinds import SKILLS
from directory.backends.skill_files import SKILL_FILE_NAME
from directory.lint.diagnostics import get_display_path, make_file_diagnostic, make_path_diagnostic
from directory.lint.file_rules import locate_secrets
from directory.models.diagnostics import Diagnostic, LineRange
from directory.profile.parser import Document
from directory.profile.skill_spec import find_spec_violations
from directory.reports.view import format_count
from directory.store.layer_directory import LayerDirectory
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list
from directory.text.secret_scanner import extract_scannable_text

_VENDOR_SKILL_DIRECTORIES = (
    ".claude/skills",
    ".codex/skills",
    ".cursor/skills",
    ".gemini/skills",
    ".github/skills",
    ".opencode/skill",
    ".opencode/skills",
)
_MAX_SCANNED_BYTES = 2 * 1024 * 1024
_MAX_SEARCH_DEPTH = 3
_MAX_SKILLS_PER_DIRECTORY = 1000


ListedSkills = Iterable[tuple[str, Sequence[str]]]
"""The id of each profile, paired with its resolved `skills`."""


def check_skills(snapshot: Snapshot, listed_skills: ListedSkills) -> Iterator[Diagnostic]:
    """Yield the problems of the skills that the user can edit, and of any other skill in `listed_skills`."""
    yield from _check_broken_skills(snapshot, listed_skills)
    for directory in snapshot.list_directories(SKILLS):
        if directory.layer.writable:
            yield from _check_skill_md_files(directory)
            yield from _check_supporting_files(snapshot, directory)
    yield from _check_unloaded_skills(snapshot, snapshot.layers[0])


def _check_skill_md_files(directory: LayerDirectory) -> Iterator[Diagnostic]:
    for skill_id, file in directory.files_by_id.items():
        if directory.find_owning_skill(skill_id):
            continue
        directory_name, _, file_name = file.relative_path.rpartition("/")
        if file_name == SKILL_FILE_NAME and directory_name:
            if isinstance(file.document, Document):
                for violation in find_spec_violations(file.document, directory_name.rpartition("/")[2]):
                    yield make_file_diagnostic(
                        violation.rule, file, violation.message, line=violation.line, key=violation.key
                    )
        elif file_name.lower() == SKILL_FILE_NAME.lower():
            message = f"this is read as a standalone file; a skill's directory is skills/NAME/, with {SKILL_FILE_NAME}"
            yield make_file_diagnostic("unread-skill", file, message)


def _check_supporting_files(snapshot: Snapshot, directory: LayerDirectory) -> Iterator[Diagnostic]:
    """Yield the secrets in the skills' text files that `check_secrets` does not scan, such as scripts."""
    checked_paths = {file.path for file in directory.list_files()}
    for skill_id, main_file in directory.files_by_id.items():
        skill = None if directory.find_owning_skill(skill_id) else snapshot.find_skill(skill_id)
        if skill is None or skill.path != main_file.path:
            continue
        for file in skill.files:
            path = os.path.join(os.path.dirname(skill.path), *file.path.split("/"))
            if file.path == SKILL_FILE_NAME or file.size > _MAX_SCANNED_BYTES or path in checked_paths:
                continue
            checked_paths.add(path)
            for line, secret_kind, message in locate_secrets(extract_scannable_text(file.read())):
                yield make_path_diagnostic("secret", path, message)._replace(
                    range=LineRange(line, line), subject=secret_kind
                )


def _check_broken_skills(snapshot: Snapshot, listed_skills: ListedSkills) -> Iterator[Diagnostic]:
    profile_ids_by_skill: dict[str, list[str]] = {}
    for profile_id, skill_names in listed_skills:
        for skill_name in skill_names:
            profile_ids_by_skill.setdefault(snapshot.find_skill_id(skill_name) or "", []).append(profile_id)
    for skill_id in sorted(snapshot.get_ids(SKILLS)):
        file = snapshot.find_file(SKILLS, skill_id)
        profile_ids = profile_ids_by_skill.get(skill_id, [])
        if file is None or not (profile_ids or (file.layer.writable and not snapshot.find_owning_skill(skill_id))):
            continue
        if file.layer.writable and not isinstance(file.document, Document):
            continue  # `check_documents` already reports this error.
        skill = snapshot.find_skill(skill_id)
        if skill and skill.id == skill_id and skill.error:
            message = skill.error.message
            if profile_ids:
                message += f". It is listed by {format_name_list(sorted(profile_ids))}"
            yield make_file_diagnostic("broken-skill", file, message)


def _check_unloaded_skills(snapshot: Snapshot, project_layer: Layer) -> Iterator[Diagnostic]:
    """Yield one diagnostic for each skills directory under `project_layer.root` whose skills are not all loaded.

    Omit a skill that `directory export` wrote, and a skill in an agent CLI's directory that has been imported.
    """
    manifest_text = read_manifest_text(str(project_layer.root / MANIFEST_FILE_NAME), project_layer.boundary)
    directories = [directory for directory in snapshot.list_directories(SKILLS) if directory.layer is project_layer]
    loaded_directories: set[str] = set()
    for directory in directories:
        skill_md_paths = [file.path for file in directory.list_files() if file.relative_path.endswith(SKILL_FILE_NAME)]
        loaded_directories.update(os.path.realpath(os.path.dirname(path)) for path in skill_md_paths)

    for relative_directory in ("skills", ".agents/skills", "agents/skills", *_VENDOR_SKILL_DIRECTORIES):
        exported_names = list_exported_skills(manifest_text, relative_directory)
        unloaded_paths = []
        for path in islice(
            _find_skill_directories(project_layer, project_layer.root / relative_directory), _MAX_SKILLS_PER_DIRECTORY
        ):
            is_loaded = os.path.realpath(path) in loaded_directories
            is_imported = relative_directory in _VENDOR_SKILL_DIRECTORIES and snapshot.find_skill_id(path.name)
            if not is_loaded and not is_imported and path.name not in exported_names:
                unloaded_paths.append(path)
        if unloaded_paths:
            display_paths = format_name_list([get_display_path(str(path)) for path in unloaded_paths])
            hint = (
                "run `directory import .`"
                if relative_directory in _VENDOR_SKILL_DIRECTORIES
                else "move each to skills/NAME/"
            )
            message = f"no profile can get {format_count(len(unloaded_paths), 'skill')} here ({display_paths}); {hint}"
            yield make_path_diagnostic("unread-skill", str(unloaded_paths[0] / SKILL_FILE_NAME), message)


def _find_skill_directories(project_layer: Layer, directory: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the outermost directories below `directory` that have a SKILL.md, including hidden ones."""
    if not os.path.isdir(directory) or not project_layer.boundary.contains(directory):
        return
    if depth and os.path.isfile(directory / SKILL_FILE_NAME):
        yield directory
    elif depth < _MAX_SEARCH_DEPTH and os.access(directory, os.R_OK):
        for name in sorted(os.listdir(directory)):
            yield from _find_skill_directories(project_layer, directory / name, depth + 1)
