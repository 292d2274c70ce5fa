"""Starting, reading and cancelling runs, and managing harnesses.

A run is one task that a harness (a configured program, such as an agent CLI) executes with a profile.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from directory.audit.pending import add_audit_details
from directory.authorization import get_context, get_named_principal_id
from directory.backends.resource_kinds import AGENTS
from directory.errors import InvalidFileError, LimitError, NotFoundError
from directory.models.base import Mode
from directory.models.runs import (
    Attachment,
    HarnessListing,
    HarnessRow,
    PruneResponse,
    Run,
    RunListing,
    RunPlan,
    RunProgress,
    RunTask,
)
from directory.profile.template import validate_utf8
from directory.services import lookup
from directory.services.proposal_refs import reject_approve_for_proposal
from directory.services.workspace import Workspace

if TYPE_CHECKING:
    from directory.harness.run_config import RunRequest
    from directory.harness.run_store import RunDirectory

MAX_TASK_BYTES = 16 * 2**20


class RunOptions(NamedTuple):
    """The optional parameters of `Directory.submit_run` and `Directory.plan_run`, in their order."""

    harness: str | None = None
    model: str | None = None
    mode: Mode | None = None
    variables: dict[str, str] | None = None
    attachments: Sequence[Attachment] = ()
    timeout: float | None = None
    max_cost_usd: float | None = None
    approve: bool = False
    project_context: bool = False
    interactive: bool = False
    """Set only by the CLI, because an interactive run needs a terminal."""


def _backfill_project(workspace: Workspace, run: Run) -> Run:
    """Return `run` with `project` set, if it was recorded without one and its profile's file is in this project."""
    if run.project is None and Path(run.profile.source.path).is_relative_to(workspace.project.get_directory(AGENTS)):
        return run.model_copy(update={"project": workspace.project_path})
    return run


def _is_visible(workspace: Workspace, run: Run) -> bool:
    """Return whether the current caller may see `run`.

    A named principal (a named token or an OIDC login) sees only the runs that named principals started in this project.
    The runs of the operator (the user who runs the server) are hidden, because they may use the operator's personal
    profiles.
    """
    if not get_context().principal.is_named:
        return True
    return run.principal is not None and run.project == workspace.project_path


def _find_visible_run(workspace: Workspace, id: str) -> "RunDirectory":
    """Return the directory of the run `id`. The id `last` selects the newest run that the caller may see."""
    run_store = workspace.runner.run_store
    if not get_context().principal.is_named:
        return run_store.find_run(id)
    if id == "last":
        newest_runs = run_store.list_runs(limit=1, matches=partial(_is_visible, workspace)).runs
        if newest_runs:
            return run_store.find_run(newest_runs[0].id)
    else:
        run_directory = run_store.find_run(id)
        if _is_visible(workspace, run_directory.read(include_result=False)):
            return run_directory
    raise NotFoundError(f"run {id!r} does not exist.", hint="list the runs with `directory runs`.")


def _build_run_request(workspace: Workspace, profile_id: str, task: str, options: RunOptions) -> "RunRequest":
    from directory.harness.run_config import RunRequest

    task_size_bytes = len(lookup.encode_utf8(task))
    if task_size_bytes > MAX_TASK_BYTES:
        raise LimitError(
            f"`task` is {task_size_bytes:,} bytes, over the limit of {MAX_TASK_BYTES >> 20} MiB.",
            hint="pass large input as an attachment.",
        )
    validate_utf8(options.model or "")
    # Resolve the profile once, so that the recorded profile is the one that produced the system prompt.
    store, id = lookup.resolve_store_and_id(workspace, profile_id, None)
    if options.approve:
        reject_approve_for_proposal(workspace, lookup.split_ref(profile_id, None)[1], store)
    cached_profile, resolved = lookup.get_resolved_profile(store, id)
    system_prompt = lookup.render_system_prompt(store, resolved, options.mode, options.variables)
    return RunRequest(
        profile=lookup.build_full_profile(store, cached_profile.entry, resolved),
        system_prompt=str(system_prompt),
        task=task,
        skills=lookup.resolve_skills(store, resolved, include_user=not get_context().principal.is_named),
        harness=options.harness,
        model=options.model,
        attachments=options.attachments,
        timeout=options.timeout,
        max_cost_usd=options.max_cost_usd,
        approve=options.approve,
        project_context=options.project_context,
        interactive=options.interactive,
        project=workspace.project_path,
        principal=get_named_principal_id(),
        is_operator_task=not get_context().principal.is_named,
    )


