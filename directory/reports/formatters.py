"""Formats a report as text, JSON, Markdown, JUnit, SARIF or GitHub annotations.

Every format escapes user-supplied text.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal
from urllib.parse import quote
from xml.etree import ElementTree

from pydantic_core import to_json

from directory.reports.columns import format_columns, list_truncated_lines
from directory.reports.view import (
    Finding,
    RenderableReport,
    ReportColumn,
    ReportSection,
    ReportView,
    Rule,
    format_count,
)
from directory.reports.workflow_commands import format_annotation
from directory.text.formatting import escape_unprintable

ReportFormat = Literal["text", "json", "markdown", "junit", "sarif", "github"]

_SEVERITY_ORDER = {"error": 0, "warning": 1, "info": 2}
_SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# GitHub turns `@name` and `#1` into links even if they are escaped with a backslash. Inserting `_WORD_JOINER` after the
# `@` or `#` prevents that.
_GITHUB_REFERENCE = re.compile(r"(?<!\w)(?:@(?=\w)|#(?=\d))")
_WORD_JOINER = "\u2060"


def render_report(report: RenderableReport, format: ReportFormat = "text") -> str:
    """Return `report` in `format`, with a final newline. The output is deterministic."""
    if format == "json":
        return report.model_dump_json(indent=2, ensure_ascii=True) + "\n"
    return "\n".join(_RENDERERS[format](report.build_view())) + "\n"


def escape_markdown(text: str) -> str:
    """Return `text` as one line of Markdown that has no formatting, links or mentions."""
    line = _GITHUB_REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", escape_unprintable(text))
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)


def _sort_findings(section: ReportSection) -> list[Finding]:
    return sorted(section.findings, key=lambda finding: (_SEVERITY_ORDER[finding.severity], finding.line or 0))


def _get_status(section: ReportSection) -> str:
    if section.error:
        return "ERROR"
    return "PASS" if section.passed else "FAIL"


def _format_location(finding: Finding) -> str:
    if finding.path:
        return f"{finding.path}:{finding.line}" if finding.line else finding.path
    return "" if finding.step_id is None else f"step {finding.step_id}"


def _format_message(finding: Finding) -> str:
    message = finding.message
    if finding.profile and not finding.path:
        message += f" (rule of {finding.profile})"
    if finding.remediation:
        message += f". {finding.remediation}"
    return message


def _format_finding(finding: Finding) -> str:
    line = f"{finding.severity} {finding.rule_id}: {_format_message(finding)}"
    location = _format_location(finding)
    return escape_unprintable(f"{location}: {line}" if location else line)


def _list_error_and_notes(section: ReportSection) -> list[str]:
    return [section.error, *section.notes] if section.error else list(section.notes)


def _render_text(report_view: ReportView) -> Iterator[str]:
    for section in report_view.overview or report_view.sections:
        yield escape_unprintable(f"{section.label or _get_status(section)}  {section.name}  {section.detail}".rstrip())
        for finding in _sort_findings(section):
            yield f"  {_format_finding(finding)}"
        for note in _list_error_and_notes(section):
            yield f"  {escape_unprintable(note)}"
        for line in format_columns(section.columns):
            yield f"  {line}"
    yield escape_unprintable(report_view.summary)


def _render_markdown(report_view: ReportView) -> Iterator[str]:
    yield f"# {escape_markdown(report_view.title)}\n\n{escape_markdown(report_view.summary)}"
    for section in report_view.overview or report_view.sections:
        yield f"\n## {section.label or _get_status(section)}: {escape_markdown(section.name)}"
        if section.detail:
            yield f"\n{escape_markdown(section.detail)}"
        if section.findings:
            yield "\n| Severity | Rule | Where | Finding |\n|---|---|---|---|"
        for finding in _sort_findings(section):
            cells = [finding.severity, finding.rule_id, _format_location(finding), _format_message(finding)]
            yield f"| {' | '.join(map(escape_markdown, cells))} |"
        notes = _list_error_and_notes(section)
        if notes:
            yield ""
        for note in notes:
            yield f"- {escape_markdown(note)}"
        if section.columns:
            yield from _render_markdown_columns(section.columns)


def _render_markdown_columns(columns: Sequence[ReportColumn]) -> Iterator[str]:
    titles = [escape_markdown(column.title) for column in columns]
    texts = ["<br>".join(map(escape_markdown, list_truncated_lines(column.text))) for column in columns]
    captions = [escape_markdown(column.caption) for column in columns]
    yield ""
    for cells in (titles, ["---"] * len(columns), texts, captions):
        yield f"| {' | '.join(cells)} |"


def _render_junit(report_view: ReportView) -> Iterator[str]:
    status_counts = Counter(map(_get_status, report_view.sections))
    attributes = {
        "name": report_view.title,
        "tests": str(len(report_view.sections)),
        "failures": str(status_counts["FAIL"]),
        "errors": str(status_counts["ERROR"]),
    }
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes, skipped="0")
    for section in report_view.sections:
        suite.append(_build_junit_test_case(section, report_view.title))
    ElementTree.indent(root)
    yield ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True).decode()


def _build_junit_test_case(section: ReportSection, default_group: str) -> ElementTree.Element:
    test_case = ElementTree.Element(
        "testcase",
        classname=escape_unprintable(section.group or default_group),
        name=escape_unprintable(section.name),
        time=f"{section.seconds:.3f}",
    )
    lines = [_format_finding(finding) for finding in _sort_findings(section)]
    lines += map(escape_unprintable, section.notes)
    lines += format_columns(section.columns)
    output = "\n".join(lines)
    if section.error:
        ElementTree.SubElement(test_case, "error", type="InvalidInput", message=escape_unprintable(section.error))
    elif not section.passed:
        message = format_count(sum(finding.severity == "error" for finding in section.findings), "error")
        if section.detail:
            message += f"; {escape_unprintable(section.detail)}"
        ElementTree.SubElement(test_case, "failure", type="PolicyViolation", message=message).text = output
    elif output:
        ElementTree.SubElement(test_case, "system-out").text = output
    return test_case


def _build_sarif_message(text: str) -> dict[str, str]:
    """Return a SARIF message. Braces are doubled, because `{0}` is a placeholder (SARIF 2.1.0, section 3.11.5)."""
    return {"text": escape_unprintable(text).replace("{", "{{").replace("}", "}}")}


def _build_sarif_rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.id,
        "name": rule.id.replace("-", ""),
        "shortDescription": _build_sarif_message(rule.summary),
        "defaultConfiguration": {"level": _SARIF_LEVELS[rule.severity]},
        "properties": {"category": rule.category},
    }


def _build_sarif_result(section: ReportSection, finding: Finding, rule_index: int) -> dict[str, Any]:
    path = (finding.path or section.path or f"traces/{section.name}.json").replace("\\", "/")
    # GitHub code scanning shows a result only if it has a line.
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": finding.line or 1}}
    }
    if finding.step_id is not None:
        location["logicalLocations"] = [{"name": finding.step_id, "kind": "member"}]
    return {
        "ruleId": finding.rule_id,
        "ruleIndex": rule_index,
        "level": _SARIF_LEVELS[finding.severity],
        "message": _build_sarif_message(_format_message(finding)),
        "locations": [location],
        "partialFingerprints": {"agentDirectory/v1": f"{section.name}|{finding.rule_id}|{finding.subject or ''}"},
    }


def _list_violated_rules(report_view: ReportView) -> list[Rule]:
    """Return the rule of each finding (violation) in `report_view`, sorted by id.

    A rule that is not in `report_view.rules` is built from the fields of its finding.
    """
    rules = {}
    for section in report_view.sections:
        for finding in _sort_findings(section):
            fallback_rule = Rule(finding.rule_id, finding.category, finding.severity, finding.rule_id)
            rules[finding.rule_id] = report_view.rules.get(finding.rule_id, fallback_rule)
    return [rules[rule_id] for rule_id in sorted(rules)]


def _render_sarif(report_view: ReportView) -> Iterator[str]:
    rules = _list_violated_rules(report_view)
    rule_indexes = {rule.id: index for index, rule in enumerate(rules)}
    sarif_results = []
    error_notifications = []
    for section in report_view.sections:
        for finding in _sort_findings(section):
            sarif_results.append(_build_sarif_result(section, finding, rule_indexes[finding.rule_id]))
        if section.error:
            error_notifications.append({"level": "error", "message": _build_sarif_message(section.error)})
    sarif_run = {
        "tool": {"driver": {"name": "agent-directory", "rules": [_build_sarif_rule(rule) for rule in rules]}},
        "invocations": [
            {"executionSuccessful": not error_notifications, "toolExecutionNotifications": error_notifications}
        ],
        "results": sarif_results,
    }
    sarif_log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [sarif_run]}
    yield to_json(sarif_log, indent=2, ensure_ascii=True).decode()


def _render_github(report_view: ReportView) -> Iterator[str]:
    for section in report_view.sections:
        for finding in _sort_findings(section):
            message = _format_message(finding)
            if not finding.path:
                message = f"{section.name}: {message}"
            level = _GITHUB_LEVELS[finding.severity]
            yield format_annotation(level, finding.rule_id, message, finding.path or section.path, finding.line)
        if section.error or not (section.passed or section.findings):
            yield format_annotation("error", section.name, section.error or section.detail or "failed", section.path)
    yield f"{report_view.title}: {escape_unprintable(report_view.summary)}"


_RENDERERS: dict[str, Callable[[ReportView], Iterator[str]]] = {
    "text": _render_text,
    "markdown": _render_markdown,
    "junit": _render_junit,
    "sarif": _render_sarif,
    "github": _render_github,
}
