"""Ranked search of profiles with SQLite's full-text index, which the first search builds in memory."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from string import ascii_lowercase

from directory.backends.cached_file import FileContent
from directory.backends.resource_kinds import AGENTS
from directory.errors import LimitError
from directory.profile.ids import normalize_id
from directory.profile.parser import Document
from directory.store.event_log import EventLog
from directory.store.snapshot import Snapshot
from directory.store.store import Store

MAX_QUERY_LENGTH = 1000

_COLUMN_WEIGHTS_BY_TABLE = {
    "metadata": {"id": 8, "name": 8, "description": 3},
    "full_text": {"id": 20, "name": 20, "description": 8, "body": 1},
}
_TOKENIZER = "unicode61 remove_diacritics 2 categories 'L* N* M*'"
_UNSPACED_SCRIPT_PATTERN = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])")
_MIN_BODY_PREFIX_LENGTH = 3
_CORRECTABLE_WORD_LENGTHS = range(4, 25)

_indexes_by_store: "weakref.WeakKeyDictionary[Store, SearchIndex]" = weakref.WeakKeyDictionary()
_indexes_lock = threading.Lock()


def search_profiles(store: Store, query: str, limit: int | None) -> list[str]:
    """Return up to `limit` ids that match `query`, best first, as of the last read of `store`.

    The caller must not have a `Snapshot` open, because a snapshot holds the lock of `store`. This function waits for
    other searches, which need that lock to finish.
    """
    with _indexes_lock:
        if store not in _indexes_by_store:
            _indexes_by_store[store] = SearchIndex()
        index = _indexes_by_store[store]
    with index.lock:
        contents = {}
        with store.read_cached() as snapshot:
            for id in _find_changed_ids(snapshot, store.event_log, index):
                entry = snapshot.get_entry(AGENTS, id)
                contents[id] = entry.content if entry and entry.is_listed else None
            cursor = store.event_log.cursor
        index.update(contents)
        index.cursor = cursor
        return index.rank(query, limit)


def require_query_length(query: str) -> None:
    """Raise `LimitError` if `query` is longer than `MAX_QUERY_LENGTH`."""
    if len(query) > MAX_QUERY_LENGTH:
        raise LimitError(
            f"the query has length {len(query):,}, over the limit of {MAX_QUERY_LENGTH:,} characters.",
            hint="use fewer words.",
        )


def _find_changed_ids(snapshot: Snapshot, event_log: EventLog, index: "SearchIndex") -> Iterable[str]:
    if event_log.is_known_cursor(index.cursor):
        events = event_log.read_after(index.cursor, event_log.count)
        return {event.name for event in events if event.event == AGENTS.event and event.name}
    return sorted(snapshot.get_ids(AGENTS) | index.row_ids.keys())


class SearchIndex:
    """Two FTS5 tables, each built on first use.

    `metadata` indexes ids, names and descriptions. It builds quickly and suffices for most searches. `full_text` also
    indexes the profiles' bodies.
    """

    _table_options = "content='', "
    _tie_breaker = "rowid"
    """The SQL expression that orders rows with equal scores."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self.lock = threading.Lock()
        self.cursor = ""
        """The position in `Store.event_log` up to which the index is current."""
        self.row_ids: dict[str, int] = {}
        self._profiles_by_row: dict[int, tuple[str, FileContent]] = {}
        self._last_row_id = 0
        self._built_tables: list[str] = []
        if database is None:
            database = sqlite3.connect(":memory:", check_same_thread=False)
            database.execute("PRAGMA temp_store = MEMORY")
            weakref.finalize(self, database.close)
        self._database = database

    def update(self, contents: Mapping[str, FileContent | None]) -> None:
        """Index `contents`, which maps profile ids to their content. A value of None removes that profile."""
        with self._database:
            for id, content in contents.items():
                row_id = self.row_ids.pop(id, None)
                if row_id:
                    self._write_rows(self._built_tables, [row_id], command="delete")
                    del self._profiles_by_row[row_id]
                if not content:
                    continue
                if row_id is None:
                    self._last_row_id += 1
                    row_id = self._last_row_id
                self.row_ids[id] = row_id
                self._profiles_by_row[row_id] = (id, content)
                self._write_rows(self._built_tables, [row_id])

    def rank(self, query: str, limit: int | None) -> list[str]:
        """Return up to `limit` ids: an exact match, then matches in the id, name or description, then in the body."""
        require_query_length(query)
        matched_ids: dict[str, None] = {}
        exact_id = normalize_id(query.strip())
        if exact_id in self.row_ids:
            matched_ids[exact_id] = None
        corrections_by_word = {word: self._find_corrections(word) for word in _split_words(query)}
        if corrections_by_word:
            self._add_matches(matched_ids, corrections_by_word, " AND ", limit)
        # If no profile has all the words, match any word instead. A query that is a sentence may have a word that no
        # profile uses.
        if not matched_ids and len(corrections_by_word) > 2:
            self._add_matches(matched_ids, corrections_by_word, " OR ", limit)
        return list(matched_ids)[:limit]

    def _add_matches(
        self,
        matched_ids: dict[str, None],
        corrections_by_word: Mapping[str, list[str]],
        operator: str,
        limit: int | None,
    ) -> None:
        for table in _COLUMN_WEIGHTS_BY_TABLE:
            if limit is not None and len(matched_ids) >= limit:
                return
            match_expressions = [
                _build_match_expression(table, word, corrections) for word, corrections in corrections_by_word.items()
            ]
            row_limit = len(self.row_ids)
            if limit:
                row_limit = min(row_limit, limit + len(matched_ids))
            matched_ids.update(dict.fromkeys(self._query_ids(table, operator.join(match_expressions), row_limit)))

    def _query_ids(self, table: str, expression: str, row_limit: int) -> list[str]:
        self._build_table(table)
        weights = ", ".join(map(str, _COLUMN_WEIGHTS_BY_TABLE[table].values()))
        order = f"bm25({table}, {weights}), {self._tie_breaker.format(table=table)}"
        statement = f"SELECT rowid FROM {table} WHERE {table} MATCH ? ORDER BY {order} LIMIT ?"
        rows = self._database.execute(statement, (expression, row_limit))
        return [self._get_profile_id(table, row_id) for (row_id,) in rows]

    def _get_profile_id(self, table: str, row_id: int) -> str:
        return self._profiles_by_row[row_id][0]

    def _find_corrections(self, word: str) -> list[str]:
        """Return the indexed words that are one edit from `word`, unless a profile contains `word` itself."""
        if len(word) not in _CORRECTABLE_WORD_LENGTHS:
            return []
        if any(self._has_word(table, word) for table in _COLUMN_WEIGHTS_BY_TABLE):
            return []
        variants = list(_generate_typo_variants(word))
        placeholders = ", ".join("?" * len(variants))
        for table in _COLUMN_WEIGHTS_BY_TABLE:
            statement = f"SELECT term FROM {table}_terms WHERE term IN ({placeholders})"
            corrections = [term for (term,) in self._database.execute(statement, variants)]
            if corrections:
                return corrections
        return []

    def _has_word(self, table: str, word: str) -> bool:
        self._build_table(table)
        statement = f"SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT 1"
        return bool(self._database.execute(statement, (_build_match_expression(table, word, []),)).fetchall())

    def _build_table(self, table: str) -> None:
        if table in self._built_tables:
            return
        table_definition = f'{", ".join(get_columns(table))}, {self._table_options}tokenize="{_TOKENIZER}"'
        self._database.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS {table} USING fts5({table_definition})")
        self._database.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS {table}_terms USING fts5vocab({table}, row)")
        self._populate_table(table)
        self._built_tables.append(table)

    def _populate_table(self, table: str) -> None:
        with self._database:
            self._write_rows([table], sorted(self._profiles_by_row))

    def _write_rows(self, tables: list[str], row_ids: list[int], command: str | None = None) -> None:
        """Insert the rows `row_ids` into `tables` or, if `command` is given, apply that FTS5 command to the rows.

        The tables store no text, so FTS5's "delete" command must be given the text that was indexed.
        """
        for table in tables:
            columns = get_columns(table)
            placeholders = ", ".join("?" * len(columns))
            statement = f"INSERT INTO {table}({table}, rowid, {', '.join(columns)}) VALUES (?, ?, {placeholders})"
            rows = ((command, row_id, *get_column_texts(*self._profiles_by_row[row_id], columns)) for row_id in row_ids)
            self._database.executemany(statement, rows)


