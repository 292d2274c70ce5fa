"""Parsing an MCP server's definition, in the format of any supported agent CLI, into an `McpServer`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from directory.profile.fields import normalize_key
from directory.profile.vendor_limits import is_enabled
from directory.vendors.mcp_servers.variables import UntranslatableServerError, normalize_variables

Transport = Literal["stdio", "http", "sse"]

_TRANSPORT_BY_TYPE_NAME: dict[str, Transport] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "remote": "http",
    "sse": "sse",
}


@dataclass
class McpServer:
    """One MCP server. Its strings refer to environment variables in the canonical syntax, `${NAME}`."""

    transport: Transport = "stdio"
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    timeout_ms: int | None = None
    allowed_tools: list[str] | None = None
    """The server's allowed tools. A value of None allows every tool."""
    denied_tools: list[str] = field(default_factory=list)
    other_options: dict[str, Any] = field(default_factory=dict)
    """The options that only some CLIs support, with their original keys and values."""


def is_mcp_servers_key(key: str, value: Any) -> bool:
    """Return whether the frontmatter key `key` defines MCP servers. OpenCode's `mcp` does so only as a map."""
    normalized_key = normalize_key(key)
    return normalized_key == "mcpservers" or (normalized_key == "mcp" and isinstance(value, dict))


def iter_server_definitions(servers: Any) -> Iterator[tuple[str, Any]]:
    """Yield each name and definition in `servers`: a map, or Claude Code's list.

    A list item that is only a server name has the definition None.
    """
    for item in servers if isinstance(servers, list) else [servers]:
        if isinstance(item, dict):
            yield from item.items()
        elif item:
            yield str(item), None


def parse_mcp_server(frontmatter_key: str, definition: Any) -> McpServer:
    """Parse `definition`, which is under `frontmatter_key`, or raise `UntranslatableServerError`."""
    if definition is None:
        raise UntranslatableServerError("it only names a server of the tool's own settings")
    if not isinstance(definition, dict):
        raise UntranslatableServerError("its definition is not a map")
    # Copilot expands `$NAME` in every value, and Gemini CLI only in `env` and `headers`.
    options = _OptionReader(definition, allows_unbraced_variables=frontmatter_key == "mcp-servers")
    if not is_enabled(options.pop("enabled", True)) or is_enabled(options.pop("disabled")):
        raise UntranslatableServerError("it is disabled")
    server = McpServer(timeout_ms=_read_timeout(options))
    _read_endpoint(options, server)
    if server.transport == "stdio":
        _read_process_options(options, server)
    else:
        _read_headers(options, server)
    _read_tool_filters(options, server)
    server.other_options = options.get_unread_options()
    return server


class _OptionReader:
    """Consumes the options of a server definition one by one. Option names match regardless of case and separators."""

    def __init__(self, definition: Mapping[str, Any], *, allows_unbraced_variables: bool) -> None:
        self._definition = definition
        self._unread_keys = {normalize_key(key): key for key, value in definition.items() if value is not None}
        self._allows_unbraced_variables = allows_unbraced_variables

    def pop(self, option_name: str, default: Any = None) -> Any:
        key = self._unread_keys.pop(normalize_key(option_name), None)
        return default if key is None else self._definition[key]

    def pop_text(self, option_name: str) -> str:
        return self.convert_text(option_name, self.pop(option_name, ""))

    def pop_list(self, option_name: str) -> list[str] | None:
        values = self.pop(option_name)
        if values is None:
            return None
        return [self.convert_text(option_name, value) for value in (values if isinstance(values, list) else [values])]

    def pop_map(self, option_name: str) -> dict[str, str]:
        values = self.pop(option_name, {})
        if not isinstance(values, dict):
            raise UntranslatableServerError(f"its `{option_name}` is not a map")
        return {
            key: self.convert_text(option_name, value, allows_unbraced_variables=True) for key, value in values.items()
        }

    def convert_text(self, option_name: str, value: Any, *, allows_unbraced_variables: bool = False) -> str:
        """Return the scalar `value` of the option `option_name` as text, with variables written as `${NAME}`."""
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float):
            raise UntranslatableServerError(f"its `{option_name}` has a value that is not text")
        return normalize_variables(
            str(value), allows_unbraced_variables=allows_unbraced_variables or self._allows_unbraced_variables
        )

    def get_unread_options(self) -> dict[str, Any]:
        return {key: self._definition[key] for key in self._unread_keys.values()}


def _read_timeout(options: _OptionReader) -> int | None:
    milliseconds = options.pop("timeout")
    seconds = options.pop("tool_timeout_sec")
    if type(seconds) in (int, float):
        milliseconds = seconds * 1000
    if type(milliseconds) in (int, float) and 1 <= milliseconds < 2**31:
        return int(milliseconds)
    return None


def _read_endpoint(options: _OptionReader, server: McpServer) -> None:
    command = options.pop_list("command")  # OpenCode's `command` includes the arguments.
    if command:
        server.command = command[0]
        server.args = command[1:]
    server.url = options.pop_text("http_url") or options.pop_text("url") or options.pop_text("serverUrl")
    if bool(server.command) == bool(server.url):
        raise UntranslatableServerError("it must have either a `command` or a `url`")
    type_name = options.pop_text("type")
    transport = _TRANSPORT_BY_TYPE_NAME.get(normalize_key(type_name))
    if type_name and (transport is None or (transport == "stdio") != bool(server.command)):
        raise UntranslatableServerError(f"its `type` {type_name} is unknown, or contradicts its other keys")
    if transport:
        server.transport = transport
    elif server.url:
        server.transport = "sse" if server.url.rstrip("/").endswith("/sse") else "http"


def _read_process_options(options: _OptionReader, server: McpServer) -> None:
    server.args += options.pop_list("args") or []
    server.cwd = options.pop_text("cwd")
    for variable_name in options.pop_list("env_vars") or []:
        server.env[variable_name] = f"${{{variable_name}}}"
    server.env |= options.pop_map("env") | options.pop_map("environment")


def _read_headers(options: _OptionReader, server: McpServer) -> None:
    server.headers = options.pop_map("headers") | options.pop_map("http_headers")
    for header, variable_name in options.pop_map("env_http_headers").items():
        server.headers[header] = f"${{{variable_name}}}"
    token_variable = options.pop_text("bearer_token_env_var")
    if token_variable:
        server.headers["Authorization"] = f"Bearer ${{{token_variable}}}"


def _read_tool_filters(options: _OptionReader, server: McpServer) -> None:
    for option_name in ("tools", "include_tools", "enabled_tools"):
        tools = options.pop_list(option_name)
        if tools is None or "*" in tools:
            continue
        if server.allowed_tools is not None:
            tools = [tool for tool in tools if tool in server.allowed_tools]
        server.allowed_tools = tools
    for option_name in ("exclude_tools", "disabled_tools"):
        server.denied_tools += options.pop_list(option_name) or []
