"""Listing and walking directories, in an order that is the same on every filesystem."""

import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from directory.filesystem.containment import UNBOUNDED, Boundary


class EscapingDirectoryError(OSError):
    """A directory is reached through a symlink that leaves the boundary of the walk."""


class DirectoryListing(NamedTuple):
    """One directory of a walk. If it cannot be listed, `error` is set and `entries` is empty."""

    path: str
    prefix: str
    """The path from the walk's root, with `/` after each name. It is empty for the root."""
    entries: list[os.DirEntry[str]]
    error: OSError | None = None


def list_directory(path: str) -> list[os.DirEntry[str]]:
    """Return the entries of the directory `path`, sorted by name."""
    with os.scandir(path) as entries:
        return sorted(entries, key=attrgetter("name"))


def is_directory(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a directory or a symlink to one. Only a symlink costs a system call."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def walk_directories(
    root: str,
    *,
    should_enter: Callable[[os.DirEntry[str]], bool] | None = None,
    follow_symlinks: bool = False,
    boundary: Boundary = UNBOUNDED,
    visited_paths: set[str] | None = None,
) -> Iterator[DirectoryListing]:
    """Yield the listing of `root`, then those of the subdirectories that `should_enter` accepts, depth first.

    With `follow_symlinks`, symlinks to directories are entered, and each real path is listed once. Walks that share
    `visited_paths` skip each other's directories. The listing of a directory outside `boundary` has an
    `EscapingDirectoryError` as its `error`.
    """
    if visited_paths is None:
        visited_paths = set()
    pending_directories = [(root, "")]
    while pending_directories:
        path, prefix = pending_directories.pop()
        if not boundary.contains(path):
            yield DirectoryListing(path, prefix, [], EscapingDirectoryError(path))
            continue
        if follow_symlinks:
            real_path = os.path.realpath(path)
            if real_path in visited_paths:
                continue
            visited_paths.add(real_path)
        try:
            entries = list_directory(path)
        except OSError as error:
            yield DirectoryListing(path, prefix, [], error)
            continue
        yield DirectoryListing(path, prefix, entries)
        for entry in reversed(entries):
            if not is_directory(entry) or (entry.is_symlink() and not follow_symlinks):
                continue
            if should_enter is None or should_enter(entry):
                pending_directories.append((entry.path, f"{prefix}{entry.name}/"))


def walk_files(root: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative path and the entry of everything under `root` except directories.

    Symlinks are yielded and never followed. Raise `OSError` if a directory cannot be listed.
    """
    for listing in walk_directories(root):
        if listing.error:
            raise listing.error
        for entry in listing.entries:
            if not entry.is_dir(follow_symlinks=False):
                yield listing.prefix + entry.name, entry
