"""The references to one section: its heading, the names under `sections`, and the headings that override it.

A section is a heading and the text under it. A section name is a path, such as `engineer > Testing`. Each of its
components refers to a `Scope`: an enclosing section, or the whole body of a profile or an included fragment.
"""

from collections.abc import Iterator
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.language.context import FileContext
from directory.language.outline import Symbol, read_outline
from directory.language.project import Project
from directory.profile.blocks import Block, Scope
from directory.profile.headings import find_structural_lines
from directory.profile.section_index import SectionIndex
from directory.profile.section_names import SectionNameKey, normalize_section_name
from directory.profile.section_targets import LayoutError, SectionEdit, find_local_section

_HeadingKey = tuple[str, str, bytes, int]
"""Identifies a heading: the kind, id and text of the body that contains it, and its byte offset in that text."""


class SectionReference(NamedTuple):
    """A heading, or a name under `sections`."""

    file: CachedFile
    symbol: Symbol
    component_indexes: range | None = None
    """The indexes of the name's components that refer to the section, or None for a heading."""


def find_matching_heading(context: FileContext, symbol: Symbol) -> Block | None:
    """Return the heading that the section name `symbol` matches, if it matches exactly one."""
    matches = context.get_section_index(symbol.path[-1]).find_sections(symbol.name)
    return matches[0] if len(matches) == 1 else None


def locate_heading(project: Project, heading: Block) -> tuple[CachedFile, Symbol] | None:
    """Return the file that contains `heading`, and its symbol there."""
    segment = heading.source.segment
    structural_lines = find_structural_lines(segment.text.utf8)
    heading_index = sum(
        1 for structural_line in structural_lines if structural_line.level and structural_line.start < heading.start
    )
    for file in project.list_files((PROMPTS if segment.kind == "fragment" else AGENTS, segment.id)):
        if FileContext(project, file).body_segment.text == segment.text:
            return file, _list_heading_symbols(file)[heading_index]
    return None


def find_heading_block(context: FileContext, symbol: Symbol) -> Block:
    """Return the block of the heading `symbol`, in the body of its own file."""
    headings = [block for block in context.body_blocks if block.is_heading]
    return headings[_list_heading_symbols(context.file).index(symbol)]


def find_overridden_heading(context: FileContext, heading: Block) -> Block | None:
    """Return the inherited heading that `heading`, which is in the file's body, replaces or appends to."""
    for symbol, matched_heading in _iterate_matching_headings(context):
        for local_heading, inherited_heading in _pair_local_headings(context, symbol, matched_heading):
            if local_heading.start == heading.start:
                return inherited_heading
    return None


def find_defining_heading(context: FileContext, symbol: Symbol) -> Block | None:
    """Return the heading that the section name `symbol` matches, or that the heading `symbol` overrides."""
    if symbol.kind == "section":
        return find_matching_heading(context, symbol)
    return find_overridden_heading(context, find_heading_block(context, symbol))


def list_section_references(context: FileContext, symbol: Symbol) -> list[SectionReference]:
    """Return the references to the section at `symbol`. The first is the heading that introduces the section."""
    project = context.project
    heading = (
        find_matching_heading(context, symbol) if symbol.kind == "section" else find_heading_block(context, symbol)
    )
    origin_location = None
    visited_keys = set()
    while heading and _get_heading_key(heading) not in visited_keys:
        visited_keys.add(_get_heading_key(heading))
        origin_location = locate_heading(project, heading)
        if origin_location is None:
            return []
        context = FileContext(project, origin_location[0])
        heading_keys = {_get_heading_key(heading)}
        heading = find_overridden_heading(context, heading)
    if origin_location is None:
        return []

    references = [SectionReference(*origin_location)]
    for file in list_files_that_edit_sections(project, context.file):
        dependent_context = FileContext(project, file)
        for name_symbol, matched_heading in _iterate_matching_headings(dependent_context):
            section_index = dependent_context.get_section_index(name_symbol.path[-1])
            for scope, component_indexes in match_name_components(name_symbol.name, matched_heading):
                named_heading = _find_scope_heading(section_index, scope)
                if named_heading and _get_heading_key(named_heading) in heading_keys:
                    references.append(SectionReference(file, name_symbol, component_indexes))
            for local_heading, inherited_heading in _pair_local_headings(
                dependent_context, name_symbol, matched_heading
            ):
                location = locate_heading(project, local_heading)
                is_new = _get_heading_key(local_heading) not in heading_keys
                if location and is_new and _get_heading_key(inherited_heading) in heading_keys:
                    heading_keys.add(_get_heading_key(local_heading))
                    references.append(SectionReference(*location))
    return references


