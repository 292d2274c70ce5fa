"""Detection of the agent file formats that `directory import` recognizes but does not support."""

import re

SEARCH_PATTERNS = (
    ".roomodes",
    ".kilocodemodes",
    ".cursor/modes.json",
    ".*/agents",
    ".*/cli-agents",
    ".*/assistants",
    ".*/droids",
)
"""Glob patterns, relative to a project, for the agent files and directories of unsupported CLIs and editors."""

_FORMAT_BY_PATH = {
    r"(?:^|/)\.roomodes": "Roo Code's custom modes",
    r"(?:^|/)custom_modes\.(?:ya?ml|json)": "Roo Code's or Kilo Code's custom modes",
    r"(?:^|/)\.kilocodemodes": "Kilo Code's custom modes",
    r"\.kiro/agents/.*\.json": "Kiro's JSON agent format",
    r"amazonq/(?:cli-)?agents/.*\.json": "Amazon Q's JSON agent format",
    r"\.continue/(?:agents|assistants)/.*\.ya?ml": "Continue's YAML agent format",
    r"\.cursor/modes\.json": "Cursor's JSON custom modes",
    r"\.mdc": "Cursor's rule format",
}
_FORMAT_BY_CONTENT = {
    rb"\bcustomModes\b": "Roo Code's custom modes",
    rb'"(?:toolsSettings|toolAliases|allowedTools|useLegacyMcpJson)"\s*:': "Kiro's or Amazon Q's JSON agent format",
}


def identify_by_path(path: str) -> str | None:
    """Return the name of the unsupported format that `path`, with forward slashes, identifies."""
    for pattern, format_name in _FORMAT_BY_PATH.items():
        if re.search(rf"{pattern}\Z", path):
            return format_name
    return None


def identify_by_content(data: bytes) -> str | None:
    """Return the name of the unsupported format that a key in the JSON or YAML `data` identifies."""
    for pattern, format_name in _FORMAT_BY_CONTENT.items():
        if re.search(pattern, data):
            return format_name
    return None
