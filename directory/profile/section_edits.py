"""Applying a profile's `sections`, `include.remove` and fragment markers to the prompt that it inherits.

A section is a heading and the text under it. A fragment is a shared prompt file, and a marker is a `{{> fragment}}`
line that sets its position. The target of an edit is the inherited section that it changes. `Block` and `Scope` are
defined in the module `blocks`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from directory.profile.blocks import Block, Scope, join_blocks, parse_blocks, select_blocks_in_scope
from directory.profile.encoded_text import PLACEHOLDER
from directory.profile.layout import Layout, SectionLock, find_fragment_paths
from directory.profile.parser import Document
from directory.profile.section_index import SectionIndex
from directory.profile.section_targets import (
    LayoutError,
    SectionEdit,
    find_local_section,
    find_section,
    make_lock_error,
    resolve_edits,
)
from directory.profile.segments import BLANK_LINE, PromptSegment
from directory.profile.size_limits import MAX_PROMPT_BYTES
from directory.text.formatting import quote_for_message


def build_layout(
    inherited_layout: Layout, id: str, document: Document, fragments: Mapping[str, PromptSegment]
) -> Layout:
    """Return the layout of the profile `id`. `fragments` maps each id that `document` includes to its fragment.

    Raise `LayoutError` if an edit cannot be applied.
    """
    sections = document.values.get("sections", {})
    inherited_layout = remove_fragments(inherited_layout, document.removed_fragments)
    edits = resolve_edits(inherited_layout, sections)
    body_blocks = parse_blocks(PromptSegment("profile", id, document.body), fragments)
    marker_counts = Counter(block.marker for block in body_blocks if block.marker)
    _check_fragment_size(fragments, marker_counts)
    blocks_by_target, remaining_body = _extract_sections(body_blocks, edits)
    blocks = _apply_edits(inherited_layout.blocks, edits, blocks_by_target)

    if fragments:
        # Count a fragment as present even if `edits` remove all its sections. Otherwise it would be included again.
        present_ids = find_fragment_paths([*blocks, *(edit.target for edit in edits)]).keys() | marker_counts.keys()
        for fragment in fragments.values():
            if fragment.id not in present_ids:
                blocks += parse_blocks(fragment)
    blocks += remaining_body
    if marker_counts:
        blocks = _insert_fragments(blocks, [fragments[name] for name in marker_counts], inherited_layout)
    return Layout(blocks, (*inherited_layout.locks, *_create_locks(blocks, id, sections.get("lock", ()))))


def remove_fragments(inherited_layout: Layout, fragment_ids: Sequence[str]) -> Layout:
    """Return `inherited_layout` without the fragments `fragment_ids`. Raise `LayoutError` if a lock forbids that."""
    if not fragment_ids:
        return inherited_layout
    removed_ids = set(fragment_ids)
    kept_blocks = []
    for block in inherited_layout.blocks:
        scope_index = _find_fragment_index(block, removed_ids)
        if scope_index is None:
            kept_blocks.append(block)
            continue
        lock = inherited_layout.find_lock(block.scopes[: scope_index + 1])
        if lock:
            raise make_lock_error(f'removes the fragment "{block.scopes[scope_index].title}"', lock, "include")
    return Layout(kept_blocks, inherited_layout.locks)


def _find_fragment_index(block: Block, fragment_ids: set[str]) -> int | None:
    """Return the index in `block.scopes` of the outermost of the fragments `fragment_ids`, or None."""
    for index, scope in enumerate(block.scopes):
        if scope.kind == "fragment" and scope.title in fragment_ids:
            return index
    return None


def _check_fragment_size(fragments: Mapping[str, PromptSegment], marker_counts: Counter[str]) -> None:
    size_bytes = sum(len(fragment.text.utf8) * max(marker_counts[id], 1) for id, fragment in fragments.items())
    if size_bytes > MAX_PROMPT_BYTES:
        detail = f"includes {size_bytes:,} bytes of fragments; the maximum for a prompt is 4 MiB."
        raise LayoutError("over-limit", detail, "include fewer fragments.", "include")


def _extract_sections(
    body_blocks: list[Block], edits: list[SectionEdit]
) -> tuple[dict[Scope, list[Block]], list[Block]]:
    """Remove from `body_blocks` the sections that supply the text of `edits`.

    Return their blocks by the scope of the inherited section that each edit targets, and the rest of `body_blocks`.
    """
    body_index = SectionIndex(body_blocks)
    edits_by_local_scope: dict[Scope, SectionEdit] = {}
    outer_heading_scopes: set[Scope] = set()
    for edit in edits:
        if edit.action == "remove":
            continue
        heading = find_local_section(body_index, edit)
        first_edit = edits_by_local_scope.setdefault(heading.scopes[-1], edit)
        if first_edit is not edit:
            detail = f"{first_edit.describe()} and {edit.describe()}, but its body has one heading for both."
            raise LayoutError("missing-section", detail, "write each one under its outer heading.")
        outer_keys = {scope.key for scope in edit.target.scopes[:-1] if scope.kind == "section"}
        outer_heading_scopes.update(scope for scope in heading.scopes[1:-1] if scope.key in outer_keys)

    blocks_by_target: dict[Scope, list[Block]] = {edit.scope: [] for edit in edits}
    remaining_blocks = []
    for block in body_blocks:
        scope_index = _find_innermost_edited_scope(block, edits_by_local_scope)
        if scope_index is None:
            remaining_blocks.append(block)
        else:
            edit = edits_by_local_scope[block.scopes[scope_index]]
            blocks_by_target[edit.scope] += _move_block(
                block, scope_index, edit, is_first=not blocks_by_target[edit.scope]
            )
    return blocks_by_target, _remove_empty_outer_headings(remaining_blocks, outer_heading_scopes)


def _find_innermost_edited_scope(block: Block, edits_by_scope: Mapping[Scope, SectionEdit]) -> int | None:
    """Return the index in `block.scopes` of the innermost scope that is a key of `edits_by_scope`, or None."""
    for index in reversed(range(len(block.scopes))):
        if block.scopes[index] in edits_by_scope:
            return index
    return None


def _move_block(block: Block, scope_index: int, edit: SectionEdit, is_first: bool) -> list[Block]:
    """Return a copy of `block` that is moved from the section `block.scopes[scope_index]` to the target of `edit`.

    Return an empty list for the heading of an appended section, because the target keeps its own heading.
    """
    if edit.action == "replace":
        scopes = edit.target.scopes[:-1] + block.scopes[scope_index:]
        separator = edit.target.separator if is_first else block.separator
    elif block.is_heading and scope_index == len(block.scopes) - 1:
        return []
    else:
        scopes = edit.target.scopes + block.scopes[scope_index + 1 :]
        separator = BLANK_LINE if is_first else block.separator
    return [block._replace(scopes=scopes, separator=separator, action=edit.action, section=edit.name)]


def _remove_empty_outer_headings(blocks: list[Block], outer_heading_scopes: set[Scope]) -> list[Block]:
    """Drop each heading that was written only to locate a nested section, like `Review` in `Review > Testing`."""
    used_scopes: set[Scope] = set()
    for block in blocks:
        if not (block.is_heading and block.scopes[-1] in outer_heading_scopes):
            used_scopes.update(block.scopes)
    return [block for block in blocks if block.scopes[-1] in used_scopes]


def _apply_edits(
    blocks: Sequence[Block], edits: list[SectionEdit], blocks_by_target: Mapping[Scope, list[Block]]
) -> list[Block]:
    """Return `blocks` with each edit's text at the end of its target, and without replaced or removed sections."""
    dropped_scopes = {edit.scope for edit in edits if edit.action != "append"}
    edited_blocks: list[Block] = []
    open_scopes: list[Scope] = []
    for block in blocks:
        while open_scopes and open_scopes[-1] not in block.scopes:
            edited_blocks += blocks_by_target[open_scopes.pop()]
        if block.is_heading and block.scopes[-1] in blocks_by_target:
            open_scopes.append(block.scopes[-1])
        if not open_scopes or dropped_scopes.isdisjoint(block.scopes):
            edited_blocks.append(block)
    for scope in reversed(open_scopes):
        edited_blocks += blocks_by_target[scope]
    return edited_blocks


