"""Diffs and three-way merges of texts, with a bounded running time for any input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

_CONTEXT_LINES = 3
_MAX_COMPARISONS = 4_000_000
"""The maximum `len(old) * len(new)` that is passed to difflib, which takes quadratic time or worse.

Above it, everything between the common prefix and the common suffix is reported as one replacement.
"""


class Change(NamedTuple):
    """Replaces `old[start:end]` with `items`."""

    start: int
    end: int
    items: list[str]


class ConflictRegion(NamedTuple):
    """A range of lines that `local` and `remote` changed differently.

    `start` is the index of its first line in the base text, and `context` is the last non-blank line before that.
    """

    start: int
    context: str
    base: list[str]
    local: list[str]
    remote: list[str]


@dataclass
class _ChangeGroup:
    """The local and remote changes to `base[start:end]`."""

    start: int
    end: int
    local: list[Change] = field(default_factory=list)
    remote: list[Change] = field(default_factory=list)


def get_common_prefix_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the number of leading items that `first` and `second` have in common."""
    for index, (first_item, second_item) in enumerate(zip(first, second, strict=False)):
        if first_item != second_item:
            return index
    return min(len(first), len(second))


def format_diff(before: str, after: str, old_name: str = "saved", new_name: str = "draft") -> str:
    """Return a unified diff from `before` to `after`, or "" if they have the same lines."""
    old_lines = before.splitlines()
    new_lines = after.splitlines()
    if old_lines == new_lines:
        return ""
    prefix_length = max(get_common_prefix_length(old_lines, new_lines) - _CONTEXT_LINES, 0)
    old_lines = old_lines[prefix_length:]
    new_lines = new_lines[prefix_length:]
    suffix_length = max(get_common_prefix_length(old_lines[::-1], new_lines[::-1]) - _CONTEXT_LINES, 0)
    old_lines = old_lines[: len(old_lines) - suffix_length]
    new_lines = new_lines[: len(new_lines) - suffix_length]
    if len(old_lines) * len(new_lines) > _MAX_COMPARISONS:
        diff_lines = [f"@@ -1,{len(old_lines)} +1,{len(new_lines)} @@"]
        diff_lines += [f"-{line}" for line in old_lines]
        diff_lines += [f"+{line}" for line in new_lines]
    else:
        diff_lines = list(unified_diff(old_lines, new_lines, lineterm="", n=_CONTEXT_LINES))[2:]
    diff_lines = [_shift_hunk_header(line, prefix_length) if line.startswith("@@") else line for line in diff_lines]
    return "\n".join([f"--- {old_name}", f"+++ {new_name}", *diff_lines, ""])


def _shift_hunk_header(hunk_header: str, line_count: int) -> str:
    """Add `line_count` to both start lines in a `hunk_header` such as `@@ -1,3 +1,4 @@`."""
    ranges = []
    for line_range in hunk_header.split()[1:3]:
        sign = line_range[0]
        start, comma, length = line_range[1:].partition(",")
        ranges.append(f"{sign}{int(start) + line_count}{comma}{length}")
    return f"@@ {' '.join(ranges)} @@"


def list_changes(old: list[str], new: list[str]) -> list[Change]:
    """Return the changes that turn `old` into `new`, in order. Above `_MAX_COMPARISONS`, return a single change."""
    prefix_length = get_common_prefix_length(old, new)
    suffix_length = get_common_prefix_length(old[prefix_length:][::-1], new[prefix_length:][::-1])
    old = old[prefix_length : len(old) - suffix_length]
    new = new[prefix_length : len(new) - suffix_length]
    if len(old) * len(new) > _MAX_COMPARISONS:
        return [Change(prefix_length, prefix_length + len(old), new)]
    changes = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        items = new[new_start:new_end]
        if tag == "replace" and end - start == len(items):
            changes += [Change(index, index + 1, [item]) for index, item in enumerate(items, prefix_length + start)]
        elif tag != "equal":
            changes.append(Change(prefix_length + start, prefix_length + end, items))
    return changes


def apply_changes(old: list[str], changes: Sequence[Change], start: int = 0, end: int | None = None) -> list[str]:
    """Return `old[start:end]` with `changes` applied."""
    items = []
    for change in changes:
        items += old[start : change.start] + change.items
        start = change.end
    return items + old[start:end]


def merge_lines(base: list[str], local: list[str], remote: list[str]) -> Iterator[list[str] | ConflictRegion]:
    """Merge `local` and `remote` against `base`.

    Yield lists of merged lines, and a `ConflictRegion` wherever the two sides changed the same lines differently.
    """
    offset = 0
    context_line = ""
    for group in _group_changes(list_changes(base, local), list_changes(base, remote)):
        unchanged_lines = base[offset : group.start]
        yield unchanged_lines
        context_line = _get_last_non_blank(unchanged_lines, context_line)
        base_lines = base[group.start : group.end]
        local_lines = apply_changes(base, group.local, group.start, group.end)
        remote_lines = apply_changes(base, group.remote, group.start, group.end)
        if group.local and group.remote and local_lines != remote_lines:
            yield ConflictRegion(group.start, context_line, base_lines, local_lines, remote_lines)
        else:
            yield local_lines if group.local else remote_lines
        context_line = _get_last_non_blank(base_lines, context_line)
        offset = group.end
    yield base[offset:]


def _get_last_non_blank(lines: list[str], default: str) -> str:
    return next(filter(str.strip, reversed(lines)), default)


def _group_changes(local_changes: list[Change], remote_changes: list[Change]) -> list[_ChangeGroup]:
    """Group the changes in `local_changes` and `remote_changes` that share a line, or that insert at the same index."""
    changes = [(change, True) for change in local_changes] + [(change, False) for change in remote_changes]
    changes.sort(key=lambda pair: (pair[0].start, pair[0].end))
    groups: list[_ChangeGroup] = []
    for change, is_local in changes:
        if not groups or not _is_in_group(change, groups[-1]):
            groups.append(_ChangeGroup(change.start, change.end))
        group = groups[-1]
        group.end = max(group.end, change.end)
        if is_local:
            group.local.append(change)
        else:
            group.remote.append(change)
    return groups


def _is_in_group(change: Change, group: _ChangeGroup) -> bool:
    return change.start < group.end or (change.start == group.start and change.end == group.end)
