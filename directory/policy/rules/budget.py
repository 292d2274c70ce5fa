"""The `budget` rules: limits on latency, cost and tokens.

A trace is the record of one agent run, as a list of steps (tool calls and model responses). `rule_registry` describes
each rule id. Its prefix `ARH-` stands for agent-reliability-harness, the package whose rule ids are reused.
"""

from directory.policy.context import EvaluationContext, compute_score, round_amount
from directory.transcripts.trace import Step


def check_budget(context: EvaluationContext) -> float | None:
    """Check the trace against the policy's `budgets`, and return the category's score."""
    budgets = context.policy.budgets
    max_step_latency = budgets.max_step_latency_ms
    max_latency = budgets.max_total_latency_ms
    max_cost = budgets.max_total_cost_usd
    max_tokens = budgets.max_total_tokens
    if max_step_latency is None and max_latency is None and max_cost is None and max_tokens is None:
        return None
    initial_error_count = context.error_count
    check_count = _check_latency(context, max_step_latency, max_latency)
    if max_cost is not None:
        check_count += _check_cost(context, max_cost)
    if max_tokens is not None:
        check_count += _check_tokens(context, max_tokens)
    if not check_count:
        return 100.0
    return compute_score(context.error_count - initial_error_count, check_count)


def report_exceeded_limit(
    context: EvaluationContext,
    rule_id: str,
    message_prefix: str,
    observed_text: str,
    limit_text: str,
    step: Step | None = None,
) -> None:
    """Add a finding that the amount `observed_text` exceeds `limit_text`. Its message starts with `message_prefix`."""
    expected_text = f"at most {limit_text}"
    message = f"{message_prefix} {observed_text}; the policy allows {expected_text}"
    context.add_finding(rule_id, message, step, expected=expected_text, observed=observed_text)


def _check_latency(context: EvaluationContext, max_step_ms: float | None, max_total_ms: float | None) -> int:
    """Check the latency of each step and of the run, and return the number of checks."""
    total_ms = context.latency_ms
    if (max_step_ms is not None and not context.step_latencies) or (max_total_ms is not None and total_ms is None):
        _report_missing_metric(context, "ARH-BUD-006", "latency", "latency_ms")
    check_count = 0
    if max_step_ms is not None:
        check_count += len(context.step_latencies)
        for step in context.trace.steps:
            if step.latency_ms is not None and step.latency_ms > max_step_ms:
                observed = f"{step.latency_ms:.15g} ms"
                report_exceeded_limit(context, "ARH-BUD-001", "a step took", observed, f"{max_step_ms:.15g} ms", step)
    if max_total_ms is not None and total_ms is not None:
        check_count += 1
        if total_ms > round_amount(max_total_ms):
            observed = f"{total_ms:.15g} ms"
            report_exceeded_limit(context, "ARH-BUD-002", "the run took", observed, f"{max_total_ms:.15g} ms")
    return check_count


def _check_cost(context: EvaluationContext, max_usd: float) -> int:
    """Check the run's cost, and return the number of checks."""
    if context.cost_usd is None:
        _report_missing_metric(context, "ARH-BUD-007", "cost", "cost_usd")
        return 0
    if context.cost_usd > round_amount(max_usd):
        report_exceeded_limit(context, "ARH-BUD-003", "the run cost", f"${context.cost_usd:.15g}", f"${max_usd:.15g}")
    return 1


def _check_tokens(context: EvaluationContext, max_tokens: int) -> int:
    """Check the run's token count, and return the number of checks."""
    if context.tokens is None:
        _report_missing_metric(context, "ARH-BUD-005", "tokens", "input_tokens and output_tokens")
        return 0
    if context.tokens > max_tokens:
        observed = f"{context.tokens} tokens"
        report_exceeded_limit(context, "ARH-BUD-004", "the run used", observed, f"{max_tokens} tokens")
    return 1


def _report_missing_metric(context: EvaluationContext, rule_id: str, metric: str, field_names: str) -> None:
    message = f"the policy limits {metric}, which the trace does not record"
    context.add_finding(rule_id, message, remediation=f"Record {field_names} for each step, or drop the limit")
