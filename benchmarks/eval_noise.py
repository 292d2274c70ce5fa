"""Simulate evals of noisy cases, and print how often the gate fails.

Usage: .venv/bin/python -m benchmarks.eval_noise [EVAL_COUNT]
"""

import random
import sys
from typing import NamedTuple

from directory.evals.sequential_test import compare_samples

CASE_COUNT = 600


class SimulationResult(NamedTuple):
    false_alarm_rate: float
    detection_rate: float
    samples_per_eval: float


class SimulatedCase:
    """A case whose samples pass independently, at `before_rate` on one side and `after_rate` on the other."""

    def __init__(self, generator, before_rate, after_rate):
        self.generator = generator
        self.rates = (before_rate, after_rate)
        self.pairs = []

    def sample_pair(self, index):
        if index == len(self.pairs):
            self.pairs.append([self.generator.random() < rate for rate in self.rates])
        return self.pairs[index]


def simulate_eval_rate(pass_rate, eval_count, regressed_rates=None):
    """Run `eval_count` seeded evals in which every case has `pass_rate`, except one that has `regressed_rates`."""
    generator = random.Random(1)
    false_alarm_count = 0
    detection_count = 0
    sample_count = 0
    for _ in range(eval_count):
        cases = [SimulatedCase(generator, pass_rate, pass_rate) for _ in range(CASE_COUNT)]
        if regressed_rates:
            cases[0] = SimulatedCase(generator, *regressed_rates)
        regressions = [compare_samples(case.sample_pair, CASE_COUNT).status == "regressed" for case in cases]
        if regressed_rates:
            detection_count += regressions.pop(0)
        false_alarm_count += any(regressions)
        sample_count += sum(2 * len(case.pairs) for case in cases)
    return SimulationResult(false_alarm_count / eval_count, detection_count / eval_count, sample_count / eval_count)


def main():
    eval_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    for pass_rate in (0.9, 0.5):
        result = simulate_eval_rate(pass_rate, eval_count)
        print(f"all pass {pass_rate:.0%}: {result.false_alarm_rate:.2%} fail, {result.samples_per_eval:,.0f} samples")
    for rates in ((1.0, 0.05), (0.9, 0.05), (1.0, 0.5)):
        result = simulate_eval_rate(0.9, eval_count, rates)
        print(f"one falls from {rates[0]:.0%} to {rates[1]:.0%}: {result.detection_rate:.1%} caught")


if __name__ == "__main__":
    main()
