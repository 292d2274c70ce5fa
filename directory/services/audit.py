"""Reading the audit log, which all projects of one user share.

A named principal (a caller with a named token or an OIDC login) may not see the user layer, which contains the personal
profiles of the operator (the user who runs the server). Records that may refer to that layer are therefore hidden from
a named principal.
"""

from collections.abc import Iterator
from itertools import islice

from directory.authorization import get_context
from directory.backends.resource_kinds import AGENTS
from directory.errors import NotFoundError, UnavailableError
from directory.models.audit import AuditListing, AuditRecord
from directory.services.workspace import Workspace
from directory.text.formatting import quote_for_message


def list_audit_records(
    workspace: Workspace, principal_id: str | None, limit: int, after_id: str | None
) -> AuditListing:
    """Return up to `limit` records, optionally only those of `principal_id`, that precede the record `after_id`."""
    records = _iter_visible_records(workspace)
    try:
        if after_id and not any(record.id == after_id for record in records):
            raise NotFoundError(f"audit record {quote_for_message(after_id)} does not exist.", hint="omit `after`.")
        matching_records = (record for record in records if not principal_id or record.principal == principal_id)
        page = list(islice(matching_records, limit + 1))
    except OSError as error:
        raise UnavailableError(f"cannot read the audit log: {error.strerror}.") from None
    next_id = page[limit - 1].id if len(page) > limit else None
    return AuditListing(records=page[:limit], next=next_id)


def _iter_visible_records(workspace: Workspace) -> Iterator[AuditRecord]:
    """Yield the records of this project and those without a project, such as changes to tokens.

    A local caller outside any project gets the records of all projects.
    """
    caller = get_context().principal
    audit_log = workspace.audit_log
    is_outside_project = workspace.project.root.is_dir() and not workspace.project.get_directory(AGENTS).is_dir()
    includes_all_projects = caller.kind == "local" and is_outside_project
    for record in audit_log.iter_records():
        if not includes_all_projects and record.project not in (None, audit_log.project):
            continue
        if not caller.is_named or record.principal_kind in ("token", "oidc"):
            yield record
        elif not _may_refer_to_user_layer(record):
            # Omit `agent`, because a run by the operator may have used a profile of the user layer.
            details = {key: value for key, value in record.details.items() if key != "agent"}
            yield record.model_copy(update={"details": details})


def _may_refer_to_user_layer(record: AuditRecord) -> bool:
    if record.changes:
        return any(change.layer == "user" for change in record.changes)
    return "revision" in record.details  # A write that changed nothing does not record its layer.
