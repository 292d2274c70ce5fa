"""One project in a text editor: its files and unsaved buffers, and the queues of files to index and to lint.

A buffer is the editor's unsaved text of a file. A fragment is a system prompt that a profile includes.
"""

from collections.abc import Iterable, Iterator

from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, ResourceKind
from directory.errors import DirectoryError
from directory.language.index import ContentIndex
from directory.store.buffered_store import BufferedStore, ResourceKey

MAX_COMPARED_DUPLICATES = 100
"""If more profiles than this have the same body, only `directory check` compares their prompts."""
_QUEUE_BATCH_SIZE = 1000
_MIN_RESULT_SIZE_TO_CACHE = 100


def get_resource_key(file: CachedFile) -> ResourceKey:
    """Return the kind of `file`, and the id derived from its file name."""
    return file.kind, file.kind.derive_id(file.relative_path)


class Project:
    """The files of `layers`, the root directories from which profiles are read.

    A change only adds files to the queues. The caller processes the queues in small units of work.
    """

    def __init__(self, layers: list[Layer]) -> None:
        self.store = BufferedStore(layers)
        self.snapshot = self.store.snapshot
        self.index = ContentIndex()
        self.is_indexed = False
        """Whether every file has been indexed once. Until then, the descendants of a profile are unknown."""
        self.lint_queue: dict[ResourceKey, None] = {}
        """The files whose diagnostics may be outdated. The last item has the highest priority."""
        self._index_queue: dict[ResourceKey, None] = {}
        self._changed_resource_keys: dict[ResourceKey, None] = {}
        """The indexed changes whose dependents are not in `lint_queue` yet."""
        self._affected_profiles_cache: dict[ResourceKey, list[str]] = {}
        """A cache of the large results of `list_affected_profiles`. A change to `extends` or `include` clears it."""
        self._eval_ids: set[str] = set()
        """The ids that have, or had, an eval file."""
        self._queueing_generator: Iterator[bool] | None = None
        """The `_queue_affected_files` generator that is in progress, if any."""

    def collect_changes(self) -> bool:
        """Queue the files that `store` (a `BufferedStore`) reports as changed, and return whether there are any."""
        resource_keys = self.store.take_changed_keys()
        self._index_queue.update(dict.fromkeys(resource_keys))
        return bool(resource_keys)

    @property
    def has_unindexed_changes(self) -> bool:
        return bool(self._index_queue or self._changed_resource_keys or self._queueing_generator)

    def index_next_file(self) -> None:
        """Index one changed file or, if there is none left, queue the files that the changes affect."""
        if self._index_queue:
            resource_key, _ = self._index_queue.popitem()
            try:
                self.index_files(resource_key)
            except DirectoryError:  # The storage is unavailable, so the file must be indexed later.
                self._index_queue[resource_key] = None
                raise
            return
        if self._queueing_generator is None:
            self._queueing_generator = self._queue_affected_files(list(self._changed_resource_keys))
            self._changed_resource_keys.clear()
            self.is_indexed = True
        if not next(self._queueing_generator, False):
            self._queueing_generator = None

    def list_files(self, resource_key: ResourceKey) -> list[CachedFile]:
        """Return the files of all layers whose id, derived from the file's name or path, is that of `resource_key`."""
        kind, id = resource_key
        files: list[CachedFile] = []
        for directory in self.snapshot.list_directories(kind):
            file = directory.files_by_id.get(id)
            files += directory.conflicts.get(id) or ([file] if file else [])
        return files

    def get_id(self, file: CachedFile) -> str:
        """Return the id of `file` in its layer. The id of a file in a subdirectory may include its path."""
        for directory in self.snapshot.list_directories(file.kind):
            for id in directory.get_file_ids(file):
                return id
        return file.kind.derive_id(file.relative_path)

    def list_ancestry(self, id: str) -> list[str]:
        """Return `id` and its ancestors, nearest first, up to a missing profile or a cycle."""
        ids: dict[str, None] = {}
        next_id: str | None = id
        while next_id is not None and next_id not in ids:
            ids[next_id] = None
            files = self.snapshot.list_defining_files(AGENTS, next_id)
            next_id = files[-1].values.get("extends") if files else None
        return list(ids)

    def list_affected_profiles(self, kind: ResourceKind, id: str) -> list[str]:
        """Return the profiles whose prompt includes the profile or the fragment `id`, parents first."""
        if (kind, id) in self._affected_profiles_cache:
            return self._affected_profiles_cache[kind, id]
        start_ids = self.snapshot.list_dependents(PROMPTS, id) if kind is PROMPTS else [id]
        ids = self.snapshot.list_with_descendants(start_ids)
        if len(ids) >= _MIN_RESULT_SIZE_TO_CACHE:
            self._affected_profiles_cache[kind, id] = ids
        return ids

    def list_duplicate_candidates(self, id: str) -> list[str]:
        """Return the profiles that have the same body as the profile `id`, including itself."""
        ids = []
        for body in self.index.bodies.get_terms((AGENTS, id)):
            resource_keys = self.index.bodies.get_resource_keys(body)
            if len(resource_keys) <= MAX_COMPARED_DUPLICATES:
                ids += [other_id for kind, other_id in resource_keys if kind is AGENTS]
        return ids

    def index_files(self, resource_key: ResourceKey) -> None:
        """Bring the index up to date with the files of `resource_key`."""
        self._index_queue.pop(resource_key, None)
        kind, id = resource_key
        # Queue the ancestors before the index changes, because the old text may have had the only use of an ancestor's
        # variable.
        if kind is AGENTS and self.is_indexed:
            self._queue_dependencies(id, set())
        if kind in (AGENTS, PROMPTS):
            old_parents = self.index.parents.get_terms(resource_key)
            old_fragments = self.index.fragments.get_terms(resource_key)
            self.index.update_files(resource_key, self.snapshot.list_defining_files(kind, id))
            new_parents = self.index.parents.get_terms(resource_key)
            new_fragments = self.index.fragments.get_terms(resource_key)
            if old_parents != new_parents or old_fragments != new_fragments:
                self._affected_profiles_cache.clear()
        if kind is AGENTS:
            self.store.update_dependencies(id)
        if kind is EVALS:
            self._eval_ids.add(id)
        self._changed_resource_keys[resource_key] = None

    def _queue_affected_files(self, resource_keys: list[ResourceKey]) -> Iterator[bool]:
        """Queue `resource_keys` and the files whose diagnostics depend on them. Yield True after each batch."""
        start_ids: set[str] = set()
        for kind, id in resource_keys:
            if kind is PROMPTS:
                start_ids.update(self.snapshot.list_dependents(kind, id))
            elif kind is not SKILLS:
                start_ids.add(id)
        if any(kind is SKILLS for kind, _ in resource_keys):
            self._queue_resources(AGENTS, [id for _, id in self.index.frontmatter_keys.get_resource_keys("skills")])
        visited_ids: set[str] = set()
        for id in start_ids:
            self._queue_dependencies(id, visited_ids)
            yield True
        # A single changed file is usually a keystroke, so use the cache of `list_affected_profiles`.
        if len(resource_keys) == 1 and resource_keys[0][0] in (AGENTS, PROMPTS):
            affected_ids = self.list_affected_profiles(*resource_keys[0])[::-1]
        else:
            affected_ids = self.snapshot.list_with_descendants(start_ids)[::-1]
        for start in range(0, len(affected_ids), _QUEUE_BATCH_SIZE):
            yield True
            self._queue_profiles(affected_ids[start : start + _QUEUE_BATCH_SIZE])
        self.lint_queue.update(dict.fromkeys(resource_keys))

    def _queue_dependencies(self, id: str, visited_ids: set[str]) -> None:
        """Queue the profile `id`, its duplicates, its ancestors and their fragments. Skip ids in `visited_ids`."""
        self._queue_resources(AGENTS, self.list_duplicate_candidates(id))
        pending_ids = [id]
        while pending_ids:
            profile_id = pending_ids.pop()
            if profile_id not in visited_ids:
                visited_ids.add(profile_id)
                self._queue_resources(PROMPTS, self.index.fragments.get_terms((AGENTS, profile_id)))
                self._queue_profiles([profile_id])
                pending_ids += self.index.parents.get_terms((AGENTS, profile_id))

    def _queue_profiles(self, ids: list[str]) -> None:
        """Queue the profiles `ids` and their eval files."""
        self._queue_resources(EVALS, self._eval_ids.intersection(ids))
        self._queue_resources(AGENTS, ids)

    def _queue_resources(self, kind: ResourceKind, ids: Iterable[str]) -> None:
        """Move `ids` to the end of `lint_queue`, so that they are linted before the files queued earlier."""
        for id in ids:
            self.lint_queue.pop((kind, id), None)
            self.lint_queue[kind, id] = None
