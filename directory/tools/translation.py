"""Translating a profile's tools to one agent CLI's tool names, to write its agent file or to run that CLI.

The result never permits a call that the profile forbids. If the CLI cannot express a rule, the whole tool is disabled
(withheld), and `ToolSelection.notes` reports that.

A tool entry is a name with an optional pattern, such as `Bash(git *)`. A capability is a vendor-neutral action, such as
`shell`; `registry.TOOLS` lists the capabilities of each registered tool name.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from directory.tools.matching import forbids_entry
from directory.tools.mcp_names import may_match_same_tool, translate_mcp_name
from directory.tools.opencode_actions import NON_TOOL_ACTIONS, PATH_TOOLS, denies_external_directory
from directory.tools.registry import TOOLS, ToolEntry, parse_tool

ToolTable = Mapping[str, Sequence[str]]
"""Tool names and their capabilities, like one value of `TOOLS`."""

MUTATING_CAPABILITIES = frozenset({"edit", "write", "shell"})
"""The capabilities with which an agent can change files."""

_READ_ONLY_CAPABILITIES = frozenset({"read", "grep", "glob", "list", "todo", "skill", "ask"})
# Patterns for the unregistered names that a CLI accepts in an allow list. Gemini CLI rejects the whole agent file if a
# name does not match.
_ALLOW_LIST_NAME_PATTERNS = {
    "gemini": r"mcp_(\*|[A-Za-z0-9.:-]+_(\*|_*[A-Za-z0-9.:-][A-Za-z0-9_.:-]*))|discovered_tool_.+|get_internal_docs"
    r"|(enter|exit)_plan_mode|update_topic|complete_task|read_mcp_resource|list_mcp_resources"
    r"|tracker_((create|update|get)_task|list_tasks|add_dependency|visualize)",
}
_ANY_NAME_PATTERN = r"[^,\n]+"
# Patterns for the unregistered names that are in a CLI's native syntax, so that it can enforce their denial.
_DENY_LIST_NAME_PATTERNS = {"claude": r"[A-Z][A-Za-z]*|mcp__\*|mcp__[^*]+(__\*)?", "opencode": r"(?!mcp_)[a-z*][\w*-]*"}
# Copilot's allow list matches exact tool names, and which names exist depends on the model. Its allow list therefore
# contains every name that has an allowed capability.
_CLIS_NEEDING_SYNONYMS = {"copilot"}


class ToolSelection(NamedTuple):
    """The allow list and the deny list to pass to an agent CLI. A plugin that runs agents gets `RunConfig.offer`."""

    tools: tuple[str, ...] | None
    """The only tools to allow, or None for all that the CLI has."""
    denied: tuple[str, ...]
    """The tools to deny. Always empty for a CLI without a deny list."""
    notes: tuple[str, ...]
    """Messages for the user about each tool that was disabled because the CLI cannot express its rule."""

    @property
    def patterned_tools(self) -> list[str]:
        """The allowed tools that are limited by a pattern."""
        return [tool_entry for tool_entry in self.tools or () if parse_tool(tool_entry).pattern is not None]


class _CliFeatures(NamedTuple):
    has_deny_list: bool
    enforces_patterns: bool
    keeps_subagent_lists: bool


def select_tools(
    tools: Sequence[str] | None,
    disallowed_tools: Sequence[str],
    cli: str | ToolTable,
    *,
    has_deny_list: bool = False,
    enforces_patterns: bool = False,
    keeps_subagent_lists: bool = False,
) -> ToolSelection:
    """Translate a resolved profile's `tools` and `disallowed_tools` for `cli`: a key of `TOOLS`, or a custom table.

    Set `has_deny_list` if the CLI can deny tools by name, and `enforces_patterns` if it enforces `Bash(git *)`.
    Set `keeps_subagent_lists` to keep a list of allowed sub-agents, such as `Agent(scout, fixer)`, if the entry is
    already in the CLI's syntax.
    """
    features = _CliFeatures(has_deny_list, enforces_patterns, keeps_subagent_lists)
    if not isinstance(cli, str):
        return _ToolSelector("", cli, features, disallowed_tools).build_selection(tools)
    hashable_tools = None if tools is None else tuple(tools)
    return _build_cached_selection(hashable_tools, tuple(disallowed_tools), cli, features)


@lru_cache(maxsize=4096)
def _build_cached_selection(
    tools: tuple[str, ...] | None, disallowed_tools: tuple[str, ...], cli: str, features: _CliFeatures
) -> ToolSelection:
    """Build the selection for a registered `cli`. It is cached, because most profiles share a few tool lists."""
    return _ToolSelector(cli, TOOLS[cli], features, disallowed_tools).build_selection(tools)


class _ToolSelector:
    """Builds one `ToolSelection` from the tools in `tool_table`. `cli` is "" for a custom table."""

    def __init__(
        self, cli: str, tool_table: ToolTable, features: _CliFeatures, disallowed_tools: Sequence[str]
    ) -> None:
        self.cli = cli
        self.tool_table = tool_table
        self.cli_features = features
        self.notes: list[str] = []
        self.denied_names: list[str] = []
        """The tools that are denied completely."""
        self.pattern_denials: list[str] = []
        """The entries of `disallowed_tools` whose pattern the CLI can enforce, in the CLI's syntax."""
        self.add_denials(disallowed_tools)
        self.denied_capabilities = get_capabilities(self.denied_names)
        self.unregistered_denied_names = [name for name in self.denied_names if not self.is_known_tool(name)]
        self.usable_tools = tool_table
        if self.denied_names:
            self.usable_tools = {
                name: capabilities
                for name, capabilities in tool_table.items()
                if self.denied_capabilities.isdisjoint(capabilities) and not self.is_denied(name)
            }

    def add_denials(self, disallowed_tools: Sequence[str]) -> None:
        """Add each entry of `disallowed_tools` to `denied_names` or `pattern_denials`."""
        if self.cli != "opencode" and denies_external_directory(disallowed_tools):
            self.denied_names += PATH_TOOLS
            self.notes.append(f"has no rule for `external_directory`, so {', '.join(PATH_TOOLS)} are withheld")
        can_deny_patterns = self.cli_features.has_deny_list and self.cli_features.enforces_patterns
        for tool_entry in disallowed_tools:
            tool = parse_tool(tool_entry)
            if tool.name in NON_TOOL_ACTIONS and self.cli != "opencode":
                continue
            if tool.pattern is None:
                self.denied_names.append(tool.name)
            elif can_deny_patterns and tool.capabilities == {"shell"}:
                shell_names = [name for name, capabilities in self.tool_table.items() if "shell" in capabilities]
                self.pattern_denials += [f"{name}({tool.pattern})" for name in shell_names]
            elif can_deny_patterns and tool.name in self.tool_table:
                self.pattern_denials.append(tool_entry)
            else:
                self.denied_names.append(tool.name)
                self.notes.append(f"cannot deny only {tool_entry}, so all of {tool.name} is withheld")

    def is_known_tool(self, name: str) -> bool:
        return name in self.tool_table or _is_in_registry(name)

    def is_denied(self, tool_entry: str) -> bool:
        return bool(self.denied_names) and _is_denied(tool_entry, tuple(self.denied_names))

    def matches_denied_tool(self, tool_entry: str) -> bool:
        """Return whether `tool_entry` would allow a denied tool, as `github/*` allows `mcp__github__merge`."""
        name = parse_tool(tool_entry).name
        if self.is_known_tool(name):
            return False
        if "*" in name and any(
            forbids_entry(name, registered_name)
            for registered_name in self.tool_table
            if registered_name not in self.usable_tools
        ):
            return True
        return any(
            may_match_same_tool(name, denial) or denial.startswith(f"{name}/")
            for denial in self.unregistered_denied_names
        )

    def build_selection(self, tools: Sequence[str] | None) -> ToolSelection:
        """Return the selection for the allow list `tools`, or for all tools if it is None."""
        if tools is not None:
            return self.select_listed_tools(tools)
        if self.denied_names:
            return self.select_remaining_tools()
        return ToolSelection(None, _deduplicate(self.pattern_denials), tuple(self.notes))

    def select_listed_tools(self, tools: Sequence[str]) -> ToolSelection:
        translated_names = self.translate_allow_list(
            [tool_entry for tool_entry in tools if not self.is_denied(tool_entry)]
        )
        overlapping_names = [name for name in translated_names if self.matches_denied_tool(name)]
        if overlapping_names:
            self.notes.append(f"omits {', '.join(overlapping_names)}, which would re-enable a denied tool")
        allowed_tools = tuple(name for name in translated_names if name not in overlapping_names)
        # An allow list has no effect on OpenCode's `NON_TOOL_ACTIONS`, so they must be denied explicitly.
        denied_actions = [name for name in self.denied_names if name in NON_TOOL_ACTIONS]
        return ToolSelection(allowed_tools, _deduplicate([*self.pattern_denials, *denied_actions]), tuple(self.notes))

    def select_remaining_tools(self) -> ToolSelection:
        """Express "all tools except the denied ones" as a deny list if possible, and otherwise as an allow list."""
        disabled_tools = [name for name in self.tool_table if name not in self.usable_tools]
        lost_capabilities = (get_capabilities(disabled_tools) & MUTATING_CAPABILITIES) - self.denied_capabilities
        if lost_capabilities:
            self.notes.append(
                f"one tool both edits and writes, so it cannot {' or '.join(sorted(lost_capabilities))} either"
            )
        native_names = []
        for name in self.unregistered_denied_names:
            native_names += translate_mcp_name(name, self.cli)
        if not self.cli_features.has_deny_list:
            cause = "has no deny list"
        elif all(re.fullmatch(_DENY_LIST_NAME_PATTERNS.get(self.cli, ""), name) for name in native_names):
            return ToolSelection(
                None, _deduplicate([*disabled_tools, *native_names, *self.pattern_denials]), tuple(self.notes)
            )
        else:
            cause = f"cannot deny {', '.join(_deduplicate(self.unregistered_denied_names))} by name"
        self.notes.append(f"{cause}, so only the other built-in tools are offered, and no MCP tool")
        capabilities = get_capabilities(self.usable_tools, self.usable_tools)
        allowed_tools = self.find_default_tools(capabilities, self.usable_tools, [])
        return ToolSelection(tuple(allowed_tools), _deduplicate(self.pattern_denials), tuple(self.notes))

    def translate_allow_list(self, tool_entries: Sequence[str]) -> tuple[str, ...]:
        """Return the CLI's names for `tool_entries`, omitting each entry that has no equal or narrower counterpart."""
        translated_names: list[str] = []
        dropped_entries: list[str] = []
        unpatterned_entries = [tool_entry for tool_entry in tool_entries if parse_tool(tool_entry).pattern is None]
        allowed_capabilities = get_capabilities(unpatterned_entries, self.tool_table)
        candidate_tools = {
            name: capabilities
            for name, capabilities in self.usable_tools.items()
            if allowed_capabilities.issuperset(capabilities)
        }
        for tool_entry in tool_entries:
            tool = parse_tool(tool_entry)
            capabilities = get_capabilities([tool.name], self.tool_table)
            if tool.pattern is not None and not capabilities <= allowed_capabilities:
                translated_entry = self.translate_pattern_entry(tool, capabilities)
                if translated_entry:
                    translated_names.append(translated_entry)
                else:
                    self.notes.append(f"cannot offer only {tool_entry}, so it is omitted")
            elif self.is_known_tool(tool.name):
                if tool.name in candidate_tools:
                    translated_names.append(tool.name)
                translated_names += self.find_default_tools(capabilities, candidate_tools, translated_names)
                if not capabilities <= get_capabilities(translated_names, self.tool_table):
                    dropped_entries.append(tool_entry)
            else:
                name = translate_mcp_name(tool.name, self.cli)[0]
                if self.cli and re.fullmatch(_ALLOW_LIST_NAME_PATTERNS.get(self.cli, _ANY_NAME_PATTERN), name):
                    translated_names.append(name)
                else:
                    dropped_entries.append(tool_entry)
        if dropped_entries:
            self.notes.append(f"has no equivalent or narrower tool for {', '.join(dropped_entries)}")
        return _deduplicate(translated_names)

    def translate_pattern_entry(self, tool: ToolEntry, capabilities: frozenset[str]) -> str | None:
        """Return `tool` with its pattern in the CLI's syntax, or None if the CLI would not enforce the pattern."""
        # Claude Code checks a pattern only if the call needs the user's approval. Only the tools that can change files
        # or fetch URLs need approval.
        needs_approval = capabilities <= MUTATING_CAPABILITIES | {"fetch"}
        is_enforced = self.cli_features.enforces_patterns and (self.cli != "claude" or needs_approval)
        is_agent_list = self.cli_features.keeps_subagent_lists and capabilities == {"delegate"}
        if not is_enforced and not is_agent_list:
            return None
        if tool.name in self.usable_tools:
            return f"{tool.name}({tool.pattern})"
        if capabilities == {"shell"}:  # Only command patterns mean the same in every CLI.
            for name, tool_capabilities in self.usable_tools.items():
                if set(tool_capabilities) == capabilities:
                    return f"{name}({tool.pattern})"
        return None

    def find_default_tools(
        self, required_capabilities: frozenset[str], candidate_tools: ToolTable, selected_tools: Sequence[str]
    ) -> list[str]:
        """Return the first of `candidate_tools` for each of `required_capabilities` that `selected_tools` lack."""
        if self.cli in _CLIS_NEEDING_SYNONYMS:
            return [
                name
                for name, capabilities in candidate_tools.items()
                if not required_capabilities.isdisjoint(capabilities)
            ]
        missing_capabilities = set(required_capabilities)
        for name in selected_tools:
            missing_capabilities.difference_update(candidate_tools.get(name, ()))
        names = []
        for name, capabilities in candidate_tools.items():
            if not missing_capabilities.isdisjoint(capabilities):
                names.append(name)
                missing_capabilities.difference_update(capabilities)
        return names


