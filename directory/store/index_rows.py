"""Keeping a table of the CLI's SQLite cache, with one row for each profile, in sync with the profiles' files."""

import os
import sqlite3
import stat
from collections.abc import Mapping
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.disk_file import DiskFile
from directory.filesystem.stat_signature import (
    UNKNOWN_SIGNATURE,
    StatSignature,
    get_stable_stat_signature,
    get_stat_signature,
)


class RowChanges(NamedTuple):
    """The result of `update_rows`: the deleted row ids, and the profile id of each inserted row, by row id."""

    deleted_row_ids: list[int]
    profile_ids_by_row_id: dict[int, str]


def read_regular_file_signature(file: CachedFile, *, require_stable: bool = False) -> StatSignature | None:
    """Return the stat signature (inode, size and timestamps) of `file`, or None unless it is a regular disk file.

    A symlink is not a regular file. With `require_stable`, also return None if the file is so recent that another save
    could get equal timestamps.
    """
    if not isinstance(file, DiskFile):
        return None
    try:
        stat_result = os.lstat(file.path)
    except OSError:
        return None
    if not stat.S_ISREG(stat_result.st_mode):
        return None
    signature = get_stable_stat_signature(stat_result) if require_stable else get_stat_signature(stat_result)
    return None if signature == UNKNOWN_SIGNATURE else signature


def get_loaded_signature(file: CachedFile) -> StatSignature | None:
    """Return the signature that `file` had when it was read, or None for a symlink or `UNKNOWN_SIGNATURE`."""
    if isinstance(file, DiskFile) and not file.may_be_link and file.signature != UNKNOWN_SIGNATURE:
        return file.signature
    return None


def update_rows(
    database: sqlite3.Connection,
    table: str,
    files: Mapping[str, CachedFile],
    signatures: Mapping[str, StatSignature | None],
) -> RowChanges:
    """Make `table` have a current row for each id in `files`, loading only the files that changed.

    `signatures` has the result of `read_regular_file_signature` for each id.
    """
    database.execute(f"CREATE TABLE IF NOT EXISTS {table} (row_id INTEGER PRIMARY KEY, id, version, extends)")
    changes = RowChanges([], {})
    current_ids = set()
    for row_id, id, content_version in database.execute(f"SELECT row_id, id, version FROM {table}"):
        if id in files and content_version == format_content_version(files[id], signatures[id]):
            current_ids.add(id)
        else:
            changes.deleted_row_ids.append(row_id)
    database.executemany(f"DELETE FROM {table} WHERE row_id = ?", zip(changes.deleted_row_ids))

    for id in sorted(files.keys() - current_ids):
        file = files[id]
        parent_id = file.values.get("extends")
        # `content_version` must describe the bytes that were read, which may be newer or older than `signatures`.
        content_version = format_content_version(file, get_loaded_signature(file))
        cursor = database.execute(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", (id, content_version, parent_id))
        assert cursor.lastrowid is not None
        changes.profile_ids_by_row_id[cursor.lastrowid] = id
    return changes


def format_content_version(file: CachedFile, signature: StatSignature | None) -> str:
    """Return a string that changes with the content of `file`. If `signature` is None, this reads the file."""
    if signature:
        return f"{file.path!a} {signature}"
    return f"{file.path!a} {file.content.revision}"
