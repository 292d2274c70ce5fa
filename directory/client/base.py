"""The logic that `Client` and `AsyncClient` share: requests, retries and caching. It does no network I/O.

There are three caches. `ETagCache` stores response bodies for revalidation. `LiveCache` stores results until the
server's next event. `DiskCache` stores profiles, which are served while the server is unavailable.
"""

import math
import os
import weakref
from collections.abc import Callable, Generator, Hashable, Mapping
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar, cast

import httpx2

from directory.authorization import WRITING_SCOPES
from directory.client import operations
from directory.client.config import ServerAddress
from directory.client.disk_cache import DiskCache, DiskCacheKey
from directory.client.etag_cache import CachedResponse, ETagCache, estimate_size_bytes
from directory.client.fallback import (
    handle_deletion_event,
    handle_read_error,
    list_invalidated_ids,
    render_template,
    update_cache_entry,
)
from directory.client.live_cache import CachedResult, LiveCache
from directory.client.responses import RawResponse, make_connection_error
from directory.client.serialization import decode_result, decode_template, encode_request, parse_response
from directory.client.sse import StreamManager
from directory.errors import DirectoryError, InvalidInputError, UnavailableError
from directory.models.profiles import Profile
from directory.operation import TEMPLATE_MEDIA_TYPE, Operation

if TYPE_CHECKING:
    from directory.releases.render_template import RenderTemplate

T = TypeVar("T")

CallGenerator = Generator[httpx2.Request | float, Any, T]
"""A call in progress, whose I/O the subclass performs.

The generator yields either a request or a delay in seconds. For a request, the subclass sends back a `RawResponse` or
an `httpx2.RequestError`.
"""

