"""Comparing lists of tool entries by capability and pattern.

A tool entry is a name with an optional pattern, such as `Bash(git *)`. A capability is a vendor-neutral action, such as
`shell`, that several tool names provide. A denial is an entry of a deny list.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from typing import NamedTuple

from directory.tools.registry import ToolEntry, parse_tool

_MCP_PREFIX = re.compile(r"(?P<prefix>mcp__?)?(?P<server>[A-Za-z0-9]+)")
_MAX_COMPARISONS = 10_000


class _McpNameFormat(NamedTuple):
    server: str
    """The first word of the server's name, in lowercase."""
    format_marker: str
    """The prefix or separator, such as `mcp__`, that identifies which agent CLI uses this name format."""


def covers_tool(allowed_tools: Iterable[ToolEntry], tool: ToolEntry) -> bool:
    """Return whether `allowed_tools` allow every capability of `tool`. `Edit` does not allow a tool that writes."""
    granted_capabilities: set[str] = set()
    for allowed_tool in allowed_tools:
        if allowed_tool.matches_name(tool):
            shared_capabilities = allowed_tool.capabilities & tool.capabilities
            # An entry that matches with no shared capability is a wildcard, an MCP server or a tool set, so it
            # grants every capability of `tool`.
            granted_capabilities |= shared_capabilities if shared_capabilities else tool.capabilities
    return granted_capabilities >= tool.capabilities


def is_covered_by(tool_entry: str, covering_entries: Iterable[str]) -> bool:
    """Return whether `covering_entries` match every call that `tool_entry` matches."""
    tool = parse_tool(tool_entry)
    candidates = [candidate for candidate in map(parse_tool, covering_entries) if candidate.includes_pattern(tool)]
    return covers_tool(candidates, tool)


def select_covered_entries(tool_entries: Sequence[str], allowed_entries: Sequence[str]) -> tuple[str, ...]:
    """Return each of `tool_entries` that matches only calls that `allowed_entries` also matches.

    If that would take more than `_MAX_COMPARISONS` comparisons, return only the entries that equal an item of
    `allowed_entries`.
    """
    if len(tool_entries) * len(allowed_entries) > _MAX_COMPARISONS:
        allowed_names = set(allowed_entries)
        return tuple(tool_entry for tool_entry in tool_entries if tool_entry in allowed_names)
    return tuple(tool_entry for tool_entry in tool_entries if is_covered_by(tool_entry, allowed_entries))


def find_unapplied_removals(removals: Sequence[str], tools: Sequence[str]) -> tuple[str, ...]:
    """Return the items of `removals`, a profile's `tools.remove`, that the remaining `tools` still partly allow.

    For example, `Bash` still allows `Bash(rm *)`.
    """
    patterned_tools = [tool for tool in map(parse_tool, tools) if tool.pattern]
    if len(removals) * len(patterned_tools) > _MAX_COMPARISONS:
        # The caller turns each returned removal into a denial, so returning all of them is safe.
        return tuple(removals)
    unmatched_removals = set(remove_denied_tools(removals, tools))
    markers_by_server: dict[str, set[str]] = {}
    for name_format in filter(None, map(_infer_mcp_name_format, tools)):
        markers_by_server.setdefault(name_format.server, set()).add(name_format.format_marker)

    def has_overlapping_pattern(removal: str) -> bool:
        return any(_has_common_calls(parse_tool(removal), tool) for tool in patterned_tools)

    def has_other_name_format(removal: str) -> bool:
        name_format = _infer_mcp_name_format(removal)
        return name_format is not None and bool(
            markers_by_server.get(name_format.server, set()) - {name_format.format_marker}
        )

    return tuple(
        removal
        for removal in removals
        if removal not in unmatched_removals or has_overlapping_pattern(removal) or has_other_name_format(removal)
    )


def _has_common_calls(first: ToolEntry, second: ToolEntry) -> bool:
    return first.overlaps_name(second) and (first.includes_pattern(second) or second.includes_pattern(first))


def _infer_mcp_name_format(tool_entry: str) -> _McpNameFormat | None:
    """Return the server and the name format of `tool_entry`, or None if it cannot be an MCP tool."""
    tool = parse_tool(tool_entry)
    match = None if tool.is_known else _MCP_PREFIX.match(tool.name)
    if match is None:
        return None
    separator = "/" if "/" in tool.name else "_"
    return _McpNameFormat(match["server"].lower(), match["prefix"] or separator)


def forbids_entry(denial: str, tool_entry: str) -> bool:
    """Return whether `denial` removes `tool_entry` from a tool list.

    If `denial` has a pattern, it removes only an entry with the same pattern.
    """
    denied_tool = parse_tool(denial)
    tool = parse_tool(tool_entry)
    return denied_tool.pattern in (None, tool.pattern) and denied_tool.matches_name(tool)


def remove_denied_tools(tools: Iterable[str], denials: Iterable[str]) -> tuple[str, ...]:
    """Return the `tools` that no entry of `denials` forbids."""
    # Index the denials, because comparing every pair would be slow for long lists.
    denied_capabilities: set[tuple[str, str | None]] = set()
    name_regexes_by_pattern: dict[str | None, list[str]] = {}
    for denial in map(parse_tool, denials):
        denied_capabilities.update((capability, denial.pattern) for capability in denial.capabilities)
        if "*" in denial.name:
            name_regexes_by_pattern.setdefault(denial.pattern, []).append(translate(denial.name))
    name_matchers = {
        pattern: re.compile("|".join(name_regexes)) for pattern, name_regexes in name_regexes_by_pattern.items()
    }

    def is_denied(tool: ToolEntry) -> bool:
        for pattern in {None, tool.pattern}:
            if any((capability, pattern) in denied_capabilities for capability in tool.covering_capabilities):
                return True
            if pattern in name_matchers and name_matchers[pattern].match(tool.name):
                return True
        return False

    return tuple(tool_entry for tool_entry in tools if not is_denied(parse_tool(tool_entry)))
