"""Comparing `.agent-sources/`, the installed copies of pinned git repositories, with `agent-directory.lock`."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from directory.backends.layers import SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import LockFile
from directory.errors import ForbiddenError, UnavailableError
from directory.filesystem.paths import format_path
from directory.filesystem.walker import walk_directories
from directory.sources.package import IGNORED_NAMES, SourceFile, compute_file_hash
from directory.sources.resolution import FilesBySource
from directory.sources.tree_reader import MAX_SOURCE_FILE_BYTES

GIT_CONTROL_FILES = {
    ".gitattributes": (
        b"# Written by `directory sources`. Git must store and check out these files byte for byte.\n"
        b"* -text -filter -ident !eol !working-tree-encoding -export-ignore -export-subst\n"
    ),
    ".gitignore": (
        b"# Written by `directory sources`. No rule of a parent directory may drop a copied file.\n!*\n"
        + "".join(f"{name}\n" for name in sorted(IGNORED_NAMES)).encode()
    ),
}
_MAX_READ_BYTES = 2 * MAX_SOURCE_FILE_BYTES + 1
"""The maximum size of an installed file. Converting LF to CRLF can double the size of a fetched file."""

DriftKind = Literal["modified", "missing", "unlocked", "not-executable"]
"""How an installed file differs from the lock file. `unlocked` means that the lock file does not list the file."""


class Drift(NamedTuple):
    """A difference between an installed file and the lock file. `path` is relative to `.agent-sources/`."""

    kind: DriftKind
    path: str


@dataclass
class InstalledSources:
    """The files that match their hash in the lock file, and all differences from the lock file."""

    intact_files: FilesBySource = field(default_factory=dict)
    drifts: list[Drift] = field(default_factory=list)


def scan_installed_sources(project_root: Path, lock_file: LockFile) -> InstalledSources:
    """Read `.agent-sources/` in `project_root`, without following symlinks, and compare it with `lock_file`."""
    entries_by_path = _list_entries(project_root / SOURCES_DIRECTORY_NAME)
    installed = InstalledSources()
    for name, locked_source in lock_file.sources.items():
        files = installed.intact_files[name] = {}
        executable_paths = set(locked_source.executable)
        for path, expected_hash in locked_source.files.items():
            entry = entries_by_path.pop(f"{name}/{path}", None)
            data = _read_and_verify_file(entry, f"{name}/{path}", expected_hash, installed.drifts)
            if entry is None or data is None:
                continue
            files[path] = SourceFile(expected_hash, data, path in executable_paths)
            if path in executable_paths and os.name == "posix" and not entry.stat().st_mode & stat.S_IXUSR:
                installed.drifts.append(Drift("not-executable", f"{name}/{path}"))
    for name, expected_data in GIT_CONTROL_FILES.items():
        entry = entries_by_path.pop(name, None)
        if lock_file.sources:
            _read_and_verify_file(entry, name, compute_file_hash(expected_data), installed.drifts)
    installed.drifts += [Drift("unlocked", path) for path in entries_by_path]
    return installed


def _list_entries(directory: Path) -> dict[str, os.DirEntry[str]]:
    if directory.is_symlink() or directory.is_file():
        raise ForbiddenError(f"{SOURCES_DIRECTORY_NAME} is a symlink or a file, not a directory.", hint="remove it.")
    entries_by_path = {}
    for listing in walk_directories(str(directory)):
        if listing.error and not isinstance(listing.error, FileNotFoundError):
            raise UnavailableError(
                f"{format_path(listing.path)} cannot be listed: {listing.error.strerror}.",
                hint="make it a directory that this user can read.",
            )
        is_ignored_directory = not IGNORED_NAMES.isdisjoint(listing.prefix.split("/"))
        for entry in listing.entries:
            # Inside `__pycache__`, ignore only `.pyc` files, because a Markdown file there would still be loaded as a
            # profile, prompt or skill.
            is_ignored = (is_ignored_directory and entry.name.endswith(".pyc")) or entry.name in IGNORED_NAMES
            if not entry.is_dir(follow_symlinks=False) and (entry.is_symlink() or not is_ignored):
                entries_by_path[listing.prefix + entry.name] = entry
    return entries_by_path


def _read_and_verify_file(
    entry: os.DirEntry[str] | None, path: str, expected_hash: str, drifts: list[Drift]
) -> bytes | None:
    """Return the bytes of `entry` if they have `expected_hash`. Otherwise add `path` to `drifts`."""
    if entry is None:
        drifts.append(Drift("missing", path))
        return None
    data = _read_regular_file(entry)
    if data is None or compute_file_hash(data) != expected_hash:
        drifts.append(Drift("modified", path))
        return None
    return data


def _read_regular_file(entry: os.DirEntry[str]) -> bytes | None:
    try:
        if not entry.is_file(follow_symlinks=False) or entry.stat().st_size > _MAX_READ_BYTES:
            return None
        with open(entry.path, "rb", buffering=0) as stream:
            return stream.readall()
    except (FileNotFoundError, PermissionError):
        return None
