"""Findings, rules, and the format-independent view of a report that the formatters read.

A trace is the record of one agent run, as a list of steps. A baseline is an earlier report that a new one is compared
with.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator

from directory.models.base import OmitIfEmpty, WireModel
from directory.models.diagnostics import Diagnostic, Severity


class Finding(WireModel):
    """One violation of one rule, at a step of a trace or at a line of a file.

    It is the form in which a report stores a policy violation or a `Diagnostic`.
    """

    severity: Severity
    category: str
    message: str
    step_id: str | None = None
    rule_id: Annotated[str, BeforeValidator(lambda rule_id: rule_id or "")] = ""
    """Empty only in a stored report from a version that had no rule ids."""
    expected: OmitIfEmpty[str | None] = None
    observed: OmitIfEmpty[str | None] = None
    remediation: OmitIfEmpty[str | None] = None
    subject: OmitIfEmpty[str | None] = None
    """The tool, argument, pattern or key concerned. It is stable between runs, so baselines compare it."""
    profile: OmitIfEmpty[str | None] = None
    """The profile whose rule was violated, or that contains the error."""
    path: OmitIfEmpty[str | None] = None
    line: OmitIfEmpty[int | None] = None

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic, category: str) -> Self:
        """Return `diagnostic` as a `Finding`. `category` is its rule's category."""
        return cls(
            severity=diagnostic.severity,
            category=category,
            message=diagnostic.message,
            rule_id=diagnostic.rule,
            remediation=diagnostic.hint,
            subject=diagnostic.key,
            profile=diagnostic.profile_id,
            path=diagnostic.path,
            line=diagnostic.line,
        )


class Rule(NamedTuple):
    """An entry in a rule registry."""

    id: str
    category: str
    severity: Severity
    summary: str

    def make_finding(self, message: str, severity: Severity | None = None, **fields: Any) -> Finding:
        """Return a finding of this rule with `message` and the other `fields`. `severity` overrides the default."""
        severity = severity or self.severity
        return Finding(rule_id=self.id, category=self.category, severity=severity, message=message, **fields)


class ReportColumn(NamedTuple):
    """One of several texts that are shown side by side. `caption` contains the metrics of `text`."""

    title: str
    text: str
    caption: str


class ReportSection(NamedTuple):
    """One checked input, such as a file or a trace (a recorded agent run). It becomes a test case in JUnit."""

    name: str
    passed: bool
    findings: Sequence[Finding] = ()
    group: str = ""
    """The `classname` of the JUnit test case. The default is the title of the report."""
    path: str | None = None
    detail: str = ""
    """Metrics to show beside the name."""
    notes: Sequence[str] = ()
    seconds: float = 0.0
    """The duration of the JUnit test case."""
    error: str | None = None
    """The error that prevented the check."""
    label: str = ""
    """The word to show instead of PASS or FAIL in text and Markdown."""
    columns: Sequence[ReportColumn] = ()


class ReportView(NamedTuple):
    """The content of a report in the formats other than JSON."""

    title: str
    sections: Sequence[ReportSection]
    summary: str
    rules: Mapping[str, Rule]
    overview: Sequence[ReportSection] | None = None
    """A shorter list that the text and Markdown formats show instead of `sections`, if it is set."""


class RenderableReport(WireModel):
    """The base class of reports. JSON output serializes the fields, and the other formats use `build_view`."""

    def build_view(self) -> ReportView:
        """Return the report's content for text, Markdown, JUnit and SARIF output."""
        raise NotImplementedError


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
