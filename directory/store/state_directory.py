"""The hidden state directory of a writable layer: the project's or the user's root directory of profiles.

The state directory contains the layer's write lock and its history (saved copies of written and replaced texts).
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.errors import ForbiddenError
from directory.filesystem.atomic_write import make_directory, sync_directory, write_atomic
from directory.filesystem.errors import suppress_file_errors
from directory.filesystem.paths import format_path, read_bytes

_HISTORY_ROOT_NAME_PATTERN = re.compile(r"history(-[0-9]+)?")
_GITIGNORE_CONTENT = b"*\n"


def is_trusted_state_path(layer: Layer, path: Path) -> bool:
    """Return whether `path`, in the state directory of `layer`, passes through no untrusted symlink.

    This package creates no symlinks in the state directory. A write through a symlink could truncate another file or
    expose history, even if the target is in the repository. A symlink is therefore followed only into one of
    `Boundary.allowed_directories`.
    """
    boundary = layer.get_boundary(AGENTS)
    if boundary.root is None:
        return True
    partial_path = str(layer.state_directory.parent)
    if not boundary.contains_directory(partial_path):
        return False
    for name in path.parts[len(layer.state_directory.parts) - 1 :]:
        partial_path = os.path.join(partial_path, name)
        if os.path.islink(partial_path) and not boundary.is_allowed(partial_path):
            return False
    return True


def require_trusted_state_path(layer: Layer, path: Path) -> None:
    """Raise `ForbiddenError` unless `is_trusted_state_path(layer, path)`."""
    if is_trusted_state_path(layer, path):
        return
    layer.get_boundary(AGENTS).require(layer.state_directory.parent)
    raise ForbiddenError(
        f"{format_path(str(path))} is reached through a symlink, which is not allowed for the write lock or history. "
        "Nothing was changed.",
        hint="remove the symlink.",
    )


def prepare_state_directory(layer: Layer) -> Path:
    """Create the state directory of `layer`, make git ignore it, and return the path of its lock file."""
    lock_path = layer.state_directory / "lock"
    require_trusted_state_path(layer, lock_path)
    gitignore_path = layer.state_directory / ".gitignore"
    if os.path.islink(gitignore_path):
        require_trusted_state_path(layer, gitignore_path)
    if not _is_gitignore_intact(gitignore_path):
        # No sync is needed: the next write restores the file if it is lost.
        write_atomic(gitignore_path, _GITIGNORE_CONTENT, sync=False)
    return lock_path


def _is_gitignore_intact(gitignore_path: Path) -> bool:
    try:
        return (
            gitignore_path.stat().st_size == len(_GITIGNORE_CONTENT)
            and read_bytes(gitignore_path) == _GITIGNORE_CONTENT
        )
    except FileNotFoundError:
        return False
    except PermissionError:
        # The file is unreadable because another user created it under a strict umask. Assume that it is correct.
        return True


def list_names(layer: Layer, directory: Path) -> list[str]:
    """Return the names in the state subdirectory `directory`, or [] if it is absent, unreadable or untrusted."""
    with suppress_file_errors():
        if is_trusted_state_path(layer, directory):
            return os.listdir(directory)
    return []


def find_history_roots(layer: Layer) -> list[Path]:
    """Return the history directory of each user who has written to `layer`."""
    return [
        layer.state_directory / name
        for name in list_names(layer, layer.state_directory)
        if _HISTORY_ROOT_NAME_PATTERN.fullmatch(name)
    ]


def get_history_root(layer: Layer) -> Path:
    """Return this user's history directory: `history`, or `history-<uid>` if another user owns that one."""
    history_root = layer.state_directory / "history"
    with suppress(FileNotFoundError):
        if hasattr(os, "geteuid") and history_root.stat().st_uid != os.geteuid():
            require_trusted_state_path(layer, history_root)
            return layer.state_directory / f"history-{os.geteuid()}"
    return history_root


def prepare_history_root(layer: Layer) -> Path:
    """Return this user's history directory, after creating it if absent and restricting it to its owner.

    Giving each history record the permissions of the original file would not be enough. If the original file's
    permissions were restricted later, the record would stay readable.
    """
    history_root = get_history_root(layer)
    require_trusted_state_path(layer, history_root)
    if not history_root.is_dir():
        make_directory(history_root, mode=0o700)
        for kind in (AGENTS, PROMPTS):
            (history_root / kind.name).mkdir(exist_ok=True)
        sync_directory(history_root)
    elif stat.S_IMODE(history_root.stat().st_mode) & 0o077:
        with suppress(PermissionError):  # FAT and some network mounts have no modes.
            history_root.chmod(0o700)
    return history_root
