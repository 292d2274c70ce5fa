"""Renaming a profile or system prompt: copy its file, update the profiles that refer to it, and delete the original.

Every profile resolves after each step. A `PendingRename` marker file exists until the last step, so that repeating an
interrupted rename completes it.
"""

import os
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from directory.backends.cached_file import CachedFile, compute_revision, parse_content
from directory.backends.resource_kinds import AGENTS, EVALS, ResourceKind
from directory.errors import ConflictError, DirectoryError, StaleRevisionError
from directory.filesystem.atomic_write import translate_storage_errors
from directory.filesystem.paths import MAX_SYMLINK_HOPS
from directory.filesystem.permissions import Permissions
from directory.interop.manifest import rename_imported_profile
from directory.profile.errors import ParseError
from directory.profile.fragment_references import rename_fragment
from directory.profile.ids import normalize_id
from directory.profile.parser import Document
from directory.profile.section_names import normalize_section_name
from directory.services import documents, eval_lifecycle
from directory.services.lookup import get_document, validate_id
from directory.services.takeover import find_invalid_dependents, find_successors
from directory.services.workspace import Workspace
from directory.store.history_writer import move_history
from directory.store.layered_index import IndexEntry
from directory.store.pending_rename import PendingRename, read_pending_rename
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.store.write_plan import ConcurrentModificationError, ExistingFile, WritePlan, WriteResult
from directory.text.formatting import quote_for_message


class _RenamePlan(NamedTuple):
    marker: PendingRename
    copy_plan: WritePlan
    dependent_plans: dict[str, WritePlan]
    """The update of each profile that refers to the old id."""
    eval_moves: list[eval_lifecycle.EvalFileMove]


def rename_resource(
    workspace: Workspace, kind: ResourceKind, id: str, new_id: str, expected_revision: str | None
) -> WriteResult:
    """Rename the file of `id` to `new_id`, move its history, and update the profiles that refer to it."""
    id = validate_id(id)
    new_id = documents.validate_new_id(new_id)
    store = workspace.store
    copy_entry, marker = _find_interrupted_copy(workspace, kind, id, new_id)
    # If an interrupted rename has already deleted the original file, only `_finish_rename` remains to be done.
    if copy_entry and marker and not os.path.lexists(marker.layer.get_directory(kind) / marker.relative_path):
        if expected_revision not in (None, marker.revision):
            raise StaleRevisionError(
                f'"{id}" was at revision {marker.revision}, not {quote_for_message(expected_revision)}.',
                hint=f'read "{new_id}".',
            )
        with store.exclude_writers(marker.layer):
            _finish_rename(marker)
        return WriteResult(new_id, copy_entry.file, copy_entry.content, [])

    # Plan before taking the lock, so that a rejected rename creates no files. Then plan again under the lock.
    plan = _plan_rename(workspace, kind, id, new_id, expected_revision, {})
    dependent_layers = [update.layer for update in plan.dependent_plans.values()]
    with store.exclude_writers(plan.copy_plan.layer, *dependent_layers):
        plan = _plan_rename(workspace, kind, id, new_id, expected_revision, plan.dependent_plans)
        result = _write_copy(workspace, plan)
        eval_lifecycle.copy_eval_files(store, plan.eval_moves)
        affected_ids = {*result.affected, *plan.dependent_plans}
        results_by_id = store.update_many(list(plan.dependent_plans.values()))
        for dependent_id in plan.dependent_plans:
            update = results_by_id.get(dependent_id)
            if update is None:
                transform = _make_reference_transform(kind, id, new_id)
                update = documents.update_document(workspace, AGENTS, dependent_id, transform, None)
            affected_ids.update(update.affected)
        for move in plan.eval_moves:
            eval_lifecycle.delete_eval_file(store, id, move.original, saves_text=False)
        deletion_result = documents.delete_document(
            workspace, kind, id, plan.marker.revision, force=True, saves_text=False
        )
        affected_ids.update(deletion_result.affected)
        _finish_rename(plan.marker)
    if kind is AGENTS:
        affected_ids -= {id, new_id}
    return result._replace(affected=sorted(affected_ids))


def _find_interrupted_copy(
    workspace: Workspace, kind: ResourceKind, id: str, new_id: str
) -> tuple[IndexEntry | None, PendingRename | None]:
    """Return the entry of `new_id`, and the marker of the interrupted rename of `id` that may have created it."""
    entry = workspace.store.find_write_target(kind, new_id, is_new=True)
    if entry is None or not entry.file.layer.writable:
        return entry, None
    marker = read_pending_rename(entry.file.layer, kind, id, new_id)
    if marker and entry.file.relative_path == get_renamed_path(marker.relative_path, new_id):
        return entry, marker
    return entry, None


