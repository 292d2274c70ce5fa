"""Rollback, removal and pruning of releases, and the helpers that all writes to a label share.

A label is a name, such as `production`, for a set of released profiles. Its state is derived from its log of steps, and
each promotion, rollback or removal appends one step. A step is active until a rollback undoes it.
"""

import getpass
import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic_core import to_json

from directory.audit.pending import FileChange, add_audit_change, add_audit_details
from directory.authorization import get_context
from directory.backends.cached_file import format_timestamp
from directory.errors import ConflictError, DirectoryError, LimitError, NotFoundError, StaleRevisionError
from directory.filesystem.atomic_write import translate_storage_errors
from directory.models.releases import Release, ReleaseChange, ReleasePruneResponse, StepOperation, StepResponse
from directory.profile.template import validate_utf8
from directory.releases.label_names import find_optional_repository, validate_label
from directory.releases.label_state import LabelState
from directory.releases.label_view import LabelView
from directory.releases.maintenance import prune_objects
from directory.releases.steps import StepDocument
from directory.services import lookup
from directory.services.workspace import Workspace
from directory.text.formatting import format_name_list, quote_for_message
from directory.text.secret_scanner import redact_secrets

MAX_MESSAGE_LENGTH = 4000


def roll_back(
    workspace: Workspace, label: str, ids: Sequence[str], message: str, dry_run: bool, expected_plan_hash: str | None
) -> StepResponse:
    """Undo the last active step of `label`. With `ids`, undo the last active step on each of those ids."""
    validate_message(message)
    requested_ids = validate_ids(ids)
    get_label_view(workspace, label)
    with lock_releases(workspace, dry_run):
        label_view = get_label_view(workspace, label)
        changes = []
        for id in requested_ids or label_view.state.list_rollback_ids():
            change = label_view.state.plan_rollback(id)
            if change is None and id not in label_view.state.last_steps:
                raise _make_unreleased_error(label, id)
            if change is None:
                raise ConflictError(f'every step on "{id}" in {label} has been undone. Nothing was changed.')
            # Check that the earlier snapshot (the stored profile) loads. If it did not, every read of `id` would fail
            # after the rollback.
            if change.after:
                label_view.loader.load_profile(id, change.after.stable.snapshot)
            changes.append(change)
        if not changes:
            raise ConflictError(f"every step of {label} has been undone. Nothing was changed.")
        response = plan_step(label, changes, expected_plan_hash)
        removed_ids = [change.id for change in changes if change.after is None]
        if removed_ids:
            response.warnings.append(f"{label} has no earlier release of {format_name_list(removed_ids)}.")
        return response if dry_run else add_step(workspace, label_view.state, "rollback", response, message)


def remove_releases(workspace: Workspace, label: str, ids: Sequence[str], message: str) -> StepResponse:
    """Remove `ids` from `label`, or all ids if `ids` is empty. The label itself is not deleted."""
    validate_message(message)
    requested_ids = validate_ids(ids)
    get_label_view(workspace, label)
    with lock_releases(workspace):
        label_state = get_label_view(workspace, label).state
        changes = []
        for id in requested_ids or label_state.releases:
            if id not in label_state.releases:
                raise _make_unreleased_error(label, id)
            changes.append(ReleaseChange(id=id, before=label_state.releases[id], after=None))
        response = plan_step(label, changes, None)
        return add_step(workspace, label_state, "remove", response, message) if changes else response


def prune_releases(workspace: Workspace) -> ReleasePruneResponse:
    """Delete the snapshots and skill files that no label or rollback can reach."""
    with lock_releases(workspace):
        return prune_objects(workspace.releases)


@contextmanager
def lock_releases(workspace: Workspace, dry_run: bool = False) -> Iterator[None]:
    """Exclude the project's other writers, in this process and in others. A dry run takes no lock."""
    if dry_run:
        yield
        return
    workspace.store.check_available()  # Check first, because taking the lock would create a missing root directory.
    with (
        workspace.commit_writes(),
        workspace.store.exclude_writers(workspace.project),
        translate_storage_errors("The label has not moved"),
    ):
        yield