_CACHED_OPERATIONS: dict[str, Operation[Any]] = {
    "get": operations.GET,
    "prompt": operations.PROMPT,
    "render_profile": operations.RENDER_PROFILE,
}
_ERRORS_BEFORE_SENDING = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_RETRY_STATUSES = (502, 503, 504)
_RETRY_DELAYS_SECONDS = (0.0, 0.1, 0.3)
_EVAL_WAIT_SECONDS = 3600
_DEFAULT_HEADERS = {"accept": "application/json", "accept-encoding": "gzip"}


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: float = 10.0,
        live: bool = False,
        fallback: str | os.PathLike[str] | None = None,
    ) -> None:
        """Create a client of `url`: by default `DIRECTORY_URL`, or port 7410 of this machine.

        `token` defaults to `DIRECTORY_TOKEN`. A call with no response within `timeout` seconds, including retries,
        raises `UnavailableError`. With `live`, `get`, `prompt` and `render_profile` are served from memory until the
        server's next event or heartbeat. With `fallback`, those methods save each profile in that directory, and return
        the saved copy while the server is unavailable.
        """
        if not 0 < timeout < math.inf:
            raise InvalidInputError(f"timeout must be a finite number greater than 0, got {timeout!r}.")
        self.address = ServerAddress(url, token)
        self.timeout = timeout
        self._uses_live_cache = live
        self._disk_cache: DiskCache | None = None
        if fallback is not None:
            self._disk_cache = DiskCache(fallback, self.address.base_url, self.address.token)
        self._reset_state()
        _ALL_CLIENTS.add(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address.base_url!r})"

    def _reset_state(self) -> None:
        """Discard all connections, threads and locks. This runs on creation, on `close`, and in a forked child."""
        self._etag_cache = ETagCache()
        self._stream_manager = StreamManager(self.address, self.timeout)
        self.__dict__.pop("_http_client", None)
        self._live_cache: LiveCache | None = None
        if self._uses_live_cache:
            # The live cache's thread has no reference to the client, so the client can be garbage-collected.
            self._live_cache = LiveCache(self._stream_manager, partial(handle_deletion_event, self._disk_cache))
            weakref.finalize(self, _stop_streams_in_process, os.getpid(), self._stream_manager)

    def _stop_streams_and_reset(self) -> Any:
        """Stop the streams and reset the state. Return the HTTP client, if any, which the caller must close."""
        stream_manager = self._stream_manager
        http_client = self.__dict__.get("_http_client")
        self._reset_state()
        stream_manager.stop()
        return http_client

    def _get_live_cache_result(self, operation: Operation[Any], arguments: dict[str, Any]) -> Any:
        """Return the result of the call from the live cache, or None on a miss."""
        if self._live_cache is None:
            return None
        try:
            live_entry = self._get_live_cache_entry(_make_cache_key(operation, arguments))
        except TypeError:
            # An argument is unhashable, so skip the cache. If the argument's type is wrong, `operation.validate`
            # reports that later.
            return None
        return live_entry.get() if live_entry else None

    def _get_live_cache_entry(self, cache_key: Hashable) -> CachedResult | None:
        live_cache = self._live_cache
        if live_cache is None or monotonic() >= live_cache.valid_until:
            return None
        return live_cache.generation.results.get(cache_key)

    def _generate_io_actions(self, operation: Operation[Any], arguments: dict[str, Any]) -> CallGenerator[Any]:
        """Validate `arguments`, and generate the requests and delays of the call."""
        request = operation.validate(arguments)
        if operation.name in _CACHED_OPERATIONS:
            return (yield from self._read_profile(operation, request, _make_cache_key(operation, arguments)))
        is_write = operation.access in WRITING_SCOPES
        try:
            request_path, body = encode_request(operation, request)
            extra_timeout = _EVAL_WAIT_SECONDS if request.get("require_evals") else request.get("wait", 0)
            result, _ = yield from self._fetch_result(operation, request_path, body, extra_timeout=extra_timeout)
        finally:
            if is_write and self._live_cache:
                # Invalidate now, so that the client reads its own write even before the change event arrives.
                self._live_cache.invalidate()
        if is_write and self._disk_cache:
            for id in list_invalidated_ids(operation, request, result):
                self._disk_cache.delete(id)
        return result

    def _read_profile(
        self, operation: Operation[Any], request: dict[str, Any], cache_key: Hashable
    ) -> CallGenerator[Any]:
        """Call `get`, `prompt` or `render_profile`, and use and update the live cache and the disk cache."""
        generation = None
        if self._live_cache:
            self._live_cache.start()
            generation = self._live_cache.generation
        has_ref = "@" in request["id"] or request["ref"] is not None
        # If the result may be cached, request the template (the prompt before its variables are substituted). One
        # template is valid for all variables, and for every `key` (the argument that selects a stable or canary
        # release). The template's `label` is set if the ref is a release label, such as `production`, and not if it is
        # a git ref.
        needs_template_to_cache = operation is operations.RENDER_PROFILE or has_ref or request.get("key")
        uses_template = operation is not operations.GET and bool(
            self._disk_cache or (generation and needs_template_to_cache)
        )
        read_operation = operations.PROMPT if uses_template else operation
        read_request = request if operation is read_operation else request | {"variables": None, "key": None}
        request_path, body = encode_request(read_operation, read_request)
        disk_cache_key = DiskCacheKey.from_request(read_operation.name, request)

        live_entry = self._get_live_cache_entry(disk_cache_key) if uses_template else None
        result = live_entry.get() if live_entry else None
        if result is None:
            template_key = disk_cache_key.template_key if uses_template else None
            try:
                result, body = yield from self._fetch_result(
                    read_operation, request_path, body, template_key=template_key
                )
            except DirectoryError as error:
                if self._disk_cache is None:
                    raise
                return handle_read_error(self._disk_cache, operation, disk_cache_key, request, request_path, error)
            if self._disk_cache and update_cache_entry(self._disk_cache, disk_cache_key, result, body):
                yield from self._refresh_other_variants(self._disk_cache, disk_cache_key)
            # Do not cache a read at a git ref, because no event reports that the ref has moved.
            if generation is None or (has_ref and not _get_label(result)):
                generation = None
            elif not uses_template or not isinstance(result, str):
                live_entry = CachedResult(
                    result, self._disk_cache.make_freshness_check(disk_cache_key, body) if self._disk_cache else None
                )
                generation.put(
                    disk_cache_key if uses_template else cache_key, live_entry, estimate_size_bytes(request_path, body)
                )
        if not uses_template:
            return result

        result = yield from self._render_template(operation, request, cast("RenderTemplate | str", result))
        if generation and live_entry and isinstance(result, str) and not request["key"]:
            generation.put(
                cache_key, CachedResult(result, live_entry.is_valid), estimate_size_bytes(request_path, result.encode())
            )
        return result

    def _render_template(
        self, operation: Operation[Any], request: dict[str, Any], template: "RenderTemplate | str"
    ) -> CallGenerator[Any]:
        """Return the result of `prompt` or `render_profile`.

        A server that overrides one of these operations responds with plain text, or with a template that has no
        settings.
        """
        if operation is operations.PROMPT and isinstance(template, str):
            return template
        if isinstance(template, str) or (operation is operations.RENDER_PROFILE and not template.has_settings):
            result, _ = yield from self._fetch_result(operation, *encode_request(operation, request))
            return result
        return render_template(template, operation, request)

    def _refresh_other_variants(self, disk_cache: DiskCache, changed_key: DiskCacheKey) -> CallGenerator[None]:
        """Refresh the disk cache's other entries for the profile of `changed_key`, whose own entry has just changed.

        A variant is one form of a read, such as `get` or `prompt`. Each variant has its own entry, which may now be
        outdated.
        """
        for variant_key in disk_cache.list_other_variants(changed_key):
            operation = _CACHED_OPERATIONS[variant_key.operation_name]
            request_path, _ = encode_request(operation, operation.validate(variant_key.to_request()))
            try:
                result, body = yield from self._fetch_result(
                    operation, request_path, template_key=variant_key.template_key
                )
            except UnavailableError:
                return
            # This client's token may lack permission to read that variant. `handle_read_error` records the error when
            # the caller requests the variant itself.
            except DirectoryError:
                continue
            update_cache_entry(disk_cache, variant_key, result, body)

    def _fetch_result(
        self,
        operation: Operation[Any],
        request_path: str,
        body: bytes | None = None,
        *,
        extra_timeout: float = 0,
        template_key: str | None = None,
    ) -> CallGenerator[tuple[Any, bytes]]:
        """Send the request, and return the decoded result and the response body.

        With `template_key`, request the prompt's unrendered template, and store it in the ETag cache under that key.
        `extra_timeout` is added to the timeout, for an operation that waits on the server.
        """
        headers = _DEFAULT_HEADERS.copy()
        if body is not None:
            headers["content-type"] = "application/json"
        if template_key:
            headers["accept"] = TEMPLATE_MEDIA_TYPE
        cache_key = template_key or request_path
        cached_response = self._etag_cache.get(cache_key) if operation.method == "GET" else None
        if cached_response:
            headers["if-none-match"] = cached_response.etag

        response = yield from self._send_with_retries(
            operation, request_path, headers, body, self.timeout + extra_timeout
        )

        decode: Callable[[bytes], Any] = partial(decode_result, operation)
        is_template = response.status == 304 or response.headers.get("content-type") == TEMPLATE_MEDIA_TYPE
        if template_key and is_template:
            decode = decode_template
        if cached_response and response.status == 304:
            return decode(cached_response.body), cached_response.body
        result = parse_response(operation, response, self.address.base_url, decode)
        etag = response.headers.get("etag")
        if operation.method == "GET" and etag and (is_template or not template_key):
            self._etag_cache.put(cache_key, CachedResponse(etag, response.body))
        return result, response.body

    def _send_with_retries(
        self, operation: Operation[Any], request_path: str, headers: dict[str, str], body: bytes | None, timeout: float
    ) -> CallGenerator[RawResponse]:
        """Send the request, with retries. A non-read is retried only if it cannot have reached the server."""
        is_idempotent = operation.access == "read" or operation.method == "GET"
        deadline = monotonic() + timeout
        # With a disk cache, retry once with no delay, since the cache entry can be served immediately.
        delays = iter(_RETRY_DELAYS_SECONDS[:1] if self._disk_cache else _RETRY_DELAYS_SECONDS)
        while True:
            response_or_error = yield self.address.build_request(operation.method, request_path, timeout, headers, body)
            if isinstance(response_or_error, RawResponse):
                can_retry = is_idempotent and response_or_error.status in _RETRY_STATUSES
            else:
                can_retry = is_idempotent or isinstance(response_or_error, _ERRORS_BEFORE_SENDING)
            delay = next(delays, math.inf)
            timeout = deadline - monotonic() - delay
            if can_retry and timeout > 0:
                yield delay
            elif isinstance(response_or_error, RawResponse):
                return response_or_error
            else:
                raise make_connection_error(
                    response_or_error, self.address.base_url, may_have_run=not can_retry
                ) from response_or_error


