"""Files that exist only in memory: an editor's unsaved buffers, earlier versions of files, and placeholders."""

from collections.abc import Mapping, Sequence, Set

from directory.backends.cached_file import CachedFile, FileContent, make_unreadable_content, parse_content
from directory.backends.layers import Layer
from directory.backends.protocol import FileBackend
from directory.backends.resource_kinds import ResourceKind


class MemoryFile(CachedFile):
    """The file that would exist if `data` were saved at the time `modified`.

    Its location is `relative_path` in `layer` (a root directory of profiles).
    """

    __slots__ = ("_data", "_modified_time")

    def __init__(self, kind: ResourceKind, layer: Layer, relative_path: str, data: bytes, modified: float) -> None:
        path = str(layer.get_directory(kind) / relative_path)
        super().__init__(kind, layer, kind.directory_name, relative_path, path)
        self._data = data
        self._modified_time = modified

    def _read_bytes(self) -> bytes:
        return self._data

    def _read_content(self) -> FileContent:
        return parse_content(self.kind, self._data, self._modified_time)


class PlaceholderFile(CachedFile):
    """An invalid file that replaces `original_file`. Its parse error has the diagnostic id `rule_id` and `message`.

    A placeholder is used when an id's file is ambiguous, missing or unreadable, so that lookups do not return a file of
    lower precedence with the same id.
    """

    __slots__ = ("_error_content", "_original_file")

    def __init__(self, original_file: CachedFile, rule_id: str, message: str) -> None:
        super().__init__(
            original_file.kind,
            original_file.layer,
            original_file.directory_name,
            original_file.relative_path,
            original_file.path,
        )
        self._original_file = original_file
        self._error_content = make_unreadable_content(rule_id, message)

    def is_current(self) -> bool:
        """Return False, so that every read checks whether the error still applies."""
        return False

    def _read_bytes(self) -> bytes:
        return self._original_file.read()

    def _read_content(self) -> FileContent:
        return self._error_content


class MemoryBackend:
    """The files of `base_backend` as they would be after saving `unsaved_files`.

    `unsaved_files` maps ids to files. A value of None deletes its id.
    """

    def __init__(self, base_backend: FileBackend, unsaved_files: Mapping[str, CachedFile | None]) -> None:
        self._base_backend = base_backend
        self._unsaved_files = unsaved_files

    @property
    def layer(self) -> Layer:
        return self._base_backend.layer

    @property
    def unreadable_directories(self) -> Mapping[str, str]:
        return self._base_backend.unreadable_directories

    def find_file(self, id: str) -> CachedFile | None:
        if id in self._unsaved_files:
            return self._unsaved_files[id]
        return self._base_backend.find_file(id)

    def get_ids(self) -> Set[str]:
        deleted_ids = {id for id, file in self._unsaved_files.items() if file is None}
        return {*self._base_backend.get_ids(), *self._unsaved_files} - deleted_ids

    def get_conflicting_files(self, id: str) -> Sequence[CachedFile]:
        if id in self._unsaved_files:
            return ()
        return self._base_backend.get_conflicting_files(id)

    def describe_unreadable_directory(self) -> tuple[str, str]:
        return self._base_backend.describe_unreadable_directory()
