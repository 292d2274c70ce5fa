"""MCP tool names in each agent CLI's syntax.

The tool `lookup` of the server `docs` is `mcp__docs__lookup` in Claude Code, `docs/lookup` in Copilot's agent files,
`mcp_docs_lookup` in Gemini CLI and `docs_lookup` in OpenCode.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from directory.tools.registry import parse_tool

_NAME_FORMATS_BY_CLI = {
    "claude": "mcp__{}__{}",
    "gemini": "mcp_{}_{}",
    "opencode": "{}_{}",
    "copilot": "{}-{}",
    "copilot-agent": "{}/{}",
}
_CLAUDE_NAME = re.compile(r"mcp__(.+?)(?:__(.+))?")
_COPILOT_NAME = re.compile(r"([\w-]+)/([\w*-]+)")
_GEMINI_NAME = re.compile(r"mcp_(?!_)([\w*-]+)")
_OPENCODE_NAME = re.compile(r"(?!mcp_)(?>[\w-]+?_)[\w*-]+")
# A tool set is a group of built-in VS Code tools. Its members are named `set/tool`, like the tools of an MCP server.
_VSCODE_TOOL_SETS = frozenset({"vscode", "browser", "runTasks", "runNotebooks", "new"})
_MAX_GEMINI_NAME_WORDS = 8


def translate_mcp_name(name: str, cli: str) -> list[str]:
    """Return each possible translation of `name` in `cli`, the most likely first, or `[name]` if there is none.

    There are several when an underscore may belong to either the server or the tool.
    """
    source_cli, server_tool_pairs = _parse_mcp_name(name)
    # Do not translate a server name that has a wildcard, or that is also the name of a tool set, such as `execute`.
    # Some of `_NAME_FORMATS_BY_CLI` have no `mcp` prefix, so the translation could match built-in tools.
    server_tool_pairs = [
        (server, tool) for server, tool in server_tool_pairs if "*" not in server and not _is_tool_set(server)
    ]
    if not server_tool_pairs or cli == source_cli or cli not in _NAME_FORMATS_BY_CLI:
        return [name]
    return list(dict.fromkeys(_NAME_FORMATS_BY_CLI[cli].format(server, tool) for server, tool in server_tool_pairs))


def qualify_opencode_name(name: str) -> str:
    """Return OpenCode's `server_tool` with the `mcp_` prefix, which marks it as an MCP tool for other CLIs."""
    if _OPENCODE_NAME.fullmatch(name) and not parse_tool(name).is_known:
        return f"mcp_{name}"
    return name


def may_match_same_tool(first_name: str, second_name: str) -> bool:
    """Return whether two names or globs, in any CLI's syntax, may match the same MCP tool."""
    first_glob = _normalize_name(first_name)
    second_glob = _normalize_name(second_name)
    if "*" not in first_glob:
        return fnmatchcase(first_glob, second_glob)
    if "*" not in second_glob:
        return fnmatchcase(second_glob, first_glob)
    first_literals = first_glob.split("*")
    second_literals = second_glob.split("*")
    short_prefix, long_prefix = sorted((first_literals[0], second_literals[0]), key=len)
    short_suffix, long_suffix = sorted((first_literals[-1], second_literals[-1]), key=len)
    return long_prefix.startswith(short_prefix) and long_suffix.endswith(short_suffix)


def _parse_mcp_name(name: str) -> tuple[str | None, list[tuple[str, str]]]:
    """Return the CLI whose name format `name` has, and each possible (server, tool) pair."""
    match = _CLAUDE_NAME.fullmatch(name)
    if match:
        return "claude", [(match[1], match[2] or "*")]
    match = _COPILOT_NAME.fullmatch(name)
    if match:
        return "copilot-agent", [(match[1], match[2])]
    match = _GEMINI_NAME.fullmatch(name)
    if match:
        words = match[1].split("_")
        if len(words) <= _MAX_GEMINI_NAME_WORDS:
            return "gemini", [("_".join(words[:index]), "_".join(words[index:])) for index in range(1, len(words))]
    return None, []


def _is_tool_set(server: str) -> bool:
    return server in _VSCODE_TOOL_SETS or parse_tool(server).is_known


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    """Return `name` as a lowercase `server_tool` glob, with one underscore for each separator."""
    match = _CLAUDE_NAME.fullmatch(name)
    if match and not match[2] and not name.endswith("*"):
        name += "__*"
    return re.sub(r"[\W_]+", _replace_separator, name.lower()).removeprefix("mcp_")


def _replace_separator(match: re.Match[str]) -> str:
    return re.sub(r"[^*]+", "_", match[0].replace("?", "*"))
