"""The `flow` rules: retries of failed tool calls, and repeated tool calls.

A trace is the record of one agent run. `rule_registry` describes each `ARH-` rule id.
"""

import json
from collections.abc import Hashable, Iterable

from directory.policy.compiled_policy import make_comparison_key
from directory.policy.context import EvaluationContext, compute_score
from directory.transcripts.trace import Step

_CANONICAL_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def check_flow(context: EvaluationContext) -> float | None:
    """Check the trace against `error_handling` and the `side_effect` flags, and return the category's score."""
    rules = context.policy.error_handling
    initial_error_count = context.error_count
    check_count = 0
    if rules.require_retry_on_error:
        check_count += _check_retries(context)
    if rules.max_attempts is not None:
        check_count += _check_attempts(context, rules.max_attempts)
    failure_count = context.error_count - initial_error_count
    if context.compiled.side_effect_tools:
        call_groups = _group_identical_calls(_list_side_effect_calls(context))
        check_count += len(call_groups)
        for identical_calls in _select_oversized_groups(call_groups, 1):
            if _report_repeats_after_success(context, identical_calls):
                failure_count += 1
    return compute_score(failure_count, check_count)


def _check_retries(context: EvaluationContext) -> int:
    """Check that each failed call's tool is called again, and return the number of checks."""
    check_count = 0
    for call in context.calls:
        if call.failed and call.tool_name:
            check_count += 1
            if context.calls_by_name[call.tool_name][-1] is call:
                display_name = context.get_display_name(call.tool_name)
                context.add_finding(
                    "ARH-FLW-001", f"{display_name!r} failed, and was not called again", call, display_name
                )
    return check_count


def _check_attempts(context: EvaluationContext, max_attempts: int) -> int:
    """Check that no call is made more than `max_attempts` times, and return the number of checks."""
    groups = _group_identical_calls(context.calls_by_name.values())
    for identical_calls in _select_oversized_groups(groups, max_attempts):
        display_name = context.get_display_name(identical_calls[0].tool_name or "")
        expected = f"at most {max_attempts}"
        call_count = len(identical_calls)
        message = (
            f"{display_name!r} was called {call_count} times with the same arguments; the policy allows {expected}"
        )
        first_excess_call = identical_calls[max_attempts]
        context.add_finding(
            "ARH-FLW-002",
            message,
            first_excess_call,
            display_name,
            expected=expected,
            observed=str(call_count),
        )
    return len(groups)


def _list_side_effect_calls(context: EvaluationContext) -> list[list[Step]]:
    """Return the calls that may match a tool with `side_effect: true`, as one list for each tool."""
    possible_calls = context.possible_calls
    calls_by_entry = [
        possible_calls[tool_name] for tool_name in context.compiled.side_effect_tools if tool_name in possible_calls
    ]
    if not context.matchers.translates_counted_names:
        return calls_by_entry
    # One call may match several entries of `allowed_tools`. Regroup the calls by tool name, so that each occurs once.
    side_effect_calls: set[Step] = set().union(*calls_by_entry)
    calls_by_tool = []
    for calls in context.calls_by_name.values():
        calls_by_tool.append([call for call in calls if call in side_effect_calls])
    return calls_by_tool


def _report_repeats_after_success(context: EvaluationContext, identical_calls: list[Step]) -> bool:
    """Report each call in `identical_calls` that follows a successful one, and return True if there is any."""
    display_name = context.get_display_name(identical_calls[0].tool_name or "")
    success_index = next((index for index, call in enumerate(identical_calls) if not call.failed), len(identical_calls))
    repeated_calls = identical_calls[success_index + 1 :]
    for call in repeated_calls:
        context.add_finding(
            "ARH-FLW-003",
            f"{display_name!r} has a side effect, and was repeated after it succeeded",
            call,
            display_name,
        )
    return bool(repeated_calls)


def _group_identical_calls(calls_by_tool: Iterable[list[Step]]) -> list[list[Step]]:
    """Split each list of `calls_by_tool` into groups of calls with equal arguments."""
    groups = []
    for calls in calls_by_tool:
        if len(calls) == 1:
            groups.append(calls)
            continue
        groups_by_arguments: dict[Hashable, list[Step]] = {}
        for call in calls:
            groups_by_arguments.setdefault(make_comparison_key(call.arguments or {}), []).append(call)
        groups += groups_by_arguments.values()
    return groups


def _select_oversized_groups(groups: list[list[Step]], max_size: int) -> list[list[Step]]:
    """Return the `groups` with more than `max_size` calls, sorted by tool name and arguments."""
    oversized_groups = [identical_calls for identical_calls in groups if len(identical_calls) > max_size]
    # Do not sort a single group, because computing its sort key serializes the arguments.
    if len(oversized_groups) > 1:
        oversized_groups.sort(key=_get_sort_key)
    return oversized_groups


def _get_sort_key(identical_calls: list[Step]) -> tuple[str, str]:
    return identical_calls[0].tool_name or "", _CANONICAL_ENCODER.encode(identical_calls[0].arguments or {})
