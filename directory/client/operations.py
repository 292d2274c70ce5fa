"""The clients' methods. Generated from directory/api/ by scripts/generate_client.py: do not edit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import JsonValue, NonNegativeInt, PositiveInt

from directory import models
from directory.models.base import DEFAULT_PROFILE, FileText, Mode
from directory.operation import Operation, R


class SyncOperations(ABC):
    @abstractmethod
    def _call(self, operation: Operation[R], arguments: dict[str, Any]) -> R:
        """Send `operation` with `arguments` to the server, and return its result."""

    def list(
        self,
        q: str | None = None,
        *,
        limit: PositiveInt | None = None,
        after: str | None = None,
        deleted: bool = False,
        ref: str | None = None,
    ) -> models.profiles.ProfileListing:
        """List all profiles by id, or those that match `q` by relevance. With `deleted`, list the deleted profiles.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        return self._call(LIST, {"q": q, "limit": limit, "after": after, "deleted": deleted, "ref": ref})

    def get(self, id: str, *, raw: bool = False, ref: str | None = None) -> models.profiles.Profile:
        """Return the resolved profile, and with `raw` its file. A broken inheritance chain sets `inheritance_error`.

        In every read, `id@ref` or `ref` reads that release label, or the project at that git tag, branch or commit.
        """
        return self._call(GET, {"id": id, "raw": raw, "ref": ref})

    def prompt(
        self,
        id: str = DEFAULT_PROFILE,
        *,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        key: str | None = None,
        ref: str | None = None,
    ) -> str:
        """Return the profile's complete system prompt. An inheritance error or an empty prompt fails (D415).

        At a release label with a canary, `key` (a user or conversation id) selects the stable version or the canary.
        """
        return self._call(PROMPT, {"id": id, "mode": mode, "variables": variables, "key": key, "ref": ref})

    def source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the text of the profile's file, even if it is invalid."""
        return self._call(SOURCE, {"id": id, "ref": ref})

    def create(self, id: str, content: str) -> models.profiles.WriteResponse:
        """Add a profile to the project. It may shadow a built-in profile or that of an installed package."""
        return self._call(CREATE, {"id": id, "content": content})

    def update(self, id: str, content: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Replace a profile's file, if it is still at `revision`. A built-in profile is copied to the project."""
        return self._call(UPDATE, {"id": id, "content": content, "revision": revision})

    def patch(
        self,
        id: str,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        revision: str | None = None,
    ) -> models.profiles.WriteResponse:
        """Change the keys in `set`, remove those in `unset`, or replace `body`. Every other byte is preserved."""
        return self._call(PATCH, {"id": id, "set": set, "unset": unset, "body": body, "revision": revision})

    def delete(self, id: str, *, revision: str | None = None, force: bool = False) -> models.profiles.DeleteResponse:
        """Delete a profile and its eval file, and save them in history. A profile that it shadowed is served again.

        If an id that a profile extends would then resolve to another file, the deletion is rejected (D414) unless
        `force` is set.
        """
        return self._call(DELETE, {"id": id, "revision": revision, "force": force})

    def history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        return self._call(HISTORY, {"id": id})

    def restore(self, id: str, revision: str, *, replaces: str | None = None) -> models.profiles.WriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        return self._call(RESTORE, {"id": id, "revision": revision, "replaces": replaces})

    def rename(self, id: str, to: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Rename a profile, with its history and the `extends` of its children. If interrupted, repeat the call."""
        return self._call(RENAME, {"id": id, "to": to, "revision": revision})

    def preview(
        self,
        id: str,
        content: str | None = None,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
    ) -> models.profiles.PreviewResponse:
        """Resolve a draft without saving it. The edits apply to `content`, or by default to the stored file."""
        return self._call(
            PREVIEW,
            {
                "id": id,
                "content": content,
                "set": set,
                "unset": unset,
                "body": body,
                "mode": mode,
                "variables": variables,
            },
        )

    def add_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Add `functions` to the list in the profile's file. If all are already listed, nothing is written."""
        return self._call(ADD_FUNCTIONS, {"id": id, "functions": functions, "revision": revision})

    def remove_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Remove `functions` from the list in the profile's file. If none is listed, nothing is written."""
        return self._call(REMOVE_FUNCTIONS, {"id": id, "functions": functions, "revision": revision})

    def list_system_prompts(
        self, *, deleted: bool = False, ref: str | None = None
    ) -> models.prompts.SystemPromptListing:
        """List all system prompts by name. With `deleted`, list the deleted system prompts."""
        return self._call(LIST_SYSTEM_PROMPTS, {"deleted": deleted, "ref": ref})

    def get_system_prompt(self, name: str, *, raw: bool = False, ref: str | None = None) -> models.prompts.SystemPrompt:
        """Return a system prompt's body, and with `raw` its whole file."""
        return self._call(GET_SYSTEM_PROMPT, {"name": name, "raw": raw, "ref": ref})

    def system_prompt_source(self, name: str, *, ref: str | None = None) -> FileText:
        """Return the text of the system prompt's file, even if it is invalid."""
        return self._call(SYSTEM_PROMPT_SOURCE, {"name": name, "ref": ref})

    def create_system_prompt(self, name: str, content: str) -> models.prompts.SystemPromptWriteResponse:
        """Add a system prompt to the project."""
        return self._call(CREATE_SYSTEM_PROMPT, {"name": name, "content": content})

    def update_system_prompt(
        self, name: str, content: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Replace a system prompt's file, if it is still at `revision`. A built-in one is copied to the project."""
        return self._call(UPDATE_SYSTEM_PROMPT, {"name": name, "content": content, "revision": revision})

    def patch_system_prompt(
        self,
        name: str,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        revision: str | None = None,
    ) -> models.prompts.SystemPromptWriteResponse:
        """Change the keys in `set`, remove those in `unset`, or replace `body`. Every other byte is preserved."""
        return self._call(
            PATCH_SYSTEM_PROMPT, {"name": name, "set": set, "unset": unset, "body": body, "revision": revision}
        )

    def delete_system_prompt(
        self, name: str, *, revision: str | None = None, force: bool = False
    ) -> models.prompts.SystemPromptDeleteResponse:
        """Delete a system prompt, and save its text in history.

        Files in different subdirectories can map to one name. If a name that a profile includes would then resolve to
        another file, the deletion is rejected (D414) unless `force` is set.
        """
        return self._call(DELETE_SYSTEM_PROMPT, {"name": name, "revision": revision, "force": force})

    def system_prompt_history(self, name: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        return self._call(SYSTEM_PROMPT_HISTORY, {"name": name})

    def restore_system_prompt(
        self, name: str, revision: str, *, replaces: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        return self._call(RESTORE_SYSTEM_PROMPT, {"name": name, "revision": revision, "replaces": replaces})

    def rename_system_prompt(
        self, name: str, to: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Rename a system prompt, with its history and every `include` that names it."""
        return self._call(RENAME_SYSTEM_PROMPT, {"name": name, "to": to, "revision": revision})

    def preview_system_prompt(
        self,
        name: str,
        content: str | None = None,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
    ) -> models.profiles.PreviewResponse:
        """Parse a draft without saving it, and list the profiles that it would change."""
        return self._call(
            PREVIEW_SYSTEM_PROMPT, {"name": name, "content": content, "set": set, "unset": unset, "body": body}
        )

    def list_skills(
        self,
        *,
        limit: PositiveInt | None = None,
        after: str | None = None,
        include_references: bool = False,
        ref: str | None = None,
    ) -> models.skills.SkillListing:
        """List the skills by id. For the next page, pass the response's `next` as `after`.

        `include_references` also lists the Markdown files within each skill's directory.
        """
        return self._call(
            LIST_SKILLS, {"limit": limit, "after": after, "include_references": include_references, "ref": ref}
        )

    def get_skill(self, id: str, *, ref: str | None = None) -> models.skills.Skill:
        """Return the skill `id` or `id/index`, whichever is in the directory of higher precedence."""
        return self._call(GET_SKILL, {"id": id, "ref": ref})

    def list_skill_files(
        self, id: str, *, limit: PositiveInt | None = None, after: str | None = None, ref: str | None = None
    ) -> models.skills.SkillFileListing:
        """List a skill's files (SKILL.md, scripts, references and assets) by path.

        For the next page, pass the response's `next` as `after`.
        """
        return self._call(LIST_SKILL_FILES, {"id": id, "limit": limit, "after": after, "ref": ref})

    def get_skill_file(self, id: str, path: str, *, ref: str | None = None) -> models.skills.SkillFileContent:
        """Return the file at `path` in a skill, such as scripts/fill.py. A binary file's content is in Base64."""
        return self._call(GET_SKILL_FILE, {"id": id, "path": path, "ref": ref})

    def get_skill_source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the stored text of a skill's SKILL.md, even if it is invalid."""
        return self._call(GET_SKILL_SOURCE, {"id": id, "ref": ref})

    def update_skill(self, id: str, content: str, *, revision: str | None = None) -> models.skills.SkillWriteResponse:
        """Replace a skill's SKILL.md with `content`, if it is still at `revision`."""
        return self._call(UPDATE_SKILL, {"id": id, "content": content, "revision": revision})

    def list_skill_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier texts of a skill's SKILL.md, newest first."""
        return self._call(LIST_SKILL_HISTORY, {"id": id})

    def restore_skill(self, id: str, revision: str, *, replaces: str | None = None) -> models.skills.SkillWriteResponse:
        """Write the version `revision` of a skill's SKILL.md, if the file is still at the revision `replaces`."""
        return self._call(RESTORE_SKILL, {"id": id, "revision": revision, "replaces": replaces})

    def list_bundles(self) -> models.bundles.BundleListing:
        """List the installed bundles, and the ids that each provides."""
        return self._call(LIST_BUNDLES, {})

    def refs(self) -> models.git.RefListing:
        """List the tags and branches at which a profile can be read, as `id@ref`."""
        return self._call(REFS, {})

    def commits(self, id: str, *, ref: str | None = None, limit: PositiveInt = 50) -> models.git.CommitListing:
        """List the commits, up to `ref` or HEAD, that changed a file which the profile now depends on."""
        return self._call(COMMITS, {"id": id, "ref": ref, "limit": limit})

    def prune_runs(
        self, *, older_than_days: models.runs.RetentionDays = 30, keep: NonNegativeInt = 0
    ) -> models.runs.PruneResponse:
        """Delete the records of runs that ended more than `older_than_days` ago, except the newest `keep`."""
        return self._call(PRUNE_RUNS, {"older_than_days": older_than_days, "keep": keep})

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
        return self._call(
            SUBMIT_RUN,
            {
                "agent": agent,
                "task": task,
                "harness": harness,
                "model": model,
                "mode": mode,
                "variables": variables,
                "attachments": attachments,
                "timeout": timeout,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "project_context": project_context,
            },
        )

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
        return self._call(
            PLAN_RUN,
            {
                "agent": agent,
                "task": task,
                "harness": harness,
                "model": model,
                "mode": mode,
                "variables": variables,
                "attachments": attachments,
                "timeout": timeout,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "project_context": project_context,
            },
        )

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
        return self._call(
            LIST_RUNS, {"agent": agent, "state": state, "project": project, "limit": limit, "after": after}
        )

    def get_run_task(self, id: str) -> models.runs.RunTask:
        """Return the full text of a run's task. `Run.title` has only the start of that text."""
        return self._call(GET_RUN_TASK, {"id": id})

    def get_run(self, id: str, *, wait: models.runs.WaitSeconds = 0) -> models.runs.Run:
        """Return a run and its result, waiting up to `wait` seconds for it to end. The id `last` is the newest run."""
        return self._call(GET_RUN, {"id": id, "wait": wait})

    def follow_run(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.runs.RunProgress:
        """Return a run's events after `cursor`, waiting up to `wait` seconds for one. Repeat until `done` is true."""
        return self._call(FOLLOW_RUN, {"id": id, "cursor": cursor, "wait": wait})

    def cancel_run(self, id: str) -> models.runs.Run:
        """Cancel a run, and terminate all its processes. A run that has already ended is not changed."""
        return self._call(CANCEL_RUN, {"id": id})

    def list_harnesses(self) -> models.runs.HarnessListing:
        """List all harnesses, with the source, availability and load of each."""
        return self._call(LIST_HARNESSES, {})

    def rescan_harnesses(self) -> models.runs.HarnessListing:
        """Reload the executor plugins. Runs in progress keep the code that they started with."""
        return self._call(RESCAN_HARNESSES, {})

    def suspend_harness(
        self, name: str, *, reason: str = "", seconds: models.runs.Seconds | None = None
    ) -> models.runs.HarnessRow:
        """Reject new runs on a harness, for `seconds` or until it is resumed. Runs in progress continue."""
        return self._call(SUSPEND_HARNESS, {"name": name, "reason": reason, "seconds": seconds})

    def resume_harness(self, name: str) -> models.runs.HarnessRow:
        """Accept new runs on a suspended harness."""
        return self._call(RESUME_HARNESS, {"name": name})

    def outline(self, *, since: str | None = None) -> models.editor.ProjectOutline:
        """List summaries of all profiles and system prompts, or of those that changed after the cursor `since`."""
        return self._call(OUTLINE, {"since": since})

    def choices(self) -> models.editor.ChoicesByField:
        """Return the suggested values for each key: the known ones, and those that this project's profiles use."""
        return self._call(CHOICES, {})

    def parents(self, id: str | None = None) -> models.editor.ParentListing:
        """List the profiles that `id`, or a new profile, can extend without causing an inheritance error."""
        return self._call(PARENTS, {"id": id})

    def draft(
        self,
        kind: models.editor.EditableKind,
        id: str | None = None,
        *,
        new: bool = False,
        content: str | None = None,
        text: str | None = None,
        set: dict[str, JsonValue] | None = None,
        yaml: dict[str, str] | None = None,
        rows: models.editor.KeyValueRows | None = None,
        body: str | None = None,
        merge: bool = False,
        choices: dict[str, models.editor.MergeSide] | None = None,
        mode: Mode | None = None,
        html: bool = False,
        review: bool = True,
    ) -> models.editor.DraftResponse:
        """Apply edits to `content`, or by default to the saved file, and resolve the result.

        `text` replaces the whole file, and preserves its line endings. Then `set` assigns keys (null removes one),
        `yaml` assigns keys from YAML text, `rows` replaces all `variables` or all `extra` keys with pairs of name and
        value, and `body` replaces the body. A key that already has its value is not rewritten. With `merge`, the edits
        to `content` are merged into the saved file; `choices` maps each conflict's id to the side to keep, by default
        "mine". A `new` draft with no `id` derives one from its name.
        """
        return self._call(
            DRAFT,
            {
                "kind": kind,
                "id": id,
                "new": new,
                "content": content,
                "text": text,
                "set": set,
                "yaml": yaml,
                "rows": rows,
                "body": body,
                "merge": merge,
                "choices": choices,
                "mode": mode,
                "html": html,
                "review": review,
            },
        )

    def plan_section_edit(
        self, id: str, content: str, action: models.editor.SectionAction, name: str
    ) -> models.editor.SectionEditResponse:
        """Return the `sections` key and the body with which the draft `content` edits the inherited section `name`.

        Unless the body has that heading, "replace" adds a copy of the section to it, and "append" adds the heading.
        """
        return self._call(PLAN_SECTION_EDIT, {"id": id, "content": content, "action": action, "name": name})

    def past_version(self, kind: models.editor.EditableKind, id: str, revision: str) -> models.editor.FileVersion:
        """Return the version `revision` from history, and the diff that restoring it would apply."""
        return self._call(PAST_VERSION, {"kind": kind, "id": id, "revision": revision})

    def removal(self, kind: models.editor.EditableKind, id: str) -> models.editor.DeletionPreview:
        """Return the effect of deleting `id`, including the overridden file that `id` would then resolve to."""
        return self._call(REMOVAL, {"kind": kind, "id": id})

    def check_impact(
        self, kind: models.editor.EditableKind, id: str, *, content: str | None = None, version: str | None = None
    ) -> models.editor.WriteImpact:
        """List the profiles that could not run after a write.

        The write saves `content`, or restores the revision `version`. With neither, it deletes the file.
        """
        return self._call(CHECK_IMPACT, {"kind": kind, "id": id, "content": content, "version": version})

    def find_successor(
        self, kind: models.editor.EditableKind, id: str, revision: str, *, since: str | None = None
    ) -> models.editor.SuccessorResponse:
        """Find the current id of a renamed file, whose former id was `id` and whose revision was then `revision`.

        With the event cursor `since`, files that already existed at that cursor are excluded.
        """
        return self._call(FIND_SUCCESSOR, {"kind": kind, "id": id, "revision": revision, "since": since})

    def get_git_state(self) -> models.git.GitState:
        """Return a signature of the repository's refs, to poll for new commits and tags."""
        return self._call(GET_GIT_STATE, {})

    def git_history(self, kind: models.editor.EditableKind, id: str) -> models.git.GitHistory:
        """List the newest tags and branches, and a profile's last commits. Both are empty if git fails."""
        return self._call(GIT_HISTORY, {"kind": kind, "id": id})

    def at_ref(self, kind: models.editor.EditableKind, id: str, ref: str) -> models.editor.RefComparison:
        """Compare the current file with its version at the git tag, branch or commit `ref`. Renames are followed."""
        return self._call(AT_REF, {"kind": kind, "id": id, "ref": ref})

    def list_cases(self, id: str, *, ref: str | None = None) -> models.evals.CaseListing:
        """List a profile's own and inherited eval cases, with its descendants and the text of its eval file."""
        return self._call(LIST_CASES, {"id": id, "ref": ref})

    def update_cases(self, id: str, content: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Write a profile's eval file, if it is still at `revision`. The revision "" expects no file."""
        return self._call(UPDATE_CASES, {"id": id, "content": content, "revision": revision})

    def list_cases_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions of a profile's eval file, newest first."""
        return self._call(LIST_CASES_HISTORY, {"id": id})

    def restore_cases(self, id: str, revision: str, *, replaces: str | None = None) -> models.evals.CaseListing:
        """Restore the version `revision` of a profile's eval file, if the file's current revision is `replaces`."""
        return self._call(RESTORE_CASES, {"id": id, "revision": revision, "replaces": replaces})

    def save_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None, revision: str | None = None
    ) -> models.evals.CaseListing:
        """Add `case` to a profile's eval file, or replace the one with its id or `previous_id`. Comments are kept."""
        return self._call(SAVE_CASE, {"id": id, "case": case, "previous_id": previous_id, "revision": revision})

    def preview_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None
    ) -> models.proposals.ProposedChange:
        """Return the eval file as `save_case` would leave it, as a change for `create_proposal`. Nothing is written."""
        return self._call(PREVIEW_CASE, {"id": id, "case": case, "previous_id": previous_id})

    def delete_case(self, id: str, case_id: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Remove a case from a profile's eval file. The earlier text is saved in history."""
        return self._call(DELETE_CASE, {"id": id, "case_id": case_id, "revision": revision})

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
        return self._call(
            SUBMIT_EVAL,
            {
                "agents": agents,
                "cases": cases,
                "against": against,
                "draft": draft,
                "harness": harness,
                "models": models,
                "judge": judge,
                "repeat": repeat,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "bisect": bisect,
                "dry_run": dry_run,
                "cache": cache,
            },
        )

    def get_eval(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.evals.EvalProgress:
        """Return an eval's results after `cursor`, waiting up to `wait` seconds for one. Repeat until `done`."""
        return self._call(GET_EVAL, {"id": id, "cursor": cursor, "wait": wait})

    def cancel_eval(self, id: str) -> models.evals.EvalProgress:
        """Cancel an eval and its runs. The results so far stay cached."""
        return self._call(CANCEL_EVAL, {"id": id})

    def render_profile(
        self,
        id: str,
        *,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        key: str | None = None,
        ref: str | None = None,
    ) -> models.releases.RenderedProfile:
        """Return the complete system prompt with the digest, model, tools and other settings of the same version.

        It fails with the same errors as `prompt`. At a release label with a canary, `key` (a user or conversation id)
        selects the stable version or the canary.
        """
        return self._call(RENDER_PROFILE, {"id": id, "mode": mode, "variables": variables, "key": key, "ref": ref})

    def list_releases(self) -> models.releases.ReleaseListing:
        """List the labels, and each agent's release in them, with whether its files have changed since."""
        return self._call(LIST_RELEASES, {})

    def release_log(
        self, label: str, *, id: str | None = None, limit: PositiveInt = 100, after: str | None = None
    ) -> models.releases.ReleaseLog:
        """List the steps of a label, or those that changed the profile `id`, newest first.

        If `limit` truncates the log, pass its `next` as `after` to get the next page.
        """
        return self._call(RELEASE_LOG, {"label": label, "id": id, "limit": limit, "after": after})

    def preview_promotion(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
    ) -> models.releases.PromotionResponse:
        """Return what `promote` would change, with the resolved diff, and write nothing."""
        return self._call(
            PREVIEW_PROMOTION, {"label": label, "ids": ids, "all": all, "source": source, "percent": percent}
        )

    def promote(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
        require_evals: bool = False,
        harness: str | None = None,
        message: str = "",
        expect: str | None = None,
    ) -> models.releases.PromotionResponse:
        """Release `ids`, or `all` profiles, to `label` in one step, from the working tree or from `source`.

        `source` is a git ref or a label. With `percent`, the profiles are released as a canary to that percentage of
        the routing keys. `require_evals` runs the profiles' evals first (on `harness`, if given), and rejects the
        promotion unless the evals pass. `expect` is the `plan` of a preview: if the changes would now differ, the
        promotion is rejected (D412).
        """
        return self._call(
            PROMOTE,
            {
                "label": label,
                "ids": ids,
                "all": all,
                "source": source,
                "percent": percent,
                "require_evals": require_evals,
                "harness": harness,
                "message": message,
                "expect": expect,
            },
        )

    def rollback(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        message: str = "",
        dry_run: bool = False,
        expect: str | None = None,
    ) -> models.releases.StepResponse:
        """Undo the last active step of `label`, or the last one on each of `ids`. This ends a canary.

        `expect` is the `plan` of a `dry_run`: if the rollback would now differ, it is rejected (D412).
        """
        return self._call(
            ROLLBACK, {"label": label, "ids": ids, "message": message, "dry_run": dry_run, "expect": expect}
        )

    def remove_release(self, label: str, ids: Sequence[str] = (), *, message: str = "") -> models.releases.StepResponse:
        """Remove `ids`, or every id, from `label`. The label stays, so a git tag of its name stays hidden."""
        return self._call(REMOVE_RELEASE, {"label": label, "ids": ids, "message": message})

    def prune_releases(self) -> models.releases.ReleasePruneResponse:
        """Delete the snapshots and skill files that no label or rollback can reach."""
        return self._call(PRUNE_RELEASES, {})

    def create_proposal(
        self, title: str, changes: Sequence[models.proposals.ProposedChange]
    ) -> models.proposals.ProposalWriteResponse:
        """Propose new texts for one or more files. They take effect only when a reviewer applies or merges them.

        Each change has the whole file as `content`, and the `revision` that was read. A profile with the changes can be
        read as `id@branch`, with the response's `branch`.
        """
        return self._call(CREATE_PROPOSAL, {"title": title, "changes": changes})

    def list_proposals(
        self,
        *,
        state: Literal[models.proposals.ProposalState, "all"] = "open",
        limit: PositiveInt = 100,
        after: str | None = None,
    ) -> models.proposals.ProposalListing:
        """List the proposals in `state`, newest first. For the next page, pass the response's `next` as `after`."""
        return self._call(LIST_PROPOSALS, {"state": state, "limit": limit, "after": after})

    def get_proposal(self, id: str) -> models.proposals.ProposalReview:
        """Return a proposal with its texts, its resolved diff, the profiles that it affects, and their eval cases."""
        return self._call(GET_PROPOSAL, {"id": id})

    def update_proposal(
        self,
        id: str,
        *,
        title: str | None = None,
        changes: Sequence[models.proposals.ProposedChange] | None = None,
        commit: str | None = None,
    ) -> models.proposals.ProposalWriteResponse:
        """Replace the title, or all the changes, of your own open proposal, if it is still at `commit`."""
        return self._call(UPDATE_PROPOSAL, {"id": id, "title": title, "changes": changes, "commit": commit})

    def withdraw_proposal(self, id: str) -> models.proposals.Proposal:
        """Close your own open proposal. Its texts can still be read."""
        return self._call(WITHDRAW_PROPOSAL, {"id": id})

    def apply_proposal(self, id: str, *, commit: str | None = None) -> models.proposals.ProposalWriteResponse:
        """Write a proposal's files, if it is still at the `commit` that was reviewed.

        A file that has changed since is merged. On a conflict, nothing is written, the proposal stays open with the
        reason in `sent_back`, and the call fails with D412.
        """
        return self._call(APPLY_PROPOSAL, {"id": id, "commit": commit})

    def reject_proposal(self, id: str, *, reason: str = "") -> models.proposals.Proposal:
        """Close a proposal without applying it. Its author sees `reason`, and its texts can still be read."""
        return self._call(REJECT_PROPOSAL, {"id": id, "reason": reason})

    def get_forge_status(self) -> models.proposals.ForgeStatus:
        """Return the commits and proposals that a server with `--git-remote` has not pushed yet, and the reason."""
        return self._call(GET_FORGE_STATUS, {})

    def list_audit_records(
        self, *, principal: str | None = None, limit: models.audit.AuditPageSize = 100, after: str | None = None
    ) -> models.audit.AuditListing:
        """List the project's writes, promotions, runs and denied requests, and token changes, newest first.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        return self._call(LIST_AUDIT_RECORDS, {"principal": principal, "limit": limit, "after": after})


class AsyncOperations(ABC):
    @abstractmethod
    async def _call(self, operation: Operation[R], arguments: dict[str, Any]) -> R:
        """Send `operation` with `arguments` to the server, and return its result."""

    async def list(
        self,
        q: str | None = None,
        *,
        limit: PositiveInt | None = None,
        after: str | None = None,
        deleted: bool = False,
        ref: str | None = None,
    ) -> models.profiles.ProfileListing:
        """List all profiles by id, or those that match `q` by relevance. With `deleted`, list the deleted profiles.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        return await self._call(LIST, {"q": q, "limit": limit, "after": after, "deleted": deleted, "ref": ref})

    async def get(self, id: str, *, raw: bool = False, ref: str | None = None) -> models.profiles.Profile:
        """Return the resolved profile, and with `raw` its file. A broken inheritance chain sets `inheritance_error`.

        In every read, `id@ref` or `ref` reads that release label, or the project at that git tag, branch or commit.
        """
        return await self._call(GET, {"id": id, "raw": raw, "ref": ref})

    async def prompt(
        self,
        id: str = DEFAULT_PROFILE,
        *,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        key: str | None = None,
        ref: str | None = None,
    ) -> str:
        """Return the profile's complete system prompt. An inheritance error or an empty prompt fails (D415).

        At a release label with a canary, `key` (a user or conversation id) selects the stable version or the canary.
        """
        return await self._call(PROMPT, {"id": id, "mode": mode, "variables": variables, "key": key, "ref": ref})

    async def source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the text of the profile's file, even if it is invalid."""
        return await self._call(SOURCE, {"id": id, "ref": ref})

    async def create(self, id: str, content: str) -> models.profiles.WriteResponse:
        """Add a profile to the project. It may shadow a built-in profile or that of an installed package."""
        return await self._call(CREATE, {"id": id, "content": content})

    async def update(self, id: str, content: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Replace a profile's file, if it is still at `revision`. A built-in profile is copied to the project."""
        return await self._call(UPDATE, {"id": id, "content": content, "revision": revision})

    async def patch(
        self,
        id: str,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        revision: str | None = None,
    ) -> models.profiles.WriteResponse:
        """Change the keys in `set`, remove those in `unset`, or replace `body`. Every other byte is preserved."""
        return await self._call(PATCH, {"id": id, "set": set, "unset": unset, "body": body, "revision": revision})

    async def delete(
        self, id: str, *, revision: str | None = None, force: bool = False
    ) -> models.profiles.DeleteResponse:
        """Delete a profile and its eval file, and save them in history. A profile that it shadowed is served again.

        If an id that a profile extends would then resolve to another file, the deletion is rejected (D414) unless
        `force` is set.
        """
        return await self._call(DELETE, {"id": id, "revision": revision, "force": force})

    async def history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        return await self._call(HISTORY, {"id": id})

    async def restore(self, id: str, revision: str, *, replaces: str | None = None) -> models.profiles.WriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        return await self._call(RESTORE, {"id": id, "revision": revision, "replaces": replaces})

    async def rename(self, id: str, to: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Rename a profile, with its history and the `extends` of its children. If interrupted, repeat the call."""
        return await self._call(RENAME, {"id": id, "to": to, "revision": revision})

    async def preview(
        self,
        id: str,
        content: str | None = None,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
    ) -> models.profiles.PreviewResponse:
        """Resolve a draft without saving it. The edits apply to `content`, or by default to the stored file."""
        return await self._call(
            PREVIEW,
            {
                "id": id,
                "content": content,
                "set": set,
                "unset": unset,
                "body": body,
                "mode": mode,
                "variables": variables,
            },
        )

    async def add_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Add `functions` to the list in the profile's file. If all are already listed, nothing is written."""
        return await self._call(ADD_FUNCTIONS, {"id": id, "functions": functions, "revision": revision})

    async def remove_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Remove `functions` from the list in the profile's file. If none is listed, nothing is written."""
        return await self._call(REMOVE_FUNCTIONS, {"id": id, "functions": functions, "revision": revision})

    async def list_system_prompts(
        self, *, deleted: bool = False, ref: str | None = None
    ) -> models.prompts.SystemPromptListing:
        """List all system prompts by name. With `deleted`, list the deleted system prompts."""
        return await self._call(LIST_SYSTEM_PROMPTS, {"deleted": deleted, "ref": ref})

    async def get_system_prompt(
        self, name: str, *, raw: bool = False, ref: str | None = None
    ) -> models.prompts.SystemPrompt:
        """Return a system prompt's body, and with `raw` its whole file."""
        return await self._call(GET_SYSTEM_PROMPT, {"name": name, "raw": raw, "ref": ref})

    async def system_prompt_source(self, name: str, *, ref: str | None = None) -> FileText:
        """Return the text of the system prompt's file, even if it is invalid."""
        return await self._call(SYSTEM_PROMPT_SOURCE, {"name": name, "ref": ref})

    async def create_system_prompt(self, name: str, content: str) -> models.prompts.SystemPromptWriteResponse:
        """Add a system prompt to the project."""
        return await self._call(CREATE_SYSTEM_PROMPT, {"name": name, "content": content})

    async def update_system_prompt(
        self, name: str, content: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Replace a system prompt's file, if it is still at `revision`. A built-in one is copied to the project."""
        return await self._call(UPDATE_SYSTEM_PROMPT, {"name": name, "content": content, "revision": revision})

    async def patch_system_prompt(
        self,
        name: str,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
        revision: str | None = None,
    ) -> models.prompts.SystemPromptWriteResponse:
        """Change the keys in `set`, remove those in `unset`, or replace `body`. Every other byte is preserved."""
        return await self._call(
            PATCH_SYSTEM_PROMPT, {"name": name, "set": set, "unset": unset, "body": body, "revision": revision}
        )

    async def delete_system_prompt(
        self, name: str, *, revision: str | None = None, force: bool = False
    ) -> models.prompts.SystemPromptDeleteResponse:
        """Delete a system prompt, and save its text in history.

        Files in different subdirectories can map to one name. If a name that a profile includes would then resolve to
        another file, the deletion is rejected (D414) unless `force` is set.
        """
        return await self._call(DELETE_SYSTEM_PROMPT, {"name": name, "revision": revision, "force": force})

    async def system_prompt_history(self, name: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        return await self._call(SYSTEM_PROMPT_HISTORY, {"name": name})

    async def restore_system_prompt(
        self, name: str, revision: str, *, replaces: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        return await self._call(RESTORE_SYSTEM_PROMPT, {"name": name, "revision": revision, "replaces": replaces})

    async def rename_system_prompt(
        self, name: str, to: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Rename a system prompt, with its history and every `include` that names it."""
        return await self._call(RENAME_SYSTEM_PROMPT, {"name": name, "to": to, "revision": revision})

    async def preview_system_prompt(
        self,
        name: str,
        content: str | None = None,
        *,
        set: dict[str, JsonValue] | None = None,
        unset: Sequence[str] = (),
        body: str | None = None,
    ) -> models.profiles.PreviewResponse:
        """Parse a draft without saving it, and list the profiles that it would change."""
        return await self._call(
            PREVIEW_SYSTEM_PROMPT, {"name": name, "content": content, "set": set, "unset": unset, "body": body}
        )

    async def list_skills(
        self,
        *,
        limit: PositiveInt | None = None,
        after: str | None = None,
        include_references: bool = False,
        ref: str | None = None,
    ) -> models.skills.SkillListing:
        """List the skills by id. For the next page, pass the response's `next` as `after`.

        `include_references` also lists the Markdown files within each skill's directory.
        """
        return await self._call(
            LIST_SKILLS, {"limit": limit, "after": after, "include_references": include_references, "ref": ref}
        )

    async def get_skill(self, id: str, *, ref: str | None = None) -> models.skills.Skill:
        """Return the skill `id` or `id/index`, whichever is in the directory of higher precedence."""
        return await self._call(GET_SKILL, {"id": id, "ref": ref})

    async def list_skill_files(
        self, id: str, *, limit: PositiveInt | None = None, after: str | None = None, ref: str | None = None
    ) -> models.skills.SkillFileListing:
        """List a skill's files (SKILL.md, scripts, references and assets) by path.

        For the next page, pass the response's `next` as `after`.
        """
        return await self._call(LIST_SKILL_FILES, {"id": id, "limit": limit, "after": after, "ref": ref})

    async def get_skill_file(self, id: str, path: str, *, ref: str | None = None) -> models.skills.SkillFileContent:
        """Return the file at `path` in a skill, such as scripts/fill.py. A binary file's content is in Base64."""
        return await self._call(GET_SKILL_FILE, {"id": id, "path": path, "ref": ref})

    async def get_skill_source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the stored text of a skill's SKILL.md, even if it is invalid."""
        return await self._call(GET_SKILL_SOURCE, {"id": id, "ref": ref})

    async def update_skill(
        self, id: str, content: str, *, revision: str | None = None
    ) -> models.skills.SkillWriteResponse:
        """Replace a skill's SKILL.md with `content`, if it is still at `revision`."""
        return await self._call(UPDATE_SKILL, {"id": id, "content": content, "revision": revision})

    async def list_skill_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier texts of a skill's SKILL.md, newest first."""
        return await self._call(LIST_SKILL_HISTORY, {"id": id})

    async def restore_skill(
        self, id: str, revision: str, *, replaces: str | None = None
    ) -> models.skills.SkillWriteResponse:
        """Write the version `revision` of a skill's SKILL.md, if the file is still at the revision `replaces`."""
        return await self._call(RESTORE_SKILL, {"id": id, "revision": revision, "replaces": replaces})

    async def list_bundles(self) -> models.bundles.BundleListing:
        """List the installed bundles, and the ids that each provides."""
        return await self._call(LIST_BUNDLES, {})

    async def refs(self) -> models.git.RefListing:
        """List the tags and branches at which a profile can be read, as `id@ref`."""
        return await self._call(REFS, {})

    async def commits(self, id: str, *, ref: str | None = None, limit: PositiveInt = 50) -> models.git.CommitListing:
        """List the commits, up to `ref` or HEAD, that changed a file which the profile now depends on."""
        return await self._call(COMMITS, {"id": id, "ref": ref, "limit": limit})

    async def prune_runs(
        self, *, older_than_days: models.runs.RetentionDays = 30, keep: NonNegativeInt = 0
    ) -> models.runs.PruneResponse:
        """Delete the records of runs that ended more than `older_than_days` ago, except the newest `keep`."""
        return await self._call(PRUNE_RUNS, {"older_than_days": older_than_days, "keep": keep})

    async def submit_run(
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
        return await self._call(
            SUBMIT_RUN,
            {
                "agent": agent,
                "task": task,
                "harness": harness,
                "model": model,
                "mode": mode,
                "variables": variables,
                "attachments": attachments,
                "timeout": timeout,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "project_context": project_context,
            },
        )

    async def plan_run(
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
        return await self._call(
            PLAN_RUN,
            {
                "agent": agent,
                "task": task,
                "harness": harness,
                "model": model,
                "mode": mode,
                "variables": variables,
                "attachments": attachments,
                "timeout": timeout,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "project_context": project_context,
            },
        )

    async def list_runs(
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
        return await self._call(
            LIST_RUNS, {"agent": agent, "state": state, "project": project, "limit": limit, "after": after}
        )

    async def get_run_task(self, id: str) -> models.runs.RunTask:
        """Return the full text of a run's task. `Run.title` has only the start of that text."""
        return await self._call(GET_RUN_TASK, {"id": id})

    async def get_run(self, id: str, *, wait: models.runs.WaitSeconds = 0) -> models.runs.Run:
        """Return a run and its result, waiting up to `wait` seconds for it to end. The id `last` is the newest run."""
        return await self._call(GET_RUN, {"id": id, "wait": wait})

    async def follow_run(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.runs.RunProgress:
        """Return a run's events after `cursor`, waiting up to `wait` seconds for one. Repeat until `done` is true."""
        return await self._call(FOLLOW_RUN, {"id": id, "cursor": cursor, "wait": wait})

    async def cancel_run(self, id: str) -> models.runs.Run:
        """Cancel a run, and terminate all its processes. A run that has already ended is not changed."""
        return await self._call(CANCEL_RUN, {"id": id})

    async def list_harnesses(self) -> models.runs.HarnessListing:
        """List all harnesses, with the source, availability and load of each."""
        return await self._call(LIST_HARNESSES, {})

    async def rescan_harnesses(self) -> models.runs.HarnessListing:
        """Reload the executor plugins. Runs in progress keep the code that they started with."""
        return await self._call(RESCAN_HARNESSES, {})

    async def suspend_harness(
        self, name: str, *, reason: str = "", seconds: models.runs.Seconds | None = None
    ) -> models.runs.HarnessRow:
        """Reject new runs on a harness, for `seconds` or until it is resumed. Runs in progress continue."""
        return await self._call(SUSPEND_HARNESS, {"name": name, "reason": reason, "seconds": seconds})

    async def resume_harness(self, name: str) -> models.runs.HarnessRow:
        """Accept new runs on a suspended harness."""
        return await self._call(RESUME_HARNESS, {"name": name})

    async def outline(self, *, since: str | None = None) -> models.editor.ProjectOutline:
        """List summaries of all profiles and system prompts, or of those that changed after the cursor `since`."""
        return await self._call(OUTLINE, {"since": since})

    async def choices(self) -> models.editor.ChoicesByField:
        """Return the suggested values for each key: the known ones, and those that this project's profiles use."""
        return await self._call(CHOICES, {})

    async def parents(self, id: str | None = None) -> models.editor.ParentListing:
        """List the profiles that `id`, or a new profile, can extend without causing an inheritance error."""
        return await self._call(PARENTS, {"id": id})

    async def draft(
        self,
        kind: models.editor.EditableKind,
        id: str | None = None,
        *,
        new: bool = False,
        content: str | None = None,
        text: str | None = None,
        set: dict[str, JsonValue] | None = None,
        yaml: dict[str, str] | None = None,
        rows: models.editor.KeyValueRows | None = None,
        body: str | None = None,
        merge: bool = False,
        choices: dict[str, models.editor.MergeSide] | None = None,
        mode: Mode | None = None,
        html: bool = False,
        review: bool = True,
    ) -> models.editor.DraftResponse:
        """Apply edits to `content`, or by default to the saved file, and resolve the result.

        `text` replaces the whole file, and preserves its line endings. Then `set` assigns keys (null removes one),
        `yaml` assigns keys from YAML text, `rows` replaces all `variables` or all `extra` keys with pairs of name and
        value, and `body` replaces the body. A key that already has its value is not rewritten. With `merge`, the edits
        to `content` are merged into the saved file; `choices` maps each conflict's id to the side to keep, by default
        "mine". A `new` draft with no `id` derives one from its name.
        """
        return await self._call(
            DRAFT,
            {
                "kind": kind,
                "id": id,
                "new": new,
                "content": content,
                "text": text,
                "set": set,
                "yaml": yaml,
                "rows": rows,
                "body": body,
                "merge": merge,
                "choices": choices,
                "mode": mode,
                "html": html,
                "review": review,
            },
        )

    async def plan_section_edit(
        self, id: str, content: str, action: models.editor.SectionAction, name: str
    ) -> models.editor.SectionEditResponse:
        """Return the `sections` key and the body with which the draft `content` edits the inherited section `name`.

        Unless the body has that heading, "replace" adds a copy of the section to it, and "append" adds the heading.
        """
        return await self._call(PLAN_SECTION_EDIT, {"id": id, "content": content, "action": action, "name": name})

    async def past_version(self, kind: models.editor.EditableKind, id: str, revision: str) -> models.editor.FileVersion:
        """Return the version `revision` from history, and the diff that restoring it would apply."""
        return await self._call(PAST_VERSION, {"kind": kind, "id": id, "revision": revision})

    async def removal(self, kind: models.editor.EditableKind, id: str) -> models.editor.DeletionPreview:
        """Return the effect of deleting `id`, including the overridden file that `id` would then resolve to."""
        return await self._call(REMOVAL, {"kind": kind, "id": id})

    async def check_impact(
        self, kind: models.editor.EditableKind, id: str, *, content: str | None = None, version: str | None = None
    ) -> models.editor.WriteImpact:
        """List the profiles that could not run after a write.

        The write saves `content`, or restores the revision `version`. With neither, it deletes the file.
        """
        return await self._call(CHECK_IMPACT, {"kind": kind, "id": id, "content": content, "version": version})

    async def find_successor(
        self, kind: models.editor.EditableKind, id: str, revision: str, *, since: str | None = None
    ) -> models.editor.SuccessorResponse:
        """Find the current id of a renamed file, whose former id was `id` and whose revision was then `revision`.

        With the event cursor `since`, files that already existed at that cursor are excluded.
        """
        return await self._call(FIND_SUCCESSOR, {"kind": kind, "id": id, "revision": revision, "since": since})

    async def get_git_state(self) -> models.git.GitState:
        """Return a signature of the repository's refs, to poll for new commits and tags."""
        return await self._call(GET_GIT_STATE, {})

    async def git_history(self, kind: models.editor.EditableKind, id: str) -> models.git.GitHistory:
        """List the newest tags and branches, and a profile's last commits. Both are empty if git fails."""
        return await self._call(GIT_HISTORY, {"kind": kind, "id": id})

    async def at_ref(self, kind: models.editor.EditableKind, id: str, ref: str) -> models.editor.RefComparison:
        """Compare the current file with its version at the git tag, branch or commit `ref`. Renames are followed."""
        return await self._call(AT_REF, {"kind": kind, "id": id, "ref": ref})

    async def list_cases(self, id: str, *, ref: str | None = None) -> models.evals.CaseListing:
        """List a profile's own and inherited eval cases, with its descendants and the text of its eval file."""
        return await self._call(LIST_CASES, {"id": id, "ref": ref})

    async def update_cases(self, id: str, content: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Write a profile's eval file, if it is still at `revision`. The revision "" expects no file."""
        return await self._call(UPDATE_CASES, {"id": id, "content": content, "revision": revision})

    async def list_cases_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions of a profile's eval file, newest first."""
        return await self._call(LIST_CASES_HISTORY, {"id": id})

    async def restore_cases(self, id: str, revision: str, *, replaces: str | None = None) -> models.evals.CaseListing:
        """Restore the version `revision` of a profile's eval file, if the file's current revision is `replaces`."""
        return await self._call(RESTORE_CASES, {"id": id, "revision": revision, "replaces": replaces})

    async def save_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None, revision: str | None = None
    ) -> models.evals.CaseListing:
        """Add `case` to a profile's eval file, or replace the one with its id or `previous_id`. Comments are kept."""
        return await self._call(SAVE_CASE, {"id": id, "case": case, "previous_id": previous_id, "revision": revision})

    async def preview_case(
        self, id: str, case: models.evals.EvalCase, *, previous_id: str | None = None
    ) -> models.proposals.ProposedChange:
        """Return the eval file as `save_case` would leave it, as a change for `create_proposal`. Nothing is written."""
        return await self._call(PREVIEW_CASE, {"id": id, "case": case, "previous_id": previous_id})

    async def delete_case(self, id: str, case_id: str, *, revision: str | None = None) -> models.evals.CaseListing:
        """Remove a case from a profile's eval file. The earlier text is saved in history."""
        return await self._call(DELETE_CASE, {"id": id, "case_id": case_id, "revision": revision})

    async def submit_eval(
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
        return await self._call(
            SUBMIT_EVAL,
            {
                "agents": agents,
                "cases": cases,
                "against": against,
                "draft": draft,
                "harness": harness,
                "models": models,
                "judge": judge,
                "repeat": repeat,
                "max_cost_usd": max_cost_usd,
                "approve": approve,
                "bisect": bisect,
                "dry_run": dry_run,
                "cache": cache,
            },
        )

    async def get_eval(
        self, id: str, *, cursor: models.runs.RunCursor = 0, wait: models.runs.WaitSeconds = 0
    ) -> models.evals.EvalProgress:
        """Return an eval's results after `cursor`, waiting up to `wait` seconds for one. Repeat until `done`."""
        return await self._call(GET_EVAL, {"id": id, "cursor": cursor, "wait": wait})

    async def cancel_eval(self, id: str) -> models.evals.EvalProgress:
        """Cancel an eval and its runs. The results so far stay cached."""
        return await self._call(CANCEL_EVAL, {"id": id})

    async def render_profile(
        self,
        id: str,
        *,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        key: str | None = None,
        ref: str | None = None,
    ) -> models.releases.RenderedProfile:
        """Return the complete system prompt with the digest, model, tools and other settings of the same version.

        It fails with the same errors as `prompt`. At a release label with a canary, `key` (a user or conversation id)
        selects the stable version or the canary.
        """
        return await self._call(
            RENDER_PROFILE, {"id": id, "mode": mode, "variables": variables, "key": key, "ref": ref}
        )

    async def list_releases(self) -> models.releases.ReleaseListing:
        """List the labels, and each agent's release in them, with whether its files have changed since."""
        return await self._call(LIST_RELEASES, {})

    async def release_log(
        self, label: str, *, id: str | None = None, limit: PositiveInt = 100, after: str | None = None
    ) -> models.releases.ReleaseLog:
        """List the steps of a label, or those that changed the profile `id`, newest first.

        If `limit` truncates the log, pass its `next` as `after` to get the next page.
        """
        return await self._call(RELEASE_LOG, {"label": label, "id": id, "limit": limit, "after": after})

    async def preview_promotion(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
    ) -> models.releases.PromotionResponse:
        """Return what `promote` would change, with the resolved diff, and write nothing."""
        return await self._call(
            PREVIEW_PROMOTION, {"label": label, "ids": ids, "all": all, "source": source, "percent": percent}
        )

    async def promote(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
        require_evals: bool = False,
        harness: str | None = None,
        message: str = "",
        expect: str | None = None,
    ) -> models.releases.PromotionResponse:
        """Release `ids`, or `all` profiles, to `label` in one step, from the working tree or from `source`.

        `source` is a git ref or a label. With `percent`, the profiles are released as a canary to that percentage of
        the routing keys. `require_evals` runs the profiles' evals first (on `harness`, if given), and rejects the
        promotion unless the evals pass. `expect` is the `plan` of a preview: if the changes would now differ, the
        promotion is rejected (D412).
        """
        return await self._call(
            PROMOTE,
            {
                "label": label,
                "ids": ids,
                "all": all,
                "source": source,
                "percent": percent,
                "require_evals": require_evals,
                "harness": harness,
                "message": message,
                "expect": expect,
            },
        )

    async def rollback(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        message: str = "",
        dry_run: bool = False,
        expect: str | None = None,
    ) -> models.releases.StepResponse:
        """Undo the last active step of `label`, or the last one on each of `ids`. This ends a canary.

        `expect` is the `plan` of a `dry_run`: if the rollback would now differ, it is rejected (D412).
        """
        return await self._call(
            ROLLBACK, {"label": label, "ids": ids, "message": message, "dry_run": dry_run, "expect": expect}
        )

    async def remove_release(
        self, label: str, ids: Sequence[str] = (), *, message: str = ""
    ) -> models.releases.StepResponse:
        """Remove `ids`, or every id, from `label`. The label stays, so a git tag of its name stays hidden."""
        return await self._call(REMOVE_RELEASE, {"label": label, "ids": ids, "message": message})

    async def prune_releases(self) -> models.releases.ReleasePruneResponse:
        """Delete the snapshots and skill files that no label or rollback can reach."""
        return await self._call(PRUNE_RELEASES, {})

    async def create_proposal(
        self, title: str, changes: Sequence[models.proposals.ProposedChange]
    ) -> models.proposals.ProposalWriteResponse:
        """Propose new texts for one or more files. They take effect only when a reviewer applies or merges them.

        Each change has the whole file as `content`, and the `revision` that was read. A profile with the changes can be
        read as `id@branch`, with the response's `branch`.
        """
        return await self._call(CREATE_PROPOSAL, {"title": title, "changes": changes})

    async def list_proposals(
        self,
        *,
        state: Literal[models.proposals.ProposalState, "all"] = "open",
        limit: PositiveInt = 100,
        after: str | None = None,
    ) -> models.proposals.ProposalListing:
        """List the proposals in `state`, newest first. For the next page, pass the response's `next` as `after`."""
        return await self._call(LIST_PROPOSALS, {"state": state, "limit": limit, "after": after})

    async def get_proposal(self, id: str) -> models.proposals.ProposalReview:
        """Return a proposal with its texts, its resolved diff, the profiles that it affects, and their eval cases."""
        return await self._call(GET_PROPOSAL, {"id": id})

    async def update_proposal(
        self,
        id: str,
        *,
        title: str | None = None,
        changes: Sequence[models.proposals.ProposedChange] | None = None,
        commit: str | None = None,
    ) -> models.proposals.ProposalWriteResponse:
        """Replace the title, or all the changes, of your own open proposal, if it is still at `commit`."""
        return await self._call(UPDATE_PROPOSAL, {"id": id, "title": title, "changes": changes, "commit": commit})

    async def withdraw_proposal(self, id: str) -> models.proposals.Proposal:
        """Close your own open proposal. Its texts can still be read."""
        return await self._call(WITHDRAW_PROPOSAL, {"id": id})

    async def apply_proposal(self, id: str, *, commit: str | None = None) -> models.proposals.ProposalWriteResponse:
        """Write a proposal's files, if it is still at the `commit` that was reviewed.

        A file that has changed since is merged. On a conflict, nothing is written, the proposal stays open with the
        reason in `sent_back`, and the call fails with D412.
        """
        return await self._call(APPLY_PROPOSAL, {"id": id, "commit": commit})

    async def reject_proposal(self, id: str, *, reason: str = "") -> models.proposals.Proposal:
        """Close a proposal without applying it. Its author sees `reason`, and its texts can still be read."""
        return await self._call(REJECT_PROPOSAL, {"id": id, "reason": reason})

    async def get_forge_status(self) -> models.proposals.ForgeStatus:
        """Return the commits and proposals that a server with `--git-remote` has not pushed yet, and the reason."""
        return await self._call(GET_FORGE_STATUS, {})

    async def list_audit_records(
        self, *, principal: str | None = None, limit: models.audit.AuditPageSize = 100, after: str | None = None
    ) -> models.audit.AuditListing:
        """List the project's writes, promotions, runs and denied requests, and token changes, newest first.

        If `limit` truncates the listing, pass its `next` as `after` to get the next page.
        """
        return await self._call(LIST_AUDIT_RECORDS, {"principal": principal, "limit": limit, "after": after})


LIST: Operation[models.profiles.ProfileListing] = Operation(SyncOperations.list, "GET /v1/agents", "read", 200)
GET: Operation[models.profiles.Profile] = Operation(SyncOperations.get, "GET /v1/agents/{id}", "read", 200)
PROMPT: Operation[str] = Operation(SyncOperations.prompt, "GET /v1/agents/{id}/prompt", "read", 200)
SOURCE: Operation[FileText] = Operation(SyncOperations.source, "GET /v1/agents/{id}/source", "read", 200)
CREATE: Operation[models.profiles.WriteResponse] = Operation(SyncOperations.create, "POST /v1/agents", "write", 201)
UPDATE: Operation[models.profiles.WriteResponse] = Operation(SyncOperations.update, "PUT /v1/agents/{id}", "write", 200)
PATCH: Operation[models.profiles.WriteResponse] = Operation(SyncOperations.patch, "PATCH /v1/agents/{id}", "write", 200)
DELETE: Operation[models.profiles.DeleteResponse] = Operation(
    SyncOperations.delete, "DELETE /v1/agents/{id}", "write", 200
)
HISTORY: Operation[models.history.HistoryListing] = Operation(
    SyncOperations.history, "GET /v1/agents/{id}/history", "private", 200
)
RESTORE: Operation[models.profiles.WriteResponse] = Operation(
    SyncOperations.restore, "POST /v1/agents/{id}/restore", "write", 200
)
RENAME: Operation[models.profiles.WriteResponse] = Operation(
    SyncOperations.rename, "POST /v1/agents/{id}/rename", "write", 200
)
PREVIEW: Operation[models.profiles.PreviewResponse] = Operation(
    SyncOperations.preview, "POST /v1/agents/{id}/preview", "read", 200
)
ADD_FUNCTIONS: Operation[models.profiles.FunctionsWriteResponse] = Operation(
    SyncOperations.add_functions, "POST /v1/agents/{id}/functions/add", "write", 200
)
REMOVE_FUNCTIONS: Operation[models.profiles.FunctionsWriteResponse] = Operation(
    SyncOperations.remove_functions, "POST /v1/agents/{id}/functions/remove", "write", 200
)
LIST_SYSTEM_PROMPTS: Operation[models.prompts.SystemPromptListing] = Operation(
    SyncOperations.list_system_prompts, "GET /v1/system-prompts", "read", 200
)
GET_SYSTEM_PROMPT: Operation[models.prompts.SystemPrompt] = Operation(
    SyncOperations.get_system_prompt, "GET /v1/system-prompts/{name}", "read", 200
)
SYSTEM_PROMPT_SOURCE: Operation[FileText] = Operation(
    SyncOperations.system_prompt_source, "GET /v1/system-prompts/{name}/source", "read", 200
)
CREATE_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptWriteResponse] = Operation(
    SyncOperations.create_system_prompt, "POST /v1/system-prompts", "write", 201
)
UPDATE_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptWriteResponse] = Operation(
    SyncOperations.update_system_prompt, "PUT /v1/system-prompts/{name}", "write", 200
)
PATCH_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptWriteResponse] = Operation(
    SyncOperations.patch_system_prompt, "PATCH /v1/system-prompts/{name}", "write", 200
)
DELETE_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptDeleteResponse] = Operation(
    SyncOperations.delete_system_prompt, "DELETE /v1/system-prompts/{name}", "write", 200
)
SYSTEM_PROMPT_HISTORY: Operation[models.history.HistoryListing] = Operation(
    SyncOperations.system_prompt_history, "GET /v1/system-prompts/{name}/history", "private", 200
)
RESTORE_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptWriteResponse] = Operation(
    SyncOperations.restore_system_prompt, "POST /v1/system-prompts/{name}/restore", "write", 200
)
RENAME_SYSTEM_PROMPT: Operation[models.prompts.SystemPromptWriteResponse] = Operation(
    SyncOperations.rename_system_prompt, "POST /v1/system-prompts/{name}/rename", "write", 200
)
PREVIEW_SYSTEM_PROMPT: Operation[models.profiles.PreviewResponse] = Operation(
    SyncOperations.preview_system_prompt, "POST /v1/system-prompts/{name}/preview", "read", 200
)
LIST_SKILLS: Operation[models.skills.SkillListing] = Operation(
    SyncOperations.list_skills, "GET /v1/skills", "read", 200
)
GET_SKILL: Operation[models.skills.Skill] = Operation(SyncOperations.get_skill, "GET /v1/skills/{id:path}", "read", 200)
LIST_SKILL_FILES: Operation[models.skills.SkillFileListing] = Operation(
    SyncOperations.list_skill_files, "GET /v1/skill-files/{id:path}", "read", 200
)
GET_SKILL_FILE: Operation[models.skills.SkillFileContent] = Operation(
    SyncOperations.get_skill_file, "GET /v1/skill-downloads/{id:path}", "read", 200
)
GET_SKILL_SOURCE: Operation[FileText] = Operation(
    SyncOperations.get_skill_source, "GET /v1/skill-sources/{id:path}", "read", 200
)
UPDATE_SKILL: Operation[models.skills.SkillWriteResponse] = Operation(
    SyncOperations.update_skill, "PUT /v1/skills/{id:path}", "write", 200
)
LIST_SKILL_HISTORY: Operation[models.history.HistoryListing] = Operation(
    SyncOperations.list_skill_history, "GET /v1/skill-history/{id:path}", "private", 200
)
RESTORE_SKILL: Operation[models.skills.SkillWriteResponse] = Operation(
    SyncOperations.restore_skill, "POST /v1/skill-history/{id:path}", "write", 200
)
LIST_BUNDLES: Operation[models.bundles.BundleListing] = Operation(
    SyncOperations.list_bundles, "GET /v1/bundles", "read", 200
)
REFS: Operation[models.git.RefListing] = Operation(SyncOperations.refs, "GET /v1/refs", "read", 200)
COMMITS: Operation[models.git.CommitListing] = Operation(
    SyncOperations.commits, "GET /v1/agents/{id}/commits", "read", 200
)
PRUNE_RUNS: Operation[models.runs.PruneResponse] = Operation(
    SyncOperations.prune_runs, "POST /v1/runs/prune", "run", 200
)
SUBMIT_RUN: Operation[models.runs.Run] = Operation(SyncOperations.submit_run, "POST /v1/runs", "run", 202)
PLAN_RUN: Operation[models.runs.RunPlan] = Operation(SyncOperations.plan_run, "POST /v1/runs/plan", "run", 200)
LIST_RUNS: Operation[models.runs.RunListing] = Operation(SyncOperations.list_runs, "GET /v1/runs", "run", 200)
GET_RUN_TASK: Operation[models.runs.RunTask] = Operation(
    SyncOperations.get_run_task, "GET /v1/runs/{id}/task", "run", 200
)
GET_RUN: Operation[models.runs.Run] = Operation(SyncOperations.get_run, "GET /v1/runs/{id}", "run", 200)
FOLLOW_RUN: Operation[models.runs.RunProgress] = Operation(
    SyncOperations.follow_run, "GET /v1/runs/{id}/events", "run", 200
)
CANCEL_RUN: Operation[models.runs.Run] = Operation(SyncOperations.cancel_run, "POST /v1/runs/{id}/cancel", "run", 200)
LIST_HARNESSES: Operation[models.runs.HarnessListing] = Operation(
    SyncOperations.list_harnesses, "GET /v1/harnesses", "run", 200
)
RESCAN_HARNESSES: Operation[models.runs.HarnessListing] = Operation(
    SyncOperations.rescan_harnesses, "POST /v1/harnesses/rescan", "run", 200
)
SUSPEND_HARNESS: Operation[models.runs.HarnessRow] = Operation(
    SyncOperations.suspend_harness, "POST /v1/harnesses/{name}/suspend", "run", 200
)
RESUME_HARNESS: Operation[models.runs.HarnessRow] = Operation(
    SyncOperations.resume_harness, "POST /v1/harnesses/{name}/resume", "run", 200
)
OUTLINE: Operation[models.editor.ProjectOutline] = Operation(
    SyncOperations.outline, "GET /v1/editor/outline", "read", 200
)
CHOICES: Operation[models.editor.ChoicesByField] = Operation(
    SyncOperations.choices, "GET /v1/editor/choices", "read", 200
)
PARENTS: Operation[models.editor.ParentListing] = Operation(
    SyncOperations.parents, "GET /v1/editor/parents", "read", 200
)
DRAFT: Operation[models.editor.DraftResponse] = Operation(
    SyncOperations.draft, "POST /v1/editor/{kind}/draft", "read", 200
)
PLAN_SECTION_EDIT: Operation[models.editor.SectionEditResponse] = Operation(
    SyncOperations.plan_section_edit, "POST /v1/editor/agents/{id}/section", "read", 200
)
PAST_VERSION: Operation[models.editor.FileVersion] = Operation(
    SyncOperations.past_version, "GET /v1/editor/{kind}/{id:path}/versions/{revision}", "private", 200
)
REMOVAL: Operation[models.editor.DeletionPreview] = Operation(
    SyncOperations.removal, "GET /v1/editor/{kind}/{id:path}/removal", "private", 200
)
CHECK_IMPACT: Operation[models.editor.WriteImpact] = Operation(
    SyncOperations.check_impact, "POST /v1/editor/{kind}/{id:path}/impact", "private", 200
)
FIND_SUCCESSOR: Operation[models.editor.SuccessorResponse] = Operation(
    SyncOperations.find_successor, "GET /v1/editor/{kind}/{id:path}/successor", "private", 200
)
GET_GIT_STATE: Operation[models.git.GitState] = Operation(
    SyncOperations.get_git_state, "GET /v1/editor/git", "read", 200
)
GIT_HISTORY: Operation[models.git.GitHistory] = Operation(
    SyncOperations.git_history, "GET /v1/editor/{kind}/{id:path}/git", "read", 200
)
AT_REF: Operation[models.editor.RefComparison] = Operation(
    SyncOperations.at_ref, "GET /v1/editor/{kind}/{id:path}/at", "read", 200
)
LIST_CASES: Operation[models.evals.CaseListing] = Operation(
    SyncOperations.list_cases, "GET /v1/agents/{id}/cases", "read", 200
)
UPDATE_CASES: Operation[models.evals.CaseListing] = Operation(
    SyncOperations.update_cases, "PUT /v1/agents/{id}/cases", "write", 200
)
LIST_CASES_HISTORY: Operation[models.history.HistoryListing] = Operation(
    SyncOperations.list_cases_history, "GET /v1/agents/{id}/cases/history", "private", 200
)
RESTORE_CASES: Operation[models.evals.CaseListing] = Operation(
    SyncOperations.restore_cases, "POST /v1/agents/{id}/cases/restore", "write", 200
)
SAVE_CASE: Operation[models.evals.CaseListing] = Operation(
    SyncOperations.save_case, "POST /v1/agents/{id}/cases", "write", 200
)
PREVIEW_CASE: Operation[models.proposals.ProposedChange] = Operation(
    SyncOperations.preview_case, "POST /v1/agents/{id}/cases/preview", "propose", 200
)
DELETE_CASE: Operation[models.evals.CaseListing] = Operation(
    SyncOperations.delete_case, "DELETE /v1/agents/{id}/cases/{case_id}", "write", 200
)
SUBMIT_EVAL: Operation[models.evals.EvalProgress] = Operation(SyncOperations.submit_eval, "POST /v1/evals", "run", 202)
GET_EVAL: Operation[models.evals.EvalProgress] = Operation(SyncOperations.get_eval, "GET /v1/evals/{id}", "run", 200)
CANCEL_EVAL: Operation[models.evals.EvalProgress] = Operation(
    SyncOperations.cancel_eval, "POST /v1/evals/{id}/cancel", "run", 200
)
RENDER_PROFILE: Operation[models.releases.RenderedProfile] = Operation(
    SyncOperations.render_profile, "POST /v1/agents/{id}/render", "read", 200
)
LIST_RELEASES: Operation[models.releases.ReleaseListing] = Operation(
    SyncOperations.list_releases, "GET /v1/releases", "read", 200
)
RELEASE_LOG: Operation[models.releases.ReleaseLog] = Operation(
    SyncOperations.release_log, "GET /v1/releases/{label}/log", "read", 200
)
PREVIEW_PROMOTION: Operation[models.releases.PromotionResponse] = Operation(
    SyncOperations.preview_promotion, "POST /v1/releases/{label}/preview", "read", 200
)
PROMOTE: Operation[models.releases.PromotionResponse] = Operation(
    SyncOperations.promote, "POST /v1/releases/{label}/promote", "release", 200
)
ROLLBACK: Operation[models.releases.StepResponse] = Operation(
    SyncOperations.rollback, "POST /v1/releases/{label}/rollback", "release", 200
)
REMOVE_RELEASE: Operation[models.releases.StepResponse] = Operation(
    SyncOperations.remove_release, "POST /v1/releases/{label}/remove", "release", 200
)
PRUNE_RELEASES: Operation[models.releases.ReleasePruneResponse] = Operation(
    SyncOperations.prune_releases, "POST /v1/releases/prune", "release", 200
)
CREATE_PROPOSAL: Operation[models.proposals.ProposalWriteResponse] = Operation(
    SyncOperations.create_proposal, "POST /v1/proposals", "propose", 201
)
LIST_PROPOSALS: Operation[models.proposals.ProposalListing] = Operation(
    SyncOperations.list_proposals, "GET /v1/proposals", "read", 200
)
GET_PROPOSAL: Operation[models.proposals.ProposalReview] = Operation(
    SyncOperations.get_proposal, "GET /v1/proposals/{id}", "read", 200
)
UPDATE_PROPOSAL: Operation[models.proposals.ProposalWriteResponse] = Operation(
    SyncOperations.update_proposal, "PUT /v1/proposals/{id}", "propose", 200
)
WITHDRAW_PROPOSAL: Operation[models.proposals.Proposal] = Operation(
    SyncOperations.withdraw_proposal, "DELETE /v1/proposals/{id}", "propose", 200
)
APPLY_PROPOSAL: Operation[models.proposals.ProposalWriteResponse] = Operation(
    SyncOperations.apply_proposal, "POST /v1/proposals/{id}/apply", "write", 200
)
REJECT_PROPOSAL: Operation[models.proposals.Proposal] = Operation(
    SyncOperations.reject_proposal, "POST /v1/proposals/{id}/reject", "write", 200
)
GET_FORGE_STATUS: Operation[models.proposals.ForgeStatus] = Operation(
    SyncOperations.get_forge_status, "GET /v1/forge", "read", 200
)
LIST_AUDIT_RECORDS: Operation[models.audit.AuditListing] = Operation(
    SyncOperations.list_audit_records, "GET /v1/audit", "audit", 200
)
