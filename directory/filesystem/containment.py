"""The containment check for every path that is read, written or deleted for a project.

A repository is untrusted input. A symlink in it is followed only if the target is inside the repository or inside a
directory that `--allow-link` names. A symlink into `.git` is never followed.
"""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from directory.errors import ForbiddenError
from directory.filesystem.errors import raise_if_transient
from directory.filesystem.paths import StrPath, format_path

ESCAPING_LINK_DESCRIPTION = "a symlink that leaves the repository or enters .git"
ALLOW_LINK_HINT = "name its target's directory with --allow-link DIR or DIRECTORY_ALLOW_LINKS"

_NAME_MAX = 255


class Boundary:
    """The directories within which a path must resolve.

    These are `allowed_directories` and the repository that contains `root`, or `root` itself if it is in no repository.
    `root` is resolved at each check, so it may be a symlink that is retargeted. A `root` of None permits every path.
    """

    def __init__(self, root: StrPath | None, allowed_directories: Iterable[StrPath] = ()) -> None:
        self.root = None if root is None else Path(os.path.abspath(root))
        self.allowed_directories = tuple(
            self._resolve_allowed_directory(directory) for directory in allowed_directories
        )
        self._verified_directory_signatures: dict[str, tuple[int, int, int]] = {}

    def contains(self, path: StrPath) -> bool:
        """Return whether `path` resolves inside the boundary. It need not exist."""
        if self.root is None or _is_symlink_free_descendant(os.fspath(path), str(self.root)):
            return True
        real_root = os.path.realpath(self.root)
        repository_root = find_repository_root(real_root) or real_root
        return _is_inside(_resolve_path(path), repository_root) or self.is_allowed(path)

    def is_allowed(self, path: StrPath) -> bool:
        """Return whether `path` resolves inside one of `allowed_directories`."""
        real_path = _resolve_path(path)
        return any(
            _is_inside(real_path, os.path.realpath(allowed_directory)) for allowed_directory in self.allowed_directories
        )

    def contains_file(self, path: str, lstat_result: os.stat_result) -> bool:
        """Return `contains(path)`, given its `lstat` result `lstat_result`. A non-symlink needs one `stat` call."""
        if self.root is None:
            return True
        if stat.S_ISLNK(lstat_result.st_mode):
            return self.contains(path)
        return self.contains_directory(path.rpartition(os.sep)[0])

    def contains_directory(self, directory: str) -> bool:
        """Return `contains(directory)`.

        This takes only one `stat` call if `directory` is unchanged since it last passed this check.
        """
        try:
            stat_result = os.stat(directory)
        except OSError:
            return self.contains(directory)
        signature = (stat_result.st_dev, stat_result.st_ino, stat_result.st_ctime_ns)
        if self._verified_directory_signatures.get(directory) == signature:
            return True
        if not self.contains(directory):
            return False
        self._verified_directory_signatures[directory] = signature
        return True

    def require(self, path: StrPath) -> None:
        """Raise `ForbiddenError` (D403) unless `path` resolves inside the boundary."""
        if self.contains(path):
            return
        raise ForbiddenError(
            f"{format_path(os.fspath(path))} is reached through {ESCAPING_LINK_DESCRIPTION}.",
            hint=f"remove the symlink, or {ALLOW_LINK_HINT}.",
        )

    def for_explicit_directory(self, directory: StrPath) -> "Boundary":
        """Return the boundary for the contents of a directory that the user specified, as with `--agents`.

        `directory` may be anywhere. If its path passes through a repository, the symlinks in that repository stay
        untrusted.
        """
        if self.root is None:
            return self
        path = Path(os.path.abspath(directory))
        candidates = list(path.parents) if os.path.islink(path) else [path, *path.parents]
        for candidate in candidates:
            if os.path.lexists(candidate / ".git"):
                return Boundary(candidate, self.allowed_directories)
            if candidate == self.root:
                if self.contains(path) or find_repository_root(os.path.realpath(candidate)):
                    return self
                break
        return Boundary(path, self.allowed_directories)

    def _resolve_allowed_directory(self, directory: StrPath) -> Path:
        """Resolve `directory` now if it is in the project, so that a later change to a symlink cannot redirect it."""
        path = Path(os.path.abspath(directory))
        if self.root and path.is_relative_to(find_repository_root(str(self.root)) or self.root):
            return Path(os.path.realpath(path))
        return path


UNBOUNDED = Boundary(None)
"""A boundary that permits every path. It applies to trusted files: the user's own, and installed packages."""


def find_repository_root(directory: str) -> str | None:
    """Return the nearest of `directory`, an absolute path, and its parents that has a `.git` entry."""
    while not os.path.lexists(os.path.join(directory, ".git")):
        parent = os.path.dirname(directory)
        if parent == directory:
            return None
        directory = parent
    return directory


def _is_symlink_free_descendant(path: str, root: str) -> bool:
    """Return True if `path` exists under `root` with no symlink in between, so that neither needs `realpath`."""
    if os.name != "posix" or not _is_inside(path, root):  # `lstat` does not detect a Windows junction.
        return False
    while len(path) > len(root):
        parent, _, name = path.rpartition(os.sep)
        try:
            if name == os.pardir or stat.S_ISLNK(os.lstat(path).st_mode):
                return False
        except OSError:
            return False
        path = parent
    return True


def _resolve_path(path: StrPath) -> str | None:
    """Return the real path of `path`, which need not exist, or None if it cannot be determined."""
    try:
        return os.path.realpath(path, strict=True)
    except OSError as error:
        raise_if_transient(error)
        # In a path longer than PATH_MAX, `realpath` treats a symlink as a plain name, but the kernel still follows it.
        if error.errno == errno.ENAMETOOLONG and len(os.fsencode(os.path.basename(error.filename))) <= _NAME_MAX:
            return None
    return os.path.realpath(path)


def _is_inside(real_path: str | None, real_directory: str) -> bool:
    if real_path is None:
        return False
    path = os.path.normcase(os.path.join(real_path, ""))
    prefix = os.path.normcase(os.path.join(real_directory, ""))
    if not path.startswith(prefix):
        return False
    # macOS and Windows ignore case, and Windows ignores trailing dots and spaces.
    return all(name.lower().rstrip(". ") != ".git" for name in path[len(prefix) :].split(os.sep))
