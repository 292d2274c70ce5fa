"""Listing the inherited Markdown sections that a draft (an unsaved profile) can edit, and planning those edits.

A profile replaces, appends to, removes or locks a section under its `sections` key. A `Layout` is a resolved prompt
split at its headings. A `Scope` identifies a section or a body, and `heading.scopes` lists those that contain a
heading, outermost first and ending with its own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from directory.backends.resource_kinds import AGENTS
from directory.errors import InvalidInputError
from directory.models.editor import SectionAction, SectionChoices, SectionEditResponse
from directory.profile.blocks import Block, Scope, group_blocks, join_blocks, select_blocks_in_scope
from directory.profile.errors import ParseError
from directory.profile.frontmatter.editor import edit_document, get_body
from directory.profile.layout import Layout
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.section_edits import remove_fragments
from directory.profile.section_targets import LayoutError, find_section, make_lock_error
from directory.services import documents, lookup, preview
from directory.services.workspace import Workspace

_MAX_LISTED_SECTIONS = 500


class HeadingControl(NamedTuple):
    """The UI state of an inherited heading in the preview.

    `section` is the name by which the draft can edit its section. `locked_by` is the id of the profile that locks it.
    """

    section: str | None = None
    locked_by: str | None = None


class SegmentOutline(NamedTuple):
    """The editing state of one segment (the text that one file contributes to the prompt)."""

    is_local: bool
    """Whether the segment is the body of the draft itself."""
    controls_by_offset: dict[int, HeadingControl]
    """The control of each heading, by its offset in code points from the start of the segment."""


def resolve_parent(workspace: Workspace, id: str, document: Document) -> ResolvedProfile | None:
    """Resolve the parent of the draft `document`, even if the draft itself does not resolve."""
    if "extends" not in document.values:
        return None
    text = edit_document("---\n---\n", {"extends": document.values["extends"]})
    return preview.resolve_draft(workspace.store, preview.build_draft_entry(workspace, AGENTS, id, None, text)).parent


def _get_inherited_layout(parent: ResolvedProfile | None, document: Document) -> Layout:
    """Return the layout that the names under `sections` in `document` refer to."""
    layout = parent.layout if parent else Layout()
    try:
        return remove_fragments(layout, document.removed_fragments)
    except LayoutError:  # Ignore the error here, because resolving the draft reports it.
        return layout


def list_section_choices(resolved: ResolvedProfile, parent: ResolvedProfile | None) -> SectionChoices:
    """List the names that the draft `resolved`, which inherits from `parent`, can use under `sections`."""
    inherited_layout = _get_inherited_layout(parent, resolved.document)
    editable_headings = [
        heading for heading in inherited_layout.index.headings if not inherited_layout.find_lock(heading.scopes)
    ]
    layout = resolved.layout
    lockable_headings = [heading for heading in layout.index.headings if not layout.find_enclosing_lock(heading.scopes)]
    return SectionChoices(
        editable=_list_section_names(inherited_layout, editable_headings),
        lockable=_list_section_names(layout, lockable_headings),
    )


def _list_section_names(layout: Layout, headings: Sequence[Block]) -> list[str]:
    return list(filter(None, map(layout.index.get_unique_name, headings[:_MAX_LISTED_SECTIONS])))


def list_segment_outlines(resolved: ResolvedProfile) -> Iterator[SegmentOutline]:
    """Yield the outline of each segment of the draft `resolved`."""
    inherited_layout = _get_inherited_layout(resolved.parent, resolved.document)
    # A section that contains an edited section gets no control, because overriding the outer section would conflict
    # with that edit.
    edited_scopes: set[Scope] = set()
    for action in ("replace", "append", "remove"):
        for section_name in resolved.document.values.get("sections", {}).get(action, ()):
            for heading in inherited_layout.index.find_sections(section_name):
                edited_scopes.update(heading.scopes)
    controls_by_scope = {}
    for heading in inherited_layout.index.headings[:_MAX_LISTED_SECTIONS]:
        lock = inherited_layout.find_enclosing_lock(heading.scopes)
        if lock:
            controls_by_scope[heading.scopes[-1]] = HeadingControl(locked_by=lock.profile_id)
        elif not inherited_layout.find_lock(heading.scopes) and heading.scopes[-1] not in edited_scopes:
            controls_by_scope[heading.scopes[-1]] = HeadingControl(
                section=inherited_layout.index.get_unique_name(heading)
            )

    for blocks in group_blocks(resolved.layout.blocks):
        controls_by_offset = {}
        offset = -len(blocks[0].separator)
        for block in blocks:
            offset += len(block.separator)
            if block.is_heading and block.scopes[-1] in controls_by_scope:
                controls_by_offset[offset] = controls_by_scope[block.scopes[-1]]
            offset += len(block.text)
        yield SegmentOutline(blocks[0].source.segment.text is resolved.document.body, controls_by_offset)


def plan_section_edit(
    workspace: Workspace, id: str, content: str, action: SectionAction, section_name: str
) -> SectionEditResponse:
    """Return the `sections` value and the body that the draft `content` needs to apply `action` to `section_name`."""
    id = lookup.validate_id(id)
    workspace.store.start_change_tracking()
    document = preview.build_draft_entry(workspace, AGENTS, id, None, content).content.document
    if not isinstance(document, Document):
        raise documents.make_rejection_error(document)
    inherited_layout = _get_inherited_layout(resolve_parent(workspace, id, document), document)
    try:
        heading = find_section(inherited_layout.index, action, section_name)
        lock = inherited_layout.find_lock(heading.scopes)
        if lock:
            raise make_lock_error("edits a section", lock)
    except LayoutError as error:
        raise InvalidInputError(f'"{id}" {error.detail}', hint=error.hint) from None

    sections = dict(document.values.get("sections", {}))
    if not any(
        inherited_layout.index.find_sections(listed_name) == [heading] for listed_name in sections.get(action, ())
    ):
        sections[action] = [*sections.get(action, ()), section_name]
    body = get_body(content).strip("\n")
    if action == "remove":
        return SectionEditResponse(sections=sections, body=body)
    candidate_bodies = _list_candidate_bodies(body, inherited_layout, heading, action)
    for candidate_body in candidate_bodies:
        try:
            text = edit_document(content, {"sections": sections}, body=candidate_body)
        except ParseError as error:
            raise documents.make_rejection_error(error) from None
        draft_entry = preview.build_draft_entry(workspace, AGENTS, id, None, text)
        if (
            isinstance(draft_entry.content.document, Document)
            and not preview.resolve_draft(workspace.store, draft_entry).error
        ):
            return SectionEditResponse(sections=sections, body=candidate_body)
    # No candidate resolves, so the error has another cause. Return the body with just the section appended.
    return SectionEditResponse(sections=sections, body=candidate_bodies[1])


def _list_candidate_bodies(body: str, inherited_layout: Layout, heading: Block, action: SectionAction) -> list[str]:
    """Return the bodies to try for a section edit, shortest first.

    They are `body` unchanged, and `body` followed by the section of `heading`: alone, under its parent heading, and
    under all of its enclosing headings.
    """
    section_text = heading.text
    if action == "replace":
        section_text = join_blocks(select_blocks_in_scope(inherited_layout.blocks, heading.scopes[-1]))
    outer_headings = [
        other_heading.text
        for other_heading in inherited_layout.index.headings
        if other_heading.scopes[-1] in heading.scopes[:-1]
    ]
    additions = [[section_text], [*outer_headings[-1:], section_text], [*outer_headings, section_text]]
    return [body, *("\n\n".join(filter(None, [body, *addition])) for addition in additions)]