def check_deadline(request: httpx2.Request, start_time: float) -> None:
    """Raise `ReadTimeout` if the total time of `request` exceeds its timeout, which httpx2 applies to each read."""
    if monotonic() - start_time > request.extensions["timeout"]["read"]:
        raise httpx2.ReadTimeout("", request=request)


def _get_label(result: "str | Profile | RenderTemplate") -> str | None:
    if isinstance(result, str):
        return None
    return result.source.label if isinstance(result, Profile) else result.label


def _make_cache_key(operation: Operation[Any], arguments: dict[str, Any]) -> Hashable:
    variables = arguments.get("variables")
    if variables is not None and isinstance(variables, Mapping):
        arguments = arguments | {"variables": tuple(variables.items())}
    return operation, *arguments.values()


def _stop_streams_in_process(process_id: int, stream_manager: StreamManager) -> None:
    if os.getpid() == process_id:  # A forked child shares the socket, and must not shut it down for its parent.
        stream_manager.stop()


_ALL_CLIENTS: weakref.WeakSet[BaseClient] = weakref.WeakSet()


def _reset_clients_after_fork() -> None:
    """Drop the inherited connections, on which the parent and the child would read each other's responses."""
    for client in list(_ALL_CLIENTS):
        client._reset_state()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_clients_after_fork)
