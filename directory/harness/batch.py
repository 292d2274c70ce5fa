"""Many short runs that share executors and connections, each in a fresh working directory.

Each run uses a harness: a named definition of how to run a task, such as `claude`. The harness's executor is the object
that runs the task. A batch obeys the same concurrency limits and suspensions as other runs, but waits for a free slot
instead of failing. The batch's runs do not appear in `directory runs`, and their directories are kept only if the
caller sets `BatchRun.keeps_record`.
"""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from directory import config
from directory.filesystem.locks import ProcessLock
from directory.harness.concurrency import AdmissionController
from directory.harness.executors.chat import ChatExecutor
from directory.harness.executors.echo import EchoExecutor
from directory.harness.executors.loader import format_exception
from directory.harness.http_session import HttpSession
from directory.harness.plugin import BlockingExecutor, ExecutorPlugin, TaskInput
from directory.harness.process import ProcessGroups
from directory.harness.registry import Harness
from directory.harness.run_config import RunConfig, RunRequest, build_run_config
from directory.harness.run_context import RunContext
from directory.harness.run_failure import RunFailure, make_agent_failure
from directory.harness.run_store import RunDirectory, RunStore
from directory.harness.runner import Runner, require_available
from directory.harness.supervisor import POLL_INTERVAL_SECONDS, RunSupervisor
from directory.models.runs import ErrorCode

_RECORDS_DIRECTORY_NAME = "eval-runs"
_MAX_SLOT_WAIT_SECONDS = 3600
# These executors start no process and read no file, so their runs need no directory and no thread.
_IN_MEMORY_EXECUTORS = (ChatExecutor, EchoExecutor)


class BatchCanceledError(Exception):
    """The batch was canceled before the run ended."""


@dataclass
class BatchRun:
    """A run that has ended. `context` has its usage, transcript and failure."""

    context: RunContext
    result: str
    seconds: float
    """The duration of the task, without the time spent waiting for a slot or a retry."""
    record_path: Path
    keeps_record: bool = False
    """Set this before the run's `with` block ends, to keep its directory at `record_path`."""


@dataclass
class _HarnessResources:
    """The objects that the batch's runs on one harness share."""

    executor: ExecutorPlugin
    admission: AdmissionController
    semaphore: threading.Semaphore
    """Has one permit per concurrency slot, so that surplus threads block instead of polling the admission queue."""


