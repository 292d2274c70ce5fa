"""A resolved profile, with what is needed to check by `stat` that it is still current."""

import os
from collections.abc import Sequence
from typing import Any

from directory.backends.cached_file import CachedFile
from directory.backends.disk_file import DiskFile
from directory.backends.file_tree import DirectoryNode
from directory.backends.filesystem import FilesystemBackend
from directory.filesystem.check_batch import CheckBatch
from directory.filesystem.stat_signature import get_stat_signature
from directory.profile.resolver import ResolvedProfile
from directory.store.layered_index import IndexEntry

_MAX_SUBDIRECTORIES_PER_READ = 32


class CachedProfile:
    """One version of a profile.

    Every change to the profile creates a new instance, so callers can store derived values in `cache` and never need to
    invalidate them.
    """

    __slots__ = ("_backends", "_dependency_paths", "_signature_hash", "cache", "entry", "is_shadowable", "resolved")

    def __init__(self, entry: IndexEntry, resolved: ResolvedProfile | None) -> None:
        self.entry = entry
        self.resolved = resolved
        self.cache: dict[str, Any] = {}
        self.is_shadowable = True
        """Whether a new file could shadow one of the profile's files: have the same id and higher precedence."""
        self._backends: tuple[FilesystemBackend, ...] = ()
        self._dependency_paths: tuple[str, ...] = ()
        self._signature_hash: int | None = None

    @property
    def has_recorded_dependencies(self) -> bool:
        """Whether `set_dependencies` has been called."""
        return self._signature_hash is not None

    def set_dependencies(self, backends: Sequence[FilesystemBackend], files: Sequence[CachedFile]) -> None:
        """Record the profile's `files`, and the `backends` in which a new file could shadow one of `files`."""
        dependencies: list[DiskFile | DirectoryNode] = [file for file in files if isinstance(file, DiskFile)]
        self.is_shadowable = any(map(is_shadowable, files))
        if self.is_shadowable:
            self._backends = tuple(backends)
            for backend in backends:
                dependencies += list_checked_subdirectories(backend)
        else:
            self._backends = tuple(backend for backend in backends if backend.layer.kind == "project")
        self._dependency_paths = tuple(dependency.path for dependency in dependencies)
        # Store one hash of all signatures. Comparing the signatures one by one would touch many scattered objects in
        # memory, which takes as long as the `stat` calls themselves.
        self._signature_hash = hash(tuple(dependency.signature for dependency in dependencies))

    def is_current(self, check_batch: CheckBatch) -> bool:
        """Return True if `stat` shows that no dependency has changed."""
        for backend in self._backends:
            if not check_batch.run_check(backend.is_root_current, self.is_shadowable):
                return False
        try:
            return hash(tuple(map(get_stat_signature, map(os.stat, self._dependency_paths)))) == self._signature_hash
        except OSError:
            return False


def is_shadowable(file: CachedFile) -> bool:
    """Return True unless `file` has the highest precedence, by being directly in one of the project's directories."""
    return file.layer.kind != "project" or "/" in file.relative_path


def list_checked_subdirectories(backend: FilesystemBackend) -> list[DirectoryNode]:
    """Return the subdirectories of `backend` that each read checks for a new file that shadows a cached one.

    Return an empty list if there are more than `_MAX_SUBDIRECTORIES_PER_READ`.
    """
    if len(backend.directories) - 1 > _MAX_SUBDIRECTORIES_PER_READ:
        return []
    return [directory for directory in backend.directories.values() if directory.parent]
