"""The life cycle of one run: writing its record, waiting for a concurrency slot, executing it, and ending it.

The record is the run's `run.json`. An executor (`ExecutorPlugin`) runs the task. A ticket is the run's lock in the
`AdmissionController` queue. The verdict is the result of checking the run's trace (its transcript of tool calls and
model responses) against the profile's policies.
"""

import json
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from directory.backends.cached_file import format_timestamp
from directory.filesystem.locks import ProcessLock
from directory.harness.auth_errors import get_auth_subcode, is_auth_error_output
from directory.harness.concurrency import AdmissionController
from directory.harness.executors.loader import PLUGIN_ERRORS, format_exception, log_plugin_errors
from directory.harness.file_mentions import build_task_text, escape_skill_mentions
from directory.harness.plugin import ExecutorPlugin, TaskInput
from directory.harness.process import ProcessGroups
from directory.harness.run_config import RunConfig
from directory.harness.run_context import RunContext
from directory.harness.run_failure import AUTH_REQUIRED, RunFailure, make_agent_failure
from directory.harness.run_store import RunDirectory
from directory.models.runs import ErrorCode, Run, RunError, SnapshotRef
from directory.policy.enforcement import evaluate_run

POLL_INTERVAL_SECONDS = 0.04
_CANCEL_TIMEOUT_SECONDS = 5.0
_MAX_TITLE_LENGTH = 100


