"""The files that the arguments of `check FILE...` select."""

import os
from collections.abc import Iterable
from functools import cache

from directory.backends.resource_kinds import EVALS
from directory.errors import InvalidInputError, NotFoundError
from directory.filesystem.paths import StrPath, format_path


class PathSelection:
    """The files at or under `paths`. Paths are compared after symlinks are resolved."""

    def __init__(self, paths: Iterable[StrPath]) -> None:
        self._resolve_directory = cache(os.path.realpath)
        self._display_paths_by_real_path = {}
        for path in [os.fspath(path) for path in paths]:
            if not os.path.lexists(path):
                raise NotFoundError(
                    f"{format_path(path)} does not exist.",
                    hint="name an existing file. To see what a deletion breaks, check with no FILE.",
                )
            self._display_paths_by_real_path[os.path.realpath(path)] = format_path(path)
        self._prefixes = tuple(os.path.join(real_path, "") for real_path in self._display_paths_by_real_path)

    def __contains__(self, path: str) -> bool:
        return os.path.join(self._resolve_path(path), "").startswith(self._prefixes)

    def _resolve_path(self, path: str) -> str:
        """Return `os.path.realpath(path)`, with one system call for a file in a directory that was seen before."""
        directory, name = os.path.split(path)
        if name in ("", os.curdir, os.pardir) or os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self._resolve_directory(directory), name)

    def count_files(self, checked_paths: Iterable[str]) -> int:
        """Return the number of selected files among `checked_paths`, plus the selected eval (test case) files.

        An eval file counts only if the constructor's `paths` names it. `checked_paths` must not contain eval files.
        """
        real_paths = {self._resolve_path(path) for path in checked_paths if path in self}
        real_paths.update(path for path in self._display_paths_by_real_path if path.endswith(EVALS.suffixes))
        return len(real_paths)

    def require_project_overlap(self, project_paths: Iterable[str]) -> None:
        """Raise `InvalidInputError` unless a selected path contains, or is inside, one of `project_paths`."""
        for project_path in project_paths:
            project_prefix = os.path.join(os.path.realpath(project_path), "")
            if project_path in self or any(prefix.startswith(project_prefix) for prefix in self._prefixes):
                return
        first_display_path = next(iter(self._display_paths_by_real_path.values()))
        raise InvalidInputError(
            f"{first_display_path} is not a profile, system prompt, skill or eval file of this project.",
            hint="pass its project as --root, or its directory as --agents.",
        )
