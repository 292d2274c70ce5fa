"""The language server's session: an editor's open buffers, their projects, and the order in which files are linted.

A buffer is the editor's unsaved text of a file. A layer is a root directory from which profiles are read.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from directory.backends.buffered import BufferFile
from directory.backends.cached_file import CachedFile
from directory.backends.layers import MANIFEST_FILE_NAME, SOURCES_DIRECTORY_NAME, Layer, find_nearest_root
from directory.backends.resource_kinds import AGENTS, STORED_KINDS
from directory.language.context import FileContext
from directory.language.problems import Problem, find_problems
from directory.language.project import Project, get_resource_key
from directory.store.buffered_store import ResourceKey

ProblemListener = Callable[[str, CachedFile | None, list[Problem]], None]
"""Receives a path, the file at that path if it still exists, and all problems of that file."""


class Session:
    """The state of one text editor.

    `layers` are the layers of the default project. With `is_single_project`, no other project is loaded. A project is
    loaded when one of its files is first opened.
    """

    def __init__(self, layers: list[Layer], is_single_project: bool, report_problems: ProblemListener) -> None:
        self.workspace_directories: list[Path] = []
        self._layers = layers
        self._is_single_project = is_single_project
        self._report_problems = report_problems
        self._projects_by_root: dict[str, Project] = {}
        self._projects_by_path: dict[str, Project] = {}
        """The project of each open file, by path."""
        self._paths_with_problems: dict[tuple[Project, ResourceKey], set[str]] = {}
        """The paths that had problems when they were last reported."""
        self._stale_buffer_paths: dict[str, None] = {}
        """The open files that must be linted again."""

    def set_buffer(self, path: str, text: str) -> CachedFile | None:
        """Use `text` for the file at `path`, and return that file. Return None if no project reads `path`."""
        project = self._projects_by_path.get(path) or self._find_project(path)
        file = project.store.set_buffer(path, text.encode(errors="surrogatepass")) if project else None
        if project and file:
            self._projects_by_path[path] = project
            self._apply_file_changes(project)
            project.index_files(get_resource_key(file))
        return file

    def lint_buffer(self, path: str) -> None:
        """Report the problems of the open file at `path`."""
        self._stale_buffer_paths.pop(path, None)
        project = self._projects_by_path[path]
        file = project.store.find_file_at(path)
        if file:
            self._lint_file(project, file, is_open=True)

    def close_buffer(self, path: str) -> None:
        """Discard the buffer of `path`, so that the file on disk is used again."""
        if path in self._projects_by_path:
            project = self._projects_by_path.pop(path)
            self._stale_buffer_paths.pop(path, None)
            if project not in self._projects_by_path.values():
                self._unload_project(project)
                return
            project.store.set_buffer(path, None)
            self._refresh_directories(project)

    def find_context(self, path: str, *, index_project: bool = False) -> FileContext | None:
        """Return the `FileContext` (the outline and the resolved profile) of the file at `path`.

        With `index_project`, first index every change to its project.
        """
        project = self._projects_by_path.get(path) or self._find_project(path)
        if project is None:
            return None
        if index_project:
            for _ in self._refresh_project(project):
                pass
            while project.has_unindexed_changes:
                self._index_next_file(project)
        file = project.store.find_file_at(path)
        return FileContext(project, file) if file else None

    def refresh_projects(self) -> Iterator[None]:
        """Detect the changes on the disk. Yield after each unit of work."""
        for project in list(self._projects_by_root.values()):
            yield from self._refresh_project(project)

    def run_step(self) -> bool:
        """Run one step of the pending work with the highest priority, and return False if there is none."""
        if self._stale_buffer_paths:
            self.lint_buffer(next(iter(self._stale_buffer_paths)))
            return True
        for project in self._projects_by_root.values():
            if project.has_unindexed_changes:
                self._index_next_file(project)
                return True
        for project in self._projects_by_root.values():
            if project.lint_queue:
                resource_key, _ = project.lint_queue.popitem()
                self._lint_closed_files(project, resource_key)
                return True
        return False

    def _index_next_file(self, project: Project) -> None:
        was_indexed = project.is_indexed
        project.index_next_file()
        if project.is_indexed and not was_indexed:
            self._mark_buffers_stale(project)

    def _refresh_project(self, project: Project) -> Iterator[None]:
        self._refresh_directories(project)
        for _ in project.store.refresh_files():
            self._apply_file_changes(project)
            yield
        self._apply_file_changes(project)

    def _unload_project(self, project: Project) -> None:
        """Stop polling `project`, and clear its problems, which would otherwise become outdated."""
        self._projects_by_root = {
            root: loaded_project
            for root, loaded_project in self._projects_by_root.items()
            if loaded_project is not project
        }
        resource_keys = [key for key_project, key in self._paths_with_problems if key_project is project]
        for resource_key in resource_keys:
            for path in self._paths_with_problems.pop((project, resource_key)):
                self._report_problems(path, None, [])

    def _refresh_directories(self, project: Project) -> None:
        project.store.refresh_directories()
        self._apply_file_changes(project)

    def _apply_file_changes(self, project: Project) -> None:
        if project.collect_changes():
            self._mark_buffers_stale(project)

    def _mark_buffers_stale(self, project: Project) -> None:
        self._stale_buffer_paths.update(
            (path, None) for path, buffer_project in self._projects_by_path.items() if buffer_project is project
        )

    def _lint_closed_files(self, project: Project, resource_key: ResourceKey) -> None:
        files = [file for file in project.list_files(resource_key) if get_resource_key(file) == resource_key]
        files = [file for file in files if file.layer.writable or isinstance(file, BufferFile)]
        for path in self._paths_with_problems.get((project, resource_key), set()) - {file.path for file in files}:
            self._paths_with_problems[project, resource_key].remove(path)
            self._report_problems(path, None, [])
        for file in files:
            self._lint_file(project, file, is_open=False)

    def _lint_file(self, project: Project, file: CachedFile, *, is_open: bool) -> None:
        """Report the problems of `file`.

        An empty list is reported only if `file` is open, or had problems before.
        """
        problems = find_problems(project, file)
        project_and_resource_key = (project, get_resource_key(file))
        had_problems = file.path in self._paths_with_problems.get(project_and_resource_key, ())
        if problems:
            self._paths_with_problems.setdefault(project_and_resource_key, set()).add(file.path)
        elif had_problems:
            self._paths_with_problems[project_and_resource_key].remove(file.path)
        if problems or had_problems or is_open:
            self._report_problems(file.path, file, problems)

    def _find_project(self, path: str) -> Project | None:
        """Return the project that reads `path`, after loading it if necessary."""
        if not any(kind.has_suffix(path) for kind in STORED_KINDS):
            return None
        for layer in self._list_project_layers(Path(path)):
            root = os.path.realpath(layer.root)
            project = self._projects_by_root.get(root) or Project([layer, *self._layers[1:]])
            # `project.store` must be refreshed to know which directories it reads under `SOURCES_DIRECTORY_NAME`
            # (copies of other git repositories) and `.agents/skills`.
            needs_refresh = not {SOURCES_DIRECTORY_NAME, ".agents"}.isdisjoint(Path(path).parts)
            if not needs_refresh and not project.store.is_indexed_path(path):
                continue
            self._refresh_directories(project)
            if project.store.is_indexed_path(path):
                self._projects_by_root[root] = project
                return project
        return None

    def _list_project_layers(self, path: Path) -> list[Layer]:
        """Return the candidate project layers for `path`.

        The candidates are the parent directories that contain `MANIFEST_FILE_NAME`, then the roots of the editor's
        workspace.
        """
        default_layer = self._layers[0]
        if self._is_single_project:
            return [default_layer]
        roots = [directory for directory in path.parents if (directory / MANIFEST_FILE_NAME).is_file()]
        roots += [find_nearest_root(directory) for directory in self.workspace_directories if directory.is_dir()]
        layers = [replace(default_layer, root=root) for root in dict.fromkeys([*roots, default_layer.root])]
        return [
            layer
            for layer in layers
            if layer.get_directory(AGENTS).is_dir() or (layer.root / MANIFEST_FILE_NAME).is_file()
        ]
