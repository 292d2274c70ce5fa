"""The journal of an installation of sources (copies of pinned git repositories) into `.agent-sources/`.

An installation swaps up to three paths (`_INSTALL_ORDER`) with their new versions in a staging directory. If the
process is killed between two swaps, a later process uses the journal to undo the installation.
"""

import json
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from directory.backends.layers import LOCK_FILE_NAME, MANIFEST_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.errors import InvalidFileError
from directory.filesystem.atomic_write import TEMPORARY_PREFIX, create_file, exchange_paths, sync_directory
from directory.filesystem.locks import lock_directory

STAGING_PREFIX = f"{TEMPORARY_PREFIX}sources-"

_JOURNAL_FILE_NAME = "journal.json"
_JOURNAL_VERSION = 1
_INSTALL_ORDER = (SOURCES_DIRECTORY_NAME, LOCK_FILE_NAME, MANIFEST_FILE_NAME)

FileIdentity = list[int] | None
"""`[inode]` for a directory, `[inode, mtime]` for a file, or None if the path does not exist."""


def exchange_staged_paths(staging_root: Path, project_root: Path, names: Sequence[str]) -> None:
    """Exchange each of `names` in `staging_root` with the same name in `project_root`, all or nothing."""
    staged_identities = {name: _read_identity(staging_root / name) for name in _INSTALL_ORDER if name in names}
    journal = {
        "version": _JOURNAL_VERSION,
        "staged": staged_identities,
        "old_lock": _read_identity(project_root / LOCK_FILE_NAME),
    }
    with lock_directory(staging_root):
        create_file(staging_root / _JOURNAL_FILE_NAME, json.dumps(journal).encode())
        sync_directory(staging_root)
        try:
            for name in staged_identities:
                exchange_paths(staging_root / name, project_root / name)
        except BaseException:
            _undo_exchanges(staging_root, project_root, staged_identities)
            raise
        finally:
            (staging_root / _JOURNAL_FILE_NAME).unlink()


def undo_interrupted_install(project_root: Path) -> None:
    """Undo an installation in `project_root` that was killed between its renames.

    If an installation is still running, wait for it to finish.
    """
    for journal_path in project_root.glob(f"{STAGING_PREFIX}*/{_JOURNAL_FILE_NAME}"):
        staging_root = journal_path.parent
        with lock_directory(staging_root) as is_locked:
            staged_identities = _read_unfinished_install(journal_path, project_root) if is_locked else None
            if not staged_identities:
                continue
            try:
                _undo_exchanges(staging_root, project_root, staged_identities)
                sync_directory(project_root)
                journal_path.unlink()
            except OSError as error:
                raise InvalidFileError(
                    f"an update of {SOURCES_DIRECTORY_NAME} was interrupted, and cannot be undone: {error.strerror}.",
                    hint="run `directory sources sync` as a user who can write to the project.",
                ) from None


def _read_unfinished_install(journal_path: Path, project_root: Path) -> dict[str, FileIdentity] | None:
    """Return the `FileIdentity` of each staged path, by name, or None if nothing can safely be undone."""
    try:
        journal = json.loads(journal_path.read_bytes()) if journal_path.is_file() else {}
        staged_identities = {name: journal["staged"][name] for name in _INSTALL_ORDER if name in journal["staged"]}
        old_lock_identity = journal["old_lock"]
        if journal["version"] != _JOURNAL_VERSION:
            return None
    except (OSError, ValueError, KeyError, TypeError):  # The process was killed before its first rename.
        return None
    exchanged_names = _list_exchanged_names(journal_path.parent, staged_identities)
    if not 0 < len(exchanged_names) < len(staged_identities):
        return None
    if any(_read_identity(project_root / name) != staged_identities[name] for name in exchanged_names):
        return None  # The project was copied, or the new files were replaced.
    # If git has replaced the lock file since the installation, the new lock file does not describe the sources that an
    # undo would restore.
    if LOCK_FILE_NAME not in exchanged_names and _read_identity(project_root / LOCK_FILE_NAME) != old_lock_identity:
        return None
    return staged_identities


def _undo_exchanges(staging_root: Path, project_root: Path, staged_identities: Mapping[str, FileIdentity]) -> None:
    for name in reversed(_list_exchanged_names(staging_root, staged_identities)):
        exchange_paths(staging_root / name, project_root / name)


def _list_exchanged_names(staging_root: Path, staged_identities: Mapping[str, FileIdentity]) -> list[str]:
    return [name for name, identity in staged_identities.items() if _read_identity(staging_root / name) != identity]


def _read_identity(path: Path) -> FileIdentity:
    try:
        stat_result = os.lstat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(stat_result.st_mode):  # Some filesystems change a directory's mtime when it is moved.
        return [stat_result.st_ino]
    return [stat_result.st_ino, stat_result.st_mtime_ns]
