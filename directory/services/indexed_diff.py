"""Comparing the working tree with a commit, using the CLI's SQLite index to skip profiles that are the same in both.

The table `unchanged` caches the profiles that an earlier comparison found to be identical. A fragment is a system
prompt that a profile lists in `include`.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from directory.backends.git_commit import BlobFile, load_blobs
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.filesystem.stat_signature import StatSignature
from directory.profile_diff.compare import ProfileChange, collect_affected_ids, compare_snapshots
from directory.profile_diff.skill_differences import SkillComparer
from directory.sources.bundle_usage import list_repository_profile_ids
from directory.store.commit_store import CommitStore
from directory.store.dependency_graph import DependencyGraph
from directory.store.index_rows import format_content_version, get_loaded_signature
from directory.store.indexed_store import IndexedStore, StatSnapshot
from directory.store.snapshot import Snapshot


class Comparison(NamedTuple):
    """The result of `compare_with_index`."""

    changes: list[ProfileChange]
    ids: set[str]
    """The profiles that were compared. Every other profile is unchanged, resolves, and lists only existing skills."""
    representative_ids: set[str]
    """`ids`, plus a sample of the unchanged profiles.

    If any profile uses a bundle (an installed package of profiles), then a profile in this set uses that bundle too.
    """


class _UnchangedRow(NamedTuple):
    """A profile whose file and resolved value were the same in the commit and in the working tree."""

    id: str
    version: str
    """The result of `_IndexedComparer._format_cache_version` when the row was written."""
    extends: str | None
    fragments: str
    """The revision (content hash) of each fragment that the profile's file includes, by id, as JSON."""
    include: str
    """The profile's resolved `include`, as JSON."""
    skills: str
    """The profile's resolved `skills`, as JSON."""


def compare_with_index(old_store: CommitStore, new_store: IndexedStore) -> Comparison | None:
    """Return the changes from `old_store` to `new_store`, or None if the index cannot be used."""
    with new_store.read_index(), old_store.read_files() as old_snapshot:
        return new_store.query_index(
            lambda database, new_snapshot: _IndexedComparer(database, old_snapshot, new_snapshot).compare_profiles()
        )


