"""`Store`: the package's entry point for reads and writes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from directory.backends.filesystem import FilesystemBackend
from directory.backends.layers import Layer
from directory.backends.resource_kinds import RESOURCE_KINDS, ResourceKind
from directory.store.change_detection import ChangeDetector
from directory.store.change_publisher import ChangePublisher
from directory.store.layered_index import IndexEntry
from directory.store.snapshot import Snapshot
from directory.store.source_tracker import SourceTracker
from directory.store.store_state import BackendFactory, StoreState
from directory.store.write_plan import WritePlan, WriteResult

if TYPE_CHECKING:
    from directory.store.watcher import Watcher
    from directory.store.writer import Writer


class Store:
    """The files of `layers` (the root directories of profiles, highest precedence first) as one thread-safe view.

    Each `read_*` method checks one subset of the files against the disk, and opens a `Snapshot`. Only the requested
    files are read, until a listing, a write or a `Watcher` needs every file.

    The `source` layers (copies of pinned git repositories) are loaded from `agent-directory.lock`, and are not in
    `layers`. With `has_fixed_sources`, `agent-directory.lock` is not read, and `layers` may include `source` layers.
    """

    def __init__(
        self,
        layers: list[Layer],
        create_backend: BackendFactory = FilesystemBackend,
        *,
        has_fixed_sources: bool = False,
    ) -> None:
        self.layers = layers
        self._state = StoreState(layers, create_backend)
        self.event_log = self._state.event_log
        self._publisher = ChangePublisher(self._state)
        source_tracker = None if has_fixed_sources else SourceTracker(layers[0])
        self._detector = ChangeDetector(self._state, self._publisher, source_tracker)
        self._writer: Writer | None = None
        self._snapshot = Snapshot(self._state)

    @property
    def is_tracking(self) -> bool:
        """Whether every file has been loaded, so that `event_log` gets each change."""
        return self._state.is_tracking

    @property
    def read_failure_count(self) -> int:
        """The number of times that a layer was found unavailable. A server ends its event streams when this changes."""
        return self._state.read_failure_count

    def get_writable_layers(self, kind: ResourceKind) -> list[Layer]:
        """Return the layers to which files of `kind` can be written, and which therefore keep earlier versions."""
        return list(dict.fromkeys(backend.layer for backend in self._state.writable_backends[kind]))

    def read_profile(self, id: str) -> AbstractContextManager[Snapshot]:
        """Open a snapshot in which the profile `id` is current, with its ancestors and included prompts."""
        return _ProfileRead(self._state, self._detector, self._snapshot, id)

    @contextmanager
    def read_entries(self, kind: ResourceKind, *ids: str, include_shadowed: bool = False) -> Iterator[Snapshot]:
        """Open a snapshot in which the files of `ids` are current.

        With `include_shadowed`, also refresh the writable layers' files of `ids` that a higher layer overrides.
        """
        with self._state.lock:
            for id in ids:
                self._detector.refresh_entry(kind, id)
                if include_shadowed:
                    self._detector.refresh_shadowed_files(kind, id)
            yield self._snapshot

    def get_listing_store(self) -> Store:
        """Return a store with the same profiles, in which a damaged file is listed as invalid instead of raising."""
        return self

    @contextmanager
    def read_index(self, *kinds: ResourceKind) -> Iterator[Snapshot]:
        """Open a snapshot for listing `kinds` (by default, all kinds), with the dependency graph and event log.

        With a `Watcher` and hundreds of files, the snapshot may lack an external edit until the `Watcher` detects the
        edit.
        """
        with self._state.lock:
            if self.is_tracking:
                self._detector.refresh_index(kinds or RESOURCE_KINDS)
            else:
                self.start_change_tracking()
            yield self._snapshot

    @contextmanager
    def read_files(self, *kinds: ResourceKind) -> Iterator[Snapshot]:
        """Open a snapshot in which every file of `kinds` (by default, of all kinds) is current."""
        with self._state.lock:
            self._detector.poll(kinds or RESOURCE_KINDS)
            yield self._snapshot

    @contextmanager
    def read_skills(self) -> Iterator[Snapshot]:
        """Open a snapshot in which every skill is current, with all its files.

        While no skill changes, this takes a few system calls, however many files there are.
        """
        with self._state.lock:
            self._detector.refresh_skills()
            yield self._snapshot

    @contextmanager
    def read_ids(self, kind: ResourceKind, *, recursive: bool = False) -> Iterator[Snapshot]:
        """Open a snapshot in which the names in each layer's directory of `kind` are current, but not the content.

        With `recursive`, the file names in all subdirectories are current too.
        """
        with self._state.lock:
            if recursive:
                self._detector.refresh_writable_directories(kind)
            else:
                self._detector.refresh_roots([kind])
            yield self._snapshot

    @contextmanager
    def read_cached(self) -> Iterator[Snapshot]:
        """Open a snapshot of the state that earlier reads left, without checking the disk."""
        with self._state.lock:
            yield self._snapshot

    def try_read_cached(self) -> AbstractContextManager[Snapshot | None]:
        """Open a snapshot like `read_cached`, or yield None if another thread holds the store's lock."""
        return _NonBlockingRead(self._state, self._snapshot)

    def wait_until_unlocked(self) -> None:
        """Block until no other thread holds the store's lock. One may acquire it again at once."""
        with self._state.lock:
            pass

    def find_entry(self, kind: ResourceKind, id: str) -> IndexEntry | None:
        """Return the current entry of `id`."""
        with self.read_entries(kind, id) as snapshot:
            return snapshot.get_entry(kind, id)

    def check_available(self, *kinds: ResourceKind) -> None:
        """Raise `UnavailableError` if a layer's directory of `kinds` (by default, of any kind) cannot be listed."""
        with self._state.lock:
            self._detector.refresh_roots(kinds or RESOURCE_KINDS)

    def start_change_tracking(self) -> None:
        """Load every file, and from now on add each change to `event_log`."""
        with self._state.lock:
            self._detector.start_change_tracking()

    def start_watcher(self) -> Watcher:
        """Start detecting changes in the background. The caller must stop the returned `Watcher`."""
        from directory.store.watcher import Watcher

        watcher = Watcher(self._state, self._detector)
        watcher.start()
        return watcher

    def find_write_target(self, kind: ResourceKind, id: str, *, is_new: bool = False) -> IndexEntry | None:
        """Return the entry that a write to `id` would replace or override. Pass `is_new` if the write creates `id`."""
        return self._get_writer().find_target(kind, id, is_new)

    def write(self, plan: WritePlan) -> WriteResult:
        """Execute `plan`, or raise `ConcurrentModificationError` if its file changed after it was planned."""
        return self._get_writer().write(plan)

    def update_many(self, plans: Sequence[WritePlan]) -> dict[str, WriteResult]:
        """Execute the updates `plans` with their syncs batched. Return the results by id.

        A plan whose file changed after it was planned is skipped, and has no result.
        """
        return self._get_writer().update_many(plans)

    def create_files(self, layer: Layer, kind: ResourceKind, data_by_id: Mapping[str, bytes]) -> None:
        """Create `<id>.md` in `layer` for each id in `data_by_id`, in order, and save a history record of each."""
        self._get_writer().create_files(layer, kind, data_by_id)

    def exclude_writers(self, *layers: Layer, resource_key: Hashable = None) -> AbstractContextManager[None]:
        """Block other writers in `layers` for the duration of the `with` block. Readers are not blocked.

        If `resource_key` is a `(kind, id)` pair, this process's writes to other ids are not blocked.
        """
        return self._get_writer().locks.acquire(*layers, resource_key=resource_key)

    def _get_writer(self) -> Writer:
        """Return the `Writer`, which is created on first use so that `directory get` does not import its modules."""
        if self._writer is None:
            from directory.store.writer import Writer

            with self._state.lock:
                self._writer = self._writer or Writer(self._state, self._detector, self._publisher)
        return self._writer


class _ProfileRead:
    """The context manager of `read_profile`. `@contextmanager` would slow a cached read by several percent."""

    __slots__ = ("_detector", "_id", "_lock", "_snapshot")

    def __init__(self, state: StoreState, detector: ChangeDetector, snapshot: Snapshot, id: str) -> None:
        self._lock = state.lock
        self._detector = detector
        self._snapshot = snapshot
        self._id = id

    def __enter__(self) -> Snapshot:
        self._lock.acquire()
        try:
            self._detector.refresh_profile(self._id)
        except BaseException:
            self._lock.release()
            raise
        return self._snapshot

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        self._lock.release()


class _NonBlockingRead:
    """The context manager of `try_read_cached`. It avoids the overhead of `@contextmanager` in the server."""

    __slots__ = ("_is_acquired", "_lock", "_snapshot")

    def __init__(self, state: StoreState, snapshot: Snapshot) -> None:
        self._lock = state.lock
        self._snapshot = snapshot

    def __enter__(self) -> Snapshot | None:
        self._is_acquired = self._lock.acquire(blocking=False)
        return self._snapshot if self._is_acquired else None

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if self._is_acquired:
            self._lock.release()
