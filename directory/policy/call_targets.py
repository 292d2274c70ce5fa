"""Extracts a tool call's name and targets (the commands, paths, URLs or queries that it acts on).

The name and the targets are compared with a policy's tool entries, such as `Bash(git *)` or `Read(docs/**)`.
"""

import re
import shlex
from typing import Any, NamedTuple

from directory.transcripts.trace import Step

# The model APIs' built-in tools, mapped to the equivalent tools of the agent CLIs.
_CLI_NAMES_BY_API_TOOL = {
    "local_shell": "Bash",
    "container.exec": "Bash",
    "bash_code_execution": "Bash",
    "code_execution": "Bash",
    "code_interpreter": "Bash",
    "exec": "Bash",
    "write_bash": "Bash",
    "write_powershell": "Bash",
    "file_search": "Grep",
    "web_search_preview": "WebSearch",
}
_EDITOR_TOOLS = frozenset({"str_replace_based_edit_tool", "str_replace_editor", "text_editor_code_execution"})
_CLI_NAMES_BY_EDITOR_COMMAND = {"view": "Read", "str_replace": "Edit", "insert": "Edit", "undo_edit": "Edit"}
NAMES_THAT_DEPEND_ON_ARGUMENTS = _EDITOR_TOOLS | {"web_search"}

_SCRIPT_KEYS = ("command", "cmd", "commands", "script")
_DESCRIPTION_KEYS = ("description", "justification", "explanation")
_CODE_TOOLS = ("code_execution", "code_interpreter", "exec")
# The names of tools that control a shell that is already running. Their calls have no command argument.
_SHELL_SESSION_TOOL = re.compile(r"(?:read|stop|list|write)_\w+|\w+output|kill\w+", re.IGNORECASE)

_TARGET_KEYS = (
    *("file_path", "filePath", "absolute_path", "path", "notebook_path", "dir_path", "paths", "changes", "operation"),
    *("url", "urls", "subagent_type", "agent_type", "agent_name", "skill", "name", "query", "queries", "pattern"),
    "include",
)
_PATCHED_PATH = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)", re.MULTILINE)
_URL = re.compile(r"https?://[^\s\"'<>]*[^\s\"'<>.,;)]", re.IGNORECASE)


class ShellInput(NamedTuple):
    """The input of a shell tool call."""

    scripts: list[str]
    possible_scripts: list[str]
    """Text that may be run, such as keystrokes for a running process or the string literals of a program."""
    is_complete: bool
    """False if the call's command is missing or cannot be read."""


def get_equivalent_names(call: Step) -> tuple[str, ...]:
    """Return the names in `tools.registry` that are equivalent to the tool of `call`, the closest first."""
    tool_name = call.tool_name or ""
    arguments = call.arguments or {}
    if namespace := call.tool_namespace:
        if namespace.startswith("mcp__"):
            return f"{namespace.removesuffix('__')}__{tool_name}", tool_name
        return _CLI_NAMES_BY_API_TOOL.get(tool_name, tool_name), f"{namespace}.{tool_name}", namespace
    if tool_name in _EDITOR_TOOLS:
        return (_CLI_NAMES_BY_EDITOR_COMMAND.get(str(arguments.get("command")), "apply_patch"),)
    if tool_name == "web_search" and "url" in _flatten_action(arguments):
        return tool_name, "WebFetch"
    return (_CLI_NAMES_BY_API_TOOL.get(tool_name.removeprefix("functions."), tool_name.removeprefix("functions.")),)


def _flatten_action(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return `arguments`, with the keys of its nested `action` object, if it has one, merged in."""
    action = arguments.get("action")
    return arguments | action if isinstance(action, dict) else arguments


def get_targets(call: Step) -> list[str]:
    """Return the paths, URLs or queries that `call` acts on."""
    arguments = _flatten_action(call.arguments or {})
    if call.tool_name in ("apply_patch", "patch"):
        patch = "\n".join(text for text in (call.text, *arguments.values()) if isinstance(text, str))
        if paths := _PATCHED_PATH.findall(patch):
            return paths
    for key in _TARGET_KEYS:
        value = arguments.get(key)
        items = value if isinstance(value, list) else [value]
        # An item that describes a change to a file is an object, whose `path` is the target.
        candidates = [item.get("path") if isinstance(item, dict) else item for item in items]
        if targets := [candidate for candidate in candidates if isinstance(candidate, str)]:
            return targets
    # Gemini's web_fetch has only a `prompt` argument, which contains the URLs.
    return _URL.findall(str(arguments.get("prompt")))


def get_shell_input(call: Step) -> ShellInput:
    """Return the scripts of `call`, which is a call of a shell tool."""
    tool_name = call.tool_name or ""
    arguments = _flatten_action(call.arguments or {})
    script_arguments = {key: arguments[key] for key in _SCRIPT_KEYS if arguments.get(key) is not None}
    if not script_arguments:
        return _get_input_without_command(tool_name, arguments)
    scripts: list[str] = []
    possible_scripts: list[str] = []
    for key, value in script_arguments.items():
        if isinstance(value, str):
            extra_words = arguments.get("args")
            scripts.append(f"{value} {shlex.join(map(str, extra_words))}" if isinstance(extra_words, list) else value)
        elif not isinstance(value, list) or not all(isinstance(word, str | int) for word in value):
            return ShellInput(scripts, possible_scripts, False)
        elif key == "commands":
            scripts += map(str, value)
        else:
            scripts.append(shlex.join(map(str, value)))
            # A first item that contains a space is not a program name, so the list contains whole command lines.
            if value and " " in str(value[0]):
                possible_scripts += map(str, value)
    if "powershell" in tool_name.lower():
        scripts = [script.replace("\\", "/").replace("`", "\\") for script in scripts]
    return ShellInput(scripts, possible_scripts, True)


def _get_input_without_command(tool_name: str, arguments: dict[str, Any]) -> ShellInput:
    """Return the input of a shell tool call whose `arguments` have none of `_SCRIPT_KEYS`."""
    texts = [value for key, value in arguments.items() if isinstance(value, str) and key not in _DESCRIPTION_KEYS]
    if tool_name in _CODE_TOOLS and texts:
        from directory.policy.shell.inline_code import extract_scripts

        return ShellInput([], [script for text in texts for script in extract_scripts(text)], True)
    if _SHELL_SESSION_TOOL.fullmatch(tool_name):
        return ShellInput([], texts, True)
    if isinstance(arguments.get("input"), str):  # A custom (free-form) tool has a single string argument, `input`.
        return ShellInput([arguments["input"]], [], True)
    return ShellInput([], texts, arguments.get("restart") is True)