def get_label_view(workspace: Workspace, label: str) -> LabelView:
    """Return the view of `label` after validating all of its steps, or raise `NotFoundError`."""
    label_view = workspace.releases.load_view(validate_label(label))
    if label_view is None:
        workspace.store.check_available()
        labels = workspace.releases.list_labels()
        hint = f"the labels are {format_name_list(labels, 10)}." if labels else "`releases promote` creates one."
        raise NotFoundError(f"the label {quote_for_message(label)} does not exist.", hint=hint)
    return label_view


def validate_ids(ids: Sequence[str]) -> list[str]:
    """Return the normalized `ids`, sorted and without duplicates."""
    return sorted({lookup.validate_id(id) for id in ids})


def validate_message(message: str) -> None:
    """Raise an error if `message` cannot be encoded as UTF-8, or is longer than `MAX_MESSAGE_LENGTH`."""
    validate_utf8(message)
    if len(message) > MAX_MESSAGE_LENGTH:
        raise LimitError(f"`message` has {len(message):,} characters; the maximum is {MAX_MESSAGE_LENGTH:,}.")


def plan_step(label: str, changes: list[ReleaseChange], expected_plan_hash: str | None) -> StepResponse:
    """Return the response for `changes`. Raise `StaleRevisionError` if `expected_plan_hash` differs from their hash."""
    plan_hash = hashlib.sha256(to_json([label, changes])).hexdigest()[:16]
    if expected_plan_hash not in (None, plan_hash):
        raise StaleRevisionError(
            f"{label} or the profiles have changed since the dry run. Nothing was changed.",
            hint="review a new dry run, and pass its `plan` as `expect`.",
        )
    return StepResponse(label=label, step=None, changes=changes, plan=plan_hash)


def add_step(
    workspace: Workspace,
    label_state: LabelState | None,
    op: StepOperation,
    response: StepResponse,
    message: str,
    source_ref: str | None = None,
) -> StepResponse:
    """Append a step with `response.changes` to the label in `label_state`, and return `response` with the step's id."""
    document = StepDocument(
        version=1,
        label=response.label,
        op=op,
        created_at=format_timestamp(time.time()),
        author=_get_author(workspace),
        message=redact_secrets(message),
        source=source_ref,
        parents=label_state.head_ids if label_state else [],
        changes=response.changes,
    )
    step_id = workspace.releases.add_step(document).id
    add_audit_details(step=step_id, source=source_ref)
    for change in response.changes:
        digests = (_get_newest_digest(change.before), _get_newest_digest(change.after))
        add_audit_change(FileChange("releases", f"{change.id}@{response.label}", "project", *digests))
    return response.model_copy(update={"step": step_id})


def _get_newest_digest(release: Release | None) -> str | None:
    """Return the digest of `release.canary` (a partial rollout) if it is set, and otherwise of `release.stable`."""
    if release is None:
        return None
    return (release.canary or release.stable).digest


def _get_author(workspace: Workspace) -> str:
    """Return the caller's principal id or, for an in-process caller, git's `user.name` or the login name."""
    principal = get_context().principal
    if principal.kind != "local":
        return principal.id
    with suppress(DirectoryError):
        repository = find_optional_repository(workspace.project.root)
        output_lines = repository.try_run("config", "user.name") if repository else None
        if output_lines and output_lines[0]:
            return output_lines[0].encode(errors="replace").decode()
    with suppress(OSError, KeyError):
        return getpass.getuser().encode(errors="replace").decode()
    return principal.id


def _make_unreleased_error(label: str, id: str) -> NotFoundError:
    return NotFoundError(
        f'"{id}" is not in the label {label}. Nothing was changed.', hint="`releases list` shows its agents."
    )
