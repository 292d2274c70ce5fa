"""Checking an eval case's assertions against the output of a run.

A case is a task with assertions about the response. This module does not check `rubric` assertions, which a model
grades.
"""

import json
import unicodedata
from functools import partial
from typing import Any, NamedTuple

from pydantic import Field

from directory.evals.parser import LIMIT_ASSERTIONS
from directory.evals.response_schema import PATTERN_TIMEOUT_MESSAGE, UncheckableSchemaError, find_schema_violation
from directory.models.base import WireModel
from directory.models.evals import AssertionResult
from directory.models.runs import PolicyViolation, RunUsage, Verdict
from directory.policy.safe_regex import SECONDS_PER_TRACE, compile_pattern
from directory.text.formatting import format_name_list, quote_for_message
from directory.transcripts.trace import Step


class RunOutput(WireModel):
    """The parts of one run that assertions check. This is also the format of a cache entry."""

    response: str
    refusal: str | None = None
    """The error message, if the endpoint reported that the model refused."""
    usage: RunUsage
    latency_ms: float
    calls: list[dict[str, Any]] | None
    """The tool calls as serialized `Step` objects without their output, or None if the run has no transcript."""
    from_cli: bool = False
    """Whether an agent CLI made the calls.

    `from_cli`, `has_unrecorded_calls` and `has_unrecorded_usage` are copied from the run's transcript (`Trace`).
    """
    has_unrecorded_calls: bool = False
    has_unrecorded_usage: bool = False
    verdict: Verdict | None = None
    """The result of checking the profile's policies, or None if it has none."""
    violations: list[PolicyViolation] = Field(default_factory=list)


class _CheckOutcome(NamedTuple):
    """The result of an assertion before `not_` negates it, and a message that describes the run's output.

    `is_satisfied` is None if the assertion cannot be checked.
    """

    is_satisfied: bool | None
    message: str


def check_assertion(assertion_name: str, expected: Any, output: RunOutput) -> AssertionResult:
    """Check the assertion `assertion_name` with the value `expected`.

    If the assertion cannot be checked, neither the assertion nor its negation passes.
    """
    base_name = assertion_name.removeprefix("not_")
    is_negated = base_name != assertion_name
    if base_name in LIMIT_ASSERTIONS:
        outcome = _check_limit(base_name, expected, output)
    elif base_name == "calls":
        outcome = _check_tool_calls(expected, output, is_deny_list=is_negated)
    elif base_name == "json_schema":
        outcome = _check_json_schema(expected, output.response)
    elif base_name == "regex":
        outcome = _check_regex(expected, output.response)
    else:
        outcome = _check_text(base_name, expected, output.response)
    passed = None if outcome.is_satisfied is None else outcome.is_satisfied != is_negated
    expected_text = expected if isinstance(expected, str) else json.dumps(expected, ensure_ascii=False)
    return AssertionResult(name=assertion_name, expected=expected_text, passed=passed, message=outcome.message)


def check_run(output: RunOutput) -> list[AssertionResult]:
    """Return the results of the checks that every case has: for a refusal, and for the profile's policies."""
    results = []
    if output.refusal:
        results.append(AssertionResult(name="refusal", expected="", passed=False, message=output.refusal))
    if output.verdict == "unverified":
        message = "the harness records no transcript, so the profile's policies cannot be checked"
        results.append(AssertionResult(name="policy", expected="", passed=None, message=message))
    elif output.verdict:
        passed = output.verdict == "passed"
        messages = [f"{violation.rule}: {violation.message}" for violation in output.violations]
        results.append(AssertionResult(name="policy", expected="", passed=passed, message=format_name_list(messages)))
    return results


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n")