def get_renamed_path(relative_path: str, new_id: str) -> str:
    """Return the path that the file at `relative_path` has after it is renamed to `new_id`."""
    suffix = ".agent.md" if relative_path.lower().endswith(".agent.md") else ".md"
    return str(PurePosixPath(relative_path).parent / (new_id + suffix))


def _write_copy(workspace: Workspace, plan: _RenamePlan) -> WriteResult:
    marker = plan.marker
    # An interrupted rename already created the copy. Overwrite the copy, in case the original has been edited since.
    if plan.copy_plan.replaces:
        result = _execute_copy(workspace.store, plan.copy_plan)
        with translate_storage_errors():
            marker.save()
        return result
    with translate_storage_errors():
        marker.save()
    try:
        return _execute_copy(workspace.store, plan.copy_plan)
    except DirectoryError:
        marker.remove()
        raise


def _execute_copy(store: Store, copy_plan: WritePlan) -> WriteResult:
    try:
        return store.write(copy_plan)
    except ConcurrentModificationError:
        raise ConflictError(
            f'"{copy_plan.id}" already exists, and was modified concurrently.', hint="choose another id."
        ) from None


def _finish_rename(marker: PendingRename) -> None:
    with translate_storage_errors("It was renamed, and repeating the rename will move its history"):
        move_history(marker.layer, marker.kind, marker.id, marker.to)
        if marker.kind is AGENTS:
            move_history(marker.layer, EVALS, marker.id, marker.to)
        if marker.kind is AGENTS and marker.layer.kind == "project":
            rename_imported_profile(marker.layer.root, marker.layer.boundary, marker.id, marker.to)
        marker.remove()


def _plan_rename(
    workspace: Workspace,
    kind: ResourceKind,
    id: str,
    new_id: str,
    expected_revision: str | None,
    earlier_plans: dict[str, WritePlan],
) -> _RenamePlan:
    """Plan every step of the rename, and raise the error of any step that would fail.

    The plan in `earlier_plans` is reused for a dependent whose file has not changed since.
    """
    store = workspace.store
    with store.read_index():
        current_entry = store.find_write_target(kind, id)
    entry, data = documents.read_at_revision(workspace, kind, id, current_entry, expected_revision)
    documents.require_writable(entry, "renamed")
    file = entry.file
    copy_plan = _plan_copy(workspace, entry, data, new_id)
    if kind is AGENTS and entry.content.values.get("extends") == id and entry.shadows:
        raise ConflictError(
            f'"{id}" extends the profile with its id in a lower layer.',
            hint=f'create "{new_id}" from its text, then delete it.',
        )
    with store.read_cached() as snapshot:
        dependents = [snapshot.get_entry(AGENTS, dependent_id) for dependent_id in snapshot.list_dependents(kind, id)]
        check_rename_side_effects(snapshot, file)
        _check_section_names(snapshot, kind, id)
        has_successor = bool(entry.shadows or find_successors(snapshot, file))
    # An invalid file cannot be updated. Once repaired, that profile would extend whichever file has the old id by then.
    invalid_files = find_invalid_dependents(store, id) if has_successor else []
    if invalid_files:
        raise ConflictError(
            f'{invalid_files[0].display_path} is invalid, and may name "{id}".', hint="repair that file first."
        )

    transform = _make_reference_transform(kind, id, new_id)
    dependent_plans = {}
    for dependent in filter(None, dependents):
        _require_updatable(dependent, entry)
        earlier_plan = earlier_plans.get(dependent.id)
        if (
            earlier_plan
            and earlier_plan.replaces
            and compute_revision(earlier_plan.replaces.data) == dependent.content.revision
        ):
            dependent_plans[dependent.id] = earlier_plan
            continue
        old_data = dependent.file.read()
        new_data = transform(dependent, old_data)
        content = documents.validate_content(workspace, AGENTS, new_data, dependent)
        dependent_plans[dependent.id] = documents.plan_replacement(workspace, dependent, old_data, new_data, content)
    marker = PendingRename(file.layer, kind, id, new_id, file.relative_path, compute_revision(data))
    eval_moves = eval_lifecycle.plan_eval_file_moves(store, id, new_id) if kind is AGENTS else []
    return _RenamePlan(marker, copy_plan, dependent_plans, eval_moves)


def _check_section_names(snapshot: Snapshot, kind: ResourceKind, id: str) -> None:
    """Raise `ConflictError` if a profile selects a section by `id`, as in `engineer > Testing`."""
    start_ids = [id] if kind is AGENTS else snapshot.list_dependents(kind, id)
    normalized_id = normalize_section_name(id)
    for profile_id in snapshot.list_section_dependents(snapshot.list_with_descendants(start_ids)):
        resolved = snapshot.resolve(profile_id)
        if resolved is None or resolved.error:
            continue
        for _, section_name, declaring_id in resolved.settings.sections:
            if declaring_id != profile_id or normalized_id[0] not in normalize_section_name(section_name)[:-1]:
                continue
            layouts = [profile.layout for profile in (resolved, resolved.parent) if profile]
            if not any(layout.index.list_matching_headings(normalized_id) for layout in layouts):
                raise ConflictError(
                    f'"{profile_id}" refers to "{id}" in the section name {quote_for_message(section_name)}.',
                    hint="change that name first.",
                )


