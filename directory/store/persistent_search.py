"""Full-text search tables that persist in the user's cache directory, so that a CLI command only updates them."""

import sqlite3

from directory.store.indexed_store import IndexedStore, StatSnapshot
from directory.store.search import SearchIndex, get_column_texts, get_columns, require_query_length, search_profiles
from directory.store.store import Store


def search_with_index(store: Store, query: str, limit: int | None) -> list[str]:
    """Return the result of `search_profiles`, using the persistent index if `store` has a usable one."""
    if isinstance(store, IndexedStore):
        # Validate before the transaction starts, because `query_index` discards the database after a failed
        # transaction.
        require_query_length(query)
        ids = store.query_index(lambda database, snapshot: PersistentSearchIndex(database, snapshot).rank(query, limit))
        if ids is not None:
            return ids
    return search_profiles(store, query, limit)


class PersistentSearchIndex(SearchIndex):
    """A `SearchIndex` in `database` of the profiles in `snapshot`. A table is brought up to date on first use.

    Unlike the in-memory tables of `SearchIndex`, these tables store the indexed text. FTS5 needs a row's old text to
    delete the row, and a changed file no longer has that text.
    """

    _table_options = ""
    _tie_breaker = "(SELECT id FROM {table}_rows WHERE row_id = {table}.rowid)"

    def __init__(self, database: sqlite3.Connection, snapshot: StatSnapshot) -> None:
        super().__init__(database)
        self._snapshot = snapshot
        self.row_ids = dict.fromkeys(snapshot.listed_files, 0)

    def _get_profile_id(self, table: str, row_id: int) -> str:
        (id,) = self._database.execute(f"SELECT id FROM {table}_rows WHERE row_id = ?", (row_id,)).fetchone()
        return str(id)

    def _populate_table(self, table: str) -> None:
        changes = self._snapshot.update_rows(self._database, f"{table}_rows")
        self._database.executemany(f"DELETE FROM {table} WHERE rowid = ?", zip(changes.deleted_row_ids))
        columns = get_columns(table)
        statement = f"INSERT INTO {table}(rowid, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
        for row_id, id in changes.profile_ids_by_row_id.items():
            content = self._snapshot.listed_files[id].content
            self._database.execute(statement, (row_id, *get_column_texts(id, content, columns)))
