"""Executing an eval's plan on a pool of threads."""

import posixpath
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from directory.errors import RunRejectedError
from directory.evals.budget import CostBudget
from directory.evals.calls import CallExecutor
from directory.evals.case_runner import CaseRunner, PreparedProfile, apply_options
from directory.evals.catalog import ResolvedCase
from directory.evals.judge import build_judge_request
from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan, PlannedProfile
from directory.evals.report import EvalReport, build_report
from directory.evals.sampling import JudgeSettings
from directory.harness.batch import BatchCanceledError, RunBatch
from directory.harness.run_config import RunConfig, RunRequest
from directory.harness.run_failure import RunFailure
from directory.models.evals import CaseResult, EvalProblem
from directory.text.formatting import quote_for_message

ProgressCallback = Callable[[CaseResult, int], None]
"""Called with each result and the total number of results, on a worker thread, one call at a time."""

RUN_REJECTED = "run-rejected"
_MAX_DEFAULT_JOBS = 16


class Evaluation:
    """One execution of `plan`.

    The constructor validates each profile for its harness (the agent CLI or endpoint that runs it), and makes no model
    call.
    """

    def __init__(self, batch: RunBatch, plan: EvalPlan, options: EvalOptions) -> None:
        self._batch = batch
        self._plan = plan
        self._options = options
        self._max_concurrency = 1
        self._validated_judges: set[JudgeSettings] = set()
        self._profile_cases: list[tuple[PreparedProfile, list[ResolvedCase]]] = []
        for planned_profile in plan.profiles:
            for model in dict.fromkeys(options.models) or [None]:
                try:
                    self._profile_cases.append((self._prepare_profile(planned_profile, model), planned_profile.cases))
                except (RunRejectedError, RunFailure) as error:
                    problem = EvalProblem(
                        rule=RUN_REJECTED, severity="error", message=error.message, profile=planned_profile.id
                    )
                    plan.problems.append(problem)
        self.case_count = sum(len(cases) for _, cases in self._profile_cases)

    def run_cases(self, on_result: ProgressCallback | None = None) -> EvalReport:
        """Run every eval case and return the report. Raise `BatchCanceledError` if the batch is canceled first."""
        options = self._options
        worker_count = options.jobs or min(self._max_concurrency, _MAX_DEFAULT_JOBS)
        executor = CallExecutor(self._batch, options)
        if options.max_cost_usd is not None:
            executor.budget = CostBudget(options.max_cost_usd, worker_count)
        runners = enumerate(self._iter_runners(executor))
        results: dict[int, CaseResult] = {}
        lock = threading.Lock()

        def run_worker() -> None:
            try:
                while not self._batch.canceled.is_set():
                    with lock:
                        index, runner = next(runners, (0, None))
                    if runner is None:
                        return
                    result = runner.run_case()
                    with lock:
                        results[index] = result
                        if on_result:
                            on_result(result, self.case_count)
            except BatchCanceledError:
                return
            except BaseException:
                self._batch.canceled.set()
                raise
            finally:
                executor.needs_workers.set()

        with ThreadPoolExecutor(worker_count) as pool:
            try:
                # Start one worker, and add the others at the first cache miss: one thread reads the cache fastest.
                workers = [pool.submit(run_worker)]
                executor.needs_workers.wait()
                workers += [pool.submit(run_worker) for _ in range(1, min(worker_count, self.case_count))]
                for worker in workers:
                    worker.result()
            except BaseException:
                # Cancel the runs in flight, for example after Ctrl-C, because closing the pool waits for them.
                self._batch.canceled.set()
                raise
        executor.prune_cache()
        if len(results) < self.case_count:
            raise BatchCanceledError
        return build_report(self._plan, options, [results[index] for index in sorted(results)], executor.totals)

    def _iter_runners(self, executor: CallExecutor) -> Iterator[CaseRunner]:
        for profile, cases in self._profile_cases:
            for case in cases:
                yield CaseRunner(executor, self._plan, self._options, profile, case, self.case_count)

    def _prepare_profile(self, planned_profile: PlannedProfile, model: str | None) -> PreparedProfile:
        """Check that `planned_profile` can run with `model`. Raise `RunRejectedError` or `RunFailure` if not."""
        run_config = self._configure_run(apply_options(planned_profile.after, self._options, model))
        harness = run_config.harness
        self._validate_cases(planned_profile.cases, run_config)
        self._max_concurrency = max(self._max_concurrency, self._batch.get_concurrency(harness))
        self._plan.notices += run_config.notices
        if not self._batch.has_file_access(harness) and any(
            resolved_case.case.files for resolved_case in planned_profile.cases
        ):
            self._plan.notices.append(f"{harness.name}: has no working directory, so it cannot read a case's `files`")

        before_version = planned_profile.before
        if before_version:
            try:
                self._validate_cases(
                    planned_profile.cases, self._configure_run(apply_options(before_version, self._options, model))
                )
            except (RunRejectedError, RunFailure) as error:
                self._plan.notices.append(f'the earlier version of "{planned_profile.id}" cannot run: {error.message}')
                before_version = None

        judge = JudgeSettings(harness.name, run_config.model)
        if self._options.judge:
            judge = JudgeSettings(self._options.judge, None)
        has_rubric = any(
            "rubric" in assertion for resolved_case in planned_profile.cases for assertion in resolved_case.case.expect
        )
        if has_rubric and judge not in self._validated_judges:
            # Configure an empty request only to validate the judge's harness and model.
            self._configure_run(build_judge_request("", "", "", judge.harness, judge.model))
            self._validated_judges.add(judge)
        return PreparedProfile(
            planned_profile.id, planned_profile.after, before_version, model, harness.name, run_config.model, judge
        )

    def _validate_cases(self, cases: list[ResolvedCase], run_config: RunConfig) -> None:
        if self._batch.has_file_access(run_config.harness):
            _reject_executable_case_files(cases, run_config)

    def _configure_run(self, request: RunRequest) -> RunConfig:
        return self._batch.configure_run(request._replace(max_cost_usd=self._options.max_cost_usd))


def _reject_executable_case_files(cases: list[ResolvedCase], run_config: RunConfig) -> None:
    """Raise `RunRejectedError` if the harness's command could execute a case's file, as in `[python, agent.py]`."""
    argv = run_config.definition.argv
    argv_paths = {posixpath.normpath(argument.replace("{work_dir}", ".")) for argument in argv}
    # `python -m` puts the working directory first on `sys.path`, so a case's .py file can shadow any module.
    runs_python_module = "-m" in argv and "python" in argv[0]
    for resolved_case in cases:
        for path in resolved_case.case.files:
            if posixpath.normpath(path) in argv_paths or (runs_python_module and path.endswith(".py")):
                raise RunRejectedError(
                    f"the command of {run_config.harness.name} could execute {quote_for_message(path)}, a file of the "
                    f"case {quote_for_message(resolved_case.case.id)}.",
                    hint="name the harness's script by an absolute path, or with {here}.",
                )