def get_columns(table: str) -> list[str]:
    """Return the names of the columns of the search table `table`."""
    return list(_COLUMN_WEIGHTS_BY_TABLE[table])


def get_column_texts(id: str, content: FileContent, columns: list[str]) -> list[str]:
    """Return the text to index in each of `columns` for the profile `id`."""
    return [_normalize_text(_get_column_text(id, content, column)) for column in columns]


def _get_column_text(id: str, content: FileContent, column: str) -> str:
    if column == "id":
        return id
    if column == "body":
        return str(content.document.body) if isinstance(content.document, Document) else ""
    return str(content.values.get(column, ""))


def _normalize_text(text: str) -> str:
    """Prepare `text` for the tokenizer.

    Rewrite "C++" and "C#" so that they do not match "C". In writing systems that do not separate words, such as Chinese
    and Thai, make each character a token.
    """
    text = text.replace("++", "pp").replace("C#", "csharp").replace("c#", "csharp")
    return text if text.isascii() else _UNSPACED_SCRIPT_PATTERN.sub(r" \1 ", text)


def _split_words(query: str) -> Iterator[str]:
    """Yield the words of `query`.

    In a writing system without spaces, consecutive letters form one word, which is matched as an FTS5 phrase.
    """
    query = query.replace("++", "pp").lower().replace("c#", "csharp")
    for is_word, characters in groupby(query, lambda character: unicodedata.category(character)[0] in "LNM"):
        if is_word:
            yield "".join(characters)


def _build_match_expression(table: str, word: str, corrections: list[str]) -> str:
    """Return an FTS5 expression that matches `word`, a word that starts with it, or one of `corrections`."""
    # An exact match scores for both the word and the prefix query, and so ranks above a match of a longer word.
    phrases = [f'"{_normalize_text(term)}"' for term in (word, *corrections)]
    if table == "metadata" or len(word) >= _MIN_BODY_PREFIX_LENGTH:
        phrases.append(f"{phrases[0]}*")
    return f"({' OR '.join(phrases)})"


def _generate_typo_variants(word: str) -> set[str]:
    """Return `word` with each single insertion, deletion, substitution or transposition.

    The new letters are taken from ASCII and from the 128 code points around the highest character of `word`.
    """
    block_start = ord(max(word)) & ~0x7F
    letters = set(ascii_lowercase)
    for character in map(chr, range(block_start, block_start + 0x80)):
        if character.isalpha() and not character.isupper():
            letters.add(character)
    variants = set()
    for index in range(len(word) + 1):
        prefix = word[:index]
        suffix = word[index:]
        variants.add(prefix + suffix[1:])
        variants.add(prefix + suffix[1::-1] + suffix[2:])
        for letter in letters:
            variants.add(prefix + letter + suffix)
            variants.add(prefix + letter + suffix[1:])
    return variants
