"""The registry of the agent CLIs' tool names, and the parser of a tool list's entries.

A capability is a vendor-neutral action, such as `shell` or `read`. Names are compared by capability, so denying `Bash`
also denies `run_shell_command`. A tool name keeps the spelling that it has in the profile.
"""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from directory.text.similarity import is_one_edit_apart

# For each CLI, its tool names and their capabilities. A capability's default tool is the first name that provides it.
TOOLS: dict[str, dict[str, tuple[str, ...]]] = {
    "claude": {
        "Read": ("read",),
        "Write": ("write",),
        "Edit": ("edit",),
        "MultiEdit": ("edit",),
        "NotebookEdit": ("edit",),
        "Bash": ("shell",),
        "PowerShell": ("shell",),
        "Monitor": ("shell",),
        "Grep": ("grep",),
        "Glob": ("glob",),
        "LS": ("list",),
        "WebFetch": ("fetch",),
        "WebSearch": ("web-search",),
        "Agent": ("delegate",),
        "Task": ("delegate",),
        "Workflow": ("delegate",),
        "TodoWrite": ("todo",),
        "Skill": ("skill",),
        "AskUserQuestion": ("ask",),
    },
    "gemini": {
        "read_file": ("read",),
        "read_many_files": ("read",),
        "write_file": ("write",),
        "replace": ("edit",),
        "run_shell_command": ("shell",),
        "grep_search": ("grep",),
        "search_file_content": ("grep",),
        "glob": ("glob",),
        "list_directory": ("list",),
        "web_fetch": ("fetch",),
        "google_web_search": ("web-search",),
        "invoke_agent": ("delegate",),
        "write_todos": ("todo",),
        "activate_skill": ("skill",),
        "ask_user": ("ask",),
    },
    "opencode": {
        "read": ("read",),
        "edit": ("edit", "write"),
        "bash": ("shell",),
        "grep": ("grep",),
        "glob": ("glob",),
        "list": ("list",),
        "webfetch": ("fetch",),
        "websearch": ("web-search",),
        "task": ("delegate",),
        "todowrite": ("todo",),
        "skill": ("skill",),
        "question": ("ask",),
    },
    "copilot": {
        "view": ("read",),
        "create": ("write",),
        "edit": ("edit", "write"),
        "apply_patch": ("edit", "write"),
        "bash": ("shell",),
        "read_bash": ("shell",),
        "stop_bash": ("shell",),
        "list_bash": ("shell",),
        "powershell": ("shell",),
        "grep": ("grep",),
        "rg": ("grep",),
        "glob": ("glob",),
        "web_fetch": ("fetch",),
        "web_search": ("web-search",),
        "task": ("delegate",),
        "update_todo": ("todo",),
        "skill": ("skill",),
        "ask_user": ("ask",),
    },
    # Copilot's agent files use different tool names from its CLI. VS Code uses these names too.
    "copilot-agent": {
        "read": ("read",),
        "view": ("read",),
        "read/readFile": ("read",),
        "edit": ("edit", "write"),
        "edit/editFiles": ("edit",),
        "editFiles": ("edit",),
        "edit/createFile": ("write",),
        "create": ("write",),
        "execute": ("shell",),
        "shell": ("shell",),
        "bash": ("shell",),
        "powershell": ("shell",),
        "runCommands": ("shell",),
        "runInTerminal": ("shell",),
        "execute/runInTerminal": ("shell",),
        "runCommands/runInTerminal": ("shell",),
        "search": ("grep", "glob"),
        "codebase": ("grep", "glob"),
        "search/codebase": ("grep", "glob"),
        "grep": ("grep",),
        "search/textSearch": ("grep",),
        "glob": ("glob",),
        "search/fileSearch": ("glob",),
        "search/listDirectory": ("list",),
        "web": ("fetch", "web-search"),
        "web/fetch": ("fetch",),
        "fetch": ("fetch",),
        "web_fetch": ("fetch",),
        "web_search": ("web-search",),
        "agent": ("delegate",),
        "runSubagent": ("delegate",),
        "agent/runSubagent": ("delegate",),
        "todo": ("todo",),
        "todos": ("todo",),
        "skill": ("skill",),
        "ask_user": ("ask",),
    },
    "codex": {
        "exec_command": ("shell",),
        "write_stdin": ("shell",),
        "shell_command": ("shell",),
        "shell": ("shell",),
        "apply_patch": ("edit", "write"),
        "view_image": ("read",),
        "web_search": ("web-search",),
        "spawn_agent": ("delegate",),
        "update_plan": ("todo",),
    },
    # Names that are recognized in input, but never emitted.
    "other": {
        # OpenCode
        "write": ("write",),
        "patch": ("edit", "write"),
        "subagent": ("delegate",),
        # Copilot and VS Code
        "custom-agent": ("delegate",),
        "NotebookRead": ("read",),
        "readFile": ("read",),
        "search/readFile": ("read",),
        "createFile": ("write",),
        "str_replace": ("edit",),
        "str_replace_editor": ("edit", "write"),
        "fileSearch": ("glob",),
        "textSearch": ("grep",),
        "listDirectory": ("list",),
        "run_in_terminal": ("shell",),
        # Kiro
        "fs_read": ("read",),
        "fs_write": ("edit", "write"),
        "execute_bash": ("shell",),
    },
}

