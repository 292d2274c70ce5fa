"""Applying a write to a second `Store` that reads the same files.

The second store's events then have the write's `op` and author, instead of reporting an external change.
"""

from contextlib import ExitStack, suppress

from directory.backends.cached_file import FileContent
from directory.backends.filesystem import FilesystemBackend
from directory.errors import UnavailableError
from directory.store.change_publisher import ChangePublisher
from directory.store.store_state import StoreState
from directory.store.write_plan import WritePlan


class WriteMirror:
    """Forwards writes to the store that has `state` and `publisher`. Both stores must share one lock."""

    def __init__(self, state: StoreState, publisher: ChangePublisher) -> None:
        self._state = state
        self._publisher = publisher

    def prepare_write(self, plan: WritePlan, exit_stack: ExitStack) -> None:
        """Mark `plan` as this process's write until `exit_stack` is closed, to avoid listing its directory again."""
        backend = self._find_backend(plan)
        if backend and "/" not in plan.relative_path:
            exit_stack.enter_context(backend.track_local_write())

    def publish_write(self, plan: WritePlan, content: FileContent) -> None:
        """Record that `plan` was executed. The caller must have held `state.lock` since before the file changed."""
        backend = self._find_backend(plan)
        if backend is None:
            return
        # Ignore `UnavailableError`: the write has succeeded, and the second store's next poll will detect the change.
        with suppress(UnavailableError):
            if plan.data is not None:
                backend.put_file(plan.relative_path, content)
            elif plan.relative_path in backend.files:
                backend.remove_file(backend.files[plan.relative_path])
            self._publisher.publish_changes(plan.op)

    def _find_backend(self, plan: WritePlan) -> FilesystemBackend | None:
        """Return the backend that `plan` changes, or None if the second store needs no update.

        No update is needed while `state.is_tracking` is False. The second store then publishes no events, and its next
        read checks the disk.
        """
        if not self._state.is_tracking:
            return None
        if all(backend.layer is not plan.layer for backend in self._state.writable_backends[plan.kind]):
            return None
        return self._state.get_writable_backend(plan.kind, plan.layer, plan.replaced_file)
