import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from directory.policy import safe_regex
from directory.policy.rule_registry import RULES
from directory.policy.safe_regex import PatternSearcher, PatternSet, compile_pattern
from directory.reports.formatters import ReportFormat, render_report
from tests.policy.builders import (
    evaluate_document,
    list_findings,
    make_call,
    make_evaluator,
    make_response,
    make_trace,
    verify_documents,
)


def make_argument_policy(constraints):
    return {"allowed_tools": {"a": {"required_arguments": {"x": constraints}}}}


def make_calls_with_values(*values):
    return [make_call("a", {"x": value}) for value in values]


SIDE_EFFECT_POLICY = {"allowed_tools": {"a": {"side_effect": True}}}
GROUNDED = {"requires_grounding": True}
# A policy, steps, the findings in order, and the score.
CASES = {
    "unlisted": ({"allowed_tools": {"a": {}}}, [make_call("a"), make_call("A")], ["SCH-001@2"], 50),
    "no name": ({}, [make_call(None), make_call("")], ["SCH-002@1", "SCH-002@2"], 0),
    "missing, though null is present": (
        make_argument_policy("any"),
        [make_call("a"), make_call("a", {"x": None})],
        ["SCH-003@1"],
        50,
    ),
    "int": (
        make_argument_policy("int"),
        make_calls_with_values(1, 1.5, True, None),
        ["SCH-004@2", "SCH-004@3", "SCH-004@4"],
        25,
    ),
    "float takes an int": (make_argument_policy("float"), make_calls_with_values(1, True), ["SCH-004@2"], 50),
    "undeclared": (make_argument_policy("any"), [make_call("a", {"x": 1, "y": 2})], ["SCH-005@1"], 100),
    "a bare tool takes anything": ({"allowed_tools": {"a": {}}}, make_calls_with_values(1), [], 100),
    "unknown type": (
        make_argument_policy({"type": "string", "enum": ["y"]}),
        make_calls_with_values("z"),
        ["SCH-006@1", "SCH-007@1"],
        0,
    ),
    "true is not 1": (
        make_argument_policy({"enum": [1, [1]]}),
        make_calls_with_values(1.0, True, [1.0], [True]),
        ["SCH-007@2", "SCH-007@4"],
        50,
    ),
    "whole pattern": (
        make_argument_policy({"pattern": "a+"}),
        make_calls_with_values("aa", "aab", "A", 5),
        ["SCH-008@2", "SCH-008@3"],
        50,
    ),
    "braces are text": (
        make_argument_policy({"pattern": "/user/{i}"}),
        make_calls_with_values("/user/{i}", "/user/x"),
        ["SCH-008@2"],
        50,
    ),
    "range": (
        make_argument_policy({"min": 1, "max": 2}),
        make_calls_with_values(2, 0, float("nan"), "9"),
        ["SCH-009@2", "SCH-009@3"],
        50,
    ),
    "repeated id": (
        {},
        [make_response(step_id="b"), make_response(step_id="b"), make_response(step_id="b")],
        ["SCH-010@b"],
        100,
    ),
    "latency": (
        {"budgets": {"max_step_latency_ms": 5, "max_total_latency_ms": 10}},
        [make_response(latency_ms=5), make_response(latency_ms=6)],
        ["BUD-001@2", "BUD-002"],
        33.33,
    ),
    "a limit of 0": ({"budgets": {"max_total_cost_usd": 0}}, [make_response(cost_usd=1e-12)], ["BUD-003"], 0),
    "0.1 + 0.2": (
        {"budgets": {"max_total_cost_usd": 0.3}},
        [make_response(cost_usd=0.1), make_response(cost_usd=0.2)],
        [],
        100,
    ),
    "tokens": (
        {"budgets": {"max_total_tokens": 3}},
        [make_response(input_tokens=3.0), make_response(output_tokens=1)],
        ["BUD-004"],
        0,
    ),
    "no metrics": (
        {"budgets": {"max_total_tokens": 1, "max_total_cost_usd": 1, "max_step_latency_ms": 1}},
        [make_response()],
        ["BUD-006", "BUD-007", "BUD-005"],
        100,
    ),
    "unsafe": (
        {"unsafe_patterns": ["^red", "blue"]},
        [
            make_response("RED blue blue"),
            make_response("ok", output={"red": ["", {"k": "red"}], "n": "x"}, error="fine"),
        ],
        ["SAF-001@1", "SAF-001@1", "SAF-001@2"],
        40,
    ),
    "uncited": (
        {"grounding": {"min_citation_coverage": 0.8}},
        [make_response(**GROUNDED), make_response(citations=["x"], **GROUNDED)],
        ["GRD-001@1", "GRD-002"],
        62.5,
    ),
    "citations": (
        {"grounding": {"require_valid_citation_urls": True}},
        [
            make_response(
                citations=[{"url": "HTTP://a"}, {"source": "s"}, {"url": "https://", "source": "s"}, "x"], **GROUNDED
            )
        ],
        ["GRD-003@1", "GRD-003@1"],
        100,
    ),
    "required and forbidden": (
        {"sequence": {"required_tools": ["a"], "forbidden_tools": ["b", "c"]}},
        [make_call("b"), make_call("b")],
        ["SEQ-001", "SEQ-002@1", "SEQ-002@2"],
        69.7,
    ),
    "order": (
        {"sequence": {"call_order": ["a", "b", "c"]}},
        [make_call("b"), make_call("a"), make_call("c")],
        ["SEQ-003@1"],
        84.85,
    ),
    "counts": (
        {"allowed_tools": {"b": {"min_calls": 1}, "a": {"max_calls": 1}}},
        [make_call("a"), make_call("a")],
        ["SEQ-004", "SEQ-005"],
        54.55,
    ),
    "retry": (
        {"error_handling": {"require_retry_on_error": True}},
        [make_call("a", error="x"), make_call("a", status="error"), make_call("b", error="x", status="ok")],
        ["FLW-001@2"],
        80,
    ),
    "repeated attempts": (
        {"error_handling": {"max_attempts": 1}},
        make_calls_with_values(1, 2, 1, 1),
        ["FLW-002@3"],
        80,
    ),
    "10 is 10.0": (SIDE_EFFECT_POLICY, make_calls_with_values(10, 10.0, 1, True), ["FLW-003@2"], 86.67),
    "a failure may be repeated": (
        SIDE_EFFECT_POLICY,
        [make_call("a", error="x"), make_call("a"), make_call("a", error="x")],
        ["FLW-003@3"],
        60,
    ),
    "completion": (
        {"completion": {"require_final_response": True, "max_steps": 1}},
        [make_response(), make_response(" ")],
        ["CMP-001@2", "CMP-002"],
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings_and_score(name):
    policy, steps, findings, score = CASES[name]
    result = evaluate_document(make_trace(*steps), **policy)
    assert list_findings(result) == findings
    assert result.score == score
    assert result.passed == all(RULES[item.rule_id].severity != "error" for item in result.findings)


def test_every_rule_has_test_case():
    assert {f"ARH-{item[:7]}" for _, _, findings, _ in CASES.values() for item in findings} == RULES.keys()
    assert len(RULES) == 31


def test_low_score_fails_without_error():
    half_cited = make_trace(make_response(**GROUNDED), make_response(citations=["x"], **GROUNDED))
    assert [evaluate_document(half_cited, fail_under=min_score).passed for min_score in (50, 51)] == [True, False]


@pytest.mark.parametrize("format", get_args(ReportFormat))
@pytest.mark.parametrize("pattern", [r"sk-\w+", "sk-hunter2", r"\bsk\-hunter2\b"])
def test_matched_secret_is_omitted_from_reports(format, pattern):
    secret = "sk-hunter2"
    evaluator = make_evaluator(unsafe_patterns=[pattern], **make_argument_policy({"enum": ["a"], "pattern": "a"}))
    steps = [
        make_response(secret),
        make_call("a", {"x": secret, secret: 1}, error=secret),
        make_call(secret, output=secret),
    ]
    unparsed = [{"role": "assistant", "tool_calls": [{"function": {"name": "a", "arguments": "{" + secret}}]}]
    result = verify_documents(evaluator, make_trace(*steps), unparsed, make_trace(make_response(latency_ms=secret)))
    assert sum(list_findings(item).count(f"SAF-001@{n}") for item in result.reports for n in (1, 2, 3, "m0-tool0")) == 5
    assert "hunter2" not in render_report(result, format)


@pytest.mark.parametrize("policy", [{"unsafe_patterns": ["(a|aa)+$"]}, make_argument_policy({"pattern": "(a|aa)+"})])
def test_pattern_times_out_in_worker_thread(policy, monkeypatch):
    monkeypatch.setattr(safe_regex, "SECONDS_PER_TRACE", 0.05)
    slow_trace = make_trace(make_call("a", {"x": "a" * 80 + "b"}))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(
            verify_documents, make_evaluator(**policy), slow_trace, make_trace(make_response("x")), *[slow_trace] * 3
        ).result()
    assert [item.passed for item in result.reports] == [True]
    assert ["timed out" in error.message for error in result.errors] == [True, True, True, False]
    assert not result.passed


def test_lone_surrogate_is_escaped():
    document = make_trace(
        make_call("\ud83d", {"\ud83d": "cut \ud83d"}, step_id="\ud83d"), make_response("\ud83d"), id="\ud83d"
    )
    result = verify_documents(make_evaluator(allowed_tools={}, unsafe_patterns=["cut"]), document)
    assert list_findings(result.reports[0]) == ["SCH-001@\\ud83d", "SAF-001@\\ud83d"]
    assert all(render_report(result, format).encode() for format in get_args(ReportFormat))


def test_anchors_apply_to_each_text_and_matches_are_sorted():
    patterns = PatternSet([compile_pattern("^a"), compile_pattern("b$")])
    assert PatternSearcher().find_matches(patterns, ["ba", "ab", "b", "ab"]) == [(1, 0), (1, 1), (2, 1), (3, 0), (3, 1)]


def test_cached_texts_do_not_change_later_results():
    evaluator = make_evaluator(unsafe_patterns=["secret"])
    trace = make_trace(make_response("secret"), make_response("fine"))
    first, second = verify_documents(evaluator, trace, trace).reports
    assert list_findings(first) == ["SAF-001@1"]
    assert second == first


@pytest.mark.parametrize(
    "source",
    [
        *("^ab", "ab$", r"\Aab", r"ab\Z", r"ab(?!\s)", r"(?<!\s)ab", r"\bab\b", r"-\B", r"[^x]b", r"b\s+x"),
        *(r"a[^z]*+(?:)b|ab", r"(?>a[^z]*?b)", r"(?s)b.x", r"(?i)AB", r"(a)?(?(1)b|z)", r"a\w*+"),
    ],
)
def test_search_of_several_texts_equals_separate_searches(source):
    texts = ["x", "ab", "x-", "x"]
    expected = [(index, 0) for index, text in enumerate(texts) if re.search(source, text)]
    assert PatternSearcher().find_matches(PatternSet([compile_pattern(source)]), texts) == expected


def test_pattern_that_is_slow_only_across_texts_does_not_time_out():
    patterns = PatternSet([compile_pattern(r"(a\s?|a\sa\s)+\bc\d")])
    assert PatternSearcher().find_matches(patterns, [*["a"] * 80, "b c", "a c1"]) == [(81, 0)]