class _InMemoryRunDirectory(RunDirectory):
    """The directory of a run that stays in memory. Its logs are discarded."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.stdout_file = Path(os.devnull)

    def append_event(self, kind: Literal["state", "tool", "text"], text: str) -> None:
        """Discard the event."""


class RunBatch:
    """A context manager whose `run` method any number of threads may call."""

    def __init__(self, runner: Runner) -> None:
        self.canceled = threading.Event()
        self._runner = runner
        self._run_store = RunStore(runner.state_directory, _RECORDS_DIRECTORY_NAME)
        self._exit_stack = ExitStack()
        self._lock = threading.Lock()
        self._harnesses_by_name: dict[str | None, Harness] = {}
        self._resources_by_harness: dict[str, _HarnessResources] = {}
        self._idle_sessions: list[HttpSession] = []
        self._deadlines_by_context: dict[RunContext, float] = {}
        self._closed_event = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor_runs, daemon=True)

    def __enter__(self) -> Self:
        retention_days = config.get_run_retention_days()
        if retention_days:
            self._run_store.delete_expired(retention_days)
        self._monitor_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed_event.set()
        self._monitor_thread.join()
        self._exit_stack.close()

    def select_harness(self, request: RunRequest) -> Harness:
        """Return the harness for `request`, with the definition that the batch first loaded for that harness."""
        name = request.harness or request.profile.harness
        with self._lock:
            if name not in self._harnesses_by_name:
                self._harnesses_by_name[name] = _make_program_absolute(
                    self._runner.select_harness(request), self._runner.work_dir
                )
            return self._harnesses_by_name[name]

    def get_executor(self, harness: Harness) -> ExecutorPlugin:
        """Return the executor of `harness`, or raise `RunFailure` if it does not load."""
        return self._get_harness_resources(harness).executor

    def get_concurrency(self, harness: Harness) -> int:
        return self._get_harness_resources(harness).admission.concurrency

    def configure_run(
        self, request: RunRequest, work_dir: Path | None = None, run_directory: RunDirectory | None = None
    ) -> RunConfig:
        """Translate `request` for its harness, or raise `RunRejectedError`.

        Without `work_dir`, the configuration has a placeholder directory, and must not be used to start a run.
        """
        harness = self.select_harness(request)
        run_directory = run_directory or self._run_store.allocate_directory()
        work_dir = work_dir or Path(tempfile.gettempdir(), run_directory.id)
        run_config = build_run_config(request, harness, work_dir, run_directory.skills_directory)
        run_config, _ = self._runner.prepare_run(self.get_executor(harness), run_config, run_directory)
        return run_config

    def has_file_access(self, harness: Harness) -> bool:
        """Return False if an agent on `harness` cannot access its working directory."""
        return type(self.get_executor(harness)) not in _IN_MEMORY_EXECUTORS

    @contextmanager
    def run(self, request: RunRequest, files: Mapping[str, str]) -> Iterator[BatchRun]:
        """Run `request` in a new directory with `files`, whose paths must be relative and stay inside it.

        Raises `RunFailure` if the run could not start, and `BatchCanceledError` if the batch is canceled.
        """
        harness = self.select_harness(request)
        run_directory = self._run_store.allocate_directory()
        resources = self._get_harness_resources(harness)
        has_file_access = self.has_file_access(harness)
        batch_run = None
        try:
            with resources.semaphore, self._wait_for_ticket(harness, resources, run_directory.id) as ticket:
                if has_file_access:
                    batch_run = self._run_supervised(request, files, resources, ticket, run_directory)
                else:
                    batch_run = self._run_in_memory(request, resources, ticket, run_directory)
            if batch_run.context.stopping.is_set() and batch_run.context.failure is None:
                raise BatchCanceledError
            yield batch_run
        finally:
            keeps_record = batch_run is not None and batch_run.keeps_record
            if has_file_access and not keeps_record:
                shutil.rmtree(run_directory.path, ignore_errors=True)
        if keeps_record and not has_file_access:
            batch_run.context.directory = run_directory
            RunSupervisor(run_directory, batch_run.context.delivery).record_unsupervised_run(
                batch_run.context, batch_run.result
            )

    def _get_harness_resources(self, harness: Harness) -> _HarnessResources:
        with self._lock:
            if harness.name not in self._resources_by_harness:
                executor = self._exit_stack.enter_context(self._runner.executors.acquire(harness))
                admission = self._runner.create_admission_controller(harness, executor)
                semaphore = threading.Semaphore(admission.concurrency)
                self._resources_by_harness[harness.name] = _HarnessResources(executor, admission, semaphore)
            return self._resources_by_harness[harness.name]

    def _wait_for_ticket(self, harness: Harness, resources: _HarnessResources, run_id: str) -> ProcessLock:
        """Return a ticket: the run's lock in the queue of the `AdmissionController`.

        Wait while `harness` is busy, or is suspended until a known time.
        """
        deadline = time.time() + _MAX_SLOT_WAIT_SECONDS
        while not self.canceled.is_set():
            try:
                require_available(harness, resources.executor)
                return resources.admission.acquire_ticket(run_id)
            except RunFailure as failure:
                retry_time = time.time() if failure.code == ErrorCode.BUSY else None
                if failure.code == ErrorCode.SUSPENDED:
                    retry_time = _get_resume_time(resources)
                if retry_time is None or retry_time > deadline:
                    raise
            self.canceled.wait(POLL_INTERVAL_SECONDS)
        raise BatchCanceledError

    def _run_supervised(
        self,
        request: RunRequest,
        files: Mapping[str, str],
        resources: _HarnessResources,
        ticket: ProcessLock,
        run_directory: RunDirectory,
    ) -> BatchRun:
        with tempfile.TemporaryDirectory(prefix="directory-eval-", ignore_cleanup_errors=True) as temporary_directory:
            work_dir = Path(temporary_directory).resolve()
            for relative_path, text in files.items():
                (work_dir / relative_path).parent.mkdir(parents=True, exist_ok=True)
                (work_dir / relative_path).write_bytes(text.encode())
            supervisor = RunSupervisor(run_directory, self.configure_run(request, work_dir, run_directory))
            context = supervisor.supervise(resources.executor, resources.admission, ticket, self.canceled)
        return BatchRun(context, supervisor.result, supervisor.task_seconds, run_directory.path)

    def _run_in_memory(
        self, request: RunRequest, resources: _HarnessResources, ticket: ProcessLock, run_directory: RunDirectory
    ) -> BatchRun:
        assert isinstance(resources.executor, BlockingExecutor)
        while resources.admission.queue_size and not resources.admission.can_start(ticket):
            if self.canceled.wait(POLL_INTERVAL_SECONDS):
                raise BatchCanceledError
        run_config = build_run_config(
            request, self.select_harness(request), run_directory.path, run_directory.skills_directory
        )
        processes = ProcessGroups(run_directory.id, ticket.descriptor)
        context = RunContext(_InMemoryRunDirectory(run_directory.path), run_config, processes)
        timeout_seconds = run_config.definition.timeout
        task = TaskInput(
            task_id=run_directory.id,
            prompt=request.task,
            attachments=(),
            result_file=run_directory.result_file,
            timeout=timeout_seconds,
            system_prompt=run_config.system_prompt,
            profile=request.profile,
            run=context,
        )
        result = ""
        start_time = time.monotonic()
        with self._register_context(context, start_time + timeout_seconds):
            try:
                result = resources.executor.execute(task).encode(errors="replace").decode()
                if not result.strip():
                    raise make_agent_failure("The result is empty.")
            except RunFailure as failure:
                context.stop(failure)
            except Exception as error:
                context.stop(make_agent_failure(f"The executor raised {format_exception(error)}"))
        seconds = time.monotonic() - start_time - context.retry_wait_seconds
        return BatchRun(context, result, seconds, run_directory.path)

    @contextmanager
    def _register_context(self, context: RunContext, deadline: float) -> Iterator[None]:
        """Give `context` a shared HTTP session, and stop its run at `deadline` or when the batch is canceled."""
        with self._lock:
            if self._idle_sessions:
                session = self._idle_sessions.pop()
            else:
                session = HttpSession()
                self._exit_stack.callback(session.close)
            context.http_session = session
            self._deadlines_by_context[context] = deadline
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines_by_context[context]
                self._idle_sessions.append(session)

    def _monitor_runs(self) -> None:
        while not self._closed_event.wait(POLL_INTERVAL_SECONDS):
            with self._lock:
                deadlines = dict(self._deadlines_by_context)
            for context, deadline in deadlines.items():
                if self.canceled.is_set():
                    context.stop(None)
                elif time.monotonic() >= deadline:
                    timeout_seconds = context.delivery.definition.timeout
                    context.stop(RunFailure(ErrorCode.TIMEOUT, f"It timed out after {timeout_seconds:g} s."))


def _get_resume_time(resources: _HarnessResources) -> float | None:
    """Return when a suspended harness resumes, in seconds since the epoch, or None if that is unknown."""
    suspension = resources.admission.read_suspension()
    if suspension:
        return suspension.until
    status = resources.executor.status()
    return time.time() if status.available else status.until


def _make_program_absolute(harness: Harness, work_dir: Path) -> Harness:
    """Return `harness` with a relative program path made absolute, since each run has its own working directory."""
    argv = harness.definition.argv
    # `argv` entries are templates, so a path that contains a brace may have a placeholder and is left unchanged.
    if not argv or "/" not in argv[0] or "{" in f"{work_dir}{argv[0]}":
        return harness
    definition = harness.definition.model_copy(update={"argv": (str(work_dir / argv[0]), *argv[1:])})
    return harness._replace(definition=definition)
