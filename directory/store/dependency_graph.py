"""The graph of `extends` and `include` references, which determines the profiles that a change affects."""

from collections.abc import Iterable, Sequence, Set

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, ResourceKind
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.size_limits import MAX_ANCESTORS


def is_resolution_changed(old_profile: ResolvedProfile | None, new_profile: ResolvedProfile | None) -> bool:
    """Return True if `old_profile` and `new_profile` differ. None stands for an invalid or absent profile."""
    if old_profile and new_profile:
        return not old_profile.is_equivalent(new_profile)
    return old_profile is not new_profile


def is_body_only_change(old_profile: ResolvedProfile | None, new_profile: ResolvedProfile | None) -> bool:
    """Return True if `old_profile` and `new_profile` are equal except, possibly, for their prompt text.

    Such a change has the same effect on every descendant that has no error. The exceptions are the descendants that
    `DependencyGraph.list_section_dependents` returns.
    """
    if old_profile is None or new_profile is None or new_profile.error:
        return False
    return old_profile.is_equivalent_except_text(new_profile) and old_profile.has_same_fragments_and_locks(new_profile)


class DependencyGraph:
    """The edges from each profile to the profiles that it extends and the system prompts that it includes."""

    def __init__(self) -> None:
        self._dependents: dict[ResourceKind, dict[str, set[str]]] = {AGENTS: {}, PROMPTS: {}}
        self._dependencies: dict[str, tuple[tuple[ResourceKind, str], ...]] = {}
        self._layout_editing_ids: set[str] = set()
        """The profiles whose prompt may not be a plain concatenation of inherited texts (`Document.edits_layout`)."""

    def update_profile(self, id: str, files: Iterable[CachedFile]) -> None:
        """Replace the edges of the profile `id` with those that its `files` declare."""
        for kind, dependency_id in self._dependencies.pop(id, ()):
            dependents = self._dependents[kind]
            dependents[dependency_id].discard(id)
            if not dependents[dependency_id]:
                del dependents[dependency_id]

        dependencies = set()
        self._layout_editing_ids.discard(id)
        for file in files:
            parent_id = file.values.get("extends", id)
            if parent_id != id:
                dependencies.add((AGENTS, parent_id))
            for fragment_id in file.values.get("include", ()):
                dependencies.add((PROMPTS, fragment_id))
            document = file.document
            if isinstance(document, Document) and document.edits_layout:
                self._layout_editing_ids.add(id)
                dependencies.update((PROMPTS, fragment_id) for fragment_id in document.removed_fragments)
        for kind, dependency_id in dependencies:
            self.add_dependent(kind, dependency_id, id)
        if dependencies:
            self._dependencies[id] = tuple(dependencies)

    def add_dependent(self, kind: ResourceKind, id: str, dependent_id: str) -> None:
        """Record that the profile `dependent_id` extends the profile `id`, or includes the system prompt `id`."""
        self._dependents[kind].setdefault(id, set()).add(dependent_id)

    def get_dependents(self, kind: ResourceKind, id: str) -> Set[str]:
        """Return the profiles that extend the profile `id`, or that include the system prompt `id`."""
        return self._dependents[kind].get(id, frozenset())

    def list_section_dependents(self, ids: Sequence[str]) -> list[str]:
        """Return those of `ids` that edit inherited sections or includes, or descend from one of `ids` that does.

        A change to an ancestor's text may break or repair such a profile, so the caller must resolve the profile again.
        """
        if not self._layout_editing_ids:
            return []
        dependent_ids = set(self.list_with_descendants(self._layout_editing_ids.intersection(ids)))
        return [id for id in ids if id in dependent_ids]

    def list_with_descendants(self, ids: Iterable[str], stop_ids: Set[str] = frozenset()) -> list[str]:
        """Return `ids` and their descendants, parents first.

        Beyond `MAX_ANCESTORS` levels, do not descend below any of `stop_ids`, because the caller traverses from those
        ids separately. Otherwise an inheritance chain far over that limit would take quadratic time.
        """
        children_by_parent = self._dependents[AGENTS]
        visited_ids = dict.fromkeys(ids)
        current_level_ids = list(visited_ids)
        hop_count = 0
        while current_level_ids:
            next_level_ids = []
            for id in current_level_ids:
                if id in children_by_parent:
                    next_level_ids += sorted(child for child in children_by_parent[id] if child not in visited_ids)
            visited_ids.update(dict.fromkeys(next_level_ids))
            hop_count += 1
            current_level_ids = next_level_ids
            if hop_count > MAX_ANCESTORS:
                current_level_ids = [id for id in current_level_ids if id not in stop_ids]
        return list(visited_ids)
