"""Uvicorn's HTTP protocol, with limits on what a client sends, and one write for each response.

Uvicorn writes a response's head (the status line and headers) and body separately. A proxy that has forwarded the head
can no longer retry on another replica. The request would therefore fail if the server were killed between the two
writes.

This is the only module that uses uvicorn's private API. `tests/server/test_uvicorn_api.py` lists what it relies on.
"""

import asyncio
import sys
from time import monotonic
from typing import Any, cast
from weakref import WeakKeyDictionary

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from directory.errors import LimitError, UnavailableError
from directory.filesystem.check_batch import UNBATCHED, CheckBatch
from directory.server.app import DirectoryApp
from directory.server.responses import PreparedResponse, format_header_lines

if sys.platform != "win32":
    import resource

HEADER_TIMEOUT_SECONDS = 10.0
"""The timeout for the request line and headers.

It starts when the connection opens or, for each later request, at the request's first byte.
"""

BODY_TIMEOUT_SECONDS = 30.0
"""The time allowed for the request body, in addition to `HEADER_TIMEOUT_SECONDS`."""

MAX_HEADER_BYTES = 64 * 1024
"""The maximum combined size of the request line and headers."""

_MAX_RESERVED_DESCRIPTORS = 128
_LINGER_SECONDS = 1.0
"""How long a rejected connection stays open to discard input, so that the client can read the error."""
_UNBATCHED_READ_COUNT = 15
"""How many reads are served without batching after a batch that contained only one read.

Such a batch shows that reads are not concurrent. The next batch detects whether that has changed.
"""


class _LoopState:
    """The state that the connections of one event loop share."""

    def __init__(self) -> None:
        self.unused_connections: dict[DirectoryHttpProtocol, None] = {}
        """The connections that have not yet sent a whole request head, oldest first."""
        self.pending_reads: list[tuple[DirectoryHttpProtocol, RequestResponseCycle, DirectoryApp]] = []
        """The GET requests that were received in the loop's current iteration."""
        self.remaining_unbatched_reads = 0
        self._default_headers: list[tuple[bytes, bytes]] = []
        self._default_header_lines = b""

    def format_default_headers(self, headers: list[tuple[bytes, bytes]]) -> bytes:
        """Return `format_header_lines(headers)` for uvicorn's default headers, which change once a second."""
        if headers != self._default_headers:
            self._default_headers = headers.copy()
            self._default_header_lines = format_header_lines(headers)
        return self._default_header_lines

    def serve_pending_reads(self) -> None:
        """Serve `pending_reads` as one batch, so that a file check which several of them need runs only once."""
        reads = self.pending_reads
        self.pending_reads = []
        if len(reads) == 1:
            self.remaining_unbatched_reads = _UNBATCHED_READ_COUNT
        check_batch = CheckBatch()
        responses = []
        for connection, cycle, app in reads:
            responses.append((connection, cycle, app, connection.try_fast_path(cycle, app, check_batch)))
        for connection, cycle, app, response in responses:
            connection.finish_read(cycle, app, response)


_loop_states: WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopState] = WeakKeyDictionary()


