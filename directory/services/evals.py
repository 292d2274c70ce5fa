"""Running evals (tests of profiles): synchronously for the CLI and for Python, or in the background for the API."""

from typing import Any

from directory.errors import InvalidInputError
from directory.evals.engine import Evaluation, ProgressCallback
from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan
from directory.evals.report import EvalReport
from directory.harness.batch import RunBatch
from directory.models.evals import EvalProgress
from directory.models.validation import validate_model
from directory.profile.id_validation import split_ref
from directory.services.eval_planner import plan_eval
from directory.services.workspace import Workspace


def build_options(**values: Any) -> EvalOptions:
    """Validate `values` as `EvalOptions`. A string in `agents`, `cases` or `models` is treated as a one-item list."""
    for key in ("agents", "cases", "models"):
        if isinstance(values.get(key), str):
            values[key] = [values[key]]
    return validate_model(EvalOptions, values)


def evaluate_profiles(
    workspace: Workspace,
    options: EvalOptions,
    *,
    ref: str | None = None,
    include_user_layer: bool = True,
    on_result: ProgressCallback | None = None,
) -> EvalReport:
    """Evaluate the working tree or the git `ref`, and return the report."""
    plan = _plan_eval(workspace, options, ref, include_user_layer)
    with RunBatch(workspace.runner) as batch:
        return Evaluation(batch, plan, options).run_cases(on_result)


def submit_eval(workspace: Workspace, options: EvalOptions) -> EvalProgress:
    """Start an eval in the background, and return its initial progress."""
    plan = _plan_eval(workspace, options, None, include_user_layer=True)
    return workspace.eval_jobs.start_job(workspace.runner, plan, options)


def _plan_eval(workspace: Workspace, options: EvalOptions, ref: str | None, include_user_layer: bool) -> EvalPlan:
    ids_and_refs = [split_ref(agent, ref) for agent in options.agents]
    refs = {agent_ref for _, agent_ref in ids_and_refs} or {ref}
    if len(refs) > 1:
        raise InvalidInputError("the ids of one eval must all have the same @ref, or none.")
    ref = refs.pop()
    options = options.model_copy(update={"agents": [id for id, _ in ids_and_refs]})
    store = workspace.get_store(ref)
    if options.approve:
        from directory.services.proposal_refs import (
            reject_approve_for_proposal,  # Deferred, because it imports the `git` package.
        )

        reject_approve_for_proposal(workspace, ref, store)
        reject_approve_for_proposal(workspace, options.against, workspace.get_store(options.against))
    # The ref `options.against` has no user layer (the caller's personal profiles). Omit that layer from the working
    # tree too, so that every user gets the same comparison.
    if ref is None and (options.against is not None or not include_user_layer):
        store = workspace.shared_store
    return plan_eval(workspace, store, options)
