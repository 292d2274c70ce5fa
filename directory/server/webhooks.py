"""Posts change events to the configured webhook URLs, signed as the Standard Webhooks specification describes."""

import asyncio
import base64
import hmac
import logging
import random
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import httpx2
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from directory.client.config import build_http_options, parse_http_url
from directory.errors import InvalidInputError, UnavailableError
from directory.models.events import Event
from directory.server.sse import EventBroadcaster
from directory.text.retry_after import parse_retry_after

logger = logging.getLogger("directory")

_TIMEOUT_SECONDS = 15
_MAX_RETRY_AFTER_SECONDS = 300
_MIN_KEY_BYTES = 16
_SECRET_PREFIX = "whsec_"
_UNKNOWN_CURSOR = "missed"
"""A cursor that is never in the event log. Reading from it yields a `reset` event first."""


def generate_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def parse_signing_keys(secrets_text: str) -> list[bytes]:
    """Decode the space-separated secrets in `secrets_text`.

    Each message is signed with every key, so that a receiver can rotate its secret.
    """
    try:
        signing_keys = [_decode_secret(secret) for secret in secrets_text.split()]
    except ValueError:
        signing_keys = []
    if not signing_keys or min(map(len, signing_keys)) < _MIN_KEY_BYTES:
        raise InvalidInputError(
            f"the webhook secret is not whsec_ and at least {_MIN_KEY_BYTES} bytes in base64.",
            hint="generate one with: echo whsec_$(openssl rand -base64 32)",
        )
    return signing_keys


def _decode_secret(secret: str) -> bytes:
    encoded_key = secret.removeprefix(_SECRET_PREFIX).rstrip("=")
    padding = "=" * (-len(encoded_key) % 4)
    return base64.b64decode(encoded_key + padding, validate=True)


class _ReceiverGoneError(Exception):
    """The receiver responded with 410, which unsubscribes it."""


class _DeliveryFailure(NamedTuple):
    cause: str
    retry_after_seconds: float = 0


class WebhookSender:
    """Delivers events to one URL. A sender reads the event log from its own cursor (position), so it needs no queue."""

    def __init__(
        self, broadcaster: EventBroadcaster, url: str, signing_keys: Sequence[bytes], retry_delays: Sequence[float]
    ) -> None:
        self._broadcaster = broadcaster
        self._url = parse_http_url(url)
        self._signing_keys = signing_keys
        self._retry_delays = retry_delays
        self._is_failing = False
        self.origin = f"{self._url.scheme}://{self._url.netloc.decode()}"
        """The part of the URL that may be logged. The URL's path often contains a secret."""

    @asynccontextmanager
    async def run_in_background(self) -> AsyncIterator[None]:
        """Deliver events for the duration of the block."""
        async with httpx2.AsyncClient(
            timeout=None, **build_http_options(self._url, httpx2.AsyncHTTPTransport)
        ) as http_client:
            task = asyncio.create_task(self._run_delivery_loop(http_client))
            try:
                yield
            finally:
                task.cancel()
                await asyncio.wait([task])

    async def _run_delivery_loop(self, http_client: httpx2.AsyncClient) -> None:
        await self._wait_until_tracking()
        try:
            is_finished = False
            while not is_finished:
                is_finished = await self._deliver_events(http_client)
        except _ReceiverGoneError:
            logger.warning("The webhook at %s returned 410, so it is disabled until the server restarts.", self.origin)

    async def _wait_until_tracking(self) -> None:
        """Wait until the broadcaster's `Store` has loaded every file, and logs each change as an event.

        The first `reset` event tells the receiver to read everything again. If that event were sent earlier, the
        receiver could miss a change.
        """
        while True:
            try:
                await run_in_threadpool(self._broadcaster.store.start_change_tracking)
                return
            except UnavailableError:
                await asyncio.sleep(self._retry_delays[0])

    async def _deliver_events(self, http_client: httpx2.AsyncClient) -> bool:
        """Deliver `reset` and then each event. Return True at shutdown, or False if an event could not be delivered.

        The `reset` tells the receiver that it may have missed events: the server was down, or a delivery failed.
        """
        async with aclosing(
            self._broadcaster.iter_events(self._broadcaster.full_event_source, _UNKNOWN_CURSOR)
        ) as events:
            async for event in events:
                if not await self._deliver_event(http_client, event):
                    return False
        return True

    async def _deliver_event(self, http_client: httpx2.AsyncClient, event: Event) -> bool:
        """Post `event`, with retries. Return True if the receiver accepted it."""
        data = event.model_dump(exclude={"event"}, exclude_unset=True)
        body = to_json({"type": event.event, "timestamp": datetime.now(UTC), "data": data})
        message_id = f"msg_{event.cursor}"
        if event.event == "reset":  # Two resets can have the same cursor, and receivers discard repeated ids.
            message_id += f"-{secrets.token_hex(4)}"

        for delay in self._retry_delays:
            failure = await self._post_message(http_client, message_id, body)
            self._log_failure_or_recovery(failure)
            if failure is None:
                return True
            await asyncio.sleep(max(delay * random.uniform(0.8, 1.2), failure.retry_after_seconds))
        return False

    def _log_failure_or_recovery(self, failure: _DeliveryFailure | None) -> None:
        if failure and not self._is_failing:
            logger.warning("The webhook at %s failed (%s), and will be retried.", self.origin, failure.cause)
        elif not failure and self._is_failing:
            logger.warning("The webhook at %s has recovered.", self.origin)
        self._is_failing = failure is not None

    async def _post_message(
        self, http_client: httpx2.AsyncClient, message_id: str, body: bytes
    ) -> _DeliveryFailure | None:
        """Make one attempt, and return None if it succeeds. The response body is never read."""
        headers = self._build_headers(message_id, body)
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                http_client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                status = response.status_code
                retry_after = response.headers.get("retry-after", "")
        except (httpx2.RequestError, TimeoutError) as error:
            return _DeliveryFailure(type(error).__name__)
        if status == 410:
            raise _ReceiverGoneError
        if 200 <= status < 300:
            return None
        return _DeliveryFailure(f"HTTP {status}", min(parse_retry_after(retry_after) or 0, _MAX_RETRY_AFTER_SECONDS))

    def _build_headers(self, message_id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(time.time()))
        signed_content = f"{message_id}.{timestamp}.".encode() + body
        signatures = [
            base64.b64encode(hmac.digest(signing_key, signed_content, "sha256")).decode()
            for signing_key in self._signing_keys
        ]
        return {
            "content-type": "application/json",
            "user-agent": "agent-directory",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }
