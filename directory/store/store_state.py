"""The mutable state that the components of a `Store` share. Nothing outside this package may use it."""

import os
import threading
from collections.abc import Callable, Iterable

from directory.backends.cached_file import CachedFile
from directory.backends.file_tree import FileTree, TreeLocation
from directory.backends.filesystem import FilesystemBackend
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, PROMPTS, RESOURCE_KINDS, SKILLS, STORED_KINDS, ResourceKind
from directory.filesystem.check_batch import UNBATCHED, CheckBatch
from directory.profile.resolver import Resolver
from directory.store.cached_profile import CachedProfile
from directory.store.dependency_graph import DependencyGraph
from directory.store.event_log import EventLog
from directory.store.layered_index import LayeredIndex
from directory.store.skill_cache import SkillCache

BackendFactory = Callable[[TreeLocation], FileTree[CachedFile]]
EntryFingerprint = tuple[object, ...]


class StoreState:
    """The backends, indexes and caches. The caller must hold `lock` to use them.

    A backend reads one kind of file from one layer (a root directory of profiles).
    """

    def __init__(self, layers: list[Layer], create_backend: BackendFactory) -> None:
        self.layers = layers
        self._create_backend = create_backend
        self.lock = threading.RLock()
        self.backends: dict[ResourceKind, list[FileTree[CachedFile]]] = {}
        self.disk_backends: dict[ResourceKind, list[FilesystemBackend]] = {}
        """The members of `backends` that read the disk, and whose files can therefore change."""
        self.writable_backends: dict[ResourceKind, list[FilesystemBackend]] = {}
        self.indexes: dict[ResourceKind, LayeredIndex] = {}
        for kind in STORED_KINDS:
            backends = [self._create_backend(location) for location in _list_locations(kind, layers)]
            self.backends[kind] = backends
            self.disk_backends[kind] = [backend for backend in backends if isinstance(backend, FilesystemBackend)]
            self.writable_backends[kind] = [backend for backend in self.disk_backends[kind] if backend.layer.writable]
            self.indexes[kind] = LayeredIndex(kind, backends)

        self.skills = SkillCache(self.backends[SKILLS], self.indexes[SKILLS])
        self.resolver = self.create_resolver()
        self.profiles: dict[str, CachedProfile] = {}
        self.dependency_graph = DependencyGraph()
        self.event_log = EventLog()
        self.fingerprints: dict[ResourceKind, dict[str, EntryFingerprint]] = {kind: {} for kind in RESOURCE_KINDS}
        """A value for each listed id that changes with the id's files, as of its last event.

        A different value causes a new event.
        """
        self.is_tracking = False
        """Whether every file is loaded. Only then are `dependency_graph`, `event_log` and `fingerprints` updated."""
        self.is_watched = False
        """Whether a `Watcher` is running."""
        self.read_failure_count = 0

    def replace_source_layers(self, layers: list[Layer]) -> list[FileTree[CachedFile]]:
        """Replace the `source` layers (copies of pinned repositories) with `layers`. Return the removed backends."""
        removed_backends = []
        for kind, backends in self.backends.items():
            removed_backends += [backend for backend in backends if backend.layer.source]
            higher_backends = [backend for backend in backends if backend.layer.kind in ("project", "user")]
            lower_backends = [backend for backend in backends if backend.layer.kind in ("bundle", "builtin")]
            added_backends = [self._create_backend(location) for location in _list_locations(kind, layers)]
            # Assign in place, because the kind's `LayeredIndex` shares this list.
            backends[:] = [*higher_backends, *added_backends, *lower_backends]
            self.disk_backends[kind] = [backend for backend in backends if isinstance(backend, FilesystemBackend)]
        self.profiles.clear()
        return removed_backends

    def create_resolver(self) -> Resolver:
        """Return a resolver over the indexes, with an empty cache."""
        return Resolver(self.indexes[AGENTS].find_file, self.indexes[PROMPTS].find_file)

    def list_disk_backends(self, kinds: Iterable[ResourceKind] = RESOURCE_KINDS) -> list[FilesystemBackend]:
        """Return the backends of `kinds` whose files can change."""
        return [backend for kind in kinds for backend in self.disk_backends[kind]]

    def get_writable_backend(
        self, kind: ResourceKind, layer: Layer, file: CachedFile | None = None
    ) -> FilesystemBackend:
        """Return the backend to which writes of `kind` in `layer` go.

        A layer can have several directories of skills. Return the backend that contains `file`, or else the first.
        """
        backends = [backend for backend in self.writable_backends[kind] if backend.layer is layer]
        for backend in backends[1:]:
            if file and file.path.startswith(backend.root.path + os.sep):
                return backend
        return backends[0]

    def get_profile(self, id: str) -> CachedProfile | None:
        """Return the profile `id` as of the last refresh, resolving it if necessary."""
        profile = self.profiles.get(id)
        resolved = self.resolver.resolve(id)
        if profile is None or profile.resolved is not resolved:
            entry = self.indexes[AGENTS].get_entry(id)
            if entry:
                profile = self.profiles[id] = CachedProfile(entry, resolved)
        return profile

    def get_current_profile(self, id: str, check_batch: CheckBatch = UNBATCHED) -> CachedProfile | None:
        """Return the cached profile `id` if `stat` shows that it is current. No file is read."""
        profile = self.profiles.get(id)
        if profile is None or profile.resolved is not self.resolver.get_cached(id):
            return None
        return profile if profile.is_current(check_batch) else None

    def report_outage(self) -> None:
        """Record that a layer is unavailable, clear the cached profiles, and wake the event streams so they end."""
        self.read_failure_count += 1
        self.profiles.clear()
        self.event_log.notify_readers()


def _list_locations(kind: ResourceKind, layers: Iterable[Layer]) -> list[TreeLocation]:
    """Return the directories of `kind`.

    If two layers share a directory, the higher layer gets it, provided that the directory is within that layer's
    `Boundary`.
    """
    locations = []
    for layer in layers:
        locations.append(TreeLocation(kind, layer, layer.get_directory(kind)))
        if kind is SKILLS and layer.kind in ("project", "source"):
            locations.append(
                TreeLocation(kind, layer, layer.root / ".agents" / "skills", has_only_skill_directories=True)
            )
    locations_by_path: dict[str, TreeLocation] = {}
    for location in locations:
        path = str(location.path)
        if location.layer.get_boundary(kind).contains(path):
            path = os.path.realpath(path)
        locations_by_path.setdefault(path, location)
    return list(locations_by_path.values())
