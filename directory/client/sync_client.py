"""The synchronous client."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any, Self

import httpx2

from directory.client.base import BaseClient, check_deadline
from directory.client.config import build_http_options
from directory.client.operations import SyncOperations
from directory.client.responses import RawResponse
from directory.client.sse import StreamManager
from directory.models.events import Event
from directory.operation import Operation


class Client(BaseClient, SyncOperations):
    """Agent profiles on a server, with the operations, results and exceptions of `Directory`. It is thread-safe."""

    @cached_property
    def _http_client(self) -> httpx2.Client:
        # Since Python 3.12, `cached_property` has no lock, so several threads may run this at once. `setdefault` makes
        # them all use the one instance that `close` will close.
        new_client = httpx2.Client(**build_http_options(self.address.url, httpx2.HTTPTransport))
        shared_client: httpx2.Client = self.__dict__.setdefault("_http_client", new_client)
        return shared_client

    def _call(self, operation: Operation[Any], arguments: dict[str, Any]) -> Any:
        cached_result = self._get_live_cache_result(operation, arguments)
        if cached_result is not None:
            return cached_result
        io_actions = self._generate_io_actions(operation, arguments)
        response_or_error = None
        try:
            while True:
                action = io_actions.send(response_or_error)
                if isinstance(action, httpx2.Request):
                    response_or_error = self._send_request(action)
                else:
                    time.sleep(action)
        except StopIteration as stop:
            return stop.value

    def _send_request(self, request: httpx2.Request) -> RawResponse | httpx2.RequestError:
        start_time = time.monotonic()
        chunks = []
        try:
            with closing(self._http_client.send(request, stream=True)) as response:
                for chunk in response.iter_bytes():
                    check_deadline(request, start_time)
                    chunks.append(chunk)
        except httpx2.RequestError as error:
            return error
        return RawResponse(response.status_code, response.headers, b"".join(chunks))

    def watch(self, cursor: str | None = None, *, timeout: float | None = None) -> Iterator[Event]:
        """Yield each change after `cursor`, or after this call, in order.

        A `reset` event means that events may have been missed, so list the profiles again.

        The iterator resumes after a dropped connection or a restart. It ends when the client is closed, or after
        `timeout` seconds with no event. If the server is down at that time, it raises `UnavailableError`.
        """
        # `list_system_prompts` is the cheapest call that returns a cursor (a position in the server's event log).
        # Calling that method now also makes a wrong URL fail here, instead of in the iterator.
        current_cursor = self.list_system_prompts().cursor
        return self._iterate_events(self._stream_manager, cursor or current_cursor, timeout)

    def _iterate_events(self, stream_manager: StreamManager, cursor: str, timeout: float | None) -> Iterator[Event]:
        # This generator is a method so that it references `self`. If the client were garbage-collected, its finalizer
        # would stop `stream_manager`.
        for events in stream_manager.iterate_batches(stream_manager.create_subscription(cursor, timeout)):
            if events:
                yield from events

    def close(self) -> None:
        """Close the connections, and end every `watch`. A later call reconnects."""
        http_client = self._stop_streams_and_reset()
        if http_client:
            http_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
