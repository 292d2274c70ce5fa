"""The operations on evals, which run a profile's eval cases. A case is a task and the assertions on its response.

An "agent" in a route or a parameter is a profile. Each operation imports its implementation when it is called, so that
`directory get` does not load the eval modules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from directory import api, models
from directory.api.base import OperationGroup, operation
from directory.backends.resource_kinds import EVALS


class EvalOperations(OperationGroup):
    @operation("GET /v1/agents/{id}/cases")
    def list_cases(self, id: str, *, ref: str | None = None) -> models.evals.CaseListing:
        """List a profile's own and inherited eval cases, with its descendants and the text of its eval file."""
        from directory.services import eval_files

        return eval_files.list_cases(self.workspace, id, ref)

    @operation("PUT /v1/agents/{id}/cases", scope="write")
    def update_cases(self, id: str, content: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Write a profile's eval file, if it is still at `revision`. The revision "" expects no file."""
        from directory.services import eval_files

        return eval_files.replace_eval_file(self.workspace, id, content, revision)

    @operation("GET /v1/agents/{id}/cases/history", scope="private")
    def list_cases_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions of a profile's eval file, newest first."""
        from directory.services import history

        return history.list_versions(self.workspace, EVALS, id)

    @operation("POST /v1/agents/{id}/cases/restore", scope="write")
    def restore_cases(self, id: str, revision: str, *, replaces: str | None = None) -> models.evals.CaseListing:
        """Restore the version `revision` of a profile's eval file, if the file's current revision is `replaces`."""
        from directory.services import eval_files

        return eval_files.restore_eval_file(self.workspace, id, revision, replaces)

    @operation("POST /v1/agents/{id}/cases", scope="write")
    def save_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None, revision: str | None = None
    ) -> models.evals.CaseListing:
        """Add `case` to a profile's eval file, or replace the one with its id or `previous_id`. Comments are kept."""
        from directory.services import eval_files

        return eval_files.save_case(self.workspace, id, previous_id or case.id, case, revision)

    @operation("POST /v1/agents/{id}/cases/preview", scope="propose", is_dry_run=True)
    def preview_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None
    ) -> models.proposals.ProposedChange:
        """Return the eval file as `save_case` would leave it, as a change for `create_proposal`. Nothing is written."""
        from directory.services import eval_files

        return eval_files.preview_case(self.workspace, id, previous_id or case.id, case)

    @operation("DELETE /v1/agents/{id}/cases/{case_id}", scope="write")
    def delete_case(self, id: str, case_id: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Remove a case from a profile's eval file. The earlier text is saved in history."""
        from directory.services import eval_files

        return eval_files.save_case(self.workspace, id, case_id, None, revision)

    @operation("POST /v1/evals", scope="run", status=202)
    def submit_eval(
        self,
        agents: Sequence[str] = (),
        *,
        cases: Sequence[str] = (),
        against: str | None = None,
        draft: models.evals.EvalDraft | None = None,
        harness: str | None = None,
        models: Sequence[str] = (),
        judge: str | None = None,
        repeat: models.evals.RepeatCount = 1,
        max_cost_usd: models.runs.Dollars | None = None,
        approve: bool = False,
        bisect: bool = False,
        dry_run: bool = False,
        cache: bool = True,
    ) -> models.evals.EvalProgress:
        """Start an eval of the profiles `agents` and their descendants, and return at once.

        `cases` selects cases by id. `against` is a git ref or release label with which the working tree is compared.
        `draft` is an unsaved profile to compare with the saved one. `harness` names the program or endpoint that runs
        the cases, and `judge` names the one that grades rubrics.
        """
        from directory.services import evals

        options = evals.build_options(
            agents=agents,
            cases=cases,
            against=against,
            draft=draft,
            harness=harness,
            models=models,
            judge=judge,
            repeat=repeat,
            max_cost_usd=max_cost_usd,
            approve=approve,
            bisect=bisect,
            dry_run=dry_run,
            cache=cache,
        )
        return evals.submit_eval(self.workspace, options)

    @operation("GET /v1/evals/{id}", scope="run")
    def get_eval(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.evals.EvalProgress:
        """Return an eval's results after `cursor`, waiting up to `wait` seconds for one. Repeat until `done`."""
        return self.workspace.eval_jobs.get_job(id).get_progress(cursor, wait)

    @operation("POST /v1/evals/{id}/cancel", scope="run")
    def cancel_eval(self, id: str) -> models.evals.EvalProgress:
        """Cancel an eval and its runs. The results so far stay cached."""
        return self.workspace.eval_jobs.get_job(id).cancel()

    def evaluate(
        self, *agents: str, on_result: Callable[[models.evals.CaseResult, int], None] | None = None, **options: Any
    ) -> api.EvalReport:
        """Evaluate `agents` and their descendants, by default every profile with cases, and return the report.

        `options` are the parameters of `submit_eval`, plus `jobs` and `cache_dir`. `on_result` receives each result and
        the total number of results. This method has no HTTP route.
        """
        from directory.services import evals

        if agents:
            options["agents"] = agents
        with self._begin_audited_call("run", "evaluate", options):
            return evals.evaluate_profiles(self.workspace, evals.build_options(**options), on_result=on_result)
