"""The maximum sizes of a file, its frontmatter, an inheritance chain and a prompt."""

from directory.profile.errors import ParseError

MAX_FILE_BYTES = 256 * 1024
MAX_FRONTMATTER_DEPTH = 32
MAX_FRONTMATTER_VALUES = 10_000
MAX_TOOLS = 1_000
MAX_PROMPT_BYTES = 4 * 1024 * 1024
MAX_ANCESTORS = 8
"""The maximum number of ancestors that a profile may have through `extends`."""
MAX_SECTION_NAMES = 200


class FrontmatterBudget:
    """Counts the values and characters of a frontmatter.

    A YAML alias counts as its expanded value, because otherwise a small file could exhaust the memory.
    """

    def __init__(self) -> None:
        self.value_count = 0
        self.character_count = 0

    def add_usage(self, character_count: int, value_count: int = 1) -> None:
        """Add `character_count` and `value_count` to the totals. Raise `ParseError` if either exceeds its limit."""
        self.value_count += value_count
        self.character_count += character_count
        if self.value_count > MAX_FRONTMATTER_VALUES:
            raise make_value_count_error()
        if self.character_count > MAX_FILE_BYTES:
            raise ParseError("over-limit", "the YAML is over the limit of 256 KiB of text after aliases")


def make_value_count_error(line: int | None = None) -> ParseError:
    """Return the error for more than `MAX_FRONTMATTER_VALUES` values, located at `line`."""
    message = f"the YAML is over the limit of {MAX_FRONTMATTER_VALUES:,} values after aliases"
    return ParseError("over-limit", message, line)


def make_depth_error(line: int | None = None) -> ParseError:
    """Return the error for nesting deeper than `MAX_FRONTMATTER_DEPTH`, located at `line`."""
    return ParseError("over-limit", f"the YAML is over the limit of {MAX_FRONTMATTER_DEPTH} levels", line)
