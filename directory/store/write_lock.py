"""A write lock for each root directory of profiles, shared between threads and exclusive between processes."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager

from directory.backends.layers import Layer
from directory.errors import UnavailableError
from directory.filesystem.atomic_write import remove_abandoned_files, translate_storage_errors
from directory.filesystem.locks import lock_file
from directory.store.state_directory import prepare_state_directory

LOCK_TIMEOUT_SECONDS = 10.0

_MAX_SHARING_THREADS = 16
"""How many more threads may share one acquisition of the lock files. The limit keeps other processes from starving."""


class WriteLocks:
    """The write locks of `layers`, each of which is one root directory.

    A layer's lock file excludes other processes. Threads that write different ids share the lock, so that their fsync
    calls overlap.
    """

    def __init__(self, layers: list[Layer]) -> None:
        self._layers = layers
        self._condition = threading.Condition()
        self._keys_by_thread: dict[int, Hashable] = {}
        """The `resource_key` that each thread passed to `acquire`, for the threads that hold the lock."""
        self._remaining_sharing_slots: dict[tuple[Layer, ...], int] = {}
        """The number of additional threads that may share the lock, by the tuple of locked layers."""
        self._lock_file_stack = ExitStack()
        self._locked_layers: set[Layer] = set()
        self._cleaned_layers: set[Layer] = set()
        """The layers from whose state directory the abandoned temporary files have been removed."""

    @property
    def holder_count(self) -> int:
        """The number of this process's threads that hold the lock."""
        return len(self._keys_by_thread)

    @contextmanager
    def acquire(self, *layers: Layer, resource_key: Hashable = None) -> Iterator[None]:
        """Lock `layers` against other processes, and against the threads that use the same `resource_key`.

        Without a `resource_key`, all other threads are excluded. The lock is reentrant.
        """
        thread_id = threading.get_ident()
        if thread_id in self._keys_by_thread:
            self._lock_layers(layers)
            yield
            return

        with self._condition:
            if not self._condition.wait_for(lambda: self._can_acquire(layers, resource_key), LOCK_TIMEOUT_SECONDS):
                raise _make_timeout_error()
            is_sharing = bool(self._keys_by_thread)
            if is_sharing:
                self._remaining_sharing_slots[layers] -= 1
            self._keys_by_thread[thread_id] = resource_key
        try:
            if not is_sharing:
                self._lock_layers(layers)
                with self._condition:
                    self._remaining_sharing_slots[layers] = _MAX_SHARING_THREADS if resource_key else 0
                    self._condition.notify_all()
            yield
        finally:
            self._release(thread_id)

    def _can_acquire(self, layers: tuple[Layer, ...], resource_key: Hashable) -> bool:
        if not self._keys_by_thread:
            return True
        if resource_key is None or resource_key in self._keys_by_thread.values():
            return False
        return self._remaining_sharing_slots.get(layers, 0) > 0

    def _lock_layers(self, layers: tuple[Layer, ...]) -> None:
        """Acquire the lock files of `layers` in order of precedence, so that two processes cannot deadlock."""
        for layer in sorted(set(layers) - self._locked_layers, key=self._layers.index):
            with translate_storage_errors():
                lock_path = prepare_state_directory(layer)
                if layer not in self._cleaned_layers:
                    self._cleaned_layers.add(layer)
                    remove_abandoned_files(layer.state_directory)
                try:
                    self._lock_file_stack.enter_context(lock_file(lock_path, LOCK_TIMEOUT_SECONDS))
                except TimeoutError:
                    raise _make_timeout_error() from None
            self._locked_layers.add(layer)

    def _release(self, thread_id: int) -> None:
        with self._condition:
            del self._keys_by_thread[thread_id]
            self._condition.notify_all()
            if not self._keys_by_thread:
                self._remaining_sharing_slots.clear()
                self._locked_layers.clear()
                self._lock_file_stack.close()


def _make_timeout_error() -> UnavailableError:
    return UnavailableError(
        f"another writer has held the lock for {LOCK_TIMEOUT_SECONDS:g} s. Nothing was changed.", hint="try again."
    )
