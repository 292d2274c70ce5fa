"""Recognize an unknown frontmatter key that looks like a restriction, by the words in its name."""

import re
from functools import lru_cache
from typing import Any, Literal

Polarity = Literal["denies", "allows"]
"""Whether the value of a restriction key is a deny list or an allow list."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _build_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A key that contains one of these words is a restriction.
_DENIAL_WORDS = _build_word_set("""
    deny denied denies denylist disallow disallowed forbid forbidden blocked blocklist blacklist banned prohibited
    restrict restricted restriction restrictions sandbox sandboxed readonly approval approvals
""")
_GRANT_WORDS = _build_word_set("allow allowed allowlist whitelist permitted permission permissions writable")
# A key that contains one of these words is a restriction only if it also contains one of `_TOOL_CALL_WORDS`.
_DENIAL_QUALIFIERS = _build_word_set("""
    ban block disable disabled exclude excluded no never without protected unsafe confirm limit limits
""")
_GRANT_QUALIFIERS = _build_word_set("""
    only can may enable enabled available approved access scope policy policies rules settings config regex filter
""")
_TOOL_CALL_WORDS = _build_word_set("""
    tool tools toolset toolsets command commands cmd shell bash terminal exec execute execution read write writes edit
    edits delete push path paths file files filesystem fs dir dirs directory directories folder folders network internet
    web domain domains url urls host hosts mcp subagents delegate delegation function functions
""")
# A key that contains one of these words and none of `_TOOL_CALL_WORDS` is about the text of a response or about a
# workflow, so it restricts no tool call.
_PROSE_WORDS = _build_word_set("""
    by word words phrase phrases term terms topic topics language languages model models status date reason
""")
_POLARITY_BY_KEY: dict[str, Polarity] = {"toolset": "allows", "toolsets": "allows", "network": "allows"}
# For each polarity, the values with which a key restricts nothing.
_UNRESTRICTED_VALUES = {
    "denies": ("none", "false", "no", "off", "", "[]", "{}"),
    "allows": ("true", "yes", "on", "all", "*", "['*']"),
}


@lru_cache(maxsize=1024)
def infer_restriction_polarity(key: str) -> Polarity | None:
    """Return whether the name `key` suggests a deny list or an allow list, or None if it suggests neither."""
    words = [word.lower() for word in _WORD.findall(key)]
    has_tool_call_word = not _TOOL_CALL_WORDS.isdisjoint(words)
    if not has_tool_call_word and not _PROSE_WORDS.isdisjoint(words):
        return None
    if not _DENIAL_WORDS.isdisjoint(words) or (has_tool_call_word and not _DENIAL_QUALIFIERS.isdisjoint(words)):
        return "denies"
    if not _GRANT_WORDS.isdisjoint(words) or (has_tool_call_word and not _GRANT_QUALIFIERS.isdisjoint(words)):
        return "allows"
    return _POLARITY_BY_KEY.get(key.lower())


def is_active_restriction(key: str, value: Any) -> bool:
    """Return whether `key` looks like a restriction and `value` enables it. `sandbox: false` returns False."""
    polarity = infer_restriction_polarity(key)
    if polarity is None or value is None:
        return False
    return str(value).lower() not in _UNRESTRICTED_VALUES[polarity]
