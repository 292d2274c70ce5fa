"""Locks between processes. On POSIX each is a `flock`, which the kernel releases when its holder exits."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

if sys.platform != "win32":  # Windows has no `fcntl`, but this module must still be importable there.
    import fcntl

_POLL_INTERVAL_SECONDS = 0.002


class ProcessLock:
    """An exclusive lock on the file at `path`.

    A child process that inherits `descriptor` keeps the lock after this process exits.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        """Release the lock, for every process that shares `descriptor`."""
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        os.close(self.descriptor)


def is_locked(path: Path) -> bool:
    """Return True if a process holds an exclusive lock on the file at `path`."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def lock_file(path: Path, timeout: float) -> Iterator[None]:
    """Hold an exclusive lock on the file at `path` on any platform, or raise `TimeoutError` after `timeout` seconds.

    The context may be exited on a different thread from the one that entered it.
    """
    descriptor = _try_lock_existing_file(path)
    if descriptor is None:
        # Imported lazily: `filelock` imports asyncio, which `directory get` must not load.
        from filelock import FileLock

        with FileLock(path, thread_local=False).acquire(timeout, poll_interval=_POLL_INTERVAL_SECONDS):
            yield
        return
    process_id = os.getpid()
    try:
        yield
    finally:
        # A forked child shares the `flock`, so it must close its descriptor without releasing the parent's lock.
        if os.getpid() == process_id:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _try_lock_existing_file(path: Path) -> int | None:
    """Open `path`, take the same `flock` as the `filelock` package at a tenth of the cost, and return the descriptor.

    Return None if the file is missing, locked or another user's, or if the system has no `flock`. `filelock` handles
    those cases.
    """
    if sys.platform == "win32":
        return None
    with suppress(OSError), ExitStack() as exit_stack:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        exit_stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        stat_result = os.fstat(descriptor)
        # A lock on a file that was just removed would exclude no other process.
        if stat_result.st_nlink and stat_result.st_uid == os.geteuid():
            exit_stack.pop_all()
            return descriptor
    return None


@contextmanager
def lock_directory(directory: Path, *, blocking: bool = True) -> Iterator[bool]:
    """Lock `directory` itself, without creating a lock file, and yield whether the lock was acquired.

    Lock nothing on Windows, on a mount without locks, or if `directory` does not exist. With `blocking=False`, also
    lock nothing if another holder has the lock.
    """
    has_lock = False
    with ExitStack() as exit_stack:
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(directory, os.O_RDONLY)
                exit_stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
                has_lock = True
        yield has_lock
