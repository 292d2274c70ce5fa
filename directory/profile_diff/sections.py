"""Comparing two prompts section by section.

A prompt is normally compared by segment (the text that one profile or included prompt file contributes). This module is
used when a profile's `sections` key or a `{{> name}}` line may have split a file's body into several segments.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from directory.profile.headings import find_structural_lines
from directory.profile.section_names import format_title
from directory.profile.segments import PromptSegment
from directory.text.diff import list_changes
from directory.text.formatting import format_name_list, quote_for_message


class SectionChange(NamedTuple):
    """A sequence of adjacent changed sections. `before` and `after` are their old and new texts."""

    first_section_name: str
    summary: str
    before: list[str]
    after: list[str]


class _SectionText(NamedTuple):
    """The text from one heading of a segment to the next, at any level."""

    text: str
    name: str
    """A phrase such as `section "Testing"` or, for text above the first heading, `profile engineer`."""
    origin_suffix: str
    """A suffix for `name`, such as ` (from profile engineer)`, or an empty string."""


def compare_sections(
    old_segments: Sequence[PromptSegment], new_segments: Sequence[PromptSegment]
) -> Iterator[SectionChange]:
    """Yield the changes from `old_segments` to `new_segments`."""
    old_sections = _split_at_headings(old_segments)
    new_sections = _split_at_headings(new_segments)
    index_shift = 0
    for change in list_changes([section.text for section in old_sections], [section.text for section in new_sections]):
        replaced_sections = old_sections[change.start : change.end]
        inserted_sections = new_sections[change.start + index_shift : change.start + index_shift + len(change.items)]
        index_shift += len(inserted_sections) - len(replaced_sections)
        first_section_name = (inserted_sections or replaced_sections)[0].name
        yield SectionChange(
            first_section_name,
            _summarize_change(replaced_sections, inserted_sections),
            [section.text for section in replaced_sections],
            change.items,
        )


def _summarize_change(replaced_sections: list[_SectionText], inserted_sections: list[_SectionText]) -> str:
    old_names = dict.fromkeys(section.name for section in replaced_sections)
    new_origins = {section.name: section.origin_suffix for section in inserted_sections}
    changed_names = [name + origin for name, origin in new_origins.items() if name in old_names]
    added_names = [name + origin for name, origin in new_origins.items() if name not in old_names]
    removed_names = [name for name in old_names if name not in new_origins]
    clauses = []
    if changed_names:
        clauses.append(f"the text of {format_name_list(changed_names)} changed")
    if added_names:
        clauses.append(f"the prompt gains {format_name_list(added_names)}")
    if removed_names:
        clauses.append(f"the prompt loses {format_name_list(removed_names)}")
    return "; ".join(clauses)


def _split_at_headings(segments: Sequence[PromptSegment]) -> list[_SectionText]:
    sections = []
    for segment in segments:
        text = segment.text.utf8
        body_name = f"{segment.kind} {segment.id}"
        titles_by_offset = {heading.start: heading.title for heading in find_structural_lines(text) if heading.level}
        for start, end in pairwise(dict.fromkeys([0, *titles_by_offset, len(text)])):
            section_text = text[start:end].decode().rstrip()
            if start in titles_by_offset:
                name = f"section {quote_for_message(format_title(titles_by_offset[start]))}"
                sections.append(_SectionText(section_text, name, f" (from {body_name})"))
            elif segment.section:
                name = f"an addition to section {quote_for_message(segment.section)}"
                sections.append(_SectionText(section_text, name, f" (from {body_name})"))
            else:
                sections.append(_SectionText(section_text, body_name, ""))
    return sections
