"""Adds denied requests (those that get a 401 or 403 response) to the audit log, at a limited rate."""

import asyncio
import time
from collections import Counter

from starlette.types import Scope

from directory.authorization import ANONYMOUS_CONTEXT, Principal
from directory.errors import DirectoryError, ForbiddenError, UnauthorizedError
from directory.server.config import ServerConfig
from directory.text.secret_scanner import redact_secrets

MAX_DENIALS_PER_WINDOW = 100
"""The limit for each principal (authenticated caller). All callers without a valid token share one limit."""
RATE_LIMIT_WINDOW_SECONDS = 60.0
_MAX_PATH_LENGTH = 1000


def is_denial(error: BaseException) -> bool:
    return isinstance(error, UnauthorizedError | ForbiddenError)


class DenialRecorder:
    """Records the denied requests of one server.

    Denials over `MAX_DENIALS_PER_WINDOW` are only counted. When the window ends, each principal's count is recorded as
    one audit entry with the action `suppress_denials`.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._audit_log = config.directory.workspace.audit_log
        self._window_end_time = 0.0
        self._counts_by_principal_id: Counter[str] = Counter()
        self._suppressed_counts: Counter[Principal] = Counter()
        self._summary_task: asyncio.Task[None] | None = None

    async def record_denial(self, scope: Scope, error: DirectoryError, action: str | None = None) -> None:
        """Record the request of the ASGI `scope` if `error` is a denial. `action` defaults to the operation's name."""
        if not is_denial(error) or not self._config.records_denials:
            return
        principal = scope.get("context", ANONYMOUS_CONTEXT).principal
        if time.monotonic() >= self._window_end_time:
            self._window_end_time = time.monotonic() + RATE_LIMIT_WINDOW_SECONDS
            self._counts_by_principal_id.clear()
        self._counts_by_principal_id[principal.id] += 1
        if self._counts_by_principal_id[principal.id] > MAX_DENIALS_PER_WINDOW:
            self._suppressed_counts[principal] += 1
            if self._summary_task is None:
                self._summary_task = asyncio.create_task(self._record_summary_after_window())
            return

        details = {
            "method": scope["method"],
            # Record only the path, because the query may contain the values of prompt variables.
            "path": redact_secrets(scope["path"][:_MAX_PATH_LENGTH]),
            "error": error.code,
            "scope": error.details.get("scope"),
            "reason": error.details.get("reason"),
            "address": scope["client"][0] if scope.get("client") else None,
        }
        action = action or scope.get("operation", "request")
        await asyncio.to_thread(self._audit_log.append, principal, action, "denied", details)

    async def close(self) -> None:
        """Record the denials that have only been counted so far."""
        if self._summary_task:
            self._summary_task.cancel()
        await self._record_summary()

    async def _record_summary_after_window(self) -> None:
        await asyncio.sleep(self._window_end_time - time.monotonic())
        self._summary_task = None
        await self._record_summary()

    async def _record_summary(self) -> None:
        suppressed_counts = self._suppressed_counts
        self._suppressed_counts = Counter()
        for principal, count in suppressed_counts.items():
            await asyncio.to_thread(self._audit_log.append, principal, "suppress_denials", "denied", {"count": count})
