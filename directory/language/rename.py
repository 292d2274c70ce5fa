"""Planning the rename of a profile, a fragment or a heading as edits, which the text editor applies.

A fragment is a system prompt that a profile includes.
"""

import os
from functools import partial
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, ResourceKind
from directory.errors import ConflictError, InvalidInputError
from directory.language.context import FileContext
from directory.language.names import make_name_edit
from directory.language.navigation import find_file_at_cursor, list_file_references
from directory.language.outline import Span, Symbol, TextEdit, apply_edits, read_outline
from directory.language.project import Project
from directory.language.section_references import SectionReference, list_id_references, list_section_references
from directory.profile.resolver import ResolvedProfile, Resolver
from directory.profile.section_names import PATH_SEPARATOR, format_title
from directory.services.documents import validate_new_id
from directory.services.rename import check_rename_side_effects, get_renamed_path
from directory.text.formatting import quote_for_message

_Replacement = tuple[CachedFile, Symbol, str]
"""A symbol in a file, and its new name."""


class RenamePlan(NamedTuple):
    """The edits of each file, and the new path of each file that is to be moved after it is edited."""

    edits_by_file: dict[CachedFile, list[TextEdit]]
    new_paths_by_file: dict[CachedFile, str]


def find_rename_target(context: FileContext, offset: int) -> tuple[Span, str]:
    """Return the span and the current name of the profile, fragment or heading to rename at `offset`."""
    symbol = context.outline.find_symbol(offset)
    if symbol and symbol.kind in ("section", "heading"):
        return symbol.span, _list_heading_references(context, symbol)[0].symbol.name
    id = context.project.get_id(_get_file_to_rename(context, offset))
    return symbol.span if symbol else Span(offset, offset), id


def plan_rename(context: FileContext, offset: int, new_name: str) -> RenamePlan:
    """Plan the rename of the name at `offset`. Raise a `DirectoryError` if it would break or change another profile."""
    symbol = context.outline.find_symbol(offset)
    if symbol and symbol.kind in ("section", "heading"):
        return _plan_heading_rename(context, symbol, new_name.strip())
    return _plan_file_rename(context.project, _get_file_to_rename(context, offset), validate_new_id(new_name.strip()))


def _get_file_to_rename(context: FileContext, offset: int) -> CachedFile:
    file = find_file_at_cursor(context, offset)
    if file is None or file.kind not in (AGENTS, PROMPTS):
        raise InvalidInputError(
            "there is no existing profile, fragment or heading at the cursor.",
            hint="to rename this profile, put the cursor on its name key.",
        )
    _require_editable(file, file)
    return file


def _list_heading_references(context: FileContext, symbol: Symbol) -> list[SectionReference]:
    references = list_section_references(context, symbol)
    if not references:
        raise InvalidInputError(f"{quote_for_message(symbol.name)} does not match exactly one heading.")
    return references


def _plan_heading_rename(context: FileContext, symbol: Symbol, new_title: str) -> RenamePlan:
    if not format_title(new_title) or len(new_title.splitlines()) > 1 or new_title.startswith("#"):
        raise InvalidInputError(
            f"a heading must be one line of text with no leading #, got {quote_for_message(new_title)}."
        )
    references = _list_heading_references(context, symbol)
    defining_file = references[0].file
    plan = RenamePlan(
        _build_edits(defining_file, [_replace_reference(reference, new_title) for reference in references]), {}
    )
    _require_unchanged_prompts(context.project, defining_file, plan, None)
    return plan


def _plan_file_rename(project: Project, file: CachedFile, new_id: str) -> RenamePlan:
    snapshot = project.snapshot
    old_id = project.get_id(file)
    if new_id == old_id:
        return RenamePlan({}, {})
    if snapshot.find_file(file.kind, old_id) is not file:
        raise ConflictError(
            f'{file.display_path} is not the file that is served as "{old_id}".', hint="rename the file manually."
        )
    if file.values.get("extends") == old_id:
        raise ConflictError(f'"{old_id}" extends the profile with its id in a lower layer, so it must keep that id.')
    existing_file = snapshot.find_file(file.kind, new_id)
    if existing_file:
        raise ConflictError(f'the {existing_file.layer.kind} layer already has "{new_id}".', hint="choose another id.")
    check_rename_side_effects(snapshot, file)

    new_paths_by_file = {
        file: os.path.join(os.path.dirname(file.path), get_renamed_path(os.path.basename(file.path), new_id))
    }
    for eval_file in _list_eval_files(project, old_id) if file.kind is AGENTS else ():
        suffix = ".".join(eval_file.path.rsplit(".", 2)[1:])
        new_paths_by_file[eval_file] = os.path.join(os.path.dirname(eval_file.path), f"{new_id}.{suffix}")
    for moved_file, new_path in new_paths_by_file.items():
        if os.path.lexists(new_path) or snapshot.find_file(moved_file.kind, new_id):
            raise ConflictError(f"{os.path.basename(new_path)} already exists.", hint="move it, or choose another id.")
        if not os.path.lexists(moved_file.path):
            raise ConflictError(f"{moved_file.display_path} has not been saved yet.", hint="save it first.")
    replacements = [
        (referencing_file, symbol, new_id) for referencing_file, symbol in list_file_references(project, file)
    ]
    replacements += [_replace_reference(reference, new_id) for reference in list_id_references(project, file)]
    plan = RenamePlan(_build_edits(file, replacements), new_paths_by_file)
    _require_unchanged_prompts(project, file, plan, new_id)
    return plan


