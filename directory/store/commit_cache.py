"""A cache of the recently read git refs, and of a `CommitStore` for each commit that they point to."""

import threading
from pathlib import Path

from cachetools import FIFOCache, LRUCache

from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS
from directory.errors import InheritanceError
from directory.git.refs import ResolvedRef, resolve_ref
from directory.store.commit_store import CommitStore
from directory.text.formatting import quote_for_message

MAX_COMMITS = 16
MAX_CACHED_REFS = 1024


class CommitCache:
    """A thread-safe map from each git ref of the project's repository to a `CommitStore`."""

    def __init__(self, layers: list[Layer]) -> None:
        self._layers = layers
        self._resolved_refs: FIFOCache[str, ResolvedRef] = FIFOCache(MAX_CACHED_REFS)
        self._stores: LRUCache[tuple[Path, str], CommitStore] = LRUCache(MAX_COMMITS)
        self._cache_lock = threading.Lock()
        self._git_lock = threading.Lock()

    @property
    def directory(self) -> Path:
        """The directory whose repository is read.

        Raise `ForbiddenError` if the directory resolves outside the project's `Boundary` through a symlink. Git could
        otherwise read another repository.
        """
        project = self._layers[0]
        if project.agents:
            project.get_boundary(AGENTS).require(project.agents)
        return project.agents or project.root

    def get_store(self, ref: str, *, allow_other_bundles: bool = False) -> CommitStore:
        """Return the store for the commit that `ref` names now.

        Raise `InheritanceError` if the commit's `agent-directory.lock` pins a bundle (a Python package of profiles)
        that differs from the installed one. `allow_other_bundles` disables this check.
        """
        store = self._find_store(ref)
        if store is None:
            with self._git_lock:  # When a ref moves, only one of its concurrent readers resolves it again.
                store = self._find_store(ref) or self._load_store(ref)
        if store.bundle_mismatches and not allow_other_bundles:
            mismatch = store.bundle_mismatches[0]
            raise InheritanceError(
                f"{quote_for_message(ref)} locks the bundle {mismatch.locked.display_name}, and "
                f"{mismatch.describe_installed()}, so its prompts would not be those of that ref.",
                hint="install the locked version, or run `directory sources update` and read the new commit.",
                details={"distribution": mismatch.locked.distribution, "version": mismatch.locked.version},
            )
        return store

    def get_cached_store(self, ref: str) -> CommitStore | None:
        """Return the store for `ref`, or None if `get_store` would run git or raise."""
        store = self._find_store(ref)
        return None if store is None or store.bundle_mismatches else store

    def _find_store(self, ref: str) -> CommitStore | None:
        with self._cache_lock:
            resolved_ref = self._resolved_refs.get(ref)
        if resolved_ref is None or not resolved_ref.is_current():
            return None
        with self._cache_lock:
            return self._stores.get((resolved_ref.repository.root, resolved_ref.commit))

    def _load_store(self, ref: str) -> CommitStore:
        resolved_ref = resolve_ref(self.directory, ref)
        cache_key = (resolved_ref.repository.root, resolved_ref.commit)
        with self._cache_lock:
            store = self._stores.get(cache_key)
        if store is None:
            store = CommitStore(self._layers, resolved_ref.repository, resolved_ref.commit)
        with self._cache_lock:
            self._resolved_refs[ref] = resolved_ref
            self._stores[cache_key] = store
        return store
