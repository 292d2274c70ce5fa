"""The `completion` rules: how a run must end.

A trace is the record of one agent run, as a list of steps (tool calls and model responses). `rule_registry` describes
each `ARH-` rule id.
"""

from directory.policy.context import EvaluationContext, compute_score
from directory.policy.rules.budget import report_exceeded_limit
from directory.transcripts.trace import Step


def check_completion(context: EvaluationContext) -> float | None:
    """Check the trace against the policy's `completion`, and return the category's score."""
    rules = context.policy.completion
    steps = context.trace.steps
    initial_error_count = context.error_count
    check_count = 0
    if rules.require_final_response:
        check_count += 1
        last_step = steps[-1] if steps else None
        if last_step is None or not _is_final_response(last_step):
            context.add_finding("ARH-CMP-001", "the run does not end with a final response", last_step)
    if rules.max_steps is not None:
        check_count += 1
        if len(steps) > rules.max_steps:
            observed = f"{len(steps)} steps"
            report_exceeded_limit(context, "ARH-CMP-002", "the run has", observed, f"{rules.max_steps} steps")
    return compute_score(context.error_count - initial_error_count, check_count)


def check_run_failure(context: EvaluationContext) -> None:
    """Add a finding if the run failed, whatever the policy says.

    A failed run must not pass, because it may have avoided a violation only by ending early.
    """
    if context.trace.failed and all(finding.rule_id != "ARH-CMP-001" for finding in context.findings):
        context.add_finding("ARH-CMP-001", "the run failed or was stopped before its end")


def _is_final_response(step: Step) -> bool:
    return step.type == "model_response" and not step.failed and bool((step.text or "").strip())
