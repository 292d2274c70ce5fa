"""The parser's exception, and the constructor of its diagnostics."""

from directory.models.diagnostics import Diagnostic, LineRange, Severity


def make_diagnostic(
    rule: str, message: str, line: int | None = None, key: str | None = None, blocks_resolution: bool = False
) -> Diagnostic:
    """Return a diagnostic at `line`. It is an error if `blocks_resolution`, and otherwise a warning.

    A blocking diagnostic stops the profile and its descendants from running. Set `blocks_resolution` if the problem
    could change the agent's prompt or disable one of its restrictions.
    """
    severity: Severity = "error" if blocks_resolution else "warning"
    line_range = None if line is None else LineRange(line, line)
    return Diagnostic(rule, severity, message, range=line_range, key=key)


class ParseError(Exception):
    """A text cannot be parsed or edited. `diagnostic` describes the cause."""

    def __init__(self, rule: str, message: str, line: int | None = None) -> None:
        super().__init__(rule, message, line)
        self.diagnostic = make_diagnostic(rule, message, line, blocks_resolution=True)

    @property
    def rule(self) -> str:
        return self.diagnostic.rule

    @property
    def message(self) -> str:
        return self.diagnostic.message

    @property
    def line(self) -> int | None:
        return self.diagnostic.line

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message
