"""Atomic file writes: after a crash or a power failure, a file has either its old or its new content."""

import errno
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from directory.errors import StorageError
from directory.filesystem.errors import EXHAUSTION_ERRNOS, TransientError
from directory.filesystem.paths import format_path, read_bytes
from directory.filesystem.permissions import Permissions

if TYPE_CHECKING:
    from concurrent.futures import Executor

CAN_SYNC_BY_PATH = os.name == "posix"
"""Whether a file can be synced after it was closed. Windows cannot sync a file that is opened for reading."""

TEMPORARY_PREFIX = ".agent-directory-"
_TEMPORARY_SUFFIX = ".tmp"
_TEMPORARY_MAX_AGE_SECONDS = 60
_SYNC_THREAD_COUNT = 16
_SHARING_VIOLATION_TIMEOUT_SECONDS = 2.0 if os.name == "nt" else 0

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_RENAME_SWAP = 2

T = TypeVar("T")


@contextmanager
def translate_storage_errors(outcome: str = "Nothing was changed") -> Iterator[None]:
    """Convert `OSError` to `StorageError` or `TransientError`. `outcome` states what was changed."""
    try:
        yield
    except OSError as error:
        reason = f"{error.strerror} (errno {error.errno})"
        if error.errno in EXHAUSTION_ERRNOS:
            raise TransientError(f"{reason}. {outcome}.", hint="try again.") from error
        target_description = format_path(os.fsdecode(error.filename)) if error.filename else "to the disk"
        raise StorageError(
            f"cannot write {target_description}: {reason}. {outcome}.",
            hint="check free space and file permissions.",
            details={"errno": error.errno},
        ) from error


def retry_on_sharing_violation(replace_file: Callable[[], T]) -> T:
    """Call `replace_file`, with retries on Windows, which cannot replace a file that a reader has open."""
    deadline = time.monotonic() + _SHARING_VIOLATION_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return replace_file()
        time.sleep(0.001)
    return replace_file()


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to the disk."""
    if os.name != "nt":  # Windows cannot open a directory, and NTFS journals renames.
        _sync_path(directory)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_descriptor(descriptor: int) -> None:
    """Flush the open file `descriptor` to the disk."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # On macOS, fsync leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Network mounts do not support F_FULLFSYNC.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def make_directory(directory: Path, mode: int = 0o777) -> None:
    """Create `directory` with `mode`, and its missing parents, durably."""
    if not directory.is_dir():
        make_directory(directory.parent)
        directory.mkdir(mode, exist_ok=True)
        sync_directory(directory.parent)


def create_file(
    path: Path, data: bytes, *, permissions: Permissions | None = None, private: bool = False, sync: bool = True
) -> None:
    """Create `path` with `data`. It gets `permissions`, or mode 0600 if `private`, or else the default mode."""
    mode = 0o600 if permissions or private else 0o666
    # An explicit buffer size saves the system call that tests for a terminal.
    with open(path, "xb", io.DEFAULT_BUFFER_SIZE, opener=lambda name, flags: os.open(name, flags, mode)) as stream:
        if permissions:
            permissions.apply(path)
        stream.write(data)
        stream.flush()
        if sync:
            sync_descriptor(stream.fileno())


@contextmanager
def stage_file(
    directory: Path, data: bytes, *, permissions: Permissions | None = None, private: bool = False, sync: bool = True
) -> Iterator[Path]:
    """Yield a temporary file in `directory`, made by `create_file`. Remove it afterwards unless it was renamed."""
    path = _make_temporary_path(directory)
    try:
        create_file(path, data, permissions=permissions, private=private, sync=sync)
        yield path
    finally:
        path.unlink(missing_ok=True)


def _make_temporary_path(directory: Path) -> Path:
    return directory / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}{_TEMPORARY_SUFFIX}"


def rename_no_replace(source_path: Path, target_path: Path) -> None:
    """Rename `source_path` to `target_path`, or raise `FileExistsError` if `target_path` exists."""
    try:
        os.link(source_path, target_path)
    except OSError as error:
        if isinstance(error, FileExistsError) or os.path.lexists(target_path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target_path)) from None
        os.rename(source_path, target_path)  # FAT and some network mounts have no hard links.
    else:
        source_path.unlink()


def exchange_files(source_path: Path | None, target_path: Path) -> bytes | None:
    """Replace `target_path` with `source_path`, or remove it if `source_path` is None. Return its old bytes.

    An external editor takes no lock and may save at any time, so only an atomic exchange gives the exact bytes that
    were replaced. Return None if the system has no atomic exchange, or if the old bytes cannot be read.

    The old file may be left at `source_path`. The caller must then remove that path, as `stage_file` does. A removal
    can block on the disk, so it should run outside any lock that readers take.
    """
    if source_path is None:
        removed_path = _make_temporary_path(target_path.parent)
        target_path.rename(removed_path)
        try:
            return _try_read_bytes(removed_path)
        finally:
            removed_path.unlink(missing_ok=True)
    if _try_exchange(source_path, target_path):
        return _try_read_bytes(source_path)
    source_path.replace(target_path)
    return None


def _try_read_bytes(path: Path) -> bytes | None:
    try:
        return read_bytes(path)
    except OSError:
        return None


def exchange_paths(first_path: Path, second_path: Path) -> None:
    """Swap the files or directories `first_path` and `second_path`, either of which may be absent.

    This is atomic on Linux and macOS. On other platforms, `second_path` is briefly absent.
    """
    if not os.path.lexists(first_path):
        if os.path.lexists(second_path):
            second_path.rename(first_path)
    elif not os.path.lexists(second_path):
        first_path.rename(second_path)
    elif not _try_exchange(first_path, second_path):
        temporary_path = _make_temporary_path(first_path.parent)
        retry_on_sharing_violation(lambda: second_path.rename(temporary_path))
        try:
            first_path.rename(second_path)
        except OSError:
            temporary_path.rename(second_path)
            raise
        temporary_path.rename(first_path)


