"""Restoring a version from history to its original path and layer (the project, or the user's personal directory)."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from directory.backends.cached_file import parse_content
from directory.backends.id_index import get_path_depth
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.errors import ConflictError
from directory.filesystem.containment import Boundary
from directory.filesystem.errors import suppress_file_errors
from directory.filesystem.permissions import Permissions
from directory.profile.ids import normalize_id
from directory.services.documents import make_id_conflict_error, plan_replacement, read_at_revision, write_with_retry
from directory.services.history import find_stored_version
from directory.services.lookup import validate_resource_id
from directory.services.workspace import Workspace
from directory.store import history
from directory.store.history_writer import is_in_private_directory
from directory.store.layer_directory import LayerDirectory
from directory.store.layered_index import IndexEntry
from directory.store.write_plan import WritePlan, WriteResult


def restore_version(
    workspace: Workspace, kind: ResourceKind, id: str, revision: str, expected_revision: str | None
) -> WriteResult:
    """Restore the version `revision` of `id`.

    `expected_revision` is the revision that the current file must have, or "" if no file may exist.
    """
    id = validate_resource_id(kind, id)
    store = workspace.store
    initial_entry = store.find_write_target(kind, id)
    record, stored_text = find_stored_version(workspace, kind, id, revision)
    layer = record.layer
    content = parse_content(kind, stored_text.data)
    with store.read_cached() as snapshot:
        relative_path = _get_restore_path(snapshot.get_directory(kind, layer), id, stored_text.relative_path)

    def make_plan(entry: IndexEntry | None) -> WritePlan:
        if expected_revision == "" and entry:
            raise make_id_conflict_error(entry, "read it, and pass its revision as `replaces`")
        if entry and store.layers.index(entry.file.layer) < store.layers.index(layer):
            raise ConflictError(
                f'that version is of your personal "{id}", which {entry.file.display_path} shadows in this project.',
                hint="restore it from outside the project.",
            )
        if entry and entry.file.layer is layer and not _has_taken_over_id(entry, relative_path):
            entry, old_data = read_at_revision(workspace, kind, id, entry, expected_revision)
            return plan_replacement(workspace, entry, old_data, stored_text.data, content)
        if expected_revision:
            read_at_revision(workspace, kind, id, entry, expected_revision)
        path = layer.get_directory(kind) / relative_path
        return WritePlan(
            kind=kind,
            id=id,
            op="update" if initial_entry else "create",
            layer=layer,
            relative_path=relative_path,
            data=stored_text.data,
            content=content,
            shadows=entry,
            link=_get_restorable_symlink(layer.get_boundary(kind), path, stored_text),
            permissions=_get_permissions(layer, path, stored_text),
        )

    return write_with_retry(store, kind, id, make_plan, is_new=initial_entry is None)


def _get_restore_path(directory: LayerDirectory, id: str, stored_path: str) -> str:
    """Return `stored_path` if it is inside `directory` and a file there would still have `id`, else `ID.md`."""
    default_path = f"{id}.md"
    path = PurePosixPath(stored_path)
    has_unsafe_part = any(part.startswith(".") or "\\" in part or ":" in part for part in path.parts)
    if path.is_absolute() or has_unsafe_part or path.suffix != ".md":
        return default_path
    derived_id = directory.kind.derive_id(stored_path)
    if derived_id == id:
        return str(path)
    # If several paths derive the same id, the least nested file gets that id. Each other file gets a qualified id,
    # which is derived from its full path.
    conflicting_file = directory.files_by_id.get(derived_id)
    has_qualified_id = (
        conflicting_file is not None
        and conflicting_file.relative_path != stored_path
        and get_path_depth(conflicting_file.relative_path) <= get_path_depth(stored_path)
    )
    if has_qualified_id and normalize_id(stored_path) == id:
        return str(path)
    return default_path


def _has_taken_over_id(entry: IndexEntry, relative_path: str) -> bool:
    """Return True if `entry` is a different file that got its id when the file at `relative_path` was deleted.

    Return False if `entry` is the same file at a new path.
    """
    file = entry.file
    if get_path_depth(relative_path) >= get_path_depth(file.relative_path):
        return False
    for record in history.list_records([file.layer], file.kind, entry.id):
        stored_text = history.read_record(record)
        if stored_text and stored_text.relative_path == relative_path:
            return stored_text.op == "delete"
    return False


def _get_permissions(layer: Layer, path: Path, stored_text: history.StoredText) -> Permissions:
    """Return the permissions that were saved with `stored_text`.

    If the file was in a directory that other users cannot access and `path` is not, restrict the permissions to the
    owner.
    """
    if stored_text.in_private_directory and not (path.parent.is_dir() and is_in_private_directory(layer, path)):
        return stored_text.permissions.restrict_to_owner()
    return stored_text.permissions


def _get_restorable_symlink(boundary: Boundary, path: Path, stored_text: history.StoredText) -> str | None:
    """Return the target of a deleted symlink, if that is a file within `boundary` that still has the stored text."""
    if not stored_text.link:
        return None
    target_path = path.parent / stored_text.link
    with suppress(ValueError), suppress_file_errors():
        has_same_size = boundary.contains(target_path) and target_path.stat().st_size == len(stored_text.data)
        if has_same_size and target_path.is_file() and target_path.read_bytes() == stored_text.data:
            return stored_text.link
    return None
