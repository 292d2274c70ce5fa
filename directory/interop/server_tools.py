"""Finding the MCP servers that an imported agent can use although its `tools` list omits them.

Some agent CLIs do not apply `tools` to an agent's own servers. A profile's `tools` does apply to them, so the import
adds those servers to `tools`.
"""

import re

from directory.profile.parser import Document
from directory.tools.mcp_names import may_match_same_tool, translate_mcp_name
from directory.vendors.agent_files.base import AgentFormat
from directory.vendors.mcp_servers.parser import iter_server_definitions

_PLAIN_SERVER_NAME = re.compile(r"[\w.-]+")
"""Matches a server name without wildcards or separators, which could make `mcp__NAME` match other tools."""


def list_implied_server_tools(agent_format: AgentFormat, document: Document) -> list[str]:
    """Return `mcp__NAME` for each MCP server that `document` defines and its `tools` list does not mention.

    If the list names some of a server's tools, the profile allows only those tools.
    """
    tools = document.values.get("tools")
    if agent_format.unfiltered_mcp_servers_key is None or type(tools) is not tuple:
        return []
    listed_tools = [name for specifier in tools for name in translate_mcp_name(specifier, "claude")]
    servers = document.extra.get(agent_format.unfiltered_mcp_servers_key)
    server_specifiers = dict.fromkeys(
        f"mcp__{name}" for name, _ in iter_server_definitions(servers) if _PLAIN_SERVER_NAME.fullmatch(name)
    )
    return [
        specifier
        for specifier in server_specifiers
        if not any(may_match_same_tool(tool, specifier) for tool in listed_tools)
    ]
