"""Recording one call of an API operation in the audit log."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from directory.audit.log import AuditLog
from directory.audit.pending import PendingAuditRecord, current_audit_record
from directory.authorization import Principal
from directory.errors import DirectoryError

# Only identifiers are recorded. Any other argument or field may contain prompt text or a secret.
_AUDITED_REQUEST_FIELDS = (
    "id",
    "name",
    "to",
    "kind",
    "agent",
    "harness",
    "model",
    "label",
    "percent",
    "ref",
    "approve",
)


@contextmanager
def record_call(
    audit_log: AuditLog, principal: Principal, action: str, arguments: Mapping[str, object]
) -> Iterator[None]:
    """Append one record to `audit_log` for the operation `action`, which `principal` runs in the `with` block.

    `principal` is the calling person or program. A dry run is not recorded. A call that raises is recorded only if it
    changed a file.
    """
    if arguments.get("dry_run"):
        yield
        return
    if principal.is_named:
        audit_log.require_writable()
    record = PendingAuditRecord()
    record.details = {
        field_name: arguments[field_name] for field_name in _AUDITED_REQUEST_FIELDS if arguments.get(field_name)
    }
    agent_ids = arguments.get("agents")
    if agent_ids and isinstance(agent_ids, list | tuple):
        record.details["agent"] = " ".join(map(str, agent_ids))
    reset_token = current_audit_record.set(record)
    try:
        yield
    except BaseException as error:
        if record.changes:
            record.details["error"] = error.code if isinstance(error, DirectoryError) else type(error).__name__
            audit_log.append(principal, action, "failed", record.details, record.changes)
        raise
    else:
        audit_log.append(principal, action, "ok", record.details, record.changes)
    finally:
        current_audit_record.reset(reset_token)
