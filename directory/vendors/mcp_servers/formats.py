"""Formatting an MCP server's definition for the agent files of each agent CLI.

A reference is a use of an environment variable, such as `${TOKEN}`.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from directory.vendors.mcp_servers.parser import McpServer
from directory.vendors.mcp_servers.variables import (
    VARIABLE_REFERENCE,
    UntranslatableServerError,
    get_sole_variable,
    list_variables,
    quote_for_shell,
)

McpFormatName = Literal["claude", "copilot", "gemini", "codex"]
OptionTypes = Mapping[str, type | tuple[type, ...]]

_NUMBER_TYPES = (int, float)
_SHELL_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_GEMINI_REDACTED_NAME = re.compile("TOKEN|SECRET|PASSWORD|PASSWD|KEY|AUTH|CREDENTIAL|CREDS|PRIVATE|CERT", re.IGNORECASE)
_UNEXPANDED_REFERENCE = re.compile(r"\$[{A-Z_]|\{env:")


class FormattedServer(NamedTuple):
    """A server's definition in one CLI's format, and notes on how its behaviour differs there."""

    definition: dict[str, Any]
    notes: list[str]
    inherited_variables: tuple[str, ...] = ()
    """The variables that the server gets from the CLI's environment, with no key in `definition`."""


class McpFormat:
    """The syntax of MCP servers in the agent files of one CLI."""

    frontmatter_key: str
    """The frontmatter key that contains the servers."""
    option_types: OptionTypes
    """The options that the CLI reads, each with its type."""
    transport_names: tuple[str, ...] = ()
    """The values that `type` accepts."""
    has_list_syntax = False
    """Whether the value of `frontmatter_key` is a list, of `{name: definition}` maps and server names."""
    has_allow_filter = True
    """Whether a definition can list the server's allowed tools."""
    has_deny_filter = True
    """Whether a definition can list the server's denied tools."""
    applies_tool_list = False
    """Whether the CLI applies an agent file's `tools` list to the MCP servers that the same file defines."""
    export_note: str | None = None
    """A message for each exported file that has a server.

    The message is a verb phrase, because the export report prefixes it with the CLI's name.
    """

    def is_valid_definition(self, definition: Any) -> bool:
        """Return whether the CLI loads `definition` as it is, and ignores none of its options."""
        if not isinstance(definition, dict) or not all(
            self.is_valid_option(key, value) for key, value in definition.items()
        ):
            return False
        if "type" in definition and definition["type"] not in self.transport_names:
            return False
        return len(definition.keys() & {"command", "url", "http_url", "tcp"}) == 1

    def is_valid_option(self, key: str, value: Any) -> bool:
        if not isinstance(value, self.option_types.get(key, ())):
            return False
        if isinstance(value, list):
            return all(isinstance(item, str) for item in value)
        if isinstance(value, dict) and key in ("env", "headers", "http_headers", "env_http_headers"):
            return all(isinstance(item, str) for item in value.values())
        return True

    def expands_references(self, definition: dict[str, Any]) -> bool:
        """Return False if the CLI would leave a reference unexpanded. `definition` must be valid for the CLI."""
        return not _UNEXPANDED_REFERENCE.search(str(definition))

    def format_server(self, server: McpServer) -> FormattedServer:
        """Return the definition of `server`, or raise `UntranslatableServerError`."""
        raise NotImplementedError


class ClaudeMcpFormat(McpFormat):
    """In an agent file, Claude Code expands references only in `headers`.

    A server inherits Claude Code's environment.
    """

    frontmatter_key = "mcpServers"
    option_types = MappingProxyType(
        {
            "type": str,
            "command": str,
            "args": list,
            "env": dict,
            "url": str,
            "headers": dict,
            "headersHelper": str,
            "oauth": dict,
            "timeout": _NUMBER_TYPES,
            "alwaysLoad": bool,
        }
    )
    transport_names = ("stdio", "http", "sse", "ws")
    has_list_syntax = True
    has_allow_filter = False
    has_deny_filter = False

    def is_valid_definition(self, definition: Any) -> bool:
        if definition is None:
            return True
        return super().is_valid_definition(definition) and ("url" in definition) == (
            definition.get("type", "stdio") != "stdio"
        )

    def expands_references(self, definition: dict[str, Any]) -> bool:
        headers = VARIABLE_REFERENCE.sub("", str(definition.get("headers", "")))
        return super().expands_references(definition | {"headers": headers})

    def format_server(self, server: McpServer) -> FormattedServer:
        if server.transport != "stdio":
            _require_literal_url(server)
            definition = {"type": server.transport, "url": server.url, "headers": server.headers}
            return FormattedServer(_drop_empty(definition | {"timeout": server.timeout_ms}), [])
        server, inherited_variables = _remove_forwarded_variables(server)
        notes: list[str] = []
        if server.cwd or list_variables(server.command, *server.args, *server.env.values()):
            server, notes = _wrap_in_shell(server)
        definition = {"type": "stdio", "command": server.command, "args": server.args, "env": server.env}
        return FormattedServer(
            _drop_empty(definition | {"timeout": server.timeout_ms}), notes, tuple(inherited_variables)
        )