def _insert_fragments(blocks: list[Block], fragments: list[PromptSegment], inherited_layout: Layout) -> list[Block]:
    """Replace each marker in `blocks` with its fragment. An inherited fragment moves to the marker, with its edits."""
    remaining_blocks, moved_by_id = _detach_fragments(blocks, {fragment.id for fragment in fragments}, inherited_layout)
    fragments_by_id = {fragment.id: fragment for fragment in fragments}
    result_blocks = []
    for block in remaining_blocks:
        if block.marker is None:
            result_blocks.append(block)
            continue
        fragment_blocks = moved_by_id.pop(block.marker, None) or parse_blocks(fragments_by_id[block.marker])
        for index, fragment_block in enumerate(fragment_blocks):
            inserted_block = fragment_block._replace(
                scopes=block.scopes + fragment_block.scopes,
                separator=fragment_block.separator if index else block.separator,
                action=fragment_block.action or block.action,
                section=fragment_block.section or block.section,
            )
            result_blocks.append(inserted_block)
    return result_blocks


def _detach_fragments(
    blocks: list[Block], fragment_ids: set[str], inherited_layout: Layout
) -> tuple[list[Block], dict[str, list[Block]]]:
    """Return `blocks` without the fragments `fragment_ids`, and the removed blocks of each fragment."""
    remaining_blocks = []
    detached_by_id: dict[str, list[Block]] = {}
    first_scopes: dict[str, Scope] = {}
    for block in blocks:
        scope_index = _find_fragment_index(block, fragment_ids)
        if scope_index is None:
            remaining_blocks.append(block)
            continue
        scope = block.scopes[scope_index]
        change_description = f'moves the fragment "{scope.title}"'
        is_first_occurrence = first_scopes.setdefault(scope.title, scope) is scope
        # The first occurrence of a fragment moves with its locked sections, so only a lock on an enclosing section
        # forbids the move. A later occurrence is deleted, so a lock on one of its own sections forbids it too.
        lock = inherited_layout.find_enclosing_lock(block.scopes[:scope_index] if is_first_occurrence else block.scopes)
        if lock:
            raise make_lock_error(change_description, lock, "include")
        if block.marker:
            detail = f"{change_description}, and also places {quote_for_message(block.marker)} inside it."
            raise LayoutError("conflicting-sections", detail, "remove one of the markers.", "include")
        if is_first_occurrence:
            detached_by_id.setdefault(scope.title, []).append(block._replace(scopes=block.scopes[scope_index:]))
    return remaining_blocks, detached_by_id


def _create_locks(blocks: list[Block], profile_id: str, section_names: Iterable[str]) -> list[SectionLock]:
    if not section_names:
        return []
    section_index = SectionIndex(blocks)
    locks = []
    for name in section_names:
        scope = find_section(section_index, "lock", name).scopes[-1]
        text = join_blocks(select_blocks_in_scope(blocks, scope))
        locks.append(SectionLock(profile_id, name, scope, text, frozenset(PLACEHOLDER.findall(text))))
    return locks
