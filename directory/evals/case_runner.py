"""Running one eval case on one profile: its samples, the statistical test for a regression, and bisection.

A sample is one run of the case. In a comparison, samples are drawn both before and after a change to the profile.
Bisection reverts changed files to find those that cause a regression.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.evals.calls import CallExecutor
from directory.evals.catalog import ResolvedCase
from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan, FileChanges, ProfileVersion
from directory.evals.result_cache import compute_cache_key
from directory.evals.sampling import JudgeSettings, SampleSeries, UnusableSampleError
from directory.evals.sequential_test import PairSampler, compare_samples, run_sequential_test
from directory.harness.run_config import RunRequest
from directory.harness.run_failure import RunFailure
from directory.models.evals import CaseResult, CaseStatus


class PreparedProfile(NamedTuple):
    """A profile, with one of the requested models, that is validated for its harness (an agent CLI or endpoint)."""

    id: str
    after: ProfileVersion
    before: ProfileVersion | None
    requested_model: str | None
    harness: str
    model: str | None
    """The model with which the harness runs the `after` version."""
    judge: JudgeSettings


def apply_options(version: ProfileVersion, options: EvalOptions, model: str | None) -> RunRequest:
    """Return the run request of `version` with `options.harness`, `options.approve` and `model`."""
    return version.request._replace(harness=options.harness, model=model, approve=options.approve)


@lru_cache(maxsize=8)
def _render_prompt(version: ProfileVersion, variables: tuple[tuple[str, str], ...]) -> tuple[str, str]:
    """Return the system prompt of `version` and its hash.

    The result is cached, because eval cases often have the same `variables`.
    """
    system_prompt = str(version.template.render_system_prompt(dict(variables)))
    return system_prompt, compute_cache_key(system_prompt)


class CaseRunner:
    """Produces the result of `case` for `profile`. `case_count` is the number of such runners in the eval."""

    def __init__(
        self,
        executor: CallExecutor,
        plan: EvalPlan,
        options: EvalOptions,
        profile: PreparedProfile,
        case: ResolvedCase,
        case_count: int,
    ) -> None:
        self._executor = executor
        self._plan = plan
        self._options = options
        self._profile = profile
        self._case = case
        self._case_count = case_count
        self._series_by_cache_key: dict[str, SampleSeries] = {}
        self._e_value: float | None = None
        """The evidence for a regression from `run_sequential_test`, or None if that test was not needed."""

    def run_case(self) -> CaseResult:
        profile = self._profile
        result = CaseResult(
            profile=profile.id,
            case=self._case.case.id,
            defined_by=self._case.profile,
            path=self._case.path,
            line=self._case.line,
            harness=profile.harness,
            model=profile.model,
            status="error",
        )
        try:
            after_series = self._get_series(profile.after)
        except DirectoryError as error:  # The case's variables make the prompt empty or too large.
            return result.model_copy(update={"note": error.message})
        before_series = None
        with suppress(DirectoryError):  # The earlier version may require a variable that the case lacks.
            before_series = self._get_series(profile.before) if profile.before else None
        try:
            status = self._decide_status(before_series, after_series)
        except UnusableSampleError as error:
            status = "pending" if error.is_pending else "error"

        field_updates: dict[str, object] = {"status": status, "evidence": self._e_value}
        field_updates["after"] = after_series.summarize("failed")
        if before_series:
            field_updates["before"] = before_series.summarize(
                "passed" if status in ("regressed", "flaky") else "failed"
            )
        elif self._plan.is_comparison and status == "failed":
            field_updates["note"] = "the profile has no earlier version that runs, so its cases must pass"
        if status == "regressed" and before_series and self._options.bisect and self._plan.file_changes:
            field_updates["causes"], field_updates["note"] = self._bisect_changes(
                self._plan.file_changes, before_series, after_series
            )
        return result.model_copy(update=field_updates)

    def _get_series(self, version: ProfileVersion) -> SampleSeries:
        """Return the sample series of `version`. Versions whose calls have the same cache key share one series."""
        case = self._case.case
        # An earlier version may not declare a variable that the change adds.
        declared_names = {*version.template.defaults, *version.template.required_variables}
        variables = {name: value for name, value in case.variables.items() if name in declared_names}
        request = apply_options(version, self._options, self._profile.requested_model)
        system_prompt, prompt_hash = _render_prompt(version, tuple(variables.items()))
        request = request._replace(task=case.task, system_prompt=system_prompt)
        call = self._executor.build_call(
            "model_calls", request, case.files, prompt_hash, version.digest, request.profile.chain, case.id
        )
        if call.cache_key not in self._series_by_cache_key:
            keeps_record = version is self._profile.after
            series = SampleSeries(self._executor, call, case, self._profile.judge, keeps_record=keeps_record)
            self._series_by_cache_key[call.cache_key] = series
        return self._series_by_cache_key[call.cache_key]

    def _decide_status(self, before_series: SampleSeries | None, after_series: SampleSeries) -> CaseStatus:
        repeat_count = self._options.repeat
        # A dry run requests every sample, so that its call count does not stop at the first cache miss.
        if self._options.dry_run:
            for series in self._series_by_cache_key.values():
                for index in range(repeat_count):
                    series.draw_sample(index)
        if not self._plan.is_comparison:
            passed_count = sum(after_series.is_sample_passing(index) for index in range(repeat_count))
            return "passed" if passed_count == repeat_count else "failed"
        status, self._e_value = compare_samples(
            _pair_series(before_series, after_series), self._case_count, repeat_count
        )
        return "failed" if status == "regressed" and before_series is None else status

    def _bisect_changes(
        self, changes: FileChanges, before_series: SampleSeries, after_series: SampleSeries
    ) -> tuple[list[str], str | None]:
        """Return the files that cause the regression, and a note that explains the result of the bisection."""
        changed_paths = changes.list_changed_files(self._profile.id)
        if len(changed_paths) == 1:
            return changed_paths, None

        def find_causing_paths(select_reverted: Callable[[str], frozenset[str]], *, expects_fix: bool) -> list[str]:
            """Run a variant of the profile for each path, with the files `select_reverted(path)` reverted.

            Return the paths whose variant fixes the regression or, without `expects_fix`, still has the regression.
            """
            found_paths = []
            for path in changed_paths:
                version = changes.revert_files(self._profile.id, select_reverted(path))
                if version is None:
                    continue
                variant_series = self._get_series(version)
                passing_series, failing_series = (
                    (variant_series, after_series) if expects_fix else (before_series, variant_series)
                )
                if (
                    passing_series is not failing_series
                    and run_sequential_test(
                        _pair_series(passing_series, failing_series), len(changed_paths)
                    ).is_regression
                ):
                    found_paths.append(path)
            return found_paths

        try:
            causing_paths = find_causing_paths(lambda path: frozenset({path}), expects_fix=True)
            if causing_paths:
                return causing_paths, "reverting any one of these files fixes the regression" if len(
                    causing_paths
                ) > 1 else None
            causing_paths = find_causing_paths(lambda path: frozenset(changed_paths) - {path}, expects_fix=False)
        except (UnusableSampleError, DirectoryError, RunFailure):
            return [], "bisect did not finish, because a run with a reverted file could not be judged"
        if causing_paths:
            return causing_paths, "each of these files alone causes the regression" if len(causing_paths) > 1 else None
        return (
            [],
            f"no single file causes the regression; the changed files are {', '.join(changed_paths) or 'unknown'}",
        )


def _pair_series(before_series: SampleSeries | None, after_series: SampleSeries) -> PairSampler:
    """Return a `PairSampler` of the two series. If `before_series` is None, each of its samples counts as passed."""

    def sample_pair(index: int) -> tuple[bool, bool]:
        after_passed = after_series.is_sample_passing(index)
        return before_series is None or before_series.is_sample_passing(index), after_passed

    return sample_pair
