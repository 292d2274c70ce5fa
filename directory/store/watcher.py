"""Detecting changes to a `Store`'s files in the background.

Polling finds every change, and filesystem events are only hints. A backend caches one directory tree of the store.
"""

import logging
import os
import threading
import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

from directory.backends.disk_file import DiskFile, find_stale_files
from directory.backends.file_tree import DirectoryNode
from directory.backends.filesystem import FilesystemBackend
from directory.backends.resource_kinds import SKILLS
from directory.errors import UnavailableError
from directory.store.change_detection import POLL_INTERVAL_SECONDS, ChangeDetector, StalePaths
from directory.store.poll_filter import MIN_MONITORED_FILES, PollFilter
from directory.store.store_state import StoreState

logger = logging.getLogger("directory")

_MIN_POLL_DELAY_SECONDS = 0.25
_DELAY_PER_CPU_SECOND = 50
"""The seconds to wait between polls for each second of CPU time that the last poll used."""
_STAT_BATCH_SIZE = 500
_MAX_LOCKED_BATCH_SECONDS = 0.01


class _WatchedDirectory(NamedTuple):
    real_path: str
    inode: int


class Watcher:
    """One thread that polls, and one that forwards filesystem events."""

    def __init__(self, state: StoreState, detector: ChangeDetector) -> None:
        self.stopped = threading.Event()
        self._state = state
        self._detector = detector
        self._poll_filters: dict[DiskFile, PollFilter] = {}
        """The filters that the current poll uses. Each backend's filter is keyed by the backend's first file."""
        self._previous_poll_filters: dict[DiskFile, PollFilter] = {}
        self._threads = [
            threading.Thread(target=self._run_poll_loop, daemon=True),
            threading.Thread(target=self._run_event_loop, daemon=True),
        ]

    def start(self) -> None:
        """Start the threads."""
        self._state.is_watched = True
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Set `stopped`, wake the event log's readers, and wait for the threads."""
        self.stopped.set()
        self._state.event_log.notify_readers()
        for thread in self._threads:
            thread.join()
        self._state.is_watched = False
        self._poll_filters.clear()
        self._previous_poll_filters.clear()

    def _run_poll_loop(self) -> None:
        delay_seconds = 0.0
        while not self.stopped.wait(delay_seconds):
            start_time = time.monotonic()
            start_cpu_time = time.thread_time()
            self._previous_poll_filters = self._poll_filters
            self._poll_filters = {}
            try:
                self._detector.poll(stale_file_finder=self._find_stale_files)
                if not self._state.is_tracking:
                    self._load_files()
            except UnavailableError:
                pass  # Each read reports this error itself. Keep polling until the directory is available again.
            except Exception:
                logger.exception("Polling for changes failed, and will be retried")
            proportional_delay_seconds = (time.thread_time() - start_cpu_time) * _DELAY_PER_CPU_SECOND
            max_delay_seconds = POLL_INTERVAL_SECONDS - (time.monotonic() - start_time)
            if any(poll_filter.has_skipped_files for poll_filter in self._poll_filters.values()):
                proportional_delay_seconds = max_delay_seconds
            delay_seconds = max(min(proportional_delay_seconds, max_delay_seconds), _MIN_POLL_DELAY_SECONDS)

    def _find_stale_files(self, files: list[DiskFile]) -> list[DiskFile]:
        """Return the stale files among `files`, which all belong to one backend."""
        if len(files) < MIN_MONITORED_FILES:
            return self._find_stale_files_in_batches(files)
        poll_filter = self._previous_poll_filters.get(files[0]) or PollFilter(self._find_stale_files_in_batches)
        self._poll_filters[files[0]] = poll_filter
        return poll_filter.find_stale_files(files)

    def _find_stale_files_in_batches(self, files: list[DiskFile]) -> list[DiskFile]:
        """Return the stale files among `files`, holding `StoreState.lock` for each batch unless `stat` is slow.

        Each `stat` releases the GIL. Contending for the GIL with a busy reader thread is slower for both threads than
        making that reader wait for the lock.
        """
        stale_files = []
        batch_seconds = 0.0
        for start in range(0, len(files), _STAT_BATCH_SIZE):
            with self._state.lock if batch_seconds < _MAX_LOCKED_BATCH_SECONDS else nullcontext():
                start_time = time.monotonic()
                stale_files += find_stale_files(files[start : start + _STAT_BATCH_SIZE])
                batch_seconds = time.monotonic() - start_time
            time.sleep(0.001)
        return stale_files

    def _load_files(self) -> None:
        """Load every file, and start logging changes as events.

        `StoreState.lock` is released between files, so that reads can run meanwhile.
        """
        for backend in self._state.list_disk_backends():
            for file in list(backend.files.values()):
                if self.stopped.is_set():
                    return
                with self._state.lock:
                    file.load()
        with self._state.lock:
            self._detector.start_change_tracking()

    def _run_event_loop(self) -> None:
        while not self.stopped.is_set():
            try:
                self._forward_events(self._find_watched_directories())
            except Exception as error:  # watchfiles raises for undecodable names and at the OS limit on watches.
                logger.debug("Filesystem events are unavailable; polling continues: %s", error)
                self.stopped.wait(POLL_INTERVAL_SECONDS)

    def _find_watched_directories(self) -> dict[FilesystemBackend, _WatchedDirectory]:
        directories = {}
        for backend in self._state.list_disk_backends():
            path = backend.root.path
            with suppress(OSError):
                if backend.layer.writable and os.path.exists(path) and backend.boundary.contains(path):
                    directories[backend] = _WatchedDirectory(os.path.realpath(path), os.stat(path).st_ino)
        return directories

    def _forward_events(self, directories: dict[FilesystemBackend, _WatchedDirectory]) -> None:
        """Forward filesystem events to the `ChangeDetector`.

        Return when one of `directories` is replaced, because the OS watch stays attached to the old inode.
        """
        from watchfiles import watch  # Imported lazily: watchfiles imports anyio, which `directory get` must not load.

        watched_paths = {directory.real_path for directory in directories.values()}
        if not watched_paths:
            self.stopped.wait(_MIN_POLL_DELAY_SECONDS)
            return
        skill_prefixes = tuple(
            directory.real_path + os.sep for backend, directory in directories.items() if backend.kind is SKILLS
        )
        event_batches = watch(
            *watched_paths,
            watch_filter=None,
            step=10,  # In milliseconds. watchfiles also wakes at this interval when idle.
            debounce=50,
            rust_timeout=500,
            yield_on_timeout=True,
            force_polling=False,
            stop_event=self.stopped,
        )
        next_check_time = 0.0
        for event_batch in event_batches:
            event_paths = {path for _, path in event_batch}
            with suppress(UnavailableError), self._state.lock:
                stale_paths = {}
                if event_paths:
                    for backend, directory in directories.items():
                        stale_paths[backend] = _map_event_paths(backend, directory.real_path, event_paths)
                self._detector.refresh_paths(stale_paths)
                # A backend tracks only Markdown files, so poll to detect changes to a skill's other files.
                if any(path.startswith(skill_prefixes) for path in event_paths):
                    self._detector.poll([SKILLS])
            if event_paths & watched_paths:
                return
            if time.monotonic() >= next_check_time:
                next_check_time = time.monotonic() + _MIN_POLL_DELAY_SECONDS
                if self._find_watched_directories() != directories:
                    return


def _map_event_paths(backend: FilesystemBackend, real_root: str, event_paths: set[str]) -> StalePaths:
    """Return what to refresh in `backend`, whose directory is `real_root`, after events for `event_paths`."""
    directories = set()
    files = set()
    prefix = real_root + os.sep
    for path in event_paths:
        if path.startswith(prefix):
            file_or_directory = backend.find_refresh_target(path.removeprefix(prefix).replace(os.sep, "/"))
            if isinstance(file_or_directory, DirectoryNode):
                directories.add(file_or_directory)
            elif file_or_directory:
                files.add(file_or_directory)
    return StalePaths(directories, files)
