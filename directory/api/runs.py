"""The operations on runs and harnesses. A harness is an agent CLI, an endpoint or a plugin that executes a run's task.

Each operation imports its implementation when it is called, so that `directory get` does not load the run modules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from directory import models
from directory.api.base import OperationGroup, get_operation, operation
from directory.models.base import Mode


class RunOperations(OperationGroup):
    @operation("POST /v1/runs/prune", scope="run")
    def prune_runs(
        self, *, older_than_days: models.runs.RetentionDays = 30, keep: NonNegativeInt = 0
    ) -> models.runs.PruneResponse:
        """Delete the records of runs that ended more than `older_than_days` ago, except the newest `keep`."""
        from directory.services import runs

        return runs.prune_runs(self.workspace, older_than_days, keep)

    @operation("POST /v1/runs", scope="run", status=202)
    def submit_run(
        self,
        agent: str,
        task: str,
        *,
        harness: str | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        attachments: Sequence[models.runs.Attachment] = (),
        timeout: models.runs.Seconds | None = None,
        max_cost_usd: models.runs.Dollars | None = None,
        approve: bool = False,
        project_context: bool = False,
    ) -> models.runs.Run:
        """Start `task` as the profile `agent`, and return at once.

        If the harness is busy or suspended, the returned run has already failed. `approve` approves all tool calls in
        advance, so the agent writes files and runs commands without confirmation. `project_context` lets the agent CLI
        load its own instruction files and MCP servers, and requires `approve`.
        """
        from directory.services import runs

        options = runs.RunOptions(
            harness, model, mode, variables, attachments, timeout, max_cost_usd, approve, project_context
        )
        return runs.submit_run(self.workspace, agent, task, options)

    @operation("POST /v1/runs/plan", scope="run", is_dry_run=True)
    def plan_run(
        self,
        agent: str,
        task: str = "",
        *,
        harness: str | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        attachments: Sequence[models.runs.Attachment] = (),
        timeout: models.runs.Seconds | None = None,
        max_cost_usd: models.runs.Dollars | None = None,
        approve: bool = False,
        project_context: bool = False,
    ) -> models.runs.RunPlan:
        """Return the command, the system prompt and the harness's limitations for a run, without starting it."""
        from directory.services import runs

        options = runs.RunOptions(
            harness, model, mode, variables, attachments, timeout, max_cost_usd, approve, project_context
        )
        return runs.plan_run(self.workspace, agent, task, options)

    def submit_interactive_run(self, agent: str, task: str, **options: Any) -> models.runs.Run:
        """Start a run on this process's terminal. It takes the `options` of `submit_run`, and has no HTTP route."""
        from directory.services import runs

        request = get_operation(RunOperations.submit_run).bind_arguments((agent, task), options)
        run_options = runs.RunOptions(**{name: request[name] for name in options}, interactive=True)
        with self._begin_audited_call("run", "submit_run", request):
            return runs.submit_run(self.workspace, agent, task, run_options)

    def plan_interactive_run(self, agent: str, task: str = "", **options: Any) -> models.runs.RunPlan:
        """Like `plan_run`, but return the plan of `submit_interactive_run`. It has no HTTP route."""
        from directory.services import runs

        request = get_operation(RunOperations.plan_run).bind_arguments((agent, task), options)
        run_options = runs.RunOptions(**{name: request[name] for name in options}, interactive=True)
        with self._begin_call("run", request):
            return runs.plan_run(self.workspace, agent, task, run_options)

    @operation("GET /v1/runs", scope="run")
    def list_runs(
        self,
        *,
        agent: str | None = None,
        state: Literal[models.runs.RunState, "active"] | None = None,
        project: str | None = None,
        limit: PositiveInt = 50,
        after: str | None = None,
    ) -> models.runs.RunListing:
        """List the newest runs, without their results. The state `active` matches queued and running runs.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        from directory.services import runs

        return runs.list_runs(self.workspace, agent, state, project, limit, after)

    @operation("GET /v1/runs/{id}/task", scope="run")
    def get_run_task(self, id: str) -> models.runs.RunTask:
        """Return the full text of a run's task. `Run.title` has only the start of that text."""
        from directory.services import runs

        return runs.get_run_task(self.workspace, id)

    @operation("GET /v1/runs/{id}", scope="run")
    def get_run(self, id: str, *, wait: models.runs.WaitSeconds = 0) -> models.runs.Run:
        """Return a run and its result, waiting up to `wait` seconds for it to end. The id `last` is the newest run."""
        from directory.services import runs

        return runs.get_run(self.workspace, id, wait)

    @operation("GET /v1/runs/{id}/events", scope="run")
    def follow_run(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.runs.RunProgress:
        """Return a run's events after `cursor`, waiting up to `wait` seconds for one. Repeat until `done` is true."""
        from directory.services import runs

        return runs.follow_run(self.workspace, id, cursor, wait)

    @operation("POST /v1/runs/{id}/cancel", scope="run")
    def cancel_run(self, id: str) -> models.runs.Run:
        """Cancel a run, and terminate all its processes. A run that has already ended is not changed."""
        from directory.services import runs

        return runs.cancel_run(self.workspace, id)

    @operation("GET /v1/harnesses", scope="run")
    def list_harnesses(self) -> models.runs.HarnessListing:
        """List all harnesses, with the source, availability and load of each."""
        from directory.services import runs

        return runs.list_harnesses(self.workspace)

    @operation("POST /v1/harnesses/rescan", scope="run")
    def rescan_harnesses(self) -> models.runs.HarnessListing:
        """Reload the executor plugins. Runs in progress keep the code that they started with."""
        from directory.services import runs

        return runs.rescan_harnesses(self.workspace)

    @operation("POST /v1/harnesses/{name}/suspend", scope="run")
    def suspend_harness(
        self, name: str, *, reason: str = "", seconds: models.runs.Seconds | None = None
    ) -> models.runs.HarnessRow:
        """Reject new runs on a harness, for `seconds` or until it is resumed. Runs in progress continue."""
        from directory.services import runs

        return runs.suspend_harness(self.workspace, name, reason, seconds)

    @operation("POST /v1/harnesses/{name}/resume", scope="run")
    def resume_harness(self, name: str) -> models.runs.HarnessRow:
        """Accept new runs on a suspended harness."""
        from directory.services import runs

        return runs.resume_harness(self.workspace, name)
