"""Translating a profile's MCP servers from any agent CLI's format to the format of one export target.

A target is the file format of one CLI. A filter is a list of allowed or denied tools in a server's definition. This
module does no I/O.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from directory.models.profiles import Profile
from directory.profile.vendor_limits import find_vendor_limits
from directory.tools.matching import is_covered_by
from directory.tools.mcp_names import may_match_same_tool, qualify_opencode_name, translate_mcp_name
from directory.vendors.export_target import ExportTarget
from directory.vendors.mcp_servers.formats import MCP_FORMATS, McpFormat
from directory.vendors.mcp_servers.parser import (
    McpServer,
    is_mcp_servers_key,
    iter_server_definitions,
    parse_mcp_server,
)
from directory.vendors.mcp_servers.variables import UntranslatableServerError


@dataclass
class McpTranslation:
    """The result of `translate_mcp_servers`."""

    profile: Profile
    """The profile, with all its servers moved to the target's `McpFormat.frontmatter_key`."""
    disabled_tools: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By frontmatter key, the tools that the export must deny because the server definitions do not filter them out."""
    notes: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    """Comments for the top of the file."""


def translate_mcp_servers(profile: Profile, target: ExportTarget, native_keys: set[str]) -> McpTranslation:
    """Return `profile` with the servers of all its keys as definitions that `target` accepts.

    The tool lists of `profile` must already reflect its policies, as `apply_policy_restrictions` returns them.
    `native_keys` are the frontmatter keys that were imported from the target's own files. References to environment
    variables under those keys are kept.
    """
    server_keys = [key for key, value in profile.extra.items() if is_mcp_servers_key(key, value)]
    if not server_keys or target.mcp_servers is None:
        return McpTranslation(profile)
    mcp_format = MCP_FORMATS[target.mcp_servers]
    translator = _ServerTranslator(McpTranslation(profile), mcp_format, native_keys)
    for name, (key, definition) in _select_definitions(profile, server_keys, translator.format).items():
        translator.add_server(name, key, definition)

    translation = translator.translation
    extra = {key: value for key, value in profile.extra.items() if key not in server_keys}
    if translator.definitions:
        extra[translator.format.frontmatter_key] = translator.build_frontmatter_value()
        if translator.format.export_note:
            translation.notes.append(translator.format.export_note)
    return replace(translation, profile=profile.model_copy(update={"extra": extra}))


def _select_definitions(profile: Profile, keys: list[str], mcp_format: McpFormat) -> dict[str, tuple[str, Any]]:
    """Return the key and definition of each server, by name.

    For duplicate names, the nearest profile in the inheritance chain takes precedence. Within one profile,
    `mcp_format.frontmatter_key` takes precedence.
    """

    def get_precedence(key: str) -> tuple[int, bool]:
        origin = profile.origins.get(f"extra.{key}")
        depth = profile.chain.index(origin) if origin in profile.chain else 0
        return depth, key == mcp_format.frontmatter_key

    definitions = {}
    for key in sorted(keys, key=get_precedence):
        for name, definition in iter_server_definitions(profile.extra[key]):
            definitions[name] = (key, definition)
    return definitions


@dataclass
class _ServerTranslator:
    translation: McpTranslation
    format: McpFormat
    native_keys: set[str]
    definitions: dict[str, Any] = field(default_factory=dict)

    def add_server(self, server_name: str, frontmatter_key: str, definition: Any) -> None:
        """Add `server_name`, which `definition` defines under `frontmatter_key`, or a note on why it is omitted."""
        if (
            self._is_native_definition(frontmatter_key, definition)
            and not self._needs_deny_filter(server_name)
            and not self._has_unlisted_tools(server_name)
        ):
            self.definitions[server_name] = definition
            return
        try:
            if self._is_native_definition(frontmatter_key, definition) and definition is None:
                raise UntranslatableServerError(
                    f"`tools` does not list all of its tools; add mcp__{server_name} to that list"
                )
            server = self._apply_filters(server_name, parse_mcp_server(frontmatter_key, definition))
            formatted_server = self.format.format_server(server)
        except UntranslatableServerError as error:
            self.translation.notes.append(f'omits the MCP server "{server_name}": {error}')
            filtered_tools = find_vendor_limits({"mcpServers": {server_name: definition}}).get("mcpServers", ())
            self._disable_tools(frontmatter_key, filtered_tools)
            return

        notes = list(formatted_server.notes)
        for option, value in server.other_options.items():
            if frontmatter_key == self.format.frontmatter_key and self.format.is_valid_definition(
                formatted_server.definition | {option: value}
            ):
                formatted_server.definition[option] = value
            else:
                notes.append(f"omits its `{option}`")
        if not self.format.has_deny_filter:
            self._disable_tools(frontmatter_key, tuple(f"mcp__{server_name}__{tool}" for tool in server.denied_tools))
        self.definitions[server_name] = formatted_server.definition
        self.translation.notes += [f'MCP server "{server_name}": {note}' for note in notes]
        for variable in formatted_server.inherited_variables:
            self.translation.comments.append(f"An MCP server inherits ${{{variable}}} from the environment.")

    def build_frontmatter_value(self) -> Any:
        """Return `definitions` as the value of `format.frontmatter_key`."""
        if self.format.has_list_syntax:
            return [name if definition is None else {name: definition} for name, definition in self.definitions.items()]
        return self.definitions

    def _is_native_definition(self, frontmatter_key: str, definition: Any) -> bool:
        """Return whether `definition` is in the target's own format, so that it is written unchanged."""
        if frontmatter_key != self.format.frontmatter_key or not self.format.is_valid_definition(definition):
            return False
        return definition is None or frontmatter_key in self.native_keys or self.format.expands_references(definition)

    def _needs_deny_filter(self, server_name: str) -> bool:
        """Return whether the profile denies a tool of `server_name`, and the server's definition must filter it out."""
        denials = (denial.partition("(")[0] for denial in self.translation.profile.disallowed_tools)
        return self.format.has_deny_filter and any(
            may_match_same_tool(denial, f"mcp__{server_name}") for denial in denials
        )

    def _has_unlisted_tools(self, server_name: str) -> bool:
        """Return whether the target would enable tools of the server `server_name` that the profile does not list."""
        return (
            not self.format.applies_tool_list
            and _list_server_tools(self.translation.profile.tools, server_name) is not None
        )

    def _apply_filters(self, server_name: str, server: McpServer) -> McpServer:
        """Return `server` with filters that the target enforces, or raise `UntranslatableServerError`."""
        allowed_tools = server.allowed_tools
        # A target with per-server deny filters has no deny list for the whole agent, so copy the profile's denials into
        # the server's filter.
        if self.format.has_deny_filter:
            server = replace(server, denied_tools=[*server.denied_tools, *self._list_denied_tools(server_name)])
        listed_tools = _list_server_tools(self.translation.profile.tools, server_name)
        if listed_tools is not None and not self.format.applies_tool_list:
            if not listed_tools:
                raise UntranslatableServerError(f"`tools` lists none of its tools; add mcp__{server_name} to that list")
            allowed_tools = [tool for tool in listed_tools if allowed_tools is None or tool in allowed_tools]
        if allowed_tools is None:
            if server.denied_tools and not self.format.has_deny_filter and self.format.applies_tool_list:
                raise UntranslatableServerError("the target cannot exclude single tools of a server")
            return server
        allowed_tools = [tool for tool in allowed_tools if tool not in server.denied_tools]
        if not allowed_tools:
            raise UntranslatableServerError("none of its tools is allowed")
        if not self.format.has_allow_filter:
            raise UntranslatableServerError(f"the target cannot offer only its tools {', '.join(allowed_tools)}")
        return replace(server, allowed_tools=allowed_tools, denied_tools=[])

    def _list_denied_tools(self, server_name: str) -> list[str]:
        """Return the tools of `server_name` that the profile denies.

        Raise `UntranslatableServerError` if a denial has a wildcard that may match a tool, or names the whole server.
        """
        denials = self.translation.profile.disallowed_tools
        for denial in denials:
            is_wildcard = "*" in denial.partition("(")[0] or denial == f"mcp__{server_name}"
            if is_wildcard and may_match_same_tool(denial, f"mcp__{server_name}"):
                raise UntranslatableServerError(f"the profile denies {denial}")
        qualified_denials = [qualify_opencode_name(denial.partition("(")[0]) for denial in denials]
        return _match_server_tools(qualified_denials, server_name)

    def _disable_tools(self, frontmatter_key: str, tools: tuple[str, ...]) -> None:
        if tools:
            self.translation.disabled_tools[frontmatter_key] = (
                *self.translation.disabled_tools.get(frontmatter_key, ()),
                *tools,
            )


def _list_server_tools(specifiers: list[str] | None, server_name: str) -> list[str] | None:
    """Return the tools of the server `server_name` in the tool list `specifiers`, or None if it allows all of them."""
    if specifiers is None or is_covered_by(f"mcp__{server_name}", specifiers):
        return None
    tools = _match_server_tools(specifiers, server_name)
    return None if "*" in tools else tools


def _match_server_tools(specifiers: list[str], server_name: str) -> list[str]:
    """Return the tools of `server_name` among `specifiers`, which may be in any CLI's format.

    The result has `*` for a specifier that names the whole server.
    """
    prefix = f"mcp__{server_name}__"
    tools = []
    for specifier in specifiers:
        for claude_name in translate_mcp_name(specifier, "claude"):
            if claude_name == f"mcp__{server_name}":
                tools.append("*")
            elif claude_name.startswith(prefix):
                tools.append(claude_name.removeprefix(prefix))
    return tools
