"""The interface between the runner and executors. An executor is a class that runs the tasks of one harness.

A harness is a named definition of how to run a task, such as `claude` or `chat`. The names `shortfalls` (limitations),
`caps_cost`, `status` and `delivery` (the `RunConfig`) are part of the public plugin API.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from directory.harness.run_failure import MAX_RESULT_BYTES, RESULT_TOO_LARGE_MESSAGE
from directory.harness.writer_detection import is_argument_in_other_thread, is_open_for_writing
from directory.models.runs import ErrorCode, ExecutorType

# The package's `__init__` imports this module. Importing the following modules at run time would make every import of
# the package load the runner.
if TYPE_CHECKING:
    from directory.harness.run_config import RunConfig
    from directory.harness.run_context import RunContext
    from directory.models.profiles import Profile


class PluginContext(NamedTuple):
    """The information that an executor gets when it is created."""

    node_id: str
    """The host name."""
    agent_id: str
    """The name of the harness."""
    work_dir: Path
    config: Mapping[str, Any]
    """The `config` key of the harness definition."""


class CapabilityResult(NamedTuple):
    """Whether an executor can run now.

    `premises` describe the executor's prerequisites. If `available` is False, `reason` is the message and `error` is an
    `ErrorCode` value.
    """

    available: bool
    reason: str = ""
    premises: Sequence[str] = ()
    error: str = ErrorCode.NOT_INSTALLED.value


class TaskInput(NamedTuple):
    """One task. `prompt` is the user's request, and `system_prompt` is the profile's complete system prompt."""

    task_id: str
    prompt: str
    attachments: Sequence[Path]
    result_file: Path
    timeout: float | None
    """The seconds that remain until the run's deadline, or None if it has none."""
    system_prompt: str
    profile: Profile
    run: RunContext


class SubmitResult(NamedTuple):
    """The result of `submit`.

    `ok` means that the task was accepted, not that it has finished. If `ok` is False, `error` is an error code and
    `detail` is the message.
    """

    ok: bool
    error: str | None = None
    detail: str = ""


class ResultPayload(NamedTuple):
    """A task's result, in `content`. If `ok` is False, `error` is an error code and `content` is the message."""

    ok: bool
    error: str | None = None
    content: str = ""


class ExecutorStatus(NamedTuple):
    """The load that an executor reports. `until` is when it expects to be available, in seconds since the epoch."""

    available: bool = True
    state: str = "idle"
    inflight: int = 0
    """The number of running tasks."""
    concurrency: int = 1
    current_task: str | None = None
    """The id of a running task."""
    queue_len: int = 0
    until: float | None = None


class ExecutorPlugin(ABC):
    """The base class of executors. One instance serves concurrent runs, each on a separate thread.

    An executor ends a task by calling `task.run.complete(result)`, or by writing the result to `task.result_file`.
    """

    plugin_id: ClassVar[str] = ""
    """The name of the harness that a plugin file defines."""
    agent_id: ClassVar[str] = ""
    """An optional second name for the same harness."""
    display_name: ClassVar[str] = ""
    executor_type: ClassVar[ExecutorType] = "non_interactive_cli"
    concurrency: ClassVar[int] = 3

    def __init__(self, context: PluginContext) -> None:
        self.context = context
        self.tasks: dict[str, TaskInput] = {}
        """The running tasks, by id. The runner adds each before `submit`, and removes it when its run ends."""

    @abstractmethod
    def check_capability(self) -> CapabilityResult:
        """Report whether a task could run now. This method must be fast: every listing and every run calls it."""

    @abstractmethod
    def submit(self, task: TaskInput) -> SubmitResult:
        """Start `task`. This may block until the task is done."""

    def on_load(self) -> None:  # noqa: B027
        """Acquire resources. This is called once, after the first `check_capability` and before the first task."""

    def on_unload(self) -> None:  # noqa: B027
        """Release resources. This is called once, when the instance is closed or replaced and its runs have ended."""

    def is_done(self, task_id: str) -> bool:
        """Return True if the result file is not empty, is unchanged for two polls, and has no detectable writer.

        The runner polls this method until the result is True or the executor calls `task.run.complete`.
        """
        task = self.tasks[task_id]
        if not task.run.poll_result_file():
            return False
        # Wait for the process only for this executor type. The other types' programs keep running after a task.
        if self.executor_type == "non_interactive_cli" and task.run.processes.is_running():
            return False
        if is_argument_in_other_thread(task, task.result_file):
            return False
        return not is_open_for_writing(task.result_file)

    def get_result(self, task_id: str) -> ResultPayload:
        """Return the result of a task that is done. By default, this is the text of its result file."""
        result_file = self.tasks[task_id].result_file
        if result_file.stat().st_size > MAX_RESULT_BYTES:
            return ResultPayload(ok=False, error=ErrorCode.AGENT_ERROR, content=RESULT_TOO_LARGE_MESSAGE)
        return ResultPayload(ok=True, content=result_file.read_text(encoding="utf-8-sig", errors="replace"))

    def status(self) -> ExecutorStatus:
        """Report this instance's load. Override this method to reject runs, for example while rate limited.

        The runner enforces `concurrency` across processes without this method.
        """
        task_ids = list(self.tasks)
        if not task_ids:
            return ExecutorStatus(concurrency=self.concurrency)
        return ExecutorStatus(
            state="working", inflight=len(task_ids), concurrency=self.concurrency, current_task=task_ids[0]
        )

    def cancel(self, task_id: str) -> None:  # noqa: B027
        """Stop the task's external work. The runner terminates the processes that `task.run.spawn` started."""

    def shortfalls(self, delivery: RunConfig) -> list[str]:
        """Return a notice for each setting in the run configuration `delivery` that this executor cannot apply.

        Each notice completes a sentence that starts with the harness's name, such as "has no tools".
        """
        return []

    def caps_cost(self, delivery: RunConfig) -> bool:
        """Return True if a run with the configuration `delivery` can be stopped at a cost cap.

        By default, the harness must report token usage after each model call, and the model's price must be known.
        """
        has_price = delivery.price is not None or delivery.is_priced_by_harness
        return delivery.definition.usage_per_step and has_price


class BlockingExecutor(ExecutorPlugin):
    """The base class of the built-in executors, which run a whole task in one call."""

    @abstractmethod
    def execute(self, task: TaskInput) -> str:
        """Run `task` and return its result, or raise `RunFailure`."""

    def submit(self, task: TaskInput) -> SubmitResult:
        task.run.complete(self.execute(task))
        return SubmitResult(ok=True)
