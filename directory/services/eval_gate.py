"""The check that `promote --require-evals` runs: the eval cases of a profile must pass before it is released."""

from collections.abc import Collection, Iterable

from directory.authorization import authorize, get_context
from directory.errors import ConflictError
from directory.evals.engine import Evaluation
from directory.evals.options import EvalOptions
from directory.harness.batch import RunBatch
from directory.models.evals import EvalProblem
from directory.services.eval_planner import plan_eval
from directory.services.workspace import Workspace
from directory.store.store import Store
from directory.text.formatting import format_name_list

_MAX_LISTED_CASES = 10


def require_passing_evals(
    workspace: Workspace, store: Store, ids: Collection[str], *, promotes_all: bool, harness: str | None
) -> list[str]:
    """Run the eval cases of the profiles `ids` in `store`, and raise `ConflictError` unless all pass.

    A profile with no case is rejected too. `promotes_all` means that the caller passed `--all`. If it is True and
    another profile has cases, a profile with no case causes only a warning, which is returned.
    """
    authorize(get_context(), "run")
    options = EvalOptions(agents=list(ids), harness=harness)
    plan = plan_eval(workspace, store, options)
    # `plan_eval` also selects the descendants of `ids`. Remove them, because they are not being promoted.
    plan.profiles = [profile for profile in plan.profiles if profile.id in ids]
    plan.problems = [problem for problem in plan.problems if problem.profile is None or problem.profile in ids]
    _reject_errors(plan.problems)
    untested_ids = sorted(set(ids) - {profile.id for profile in plan.profiles})
    if untested_ids and not (promotes_all and plan.profiles):
        raise _make_gate_error(f"there is no eval case for {format_name_list(untested_ids)}.", exit_code=2)

    with RunBatch(workspace.runner) as batch:
        evaluation = Evaluation(batch, plan, options)
        _reject_errors(plan.problems)  # `Evaluation` has added a problem for each profile that cannot run.
        report = evaluation.run_cases(None)
    if not report.passed:
        failed_cases = [f"{result.profile}/{result.case}" for result in report.results if result.status != "passed"]
        detail = f"the evals did not pass ({format_name_list(failed_cases, _MAX_LISTED_CASES)}). {report.summary}"
        raise _make_gate_error(detail, report.exit_code)
    return [f"there is no eval case for {format_name_list(untested_ids)}."] if untested_ids else []


def _reject_errors(problems: Iterable[EvalProblem]) -> None:
    """Raise `ConflictError` with the distinct messages of the errors among `problems`, if there are any."""
    messages = list(dict.fromkeys(problem.message for problem in problems if problem.severity == "error"))
    if messages:
        detail = f"nothing was promoted, because the evals cannot run: {format_name_list(messages)}"
        raise ConflictError(detail, details={"eval_exit_code": 2})


def _make_gate_error(detail: str, exit_code: int) -> ConflictError:
    return ConflictError(
        f"{detail} Nothing was promoted.",
        hint="run `directory eval` to see the report.",
        details={"eval_exit_code": exit_code},
    )
