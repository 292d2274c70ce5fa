"""The event log for callers without the `private` scope.

It omits the changes to the user layer, the personal profile directory of the user who runs the server.
"""

import threading
import weakref
from collections import OrderedDict

from directory.backends.resource_kinds import AGENTS
from directory.models.events import RELEASES_CHANGED, Event
from directory.services import privacy
from directory.store.event_log import MAX_EVENTS, EventLog
from directory.store.snapshot import Snapshot
from directory.store.store import Store

_public_logs: "weakref.WeakKeyDictionary[Store, PublicEventLog]" = weakref.WeakKeyDictionary()


def get_public_event_log(store: Store) -> "PublicEventLog":
    """Return the public event log of `store`, creating it on first use. Call `store.start_change_tracking` first."""
    with store.read_cached() as snapshot:
        if store not in _public_logs:
            _public_logs[store] = PublicEventLog(store, snapshot)
        return _public_logs[store]


def get_cursor(store: Store) -> str:
    """Return the event cursor for a listing response. Call this while the listing's snapshot is open."""
    if privacy.is_restricted():
        return get_public_event_log(store).cursor
    return store.event_log.cursor


class PublicEventLog:
    """A filtered view of the `EventLog` of a `Store`. Both logs use the same cursors.

    The visibility of each event is determined when the event is appended, because the layer of a deleted file is
    unknown later. `read_events` does not take the lock of the `Store`.
    """

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._store = weakref.proxy(store)
        self._event_log: EventLog = store.event_log
        self._private_ids = privacy.find_private_ids(snapshot)
        self._lock = threading.Lock()
        self._redactions: OrderedDict[str, Event | frozenset[str] | None] = OrderedDict()
        """Maps a cursor to a replacement event, to the ids to remove from `affected`, or to None to omit the event."""
        self._first_index = self._event_log.count
        self.cursor = self._event_log.cursor
        self.last_visible_cursor = self.cursor
        self.count = 0
        """The number of visible events so far."""
        self._event_log.listeners.insert(0, self._record_events)

    def is_known_cursor(self, cursor: str) -> bool:
        """Return True if every event after `cursor` has been recorded."""
        return self._event_log.is_known_cursor(cursor) and _parse_cursor_index(cursor) >= self._first_index

    def get_latest_cursor(self, cursor: str) -> str:
        """Return the cursor of the last visible event after `cursor`, or `cursor` itself if there is none."""
        latest_cursor = self.last_visible_cursor
        if self.is_known_cursor(cursor) and _parse_cursor_index(cursor) >= _parse_cursor_index(latest_cursor):
            return cursor
        return latest_cursor

    def read_events(self, cursor: str, limit: int = 256) -> tuple[list[Event], str]:
        """Read up to `limit` events after `cursor`. Return the visible ones, and the cursor from which to continue."""
        with self._lock:
            if not self.is_known_cursor(cursor):
                return [Event(event="reset", cursor=self.cursor)], self.cursor
            visible_events = []
            recorded_count = _parse_cursor_index(self.cursor) - _parse_cursor_index(cursor)
            for event in self._event_log.read_after(cursor, min(limit, recorded_count)):
                cursor = event.cursor
                redaction = self._redactions.get(cursor, frozenset[str]())
                if isinstance(redaction, Event):
                    visible_events.append(redaction)
                elif redaction is not None:
                    affected_ids = [id for id in event.affected if id not in redaction]
                    visible_events.append(event.model_copy(update={"affected": affected_ids}) if redaction else event)
            return visible_events, cursor

    def _record_events(self) -> None:
        """Record the redactions for the new events. `EventLog` calls this listener on the thread that appended them."""
        if self.cursor == self._event_log.cursor:
            return
        with self._store.read_cached() as snapshot:
            old_private_ids = self._private_ids
            new_private_ids = privacy.find_private_ids(snapshot)
            self._private_ids = new_private_ids
            events = self._event_log.read_after(self.cursor, MAX_EVENTS)
            hidden_profile_ids = frozenset(old_private_ids[AGENTS] | new_private_ids[AGENTS])
            hidden_ids_by_event_type = {
                kind.event: old_private_ids[kind] | new_private_ids[kind] for kind in new_private_ids
            }
            needs_reset = self._has_visibility_changed(old_private_ids, new_private_ids, events)
            with self._lock:
                for event in events:
                    if event.event == "reset" or (needs_reset and event is events[-1]):
                        self._redactions[event.cursor] = Event(event="reset", cursor=event.cursor)
                    elif event.event == RELEASES_CHANGED:
                        pass  # This event needs no redaction, because a release never contains files of the user layer.
                    elif event.name in hidden_ids_by_event_type[event.event]:
                        self._redactions[event.cursor] = None
                        continue
                    elif not hidden_profile_ids.isdisjoint(event.affected):
                        self._redactions[event.cursor] = hidden_profile_ids.intersection(event.affected)
                    self.count += 1
                    self.last_visible_cursor = event.cursor
                while len(self._redactions) > MAX_EVENTS:
                    cursor, _ = self._redactions.popitem(last=False)
                    self._first_index = _parse_cursor_index(cursor)
                self.cursor = self._event_log.cursor

    @staticmethod
    def _has_visibility_changed(
        old_private_ids: privacy.PrivateIds, new_private_ids: privacy.PrivateIds, events: list[Event]
    ) -> bool:
        """Return True if an id became private or public by any means other than its own creation or deletion."""
        created_or_deleted_keys = {(event.event, event.name) for event in events if event.change != "updated"}
        for kind in new_private_ids:
            changed_ids = old_private_ids[kind] ^ new_private_ids[kind]
            if any((kind.event, id) not in created_or_deleted_keys for id in changed_ids):
                return True
        return False


def _parse_cursor_index(cursor: str) -> int:
    return int(cursor.rpartition("-")[2])