class CopilotMcpFormat(McpFormat):
    """Copilot expands references in every value. It rejects the whole file if `tools` or `args` is missing."""

    frontmatter_key = "mcp-servers"
    option_types = MappingProxyType(
        {
            "type": str,
            "command": str,
            "args": list,
            "env": dict,
            "cwd": str,
            "url": str,
            "headers": dict,
            "tools": list,
            "timeout": _NUMBER_TYPES,
            "oauthClientId": str,
            "oauthPublicClient": bool,
            "oidc": (bool, dict),
        }
    )
    transport_names = ("local", "stdio", "http", "sse")
    has_deny_filter = False
    applies_tool_list = True

    def is_valid_definition(self, definition: Any) -> bool:
        if not super().is_valid_definition(definition) or "tools" not in definition:
            return False
        if definition.get("type") in ("http", "sse"):
            return "url" in definition
        return "command" in definition and "args" in definition

    def expands_references(self, definition: dict[str, Any]) -> bool:
        return "{env:" not in str(definition)

    def format_server(self, server: McpServer) -> FormattedServer:
        definition: dict[str, Any] = {"type": server.transport, "url": server.url}
        if server.transport == "stdio":
            definition = {"type": "local", "command": server.command, "args": server.args}
        definition |= _drop_empty({"env": server.env, "cwd": server.cwd, "headers": server.headers})
        definition["tools"] = server.allowed_tools or ["*"]
        return FormattedServer(definition | _drop_empty({"timeout": server.timeout_ms}), [])


class GeminiMcpFormat(McpFormat):
    """Gemini CLI expands references only in `env` and `headers`, and skips variables named like credentials."""

    frontmatter_key = "mcp_servers"
    option_types = MappingProxyType(
        {
            "type": str,
            "command": str,
            "args": list,
            "env": dict,
            "cwd": str,
            "url": str,
            "http_url": str,
            "tcp": str,
            "headers": dict,
            "timeout": _NUMBER_TYPES,
            "trust": bool,
            "description": str,
            "auth": dict,
            "include_tools": list,
            "exclude_tools": list,
        }
    )
    transport_names = ("http", "sse")

    def expands_references(self, definition: dict[str, Any]) -> bool:
        has_foreign_syntax = re.search(r"\{env:|\$\{\{", str(definition))
        return not has_foreign_syntax and super().expands_references(definition | {"env": None, "headers": None})

    def format_server(self, server: McpServer) -> FormattedServer:
        _require_literal_url(server)
        values = (server.command, server.cwd, *server.args, *server.env.values(), *server.headers.values())
        redacted_names = [name for name in list_variables(*values) if _GEMINI_REDACTED_NAME.search(name)]
        notes = [f"expands ${{{name}}} to nothing, because it redacts such names" for name in redacted_names]
        if list_variables(server.command, server.cwd, *server.args):
            server, shell_notes = _wrap_in_shell(server)
            notes += shell_notes
        definition = {
            "type": None if server.transport == "stdio" else server.transport,
            "command": server.command,
            "args": server.args,
            "env": _escape_dollar_signs(server.env),
            "cwd": server.cwd,
            "url": server.url,
            "headers": _escape_dollar_signs(server.headers),
            "timeout": server.timeout_ms,
            "include_tools": server.allowed_tools,
            "exclude_tools": server.denied_tools,
        }
        return FormattedServer(_drop_empty(definition), notes)


