"""Comparing a `Store`'s cached files with the disk, with as few system calls as each kind of read allows.

A layer is one root directory of profiles. A file in a higher layer shadows (is served instead of) a lower layer's file
with the same id, so a read must also check for new files.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.disk_file import DiskFile, find_stale_files
from directory.backends.file_tree import DirectoryNode
from directory.backends.filesystem import FilesystemBackend
from directory.backends.resource_kinds import AGENTS, PROMPTS, RESOURCE_KINDS, SKILLS, STORED_KINDS, ResourceKind
from directory.errors import UnavailableError
from directory.filesystem.stat_signature import read_stat_signature
from directory.store.cached_profile import CachedProfile, is_shadowable, list_checked_subdirectories
from directory.store.change_publisher import ChangePublisher
from directory.store.source_tracker import SourceTracker
from directory.store.store_state import StoreState

POLL_INTERVAL_SECONDS = 1.7

_MAX_CHEAP_POLL_FILES = 500
_MAX_CHEAP_POLL_DIRECTORIES = 100

StaleFileFinder = Callable[[list[DiskFile]], list[DiskFile]]


class StalePaths(NamedTuple):
    """The directories of one backend to list again, and its files to read again."""

    directories: Iterable[DirectoryNode] = ()
    files: Iterable[CachedFile] = ()


class ChangeDetector:
    """Refreshes `state` from the disk and publishes the changes as events.

    The caller must hold `state.lock` for every method except `poll` and `refresh_paths`.

    With `is_full_check=False`, a method assumes that no other process changed a directory in the same clock tick as
    this process's last write there. That assumption avoids listing the directory.
    """

    def __init__(self, state: StoreState, publisher: ChangePublisher, source_tracker: SourceTracker | None) -> None:
        self._state = state
        self._publisher = publisher
        self._source_tracker = source_tracker
        self._last_poll_time = time.monotonic()

    def start_change_tracking(self, profile_ids: Iterable[str] | None = None) -> None:
        """Load every file, and from now on log each change. `profile_ids` limits the profiles that are loaded."""
        if not self._state.is_tracking:
            self.poll()
            self._publisher.start_change_tracking(profile_ids)

    def poll(
        self, kinds: Sequence[ResourceKind] = RESOURCE_KINDS, stale_file_finder: StaleFileFinder = find_stale_files
    ) -> None:
        """Check every directory and loaded file of `kinds`. `state.lock` is taken only to apply the changes."""
        if set(kinds) == set(RESOURCE_KINDS):
            self._last_poll_time = time.monotonic()
        stale_paths = {}
        for backend in self._state.list_disk_backends(kinds):
            stale_paths[backend] = StalePaths(
                backend.find_stale_directories(), stale_file_finder(backend.list_loaded_files())
            )
        stale_skills = self._state.skills.find_stale_skills() if SKILLS in kinds else []
        with self._state.lock:
            self._state.skills.mark_stale(stale_skills)
            if self.refresh_sources():
                stale_paths = {
                    backend: stale_paths.get(backend) or StalePaths(backend.find_stale_directories())
                    for backend in self._state.list_disk_backends(kinds)
                }
            self.refresh_paths(stale_paths)

    def refresh_sources(self) -> bool:
        """Replace all `source` layers (copies of pinned git repositories) if `agent-directory.lock` has changed.

        Return True if the layers were replaced.
        """
        try:
            layers = self._source_tracker.find_changed_layers() if self._source_tracker else None
        except UnavailableError:
            self._state.report_outage()
            raise
        if layers is None:
            return False
        self._publisher.invalidate_backends(self._state.replace_source_layers(layers))
        backends = [backend for backend in self._state.list_disk_backends(STORED_KINDS) if backend.layer.source]
        self.refresh_paths({backend: StalePaths([backend.root]) for backend in backends})
        return True

    def refresh_skills(self) -> None:
        """Refresh every skill, unless the skill cache's `ChangeMonitor` shows that none has changed."""
        self._poll_if_due()
        self.refresh_sources()
        if not self._state.skills.is_current():
            with self._state.skills.monitor_changes():
                self.poll([SKILLS])

    def refresh_paths(self, stale_paths: Mapping[FilesystemBackend, StalePaths]) -> None:
        """Refresh the `stale_paths` of each backend."""
        with self._state.lock:
            try:
                for backend, paths in stale_paths.items():
                    backend.refresh(paths.directories, paths.files)
            except UnavailableError:
                self._state.report_outage()
                raise
            finally:
                self._publisher.publish_changes()

    def refresh_index(self, kinds: Sequence[ResourceKind]) -> None:
        """Refresh the files of `kinds` before they are listed.

        If there are many files and a `Watcher` is running, check only each layer's top-level directory.
        """
        if self._is_cheap_to_poll(RESOURCE_KINDS):
            self.poll()  # Poll all kinds, so that the event log includes every save before the listing.
        elif self._state.is_watched and not self._is_cheap_to_poll(kinds):
            self.refresh_roots(kinds, is_full_check=False)
            self._publisher.publish_changes()
        else:
            self.poll(kinds)

    def refresh_roots(self, kinds: Iterable[ResourceKind], is_full_check: bool = True) -> None:
        """Detect an unavailable layer, or a new file directly in a layer's directory of `kinds`."""
        self.refresh_sources()
        for kind in kinds:
            stale_paths = {}
            for backend in self._state.disk_backends[kind]:
                # Installed packages rarely change, so after the first scan only polls check them.
                should_check = backend.layer.writable or not backend.root.is_listed
                if should_check and not backend.is_root_current(is_full_check):
                    stale_paths[backend] = StalePaths([backend.root])
            if stale_paths:
                self.refresh_paths(stale_paths)

    def refresh_directories(self, kinds: Sequence[ResourceKind], is_full_check: bool = True) -> None:
        """Detect a new file of `kinds` in any directory.

        If there are many subdirectories and a `Watcher` is running, check only each layer's top-level directory.
        """
        backends = self._state.list_disk_backends(kinds)
        directory_count = sum(len(backend.directories) for backend in backends)
        if self._state.is_watched and directory_count > _MAX_CHEAP_POLL_DIRECTORIES:
            self.refresh_roots(kinds, is_full_check)
        else:
            self.refresh_paths(
                {backend: StalePaths(backend.find_stale_directories(is_full_check)) for backend in backends}
            )

    def refresh_writable_directories(self, kind: ResourceKind) -> None:
        """Detect a new file of `kind` in any directory of a writable layer, even if there are many directories."""
        backends = self._state.writable_backends[kind]
        self.refresh_paths(
            {backend: StalePaths(backend.find_stale_directories(is_full_check=False)) for backend in backends}
        )

    def refresh_profile(self, id: str) -> None:
        """Refresh the files of the profile `id`, of its ancestors and of the system prompts that they include."""
        self._poll_if_due()
        if self._state.get_current_profile(id):
            return
        self._refresh_stale_profile(id)
        # If the source layers changed during the refresh, the profile may mix old and new files, so refresh again.
        while self.refresh_sources():
            self._refresh_stale_profile(id)

    def _refresh_stale_profile(self, id: str) -> None:
        profile = self._refresh_inheritance_chain(id, is_full_check=False)
        if profile is None or not profile.has_recorded_dependencies:
            self.refresh_directories((AGENTS, PROMPTS))  # A missing file may have just appeared in a subdirectory.
        elif not profile.is_shadowable:
            return
        self._refresh_inheritance_chain(id, is_full_check=True)

    def refresh_entry(self, kind: ResourceKind, id: str) -> None:
        """Refresh the file of `id`."""
        self._poll_if_due()
        self.refresh_roots([kind], is_full_check=False)
        try:
            file = self._refresh_file(kind, id)
            if file is None:
                self.refresh_directories([kind])
            elif is_shadowable(file):
                self._detect_shadowing_files(kind, is_full_check=True)
            if self._state.indexes[kind].find_file(id) is not file:
                self._refresh_file(kind, id)
        finally:
            self._publisher.publish_changes()

    def refresh_shadowed_files(self, kind: ResourceKind, id: str) -> None:
        """Refresh the file of `id` in each writable layer, even where a higher layer shadows it."""
        for backend in self._state.writable_backends[kind]:
            file = backend.find_file(id)
            if file and not file.is_current():
                self.refresh_paths({backend: StalePaths(files=[file])})

    def refresh_write_target(self, kind: ResourceKind, id: str, is_new: bool) -> None:
        """Refresh the file that a write to `id` would replace or shadow. Pass `is_new` if the write creates `id`."""
        index = self._state.indexes[kind]
        self.start_change_tracking()
        # Refresh the roots so that `WriteResult.affected` includes a child profile that was just saved.
        self.refresh_roots((AGENTS, PROMPTS), is_full_check=False)
        file = index.find_file(id)
        if file and file.layer.kind == "project" and file.content.revision and os.path.isfile(file.path):
            # No layer can shadow a project file, so skip listing the directories. The cost of the write is then
            # independent of the file count.
            self.refresh_paths({self._state.get_writable_backend(kind, file.layer, file): StalePaths(files=[file])})
            return
        # `is_full_check=False` may miss a new file. That is safe if `is_new`, because creating a file fails if its path
        # exists.
        self.refresh_directories([kind], is_full_check=not is_new)
        if not is_new or index.find_file(id):
            self.refresh_entry(kind, id)

    def _poll_if_due(self) -> None:
        if not self._state.is_watched and time.monotonic() - self._last_poll_time > POLL_INTERVAL_SECONDS:
            self.poll()

    def _is_cheap_to_poll(self, kinds: Iterable[ResourceKind]) -> bool:
        file_count = sum(len(backend.files) for backend in self._state.list_disk_backends(kinds))
        return file_count <= _MAX_CHEAP_POLL_FILES

    def _detect_shadowing_files(self, kind: ResourceKind, is_full_check: bool) -> None:
        """Detect a new file of `kind` that may shadow a cached one.

        Check each layer's top-level directory and, with `is_full_check`, those in `list_checked_subdirectories`.
        """
        self.refresh_roots([kind], is_full_check)
        if not is_full_check:
            return
        for backend in self._state.writable_backends[kind]:
            directories = find_changed_subdirectories(backend)
            if directories:
                self.refresh_paths({backend: StalePaths(directories)})

    def _refresh_file(self, kind: ResourceKind, id: str, depth: int = 0) -> CachedFile | None:
        """Refresh and return the file of `id`, after skipping `depth` files with that id from the highest layer down.

        If the selected file was deleted, refresh and return the file that is now at `depth`.
        """
        index = self._state.indexes[kind]
        while True:
            file = index.find_file(id, depth)
            if file is None or file.is_current():
                return file
            for backend in self._state.disk_backends[kind]:
                if backend.layer is file.layer:
                    backend.refresh(files=list(backend.get_conflicting_files(id)) or [file])
            if index.find_file(id, depth) is file:
                return file

    def _refresh_inheritance_chain(self, id: str, is_full_check: bool) -> CachedProfile | None:
        """Refresh all files of the profile `id`, and record them as dependencies if the profile has no error."""
        state = self._state
        backends = list(state.writable_backends[AGENTS])
        self._detect_shadowing_files(AGENTS, is_full_check)
        try:
            files = self._refresh_ancestors(id)
            fragment_names = dict.fromkeys(
                fragment_name for file in files for fragment_name in file.values.get("include", ())
            )
            if fragment_names:
                backends += state.writable_backends[PROMPTS]
                self._detect_shadowing_files(PROMPTS, is_full_check)
            for fragment_name in fragment_names:
                fragment_file = self._refresh_file(PROMPTS, fragment_name)
                if fragment_file:
                    files.append(fragment_file)
        finally:
            self._publisher.publish_changes()
        profile = state.get_profile(id)
        if profile and profile.resolved and not profile.resolved.error:
            profile.set_dependencies(backends, files)
        return profile

    def _refresh_ancestors(self, id: str) -> list[CachedFile]:
        """Refresh and return the files of `id` and its ancestors, up to a missing file or a cycle."""
        files = []
        visited_ids = {id}
        depth = 0
        while file := self._refresh_file(AGENTS, id, depth):
            files.append(file)
            parent_id = file.values.get("extends")
            if parent_id == id:
                depth += 1
            elif parent_id is None or parent_id in visited_ids:
                break
            else:
                id = parent_id
                depth = 0
                visited_ids.add(id)
        return files


def find_changed_subdirectories(backend: FilesystemBackend) -> list[DirectoryNode]:
    """Return the stale directories among `list_checked_subdirectories(backend)`."""
    directories = list_checked_subdirectories(backend)
    return [directory for directory in directories if read_stat_signature(directory.path) != directory.signature]
