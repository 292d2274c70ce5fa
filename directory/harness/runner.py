"""The entry point for planning, starting and canceling runs, and for listing and suspending harnesses.

A harness is a named definition of how to run a task, such as `claude`. Its executor is the class that runs the task.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from directory import config
from directory.backends.cached_file import format_timestamp
from directory.errors import NotFoundError, RunRejectedError
from directory.filesystem.atomic_write import translate_storage_errors
from directory.harness.command_builder import Command, build_command
from directory.harness.concurrency import AdmissionController
from directory.harness.executors.loader import PLUGIN_ERRORS, ExecutorPool, format_exception
from directory.harness.file_mentions import list_mention_notices
from directory.harness.plugin import ExecutorPlugin
from directory.harness.registry import Harness, HarnessRegistry, HarnessSet
from directory.harness.run_config import RunConfig, RunRequest, build_run_config
from directory.harness.run_failure import RunFailure
from directory.harness.run_store import RunDirectory, RunStore
from directory.harness.supervisor import RunSupervisor
from directory.models.runs import ErrorCode, HarnessListing, HarnessRow, HarnessState, Run, RunPlan

_STORAGE_ERROR_HINT = "DIRECTORY_STATE sets the directory for run records"
_CANCEL_TIMEOUT_SECONDS = 15
_EMPTY_COMMAND = Command(argv=[], env={}, files={}, symlinks={})
_STATES_BY_ERROR_CODE: dict[ErrorCode, HarnessState] = {
    ErrorCode.BUSY: "busy",
    ErrorCode.DISABLED: "disabled",
    ErrorCode.NOT_INSTALLED: "not_installed",
    ErrorCode.SUSPENDED: "suspended",
}


class Runner:
    """Supervises each run on a thread. All other state is in the run's directory, where any process can read it."""

    def __init__(
        self, registry: HarnessRegistry, *, plugin_directory: Path, state_directory: Path, work_dir: Path
    ) -> None:
        self.run_store = RunStore(state_directory)
        self._registry = registry
        self.state_directory = state_directory
        self.work_dir = work_dir
        self.executors = ExecutorPool(plugin_directory, work_dir)
        self._active_runs: dict[RunDirectory, threading.Thread] = {}

    def plan_run(self, request: RunRequest) -> RunPlan:
        """Return what `submit_run` would do for `request`, or raise its error. Nothing is written or started."""
        harness = self.select_harness(request)
        run_directory = self.run_store.allocate_directory()
        run_config = build_run_config(request, harness, self.work_dir, run_directory.skills_directory)
        try:
            with self.executors.acquire(harness) as executor:
                run_config, command = self.prepare_run(executor, run_config, run_directory)
        except RunFailure as failure:
            run_config = run_config._replace(notices=[failure.message])
            command = _EMPTY_COMMAND
        tools = run_config.offer.tools
        return RunPlan(
            harness=harness.name,
            argv=command.argv,
            env=command.env,
            files=command.files,
            model=run_config.model,
            reasoning_effort=run_config.reasoning_effort,
            tools=None if tools is None else list(tools),
            notices=run_config.notices,
            identity=run_config.system_prompt,
        )

    def submit_run(self, request: RunRequest) -> Run:
        """Record and start a run without waiting for it, or raise `RunRejectedError`.

        If the harness is unavailable, suspended or at capacity, the run is returned as failed.
        """
        if not request.interactive and not request.task.strip():
            raise RunRejectedError("the task is empty.", hint="describe what the agent should do.")
        retention_days = config.get_run_retention_days()
        harness = self.select_harness(request)
        run_directory = self.run_store.allocate_directory()
        run_config = build_run_config(request, harness, self.work_dir, run_directory.skills_directory)
        with ExitStack() as exit_stack, translate_storage_errors(_STORAGE_ERROR_HINT):
            try:
                executor = exit_stack.enter_context(self.executors.acquire(harness))
                run_config, _ = self.prepare_run(executor, run_config, run_directory)
                require_available(harness, executor)
                admission = self.create_admission_controller(harness, executor)
                ticket = exit_stack.enter_context(admission.acquire_ticket(run_directory.id))
            except RunFailure as failure:
                return RunSupervisor(run_directory, run_config).fail(failure)
            supervisor = RunSupervisor(run_directory, run_config)
            queued_run = supervisor.run
            run_resources = exit_stack.pop_all()  # The run's thread releases the executor and the ticket.

        def run_to_completion() -> None:
            try:
                with run_resources:
                    supervisor.supervise(executor, admission, ticket)
                if retention_days:
                    self.run_store.delete_expired(retention_days)
            finally:
                del self._active_runs[run_directory]

        thread = threading.Thread(target=run_to_completion)
        self._active_runs[run_directory] = thread
        thread.start()
        return queued_run

    def cancel_run(self, run_id: str) -> Run:
        """Cancel the run `run_id`, in whichever process supervises it, and wait for it to end."""
        run_directory = self.run_store.find_run(run_id)
        if not run_directory.read(include_result=False).ended:
            run_directory.cancel_file.touch()
        return run_directory.wait(_CANCEL_TIMEOUT_SECONDS)

    def list_harnesses(self) -> HarnessListing:
        harnesses = self._load_harnesses()
        harness_statuses = [self._describe_harness(harness) for harness in harnesses.by_name.values()]
        return HarnessListing(
            harnesses=harness_statuses, default=harnesses.default, problems=self.executors.drop_ins.load_errors
        )

    def suspend_harness(self, name: str, reason: str, seconds: float | None) -> HarnessRow:
        """Admit no runs on the harness `name` for `seconds`, or until it is resumed if `seconds` is None."""
        harness = self._load_harnesses().get_harness(name)
        with translate_storage_errors(_STORAGE_ERROR_HINT):
            self.create_admission_controller(harness).suspend(reason, seconds)
        return self._describe_harness(harness)

    def resume_harness(self, name: str) -> HarnessRow:
        harness = self._load_harnesses().get_harness(name)
        self.create_admission_controller(harness).resume()
        return self._describe_harness(harness)

    def rescan_harnesses(self) -> HarnessListing:
        """Reload the executor plugins, and list the harnesses."""
        self.executors.reset()
        return self.list_harnesses()

    def close(self) -> None:
        """Cancel the runs that this runner started, and unload the executors."""
        active_runs = dict(self._active_runs)
        for run_directory in active_runs:
            with suppress(OSError):
                run_directory.cancel_file.touch()
        for thread in active_runs.values():
            thread.join()
        self.executors.reset()

    def _load_harnesses(self) -> HarnessSet:
        return self._registry.load(self.executors.drop_ins.harnesses)

    def select_harness(self, request: RunRequest) -> Harness:
        """Return the harness named by `request`, or else by its profile, or else the configured default."""
        harnesses = self._load_harnesses()
        name = request.harness or request.profile.harness or harnesses.default
        if name is None:
            available_names = [
                harness_status.name for harness_status in self.list_harnesses().harnesses if harness_status.available
            ]
            raise RunRejectedError(
                f"no harness is selected. The available harnesses are: {', '.join(available_names) or 'none'}.",
                hint="pass --harness, add `harness:` to the profile, set DIRECTORY_HARNESS, "
                "or set `default:` in harnesses.yaml.",
            )
        try:
            return harnesses.get_harness(name)
        except NotFoundError as error:
            detail = " ".join([error.detail, *self.executors.drop_ins.load_errors])
            raise RunRejectedError(detail, hint=error.hint) from None

    def prepare_run(
        self, executor: ExecutorPlugin, run_config: RunConfig, run_directory: RunDirectory
    ) -> tuple[RunConfig, Command]:
        """Return `run_config` with the limitations of `executor` added to its notices, and the run's command.

        Raises `RunRejectedError` if the executor cannot apply `run_config` as requested.
        """
        request = run_config.request
        harness = run_config.harness
        with _translate_plugin_errors():
            notices = [
                f"{harness.name}: {notice}" for notice in (*run_config.notices, *executor.shortfalls(run_config))
            ]
        mention_notices = list_mention_notices(run_config, run_directory.attachments_directory)
        notices += [f"{harness.name}: {notice}" for notice in mention_notices]
        if request.max_cost_usd is not None:
            _require_cost_cap_support(executor, run_config)
        if request.approve and run_directory.path.is_relative_to(self.work_dir):
            notices.append(
                f"the agent could modify its run record, because {self.state_directory} is inside its working directory"
            )
        command = build_command(run_config, run_directory) if harness.definition.argv else _EMPTY_COMMAND
        return run_config._replace(notices=notices), command

    def create_admission_controller(
        self, harness: Harness, executor: ExecutorPlugin | None = None
    ) -> AdmissionController:
        """Return the controller for `harness`. Without `executor`, `ExecutorPlugin` supplies the default limits."""
        definition = harness.definition
        executor_defaults = executor or ExecutorPlugin
        name = harness.primary_name or harness.name
        if (definition.executor_type or executor_defaults.executor_type) != "non_interactive_cli":
            return AdmissionController(self.state_directory, name, concurrency=1, queue_size=definition.queue)
        concurrency = definition.concurrency or executor_defaults.concurrency
        return AdmissionController(self.state_directory, name, concurrency=concurrency, queue_size=0)

    def _describe_harness(self, harness: Harness) -> HarnessRow:
        executor = None
        prerequisites: list[str] = []
        unavailable_state: HarnessState | None = None
        reason = None
        try:
            with self.executors.acquire(harness) as executor:
                prerequisites = require_available(harness, executor)
        except RunFailure as failure:
            unavailable_state = _STATES_BY_ERROR_CODE.get(failure.code, "offline")
            reason = failure.message

        admission = self.create_admission_controller(harness, executor)
        admitted_run_ids = admission.list_admitted_runs()
        running_run_ids = admitted_run_ids[: admission.concurrency] if admission.queue_size else admitted_run_ids
        suspension = admission.read_suspension()
        suspended_until = None
        if suspension:
            unavailable_state = "suspended"
            reason = suspension.reason or "it is suspended"
            if suspension.until is not None:
                suspended_until = format_timestamp(suspension.until)
        elif unavailable_state is None and len(admitted_run_ids) >= admission.capacity:
            unavailable_state = "busy"
            reason = "it is at its limit"

        executor_defaults = executor or ExecutorPlugin
        load_state: HarnessState = "working" if admitted_run_ids else "idle"
        return HarnessRow(
            name=harness.name,
            description=harness.definition.description or executor_defaults.display_name,
            source=harness.source,
            executor_type=harness.definition.executor_type or executor_defaults.executor_type,
            available=unavailable_state is None,
            reason=reason,
            premises=prerequisites,
            state=unavailable_state or load_state,
            inflight=len(running_run_ids),
            concurrency=admission.concurrency,
            queue_len=len(admitted_run_ids) - len(running_run_ids),
            current_task=running_run_ids[0] if running_run_ids else None,
            until=suspended_until,
        )


