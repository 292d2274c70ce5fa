"""Reading release snapshots (stored copies of resolved profiles), and serving a set of them as a `Store`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from directory.backends.cached_file import FileContent, compute_revision, parse_content
from directory.backends.resource_kinds import AGENTS
from directory.backends.skill_files import (
    ContentHashes,
    SkillContents,
    SkillFile,
    SkillScan,
    is_ignored_name,
    make_scan_error,
)
from directory.filesystem.stat_signature import (
    UNKNOWN_SIGNATURE,
    StatSignature,
    read_stable_stat_signature,
    read_stat_signature,
)
from directory.models.base import Variant
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.segments import PromptSegment
from directory.releases.snapshot_format import SkillDocument, SnapshotDocument, join_lines
from directory.releases.storage import (
    ReleaseStorage,
    get_object_path,
    make_damaged_file_error,
    parse_document,
)
from directory.store.frozen_store import FrozenProfile, FrozenStore, FrozenText
from directory.store.skill_set import ResolvedSkill, SkillSet


class ReleasedSnapshot(NamedTuple):
    """The hash of a snapshot, and the ISO 8601 time at which a release label started to serve it."""

    hash: str
    released_at: str = ""


class _LoadedSnapshot(NamedTuple):
    profile: FrozenProfile
    path: str
    signature: StatSignature


class _StoredProfile(ResolvedProfile):
    """A resolved profile with the inheritance chain and settings of `snapshot_document`. No profile can extend it."""

    __slots__ = ()

    def __init__(self, snapshot_document: SnapshotDocument, document: Document, segments: list[PromptSegment]) -> None:
        super().__init__(snapshot_document.id, document)
        self.chain = tuple(snapshot_document.chain)
        self.segments = tuple(segments)
        self._settings = snapshot_document.get_settings()


class SnapshotLoader:
    """Caches the snapshots that it reads from `storage`."""

    def __init__(self, storage: ReleaseStorage) -> None:
        self._storage = storage
        self._snapshots: dict[str, _LoadedSnapshot] = {}
        self._skills: dict[str, ResolvedSkill] = {}
        # Each snapshot file has its own copy of an inherited text. Intern the texts to keep one copy in memory.
        self._intern_text = cache(EncodedText)
        self._intern_mode_text = cache(_build_mode_text)

    def create_store(self, label: str, variant: Variant, snapshots: Mapping[str, ReleasedSnapshot]) -> FrozenStore:
        """Return a store with the profile `snapshots[id]` for each id."""
        layer = replace(self._storage.project, label=label, variant=variant)
        return FrozenStore(layer, _SnapshotSource(self, snapshots))

    def get_path(self, snapshot_hash: str) -> str:
        """Return the path of the snapshot `snapshot_hash`."""
        return f"{self._storage.path}{os.sep}{get_object_path('snapshots', snapshot_hash)}"

    def is_current(self, snapshot_hash: str) -> bool:
        """Return True if the snapshot `snapshot_hash` is loaded, and `stat` shows that its file is unchanged."""
        loaded = self._snapshots.get(snapshot_hash)
        return loaded is not None and read_stat_signature(loaded.path) == loaded.signature

    def load_profile(self, id: str, snapshot_hash: str) -> FrozenProfile:
        """Return the snapshot `snapshot_hash`, which must be of the profile `id`."""
        loaded_snapshot = self._snapshots.get(snapshot_hash)
        relative_path = get_object_path("snapshots", snapshot_hash)
        if loaded_snapshot is None or not self.is_current(snapshot_hash):
            path = f"{self._storage.path}{os.sep}{self._storage.find_object_path('snapshots', snapshot_hash)}"
            # Use `UNKNOWN_SIGNATURE` if the file is absent, so that `is_current` is False for a file that appears
            # during the read.
            signature = read_stable_stat_signature(path) or UNKNOWN_SIGNATURE
            data = self._storage.read_object("snapshots", snapshot_hash)
            profile = (
                loaded_snapshot.profile
                if loaded_snapshot
                else self._build_profile(parse_document(SnapshotDocument, relative_path, data))
            )
            loaded_snapshot = _LoadedSnapshot(profile, path, signature)
            self._snapshots[snapshot_hash] = loaded_snapshot
        if loaded_snapshot.profile.resolved.id != id:
            raise make_damaged_file_error(relative_path, f'it is not a snapshot of "{id}"')
        return loaded_snapshot.profile

    def _load_skill(self, skill_hash: str) -> ResolvedSkill:
        if skill_hash in self._skills:
            return self._skills[skill_hash]
        relative_path = get_object_path("skills", skill_hash)
        skill_document = parse_document(SkillDocument, relative_path, self._storage.read_object("skills", skill_hash))
        # Validate the paths: they come from a repository, and exports and runs create files at them.
        scan = SkillScan()
        try:
            scan.add_directory(skill_document.id)
            for file in skill_document.files:
                if any(map(is_ignored_name, file.path.split("/"))):
                    raise make_scan_error(file.path, "is not part of a skill")
                read_bytes = partial(self._storage.read_object, "files", file.sha256)
                hashes = ContentHashes(file.sha256, file.normalized_sha256 or file.sha256)
                scan.add_file(SkillFile(file.path, file.size, file.executable, read_bytes, hashes))
        except ParseError as error:
            raise make_damaged_file_error(relative_path, error.message) from None
        path = str(self._storage.path / relative_path)
        display_path = f"{self._storage.path.name}/{relative_path}"
        self._skills[skill_hash] = ResolvedSkill(
            skill_document.id, "project", path, display_path, SkillContents(scan.list_files())
        )
        return self._skills[skill_hash]

    def _build_profile(self, snapshot_document: SnapshotDocument) -> FrozenProfile:
        file_bytes = join_lines(snapshot_document.source).encode()
        content = parse_content(AGENTS, file_bytes)
        document = content.document
        # If the stored text of the profile's file no longer parses, use the keys in `snapshot_document.display`
        # instead. A later version of this package may have a stricter parser, which must not break an existing
        # snapshot.
        if not isinstance(document, Document):
            document = _build_document(dict(snapshot_document.display), EncodedText(""))
            content = content._replace(document=document)
        segments = []
        for segment in snapshot_document.prompt:
            text = self._intern_text(join_lines(segment.text))
            segments.append(
                PromptSegment(segment.kind, segment.id, text, segment.separator, segment.action, segment.section)
            )
        resolved = _StoredProfile(snapshot_document, document, segments)
        mode_preambles = {
            mode: self._intern_mode_text(join_lines(lines)) for mode, lines in snapshot_document.modes.items()
        }
        skills = SkillSet(
            [self._load_skill(skill_hash) for skill_hash in snapshot_document.skills.values()],
            (),
            snapshot_document.unknown_skills,
        )
        return FrozenProfile(resolved, FrozenText(file_bytes, content), mode_preambles, skills)


class _SnapshotSource:
    """A `FrozenProfileSource` with the profile `snapshots[id]` for each id."""

    def __init__(self, loader: SnapshotLoader, snapshots: Mapping[str, ReleasedSnapshot]) -> None:
        ids = sorted(snapshots, key=lambda id: snapshots[id].released_at)
        self.paths = {id: loader.get_path(snapshots[id].hash) for id in ids}
        self._loader = loader
        self._snapshots = snapshots

    def get_frozen_time(self, id: str) -> float:
        try:
            return datetime.fromisoformat(self._snapshots[id].released_at).timestamp()
        except (ValueError, OverflowError):
            return 0

    def load_profile(self, id: str) -> FrozenProfile:
        return self._loader.load_profile(id, self._snapshots[id].hash)

    def is_profile_current(self, id: str) -> bool:
        return self._loader.is_current(self._snapshots[id].hash)


def _build_document(values: dict[str, object], body: EncodedText) -> Document:
    return Document(values=values, extra={}, key_lines={}, body=body, body_line=1, diagnostics=())


def _build_mode_text(text: str) -> FrozenText:
    body = EncodedText(text)
    return FrozenText(body.utf8, FileContent(compute_revision(body.utf8), len(body.utf8), 0, _build_document({}, body)))
