import pytest
import yaml

from directory.policy.inheritance import load_policy
from directory.policy.strictness import enforces_policy

LOOKUP = "allowed_tools: {lookup: {required_arguments: {id: %s}}}"


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ("budgets: {max_total_tokens: 9}", "budgets: {max_total_tokens: 8}"),
        ("{}", "budgets: {max_total_cost_usd: 0}"),
        ("grounding: {min_citation_coverage: 0.5}", "grounding: {min_citation_coverage: 0.9}"),
        ("{}", "completion: {require_final_response: true}"),
        ("unsafe_patterns: [a]", "unsafe_patterns: [b, a]"),
        ("sequence: {forbidden_tools: [Bash(rm *)]}", "sequence: {forbidden_tools: [Bash]}"),
        ("sequence: {required_tools: [a]}", "sequence: {required_tools: [a, b]}"),
        ("sequence: {call_order: [a, c]}", "sequence: {call_order: [a, b, c]}"),
        ("{}", "allowed_tools: {Read: {}}"),
        ("allowed_tools: {Read: {}, Bash: {max_calls: 2}}", "allowed_tools: {Read: {}}"),
        ("allowed_tools: {Bash: {max_calls: 2}}", "allowed_tools: {Bash: {max_calls: 1}}"),
        ("allowed_tools: {lookup: {}}", LOOKUP % "str"),
        ("allowed_tools: {lookup: {optional_arguments: {id: str}}}", LOOKUP % "str"),
        (LOOKUP % "{enum: [a, b]}", LOOKUP % "{enum: [a]}"),
        (LOOKUP % "{min: 0, max: 9}", LOOKUP % "{min: 1, max: 9}"),
        (LOOKUP % "str", LOOKUP % "{type: str, pattern: a+}"),
    ],
)
def test_only_stricter_policy_enforces_other(loose, strict):
    loose_policy = load_policy("base", yaml.safe_load(loose))
    strict_policy = load_policy("shadow", yaml.safe_load(strict))
    assert enforces_policy([strict_policy], loose_policy)
    assert not enforces_policy([loose_policy], strict_policy)


def test_narrower_entry_does_not_escape_call_limit():
    required = load_policy("base", {"allowed_tools": {"Bash": {"max_calls": 1}}})
    assert not enforces_policy([load_policy("shadow", {"allowed_tools": {"Bash(git *)": {}}})], required)
