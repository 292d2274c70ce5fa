"""Records of the audit log.

A `layer` is the kind of root directory that a file is in, such as `project` or `user` (personal profiles).
"""

from typing import Annotated, Literal

from pydantic import Field

from directory.models.base import WireModel

AuditOutcome = Literal["ok", "failed", "denied"]
AuditPageSize = Annotated[int, Field(ge=1, le=10_000)]


class AuditChange(WireModel):
    """A file that was written or deleted.

    `before` and `after` are its revisions (content hashes), or null if the file did not exist.
    """

    kind: str
    id: str
    layer: str
    before: str | None
    after: str | None


class AuditRecord(WireModel):
    """One write, promotion, run, token change or denied request. It contains no prompt text and no secret.

    `principal` is the caller's id, and `name` is the caller's display name.
    """

    version: Literal[1]
    id: str
    time: str
    principal: str
    principal_kind: str
    name: str
    email: str | None
    action: str
    outcome: AuditOutcome
    project: str | None
    details: dict[str, str | int | bool]
    changes: list[AuditChange]


class AuditListing(WireModel):
    """Audit records, newest first. Pass `next` as `after` to get the next page."""

    records: list[AuditRecord]
    next: str | None = None
