"""Updating the copies of skills in an agent CLI's directory, without changing a file that no export wrote.

Either all files of a copy are updated, or none. A copy is kept while an exported agent file lists it. A tracked path is
a file that the export manifest (`Manifest`) records.
"""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from directory.backends.exported_skills import SHARED_SKILLS_DIRECTORY
from directory.backends.skill_files import SKILL_FILE_NAME, SkillChangedError
from directory.filesystem.paths import format_path
from directory.interop.errors import format_reason
from directory.interop.exported_project import ExportedProject, get_real_prefix
from directory.interop.manifest import Manifest, SkillFileEntry
from directory.interop.skill_summaries import FileHashes, SkillSummaryCache, compute_hashes
from directory.models.export import ExportAction, ExportedFile
from directory.store.skill_set import ResolvedSkill
from directory.vendors.skill_copies import iter_copied_files, write_skill_file

_EDITED_FILE_HINT = "make that change in the project's skill, and delete this copy"


class SkillRequest(NamedTuple):
    """A skill that an agent file of `target_name` lists."""

    target_name: str
    skill: ResolvedSkill


class _FileMetadata(NamedTuple):
    hashes: FileHashes
    is_executable: bool


class _ConflictError(Exception):
    """The file `path` must not be changed."""

    def __init__(self, path: str, detail: str, hint: str) -> None:
        super().__init__(format_reason(detail, hint))
        self.path = path


