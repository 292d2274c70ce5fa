"""The client for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from contextlib import aclosing, suppress
from functools import cached_property
from time import monotonic
from typing import Any, Self

import httpx2

from directory.authorization import WRITING_SCOPES
from directory.client.base import BaseClient, check_deadline
from directory.client.config import build_http_options
from directory.client.operations import AsyncOperations
from directory.client.responses import RawResponse
from directory.models.events import Event
from directory.operation import Operation


class EventIterator(AsyncIterator[Event]):
    """The result of `AsyncClient.watch`.

    Awaiting it waits until the start cursor (the position in the server's event log) is known, and returns `self`.
    """

    def __init__(self, cursor_task: asyncio.Task[str], events: AsyncGenerator[Event]) -> None:
        self._cursor_task = cursor_task
        self._events = events

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._cursor_task.__await__()
        return self

    async def __anext__(self) -> Event:
        return await anext(self._events)

    async def aclose(self) -> None:
        """End the iteration, and close its connection."""
        await self._events.aclose()


class AsyncClient(BaseClient, AsyncOperations):
    """`Client` with a coroutine for each operation. Use an instance on one event loop."""

    def _reset_state(self) -> None:
        super()._reset_state()
        self._start_cursor_tasks: set[asyncio.Task[str]] = set()

    @cached_property
    def _http_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(**build_http_options(self.address.url, httpx2.AsyncHTTPTransport))

    async def _call(self, operation: Operation[Any], arguments: dict[str, Any]) -> Any:
        cached_result = self._get_live_cache_result(operation, arguments)
        if cached_result is not None:
            return cached_result
        if self._start_cursor_tasks and operation.access in WRITING_SCOPES:
            # Wait until each pending `watch` has its start cursor. Otherwise a `watch` could miss this write's event.
            await asyncio.wait(self._start_cursor_tasks)
        io_actions = self._generate_io_actions(operation, arguments)
        response_or_error = None
        try:
            while True:
                action = io_actions.send(response_or_error)
                if isinstance(action, httpx2.Request):
                    response_or_error = await self._send_request(action)
                else:
                    await asyncio.sleep(action)
        except StopIteration as stop:
            return stop.value

    async def _send_request(self, request: httpx2.Request) -> RawResponse | httpx2.RequestError:
        start_time = monotonic()
        chunks = []
        try:
            async with aclosing(await self._http_client.send(request, stream=True)) as response:
                async for chunk in response.aiter_bytes():
                    check_deadline(request, start_time)
                    chunks.append(chunk)
        except httpx2.RequestError as error:
            return error
        return RawResponse(response.status_code, response.headers, b"".join(chunks))

    def watch(self, cursor: str | None = None, *, timeout: float | None = None) -> EventIterator:
        """Return the events of `Client.watch`, for `async for`.

        Await the returned iterator first, to guarantee that it yields every later change by other clients.
        """

        async def fetch_start_cursor() -> str:
            listing = await self.list_system_prompts()
            return cursor or listing.cursor

        cursor_task = asyncio.create_task(fetch_start_cursor())
        self._start_cursor_tasks.add(cursor_task)
        cursor_task.add_done_callback(self._start_cursor_tasks.discard)
        return EventIterator(cursor_task, self._iterate_events(self._http_client, cursor_task, timeout))

    async def _iterate_events(
        self, http_client: httpx2.AsyncClient, cursor_task: asyncio.Task[str], timeout: float | None
    ) -> AsyncGenerator[Event]:
        subscription = self._stream_manager.create_subscription(await cursor_task, timeout)
        while not http_client.is_closed:
            try:
                async with aclosing(await http_client.send(subscription.build_request(), stream=True)) as response:
                    if subscription.accept_response(response):
                        with suppress(httpx2.ReadTimeout):
                            async for chunk in response.aiter_bytes():
                                events = subscription.parse_chunk(chunk)
                                for event in events:
                                    yield event
                                if not subscription.should_keep_connection(events):
                                    break
                    else:
                        await response.aread()
                        subscription.handle_error_response(response)
            except httpx2.RequestError as error:
                subscription.handle_connection_error(error)
            delay = None if http_client.is_closed else subscription.get_retry_delay()
            if delay is None:
                return
            await asyncio.sleep(delay)

    async def close(self) -> None:
        """Close the connections, and end every `watch`. A later call reconnects."""
        if self._start_cursor_tasks:
            await asyncio.wait(self._start_cursor_tasks)
        http_client = self._stop_streams_and_reset()
        if http_client:
            await http_client.aclose()

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
