"""OpenCode's permission actions that are not tools.

An action is the subject of an OpenCode permission rule. Most actions are tool names, such as `bash`.
"""

from collections.abc import Iterable

from directory.tools.registry import parse_tool

EXTERNAL_DIRECTORY = "external_directory"
NON_TOOL_ACTIONS = (EXTERNAL_DIRECTORY, "doom_loop")
"""The actions that name a condition, such as a path outside the workspace, instead of a tool."""
PATH_TOOLS = ("Read", "Write", "Edit", "Grep", "Glob", "LS", "Bash")
"""The tools whose calls `external_directory` restricts."""


def denies_external_directory(denied_tools: Iterable[str]) -> bool:
    """Return whether the deny list `denied_tools` has an `external_directory` entry, with or without a pattern."""
    return any(parse_tool(tool_entry).name == EXTERNAL_DIRECTORY for tool_entry in denied_tools)
