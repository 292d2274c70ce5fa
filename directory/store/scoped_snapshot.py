"""A `Snapshot` that lists only some files, so that lint rules which iterate over all files check only that subset."""

from collections.abc import Mapping, Sequence

from directory.backends.cached_file import CachedFile
from directory.backends.file_tree import FileTree
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, RESOURCE_KINDS, ResourceKind
from directory.store.layer_directory import LayerDirectory
from directory.store.snapshot import Snapshot
from directory.store.store_state import StoreState


class _ScopedDirectory(LayerDirectory):
    """A `LayerDirectory` that lists only those of `files` that belong to `backend`."""

    def __init__(self, backend: FileTree[CachedFile], files: list[CachedFile]) -> None:
        super().__init__(backend)
        self._files = [file for file in files if backend.files.get(file.relative_path) is file]

    @property
    def files_by_id(self) -> Mapping[str, CachedFile]:
        return {id: file for file in self._files for id in self.get_file_ids(file)}

    @property
    def conflicts(self) -> Mapping[str, Sequence[CachedFile]]:
        conflicts = super().conflicts
        return {id: conflicts[id] for id in self.files_by_id if id in conflicts}

    def list_files(self) -> list[CachedFile]:
        return self._files

    def list_problems(self) -> list[tuple[str, str]]:
        if not self._backend.id_index.files_without_id.intersection(self._files):
            return []
        return super().list_problems()


class ScopedSnapshot(Snapshot):
    """Lists `files`, their ids and `profile_ids`. A lookup by id still finds any file of `state`."""

    def __init__(self, state: StoreState, files: list[CachedFile], profile_ids: list[str]) -> None:
        super().__init__(state)
        self._files = files
        self._profile_ids = profile_ids

    def get_ids(self, kind: ResourceKind) -> set[str]:
        ids = {kind.derive_id(file.relative_path) for file in self._files if file.kind is kind}
        return ids.union(self._profile_ids) if kind is AGENTS else ids

    def list_files(self) -> list[CachedFile]:
        return self._files

    def list_directories(self, *kinds: ResourceKind) -> list[LayerDirectory]:
        backends = [backend for kind in kinds or RESOURCE_KINDS for backend in self._state.backends[kind]]
        return [_ScopedDirectory(backend, self._files) for backend in backends]

    def get_directory(self, kind: ResourceKind, layer: Layer) -> LayerDirectory:
        return next(LayerDirectory(backend) for backend in self._state.backends[kind] if backend.layer is layer)
