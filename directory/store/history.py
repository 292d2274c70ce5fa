"""Reading history: every text that a write replaced, deleted or wrote.

A record is the file `history/<kind>/<id>/<nanoseconds>-<revision>.<category>` in the state directory of a layer (a root
directory of profiles). A revision is a hash of the text. A record contains one line of JSON metadata, then the text,
byte for byte. Version 2 of this format stores the text's original permissions in the JSON. Version 1 applied the
permissions to the record's file instead. It also had only the category `version`.
"""

import json
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from directory.backends.cached_file import MAX_EDITABLE_FILE_BYTES, compute_revision
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.errors import suppress_file_errors
from directory.filesystem.permissions import Permissions
from directory.store.state_directory import find_history_roots, list_names

MAX_RECORDS = 100
"""The maximum number of records of each category that are retained for one id."""

REPLACED = "version"
"""The category of a text that a write overwrote."""
DELETED = "deleted"
"""The category of a text that a write deleted."""
WRITTEN = "written"
"""The category of a file's newly written text, until another write replaces that text."""
PREDECESSOR = "predecessor"
"""The category that an id's `REPLACED` records get when another file is renamed to that id."""

_FORMAT_VERSION = 2
_MAX_RECORD_BYTES = 2 * MAX_EDITABLE_FILE_BYTES
_RECORD_NAME_PATTERN = re.compile(rf"([0-9]{{20}})-([0-9a-f]{{16}})\.({REPLACED}|{DELETED}|{WRITTEN}|{PREDECESSOR})")


class HistoryRecord(NamedTuple):
    """The location of one text in history."""

    nanoseconds: int
    revision: str
    category: str
    layer: Layer
    directory: Path

    @property
    def path(self) -> Path:
        return self.directory / f"{self.nanoseconds:020d}-{self.revision}.{self.category}"


class StoredText(NamedTuple):
    """The content of a history record: a file's bytes, and the metadata of the write operation `op`."""

    op: str
    relative_path: str
    data: bytes
    link: str | None
    """The file's target, if it was a symlink."""
    permissions: Permissions
    in_private_directory: bool
    """Whether an ancestor directory denied other users access to the file, regardless of the file's mode."""
    principal: str | None = None
    """The id of the authenticated person or program that performed `op`, or None for an unnamed caller."""

    def encode(self) -> bytes:
        """Return the bytes of a record's file."""
        metadata = {
            "format": _FORMAT_VERSION,
            "op": self.op,
            "path": self.relative_path,
            "mode": self.permissions.mode,
            "uid": self.permissions.uid,
            "gid": self.permissions.gid,
            "private": self.in_private_directory,
        }
        if self.permissions.acl:
            metadata["acl"] = self.permissions.acl.hex()
        if self.link:
            metadata["link"] = self.link
        if self.principal:
            metadata["principal"] = self.principal
        return json.dumps(metadata).encode() + b"\n" + self.data


def list_directory_records(layer: Layer, directory: Path) -> list[HistoryRecord]:
    """Return the records in one id's `directory`, newest first."""
    return parse_record_names(layer, directory, list_names(layer, directory))


def parse_record_names(layer: Layer, directory: Path, names: list[str]) -> list[HistoryRecord]:
    """Return the records among `names`, the listing of `directory`, newest first."""
    matches = map(_RECORD_NAME_PATTERN.fullmatch, sorted(names, reverse=True))
    return [HistoryRecord(int(match[1]), match[2], match[3], layer, directory) for match in matches if match]


def list_records(layers: Iterable[Layer], kind: ResourceKind, id: str) -> list[HistoryRecord]:
    """Return the records of `id` that this user can read, newest first."""
    records = []
    for layer in layers:
        for history_root in find_history_roots(layer):
            records += list_directory_records(layer, history_root / kind.name / id)
    return sorted(records, key=lambda record: record.nanoseconds, reverse=True)


def list_ids(layers: Iterable[Layer], kind: ResourceKind) -> set[str]:
    """Return the ids that may have records."""
    directory_names = set()
    for layer in layers:
        for history_root in find_history_roots(layer):
            directory_names.update(list_names(layer, history_root / kind.name))
    return {name for name in directory_names if kind.derive_id(f"{name}.md") == name}


def read_record(record: HistoryRecord) -> StoredText | None:
    """Return the content of `record`, or None if it was just pruned, is a symlink, or does not match its revision."""
    with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError), suppress_file_errors():
        stat_result = record.path.lstat()
        if not stat.S_ISREG(stat_result.st_mode) or stat_result.st_size > _MAX_RECORD_BYTES:
            return None
        metadata_line, _, data = record.path.read_bytes().partition(b"\n")
        if compute_revision(data) != record.revision:
            return None
        metadata = {
            "mode": stat_result.st_mode,
            "uid": stat_result.st_uid,
            "gid": stat_result.st_gid,
            **json.loads(metadata_line),
        }
        acl = bytes.fromhex(metadata.get("acl", "")) or None
        permissions = Permissions(int(metadata["mode"]) & 0o777, int(metadata["uid"]), int(metadata["gid"]), acl)
        link_target = str(metadata.get("link", "")) or None
        is_private = bool(metadata.get("private"))
        principal = str(metadata.get("principal", "")) or None
        return StoredText(
            str(metadata["op"]), str(metadata["path"]), data, link_target, permissions, is_private, principal
        )
    return None
