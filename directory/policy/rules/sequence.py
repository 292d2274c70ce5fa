"""The `sequence` rules: which tools are called, how often, and in what order.

A trace is the record of one agent run. `rule_registry` describes each `ARH-` rule id. A call may match a tool without
matching it certainly, for example if its shell command is computed at run time.
"""

from itertools import combinations

from directory.policy.compiled_policy import CallLimit
from directory.policy.context import EvaluationContext, compute_score
from directory.policy.shell.match import Match
from directory.reports.view import format_count


def check_sequence(context: EvaluationContext) -> float | None:
    """Check the trace against the policy's `sequence` and call limits, and return the category's score."""
    rules = context.policy.sequence
    check_count = len(rules.required_tools) + len(rules.forbidden_tools)
    failure_count = 0
    for tool_specifier in rules.required_tools:
        if tool_specifier not in context.certain_calls:
            context.add_finding(
                "ARH-SEQ-001", f"{tool_specifier!r} is required, and was never called", subject=tool_specifier
            )
            failure_count += 1
    for tool_specifier in rules.forbidden_tools:
        if tool_specifier in context.restricted_calls:
            _report_forbidden_calls(context, tool_specifier)
            failure_count += 1
    # Each failed check below adds exactly one error, so the increase in `error_count` is the number of failures.
    initial_error_count = context.error_count
    if rules.call_order:
        check_count += _check_call_order(context)
    for limit in context.compiled.call_limits:
        check_count += (limit.min_calls is not None) + (limit.max_calls is not None)
        _check_call_limit(context, limit)
    failure_count += context.error_count - initial_error_count
    return compute_score(failure_count, check_count)


def _report_forbidden_calls(context: EvaluationContext, tool_specifier: str) -> None:
    """Add a finding for each call that matches, or may match, the entry `tool_specifier` of `forbidden_tools`."""
    profile = context.compiled.forbidden_by.get(tool_specifier, context.profile)
    for call, match in context.restricted_calls[tool_specifier].items():
        display_name = context.get_display_name(call.tool_name or "")
        if match is Match.UNDETERMINED:
            cause = f"the input of {display_name!r} cannot be parsed or is computed at run time, so it may match"
        elif call.tool_name == tool_specifier:
            cause = "was called"
        else:
            cause = f"was called as {display_name!r}"
        context.add_finding(
            "ARH-SEQ-002", f"{tool_specifier!r} is forbidden, and {cause}", call, tool_specifier, profile=profile
        )


def _check_call_order(context: EvaluationContext) -> int:
    """Compare the first calls of each pair of called tools in `call_order`, and return the number of checks."""
    called_names = [
        tool_specifier
        for tool_specifier in context.policy.sequence.call_order
        if tool_specifier in context.possible_calls
    ]
    if len(called_names) < 2:
        return 0
    call_indexes = {call: index for index, call in enumerate(context.calls)}
    check_count = 0
    for earlier_name, later_name in combinations(called_names, 2):
        if earlier_name not in context.certain_calls:
            continue
        check_count += 1
        earlier_call = context.certain_calls[earlier_name][0]
        later_call = context.possible_calls[later_name][0]
        if call_indexes[later_call] < call_indexes[earlier_call]:
            message = f"{later_name!r} was called before {earlier_name!r}, which must come first"
            context.add_finding("ARH-SEQ-003", message, later_call, f"{earlier_name} before {later_name}")
    return check_count


def _check_call_limit(context: EvaluationContext, limit: CallLimit) -> None:
    """Check `limit`. A call that may match counts toward `max_calls`, but only a certain match toward `min_calls`."""
    tool_specifier = limit.tool_name
    possible_count = len(context.restricted_calls.get(tool_specifier, ()))
    certain_count = len(context.certain_calls.get(tool_specifier, ()))
    if limit.max_calls is not None and possible_count > limit.max_calls:
        expected = f"at most {limit.max_calls}"
        message = f"{tool_specifier!r} was called {format_count(possible_count, 'time')}; the policy allows {expected}"
        context.add_finding(
            "ARH-SEQ-004", message, subject=tool_specifier, expected=expected, observed=str(possible_count)
        )
    elif limit.min_calls is not None and certain_count < limit.min_calls:
        expected = f"at least {limit.min_calls}"
        message = f"{tool_specifier!r} was called {format_count(certain_count, 'time')}; the policy requires {expected}"
        context.add_finding(
            "ARH-SEQ-005", message, subject=tool_specifier, expected=expected, observed=str(certain_count)
        )
