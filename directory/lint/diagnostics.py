"""Creating the diagnostics of lint rules, and converting them to the findings of a report."""

import os
from pathlib import Path

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS
from directory.filesystem.paths import format_path
from directory.lint.registry import RULES
from directory.models.diagnostics import Diagnostic, LineRange, Severity
from directory.profile.parser import Document
from directory.reports.view import Finding, format_count
from directory.text.formatting import format_name_list
from directory.text.secret_scanner import redact_secrets


def make_file_diagnostic(
    rule: str,
    file: CachedFile,
    message: str,
    *,
    line: int | None = None,
    key: str | None = None,
    subject: str | None = None,
    severity: Severity | None = None,
    hint: str | None = None,
) -> Diagnostic:
    """Return a diagnostic in `file` at `line`, or else at the line of `key`.

    `severity` defaults to that of `rule` in `RULES`. `subject` names what the problem is about, such as a variable. It
    becomes `Finding.subject`, whose default is `key`.
    """
    if key and not line and isinstance(file.document, Document):
        line = file.document.key_lines.get(key)
    return Diagnostic(
        rule,
        severity or RULES[rule].severity,
        message,
        hint=hint,
        path=file.path,
        range=None if line is None else LineRange(line, line),
        key=key,
        profile_id=AGENTS.derive_id(file.relative_path) if file.kind is AGENTS else None,
        subject=subject,
    )


def make_path_diagnostic(rule: str, path: str, message: str) -> Diagnostic:
    """Return a diagnostic for a `path` that has no `CachedFile`, such as a directory or the project's lock file."""
    return Diagnostic(rule, RULES[rule].severity, message, path=path)


def convert_to_finding(diagnostic: Diagnostic) -> Finding:
    """Return `diagnostic` as a finding, with secrets redacted."""
    redacted = diagnostic._replace(
        message=redact_secrets(diagnostic.message),
        key=redact_secrets(diagnostic.subject or diagnostic.key or ""),
        path=get_display_path(diagnostic.path or ""),
    )
    return Finding.from_diagnostic(redacted, RULES[diagnostic.rule].category)


def get_display_path(path: str) -> str:
    """Return `path` as editors and CI expect it: relative to the working directory, if it is inside it."""
    working_directory_prefix = os.path.join(os.getcwd(), "")
    return format_path(Path(path.removeprefix(working_directory_prefix)).as_posix())


def describe_broken_descendants(ids: list[str]) -> str:
    """Return a sentence, with a leading space, that lists the profiles `ids` as broken, or "" if `ids` is empty."""
    if not ids:
        return ""
    return f" It also breaks {format_count(len(ids), 'profile')}: {format_name_list(sorted(ids))}."
