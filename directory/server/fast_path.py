"""Serves `GET /v1/agents/{id}` and `GET /v1/agents/{id}/prompt` from cached responses, on the event loop.

A read may name a ref, which is a git ref or a label. A label is a name, such as `production`, that maps profile ids to
releases (stored versions). A label may also have a canary release, which a percentage of callers get.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from starlette.concurrency import run_in_threadpool
from starlette.types import Scope

from directory.api import OPERATIONS, Directory
from directory.authorization import RequestContext, authorize
from directory.backends.resource_kinds import PROMPTS
from directory.errors import InvalidInputError, UnavailableError
from directory.filesystem.check_batch import UNBATCHED, CheckBatch
from directory.operation import TEMPLATE_MEDIA_TYPE
from directory.profile.resolver import ResolvedProfile
from directory.releases.label_view import LabelView
from directory.server import read_responses
from directory.server.auth import RawHeaders
from directory.server.cache_admission import CacheAdmission
from directory.server.query_params import extract_canary_key, extract_ref, parse_prompt_query, remove_variables
from directory.server.release_cache import ReleaseCache
from directory.server.responses import PreparedResponse
from directory.server.routes import is_overridden
from directory.services import lookup, privacy
from directory.store.cached_profile import CachedProfile
from directory.store.snapshot import Snapshot
from directory.store.store import Store

DeferredResponse = Callable[[], Awaitable[PreparedResponse]]
ResponseFormat = Literal["json", "text", "template"]

_PATH_PREFIX = "/v1/agents/"
_TEMPLATE_ACCEPT_VALUE = TEMPLATE_MEDIA_TYPE.encode()
_MAX_EVENT_LOOP_QUERY_BYTES = 8 * 1024
_MAX_LOAD_WAITS = 3
"""How many times a request waits for a release's load or for a store's lock, before it reads on a thread itself."""


@dataclass(slots=True)
class ReadRequest:
    """A request for a profile or its prompt. `format` is also the response's key in `CachedProfile.cache`."""

    id: str
    format: ResponseFormat
    query: bytes
    """The query string without `ref` and `key`. A response is cached only if this is empty."""
    canary_key: bytes
    """The caller's `key` parameter, which selects the stable or the canary release of a label."""
    headers: RawHeaders
    context: RequestContext


class StoreLockedError(Exception):
    """Another thread holds the lock of `store`."""

    def __init__(self, store: Store) -> None:
        self.store = store


