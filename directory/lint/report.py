"""The report of `directory check`. A finding is one problem that a lint rule has found."""

from collections import Counter
from itertools import groupby
from typing import Literal

from directory.lint.registry import RULES
from directory.reports.view import Finding, RenderableReport, ReportSection, ReportView, format_count


class CheckReport(RenderableReport):
    """The findings in a directory, by path and line. `fixed` has the files that `--fix` changed before the check."""

    schema_version: Literal["1"] = "1"
    passed: bool
    strict: bool
    files: int
    findings: list[Finding]
    fixed: list[str]

    def build_view(self) -> ReportView:
        sections = []
        for path, group in groupby(self.findings, lambda finding: finding.path or ""):
            findings = list(group)
            sections.append(ReportSection(path, is_passing(findings, self.strict), findings, path=path))
        clean_file_count = self.files - len(sections)
        if clean_file_count > 0 or not sections:
            section_name = "other files" if sections else "all files"
            sections.append(ReportSection(section_name, passed=True, detail=f"{clean_file_count:,} with no finding"))

        severity_counts = Counter(finding.severity for finding in self.findings)
        count_phrases = [
            format_count(severity_counts["error"], "error"),
            format_count(severity_counts["warning"], "warning"),
        ]
        if self.fixed:
            count_phrases.append(f"{format_count(len(self.fixed), 'file')} fixed")
        summary = f"{format_count(self.files, 'file')} checked: {', '.join(count_phrases)}"
        return ReportView("directory check", sections, summary, RULES)


def is_passing(findings: list[Finding], strict: bool) -> bool:
    """Return whether `findings` has no error and, with `strict`, no warning."""
    failing_severities = ("error", "warning") if strict else ("error",)
    return not any(finding.severity in failing_severities for finding in findings)
