"""The cost cap of a whole eval, divided among the runs in flight."""

import threading

from directory.harness.run_failure import format_cost


class BudgetExhaustedError(Exception):
    """The remaining budget is too small for another run."""


class CostBudget:
    """Reserves a share of the budget for each run. The reserved shares never total more than the remaining budget.

    `max_concurrent_runs` is the maximum number of concurrent runs.
    """

    def __init__(self, max_cost_usd: float, max_concurrent_runs: int) -> None:
        self._max_cost_usd = max_cost_usd
        self._job_count = max_concurrent_runs
        self._condition = threading.Condition()
        self._remaining_usd = max_cost_usd
        self._reservations: list[float] = []
        self._highest_cost_usd: float | None = None
        self._lowest_cost_usd = 0.0
        self._is_exhausted = False

    def reserve(self, *, reserve_all: bool) -> tuple[float, bool]:
        """Wait for a share of the budget. Return its amount, and whether it is the entire remaining budget.

        Pass the amount to `release_share` after the run. The first run reserves the entire budget, because the cost of
        a run is not known yet. Raises `BudgetExhaustedError`.
        """
        with self._condition:
            while True:
                if self._is_exhausted:
                    raise BudgetExhaustedError(f"the cost cap of {format_cost(self._max_cost_usd)} was reached")
                share_usd = self._remaining_usd
                if not reserve_all and self._highest_cost_usd is not None:
                    fair_share_usd = self._remaining_usd / (2 * self._job_count)
                    share_usd = min(share_usd, max(fair_share_usd, 2 * self._highest_cost_usd))
                if not self._reservations and (share_usd <= 1e-9 or share_usd < self._lowest_cost_usd):
                    self._is_exhausted = True
                    self._condition.notify_all()
                elif share_usd > 1e-9 and share_usd + sum(self._reservations) <= self._remaining_usd:
                    self._reservations.append(share_usd)
                    return share_usd, share_usd == self._remaining_usd
                else:
                    self._condition.wait()

    def release_share(self, share_usd: float, cost_usd: float) -> None:
        """End the reservation of `share_usd`, and subtract the run's actual `cost_usd` from the remaining budget."""
        with self._condition:
            self._reservations.remove(share_usd)
            self._remaining_usd -= cost_usd
            self._highest_cost_usd = max(self._highest_cost_usd or 0.0, cost_usd)
            if cost_usd:
                self._lowest_cost_usd = min(self._lowest_cost_usd or cost_usd, cost_usd)
            self._condition.notify_all()

    def mark_exhausted(self) -> None:
        """Reject every later reservation."""
        with self._condition:
            self._is_exhausted = True
            self._condition.notify_all()