class _IndexedComparer:
    def __init__(self, database: sqlite3.Connection, old_snapshot: Snapshot, new_snapshot: StatSnapshot) -> None:
        self._database = database
        self._old_snapshot = old_snapshot
        self._new_snapshot = new_snapshot

    def compare_profiles(self) -> Comparison:
        """Compare the profiles whose row in `unchanged` is missing or stale, and then update that table."""
        self._database.execute(
            f"CREATE TABLE IF NOT EXISTS unchanged ({', '.join(_UnchangedRow._fields)}, PRIMARY KEY (id))"
        )
        rows_by_id = {
            row.id: row for row in map(_UnchangedRow._make, self._database.execute("SELECT * FROM unchanged"))
        }
        load_blobs(file for file in self._old_snapshot.list_files() if file.kind is not AGENTS)
        unchanged_ids = self._find_unchanged_ids(rows_by_id)
        compared_ids = (self._old_snapshot.get_ids(AGENTS) | self._new_snapshot.get_ids(AGENTS)) - unchanged_ids
        self._load_old_chains(compared_ids)
        changes = compare_snapshots(self._old_snapshot, self._new_snapshot, compared_ids)

        changed_ids = collect_affected_ids(changes)
        self._database.executemany("DELETE FROM unchanged WHERE id = ?", zip(rows_by_id.keys() - unchanged_ids))
        new_rows = filter(None, map(self._build_row, compared_ids - changed_ids))
        self._database.executemany("INSERT INTO unchanged VALUES (?, ?, ?, ?, ?, ?)", new_rows)
        return Comparison(
            changes,
            compared_ids,
            compared_ids | self._select_representative_ids(rows_by_id[id] for id in unchanged_ids),
        )

    def _select_representative_ids(self, rows: Iterable[_UnchangedRow]) -> set[str]:
        """Return one id from `rows` for each distinct combination of external parent, `include` and `skills`.

        Only profiles stored in the repository are selected. An external parent is one that is not stored there.
        """
        repository_ids = set(list_repository_profile_ids(self._new_snapshot))
        ids_by_references = {}
        for row in rows:
            if row.id in repository_ids:
                external_parent_id = None if row.extends in repository_ids else row.extends
                ids_by_references[external_parent_id, row.include, row.skills] = row.id
        return set(ids_by_references.values())

    def _find_unchanged_ids(self, rows_by_id: Mapping[str, _UnchangedRow]) -> set[str]:
        """Return the ids of the `rows_by_id` whose file, fragments, ancestors and skills are all still the same."""
        current_fragments = set(filter(self._has_fragment_revisions, {row.fragments for row in rows_by_id.values()}))
        graph = DependencyGraph()
        current_ids = set()
        for row in rows_by_id.values():
            if row.extends:
                graph.add_dependent(AGENTS, row.extends, row.id)
            version = self._format_cache_version(row.id, self._new_snapshot.signatures.get(row.id))
            if version == row.version and row.fragments in current_fragments:
                current_ids.add(row.id)
        stale_parent_ids = {row.extends for row in rows_by_id.values() if row.extends} - current_ids
        current_ids.difference_update(graph.list_with_descendants(stale_parent_ids))

        ids_by_skills: dict[str, list[str]] = defaultdict(list)
        for id in current_ids:
            ids_by_skills[rows_by_id[id].skills].append(id)
        skill_comparer = SkillComparer(self._old_snapshot, self._new_snapshot)
        for ids in ids_by_skills.values():  # Profiles with the same `skills` get the same skills.
            profile = self._new_snapshot.resolve(min(ids))
            if (
                profile is None
                or skill_comparer.compare_skills(profile, profile)
                or any(
                    snapshot.find_missing_skills(profile.settings.skills)
                    for snapshot in (self._old_snapshot, self._new_snapshot)
                )
            ):
                current_ids.difference_update(ids)
        return current_ids

    def _has_fragment_revisions(self, revisions_json: str) -> bool:
        """Return True if the commit and the working tree both match `revisions_json`, which maps ids to revisions."""
        revisions = json.loads(revisions_json)
        return all(
            _get_fragment_revisions(snapshot, revisions) == revisions
            for snapshot in (self._old_snapshot, self._new_snapshot)
        )

    def _format_cache_version(self, id: str, stat_signature: StatSignature | None) -> str | None:
        """Return a string that changes whenever the commit's or the working tree's file of `id` changes.

        Return None if a change could be detected only by reading the files.
        """
        old_file = self._old_snapshot.find_file(AGENTS, id)
        if stat_signature is None or old_file is None:
            return None
        new_file = self._new_snapshot.listed_files[id]
        if isinstance(old_file, BlobFile):
            return f"{old_file.object_id} {format_content_version(new_file, stat_signature)}"
        # The commit and the working tree read a bundled or built-in profile from the same installed file.
        return format_content_version(new_file, stat_signature) if old_file.path == new_file.path else None

    def _load_old_chains(self, ids: set[str]) -> None:
        """Load the commit's files of `ids` and their ancestors, with one git process per level of inheritance."""
        visited_ids = set(ids)
        while ids:
            old_files = list(filter(None, (self._old_snapshot.find_file(AGENTS, id) for id in ids)))
            new_files = list(filter(None, (self._new_snapshot.find_file(AGENTS, id) for id in ids)))
            for file in new_files:
                file.load()
            load_blobs(old_files, new_files)
            ids = {file.values["extends"] for file in old_files if "extends" in file.values} - visited_ids
            visited_ids |= ids

    def _build_row(self, id: str) -> _UnchangedRow | None:
        """Return the row for the unchanged profile `id`, or None if the result cannot be cached."""
        old_file = self._old_snapshot.find_file(AGENTS, id)
        new_file = self._new_snapshot.listed_files.get(id)
        if not (old_file and new_file) or old_file.content.revision != new_file.content.revision:
            return None
        version = self._format_cache_version(id, get_loaded_signature(new_file))
        profile = self._new_snapshot.resolve(id)
        parent_id = new_file.values.get("extends")
        if version is None or profile is None or profile.error or parent_id == id:
            return None
        revisions = _get_fragment_revisions(self._new_snapshot, new_file.values.get("include", ()))
        settings = profile.settings
        return _UnchangedRow(
            id, version, parent_id, json.dumps(revisions), json.dumps(settings.include), json.dumps(settings.skills)
        )


def _get_fragment_revisions(snapshot: Snapshot, ids: Iterable[str]) -> dict[str, str | None]:
    revisions = {}
    for id in ids:
        file = snapshot.find_file(PROMPTS, id)
        revisions[id] = file.content.revision if file else None
    return revisions
