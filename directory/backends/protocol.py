"""The interface through which a `Store` looks up files."""

from collections.abc import Mapping, Sequence, Set
from typing import Protocol

from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer


class FileBackend(Protocol):
    """The files of one kind (such as profiles or skills) in one layer (a root directory of profiles), by id.

    `FilesystemBackend` reads a directory on the disk, `CommitBackend` reads a git commit, and `MemoryBackend` reads
    unsaved editor buffers.
    """

    @property
    def layer(self) -> Layer: ...

    @property
    def unreadable_directories(self) -> Mapping[str, str]:
        """The reason why each subdirectory cannot be read, by relative path. Such a directory may contain any id."""

    def find_file(self, id: str) -> CachedFile | None:
        """Return the file that has `id`."""

    def get_ids(self) -> Set[str]:
        """Return the ids of all files."""

    def get_conflicting_files(self, id: str) -> Sequence[CachedFile]:
        """Return the files whose paths map to `id`, if there are several."""

    def describe_unreadable_directory(self) -> tuple[str, str]:
        """Return the display name of the first of `unreadable_directories`, and the reason why it is unreadable."""
