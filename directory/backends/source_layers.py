"""Building a `Layer` for each source that `agent-directory.lock` lists, in the working tree or in a commit.

A source is a git repository whose profiles are copied to `.agent-sources/` at a pinned commit. A layer is one root
directory of profiles.
"""

import os
from pathlib import Path

from directory.backends.layers import LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME, Layer, SourceLayerInfo
from directory.backends.lock_file import EMPTY_LOCK, MAX_LOCK_BYTES, LockFile, parse_lock_file
from directory.errors import InvalidFileError
from directory.filesystem.bounded_read import read_bounded
from directory.filesystem.containment import Boundary
from directory.filesystem.errors import raise_if_transient
from directory.git.tree_walker import SUBMODULE_MODE, SYMLINK_MODE, TREE_MODE, TreeWalker
from directory.text.formatting import abbreviate_hash


def read_project_file(root: Path, file_name: str) -> bytes | None:
    """Return the bytes of the file `file_name` in `root`, or None if it is absent.

    `file_name` is `agent-directory.lock` or `agent-directory.toml`.
    """
    path = root / file_name
    if not os.path.lexists(path):
        return None
    if not Boundary(root).contains(path) or not os.path.isfile(path):
        raise InvalidFileError(f"{file_name} is not a file inside the repository.", hint="restore it from git.")
    try:
        with path.open("rb") as stream:
            return read_bounded(stream, MAX_LOCK_BYTES, os.fstat(stream.fileno()).st_size)
    except OSError as error:
        raise_if_transient(error)
        raise InvalidFileError(
            f"{file_name} cannot be read: {error.strerror}.", hint="check its permissions."
        ) from None


def read_lock_file(root: Path) -> LockFile | None:
    """Return the lock file in `root`, or None if there is none."""
    data = read_project_file(root, LOCK_FILE_NAME)
    return None if data is None else parse_lock_file(data)


def has_installed_sources(root: Path) -> bool:
    """Return True if sources are installed in `root`.

    This tests for `.agent-sources/.gitattributes`. The directory alone is not enough, because a git checkout does not
    remove a directory that contains ignored files.
    """
    return os.path.lexists(root / SOURCES_DIRECTORY_NAME / ".gitattributes")


def find_source_layers(project: Layer, lock_file: LockFile | None) -> list[Layer]:
    """Return the layers of `lock_file` in the working tree of `project`."""
    if lock_file is None and has_installed_sources(project.root):
        raise _make_missing_lock_error("")
    return _build_layers(project, lock_file or EMPTY_LOCK)


def find_commit_source_layers(project: Layer, walker: TreeWalker) -> tuple[LockFile | None, list[Layer]]:
    """Return the lock file of `project` in the commit that `walker` reads, and its layers."""
    root_path = walker.repository.get_relative_path(project.root)
    if root_path is None:
        return None, []
    lock_node = walker.resolve_path(walker.root, f"{root_path}/{LOCK_FILE_NAME}")
    directory_node = walker.resolve_path(walker.root, f"{root_path}/{SOURCES_DIRECTORY_NAME}")
    if lock_node is None:
        if directory_node:
            raise _make_missing_lock_error("at that ref, ")
        return None, []
    display_name = f"at that ref, {LOCK_FILE_NAME}"
    if lock_node.mode in (TREE_MODE, SYMLINK_MODE, SUBMODULE_MODE):
        raise InvalidFileError(f"{display_name} is not a file inside the repository.", hint="read another ref.")
    lock_file = parse_lock_file(walker.read_blob(lock_node, MAX_LOCK_BYTES + 1), display_name)
    return lock_file, _build_layers(project, lock_file)


def _build_layers(project: Layer, lock_file: LockFile) -> list[Layer]:
    layers = []
    for name in lock_file.list_source_names():
        source = lock_file.sources[name]
        layer = Layer(
            "source",
            project.root / SOURCES_DIRECTORY_NAME / name,
            distribution=name,
            version=abbreviate_hash(source.commit),
            commit=project.commit,
            source=SourceLayerInfo(project.root, frozenset(source.shadows), frozenset(source.files)),
        )
        layers.append(layer)
    return layers


def _make_missing_lock_error(message_prefix: str) -> InvalidFileError:
    return InvalidFileError(
        f"{message_prefix}{SOURCES_DIRECTORY_NAME} exists and {LOCK_FILE_NAME} does not, "
        "so its sources cannot be read.",
        hint="restore the lock file from git, or run `directory sources update`; commit it with that directory.",
    )