class DirectoryHttpProtocol(HttpToolsProtocol):
    """One connection, with read timeouts and size limits.

    A GET request that `DirectoryApp.try_fast_path` can answer without blocking gets its response without an asyncio
    task.
    """

    _active_cycle: RequestResponseCycle | None = None
    """The request that is being handled. With pipelining, uvicorn's `self.cycle` is the last request received."""

    _read_timer: asyncio.TimerHandle | None = None
    _idle_timer: asyncio.TimerHandle | None = None
    _idle_deadline: float | None = None
    """The time at which the keep-alive timeout expires. It is set only by `_start_idle_timeout`, not by uvicorn."""

    _received_header_bytes = 0
    _is_between_requests = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, WriteCoalescingTransport(transport, self.loop))
        self._read_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._handle_read_timeout)
        self._loop_state = _loop_states.setdefault(self.loop, _LoopState())
        self._unused_connections = self._loop_state.unused_connections
        if len(self.connections) > _get_max_connections():
            self._evict_connection()
        if self.parser is not None:
            self._unused_connections[self] = None

    def _evict_connection(self) -> None:
        """Free a file descriptor: close the oldest unused connection or, if there is none, reject this one."""
        oldest_connection = next(iter(self._unused_connections), None)
        if oldest_connection is None:
            error = UnavailableError("the server has too many open connections.", hint="try again.")
            self._reject_connection(PreparedResponse.from_error(error))
        else:
            del self._unused_connections[oldest_connection]
            oldest_connection.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_read_timer()
        if self._idle_timer:
            self._idle_timer.cancel()
        self._unused_connections.pop(self, None)
        self.pipeline.clear()
        if self._active_cycle and not self._active_cycle.response_complete:
            self._active_cycle.disconnected = True
            self._active_cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.parser is None:
            return
        if self._received_header_bytes + len(data) > MAX_HEADER_BYTES:
            self._receive_in_slices(memoryview(data))
            return
        # The count is reset when body data arrives, and when the request ends.
        self._received_header_bytes += len(data)
        self._is_between_requests = False
        self._idle_deadline = None
        super().data_received(data)
        if self._is_between_requests and self.cycle.scope is self.scope:
            if self._idle_deadline is None and self.cycle.response_complete:
                # The response was sent before the request ended, and the request's last bytes cancelled the keep-alive
                # timeout, so start it again.
                self._start_idle_timeout()
        elif self._read_timer is None:
            self._read_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._handle_read_timeout)

    def _receive_in_slices(self, data: memoryview) -> None:
        """Parse `data` in slices that fit within `MAX_HEADER_BYTES`, so the parser never buffers an oversized head."""
        while data and self.parser is not None and not self.transport.is_closing():
            remaining_bytes = MAX_HEADER_BYTES - self._received_header_bytes
            if remaining_bytes == 0:
                self._reject_oversized_head()
                return
            self.data_received(data[:remaining_bytes])
            data = data[remaining_bytes:]

    def _reject_oversized_head(self) -> None:
        error = LimitError(
            f"the URL and headers are over the limit of {MAX_HEADER_BYTES // 1024} KiB.",
            details={"max_bytes": MAX_HEADER_BYTES},
        )
        is_url_too_long = len(getattr(self, "url", b"")) > MAX_HEADER_BYTES - len(b"OPTIONS  HTTP/1.1")
        self._reject_connection(PreparedResponse.from_error(error, 414 if is_url_too_long else 431))

    def on_body(self, body: bytes) -> None:
        self._received_header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._received_header_bytes = 0
        self._is_between_requests = True
        if self._read_timer:
            self._cancel_read_timer()
            self._unused_connections.pop(self, None)
        if not self.cycle.response_complete:
            super().on_message_complete()

    def _cancel_read_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None

    def _handle_read_timeout(self, is_body_timeout: bool = False) -> None:
        """Close the connection, unless its client is waiting for the server or still has time for a body."""
        active_cycle = self._active_cycle
        if active_cycle and not active_cycle.response_complete and not active_cycle.more_body:
            self._read_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._handle_read_timeout)
        elif self.cycle and self.cycle.more_body and not self.cycle.response_complete and not is_body_timeout:
            self._read_timer = self.loop.call_later(BODY_TIMEOUT_SECONDS, self._handle_read_timeout, True)
        else:
            self.transport.close()

    def _reject_connection(self, response: PreparedResponse) -> None:
        """Send `response`, discard further input for `_LINGER_SECONDS`, and close the connection.

        Closing a socket that has unread input could reset the connection before the client has read `response`.
        """
        self.parser = None  # type: ignore[assignment]
        self._cancel_read_timer()
        if self._active_cycle and not self._active_cycle.response_complete:
            self.transport.abort()
            return
        self._write_response(response, b"connection: close\r\n")
        self.transport.write_eof()
        self._read_timer = self.loop.call_later(_LINGER_SECONDS, self.transport.abort)

    def _write_response(self, response: PreparedResponse, extra_header_lines: bytes) -> None:
        head = b"".join((STATUS_LINE[response.status], extra_header_lines, response.header_lines, b"\r\n"))
        self.transport.writelines([head, *response.chunks])

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        """Serve a GET request immediately, or in the next batch of reads. Start a task for any other request."""
        # Cancel the keep-alive timeout, which the response to an earlier pipelined request may have started.
        self._idle_deadline = None
        if self.timeout_keep_alive_task:
            self._unset_keepalive_if_required()
        self._active_cycle = cycle
        self._unused_connections.pop(self, None)
        if cycle.scope["method"] != "GET" or not isinstance(app, DirectoryApp) or app.has_middleware:
            super()._start_asgi_task(cycle, app)
            return
        loop_state = self._loop_state
        if loop_state.remaining_unbatched_reads and not self.pipeline:
            loop_state.remaining_unbatched_reads -= 1
            self.finish_read(cycle, app, self.try_fast_path(cycle, app, UNBATCHED))
        else:
            self._add_to_batch(cycle, app)

    def _add_to_batch(self, cycle: RequestResponseCycle, app: DirectoryApp) -> None:
        if not self._loop_state.pending_reads:
            self.loop.call_soon(self._loop_state.serve_pending_reads)
        self._loop_state.pending_reads.append((self, cycle, app))

    def try_fast_path(
        self, cycle: RequestResponseCycle, app: DirectoryApp, check_batch: CheckBatch
    ) -> PreparedResponse | None:
        """Return the response to the GET request of `cycle`, or None if it needs a task."""
        if not cycle.keep_alive or self.flow.write_paused:
            return None
        try:
            return app.try_fast_path(cycle.scope, check_batch)  # type: ignore[arg-type]
        except Exception:
            # The request's asyncio task will raise the same error. Uvicorn then logs the error and responds with 500.
            return None

    def finish_read(self, cycle: RequestResponseCycle, app: Any, response: PreparedResponse | None) -> None:
        """Write `response` directly, with no task and without joining its chunks.

        If `response` is None, start a task for the request. The exception is a request with `pending_load` in its
        scope, which means that another thread is loading the same profile or holds the store's lock. Queue such a
        request again when `pending_load` is done.
        """
        if response is None:
            pending_load = cast(Scope, cycle.scope).pop("pending_load", None)
            if pending_load:
                pending_load.add_done_callback(lambda _: self._add_to_batch(cycle, app))
            else:
                super()._start_asgi_task(cycle, app)
            return
        self._write_response(response, self._loop_state.format_default_headers(cycle.default_headers))
        cycle.response_started = True
        cycle.response_complete = True
        if self.pipeline or self.flow.read_paused or self.transport.is_closing():
            self.on_response_complete()
        else:
            self._start_idle_timeout()

    def _start_idle_timeout(self) -> None:
        """Start the keep-alive timeout.

        This usually only updates `_idle_deadline`, which is cheaper than uvicorn's new timer for each response.
        """
        self._idle_deadline = monotonic() + self.timeout_keep_alive
        if self._idle_timer is None:
            self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._handle_idle_timeout)

    def _handle_idle_timeout(self) -> None:
        """Close the connection if `_idle_deadline` has passed, and otherwise set a timer for that deadline."""
        self._idle_timer = None
        if self._idle_deadline is None:
            return
        remaining_seconds = self._idle_deadline - monotonic()
        if remaining_seconds > 0:
            self._idle_timer = self.loop.call_later(remaining_seconds, self._handle_idle_timeout)
        else:
            self.transport.close()


