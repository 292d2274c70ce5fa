"""Converting offsets, edits and problems to the types of the Language Server Protocol."""

from lsprotocol import types

from directory.language.outline import Outline, Span, TextEdit
from directory.language.problems import Problem
from directory.text.secret_scanner import redact_secrets

_LSP_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "info": types.DiagnosticSeverity.Information,
}
_CODEC_AND_UNIT_BYTES_BY_ENCODING = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
"""For each position encoding, Python's codec and the size of a code unit in bytes."""


class PositionConverter:
    """Converts between the offsets of `outline` and positions in the negotiated `encoding`.

    The converter of pygls is not used, because it treats a form feed and U+2028 as line endings. The protocol and
    editors do not.
    """

    def __init__(self, outline: Outline, encoding: str) -> None:
        self._outline = outline
        self._codec, self._code_unit_bytes = _CODEC_AND_UNIT_BYTES_BY_ENCODING[encoding]

    def get_offset(self, position: types.Position) -> int:
        """Return the offset of `position`. A position beyond the end of its line is clamped to the line's end."""
        if position.line >= len(self._outline.line_starts):
            return len(self._outline.text)
        start, end = self._outline.get_line_span(position.line + 1)
        encoded_line = self._outline.text[start:end].encode(self._codec)
        return start + len(
            encoded_line[: position.character * self._code_unit_bytes].decode(self._codec, errors="ignore")
        )

    def build_position(self, offset: int) -> types.Position:
        line_index = self._outline.get_line_number(offset) - 1
        preceding_text = self._outline.text[self._outline.line_starts[line_index] : offset]
        return types.Position(line_index, len(preceding_text.encode(self._codec)) // self._code_unit_bytes)

    def build_range(self, span: Span) -> types.Range:
        return types.Range(self.build_position(span.start), self.build_position(span.end))

    def build_edit(self, edit: TextEdit) -> types.TextEdit:
        return types.TextEdit(self.build_range(edit.span), edit.text)

    def build_diagnostic(self, problem: Problem) -> types.Diagnostic:
        diagnostic = problem.diagnostic
        message = f"{diagnostic.message} ({diagnostic.hint})" if diagnostic.hint else diagnostic.message
        return types.Diagnostic(
            range=self.build_range(problem.span),
            message=redact_secrets(message),
            severity=_LSP_SEVERITIES[diagnostic.severity],
            code=diagnostic.rule,
            source="directory",
        )
