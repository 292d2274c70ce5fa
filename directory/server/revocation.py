"""Ends a request in progress when its token is revoked, expires or loses a scope (a permission)."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from directory.errors import UnauthorizedError

POLL_INTERVAL_SECONDS = 0.25


class RevocationGuard:
    """Runs `app` for one request while `is_token_valid()` is true.

    It calls `is_token_valid` when the request body has arrived, before the response to a GET or HEAD request starts,
    and before each chunk of an event stream. It also polls while a stream is idle.
    """

    def __init__(self, app: ASGIApp, is_token_valid: Callable[[], bool]) -> None:
        self._app = app
        self._is_token_valid = is_token_valid
        self._is_streaming = False
        self._is_response_complete = False
        self._is_revoked = False
        self._is_response_suppressed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_read = scope["method"] in ("GET", "HEAD")

        async def receive_if_valid() -> Message:
            message = await receive()
            is_end_of_body = message["type"] == "http.request" and not message.get("more_body")
            if is_end_of_body and not is_read and not self._is_token_valid():
                raise _make_revocation_error()
            return message

        async def send_if_valid(message: Message) -> None:
            is_response_start = message["type"] == "http.response.start"
            # Suppress only the response to a read. A write has already taken effect, so its response is always sent.
            if is_response_start and is_read and message["status"] < 400 and not self._is_token_valid():
                self._is_revoked = True
                self._is_response_suppressed = True
                return
            if is_response_start:
                content_type = dict(message["headers"]).get(b"content-type", b"")
                self._is_streaming = content_type.startswith(b"text/event-stream")
            elif self._should_end_stream():
                return
            else:
                self._is_response_complete = not message.get("more_body")
            await send(message)

        app_task = asyncio.ensure_future(self._app(scope, receive_if_valid, send_if_valid))
        try:
            while not app_task.done() and not self._should_end_stream():
                await asyncio.wait([app_task], timeout=POLL_INTERVAL_SECONDS)
        finally:
            app_task.cancel()
        with suppress(asyncio.CancelledError):
            await app_task
        if self._is_response_suppressed:
            raise _make_revocation_error()
        if self._is_revoked and not self._is_response_complete:
            await send({"type": "http.response.body", "body": b""})

    def _should_end_stream(self) -> bool:
        if self._is_streaming and not self._is_revoked:
            self._is_revoked = not self._is_token_valid()
        return self._is_revoked


def _make_revocation_error() -> UnauthorizedError:
    return UnauthorizedError("the token was revoked, expired or lost a scope during the request.")
