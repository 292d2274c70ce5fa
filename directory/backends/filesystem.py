"""The backend that caches a directory tree of one layer (a root of profiles, such as the project) on the disk.

Changes are detected by comparing stat signatures: a path's inode, size and timestamps.
"""

import os
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from directory.backends.cached_file import CachedFile, FileContent
from directory.backends.disk_file import OUTSIDE_BOUNDARY_MESSAGE, DiskFile
from directory.backends.exported_skills import MANIFEST_FILE_NAME, list_exported_skills, read_manifest_text
from directory.backends.file_tree import (
    SYMLINK_CYCLE_MESSAGE,
    DirectoryNode,
    FileTree,
    TreeLocation,
    has_file_suffix,
)
from directory.backends.resource_kinds import AGENTS, SKILLS
from directory.backends.skill_files import SkillContents
from directory.errors import UnavailableError
from directory.filesystem.atomic_write import TEMPORARY_PREFIX
from directory.filesystem.containment import ALLOW_LINK_HINT, ESCAPING_LINK_DESCRIPTION
from directory.filesystem.errors import TransientError, get_file_mode, raise_if_transient
from directory.filesystem.paths import format_path
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    UNKNOWN_SIGNATURE,
    StatSignature,
    get_age_seconds,
    get_stable_stat_signature,
    get_stat_signature,
    read_stable_stat_signature,
    read_stat_signature,
)
from directory.filesystem.walker import list_directory
from directory.git.submodules import is_submodule

_SAVE_GRACE_PERIOD_SECONDS = 0.03
"""How long a file may be absent while an editor saves it by renaming it and creating a new one."""
_SCANDIR_THRESHOLD = 64
"""With more new names than this, one `scandir` is cheaper than an `lstat` for each."""


