"""Skipping the `stat` calls of a periodic check for changes (a poll), for the files that inotify shows unchanged."""

import os
import time
from collections.abc import Callable

from directory.backends.disk_file import DiskFile
from directory.filesystem.change_monitor import ChangeMonitor, can_watch_files

MIN_MONITORED_FILES = 500
"""Fewer files are cheap enough to check in every poll."""

_MIN_RESTART_SECONDS = 10.0
"""The minimum interval between two starts of a `ChangeMonitor`."""
_FULL_CHECK_INTERVAL_SECONDS = 18.0
"""How often every file is checked with `stat` anyway. inotify misses a write through a memory map that stays open."""


class PollFilter:
    """Finds the stale files of one directory tree with `stale_file_finder`, unless inotify shows no change.

    Each file has its own watch, which also reports a write through a hard link. Symlinks are always checked.
    """

    def __init__(self, stale_file_finder: Callable[[list[DiskFile]], list[DiskFile]]) -> None:
        self.has_skipped_files = False
        """Whether the last call of `find_stale_files` relied on the `ChangeMonitor` instead of `stat`."""
        self._stale_file_finder = stale_file_finder
        self._monitor: ChangeMonitor | None = None
        self._monitored_files: list[DiskFile] = []
        self._symlinks: list[DiskFile] = []
        self._were_all_files_current = False
        """Whether the last full check found no stale file, other than a symlink."""
        self._next_monitor_start_time = 0.0
        self._next_full_check_time = 0.0

    def find_stale_files(self, files: list[DiskFile]) -> list[DiskFile]:
        """Return those of `files` that may have changed since they were read."""
        now = time.monotonic()
        if self._monitor and not (
            self._were_all_files_current and files == self._monitored_files and self._monitor.is_unchanged()
        ):
            self._monitor = None
            self._were_all_files_current = False
        self.has_skipped_files = self._monitor is not None and now < self._next_full_check_time
        if self.has_skipped_files:
            return self._stale_file_finder(self._symlinks)

        # Start the monitor before the full check. Otherwise a change after the check and before the start would be
        # missed.
        if self._monitor is None and self._were_all_files_current and now >= self._next_monitor_start_time:
            self._next_monitor_start_time = now + _MIN_RESTART_SECONDS
            self._start_monitor(files)
        self._were_all_files_current = False
        stale_files = self._stale_file_finder(files)
        self._were_all_files_current = all(file.may_be_link for file in stale_files)
        self._next_full_check_time = now + _FULL_CHECK_INTERVAL_SECONDS
        return stale_files

    def _start_monitor(self, files: list[DiskFile]) -> None:
        self._monitored_files = files
        self._symlinks = [file for file in files if file.may_be_link]
        paths = [file.path for file in files if not file.may_be_link]
        directories = sorted({path.rpartition(os.sep)[0] for path in paths})
        if paths and can_watch_files(directories, len(paths)):
            monitor = ChangeMonitor(directories, paths, ())
            self._monitor = monitor if monitor.uses_inotify else None
