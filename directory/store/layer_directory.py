"""A read-only view of one directory of a layer (a root of profiles), for callers that report on individual files."""

from collections.abc import Mapping, Sequence

from directory.backends.cached_file import CachedFile
from directory.backends.file_tree import FileTree


class LayerDirectory:
    """One layer's directory of one kind, such as the project's `agents/`. It is valid while its `Snapshot` is open."""

    def __init__(self, backend: FileTree[CachedFile]) -> None:
        self._backend = backend
        self.kind = backend.kind
        self.layer = backend.layer
        self.path = backend.root.path

    @property
    def files_by_id(self) -> Mapping[str, CachedFile]:
        """The layer's file for each id, even if a file in a layer of higher precedence overrides it."""
        return self._backend.id_index.files_by_id

    @property
    def conflicts(self) -> Mapping[str, Sequence[CachedFile]]:
        """The files whose paths map to the same id, by that id."""
        return self._backend.id_index.conflicts

    @property
    def unreadable_directories(self) -> Mapping[str, str]:
        """The reason why each subdirectory cannot be read, by relative path."""
        return self._backend.unreadable_directories

    def describe_unreadable_directory(self) -> tuple[str, str]:
        """Return the display name of the first of `unreadable_directories`, and the reason why it is unreadable."""
        return self._backend.describe_unreadable_directory()

    def list_files(self) -> list[CachedFile]:
        """Return all files, including those that have no id."""
        return list(self._backend.files.values())

    def get_file_ids(self, file: CachedFile) -> list[str]:
        """Return the ids that `file` has in this layer."""
        return self._backend.id_index.get_file_ids(file)

    def find_successor(self, file: CachedFile) -> CachedFile | None:
        """Return the conflicting file that would get the id of `file` if `file` were removed."""
        return self._backend.id_index.find_successor(file)

    def find_owning_skill(self, id: str) -> str | None:
        """Return the id of the skill of which this directory's file `id` is a part, or None if there is none."""
        return self._backend.find_owning_skill(id)

    def list_problems(self) -> list[tuple[str, str]]:
        """Return a sorted (path, reason) pair for each skipped path and each file that has no id."""
        return self._backend.list_problems()

    def list_linked_directories(self) -> list[str]:
        """Return the paths of the subdirectories that are symlinks."""
        return [directory.path for directory in self._backend.directories.values() if directory.link_target]
