"""Compares a new report (the candidate) with a stored one (the baseline).

The result lists the new and the resolved findings, and says whether the gate (the condition for CI to pass) is met.
A report has one result for each trace, which is the record of one run of an agent.
"""

from typing import Literal, get_args

from pydantic import Field

from directory.errors import InvalidInputError
from directory.models.base import OmitIfEmpty, WireModel
from directory.policy.finding_matcher import FindingDifference, diff_findings
from directory.policy.report import Report, TraceError, TraceReport
from directory.policy.rule_registry import RULES
from directory.reports.view import Finding, RenderableReport, ReportSection, ReportView, format_count

Gate = Literal["regressions", "failures", "never"]
StatusChange = Literal["added", "removed", "pass->fail", "fail->pass", "unchanged"]


class ChangedFinding(Finding):
    """A finding that only one of the two reports has."""

    trace_id: str


class TraceChange(WireModel):
    """The comparison of one trace. A value is null if it depends on a report that lacks the trace."""

    trace_id: str
    status_change: StatusChange
    baseline_passed: bool | None
    candidate_passed: bool | None
    baseline_score: float | None
    candidate_score: float | None
    score_delta: float | None
    latency_delta_ms: float | None
    cost_delta_usd: float | None
    new_findings: list[ChangedFinding]
    resolved_findings: list[ChangedFinding]
    source_path: OmitIfEmpty[str | None] = None
    gate_reasons: OmitIfEmpty[list[str]] = Field(default_factory=list)

    def build_section(self) -> ReportSection:
        scores = [f"{score:g}" for score in (self.baseline_score, self.candidate_score) if score is not None]
        notes = [f"resolved {finding.rule_id}: {finding.message}" for finding in self.resolved_findings]
        notes += [f"gate: {reason}" for reason in self.gate_reasons]
        return ReportSection(
            name=self.trace_id,
            passed=not self.gate_reasons,
            findings=self.new_findings,
            path=self.source_path,
            detail=f"{self.status_change}, score {' to '.join(scores)}",
            notes=notes,
        )


class ComparisonSummary(WireModel):
    traces_compared: int
    traces_added: int
    traces_removed: int
    pass_to_fail: int
    fail_to_pass: int
    new_findings: int
    new_error_findings: int
    resolved_findings: int
    average_score_delta: float
    max_score_drop: float


class GateResult(WireModel):
    passed: bool
    reasons: list[str]


class Comparison(RenderableReport):
    """The differences between two reports, for each trace."""

    schema_version: str = "1"
    baseline_policy_id: str
    candidate_policy_id: str
    summary: ComparisonSummary
    gate: GateResult
    traces: list[TraceChange]
    errors: OmitIfEmpty[list[TraceError]] = Field(default_factory=list)
    """The candidate's inputs that could not be checked."""
    warnings: OmitIfEmpty[list[str]] = Field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.gate.passed

    def build_view(self) -> ReportView:
        totals = self.summary
        summary = (
            f"The gate {'passed' if self.passed else 'failed'}: "
            f"{format_count(totals.traces_compared, 'trace')} compared, "
            f"{totals.traces_added} added, {totals.traces_removed} removed; "
            f"{format_count(totals.new_findings, 'new finding')}, {totals.resolved_findings} resolved"
        )
        sections = [trace.build_section() for trace in self.traces]
        sections += [error.build_section() for error in self.errors]
        return ReportView("directory compare", sections, summary, RULES)


def compare_reports(
    baseline: Report, candidate: Report, fail_on: Gate = "regressions", max_score_drop: float | None = None
) -> Comparison:
    """Compare `candidate` with `baseline`, pairing traces by id, and apply the gate `fail_on`.

    Under `regressions`, a trace whose score drops by more than `max_score_drop` also fails the gate.
    """
    if fail_on not in get_args(Gate):
        raise InvalidInputError(f"`fail_on` must be one of {', '.join(get_args(Gate))}, got {fail_on!r}.")
    if max_score_drop is not None and not max_score_drop >= 0:  # Also rejects NaN.
        raise InvalidInputError(f"`max_score_drop` must be 0 or more, got {max_score_drop!r}.")
    baseline_traces = _index_traces(baseline, "baseline")
    candidate_traces = _index_traces(candidate, "candidate")
    changes = []
    all_gate_reasons = []
    for trace_id in sorted(baseline_traces.keys() | candidate_traces.keys()):
        change = _compare_trace(trace_id, baseline_traces.get(trace_id), candidate_traces.get(trace_id))
        gate_reasons = _list_gate_reasons(change, fail_on, max_score_drop)
        changes.append(change.model_copy(update={"gate_reasons": gate_reasons}) if gate_reasons else change)
        all_gate_reasons += [f"{trace_id}: {reason}" for reason in gate_reasons]
    if fail_on != "never":
        all_gate_reasons += [f"{error.source_path}: it could not be checked" for error in candidate.errors]
    warnings = list(candidate.warnings)
    shared_ids = baseline_traces.keys() & candidate_traces.keys()
    if any(_has_policy_changed(baseline_traces[trace_id], candidate_traces[trace_id]) for trace_id in shared_ids):
        warnings.append("the policy has changed since the baseline, so findings may differ where behaviour does not")
    return Comparison(
        baseline_policy_id=_join_policy_ids(baseline),
        candidate_policy_id=_join_policy_ids(candidate),
        summary=_summarize_changes(changes),
        gate=GateResult(passed=not all_gate_reasons, reasons=all_gate_reasons),
        traces=changes,
        errors=candidate.errors,
        warnings=warnings,
    )