def plan_run(workspace: Workspace, profile_id: str, task: str, options: RunOptions) -> RunPlan:
    return workspace.runner.plan_run(_build_run_request(workspace, profile_id, task, options))


def submit_run(workspace: Workspace, profile_id: str, task: str, options: RunOptions) -> Run:
    run = workspace.runner.submit_run(_build_run_request(workspace, profile_id, task, options))
    add_audit_details(id=run.id, harness=run.harness.id, digest=run.profile.digest)
    return run


def list_runs(
    workspace: Workspace,
    profile_id: str | None,
    state: str | None,
    project: str | None,
    limit: int,
    after_id: str | None,
) -> RunListing:
    """Return up to `limit` runs that match the filters, newest first, starting after the run `after_id`."""
    matching_states = ("queued", "running") if state == "active" else (state,)

    def matches_filters(run: Run) -> bool:
        if not _is_visible(workspace, run):
            return False
        if profile_id and run.profile.id != profile_id.lower():
            return False
        if state and run.state not in matching_states:
            return False
        return not project or _backfill_project(workspace, run).project == project

    listing = workspace.runner.run_store.list_runs(limit=limit, matches=matches_filters, after=after_id)
    return listing.model_copy(update={"runs": [_backfill_project(workspace, run) for run in listing.runs]})


def get_run_task(workspace: Workspace, id: str) -> RunTask:
    path = _find_visible_run(workspace, id).task_file
    try:
        return RunTask(task=path.read_bytes().decode(errors="replace"))
    except OSError as error:
        raise InvalidFileError(f"cannot read {path}: {error.strerror}.", hint="delete the run.") from None


def get_run(workspace: Workspace, id: str, wait_seconds: float) -> Run:
    return _backfill_project(workspace, _find_visible_run(workspace, id).wait(wait_seconds))


def follow_run(workspace: Workspace, id: str, cursor: int, wait_seconds: float) -> RunProgress:
    progress = _find_visible_run(workspace, id).follow(cursor, wait_seconds)
    return progress.model_copy(update={"run": _backfill_project(workspace, progress.run)})


def cancel_run(workspace: Workspace, id: str) -> Run:
    return workspace.runner.cancel_run(_find_visible_run(workspace, id).id)


def prune_runs(workspace: Workspace, older_than_days: float, retained_count: int) -> PruneResponse:
    run_store = workspace.runner.run_store
    ids = None
    if get_context().principal.is_named:
        ids = {run.id for run in run_store.list_runs(limit=sys.maxsize, matches=partial(_is_visible, workspace)).runs}
    return PruneResponse(removed=run_store.prune(older_than_days=older_than_days, keep=retained_count, ids=ids))


def list_harnesses(workspace: Workspace) -> HarnessListing:
    return workspace.runner.list_harnesses()


def rescan_harnesses(workspace: Workspace) -> HarnessListing:
    return workspace.runner.rescan_harnesses()


def suspend_harness(workspace: Workspace, name: str, reason: str, duration_seconds: float | None) -> HarnessRow:
    validate_utf8(reason)
    return workspace.runner.suspend_harness(name, reason, duration_seconds)


def resume_harness(workspace: Workspace, name: str) -> HarnessRow:
    return workspace.runner.resume_harness(name)