def _try_exchange(first_path: Path, second_path: Path) -> bool:
    libc = _load_libc()
    if hasattr(libc, "renameat2"):  # Linux
        return bool(libc.renameat2(_AT_FDCWD, bytes(first_path), _AT_FDCWD, bytes(second_path), _RENAME_EXCHANGE) == 0)
    if hasattr(libc, "renamex_np"):  # macOS
        return bool(libc.renamex_np(bytes(first_path), bytes(second_path), _RENAME_SWAP) == 0)
    return False


@cache
def _load_libc() -> Any:
    import ctypes  # Imported lazily, because only writes need it.

    return ctypes.CDLL(None) if os.name == "posix" else None


def write_atomic(path: Path, data: bytes, *, private: bool = False, sync: bool = True) -> None:
    """Create or replace `path` with `data` atomically. With `private`, its mode is 0600."""
    make_directory(path.parent)
    with stage_file(path.parent, data, private=private, sync=sync) as temporary_path:
        retry_on_sharing_violation(lambda: os.replace(temporary_path, path))
    if sync:
        sync_directory(path.parent)


def write_new_files(directory: Path, data_by_name: Mapping[str, bytes]) -> None:
    """Create `data_by_name`, which maps names to content, in `directory`.

    The files are created in order, each atomically. Raise `FileExistsError` instead of replacing an existing file.
    """
    make_directory(directory)
    temporary_paths = {name: _make_temporary_path(directory) for name in data_by_name}

    try:
        _run_concurrently(lambda name: create_file(temporary_paths[name], data_by_name[name]), list(data_by_name))
        for name, temporary_path in temporary_paths.items():
            rename_no_replace(temporary_path, directory / name)
    finally:
        for temporary_path in temporary_paths.values():
            temporary_path.unlink(missing_ok=True)
    sync_directory(directory)


def _run_concurrently(write: Callable[[T], None], items: Sequence[T]) -> None:
    """Call `write` for each of `items` on a thread pool, so that the filesystem commits their syncs together."""
    from concurrent import futures

    def write_partition(start_index: int) -> None:
        for item in items[start_index::_SYNC_THREAD_COUNT]:
            write(item)

    # Submit one task per thread, because a future per item costs more CPU time than the write.
    with futures.ThreadPoolExecutor(_SYNC_THREAD_COUNT) as pool:
        list(pool.map(write_partition, range(min(len(items), _SYNC_THREAD_COUNT))))


class SyncBatch:
    """The fsync calls of a group of writes. They run immediately or, if `is_deferred`, concurrently in `flush`.

    With `uses_background_thread`, `sync_during_block` syncs concurrently with the I/O of its `with` block.
    """

    def __init__(self, *, is_deferred: bool = False, uses_background_thread: bool = False) -> None:
        self.is_deferred = is_deferred
        self.syncs_after_close = is_deferred or (uses_background_thread and CAN_SYNC_BY_PATH)
        """Whether this batch syncs temporary files by path. If so, the caller creates them with `sync=False`."""
        self._deferred_paths: dict[Path, None] = {}

    def add_created_file(self, path: Path) -> None:
        """If `is_deferred`, sync `path` in `flush`. The file must have been created with `sync=not is_deferred`."""
        if self.is_deferred:
            self._deferred_paths[path] = None

    def add_directory(self, directory: Path) -> None:
        """Sync `directory`, now or in `flush`."""
        if self.is_deferred:
            self._deferred_paths[directory] = None
        else:
            sync_directory(directory)

    def flush(self) -> None:
        """Sync the paths that were deferred."""
        paths = list(self._deferred_paths)
        self._deferred_paths.clear()
        _run_concurrently(_sync_path, paths)

    @contextmanager
    def sync_during_block(self, path: Path) -> Iterator[None]:
        """Sync the file at `path` by the end of the block or, if `is_deferred`, in `flush`.

        The file must have been created with `sync=not syncs_after_close`.
        """
        if self.is_deferred or not self.syncs_after_close:
            self.add_created_file(path)
            yield
            return
        try:
            wait_for_sync = _get_sync_executor(os.getpid()).submit(_sync_path, path).result
        except RuntimeError:  # No thread can start, as when the interpreter is shutting down.
            wait_for_sync = partial(_sync_path, path)
        try:
            yield
        finally:
            wait_for_sync()


@cache
def _get_sync_executor(process_id: int) -> "Executor":
    """Return the executor of the process `process_id`.

    `process_id` is the cache key, because a forked child does not inherit its parent's threads.
    """
    from concurrent import futures

    return futures.ThreadPoolExecutor(_SYNC_THREAD_COUNT, "directory-sync")


def remove_if_abandoned(path: str) -> None:
    """Remove `path` if it is a temporary file too old to belong to a running writer."""
    name = os.path.basename(path)
    if name.startswith(TEMPORARY_PREFIX) and name.endswith(_TEMPORARY_SUFFIX):
        with suppress(OSError):
            if time.time() - os.lstat(path).st_mtime > _TEMPORARY_MAX_AGE_SECONDS:
                os.unlink(path)


def remove_abandoned_files(directory: Path) -> None:
    """Remove the temporary files that a killed writer left in `directory`."""
    for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        remove_if_abandoned(str(path))
