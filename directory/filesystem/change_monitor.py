"""Checking in constant time that none of many paths has changed."""

import os
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path

from directory.filesystem.stat_signature import ABSENT_SIGNATURE, read_stable_stat_signature, read_stat_signature

_MAX_STAT_PATHS = 4
"""Up to this many paths are checked with `stat`, because that costs no more than creating an inotify instance."""

# From inotify(7): IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE (for a write through `mmap`), IN_MOVED_FROM, IN_MOVED_TO,
# IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF.
_INOTIFY_MASK = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_IN_OPEN = 0x20

_LOCAL_FILE_SYSTEMS = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
"""The filesystem types on which inotify sees every write. On a network mount, inotify misses other machines' writes."""
_MAX_WATCH_LIMIT_FRACTION = 0.25
"""The fraction of the kernel's `max_user_watches` that one monitor may use."""


class ChangeMonitor:
    """Reports whether `root_paths`, `watched_paths` or `child_file_paths` may have changed since its creation.

    `root_paths` are always checked with `stat`, and may be absent. On Linux the other paths are watched with inotify. A
    write queues its inotify event before it returns, so one system call gives an exact result. `watched_paths` may be
    directories or files. Each of `child_file_paths` must be a direct child of one of `watched_paths`. The `watchfiles`
    package cannot be used for this, since it delivers events later, on another thread.
    """

    def __init__(
        self, root_paths: Sequence[str], watched_paths: Sequence[str], child_file_paths: Sequence[str]
    ) -> None:
        self._inotify_descriptor = None
        stat_paths = [*root_paths, *watched_paths, *child_file_paths]
        if len(watched_paths) + len(child_file_paths) > _MAX_STAT_PATHS:
            self._inotify_descriptor = _watch_paths(watched_paths, _INOTIFY_MASK)
        if self._inotify_descriptor is not None:
            import select

            weakref.finalize(self, os.close, self._inotify_descriptor)
            self._poller = select.poll()
            self._poller.register(self._inotify_descriptor, select.POLLIN)
            stat_paths = list(root_paths)
        self._signatures = {path: read_stable_stat_signature(path) for path in stat_paths}

    @property
    def uses_inotify(self) -> bool:
        return self._inotify_descriptor is not None

    def is_unchanged(self) -> bool:
        """Return True if no path has changed. Events are never consumed, so a forked process sees them too."""
        if self._inotify_descriptor is not None and self._poller.poll(0):
            return False
        for path, signature in self._signatures.items():
            if signature is ABSENT_SIGNATURE:
                # `os.access` is much cheaper than the exception that a failed `stat` raises.
                if os.access(path, os.F_OK):
                    return False
            elif read_stat_signature(path) != signature:
                return False
        return True


def can_watch_files(directories: Sequence[str], file_count: int) -> bool:
    """Return True if inotify works in `directories`, and `file_count` is well below the user's watch limit."""
    try:
        max_watches = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
        device_ids = {os.stat(directory).st_dev for directory in directories}
        if file_count > max_watches * _MAX_WATCH_LIMIT_FRACTION or not device_ids <= _list_local_devices():
            return False
        return _is_inotify_working(directories[0])
    except OSError:
        return False


def _list_local_devices() -> set[int]:
    """Return the devices of the mounts whose type is in `_LOCAL_FILE_SYSTEMS`. See proc_pid_mountinfo(5)."""
    device_ids = set()
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        mount_fields, _, file_system_fields = line.partition(b" - ")
        if os.fsdecode(file_system_fields.partition(b" ")[0]) in _LOCAL_FILE_SYSTEMS:
            major, minor = mount_fields.split()[2].split(b":")
            device_ids.add(os.makedev(int(major), int(minor)))
    return device_ids


def _is_inotify_working(directory: str) -> bool:
    """Return True if opening `directory` queues an event. This tests inotify without a write."""
    descriptor = _watch_paths([directory], _IN_OPEN)
    if descriptor is None:
        return False
    try:
        os.close(os.open(directory, os.O_RDONLY))
        os.set_blocking(descriptor, False)
        return bool(os.read(descriptor, 4096))
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)


def _watch_paths(paths: Sequence[str], mask: int) -> int | None:
    """Return an inotify descriptor that watches `paths` for `mask`, or None if the system cannot provide one."""
    if sys.platform != "linux":
        return None
    import ctypes

    libc = ctypes.CDLL(None)
    descriptor: int = libc.inotify_init1(os.O_CLOEXEC)
    if descriptor < 0:
        return None
    for path in paths:
        if libc.inotify_add_watch(descriptor, os.fsencode(path), mask) < 0:
            os.close(descriptor)
            return None
    return descriptor
