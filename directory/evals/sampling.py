"""The samples (repeated runs) of one eval case on one version of a profile, each with its assertions checked."""

from contextlib import ExitStack
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.evals.assertions import RunOutput, check_assertion, check_run
from directory.evals.calls import CallExecutor, HarnessCall
from directory.evals.judge import build_judge_request, parse_verdict
from directory.harness.run_failure import RunFailure
from directory.models.evals import AssertionResult, EvalCase, SampleStatus, SideResult
from directory.text.formatting import quote_for_message

MAX_RESPONSE_LENGTH = 20_000


class JudgeSettings(NamedTuple):
    """The harness (an agent CLI or endpoint) and the model that grade `rubric` assertions."""

    harness: str
    model: str | None


class UnusableSampleError(Exception):
    """A sample neither passed nor failed.

    If `is_pending` is true, this is a dry run and the sample is not cached. Otherwise the sample had an error.
    """

    def __init__(self, *, is_pending: bool) -> None:
        super().__init__()
        self.is_pending = is_pending


class SampleSeries:
    """Draws the samples of `call` by index, each at most once, and keeps the first result with each status.

    With `keeps_record`, the run record of the first uncached sample that does not pass is kept on disk.
    """

    def __init__(
        self,
        executor: CallExecutor,
        call: HarnessCall,
        case: EvalCase,
        judge: JudgeSettings,
        *,
        keeps_record: bool = False,
    ) -> None:
        self.call = call
        self._executor = executor
        self._case = case
        self._judge = judge
        self._keeps_record = keeps_record
        self._statuses: dict[int, SampleStatus | None] = {}
        self._first_results: dict[SampleStatus, SideResult] = {}
        self._rubrics = [str(assertion["rubric"]) for assertion in case.expect if "rubric" in assertion]

    def draw_sample(self, sample_index: int) -> SampleStatus | None:
        """Return the status of the sample `sample_index`, or None in a dry run if the sample is not cached."""
        if sample_index not in self._statuses:
            result = self._run_sample(sample_index)
            self._statuses[sample_index] = result.status if result else None
            if result:
                self._first_results.setdefault(result.status, result)
        return self._statuses[sample_index]

    def is_sample_passing(self, sample_index: int) -> bool:
        """Return whether the sample `sample_index` passed, or raise `UnusableSampleError`."""
        status = self.draw_sample(sample_index)
        if status is None or status == "error":
            raise UnusableSampleError(is_pending=status is None)
        return status == "passed"

    def summarize(self, preferred_status: SampleStatus) -> SideResult | None:
        """Return the counts and one example sample. Prefer an error, and then a sample with `preferred_status`."""
        example_result = self._first_results.get("error") or self._first_results.get(preferred_status)
        example_result = example_result or next(iter(self._first_results.values()), None)
        if example_result is None:
            return None
        statuses = [status for status in self._statuses.values() if status]
        return example_result.model_copy(
            update={"sample_count": len(statuses), "passed_count": statuses.count("passed")}
        )

    def _run_sample(self, sample_index: int) -> SideResult | None:
        """Run and check one sample. Return None in a dry run if its output or a verdict is not cached."""
        with ExitStack() as cleanup:
            call_result = self._executor.get_result(self.call, sample_index, cleanup)
            self._executor.save_output(self.call, sample_index, call_result)
            if call_result.output:
                sample_result = self._check_output(call_result.output, sample_index, is_cached=call_result.run is None)
            elif call_result.error:
                sample_result = SideResult(status="error", sample_count=1, passed_count=0, error=call_result.error)
            else:
                self._executor.count_calls("judge_calls", len(self._rubrics))
                return None
            if sample_result and sample_result.status != "passed" and call_result.run and self._keeps_record:
                call_result.run.keeps_record = True
                self._keeps_record = False
                sample_result = sample_result.model_copy(update={"record": str(call_result.run.record_path)})
            return sample_result

    def _check_output(self, output: RunOutput, sample_index: int, *, is_cached: bool) -> SideResult | None:
        assertion_results = check_run(output)
        for assertion in self._case.expect:
            assertion_results += [
                check_assertion(name, value, output) for name, value in assertion.items() if name != "rubric"
            ]
        has_failed = any(result.passed is False for result in assertion_results)
        # Skip the rubrics of a sample that has already failed, because each costs a model call.
        rubric_results = (
            []
            if has_failed
            else [self._grade_rubric(rubric, output.response, sample_index) for rubric in self._rubrics]
        )
        if None in rubric_results:
            return None
        assertion_results += filter(None, rubric_results)

        status: SampleStatus = "passed"
        unchecked_messages = [
            f"{result.name} was not checked: {result.message}" for result in assertion_results if result.passed is None
        ]
        if any(result.passed is False for result in assertion_results):
            status = "failed"
        elif unchecked_messages:
            status = "error"
        return SideResult(
            status=status,
            sample_count=1,
            passed_count=int(status == "passed"),
            response=output.response[:MAX_RESPONSE_LENGTH],
            assertions=assertion_results,
            usage=output.usage,
            latency_ms=round(output.latency_ms, 1),
            cached=is_cached,
            error=unchecked_messages[0] if status == "error" else None,
        )

    def _grade_rubric(self, rubric: str, response: str, sample_index: int) -> AssertionResult | None:
        """Return the judge's verdict, or None in a dry run if the verdict is not cached."""
        ungraded_result = AssertionResult(name="rubric", expected=rubric, passed=None, model_graded=True)
        request = build_judge_request(rubric, self._case.task, response, self._judge.harness, self._judge.model)
        try:
            call = self._executor.build_call("judge_calls", request, {}, request.system_prompt)
        except (DirectoryError, RunFailure) as error:
            return ungraded_result.model_copy(update={"message": f"the judge failed: {error.message}"})
        with ExitStack() as cleanup:
            call_result = self._executor.get_result(call, sample_index, cleanup)
        if call_result.error:
            return ungraded_result.model_copy(update={"message": f"the judge failed: {call_result.error}"})
        if call_result.output is None:
            return None
        verdict = parse_verdict(call_result.output.response, response)
        if verdict is None:
            quotation = quote_for_message(call_result.output.response)
            message = f"the judge, {self._judge.harness}, returned no verdict: {quotation}; name another with --judge"
            return ungraded_result.model_copy(update={"message": message})
        self._executor.save_output(call, sample_index, call_result)
        passed, reason = verdict
        return ungraded_result.model_copy(update={"passed": passed, "message": reason})