class FilesystemBackend(FileTree[DiskFile]):
    """The files of one kind in one layer's directory. It changes only in `refresh`, `put_file` and `remove_file`."""

    def __init__(self, location: TreeLocation) -> None:
        super().__init__(location)
        self.boundary = self.layer.get_boundary(self.kind)
        self.temporary_paths: set[str] = set()
        """The temporary files of atomic writes that were found while listing directories."""
        self._required_directory = self.layer.get_required_directory(self.kind)
        self._directory_to_retry: DirectoryNode | None = None
        """The directory whose listing last raised `UnavailableError`. Every read retries it."""
        self._writing_thread_ids: set[int] = set()
        """The ids of the threads that are inside `track_local_write`."""
        self._export_manifest_path = (
            str(self.layer.root / MANIFEST_FILE_NAME) if location.has_only_skill_directories else None
        )
        """The path of the manifest of the files that `directory export` wrote. The skills listed there are skipped.

        The path is None unless this backend reads `.agents/skills`.
        """
        self._export_manifest_signature = UNKNOWN_SIGNATURE

    def list_root_paths(self) -> list[str]:
        """Return the paths on which the root's listing depends."""
        if self._export_manifest_path and self.root.signature is not ABSENT_SIGNATURE:
            return [self.root.path, self._export_manifest_path]
        return [self.root.path]

    def scan_skill(
        self, file: CachedFile, previous_contents: SkillContents | None, exit_stack: ExitStack
    ) -> SkillContents:
        from directory.backends.disk_skill import scan_disk_skill  # Imported lazily: many projects have no skills.

        return scan_disk_skill(file, self._is_skill_main_file(file), previous_contents)

    def is_root_current(self, is_full_check: bool = True) -> bool:
        """Return True if the root's listing is up to date.

        With `is_full_check=False`, ignore the signature changes that this process's own writes caused.
        """
        root = self.root
        if self._directory_to_retry:
            return False
        if root.signature is ABSENT_SIGNATURE:
            if os.access(root.path, os.F_OK):
                return False
            return self._required_directory is None or os.access(self._required_directory, os.F_OK)
        if (
            self._export_manifest_path
            and read_stat_signature(self._export_manifest_path) != self._export_manifest_signature
        ):
            return False
        if is_full_check:
            return read_stat_signature(root.path) == root.signature
        return read_stat_signature(root.path) == root.last_seen_signature or bool(self._writing_thread_ids)

    @contextmanager
    def track_local_write(self) -> Iterator[None]:
        """Wrap this process's write to the root directory, so that the write does not force a new listing.

        The root's signature after the write is stored as `last_seen_signature`. `is_root_current(is_full_check=False)`
        compares with that signature.
        """
        thread_id = threading.get_ident()
        if thread_id in self._writing_thread_ids:  # An enclosing call on this thread already tracks the write.
            yield
            return
        if self.root.signature is not ABSENT_SIGNATURE and self.is_root_current(is_full_check=False):
            self._writing_thread_ids.add(thread_id)
        try:
            yield
        finally:
            if thread_id in self._writing_thread_ids:
                self.root.last_seen_signature = read_stat_signature(self.root.path) or UNKNOWN_SIGNATURE
                self._writing_thread_ids.remove(thread_id)

    def find_stale_directories(self, is_full_check: bool = True) -> list[DirectoryNode]:
        """Return the directories to list again. This needs no lock, because the result is only a hint."""
        stale_directories = []
        # A symlink's target can appear or disappear without changing the signature of the symlink's directory. A
        # directory with `problems` (skipped children) is therefore always stale.
        if not self.is_root_current(is_full_check) or self.root.problems:
            stale_directories.append(self.root)
        for directory in list(self.directories.values()):
            if directory.parent and (directory.problems or read_stat_signature(directory.path) != directory.signature):
                stale_directories.append(directory)
        return stale_directories

    def list_loaded_files(self) -> list[DiskFile]:
        """Return the files that have cached content, and so can be stale. This needs no lock."""
        return [file for file in list(self.files.values()) if file.is_loaded]

    def find_refresh_target(self, relative_path: str) -> DiskFile | DirectoryNode | None:
        """Return what to refresh after a filesystem event for `relative_path`."""
        file = self.files.get(relative_path)
        if file and os.path.isfile(file.path):
            return file
        if relative_path.startswith(".") or "/." in relative_path:
            return None
        is_in_tree = file is not None or f"{relative_path}/" in self.directories
        if not is_in_tree and not os.path.lexists(os.path.join(self.root.path, relative_path)):
            return None
        while relative_path:
            if f"{relative_path}/" in self.directories:
                return self.directories[f"{relative_path}/"]
            relative_path = relative_path.rpartition("/")[0]
        return self.root

    def refresh(self, directories: Iterable[DirectoryNode] = (), files: Iterable[CachedFile] = ()) -> None:
        """List `directories` and read `files` again. Raise `UnavailableError` if the layer cannot be read."""
        failed_directory = self._directory_to_retry
        self._directory_to_retry = None
        try:
            if failed_directory:  # The error may also have interrupted the listing of that directory's parents.
                directories = dict.fromkeys([failed_directory, *self.find_stale_directories(), *directories])
            for directory in directories:
                self._list_directory(directory)
            for file in files:
                current_file = self.files.get(file.relative_path)
                if current_file and current_file is file:
                    self._reload_file(current_file)
        finally:
            self.id_index.resolve_conflicts()

    def put_file(self, relative_path: str, content: FileContent) -> DiskFile:
        """Record that this process has written `content` to `relative_path`, and return the file."""
        prefix, name = _split_path(relative_path)
        if prefix not in self.directories:
            self.refresh(self.find_stale_directories())
        if relative_path not in self.files:
            self._add_file(self.directories[prefix], name)
        file = self.files[relative_path]
        file.set_content(content)
        self.id_index.resolve_conflicts()
        self._mark_changed(file)
        return file

    def remove_file(self, file: CachedFile) -> None:
        """Record that this process has deleted `file`."""
        prefix, name = _split_path(file.relative_path)
        self._remove_child(self.directories[prefix], name)
        self.id_index.resolve_conflicts()

    def _mark_changed(self, file: DiskFile) -> None:
        self.id_index.changed_ids.update(self.id_index.get_file_ids(file))

    def _reload_file(self, file: DiskFile) -> None:
        if not os.path.isfile(file.path):
            prefix, name = _split_path(file.relative_path)
            directory = self.directories[prefix]
            if os.path.isdir(file.path):
                self._remove_child(directory, name)
            self._list_directory(directory)
        if self.files.get(file.relative_path) is file and file.reload():
            self._mark_changed(file)

    def _list_directory(self, directory: DirectoryNode) -> None:
        if self.directories.get(directory.prefix) is not directory:
            return
        directory.signature = UNKNOWN_SIGNATURE
        directory.last_seen_signature = UNKNOWN_SIGNATURE
        try:
            if self.boundary.contains(directory.path):
                self._update_children(directory)
            else:
                self._exclude_escaping_directory(directory)
        except TransientError:
            self._directory_to_retry = directory
            raise

    def _update_children(self, directory: DirectoryNode) -> None:
        try:
            names, stable_signature, signature = self._read_child_names(directory)
        except OSError as error:
            raise_if_transient(error)
            self._handle_listing_error(directory, error)
            return
        if self._export_manifest_path and directory is self.root:
            self._export_manifest_signature = read_stable_stat_signature(self._export_manifest_path)
            names -= list_exported_skills(read_manifest_text(self._export_manifest_path, self.boundary))
        for name in directory.child_names - names:
            self._remove_child(directory, name)
        self._clear_problems(directory)
        if not names and is_submodule(directory.path):
            self._mark_unreadable(directory, "", "this submodule is not checked out")

        new_names = []
        for name in sorted(names - directory.child_names):
            if not name.startswith("."):
                new_names.append(name)
            elif name.startswith(TEMPORARY_PREFIX):
                self.temporary_paths.add(os.path.join(directory.path, name))
        regular_file_names = _list_regular_files(directory.path) if len(new_names) > _SCANDIR_THRESHOLD else set()
        for name in new_names:
            self._add_child(directory, name, is_regular_file=name in regular_file_names)

        directory.signature = stable_signature
        directory.last_seen_signature = signature
        directory.is_listed = True

    def _read_child_names(self, directory: DirectoryNode) -> tuple[set[str], StatSignature, StatSignature]:
        """Return the names in `directory`, and its `get_stable_stat_signature` and `get_stat_signature` results.

        Retry while a file is missing from a directory that has just changed, because an editor may be saving that file.
        """
        expected_names = directory.child_names
        attempt_count = 10
        earliest_end_time = time.monotonic()
        # The first listing has no earlier names to compare with, so it retries for all of `_SAVE_GRACE_PERIOD_SECONDS`.
        if not self.root.is_listed:
            attempt_count = 20
            earliest_end_time += _SAVE_GRACE_PERIOD_SECONDS
        for _ in range(attempt_count):
            stat_result = os.stat(directory.path)
            stable_signature = get_stable_stat_signature(stat_result)
            names = set(os.listdir(directory.path))
            is_complete = expected_names <= names and time.monotonic() >= earliest_end_time
            if is_complete or get_age_seconds(os.stat(directory.path)) > _SAVE_GRACE_PERIOD_SECONDS:
                break
            expected_names = expected_names | set(filter(self.kind.has_suffix, names))
            time.sleep(_SAVE_GRACE_PERIOD_SECONDS / 10)
        return names, stable_signature, get_stat_signature(stat_result)

    def _handle_listing_error(self, directory: DirectoryNode, error: OSError) -> None:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
        if directory.parent and is_missing:
            self._remove_subdirectory(directory, directory.parent)
        elif directory.parent and not directory.child_names:
            self._mark_unreadable(directory, "", f"this directory cannot be listed: {error.strerror}")
        elif not is_missing or self._is_occupied_by_non_directory(directory):
            self._directory_to_retry = directory
            raise UnavailableError(
                f"{format_path(directory.path)} cannot be listed: {error.strerror}.",
                hint="make it a directory that this user can read.",
            )
        elif self._required_directory and not os.path.isdir(self._required_directory):
            raise UnavailableError(
                f"{format_path(str(self._required_directory))} is missing.", hint="create or mount that directory."
            )
        else:
            self._mark_absent(directory)

    def _is_occupied_by_non_directory(self, directory: DirectoryNode) -> bool:
        """Return True if a non-directory is at `directory.path`.

        Return False for a regular file named `prompts` or `skills`, which a project may have for another purpose.
        """
        return os.path.lexists(directory.path) and (self.kind is AGENTS or not os.path.isfile(directory.path))

    def _exclude_escaping_directory(self, directory: DirectoryNode) -> None:
        """Remove `directory`, which resolves outside `self.boundary`, from the tree.

        If `directory` is the root, raise `UnavailableError`. The exception is a root of skills whose parent is also
        outside `self.boundary`, which is treated as absent.
        """
        if directory.parent:
            self._remove_subdirectory(directory, directory.parent)
        elif self.kind is SKILLS and not self.boundary.contains(os.path.dirname(directory.path)):
            self._mark_absent(directory)
            directory.problems[""] = OUTSIDE_BOUNDARY_MESSAGE
        else:
            self._directory_to_retry = directory
            raise UnavailableError(
                f"{format_path(directory.path)} cannot be listed: it is reached through {ESCAPING_LINK_DESCRIPTION}.",
                hint=f"remove the symlink, or {ALLOW_LINK_HINT}.",
            )

    def _remove_subdirectory(self, directory: DirectoryNode, parent: DirectoryNode) -> None:
        # List the parent first: if the root is missing, this raises `UnavailableError` before anything is removed.
        self._list_directory(parent)
        if self.directories.get(directory.prefix) is directory:
            self._remove_child(parent, os.path.basename(directory.path))
            self._list_directory(parent)  # The name still exists but is no longer a directory, so add it again.

    def _mark_absent(self, directory: DirectoryNode) -> None:
        for name in list(directory.child_names):
            self._remove_child(directory, name)
        directory.signature = ABSENT_SIGNATURE
        directory.is_listed = True
        self._clear_problems(directory)

    def _clear_problems(self, directory: DirectoryNode) -> None:
        for name in directory.problems:
            self.unreadable_directories.pop(directory.prefix + name, None)
        directory.problems = {}

    def _add_child(self, directory: DirectoryNode, name: str, *, is_regular_file: bool) -> None:
        path = f"{directory.path}{os.sep}{name}"
        is_link = not is_regular_file and stat.S_ISLNK(get_file_mode(path, follow_symlinks=False))
        is_escaping_link = is_link and not self.boundary.contains(path)
        if not is_regular_file and not is_escaping_link and stat.S_ISDIR(get_file_mode(path)):
            self._add_subdirectory(directory, name)
        elif self.kind.has_suffix(name):
            if self._includes_file(directory, name):
                self._add_file(directory, name)
        elif is_escaping_link and has_file_suffix(name):
            directory.problems[name] = OUTSIDE_BOUNDARY_MESSAGE
        elif is_escaping_link:
            self._mark_unreadable(directory, name, OUTSIDE_BOUNDARY_MESSAGE)
        elif is_link and not self.kind.has_suffix(os.path.realpath(path)):
            self._record_unusable_link(directory, name, is_dangling=not os.path.exists(path))

    def _add_file(self, directory: DirectoryNode, name: str) -> None:
        path = f"{directory.path}{os.sep}{name}"
        file = DiskFile(self.kind, self.layer, self._display_directory, directory.prefix + name, path)
        self.files[file.relative_path] = file
        directory.child_names.add(name)
        self.id_index.add_file(file)

    def _add_subdirectory(self, parent: DirectoryNode, name: str) -> None:
        directory = self._make_subdirectory(parent, name)
        if directory is None:
            return
        if os.path.islink(directory.path):
            directory.link_target = Path(os.path.realpath(directory.path))
            if self._is_symlink_cycle(directory.path, directory.link_target):
                parent.problems[name] = SYMLINK_CYCLE_MESSAGE
                return
        self.directories[directory.prefix] = directory
        parent.child_names.add(name)
        self._list_directory(directory)

    def _is_symlink_cycle(self, link_path: str, target_path: Path) -> bool:
        """Return True if `target_path` contains the symlink or the root, or is already another symlink's target."""
        for path in (Path(link_path).parent, Path(self.root.path)):
            if path.resolve().is_relative_to(target_path):
                return True
        return any(directory.link_target == target_path for directory in self.directories.values())

    def _remove_child(self, directory: DirectoryNode, name: str) -> None:
        directory.child_names.discard(name)
        file = self.files.pop(directory.prefix + name, None)
        if file:
            self.id_index.remove_file(file)
            return
        subdirectory = self.directories.pop(f"{directory.prefix}{name}/", None)
        if subdirectory:
            self._clear_problems(subdirectory)
            for child_name in list(subdirectory.child_names):
                self._remove_child(subdirectory, child_name)


def _split_path(relative_path: str) -> tuple[str, str]:
    """Return the directory prefix and the name in `relative_path`."""
    directory, separator, name = relative_path.rpartition("/")
    return directory + separator, name


def _list_regular_files(path: str) -> set[str]:
    try:
        return {entry.name for entry in list_directory(path) if entry.is_file(follow_symlinks=False)}
    except OSError:
        return set()
