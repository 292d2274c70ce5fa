"""The agent CLIs' customization files that are neither agents nor skills. An import lists them as not imported."""

from typing import NamedTuple


class CustomizationKind(NamedTuple):
    """A kind of customization file. `patterns` are globs, relative to a project or a user's home directory."""

    name: str
    patterns: tuple[str, ...]
    settings_key: str | None = None
    """A regular expression for the key under which a file in `SETTINGS_FILES` can define items of this kind."""


SETTINGS_FILES = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
)
INSTRUCTION_FILE_NAMES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "copilot-instructions.md")

CUSTOMIZATION_KINDS = (
    CustomizationKind(
        "commands",
        (
            ".claude/commands",
            ".codex/prompts",
            ".cursor/commands",
            ".gemini/commands",
            ".github/prompts",
            ".opencode/command",
            ".opencode/commands",
            "commands/*.md",
        ),
    ),
    CustomizationKind(
        "hooks",
        (".claude/hooks", ".codex/hooks.json", ".cursor/hooks.json", ".github/hooks", "hooks/hooks.json"),
        settings_key="hooks",
    ),
    CustomizationKind(
        "MCP servers of the whole session",
        (".mcp.json", ".copilot/mcp-config.json", ".cursor/mcp.json", ".github/mcp.json", ".vscode/mcp.json"),
        settings_key="mcpServers|mcp_servers|mcp",
    ),
    CustomizationKind(
        "plugins and custom tools", (".opencode/plugin*", ".opencode/tool*", ".gemini/extensions", ".claude/plugins")
    ),
    CustomizationKind(
        "rules", (".claude/rules", ".codex/rules", ".cursor/rules", ".cursorrules", ".github/instructions")
    ),
    CustomizationKind("output styles", (".claude/output-styles",)),
    CustomizationKind(
        "instructions, which are imported by name",
        ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md"),
    ),
)
