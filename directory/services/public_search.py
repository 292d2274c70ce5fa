"""Searching with a separate index that omits the profiles that the caller may not see.

Filtering the results of the full index would leak the words of those profiles through ranking and spelling correction.
"""

import threading
import weakref
from collections.abc import Mapping

from directory.backends.cached_file import FileContent
from directory.store.search import SearchIndex
from directory.store.store import Store

_indexes: "weakref.WeakKeyDictionary[Store, tuple[SearchIndex, dict[str, FileContent]]]" = weakref.WeakKeyDictionary()
_indexes_lock = threading.Lock()


def search_contents(store: Store, contents: Mapping[str, FileContent], query: str, limit: int | None) -> list[str]:
    """Return the ids in `contents` that match `query`, best first. The index is cached for `store`."""
    with _indexes_lock:
        if store not in _indexes:
            _indexes[store] = (SearchIndex(), {})
        search_index, indexed_contents = _indexes[store]
    with search_index.lock:
        changes: dict[str, FileContent | None] = dict.fromkeys(indexed_contents.keys() - contents.keys())
        changes.update((id, content) for id, content in contents.items() if indexed_contents.get(id) is not content)
        search_index.update(changes)
        indexed_contents.clear()
        indexed_contents.update(contents)
        return search_index.rank(query, limit)
