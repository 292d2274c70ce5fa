import pytest

from benchmarks.eval_noise import simulate_eval_rate
from directory.evals.sequential_test import MAX_PAIR_COUNT, run_sequential_test


@pytest.mark.parametrize("pass_rate", [0.9, 0.5])
def test_noise_rarely_fails_an_eval_of_600_cases(pass_rate):
    assert simulate_eval_rate(pass_rate, eval_count=100).false_alarm_rate < 0.05


def test_fall_from_always_passing_to_5_percent_is_caught():
    assert simulate_eval_rate(0.9, eval_count=200, regressed_rates=(1.0, 0.05)).detection_rate > 0.9


@pytest.mark.parametrize(("comparison_count", "expected_pair_count"), [(1, 5), (600, 11)])
def test_certain_regression_takes_few_pairs(comparison_count, expected_pair_count):
    indexes = []
    decision = run_sequential_test(lambda index: indexes.append(index) or (True, False), comparison_count)
    assert decision.is_regression
    assert indexes == list(range(expected_pair_count))


def test_undecided_test_ends_without_a_regression():
    indexes = []
    decision = run_sequential_test(lambda index: indexes.append(index) or (True, index % 5 > 1), 600)
    assert not decision.is_regression
    assert len(indexes) == MAX_PAIR_COUNT + 1
