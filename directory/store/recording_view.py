"""A wrapper of `IndexView` that records each id that is looked up, so that a derived result can be cached."""

from typing import Protocol

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.profile.resolver import ResolvedProfile
from directory.store.snapshot import IndexView


class FileLookup(Protocol):
    """The lookups by id that both a `Snapshot` and a `RecordingView` have."""

    def find_file(self, kind: ResourceKind, id: str, depth: int = 0) -> CachedFile | None: ...

    def list_defining_files(self, kind: ResourceKind, id: str) -> list[CachedFile]: ...

    def find_skill_id(self, name: str) -> str | None: ...


def format_dependency_key(kind: ResourceKind, id: str) -> str:
    """Return the dependency key of `id`. The key stands for every file with `id`, or for the absence of one."""
    return f"{kind.name}:{id}"


class RecordingView:
    """Forwards lookups to `view`, and adds to `dependencies` the key of each id on which a lookup depends.

    This class has no method that lists files or ids, because such a result would depend on every id.
    """

    def __init__(self, view: IndexView) -> None:
        self._view = view
        self.dependencies: set[str] = set()

    def find_file(self, kind: ResourceKind, id: str, depth: int = 0) -> CachedFile | None:
        self.dependencies.add(format_dependency_key(kind, id))
        return self._view.find_file(kind, id, depth)

    def list_defining_files(self, kind: ResourceKind, id: str) -> list[CachedFile]:
        self.dependencies.add(format_dependency_key(kind, id))
        return self._view.list_defining_files(kind, id)

    def find_skill_id(self, name: str) -> str | None:
        self.dependencies.update(format_dependency_key(SKILLS, id) for id in (name, f"{name}/index"))
        return self._view.find_skill_id(name)

    def resolve(self, id: str) -> ResolvedProfile | None:
        """Return the resolved profile `id`. If it has an error, its recorded dependencies are incomplete."""
        profile = self._view.resolve(id)
        ancestor = profile
        while ancestor:
            self.dependencies.add(format_dependency_key(AGENTS, ancestor.id))
            for fragment_id in ancestor.document.values.get("include", ()):
                self.dependencies.add(format_dependency_key(PROMPTS, fragment_id))
            ancestor = ancestor.parent
        return profile