class RunSupervisor:
    """Owns the record of one run.

    The constructor writes the run's inputs. The caller must then end the run with `supervise`,
    `record_unsupervised_run` or `fail`.
    """

    def __init__(self, run_directory: RunDirectory, run_config: RunConfig) -> None:
        self._run_directory = run_directory
        self._run_config = run_config
        self._timeout_seconds = _get_timeout(run_config)
        self._deadline = time.monotonic() + (self._timeout_seconds or float("inf"))
        self._cancel_event: threading.Event | None = None
        self.result = ""
        self.task_seconds = 0.0
        self.run = _build_queued_record(run_directory, run_config)
        _write_inputs(run_directory, run_config)
        self._run_lock = ProcessLock(run_directory.lock_file)
        run_directory.write(self.run)

    def supervise(
        self,
        executor: ExecutorPlugin,
        admission: AdmissionController,
        ticket: ProcessLock,
        cancel_event: threading.Event | None = None,
    ) -> RunContext:
        """Wait until `ticket` has a slot, run the task on `executor`, and write the final record.

        Setting `cancel_event` cancels the run.
        """
        self._cancel_event = cancel_event
        processes = ProcessGroups(self._run_directory.id, ticket.descriptor)
        context = RunContext(self._run_directory, self._run_config, processes)
        try:
            self._wait_for_slot(context, admission, ticket)
            if not self._poll_stop_conditions(context):
                self._update_record(state="running", started_at=format_timestamp(time.time()))
                start_time = time.monotonic()
                self._monitor_executor(executor, context)
                self.task_seconds = time.monotonic() - start_time
        except Exception as error:
            context.stop(make_agent_failure(format_exception(error)))
        finally:
            processes.terminate(include_orphans=context.stopping.is_set())
            ticket.release()
        self._record_outcome(context)
        return context

    def record_unsupervised_run(self, context: RunContext, result: str) -> None:
        """Write the final record of a task that ran without `supervise` and returned `result`."""
        self.result = result
        self._update_record(state="running", started_at=self.run.created_at)
        self._record_outcome(context)

    def fail(self, failure: RunFailure, **record_fields: Any) -> Run:
        """Write and return the final record, with `failure` as its error and `record_fields` updated."""
        message = failure.message.encode(errors="replace").decode().strip()
        error = RunError(code=failure.code, message=message, hint=failure.subcode)
        self._write_final_record(state="failed", error=error, **record_fields)
        return self.run

    def _write_final_record(self, **record_fields: Any) -> None:
        # Leaving the block releases the run's lock, which must happen after the final record is written.
        with self._run_lock:
            self._update_record(ended_at=format_timestamp(time.time()), **record_fields)

    def _update_record(self, **record_fields: Any) -> None:
        self.run = self.run.model_copy(update=record_fields)
        self._run_directory.append_event("state", self.run.state)
        self._run_directory.write(self.run)

    def _poll_stop_conditions(self, context: RunContext) -> bool:
        """Stop the run if it is canceled or past its deadline. Return True if it is stopping for any reason."""
        if self._run_directory.cancel_file.exists() or (self._cancel_event and self._cancel_event.is_set()):
            context.stop(None)
        elif time.monotonic() >= self._deadline:
            message = f"It timed out after {self._timeout_seconds:g} s"
            if not self.run.started_at:
                message += " in the queue, and never started"
            context.stop(RunFailure(ErrorCode.TIMEOUT, f"{message}."))
        return context.stopping.is_set()

    def _wait_for_slot(self, context: RunContext, admission: AdmissionController, ticket: ProcessLock) -> None:
        if not admission.queue_size or admission.can_start(ticket):
            return
        self._run_directory.append_event("state", "queued")
        while not self._poll_stop_conditions(context) and not admission.can_start(ticket):
            time.sleep(POLL_INTERVAL_SECONDS)

    def _monitor_executor(self, executor: ExecutorPlugin, context: RunContext) -> None:
        """Run `executor` on another thread, so that the run times out even if the executor hangs."""
        # Do not make `task` a parameter of this method. `ExecutorPlugin.is_done` assumes that any other thread with
        # `task` as an argument is still writing the result, so the run would never be done.
        task = self._build_task(context)
        executor.tasks[task.task_id] = task
        worker_thread = _start_thread(self._execute_task, executor, task)
        while worker_thread.is_alive() and not self._poll_stop_conditions(context):
            worker_thread.join(POLL_INTERVAL_SECONDS / 2)
        if context.stopping.is_set():
            _start_thread(_cancel_task, executor, task).join(_CANCEL_TIMEOUT_SECONDS)
            context.processes.terminate(include_orphans=True)
            worker_thread.join(1)
        executor.tasks.pop(task.task_id, None)

    def _build_task(self, context: RunContext) -> TaskInput:
        request = self._run_config.request
        run_directory = self._run_directory
        return TaskInput(
            task_id=run_directory.id,
            prompt=request.task,
            attachments=[run_directory.attachments_directory / attachment.name for attachment in request.attachments],
            result_file=run_directory.result_file,
            timeout=None if self._timeout_seconds is None else self._deadline - time.monotonic(),
            system_prompt=self._run_config.system_prompt,
            profile=request.profile,
            run=context,
        )

    def _execute_task(self, executor: ExecutorPlugin, task: TaskInput) -> None:
        """Submit `task`, wait until it is done and store its result. Any error stops the run."""
        context = task.run
        try:
            submission = executor.submit(task)
            if not submission.ok:
                raise _make_plugin_failure(submission.error, submission.detail or "")
            # Cancel again, because the first call to `cancel` may have happened before `submit` started the task.
            if context.stopping.is_set():
                _cancel_task(executor, task)
                return
            while not context.is_complete and not executor.is_done(task.task_id):
                if context.stopping.wait(POLL_INTERVAL_SECONDS):
                    return
            self.result = _fetch_result(executor, task)
        except RunFailure as failure:
            context.stop(failure)
        except PLUGIN_ERRORS as error:
            context.stop(make_agent_failure(f"The executor raised {format_exception(error)}"))

    def _record_outcome(self, context: RunContext) -> None:
        """Write the result, the trace, and the final record with its verdict."""
        was_stopped = context.stopping.is_set()
        failure = context.failure
        record_fields: dict[str, Any] = {
            "exit_code": context.exit_code,
            "usage": context.usage,
            "model": context.model,
            "program_version": context.program_version,
            "notices": context.notices,
        }
        try:
            if not was_stopped:
                self._run_directory.result_file.write_bytes(self.result.encode(errors="replace"))
            _write_trace(context, was_stopped)
            if self.run.started_at:
                record_fields["verdict"], record_fields["findings"] = evaluate_run(
                    self._run_config.request.profile, context.trace
                )
        except Exception as error:
            failure = failure or make_agent_failure(f"The run could not be recorded or evaluated: {error}")
        if failure:
            self.fail(failure, **record_fields)
        else:
            self._write_final_record(state="canceled" if was_stopped else "completed", **record_fields)


def _get_timeout(run_config: RunConfig) -> float | None:
    """Return the run's timeout in seconds. An interactive run has none by default."""
    if run_config.request.timeout:
        return run_config.request.timeout
    if run_config.request.interactive:
        return None
    return run_config.definition.timeout


