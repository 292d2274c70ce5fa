"""Evals that run in the background of one process, and that callers poll."""

import logging
import secrets
import threading
from contextlib import ExitStack

from directory.authorization import get_context
from directory.errors import DirectoryError, LimitError, NotFoundError
from directory.evals.engine import Evaluation
from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan
from directory.harness.batch import BatchCanceledError, RunBatch
from directory.harness.runner import Runner
from directory.models.evals import CaseResult, EvalProgress, EvalResults
from directory.text.formatting import quote_for_message

logger = logging.getLogger("directory")

MAX_JOB_COUNT = 32
_CANCEL_TIMEOUT_SECONDS = 15


class EvalJob:
    """One eval on a thread of its own."""

    def __init__(self, runner: Runner, plan: EvalPlan, options: EvalOptions) -> None:
        self.is_visible_to_named_principals = get_context().principal.is_named
        """Whether callers with a named token or an OIDC identity (named principals) may see the job.

        A job that any other caller started is hidden from named principals. Such a job may use the personal profiles of
        the user who runs the server.
        """
        with ExitStack() as resources:
            self._batch = resources.enter_context(RunBatch(runner))
            evaluation = Evaluation(self._batch, plan, options)
            self._thread = threading.Thread(target=self._run_evaluation, args=(evaluation, resources.pop_all()))
        self._condition = threading.Condition()
        self._results: list[CaseResult] = []
        self.progress = EvalProgress(
            id=secrets.token_hex(12), state="running", total=evaluation.case_count, results=[], cursor=0, done=False
        )
        self._thread.start()

    def get_progress(self, cursor: int = 0, timeout: float = 0) -> EvalProgress:
        """Return the results from the index `cursor` on.

        If there are none, wait up to `timeout` seconds for a result or for the job to end.
        """
        with self._condition:
            self._condition.wait_for(lambda: self.progress.done or len(self._results) > cursor, timeout)
            return self.progress.model_copy(update={"results": self._results[cursor:], "cursor": len(self._results)})

    def cancel(self) -> EvalProgress:
        """Stop the runs in flight, and wait for them to end."""
        self._batch.canceled.set()
        self._thread.join(_CANCEL_TIMEOUT_SECONDS)
        return self.get_progress()

    def _add_result(self, result: CaseResult, total: int) -> None:
        with self._condition:
            self._results.append(result)
            self._condition.notify_all()

    def _run_evaluation(self, evaluation: Evaluation, resources: ExitStack) -> None:
        progress_update: dict[str, object]
        try:
            with resources:
                report = evaluation.run_cases(self._add_result)
            progress_update = {"state": "completed", "report": EvalResults(**dict(report))}
        except BatchCanceledError:
            progress_update = {"state": "canceled"}
        except DirectoryError as error:
            progress_update = {"state": "failed", "error": error.message}
        except Exception:
            logger.exception("The eval %s failed", self.progress.id)
            progress_update = {
                "state": "failed",
                "error": "The eval failed with an internal error, which is in the log.",
            }
        with self._condition:
            self.progress = self.progress.model_copy(update={**progress_update, "done": True})
            self._condition.notify_all()


class EvalJobRegistry:
    """The newest `MAX_JOB_COUNT` jobs, by id."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[str, EvalJob] = {}

    def start_job(self, runner: Runner, plan: EvalPlan, options: EvalOptions) -> EvalProgress:
        with self._lock:
            if len(self._jobs) >= MAX_JOB_COUNT:
                ended_ids = [id for id, job in self._jobs.items() if job.progress.done]
                if not ended_ids:
                    raise LimitError(f"{MAX_JOB_COUNT} evals are running.", hint="wait for one to end, or cancel it.")
                del self._jobs[ended_ids[0]]
            job = EvalJob(runner, plan, options)
            self._jobs[job.progress.id] = job
        return job.get_progress()

    def get_job(self, id: str) -> EvalJob:
        job = self._jobs.get(id)
        if job is None or (get_context().principal.is_named and not job.is_visible_to_named_principals):
            hint = "start it again; an eval is kept only by the process that ran it, and its results are cached."
            raise NotFoundError(f"eval {quote_for_message(id)} does not exist.", hint=hint)
        return job

    def close(self) -> None:
        """Cancel every job."""
        with self._lock:
            for job in self._jobs.values():
                job.cancel()
