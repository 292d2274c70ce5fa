"""Report v1: the verdicts on a batch of traces (recorded runs). A baseline is a stored report to compare with."""

from collections import Counter
from typing import Annotated, Any

from pydantic import Field

from directory.models.base import OmitIfEmpty, WireModel
from directory.models.validation import CoercedString, SchemaVersion, UnquotedBool
from directory.policy.rule_registry import RULES
from directory.reports.view import Finding, RenderableReport, ReportSection, ReportView, format_count


class TraceReport(WireModel):
    """The verdict on one trace."""

    trace_id: CoercedString
    agent_name: str = ""
    workflow: str = ""
    policy_id: str = ""
    score: Annotated[float, Field(allow_inf_nan=False)]
    passed: UnquotedBool
    total_latency_ms: float = 0.0
    total_cost_usd: float = 0.0
    citation_coverage: float | None = None
    findings: list[Finding]
    total_tokens: Annotated[int | None, Field(exclude_if=lambda tokens: tokens is None)] = None
    source_path: OmitIfEmpty[str | None] = None
    policy_digest: OmitIfEmpty[str | None] = None
    """The digest of the rules, with which `compare` detects a changed policy."""
    notes: OmitIfEmpty[list[dict[str, Any]]] = Field(default_factory=list)
    exact_score: Annotated[float, Field(exclude=True, repr=False)] = 0.0
    """The unrounded score, for the average. It is not stored."""

    def build_section(self) -> ReportSection:
        metrics = [f"score {self.score:g}"]
        if self.total_latency_ms:
            metrics.append(f"{self.total_latency_ms:.0f} ms")
        if self.total_cost_usd:
            metrics.append(f"${self.total_cost_usd:.4f}")
        if self.total_tokens is not None:
            metrics.append(format_count(self.total_tokens, "token"))
        if self.citation_coverage is not None:
            metrics.append(f"{self.citation_coverage:.0%} cited")
        notes = []
        if self.notes:
            for issue, count in Counter(note.get("issue") for note in self.notes).items():
                notes.append(f"note: {issue} occurs {format_count(count, 'time')} in the transcript")
        return ReportSection(
            name=self.trace_id,
            passed=self.passed,
            findings=self.findings,
            group=f"{self.agent_name}.{self.workflow}",
            path=self.source_path,
            detail=", ".join(metrics),
            notes=notes,
            seconds=self.total_latency_ms / 1000,
        )


class TraceError(WireModel):
    """An input that could not be checked."""

    source_path: str
    code: str
    message: str

    def build_section(self) -> ReportSection:
        return ReportSection(self.source_path, passed=False, path=self.source_path, error=self.message)


class ReportSummary(WireModel):
    total_traces: int = 0
    passed_traces: int = 0
    failed_traces: int = 0
    average_score: float = 0.0


class Report(RenderableReport):
    """The verdicts on traces, in input order."""

    schema_version: SchemaVersion = "1"
    summary: ReportSummary = Field(default_factory=ReportSummary)
    reports: list[TraceReport]
    errors: OmitIfEmpty[list[TraceError]] = Field(default_factory=list)
    warnings: OmitIfEmpty[list[str]] = Field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether there is at least one trace, and every input was checked and passed."""
        return bool(self.reports) and not self.errors and all(report.passed for report in self.reports)

    @property
    def sources(self) -> list[str]:
        """The paths of all inputs, including those that could not be checked."""
        paths = [report.source_path for report in self.reports] + [error.source_path for error in self.errors]
        return list(filter(None, paths))

    def build_view(self) -> ReportView:
        summary = f"{self.summary.passed_traces} of {format_count(self.summary.total_traces, 'trace')} passed"
        if self.reports:
            summary += f", average score {self.summary.average_score:g}"
        if self.errors:
            summary += f"; {format_count(len(self.errors), 'input')} could not be checked"
        sections = [report.build_section() for report in self.reports] + [
            error.build_section() for error in self.errors
        ]
        return ReportView("directory verify", sections, summary, RULES)


def build_report(reports: list[TraceReport], errors: list[TraceError], warnings: list[str]) -> Report:
    """Return the report that consists of `reports`, `errors` and `warnings`, with its summary."""
    passed_count = sum(report.passed for report in reports)
    total_score = sum(report.exact_score for report in reports)
    summary = ReportSummary(
        total_traces=len(reports),
        passed_traces=passed_count,
        failed_traces=len(reports) - passed_count,
        average_score=round(total_score / len(reports), 2) if reports else 0.0,
    )
    return Report(summary=summary, reports=reports, errors=errors, warnings=warnings)
