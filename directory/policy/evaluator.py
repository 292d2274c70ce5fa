"""Evaluates traces (the steps of recorded runs) against policies. The same inputs always give the same report."""

from collections.abc import Callable, Sequence

from directory.errors import InvalidInputError, LimitError
from directory.policy.compiled_policy import CompiledPolicy
from directory.policy.context import EvaluationContext
from directory.policy.digest import compute_policy_digest
from directory.policy.report import TraceReport
from directory.policy.rule_registry import CATEGORY_WEIGHTS
from directory.policy.rules.budget import check_budget
from directory.policy.rules.completion import check_completion, check_run_failure
from directory.policy.rules.content import check_grounding, check_safety
from directory.policy.rules.flow import check_flow
from directory.policy.rules.sequence import check_sequence
from directory.policy.rules.tool_calls import check_schema, check_step_ids
from directory.policy.safe_regex import PatternSet
from directory.transcripts.trace import Trace

DEFAULT_FAIL_UNDER = 70.0

# A weighted mean of scores of 100 may be slightly below 100 after floating-point rounding.
_SCORE_TOLERANCE = 1e-9
# The checks run in this order. Each adds its findings (rule violations) to the `EvaluationContext`. It returns the
# score of its rule category, or None if the category does not apply to the trace.
_CHECKS_BY_CATEGORY: dict[str, Callable[[EvaluationContext], float | None]] = {
    "schema": check_schema,
    "budget": check_budget,
    "safety": check_safety,
    "grounding": check_grounding,
    "sequence": check_sequence,
    "flow": check_flow,
    "completion": check_completion,
}


class PolicyEvaluator:
    """Evaluates traces against all of `policies`. Their findings are concatenated, and the lowest score applies.

    A trace passes if it has no error and a score of at least `fail_under`.
    """

    def __init__(
        self, policy_id: str, policies: Sequence[CompiledPolicy], fail_under: float = DEFAULT_FAIL_UNDER
    ) -> None:
        if not 0 <= fail_under <= 100:
            raise InvalidInputError(f"`fail_under` must be a score from 0 to 100, got {fail_under!r}.")
        self._policy_id = policy_id
        self._policies = policies
        self._fail_under = fail_under
        self._secret_patterns = PatternSet(
            [pattern for compiled_policy in policies for pattern in compiled_policy.unsafe_patterns.patterns]
        )
        self._display_names: dict[str, str] = {}
        self._digest = compute_policy_digest(compiled_policy.policy for compiled_policy in policies)

    def evaluate(self, trace: Trace, source_path: str | None = None) -> TraceReport:
        """Return the report on `trace`. Raise `LimitError` if a pattern times out or a value is nested too deeply."""
        context = EvaluationContext(trace, self._secret_patterns, self._display_names)
        score = 100.0
        try:
            for compiled_policy in self._policies:
                context.select_policy(compiled_policy)
                score = min(score, _check_categories(context))
        except RecursionError:
            raise LimitError("A value in the trace is nested too deeply to check.") from None
        # Attribute no profile to the findings of the remaining checks, which do not depend on any policy.
        context.profile = None
        check_step_ids(context)
        check_run_failure(context)
        coverage = context.citation_coverage
        return TraceReport(
            trace_id=trace.trace_id,
            agent_name=trace.agent_name,
            workflow=trace.workflow,
            policy_id=self._policy_id,
            score=round(score, 2),
            passed=not context.error_count and score + _SCORE_TOLERANCE >= self._fail_under,
            total_latency_ms=context.latency_ms or 0.0,
            total_cost_usd=context.cost_usd or 0.0,
            citation_coverage=None if coverage is None else round(coverage, 4),
            findings=context.findings,
            total_tokens=context.tokens,
            source_path=source_path,
            policy_digest=self._digest,
            notes=trace.notes,
            exact_score=score,
        )


def _check_categories(context: EvaluationContext) -> float:
    """Run every check of the current policy, and return the weighted mean of the categories that apply."""
    weighted_sum = 0.0
    total_weight = 0.0
    for category, check_category in _CHECKS_BY_CATEGORY.items():
        score = check_category(context)
        if score is not None:
            weighted_sum += CATEGORY_WEIGHTS[category] * score
            total_weight += CATEGORY_WEIGHTS[category]
    return weighted_sum / total_weight if total_weight else 100.0
