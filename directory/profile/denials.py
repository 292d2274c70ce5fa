"""Expanding deny-list entries, so that a typo or a wildcard still denies the intended tools.

An entry is a tool name with an optional pattern, such as `Bash(rm *)`. A denial is an entry of a deny list.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from directory.text.similarity import is_one_edit_apart
from directory.tools.registry import TOOLS, is_partial_tool, parse_tool

_KNOWN_NAMES = tuple(dict.fromkeys(name for names in TOOLS.values() for name in names))
_MIN_CANDIDATE_LENGTH = 4
# These are real tools that are not in `TOOLS`, but are at edit distance 1 from a name that is.
_TYPO_EXEMPT_NAMES = frozenset({"batch", "lint"})
_COMMAND_LIST = re.compile(r"[A-Za-z][^,{}'\"]*(?:, +[A-Za-z][^,{}'\"]*)+")


@lru_cache(maxsize=4096)
def list_typo_corrections(tool_entry: str) -> tuple[str, ...]:
    """Return `tool_entry` with its name replaced by each known tool name at edit distance 1.

    Return an empty tuple if the name is already known.
    """
    tool = parse_tool(tool_entry)
    written_name = tool.name.lower()
    if tool.is_known or "*" in written_name or written_name in _TYPO_EXEMPT_NAMES or is_partial_tool(written_name):
        return ()
    candidates = _list_typo_candidates(len(written_name))
    names = [name for name in candidates if is_one_edit_apart(written_name, name.lower())]
    return _select_distinct_tools(names, tool.pattern)


@lru_cache(maxsize=128)
def _list_typo_candidates(name_length: int) -> list[str]:
    """Return the known names whose length allows an edit distance of 1 from a name of `name_length` characters."""
    return [name for name in _KNOWN_NAMES if len(name) >= _MIN_CANDIDATE_LENGTH and abs(len(name) - name_length) <= 1]


def split_command_list(tool_entry: str) -> tuple[str, ...]:
    """Split `Bash(rm *, git push *)` into one entry per pattern. As a single pattern it would match no call."""
    tool = parse_tool(tool_entry)
    if not tool.pattern or not _COMMAND_LIST.fullmatch(tool.pattern):
        return ()
    return tuple(f"{tool.name}({pattern.strip()})" for pattern in tool.pattern.split(","))


@lru_cache(maxsize=4096)
def _expand_wildcard(tool_entry: str) -> tuple[str, ...]:
    """Return the known tools that a name such as `Web*` matches, so that the denial covers their aliases too."""
    tool = parse_tool(tool_entry)
    if "*" not in tool.name or tool.name == "*":
        return ()
    return _select_distinct_tools([name for name in _KNOWN_NAMES if fnmatchcase(name, tool.name)], tool.pattern)


def _select_distinct_tools(tool_names: list[str], pattern: str | None) -> tuple[str, ...]:
    """Return an entry with `pattern` for each of `tool_names`, skipping the aliases of an earlier name.

    A name is skipped if the earlier names already have all its capabilities (vendor-neutral actions, such as `shell`).
    """
    tool_entries = []
    covered_capabilities: set[str] = set()
    for name in tool_names:
        if not parse_tool(name).capabilities <= covered_capabilities:
            covered_capabilities |= parse_tool(name).capabilities
            tool_entries.append(f"{name}({pattern})" if pattern else name)
    return tuple(tool_entries)


def expand_denial(tool_entry: str) -> tuple[str, ...]:
    """Return `tool_entry`, followed by every other entry that its author may have intended to deny."""
    return (
        tool_entry,
        *list_typo_corrections(tool_entry),
        *_expand_wildcard(tool_entry),
        *split_command_list(tool_entry),
    )
