"""The read-only views that a `Store` returns.

A layer is one root of profiles, such as the project or a bundle (a Python package). A file shadows (is served instead
of) the files with the same id in lower layers.
"""

from collections.abc import Iterable, Mapping, Set

from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, PROMPTS, RESOURCE_KINDS, SKILLS, ResourceKind
from directory.filesystem.check_batch import CheckBatch
from directory.models.base import LayerKind
from directory.profile.resolver import ResolvedProfile, Resolver
from directory.store.cached_profile import CachedProfile
from directory.store.change_detection import find_changed_subdirectories
from directory.store.layer_directory import LayerDirectory
from directory.store.layered_index import IndexEntry, LayeredIndex
from directory.store.skill_set import ResolvedSkill, SkillSet
from directory.store.store_state import StoreState


class IndexView:
    """Looks up files and resolves profiles, in the saved files or with an editor's unsaved buffer applied."""

    def __init__(self, indexes: Mapping[ResourceKind, LayeredIndex], resolver: Resolver) -> None:
        self._indexes = indexes
        self._resolver = resolver

    def find_file(self, kind: ResourceKind, id: str, depth: int = 0) -> CachedFile | None:
        """Return the file of `id`. `depth` skips that many files, from the highest layer down."""
        return self._indexes[kind].find_file(id, depth)

    def get_entry(self, kind: ResourceKind, id: str) -> IndexEntry | None:
        """Return the entry of `id`."""
        return self._indexes[kind].get_entry(id)

    def get_ids(self, kind: ResourceKind) -> set[str]:
        """Return all ids of `kind`, including those for which `IndexEntry.is_listed` is False."""
        return self._indexes[kind].get_ids()

    def list_entries(self, kind: ResourceKind) -> list[IndexEntry]:
        """Return the listed entries of `kind`, sorted by id."""
        entries = map(self._indexes[kind].get_entry, sorted(self.get_ids(kind)))
        return [entry for entry in entries if entry and entry.is_listed]

    def list_defining_files(self, kind: ResourceKind, id: str) -> list[CachedFile]:
        """Return the file of `id` and, while each file extends its own id, the files that it shadows."""
        return self._indexes[kind].list_defining_files(id)

    def has_unreadable_directory(self, kind: ResourceKind, layer_kind: LayerKind) -> bool:
        """Return True if a layer of `layer_kind` has a subdirectory of `kind` that cannot be read."""
        backends = self._indexes[kind].backends
        return any(backend.unreadable_directories for backend in backends if backend.layer.kind == layer_kind)

    def find_skill_id(self, name: str) -> str | None:
        """Return `name` or `name/index`, whichever is found first, searching from the highest layer down."""
        for backend in self._indexes[SKILLS].backends:
            for id in (name, f"{name}/index"):
                if backend.find_file(id):
                    return id
        return None

    def find_missing_skills(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` for which no layer has a skill."""
        return [name for name in names if not self.find_skill_id(name)]

    def resolve(self, id: str) -> ResolvedProfile | None:
        """Return the resolved profile `id`, or None if it is absent or invalid."""
        return self._resolver.resolve(id)

    def with_unsaved_file(self, kind: ResourceKind, id: str, file: CachedFile | None) -> "IndexView":
        """Return the view as it would be after saving `file` as `id` or, if `file` is None, deleting `id`."""
        indexes = {**self._indexes, kind: self._indexes[kind].with_unsaved_file(id, file)}
        return IndexView(indexes, Resolver(indexes[AGENTS].find_file, indexes[PROMPTS].find_file))


class Snapshot(IndexView):
    """The state of a store, which no other thread changes while the snapshot is open.

    A snapshot copies nothing, so use it only inside its `with` block. Do no slow work in that block, because other
    readers wait. The returned entries, profiles and resolved profiles stay valid after the block. A read that the same
    thread starts inside the block may advance the snapshot to a newer state.
    """

    def __init__(self, state: StoreState) -> None:
        super().__init__(state.indexes, state.resolver)
        self._state = state
        self.layers: list[Layer] = state.layers

    def get_profile(self, id: str) -> CachedProfile | None:
        """Return the profile `id`, valid or not."""
        return self._state.get_profile(id)

    def get_current_profile(self, id: str, check_batch: CheckBatch) -> CachedProfile | None:
        """Return the cached profile `id` if `stat` shows that it is current. No file is read."""
        return self._state.get_current_profile(id, check_batch)

    def get_mode_preamble_entry(self, id: str, mode: str) -> IndexEntry | None:
        """Return the system prompt named `mode` (`ask` or `agent`), which precedes the prompt of the profile `id`.

        Only the subclass `FrozenSnapshot` uses `id`, because each of its profiles has its own copy of those two
        prompts.
        """
        return self.get_entry(PROMPTS, mode)

    def get_current_entry(self, kind: ResourceKind, id: str) -> IndexEntry | None:
        """Return the cached entry of `id` if `stat` shows that it is current. No file is read."""
        file = self.find_file(kind, id)
        if file is None or not file.is_current():
            return None
        for backend in self._state.writable_backends[kind]:
            if not backend.is_root_current() or find_changed_subdirectories(backend):
                return None
        return self.get_entry(kind, id)

    def resolve_skills(self, resolved: ResolvedProfile, *, include_user: bool = False) -> SkillSet:
        """Return the skills that `resolved` gets, with every file hashed. This requires `Store.read_skills`.

        A profile without a `skills` key gets the skills of the project and the bundles, plus the user layer's if
        `include_user` is True. Such a profile gets no skills from a `source` layer (a pinned git repository). The
        result is cached until a skill changes.
        """
        return self._state.skills.resolve_skills(resolved.settings.skills, include_user)

    def find_skill(self, name: str, *, include_user: bool = True) -> ResolvedSkill | None:
        """Return the skill `name` or `name/index`, with its files. On the disk, this reads no file's content."""
        return self._state.skills.find_skill(name, include_user)

    def find_owning_skill(self, id: str) -> str | None:
        """Return the id of the skill of which the Markdown file `id` is a part, or None if `id` is a skill."""
        return self._state.skills.find_owning_skill(id)

    def are_skills_current(self) -> bool:
        """Return True if no skill has changed since the last `read_skills`, without reading any file."""
        return self._state.skills.is_current()

    def list_directories(self, *kinds: ResourceKind) -> list[LayerDirectory]:
        """Return the layers' directories of `kinds` (by default, of all kinds), highest precedence first."""
        directories = []
        for kind in kinds or RESOURCE_KINDS:
            directories += [LayerDirectory(backend) for backend in self._state.backends[kind]]
        return directories

    def get_directory(self, kind: ResourceKind, layer: Layer) -> LayerDirectory:
        """Return the directory of `kind` in `layer`. For skills, this is `skills/` and not `.agents/skills/`."""
        return next(directory for directory in self.list_directories(kind) if directory.layer is layer)

    def list_files(self) -> list[CachedFile]:
        """Return every file of every layer, including shadowed ones."""
        files = []
        for directory in self.list_directories():
            files += directory.list_files()
        return files

    # The methods below need every file to be loaded, as after `Store.read_index` or `Store.start_change_tracking`.

    def list_ids(self, kind: ResourceKind) -> list[str]:
        """Return the listed ids of `kind`, sorted."""
        return sorted(self._state.fingerprints[kind])

    def list_unlisted_entries(self, kind: ResourceKind) -> list[IndexEntry]:
        """Return the entries that listings omit, which are dangling symlinks."""
        ids = self.get_ids(kind) - self._state.fingerprints[kind].keys()
        return list(filter(None, map(self._indexes[kind].get_entry, sorted(ids))))

    def list_dependents(self, kind: ResourceKind, id: str) -> list[str]:
        """Return the profiles that extend the profile `id`, or that include the system prompt `id`, sorted."""
        return sorted(self._state.dependency_graph.get_dependents(kind, id))

    def list_with_descendants(self, ids: Iterable[str]) -> list[str]:
        """Return the profiles `ids` and their descendants, parents first."""
        return self._state.dependency_graph.list_with_descendants(ids)

    def list_section_dependents(self, ids: list[str]) -> list[str]:
        """Return those of the profiles `ids` whose prompt depends on the headings that they inherit."""
        return self._state.dependency_graph.list_section_dependents(ids)

    def list_skill_dependents(self, id: str) -> list[str]:
        """Return the sorted profiles that list the skill `id`, or that list no skills and get `id` by default."""
        profile_ids = []
        for profile_id, resolved in self._resolver.cache.items():
            skill_set = self.resolve_skills(resolved)
            if not resolved.error and id in skill_set.ids:
                profile_ids.append(profile_id)
        return sorted(profile_ids)

    def get_valid_ids(self) -> Set[str]:
        """Return the ids of the profiles whose own file is valid."""
        return self._resolver.cache.keys()

    def get_broken_ids(self) -> Set[str]:
        """Return the ids of the valid profiles whose inheritance chain does not resolve."""
        return self._resolver.broken_ids
