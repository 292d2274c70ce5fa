"""The `/mcp` endpoint.

Importing the MCP SDK takes longer than importing the rest of the server, so the first request imports it.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from importlib import import_module
from typing import Literal

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from directory.authorization import RequestContext, authorize
from directory.errors import DirectoryError, ForbiddenError, InvalidInputError
from directory.integrations.extras import require_extra
from directory.operation import Access
from directory.server.config import ServerConfig
from directory.server.denials import DenialRecorder
from directory.server.responses import build_error_response
from directory.server.routes import MAX_REQUEST_BYTES
from directory.server.sse import EventBroadcaster

_Audience = Literal["operator", "named", "anonymous"]
"""A group of callers that see the same profiles and events.

A caller with a token from OIDC or `directory tokens create` is `named`. Any other caller is `operator` (the person who
runs the server) if it has the `private` permission, and otherwise `anonymous`.
"""


class McpEndpoint:
    """Runs one MCP server for each `_Audience`, because the audiences read different profiles and events.

    Each call runs with the context of its own request, so an MCP session id grants no permission.
    """

    def __init__(
        self,
        config: ServerConfig,
        get_broadcaster: Callable[[RequestContext], EventBroadcaster],
        denial_recorder: DenialRecorder,
    ) -> None:
        self.allow_writes = config.allow_mcp_writes
        self._config = config
        self._get_broadcaster = get_broadcaster
        self._denial_recorder = denial_recorder
        self._server_tasks: list[asyncio.Task[None]] = []
        self._handlers_by_audience: dict[_Audience, asyncio.Future[ASGIApp]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["operation"] = "mcp"
        authorize(scope["context"], "read")
        self._validate_origin(Headers(scope=scope))
        audience = _get_audience(scope["context"])
        if audience not in self._handlers_by_audience:
            try:
                require_extra("mcp")
            except InvalidInputError as error:
                await build_error_response(error, 501)(scope, receive, send)
                return
            self._handlers_by_audience[audience] = asyncio.get_running_loop().create_future()
            self._server_tasks.append(asyncio.create_task(self._run_server_and_report_errors(scope["context"])))
        handler = await asyncio.shield(self._handlers_by_audience[audience])
        await handler(scope, receive, send)

    async def close(self) -> None:
        """Wait for the MCP servers to stop. Each one stops when its `EventBroadcaster` is closed."""
        await asyncio.gather(*self._server_tasks)

    def _validate_origin(self, headers: Headers) -> None:
        allowed_origins = self._config.allowed_origins
        for origin in headers.getlist("origin"):
            is_same_origin = origin.partition("://")[2] == headers["host"]
            if origin and not (is_same_origin or origin in allowed_origins or "*" in allowed_origins):
                raise ForbiddenError("cross-origin requests to /mcp are disabled.", hint="serve with --allow-origin.")

    def _list_enabled_access_levels(self, context: RequestContext) -> list[Access]:
        """Return the access levels whose tools the MCP server for the audience of `context` provides."""
        access_levels: list[Access] = ["read"]
        if self.allow_writes and not self._config.directory.workspace.read_only:
            access_levels.append("write")
        may_propose = context.principal.is_named or (self.allow_writes and self._config.has_named_principals)
        if may_propose and not self._config.directory.workspace.read_only:
            access_levels.append("propose")
        if self._config.allow_runs:
            access_levels.append("run")
        return access_levels

    async def _run_server_and_report_errors(self, context: RequestContext) -> None:
        """Call `_run_server`, and pass a startup error to the waiting requests. The next request tries again."""
        try:
            await self._run_server(context)
        except Exception as error:
            handler_future = self._handlers_by_audience.pop(_get_audience(context))
            if handler_future.done():
                raise
            handler_future.set_exception(error)

    async def _run_server(self, context: RequestContext) -> None:
        """Serve the audience of `context`. Stop when the broadcaster closes, so open streams do not block shutdown."""
        await run_in_threadpool(import_module, "directory.integrations.mcp.server")
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from directory.integrations.mcp.server import ProfileServer

        directory = self._config.directory
        broadcaster = self._get_broadcaster(context)
        with directory.workspace.use_request_context(context):
            event_source = await run_in_threadpool(broadcaster.open_event_source, context)
        server = ProfileServer(
            directory, self._list_enabled_access_levels(context), _get_request_context, self._record_denial
        )
        # Leave the `mcp` package's own validation of Host and Origin off, because that validation ignores --allow-host.
        session_manager = StreamableHTTPSessionManager(server, max_request_body_size=MAX_REQUEST_BYTES)
        async with (
            session_manager.run(),
            aclosing(broadcaster.iter_events(event_source, event_source.cursor)) as events,
        ):
            notification_task = asyncio.create_task(server.publish_notifications())
            self._handlers_by_audience[_get_audience(context)].set_result(session_manager.handle_request)
            try:
                async for event in events:
                    server.record_change(event)
            finally:
                notification_task.cancel()
                server.listen_handler.close()

    async def _record_denial(self, request: Request, method_name: str, error: DirectoryError) -> None:
        await self._denial_recorder.record_denial(request.scope, error, method_name)


def _get_audience(context: RequestContext) -> _Audience:
    if context.principal.is_named:
        return "named"
    return "operator" if "private" in context.scopes else "anonymous"


def _get_request_context(request: Request) -> RequestContext:
    context: RequestContext = request.scope["context"]
    return context