def get_capabilities(tool_entries: Iterable[str], tool_table: ToolTable | None = None) -> frozenset[str]:
    """Return the union of the capabilities of `tool_entries`. `tool_table` supplies those of unregistered names."""
    capabilities: set[str] = set()
    for tool in map(parse_tool, tool_entries):
        if tool_table and tool.name in tool_table and not _is_in_registry(tool.name):
            capabilities.update(tool_table[tool.name])
        else:
            capabilities.update(tool.capabilities)
    return frozenset(capabilities)


def is_read_only_tool(tool_entry: str) -> bool:
    """Return whether `tool_entry` is safe to run without the user's approval.

    A tool that starts a sub-agent is not safe, because the sub-agent has its own permissions.
    """
    return parse_tool(tool_entry).capabilities <= _READ_ONLY_CAPABILITIES


def get_default_opencode_permission(tool_name: str) -> str | dict[str, str]:
    """Return OpenCode's permission rule for `tool_name` in an allow list.

    `allow` also skips the user's approval, so only read-only tools get it. Other tools get `ask`.
    """
    if tool_name == "read":  # By default OpenCode asks before it reads a `.env` file. `read: allow` would disable that.
        return {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}
    return "allow" if is_read_only_tool(tool_name) else "ask"


@lru_cache(maxsize=4096)
def _is_in_registry(name: str) -> bool:
    return f"tool:{name}" not in parse_tool(name).capabilities


@lru_cache(maxsize=4096)
def _is_denied(tool_entry: str, denied_names: tuple[str, ...]) -> bool:
    # VS Code's `execute/runTask` is in the tool set (group of tools) `execute`, so a denial of the set denies it.
    tool_set = tool_entry if _is_in_registry(tool_entry) else tool_entry.partition("/")[0]
    return any(forbids_entry(denial, tool_entry) or forbids_entry(denial, tool_set) for denial in denied_names)


def _deduplicate(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
