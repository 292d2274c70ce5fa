"""A file of a layer (one root directory of profiles), and its parsed content, which is loaded on first use."""

import hashlib
import os
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, NamedTuple

from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.errors import InvalidFileError, LimitError
from directory.filesystem.paths import format_path
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file
from directory.profile.parser import Document

MAX_EDITABLE_FILE_BYTES = 2 * 1024 * 1024
"""The maximum number of bytes read from a file.

This exceeds the size limit for a valid profile, so that an oversized profile can still be edited.
"""

NOT_A_FILE_RULE = "not-a-file"
"""The diagnostic rule id for a dangling symlink, a symlink that leaves the repository, or a special file."""

_MAX_TIMESTAMP_SECONDS = 2**37


class FileContent(NamedTuple):
    """The result of reading and parsing a file. `revision` (a content hash) is empty if the read failed."""

    revision: str
    size: int
    modified: float
    """The file's modification time, as a Unix time."""
    document: Document | ParseError

    @property
    def values(self) -> dict[str, Any]:
        """The frontmatter values, or an empty dict if the file is invalid."""
        return self.document.values if isinstance(self.document, Document) else {}


def compute_revision(data: bytes) -> str:
    """Return the revision (a truncated SHA-256) of a file that contains `data`."""
    return hashlib.sha256(data).hexdigest()[:16]


def format_timestamp(seconds: float) -> str:
    """Return the Unix time `seconds` in ISO 8601, in UTC, clamped to a range that `datetime` supports."""
    timestamp = datetime.fromtimestamp(min(max(seconds, 0), _MAX_TIMESTAMP_SECONDS), UTC)
    return timestamp.isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"


def parse_content(kind: ResourceKind, data: bytes, modified_time: float = 0) -> FileContent:
    """Parse `data` as a file of `kind`. A `ParseError` is returned as the document, not raised."""
    document: Document | ParseError
    try:
        document = kind.parse(decode_file(data))
    except ParseError as error:
        # Copy the error to drop its traceback, whose frames would keep the text in memory.
        document = ParseError(error.rule, error.message, error.line)
    return FileContent(compute_revision(data), len(data), modified_time, document)


def make_unreadable_content(rule_id: str, message: str) -> FileContent:
    """Return the content of a file that cannot be read, with the diagnostic rule id `rule_id` and `message`."""
    return FileContent("", 0, 0, ParseError(rule_id, message))


class CachedFile(ABC):
    """A file of a layer. A subclass reads the bytes from the disk, a git commit or memory."""

    __slots__ = ("_content", "directory_name", "kind", "layer", "may_be_link", "path", "relative_path")

    def __init__(self, kind: ResourceKind, layer: Layer, directory_name: str, relative_path: str, path: str) -> None:
        self.kind = kind
        self.layer = layer
        self.directory_name = directory_name
        self.relative_path = relative_path
        self.path = path
        self.may_be_link = True
        """Whether `path` may be a symlink. It is True until a read shows otherwise."""
        self._content: FileContent | None = None

    @property
    def display_path(self) -> str:
        """The path to display in messages, which is the same on every machine."""
        return format_path(f"{self.directory_name}/{self.relative_path}")

    @property
    def link(self) -> str | None:
        """The target of `path`, if it is a symlink."""
        return os.readlink(self.path) if os.path.islink(self.path) else None

    @property
    def is_loaded(self) -> bool:
        return self._content is not None

    @property
    def content(self) -> FileContent:
        return self._content or self.load()

    @property
    def document(self) -> Document | ParseError:
        return (self._content or self.load()).document

    @property
    def values(self) -> dict[str, Any]:
        return self.content.values

    def load(self) -> FileContent:
        """Return the content, reading the file unless it is cached."""
        if self._content is None:
            self._content = self._read_content()
        return self._content

    def is_current(self) -> bool:
        """Return True if the content is cached and up to date."""
        return self.is_loaded

    def set_content(self, content: FileContent) -> None:
        """Cache `content`, which the caller has just written or read."""
        self._content = content

    def read(self) -> bytes:
        """Return the file's current bytes, bypassing the cache."""
        try:
            data = self._read_bytes()
        except ParseError as error:
            raise InvalidFileError(f"{self.display_path}: {error}.", hint="repair the file on the disk.") from None
        if len(data) > MAX_EDITABLE_FILE_BYTES:
            raise LimitError(
                f"{self.display_path} is over 2 MiB, too large to open.", hint="shorten the file on the disk."
            )
        return data

    @abstractmethod
    def _read_bytes(self) -> bytes:
        """Return at most `MAX_EDITABLE_FILE_BYTES + 1` bytes, or raise `ParseError` if the file cannot be read."""

    @abstractmethod
    def _read_content(self) -> FileContent:
        """Read and parse the file."""
