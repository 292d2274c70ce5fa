"""Copying the skills of agent CLIs into the project's `skills` directory, byte for byte."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from directory.backends.disk_skill import scan_skill_directory
from directory.backends.layers import Layer
from directory.backends.resource_kinds import SKILLS
from directory.backends.skill_files import SkillChangedError, SkillContents
from directory.filesystem.atomic_write import TEMPORARY_PREFIX, create_file, make_directory, sync_directory
from directory.filesystem.containment import Boundary
from directory.filesystem.paths import format_path
from directory.filesystem.permissions import make_executable
from directory.interop.approvals import record_approval
from directory.interop.manifest import Manifest, compute_checksum, get_manifest_path
from directory.interop.skill_summaries import describe_secret
from directory.models.export import ImportActionName, ImportedFile
from directory.profile.errors import ParseError
from directory.profile.ids import normalize_id
from directory.store.snapshot import Snapshot
from directory.text.secret_scanner import redact_secrets


@dataclass
class SkillImporter:
    """Imports skills into `project`. With `dry_run`, only `manifest` changes, in memory."""

    snapshot: Snapshot
    project: Layer
    manifest: Manifest
    dry_run: bool
    _created_digests: dict[str, str] = field(default_factory=dict, init=False)
    """The content hash of each skill that this import has created, by name."""

    def import_skills(self, skill_directories: Iterable[tuple[str, Boundary]]) -> Iterator[ImportedFile]:
        """Import each of `skill_directories`, and yield its result.

        Each directory is paired with the `Boundary` that its symlinks must stay within.
        """
        for directory, boundary in skill_directories:
            try:
                yield self._import_skill(directory, scan_skill_directory(directory, boundary))
            except (ParseError, SkillChangedError) as error:
                cause = error.detail if isinstance(error, SkillChangedError) else str(error)
                yield _report_skill(directory, "failed", reason=redact_secrets(cause))

    def _import_skill(self, directory: str, contents: SkillContents) -> ImportedFile:
        if isinstance(contents.document, ParseError):
            raise contents.document
        name = os.path.basename(directory)
        if self._is_project_skill(directory, name):
            return _report_skill(directory, "unchanged", id=name)
        data_by_path = {file.path: data for file, data in contents.read_files()}
        checksums = {}
        for path, data in data_by_path.items():
            secret_description = describe_secret(path, data)
            if secret_description:
                raise ParseError("secret", f"{secret_description}; remove it and revoke it")
            checksums[get_manifest_path(os.path.join(directory, path), self.project.root)] = compute_checksum(data)
        if self.snapshot.find_skill(name, include_user=False) and self._is_recorded(checksums):
            return _report_skill(
                directory, "unchanged", id=name
            )  # Do not overwrite later edits to the project's skill.

        for candidate_name in _list_candidate_names(directory):
            action = self._select_action(candidate_name, contents.digest)
            if action is None:
                continue
            if action == "created":
                self._create_skill(candidate_name, contents, data_by_path)
            if candidate_name != name:
                note = f'a different skill is called "{name}", so a profile lists this one as "{candidate_name}"'
                return _report_skill(directory, action, id=candidate_name, notes=[note])
            self._record_imported_skill(directory, checksums)
            return _report_skill(directory, action, id=candidate_name)
        raise ParseError("name-taken", f'a different skill is called "{name}"; rename one of them')

    def _is_project_skill(self, directory: str, name: str) -> bool:
        """Return whether `directory` is already the project's skill `name`, for example in `.agents/skills`."""
        skill = self.snapshot.find_skill(name, include_user=False)
        return skill is not None and os.path.realpath(os.path.dirname(skill.path)) == os.path.realpath(directory)

    def _is_recorded(self, checksums: dict[str, str]) -> bool:
        """Return whether each of `checksums` equals the checksum that an import or an export recorded for the file."""
        for path, checksum in checksums.items():
            entry = self.manifest.skill_files.get(path)
            if checksum != (entry["sha256"] if entry else self.manifest.skill_sources.get(path)):
                return False
        return True

    def _select_action(self, name: str, digest: str) -> ImportActionName | None:
        """Return the action for importing a skill with `digest` as `name`, or None if `name` is unavailable."""
        if name in self._created_digests:
            return "merged" if self._created_digests[name] == digest else None
        skill = self.snapshot.find_skill(name, include_user=False)
        if skill:
            return "unchanged" if skill.contents.digest == digest else None
        parent_name = name.rpartition("/")[0]
        if parent_name and (parent_name in self._created_digests or self.snapshot.find_skill(parent_name)):
            return None  # This name is unavailable, because the directory would be nested inside an existing skill.
        has_children = any(created_name.startswith(f"{name}/") for created_name in self._created_digests)
        return None if has_children or os.path.lexists(self.project.get_directory(SKILLS) / name) else "created"

    def _create_skill(self, name: str, contents: SkillContents, data_by_path: dict[str, bytes]) -> None:
        """Create the skill `name` with one rename, so that no reader sees an incomplete skill."""
        destination = self.project.get_directory(SKILLS) / name
        self.project.boundary.require(destination)
        self._created_digests[name] = contents.digest
        if self.dry_run:
            return
        make_directory(destination.parent)
        # Stage outside `skills`, so that the incomplete directory is not listed as a skill.
        staging_parent = Path(os.path.realpath(self.project.get_directory(SKILLS))).parent
        staging_root = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=staging_parent))
        try:
            for file in contents.files:
                path = staging_root / "skill" / file.path
                make_directory(path.parent)
                create_file(path, data_by_path[file.path])
                if file.is_executable:
                    make_executable(path)
            (staging_root / "skill").rename(destination)
        finally:
            shutil.rmtree(staging_root, ignore_errors=True)
        sync_directory(destination.parent)

    def _record_imported_skill(self, directory: str, checksums: dict[str, str]) -> None:
        """Record a skill from a CLI's directory, such as `.claude/skills`, in the manifest.

        An export may then replace the skill's files, provided that they still have `checksums`.
        """
        if not Path(directory).parent.match(".*/skills"):
            return
        self.manifest.skill_sources |= checksums
        if not self.dry_run and not self.project.boundary.contains(directory):
            for path in checksums:
                record_approval("outside-source", self.project.root.resolve() / path)


def _list_candidate_names(directory: str) -> list[str]:
    """Return the names to try for the skill in `directory`: its base name, and that name with a parent's prefix.

    For example, `.codex/skills/pdf` gives `pdf` and `codex/pdf`.
    """
    *parents, name = Path(directory).parts
    prefixes = [normalize_id(f"{parent}.md").strip("-.") for parent in parents[1:] if parent not in ("skill", "skills")]
    return [name, f"{prefixes[-1]}/{name}"] if prefixes and prefixes[-1] else [name]


def _report_skill(
    directory: str,
    action: ImportActionName,
    id: str | None = None,
    reason: str | None = None,
    notes: Iterable[str] = (),
) -> ImportedFile:
    return ImportedFile.model_construct(
        path=format_path(directory), action=action, id=id, reason=reason, notes=list(notes), kind="skill"
    )
