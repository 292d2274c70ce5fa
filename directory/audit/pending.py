"""The audit record of the API call in progress. The code that the call runs adds file changes and details to it."""

from contextvars import ContextVar
from typing import NamedTuple

_AUDITED_RESULT_FIELDS = ("id", "revision", "digest", "release", "previous", "commit", "branch", "state")


class FileChange(NamedTuple):
    """One written or deleted file.

    `before` and `after` are its revisions (content hashes), or None if the file did not exist at that time.
    """

    kind: str
    """The kind of file, such as `agents` or `releases`."""
    id: str
    layer: str
    """The kind of root directory that contains the file, such as `project` or `user`."""
    before: str | None
    after: str | None


class PendingAuditRecord:
    """The changes and details that one call has collected, before they are appended to the audit log."""

    def __init__(self) -> None:
        self.changes: list[FileChange] = []
        self.details: dict[str, object] = {}


current_audit_record: ContextVar[PendingAuditRecord | None] = ContextVar("pending_audit_record", default=None)


def add_audit_change(change: FileChange) -> None:
    """Add `change` to the current call's audit record, if it has one."""
    record = current_audit_record.get()
    if record is not None:
        record.changes.append(change)


def add_audit_details(**details: str | int | bool | None) -> None:
    """Add identifiers to the current call's audit record, if it has one.

    `details` must not contain prompt text or secrets.
    """
    record = current_audit_record.get()
    if record is not None:
        record.details.update(details)


def add_result_details(result: object) -> None:
    """Add the identifiers in an operation's `result` to the current call's record.

    A key that is already in the record's details is not overwritten.
    """
    record = current_audit_record.get()
    if record is not None:
        for field_name in _AUDITED_RESULT_FIELDS:
            record.details.setdefault(field_name, getattr(result, field_name, None))