@dataclass
class SkillCopier:
    """Writes and removes the copies of skills. Paths are relative to the output directory.

    With `dry_run`, no file is written, and only `manifest` changes, in memory.
    """

    project: ExportedProject
    manifest: Manifest
    summary_cache: SkillSummaryCache
    imported_checksums: Mapping[str, str]
    """The checksum of each skill file that an import read, by path."""
    skills_directories: Container[str]
    """The directories from which the exported targets load skills."""
    dry_run: bool

    def update_copies(self, requests: Mapping[str, list[SkillRequest]]) -> Iterator[ExportedFile]:
        """Write the copy at each directory in `requests`, and remove the copies that no exported agent lists."""
        tracked_paths = self._group_tracked_paths()
        for directory in sorted(requests.keys() | (tracked_paths.keys() - self._reference_counts.keys())):
            paths = tracked_paths[directory]
            if directory in requests:
                target_name = requests[directory][0].target_name
            elif self._is_removable(directory, paths):
                target_name = self.manifest.skill_files[paths[0]]["target"]
            else:
                continue
            try:
                if directory in requests:
                    file_report = _report_skill(
                        target_name, directory, self._write_copy(directory, requests[directory], paths)
                    )
                else:
                    file_report = self._remove_copy(target_name, directory, paths)
            except _ConflictError as conflict:
                file_report = _report_skill(target_name, directory, "kept", str(conflict), conflict.path)
            except SkillChangedError as error:
                file_report = _report_skill(target_name, directory, "refused", error.message)
            except OSError as error:
                detail = f"cannot write {directory}: {error.strerror}"
                reason = format_reason(detail, "check free space and file permissions")
                file_report = _report_skill(target_name, directory, "refused", reason)
            yield file_report

    @cached_property
    def _reference_counts(self) -> Counter[str]:
        """The number of exported agent files that list each copy, by its directory."""
        return Counter(path for entry in self.manifest.files.values() for path in entry.get("skills", ()))

    def _group_tracked_paths(self) -> dict[str, list[str]]:
        """Return the manifest's skill files by the directory of their copy."""
        paths_by_directory: dict[str, list[str]] = defaultdict(list)
        for path, entry in self.manifest.skill_files.items():
            directory = entry["skill"]
            if path.startswith(f"{directory}/") and not {"", ".", ".."} & set(path.replace("\\", "/").split("/")):
                paths_by_directory[directory].append(path)
        return paths_by_directory

    def _is_removable(self, directory: str, paths: list[str]) -> bool:
        """Return whether this project exported `directory`.

        The manifest is untrusted, so `directory` must also be directly under one of `skills_directories`.
        """
        if not paths or not self.project.has_exported(self.manifest.skill_files[paths[0]]):
            return False
        return directory.rpartition("/")[0] in self.skills_directories

    def _write_copy(self, directory: str, requests: list[SkillRequest], tracked_paths: list[str]) -> ExportAction:
        request = requests[0]
        skill = request.skill
        self._require_same_skill(directory, requests, tracked_paths)
        destination = self.project.output_directory / directory / SKILL_FILE_NAME
        if os.path.realpath(destination) == os.path.realpath(skill.path):
            return "unchanged"  # The destination is the skill's own directory, so no copy is needed.

        hashes = self.summary_cache.get_summary(skill).hashes
        new_files = {
            f"{directory}/{file.path}": _FileMetadata(hashes[file.path], file.is_executable) for file in skill.files
        }
        imported_paths = [path for path in self.imported_checksums if path.startswith(f"{directory}/")]
        old_files = self._read_file_metadata(directory, [*new_files, *tracked_paths, *imported_paths])
        all_paths = new_files.keys() | old_files.keys()
        changed_paths = {path for path in all_paths if new_files.get(path) != old_files.get(path)}
        ownership_conflict = self._find_ownership_conflict(directory, tracked_paths, old_files)
        if ownership_conflict and changed_paths:
            raise ownership_conflict
        if ownership_conflict:
            return "unchanged"
        for path in sorted(changed_paths & old_files.keys()):
            if path not in new_files or new_files[path].hashes.checksum != old_files[path].hashes.checksum:
                self._require_unedited(path, old_files[path])

        for path in {*tracked_paths, *old_files} - new_files.keys():
            self._remove_file(path, directory, exists=path in old_files)
        for path in new_files.keys() - changed_paths:
            self._track_file(path, request, directory, new_files[path].hashes)
        if changed_paths & new_files.keys():
            self._write_files(request, directory, changed_paths)
        return "written" if changed_paths else "unchanged"

    def _require_same_skill(self, directory: str, requests: list[SkillRequest], tracked_paths: list[str]) -> None:
        """Raise `_ConflictError` if the agent files that list `directory` refer to different skills."""
        skill = requests[0].skill
        hashes = self.summary_cache.get_summary(skill).hashes
        other_names = [
            other_skill.name
            for _, other_skill in requests
            if self.summary_cache.get_summary(other_skill).hashes != hashes
        ]
        # If more agent files list this copy than there are `requests`, some of those files are from earlier exports.
        if tracked_paths and self._reference_counts[directory] > len(requests):
            copied_name = self.manifest.skill_files[tracked_paths[0]].get("id", directory.rpartition("/")[2])
            if copied_name != skill.name:
                other_names.append(copied_name)
        if other_names:
            detail = f'different skills would be copied here, "{skill.name}" and "{other_names[0]}"'
            raise _ConflictError(directory, detail, "rename one of them, or export each profile with its own --out")

    def _write_files(self, request: SkillRequest, directory: str, paths: set[str]) -> None:
        """Write those files of the requested skill whose copies are among `paths`."""
        skill = request.skill
        for file, data in iter_copied_files(skill):
            path = f"{directory}/{file.path}"
            if path not in paths:
                continue
            hashes = compute_hashes(data)
            # Reject a file that changed after `get_summary` scanned it for secrets and commands.
            if hashes != self.summary_cache.get_summary(skill).hashes[file.path]:
                raise SkillChangedError(file.path)
            if not self.dry_run:
                write_skill_file(self.project.output_directory / path, data, file.is_executable)
                self.summary_cache.record_copy(path, hashes)
            self._track_file(path, request, directory, hashes)

    def _remove_copy(self, target_name: str, directory: str, tracked_paths: list[str]) -> ExportedFile:
        """Remove the copy `directory`. If it was edited, keep all its files and remove it only from the manifest."""
        reason = "no exported profile lists it"
        try:
            existing_files = self._read_file_metadata(directory, tracked_paths)
            if self._is_layer_directory(directory):
                raise _ConflictError(directory, "it is a source skill", "delete it if it is not needed")
            for path, file in existing_files.items():
                if file.hashes.checksum != self.manifest.skill_files[path]["sha256"]:
                    detail = f"{reason}, but the file was edited after it was exported"
                    raise _ConflictError(path, detail, "delete the skill's directory if it is not needed")
        except _ConflictError:
            for path in tracked_paths:
                del self.manifest.skill_files[path]
            raise
        for path in tracked_paths:
            self._remove_file(path, directory, exists=path in existing_files)
        return _report_skill(target_name, directory, "removed", reason)

    def _read_file_metadata(self, directory: str, paths: list[str]) -> dict[str, _FileMetadata]:
        """Return those of `paths` that exist. Raise `_ConflictError` for a symlink at or under `directory`."""
        output_directory = self.project.output_directory
        parents = {
            parent for path in paths for parent in PurePosixPath(path).parents if parent.is_relative_to(directory)
        }
        for parent in sorted(parents):
            if os.path.islink(output_directory / parent):
                raise _ConflictError(str(parent), "it is a symlink", "delete it to have the skill exported")
        metadata_by_path = {}
        for path in dict.fromkeys(paths):
            try:
                stat_result = os.lstat(output_directory / path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if stat.S_ISDIR(stat_result.st_mode) and PurePosixPath(path) in parents:
                continue  # `path` is a file in one version of the skill, and a directory in the other.
            if not stat.S_ISREG(stat_result.st_mode):
                raise _ConflictError(path, "it is a symlink, or not a regular file", "delete it to have it exported")
            is_executable = bool(stat_result.st_mode & stat.S_IXUSR)
            metadata_by_path[path] = _FileMetadata(self.summary_cache.get_copy_hashes(path, stat_result), is_executable)
        return metadata_by_path

    def _find_ownership_conflict(
        self, directory: str, tracked_paths: list[str], existing_files: Mapping[str, _FileMetadata]
    ) -> _ConflictError | None:
        """Return the error if `directory` contains one of this project's original skills, or another project's copy."""
        if self._is_layer_directory(directory):
            return _ConflictError(
                directory,
                "it is inside a source directory",
                "remove the symlink to that directory, or export with --out",
            )
        if not existing_files:
            return None
        if not tracked_paths:
            if self.project.reads_ref_or_label and self._is_shared_directory(directory):
                return _ConflictError(directory, "it is a skill of the working tree", "export with --out")
            return None
        entry = self.manifest.skill_files[tracked_paths[0]]
        root = os.path.realpath(self.project.output_directory / entry.get("root", "."))
        if self.project.has_exported(entry) or not os.path.isdir(root):
            return None
        return _ConflictError(directory, f"the project {format_path(root)} exported it", "rename one, or delete it")

    def _is_shared_directory(self, directory: str) -> bool:
        """Return whether `directory` is in the project's `.agents/skills`.

        That directory has both the project's own skills and exported copies, and only the manifest distinguishes them.
        """
        return self.project.is_exported_to_root and directory.rpartition("/")[0] == SHARED_SKILLS_DIRECTORY

    def _is_layer_directory(self, directory: str) -> bool:
        """Return whether `directory` is under a directory that skills are loaded from, other than `.agents/skills`."""
        prefix = get_real_prefix(self.project.output_directory / directory)
        shared_prefix = os.path.join(os.path.realpath(self.project.layer.root), SHARED_SKILLS_DIRECTORY, "")
        return any(
            prefix.startswith(layer_prefix)
            for layer_prefix in self.project.layer_prefixes
            if layer_prefix != shared_prefix
        )

    def _require_unedited(self, path: str, file: _FileMetadata) -> None:
        if path in self.manifest.skill_files:
            if file.hashes.checksum != self.manifest.skill_files[path]["sha256"]:
                raise _ConflictError(path, "it was edited after it was exported", _EDITED_FILE_HINT)
        elif path not in self.imported_checksums:
            raise _ConflictError(path, "export did not write this file", "import its skill, or delete it")
        elif file.hashes.checksum != self.imported_checksums[path]:
            raise _ConflictError(path, "it was edited after it was imported", _EDITED_FILE_HINT)

    def _track_file(self, path: str, request: SkillRequest, directory: str, hashes: FileHashes) -> None:
        target_name = request.target_name
        previous_entry = self.manifest.skill_files.get(path)
        # Several targets may share a directory. Keep the recorded target, so that the manifest does not depend on the
        # order of the exports.
        if previous_entry:
            target_name = previous_entry["target"]
        entry = SkillFileEntry(target=target_name, skill=directory, sha256=hashes.checksum)
        if "/" in request.skill.name:
            entry["id"] = request.skill.name
        if self.project.relative_root != ".":
            entry["root"] = self.project.relative_root
        self.manifest.skill_files[path] = entry
        self.manifest.skill_sources.pop(path, None)

    def _remove_file(self, path: str, directory: str, *, exists: bool) -> None:
        """Remove `path`, and then its parents up to `directory` while they are empty."""
        if exists and not self.dry_run:
            os.unlink(self.project.output_directory / path)
            self.summary_cache.record_copy(path, None)
            with suppress(OSError):
                for parent in PurePosixPath(path).parents:
                    if parent.is_relative_to(directory):
                        os.rmdir(self.project.output_directory / parent)
        self.manifest.skill_files.pop(path, None)
        self.manifest.skill_sources.pop(path, None)


def _report_skill(
    target_name: str, directory: str, action: ExportAction, reason: str | None = None, path: str | None = None
) -> ExportedFile:
    name = directory.rpartition("/")[2]
    return ExportedFile(target=target_name, id=name, path=path or directory, action=action, reason=reason, kind="skill")
