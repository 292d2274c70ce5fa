"""The files in a working directory that an agent CLI, or a program that it starts, loads automatically."""

import unicodedata
from fnmatch import fnmatchcase

# Every agent CLI stores its settings, hooks and plugins under names that start with a dot, as do git and dotenv. These
# are the only such names that are known to be safe.
_INERT_HIDDEN_NAMES = frozenset({".gitignore", ".gitkeep", ".dockerignore", ".editorconfig"})
_AUTOLOADED_PATTERNS = (
    "agent.md",
    "agents.md",
    "agents.*.md",
    "claude.md",
    "claude.*.md",
    "gemini.md",
    "context.md",
    "skill.md",
    "copilot-instructions.md",
    "*.instructions.md",
    "opencode.json",
    "opencode.jsonc",
    "bunfig.toml",  # OpenCode runs on Bun, which executes the scripts in this file's `preload` key.
)


def is_autoloaded_name(name: str) -> bool:
    """Return True if a file or directory called `name` may be read as configuration or as instructions."""
    normalized_name = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
    if normalized_name.startswith("."):
        return normalized_name not in _INERT_HIDDEN_NAMES
    # A `HEAD` file can make its directory a bare git repository, whose `config` can name commands to run.
    if name == "HEAD":
        return True
    return any(fnmatchcase(normalized_name, pattern) for pattern in _AUTOLOADED_PATTERNS)