class CodexMcpFormat(McpFormat):
    """Codex expands no references. Options such as `env_vars` name the variables instead.

    Codex has no SSE transport.
    """

    frontmatter_key = "mcp_servers"
    option_types = MappingProxyType(
        {
            "command": str,
            "args": list,
            "env": dict,
            "env_vars": list,
            "cwd": str,
            "url": str,
            "http_headers": dict,
            "env_http_headers": dict,
            "bearer_token_env_var": str,
            "enabled": bool,
            "required": bool,
            "scopes": list,
            "startup_timeout_sec": _NUMBER_TYPES,
            "startup_timeout_ms": _NUMBER_TYPES,
            "tool_timeout_sec": _NUMBER_TYPES,
            "tools": dict,
            "enabled_tools": list,
            "disabled_tools": list,
            "oauth_resource": str,
            "default_tools_approval_mode": str,
        }
    )
    export_note = "loads an agent's `mcp_servers`, but version 0.182 starts only those in config.toml"

    def is_valid_definition(self, definition: Any) -> bool:
        if not super().is_valid_definition(definition):
            return False
        if "url" in definition:
            return {"args", "env", "env_vars", "cwd"}.isdisjoint(definition)
        return {"http_headers", "env_http_headers", "bearer_token_env_var", "oauth_resource"}.isdisjoint(definition)

    def format_server(self, server: McpServer) -> FormattedServer:
        if server.transport == "sse":
            raise UntranslatableServerError("the target has no SSE transport")
        notes: list[str] = []
        if server.transport == "http":
            definition = self._format_http_options(server)
        else:
            server, forwarded_variables = _remove_forwarded_variables(server)
            other_variables = list_variables(server.command, server.cwd, *server.args, *server.env.values())
            if other_variables:
                server, notes = _wrap_in_shell(server)
            definition = {"command": server.command, "args": server.args, "env": server.env, "cwd": server.cwd}
            definition["env_vars"] = list(dict.fromkeys([*forwarded_variables, *other_variables]))
        definition["tool_timeout_sec"] = server.timeout_ms / 1000 if server.timeout_ms else None
        definition["enabled_tools"] = server.allowed_tools
        definition["disabled_tools"] = server.denied_tools
        return FormattedServer(_drop_empty(definition), notes)

    def _format_http_options(self, server: McpServer) -> dict[str, Any]:
        _require_literal_url(server)
        definition: dict[str, Any] = {"url": server.url, "http_headers": {}, "env_http_headers": {}}
        for header, value in server.headers.items():
            is_bearer_token = header.lower() == "authorization" and value.startswith("Bearer ")
            if not list_variables(value):
                definition["http_headers"][header] = value
            elif get_sole_variable(value):
                definition["env_http_headers"][header] = get_sole_variable(value)
            elif is_bearer_token and get_sole_variable(value.removeprefix("Bearer ")):
                definition["bearer_token_env_var"] = list_variables(value)[0]
            else:
                raise UntranslatableServerError(f"the target cannot expand a variable in a part of the header {header}")
        return definition


MCP_FORMATS: dict[McpFormatName, McpFormat] = {
    "claude": ClaudeMcpFormat(),
    "copilot": CopilotMcpFormat(),
    "gemini": GeminiMcpFormat(),
    "codex": CodexMcpFormat(),
}


def _drop_empty(definition: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in definition.items() if value}


def _require_literal_url(server: McpServer) -> None:
    if list_variables(server.url):
        raise UntranslatableServerError("the target does not expand a variable in a `url`")


def _escape_dollar_signs(values: Mapping[str, str]) -> dict[str, str]:
    """Return `values` with each `$NAME` escaped. References are already `${NAME}`, so `$NAME` is literal text."""
    return {key: re.sub(r"(?<!\\)\$(?=\w)", r"\\$", value) for key, value in values.items()}


def _remove_forwarded_variables(server: McpServer) -> tuple[McpServer, list[str]]:
    """Return `server` without the entries of the form `NAME: ${NAME}` in its `env`, and their names."""
    forwarded_names = [name for name, value in server.env.items() if get_sole_variable(value) == name]
    env = {name: value for name, value in server.env.items() if name not in forwarded_names}
    return replace(server, env=env), forwarded_names


def _wrap_in_shell(server: McpServer) -> tuple[McpServer, list[str]]:
    """Return `server` wrapped in `sh -c`, and a note about the wrapper. The shell expands references and sets `cwd`."""
    expanded_env = {name: value for name, value in server.env.items() if list_variables(value)}
    if not all(map(_SHELL_VARIABLE_NAME.fullmatch, expanded_env)):
        raise UntranslatableServerError("a key in its `env` is not a variable name")
    # `set` and `export` each expand all their arguments first, so an assignment cannot affect another reference.
    quoted_command = " ".join(quote_for_shell(word) for word in (server.command, *server.args))
    script = f"exec {quoted_command}"
    if expanded_env:
        assignments = " ".join(quote_for_shell(f"{name}={value}") for name, value in expanded_env.items())
        script = f'set -- {quoted_command} && export {assignments} && exec "$@"'
    if server.cwd:
        script = f"cd -- {quote_for_shell(server.cwd)} && {script}"
    literal_env = {name: value for name, value in server.env.items() if name not in expanded_env}
    wrapped_server = replace(server, command="sh", args=["-c", script], env=literal_env, cwd="")
    return wrapped_server, ["starts it through `sh`, which expands its variables and sets its directory"]
