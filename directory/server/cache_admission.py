"""The admission policy of the response cache: which responses of `FastPath` are cached."""

from collections import defaultdict

_FIRST_READ_BUDGET_BYTES = 16 * 1024 * 1024
_MAX_RECORDED_IDS = 200_000


class CacheAdmission:
    """Admits every response until `_FIRST_READ_BUDGET_BYTES` is used up, and then only those that are read again.

    A cached JSON response keeps an escaped copy of each text that its profile inherits. A mirror or an indexer reads
    each profile only once. Without a budget, one such pass over a large project would double the server's memory use.
    """

    def __init__(self) -> None:
        self._remaining_budget_bytes = _FIRST_READ_BUDGET_BYTES
        self._read_ids: dict[str, set[str]] = defaultdict(set)
        """The ids that have been read, by response format."""

    def admit_response(self, id: str, response_format: str, size_bytes: int) -> bool:
        """Record a read of `id` in `response_format`, and return whether to cache its response of `size_bytes`."""
        read_ids = self._read_ids[response_format]
        if id in read_ids:
            return True
        if len(read_ids) >= _MAX_RECORDED_IDS:
            read_ids.clear()
        read_ids.add(id)
        self._remaining_budget_bytes -= size_bytes
        return self._remaining_budget_bytes >= 0
