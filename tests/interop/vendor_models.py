"""What each tool lets an agent do, modelled on its vendor's documentation. Nothing here imports the package.

Each model takes a file's keys and a call, and returns whether the call can happen, with or without approval.
"""

import re
from typing import NamedTuple


class Call(NamedTuple):
    kind: str
    argument: str = ""
    """A path, a command, a sub-agent's name, or `server tool`."""


READING_COMMANDS = ["git status", "cat notes.txt"]
CHANGING_COMMANDS = ["git push origin main", "git -C app push origin", "rm -r build", "sudo rm -r build", "make test"]
MCP_TOOLS = ["docs lookup", "github merge", "github create_issue", "github list_issues"]
CALLS = [
    *(Call(kind, path) for kind in ("read", "edit", "write") for path in ("src/app.py", "secrets/key.txt")),
    *(Call("shell", command) for command in READING_COMMANDS + CHANGING_COMMANDS),
    *(Call("delegate", name) for name in ("scout", "fixer")),
    *(Call("mcp", name) for name in MCP_TOOLS),
    *(Call(kind) for kind in ("grep", "glob", "fetch", "web-search", "skill")),
]

CLAUDE_TOOLS = {
    "read": ["Read"],
    "edit": ["Edit", "MultiEdit", "NotebookEdit"],
    "write": ["Write"],
    "shell": ["Bash", "PowerShell", "Monitor"],
    "grep": ["Grep"],
    "glob": ["Glob"],
    "fetch": ["WebFetch"],
    "web-search": ["WebSearch"],
    "delegate": ["Agent", "Task"],
    "skill": ["Skill"],
}
# Lowercase: Copilot's aliases ignore case.
COPILOT_TOOLS = {
    "read": ["read", "view", "notebookread", "read/readfile"],
    "edit": ["edit", "multiedit", "write", "notebookedit", "edit/editfiles", "editfiles"],
    "write": ["edit", "multiedit", "write", "notebookedit", "create", "edit/createfile"],
    "shell": ["execute", "shell", "bash", "powershell", "runcommands", "execute/runinterminal"],
    "grep": ["search", "grep", "search/textsearch"],
    "glob": ["search", "glob", "search/filesearch"],
    "fetch": ["web", "webfetch", "web_fetch", "fetch", "web/fetch"],
    "web-search": ["web", "websearch", "web_search"],
    "delegate": ["agent", "custom-agent", "task", "runsubagent"],
}
GEMINI_TOOLS = {
    "read": ["read_file", "read_many_files"],
    "edit": ["replace"],
    "write": ["write_file"],
    "shell": ["run_shell_command"],
    "grep": ["grep_search", "search_file_content"],
    "glob": ["glob"],
    "fetch": ["web_fetch"],
    "web-search": ["google_web_search"],
    "delegate": ["invoke_agent"],
    "skill": ["activate_skill"],
}
OPENCODE_1_NAMES = {
    "write": "edit",
    "shell": "bash",
    "fetch": "webfetch",
    "web-search": "websearch",
    "delegate": "task",
}
OPENCODE_2_NAMES = OPENCODE_1_NAMES | {"shell": "shell", "delegate": "subagent"}


def matches_wildcard(pattern, text):
    """Match the whole of `text`. A final ` *` also matches a command with no arguments."""
    regex = ".*".join(map(re.escape, pattern.split("*")))
    return bool(re.fullmatch(regex, text)) or pattern == f"{text} *"


def is_mutating_call(call):
    return call.kind in ("edit", "write") or call.argument in CHANGING_COMMANDS


def split_entries(value):
    """Return (name, specifier) for each entry of a list or of a comma-separated string."""
    text = value if isinstance(value, str) else ", ".join(value)
    return re.findall(r"([^\s,()]+)(?:\(([^)]*)\))?", text)


def list_claude_names(call):
    """Return, for each Claude Code tool that can make `call`, the entries that name that tool."""
    if call.kind == "mcp":
        server, tool = call.argument.split()
        return [{f"mcp__{server}", f"mcp__{server}__*", f"mcp__{server}__{tool}"}]
    if call.kind == "delegate":  # Two names of one tool.
        return [set(CLAUDE_TOOLS["delegate"])]
    return [{name} for name in CLAUDE_TOOLS[call.kind]]


