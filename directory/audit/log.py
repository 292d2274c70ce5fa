"""Writing and reading audit records. Each record names its principal: the person or program that made the call."""

import getpass
import heapq
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from directory.audit.json_lines import RotatedJsonLines
from directory.audit.pending import FileChange
from directory.authorization import Principal
from directory.filesystem.atomic_write import translate_storage_errors
from directory.text.formatting import escape_unprintable

if TYPE_CHECKING:
    from directory.models.audit import AuditOutcome, AuditRecord

logger = logging.getLogger("directory")

MAX_ROTATED_ACTION_FILES = 50
MAX_ROTATED_DENIAL_FILES = 4
_MAX_DETAIL_LENGTH = 200


class AuditLog:
    """The audit records in `state_directory`. New records belong to `project`, or to all projects if that is None.

    Denied requests are logged to separate files, so that a flood of unauthenticated requests cannot cause the other
    records to be deleted by rotation.
    """

    def __init__(self, state_directory: Path, project: str | None = None) -> None:
        self.project = project
        self._action_log = RotatedJsonLines(state_directory / "audit", "actions", MAX_ROTATED_ACTION_FILES)
        self._denial_log = RotatedJsonLines(state_directory / "audit", "denials", MAX_ROTATED_DENIAL_FILES)
        self._has_last_append_failed = False
        """Whether the last append failed. Only the first of consecutive failures is logged as an error."""

    def require_writable(self) -> None:
        """Raise `StorageError` if the log of actions cannot be opened for appending."""
        with translate_storage_errors("The audit log is required, so nothing was changed"):
            self._action_log.check_writable()

    def append(
        self,
        principal: Principal,
        action: str,
        outcome: "AuditOutcome",
        details: Mapping[str, object],
        changes: Sequence[FileChange] = (),
    ) -> None:
        """Add a record. A failure is logged and not raised, because the action has already taken effect."""
        record = {
            "version": 1,
            "id": os.urandom(8).hex(),
            "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "principal": principal.id,
            "principal_kind": principal.kind,
            "name": _get_system_user_name() if principal.kind == "local" else principal.name,
            "email": principal.email,
            "action": action,
            "outcome": outcome,
            "project": self.project,
            "details": _sanitize_details(details),
            "changes": [change._asdict() for change in changes],
        }
        log_file = self._denial_log if outcome == "denied" else self._action_log
        # Skip the fsync for a local (CLI or library) caller, to save time. Records of token changes, which have no
        # project, are always synced.
        needs_sync = principal.kind != "local" or self.project is None
        try:
            log_file.append(record, sync=needs_sync)
        except OSError as error:
            # For a local caller, log only at debug level, because that user may have no writable `state_directory`.
            should_log_error = principal.kind != "local" and not self._has_last_append_failed
            level = logging.ERROR if should_log_error else logging.DEBUG
            logger.log(level, "Cannot append to the audit log %s: %s", log_file.path, error.strerror)
            self._has_last_append_failed = True
        else:
            self._has_last_append_failed = False

    def iter_records(self) -> Iterator["AuditRecord"]:
        """Yield the records of every project, newest first."""
        record_iterators = [_parse_records(self._action_log), _parse_records(self._denial_log)]
        return heapq.merge(*record_iterators, key=attrgetter("time"), reverse=True)


def _parse_records(log_file: RotatedJsonLines) -> Iterator["AuditRecord"]:
    from directory.models.audit import AuditRecord  # Imported lazily, because appending does not need it.

    for line in log_file.iter_lines():
        try:
            yield AuditRecord.model_validate_json(line)
        except ValidationError:
            continue  # A crash truncated the line, or a later version wrote it.


def _sanitize_details(details: Mapping[str, object]) -> dict[str, str | int]:
    """Return the strings, integers and booleans in `details`. Strings are escaped and truncated."""
    sanitized_details: dict[str, str | int] = {}
    for key, value in details.items():
        if isinstance(value, str):
            sanitized_details[key] = escape_unprintable(value[:_MAX_DETAIL_LENGTH])
        elif isinstance(value, int):
            sanitized_details[key] = value
    return sanitized_details


def _get_system_user_name() -> str:
    try:
        return escape_unprintable(getpass.getuser())
    except (KeyError, OSError, ImportError):  # A container's user may have no entry in the password database.
        return "local"
