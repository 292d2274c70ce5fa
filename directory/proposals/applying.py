"""Applying a proposal, a change that awaits review on a git branch, to the working tree.

A file that has changed since the proposal was made is merged, and never overwritten.
"""

from collections.abc import Sequence
from typing import NamedTuple

from directory.audit.pending import add_audit_details
from directory.authorization import get_context
from directory.backends.resource_kinds import AGENTS
from directory.errors import ConflictError, DirectoryError, InheritanceError, StaleRevisionError
from directory.models.proposals import ProposalFile, ProposalWriteResponse
from directory.proposals.identity import get_principal_id
from directory.proposals.lifecycle import check_commit
from directory.proposals.records import FileTexts, ProposalRecord, ProposalStore
from directory.proposals.targets import KINDS_BY_NAME, find_target_file, get_project_store, plan_change
from directory.proposals.text_merge import merge_file
from directory.services import serializers
from directory.services.documents import format_inheritance_errors
from directory.services.workspace import Workspace
from directory.store.write_plan import ConcurrentModificationError, WritePlan


class ApplyPlan(NamedTuple):
    """The writes that apply a proposal. They may be executed only if `conflicts`, a list of messages, is empty."""

    writes: list[WritePlan]
    conflicts: list[str]


class _MergeConflictError(Exception):
    """A file cannot be merged. The message completes a sentence that starts with the file's path."""


def plan_proposal_writes(workspace: Workspace, record: ProposalRecord, texts: Sequence[FileTexts]) -> ApplyPlan:
    """Return the writes that would apply `record` to the working tree. `texts` has one item for each of its files."""
    if any(file.kind is None for file in record.files):
        return ApplyPlan([], ["it changes a release or another file that only a merge on the forge can change"])
    plan = ApplyPlan([], [])
    for file, file_texts in zip(record.files, texts, strict=True):
        try:
            write = _plan_file_write(workspace, file, file_texts)
        except _MergeConflictError as conflict:
            plan.conflicts.append(f"{file.path} {conflict}")
        except DirectoryError as error:
            if error.is_outage:
                raise
            cause = error.detail.removesuffix(" Nothing was changed.").rstrip(".")
            plan.conflicts.append(f"{file.path} cannot be written: {cause}")
        else:
            if write:
                plan.writes.append(write)
    # Create files first and delete files last, so that an interrupted rename leaves no dangling `extends`.
    plan.writes.sort(key=lambda write: ("create", "update", "delete").index(write.op))
    return plan


def _plan_file_write(workspace: Workspace, file: ProposalFile, file_texts: FileTexts) -> WritePlan | None:
    """Return the write that applies `file_texts` to `file`, or None if the file already has that change."""
    assert file.kind and file.id
    target = find_target_file(workspace, KINDS_BY_NAME[file.kind], file.id)
    new_data = None if file_texts.content is None else file_texts.content.encode()
    if target.data == new_data:
        return None
    is_new_shadow = file_texts.base is None and target.entry and not target.entry.file.layer.writable
    if target.revision != file.revision and not (is_new_shadow and new_data is not None):
        if target.data is None:
            raise _MergeConflictError("has been deleted or renamed since the proposal was made")
        if file_texts.base is None:
            raise _MergeConflictError("has been created with different content since the proposal was made")
        if new_data is None:
            raise _MergeConflictError("has been changed since its deletion was proposed")
        new_data = merge_file(file.path, file_texts.base.encode(), new_data, target.data)
        if new_data is None:
            raise _MergeConflictError("has been changed in the same lines since the proposal was made")
    return None if new_data == target.data else plan_change(workspace, target, new_data)


def apply_proposal(workspace: Workspace, id: str, expected_commit: str | None) -> ProposalWriteResponse:
    """Write the changes of the proposal `id`, unless it has moved from `expected_commit`. Raise on a conflict."""
    proposal_store = ProposalStore(workspace)
    proposal_store.get_open_record(id)
    project_store = get_project_store(workspace)
    project_store.check_available()
    project_store.start_change_tracking()
    with project_store.exclude_writers(workspace.project), proposal_store.lock():
        check_commit(proposal_store.get_open_record(id), expected_commit)
        record, texts = proposal_store.read_with_texts(id)
        plan = plan_proposal_writes(workspace, record, texts)
        if plan.conflicts:
            _record_and_raise_conflicts(proposal_store, record, plan.conflicts)
        add_audit_details(proposed_by=record.author.id)
        if workspace.forge:
            workspace.forge.attribute_write_to_proposal(record)
        affected_ids, inheritance_errors = _execute_writes(workspace, plan.writes)
        record = proposal_store.close_proposal(record, "applied", get_principal_id(get_context().principal))
    warnings = [
        warning for write in plan.writes if write.content for warning in serializers.build_warnings(write.content)
    ]
    return ProposalWriteResponse(
        **record.get_public_fields(), warnings=warnings, affected=affected_ids, inheritance_errors=inheritance_errors
    )


def _record_and_raise_conflicts(proposal_store: ProposalStore, record: ProposalRecord, conflicts: list[str]) -> None:
    """Raise an error that lists `conflicts`.

    If the proposal's author can resolve the conflicts, also store them in `record.sent_back`.
    """
    reason = "; ".join(conflicts)
    if any(file.kind is None for file in record.files):
        raise ConflictError(f'the proposal "{record.id}" cannot be applied: {reason}.', hint="merge it on the forge.")
    proposal_store.update_record(record, sent_back=reason)
    raise StaleRevisionError(
        f'the proposal "{record.id}" was sent back: {reason}. Nothing was changed.',
        hint=f"{record.author.id} can update it from the current files.",
        details={"conflicts": conflicts},
    )


def _execute_writes(workspace: Workspace, writes: list[WritePlan]) -> tuple[list[str], dict[str, str]]:
    """Execute `writes`. Return the ids of the changed profiles, and the error of each broken one by id."""
    errors_by_id: dict[str, str | None] = {}
    project_store = get_project_store(workspace)
    with project_store.read_cached():  # Block this server's readers, so that none sees a partly applied proposal.
        for write in writes:
            try:
                write_result = project_store.write(write)
            except ConcurrentModificationError:
                raise StaleRevisionError(
                    f'another program changed "{write.id}" while the proposal was being applied.',
                    hint="apply it again, which skips the files that were already written.",
                ) from None
            # Overwrite earlier errors, because this write may repair an inheritance chain that an earlier write broke.
            errors_by_id |= dict.fromkeys(write_result.affected) | format_inheritance_errors(write_result)
            if write.kind is AGENTS:
                error = write_result.resolved.error if write_result.resolved else None
                errors_by_id[write.id] = InheritanceError(error.message, hint=error.hint).message if error else None
    return sorted(errors_by_id), {id: message for id, message in sorted(errors_by_id.items()) if message}
