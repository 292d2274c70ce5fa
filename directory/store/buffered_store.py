"""The `Store` of a language server: the working tree with a text editor's unsaved buffers applied."""

import os
from collections.abc import Iterator

from directory.backends.buffered import BufferOverlayBackend
from directory.backends.cached_file import CachedFile
from directory.backends.disk_file import find_stale_files
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, STORED_KINDS, ResourceKind
from directory.store.change_detection import StalePaths
from directory.store.scoped_snapshot import ScopedSnapshot
from directory.store.snapshot import Snapshot
from directory.store.store import Store

ResourceKey = tuple[ResourceKind, str]
"""A kind of file (profile, prompt, skill or eval file), and the id of one file of that kind."""

_STAT_BATCH_SIZE = 250


class BufferedStore(Store):
    """A single-threaded store that never writes. It checks the disk only when a `refresh_*` method is called."""

    def __init__(self, layers: list[Layer]) -> None:
        super().__init__(layers, BufferOverlayBackend)
        self._previous_backends: list[BufferOverlayBackend] = []

    @property
    def snapshot(self) -> Snapshot:
        """The current state. Its dependency graph has only the profiles that were passed to `update_dependencies`."""
        return self._snapshot

    def create_scoped_snapshot(self, files: list[CachedFile], profile_ids: list[str]) -> Snapshot:
        """Return a snapshot that lists only `files` and `profile_ids`, but can look up any id."""
        return ScopedSnapshot(self._state, files, profile_ids)

    def is_indexed_path(self, path: str) -> bool:
        """Return True if this store reads the file at `path`, or would read such a file once it is saved."""
        return self._locate_path(path) is not None

    def find_file_at(self, path: str) -> CachedFile | None:
        """Return the file or the buffer at `path`."""
        location = self._locate_path(path)
        if location is None:
            return None
        backend, relative_path = location
        return backend.files.get(relative_path)

    def set_buffer(self, path: str, data: bytes | None) -> CachedFile | None:
        """Use `data` as the content of `path`. If `data` is None, use the file on the disk again.

        Return the buffer or disk file that lookups of `path` now find, or None if there is neither.
        """
        location = self._locate_path(path)
        if location is None:
            return None
        backend, relative_path = location
        backend.set_buffer(relative_path, data)
        file = backend.files.get(relative_path)
        self._detector.refresh_paths({backend: StalePaths(files=[file] if file else [])})
        return backend.files.get(relative_path)

    def refresh_directories(self) -> None:
        """Detect the files that were created or deleted on the disk, and a change to `agent-directory.lock`."""
        self._detector.refresh_sources()
        self._detector.refresh_directories(STORED_KINDS)

    def refresh_files(self) -> Iterator[None]:
        """Detect the loaded files that changed on the disk. Yield after each batch, so that the caller can pause."""
        for backend in self._list_backends():
            files = list(backend.files.values())
            for start in range(0, len(files), _STAT_BATCH_SIZE):
                loaded_files = [file for file in files[start : start + _STAT_BATCH_SIZE] if file.is_loaded]
                for file in find_stale_files(loaded_files):
                    self._detector.refresh_paths({backend: StalePaths(files=[file])})
                    yield
                yield
        self._state.skills.mark_stale(self._state.skills.find_stale_skills())
        self._detector.refresh_paths({})

    def take_changed_keys(self) -> list[ResourceKey]:
        """Return the ids whose files may have changed since the last call."""
        backends = self._list_backends()
        keys: list[ResourceKey] = []
        for backend in self._previous_backends:
            # If a change to `agent-directory.lock` has removed `backend` from the store, report all of its ids.
            if backend not in backends:
                keys += [(backend.kind, id) for id in backend.get_ids()]
        self._previous_backends = backends
        for backend in backends:
            keys += [(backend.kind, id) for id in backend.updated_ids]
            backend.updated_ids = set()
        return keys

    def update_dependencies(self, id: str) -> None:
        """Record the `extends` and `include` references of the profile `id` in the dependency graph."""
        self._state.dependency_graph.update_profile(id, self._snapshot.list_defining_files(AGENTS, id))

    def _list_backends(self) -> list[BufferOverlayBackend]:
        backends = self._state.list_disk_backends(STORED_KINDS)
        return [backend for backend in backends if isinstance(backend, BufferOverlayBackend)]

    def _locate_path(self, path: str) -> tuple[BufferOverlayBackend, str] | None:
        """Return the backend that reads `path`, and `path` relative to that backend's root.

        Real paths are compared too, because a text editor may have resolved the symlinks in `path`.
        """
        real_path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        for backend in self._list_backends():
            if not backend.kind.has_suffix(path):
                continue
            for candidate_path, root_path in (
                (path, backend.root.path),
                (real_path, os.path.realpath(backend.root.path)),
            ):
                relative_path = candidate_path.removeprefix(root_path + os.sep).replace(os.sep, "/")
                if candidate_path.startswith(root_path + os.sep) and backend.is_indexed_path(relative_path):
                    return backend, relative_path
        return None