def _index_traces(report: Report, report_role: str) -> dict[str, TraceReport]:
    """Return the traces of `report` by id. `report_role` is "baseline" or "candidate", for the error message."""
    traces_by_id: dict[str, TraceReport] = {}
    for trace in report.reports:
        if trace.trace_id in traces_by_id:
            detail = f"The {report_role} has two traces with the id {trace.trace_id!r}."
            raise InvalidInputError(detail, hint="give each trace a unique id.")
        traces_by_id[trace.trace_id] = trace
    return traces_by_id


def _join_policy_ids(report: Report) -> str:
    return ",".join(sorted({trace.policy_id for trace in report.reports}))


def _has_policy_changed(baseline_trace: TraceReport, candidate_trace: TraceReport) -> bool:
    # The report format extends that of the agent-reliability-harness package. A report that was written by that package
    # has no `policy_digest`.
    digests = {baseline_trace.policy_digest, candidate_trace.policy_digest} - {None}
    return len(digests) > 1 or baseline_trace.policy_id != candidate_trace.policy_id


def _compare_trace(
    trace_id: str, baseline_trace: TraceReport | None, candidate_trace: TraceReport | None
) -> TraceChange:
    # The findings of a removed trace do not count as resolved.
    difference = FindingDifference([], [])
    if candidate_trace:
        difference = diff_findings(baseline_trace.findings if baseline_trace else (), candidate_trace.findings)
    return TraceChange(
        trace_id=trace_id,
        status_change=_get_status_change(baseline_trace, candidate_trace),
        baseline_passed=baseline_trace.passed if baseline_trace else None,
        candidate_passed=candidate_trace.passed if candidate_trace else None,
        baseline_score=baseline_trace.score if baseline_trace else None,
        candidate_score=candidate_trace.score if candidate_trace else None,
        score_delta=round(candidate_trace.score - baseline_trace.score, 2)
        if baseline_trace and candidate_trace
        else None,
        latency_delta_ms=round(candidate_trace.total_latency_ms - baseline_trace.total_latency_ms, 6)
        if baseline_trace and candidate_trace
        else None,
        cost_delta_usd=round(candidate_trace.total_cost_usd - baseline_trace.total_cost_usd, 6)
        if baseline_trace and candidate_trace
        else None,
        new_findings=_build_changed_findings(trace_id, difference.new),
        resolved_findings=_build_changed_findings(trace_id, difference.resolved),
        source_path=candidate_trace.source_path if candidate_trace else None,
    )


def _get_status_change(baseline_trace: TraceReport | None, candidate_trace: TraceReport | None) -> StatusChange:
    if candidate_trace is None:
        return "removed"
    if baseline_trace is None:
        return "added"
    if baseline_trace.passed == candidate_trace.passed:
        return "unchanged"
    return "fail->pass" if candidate_trace.passed else "pass->fail"


def _list_gate_reasons(change: TraceChange, gate: Gate, max_score_drop: float | None) -> list[str]:
    """Return the reasons why `change` fails `gate`."""
    if gate == "never":
        return []
    reasons = []
    if change.status_change == "removed":
        reasons.append("it is in the baseline, and missing from the candidate")
    elif change.status_change == "pass->fail":
        reasons.append("it passed before, and fails now")
    elif not change.candidate_passed and (gate == "failures" or change.status_change == "added"):
        reasons.append("it fails")
    if gate == "regressions":
        error_count = sum(finding.severity == "error" for finding in change.new_findings)
        if error_count:
            reasons.append(format_count(error_count, "new error"))
        score_delta = change.score_delta
        if score_delta is not None and max_score_drop is not None and -score_delta > max_score_drop:
            reasons.append(f"its score dropped by {-score_delta:g}, which is more than {max_score_drop:g}")
    return reasons


def _build_changed_findings(trace_id: str, findings: list[Finding]) -> list[ChangedFinding]:
    return [ChangedFinding(trace_id=trace_id, **dict(finding)) for finding in sorted(findings, key=_get_sort_key)]


def _get_sort_key(finding: Finding) -> tuple[str, ...]:
    return finding.rule_id, finding.category, finding.step_id or "", finding.message


def _summarize_changes(changes: list[TraceChange]) -> ComparisonSummary:
    statuses = [change.status_change for change in changes]
    score_deltas = [change.score_delta for change in changes if change.score_delta is not None]
    new_findings = [finding for change in changes for finding in change.new_findings]
    return ComparisonSummary(
        traces_compared=len(score_deltas),
        traces_added=statuses.count("added"),
        traces_removed=statuses.count("removed"),
        pass_to_fail=statuses.count("pass->fail"),
        fail_to_pass=statuses.count("fail->pass"),
        new_findings=len(new_findings),
        new_error_findings=sum(finding.severity == "error" for finding in new_findings),
        resolved_findings=sum(len(change.resolved_findings) for change in changes),
        average_score_delta=round(sum(score_deltas) / len(score_deltas), 2) if score_deltas else 0.0,
        max_score_drop=max(0.0, -min(score_deltas, default=0.0)),
    )
