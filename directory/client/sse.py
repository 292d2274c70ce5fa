"""Subscriptions to the server's events, which resume after dropped connections and server restarts.

A cursor is a string that identifies a position in the server's event log.
"""

import json
import math
import random
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from time import monotonic
from urllib.parse import urlencode

import httpx2

from directory.client.config import ServerAddress, build_http_options
from directory.client.responses import RawResponse, make_connection_error, parse_error_response
from directory.errors import DirectoryError
from directory.models.events import Event

_MIN_RETRY_DELAY_SECONDS = 0.05
_MAX_RETRY_DELAY_SECONDS = 2.0
_MAX_CURSOR_LENGTH = 200
# The idle timeout in heartbeat intervals: two missed heartbeats, plus a margin for one that is in transit.
_IDLE_TIMEOUT_HEARTBEATS = 2.25


class Subscription:
    """One subscriber's cursor, and the state that decides when it connects, waits or stops. It does no I/O.

    The subscription ends after `timeout` seconds with no event. This class parses the stream itself, because
    `httpx2.EventSource` discards comment lines. The server's heartbeats are comment lines, and `LiveCache` depends on
    them.
    """

    def __init__(
        self, address: ServerAddress, connect_timeout: float, cursor: str | None, timeout: float | None
    ) -> None:
        self.cursor = cursor
        self.idle_timeout = 0.0
        """The number of seconds with no bytes after which the connection is considered dead."""
        self._address = address
        self._connect_timeout = connect_timeout
        self._timeout = math.inf if timeout is None else timeout
        self._deadline = monotonic() + self._timeout
        self._last_error: DirectoryError | None = None
        self._retry_delay = 0.0
        self._buffer = bytearray()
        self._backlog_end_cursor: str | None = None
        """The cursor of the server's newest event when the connection opened.

        It is None once that event is received.
        """
        self._read_timeout = 0.0

    def build_request(self) -> httpx2.Request:
        """Return the request that resumes the stream after `cursor`."""
        request_path = "/v1/events"
        if self.cursor:
            request_path += "?" + urlencode({"cursor": self.cursor[:_MAX_CURSOR_LENGTH]}, errors="replace")
        return self._address.build_request("GET", request_path, self._connect_timeout, {"accept": "text/event-stream"})

    def accept_response(self, response: httpx2.Response) -> bool:
        """Prepare to read `response` and return True, or return False if it is not an Agent Directory event stream."""
        headers = response.headers
        if response.status_code != 200 or "directory-heartbeat" not in headers:
            return False
        self.cursor = self.cursor or headers["directory-cursor"]
        self.idle_timeout = float(headers["directory-heartbeat"]) * _IDLE_TIMEOUT_HEARTBEATS
        latest_cursor = headers["directory-latest"]
        if latest_cursor == self.cursor:
            self._backlog_end_cursor = None
            self._read_timeout = min(self.idle_timeout, max(self._get_remaining_seconds(), 0.001))
        else:
            self._backlog_end_cursor = latest_cursor
            self._read_timeout = self.idle_timeout
        response.request.extensions["timeout"]["read"] = self._read_timeout
        self._last_error = None
        self._retry_delay = 0.0
        self._buffer.clear()
        return True

    def handle_error_response(self, response: httpx2.Response) -> None:
        """Record an unavailability error, to be retried. Raise any other error, such as an invalid token."""
        raw_response = RawResponse(response.status_code, response.headers, response.content)
        self._last_error = parse_error_response(raw_response, self._address.base_url)
        if not self._last_error.is_outage:
            raise self._last_error

    def handle_connection_error(self, error: httpx2.RequestError) -> None:
        """Record `error`, which `get_retry_delay` raises if the timeout expires before a connection succeeds."""
        self._last_error = make_connection_error(error, self._address.base_url)

    def parse_chunk(self, chunk: bytes) -> list[Event]:
        """Return the events that `chunk` completes.

        A partial frame does not advance `cursor`, so the server sends that frame again after a reconnection.
        """
        search_start = max(len(self._buffer) - 1, 0)
        self._buffer += chunk
        frames_end = self._buffer.rfind(b"\n\n", search_start)
        if frames_end < 0:
            return []
        frames = self._buffer[:frames_end].decode().split("\n\n")
        del self._buffer[: frames_end + 2]
        events = []
        for frame in frames:
            event = _parse_frame(frame)
            if event is None:
                continue
            events.append(event)
            self.cursor = event.cursor
            if event.cursor == self._backlog_end_cursor or event.event == "reset":
                self._backlog_end_cursor = None
        return events

    def should_keep_connection(self, events: list[Event]) -> bool:
        """Restart the timeout if the subscriber has just consumed `events`, and return True to keep reading.

        An open connection's read timeout cannot be changed. A new connection is therefore needed once that timeout
        exceeds the subscription's remaining time.
        """
        if events:
            self._deadline = monotonic() + self._timeout
        if self._backlog_end_cursor:
            return True
        return self._read_timeout <= self._get_remaining_seconds() + _MIN_RETRY_DELAY_SECONDS

    def get_retry_delay(self) -> float | None:
        """Return the delay before reconnecting, or None after the timeout.

        If the server is unavailable at the timeout, raise that error.
        """
        if self._get_remaining_seconds() <= 0:
            if self._last_error:
                raise self._last_error
            return None
        delay = max(self._retry_delay, _MIN_RETRY_DELAY_SECONDS) * random.uniform(0.5, 1)
        self._retry_delay = min(max(self._retry_delay * 2, _MIN_RETRY_DELAY_SECONDS), _MAX_RETRY_DELAY_SECONDS)
        return min(delay, self._get_remaining_seconds())

    def _get_remaining_seconds(self) -> float:
        return self._deadline - monotonic()


