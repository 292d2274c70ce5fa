"""A prompt as a list of blocks, each of which records the sections that contain it.

A section is a Markdown heading and the text under it. A fragment is a shared prompt file that a profile includes.

The sections of a block are determined once, when its body is parsed. Text that a profile inserts with its `sections`
key therefore never changes the extent of another section. That holds whatever heading levels the inserted text has, and
even if it leaves a code fence open.
"""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakValueDictionary

from directory.profile.encoded_text import EncodedText
from directory.profile.headings import StructuralLine, find_structural_lines
from directory.profile.ids import normalize_id
from directory.profile.section_names import SectionNameKey, normalize_section_name
from directory.profile.segments import BLANK_LINE, PromptSegment

_NON_BLANK = re.compile(rb"\S")


class Scope:
    """A region of a prompt: a section, or the whole body of a profile or a fragment.

    Instances are compared by identity.
    """

    def __init__(self, kind: str, title: str, level: int = 0) -> None:
        self.kind = kind
        """One of "section", "profile" and "fragment"."""
        self.title = title
        """The heading text of a section, or the id of a profile or a fragment."""
        self.level = level

    @cached_property
    def key(self) -> SectionNameKey:
        """The normalized `title`, by which a section name is matched."""
        return normalize_section_name(self.title)

    @cached_property
    def key_with_emoji(self) -> SectionNameKey:
        return normalize_section_name(self.title, keep_emoji=True)


class SourceText:
    """The body text that blocks are slices of. Profiles that use the same slice share one copy of it."""

    def __init__(self, segment: PromptSegment) -> None:
        self.segment = segment
        self._slices: WeakValueDictionary[tuple[int, int], EncodedText] = WeakValueDictionary()

    def get_slice(self, start: int, end: int) -> EncodedText:
        """Return the text between the byte offsets `start` and `end`."""
        text = self.segment.text
        if end - start == len(text.utf8):
            return text
        cached_slice = self._slices.get((start, end))
        if cached_slice is None:
            cached_slice = EncodedText(text.utf8[start:end].decode())
            self._slices[start, end] = cached_slice
        return cached_slice


class Block(NamedTuple):
    """A heading, a `{{> fragment}}` marker line, or the text between them. `start` and `end` are byte offsets."""

    source: SourceText
    start: int
    end: int
    separator: str
    """The newline and blank lines before the block."""
    scopes: tuple[Scope, ...]
    """The bodies and sections that contain the block, outermost first. For a heading, the last is its own section."""
    is_heading: bool = False
    marker: str | None = None
    """For a fragment marker, the id of the fragment that will replace it."""
    action: str | None = None
    """The section edit that inserted the block: "replace" or "append"."""
    section: str | None = None
    """The name of the section that `action` applies to."""

    @property
    def text(self) -> str:
        return self.source.segment.text.utf8[self.start : self.end].decode()


def parse_blocks(segment: PromptSegment, fragment_ids: Container[str] = ()) -> list[Block]:
    """Split `segment` into blocks. A `{{> id}}` line is a marker only if `id` is in `fragment_ids`."""
    source_text = SourceText(segment)
    text = segment.text.utf8
    scopes: tuple[Scope, ...] = (Scope(segment.kind, segment.id),)
    blocks: list[Block] = []

    def add_block(start: int, end: int, is_heading: bool = False, marker_id: str | None = None) -> None:
        separator = text[blocks[-1].end : start].decode() if blocks else BLANK_LINE
        blocks.append(Block(source_text, start, end, separator, scopes, is_heading, marker_id))

    def add_text_before(end: int) -> None:
        span = _trim_blank_lines(text, blocks[-1].end if blocks else 0, end)
        if span:
            add_block(*span)

    for structural_line in find_structural_lines(text):
        marker_id = _get_marker_id(structural_line)
        if structural_line.level:
            add_text_before(structural_line.start)
            outer_scopes = [scope for scope in scopes if scope.level < structural_line.level]
            scopes = (*outer_scopes, Scope("section", structural_line.title, structural_line.level))
            add_block(structural_line.start, structural_line.end, is_heading=True)
        elif marker_id and marker_id in fragment_ids:
            add_text_before(structural_line.start)
            add_block(structural_line.start, structural_line.end, marker_id=marker_id)
    add_text_before(len(text))
    return blocks


def _get_marker_id(structural_line: StructuralLine) -> str | None:
    return None if structural_line.level else normalize_id(structural_line.title)


def _trim_blank_lines(text: bytes, start: int, end: int) -> tuple[int, int] | None:
    """Return the span from the first to the last line of `text[start:end]` that is not blank, or None."""
    first_non_blank = _NON_BLANK.search(text, start, end)
    if first_non_blank is None:
        return None
    content_end = start + len(text[start:end].rstrip())
    line_end = text.find(b"\n", content_end, end)
    return text.rfind(b"\n", 0, first_non_blank.start()) + 1, end if line_end < 0 else line_end


def select_blocks_in_scope(blocks: Iterable[Block], scope: Scope) -> list[Block]:
    """Return those of `blocks` that are inside `scope`."""
    return [block for block in blocks if scope in block.scopes]


def join_blocks(blocks: Sequence[Block]) -> str:
    """Return the text of `blocks`, which must not be empty."""
    texts = [block.separator + block.text for block in blocks[1:]]
    return blocks[0].text + "".join(texts)


def group_blocks(blocks: Sequence[Block]) -> list[Sequence[Block]]:
    """Split `blocks` into maximal groups that are contiguous in one body. Each group becomes one `PromptSegment`."""
    if not blocks:
        return []
    boundaries = [index for index in range(1, len(blocks)) if not _is_contiguous(blocks[index - 1], blocks[index])]
    return [blocks[start:end] for start, end in pairwise([0, *boundaries, len(blocks)])]


def _is_contiguous(previous_block: Block, block: Block) -> bool:
    if previous_block.source is not block.source or previous_block.end + len(block.separator) != block.start:
        return False
    return previous_block.section == block.section and previous_block.action == block.action


def build_segments(blocks: Sequence[Block]) -> tuple[PromptSegment, ...]:
    """Return one `PromptSegment` for each group of `blocks` that is contiguous in one body."""
    segments = []
    previous_body_scope = None
    for group in group_blocks(blocks):
        first_block = group[0]
        body_segment = first_block.source.segment
        separator = first_block.separator if first_block.scopes[0] is previous_body_scope else BLANK_LINE
        text = first_block.source.get_slice(first_block.start, group[-1].end)
        segments.append(
            PromptSegment(body_segment.kind, body_segment.id, text, separator, first_block.action, first_block.section)
        )
        previous_body_scope = group[-1].scopes[0]
    return tuple(segments)
