"""An OpenID Connect issuer's signing keys, which are located through its discovery document and cached."""

import asyncio
import json
import logging
import math
import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
import jwt

from directory.errors import InvalidInputError
from directory.network import is_loopback
from directory.text.formatting import quote_for_message

logger = logging.getLogger("directory")

MAX_KEY_AGE_SECONDS = 300.0
MIN_FETCH_INTERVAL_SECONDS = 1.0
FETCH_TIMEOUT_SECONDS = 10.0
_MAX_DOCUMENT_BYTES = 1024 * 1024

SIGNATURE_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""Only asymmetric algorithms are accepted. With HMAC, anyone could sign a token with the issuer's public key."""


class KeySet(NamedTuple):
    issuer: str
    """The exact value that the `iss` claim of a token must have."""
    keys: list[jwt.PyJWK]


def is_secure_url(url: str) -> bool:
    """Return True for an https URL, or an http URL on loopback."""
    try:
        parsed_url = urlsplit(url)
    except ValueError:
        return False
    if not parsed_url.hostname:
        return False
    return parsed_url.scheme == "https" or (parsed_url.scheme == "http" and is_loopback(parsed_url.hostname))


class IssuerKeys:
    """The signing keys of the issuer at `issuer_url`. Use an instance only on the event loop.

    While the issuer is unreachable, the keys from the last successful fetch stay in use.
    """

    def __init__(self, issuer_url: str) -> None:
        if not is_secure_url(issuer_url):
            raise InvalidInputError(
                f"--oidc-issuer must be an https URL, or http on loopback, got {quote_for_message(issuer_url)}."
            )
        self.key_set: KeySet | None = None
        """The keys from the last successful fetch, or None if no fetch has succeeded."""
        self._issuer_url = issuer_url.rstrip("/")
        self._last_fetch_time = -math.inf
        self._next_refresh_time = -math.inf
        self._fetch_task: asyncio.Task[None] | None = None
        self._is_failing = False

    def refresh_if_stale(self) -> None:
        """Start a background fetch if the keys are stale, so that a key which the issuer has removed is dropped."""
        if time.monotonic() >= self._next_refresh_time:
            self._start_fetch()

    async def refresh(self) -> None:
        """Fetch the keys, or wait for the fetch in progress. Fetches are `MIN_FETCH_INTERVAL_SECONDS` apart or more."""
        await asyncio.shield(self._start_fetch())

    def close(self) -> None:
        if self._fetch_task:
            self._fetch_task.cancel()

    def _start_fetch(self) -> asyncio.Task[None]:
        if self._fetch_task is None or self._fetch_task.done():
            self._next_refresh_time = time.monotonic() + MAX_KEY_AGE_SECONDS
            self._fetch_task = asyncio.create_task(self._update_key_set())
        return self._fetch_task

    async def _update_key_set(self) -> None:
        await asyncio.sleep(max(self._last_fetch_time + MIN_FETCH_INTERVAL_SECONDS - time.monotonic(), 0))
        self._last_fetch_time = time.monotonic()
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_SECONDS):
                self.key_set = await self._fetch_key_set()
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            if not self._is_failing:
                logger.error("Cannot fetch the keys of the OIDC issuer %s: %r", self._issuer_url, error)
            self._is_failing = True
        else:
            self._is_failing = False

    async def _fetch_key_set(self) -> KeySet:
        discovery_document = await _fetch_json_object(f"{self._issuer_url}/.well-known/openid-configuration")
        issuer = str(discovery_document.get("issuer"))
        if issuer.rstrip("/") != self._issuer_url:
            raise ValueError(f"its discovery document names another issuer, {quote_for_message(issuer)}")
        keys_url = str(discovery_document.get("jwks_uri"))
        if not is_secure_url(keys_url):
            raise ValueError(f"jwks_uri must be an https URL, got {quote_for_message(keys_url)}")
        key_documents = (await _fetch_json_object(keys_url)).get("keys")
        if not isinstance(key_documents, list):
            raise ValueError("its key set has no list `keys`")
        return KeySet(issuer, [signing_key for signing_key in map(_parse_key, key_documents) if signing_key])


async def _fetch_json_object(url: str) -> dict[str, Any]:
    uses_proxy_settings = not is_loopback(urlsplit(url).hostname or "")
    # Creating a client loads the certificate store, which would block the event loop.
    client = await asyncio.to_thread(httpx2.AsyncClient, timeout=None, trust_env=uses_proxy_settings)
    body = bytearray()
    async with client, client.stream("GET", url) as response:
        response.raise_for_status()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MAX_DOCUMENT_BYTES:
                raise ValueError(f"{url} is over the limit of {_MAX_DOCUMENT_BYTES:,} bytes")
    document = json.loads(body)
    if not isinstance(document, dict):
        raise ValueError(f"{url} is not a JSON object")
    return document


def _parse_key(key_document: object) -> jwt.PyJWK | None:
    """Return the JSON Web Key `key_document`, or None if it is not an asymmetric signing key."""
    if not isinstance(key_document, dict) or key_document.get("use", "sig") != "sig":
        return None
    try:
        signing_key = jwt.PyJWK(key_document)
    except (jwt.PyJWTError, ValueError, TypeError, KeyError):
        return None
    return signing_key if signing_key.algorithm_name in SIGNATURE_ALGORITHMS else None
