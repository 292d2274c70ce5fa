"""The `schema` rules: the name and arguments of each tool call, and unique step ids.

A trace is the record of one agent run, as a list of steps (tool calls and model responses). `rule_registry` describes
each rule id. Its prefix `ARH-` stands for agent-reliability-harness, the package whose rule ids are reused.
"""

import json
from collections import Counter
from collections.abc import Iterator
from math import isnan
from typing import Any, NamedTuple

from directory.policy.compiled_policy import ARGUMENT_TYPES, CompiledTool, make_comparison_key
from directory.policy.context import EvaluationContext, compute_score
from directory.policy.tool_matcher import is_cross_vendor_specifier
from directory.transcripts.trace import Step


class _ArgumentViolation(NamedTuple):
    rule_id: str
    argument_name: str
    cause: str


def check_schema(context: EvaluationContext) -> float | None:
    """Check each call against the policy's `allowed_tools`, and return the category's score."""
    failure_count = 0
    for call in context.calls:
        initial_error_count = context.error_count
        _check_call(context, call)
        if context.error_count > initial_error_count:
            failure_count += 1
    if _has_unchecked_calls(context, has_invalid_call=failure_count > 0):
        message = "the transcript omits calls, such as a sub-agent's, so the policy cannot be checked on them"
        remediation = "Record the whole run or, if the CLI does not print a sub-agent's calls, forbid `Agent`"
        context.add_finding("ARH-SCH-002", message, subject="unrecorded calls", remediation=remediation)
        return compute_score(failure_count + 1, len(context.calls) + 1)
    return compute_score(failure_count, len(context.calls))


def check_step_ids(context: EvaluationContext) -> None:
    """Report each step id that is used more than once, at its first step."""
    steps = context.trace.steps
    if len({step.step_id for step in steps}) == len(steps):
        return
    id_counts = Counter(step.step_id for step in steps)
    for step in steps:
        count = id_counts.pop(step.step_id, 1)
        if count > 1:
            context.add_finding("ARH-SCH-010", f"{count} steps have this id", step)


def _check_call(context: EvaluationContext, call: Step) -> None:
    if not call.tool_name:
        context.add_finding("ARH-SCH-002", "a tool call has no tool name", call)
        return
    tool = context.find_allowed_tool(call)
    if tool is None:
        if not context.policy.allow_unlisted_tools:
            _report_unlisted_call(context, call)
    elif tool.arguments:
        for rule_id, argument_name, cause in _iter_argument_violations(context, call.arguments or {}, tool):
            context.add_finding(
                rule_id, f"argument {argument_name!r} of {tool.name!r} {cause}", call, f"{tool.name}.{argument_name}"
            )


def _report_unlisted_call(context: EvaluationContext, call: Step) -> None:
    display_name = context.get_display_name(call.tool_name or "")
    if context.matchers.matches_vendor_aliases and context.matchers.allowed.has_entry_for(call):
        message = f"{display_name!r} was called outside its allowed patterns"
    else:
        message = f"{display_name!r} is not an allowed tool"
    context.add_finding("ARH-SCH-001", message, call, display_name)


def _has_unchecked_calls(context: EvaluationContext, *, has_invalid_call: bool) -> bool:
    """Return True if the trace omits calls that could violate the policy."""
    compiled_policy = context.compiled
    if context.trace.has_unrecorded_calls:
        budgets = context.policy.budgets
        limits_usage = budgets.max_total_tokens is not None or budgets.max_total_cost_usd is not None
        return compiled_policy.restricts_calls or (limits_usage and context.trace.has_unrecorded_usage)
    # If a call has already failed `check_schema`, report nothing more. The findings then equal those of a stored ARH
    # report on the same trace. The exception is a policy that restricts a tool by a cross-vendor name, such as `Read`
    # or `Bash(git *)`.
    if has_invalid_call and not any(map(is_cross_vendor_specifier, compiled_policy.restricted_tools)):
        return False
    return compiled_policy.restricts_tools and _has_result_without_call(context)


def _has_result_without_call(context: EvaluationContext) -> bool:
    """Return True if a call is missing: more tool results match no call than there are calls without a result."""
    if not context.trace.notes:
        return False
    unmatched_count = sum(note.get("issue") == "unmatched_tool_result" for note in context.trace.notes)
    return unmatched_count > sum(call.output is None for call in context.calls)


def _iter_argument_violations(
    context: EvaluationContext, arguments: dict[str, Any], tool: CompiledTool
) -> Iterator[_ArgumentViolation]:
    for argument_name in tool.required_arguments:
        if argument_name not in arguments:
            yield _ArgumentViolation("ARH-SCH-003", argument_name, "is required, and missing")
    for argument_name, value in arguments.items():
        argument = tool.arguments.get(argument_name)
        if argument is None:
            yield _ArgumentViolation(
                "ARH-SCH-005", context.get_display_name(argument_name), "is not listed in the policy"
            )
            continue
        constraints = argument.constraints
        value_type = type(value)
        if argument.types is None:
            cause = f"has the unknown type {constraints.type!r} in the policy; use one of {', '.join(ARGUMENT_TYPES)}"
            yield _ArgumentViolation("ARH-SCH-006", argument_name, cause)
        elif value_type not in argument.types:
            type_name = "null" if value is None else value_type.__name__
            yield _ArgumentViolation("ARH-SCH-004", argument_name, f"is {type_name}, not {constraints.type}")
            continue
        if argument.enum_keys is not None and make_comparison_key(value) not in argument.enum_keys:
            yield _ArgumentViolation("ARH-SCH-007", argument_name, f"is not one of {json.dumps(constraints.enum)}")
        if (
            argument.pattern
            and value_type is str
            and not context.searcher.is_full_match(argument.pattern, value, argument_name)
        ):
            yield _ArgumentViolation("ARH-SCH-008", argument_name, f"does not match {constraints.pattern!r}")
        if argument.has_bounds and value_type in (int, float):
            if value < argument.minimum:
                yield _ArgumentViolation("ARH-SCH-009", argument_name, f"is below {argument.minimum:.15g}")
            elif value > argument.maximum:
                yield _ArgumentViolation("ARH-SCH-009", argument_name, f"is above {argument.maximum:.15g}")
            elif value_type is float and isnan(value):
                yield _ArgumentViolation("ARH-SCH-009", argument_name, "is not a number")