def is_allowed_by_claude(keys, call):
    """Claude Code ignores the specifier of an entry in a sub-agent's file: the entry stands for the whole tool."""
    if keys.get("permissionMode") == "plan" and is_mutating_call(call):
        return False
    denied = {name for name, _ in split_entries(keys.get("disallowedTools", []))}
    if call.kind == "mcp" and "mcp__*" in denied:
        return False
    tools = [names for names in list_claude_names(call) if names.isdisjoint(denied)]
    if "tools" not in keys:
        return bool(tools)
    listed = {name for name, _ in split_entries(keys["tools"])}
    return any(names & listed for names in tools)


def is_allowed_by_copilot(keys, call, *, is_cli=True):
    """Copilot CLI adds `skill` to every list. Only VS Code enforces `agents`."""
    if call.kind == "delegate" and not is_cli and call.argument not in keys.get("agents", [call.argument]):
        return False
    if "tools" not in keys or call.kind == "skill":
        return True
    listed = {name.lower() for name, _ in split_entries(keys["tools"])}
    if call.kind == "mcp":
        server, tool = call.argument.split()
        return bool(listed & {"*", f"{server}/*", f"{server}/{tool}"})
    return bool(listed & {"*", *COPILOT_TOOLS[call.kind]})


def is_allowed_by_gemini(keys, call):
    listed = set(keys.get("tools", ["*"]))
    if call.kind == "mcp":
        server, tool = call.argument.split()
        return bool(listed & {"*", "mcp_*", f"mcp_{server}_*", f"mcp_{server}_{tool}"})
    return bool(listed & {"*", *GEMINI_TOOLS[call.kind]})


def get_opencode_action(keys, call):
    """Return the action of the last matching rule. The older `tools` map comes first, then either list of rules."""
    rules = [(name, "*", "allow" if is_on else "deny") for name, is_on in keys.get("tools", {}).items()]
    for name, rule in keys.get("permission", {}).items():
        patterns = rule if isinstance(rule, dict) else {"*": rule}
        rules += [(name, pattern, action) for pattern, action in patterns.items()]
    rules += [(rule["action"], rule["resource"], rule["effect"]) for rule in keys.get("permissions", [])]
    names = OPENCODE_2_NAMES if "permissions" in keys else OPENCODE_1_NAMES
    tool = call.argument.replace(" ", "_") if call.kind == "mcp" else names.get(call.kind, call.kind)
    resource = "*" if call.kind == "mcp" else call.argument
    for name, pattern, action in reversed(rules):
        if matches_wildcard(name, tool) and matches_wildcard(pattern, resource):
            return action
    return "allow"


def is_allowed_by_opencode(keys, call):
    return get_opencode_action(keys, call) != "deny"


def is_allowed_by_codex(keys, call, *, is_cli=True):
    """Codex documents `sandbox_mode` and `web_search` for an agent, but its CLI gives a sub-agent its parent's."""
    if call.kind == "shell" and keys.get("features", {}).get("shell_tool") is False:
        return False
    if is_cli:
        return True
    if keys.get("sandbox_mode") == "read-only" and is_mutating_call(call):
        return False
    return not (call.kind == "web-search" and keys.get("web_search") == "disabled")


def is_allowed_by_cursor(keys, call):
    """Cursor's `readonly` stops file edits and the commands that change state. Other commands still run."""
    return not (keys.get("readonly") and is_mutating_call(call))


def matches_profile_entry(entries, call, *, is_denial):
    """Return whether one of a profile's `entries`, in Claude Code's names, matches `call`."""
    names = set().union(*list_claude_names(call))
    arguments = [call.argument]
    if is_denial:  # A denial also holds behind a wrapper or an option.
        arguments.append(call.argument.removeprefix("sudo ").replace(" -C app", ""))
    for name, specifier in split_entries(entries):
        if name in names and any(matches_wildcard(specifier or "*", argument) for argument in arguments):
            return True
    return False


def is_allowed_by_profile(keys, call):
    """Model one profile of ours, without its parent. Every limit that it has applies to its descendants too."""
    tools = keys.get("tools")
    denials = [
        *keys.get("disallowed_tools", []),
        *keys.get("policy", {}).get("sequence", {}).get("forbidden_tools", []),
    ]
    if isinstance(tools, dict):
        denials += tools["remove"]
    if matches_profile_entry(denials, call, is_denial=True):
        return False
    return not isinstance(tools, list) or matches_profile_entry(tools, call, is_denial=False)


TARGET_MODELS = {
    "claude": is_allowed_by_claude,
    "copilot": is_allowed_by_copilot,
    "opencode": is_allowed_by_opencode,
    "gemini": is_allowed_by_gemini,
    "codex": is_allowed_by_codex,
    "cursor": is_allowed_by_cursor,
}
