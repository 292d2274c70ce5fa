"""Finding the profiles that a change to a skill affects. The caller must hold `StoreState.lock`."""

from collections import defaultdict
from collections.abc import Mapping

from directory.backends.resource_kinds import SKILLS
from directory.store.skill_set import get_skill_name
from directory.store.store_state import StoreState


class SkillChangeTracker:
    """Records each skill's files as of the skill's last event, so that a change to any file causes a new event."""

    def __init__(self, state: StoreState) -> None:
        self._state = state
        self._default_digests: dict[str, str] = {}
        """The content hash of each skill that a profile without a `skills` key gets by default, by skill id."""
        self._supporting_file_ids: set[str] = set()
        """The ids that were last seen as a Markdown file within a skill's directory."""

    def start_change_tracking(self) -> None:
        """Record the initial state, with which the first `find_affected_profiles` call compares."""
        self._default_digests = self._compute_default_digests()

    def compute_fingerprint(self, id: str) -> object:
        """Return a value that changes with any file of the skill `id`, which must exist."""
        backend = next(backend for backend in self._state.backends[SKILLS] if backend.find_file(id))
        if backend.find_owning_skill(id):
            self._supporting_file_ids.add(id)
            return None
        self._supporting_file_ids.discard(id)
        return self._state.skills.load_skill(backend, id).contents.fingerprint

    def find_affected_profiles(self, change_types_by_id: Mapping[str, str]) -> dict[str, set[str]]:
        """Return the ids of the affected profiles, by skill id. `change_types_by_id` has each changed skill.

        A change to a file within a skill is reported as a change of that skill. The file's own id is therefore omitted,
        unless a profile lists that id in `skills`.
        """
        profile_ids_by_skill_name: dict[str, set[str]] = defaultdict(set)
        profile_ids_with_default_skills = set()
        for id, resolved in self._state.resolver.cache.items():
            for name in resolved.settings.skills:
                profile_ids_by_skill_name[name].add(id)
            if not resolved.settings.skills and not resolved.error:
                profile_ids_with_default_skills.add(id)
        old_digests = self._default_digests
        self._default_digests = self._compute_default_digests()

        affected_ids_by_skill = {}
        for id, change_type in change_types_by_id.items():
            profile_ids: set[str] = set()
            for name in {id, get_skill_name(id)}:
                if change_type != "updated" or self._state.skills.find_id(name) == id:
                    profile_ids.update(profile_ids_by_skill_name.get(name, ()))
            if old_digests.get(id) != self._default_digests.get(id):
                profile_ids.update(profile_ids_with_default_skills)
            if profile_ids or id not in self._supporting_file_ids:
                affected_ids_by_skill[id] = profile_ids
            if change_type == "deleted":
                self._supporting_file_ids.discard(id)
        return affected_ids_by_skill

    def _compute_default_digests(self) -> dict[str, str]:
        return {skill.id: skill.contents.digest for skill in self._state.skills.resolve_skills(()).skills}
