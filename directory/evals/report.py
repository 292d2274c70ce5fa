"""The report of an eval: its outcome, and its view for the text, Markdown, JUnit and SARIF formats.

An eval case is a task with assertions about the response. The report has a result for each case and profile.
"""

from collections import Counter
from itertools import groupby
from typing import Literal

from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan
from directory.harness.run_failure import format_cost
from directory.models.diagnostics import Severity
from directory.models.evals import (
    AssertionResult,
    CaseChange,
    CaseResult,
    CaseStatus,
    EvalProblem,
    EvalResults,
    EvalTotals,
    SideResult,
)
from directory.reports.view import Finding, RenderableReport, ReportColumn, ReportSection, ReportView, format_count
from directory.text.formatting import format_name_list, quote_for_message

_CATEGORY = "eval"
_FAILING_STATUSES: tuple[CaseStatus, ...] = ("failed", "regressed")
_STATUS_TEXTS: dict[CaseStatus, str] = {
    "passed": "passed",
    "fixed": "fixed",
    "failed": "failed",
    "regressed": "regressed",
    "failed_both": "failed on both sides",
    "flaky": "flaky",
    "error": "not judged",
    "pending": "to run",
}


class EvalReport(EvalResults, RenderableReport):
    """The result of `directory.evaluate`. It is truthy only if the eval passed, and `str` gives the text report."""

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        from directory.reports.formatters import render_report

        return render_report(self)

    def build_view(self) -> ReportView:
        shows_models = len({result.model for result in self.results}) > 1
        case_sections = [_build_case_section(result, self.against, shows_models) for result in self.results]
        other_sections = [*_build_problem_sections(self.problems), *map(_build_change_section, self.case_changes)]
        notice_sections = [ReportSection("notices", True, notes=self.notices, label="NOTE")] if self.notices else []
        overview = [*_build_profile_sections(self.results), *_select_detailed_sections(self.results, case_sections)]
        return ReportView(
            "directory eval",
            [*case_sections, *other_sections],
            self.summary,
            rules={},
            overview=[*overview, *other_sections, *notice_sections],
        )


def build_report(plan: EvalPlan, options: EvalOptions, results: list[CaseResult], totals: EvalTotals) -> EvalReport:
    """Return the report of `results`, with its summary and exit code.

    The exit code is 1 if a case failed or regressed, or if a required case was changed. Otherwise it is 2 if there was
    an error. A dry run never passes, and never has the exit code 1.
    """
    status_counts = Counter(result.status for result in results)
    problems = list(dict.fromkeys(plan.problems))
    error_count = sum(problem.severity == "error" for problem in problems)
    required_change_count = sum(change.required for change in plan.case_changes)
    exit_code: Literal[0, 1, 2] = 0
    if not options.dry_run and (required_change_count or any(status_counts[status] for status in _FAILING_STATUSES)):
        exit_code = 1
    elif error_count or status_counts["error"]:
        exit_code = 2

    profile_count = len({result.profile for result in results})
    counts_text = _format_counts(status_counts)
    summary = f"{format_count(len(results), 'case')} on {format_count(profile_count, 'profile')}: {counts_text}."
    if not results:
        is_unchanged = plan.is_comparison and not error_count
        summary = "The change affects no profile that has cases." if is_unchanged else "No case was run."
    if required_change_count:
        summary += f" {format_count(required_change_count, 'required case')} changed."
    if error_count:
        summary += f" {format_count(error_count, 'error')} prevented cases from running."
    summary += f" {_describe_totals(totals, options, plan.is_comparison)}"
    if not options.dry_run:
        summary += " " + ("The eval passed.", "The eval failed.", "The eval could not be judged.")[exit_code]
    return EvalReport(
        passed=exit_code == 0 and not options.dry_run,
        exit_code=exit_code,
        summary=summary,
        against=options.against,
        dry_run=options.dry_run,
        results=results,
        case_changes=plan.case_changes,
        problems=problems,
        notices=list(dict.fromkeys(plan.notices)),
        totals=totals,
    )


def _format_counts(counts: Counter[CaseStatus]) -> str:
    return ", ".join(
        f"{counts[status]} {status_text}" for status, status_text in _STATUS_TEXTS.items() if counts[status]
    )


def _describe_totals(totals: EvalTotals, options: EvalOptions, is_comparison: bool) -> str:
    calls_text = format_count(totals.model_calls, "model call")
    if totals.judge_calls:
        calls_text += f" and {'up to ' if options.dry_run else ''}{format_count(totals.judge_calls, 'judge call')}"
    if options.dry_run:
        rerun_note = " Each suspected regression adds more." if is_comparison and totals.model_calls else ""
        return f"Dry run: {calls_text} to pay for, {totals.cached_calls} cached.{rerun_note}"
    total_texts = [calls_text, f"{totals.cached_calls} cached"]
    if totals.input_tokens or totals.output_tokens:
        total_texts.append(f"{totals.input_tokens + totals.output_tokens:,} tokens")
    if totals.cost_usd:
        total_texts.append(format_cost(round(totals.cost_usd, 6)))
    return f"{', '.join(total_texts)}."


def _build_profile_sections(results: list[CaseResult]) -> list[ReportSection]:
    """Return a one-line section for each combination of profile, harness (an agent CLI or endpoint) and model."""
    sections = []
    for (profile, harness, model), group in groupby(results, lambda row: (row.profile, row.harness, row.model)):
        status_counts = Counter(result.status for result in group)
        passed = not any(status_counts[status] for status in _FAILING_STATUSES)
        status_text = ""
        if passed and (status_counts["error"] or status_counts["pending"]):
            status_text = "ERROR" if status_counts["error"] else "PLAN"
        detail = f"{_format_counts(status_counts)} ({', '.join(filter(None, [harness, model]))})"
        sections.append(ReportSection(profile, passed, detail=detail, label=status_text))
    return sections


