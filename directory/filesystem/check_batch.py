"""Sharing the result of a freshness check, such as a `stat` call, among several concurrent reads."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, TypeVarTuple

R = TypeVar("R")
Ts = TypeVarTuple("Ts")


class CheckBatch:
    """Memoizes the freshness checks that succeed, for one batch of reads.

    Every read must have started before the batch was created. Each check then runs after all of those reads started.
    The check therefore detects every write that finished before any of the reads started.
    """

    __slots__ = ("_results",)

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def run_check(self, check: Callable[[*Ts], R], *arguments: *Ts) -> R:
        """Return `check(*arguments)`, without repeating a call that has returned a truthy value in this batch."""
        cache_key = (check, arguments)
        result: R = self._results.get(cache_key) or check(*arguments)
        self._results[cache_key] = result
        return result


class _Unbatched(CheckBatch):
    __slots__ = ()

    def run_check(self, check: Callable[[*Ts], R], *arguments: *Ts) -> R:
        return check(*arguments)


UNBATCHED: CheckBatch = _Unbatched()
"""A `CheckBatch` that memoizes nothing, for a read that is not part of a batch."""
