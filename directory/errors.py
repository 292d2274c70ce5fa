"""The errors that operations raise."""

from collections.abc import Mapping
from typing import Any, ClassVar


def append_hint(message: str, hint: str | None) -> str:
    """Return `message` followed by `hint`, for output that has no separate field for a hint."""
    return f"{message} Hint: {hint}" if hint else message


class DirectoryError(Exception):
    """The base class of every error that Agent Directory raises.

    `detail` is the sentence that describes the error, and `hint` suggests a remedy. `details` is structured data for
    programs, such as the missing id. `code` and `label` identify the class in JSON.
    """

    code: ClassVar[str] = "D500"
    label: ClassVar[str] = "internal"

    def __init__(self, detail: str, *, hint: str | None = None, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.hint = hint
        self.details = dict(details or {})

    @property
    def message(self) -> str:
        """Return the full text. Its `D4xx label:` prefix must not change, because clients of version 0.1.0 parse it."""
        return f"{self.code} {self.label}: {self.detail_with_hint}"

    @property
    def detail_with_hint(self) -> str:
        """Return `message` without its `D4xx label:` prefix."""
        return append_hint(self.detail, self.hint)

    @property
    def is_outage(self) -> bool:
        """Return True for a D5xx error, whose cause is the storage, the server or the network, and not the request."""
        return self.code.startswith("D5")

    def to_json(self) -> dict[str, Any]:
        """Return the value of the `error` key in an HTTP response."""
        return {
            "code": self.code,
            "label": self.label,
            "message": self.message,
            "detail": self.detail,
            "hint": self.hint,
            "details": self.details,
        }

    def __str__(self) -> str:
        return self.message


class NotFoundError(DirectoryError):
    """The id does not exist."""

    code = "D410"
    label = "not_found"


class InvalidInputError(DirectoryError):
    """An id, a request or a file's new content is invalid."""

    code = "D411"
    label = "invalid_input"


class RunRejectedError(InvalidInputError):
    """A run was rejected before any process started."""

    label = "invalid_request"


class StaleRevisionError(DirectoryError):
    """The file no longer has the revision (content hash) that the write expected."""

    code = "D412"
    label = "stale_revision"


class LimitError(DirectoryError):
    """A size or a count exceeds a documented limit."""

    code = "D413"
    label = "over_limit"


class ConflictError(DirectoryError):
    """The request conflicts with the current state: for example, the id already exists, or its file is built in."""

    code = "D414"
    label = "invalid_input"


class InheritanceError(DirectoryError):
    """A profile's inheritance chain (the profile and its ancestors) does not resolve to a runnable system prompt."""

    code = "D415"
    label = "invalid_input"


class FunctionListError(DirectoryError):
    """The ids passed to `add_functions` or `remove_functions` are invalid.

    The ids name functions that are registered with iii, a third-party engine that routes calls between workers.
    """

    code = "D416"
    label = "invalid_input"


class InvalidFileError(DirectoryError):
    """A stored file is invalid, or several files map to the same id."""

    code = "D417"
    label = "invalid_file"


class UnauthorizedError(DirectoryError):
    """The token is missing or invalid."""

    code = "D401"
    label = "unauthorized"


class ForbiddenError(DirectoryError):
    """The caller lacks the required permission (scope), or the `Directory` was opened with `read_only`."""

    code = "D403"
    label = "forbidden"


class StorageError(DirectoryError):
    """A filesystem write failed. `details["errno"]` is the OS error number, if it is known."""

    code = "D500"
    label = "storage"


class UnavailableError(DirectoryError):
    """The project's root directory is missing or unreadable, a lock timed out, or the server does not respond."""

    code = "D503"
    label = "unavailable"