def _list_eval_files(project: Project, id: str) -> list[CachedFile]:
    from directory.evals.catalog import CaseCatalog  # Import `evals` only when it is needed.

    return [file for file in CaseCatalog(project.snapshot).list_own_files(id) if file.layer.writable]


def _replace_reference(reference: SectionReference, new_title: str) -> _Replacement:
    """Return the new text of a heading, or of a section name with only `reference.component_indexes` replaced."""
    if reference.component_indexes is None:
        return reference.file, reference.symbol, new_title
    components = [component.strip() for component in reference.symbol.name.split(">")]
    components[reference.component_indexes.start : reference.component_indexes.stop] = [format_title(new_title)]
    return reference.file, reference.symbol, PATH_SEPARATOR.join(components)


def _build_edits(renamed_file: CachedFile, replacements: list[_Replacement]) -> dict[CachedFile, list[TextEdit]]:
    edits_by_file: dict[CachedFile, list[TextEdit]] = {}
    for file, symbol, new_name in replacements:
        _require_editable(file, renamed_file)
        edit = make_name_edit(read_outline(file), symbol, new_name)
        file_edits = edits_by_file.setdefault(file, [])
        # Skip an overlapping edit, which occurs only for two names in one comma-separated string.
        # `_require_unchanged_prompts` then rejects the incomplete rename.
        if not any(
            other_edit.span.start < edit.span.end and edit.span.start < other_edit.span.end for other_edit in file_edits
        ):
            file_edits.append(edit)
    return edits_by_file


def _require_editable(file: CachedFile, renamed_file: CachedFile) -> None:
    if not file.layer.writable:
        raise ConflictError(
            f"the rename would change {file.display_path} in the {file.layer.kind} layer, which is read-only."
        )
    if renamed_file.layer.kind == "project" and file.layer.kind == "user":
        raise ConflictError(
            f"the rename would change your personal {file.display_path}, which other projects use too.",
            hint="change that file first.",
        )


def _require_unchanged_prompts(
    project: Project, renamed_file: CachedFile, plan: RenamePlan, new_id: str | None
) -> None:
    """Raise `ConflictError` unless every profile that resolves now has the same prompt after `plan`.

    `new_id` is None if a heading is renamed, in which case the text of the headings may differ.
    """
    snapshot = project.snapshot
    old_id = project.get_id(renamed_file)
    edited_files: dict[CachedFile, CachedFile] = {}
    for file, edits in plan.edits_by_file.items():
        text = apply_edits(read_outline(file).text, edits)
        edited_files[file] = MemoryFile(file.kind, file.layer, file.relative_path, text.encode(errors="replace"), 0)

    def find_edited_file(kind: ResourceKind, id: str, depth: int) -> CachedFile | None:
        if new_id and kind is renamed_file.kind and id == old_id:
            depth += 1
        elif kind is renamed_file.kind and id == new_id and depth == 0:
            id = old_id
        file = snapshot.find_file(kind, id, depth)
        return edited_files.get(file, file) if file else None

    resolver = Resolver(partial(find_edited_file, AGENTS), partial(find_edited_file, PROMPTS))
    for id in project.list_affected_profiles(renamed_file.kind, old_id):
        old_profile = snapshot.resolve(id)
        if old_profile is None or old_profile.error:
            continue
        new_profile = resolver.resolve(new_id if new_id and renamed_file.kind is AGENTS and id == old_id else id)
        if new_profile and new_profile.error:
            raise ConflictError(
                f'the rename would break "{id}": {new_profile.error.message}', hint="choose another name."
            )
        if new_profile is None or _list_comparable_content(old_profile, new_id is None) != _list_comparable_content(
            new_profile, new_id is None
        ):
            raise ConflictError(f'the rename would change the prompt of "{id}".', hint="choose another name.")


def _list_comparable_content(profile: ResolvedProfile, omits_headings: bool) -> list[object]:
    """Return the texts in the prompt of `profile`. With `omits_headings`, a heading is represented by its level."""
    if not omits_headings:
        return [segment.text for segment in profile.segments]
    return [block.scopes[-1].level if block.is_heading else block.text for block in profile.layout.blocks]
