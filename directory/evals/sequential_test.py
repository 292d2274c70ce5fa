"""The test that decides whether an eval case has regressed.

The test uses pairs of samples (runs of the case): one before a change, and one after.

The evidence for a regression is an e-value that starts at 1. Each pair multiplies the e-value by the likelihood ratio
of "before passes 85% of the time and after 15%" to "both pass half the time". If both sides pass at the same rate,
whatever it is, that factor has an expectation of at most 1. By Ville's inequality, the probability that the e-value
ever reaches `n / alpha` is then at most `alpha / n`. An eval with `n` comparisons therefore reports a false regression
with a probability of at most `alpha` (`FALSE_ALARM_RATE`), however many samples it takes.
"""

from collections.abc import Callable
from typing import NamedTuple

from directory.models.evals import CaseStatus

FALSE_ALARM_RATE = 0.01
MAX_PAIR_COUNT = 40

_NO_REGRESSION_THRESHOLD = 0.1
# The likelihood ratio of one sample that supports a regression (a pass before, or a failure after), or opposes it.
_SUPPORTING_FACTOR = 0.85 / 0.5
_OPPOSING_FACTOR = 0.15 / 0.5
_MAX_E_VALUE = 1e100

PairSampler = Callable[[int], tuple[bool, bool]]
"""Given a sample index, returns whether that sample passed before and after the change.

The function must cache its results.
"""


class SequentialDecision(NamedTuple):
    is_regression: bool
    e_value: float


class Comparison(NamedTuple):
    status: CaseStatus
    e_value: float | None = None
    """None if the sequential test was not needed."""


def compare_samples(sample_pair: PairSampler, comparison_count: int, pair_count: int = 1) -> Comparison:
    """Classify a case by its first `pair_count` pairs.

    If fewer samples pass after the change than before it, `run_sequential_test` decides whether the case regressed.
    """
    pairs = [sample_pair(index) for index in range(pair_count)]
    before_passed_count = sum(before_passed for before_passed, _ in pairs)
    after_passed_count = sum(after_passed for _, after_passed in pairs)
    if after_passed_count == pair_count:
        return Comparison("passed" if before_passed_count == pair_count else "fixed")
    if after_passed_count >= before_passed_count:
        return Comparison("flaky" if after_passed_count else "failed_both")
    decision = run_sequential_test(sample_pair, comparison_count, pair_count)
    return Comparison("regressed" if decision.is_regression else "flaky", decision.e_value)


def run_sequential_test(sample_pair: PairSampler, comparison_count: int, min_pair_count: int = 1) -> SequentialDecision:
    """Draw pairs until the evidence confirms or rules out a regression.

    At least `min_pair_count` pairs are drawn, and at most `MAX_PAIR_COUNT` more. `comparison_count` is the number of
    comparisons that share `FALSE_ALARM_RATE`.
    """
    regression_threshold = comparison_count / FALSE_ALARM_RATE
    e_value = 1.0
    for index in range(min_pair_count + MAX_PAIR_COUNT):
        before_passed, after_passed = sample_pair(index)
        e_value *= _SUPPORTING_FACTOR if before_passed else _OPPOSING_FACTOR
        e_value *= _OPPOSING_FACTOR if after_passed else _SUPPORTING_FACTOR
        e_value = min(e_value, _MAX_E_VALUE)
        if index + 1 >= min_pair_count and not _NO_REGRESSION_THRESHOLD < e_value < regression_threshold:
            break
    return SequentialDecision(e_value >= regression_threshold, e_value)
