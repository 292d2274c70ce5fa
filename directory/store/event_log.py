"""The recent changes to profiles, prompts and skills, as an ordered log of events.

Each reader has its own cursor (position in the log), so a slow reader delays no other.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from directory.authorization import get_named_principal_id
from directory.models.events import Event

MAX_EVENTS = 20_000
MAX_AFFECTED_IDS = 1_000_000
"""The maximum total length of the `affected` tuples of all stored records."""


class EventRecord(NamedTuple):
    """A stored event, which takes a fifth of the memory of an `Event`."""

    event: str
    """The event type, `ResourceKind.event`."""
    op: str
    """The write operation that caused the change, or `external`."""
    name: str
    """The id of the profile, prompt or skill that changed."""
    change: str
    """`created`, `updated` or `deleted`."""
    affected: tuple[str, ...]
    """The ids of the other profiles that the change affects."""
    principal: str | None = None


def make_event_record(
    event_type: str, operation: str, id: str, change_type: str, affected_ids: tuple[str, ...]
) -> EventRecord:
    """Return a record that is attributed to the current principal (the authenticated caller).

    If `operation` is `external`, the change was made outside this process, and the record has no principal.
    """
    principal = None if operation == "external" else get_named_principal_id()
    return EventRecord(event_type, operation, id, change_type, affected_ids, principal)


class EventLog:
    """A bounded, thread-safe log. A cursor is the log's random id and the number of events so far."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], object]] = []
        """The callbacks that run after each append, on the appending thread. A callback must not block."""
        self.count = 0
        """The number of events that were ever appended, including the discarded ones."""
        self._condition = threading.Condition()
        self._log_id = os.urandom(6).hex()
        self._records: deque[EventRecord] = deque()
        self._affected_id_count = 0

    @property
    def cursor(self) -> str:
        """The cursor of the last event."""
        return f"{self._log_id}-{self.count}"

    def append(self, records: list[EventRecord]) -> None:
        """Add `records`, discard the oldest events that are over the limits, and notify the readers."""
        if not records:
            return
        with self._condition:
            self.count += len(records)
            self._records += records
            self._affected_id_count += sum(len(record.affected) for record in records)
            while self._is_over_limit():
                self._affected_id_count -= len(self._records.popleft().affected)
        self.notify_readers()

    def notify_readers(self) -> None:
        """Wake the threads in `wait`, and call `listeners`."""
        with self._condition:
            self._condition.notify_all()
        for listener in list(self.listeners):
            listener()

    def wait(self, cursor: str, stop_event: threading.Event, timeout: float | None) -> bool:
        """Wait for an event after `cursor`. Return False if `timeout` seconds pass or `stop_event` is set."""
        with self._condition:
            is_ready = self._condition.wait_for(lambda: cursor != self.cursor or stop_event.is_set(), timeout)
        return is_ready and not stop_event.is_set()

    def is_known_cursor(self, cursor: str) -> bool:
        """Return True if the log has every event after `cursor`."""
        return self._count_events_after(cursor) is not None

    def read_after(self, cursor: str, limit: int = 256) -> list[Event]:
        """Return up to `limit` events after `cursor`, or a `reset` event if `cursor` is too old or from another log."""
        with self._condition:
            unread_count = self._count_events_after(cursor)
            if unread_count is None:
                return [Event(event="reset", cursor=self.cursor)]
            records = list(islice(reversed(self._records), max(unread_count - limit, 0), unread_count))
            first_sequence_number = self.count - unread_count + 1
        return [
            Event(cursor=f"{self._log_id}-{sequence_number}", **record._asdict())
            for sequence_number, record in enumerate(reversed(records), first_sequence_number)
        ]

    def _is_over_limit(self) -> bool:
        if len(self._records) > MAX_EVENTS:
            return True
        return self._affected_id_count > MAX_AFFECTED_IDS and len(self._records) > 1

    def _count_events_after(self, cursor: str) -> int | None:
        match = re.fullmatch(rf"{self._log_id}-(0|[1-9][0-9]{{0,18}})", cursor)
        if match is None:
            return None
        event_count = self.count - int(match[1])
        return event_count if 0 <= event_count <= len(self._records) else None
