"""Applying file changes to a `Store`'s caches, and logging the changes as events.

The caller must hold `StoreState.lock`. The changes are recorded by backends, each of which reads one kind of file from
one layer (a root directory of profiles). An id's fingerprint is a tuple that changes whenever a file with that id does.
"""

from collections.abc import Iterable, Mapping

from directory.backends.cached_file import CachedFile
from directory.backends.file_tree import FileTree
from directory.backends.resource_kinds import AGENTS, PROMPTS, RESOURCE_KINDS, SKILLS, ResourceKind
from directory.errors import UnavailableError
from directory.profile.resolver import ResolvedProfile
from directory.store.dependency_graph import is_body_only_change, is_resolution_changed
from directory.store.event_log import EventRecord, make_event_record
from directory.store.skill_events import SkillChangeTracker
from directory.store.store_state import EntryFingerprint, StoreState

_BODY_CHANGES_PER_CLEANUP = 100


class ChangePublisher:
    """Turns file changes into events.

    The thread that first detects a change publishes it, so no reader sees a state that the event log omits.
    """

    def __init__(self, state: StoreState) -> None:
        self._state = state
        self._pending_ids: dict[ResourceKind, set[str]] = {}
        """The ids that may have changed. They stay pending while their files cannot be read."""
        self._previous_unreadable_directories: dict[object, Mapping[str, str]] = {}
        """Each backend's unreadable directories at the last `publish_changes`."""
        self._body_change_count = 0
        self._skill_tracker = SkillChangeTracker(state)

    def start_change_tracking(self, profile_ids: Iterable[str] | None = None) -> None:
        """Load and resolve every file. Later events report the changes from this state.

        If `profile_ids` is given, load only those profiles.
        """
        state = self._state
        ids_by_kind = {kind: state.indexes[kind].get_ids() for kind in RESOURCE_KINDS}
        if profile_ids is not None:
            ids_by_kind[AGENTS].intersection_update(profile_ids)
        self._skill_tracker.start_change_tracking()
        for kind, ids in ids_by_kind.items():
            fingerprints = {}
            for id in ids:
                fingerprint = self._compute_fingerprint(kind, id)
                if fingerprint:
                    fingerprints[id] = fingerprint
            state.fingerprints[kind] = fingerprints
        for id in ids_by_kind[AGENTS]:
            self._update_dependencies(id)
            state.resolver.resolve(id)
        state.is_tracking = True

    def publish_changes(self, operation: str = "external") -> set[str]:
        """Publish the backends' changes as events. Return the ids of the profiles whose resolved value changed.

        `operation` is the write operation that caused the changes, or "external" if this process did not make them.
        """
        state = self._state
        self._collect_changed_ids()
        pending_ids = self._pending_ids
        if not pending_ids:
            return set()
        if not state.is_tracking:
            self._pending_ids = {}
            state.profiles.clear()
            state.resolver.invalidate(list(state.resolver.cache))
            return set()

        fingerprints = self._read_fingerprints(pending_ids)
        self._pending_ids = {}
        changes_by_kind = {kind: self._update_fingerprints(kind, fingerprints.get(kind, {})) for kind in RESOURCE_KINDS}
        edited_ids = set(pending_ids.get(AGENTS, ()))
        for prompt_id in pending_ids.get(PROMPTS, ()):
            edited_ids.update(state.dependency_graph.get_dependents(PROMPTS, prompt_id))
        for id in pending_ids.get(AGENTS, ()):
            self._update_dependencies(id)
        changed_ids = self._resolve_with_descendants(edited_ids)

        event_records = self._build_prompt_records(operation, changes_by_kind[PROMPTS], changed_ids)
        event_records += self._build_profile_records(operation, changes_by_kind, edited_ids, changed_ids)
        if changes_by_kind[SKILLS]:
            for id, affected_ids in sorted(self._skill_tracker.find_affected_profiles(changes_by_kind[SKILLS]).items()):
                event_records.append(
                    _make_change_record(SKILLS, operation, id, changes_by_kind[SKILLS][id], affected_ids)
                )
                changed_ids |= affected_ids
        state.event_log.append(event_records)
        return changed_ids

    def invalidate_backends(self, backends: Iterable[FileTree[CachedFile]]) -> None:
        """Queue the ids of `backends`, which were removed from the store, for the next `publish_changes`."""
        for backend in backends:
            self._add_pending_ids(backend.kind, set(backend.get_ids()) | backend.id_index.changed_ids)
            if self._previous_unreadable_directories.pop(backend, None):
                self._add_pending_ids(backend.kind, self._state.indexes[backend.kind].get_ids())

    def _collect_changed_ids(self) -> None:
        for kind in RESOURCE_KINDS:
            backends = self._state.backends[kind]
            for index, backend in enumerate(backends):
                if backend.unreadable_directories != self._previous_unreadable_directories.get(backend, {}):
                    # An unreadable directory may contain a file with any id. Such a file would override the lower
                    # layers' files with that id. All ids of the lower layers may therefore have changed.
                    self._previous_unreadable_directories[backend] = dict(backend.unreadable_directories)
                    for lower_backend in backends[index + 1 :]:
                        self._add_pending_ids(kind, set(lower_backend.get_ids()))
                if backend.id_index.changed_ids:
                    self._add_pending_ids(kind, backend.id_index.changed_ids)
                    backend.id_index.changed_ids = set()
        self._add_pending_ids(SKILLS, self._state.skills.refresh(has_changed_ids=SKILLS in self._pending_ids))
        if SKILLS in self._pending_ids:
            # Discard the cached profiles, because their cached responses include `skills_digest`.
            self._state.profiles.clear()

    def _add_pending_ids(self, kind: ResourceKind, ids: set[str]) -> None:
        if ids:
            self._pending_ids.setdefault(kind, set()).update(ids)

    def _update_dependencies(self, id: str) -> None:
        self._state.dependency_graph.update_profile(id, self._state.indexes[AGENTS].list_defining_files(id))

    def _compute_fingerprint(self, kind: ResourceKind, id: str) -> EntryFingerprint | None:
        """Return the fingerprint of the files of `id`, without times and paths, or None if listings omit `id`."""
        index = self._state.indexes[kind]
        entry = index.get_entry(id)
        if entry is None or not entry.is_listed:
            return None
        revisions = [file.content.revision or str(file.document) for file in index.list_defining_files(id)]
        skill_fingerprint = self._skill_tracker.compute_fingerprint(id) if kind is SKILLS else None
        return (entry.file.layer.kind, entry.conflicts, entry.shadows, skill_fingerprint, *revisions)

    def _read_fingerprints(
        self, ids_by_kind: Mapping[ResourceKind, set[str]]
    ) -> dict[ResourceKind, dict[str, EntryFingerprint | None]]:
        """Read the fingerprints of `ids_by_kind` up front, so that a transient error leaves the state unchanged."""
        fingerprints = {}
        try:
            for kind, ids in ids_by_kind.items():
                fingerprints[kind] = {id: self._compute_fingerprint(kind, id) for id in ids}
        except UnavailableError:
            self._state.report_outage()
            raise
        return fingerprints

    def _update_fingerprints(
        self, kind: ResourceKind, fingerprints: Mapping[str, EntryFingerprint | None]
    ) -> dict[str, str]:
        """Store `fingerprints`. Return "created", "updated" or "deleted" for each id that changed."""
        stored_fingerprints = self._state.fingerprints[kind]
        change_types_by_id = {}
        for id, new_fingerprint in fingerprints.items():
            old_fingerprint = stored_fingerprints.pop(id, None)
            if new_fingerprint:
                stored_fingerprints[id] = new_fingerprint
            if old_fingerprint == new_fingerprint:
                continue
            if old_fingerprint is None:
                change_types_by_id[id] = "created"
            elif new_fingerprint is None:
                change_types_by_id[id] = "deleted"
            else:
                change_types_by_id[id] = "updated"
        return change_types_by_id

    def _resolve_with_descendants(self, edited_ids: set[str]) -> set[str]:
        """Resolve `edited_ids` and their descendants again. Return those whose resolved value changed."""
        state = self._state
        resolver = state.resolver
        ids = state.dependency_graph.list_with_descendants(edited_ids)
        if len(edited_ids) == 1 and len(ids) > 1:
            old_profile = resolver.get_cached(ids[0])
            new_profile = state.create_resolver().resolve(ids[0])
            if new_profile and is_body_only_change(old_profile, new_profile):
                layout_dependent_ids = state.dependency_graph.list_section_dependents(ids[1:])
                old_profiles = [resolver.get_cached(id) for id in layout_dependent_ids]
                lazily_updated_ids = set(ids[1:]).difference(layout_dependent_ids)
                self._apply_body_change(new_profile, lazily_updated_ids)
                changed_ids = self._resolve_eagerly(layout_dependent_ids, old_profiles, edited_ids)
                if is_resolution_changed(old_profile, new_profile):
                    changed_ids |= (lazily_updated_ids - resolver.broken_ids) | edited_ids
                return changed_ids
        return self._resolve_eagerly(ids, [resolver.get_cached(id) for id in ids], edited_ids)

    def _resolve_eagerly(
        self, ids: list[str], old_profiles: list[ResolvedProfile | None], edited_ids: set[str]
    ) -> set[str]:
        """Resolve `ids` now, and return the ids whose result differs from their entry in `old_profiles`.

        `ids` must list parents before children. `edited_ids` are the profiles whose own file or included system prompts
        may have changed.
        """
        state = self._state
        resolver = state.resolver
        resolver.invalidate(ids)
        changed_ids = set()
        for id, old_profile in zip(ids, old_profiles, strict=True):
            state.profiles.pop(id, None)
            if old_profile and old_profile.parent and id not in edited_ids:
                # The file of `id` is unchanged and its parent was resolved earlier in this loop, so extend the cached
                # parent directly. This avoids looking up the files of the inheritance chain.
                parent = resolver.get_cached(old_profile.parent.id)
                if parent and parent.id != id and id not in resolver.cache:
                    resolver.cache_profile(resolver.extend(parent, id, old_profile.document))
            if is_resolution_changed(old_profile, resolver.resolve(id)):
                changed_ids.add(id)
        return changed_ids

    def _apply_body_change(self, resolved: ResolvedProfile, descendant_ids: set[str]) -> None:
        """Cache `resolved` and update its descendants lazily, so that readers do not wait for thousands of updates."""
        state = self._state
        state.resolver.update_text(resolved, descendant_ids)
        self._body_change_count += 1
        if self._body_change_count % _BODY_CHANGES_PER_CLEANUP == 0:
            # Periodically apply the lazy updates. Otherwise each descendant that is not read again would keep its old
            # text in memory.
            current_profiles = {id: state.resolver.get_cached(id) for id in list(state.resolver.cache)}
            state.profiles = {
                id: cached_profile
                for id, cached_profile in state.profiles.items()
                if cached_profile.resolved is current_profiles.get(id)
            }

    def _build_prompt_records(
        self, operation: str, change_types_by_id: Mapping[str, str], changed_ids: set[str]
    ) -> list[EventRecord]:
        graph = self._state.dependency_graph
        event_records = []
        for prompt_id, change_type in sorted(change_types_by_id.items()):
            reachable_ids = graph.list_with_descendants(graph.get_dependents(PROMPTS, prompt_id))
            event_records.append(
                _make_change_record(PROMPTS, operation, prompt_id, change_type, changed_ids.intersection(reachable_ids))
            )
        return event_records

    def _build_profile_records(
        self,
        operation: str,
        changes_by_kind: Mapping[ResourceKind, Mapping[str, str]],
        edited_ids: set[str],
        changed_ids: set[str],
    ) -> list[EventRecord]:
        """Return a record for each profile that changed, through its own file or an included system prompt."""
        graph = self._state.dependency_graph
        profile_changes = {}
        for prompt_id in changes_by_kind[PROMPTS]:
            for id in changed_ids.intersection(graph.get_dependents(PROMPTS, prompt_id)):
                profile_changes[id] = "updated"
        profile_changes.update(changes_by_kind[AGENTS])

        event_records = []
        for id, change_type in sorted(profile_changes.items()):
            affected_ids = changed_ids
            if edited_ids != {id}:
                affected_ids = changed_ids.intersection(graph.list_with_descendants([id], profile_changes.keys()))
            event_records.append(_make_change_record(AGENTS, operation, id, change_type, affected_ids - {id}))
        return event_records


def _make_change_record(
    kind: ResourceKind, operation: str, id: str, change_type: str, affected_ids: Iterable[str]
) -> EventRecord:
    return make_event_record(kind.event, operation, id, change_type, tuple(sorted(affected_ids)))
