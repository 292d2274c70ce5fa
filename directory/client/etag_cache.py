"""Response bodies with their ETags, so that an unchanged response costs only a 304."""

import threading
from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

MAX_CACHE_BYTES = 64 * 1024 * 1024

_ENTRY_OVERHEAD_BYTES = 512


class CachedResponse(NamedTuple):
    etag: str
    body: bytes


def estimate_size_bytes(cache_key: str, body: bytes) -> int:
    """Return the memory that a cache entry for `cache_key` and `body` uses."""
    return len(cache_key) + len(body) + _ENTRY_OVERHEAD_BYTES


class ETagCache:
    """A thread-safe LRU cache of responses by path and query."""

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        # Each value is a response and its size, which includes that of the key.
        self._entries: LRUCache[str, tuple[CachedResponse, int]] = LRUCache(max_bytes, getsizeof=itemgetter(1))
        self._lock = threading.Lock()

    def get(self, cache_key: str) -> CachedResponse | None:
        """Return the cached response for `cache_key`, if there is one."""
        with self._lock:
            entry = self._entries.get(cache_key)
        return entry[0] if entry else None

    def put(self, cache_key: str, response: CachedResponse) -> None:
        """Replace the entry for `cache_key` with `response`. A response larger than the whole cache is not stored."""
        size_bytes = estimate_size_bytes(cache_key, response.body)
        with self._lock:
            self._entries.pop(cache_key, None)
            if size_bytes <= self._entries.maxsize:
                self._entries[cache_key] = (response, size_bytes)
