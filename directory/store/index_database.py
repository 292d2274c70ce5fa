"""The SQLite database in the user's cache directory, in which CLI commands cache data derived from a project."""

import hashlib
import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import pydantic
import yaml

from directory import config
from directory.filesystem.locks import lock_directory
from directory.filesystem.stat_signature import read_stat_signature
from directory.filesystem.walker import walk_directories

T = TypeVar("T")

_FORMAT_VERSION = 1
_DATABASE_NAME = "index.sqlite"
_SIGNATURE_FILE_NAME = "stamp"
"""The file that stores `_compute_code_fingerprint()` and the database's stat signature after each transaction."""
_RETENTION_SECONDS = 30 * 24 * 3600


def query_index(project_path: Path, query: Callable[[sqlite3.Connection], T]) -> T | None:
    """Call `query` in one transaction on the database for `project_path`. Return None if the database is unusable.

    The database is replaced with an empty one if another version of this package wrote it, or if it was modified after
    its last transaction.
    """
    project_hash = hashlib.sha256(os.fsencode(project_path)).hexdigest()[:32]
    directory = config.get_cache_directory() / "index" / project_hash
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_directory(directory, blocking=False) as has_lock:
            if has_lock and _is_private(directory):
                return _run_transaction(directory, query)
    except (OSError, sqlite3.Error, UnicodeError):
        pass
    return None


def _is_private(directory: Path) -> bool:
    """Return True if `directory` is not a symlink, and only this user can access it."""
    stat_result = directory.lstat()
    return stat_result.st_uid == os.geteuid() and not stat_result.st_mode & 0o077


def _run_transaction(directory: Path, query: Callable[[sqlite3.Connection], T]) -> T:
    database_path = directory / _DATABASE_NAME
    signature_path = directory / _SIGNATURE_FILE_NAME
    code_fingerprint = _compute_code_fingerprint()

    def compute_database_signature() -> bytes:
        return f"{code_fingerprint} {read_stat_signature(str(database_path))}".encode()

    if not signature_path.exists() or signature_path.read_bytes() != compute_database_signature():
        for path in directory.iterdir():
            path.unlink()
        database_path.touch(mode=0o600)
        _remove_unused_indexes(directory.parent)
    # A failed or killed transaction leaves no signature file, so the next call discards the database. SQLite therefore
    # needs no rollback journal on the disk.
    signature_path.unlink(missing_ok=True)
    with closing(sqlite3.connect(database_path, timeout=0)) as database:
        database.execute("PRAGMA journal_mode = MEMORY")
        database.execute("PRAGMA temp_store = MEMORY")
        database.execute("PRAGMA secure_delete = ON")
        with database:
            database.execute("BEGIN")
            result = query(database)
    signature_path.write_bytes(compute_database_signature())
    return result


def _compute_code_fingerprint() -> str:
    """Return a hash that changes with this package's source files, and with Python, PyYAML, pydantic and SQLite."""
    fingerprint_inputs: list[object] = [
        _FORMAT_VERSION,
        sys.version,
        yaml.__version__,
        pydantic.VERSION,
        sqlite3.sqlite_version,
    ]
    package_path = str(Path(__file__).parent.parent)
    for listing in walk_directories(package_path, should_enter=lambda entry: entry.name != "__pycache__"):
        fingerprint_inputs += [
            read_stat_signature(entry.path) for entry in listing.entries if entry.name.endswith(".py")
        ]
    return hashlib.sha256(repr(fingerprint_inputs).encode()).hexdigest()


def _remove_unused_indexes(parent_directory: Path) -> None:
    """Remove the indexes in `parent_directory` that have not been used for `_RETENTION_SECONDS`."""
    for directory in parent_directory.iterdir():
        with suppress(OSError):
            if time.time() - directory.lstat().st_mtime > _RETENTION_SECONDS:
                shutil.rmtree(directory)
