"""The state that the services share: the `Store` of profiles, the file watcher, and the runner that executes tasks.

The user layer is the personal profile directory of the user who runs the process. A label is a name, such as
`production`, for a set of released profiles.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from directory import config
from directory.authorization import Principal, RequestContext, RequestContextManager, get_context
from directory.backends.bundles import InstalledBundle
from directory.backends.layers import RELEASES_DIRECTORY_NAME, Layer
from directory.errors import ForbiddenError, InvalidInputError, NotFoundError, UnavailableError
from directory.filesystem.errors import raise_if_transient
from directory.filesystem.paths import StrPath, format_path, get_package_data_path, make_absolute
from directory.store.store import Store

if TYPE_CHECKING:
    from directory.audit.log import AuditLog
    from directory.evals.jobs import EvalJobRegistry
    from directory.harness.registry import HarnessRegistry
    from directory.harness.runner import Runner
    from directory.releases.catalog import ReleaseCatalog
    from directory.releases.label_view import LabelView
    from directory.services.forge_hook import ForgeHook
    from directory.store.commit_cache import CommitCache
    from directory.store.event_log import EventRecord
    from directory.store.watcher import Watcher


class _CallContextManager(RequestContextManager):
    """Sets the request context for a block, and translates transient OS errors to `UnavailableError`.

    The message of such an error contains a path. A path under `home`, the root of the user layer, is shown only to a
    caller with the `private` permission.
    """

    def __init__(self, context: RequestContext, home: Path) -> None:
        super().__init__(context)
        self._home = home

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(error_type, error, traceback)
        # Any statement can raise a transient `OSError`. Even an import needs a file descriptor.
        if isinstance(error, OSError):
            try:
                raise_if_transient(error)
            except UnavailableError as unavailable_error:
                self._redact_private_path(unavailable_error)
                raise
        elif isinstance(error, UnavailableError):
            self._redact_private_path(error)

    def _redact_private_path(self, error: UnavailableError) -> None:
        """Raise a generic error in place of `error` if its message contains a path that the caller may not see."""
        if "private" not in self.context.scopes and f"{self._home}{os.sep}" in error.message:
            raise UnavailableError("the user layer cannot be read.", hint="send a token to see the cause.") from None


class Workspace:
    """One project's store, with the caches, the watcher and the runner that are created on first use."""

    def __init__(
        self,
        layers: list[Layer],
        home: Path,
        *,
        read_only: bool = False,
        bundles: Sequence[InstalledBundle] = (),
        harnesses: StrPath | None = None,
    ) -> None:
        self._full_store = Store(layers)
        self.project = layers[0]
        self.home = home
        self.read_only = read_only
        self.bundles = bundles
        self.forge: ForgeHook | None = None
        """Set by a server that synchronizes the project with a git remote (the forge)."""
        harnesses_file = harnesses or config.get_harnesses_file()
        self._harnesses_file = make_absolute(harnesses_file) if harnesses_file else None
        self._runner: Runner | None = None
        self._eval_jobs: EvalJobRegistry | None = None
        self._watcher: Watcher | None = None
        self._shared_watcher: Watcher | None = None
        self._start_lock = threading.Lock()
        self._releases: ReleaseCatalog | None = None
        self._releases_lock = threading.Lock()
        self._label_thread: threading.Thread | None = None

    @property
    def store(self) -> Store:
        """The store of the working tree for the current caller. It depends on the caller, so do not cache it."""
        return self.get_working_store(get_context().principal)

    @cached_property
    def shared_store(self) -> Store:
        """The store of the working tree without the user layer. It loads no file until it is read."""
        from directory.store.shared_store import SharedStore

        return SharedStore(self._full_store)

    @property
    def project_path(self) -> str:
        """The path that identifies this project in run records, in the audit log and in the editor."""
        return format_path(str(self.project.agents or self.project.root))

    @cached_property
    def audit_log(self) -> "AuditLog":
        from directory.audit.log import AuditLog

        return AuditLog(config.get_state_directory(), self.project_path)

    def use_index(self) -> None:
        """Replace the store with an `IndexedStore`, which reads the CLI's on-disk cache.

        Call this before any other method, and only in a short-lived process that lists, updates or diffs.
        """
        from directory.store.indexed_store import IndexedStore

        self._full_store = IndexedStore(self._full_store.layers)

    def get_working_store(self, principal: Principal) -> Store:
        """Return the store of the working tree that `principal` reads and writes."""
        if not principal.is_named:
            return self._full_store
        # A named principal (a named token or an OIDC login) uses `shared_store`. Start its watcher on first use, so
        # that a server without named principals does not poll each file twice.
        if self._shared_watcher is None:
            with self._start_lock:
                if self._watcher and self._shared_watcher is None:
                    self._shared_watcher = self.shared_store.start_watcher()
        return self.shared_store

    def use_request_context(self, context: RequestContext) -> RequestContextManager:
        """Return a context manager that makes `context` the current request context. See `_CallContextManager`."""
        return _CallContextManager(context, self.home)

    def require_writable(self) -> None:
        """Raise `ForbiddenError` if the workspace is read-only."""
        if self.read_only:
            raise ForbiddenError(
                "this directory is read-only.", hint="make the change in the repository that it is deployed from."
            )

    def commit_writes(self) -> AbstractContextManager[None]:
        """Return a context manager that commits the writes in its block as the caller, if `self.forge` is set."""
        return self.forge.commit_writes() if self.forge else nullcontext()

    def get_store(self, ref: str | None) -> Store:
        """Return the store of the label or git ref `ref`, or of the working tree if `ref` is None."""
        if ref is None:
            return self.store
        label_view = self.find_label(ref)
        if label_view:
            return label_view.stable_store
        self.require_not_label(ref)
        try:
            return self.commit_cache.get_store(ref)
        except (NotFoundError, InvalidInputError) as error:
            if self.may_have_labels:
                self.releases.raise_if_mistyped_label(ref, error)
            raise

    @property
    def may_have_labels(self) -> bool:
        """False if the project has no releases, in which case the `releases` package need not be imported."""
        return self._releases is not None or os.access(self.project.root / RELEASES_DIRECTORY_NAME, os.F_OK)

    def find_label(self, ref: str | None) -> "LabelView | None":
        """Return the current view of the label `ref`, or None if `ref` is not a label."""
        if ref is None:
            return None
        label_view = self.releases.find_view(ref) if self.may_have_labels else None
        if label_view is None and self._is_missing_label(ref):
            return self.releases.load_view(ref)
        return label_view

    def _is_missing_label(self, ref: str) -> bool:
        """Return True if git tracks files of the label `ref`, although the working tree has no such label.

        That happens after the label's directory is deleted, or in a sparse checkout. A ref that is in `commit_cache`
        has already passed this check, and is not checked again. Repeated reads of a tag therefore start no git process.
        """
        from directory.releases.label_names import is_tracked_label

        return self.commit_cache.get_cached_store(ref) is None and is_tracked_label(self.project.root, ref)

    def require_not_label(self, ref: str) -> None:
        """Raise `InvalidInputError` if `ref`, which must be a git ref, names a label, as in `prod` or `prod~1`."""
        base_name = re.split("[~^]", ref, maxsplit=1)[0]
        if self.may_have_labels and self.releases.has_label(base_name):
            raise InvalidInputError(
                f'"{base_name}" is a label, which has steps and no commits.',
                hint=f"see `directory releases log {base_name}`, or write tags/{base_name} for the git tag.",
            )

    @property
    def releases(self) -> "ReleaseCatalog":
        if self._releases is None:
            from directory.releases.catalog import ReleaseCatalog

            with self._releases_lock:
                if self._releases is None:
                    self._releases = ReleaseCatalog(self.project, self._publish_events)
        return self._releases

    def _publish_events(self, records: "deque[EventRecord]") -> None:
        """Move `records` to the event logs of `_full_store` and `shared_store`.

        The two stores share a lock, which keeps both logs in the same order.
        """
        with self._full_store.read_cached():
            batch = [records.popleft() for _ in range(len(records))]
            self._full_store.event_log.append(batch)
            self.shared_store.event_log.append(batch)

    @cached_property
    def commit_cache(self) -> "CommitCache":
        from directory.store.commit_cache import CommitCache

        return CommitCache(self._full_store.layers)

    @cached_property
    def harness_registry(self) -> "HarnessRegistry":
        from directory.harness.registry import HarnessRegistry

        return HarnessRegistry(get_package_data_path("bundled"), self.bundles, self.home, self._harnesses_file)

    @property
    def runner(self) -> "Runner":
        if os.name != "posix":
            raise ForbiddenError("runs require POSIX process groups, which this system lacks.", hint="use WSL.")
        from directory.harness.runner import Runner

        with self._start_lock:
            if self._runner is None:
                self._runner = Runner(
                    self.harness_registry,
                    plugin_directory=self.home / "executors",
                    state_directory=config.get_state_directory(),
                    work_dir=Path.cwd(),
                )
            return self._runner

    @property
    def eval_jobs(self) -> "EvalJobRegistry":
        from directory.evals.jobs import EvalJobRegistry

        with self._start_lock:
            if self._eval_jobs is None:
                self._eval_jobs = EvalJobRegistry()
            return self._eval_jobs

    def start_watching(self) -> "Watcher":
        """Start the file watcher unless it is running, and return it."""
        with self._start_lock:
            if self._watcher is None:
                self._watcher = self._full_store.start_watcher()
                self._label_thread = self.releases.start_watching(self._watcher.stopped)
            return self._watcher

    def close(self) -> None:
        """Stop the watchers and the runner."""
        with self._start_lock:
            watchers = [watcher for watcher in (self._watcher, self._shared_watcher) if watcher]
            self._watcher = None
            self._shared_watcher = None
            label_thread = self._label_thread
        for watcher in watchers:
            watcher.stop()
        if label_thread:
            label_thread.join()
        if self._eval_jobs:
            self._eval_jobs.close()
        if self._runner:
            self._runner.close()
