"""Updating the agent directory of one export target (an agent CLI's file format).

Only files that an export wrote or an import read may change. `Manifest` records both kinds. An `ExportedFile`
reports what happened to one file.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.bounded_read import read_bounded
from directory.filesystem.paths import format_path
from directory.interop.discovery import SYMLINK_REASON
from directory.interop.errors import ExportError, format_reason
from directory.interop.exported_project import ExportedProject
from directory.interop.manifest import CALLED_BY_NAME, ExportEntry, ImportEntry, Manifest, compute_checksum
from directory.interop.readers import iter_agent_ids_and_paths, read_agent_file
from directory.interop.render import RenderedFile
from directory.interop.replacement import ExportDifferences, compare_with_export
from directory.models.export import ExportAction, ExportedFile
from directory.profile.errors import ParseError
from directory.profile.ids import fold_case
from directory.profile.size_limits import MAX_PROMPT_BYTES
from directory.store.skill_set import ResolvedSkill
from directory.vendors.agent_files.codex import NotAnAgentError, convert_toml
from directory.vendors.export_target import ExportTarget
from directory.vendors.skill_copies import get_copy_directory_name

RenderResults = Mapping[str, RenderedFile | ExportError]
"""For each profile id, the rendered file or the error that rejects the profile."""

# `_read_file` and `_read_checksum` return these sentinel values, which never equal a checksum.
_NOT_A_FILE = "not a file"
_OUTSIDE_BOUNDARY = "outside the boundary"

_MAX_CHECKSUM_BYTES = 8 * MAX_PROMPT_BYTES
_ORPHANED_IMPORT_REASON = format_reason(
    "the profile that it was imported as no longer exists", "delete it, or import it again"
)
_EDITED_FILE_HINT = "make that change in the profile, and delete this file"


@dataclass
class TargetDirectory:
    """One target's files under the output directory. Paths are relative to that directory.

    With `dry_run`, the methods return the same reports, but write no file and change only `manifest`, in memory.
    """

    target_name: str
    target: ExportTarget
    project: ExportedProject
    manifest: Manifest
    imported_files: Mapping[str, ImportEntry]
    """The imported files that the target's agent CLI loads, by path."""
    dry_run: bool
    copied_skills: dict[str, list[ResolvedSkill]] = field(default_factory=lambda: defaultdict(list), init=False)
    """The skills that the exported files list, by the destination directory of each skill's copy."""
    _replacement_notes: dict[str, list[str]] = field(default_factory=dict, init=False)
    """For the path of each imported file, notes on how its export differs from it."""
    _unchanged_checksums: dict[str, str] = field(default_factory=dict, init=False)
    """By id, the checksums of the files that `read_unchanged_file` has returned."""

    @property
    def output_directory(self) -> Path:
        return self.project.output_directory

    @cached_property
    def ids_by_name(self) -> dict[str, str]:
        """The id to substitute for each agent name in references between agents.

        A name is omitted while the CLI still loads an imported file under that name.
        """
        ids_called_by_name = set()
        for path, import_entry in self.imported_files.items():
            if CALLED_BY_NAME in import_entry["keys"] and self._is_unreplaced_import(path):
                ids_called_by_name.add(import_entry["id"])
        return {name: id for name, id in self.project.ids_by_name.items() if id not in ids_called_by_name}

    @cached_property
    def _skills_directory(self) -> str:
        return self.project.resolve_skills_directory(self.target)

    def get_previous_exports(self) -> dict[str, ExportEntry]:
        """Return the files that this project has exported for the target, by path."""
        return {
            path: export_entry
            for path, export_entry in self.manifest.files.items()
            if export_entry["target"] == self.target_name and self.project.has_exported(export_entry)
        }

    def update_files(self, render_results: RenderResults) -> Iterator[ExportedFile]:
        """Write the file of each id in `render_results`, or remove it if its profile is rejected."""
        collisions = self._find_name_collisions(render_results)
        colliding_paths = {path for paths in collisions.values() for path in paths}
        imported_paths: dict[str, list[str]] = defaultdict(list)
        for path, import_entry in self.imported_files.items():
            if path != self.target.get_path(import_entry["id"]) and path not in colliding_paths:
                imported_paths[import_entry["id"]].append(path)
        for id in render_results:
            try:
                yield from self._update_file(id, render_results, imported_paths[id], collisions[id])
            except OSError as error:
                detail = f"cannot write {self.target.get_path(id)}: {error.strerror}"
                yield self._report_file(id, "refused", format_reason(detail, "check free space and file permissions"))

    def prune_file(self, path: str, reason: str, *, untrack_edited: bool = True) -> Iterator[ExportedFile]:
        """Remove the exported file `path`.

        An edited file is kept. With `untrack_edited`, its entry is still removed from `manifest`.
        """
        export_entry = self.manifest.files.get(path)
        if export_entry is None or not self.target.loads_path(path):
            return
        checksum = self._read_checksum(path)
        if checksum == export_entry["sha256"] and not self.project.is_layer_file(path):
            self._remove_file(path)
            yield self._report_file(export_entry["id"], "removed", reason, path)
        elif checksum == _OUTSIDE_BOUNDARY:
            yield self._report_file(export_entry["id"], "kept", SYMLINK_REASON, path)
        elif checksum:
            detail = f"{reason}, but the file was edited after it was exported"
            yield self._report_file(
                export_entry["id"], "kept", format_reason(detail, "delete it if it is not needed"), path
            )
            if not untrack_edited:
                return
        del self.manifest.files[path]

    def has_content(self, path: str, rendered_file: RenderedFile) -> bool:
        """Return whether the file `path` already has the content of `rendered_file`."""
        try:
            return self._read_checksum(path) == rendered_file.checksum
        except OSError:
            return False

    def read_unchanged_file(self, id: str, checksum: str) -> bytes | None:
        """Return the content of the file for `id` if it has `checksum`.

        `update_files` then does not read that file again.
        """
        try:
            content = self._read_file(self.target.get_path(id))
        except OSError:
            return None
        if not isinstance(content, bytes) or compute_checksum(content) != checksum:
            return None
        self._unchanged_checksums[id] = checksum
        return content

    def report_orphaned_imports(self) -> Iterator[ExportedFile]:
        """Yield a report for each imported file whose profile was deleted.

        The file is not removed, because it may be the last copy of that agent. The CLI still loads it.
        """
        for path, import_entry in self.imported_files.items():
            if path not in self.manifest.files and self.project.is_profile_missing(import_entry["id"]):
                self.manifest.sources.pop(path, None)
                if self._read_checksum(path) == import_entry["sha256"]:
                    yield self._report_file(import_entry["id"], "kept", _ORPHANED_IMPORT_REASON, path)

    def _update_file(
        self, id: str, render_results: RenderResults, imported_paths: list[str], collisions: Mapping[str, str]
    ) -> Iterator[ExportedFile]:
        path = self.target.get_path(id)
        render_result = render_results[id]
        other_project_root = self._find_other_project_root(id)
        if isinstance(render_result, ExportError):
            yield self._report_rejection(id, render_result, imported_paths)
            if not other_project_root:
                yield from self.prune_file(path, "its profile is rejected", untrack_edited=False)
        elif other_project_root:
            reason = format_reason(f"the project {other_project_root} exported it", "rename one, or delete it")
            yield self._report_file(id, "kept", reason)
        else:
            for colliding_path, reason in collisions.items():
                yield self._report_file(id, "kept", reason, colliding_path)
            # Despite a name collision, update a file that was exported earlier, so that it does not become stale.
            if not collisions or path in self.manifest.files:
                yield from self._write_file(id, render_result, imported_paths, render_results)

    def _find_other_project_root(self, id: str) -> str | None:
        """Return the root of another project that exported the file for `id`, or None if there is none.

        A project whose root no longer exists is ignored. Any project may update the file of a profile that was exported
        with `--agent` and is not one of that project's own profiles.
        """
        path = self.target.get_path(id)
        export_entry = self.manifest.files.get(path)
        if export_entry is None or self.project.has_exported(export_entry):
            return None
        if export_entry.get("named") and not self.project.is_repository_profile(id):
            return None
        root = os.path.realpath(self.output_directory / export_entry.get("root", "."))
        return format_path(root) if os.path.isdir(root) and self._read_checksum(path) else None

    def _find_name_collisions(self, ids: Container[str]) -> dict[str, dict[str, str]]:
        """Return, for each of `ids`, the other files whose agent name equals that id.

        Each value maps the path of such a file to the reason to report.
        """
        collisions: dict[str, dict[str, str]] = defaultdict(dict)
        tracked_paths = set(self.manifest.files)
        tracked_paths.update(path for path, import_entry in self.imported_files.items() if import_entry["id"] in ids)
        suffix = PurePosixPath(self.target.get_path("id")).suffix
        for directory in (self.target.folder, *self.target.also_reads):
            for id, path in iter_agent_ids_and_paths(
                self.output_directory, directory, suffix, tracked_paths, self.project.boundary
            ):
                if id in ids and not self._is_same_file(path, self.target.get_path(id)):
                    collisions[id][path] = format_reason(
                        f'it is also named "{id}", so the tool may load it and not the export',
                        "import it, or delete it",
                    )
        # If a file was imported under a new id, the CLI still knows it by its original name (`called`). A new export
        # with that name as its id would make the name refer to a different agent. That collision is not reported if
        # another imported file has the same name, because the name was already ambiguous.
        existing_ids = {
            import_entry["id"] for import_entry in self.imported_files.values() if "called" not in import_entry
        }
        for path, import_entry in self.imported_files.items():
            id = import_entry.get("called", "")
            is_new_export = id in ids and id not in existing_ids and self.target.get_path(id) not in self.manifest.files
            if is_new_export and os.path.lexists(self.output_directory / path):
                collisions[id][path] = format_reason(
                    f'it was imported as "{import_entry["id"]}", so its name would refer to a different '
                    f'profile, "{id}"',
                    "rename that profile, or delete this file to accept that",
                )
        return collisions

    def _write_file(
        self, id: str, rendered_file: RenderedFile, imported_paths: list[str], render_results: RenderResults
    ) -> Iterator[ExportedFile]:
        """Write `rendered_file` and remove `imported_paths`, unless `_get_skip_reason` protects a file to replace."""
        path = self.target.get_path(id)
        new_checksum = rendered_file.checksum
        old_checksum = self._unchanged_checksums.get(id) or self._read_checksum(path)
        # An imported file at another path must be removed, or the CLI would load both that file and the export under
        # one name.
        imported_checksums = self._read_imported_checksums(imported_paths)
        case_variant = self._find_case_variant(path, imported_checksums) if old_checksum else None
        if case_variant:
            old_checksum = None
        replaced_checksums = imported_checksums
        if old_checksum and old_checksum != new_checksum:
            replaced_checksums = {path: old_checksum, **imported_checksums}
        for replaced_path, checksum in replaced_checksums.items():
            reason = self._get_skip_reason(replaced_path, checksum, render_results)
            if not reason and replaced_path in imported_checksums:
                reason = self._describe_symlinked_parent(replaced_path)
            if reason:
                yield self._report_file(id, "kept", reason, replaced_path)
                return

        if case_variant:
            self._remove_file(case_variant)
        if old_checksum != new_checksum and not self.dry_run:
            # No fsync: a file that is lost in a power failure can be exported again.
            write_atomic(self.output_directory / path, rendered_file.data, sync=False)
        self.manifest.files[path] = self._build_manifest_entry(id, rendered_file)
        for skill in rendered_file.skills:
            self.copied_skills[self._get_skill_directory(skill)].append(skill)
        notes = list(rendered_file.notes)
        for replaced_path in replaced_checksums:
            notes += self._replacement_notes.get(replaced_path, ())
        action: ExportAction = "unchanged" if old_checksum == new_checksum else "written"
        yield ExportedFile(
            target=self.target_name, id=id, path=path, action=action, notes=notes, warnings=rendered_file.warnings
        )
        self.manifest.sources.pop(path, None)
        for imported_path in imported_checksums:
            if imported_path != case_variant:
                self._remove_file(imported_path)
            self.manifest.sources.pop(imported_path, None)
            yield self._report_file(id, "removed", f"it was imported, and {path} replaces it", imported_path)

    def _read_imported_checksums(self, imported_paths: list[str]) -> dict[str, str]:
        """Return the checksum of each of `imported_paths` that exists and is not an exported file."""
        checksums = {}
        for path in imported_paths:
            checksum = None if path in self.manifest.files else self._read_checksum(path)
            if checksum:
                checksums[path] = checksum
        return checksums

    def _find_case_variant(self, path: str, candidate_paths: Mapping[str, str]) -> str | None:
        """Return the candidate that `path` opens on a case-insensitive filesystem, such as that of macOS."""
        for candidate_path in candidate_paths:
            if fold_case(candidate_path) != fold_case(path):
                continue
            if os.path.basename(path) not in os.listdir((self.output_directory / path).parent):
                return candidate_path
        return None

    def _get_skip_reason(self, path: str, checksum: str, render_results: RenderResults) -> str | None:
        """Return why the existing file `path` must not be replaced, or None if it may be."""
        if checksum == _OUTSIDE_BOUNDARY:
            return SYMLINK_REASON
        if checksum == _NOT_A_FILE:
            return format_reason("it is a symlink, or not a regular file", "delete it to have it exported")
        if self.project.is_layer_file(path):
            return format_reason(
                "this file is a source profile", "delete the symlink through which it is one, or export with --out"
            )
        if path in self.manifest.files:
            if checksum == self.manifest.files[path]["sha256"]:
                return None
            return format_reason("it was edited after it was exported", _EDITED_FILE_HINT)
        if path not in self.imported_files:
            return format_reason("export did not write this file", "import it, or delete it")
        if checksum != self.imported_files[path]["sha256"]:
            return format_reason("it was edited after it was imported", _EDITED_FILE_HINT)
        return self._describe_replacement_loss(path, render_results)

    def _describe_replacement_loss(self, path: str, render_results: RenderResults) -> str | None:
        """Return what would be lost if the unchanged imported file `path` were replaced, or None if nothing would."""
        import_entry = self.imported_files[path]
        if self.project.is_profile_missing(import_entry["id"]):
            return _ORPHANED_IMPORT_REASON
        replacement = render_results.get(import_entry["id"])
        if not isinstance(replacement, RenderedFile):
            return format_reason(
                f'it was imported as "{import_entry["id"]}", which is not being exported', "export that too"
            )
        try:
            differences = self._compare_with_export(path, import_entry["id"], replacement)
        except (ParseError, NotAnAgentError) as error:
            return format_reason(f"it cannot be compared with its export ({error})", "delete it to have it replaced")
        self._replacement_notes[path] = differences.notes
        lost_keys = [key for key in import_entry["keys"] if key not in replacement.preserved_keys]
        lost_keys += differences.changed_keys
        if not lost_keys:
            return None
        keys = ", ".join(dict.fromkeys(lost_keys))
        return format_reason(f"its export would not preserve: {keys}", "delete it to accept that")

    def _compare_with_export(self, path: str, id: str, replacement: RenderedFile) -> ExportDifferences:
        """Compare the imported file `path` with `replacement`, the export of its profile `id`."""
        profile = self.project.resolver_without_user_layer.resolve(id)
        assert profile, "a profile that was rendered resolves"
        exported_text = replacement.data.decode()
        if self.target.format == "toml":
            exported_text = convert_toml(exported_text)
        return compare_with_export(read_agent_file(f"{self.output_directory}/{path}"), profile, exported_text)

    def _describe_symlinked_parent(self, path: str) -> str | None:
        """Return a reason if a parent of `path` is a symlink. Removing `path` would change the symlink's target."""
        target_directory = PurePosixPath(self.target.folder)
        for parent in PurePosixPath(path).parents:
            if not target_directory.is_relative_to(parent) and os.path.islink(self.output_directory / parent):
                return format_reason(
                    f"it was imported through the symlink {parent}",
                    "delete that symlink, so that the tool loads one copy",
                )
        return None

    def _read_checksum(self, path: str) -> str | None:
        """Return the checksum of the file `path`, None if it is absent, or a sentinel value from `_read_file`."""
        content = self._read_file(path)
        return compute_checksum(content) if isinstance(content, bytes) else content

    def _read_file(self, path: str) -> bytes | str | None:
        """Return the content of the file `path`, None if it is absent, or `_NOT_A_FILE` or `_OUTSIDE_BOUNDARY`.

        This method is called before any file is replaced or deleted, so it also checks that the file is inside
        `project.boundary`.
        """
        full_path = f"{self.output_directory}/{path}"
        try:
            stat_result = os.lstat(full_path)
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(stat_result.st_mode):
            return _NOT_A_FILE
        if not self.project.boundary.contains_file(full_path, stat_result):
            return _OUTSIDE_BOUNDARY
        with open(full_path, "rb", buffering=0) as file:
            return read_bounded(file, _MAX_CHECKSUM_BYTES, stat_result.st_size)

    def _is_same_file(self, path: str, other_path: str) -> bool:
        try:
            return os.path.samefile(self.output_directory / path, self.output_directory / other_path)
        except OSError:
            return False

    def _is_unreplaced_import(self, imported_path: str) -> bool:
        """Return whether the imported file `imported_path` still exists, and no export has overwritten it."""
        return imported_path not in self.manifest.files and os.path.lexists(self.output_directory / imported_path)

    def _remove_file(self, path: str) -> None:
        if not self.dry_run:
            os.unlink(f"{self.output_directory}/{path}")

    def _get_skill_directory(self, skill: ResolvedSkill) -> str:
        return f"{self._skills_directory}/{get_copy_directory_name(skill)}"

    def _build_manifest_entry(self, id: str, rendered_file: RenderedFile) -> ExportEntry:
        export_entry = ExportEntry(target=self.target_name, id=id, sha256=rendered_file.checksum)
        if not self.project.is_repository_profile(id):
            export_entry["named"] = True
        if self.project.relative_root != ".":
            export_entry["root"] = self.project.relative_root
        if rendered_file.skills:
            export_entry["skills"] = sorted(map(self._get_skill_directory, rendered_file.skills))
        return export_entry

    def _report_rejection(self, id: str, error: ExportError, imported_paths: list[str]) -> ExportedFile:
        """Return the report for a profile that gets no file, with a note if the CLI still loads its imported file."""
        file_report = self._report_file(id, "refused", str(error))
        if any(
            path in self.imported_files and self._is_unreplaced_import(path)
            for path in (file_report.path, *imported_paths)
        ):
            note = "still loads the file that a rejected profile was imported from, which has none of its later changes"
            return file_report.model_copy(update={"notes": [note]})
        return file_report

    def _report_file(self, id: str, action: ExportAction, reason: str, path: str | None = None) -> ExportedFile:
        if path is None:
            path = self.target.get_path(id)
        return ExportedFile(target=self.target_name, id=id, path=path, action=action, reason=reason)
