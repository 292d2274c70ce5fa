"""The state that a policy's rules share while they evaluate one trace.

A trace is the record of one agent run, as a list of steps (tool calls and model responses). A finding is one violation
of a rule.
"""

from functools import lru_cache
from math import fsum

from directory.models.diagnostics import Severity
from directory.policy.compiled_policy import CompiledPolicy, CompiledTool
from directory.policy.digest import compute_short_digest
from directory.policy.rule_registry import RULES
from directory.policy.safe_regex import PatternSearcher, PatternSet
from directory.policy.shell.match import Match
from directory.reports.view import Finding
from directory.transcripts.trace import Step, Trace

_MAX_CACHED_NAMES = 4096


def round_amount(amount: float) -> float:
    """Round `amount` to the 15 significant digits that a float preserves, so that 0.1 + 0.2 equals 0.3."""
    return amount if amount.is_integer() else float(f"{amount:.15g}")


def compute_score(failure_count: int, check_count: int) -> float | None:
    """Return the percentage of a rule category's checks that passed, or None if `check_count` is 0."""
    return 100 * (check_count - failure_count) / check_count if check_count else None


def _get_total(run_total: float | None, step_amounts: list[float]) -> float | None:
    """Return `run_total`, or else the sum of `step_amounts`, or None if the trace records neither."""
    if run_total is not None:
        return round_amount(float(run_total))
    return round_amount(fsum(step_amounts)) if step_amounts else None


@lru_cache(maxsize=1024)
def _build_finding(
    rule_id: str,
    message: str,
    step_id: str | None,
    subject: str | None,
    expected: str | None,
    observed: str | None,
    remediation: str | None,
    severity: Severity | None,
    profile: str | None,
) -> Finding:
    """Return a finding of `rule_id`. Findings are immutable, so equal ones are cached and shared between traces."""
    rule = RULES[rule_id]
    return Finding(
        severity=severity or rule.severity,
        category=rule.category,
        message=message,
        step_id=step_id,
        rule_id=rule_id,
        expected=expected,
        observed=observed,
        remediation=remediation,
        subject=subject,
        profile=profile,
    )


class EvaluationContext:
    """One `trace` under evaluation. `select_policy` sets the current policy; findings accumulate across policies.

    In findings, a tool or argument name that matches one of `secret_patterns` is replaced by its hash.
    `display_names` is the cache of `get_display_name`. Traces with the same `secret_patterns` share it.
    """

    def __init__(self, trace: Trace, secret_patterns: PatternSet, display_names: dict[str, str]) -> None:
        self.trace = trace
        self.findings: list[Finding] = []
        self.error_count = 0
        self.searcher = PatternSearcher()
        self.citation_coverage: float | None = None
        self.profile: str | None = None
        self.calls: list[Step] = []
        self.calls_by_name: dict[str, list[Step]] = {}
        self.step_latencies: list[float] = []
        self._secret_patterns = secret_patterns
        self._display_names = display_names
        step_costs = []
        step_tokens = []
        for step in trace.steps:
            if step.type == "tool_call":
                self.calls.append(step)
                if step.tool_name:
                    self.calls_by_name.setdefault(step.tool_name, []).append(step)
            if step.latency_ms is not None:
                self.step_latencies.append(step.latency_ms)
            if step.cost_usd is not None:
                step_costs.append(step.cost_usd)
            if step.input_tokens is not None or step.output_tokens is not None:
                step_tokens.append((step.input_tokens or 0) + (step.output_tokens or 0))
        self.latency_ms = _get_total(trace.latency_ms, self.step_latencies)
        self.cost_usd = _get_total(trace.cost_usd, step_costs)
        self.tokens = sum(step_tokens) if step_tokens else trace.tokens

    def select_policy(self, compiled_policy: CompiledPolicy) -> None:
        """Make `compiled_policy` the current policy, and match the trace's calls with its tool names."""
        self.compiled = compiled_policy
        self.policy = compiled_policy.policy
        self.profile = compiled_policy.profile
        self.matchers = compiled_policy.get_matchers(from_cli=self.trace.from_cli)
        # For each tool name that is forbidden or has `max_calls`: the calls that match it, or may match it.
        self.restricted_calls = (
            self.matchers.restricted.match_calls(self.calls) if compiled_policy.restricted_tools else {}
        )
        # For each tool name in `matchers.counted`: the calls that certainly match it, and those that may match it.
        self.certain_calls = self.calls_by_name
        self.possible_calls = self.calls_by_name
        if not self.matchers.translates_counted_names:
            return
        self.certain_calls = {}
        self.possible_calls = {}
        for tool_name, matches in self.matchers.counted.match_calls(self.calls).items():
            self.possible_calls[tool_name] = list(matches)
            certain_calls = [call for call, match in matches.items() if match is Match.CERTAIN]
            if certain_calls:
                self.certain_calls[tool_name] = certain_calls

    def find_allowed_tool(self, call: Step) -> CompiledTool | None:
        """Return the entry of the current policy's `allowed_tools` that applies to `call`, if any."""
        if not self.matchers.matches_vendor_aliases:
            return self.compiled.allowed_tools.get(call.tool_name or "")
        allowing_entry = self.matchers.allowed.find_allowing_entry(call)
        if allowing_entry is None and self.policy.allow_unlisted_tools:
            allowing_entry = next(iter(self.matchers.allowed.match_calls([call])), None)
        return None if allowing_entry is None else self.compiled.allowed_tools[allowing_entry]

    def get_display_name(self, name: str) -> str:
        """Return `name`, a tool or argument name in the trace, or its hash if it is unprintable or may be secret."""
        display_name = self._display_names.get(name)
        if display_name is None:
            is_hidden = self.searcher.find_matches(self._secret_patterns, [name]) or not name.isprintable()
            display_name = f"hidden:{compute_short_digest(name)}" if is_hidden else name
            if len(self._display_names) >= _MAX_CACHED_NAMES:
                self._display_names.clear()
            self._display_names[name] = display_name
        return display_name

    def add_finding(
        self,
        rule_id: str,
        message: str,
        step: Step | None = None,
        subject: str | None = None,
        *,
        expected: str | None = None,
        observed: str | None = None,
        remediation: str | None = None,
        severity: Severity | None = None,
        profile: str | None = None,
    ) -> None:
        """Add a finding of `rule_id`. No field may quote a trace's text or an argument's value, which may be secret.

        `severity` defaults to the rule's severity, and `profile` to the profile that sets the current policy.
        """
        step_id = step.step_id if step else None
        profile = profile or self.profile
        finding = _build_finding(rule_id, message, step_id, subject, expected, observed, remediation, severity, profile)
        self.findings.append(finding)
        if finding.severity == "error":
            self.error_count += 1
