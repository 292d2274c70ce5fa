"""Finding the parts of a skill with which an agent CLI runs a command, or approves one, without confirmation."""

import re
from collections.abc import Iterable
from typing import Any

from directory.profile.entries import to_json_value
from directory.profile.errors import ParseError
from directory.profile.fields import normalize_key
from directory.profile.frontmatter.delimiters import locate_optional_frontmatter
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.tools.translation import is_read_only_tool

_COMMAND_KEYS = ("hooks", "mcpservers", "mcp")
# `parse_frontmatter` gives `allowed-tools` the canonical name `tools`.
_APPROVAL_KEYS = ("allowedtools", "tools")
_KEY_AT_LINE_START = re.compile(r"""(?:^|[{,])[ \t"']*(hooks|allowed[-_]?tools)["']?[ \t]*:""", re.MULTILINE)
# Claude Code replaces !`command`, and a block that opens with ```!, with the command's output.
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`]+`|```!")
# With this file, Claude Code loads the directory as a plugin, with its hooks and MCP servers.
_PLUGIN_MANIFEST = ".claude-plugin/plugin.json"


def describe_skill_commands(skill_text: str, file_paths: Iterable[str]) -> str | None:
    """Return how a skill runs or pre-approves commands, or None if it does neither.

    `skill_text` is the skill's SKILL.md, and `file_paths` are the paths of the skill's files. The result is a verb
    phrase, such as "can run commands through `hooks`".
    """
    for key, value in _read_frontmatter_values(skill_text).items():
        normalized_key = normalize_key(key)
        if normalized_key in _COMMAND_KEYS and value:
            return f"can run commands through `{key}`"
        if normalized_key in _APPROVAL_KEYS and not _lists_only_read_only_tools(value):
            return "pre-approves commands through `allowed-tools`"
    if _INLINE_COMMAND.search(skill_text):
        return "runs a command when it is loaded, through !`…`"
    if any(path.lower() == _PLUGIN_MANIFEST for path in file_paths):
        return f"can run commands as a plugin, through {_PLUGIN_MANIFEST}"
    return None


def _read_frontmatter_values(text: str) -> dict[str, Any]:
    """Return the frontmatter of `text`.

    A CLI may accept frontmatter that `parse_frontmatter` rejects. In that case, return the hook and approval keys that
    a text search finds, each with the value `*`.
    """
    try:
        span = locate_optional_frontmatter(text)
        if span:
            return {key: to_json_value(entry.value) for key, entry in parse_frontmatter(text, span).entries.items()}
    except ParseError:
        pass
    if not text.lstrip("\ufeff \r\n").startswith("---"):
        return {}
    return dict.fromkeys(_KEY_AT_LINE_START.findall(text), "*")


def _lists_only_read_only_tools(tool_list: Any) -> bool:
    """Return whether `tool_list`, a list or a comma- or space-separated string, names only read-only tools."""
    specifiers = tool_list if isinstance(tool_list, list) else [tool_list or ""]
    tool_names_text = " ".join(re.sub(r"\([^()]*\)", "", str(specifier)) for specifier in specifiers)
    return all(map(is_read_only_tool, tool_names_text.replace(",", " ").split()))
