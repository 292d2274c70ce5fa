"""The paths in a repository from which the project's files are read ("served"), and their uncommitted changes."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from directory.backends.exported_skills import MANIFEST_FILE_NAME as EXPORT_MANIFEST_FILE_NAME
from directory.backends.layers import (
    LOCK_FILE_NAME,
    MANIFEST_FILE_NAME,
    RELEASES_DIRECTORY_NAME,
    SOURCES_DIRECTORY_NAME,
    Layer,
)
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, ResourceKind
from directory.backends.skill_files import SKILL_FILE_NAME, is_ignored_name
from directory.errors import InvalidInputError
from directory.filesystem.paths import format_path
from directory.git.plumbing import Index, join_paths, split_paths
from directory.git.repository import Repository

_FileFilter = Literal["documents", "all"]
"""Which files under a root path are served: only the Markdown and eval files that are not hidden, or all files."""

# In the output of `git ls-files --stage -v`, a lowercase tag or S marks a file that git does not check for changes.
_SYMLINK_OR_FLAGGED_ENTRY = re.compile(rb"\0(?:(?P<flag>[a-zS]) \d+|. 120000) [^\t]*\t(?P<path>[^\0]*)")


class ServedPaths:
    """The served paths of `project` in `repository`. All paths are relative to the repository."""

    def __init__(self, project: Layer, repository: Repository) -> None:
        self._project = project
        self._repository = repository
        self._filters_by_root: dict[str, _FileFilter] = {}
        for kind in (AGENTS, PROMPTS):
            self._add_root(project.get_directory(kind), "documents")
        root_names = (".agents/skills", SOURCES_DIRECTORY_NAME, MANIFEST_FILE_NAME, LOCK_FILE_NAME)
        for name in (SKILLS.directory_name, *root_names, EXPORT_MANIFEST_FILE_NAME):
            self._add_root(project.root / name, "all")
        self.releases_path = repository.get_relative_path(project.root / RELEASES_DIRECTORY_NAME)

    def list_changes(self, index: Index, *, include_ignored: bool) -> list[str]:
        """Return the served files that may differ from `index`. `include_ignored` adds those that git ignores."""
        changed_paths: set[str] = set()
        roots = list(self._filters_by_root)
        while roots:  # Each round follows the symlinks that the previous round found.
            known_roots = set(self._filters_by_root)
            paths = set(filter(self._is_served, self._list_modified_paths(index, roots, include_ignored)))
            symlink_paths = {path for path in paths if os.path.islink(self._get_absolute_path(path))}
            for path, is_assumed_unchanged in _iter_symlinks_and_flagged_files(index, roots):
                if not is_assumed_unchanged:
                    symlink_paths.add(path)
                elif include_ignored and self._is_served(path) and os.path.lexists(self._get_absolute_path(path)):
                    _clear_index_flags(index, path)
                    paths.add(path)
            for path in filter(self._is_served, symlink_paths):
                file_filter, _ = self._find_file_filter(path)
                self._add_root(self._repository.root / path, file_filter)
            changed_paths |= paths
            roots = sorted(self._filters_by_root.keys() - known_roots)
        return sorted(changed_paths)

    def list_release_changes(self, index: Index) -> list[str]:
        """Return the files in the releases directory that differ from `index`.

        If there are any, also return the project's .gitignore if it differs, because releasing a profile may edit that
        file.
        """
        if self.releases_path is None or not os.path.isdir(self._get_absolute_path(self.releases_path)):
            return []
        paths = sorted(set(self._list_modified_paths(index, [self.releases_path], include_ignored=False)))
        paths = [path for path in paths if not any(map(is_ignored_name, path.split("/")))]
        gitignore_path = self._repository.get_relative_path(self._project.root / ".gitignore")
        if paths and gitignore_path:
            paths += set(self._list_modified_paths(index, [gitignore_path], include_ignored=False))
        return paths

    def get_repository_path(self, path: Path) -> str:
        """Return the path that a write to `path` changes. Raise `InvalidInputError` if no commit can contain it."""
        relative_path = self._repository.get_relative_path(path)
        if relative_path is not None:
            parents = Path(relative_path).parents[:-1]
            if not any(os.path.lexists(self._repository.root / parent / ".git") for parent in parents):
                return relative_path
        raise InvalidInputError(
            f"{format_path(str(path))} is in a submodule or outside the repository, so no commit here can change it.",
            hint="propose the change in the repository that has the file.",
        )

    def identify_file(self, path: str) -> tuple[ResourceKind, str] | None:
        """Return the kind and the id of the file at `path`, or None if a proposal cannot edit that file."""
        for kind in (SKILLS, PROMPTS, EVALS, AGENTS):
            directory = Path(os.path.realpath(self._project.get_directory(kind)))
            if not (self._repository.root / path).is_relative_to(directory) or not kind.has_suffix(path):
                continue
            relative_path = (self._repository.root / path).relative_to(directory).as_posix()
            if "/." in f"/{relative_path}" or (kind is SKILLS and not path.endswith(f"/{SKILL_FILE_NAME}")):
                return None
            return kind, kind.derive_id(relative_path)
        return None

    def _add_root(self, path: Path, file_filter: _FileFilter) -> None:
        """Register `path` as a served root with `file_filter`. If `path` is a symlink, register its target too."""
        parent_path = self._repository.get_relative_path(path.parent)
        unresolved_path = None if parent_path is None else (Path(parent_path) / path.name).as_posix()
        for root in (unresolved_path, self._repository.get_relative_path(path)):
            if root is not None and not any(map(is_ignored_name, root.split("/"))):
                self._filters_by_root.setdefault(root, file_filter)

    def _list_modified_paths(self, index: Index, roots: Iterable[str], include_ignored: bool) -> Iterator[str]:
        options = ["--modified", "--others", "--exclude=.agent-directory/", "--exclude=__pycache__/"]
        if not include_ignored:
            options.append("--exclude-standard")
        for path in split_paths(index.run("ls-files", "-z", *options, "--", *roots)):
            absolute_path = self._get_absolute_path(path)
            if not os.path.isdir(absolute_path) or os.path.islink(absolute_path):
                yield path
            elif path.endswith("/") and include_ignored:  # Git does not list the files of a nested repository.
                for file_path in Path(absolute_path).rglob("*"):
                    if file_path.is_symlink() or file_path.is_file():
                        yield file_path.relative_to(self._repository.root).as_posix()

    def _is_served(self, path: str) -> bool:
        file_filter, path_components = self._find_file_filter(path)
        if any(map(is_ignored_name, path_components)):
            return False
        if file_filter == "all" or not path_components:
            return True
        if any(component.startswith(".") for component in path_components):
            return False
        return AGENTS.has_suffix(path) or EVALS.has_suffix(path) or os.path.islink(self._get_absolute_path(path))

    def _find_file_filter(self, path: str) -> tuple[_FileFilter, list[str]]:
        """Return the filter of the innermost root that contains `path`, and the path components below that root."""
        path_components = path.split("/")
        for prefix_length in range(len(path_components), 0, -1):
            file_filter = self._filters_by_root.get("/".join(path_components[:prefix_length]))
            if file_filter:
                return file_filter, path_components[prefix_length:]
        return "documents", path_components

    def _get_absolute_path(self, path: str) -> str:
        return f"{self._repository.root}/{path}"


def _iter_symlinks_and_flagged_files(index: Index, roots: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield (path, False) for each symlink, and (path, True) for each file that git does not check for changes."""
    for match in _SYMLINK_OR_FLAGGED_ENTRY.finditer(b"\0" + index.run("ls-files", "-z", "--stage", "-v", "--", *roots)):
        yield os.fsdecode(match["path"]), bool(match["flag"])


def _clear_index_flags(index: Index, path: str) -> None:
    for option in ("--no-assume-unchanged", "--no-skip-worktree"):
        index.run("update-index", option, "-z", "--stdin", input=join_paths([path]))