def list_files_that_edit_sections(project: Project, file: CachedFile) -> list[CachedFile]:
    """Return the profile files that have `sections` and inherit or include the text of `file`, parents first."""
    keys_with_sections = project.index.frontmatter_keys.get_resource_keys("sections")
    ids = project.list_affected_profiles(file.kind, project.get_id(file))
    ids = [id for id in ids if (AGENTS, id) in keys_with_sections]
    ids.sort(key=lambda id: len(project.list_ancestry(id)))
    invalid_ids = [id for kind, id in project.index.invalid_resource_keys if kind is AGENTS]
    return [
        file for id in (*ids, *sorted(invalid_ids)) for file in project.snapshot.list_defining_files(AGENTS, id)[::-1]
    ]


def list_id_references(project: Project, file: CachedFile) -> list[SectionReference]:
    """Return the section names that have the id of `file` as a component, such as `engineer > Testing`."""
    scope_kind = "fragment" if file.kind is PROMPTS else "profile"
    id = project.get_id(file)
    references = []
    for dependent_file in list_files_that_edit_sections(project, file):
        for symbol, matched_heading in _iterate_matching_headings(FileContext(project, dependent_file)):
            for scope, component_indexes in match_name_components(symbol.name, matched_heading):
                if scope.kind == scope_kind and scope.title == id:
                    references.append(SectionReference(dependent_file, symbol, component_indexes))
    return references


def match_name_components(section_name: str, matched_heading: Block) -> list[tuple[Scope, range]]:
    """Return the scope that each component of `section_name` refers to. A heading that contains `>` matches several."""
    for allows_ids in (False, True):
        unmatched_components: SectionNameKey = normalize_section_name(section_name)
        matches = []
        for scope in reversed(matched_heading.scopes):
            is_allowed = allows_ids or scope.kind == "section"
            if unmatched_components and is_allowed and unmatched_components[-len(scope.key) :] == scope.key:
                matches.append((scope, range(len(unmatched_components) - len(scope.key), len(unmatched_components))))
                unmatched_components = unmatched_components[: -len(scope.key)]
        if not unmatched_components:
            return matches
    return []


def _iterate_matching_headings(context: FileContext) -> Iterator[tuple[Symbol, Block]]:
    """Yield each section name of the file with the heading that it matches.

    The names under `sections.lock` come last, because they may refer to a section that this file overrides.
    """
    symbols = [symbol for symbol in context.outline.yaml_symbols if symbol.kind == "section"]
    for symbol in sorted(symbols, key=lambda symbol: symbol.path[-1] == "lock"):
        matched_heading = find_matching_heading(context, symbol)
        if matched_heading:
            yield symbol, matched_heading


def _pair_local_headings(context: FileContext, symbol: Symbol, matched_heading: Block) -> list[tuple[Block, Block]]:
    """Return pairs of a heading in the file's body and the inherited heading that it overrides.

    The first pair is the heading for the section name `symbol`, and `matched_heading`. The others are the enclosing
    headings of `matched_heading` that the body repeats.
    """
    action = symbol.path[-1]
    if action not in ("replace", "append"):
        return []
    body_index = SectionIndex(context.body_blocks)
    try:
        local_heading = find_local_section(body_index, SectionEdit(action, symbol.name, matched_heading))
    except LayoutError:
        return []
    pairs = [(local_heading, matched_heading)]
    outer_scopes = {scope.key: scope for scope in matched_heading.scopes[:-1] if scope.kind == "section"}
    for scope in local_heading.scopes[1:-1]:
        outer_local_heading = _find_scope_heading(body_index, scope)
        if outer_local_heading and scope.key in outer_scopes:
            outer_inherited_heading = _find_scope_heading(context.inherited_layout.index, outer_scopes[scope.key])
            if outer_inherited_heading:
                pairs.append((outer_local_heading, outer_inherited_heading))
    return pairs


def _find_scope_heading(section_index: SectionIndex, scope: Scope) -> Block | None:
    return next(
        (heading for heading in section_index.list_matching_headings(scope.key) if heading.scopes[-1] is scope), None
    )


def _get_heading_key(heading: Block) -> _HeadingKey:
    segment = heading.source.segment
    return segment.kind, segment.id, segment.text.utf8, heading.start


def _list_heading_symbols(file: CachedFile) -> list[Symbol]:
    return [symbol for symbol in read_outline(file).headings_and_markers if symbol.kind == "heading"]
