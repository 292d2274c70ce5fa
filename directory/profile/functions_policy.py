"""The `functions_policy` key: glob patterns for the iii functions that an agent may call.

iii is an external engine in which worker processes register functions, with ids such as `directory::agents::list`.
"""

from typing import Any

from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import ParseError
from directory.text.formatting import quote_for_message

FunctionsPolicy = dict[str, list[str]]
"""`allow`, `deny` or both. Without `allow`, every function that `deny` does not match is allowed."""


def read_functions_policy(entry: FrontmatterEntry) -> FunctionsPolicy:
    """Return the policy in `entry`, or raise `ParseError`, so that a mistyped policy is never ignored."""
    if not isinstance(entry.value, dict) or not entry.value:
        raise ParseError("bad-value", f"{entry.key} must be a map with allow, deny or both", entry.line)
    for key in entry.value:
        if key not in ("allow", "deny"):
            raise ParseError(
                "bad-value", f"{entry.key} takes only allow and deny, got {quote_for_message(key)}", entry.line
            )
    policy = {key: _read_patterns(entry, key) for key in ("allow", "deny") if key in entry.value}
    if policy.get("deny") == []:
        del policy["deny"]
    if not policy:
        raise ParseError("bad-value", f"{entry.key} is empty; set allow, or list a pattern under deny", entry.line)
    return policy


def _read_patterns(entry: FrontmatterEntry, list_key: str) -> list[str]:
    value = entry.value[list_key]
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        message = f'{entry.key}.{list_key} must be a list of function patterns, such as ["shell::*"], or []'
        raise ParseError("bad-value", message, entry.line)
    patterns = [pattern.strip() for item in items for pattern in _split_patterns(item)]
    for pattern in patterns:
        if len(pattern.split()) != 1:
            message = (
                f"{entry.key}.{list_key} has the entry {quote_for_message(pattern)}, which is blank or contains a space"
            )
            raise ParseError("bad-value", message, entry.line)
    return list(dict.fromkeys(patterns))


def _split_patterns(text: str) -> list[str]:
    """Split `a::*, b::*` at its commas, unless they may belong to a glob such as `a::{get,set}`."""
    if "{" in text or "[" in text:
        return [str(text)]
    return text.split(",")


def merge_functions_policies(parent: FunctionsPolicy | None, child: FunctionsPolicy) -> FunctionsPolicy:
    """Return the policy that results when `child` inherits from `parent`.

    The `allow` list of `child` replaces that of `parent`. The `deny` lists are concatenated, `parent` first.
    """
    parent = parent or {}
    merged = parent | child
    if "deny" in merged:
        merged["deny"] = list(dict.fromkeys((*parent.get("deny", ()), *child.get("deny", ()))))
    return dict(sorted(merged.items()))
