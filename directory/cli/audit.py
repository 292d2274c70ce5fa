"""`directory audit`, which prints the audit log. A principal is the person or program that made a request."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from directory.cli.options import add_paging_options, json_option, pass_directory
from directory.cli.output import print_json, print_next_page_hint
from directory.cli.tables import print_table

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.audit import AuditRecord

_MAX_LISTED_CHANGES = 3
_REVISION_LENGTH = 16
"""The length of a file's revision (a content hash).

The longer hash of a release (a stored, resolved profile) is truncated to the same length.
"""


@click.command("audit")
@click.option("--principal", metavar="ID", help="Show only the records of this token name or email address.")
@add_paging_options(default_limit=1000, max_limit=10_000)
@json_option
@pass_directory
def show_audit_log(directory: Directory, principal: str | None, limit: int, after: str | None, as_json: bool) -> None:
    """List the writes, promotions, runs, token changes and denied requests, newest first."""
    listing = directory.list_audit_records(principal=principal, limit=limit, after=after)
    if as_json:
        print_json(listing)
    else:
        print_table(["TIME", "PRINCIPAL", "ACTION", "OUTCOME", "DETAILS"], map(_format_row, listing.records))
        print_next_page_hint(listing.next)


def _format_row(record: AuditRecord) -> list[str]:
    descriptions = []
    for change in record.changes[:_MAX_LISTED_CHANGES]:
        old_revision = (change.before or "none")[:_REVISION_LENGTH]
        new_revision = (change.after or "none")[:_REVISION_LENGTH]
        descriptions.append(f"{change.kind}/{change.id} {old_revision} → {new_revision}")
    if len(record.changes) > _MAX_LISTED_CHANGES:
        descriptions.append(f"and {len(record.changes) - _MAX_LISTED_CHANGES} more")
    if record.outcome != "ok" or not record.changes:
        descriptions += [f"{key}={value}" for key, value in record.details.items()]
    timestamp = record.time.partition(".")[0] + "Z"
    return [timestamp, record.principal, record.action, record.outcome, ", ".join(descriptions)]
