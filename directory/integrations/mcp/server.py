"""The MCP server, over stdio or HTTP. It supports both legacy (2025-11-25 or earlier) and newer protocol versions."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
)
from mcp.shared.exceptions import MCPError

from directory import __version__
from directory.authorization import LOCAL_CONTEXT, RequestContext, RequestContextManager, authorize
from directory.errors import DirectoryError, NotFoundError
from directory.integrations.event_listener import listen_for_events
from directory.integrations.facade import DirectoryOrClient
from directory.integrations.mcp.resources import ResourceProvider, parse_profile_id
from directory.integrations.mcp.tools import TOOLS, call_tool, describe_tool
from directory.models.events import AGENTS_CHANGED, RELEASES_CHANGED, Event
from directory.operation import Access
from directory.text.formatting import quote_for_message

T = TypeVar("T")

McpContext = ServerRequestContext[Any, Any]
ContextGetter = Callable[[Any], RequestContext]
"""A function that takes an HTTP request (None over stdio), and returns its `RequestContext`."""
ErrorListener = Callable[[Any, str, DirectoryError], Awaitable[None]]
"""A function that takes an HTTP request, the name of the operation that it called, and the error."""

_INSTRUCTIONS = (
    "Agent profiles: system prompts written for particular jobs. Find one with list_agents, which takes a query, "
    "then fetch its complete system prompt with get_prompt."
)
_DEBOUNCE_SECONDS = 0.05
# Up to this protocol version, a missing resource has a dedicated error code.
_LAST_LEGACY_PROTOCOL_VERSION = "2025-11-25"
_RESOURCE_NOT_FOUND = -32002


class ProfileServer(Server[Any]):
    """Serves `directory`, with each tool whose required access level is in `enabled_access_levels`.

    Each operation runs with the context that `get_request_context` returns. `on_error` is awaited if the operation
    fails.
    """

    def __init__(
        self,
        directory: DirectoryOrClient,
        enabled_access_levels: Collection[Access],
        get_request_context: ContextGetter = lambda _: LOCAL_CONTEXT,
        on_error: ErrorListener | None = None,
    ) -> None:
        self._directory = directory
        self._get_request_context = get_request_context
        self._on_error = on_error
        self._access_by_tool = {
            tool_name: tool.access
            for tool_name, tool in TOOLS.items()
            if tool.access in enabled_access_levels or tool.alternative_access in enabled_access_levels
        }
        self._bus = InMemorySubscriptionBus()
        # Handles `subscriptions/listen` requests. Closing the handler ends the streams of those requests.
        self.listen_handler = ListenHandler(self._bus)
        self._changed_uris: set[str] = set()
        self._subscriber_counts_by_uri: Counter[str] = Counter()
        self._has_changes = asyncio.Event()
        provider = ResourceProvider(directory)
        super().__init__(
            "agent-directory",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_prompts=self._make_handler(provider.list_prompts),
            on_get_prompt=self._make_handler(provider.get_prompt),
            on_list_resources=self._make_handler(provider.list_resources),
            on_list_resource_templates=self._make_handler(provider.list_resource_templates),
            on_read_resource=self._make_handler(provider.read_resource),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=self._handle_listen,
        )
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._notify_legacy_session
        )

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(prompts_changed=True, resources_changed=True))

    async def _run_authorized_call(
        self, context: McpContext, operation_name: str, access: Access, function: Callable[[], T]
    ) -> T:
        """Authorize the caller for `access`, and run `function`, which implements `operation_name`, on a thread."""
        request_context = self._get_request_context(context.request)
        try:
            authorize(request_context, access)
            with RequestContextManager(request_context):  # anyio copies the context variables to the thread.
                return await run_sync(function)
        except DirectoryError as error:
            if self._on_error:
                await self._on_error(context.request, operation_name, error)
            raise

    def _make_handler(self, function: Callable[[Any], Any]) -> Callable[[McpContext, Any], Awaitable[Any]]:
        """Wrap the blocking `function` as a request handler that converts its errors."""

        async def handle_request(context: McpContext, params: Any) -> Any:
            _reject_pagination_cursor(params)
            try:
                return await self._run_authorized_call(context, function.__name__, "read", partial(function, params))
            except DirectoryError as error:
                raise MCPError(_get_error_code(error, context, params), error.message, {"code": error.code}) from None

        return handle_request

    async def _list_tools(self, context: McpContext, params: Any) -> types.ListToolsResult:
        _reject_pagination_cursor(params)
        authorized_tools = []
        for tool_name, access in self._access_by_tool.items():
            with suppress(DirectoryError):
                authorize(self._get_request_context(context.request), access)
                authorized_tools.append(describe_tool(tool_name))
        return types.ListToolsResult(tools=authorized_tools)

    async def _call_tool(self, context: McpContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in self._access_by_tool:
            raise MCPError(
                types.INVALID_PARAMS, f"Unknown tool {quote_for_message(params.name)}. Hint: call tools/list."
            )
        try:
            tool = TOOLS[params.name]
            call = partial(call_tool, self._directory, params.name, params.arguments or {})
            return await self._run_authorized_call(context, tool.operation.name, tool.access, call)
        # Return the error as a tool result, because clients show a tool result to the model, but not a protocol error.
        except DirectoryError as error:
            return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)

    async def _handle_listen(
        self, context: McpContext, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        subscription_counts = Counter(params.notifications.resource_subscriptions or ())
        self._subscriber_counts_by_uri += subscription_counts
        try:
            return await self.listen_handler(context, params)
        finally:
            self._subscriber_counts_by_uri -= subscription_counts

    def record_change(self, event: Event) -> None:
        """Queue the notifications for `event`. This method must be called on the event loop.

        A change to a system prompt or a skill is ignored, since each profile that it affects has its own event.
        """
        if event.event not in (AGENTS_CHANGED, RELEASES_CHANGED, "reset"):
            return
        changed_ids = {event.name, *event.affected}
        if event.event == RELEASES_CHANGED:
            changed_ids = {f"{id}@{event.name}" for id in event.affected}
        for uri in self._subscriber_counts_by_uri:
            if event.event == "reset" or parse_profile_id(uri) in changed_ids:
                self._changed_uris.add(uri)
        self._has_changes.set()

    async def publish_notifications(self) -> None:
        """Publish the queued notifications until cancelled.

        The notifications are debounced, because each notification makes clients list the prompts and resources again.
        """
        while await self._has_changes.wait():
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            changed_uris = sorted(self._changed_uris)
            self._changed_uris.clear()
            self._has_changes.clear()
            await self._bus.publish(PromptsListChanged())
            await self._bus.publish(ResourcesListChanged())
            for uri in changed_uris:
                await self._bus.publish(ResourceUpdated(uri))

    async def _notify_legacy_session(self, context: McpContext, _params: Any) -> None:
        """Send `list_changed` notifications until the session ends. A legacy client does not subscribe to them."""
        list_changed = asyncio.Event()

        def handle_notification(notification: object) -> None:
            if isinstance(notification, PromptsListChanged):
                list_changed.set()

        unsubscribe = self._bus.subscribe(handle_notification)
        try:
            while await list_changed.wait():
                list_changed.clear()
                await context.session.send_prompt_list_changed()
                await context.session.send_resource_list_changed()
        finally:
            unsubscribe()


def _reject_pagination_cursor(params: Any) -> None:
    """Raise an error for any cursor in `params`. Each list is a single page, so this server never issues one."""
    if getattr(params, "cursor", None) is not None:
        raise MCPError(types.INVALID_PARAMS, f"Invalid cursor {quote_for_message(params.cursor)}. Hint: omit it.")


def _get_error_code(error: DirectoryError, context: McpContext, params: Any) -> int:
    """Return the JSON-RPC error code for `error` in a request with `params`."""
    is_missing_resource = isinstance(error, NotFoundError) and hasattr(params, "uri")
    if is_missing_resource and context.protocol_version <= _LAST_LEGACY_PROTOCOL_VERSION:
        return _RESOURCE_NOT_FOUND
    return types.INTERNAL_ERROR if error.is_outage else types.INVALID_PARAMS


async def serve_stdio(directory: DirectoryOrClient, enabled_access_levels: Collection[Access]) -> None:
    """Serve `directory` until standard input ends, with the tools whose access is in `enabled_access_levels`."""
    server = ProfileServer(directory, enabled_access_levels)
    loop = asyncio.get_running_loop()
    publisher_task = asyncio.create_task(server.publish_notifications())
    try:
        with listen_for_events(directory, lambda event: loop.call_soon_threadsafe(server.record_change, event)):
            async with stdio_server() as (read_stream, write_stream):
                await server.run(read_stream, write_stream, server.create_initialization_options())
    finally:
        publisher_task.cancel()