def _parse_frame(frame: str) -> Event | None:
    """Parse one server-sent event. A `frame` with no data, such as a heartbeat, gives None."""
    fields = {}
    for line in frame.split("\n"):
        name, _, value = line.partition(": ")
        fields[name] = value
    if "data" not in fields:
        return None
    return Event(event=fields["event"], cursor=fields["id"], **json.loads(fields["data"]))


class StreamManager:
    """The blocking event streams of one client, which another thread can stop."""

    def __init__(self, address: ServerAddress, connect_timeout: float) -> None:
        self.stopped = threading.Event()
        self._address = address
        self._connect_timeout = connect_timeout
        self._sockets: set[socket.socket] = set()

    def create_subscription(self, cursor: str | None, timeout: float | None) -> Subscription:
        """Return a subscription that starts after `cursor` and ends after `timeout` seconds with no event."""
        return Subscription(self._address, self._connect_timeout, cursor, timeout)

    def iterate_batches(self, subscription: Subscription) -> Iterator[list[Event] | None]:
        """Yield the events of each chunk, an empty list for a heartbeat, and None whenever a connection ends."""
        with httpx2.Client(**build_http_options(self._address.url, httpx2.HTTPTransport)) as http_client:
            while not self.stopped.is_set():
                try:
                    with closing(http_client.send(subscription.build_request(), stream=True)) as response:
                        if subscription.accept_response(response):
                            yield from self._read_stream(response, subscription)
                        else:
                            response.read()
                            subscription.handle_error_response(response)
                except httpx2.RequestError as error:
                    subscription.handle_connection_error(error)
                yield None
                if self.stopped.is_set():
                    return
                delay = subscription.get_retry_delay()
                if delay is None:
                    return
                self.stopped.wait(delay)

    def _read_stream(self, response: httpx2.Response, subscription: Subscription) -> Iterator[list[Event]]:
        stream_socket = response.extensions["network_stream"].get_extra_info("socket")
        self._sockets.add(stream_socket)
        try:
            # If `stop` ran before `stream_socket` was added to `_sockets`, it did not shut that socket down.
            if self.stopped.is_set():
                return
            with suppress(httpx2.ReadTimeout):
                for chunk in response.iter_bytes():
                    events = subscription.parse_chunk(chunk)
                    yield events
                    if not subscription.should_keep_connection(events):
                        return
        finally:
            self._sockets.discard(stream_socket)

    def stop(self) -> None:
        """End every stream."""
        self.stopped.set()
        for stream_socket in list(self._sockets):
            with suppress(OSError):
                stream_socket.shutdown(socket.SHUT_RDWR)  # `close` would not wake a thread that is blocked in a read.
