"""Matches tool calls with a policy's entries: by exact name, or by any CLI's or API's name for the same tool.

A specifier is the text of an entry: a tool name with an optional pattern, such as `Read` or `Bash(git *)`. `ToolEntry`
is its parsed form.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from directory.policy.call_targets import (
    NAMES_THAT_DEPEND_ON_ARGUMENTS,
    get_equivalent_names,
    get_shell_input,
    get_targets,
)
from directory.policy.shell.match import Match
from directory.policy.target_patterns import is_allowed_target, list_searched_paths, match_denied_target
from directory.tools.matching import covers_tool
from directory.tools.registry import ToolEntry, parse_tool
from directory.transcripts.trace import Step

_TARGETED_CAPABILITIES = ("read", "edit", "write", "fetch")
# Denying a path for `read` also denies it for `grep`, which prints the file. Likewise, `edit` implies `write`.
_IMPLIED_PATH_DENIALS = {"read": "grep", "edit": "write"}
_Entries = list[tuple[str, ToolEntry]]
"""Pairs of a specifier and its parsed form."""


def is_cross_vendor_specifier(specifier: str) -> bool:
    """Return True if `specifier` has the syntax of a profile's `tools`, such as `Read`, `Bash(git *)` or `mcp__a__b`.

    Such a specifier names a tool across vendors. Any other may be the name of a user-defined function.
    """
    tool_entry = parse_tool(specifier)
    return (
        tool_entry.name != specifier
        or specifier.startswith("mcp__")
        or (tool_entry.is_known and specifier[0].isupper())
    )


class ToolMatcher:
    """Compares tool calls with `specifiers`, translating between vendors' tool names with `tools.registry`.

    Each of `exact_specifiers` matches only the tool of exactly that name. `from_cli` must be True if an agent CLI made
    the calls. With `is_deny_list`, a path or URL matches if it does so under any interpretation.
    """

    def __init__(
        self,
        specifiers: Iterable[str],
        exact_specifiers: Iterable[str] = (),
        *,
        from_cli: bool = False,
        is_deny_list: bool = False,
    ) -> None:
        self._entries_by_specifier = {specifier: parse_tool(specifier) for specifier in specifiers}
        self._exact_specifiers = frozenset(exact_specifiers)
        self._from_cli = from_cli
        self._is_deny_list = is_deny_list
        self._unlisted_names: set[str] = set()
        """The called tool names that no entry matches. `match_calls` skips them without a further lookup."""
        self._matching_entries_cache: dict[object, tuple[ToolEntry, _Entries, _Entries]] = {}

    def _get_matching_entries(self, call: Step) -> tuple[ToolEntry, _Entries, _Entries]:
        """Return the tool of `call`, the entries that name that tool, and those that may name it by an alias."""
        tool_name = call.tool_name or ""
        cache_key: object = tool_name
        if call.tool_namespace or tool_name in NAMES_THAT_DEPEND_ON_ARGUMENTS:
            cache_key = tool_name, get_equivalent_names(call)
        if cache_key not in self._matching_entries_cache:
            called_tool, *alternatives = map(parse_tool, get_equivalent_names(call))
            direct_entries: _Entries = []
            indirect_entries: _Entries = []
            # Sort the entry that equals `tool_name` first, so that `find_allowing_entry` prefers it.
            for specifier, tool_entry in sorted(
                self._entries_by_specifier.items(), key=lambda item: item[0] != tool_name
            ):
                if specifier in self._exact_specifiers:
                    if specifier == tool_name:
                        direct_entries.append((specifier, tool_entry))
                elif tool_entry.matches_name(called_tool) or (
                    tool_entry.name == tool_name and not (call.tool_namespace and tool_entry.is_known)
                ):
                    direct_entries.append((specifier, tool_entry))
                elif (
                    any(map(tool_entry.matches_name, alternatives))
                    or self._is_alias(tool_entry, tool_name)
                    or (self._is_deny_list and _is_implied_path_denial(tool_entry, called_tool))
                ):
                    indirect_entries.append((specifier, tool_entry))
            if cache_key == tool_name and not direct_entries and not indirect_entries:
                self._unlisted_names.add(tool_name)
            self._matching_entries_cache[cache_key] = called_tool, direct_entries, indirect_entries
        return self._matching_entries_cache[cache_key]

    def _is_alias(self, tool_entry: ToolEntry, tool_name: str) -> bool:
        """Return True if `tool_name` matches `tool_entry` as a glob, or is another CLI's name for that MCP tool."""
        if "*" in tool_entry.name and fnmatchcase(tool_name, tool_entry.name):
            return True
        if not tool_entry.name.startswith("mcp__") or tool_name.startswith("mcp__") or parse_tool(tool_name).is_known:
            return False
        server, _, mcp_tool_name = tool_entry.name.removeprefix("mcp__").partition("__")
        name_formats = ("mcp_{}_{}", "{}__{}", "{}_{}", "{}-{}", "{}/{}") if self._from_cli else ("mcp_{}_{}", "{}__{}")
        return any(
            fnmatchcase(tool_name, name_format.format(server, mcp_tool_name or "*")) for name_format in name_formats
        )

    def has_entry_for(self, call: Step) -> bool:
        """Return True if any entry names the tool of `call`, with or without a pattern."""
        _, direct_entries, _ = self._get_matching_entries(call)
        return bool(direct_entries)

    def match_calls(self, calls: Iterable[Step]) -> dict[str, dict[Step, Match]]:
        """Map each specifier to those of `calls` that it may match, each with the certainty of the match."""
        matches: dict[str, dict[Step, Match]] = {}
        unlisted_names = self._unlisted_names
        for call in calls:
            if not call.tool_name or (call.tool_name in unlisted_names and not call.tool_namespace):
                continue
            called_tool, direct_entries, indirect_entries = self._get_matching_entries(call)
            for specifier, tool_entry in direct_entries + indirect_entries:
                match = (
                    Match.CERTAIN if specifier == call.tool_name else self._match_pattern(tool_entry, call, called_tool)
                )
                if match:
                    matches.setdefault(specifier, {})[call] = match
        return matches

    def _match_pattern(self, tool_entry: ToolEntry, call: Step, called_tool: ToolEntry) -> Match:
        if not tool_entry.pattern:
            return Match.CERTAIN
        if "shell" in tool_entry.capabilities or "shell" in called_tool.capabilities:
            return _match_command(tool_entry.pattern, call)
        is_search = "read" in tool_entry.capabilities and "grep" in called_tool.capabilities
        targets = list_searched_paths(call) if is_search else get_targets(call)
        if not targets:
            needs_target = not is_search and not tool_entry.capabilities.isdisjoint(_TARGETED_CAPABILITIES)
            # `call.text` contains the raw arguments if they could not be parsed.
            return Match.UNDETERMINED if call.text or needs_target else Match.NONE
        if self._is_deny_list:
            return max(match_denied_target(tool_entry, target, call.working_directory) for target in targets)
        return Match.CERTAIN if any(map(tool_entry.matches_target, targets)) else Match.NONE

    def find_allowing_entry(self, call: Step) -> str | None:
        """Return the first specifier that allows `call`, or None if any command, path or URL in it is not allowed."""
        called_tool, direct_entries, _ = self._get_matching_entries(call)
        if not direct_entries:
            return None
        closest_specifier, _ = direct_entries[0]
        if closest_specifier == call.tool_name:
            return closest_specifier
        entries_without_pattern = [
            (specifier, tool_entry) for specifier, tool_entry in direct_entries if tool_entry.pattern is None
        ]
        if entries_without_pattern and covers_tool(
            (tool_entry for _, tool_entry in entries_without_pattern), called_tool
        ):
            return entries_without_pattern[0][0]
        is_shell = "shell" in called_tool.capabilities
        first_specifier = None
        targets = _list_commands(call) if is_shell else get_targets(call)
        for target in targets:
            matching_entries = [
                (specifier, tool_entry)
                for specifier, tool_entry in direct_entries
                if is_allowed_target(tool_entry, target, call.working_directory)
            ]
            has_exact_name = any(tool_entry.name == call.tool_name for _, tool_entry in matching_entries)
            if not has_exact_name and not covers_tool((tool_entry for _, tool_entry in matching_entries), called_tool):
                return None
            first_specifier = first_specifier or matching_entries[0][0]
        return first_specifier


def _list_commands(call: Step) -> list[str]:
    """Return the simple commands of the shell tool call `call`, or an empty list if any cannot be determined."""
    from directory.policy.shell.allowing import list_command_texts

    shell_input = get_shell_input(call)
    if not shell_input.is_complete or shell_input.possible_scripts:
        return []
    commands = []
    for script in shell_input.scripts:
        texts = list_command_texts(script)
        if texts is None:
            return []
        commands += texts
    return commands


def _is_implied_path_denial(denial: ToolEntry, called_tool: ToolEntry) -> bool:
    return bool(denial.pattern) and any(
        _IMPLIED_PATH_DENIALS.get(capability) in called_tool.capabilities for capability in denial.capabilities
    )


def _match_command(pattern: str, call: Step) -> Match:
    from directory.policy.shell.matching import match_script

    shell_input = get_shell_input(call)
    matches = [Match.NONE if shell_input.is_complete else Match.UNDETERMINED]
    matches += [match_script(pattern, script, True) for script in shell_input.scripts]
    matches += [match_script(pattern, script, False) for script in shell_input.possible_scripts]
    return max(matches)
