"""Reading the earlier versions of profiles, system prompts, skills and eval files from the edit history.

This history, which `Store` records on each write, is independent of git. Each writable layer (the project, or the
user's personal directory) has its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from directory.backends.cached_file import format_timestamp
from directory.backends.layers import Layer
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import ResourceKind
from directory.errors import InvalidInputError, NotFoundError
from directory.filesystem.paths import format_path
from directory.models.base import SourceInfo
from directory.services.lookup import make_not_found_error, validate_resource_id
from directory.services.workspace import Workspace
from directory.store import history
from directory.store.history import WRITTEN, HistoryRecord, StoredText
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.text.formatting import quote_for_message

if TYPE_CHECKING:
    from directory.models.history import HistoryListing


def list_versions(workspace: Workspace, kind: ResourceKind, id: str) -> HistoryListing:
    """Return the earlier versions of `id`, newest first."""
    from directory.models.history import HistoryEntry, HistoryListing

    id = validate_resource_id(kind, id)
    store = workspace.store
    entry = store.find_entry(kind, id)
    versions = [
        HistoryEntry(
            revision=record.revision,
            replaced_at=format_timestamp(record.nanoseconds / 1e9),
            op="external" if record.category == WRITTEN else stored_text.op,
            bytes=len(stored_text.data),
            source=build_record_source_info(kind, record, stored_text),
            principal=stored_text.principal,
        )
        for record, stored_text in _read_earlier_versions(store, kind, id)
    ]
    if entry is None and not versions:
        raise make_not_found_error(store, kind, id)
    return HistoryListing(versions=versions)


def _read_earlier_versions(store: Store, kind: ResourceKind, id: str) -> Iterator[tuple[HistoryRecord, StoredText]]:
    """Yield each history record of `id` with its text, newest first.

    A `WRITTEN` record stores the text that a write produced. It is omitted as a duplicate if the current file, or the
    next newer record in its layer, has the same revision.
    """
    newer_revision_by_layer: dict[Layer, str | None] = {}
    layers = store.get_writable_layers(kind)
    with store.read_entries(kind, id, include_shadowed=True) as snapshot:
        for directory in reversed(snapshot.list_directories(kind)):  # A layer can have two skill directories.
            file = directory.files_by_id.get(id)
            if file and directory.layer.writable:
                newer_revision_by_layer[directory.layer] = file.content.revision
    for record in history.list_records(layers, kind, id):
        if record.category == WRITTEN and record.revision == newer_revision_by_layer.get(record.layer):
            continue
        stored_text = history.read_record(record)
        if stored_text:
            newer_revision_by_layer[record.layer] = record.revision
            yield record, stored_text


def find_stored_version(
    workspace: Workspace, kind: ResourceKind, id: str, revision: str
) -> tuple[HistoryRecord, StoredText]:
    """Return the newest record of `id` at `revision`, from the highest layer that has one."""
    for layer in workspace.store.get_writable_layers(kind):
        for record in history.list_records([layer], kind, id):
            stored_text = history.read_record(record) if record.revision == revision else None
            if stored_text:
                return record, stored_text
    raise NotFoundError(
        f'"{id}" has no version {quote_for_message(revision)}.', hint="list its history to see the revisions."
    )


def build_record_source_info(kind: ResourceKind, record: HistoryRecord, stored_text: StoredText) -> SourceInfo:
    """Return the layer of `record`, and the path at which `stored_text` was saved."""
    path = record.layer.get_directory(kind) / stored_text.relative_path
    return SourceInfo(kind=record.layer.kind, path=format_path(str(path)))


def list_deleted_entries(store: Store, kind: ResourceKind) -> list[IndexEntry]:
    """Return an entry with the last text of each deleted id. An id is deleted if it has history but no file."""
    if store.layers[0].commit:
        raise InvalidInputError(
            "`deleted` and `ref` are mutually exclusive, since history has no refs.", hint="omit one of them."
        )
    layers = store.get_writable_layers(kind)
    with store.read_cached() as snapshot:
        existing_ids = snapshot.get_ids(kind)
    deleted_entries = []
    for id in sorted(history.list_ids(layers, kind) - existing_ids):
        for record in history.list_records(layers, kind, id):
            stored_text = history.read_record(record)
            if stored_text:
                file = MemoryFile(
                    kind, record.layer, stored_text.relative_path, stored_text.data, record.nanoseconds / 1e9
                )
                deleted_entries.append(IndexEntry(id, file, file.content, (), None))
                break
    return deleted_entries