def _build_queued_record(run_directory: RunDirectory, run_config: RunConfig) -> Run:
    request = run_config.request
    profile = request.profile
    harness = run_config.harness
    title_words = request.task[: 4 * _MAX_TITLE_LENGTH].split()
    return Run(
        id=run_directory.id,
        state="queued",
        title=" ".join(title_words)[:_MAX_TITLE_LENGTH],
        profile=SnapshotRef(id=profile.id, digest=profile.digest, source=profile.source),
        harness=SnapshotRef(id=harness.name, digest=harness.digest, source=harness.source),
        model=run_config.model,
        reasoning_effort=run_config.reasoning_effort,
        approve=request.approve,
        notices=run_config.notices,
        project=request.project,
        principal=request.principal,
        work_dir=str(run_config.work_dir),
        folder=str(run_directory.path),
        created_at=format_timestamp(time.time()),
    )


def _write_inputs(run_directory: RunDirectory, run_config: RunConfig) -> None:
    """Create `run_directory` with copies of the profile, the definition, the prompts and the attachments."""
    request = run_config.request
    definition_json = run_config.harness.definition.model_dump_json(indent=2, exclude_defaults=True)
    task_text = build_task_text(run_config, run_directory.attachments_directory)
    run_directory.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    run_directory.path.mkdir(mode=0o700)
    run_directory.profile_file.write_bytes(request.profile.model_dump_json(indent=2).encode())
    run_directory.harness_file.write_bytes(definition_json.encode())
    run_directory.prompt_file.write_bytes(run_config.system_prompt.encode())
    run_directory.task_file.write_bytes(task_text.encode())
    run_directory.events_file.touch()
    run_config.skills.write_copies(partial(escape_skill_mentions, run_config))
    for attachment in request.attachments:
        run_directory.attachments_directory.mkdir(exist_ok=True)
        (run_directory.attachments_directory / attachment.name).write_bytes(attachment.content)


def _write_trace(context: RunContext, was_stopped: bool) -> None:
    trace = context.trace
    if trace is None:
        return
    if was_stopped:
        trace.failed = True
        if not trace.steps or not trace.steps[-1].failed:
            # Without this final error step, a policy would treat the last partial response as the result.
            context.step("model_response", error="the run did not complete")
    # Copy the run's cost to the trace, where a policy's budget is checked. The trace's steps have no cost if the run's
    # cost was computed from `HarnessDefinition.prices`.
    if context.usage.cost_usd is not None and not any(step.cost_usd for step in trace.steps):
        trace.cost_usd = context.usage.cost_usd
    context.directory.trace_file.write_text(json.dumps(trace.to_document(), default=str))


def _fetch_result(executor: ExecutorPlugin, task: TaskInput) -> str:
    """Return the result of `task`, or raise `RunFailure` if it is an error, a login error or empty."""
    payload = executor.get_result(task.task_id)
    if not payload.ok or (task.run.trace is None and is_auth_error_output(payload.content)):
        raise _make_plugin_failure(payload.error, payload.content or "")
    if not payload.content.strip() and not task.run.delivery.request.interactive:
        raise make_agent_failure("The result is empty.")
    return payload.content


def _start_thread(
    target: Callable[[ExecutorPlugin, TaskInput], None], executor: ExecutorPlugin, task: TaskInput
) -> threading.Thread:
    thread = threading.Thread(target=target, args=(executor, task), daemon=True)
    thread.start()
    return thread


def _cancel_task(executor: ExecutorPlugin, task: TaskInput) -> None:
    with log_plugin_errors(f"{type(executor).__name__} could not cancel {task.task_id}"):
        executor.cancel(task.task_id)


def _make_plugin_failure(reported_code: str | None, message: str) -> RunFailure:
    """Return the failure that a plugin reported. An unknown `reported_code` becomes a prefix of `message`."""
    if reported_code == AUTH_REQUIRED:
        return make_agent_failure(message or "A login is required.", AUTH_REQUIRED)
    if reported_code is not None and reported_code in list(ErrorCode):
        error_code = ErrorCode(reported_code)
    else:
        error_code = ErrorCode.AGENT_ERROR
        message = ": ".join(filter(None, [reported_code, message]))
    subcode = AUTH_REQUIRED if is_auth_error_output(message) else get_auth_subcode(message)
    return RunFailure(error_code, message or "The executor reported no error message.", subcode)