def _require_cost_cap_support(executor: ExecutorPlugin, run_config: RunConfig) -> None:
    """Raise `RunRejectedError` unless `executor` can stop the run of `run_config` at its cost cap."""
    if run_config.request.interactive:
        run_description = "an interactive run"
    else:
        with _translate_plugin_errors():
            if executor.caps_cost(run_config):
                return
        run_description = run_config.model or "its default model"
    raise RunRejectedError(
        f"{run_config.harness.name} cannot enforce a cost cap for {run_description}: that requires a known price, "
        "and either a budget flag or usage at each step.",
        hint="name a model, set its `prices` in harnesses.yaml, or remove the cap.",
    )


def require_available(harness: Harness, executor: ExecutorPlugin) -> list[str]:
    """Return the prerequisites that `executor` reports, or raise `RunFailure` if it cannot accept a run now."""
    if not harness.definition.enabled:
        raise RunFailure(ErrorCode.DISABLED, f"it has `enabled: false` in {harness.source.path}")
    with _translate_plugin_errors():
        capability = executor.check_capability()
        prerequisites = [str(prerequisite) for prerequisite in capability.premises or ()]
        if not capability.available:
            message = str(capability.reason or "it is not available")
            if prerequisites:
                message += f" (it needs: {'; '.join(prerequisites)})"
            code = ErrorCode(capability.error) if capability.error in list(ErrorCode) else ErrorCode.OFFLINE
            raise RunFailure(code, message)
        status = executor.status()
        if not status.available and (status.until is None or status.until > time.time()):
            message = f"it reports that it is {status.state}"
            if status.until is not None:
                message += f" until {format_timestamp(status.until)}"
            raise RunFailure(ErrorCode.SUSPENDED if status.state == "suspended" else ErrorCode.BUSY, message)
    return prerequisites


@contextmanager
def _translate_plugin_errors() -> Iterator[None]:
    """Convert an exception from a plugin's code into a `RunFailure` with the code `offline`."""
    try:
        yield
    except RunFailure:
        raise
    except PLUGIN_ERRORS as error:
        raise RunFailure(ErrorCode.OFFLINE, f"its executor raised {format_exception(error)}") from error