class FastPath:
    """Matches the two most frequent reads without the router, and serves them without a thread where possible."""

    def __init__(self, directory: Directory) -> None:
        self._workspace = directory.workspace
        self._releases = directory.workspace.releases
        self._release_cache = ReleaseCache(self._releases)
        self._pending_release_loads: dict[tuple[str, str, str], asyncio.Task[PreparedResponse]] = {}
        self._lock_waits: dict[Store, asyncio.Future[None]] = {}
        self._cache_admission = CacheAdmission()
        # The fast path does not call the methods of `directory`, so a read that a subclass overrides must go through
        # the router.
        operation_names = ("get", "prompt", "render_profile")
        self._overridden_operations = {name for name in operation_names if is_overridden(directory, name)}
        # Reads have their own thread pool, because all of Starlette's threads may be waiting for agent runs or git.
        self._executor = ThreadPoolExecutor(4, "directory-read")

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def dispatch_read(
        self, scope: Scope, headers: RawHeaders, check_batch: CheckBatch
    ) -> PreparedResponse | DeferredResponse | None:
        """Return the response to a GET or HEAD request, or None if the router must handle the request.

        If building the response would block on the disk, git or a lock, return a function that builds it on a thread.
        """
        path = scope["path"]
        if "@" in path and headers.get(b"accept") != _TEMPLATE_ACCEPT_VALUE:
            response = self._release_cache.get_response(path, scope["query_string"], check_batch)
            if response is not None:
                scope["operation"] = "prompt"
                authorize(scope["context"], "read")
                return response.apply_if_none_match(headers.get(b"if-none-match"))
        if not path.startswith(_PATH_PREFIX):
            return None
        id, slash, subpath = path[len(_PATH_PREFIX) :].partition("/")
        ref = None
        query = scope["query_string"]
        if "@" in id or (query and b"ref=" in query):
            id, ref, query = extract_ref(id, query)

        canary_key = b""
        response_format: ResponseFormat
        if id and subpath == "prompt":
            operation_name = "prompt"
            response_format = "text"
            if query:
                canary_key, query = extract_canary_key(query)
            # A template is the unrendered prompt, so it is the same for every canary key and for all variables.
            if headers.get(b"accept") == _TEMPLATE_ACCEPT_VALUE:
                response_format = "template"
                canary_key = b""
                query = remove_variables(query)
        elif id and not slash and not query:
            operation_name = "get"
            response_format = "json"
        else:
            return None
        if operation_name in self._overridden_operations:
            return None
        scope["operation"] = operation_name
        context = scope["context"]
        authorize(context, "read")

        return self._read_or_defer(
            scope, ref, ReadRequest(id, response_format, query, canary_key, headers, context), check_batch
        )

    def _read_or_defer(
        self, scope: Scope, ref: str | None, request: ReadRequest, check_batch: CheckBatch
    ) -> PreparedResponse | DeferredResponse:
        try:
            if ref is None:
                store = self._workspace.get_working_store(request.context.principal)
                response = read_from_cache(store, request, check_batch)
            else:
                response = self._read_ref_from_cache(scope["path"], ref, request, check_batch)
        except StoreLockedError as error:
            # Retry on the event loop when the lock is free. If this read ran on a thread, it would hold the lock and
            # send the next reads to threads too, and under sustained load the server would never recover its rate.
            if scope.get("load_wait_count", 0) < _MAX_LOAD_WAITS:
                return self._retry_after_load(self._get_lock_wait(error.store), scope, ref, request)
            response = None
        if response is None:
            return self._defer_read(scope, ref, request)
        if b"if-none-match" in request.headers:
            return response.apply_if_none_match(request.headers[b"if-none-match"])
        return response

    def _read_ref_from_cache(
        self, path: str, ref: str, request: ReadRequest, check_batch: CheckBatch
    ) -> PreparedResponse | None:
        """Return `read_from_cache` for the label or git ref `ref`, or None if that would require reading a file."""
        label_view = check_batch.run_check(self._releases.get_current_view, ref)
        if label_view:
            response = read_from_cache(label_view.select_store(request.id, request.canary_key), request, check_batch)
            if response and request.format == "text" and not request.query and "@" in path:
                self._release_cache.add_response(path, label_view, response)
            return response
        if self._releases.has_label(ref.partition("~")[0].partition("^")[0]):
            return None
        store = self._workspace.commit_cache.get_cached_store(ref)
        return read_from_cache(store, request, check_batch) if store else None

    def _defer_read(self, scope: Scope, ref: str | None, request: ReadRequest) -> DeferredResponse:
        """Return a function that reads on a thread or, if another request is loading the same release, waits for it."""
        read_response = partial(self._read_from_store, ref, request)
        if ref is None:
            return lambda: asyncio.wrap_future(self._executor.submit(read_response))
        wait_count = scope.get("load_wait_count", 0)
        if request.query or wait_count >= _MAX_LOAD_WAITS or not self._releases.has_label(ref):
            return partial(run_in_threadpool, read_response)

        # After a label changes, every client that subscribes to events reads at the same time. One request
        # loads the release, and the others wait for it.
        load_key = (ref, request.id, request.format)
        load_task = self._pending_release_loads.get(load_key)
        if load_task is None:
            load_task = self._pending_release_loads[load_key] = asyncio.create_task(run_in_threadpool(read_response))
            load_task.add_done_callback(lambda _: self._pending_release_loads.pop(load_key))
            return partial(asyncio.shield, load_task)
        return self._retry_after_load(load_task, scope, ref, request)

    def _get_lock_wait(self, store: Store) -> asyncio.Future[None]:
        """Return a future that is done once the lock of `store` has been free. All waiting reads share one."""
        lock_wait = self._lock_waits.get(store)
        if lock_wait is None:
            lock_wait = self._lock_waits[store] = asyncio.wrap_future(self._executor.submit(store.wait_until_unlocked))
            lock_wait.add_done_callback(lambda _: self._lock_waits.pop(store))
        return lock_wait

    def _retry_after_load(
        self, load: asyncio.Future[Any], scope: Scope, ref: str | None, request: ReadRequest
    ) -> DeferredResponse:
        """Return a function that waits for `load`, which runs on another thread, and then tries the read again.

        `scope["pending_load"]` is set to `load`. Instead of calling the returned function, the caller may dispatch the
        request again when `load` is done. Doing so avoids creating a task for each waiting request.
        """
        scope["load_wait_count"] = scope.get("load_wait_count", 0) + 1
        scope["pending_load"] = load
        return partial(self._read_after_load, load, scope, ref, request)

    async def _read_after_load(
        self, load: asyncio.Future[Any], scope: Scope, ref: str | None, request: ReadRequest
    ) -> PreparedResponse:
        await asyncio.wait([load])
        response_or_deferred = self._read_or_defer(scope, ref, request, UNBATCHED)
        if isinstance(response_or_deferred, PreparedResponse):
            return response_or_deferred
        return await response_or_deferred()

    def _read_from_store(self, ref: str | None, request: ReadRequest) -> PreparedResponse:
        """Build and cache the response. This method may block, so call it on a worker thread."""
        with self._workspace.use_request_context(request.context):
            label_view = self._workspace.find_label(ref)
            store = (
                label_view.select_store(request.id, request.canary_key)
                if label_view
                else self._workspace.get_store(ref)
            )
            response = self._build_response(store, label_view, request)
        return response.apply_if_none_match(request.headers.get(b"if-none-match"))

    def _build_response(self, store: Store, label_view: LabelView | None, request: ReadRequest) -> PreparedResponse:
        arguments = _parse_prompt_arguments(request) if request.query else {"mode": None, "variables": {}}
        if request.format != "text":
            # Refresh the skills first, because a change to a skill invalidates the cached responses. Ignore
            # `UnavailableError` here: if the response needs the skills, building the response raises the error again.
            with suppress(UnavailableError), store.read_skills():
                pass
        profile, resolved = lookup.get_resolved_profile(store, request.id)
        if not request.query and request.format in profile.cache:
            cached_response: PreparedResponse = profile.cache[request.format]
            return cached_response
        is_cacheable = not request.query and (label_view is not None or self._admit_response(request, resolved))
        if request.format == "json":
            response = read_responses.build_profile_response(store, profile, resolved, is_cacheable=is_cacheable)
        elif request.format == "template":
            include_settings = "render_profile" not in self._overridden_operations
            response = read_responses.build_template_response(
                store, label_view, profile, resolved, arguments["mode"], include_settings=include_settings
            )
        else:
            preamble = lookup.get_preamble(store, resolved, arguments["mode"])
            response = read_responses.build_prompt_response(profile, resolved, preamble, arguments["variables"])
        if is_cacheable:
            read_responses.cache_response(profile, resolved, request.format, response)
        return response

    def _admit_response(self, request: ReadRequest, resolved: ResolvedProfile) -> bool:
        size_bytes = sum(len(segment.text.utf8) for segment in resolved.segments)
        return self._cache_admission.admit_response(resolved.id, request.format, size_bytes)


