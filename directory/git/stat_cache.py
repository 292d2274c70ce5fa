"""Storing many uncommitted files as a git tree. A cached git index lets git skip the files that are already stored."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from directory.errors import UnavailableError
from directory.filesystem.atomic_write import stage_file
from directory.git.plumbing import Index, Plumbing

_CACHE_FILE_NAME = "agent-directory-index"


def write_tree_with_cache(git: Plumbing, head: str | None, paths: Sequence[str]) -> str:
    """Store the tree of the commit `head`, with `paths` updated from the working tree, and return the tree's id.

    The cache is an index file in git's own format. A missing, stale or corrupt cache does not change the result.
    """
    cache_path = git.repository.git_directory / _CACHE_FILE_NAME
    with git.open_index(None) as index:
        cached_tree = _load_cache(index, cache_path)
        if cached_tree:
            current_paths = set(paths)
            changes = git.diff_trees(head, cached_tree)
            index.set_entries({change.path: change.before for change in changes if change.path not in current_paths})
        elif head:
            index.run("read-tree", head)
        index.add_files(paths, as_pack=cached_tree is None)
        tree = index.write_tree()
        with suppress(OSError):
            _copy_index(index.path, cache_path)
    return tree


def _load_cache(index: Index, cache_path: Path) -> str | None:
    """Copy `cache_path` to `index` and return its tree. If the cache is unusable, leave `index` empty."""
    try:
        _copy_index(cache_path, index.path)
        # Without `--missing-ok`, this fails if `git gc` has removed one of the objects.
        return index.run("write-tree").decode().strip()
    except (OSError, UnavailableError):
        index.path.unlink(missing_ok=True)
        return None


def _copy_index(source_path: Path, target_path: Path) -> None:
    """Copy the index file `source_path` to `target_path` atomically.

    The mtime is preserved, because git uses it to decide whether an entry's stat data is reliable.
    """
    with source_path.open("rb") as stream, stage_file(target_path.parent, stream.read(), sync=False) as staged_path:
        stat_result = os.fstat(stream.fileno())
        os.utime(staged_path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
        os.replace(staged_path, target_path)
