"""The ASGI app. It authenticates every request, tries the fast path, and passes the rest to Starlette.

The fast path (`FastPath`) serves cached reads on the event loop. The slow path is every other way to respond: a
deferred response, or Starlette's router.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from directory.authorization import RequestContext, authorize
from directory.errors import DirectoryError, UnavailableError
from directory.filesystem.check_batch import UNBATCHED, CheckBatch
from directory.models.server import AccessInfo, Health, PrincipalInfo
from directory.server.auth import REJECTED_CONTEXT, Authenticator, RawHeaders
from directory.server.config import ServerConfig
from directory.server.denials import DenialRecorder, is_denial
from directory.server.error_handlers import EXCEPTION_HANDLERS, handle_error
from directory.server.fast_path import DeferredResponse, FastPath
from directory.server.login import LoginCodes
from directory.server.mcp import McpEndpoint
from directory.server.metrics import (
    METRICS_MEDIA_TYPE,
    ReadMetrics,
    RequestMetrics,
    count_profiles_and_events,
    render_metrics,
)
from directory.server.openapi import render_openapi_document
from directory.server.query_params import move_ref_to_query, validate_query
from directory.server.responses import PreparedResponse, build_response
from directory.server.revocation import RevocationGuard
from directory.server.routes import build_operation_routes
from directory.server.sse import EventBroadcaster
from directory.server.static_files import build_editor_routes

if TYPE_CHECKING:
    from directory.forge.follower import ForgeFollower
    from directory.server.webhooks import WebhookSender

_CORS_EXPOSED_HEADERS = [
    "ETag",
    "Directory-Cursor",
    "Directory-Digest",
    "Directory-Label",
    "Directory-Variant",
    "Mcp-Session-Id",
]


class DirectoryApp:
    """The app that `create_app` returns.

    It adds four keys to a request's ASGI scope. `context` is the `RequestContext`. `operation` is the operation's name,
    for metrics. `version` is the `ServedVersion` of the profile that was read. `deferred_response` is set if the fast
    path could not respond. Its value is a function that builds the response, or None to use the router. `FastPath` adds
    `load_wait_count` and `pending_load` while a request waits for a release (a stored version of a profile) to load.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self.workspace = config.directory.workspace
        self.authenticator = Authenticator(config)
        self.broadcaster = EventBroadcaster(self.workspace.store, config.heartbeat_seconds)
        self._shared_broadcaster = EventBroadcaster(self.workspace.shared_store, config.heartbeat_seconds)
        """The events that callers with their own token (from OIDC or `directory tokens create`) read.

        These events omit the personal files of the user who runs the server.
        """
        self._denial_recorder = DenialRecorder(config)
        self.login_codes = LoginCodes()
        self.mcp = McpEndpoint(config, self._get_broadcaster, self._denial_recorder)
        self.webhooks = _create_webhook_senders(config, self.broadcaster)
        self._forge_follower = _create_forge_follower(config)
        """Synchronizes the project with a git remote. It is None without `--git-remote`."""
        self.workspace.forge = self._forge_follower
        self._request_metrics = RequestMetrics()
        self._read_metrics = ReadMetrics()
        self._fast_path = FastPath(config.directory)

        routes: list[BaseRoute] = [
            *build_operation_routes(config.directory),
            Route("/v1/events", self._stream_events),
            Route("/v1/access", self._get_access),
            Route("/mcp", self.mcp),
            Route("/healthz", self._get_health),
            Route("/metrics", self._get_metrics),
            Route("/openapi.json", self._get_openapi_document),
            Route("/open/{code}", self.login_codes.redirect),
            *build_editor_routes(),
        ]
        exception_handlers = EXCEPTION_HANDLERS.copy()
        exception_handlers[DirectoryError] = self._handle_error
        self._starlette_app = Starlette(
            routes=routes, exception_handlers=exception_handlers, lifespan=self._run_lifespan
        )
        self._starlette_app.router.redirect_slashes = False

        self.has_middleware = bool(config.allowed_origins)
        """If True, every request must go through `__call__`, so that the CORS middleware sees its response."""
        self._http_handler: ASGIApp = self._handle_request
        if config.allowed_origins:
            self._http_handler = CORSMiddleware(
                self._handle_request,
                allow_origins=config.allowed_origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=_CORS_EXPOSED_HEADERS,
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._http_handler(scope, receive, send)
        else:
            await self._starlette_app(scope, receive, send)

    def close_streams(self) -> None:
        """End every event stream. Call this before the server shuts down: uvicorn waits for open responses."""
        self.broadcaster.close()
        self._shared_broadcaster.close()

    def try_fast_path(self, scope: Scope, check_batch: CheckBatch) -> PreparedResponse | None:
        """Authenticate the request, and return its response if that is an error or a cached read.

        Return None if the request needs the slow path. This method never blocks.
        """
        headers = dict(scope["headers"])
        if b"authorization" in headers and self.authenticator.needs_issuer_keys(headers):
            return None
        return self._dispatch_request(scope, headers, check_batch)

    def _dispatch_request(self, scope: Scope, headers: RawHeaders, check_batch: CheckBatch) -> PreparedResponse | None:
        """Authenticate the request, and return its response, or set `scope["deferred_response"]` and return None."""
        start_time = perf_counter()
        response: PreparedResponse | DeferredResponse | None = None
        try:
            is_read = scope["method"] in ("GET", "HEAD")
            if is_read and "@" in scope["path"]:
                move_ref_to_query(scope)
            if scope["path"] != "/healthz":
                self.authenticator.validate_host(headers)
            scope["context"] = self._authenticate_request(scope["path"], headers, check_batch)
            if is_read:
                response = self._fast_path.dispatch_read(scope, headers, check_batch)
            else:
                self.authenticator.reject_cross_site_request(headers, scope["context"].principal)
        except DirectoryError as error:
            # A 401 or 403 error must be written to the audit log before it is sent. That write blocks, so defer the
            # error to the slow path.
            response = partial(_raise_error, error) if is_denial(error) else PreparedResponse.from_error(error)

        if not isinstance(response, PreparedResponse):
            scope["deferred_response"] = response
            return None
        if response.version:
            self._read_metrics.record_read(response.version)
        self._request_metrics.record_request(
            scope.get("operation", "other"), response.status, perf_counter() - start_time
        )
        return response

    def _authenticate_request(self, path: str, headers: RawHeaders, check_batch: CheckBatch) -> RequestContext:
        """Return the request's context. A rejected token is ignored on routes that require no token."""
        try:
            return self.authenticator.authenticate(headers, check_batch)
        except DirectoryError:
            if path.startswith(("/v1/", "/mcp")) and path != "/v1/access":
                raise
            return REJECTED_CONTEXT

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        # `deferred_response` is already set if `DirectoryHttpProtocol` has tried the fast path.
        if "deferred_response" not in scope:
            headers = dict(scope["headers"])
            await self.authenticator.fetch_issuer_keys(headers)
            response = self._dispatch_request(scope, headers, UNBATCHED)
            if response is not None:
                await response(scope, receive, send)
                return
        await self._handle_slow_path(scope, receive, send)

    async def _handle_slow_path(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = perf_counter()
        has_response_started = False

        async def record_and_send(message: Message) -> None:
            nonlocal has_response_started
            if message["type"] == "http.response.start":
                has_response_started = True
                if scope.get("version"):
                    self._read_metrics.record_read(scope["version"])
                duration = perf_counter() - start_time
                self._request_metrics.record_request(scope.get("operation", "other"), message["status"], duration)
            await send(message)

        try:
            deferred_response = scope["deferred_response"]
            app = await deferred_response() if deferred_response else self._starlette_app
            if isinstance(app, PreparedResponse):
                scope["version"] = app.version
            if not deferred_response and scope["context"].principal.is_named:
                is_token_valid = partial(
                    self.authenticator.is_token_still_valid, dict(scope["headers"]), scope["context"]
                )
                app = RevocationGuard(app, is_token_valid)
            await app(scope, receive, record_and_send)
        except (DirectoryError, OSError) as error:
            if has_response_started:
                raise
            response = await self._handle_error(Request(scope), error)
            await response(scope, receive, record_and_send)

    async def _handle_error(self, request: Request, error: DirectoryError | OSError) -> Response:
        if isinstance(error, DirectoryError):
            await self._denial_recorder.record_denial(request.scope, error)
        return await handle_error(request, error)

    def _get_broadcaster(self, context: RequestContext) -> EventBroadcaster:
        """Return the `EventBroadcaster` of the `Store` that the caller in `context` reads."""
        store = self.workspace.get_working_store(context.principal)
        return self.broadcaster if store is self.broadcaster.store else self._shared_broadcaster

    @asynccontextmanager
    async def _run_lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self.workspace.close)
            stack.callback(self._fast_path.close)
            self.workspace.start_watching()
            if self._forge_follower:
                stack.enter_context(self._forge_follower.run_in_background())
            await stack.enter_async_context(self.broadcaster.run_in_background())
            await stack.enter_async_context(self._shared_broadcaster.run_in_background())
            await stack.enter_async_context(self.authenticator.run_in_background())
            stack.push_async_callback(self._denial_recorder.close)
            stack.push_async_callback(self.mcp.close)
            stack.callback(self.close_streams)
            for webhook in self.webhooks:
                await stack.enter_async_context(webhook.run_in_background())
            yield

    async def _stream_events(self, request: Request) -> ASGIApp:
        _authorize_read(request, "watch")
        if request.method == "HEAD":
            return build_response(b"", "text/event-stream")
        query = validate_query(request.query_params.items(), {"cursor"})
        context = request.scope["context"]
        broadcaster = self._get_broadcaster(context)
        with self.workspace.use_request_context(context):
            event_source = await run_in_threadpool(broadcaster.open_event_source, context)
        cursor = request.headers.get("last-event-id") or query.get("cursor")
        return broadcaster.create_stream(event_source, cursor)

    async def _get_access(self, request: Request) -> Response:
        request.scope["operation"] = "access"
        principal, scopes = request.scope["context"]
        read_only = self.workspace.read_only
        caller = None
        if principal.kind not in ("anonymous", "invalid"):
            caller = PrincipalInfo(id=principal.id, name=principal.name, email=principal.email)
        access_info = AccessInfo(
            read="read" in scopes,
            private="private" in scopes,
            propose="propose" in scopes and not read_only,
            write="write" in scopes and not read_only,
            release="release" in scopes and not read_only,
            run="run" in scopes,
            approve="approve" in scopes,
            audit="audit" in scopes,
            role=principal.kind if caller else "guest",
            principal=caller,
            read_only=read_only,
            shared=self._config.has_named_principals,
            forge=self._forge_follower is not None,
        )
        return build_response(access_info.model_dump_json().encode())

    def _get_health(self, request: Request) -> Response:
        request.scope["operation"] = "health"
        try:
            self.workspace.store.check_available()
        # Replace the error, because its message contains a path and this route needs no token.
        except UnavailableError:
            raise UnavailableError(
                "the root is missing or unreadable.", hint="request a profile to see which directory."
            ) from None
        return build_response(Health().model_dump_json().encode())

    async def _get_metrics(self, request: Request) -> Response:
        _authorize_read(request, "metrics")
        context = request.scope["context"]
        store = self.workspace.get_working_store(context.principal)
        counts = await run_in_threadpool(count_profiles_and_events, store, context)
        subscriber_count = self.broadcaster.subscriber_count + self._shared_broadcaster.subscriber_count
        body = render_metrics(self._request_metrics, self._read_metrics, counts, subscriber_count)
        if self._forge_follower:
            from directory.server.forge_metrics import render_forge_metrics

            body += render_forge_metrics(await run_in_threadpool(self._forge_follower.get_status))
        return build_response(body, METRICS_MEDIA_TYPE)

    def _get_openapi_document(self, request: Request) -> Response:
        _authorize_read(request, "openapi")
        return build_response(render_openapi_document())


def create_app(config: ServerConfig) -> DirectoryApp:
    """Return the ASGI app for `config`. The app watches `config.directory` from startup, and closes it at shutdown."""
    return DirectoryApp(config)


def _create_forge_follower(config: ServerConfig) -> "ForgeFollower | None":
    if config.git_remote is None:
        return None
    # Imported lazily, because only a server with `--git-remote` needs it.
    from directory.forge.follower import ForgeFollower

    return ForgeFollower(config.directory.workspace, config.git_remote, config.git_interval_seconds)


def _create_webhook_senders(config: ServerConfig, broadcaster: EventBroadcaster) -> list["WebhookSender"]:
    if not config.webhook_urls:
        return []
    # Imported lazily, because `webhooks` imports httpx2, which would slow the start of every server.
    from directory.server.webhooks import WebhookSender

    urls = dict.fromkeys(config.webhook_urls)
    return [WebhookSender(broadcaster, url, config.webhook_keys, config.webhook_retry_delays) for url in urls]


async def _raise_error(error: DirectoryError) -> PreparedResponse:
    raise error


def _authorize_read(request: Request, operation_name: str) -> None:
    """Record `operation_name` for the metrics, and raise an error unless the caller has the `read` permission."""
    request.scope["operation"] = operation_name
    authorize(request.scope["context"], "read")