def _plan_copy(workspace: Workspace, entry: IndexEntry, data: bytes, new_id: str) -> WritePlan:
    """Plan to write `data` as `new_id`. An existing file must be the unedited copy from an interrupted rename."""
    file = entry.file
    existing_entry, marker = _find_interrupted_copy(workspace, file.kind, entry.id, new_id)
    replaced_file = None
    if existing_entry:
        is_unedited_copy = (
            marker is not None
            and marker.layer is file.layer
            and marker.relative_path == file.relative_path
            and existing_entry.content.revision in (marker.revision, compute_revision(data))
        )
        if not is_unedited_copy:
            raise documents.make_id_conflict_error(existing_entry, "choose another id")
        replaced_file = ExistingFile(existing_entry.file, existing_entry.file.read())
    return WritePlan(
        kind=file.kind,
        id=new_id,
        op="update" if replaced_file else "create",
        layer=file.layer,
        relative_path=get_renamed_path(file.relative_path, new_id),
        data=data,
        content=parse_content(file.kind, data),
        replaces=replaced_file,
        permissions=Permissions.from_path(file.path),
        link=file.link,
    )


def _require_updatable(dependent: IndexEntry, renamed_entry: IndexEntry) -> None:
    """Raise `ConflictError` if the reference to `renamed_entry` cannot be changed by an update of `dependent`."""
    values = dependent.content.values
    id = renamed_entry.id
    referenced_ids = [values.get("extends")] if renamed_entry.file.kind is AGENTS else [*values.get("include", ())]
    if renamed_entry.file.kind is not AGENTS and isinstance(dependent.content.document, Document):
        referenced_ids += dependent.content.document.removed_fragments
    if id not in referenced_ids:
        raise ConflictError(f'"{dependent.id}" in a lower layer refers to "{id}".', hint="change that file first.")
    if renamed_entry.file.layer.kind == "project" and dependent.file.layer.kind == "user":
        raise ConflictError(
            f'your personal "{dependent.id}" refers to "{id}", and other projects use it too.',
            hint="change that file first.",
        )


def check_rename_side_effects(snapshot: Snapshot, file: CachedFile) -> None:
    """Raise `ConflictError` if renaming `file` could break a symlink to it, or a reference in another profile."""
    successor = snapshot.get_directory(file.kind, file.layer).find_successor(file)
    if successor:
        successor_id = normalize_id(successor.relative_path)
        if snapshot.list_dependents(file.kind, successor_id):
            raise ConflictError(
                f'{successor.display_path} would lose the id "{successor_id}", which is in use.',
                hint="rename that file first.",
            )
    for directory in snapshot.list_directories(AGENTS):
        if directory.layer.writable and directory.unreadable_directories:
            location, cause = directory.describe_unreadable_directory()
            raise ConflictError(
                f"{location} may contain a profile that refers to this file, but {cause}.", hint="repair or remove it."
            )
    for directory in snapshot.list_directories():
        for other_file in directory.list_files():
            if other_file.may_be_link and other_file is not file and _is_symlink_to(other_file.path, file.path):
                raise ConflictError(
                    f"{other_file.display_path} is a symlink to {file.display_path}.",
                    hint="replace or remove that symlink.",
                )


def _is_symlink_to(path: str, target_path: str) -> bool:
    """Return True if `path` is a symlink whose chain of targets includes `target_path`."""
    for _ in range(MAX_SYMLINK_HOPS):
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
        with suppress(OSError):
            if os.path.samestat(os.lstat(path), os.lstat(target_path)):
                return True
    return False


def _make_reference_transform(kind: ResourceKind, id: str, new_id: str) -> documents.ContentTransform:
    """Return a transform that replaces `id` with `new_id` in a dependent profile.

    It edits `extends` if `kind` is `AGENTS`, and otherwise `include` and the body's references to the included system
    prompt.
    """

    def replace_reference(dependent: IndexEntry, data: bytes) -> bytes:
        if kind is AGENTS:
            return documents.make_edit_transform({"extends": new_id})(dependent, data)
        get_document(dependent._replace(content=parse_content(AGENTS, data)))
        try:
            return rename_fragment(data.decode(), id, new_id).encode()
        except ParseError as error:
            raise documents.make_rejection_error(error) from None

    return replace_reference