class WriteCoalescingTransport:
    """Buffers a response's head until the next write or, if no body follows, until the loop's next iteration."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._buffered_head = b""
        # Bind `is_closing` directly, because it is called for every request and `__getattr__` is slow.
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        # Drop the data, because uvloop raises an error for a write between a socket error and `connection_lost`.
        if self.is_closing():
            return
        if self._buffered_head:
            data = self._buffered_head + data
            self._buffered_head = b""
            self._transport.write(data)
        elif data[:9] == b"HTTP/1.1 ":
            self._buffered_head = data
            self._loop.call_soon(self._flush_head)
        else:
            self._transport.write(data)

    def writelines(self, chunks: list[bytes]) -> None:
        if self._buffered_head:  # The response to a HEAD request may still be buffered.
            self._flush_head()
        if not self.is_closing():
            self._transport.writelines(chunks)

    def close(self) -> None:
        self._flush_head()
        self._transport.close()

    def _flush_head(self) -> None:
        if self._buffered_head:
            self.write(b"")


def _get_max_connections() -> int:
    """Return the limit on file descriptors, less a reserve for files and subprocesses."""
    if sys.platform == "win32":
        return sys.maxsize
    descriptor_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor_limit == resource.RLIM_INFINITY:
        return sys.maxsize
    return descriptor_limit - min(_MAX_RESERVED_DESCRIPTORS, descriptor_limit // 2)