def read_from_cache(store: Store, request: ReadRequest, check_batch: CheckBatch) -> PreparedResponse | None:
    """Return the response, or None if a file must be read. Raise `StoreLockedError` instead of waiting."""
    with store.try_read_cached() as snapshot:
        if snapshot is None:
            raise StoreLockedError(store)
        profile = snapshot.get_current_profile(request.id, check_batch)
        if profile is None or profile.resolved is None:
            return None
        if privacy.is_private_profile(snapshot, profile):
            authorize(request.context, "private")
        if request.format != "text" and not check_batch.run_check(snapshot.are_skills_current):
            return None
        if request.query:
            return _try_render_prompt(snapshot, profile, request)
        return profile.cache.get(request.format)


def _try_render_prompt(snapshot: Snapshot, profile: CachedProfile, request: ReadRequest) -> PreparedResponse | None:
    """Render a prompt whose query has `mode` or variables, without blocking.

    `mode` names a preamble: a system prompt that precedes the profile's prompt. Return None if the query is long, or if
    the preamble is not cached.
    """
    if request.format != "text" or len(request.query) > _MAX_EVENT_LOOP_QUERY_BYTES or profile.resolved is None:
        return None
    arguments = _parse_prompt_arguments(request)
    preamble = None
    if arguments["mode"]:
        if profile.entry.file.layer.label:
            preamble = snapshot.get_mode_preamble_entry(request.id, arguments["mode"])
        else:
            preamble = snapshot.get_current_entry(PROMPTS, arguments["mode"])
        if preamble is None:
            return None
        if privacy.is_private_file(snapshot, preamble.file):
            authorize(request.context, "private")
    return read_responses.build_prompt_response(profile, profile.resolved, preamble, arguments["variables"])


def _parse_prompt_arguments(request: ReadRequest) -> dict[str, Any]:
    arguments = OPERATIONS["prompt"].validate({"id": request.id, **parse_prompt_query(request.query)})
    if arguments["key"]:  # The parameter's name was percent-encoded, so `extract_canary_key` did not find it.
        raise InvalidInputError("the name of the parameter `key` must not be percent-encoded.")
    return arguments
