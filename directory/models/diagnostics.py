"""`Diagnostic`, the description of a problem in a file, and its JSON forms.

The parser, the resolver and the linter create diagnostics. API responses contain them under the keys `warnings`,
`error` and `problems`, and the report of `directory check` calls them findings.
"""

from typing import Literal, NamedTuple, Self

from directory.errors import DirectoryError, append_hint
from directory.models.base import OmitIfEmpty, WireModel

Severity = Literal["error", "warning", "info"]


class LineRange(NamedTuple):
    """The lines from `start` to `end`, 1-based and inclusive."""

    start: int
    end: int


class Diagnostic(NamedTuple):
    """A problem in a file. It is a tuple and not a pydantic model, because the parser creates many."""

    rule: str
    """A stable id for the kind of problem."""
    severity: Severity
    """An "error" prevents the file, and every profile that depends on it, from being run, exported or imported."""
    message: str
    hint: str | None = None
    """How to fix the problem, where `message` does not say so."""
    path: str | None = None
    """The file's path. The parser and the resolver do not know it, so their callers add it with `with_path`."""
    range: LineRange | None = None
    key: str | None = None
    """The frontmatter key that has the problem, or "body"."""
    profile_id: str | None = None
    """For an inheritance error, the id of the profile whose file must be fixed."""
    subject: str | None = None
    """The variable, id or kind of secret that the problem is about, where `key` alone does not identify it."""

    @property
    def line(self) -> int | None:
        """The first line of `range`."""
        return self.range.start if self.range else None

    @property
    def is_blocking(self) -> bool:
        return self.severity == "error"

    def with_path(self, path: str) -> Self:
        """Return a copy with `path` set."""
        return self._replace(path=path)

    def format_message(self) -> str:
        """Return `message` followed by `hint`, for output that has no separate field for a hint."""
        return append_hint(self.message, self.hint)


class FileWarning(WireModel):
    """A problem in a file that does not prevent parsing it. `key` is the frontmatter key that has the problem."""

    rule: str
    message: str
    line: int | None = None
    key: OmitIfEmpty[str | None] = None

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic) -> Self:
        """Build an item of `warnings` from `diagnostic`."""
        return cls(rule=diagnostic.rule, message=diagnostic.format_message(), line=diagnostic.line, key=diagnostic.key)


class FileDiagnostic(WireModel):
    """The error that prevents a file from being served. `cause` is `message` without the code, path and hint."""

    code: str
    message: str
    rule: str
    path: str
    line: int | None = None
    cause: str

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic, error: DirectoryError) -> Self:
        """Convert `diagnostic` for a listing. `error` is the exception that reading the file raises."""
        return cls(
            code=error.code,
            message=error.message,
            rule=diagnostic.rule,
            path=diagnostic.path or "",
            line=diagnostic.line,
            cause=diagnostic.message,
        )


class DraftDiagnostic(WireModel):
    """An error that prevents an unsaved file from being saved, or its inheritance chain from resolving.

    `key` names the invalid field, and `link` is the id of the profile whose file must be fixed.
    """

    code: str
    rule: str
    message: str
    key: str | None = None
    line: int | None = None
    link: str | None = None
    """For an inheritance error, the id of the profile whose file must be fixed."""

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic, code: str) -> Self:
        """Convert `diagnostic` for a `DraftResponse`. `code` is the error code that a save or a run would raise."""
        return cls(
            code=code,
            rule=diagnostic.rule,
            message=diagnostic.format_message(),
            key=diagnostic.key,
            line=diagnostic.line,
            link=diagnostic.profile_id,
        )
