"""Parsing an allow list or a deny list of tools, with diagnostics for the entries that look mistyped.

A tool entry is a name with an optional pattern, such as `Bash(git *)`. A grant is an entry of an allow list, and a
denial is an entry of a deny list. The parameter `entry` is the frontmatter key that contains the list.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from directory.models.diagnostics import Diagnostic
from directory.profile.denials import expand_denial, list_typo_corrections, split_command_list
from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.name_lists import make_value_error, parse_names
from directory.profile.size_limits import MAX_TOOLS
from directory.text.formatting import quote_for_message
from directory.tools.registry import parse_tool

_TOOL_WORD = re.compile(r"(?<!\w)\w[\w*./:@-]*(?:\([^()]*\))?")
_PARENTHESIS = re.compile(r"[()]")
_ENTRY_SEPARATOR = re.compile(r"[\s;|]*+(?=\w)")
_TOOL_NAME = re.compile(r"[\w*@][\w*./:@ -]*")


class _NameAnalysis(NamedTuple):
    is_malformed: bool
    """Whether the name has a character that no tool's name has."""
    intended_entries: list[str]
    """The entries that a malformed name, or a name with spaces, splits into. Empty if none of them is a known tool."""


def parse_tool_names(
    value: Any,
    entry: FrontmatterEntry,
    diagnostics: list[Diagnostic],
    *,
    is_deny_list: bool = False,
    split_words: bool = False,
) -> tuple[str, ...]:
    """Parse `value`, a part of `entry`, as a list of tool entries, and append any problems to `diagnostics`.

    A mistyped name in an allow list allows nothing, which is safe. If `is_deny_list` is true, a mistyped name also
    denies the intended tool. If `split_words` is true, spaces separate known tools, as they do in the `allowed-tools`
    key of a skill.
    """
    listed_entries = check_tool_count(parse_names(value, entry), entry)
    # Fast path: an allow list of plain tool names needs no diagnostics.
    if not is_deny_list and all(map(_is_plain_grant, listed_entries)):
        return listed_entries
    written_entries: list[str] = []
    for tool_entry in listed_entries:
        split_entries = _split_after_patterns(tool_entry)
        # Do not split an ambiguous entry of an allow list. Unsplit, it matches no tool and so allows nothing.
        is_ambiguous = any(" " in split_entry.partition("(")[0] for split_entry in split_entries)
        written_entries += [tool_entry] if is_ambiguous and not (is_deny_list or split_words) else split_entries
    tool_entries: list[str] = []
    for tool_entry in check_tool_count(tuple(written_entries), entry):
        is_malformed, intended_entries = _analyze_name(tool_entry)
        if not is_deny_list and tool_entry.startswith("!"):
            expected = f"tool names only; put the exception {quote_for_message(tool_entry)} under disallowed_tools"
            raise make_value_error(entry, expected)
        if is_deny_list:
            for denial in intended_entries or [tool_entry]:
                tool_entries += expand_denial(denial)
            problem, blocks_resolution = _find_denial_problem(tool_entry, is_malformed, intended_entries)
        elif split_words and intended_entries and not is_malformed and all(map(_is_tool, intended_entries)):
            tool_entries += intended_entries
            continue
        else:
            tool_entries.append(tool_entry)
            problem = _find_grant_problem(
                tool_entry, is_malformed or bool(intended_entries), is_only_entry=len(written_entries) == 1
            )
            blocks_resolution = False
        if problem:
            rule = "unknown-limit" if blocks_resolution else "doubtful-tool"
            message = f"{quote_for_message(tool_entry)} {problem}"
            diagnostics.append(make_diagnostic(rule, message, entry.line, entry.key, blocks_resolution))
    return check_tool_count(tuple(dict.fromkeys(tool_entries)), entry)


@lru_cache(maxsize=4096)
def _is_plain_grant(tool_entry: str) -> bool:
    """Return whether `tool_entry`, in an allow list, is a single tool name without a pattern, and needs no warning."""
    if tool_entry.startswith("!") or "(" in tool_entry or " " in tool_entry:
        return False
    is_malformed, intended_entries = _analyze_name(tool_entry)
    return not intended_entries and _find_grant_problem(tool_entry, is_malformed, is_only_entry=True) is None


def _split_after_patterns(tool_entry: str) -> list[str]:
    """Split `Bash(git push *) Bash(rm *)` after each top-level closing parenthesis that another name follows."""
    split_entries = []
    start = 0
    parenthesis_depth = 0
    for parenthesis in _PARENTHESIS.finditer(tool_entry):
        parenthesis_depth += 1 if parenthesis[0] == "(" else -1
        separator = _ENTRY_SEPARATOR.match(tool_entry, parenthesis.end()) if parenthesis_depth == 0 else None
        if separator:
            split_entries.append(tool_entry[start : parenthesis.end()])
            start = separator.end()
    return [*split_entries, tool_entry[start:]]


def _find_denial_problem(tool_entry: str, is_malformed: bool, intended_entries: list[str]) -> tuple[str | None, bool]:
    """Return the problem with the denial `tool_entry`, if any, and whether it stops the profile from running."""
    if intended_entries:
        return f"is read as {quote_for_message(', '.join(intended_entries))}; list each name as a separate entry", False
    if tool_entry.lower() in ("all", "true"):
        return 'is not a tool; write "*" to deny every tool', True
    if tool_entry.lower() in ("none", "false"):
        return "is read as the name of a tool; write [] to deny no tool", False
    if is_malformed or " " in parse_tool(tool_entry).name:
        return "is not a tool name, and would deny nothing; write a command as Bash(git push *)", True
    extra_denials = (*list_typo_corrections(tool_entry), *split_command_list(tool_entry))
    if extra_denials:
        return f"also denies {quote_for_message(', '.join(extra_denials))}; list each name as a separate entry", False
    return None, False


def _find_grant_problem(tool_entry: str, is_malformed: bool, *, is_only_entry: bool) -> str | None:
    """Return the problem with `tool_entry` in an allow list, if any."""
    if is_only_entry and tool_entry.lower() in ("all", "none", "true", "false"):
        return 'is read as the name of a tool; write "*" for every tool, or [] for none'
    if is_malformed:
        return "is read as one literal tool name; write bare names, separated by commas"
    corrections = list_typo_corrections(tool_entry)
    if corrections:
        return f"is not a known tool; did you mean {corrections[0]}?"
    return None


def _analyze_name(name: str) -> _NameAnalysis:
    if name.isascii() and name.isalpha():
        return _NameAnalysis(False, [])
    tool = parse_tool(name)
    is_malformed = not _TOOL_NAME.fullmatch(tool.name)
    intended_entries = _TOOL_WORD.findall(name) if is_malformed or " " in tool.name else []
    return _NameAnalysis(is_malformed, intended_entries if any(map(_is_tool, intended_entries)) else [])


def _is_tool(word: str) -> bool:
    return word.startswith("mcp__") or parse_tool(word).is_known


def has_known_tool(text: str) -> bool:
    """Return whether any word of `text` is a tool name in `tools.registry`, or an MCP tool name."""
    return any(map(_is_tool, _TOOL_WORD.findall(text)))


def check_tool_count(tool_entries: tuple[str, ...], entry: FrontmatterEntry) -> tuple[str, ...]:
    """Return `tool_entries`, or raise `ParseError` if there are more than `MAX_TOOLS`.

    The count is limited because comparing an allow list with a deny list takes quadratic time.
    """
    if len(tool_entries) > MAX_TOOLS:
        raise ParseError("over-limit", f"{entry.key} is over the limit of {MAX_TOOLS:,} tools", entry.line)
    return tool_entries
