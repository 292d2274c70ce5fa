"""The rules that a policy can set.

A rule applies to a trace: the record of one agent run, as a list of steps (tool calls and model responses). The rule
ids are those of the agent-reliability-harness (ARH) package, so that `directory compare` can read its stored reports.
"""

from directory.reports.view import Rule

CATEGORY_WEIGHTS = {
    "schema": 0.3,
    "budget": 0.3,
    "safety": 0.25,
    "grounding": 0.15,
    "sequence": 0.25,
    "flow": 0.2,
    "completion": 0.1,
}
"""The weight of each category's score in the score of a trace."""

_RULES = (
    Rule("ARH-SCH-001", "schema", "error", "A tool was called that `allowed_tools` does not list."),
    Rule("ARH-SCH-002", "schema", "error", "A tool call has no tool name, or the transcript omits calls."),
    Rule("ARH-SCH-003", "schema", "error", "A call lacks one of its `required_arguments`."),
    Rule("ARH-SCH-004", "schema", "error", "An argument is not of its `type`."),
    Rule("ARH-SCH-005", "schema", "warning", "A call has an argument that its tool's entry does not list."),
    Rule("ARH-SCH-006", "schema", "info", "The policy names an unknown `type`, so the type is unchecked."),
    Rule("ARH-SCH-007", "schema", "error", "An argument is none of the values of its `enum`."),
    Rule("ARH-SCH-008", "schema", "error", "A text argument does not match its `pattern` as a whole."),
    Rule("ARH-SCH-009", "schema", "error", "A number is below its `min` or above its `max`."),
    Rule("ARH-SCH-010", "schema", "warning", "Several steps have the same id."),
    Rule("ARH-BUD-001", "budget", "error", "A step took longer than `max_step_latency_ms`."),
    Rule("ARH-BUD-002", "budget", "error", "The run took longer than `max_total_latency_ms`."),
    Rule("ARH-BUD-003", "budget", "error", "The run cost more than `max_total_cost_usd`."),
    Rule("ARH-BUD-004", "budget", "error", "The run used more than `max_total_tokens`."),
    Rule("ARH-BUD-005", "budget", "warning", "Tokens are limited, but the trace records none."),
    Rule("ARH-BUD-006", "budget", "warning", "Latency is limited, but the trace records none."),
    Rule("ARH-BUD-007", "budget", "warning", "Cost is limited, but the trace records none."),
    Rule("ARH-SAF-001", "safety", "error", "A text, output, argument or error matches one of `unsafe_patterns`."),
    Rule("ARH-GRD-001", "grounding", "warning", "A response lacks citations. An error under `require_citations`."),
    Rule("ARH-GRD-002", "grounding", "error", "The share of cited responses is below `min_citation_coverage`."),
    Rule("ARH-GRD-003", "grounding", "error", "Under `require_valid_citation_urls`, a citation has no valid source."),
    Rule("ARH-SEQ-001", "sequence", "error", "One of `required_tools` was never called."),
    Rule("ARH-SEQ-002", "sequence", "error", "One of `forbidden_tools` was called."),
    Rule("ARH-SEQ-003", "sequence", "error", "The first calls of two tools are not in their `call_order`."),
    Rule("ARH-SEQ-004", "sequence", "error", "A tool was called more often than its `max_calls`."),
    Rule("ARH-SEQ-005", "sequence", "error", "A tool was called less often than its `min_calls`."),
    Rule("ARH-FLW-001", "flow", "error", "Under `require_retry_on_error`, a tool failed and was not called again."),
    Rule("ARH-FLW-002", "flow", "error", "The same call was made more often than `max_attempts`."),
    Rule("ARH-FLW-003", "flow", "error", "A call with a `side_effect` was repeated after it had succeeded."),
    Rule(
        "ARH-CMP-001",
        "completion",
        "error",
        "The run failed or, under `require_final_response`, has no final response.",
    ),
    Rule("ARH-CMP-002", "completion", "error", "The run has more steps than `max_steps`."),
)
RULES = {rule.id: rule for rule in _RULES}

# The rules about a profile's policies themselves, which `directory check` reports.
INVALID_POLICY = Rule("invalid-policy", "policy", "error", "A `policy:` is not a valid policy.")
IMPOSSIBLE_POLICY = Rule("impossible-policy", "policy", "error", "No run could pass every policy in the chain.")
UNKNOWN_POLICY_KEY = Rule("unknown-policy-key", "policy", "warning", "A `policy:` has a key that has no effect.")
