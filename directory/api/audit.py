"""The operation that reads the audit log."""

from __future__ import annotations

from directory import models
from directory.api.base import OperationGroup, operation


class AuditOperations(OperationGroup):
    @operation("GET /v1/audit", scope="audit")
    def list_audit_records(
        self, *, principal: str | None = None, limit: models.audit.AuditPageSize = 100, after: str | None = None
    ) -> models.audit.AuditListing:
        """List the project's writes, promotions, runs and denied requests, and token changes, newest first.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        from directory.services import audit

        return audit.list_audit_records(self.workspace, principal, limit, after)
