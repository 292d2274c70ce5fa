"""Formatting user-supplied text for one-line messages."""

_MAX_QUOTED_LENGTH = 80


def escape_unprintable(text: str) -> str:
    """Escape line breaks and control characters in `text`, so that it is safe in a terminal and valid in XML."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def quote_for_message(text: str) -> str:
    """Return `text` escaped, truncated to 80 characters and in double quotes."""
    ellipsis = "…" if len(text) > _MAX_QUOTED_LENGTH else ""
    return f'"{escape_unprintable(text[:_MAX_QUOTED_LENGTH])}{ellipsis}"'


def format_name_list(names: list[str], max_count: int = 3) -> str:
    """Join the first `max_count` of `names` with commas, followed by the number of the remaining ones."""
    joined = ", ".join(names[:max_count])
    if len(names) > max_count:
        return f"{joined} and {len(names) - max_count:,} more"
    return joined


def abbreviate_hash(hex_digest: str) -> str:
    """Return the first 12 characters of a git object id or a digest, for display."""
    return hex_digest[:12]
