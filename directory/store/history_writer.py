"""Adding, pruning and moving history records: saved copies of the texts that writes replaced, deleted or wrote.

Each layer (a root directory of profiles) has its own history. The caller must hold that layer's write lock.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from directory.backends.cached_file import compute_revision
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.atomic_write import SyncBatch, create_file, make_directory, sync_directory
from directory.store import history
from directory.store.history import DELETED, PREDECESSOR, REPLACED, WRITTEN, HistoryRecord, StoredText
from directory.store.state_directory import find_history_roots, prepare_history_root, require_trusted_state_path

_MAX_CLOCK_SKEW_NANOSECONDS = 10**18
"""A record whose timestamp is further in the future than this (about 30 years) is neither ordered nor pruned."""


class HistoryUpdate:
    """The records that one write adds to the history of one id."""

    def __init__(
        self, layer: Layer, kind: ResourceKind, id: str, sync_batch: SyncBatch, history_root: Path | None = None
    ) -> None:
        """A caller that writes many ids can call `prepare_history_root(layer)` once and pass it as `history_root`."""
        if history_root is None:
            history_root = prepare_history_root(layer)
        self._layer = layer
        self._sync_batch = sync_batch
        self._directory = history_root.joinpath(kind.name, id)
        require_trusted_state_path(layer, self._directory)
        max_nanoseconds = time.time_ns() + _MAX_CLOCK_SKEW_NANOSECONDS
        self._has_directory = self._directory.is_dir()
        names = os.listdir(self._directory) if self._has_directory else []
        records = history.parse_record_names(layer, self._directory, names)
        self._existing_records = [record for record in records if record.nanoseconds < max_nanoseconds]
        self._added_records: list[HistoryRecord] = []

    def save_replaced(self, stored_text: StoredText) -> None:
        """Durably store a text that is about to be overwritten or deleted."""
        is_first_synced_record = all(record.category == WRITTEN for record in self._existing_records)
        path = self._save_record(
            stored_text, DELETED if stored_text.op == "delete" else REPLACED, sync=not self._sync_batch.is_deferred
        )
        self._sync_batch.add_created_file(path)
        self._sync_batch.add_directory(self._directory)
        if is_first_synced_record:
            self._sync_batch.add_directory(self._directory.parent)

    def save_written(self, stored_text: StoredText) -> None:
        """Store a text that is about to be written. This copy needs no fsync, because the file itself is synced."""
        self._save_record(stored_text, WRITTEN, sync=False)

    def save_concurrent_edit(self, stored_text: StoredText) -> None:
        """Durably store a text that another program saved just before this write overwrote it.

        This write's `WRITTEN` record gets a later timestamp, so that it stays the newest record.
        """
        written_records = [record for record in self._added_records if record.category == WRITTEN]
        self.save_replaced(stored_text)
        for record in written_records:
            record.path.replace(record._replace(nanoseconds=self._added_records[-1].nanoseconds + 1).path)

    def roll_back(self) -> None:
        """Remove the added records, after a write that changed nothing."""
        with suppress(OSError):
            for record in self._added_records:
                record.path.unlink(missing_ok=True)
            self._directory.rmdir()

    def prune(self) -> None:
        """Remove the records beyond `MAX_RECORDS`, and any `WRITTEN` record that a new record duplicates."""
        counts_by_category = Counter(record.category for record in self._added_records)
        replaced_revisions = {record.revision for record in self._added_records if record.category != WRITTEN}
        for index, record in enumerate(self._existing_records):
            if index == 0 and record.category == WRITTEN and record.revision in replaced_revisions:
                record.path.unlink(missing_ok=True)
                continue
            counts_by_category[record.category] += 1
            # The newest `WRITTEN` record is the file's current text, so it does not count toward the limit.
            max_count = history.MAX_RECORDS + 1 if record.category == WRITTEN else history.MAX_RECORDS
            if counts_by_category[record.category] > max_count:
                _expire_record(record)

    def _save_record(self, stored_text: StoredText, category: str, *, sync: bool) -> Path:
        timestamp_ns = time.time_ns()
        # Keep the records in order even if the clock goes back.
        for previous_record in (*self._existing_records[:1], *self._added_records):
            timestamp_ns = max(timestamp_ns, previous_record.nanoseconds + 1)
        record = HistoryRecord(timestamp_ns, compute_revision(stored_text.data), category, self._layer, self._directory)
        if not self._has_directory:
            make_directory(self._directory.parent)
            self._directory.mkdir(mode=0o700, exist_ok=True)
            self._has_directory = True
        self._added_records.append(record)
        # This write need not be atomic. After a crash, a truncated record does not match the hash in its name, and is
        # ignored. No text is lost, because the target file has not been replaced yet.
        path = record.path
        create_file(path, stored_text.encode(), private=True, sync=sync)
        return path


def _expire_record(record: HistoryRecord) -> None:
    """Remove `record`.

    Version 1 of the record format stored deleted texts as `REPLACED`. Move such a record to `DELETED` instead.
    """
    stored_text = history.read_record(record) if record.category != DELETED else None
    if stored_text and stored_text.op == "delete":
        record.path.replace(record._replace(category=DELETED).path)
    else:
        with suppress(IsADirectoryError):
            record.path.unlink(missing_ok=True)


def move_history(layer: Layer, kind: ResourceKind, id: str, new_id: str) -> None:
    """Move the records of `id` to `new_id`.

    The existing `REPLACED` records of `new_id` become `PREDECESSOR` records, which are pruned separately.
    """
    for history_root in find_history_roots(layer):
        source_directory = history_root / kind.name / id
        target_directory = history_root / kind.name / new_id
        records = history.list_directory_records(layer, source_directory)
        if not records:
            continue
        require_trusted_state_path(layer, target_directory)
        for record in history.list_directory_records(layer, target_directory):
            if record.category == REPLACED:
                record.path.replace(record._replace(category=PREDECESSOR).path)
        target_directory.mkdir(mode=0o700, exist_ok=True)
        for record in records:
            record.path.replace(target_directory / record.path.name)
        if any(record.category != WRITTEN for record in records):
            sync_directory(target_directory)
            sync_directory(target_directory.parent)
        with suppress(OSError):
            source_directory.rmdir()


def is_in_private_directory(layer: Layer, path: Path) -> bool:
    """Return True if other users cannot traverse some ancestor directory of `path`.

    The layer's profile directory and its ancestors are not checked, because they restrict all profiles equally.
    """
    if path.parent == layer.state_directory.parent and not path.is_symlink():
        return False
    profile_directory = os.path.realpath(layer.state_directory.parent) + os.sep
    directory = os.path.dirname(os.path.realpath(path))
    while not profile_directory.startswith(os.path.join(directory, "")) and directory != os.path.dirname(directory):
        if os.stat(directory).st_mode & 0o011 != 0o011:
            return True
        directory = os.path.dirname(directory)
    return False
