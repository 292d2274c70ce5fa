"""The log of changes to profiles, prompts and skills, as server-sent events.

A cursor is a string that identifies a position in the event log.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from cachetools import LRUCache
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from directory.authorization import RequestContext
from directory.models.events import Event
from directory.services.public_events import PublicEventLog, get_public_event_log
from directory.store.event_log import EventLog
from directory.store.store import Store

_MAX_BATCH_BYTES = 64 * 1024
_MAX_CACHED_BATCHES = 64
_HEARTBEAT_FRAME = b":\n\n"


class FullEventSource:
    """The whole event log. `PublicEventLog` has the same interface, but omits the events of private files."""

    def __init__(self, event_log: EventLog) -> None:
        self._event_log = event_log

    @property
    def cursor(self) -> str:
        return self._event_log.cursor

    def is_known_cursor(self, cursor: str) -> bool:
        return self._event_log.is_known_cursor(cursor)

    def get_latest_cursor(self, cursor: str) -> str:
        return self._event_log.cursor

    def read_events(self, cursor: str) -> tuple[list[Event], str]:
        """Return the events after `cursor`, and the cursor from which to continue."""
        events = self._event_log.read_after(cursor)
        next_cursor = events[-1].cursor if events else cursor
        return events, next_cursor


EventSource = FullEventSource | PublicEventLog


class _EncodedBatch(NamedTuple):
    frames: bytes
    next_cursor: str


class EventBroadcaster:
    """Wakes every stream when the event log grows. Each stream has its own cursor, so none waits for another."""

    def __init__(self, store: Store, heartbeat_seconds: float) -> None:
        self.store = store
        self.full_event_source = FullEventSource(store.event_log)
        self.subscriber_count = 0
        self._heartbeat_seconds = heartbeat_seconds
        self._heartbeat_count = 0
        self._wakeup_event = asyncio.Event()
        self._is_closed = False
        self._batch_cache: LRUCache[tuple[EventSource, str], _EncodedBatch] = LRUCache(_MAX_CACHED_BATCHES)

    @asynccontextmanager
    async def run_in_background(self) -> AsyncIterator[None]:
        """Listen to the event log and send heartbeats for the duration of the block."""
        loop = asyncio.get_running_loop()

        def schedule_wakeup() -> None:
            loop.call_soon_threadsafe(self._wake_streams)

        self.store.event_log.listeners.append(schedule_wakeup)
        heartbeat_task = asyncio.create_task(self._send_heartbeats())
        try:
            yield
        finally:
            heartbeat_task.cancel()
            self.store.event_log.listeners.remove(schedule_wakeup)

    def close(self) -> None:
        """End every stream. Call this before the server shuts down: uvicorn waits for open responses."""
        self._is_closed = True
        self._wake_streams()

    def open_event_source(self, context: RequestContext) -> EventSource:
        """Return the source of the events that `context` may see.

        Call this on a worker thread, because the first call reads every file.
        """
        with self.store.read_index():
            if "private" in context.scopes:
                return self.full_event_source
            return get_public_event_log(self.store)

    async def iter_events(self, event_source: EventSource, cursor: str) -> AsyncGenerator[Event]:
        """Yield every event after `cursor`, for a consumer in this process, until `close` is called."""
        while not self._is_closed:
            if cursor == event_source.cursor:
                await self._wakeup_event.wait()
            events, cursor = event_source.read_events(cursor)
            for event in events:
                yield event

    def create_stream(self, event_source: EventSource, cursor: str | None) -> ASGIApp:
        """Return the response that streams the events after `cursor`, or only future events if `cursor` is None."""
        cursor = cursor or event_source.cursor
        # An unknown cursor is untrusted text, so it is never echoed. The stream then starts with a `reset` event, which
        # tells the client that it may have missed events.
        echoed_cursor = cursor if event_source.is_known_cursor(cursor) else ""
        headers = {
            "content-type": "text/event-stream",
            "cache-control": "no-store",
            "x-accel-buffering": "no",
            "directory-cursor": echoed_cursor,
            "directory-latest": event_source.get_latest_cursor(cursor),
            "directory-heartbeat": f"{self._heartbeat_seconds:g}",
        }
        frames = self._iter_frames(event_source, cursor, echoed_cursor, self.store.read_failure_count)
        response = StreamingResponse(frames, headers=headers)

        async def send_stream(scope: Scope, receive: Receive, send: Send) -> None:
            self.subscriber_count += 1
            try:
                await response(scope, receive, send)
            finally:
                self.subscriber_count -= 1

        return send_stream

    def _wake_streams(self) -> None:
        self._batch_cache.clear()
        self._wakeup_event.set()
        self._wakeup_event = asyncio.Event()

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self._heartbeat_seconds)
            self._heartbeat_count += 1
            self._wake_streams()

    async def _iter_frames(
        self, event_source: EventSource, cursor: str, echoed_cursor: str, initial_read_failure_count: int
    ) -> AsyncIterator[bytes]:
        """Yield the stream's body, until `close` is called or `self.store` cannot read its files."""
        id_field = f"id: {echoed_cursor}\n" if echoed_cursor else ""
        yield f"retry: 1000\n{id_field}\n".encode()

        heartbeat_count = self._heartbeat_count
        while not self._is_closed and self.store.read_failure_count == initial_read_failure_count:
            if cursor != event_source.cursor:
                frames, cursor = self._get_batch(event_source, cursor)
                if frames:
                    yield frames
                if cursor != event_source.cursor:
                    # Yield to the event loop, so that a long backlog does not block other requests.
                    await asyncio.sleep(0)
            elif heartbeat_count != self._heartbeat_count:
                heartbeat_count = self._heartbeat_count
                yield _HEARTBEAT_FRAME
            else:
                await self._wakeup_event.wait()

    def _get_batch(self, event_source: EventSource, cursor: str) -> _EncodedBatch:
        """Return the next batch after `cursor`. Subscribers at the same cursor share one encoding."""
        batch = self._batch_cache.get((event_source, cursor))
        if batch is None:
            batch = _encode_batch(event_source, cursor)
            self._batch_cache[event_source, cursor] = batch
        return batch


def _encode_batch(event_source: EventSource, cursor: str) -> _EncodedBatch:
    frames = bytearray()
    events, next_cursor = event_source.read_events(cursor)
    for event in events:
        frames += _encode_event(event)
        if len(frames) > _MAX_BATCH_BYTES:
            next_cursor = event.cursor
            break
    return _EncodedBatch(bytes(frames), next_cursor)


def _encode_event(event: Event) -> bytes:
    data = "{}" if event.event == "reset" else event.model_dump_json(exclude={"event", "cursor"})
    return f"id: {event.cursor}\nevent: {event.event}\ndata: {data}\n\n".encode()