def _select_detailed_sections(results: list[CaseResult], sections: list[ReportSection]) -> list[ReportSection]:
    """Return the case sections that the overview shows in full, failures first.

    `sections` must have one item for each of `results`. Pending cases, and passed cases without notes, are omitted.
    Sections with the same error are merged.
    """
    detailed_sections = []
    sections_by_error: dict[str, list[ReportSection]] = {}
    for result, section in zip(results, sections, strict=True):
        if section.error:
            sections_by_error.setdefault(section.error, []).append(section)
        elif result.status != "pending" and (result.status != "passed" or section.notes):
            detailed_sections.append(section)
    for same_error_sections in sections_by_error.values():
        detailed_sections.append(
            same_error_sections[0]._replace(name=format_name_list([section.name for section in same_error_sections]))
        )
    return sorted(detailed_sections, key=lambda section: section.passed)


def _build_case_section(result: CaseResult, baseline_name: str | None, shows_model: bool) -> ReportSection:
    after_result = result.after
    passed = result.status not in (*_FAILING_STATUSES, "error")
    severity: Severity = "warning" if passed else "error"
    findings = []
    notes = []
    for assertion in after_result.assertions if after_result else ():
        if assertion.passed is False:
            findings.append(_build_finding(result, assertion, severity))
        elif assertion.passed and assertion.model_graded:
            notes.append(f"passed {_describe_assertion(assertion)}")
    if result.causes:
        notes.append(f"caused by {', '.join(result.causes)}")
    if result.note:
        notes.append(result.note)
    if after_result and after_result.record:
        notes.append(f"record: {after_result.record}")

    error = None
    columns = []
    if result.status == "error":
        errors = [side.error for side in (after_result, result.before) if side and side.error]
        error = errors[0] if errors else result.note
    elif after_result and result.status != "passed":
        if result.before:
            columns.append(_build_column(baseline_name or "saved", result.before))
        columns.append(_build_column("changed" if result.before else "response", after_result))
    section_name = f"{result.profile}/{result.case}"
    return ReportSection(
        f"{section_name} [{result.model}]" if shows_model else section_name,
        passed,
        findings,
        group=result.profile,
        path=result.path,
        detail=_STATUS_TEXTS[result.status],
        notes=notes,
        seconds=(after_result.latency_ms or 0) / 1000 if after_result else 0,
        error=error,
        label="WARN" if result.status in ("failed_both", "flaky") else "",
        columns=columns,
    )


def _describe_assertion(assertion: AssertionResult) -> str:
    if assertion.model_graded:
        return f"rubric {quote_for_message(assertion.expected)} (model-graded): {assertion.message}"
    if assertion.expected:
        return f"{quote_for_message(assertion.expected)}: {assertion.message}"
    return assertion.message


def _build_finding(result: CaseResult, assertion: AssertionResult, severity: Severity) -> Finding:
    return Finding(
        severity=severity,
        category=_CATEGORY,
        rule_id=assertion.name,
        message=_describe_assertion(assertion).removeprefix("rubric "),
        subject=assertion.expected,
        path=result.path,
        line=result.line,
    )


def _build_column(title: str, side: SideResult) -> ReportColumn:
    """Return the column for one side of a comparison (the profile before or after the change)."""
    usage = side.usage
    statistics = [f"{side.passed_count} of {side.sample_count} passed"]
    if usage.input_tokens is not None and usage.output_tokens is not None:
        statistics.append(f"{usage.input_tokens:,} + {usage.output_tokens:,} tokens")
    statistics.append("cost unknown" if usage.cost_usd is None else format_cost(round(usage.cost_usd, 6)))
    return ReportColumn(title, side.response, ", ".join(statistics))


def _build_problem_sections(problems: list[EvalProblem]) -> list[ReportSection]:
    """Return a section for each problem. Problems that differ only in their profile share a section."""
    profiles_by_problem: dict[EvalProblem, list[str]] = {}
    for problem in problems:
        profiles = profiles_by_problem.setdefault(problem.model_copy(update={"profile": None}), [])
        profiles += filter(None, [problem.profile])
    sections = []
    for problem, profiles in profiles_by_problem.items():
        location = f"{problem.path}:{problem.line}" if problem.line else problem.path
        name = location or format_name_list(profiles) or "eval"
        if problem.severity == "error":
            sections.append(ReportSection(name, False, error=problem.message))
        else:
            sections.append(ReportSection(name, True, notes=[problem.message], label="WARN"))
    return sections


def _build_change_section(change: CaseChange) -> ReportSection:
    message = f"the change {change.change} the {'required ' if change.required else ''}case"
    message += f" {quote_for_message(change.case)} for {format_name_list(change.profiles, 10)}"
    if change.reason:
        message += f": {change.reason}"
    finding = Finding(
        severity="error" if change.required else "warning",
        category=_CATEGORY,
        rule_id=f"case-{change.change}",
        message=message,
        subject=change.case,
        path=change.path,
    )
    section_name = f"{change.defined_by}/{change.case}"
    status_text = "" if change.required else "WARN"
    return ReportSection(section_name, not change.required, [finding], detail=change.change, label=status_text)
