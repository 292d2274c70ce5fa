"""The error that rejects one profile without stopping an export."""


class ExportError(Exception):
    """A profile cannot be exported to a target. `detail` gives the cause, and `hint` suggests a fix."""

    def __init__(self, detail: str, *, hint: str | None = None) -> None:
        super().__init__(format_reason(detail, hint))


def format_reason(detail: str, hint: str | None) -> str:
    """Return the text for `ExportedFile.reason`: `detail`, followed by `hint` if there is one."""
    return f"{detail}. Hint: {hint}" if hint else detail
