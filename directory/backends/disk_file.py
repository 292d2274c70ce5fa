"""A file on the disk, which is read again when its stat signature (inode, size and timestamps) changes."""

import io
import os
import stat
import time
from collections.abc import Iterable

from directory.backends.cached_file import (
    MAX_EDITABLE_FILE_BYTES,
    NOT_A_FILE_RULE,
    CachedFile,
    FileContent,
    compute_revision,
    make_unreadable_content,
    parse_content,
)
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.bounded_read import read_bounded
from directory.filesystem.containment import ALLOW_LINK_HINT, ESCAPING_LINK_DESCRIPTION
from directory.filesystem.errors import TransientError, get_file_mode, raise_if_transient
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    UNKNOWN_SIGNATURE,
    StatSignature,
    get_age_seconds,
    get_stable_stat_signature,
    get_stat_signature,
    read_stat_signature,
)
from directory.profile.errors import ParseError
from directory.profile.parser import Document

OUTSIDE_BOUNDARY_MESSAGE = f"this path is reached through {ESCAPING_LINK_DESCRIPTION}; to follow it, {ALLOW_LINK_HINT}"

# How long a file must stay unmodified before its content is accepted. A file that is empty or does not parse may be
# half-written, and gets `_INVALID_FILE_DEBOUNCE_SECONDS`.
_VALID_FILE_DEBOUNCE_SECONDS = 0.003
_INVALID_FILE_DEBOUNCE_SECONDS = 0.1
_STABILIZE_TIMEOUT_SECONDS = 0.25


class DiskFile(CachedFile):
    """A file of a `FilesystemBackend`."""

    __slots__ = ("signature",)

    def __init__(self, kind: ResourceKind, layer: Layer, directory_name: str, relative_path: str, path: str) -> None:
        super().__init__(kind, layer, directory_name, relative_path, path)
        self.signature: StatSignature = UNKNOWN_SIGNATURE

    def is_current(self) -> bool:
        return self._content is not None and read_stat_signature(self.path) == self.signature

    def set_content(self, content: FileContent) -> None:
        super().set_content(content)
        self.signature = UNKNOWN_SIGNATURE

    def reload(self) -> bool:
        """Read the file again. Return True if its content, modification time or read error changed."""
        old_content = self._content
        new_content = self._content = self._read_content()
        if (
            old_content is None
            or old_content.revision != new_content.revision
            or old_content.modified != new_content.modified
        ):
            return True
        return not old_content.revision and str(old_content.document) != str(new_content.document)

    def _read_bytes(self) -> bytes:
        data, _, _ = self._read_with_stat()
        return data

    def _read_content(self) -> FileContent:
        """Read the file once it has stopped changing, because an editor that saves in place exposes partial text."""
        cached_content = self._content
        start_time = time.monotonic()
        while True:
            try:
                data, stat_result, self.signature = self._read_with_stat()
            except TransientError:
                self.signature = UNKNOWN_SIGNATURE
                raise
            except ParseError as error:
                # The cause of `error` can disappear without a change to the file's signature, for example when a
                # symlink is repaired. Store `UNKNOWN_SIGNATURE`, so that the next check reads the file again.
                is_absent = error.rule == NOT_A_FILE_RULE and read_stat_signature(self.path) == ABSENT_SIGNATURE
                self.signature = ABSENT_SIGNATURE if is_absent else UNKNOWN_SIGNATURE
                return make_unreadable_content(error.rule, error.message)
            if cached_content and cached_content.revision == compute_revision(data):
                return cached_content._replace(modified=stat_result.st_mtime)

            content = parse_content(self.kind, data, stat_result.st_mtime)
            is_valid = bool(data) and isinstance(content.document, Document)
            elapsed_seconds = time.monotonic() - start_time
            if cached_content and not data and cached_content.modified == stat_result.st_mtime:
                # ext4 truncates a file before it updates the timestamps, so the timestamps may predate this write.
                idle_seconds = elapsed_seconds
            else:
                idle_seconds = get_age_seconds(stat_result)
            debounce_seconds = _VALID_FILE_DEBOUNCE_SECONDS if is_valid else _INVALID_FILE_DEBOUNCE_SECONDS
            remaining_seconds = debounce_seconds - idle_seconds
            if remaining_seconds > 0 and (not is_valid or elapsed_seconds < _INVALID_FILE_DEBOUNCE_SECONDS):
                time.sleep(min(remaining_seconds, _VALID_FILE_DEBOUNCE_SECONDS))

            is_unchanged = len(data) > MAX_EDITABLE_FILE_BYTES or read_stat_signature(self.path) == get_stat_signature(
                stat_result
            )
            is_stable = is_unchanged and (is_valid or remaining_seconds <= 0)
            if is_stable or elapsed_seconds > _STABILIZE_TIMEOUT_SECONDS:
                return content

    def _read_with_stat(self) -> tuple[bytes, os.stat_result, StatSignature]:
        try:
            stat_result = os.lstat(self.path)
            self.may_be_link = stat.S_ISLNK(stat_result.st_mode)
            self._require_contained(stat_result)
            if self.may_be_link:
                if not get_file_mode(self.path) or not self.kind.has_suffix(os.path.realpath(self.path)):
                    raise ParseError(
                        NOT_A_FILE_RULE, f"the target of this symlink is not a {self.kind.suffixes[0]} file"
                    )
                stat_result = os.stat(self.path)
            if not stat.S_ISREG(stat_result.st_mode):
                raise ParseError(NOT_A_FILE_RULE, "this is not a regular file")
            signature = get_stable_stat_signature(stat_result)
            with open(self.path, "rb", io.DEFAULT_BUFFER_SIZE) as stream:
                # If the file was replaced between `_require_contained` and `open`, check the new file too.
                if not os.path.samestat(stat_result, os.fstat(stream.fileno())):
                    self._require_contained(os.lstat(self.path))
                return read_bounded(stream, MAX_EDITABLE_FILE_BYTES, stat_result.st_size), stat_result, signature
        except OSError as error:
            raise_if_transient(error)
            raise ParseError("unreadable", f"the file cannot be read: {error.strerror}") from None

    def _require_contained(self, lstat_result: os.stat_result) -> None:
        if not self.layer.get_boundary(self.kind).contains_file(self.path, lstat_result):
            raise ParseError(NOT_A_FILE_RULE, OUTSIDE_BOUNDARY_MESSAGE)


def find_stale_files(files: Iterable[DiskFile]) -> list[DiskFile]:
    """Return those of `files` that may have changed since they were read.

    This must be fast, because each periodic check for changes passes every loaded file.
    """
    stale_files = []
    for file in files:
        try:
            if get_stat_signature(os.stat(file.path)) != file.signature:
                stale_files.append(file)
        except OSError:
            stale_files.append(file)
    return stale_files
