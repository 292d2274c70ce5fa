"""A project's release labels, such as `production`, kept current with their step files.

A step is one promotion, rollback or removal. A view is the read-only state of a label after a set of steps.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from directory.backends.layers import Layer
from directory.errors import DirectoryError, InvalidInputError, NotFoundError
from directory.models.events import RELEASES_CHANGED
from directory.models.releases import Release
from directory.releases.label_names import find_optional_repository, is_label_name
from directory.releases.label_reader import LabelReader
from directory.releases.label_state import LabelState
from directory.releases.label_view import LabelView
from directory.releases.steps import Step, StepDocument, write_step
from directory.releases.storage import ReleaseStorage
from directory.store.event_log import EventRecord, make_event_record
from directory.text.formatting import format_name_list, quote_for_message

logger = logging.getLogger("directory")

_POLL_INTERVAL_SECONDS = 0.04
_IDLE_POLL_INTERVAL_SECONDS = 0.2

EventPublisher = Callable[[deque[EventRecord]], None]
"""Removes the records from the queue and appends them to the event log, in order."""


class ReleaseCatalog:
    """Thread-safe access to the labels of `project`. The first thread to see a change publishes an event for it."""

    def __init__(self, project: Layer, publish_events: EventPublisher) -> None:
        self.storage = ReleaseStorage(project)
        self._publish_events = publish_events
        self._pending_events: deque[EventRecord] = deque()
        self._lock = threading.RLock()
        self._readers: dict[str, LabelReader] = {}
        self._views: dict[str, LabelView] = {}
        self._is_watched = False

    def has_label(self, label: str) -> bool:
        """Return True if `label` exists, even if its files cannot be read now."""
        return label in self._views or self.storage.has_label_files(label)

    def list_labels(self) -> list[str]:
        """Return the names for which `has_label` is True, sorted."""
        return sorted({*self.storage.list_labels(), *list(self._views)})

    def get_current_view(self, label: str) -> LabelView | None:
        """Return the cached view of `label` if `stat` shows that it is current. This never blocks."""
        view = self._views.get(label)
        reader = self._readers.get(label)
        if view is not None and reader is not None and reader.get_current_state() is view.state:
            return view
        return None

    def has_no_new_step(self, view: LabelView) -> bool:
        """Return True if one `stat` shows that no step has been added or removed since `view` was current."""
        reader = self._readers.get(view.state.name)
        return reader is not None and reader.has_same_steps(view.state)

    def find_view(self, label: str) -> LabelView | None:
        """Return the current view of `label`, or None if there is none. Wait briefly for a missing step."""
        view = self.get_current_view(label)
        if view or not self.has_label(label):
            return view
        return self.load_view(label)

    def load_view(self, label: str) -> LabelView | None:
        """Like `find_view`, but check every step file instead of only the latest ones. Writers must use this."""
        return self.storage.wait_for_files(label, lambda: self._refresh_label(label))

    def raise_if_mistyped_label(self, ref: str, error: DirectoryError) -> None:
        """Raise a `NotFoundError` that lists the labels if `ref` may be a mistyped label, and otherwise do nothing.

        `error` is the error with which `ref` was rejected as a git ref.
        """
        labels = self.list_labels()
        is_ambiguous_ref = isinstance(error, InvalidInputError) and find_optional_repository(self.storage.project.root)
        if labels and is_label_name(ref.lower()) and not is_ambiguous_ref:
            raise NotFoundError(
                f"{quote_for_message(ref)} is not a label; the labels are {format_name_list(labels, 10)}. "
                f"As a git ref: {error.detail}",
                hint=error.hint if isinstance(error, NotFoundError) else None,
            ) from None

    def add_step(self, document: StepDocument) -> Step:
        """Store `document` and publish its event. The caller must hold the project's write lock."""
        try:
            with self._lock:
                step = write_step(self.storage, document)
                # The step is committed, so ignore a failure to read the label back. If a concurrent git checkout makes
                # the label unreadable, the next read reports that.
                with suppress(DirectoryError):
                    self._read_label(document.label, is_own_write=True)
        finally:
            self._flush_events()
        return step

    def start_watching(self, stop_event: threading.Event) -> threading.Thread:
        """Read every label, and start a thread that publishes each later change until `stop_event` is set."""
        has_labels = self.poll_labels()
        self._is_watched = True
        thread = threading.Thread(target=self._run_poll_loop, args=(stop_event, has_labels), daemon=True)
        thread.start()
        return thread

    def poll_labels(self) -> bool:
        """Refresh each changed label, without waiting for missing files. Return True if any label exists."""
        labels = []
        with suppress(DirectoryError):
            labels = self.list_labels()
        for label in labels:
            if self.get_current_view(label) is None:
                with suppress(DirectoryError):  # Ignore the error here, because each read of the label reports it.
                    self._refresh_label(label)
        return bool(labels)

    def _run_poll_loop(self, stop_event: threading.Event, has_labels: bool) -> None:
        # Poll, because filesystem events do not report that a symlink has a new target. Each poll costs a few `stat`
        # calls per label.
        while not stop_event.wait(_POLL_INTERVAL_SECONDS if has_labels else _IDLE_POLL_INTERVAL_SECONDS):
            try:
                has_labels = self.poll_labels()
            except Exception:
                logger.exception("Polling the labels failed, and will be retried")
                has_labels = False

    def _refresh_label(self, label: str) -> LabelView | None:
        with self._lock:
            view = self._read_label(label, is_own_write=False)
        self._flush_events()
        return view

    def _read_label(self, label: str, is_own_write: bool) -> LabelView | None:
        reader = self._readers.get(label)
        if reader is None:
            reader = LabelReader(self.storage, label)
            self._readers[label] = reader
        old_state = reader.state
        new_state = reader.refresh()
        self.storage.reset_wait_timeout(label)
        if new_state is None:
            del self._readers[label]
            self._views.pop(label, None)
        elif new_state is not old_state:
            self._views[label] = LabelView(self.storage, new_state)
        # Before `start_watching`, the first read of a label publishes no event, because the label may not be new.
        if new_state is not old_state and (old_state or is_own_write or self._is_watched):
            self._queue_event(label, old_state, new_state, is_own_write)
        return self._views.get(label)

    def _queue_event(
        self, label: str, old_state: LabelState | None, new_state: LabelState | None, is_own_write: bool
    ) -> None:
        changed_ids = list_changed_ids(old_state.releases if old_state else {}, new_state.releases if new_state else {})
        if old_state is None:
            change_type = "created"
        elif new_state is None:
            change_type = "deleted"
        else:
            change_type = "updated"
        op = "external"
        if is_own_write:
            op = "update" if old_state else "create"
        self._pending_events.append(make_event_record(RELEASES_CHANGED, op, label, change_type, tuple(changed_ids)))

    def _flush_events(self) -> None:
        # `self._lock` must not be held here, or it could deadlock: `_publish_events` takes the lock of the project's
        # `Store`. The thread that holds that lock may be waiting for `self._lock`.
        if self._pending_events:
            self._publish_events(self._pending_events)


def list_changed_ids(old_releases: Mapping[str, Release], new_releases: Mapping[str, Release]) -> list[str]:
    """Return the ids whose release differs between `old_releases` and `new_releases`, sorted."""
    return sorted(
        id
        for id in old_releases.keys() | new_releases.keys()
        if old_releases.get(id) is not new_releases.get(id) and old_releases.get(id) != new_releases.get(id)
    )
