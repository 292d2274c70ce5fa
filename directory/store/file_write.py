"""One change to one file, in three phases: write a temporary file, swap it with the target atomically, and sync.

The caller must hold the write lock of the file's layer (its root directory of profiles). History is the saved copies of
the texts that writes replaced, deleted or wrote.
"""

from contextlib import ExitStack, nullcontext
from pathlib import Path

from directory.authorization import get_named_principal_id
from directory.backends.cached_file import CachedFile, parse_content
from directory.backends.filesystem import FilesystemBackend
from directory.errors import ConflictError
from directory.filesystem.atomic_write import (
    SyncBatch,
    exchange_files,
    make_directory,
    remove_abandoned_files,
    rename_no_replace,
    retry_on_sharing_violation,
    stage_file,
)
from directory.filesystem.permissions import Permissions
from directory.store.history import StoredText
from directory.store.history_writer import HistoryUpdate, is_in_private_directory
from directory.store.write_plan import ConcurrentModificationError, WritePlan


class FileWrite:
    """A write whose temporary file and history records exist. The target file is unchanged until `swap`."""

    def __init__(
        self, backend: FilesystemBackend, plan: WritePlan, exit_stack: ExitStack, sync_batch: SyncBatch
    ) -> None:
        """Stage the write that `plan` describes.

        Closing `exit_stack` removes the temporary file. If `swap` has not succeeded, closing `exit_stack` also removes
        the history records that were added.
        """
        self.plan = plan
        self._backend = backend
        self._target_path = _find_target_path(backend, plan)
        self._directory = self._target_path.parent
        self._sync_batch = sync_batch
        self._history_update = HistoryUpdate(plan.layer, plan.kind, plan.id, sync_batch)
        self._overwritten_data: bytes | None = None
        """The bytes that the target had at the moment of the swap, if they could be read."""
        self._temporary_path: Path | None = None

        existing_file = plan.replaces
        permissions = _read_permissions(existing_file.file.path) if existing_file else plan.permissions
        modified_time = 0.0
        make_directory(self._directory)
        if "/" not in plan.relative_path:
            exit_stack.enter_context(backend.track_local_write())
        if plan.data is not None:
            self._temporary_path = exit_stack.enter_context(
                stage_file(self._directory, plan.data, permissions=permissions, sync=not sync_batch.syncs_after_close)
            )
            modified_time = self._temporary_path.stat().st_mtime
            permissions = Permissions.from_path(self._temporary_path)
        assert permissions
        content = plan.content
        if content is None:
            content = parse_content(plan.kind, existing_file.data if existing_file else b"")
        self.content = content._replace(modified=modified_time)

        link_target = existing_file.file.link if existing_file else plan.link
        data_path = self._directory / plan.link if plan.link else self._target_path
        is_private = is_in_private_directory(plan.layer, data_path)
        principal = get_named_principal_id()
        self._record_template = StoredText(
            plan.op, plan.relative_path, b"", link_target, permissions, is_private, principal
        )
        self._rollback_stack = exit_stack.enter_context(ExitStack())
        self._rollback_stack.callback(self._history_update.roll_back)
        with sync_batch.sync_during_block(self._temporary_path) if self._temporary_path else nullcontext():
            if existing_file and plan.saves_replaced_text:
                self._history_update.save_replaced(self._record_template._replace(data=existing_file.data))
            if plan.data is not None:
                self._history_update.save_written(self._record_template._replace(data=plan.data))

    def swap(self) -> None:
        """Change the target atomically. Raise `ConcurrentModificationError` if it changed after `plan` was made."""
        retry_on_sharing_violation(self._replace_target)
        self._rollback_stack.pop_all()

    def update_backend(self) -> CachedFile:
        """Record the swap in the backend, and return the file.

        The caller must have held `StoreState.lock` since before calling `swap`.
        """
        if self.plan.replaces and self.plan.data is None:
            self._backend.remove_file(self.plan.replaces.file)
            return self.plan.replaces.file
        return self._backend.put_file(self.plan.relative_path, self.content)

    def finish(self) -> None:
        """Make the swap durable, and prune history."""
        # An external editor may have saved the file between `is_unchanged` and the swap. Add the editor's text to
        # history.
        if (
            self.plan.replaces
            and self._overwritten_data is not None
            and self._overwritten_data != self.plan.replaces.data
        ):
            self._history_update.save_concurrent_edit(self._record_template._replace(data=self._overwritten_data))
        self._sync_batch.add_directory(self._directory)
        self._history_update.prune()

    def _replace_target(self) -> None:
        plan = self.plan
        if plan.replaces and not plan.replaces.is_unchanged():
            raise ConcurrentModificationError
        if plan.replaces or self._temporary_path is None:
            self._overwritten_data = exchange_files(self._temporary_path, self._target_path)
            return
        try:
            if plan.link:
                self._target_path.symlink_to(plan.link)
            else:
                rename_no_replace(self._temporary_path, self._target_path)
        except FileExistsError:
            raise ConflictError(
                f"{plan.relative_path} already exists.", hint="update it, or choose another id."
            ) from None


def _read_permissions(path: str) -> Permissions:
    try:
        return Permissions.from_path(path)
    except FileNotFoundError:
        raise ConcurrentModificationError from None


def _find_target_path(backend: FilesystemBackend, plan: WritePlan) -> Path:
    """Return the path that `plan` changes, which must be within `backend.boundary`.

    For an update of a symlink, return the symlink's target.
    """
    path = Path(backend.root.path, plan.relative_path)
    backend.boundary.require(path.parent)
    if plan.link:
        backend.boundary.require(path.parent / plan.link)
    if plan.replaces and plan.data is not None and path.is_symlink():
        path = path.resolve()
        backend.boundary.require(path)
        # `Writer` removes abandoned temporary files only from the layer's directories. A symlink's target may be
        # elsewhere, so remove them from the target's directory here.
        remove_abandoned_files(path.parent)
    return path
