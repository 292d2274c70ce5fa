"""Detecting takeovers: an id that would silently resolve to a different file after a deletion.

If several files in one layer (a root directory of profiles) map to an id, the least nested file gets the id. Deleting
that file passes the id to the next file, its successor, and so changes the parent of every profile that extends the id.
"""

from typing import get_args

from directory.backends.cached_file import CachedFile
from directory.backends.id_index import ID_CONFLICT_RULE, IdIndex
from directory.backends.resource_kinds import AGENTS, PROMPTS, ResourceKind
from directory.models.base import Mode
from directory.profile.errors import ParseError
from directory.profile.ids import fold_case, normalize_id
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.text.formatting import format_name_list


def describe_id_takeover(store: Store, kind: ResourceKind, id: str) -> str | None:
    """Return a message if deleting `id` would pass an id that has dependents to another file, or else None.

    A file with `id` in a layer of lower precedence does not count. A user who deletes an override intends to get the
    overridden file.
    """
    store.start_change_tracking()
    with store.read_ids(kind, recursive=True) as snapshot:
        file = snapshot.find_file(kind, id)
        successors = find_successors(snapshot, file) if file and file.layer.writable else {}
    if not successors:
        return None
    with store.read_files():  # A dependent may have just been edited.
        dependents_by_id = {
            reassigned_id: _find_dependents(store, kind, reassigned_id, id) for reassigned_id in successors
        }
    for reassigned_id, successor in sorted(successors.items()):
        dependents = dependents_by_id[reassigned_id]
        if dependents:
            layer_suffix = "" if successor.layer.kind == "project" else f" ({successor.layer.kind} layer)"
            names = format_name_list(dependents)
            return (
                f'{successor.display_path}{layer_suffix} would take over the id "{reassigned_id}", '
                f"which {names} would use"
            )
    return None


def find_successors(snapshot: Snapshot, file: CachedFile) -> dict[str, CachedFile]:
    """Return each id that would pass to another file if `file` were removed, with that file."""
    directory = snapshot.get_directory(file.kind, file.layer)
    # Only two groups of files can be affected: those that map to the same id as another file, and those whose id equals
    # the path-derived id of such a file.
    candidate_files: set[CachedFile] = set()
    for conflicting_files in directory.conflicts.values():
        candidate_files.update(conflicting_files)
    path_ids = {normalize_id(other_file.relative_path) for other_file in candidate_files} - directory.conflicts.keys()
    candidate_files.update(directory.files_by_id[path_id] for path_id in path_ids & directory.files_by_id.keys())
    remaining_index = IdIndex(file.kind)
    for other_file in candidate_files - {file}:
        remaining_index.add_file(other_file)
    remaining_index.resolve_conflicts()

    successors = {}
    for id in {*directory.conflicts, *path_ids}:
        current_file = directory.files_by_id.get(id)
        if (
            current_file is None
            or snapshot.find_file(file.kind, id) is not current_file
            or _is_id_conflict(current_file)
        ):
            continue
        successor = remaining_index.files_by_id.get(id)
        if successor is None and current_file is not file:
            successor = snapshot.find_file(file.kind, id, 1)
        if successor and successor is not current_file and not _is_id_conflict(successor):
            successors[id] = successor
    return successors


def find_invalid_dependents(store: Store, id: str) -> list[CachedFile]:
    """Return the invalid profiles whose text contains `id`. Once repaired, they may extend or include `id`."""
    with store.read_cached() as snapshot:
        entries = [entry for entry in snapshot.list_entries(AGENTS) if entry.id != id]
    invalid_files = [
        entry.file for entry in entries if entry.content.revision and isinstance(entry.content.document, ParseError)
    ]
    return [file for file in invalid_files if id in fold_case(file.read().decode(errors="replace"))]


def _find_dependents(store: Store, kind: ResourceKind, id: str, deleted_id: str) -> list[str]:
    with store.read_cached() as snapshot:
        dependents = snapshot.list_dependents(kind, id)
    if kind is AGENTS and deleted_id in dependents:
        dependents.remove(deleted_id)
    if kind is PROMPTS and id in get_args(Mode):
        dependents.append(f"the mode {id}")
    return dependents + [file.display_path for file in find_invalid_dependents(store, id)]


def _is_id_conflict(file: CachedFile) -> bool:
    """Return whether `file` is the placeholder for an id conflict, which is reported as an error."""
    return isinstance(file.document, ParseError) and file.document.rule == ID_CONFLICT_RULE
