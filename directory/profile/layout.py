"""The layout of a resolved prompt: its blocks, and the locks that keep descendants from editing its sections.

A `Block` is a heading or a span of text. A section is a heading and the text under it. A `Scope` is a section, or the
whole body of a profile or of an included prompt file (a fragment).
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from directory.profile.blocks import Block, Scope, parse_blocks
from directory.profile.section_index import SectionIndex
from directory.profile.segments import PromptSegment


class SectionLock(NamedTuple):
    """A section that the profile `profile_id` locks under `name`."""

    profile_id: str
    name: str
    scope: Scope
    text: str
    """The section with its heading, before variables are substituted."""
    variables: frozenset[str]
    """The name in each `{{placeholder}}` of `text`."""


class Layout:
    """The blocks of a prompt, and the locks that apply to the profiles which inherit it. It is never mutated."""

    def __init__(self, blocks: Iterable[Block] = (), locks: Iterable[SectionLock] = ()) -> None:
        self.blocks = tuple(blocks)
        self.locks = tuple(locks)

    def with_segments(self, segments: Iterable[PromptSegment]) -> "Layout":
        """Return this layout, followed by the blocks of `segments`. Each segment must be the whole body of a file."""
        added_blocks = [block for segment in segments for block in parse_blocks(segment)]
        return Layout((*self.blocks, *added_blocks), self.locks) if added_blocks else self

    @cached_property
    def index(self) -> SectionIndex:
        return SectionIndex(self.blocks)

    @cached_property
    def fragment_paths(self) -> dict[str, tuple[Scope, ...]]:
        """Maps the id of each included fragment to its enclosing scopes, outermost first, and then its own scope."""
        return find_fragment_paths(self.blocks)

    @cached_property
    def _locks_by_scope(self) -> dict[Scope, SectionLock]:
        return {lock.scope: lock for lock in reversed(self.locks)}

    @cached_property
    def _locks_by_outer_scope(self) -> dict[Scope, SectionLock]:
        """Each scope that is or contains a locked section, mapped to the lock on that section."""
        locks_by_scope: dict[Scope, SectionLock] = {}
        for heading in self.index.headings:
            lock = self._locks_by_scope.get(heading.scopes[-1])
            if lock:
                locks_by_scope |= dict.fromkeys(heading.scopes, lock)
        return locks_by_scope

    def find_enclosing_lock(self, scopes: Iterable[Scope]) -> SectionLock | None:
        """Return the lock on one of `scopes`, or None."""
        for scope in scopes:
            if scope in self._locks_by_scope:
                return self._locks_by_scope[scope]
        return None

    def find_lock(self, scopes: tuple[Scope, ...]) -> SectionLock | None:
        """Return a lock on the last of `scopes`, or on a section around or inside it."""
        return self.find_enclosing_lock(scopes) or self._locks_by_outer_scope.get(scopes[-1])


def find_fragment_paths(blocks: Iterable[Block]) -> dict[str, tuple[Scope, ...]]:
    """Map the id of each fragment in `blocks` to the scopes around its first occurrence, and its own scope."""
    scopes_by_fragment_id: dict[str, tuple[Scope, ...]] = {}
    for block in blocks:
        for index, scope in enumerate(block.scopes):
            if scope.kind == "fragment" and scope.title not in scopes_by_fragment_id:
                scopes_by_fragment_id[scope.title] = block.scopes[: index + 1]
    return scopes_by_fragment_id