def _check_text(assertion_name: str, expected: str, response: str) -> _CheckOutcome:
    expected = _normalize_text(expected)
    response = _normalize_text(response)
    if assertion_name == "equals":
        is_equal = response.strip() == expected.strip()
        return _CheckOutcome(is_equal, "the response equals the expected text" if is_equal else "the response differs")
    if assertion_name == "icontains":
        expected = expected.casefold()
        response = response.casefold()
    # Append a line break to `response`, because `expected` may end in one if it was written as a YAML block scalar.
    is_found = expected in f"{response}\n" if expected.strip() else expected in response
    return _CheckOutcome(is_found, "the response contains it" if is_found else "the response does not contain it")


def _check_regex(pattern: str, response: str) -> _CheckOutcome:
    # Remove the line break that ends a YAML block scalar, because it is not part of the pattern.
    trimmed_pattern = pattern.removesuffix("\n") if pattern.strip() and not pattern.endswith("\\\n") else pattern
    search = partial(compile_pattern(trimmed_pattern).search, timeout=SECONDS_PER_TRACE)
    normalized_response = _normalize_text(response)
    try:
        match = search(response)
        if match is None and normalized_response != response:
            match = search(normalized_response)
    except (TimeoutError, MemoryError):
        return _CheckOutcome(None, PATTERN_TIMEOUT_MESSAGE)
    if match:
        return _CheckOutcome(True, f"it matches {quote_for_message(match[0])}")
    return _CheckOutcome(False, "the response has no match")


def _check_json_schema(schema: Any, response: str) -> _CheckOutcome:
    try:
        violation = find_schema_violation(schema, response)
    except UncheckableSchemaError as error:
        return _CheckOutcome(None, str(error))
    return _CheckOutcome(violation is None, violation or "the response satisfies the schema")


def _check_tool_calls(tool_pattern: str, output: RunOutput, *, is_deny_list: bool) -> _CheckOutcome:
    from directory.policy.shell.match import Match
    from directory.policy.tool_matcher import ToolMatcher

    if output.calls is None:
        return _CheckOutcome(None, "the harness records no transcript, so its tool calls are unknown")
    calls = [Step(**call) for call in output.calls]
    matches = (
        ToolMatcher([tool_pattern], from_cli=output.from_cli, is_deny_list=is_deny_list)
        .match_calls(calls)
        .get(tool_pattern, {})
    )
    certainty = max(matches.values(), default=Match.NONE)
    tool_names = list(dict.fromkeys(call.tool_name or "an unnamed tool" for call in calls))
    message = f"the agent called {format_name_list(tool_names, 10) or 'no tool'}"
    if certainty == Match.CERTAIN or (is_deny_list and certainty == Match.POSSIBLE):
        return _CheckOutcome(True, message)
    if certainty != Match.NONE:
        return _CheckOutcome(None, f"{message}, and the arguments of a call do not show whether it matches")
    if output.has_unrecorded_calls:
        return _CheckOutcome(None, "the transcript omits calls, such as a sub-agent's")
    return _CheckOutcome(False, message)


def _check_limit(assertion_name: str, limit: float, output: RunOutput) -> _CheckOutcome:
    if assertion_name == "max_latency_ms":
        return _CheckOutcome(output.latency_ms <= limit, f"it took {output.latency_ms:,.0f} ms")
    usage = output.usage
    if usage.input_tokens == 0 and usage.output_tokens == 0:  # Some proxies send zeros in place of unknown counts.
        return _CheckOutcome(None, "the harness reported 0 tokens, so the usage is unknown")
    if assertion_name == "max_cost_usd":
        if usage.cost_usd is None:
            return _CheckOutcome(None, "the cost is unknown; set the model's `prices` in harnesses.yaml")
        outcome = _CheckOutcome(usage.cost_usd <= limit, f"it cost ${usage.cost_usd:.6f}")
    else:
        if usage.input_tokens is None or usage.output_tokens is None:
            return _CheckOutcome(None, "the harness reported no token counts")
        token_count = usage.input_tokens + usage.output_tokens
        outcome = _CheckOutcome(token_count <= limit, f"it used {token_count:,} tokens")
    if outcome.is_satisfied and output.has_unrecorded_usage:
        return _CheckOutcome(None, "the reported usage excludes a sub-agent")
    return outcome
