"""The state of a run in progress. The run's executor (`ExecutorPlugin`) receives it as `task.run`."""

import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from directory import config
from directory.filesystem.atomic_write import write_atomic
from directory.harness.http_session import HttpSession
from directory.harness.process import ProcessGroups
from directory.harness.run_config import RunConfig
from directory.harness.run_failure import RunFailure, format_dollars, make_cost_cap_failure
from directory.harness.run_store import RunDirectory
from directory.models.runs import RunUsage
from directory.transcripts.trace import Step, Trace

# The number of consecutive polls at which the result file must have the same size and mtime.
_STABLE_POLL_COUNT = 3


class RunContext:
    """The API with which an executor starts processes, reports steps and usage, and completes its task."""

    def __init__(self, directory: RunDirectory, run_config: RunConfig, processes: ProcessGroups) -> None:
        self.directory = directory
        self.delivery = run_config
        """The run's configuration. The attribute's name is part of the public plugin API."""
        self.processes = processes
        self.stopping = threading.Event()
        """Set when the run times out, is canceled, fails or reaches its cost cap."""
        self.is_complete = False
        """Whether the executor has called `complete`."""
        self.failure: RunFailure | None = None
        self.model = run_config.model
        self.program_version: str | None = None
        self.notices = list(run_config.notices)
        """Warnings for the user, such as a setting that the executor cannot apply."""
        self.usage = RunUsage()
        self.exit_code: int | None = None
        self.trace: Trace | None = None
        """The transcript, or None if the executor has reported none."""
        self.http_session: HttpSession | None = None
        """The connections that this run shares with the other runs of a batch."""
        self.retry_wait_seconds = 0.0
        """How long the executor has waited to retry a request."""
        self._completion_lock = threading.Lock()
        self._result_stat_signatures: deque[tuple[int, int]] = deque(maxlen=_STABLE_POLL_COUNT)

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start `argv` in the working directory, with `env` added to an environment without this program's secrets.

        `options` are passed to `subprocess.Popen`. The process and its descendants are terminated when the run ends.
        """
        options.setdefault("cwd", self.delivery.work_dir)
        options.setdefault("stdin", subprocess.DEVNULL)
        environment = config.copy_environment_without_secrets()
        environment["PWD"] = str(options["cwd"])
        environment.update(env or {})
        return self.processes.spawn(argv, environment, **options)

    def step(self, type: Literal["tool_call", "model_response"], **fields: Any) -> None:
        """Append a step (a tool call or a model response) to the transcript, and log it as progress.

        `type` and `fields` are the fields of a `Step` in version 1 of the transcript (trace) format.
        """
        if self.trace is None:
            self.trace = Trace(self.directory.id, self.delivery.request.profile.id, "run")
        step = Step(f"s{len(self.trace.steps) + 1}", type, **fields)
        self.trace.steps.append(step)
        self.log_step(step)

    def used(
        self, input_tokens: int | None = None, output_tokens: int | None = None, cost_usd: float | None = None
    ) -> None:
        """Record the run's total token usage and cost so far, and stop the run if it is over its cost cap."""
        run_config = self.delivery
        price = run_config.price
        has_tokens = bool(input_tokens or output_tokens)
        # Prefer the cost that the harness (the agent CLI or endpoint) reports, because that cost accounts for cached
        # tokens. A cost of 0 means that the harness has no price for the model.
        has_harness_cost = bool(cost_usd) and run_config.is_priced_by_harness
        if price and has_tokens and not has_harness_cost:
            cost_usd = price.compute_cost(input_tokens or 0, output_tokens or 0)
        self.usage = RunUsage(input_tokens=input_tokens, output_tokens=output_tokens, cost_usd=cost_usd)

        max_cost_usd = run_config.request.max_cost_usd
        if max_cost_usd is None:
            return
        if cost_usd and cost_usd > max_cost_usd:
            self.stop(make_cost_cap_failure(max_cost_usd, f"it has cost ${format_dollars(cost_usd)}"))
        elif has_tokens and not cost_usd and not price and "max_cost_usd" not in run_config.definition.placeholders:
            reason = f"no cost is reported for {run_config.model}, so it could exceed the cap"
            self.stop(make_cost_cap_failure(max_cost_usd, reason))

    def complete(self, result: str) -> None:
        """Write `result` to the result file, and end the task without waiting for `is_done`.

        Any thread or coroutine may call this method. Only the first call has an effect. A run that `stop` has ended
        stays stopped.
        """
        with self._completion_lock:
            if self.is_complete:
                return
            write_atomic(self.directory.result_file, result.encode(errors="replace"), sync=False)
            self.is_complete = True

    def stop(self, failure: RunFailure | None) -> None:
        """End the run with `failure`, or as canceled if it is None. Only the first call has an effect."""
        if not self.stopping.is_set():
            self.failure = failure
            self.stopping.set()

    def log_step(self, step: Step) -> None:
        """Append a progress event for `step` to the run's event log."""
        if step.type == "tool_call":
            string_arguments = [value for value in (step.arguments or {}).values() if isinstance(value, str)]
            first_argument = string_arguments[0] if string_arguments else ""
            self.directory.append_event("tool", f"{step.tool_name} {first_argument}".strip())
        elif step.text:
            self.directory.append_event("text", step.text)

    def poll_result_file(self) -> bool:
        """Return True if the result file is not empty, and its size and mtime equal those at the last two polls."""
        try:
            stat_result = self.directory.result_file.stat()
        except FileNotFoundError:
            return False
        stat_signature = (stat_result.st_size, stat_result.st_mtime_ns)
        self._result_stat_signatures.append(stat_signature)
        return stat_result.st_size > 0 and self._result_stat_signatures.count(stat_signature) == _STABLE_POLL_COUNT
