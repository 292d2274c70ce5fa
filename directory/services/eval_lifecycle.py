"""Renaming, deleting and restoring a profile's eval files (`ID.eval.yaml`) together with the profile.

A layer is a root directory of profiles, such as the project or the user's personal directory.
"""

import os
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from directory.backends.cached_file import CachedFile, parse_content
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.errors import ConflictError
from directory.filesystem.permissions import Permissions
from directory.services import documents, lookup, restore
from directory.services.workspace import Workspace
from directory.store import history
from directory.store.store import Store
from directory.store.write_plan import ConcurrentModificationError, ExistingFile, WritePlan, WriteResult, plan_deletion


class EvalFileMove(NamedTuple):
    """One eval file to rename, by executing `copy_plan` and then deleting `original`."""

    original: ExistingFile
    copy_plan: WritePlan | None
    """None if an interrupted rename has already made the copy."""


def find_eval_files(store: Store, id: str) -> list[CachedFile]:
    """Return the writable eval files of the profile `id`, lowest precedence first."""
    with store.read_files(EVALS) as snapshot:
        if not any(directory.list_files() for directory in snapshot.list_directories(EVALS)):
            return []
        from directory.evals.catalog import CaseCatalog  # Import `evals` only if the project has eval files.

        return [file for file in CaseCatalog(snapshot).list_own_files(id) if file.layer.writable]


def plan_eval_file_moves(store: Store, id: str, new_id: str) -> list[EvalFileMove]:
    """Plan to move the eval files of `id` to `new_id`. Raise `ConflictError` if `new_id` has a different one."""
    moves = []
    for file in find_eval_files(store, id):
        data = file.read()
        with store.read_cached() as snapshot:
            existing_file = snapshot.get_directory(EVALS, file.layer).files_by_id.get(new_id)
        if existing_file:
            if existing_file.read() != data:
                raise ConflictError(
                    f"{existing_file.display_path} already exists.", hint="move it, or choose another id."
                )
            moves.append(EvalFileMove(ExistingFile(file, data), None))
            continue
        path = PurePosixPath(file.relative_path)
        copy_plan = WritePlan(
            kind=EVALS,
            id=new_id,
            op="create",
            layer=file.layer,
            relative_path=str(path.with_name(new_id + "".join(path.suffixes[-2:]))),
            data=data,
            content=parse_content(EVALS, data),
            permissions=Permissions.from_path(file.path),
            link=file.link,
        )
        moves.append(EvalFileMove(ExistingFile(file, data), copy_plan))
    return moves


def copy_eval_files(store: Store, moves: list[EvalFileMove]) -> None:
    for move in moves:
        if move.copy_plan:
            _write_plan(store, replace(move.copy_plan, shadows=store.find_write_target(EVALS, move.copy_plan.id)))


def delete_eval_file(store: Store, id: str, original: ExistingFile, *, saves_text: bool = True) -> None:
    plan = plan_deletion(EVALS, id, original, saves_text=saves_text)
    _write_plan(store, plan)


def delete_profile(workspace: Workspace, id: str, expected_revision: str | None, *, force: bool) -> WriteResult:
    """Delete the profile `id`, and then its eval file. Both texts are saved in history."""
    id = lookup.validate_id(id)
    eval_file = _find_same_layer_eval_file(workspace.store, id)
    result = documents.delete_document(workspace, AGENTS, id, expected_revision, force=force)
    if eval_file:
        delete_eval_file(workspace.store, id, eval_file)
    return result


def restore_profile(workspace: Workspace, id: str, revision: str, expected_revision: str | None) -> WriteResult:
    """Restore the version `revision` of the profile `id`, with the eval file that was deleted with it."""
    previous_entry = workspace.store.find_write_target(AGENTS, lookup.validate_id(id))
    result = restore.restore_version(workspace, AGENTS, id, revision, expected_revision)
    was_deleted = previous_entry is None or previous_entry.file.layer is not result.file.layer
    _restore_deleted_eval_file(workspace.store, result.id, None if was_deleted else revision)
    return result


def _find_same_layer_eval_file(store: Store, id: str) -> ExistingFile | None:
    """Return the eval file of the profile `id` that is in the profile's layer. It is deleted with the profile."""
    entry = store.find_write_target(AGENTS, id)
    if entry is None or not _may_have_eval_file(entry.file):
        return None
    files = [file for file in find_eval_files(store, id) if file.layer is entry.file.layer and file.content.revision]
    return ExistingFile(files[0], files[0].read()) if files else None


def _restore_deleted_eval_file(store: Store, id: str, profile_revision: str | None) -> None:
    """Restore the eval file that was deleted with the profile `id`, unless the profile has a new eval file.

    If `profile_revision` is set, restore the eval file only if the profile was deleted at that revision. A new profile
    that reuses the id therefore does not get the eval cases of the deleted profile.
    """
    layers = store.get_writable_layers(EVALS)
    eval_records = history.list_records(layers, EVALS, id)
    if not eval_records or eval_records[0].category != history.DELETED:
        return
    eval_record = eval_records[0]
    profile_deletions = [
        record for record in history.list_records([eval_record.layer], AGENTS, id) if record.category == history.DELETED
    ]
    stored_text = history.read_record(eval_record)
    profile_file = lookup.get_entry(store, AGENTS, id).file
    if stored_text is None or not profile_deletions or profile_deletions[0].nanoseconds > eval_record.nanoseconds:
        return
    if profile_revision not in (None, profile_deletions[0].revision):
        return
    if profile_file.layer is not eval_record.layer or any(
        file.layer is eval_record.layer for file in find_eval_files(store, id)
    ):
        return
    file_name = AGENTS.derive_id(profile_file.relative_path) + EVALS.suffixes[0]
    plan = WritePlan(
        kind=EVALS,
        id=id,
        op="create",
        layer=eval_record.layer,
        relative_path=str(PurePosixPath(profile_file.relative_path).with_name(file_name)),
        data=stored_text.data,
        content=parse_content(EVALS, stored_text.data),
        shadows=store.find_write_target(EVALS, id),
        permissions=stored_text.permissions.restrict_to_owner()
        if stored_text.in_private_directory
        else stored_text.permissions,
    )
    _write_plan(store, plan)


def _may_have_eval_file(profile_file: CachedFile) -> bool:
    """Return whether a file with a conventional eval file name for `profile_file` exists.

    If none exists, the profile can be deleted without scanning the directory for eval files.
    """
    directories = {os.path.dirname(profile_file.path), str(profile_file.layer.get_directory(AGENTS))}
    stems = {PurePosixPath(profile_file.relative_path).stem, AGENTS.derive_id(profile_file.relative_path)}
    file_names = [stem + suffix for stem in stems for suffix in EVALS.suffixes]
    return any(
        os.path.lexists(os.path.join(directory, file_name)) for directory in directories for file_name in file_names
    )


def _write_plan(store: Store, plan: WritePlan) -> None:
    try:
        store.write(plan)
    except ConcurrentModificationError:
        raise ConflictError(
            f"{plan.relative_path} was modified concurrently, and is left unchanged.", hint="check it."
        ) from None
