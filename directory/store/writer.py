"""The write methods of a `Store`.

A write locks its layer (a root directory of profiles), and checks its `WritePlan` against the disk. It then writes a
temporary file, saves the old and new texts as history records, renames the temporary file, and syncs.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from directory.audit.pending import FileChange, add_audit_change
from directory.backends.cached_file import CachedFile, FileContent, compute_revision
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, ResourceKind
from directory.filesystem.atomic_write import (
    CAN_SYNC_BY_PATH,
    SyncBatch,
    remove_if_abandoned,
    translate_storage_errors,
    write_new_files,
)
from directory.filesystem.permissions import Permissions
from directory.store.change_detection import ChangeDetector
from directory.store.change_publisher import ChangePublisher
from directory.store.file_write import FileWrite
from directory.store.history import StoredText
from directory.store.history_writer import HistoryUpdate, is_in_private_directory
from directory.store.layered_index import IndexEntry
from directory.store.state_directory import prepare_history_root
from directory.store.store_state import StoreState
from directory.store.write_lock import WriteLocks
from directory.store.write_mirror import WriteMirror
from directory.store.write_plan import ConcurrentModificationError, ExistingFile, WritePlan, WriteResult

_BATCH_SIZE = 256


class Writer:
    """Implements the write methods of `Store`, which documents them."""

    def __init__(self, state: StoreState, detector: ChangeDetector, publisher: ChangePublisher) -> None:
        self._state = state
        self._detector = detector
        self._publisher = publisher
        self.locks = WriteLocks(state.layers)
        self.mirrors: list[WriteMirror] = []
        """A `WriteMirror` for each other store that reads the same files."""

    def find_target(self, kind: ResourceKind, id: str, is_new: bool) -> IndexEntry | None:
        with self._state.lock:
            self._detector.refresh_write_target(kind, id, is_new)
            return self._state.indexes[kind].get_entry(id)

    def write(self, plan: WritePlan) -> WriteResult:
        with self.locks.acquire(plan.layer, resource_key=(plan.kind, plan.id)):
            if not self._is_plan_current(plan):
                raise ConcurrentModificationError
            self._remove_abandoned_files(plan.layer)
            with translate_storage_errors():
                return self._execute_plan(plan)

    def update_many(self, plans: Sequence[WritePlan]) -> dict[str, WriteResult]:
        results: dict[str, WriteResult] = {}
        layers = {plan.layer for plan in plans}
        with self.locks.acquire(*layers), translate_storage_errors("Some files may have been changed"):
            for start in range(0, len(plans), _BATCH_SIZE):
                results |= self._execute_batch(plans[start : start + _BATCH_SIZE])
        return results

    def create_files(self, layer: Layer, kind: ResourceKind, data_by_id: Mapping[str, bytes]) -> None:
        directory = layer.get_directory(kind)
        layer.get_boundary(kind).require(directory)
        with self.locks.acquire(layer), translate_storage_errors("Some files may have been created"):
            self._remove_abandoned_files(layer)
            write_new_files(directory, {f"{id}.md": data for id, data in data_by_id.items()})
            history_root = prepare_history_root(layer)
            for id, data in data_by_id.items():
                path = directory / f"{id}.md"
                permissions = Permissions.from_path(path)
                is_private = is_in_private_directory(layer, path)
                history_update = HistoryUpdate(layer, kind, id, SyncBatch(), history_root)
                history_update.save_written(StoredText("create", path.name, data, None, permissions, is_private))
                history_update.prune()
                add_audit_change(FileChange(kind.name, id, layer.kind, None, compute_revision(data)))

    def _is_plan_current(self, plan: WritePlan) -> bool:
        """Return True if the state that `plan` expects is still the state on the disk."""
        if plan.replaces:
            return plan.replaces.is_unchanged()
        expected_entry = plan.shadows
        actual_entry = self.find_target(plan.kind, plan.id, is_new=plan.op == "create")
        if expected_entry is None or actual_entry is None:
            return expected_entry is actual_entry
        return (
            actual_entry.file.path == expected_entry.file.path
            and actual_entry.content.revision == expected_entry.content.revision
        )

    def _remove_abandoned_files(self, layer: Layer) -> None:
        """Remove the temporary files that killed writers left in `layer`, whose write lock the caller holds."""
        with self._state.lock:
            for backend in self._state.list_disk_backends():
                if backend.layer is not layer:
                    continue
                for path in list(backend.temporary_paths):
                    if backend.boundary.contains(os.path.dirname(path)):
                        remove_if_abandoned(path)
                    if not os.path.lexists(path):
                        backend.temporary_paths.remove(path)

    def _execute_plan(self, plan: WritePlan) -> WriteResult:
        if plan.replaces and plan.data == plan.replaces.data:
            _record_audit_change(plan)
            return self._build_unchanged_result(plan, plan.replaces)
        # Sync on a background thread only for a single writer. Concurrent writers already overlap their fsync calls, so
        # the thread would only cost CPU time. Start no thread unless a `Watcher` is running, because a process without
        # one may fork.
        is_only_writer = self.locks.holder_count == 1
        sync_batch = SyncBatch(
            uses_background_thread=plan.replaces is not None and is_only_writer and self._state.is_watched
        )
        with ExitStack() as exit_stack:
            return self._commit_write(self._prepare_write(plan, exit_stack, sync_batch))

    def _execute_batch(self, plans: Sequence[WritePlan]) -> dict[str, WriteResult]:
        sync_batch = SyncBatch(is_deferred=CAN_SYNC_BY_PATH)
        file_writes = []
        results = {}
        with ExitStack() as exit_stack:
            for plan in plans:
                with suppress(ConcurrentModificationError):
                    file_writes.append(self._prepare_write(plan, exit_stack, sync_batch))
            sync_batch.flush()
            exit_stack.callback(sync_batch.flush)
            for file_write in file_writes:
                with suppress(ConcurrentModificationError):
                    results[file_write.plan.id] = self._commit_write(file_write)
        return results

    def _prepare_write(self, plan: WritePlan, exit_stack: ExitStack, sync_batch: SyncBatch) -> FileWrite:
        for mirror in self.mirrors:
            mirror.prepare_write(plan, exit_stack)
        return FileWrite(
            self._state.get_writable_backend(plan.kind, plan.layer, plan.replaced_file), plan, exit_stack, sync_batch
        )

    def _commit_write(self, file_write: FileWrite) -> WriteResult:
        with ExitStack() as after_unlock, self._state.lock:
            file_write.swap()
            _record_audit_change(file_write.plan)
            after_unlock.enter_context(
                translate_storage_errors("The change was made, but may not survive a power failure")
            )
            after_unlock.callback(file_write.finish)
            # `swap` and `update_backend` run in one critical section. Otherwise a reader could detect the change first,
            # and publish it as another process's change (`external`).
            file = file_write.update_backend()
            changed_ids = self._publisher.publish_changes(file_write.plan.op)
            for mirror in self.mirrors:
                mirror.publish_write(file_write.plan, file_write.content)
            return self._build_result(file_write.plan, file, file_write.content, changed_ids)

    def _build_unchanged_result(self, plan: WritePlan, existing_file: ExistingFile) -> WriteResult:
        try:
            modified_time = os.stat(existing_file.file.path).st_mtime
        except FileNotFoundError:
            raise ConcurrentModificationError from None
        content = plan.content or existing_file.file.content
        with self._state.lock:
            return self._build_result(plan, existing_file.file, content._replace(modified=modified_time), set())

    def _build_result(
        self, plan: WritePlan, file: CachedFile, content: FileContent, changed_ids: set[str]
    ) -> WriteResult:
        resolver = self._state.resolver
        resolved = resolver.resolve(plan.id) if plan.kind is AGENTS else None
        affected_ids = sorted(changed_ids - {plan.id} if plan.kind is AGENTS else changed_ids)
        chain_errors = {}
        for id in sorted(resolver.broken_ids.intersection(affected_ids)):
            profile = resolver.resolve(id)
            if profile and profile.error:
                chain_errors[id] = profile.error
        return WriteResult(plan.id, file, content, affected_ids, resolved, chain_errors)


def _record_audit_change(plan: WritePlan) -> None:
    old_revision = compute_revision(plan.replaces.data) if plan.replaces else None
    new_revision = None
    if plan.data is not None:
        new_revision = plan.content.revision if plan.content else compute_revision(plan.data)
    add_audit_change(FileChange(plan.kind.name, plan.id, plan.layer.kind, old_revision, new_revision))
