"""A `Store` for short-lived CLI commands, which avoids parsing every profile by using a persistent index.

The index is the SQLite database that `directory.store.index_database` manages.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, ResourceKind
from directory.filesystem.stat_signature import StatSignature
from directory.store.dependency_graph import DependencyGraph
from directory.store.index_database import query_index
from directory.store.index_rows import RowChanges, read_regular_file_signature, update_rows
from directory.store.layered_index import IndexEntry
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.store.store_state import StoreState

T = TypeVar("T")

MIN_INDEXED_PROFILES = 500
"""With fewer profiles, parsing all of them is quick, and no index is written."""


class StatSnapshot(Snapshot):
    """Lists the profiles by `stat`. It reads only the files that are not regular, such as symlinks."""

    def __init__(self, state: StoreState) -> None:
        super().__init__(state)
        self.listed_files: dict[str, CachedFile] = {}
        self.signatures: dict[str, StatSignature | None] = {}
        self._unlisted_entries = []
        index = state.indexes[AGENTS]
        for id in sorted(index.get_ids()):
            file = index.find_file(id)
            assert file
            self.signatures[id] = read_regular_file_signature(file)
            entry = None if self.signatures[id] else index.get_entry(id)
            if entry and not entry.is_listed:
                self._unlisted_entries.append(entry)
            else:
                self.listed_files[id] = file

    def list_ids(self, kind: ResourceKind) -> list[str]:
        assert kind is AGENTS
        return list(self.listed_files)

    def list_unlisted_entries(self, kind: ResourceKind) -> list[IndexEntry]:
        assert kind is AGENTS
        return self._unlisted_entries

    def update_rows(self, database: sqlite3.Connection, table: str) -> RowChanges:
        """Make `table` have a current row for each listed profile."""
        return update_rows(database, table, self.listed_files, self.signatures)


class IndexedStore(Store):
    """A store that lists, searches and updates profiles with the help of the index in the user's cache directory.

    No other operation that needs every file is supported. `event_log` omits the changes to files that were not read.
    """

    _stat_snapshot: StatSnapshot | None = None

    @contextmanager
    def read_index(self, *kinds: ResourceKind) -> Iterator[Snapshot]:
        if kinds and AGENTS not in kinds:
            with self.read_cached() as snapshot:
                self._detector.start_change_tracking(profile_ids=[])
                yield snapshot
            return
        with self.read_files():
            self._stat_snapshot = StatSnapshot(self._state)
            yield self._stat_snapshot

    def query_index(self, query: Callable[[sqlite3.Connection, StatSnapshot], T]) -> T | None:
        """Call `query` with the index and the snapshot of the last `read_index`. Return None without an index."""
        snapshot = self._stat_snapshot
        if snapshot is None:
            return None
        return self.query_database(lambda database: query(database, snapshot))

    def query_database(self, query: Callable[[sqlite3.Connection], T]) -> T | None:
        """Call `query` with the index, or return None if there is no usable index.

        The caller must have listed the profiles with a `read_*` method.
        """
        with self.read_cached() as snapshot:
            if len(snapshot.get_ids(AGENTS)) < MIN_INDEXED_PROFILES:
                return None
            return query_index(self.layers[0].get_directory(AGENTS), query)

    def find_write_target(self, kind: ResourceKind, id: str, *, is_new: bool = False) -> IndexEntry | None:
        """Return the entry that a write to `id` would replace, loading only the profiles that the write can affect."""
        with self.read_cached():
            self._state.is_tracking = False  # An earlier call may have loaded the descendants of another id.
            if kind is AGENTS:
                with self.read_index():
                    graph = self.query_index(_load_inheritance_graph)
                if graph:
                    self._detector.start_change_tracking(graph.list_with_descendants([id]))
            return super().find_write_target(kind, id, is_new=is_new)


def _load_inheritance_graph(database: sqlite3.Connection, snapshot: StatSnapshot) -> DependencyGraph:
    snapshot.update_rows(database, "profiles")
    graph = DependencyGraph()
    for id, parent_id in database.execute("SELECT id, extends FROM profiles WHERE extends IS NOT NULL"):
        # A profile that extends its own id inherits from the file with that id in a directory of lower precedence. That
        # other file names the real parent, but has no row in the `profiles` table.
        if parent_id == id:
            graph.update_profile(id, snapshot.list_defining_files(AGENTS, id))
        else:
            graph.add_dependent(AGENTS, parent_id, id)
    return graph
