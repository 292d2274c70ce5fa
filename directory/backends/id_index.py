"""Assigning ids to the files of one layer (a root directory of profiles)."""

from collections.abc import Callable, Set
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.memory import PlaceholderFile
from directory.backends.resource_kinds import SKILLS, ResourceKind
from directory.profile.ids import normalize_id

ID_CONFLICT_RULE = "contested-id"
"""The diagnostic rule id for an id that several files at the same directory depth map to."""
UNREADABLE_DIRECTORY_RULE = "unreadable-folder"
"""The diagnostic rule id for an id whose file may be in an unreadable directory of higher precedence."""


class RequiredFiles(NamedTuple):
    """The relative paths that a layer must have, and a function that returns the placeholder for a missing one."""

    paths: Set[str]
    make_placeholder: Callable[[str], CachedFile]


class IdIndex:
    """Maps each id to its file.

    If several files map to one id, the file with the lowest directory depth gets that id. A tie makes the id invalid.
    Each of the other files gets a "path id", which is derived from its whole relative path.

    If one of `required_files` is missing, an invalid placeholder gets its id.
    """

    def __init__(self, kind: ResourceKind, required_files: RequiredFiles | None = None) -> None:
        self.kind = kind
        self.files_by_id: dict[str, CachedFile] = {}
        self.conflicts: dict[str, list[CachedFile]] = {}
        """The files whose paths map to the same id, by that id."""
        self.files_without_id: set[CachedFile] = set()
        self.changed_ids: set[str] = set()
        """The ids that may have changed since `ChangePublisher` last read and reset this set."""
        self._files_by_path_id: dict[str, CachedFile] = {}
        self._pending_ids: set[str] = set()
        """The ids that the next `resolve_conflicts` must assign again."""
        self._required_files = required_files
        self._missing_paths = set(required_files.paths) if required_files else set()
        """The required paths that have neither a file nor a placeholder yet."""
        self._placeholders: dict[str, CachedFile] = {}

    def add_file(self, file: CachedFile) -> None:
        """Add `file`. The caller must call `resolve_conflicts` before the next lookup."""
        if self._required_files:
            if file.relative_path in self._placeholders:
                self.remove_file(self._placeholders.pop(file.relative_path))
            self._missing_paths.discard(file.relative_path)
        id = self.kind.derive_id(file.relative_path)
        if not id:
            self.files_without_id.add(file)
            return
        current_file = self.files_by_id.get(id)
        if current_file and (id in self.conflicts or self._files_by_path_id.get(id) is not current_file):
            self.conflicts.setdefault(id, [current_file]).append(file)
            self._pending_ids.add(id)
            return
        if self._files_by_path_id.pop(id, None):  # A regular id takes precedence over another file's path id.
            self._pending_ids.add(id)
        self.files_by_id[id] = file
        self.changed_ids.add(id)

    def remove_file(self, file: CachedFile) -> None:
        """Remove `file`. The caller must call `resolve_conflicts` before the next lookup."""
        id = self.kind.derive_id(file.relative_path)
        self.files_without_id.discard(file)
        if id in self.conflicts:
            self.conflicts[id].remove(file)
        elif id:
            del self.files_by_id[id]
        self._pending_ids.add(id)
        if self._required_files and file.relative_path in self._required_files.paths:
            self._missing_paths.add(file.relative_path)

    def get_file_ids(self, file: CachedFile) -> list[str]:
        """Return the ids that `file` has."""
        candidate_ids = (self.kind.derive_id(file.relative_path), normalize_id(file.relative_path))
        return [id for id in candidate_ids if self.files_by_id.get(id) is file]

    def find_successor(self, file: CachedFile) -> CachedFile | None:
        """Return the conflicting file that would get the id of `file` if `file` were removed."""
        id = self.kind.derive_id(file.relative_path)
        remaining_files = [other_file for other_file in self.conflicts.get(id, ()) if other_file is not file]
        successor = _find_sole_shallowest(remaining_files)
        return None if successor is self.files_by_id.get(id) else successor

    def resolve_conflicts(self) -> None:
        """Assign the ids that `add_file` and `remove_file` left pending."""
        if self._required_files:
            for path in sorted(self._missing_paths):
                placeholder = self._required_files.make_placeholder(path)
                self.add_file(placeholder)
                self._placeholders[path] = placeholder
        if not self._pending_ids:
            return
        for id in self._pending_ids & self.conflicts.keys():
            self._resolve_conflict(id)
        self.changed_ids |= self._pending_ids - {""}
        self._pending_ids = set()
        if self.kind is not SKILLS:
            self._assign_path_ids()

    def _resolve_conflict(self, id: str) -> None:
        files = self.conflicts[id]
        files.sort(key=lambda file: (get_path_depth(file.relative_path), file.relative_path))
        if len(files) < 2:
            del self.conflicts[id]
        if not files:
            del self.files_by_id[id]
        elif self.kind is SKILLS or _find_sole_shallowest(files):
            self.files_by_id[id] = files[0]
        else:
            display_paths = ", ".join(file.display_path for file in files)
            message = f'{display_paths} all give the id "{id}"; rename all but one'
            self.files_by_id[id] = PlaceholderFile(files[0], ID_CONFLICT_RULE, message)

    def _assign_path_ids(self) -> None:
        previous_files_by_path_id = self._files_by_path_id
        for id in previous_files_by_path_id:
            del self.files_by_id[id]
        self.files_without_id = {file for file in self.files_without_id if not self.kind.derive_id(file.relative_path)}

        candidates_by_path_id: dict[str, list[CachedFile]] = {}
        for id, files in self.conflicts.items():
            for file in files:
                if file is not self.files_by_id[id]:
                    candidates_by_path_id.setdefault(normalize_id(file.relative_path), []).append(file)

        self._files_by_path_id = {}
        for path_id, files in candidates_by_path_id.items():
            if len(files) == 1 and path_id not in self.files_by_id:
                self._files_by_path_id[path_id] = files[0]
            else:
                self.files_without_id.update(files)
        self.files_by_id.update(self._files_by_path_id)
        self.changed_ids.update(id for id, _ in previous_files_by_path_id.items() ^ self._files_by_path_id.items())


def get_path_depth(relative_path: str) -> int:
    """Return the number of directories in `relative_path`."""
    return relative_path.count("/")


def _find_sole_shallowest(files: list[CachedFile]) -> CachedFile | None:
    """Return the first of `files`, which are sorted by depth, unless the second is equally deep."""
    if not files:
        return None
    if len(files) > 1 and get_path_depth(files[0].relative_path) == get_path_depth(files[1].relative_path):
        return None
    return files[0]