# Tools that provide only a part of a capability. Denying the capability denies these tools, but allowing one of these
# tools does not grant the capability.
_PARTIAL_TOOLS = {
    "shell": """
        BashOutput KillShell KillBash read_powershell stop_powershell list_powershell runCommands-runInTerminal
        runTasks runTask createAndRunTask runTests runNotebooks runNotebookCell getTerminalOutput runCommand
        vscode/runCommand installExtension vscode/installExtension
    """,
    "edit": "editNotebook edit-editFiles replace_string_in_file",
    "write": "createDirectory create-createFile create_file new newWorkspace vscode/newWorkspace",
    "read": "getNotebookSummary readNotebookCellOutput search-readFile",
    "grep": "usages search-codebase search-textSearch",
    "glob": "findTestFiles search-codebase search-fileSearch",
    "fetch": "githubRepo githubTextSearch openSimpleBrowser vscode/openSimpleBrowser fetch_webpage browser",
    "ask": "askQuestions vscode/askQuestions",
}
_PARTIAL_NAMES = {capability: frozenset(names.lower().split()) for capability, names in _PARTIAL_TOOLS.items()}

_CAPABILITIES = {name: frozenset(capabilities) for table in TOOLS.values() for name, capabilities in table.items()}
_CAPABILITIES_BY_LOWERCASE_NAME = {name.lower(): capabilities for name, capabilities in _CAPABILITIES.items()}
_NAME_AND_PATTERN = re.compile(r"([^()]+)\((.*)\)", re.DOTALL)
_MCP_NAME_SEPARATOR = re.compile(r"(?=__)")
# An MCP tool's name in Claude Code, Copilot's agent files and Gemini CLI.
_MCP_FORMATS = ("mcp__{}__{}", "{}/{}", "mcp_{}_{}")
_MAX_SERVER_PREFIX_LENGTH = 128


class ToolEntry(NamedTuple):
    """An entry of a tool list. `Bash(git *)` has the name `Bash` and the pattern `git *`."""

    name: str
    pattern: str | None
    capabilities: frozenset[str]
    """A name that is not in the registry has only the capability `tool:<name>`."""
    covering_capabilities: frozenset[str]
    """`capabilities`, plus those of the MCP server or VS Code tool set (a named group of tools) that contains the tool.

    For example, `mcp__git` and `git/*` both match `mcp__git__push`.
    """

    @property
    def is_known(self) -> bool:
        """Whether `name` is in `TOOLS`, ignoring letter case."""
        return f"tool:{self.name}" not in self.capabilities

    def matches_name(self, other: "ToolEntry") -> bool:
        """Return whether this entry matches any capability of `other`, ignoring patterns."""
        if not self.capabilities.isdisjoint(other.covering_capabilities):
            return True
        return "*" in self.name and fnmatchcase(other.name, self.name)

    def overlaps_name(self, other: "ToolEntry") -> bool:
        """Return whether this entry matches `other` or `other` matches it, ignoring patterns."""
        return self.matches_name(other) or other.matches_name(self)

    def matches_target(self, target: str) -> bool:
        """Return whether the pattern, if there is one, matches `target`: a command, a URL or a path."""
        if not self.pattern:
            return True
        if "shell" in self.capabilities:
            return _match_command(self.pattern, target)
        if self.pattern.startswith("domain:"):
            return _match_domain(self.pattern.removeprefix("domain:"), target)
        return _match_path(self.pattern, target)

    def includes_pattern(self, other: "ToolEntry") -> bool:
        """Return whether this entry's pattern matches every target that the pattern of `other` matches."""
        if self.pattern == other.pattern:
            return True
        pattern = other.pattern or "*"
        if "shell" in self.capabilities:
            return self.matches_target(_normalize_command_pattern(pattern))
        return self.matches_target(pattern.replace("domain:", "https://", 1))


