"""Rename detection: the id that a file has now, and the ids that it had in git."""

from collections import Counter
from typing import NamedTuple

from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.paths import format_path
from directory.git.repository import find_repository
from directory.models.git import GitCommit
from directory.services import git_refs, lookup, privacy
from directory.services.workspace import Workspace
from directory.store import history
from directory.store.event_log import MAX_EVENTS
from directory.store.layered_index import IndexEntry
from directory.store.store import Store

MIN_SIMILARITY = 0.5
"""The minimum fraction of equal bytes for two files to count as a rename. This is git's default."""


class FileLog(NamedTuple):
    """The commits that changed a file under any of its ids, and those ids. Both are newest first."""

    commits: list[GitCommit]
    ids: list[str]


def find_new_id(store: Store, kind: ResourceKind, id: str, revision: str, since_cursor: str | None) -> str | None:
    """Return the id to which `id` was renamed, or None if it exists, was deleted or has no unique match.

    A match is a file whose current or earlier content has `revision`. If `since_cursor` is a known event cursor, the
    file must also have been created after it.
    """
    layers = store.get_writable_layers(kind)
    with store.read_index():
        if store.find_entry(kind, id):
            return None
    records = history.list_records(layers, kind, id)
    last_version = history.read_record(records[0]) if records else None
    if last_version and last_version.op == "delete":
        return None
    entries_by_id = _get_writable_entries(store, kind)
    candidate_ids = {entry.id for entry in entries_by_id.values() if entry.content.revision == revision}
    for other_id in history.list_ids(layers, kind) & entries_by_id.keys():
        if revision in _get_history_revisions(store, kind, other_id):
            candidate_ids.add(other_id)
    if since_cursor and store.event_log.is_known_cursor(since_cursor):
        events = store.event_log.read_after(since_cursor, MAX_EVENTS)
        candidate_ids &= {event.name for event in events if event.event == kind.event and event.change == "created"}
    return candidate_ids.pop() if len(candidate_ids) == 1 else None


def read_file_log(workspace: Workspace, kind: ResourceKind, id: str, limit: int) -> FileLog:
    """Return the last `limit` commits that changed the file of `id`, following renames."""
    head_store = workspace.get_store("HEAD")
    entry = head_store.find_entry(kind, id) or _find_uncommitted_origin(workspace.store, head_store, kind, id)
    if entry is None or entry.file.layer.kind != "project":
        return FileLog([], [])
    path = entry.file.path.partition(":")[2]
    directory_prefix = path.removesuffix(entry.file.relative_path)
    options = ["--follow", "--name-status", "--no-show-signature", "--no-textconv", "--encoding=UTF-8"]
    options += [f"--max-count={limit}", git_refs.COMMIT_FORMAT]
    repository = find_repository(workspace.commit_cache.directory)
    file_log = FileLog([], [entry.id])
    lines = repository.run("-c", "core.quotePath=false", "log", *options, "HEAD", "--", path)
    for line in map(format_path, lines):
        if "\0" in line:
            file_log.commits.append(git_refs.parse_commit(line, is_own=True))
        # The file was added or copied in this commit. Stop, because the source of a copy is a different profile.
        elif line.startswith(("A", "C")):
            break
        elif line.startswith("R"):
            former_path = line.split("\t")[1]
            if not former_path.startswith(directory_prefix):
                continue
            former_id = kind.derive_id(former_path.removeprefix(directory_prefix))
            if former_id:
                file_log.ids.append(former_id)
    return file_log


def _find_uncommitted_origin(store: Store, head_store: Store, kind: ResourceKind, id: str) -> IndexEntry | None:
    """Detect an uncommitted rename: return the entry in `head_store` that was renamed to `id`, or None.

    It is the most similar to the file of `id` among the entries that are missing from the working tree.
    """
    with store.read_entries(kind, id) as snapshot:
        entry = snapshot.get_entry(kind, id)
        if entry is None:
            return None
        privacy.authorize_file(snapshot, entry.file)
    present_ids = _get_writable_entries(store, kind).keys()
    head_entries = _get_writable_entries(head_store, kind).values()
    candidates = [candidate for candidate in head_entries if candidate.id not in present_ids]
    revisions = {entry.content.revision, *_get_history_revisions(store, kind, id)}
    for candidate in candidates:
        if candidate.content.revision in revisions:
            return candidate
    data = lookup.read_entry_bytes(entry)
    best_match = None
    best_similarity = 0.0
    for candidate in candidates:
        similarity = _measure_similarity(data, candidate.file.read()) if candidate.content.revision else 0.0
        if similarity > best_similarity:
            best_match = candidate
            best_similarity = similarity
    return best_match if best_similarity >= MIN_SIMILARITY else None


def _get_writable_entries(store: Store, kind: ResourceKind) -> dict[str, IndexEntry]:
    with store.read_cached() as snapshot:
        entries = snapshot.list_entries(kind)
    return {entry.id: entry for entry in entries if entry.file.layer.kind in ("project", "user")}


def _get_history_revisions(store: Store, kind: ResourceKind, id: str) -> set[str]:
    return {record.revision for record in history.list_records(store.get_writable_layers(kind), kind, id)}


def _measure_similarity(first_data: bytes, second_data: bytes) -> float:
    """Return the total length of the lines that both texts contain, divided by the length of the longer text."""
    common_lines = Counter(first_data.splitlines(keepends=True)) & Counter(second_data.splitlines(keepends=True))
    return sum(map(len, common_lines.elements())) / max(len(first_data), len(second_data), 1)
