"""A `Store` whose profiles were resolved earlier ("frozen"), each with its own skills and mode preambles.

A mode preamble is the system prompt `ask` or `agent`, which is put before a profile's prompt. A release label (a name,
such as `production`, for a set of frozen profiles) is read through a `FrozenStore`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import NamedTuple, Protocol, get_args

from directory.backends.cached_file import CachedFile, FileContent, parse_content
from directory.backends.file_tree import FileTree, TreeLocation
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.backends.skill_files import SKILL_FILE_NAME
from directory.errors import InvalidFileError
from directory.filesystem.check_batch import CheckBatch
from directory.models.base import Mode
from directory.profile.errors import ParseError
from directory.profile.resolver import ResolvedProfile
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import ResolvedSkill, SkillSet
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.store.store_state import StoreState


class FrozenText(NamedTuple):
    """The bytes of a file, and their parsed content."""

    data: bytes
    content: FileContent


class FrozenProfile(NamedTuple):
    """A resolved profile with its file, mode preambles and skills. `resolved.parent` is None."""

    resolved: ResolvedProfile
    text: FrozenText
    modes: Mapping[str, FrozenText]
    skills: SkillSet


class FrozenProfileSource(Protocol):
    """The interface through which a `FrozenStore` loads its profiles."""

    @property
    def paths(self) -> Mapping[str, str]:
        """The path of the file that stores each profile, by id. The most recently frozen profile is last."""

    def get_frozen_time(self, id: str) -> float:
        """Return the Unix time at which the profile `id` was frozen."""

    def load_profile(self, id: str) -> FrozenProfile:
        """Return the profile `id`, after checking that its file is intact.

        This may block until the file is readable.
        """

    def is_profile_current(self, id: str) -> bool:
        """Return True if the profile `id` is loaded, and `stat` shows that its file is unchanged."""


class _FrozenFile(CachedFile):
    __slots__ = ("_load_text",)

    def __init__(
        self, kind: ResourceKind, layer: Layer, id: str, path: str, load_text: Callable[[], FrozenText]
    ) -> None:
        super().__init__(kind, layer, kind.directory_name, f"{id}.md", path)
        self.may_be_link = False
        self._load_text = load_text

    def _read_bytes(self) -> bytes:
        return self._load_text().data

    def _read_content(self) -> FileContent:
        return self._load_text().content


class _FrozenSkillTree(FileTree[CachedFile]):
    """The skills of all profiles of `profile_source`, which are loaded on first use.

    If several profiles have a skill with the same name, the most recently frozen profile's version is served.
    """

    def __init__(self, location: TreeLocation, profile_source: FrozenProfileSource) -> None:
        super().__init__(location)
        self._profile_source = profile_source

    @cached_property
    def skills_by_id(self) -> dict[str, ResolvedSkill]:
        skills_by_name: dict[str, ResolvedSkill] = {}
        for id in self._profile_source.paths:
            skills_by_name.update((skill.name, skill) for skill in self._profile_source.load_profile(id).skills.skills)
        return {skill.id: skill for skill in skills_by_name.values()}

    def find_file(self, id: str) -> CachedFile | None:
        skill = self.skills_by_id.get(id)
        if skill and id not in self.files:
            self.files[id] = _FrozenFile(SKILLS, self.layer, id, skill.path, partial(_load_skill_text, skill))
        return self.files.get(id)

    def get_ids(self) -> Set[str]:
        return self.skills_by_id.keys()


def _load_skill_text(skill: ResolvedSkill) -> FrozenText:
    main_file = skill.contents.find_file(SKILL_FILE_NAME)
    data = main_file.read() if main_file else b""
    return FrozenText(data, parse_content(SKILLS, data))


class FrozenSnapshot(Snapshot):
    """Serves the stored resolution of each profile, and never follows `extends`."""

    def __init__(
        self,
        state: StoreState,
        profile_source: FrozenProfileSource,
        skill_tree: _FrozenSkillTree,
        damaged_ids: Set[str],
    ) -> None:
        super().__init__(state)
        self._damaged_ids = damaged_ids
        self._skill_tree = skill_tree
        self._profile_source = profile_source
        self._profiles: dict[str, CachedProfile] = {}
        self._frozen_profiles: dict[str, FrozenProfile] = {}

    def resolve(self, id: str) -> ResolvedProfile | None:
        if id not in self._profile_source.paths or id in self._damaged_ids:
            return None
        return self._get_frozen_profile(id).resolved

    def get_profile(self, id: str) -> CachedProfile | None:
        if id not in self._profiles:
            entry = self.get_entry(AGENTS, id)
            if entry is None:
                return None
            profile = CachedProfile(entry, self.resolve(id))
            # A frozen profile was resolved without the user layer (personal files), so it is never private.
            profile.cache["private"] = False
            self._profiles[id] = profile
        return self._profiles[id]

    def get_current_profile(self, id: str, check_batch: CheckBatch) -> CachedProfile | None:
        profile = self._profiles.get(id)
        return (
            profile
            if profile is not None and check_batch.run_check(self._profile_source.is_profile_current, id)
            else None
        )

    def get_mode_preamble_entry(self, id: str, mode: str) -> IndexEntry | None:
        preamble = self._get_frozen_profile(id).modes.get(mode)
        if preamble is None:
            return None
        file = _FrozenFile(PROMPTS, self.layers[0], mode, self._profile_source.paths[id], lambda: preamble)
        return IndexEntry(mode, file, preamble.content, (), None)

    def resolve_skills(self, resolved: ResolvedProfile, *, include_user: bool = False) -> SkillSet:
        return self._get_frozen_profile(resolved.id).skills

    def find_skill(self, name: str, *, include_user: bool = True) -> ResolvedSkill | None:
        skills_by_id = self._skill_tree.skills_by_id
        return skills_by_id.get(name) or skills_by_id.get(f"{name}/index")

    def find_owning_skill(self, id: str) -> str | None:
        return None

    def are_skills_current(self) -> bool:
        return True

    def list_ids(self, kind: ResourceKind) -> list[str]:
        return sorted(self.get_ids(kind))

    def list_unlisted_entries(self, kind: ResourceKind) -> list[IndexEntry]:
        return []

    def _get_frozen_profile(self, id: str) -> FrozenProfile:
        if id not in self._frozen_profiles:
            self._frozen_profiles[id] = self._profile_source.load_profile(id)
        return self._frozen_profiles[id]


class FrozenStore(Store):
    """Serves the profiles of `profile_source`. They all belong to `layer`, and no other root of profiles is read.

    The store's system prompts are the mode preambles of the most recently frozen profile. Each id in `errors_by_id` is
    served as an invalid file with that error, and is never loaded.
    """

    def __init__(
        self, layer: Layer, profile_source: FrozenProfileSource, errors_by_id: Mapping[str, ParseError] | None = None
    ) -> None:
        self._profile_source = profile_source
        self._errors_by_id = errors_by_id or {}
        self._skill_tree = _FrozenSkillTree(TreeLocation(SKILLS, layer, layer.get_directory(SKILLS)), profile_source)
        super().__init__([layer], self._create_backend, has_fixed_sources=True)
        self._snapshot = FrozenSnapshot(self._state, profile_source, self._skill_tree, self._errors_by_id.keys())

    def get_listing_store(self) -> Store:
        errors_by_id = {}
        for id in self._profile_source.paths:
            try:
                self._profile_source.load_profile(id)
            except InvalidFileError as error:
                errors_by_id[id] = ParseError("damaged-release", error.detail.removesuffix("."))
        return FrozenStore(self.layers[0], self._profile_source, errors_by_id) if errors_by_id else self

    def read_profile(self, id: str) -> AbstractContextManager[Snapshot]:
        return self.read_entries(AGENTS, id)

    @contextmanager
    def read_entries(self, kind: ResourceKind, *ids: str, include_shadowed: bool = False) -> Iterator[Snapshot]:
        if kind is AGENTS:
            self._preload_profiles(ids)
        with self.read_cached() as snapshot:
            yield snapshot

    @contextmanager
    def read_index(self, *kinds: ResourceKind) -> Iterator[Snapshot]:
        with self.read_cached() as snapshot:
            yield snapshot

    @contextmanager
    def read_files(self, *kinds: ResourceKind) -> Iterator[Snapshot]:
        with self.read_cached() as snapshot:
            yield snapshot

    @contextmanager
    def read_skills(self) -> Iterator[Snapshot]:
        with self.read_cached() as snapshot:
            yield snapshot

    @contextmanager
    def read_ids(self, kind: ResourceKind, *, recursive: bool = False) -> Iterator[Snapshot]:
        with self.read_cached() as snapshot:
            yield snapshot

    def start_change_tracking(self) -> None:
        """Do nothing, because no file of this store changes."""

    def _preload_profiles(self, ids: Sequence[str]) -> None:
        """Load `ids` before `StoreState.lock` is taken, so that waiting for one file delays no other profile."""
        for id in ids:
            if id in self._profile_source.paths:
                self._profile_source.load_profile(id)

    def _create_backend(self, location: TreeLocation) -> FileTree[CachedFile]:
        if location.kind is SKILLS and not location.has_only_skill_directories:
            return self._skill_tree
        backend: FileTree[CachedFile] = FileTree(location)
        paths = self._profile_source.paths
        files = {}
        if location.kind is AGENTS:
            for id, path in paths.items():
                files[id] = _FrozenFile(AGENTS, location.layer, id, path, partial(self._load_profile_text, id))
        elif location.kind is PROMPTS and paths:
            newest_id = list(paths)[-1]
            for mode in get_args(Mode):
                load_text = partial(self._load_mode_text, newest_id, mode)
                files[mode] = _FrozenFile(PROMPTS, location.layer, mode, paths[newest_id], load_text)
        backend.id_index.files_by_id.update(files)
        backend.files.update((file.relative_path, file) for file in files.values())
        return backend

    def _load_profile_text(self, id: str) -> FrozenText:
        if id in self._errors_by_id:
            return FrozenText(b"", FileContent("", 0, self._profile_source.get_frozen_time(id), self._errors_by_id[id]))
        data, content = self._profile_source.load_profile(id).text
        return FrozenText(data, content._replace(modified=self._profile_source.get_frozen_time(id)))

    def _load_mode_text(self, id: str, mode: str) -> FrozenText:
        return self._profile_source.load_profile(id).modes[mode]