def _normalize_command_pattern(pattern: str) -> str:
    """Convert `git:*` to its equivalent, `git *`."""
    return re.sub(r":\*$", " *", pattern)


def _match_command(pattern: str, command: str) -> bool:
    glob = re.sub(r"[\[?]", r"[\g<0>]", _normalize_command_pattern(pattern))  # Only `*` is a wildcard.
    return fnmatchcase(command, glob) or f"{command} *" == glob  # `git *` also matches `git` without arguments.


def _match_domain(pattern: str, url: str) -> bool:
    try:
        hostname = urlsplit(url).hostname or ""
    except ValueError:
        return False
    return fnmatchcase(hostname, pattern.lower())


def _match_path(pattern: str, path_or_url: str) -> bool:
    path = posixpath.normpath(path_or_url)
    glob = re.sub(r"^(?:\./|~/|\*\*/)", "", pattern).replace("/**/", "/*")
    if fnmatchcase(path_or_url if "://" in path_or_url else path, glob):
        return True
    # `path_or_url` may come from the log of an agent's run, which does not record the project directory. Let a relative
    # pattern therefore match below any directory.
    return fnmatchcase(path, f"*/{glob.lstrip('/')}")


@lru_cache(maxsize=4096)
def parse_tool(tool_entry: str) -> ToolEntry:
    """Parse `tool_entry`, such as `Read` or `Bash(git *)`, and look up its capabilities."""
    name = tool_entry
    pattern = None
    match = _NAME_AND_PATTERN.fullmatch(tool_entry)
    if match:
        name = match[1].strip()
        if match[2].strip() not in ("*", ""):
            pattern = match[2].strip()
    if name.lower() in _CAPABILITIES_BY_LOWERCASE_NAME:
        capabilities = _CAPABILITIES.get(name, _CAPABILITIES_BY_LOWERCASE_NAME[name.lower()])
        return ToolEntry(name, pattern, capabilities, capabilities)
    capabilities = frozenset({f"tool:{name}"})
    return ToolEntry(name, pattern, capabilities, capabilities | _list_parent_capabilities(name))


def suggest_tool_name(tool_name: str) -> str | None:
    """Return the registered tool that `tool_name` differs from by one typo, unless `tool_name` is registered."""
    if "*" in tool_name or parse_tool(tool_name).is_known:
        return None
    return next((tool for tool in _CAPABILITIES if is_one_edit_apart(tool_name.lower(), tool.lower())), None)


def is_partial_tool(tool_name: str) -> bool:
    """Return whether `tool_name` is a vendor's tool that provides only a part of one of the registry's capabilities."""
    return any(tool_name.lower() in names for names in _PARTIAL_NAMES.values())


def _list_parent_capabilities(name: str) -> set[str]:
    """Return the capabilities of the tool set or MCP server that contains the unregistered tool `name`."""
    parent_capabilities = {capability for capability, names in _PARTIAL_NAMES.items() if name.lower() in names}
    if name.startswith("mcp__"):
        separators = _MCP_NAME_SEPARATOR.finditer(name, len("mcp__"), _MAX_SERVER_PREFIX_LENGTH)
        parent_capabilities |= {f"tool:{name[: separator.start()]}" for separator in separators}
        server, _, tool = name.removeprefix("mcp__").partition("__")
    elif "/" in name:
        server, _, tool = name.removeprefix("@").partition("/")
        if server in TOOLS["copilot-agent"] or server in ("runTasks", "runNotebooks"):  # A VS Code tool set.
            return parent_capabilities | parse_tool(server).covering_capabilities
        parent_capabilities |= {f"tool:{server}", f"tool:mcp__{server}"}
    else:
        return parent_capabilities
    for name_format in _MCP_FORMATS:
        parent_capabilities.add(f"tool:{name_format.format(server, tool or '*')}")
        parent_capabilities.add(f"tool:{name_format.format(server, '*')}")
    return parent_capabilities
