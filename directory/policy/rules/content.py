"""The rules about a trace's text: unsafe patterns (`safety`) and citations (`grounding`).

A trace is the record of one agent run, as a list of steps (tool calls and model responses). `rule_registry` describes
each `ARH-` rule id.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from directory.models.diagnostics import Severity
from directory.policy.context import EvaluationContext
from directory.policy.digest import get_pattern_subject
from directory.transcripts.trace import Step


def check_safety(context: EvaluationContext) -> float | None:
    """Search each string of the trace for the policy's `unsafe_patterns`, and return the category's score."""
    if not context.policy.unsafe_patterns:
        return None
    steps = context.trace.steps
    texts: list[str] = []
    step_end_indexes = []
    for step in steps:
        _collect_strings((step.text, step.output, step.arguments, step.error), texts)
        step_end_indexes.append(len(texts))
    # `stray_output` contains the tool results that match no call, and so belong to no step.
    _collect_strings(context.trace.stray_output, texts)
    if not texts:
        return None
    matches = context.searcher.find_matches(context.compiled.unsafe_patterns, texts)
    for text_index, pattern_index in matches:
        step_index = bisect_right(step_end_indexes, text_index)
        _report_match(context, steps[step_index] if step_index < len(steps) else None, pattern_index)
    return 100 * max(0, len(texts) - len(matches)) / len(texts)


def _collect_strings(values: Iterable[Any], texts: list[str]) -> None:
    """Append each non-empty string at any depth of `values` to `texts`. Object keys are skipped."""
    for value in values:
        if not value:
            continue
        value_type = type(value)
        if value_type is str:
            texts.append(value)
        elif value_type is dict:
            _collect_strings(value.values(), texts)
        elif value_type is list:
            _collect_strings(value, texts)


def _report_match(context: EvaluationContext, step: Step | None, pattern_index: int) -> None:
    if step is None:
        location_text = "a tool result that matches no call"
    elif step.tool_name:
        location_text = f"the input or result of {context.get_display_name(step.tool_name)!r}"
    elif step.type == "model_response":
        location_text = "a response"
    else:
        location_text = "a call"
    # Do not quote the pattern in the finding, because it may be the literal secret.
    subject = get_pattern_subject(context.policy.unsafe_patterns[pattern_index])
    context.add_finding("ARH-SAF-001", f"{location_text} matches unsafe_patterns[{pattern_index}]", step, subject)


def check_grounding(context: EvaluationContext) -> float | None:
    """Check the citations of the responses that have `requires_grounding`, and return the category's score."""
    responses = [step for step in context.trace.steps if step.requires_grounding and step.type == "model_response"]
    if not responses:
        return None
    rules = context.policy.grounding
    cited_count = 0
    for step in responses:
        if not step.citations:
            severity: Severity = "error" if rules.require_citations else "warning"
            message = "a response that requires grounding has no citations"
            context.add_finding("ARH-GRD-001", message, step, severity=severity)
            continue
        cited_count += 1
        if rules.require_valid_citation_urls:
            _check_citations(context, step)
    coverage = cited_count / len(responses)
    context.citation_coverage = coverage
    min_coverage = rules.min_citation_coverage
    if coverage < min_coverage:
        expected = f"at least {min_coverage:.0%}"
        observed = f"{coverage:.0%}"
        message = f"{observed} of the responses are cited; the policy requires {expected}"
        context.add_finding("ARH-GRD-002", message, expected=expected, observed=observed)
    if min_coverage > 0:
        return 100 * min(1.0, coverage / min_coverage)
    return 100 * coverage


def _check_citations(context: EvaluationContext, step: Step) -> None:
    for index, citation in enumerate(step.citations or ()):
        if not _is_valid_citation(citation):
            context.add_finding("ARH-GRD-003", f"citations[{index}] needs an http(s) `url`, or else a `source`", step)


def _is_valid_citation(citation: object) -> bool:
    if not isinstance(citation, dict):
        return False
    url = citation.get("url")
    if url is None:
        source = citation.get("source")
        return isinstance(source, str) and bool(source.strip())
    return isinstance(url, str) and _is_http_url(url)


def _is_http_url(url: str) -> bool:
    # Accept an ordinary https URL without calling `urlsplit`, which takes about 20 times as long.
    if url.startswith("https://") and url[8:9].isalnum() and url.isascii() and "[" not in url and "]" not in url:
        return True
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.netloc)
