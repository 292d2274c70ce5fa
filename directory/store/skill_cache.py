"""Scanning skills on demand, and selecting each profile's skills. The caller must hold `StoreState.lock`.

A scan lists the files of one skill. A layer is one root directory of profiles and skills, such as the project. A
backend reads one directory of skills in one layer.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from directory.backends.cached_file import CachedFile
from directory.backends.disk_file import DiskFile
from directory.backends.file_tree import FileTree
from directory.backends.filesystem import FilesystemBackend
from directory.backends.memory import PlaceholderFile
from directory.backends.resource_kinds import SKILLS
from directory.backends.skill_files import SkillChangedError, SkillContents, make_scan_error
from directory.filesystem.change_monitor import ChangeMonitor
from directory.filesystem.stat_signature import UNKNOWN_SIGNATURE
from directory.profile.errors import ParseError
from directory.store.layered_index import LayeredIndex
from directory.store.skill_set import ResolvedSkill, SkillSet, get_skill_name

_MAX_LOAD_ATTEMPTS = 10
_MAX_CACHED_SKILL_SETS = 1024
_OPT_IN_LAYER_KINDS = ("source", "user")
"""The layers whose skills a profile gets only by listing them in `skills`: pinned repositories and personal files."""

SkillBackend = FileTree[CachedFile]
SkillKey = tuple[SkillBackend, CachedFile]


class SkillCache:
    """The scanned skills of `backends`. `index` must be the index of the same backends."""

    def __init__(self, backends: Sequence[SkillBackend], index: LayeredIndex) -> None:
        self._index = index
        self._backends = backends
        self._contents_by_key: dict[SkillKey, SkillContents] = {}
        self._stale_keys: set[SkillKey] = set()
        self._changed_ids: set[str] = set()
        self._skill_sets: dict[tuple[tuple[str, ...], bool], SkillSet] = {}
        self._monitor: ChangeMonitor | None = None
        self._exit_stack: ExitStack | None = None

    def find_id(self, name: str) -> str | None:
        """Return the id `name` or `name/index`, from the highest layer that has one of them."""
        backend_and_id = _find_backend_and_id(self._backends, name)
        return backend_and_id[1] if backend_and_id else None

    def find_owning_skill(self, id: str) -> str | None:
        """Return the id of the skill of which the Markdown file `id` is a part, or None if `id` is a skill."""
        backend = next((backend for backend in self._backends if backend.find_file(id)), None)
        return backend.find_owning_skill(id) if backend else None

    def find_skill(self, name: str, include_user: bool = True) -> ResolvedSkill | None:
        """Return the skill `name` or `name/index` of the highest layer that has either, without reading a file."""
        backends = [backend for backend in self._backends if include_user or backend.layer.kind != "user"]
        backend_and_id = _find_backend_and_id(backends, name)
        return self._get_skill(*backend_and_id) if backend_and_id else None

    def load_skill(self, backend: SkillBackend, id: str) -> ResolvedSkill:
        """Return the skill `id` of `backend`, with SKILL.md parsed and every file hashed."""
        file = backend.id_index.files_by_id[id]
        for _ in range(_MAX_LOAD_ATTEMPTS):
            skill = self._get_skill(backend, id)
            try:
                skill.contents.load_fingerprint()
                return skill
            except SkillChangedError:
                self._changed_ids.add(id)
                self._scan_skill(backend, file)
        scan_error = make_scan_error("a file", "changed or could not be opened on every read attempt")
        self._contents_by_key[backend, file] = SkillContents(
            scan_error=scan_error, signatures={file.path: UNKNOWN_SIGNATURE}
        )
        return self._get_skill(backend, id)

    def resolve_skills(self, names: Sequence[str], include_user: bool = False) -> SkillSet:
        """Return the skills of a profile whose `skills` key is `names`. See `Snapshot.resolve_skills`."""
        cache_key = (tuple(names), include_user)
        if cache_key not in self._skill_sets:
            with self.share_git_processes():
                skill_set = self._select_listed_skills(names) if names else self._select_default_skills(include_user)
            if len(self._skill_sets) >= _MAX_CACHED_SKILL_SETS:
                self._skill_sets.clear()
            self._skill_sets[cache_key] = skill_set
        return self._skill_sets[cache_key]

    @contextmanager
    def share_git_processes(self) -> Iterator[ExitStack]:
        """Let all scans inside the block share their git processes."""
        if self._exit_stack:
            yield self._exit_stack
            return
        with ExitStack() as self._exit_stack:
            try:
                yield self._exit_stack
            finally:
                self._exit_stack = None

    def _select_listed_skills(self, names: Sequence[str]) -> SkillSet:
        skills_by_id = {}
        unknown_names = []
        for name in names:
            backend_and_id = _find_backend_and_id(self._backends, name)
            if backend_and_id:
                skills_by_id[backend_and_id[1]] = self.load_skill(*backend_and_id)
            else:
                unknown_names.append(name)
        skills = sorted(skills_by_id.values(), key=lambda skill: skill.name)
        usable_skills = [skill for skill in skills if not skill.error]
        return SkillSet(usable_skills, [skill for skill in skills if skill.error], unknown_names)

    def _select_default_skills(self, include_user: bool) -> SkillSet:
        excluded_kinds = ("source",) if include_user else _OPT_IN_LAYER_KINDS
        backends = [backend for backend in self._backends if backend.layer.kind not in excluded_kinds]
        names: set[str] = set()
        for backend in backends:
            names.update(get_skill_name(id) for id in backend.get_ids() if not backend.find_owning_skill(id))
        skills = []
        for name in sorted(names):
            backend_and_id = _find_backend_and_id(backends, name)
            if backend_and_id and not backend_and_id[0].find_owning_skill(backend_and_id[1]):
                skills.append(self.load_skill(*backend_and_id))
        return SkillSet([skill for skill in skills if not skill.error])

    def _get_skill(self, backend: SkillBackend, id: str) -> ResolvedSkill:
        file = backend.id_index.files_by_id[id]
        served_file = self._index.find_file(id) if backend.layer.source else file
        if isinstance(served_file, PlaceholderFile) and isinstance(served_file.document, ParseError):
            # The skill comes from a pinned git repository, and the skill's file is missing or has an id conflict.
            # Report that error instead of scanning.
            contents = SkillContents(scan_error=served_file.document)
        else:
            contents = self._contents_by_key.get((backend, file)) or self._scan_skill(backend, file)
        return ResolvedSkill(id, file.layer.kind, file.path, file.display_path, contents)

    def _scan_skill(self, backend: SkillBackend, file: CachedFile) -> SkillContents:
        previous_contents = self._contents_by_key.get((backend, file))
        with self.share_git_processes() as exit_stack:
            contents = backend.check_locked_files(file, backend.scan_skill(file, previous_contents, exit_stack))
        self._contents_by_key[backend, file] = contents
        self._monitor = None
        return contents

    def find_stale_skills(self) -> list[SkillKey]:
        """Return the scanned skills that may have changed. This needs no lock, because the result is only a hint."""
        return [skill_key for skill_key, contents in list(self._contents_by_key.items()) if not contents.is_current()]

    def mark_stale(self, skill_keys: Iterable[SkillKey]) -> None:
        """Mark the skills `skill_keys` to be scanned again by the next `refresh`."""
        self._stale_keys.update(skill_keys)

    def refresh(self, has_changed_ids: bool) -> set[str]:
        """Scan the stale skills again, and return the ids of those that have changed.

        `has_changed_ids` means that a Markdown file was added, changed or removed. That file may be part of any skill.
        """
        if has_changed_ids:
            self._monitor = None
            self._skill_sets.clear()
            for backend, file in list(self._contents_by_key):
                if backend not in self._backends or not backend.id_index.get_file_ids(file):
                    del self._contents_by_key[backend, file]
            self.mark_stale(self.find_stale_skills())
        for backend, file in list(self._stale_keys):
            if (backend, file) in self._contents_by_key:
                self._refresh_skill(backend, file)
            self._stale_keys.remove((backend, file))
        changed_ids = self._changed_ids
        self._changed_ids = set()
        return changed_ids

    def _refresh_skill(self, backend: SkillBackend, file: CachedFile) -> None:
        old_fingerprint = self._contents_by_key[backend, file].fingerprint
        id = SKILLS.derive_id(file.relative_path)
        # A cached `SkillSet` may refer to inodes that have been replaced, even if the content is equal.
        self._skill_sets.clear()
        self._scan_skill(backend, file)
        if not old_fingerprint or old_fingerprint != self.load_skill(backend, id).contents.fingerprint:
            self._changed_ids.add(id)

    def is_current(self) -> bool:
        """Return True if no skill can have changed since the last `with monitor_changes()` block."""
        return self._monitor is not None and self._monitor.is_unchanged()

    @contextmanager
    def monitor_changes(self) -> Iterator[None]:
        """Wrap a refresh of all skills. A `ChangeMonitor` starts first, so no change during the refresh is missed."""
        paths = self._list_monitored_paths()
        monitor = ChangeMonitor(*paths)
        yield
        if self._list_monitored_paths() == paths:
            self._monitor = monitor

    def _list_monitored_paths(self) -> tuple[list[str], list[str], list[str]]:
        """Return the roots, the directories and the files for a `ChangeMonitor`."""
        roots = []
        directories: set[str] = set()
        for backend in self._backends:
            if not isinstance(backend, FilesystemBackend) or not backend.layer.writable:
                continue
            roots += backend.list_root_paths()
            if backend.root.child_names:
                directories.update(directory.path for directory in backend.directories.values())
        files: set[str] = set()
        for (_, file), contents in self._contents_by_key.items():
            if isinstance(file, DiskFile):
                directories.update(contents.directories)
                files.update(contents.signatures)
                if not contents.directories and os.path.islink(file.path):
                    # A single-file skill may be a symlink to any directory, so check it with `stat`.
                    roots.append(file.path)
        return roots, sorted(directories), sorted(files - directories)


def _find_backend_and_id(backends: Sequence[SkillBackend], name: str) -> tuple[SkillBackend, str] | None:
    """Return the first of `backends` that has the id `name` or `name/index`, and that id."""
    for backend in backends:
        for id in (name, f"{name}/index"):
            if backend.find_file(id):
                return backend, id
    return None
