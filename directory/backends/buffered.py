"""A directory on the disk, in which a text editor's unsaved buffers replace their files."""

import os
from collections.abc import Iterable

from directory.backends.cached_file import CachedFile, FileContent, parse_content
from directory.backends.disk_file import DiskFile
from directory.backends.file_tree import DirectoryNode, TreeLocation
from directory.backends.filesystem import FilesystemBackend


class BufferFile(DiskFile):
    """An unsaved editor buffer. Its bytes are `data`, regardless of the file on the disk at its path."""

    __slots__ = ("data",)
    data: bytes

    def is_current(self) -> bool:
        return True

    def _read_bytes(self) -> bytes:
        return self.data

    def _read_content(self) -> FileContent:
        return self._content or parse_content(self.kind, self.data)


class BufferOverlayBackend(FilesystemBackend):
    """A `FilesystemBackend` on which a text editor's unsaved buffers are overlaid.

    `MemoryBackend` identifies buffers by id, but this class identifies them by path. A buffer therefore gets its id by
    the same rules as a saved file.
    """

    def __init__(self, location: TreeLocation) -> None:
        super().__init__(location)
        self.updated_ids: set[str] = set()
        """The ids that may have changed since the caller last cleared this set."""
        self._disk_files_by_buffer_path: dict[str, DiskFile | None] = {}
        """The disk file that each buffer replaces, by relative path. The value is None if no file exists there."""

    def is_indexed_path(self, relative_path: str) -> bool:
        """Return True if a file at `relative_path` would be in this tree."""
        *directory_names, file_name = relative_path.split("/")
        if not self.kind.has_suffix(file_name) or any(part.startswith(".") for part in (*directory_names, file_name)):
            return False
        directory = self.root
        for directory_name in directory_names:
            directory = DirectoryNode("", f"{directory.prefix}{directory_name}/", directory)
        # In `.agents/skills`, a subdirectory that is absent from `directories` may be a copy that `directory export`
        # wrote. Such copies are not loaded as skills.
        if self._has_only_skill_directories and directory.prefix not in self.directories:
            return False
        return self._includes_file(directory, file_name)

    def set_buffer(self, relative_path: str, data: bytes | None) -> None:
        """Use `data` as the content of `relative_path`. If `data` is None, use the file on the disk again."""
        if data is None:
            if relative_path in self._disk_files_by_buffer_path:
                self._replace_file(relative_path, self._disk_files_by_buffer_path.pop(relative_path))
        else:
            self._disk_files_by_buffer_path.setdefault(relative_path, self.files.get(relative_path))
            buffer_file = BufferFile(
                self.kind, self.layer, self._display_directory, relative_path, self._get_absolute_path(relative_path)
            )
            buffer_file.data = data
            self._replace_file(relative_path, buffer_file)
        self.refresh()

    def refresh(self, directories: Iterable[DirectoryNode] = (), files: Iterable[CachedFile] = ()) -> None:
        try:
            super().refresh(directories, [file for file in files if not isinstance(file, BufferFile)])
        finally:
            self.updated_ids |= self.id_index.changed_ids

    def _get_absolute_path(self, relative_path: str) -> str:
        return os.path.join(self.root.path, *relative_path.split("/"))

    def _replace_file(self, relative_path: str, file: DiskFile | None) -> None:
        previous_file = self.files.pop(relative_path, None)
        if previous_file:
            self.id_index.remove_file(previous_file)
            self.id_index.resolve_conflicts()
        if file:
            self.files[relative_path] = file
            self.id_index.add_file(file)

    def _add_file(self, directory: DirectoryNode, name: str) -> None:
        relative_path = directory.prefix + name
        if relative_path not in self._disk_files_by_buffer_path:
            super()._add_file(directory, name)
            return
        directory.child_names.add(name)
        self._disk_files_by_buffer_path[relative_path] = DiskFile(
            self.kind, self.layer, self._display_directory, relative_path, self._get_absolute_path(relative_path)
        )

    def _remove_child(self, directory: DirectoryNode, name: str) -> None:
        relative_path = directory.prefix + name
        if relative_path not in self._disk_files_by_buffer_path:
            super()._remove_child(directory, name)
            return
        directory.child_names.discard(name)
        self._disk_files_by_buffer_path[relative_path] = None
