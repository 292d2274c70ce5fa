"""A cache of released prompts by request path, for a server under load.

A release is a stored version of a profile. A label, such as `production`, maps each id to a stable release and
optionally a canary release, which a percentage of callers get. A label changes only when a step file is added, which
records one promotion, rollback or removal.
"""

import re
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from directory.filesystem.check_batch import CheckBatch
from directory.releases.canary import is_canary_key
from directory.releases.catalog import ReleaseCatalog
from directory.releases.label_view import LabelView
from directory.server.responses import PreparedResponse

_MAX_CACHE_BYTES = 32 * 1024 * 1024
_ENTRY_OVERHEAD_BYTES = 2048
_FULL_CHECK_INTERVAL_SECONDS = 1.0
_MAX_IDLE_SECONDS = 0.001
"""The cache is bypassed if more time has passed since the previous read, because the server is then not under load."""
_UNENCODED_CANARY_KEY_QUERY = re.compile(rb"key=[^&%+]*")


@dataclass(slots=True)
class _CachedVariant:
    """The response for the stable or the canary release of a label. It is served only until `deadline`."""

    response: PreparedResponse
    """A response whose body is joined into one chunk, which is cheaper to send than one chunk for each ancestor."""
    deadline: float = 0.0


class _CacheEntry(NamedTuple):
    label_view: LabelView
    canary_percent: int | None
    variants: dict[str, _CachedVariant]


class ReleaseCache:
    """Serves `/v1/agents/ID@LABEL/prompt` with one `stat`, which detects a new step. Use it on the event loop only.

    `FastPath` also checks that no step file or release file was modified in place. While reads arrive continuously,
    this cache defers that check for up to a second, and serves the response that `FastPath` last verified.
    """

    def __init__(self, catalog: ReleaseCatalog) -> None:
        self._catalog = catalog
        self._entries_by_path: dict[str, _CacheEntry] = {}
        self._size_bytes = 0
        self._last_read_time = 0.0

    def get_response(self, request_path: str, query: bytes, check_batch: CheckBatch) -> PreparedResponse | None:
        """Return the cached response for `request_path`, or None. A `query` with more than `key` is a miss."""
        cache_entry = self._entries_by_path.get(request_path)
        if cache_entry is None:
            return None
        now = monotonic()
        is_idle = now - self._last_read_time > _MAX_IDLE_SECONDS
        self._last_read_time = now
        if is_idle or (query and not _UNENCODED_CANARY_KEY_QUERY.fullmatch(query)):
            return None
        is_canary = cache_entry.canary_percent and is_canary_key(
            query.removeprefix(b"key="), cache_entry.canary_percent
        )
        cached_variant = cache_entry.variants.get("canary" if is_canary else "stable")
        if cached_variant is None or now > cached_variant.deadline:
            return None
        if not check_batch.run_check(self._catalog.has_no_new_step, cache_entry.label_view):
            return None
        return cached_variant.response

    def add_response(self, request_path: str, label_view: LabelView, response: PreparedResponse) -> None:
        """Cache `response`, which `FastPath` has just verified and served from `label_view`."""
        assert response.version, "a prompt's response names its version"
        cache_entry = self._entries_by_path.get(request_path)
        # The label has changed. Clear the cache, because its entries would keep the old `LabelView` in memory.
        if cache_entry and cache_entry.label_view is not label_view:
            self._entries_by_path = {}
            self._size_bytes = 0
            cache_entry = None
        cached_variant = cache_entry.variants.get(response.version.variant) if cache_entry else None
        if cached_variant is None:
            if self._size_bytes > _MAX_CACHE_BYTES:
                return
            body = b"".join(response.chunks)
            self._size_bytes += len(body) + _ENTRY_OVERHEAD_BYTES
            cached_variant = _CachedVariant(response._replace(chunks=[body]))
            canary_percent = label_view.get_canary_percent(response.version.id)
            cache_entry = self._entries_by_path.setdefault(request_path, _CacheEntry(label_view, canary_percent, {}))
            cache_entry.variants[response.version.variant] = cached_variant
        cached_variant.deadline = monotonic() + _FULL_CHECK_INTERVAL_SECONDS
