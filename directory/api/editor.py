"""The operations that only the web editor needs. None of them writes a file.

A draft is a file with unsaved edits, and a revision is a hash of a file's bytes. Each operation imports its
implementation when it is called, so that `directory get` does not load the editor or its models.
"""

from __future__ import annotations

from pydantic import JsonValue

from directory import models
from directory.api.base import OperationGroup, operation
from directory.models.base import Mode


class EditorOperations(OperationGroup):
    @operation("GET /v1/editor/outline")
    def outline(self, *, since: str | None = None) -> models.editor.ProjectOutline:
        """List summaries of all profiles and system prompts, or of those that changed after the cursor `since`."""
        from directory.editor.queries import get_outline

        return get_outline(self.workspace, since)

    @operation("GET /v1/editor/choices")
    def choices(self) -> models.editor.ChoicesByField:
        """Return the suggested values for each key: the known ones, and those that this project's profiles use."""
        from directory.editor.queries import list_choices

        return list_choices(self.workspace)

    @operation("GET /v1/editor/parents")
    def parents(self, id: str | None = None) -> models.editor.ParentListing:
        """List the profiles that `id`, or a new profile, can extend without causing an inheritance error."""
        from directory.editor.queries import list_parents

        return list_parents(self.workspace, id)

    @operation("POST /v1/editor/{kind}/draft")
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
        from directory.editor.drafts import resolve_draft

        return resolve_draft(
            self.workspace,
            kind,
            id,
            is_new=new,
            content=content,
            text=text,
            set=set,
            yaml=yaml,
            rows=rows,
            body=body,
            should_merge=merge,
            merge_choices=choices,
            mode=mode,
            include_html=html,
            include_review=review,
        )

    @operation("POST /v1/editor/agents/{id}/section")
    def plan_section_edit(
        self, id: str, content: str, action: models.editor.SectionAction, name: str
    ) -> models.editor.SectionEditResponse:
        """Return the `sections` key and the body with which the draft `content` edits the inherited section `name`.

        Unless the body has that heading, "replace" adds a copy of the section to it, and "append" adds the heading.
        """
        from directory.editor.sections import plan_section_edit

        return plan_section_edit(self.workspace, id, content, action, name)

    @operation("GET /v1/editor/{kind}/{id:path}/versions/{revision}", scope="private")
    def past_version(self, kind: models.editor.EditableKind, id: str, revision: str) -> models.editor.FileVersion:
        """Return the version `revision` from history, and the diff that restoring it would apply."""
        from directory.editor.history import get_file_version

        return get_file_version(self.workspace, kind, id, revision)

    @operation("GET /v1/editor/{kind}/{id:path}/removal", scope="private")
    def removal(self, kind: models.editor.EditableKind, id: str) -> models.editor.DeletionPreview:
        """Return the effect of deleting `id`, including the overridden file that `id` would then resolve to."""
        from directory.editor.history import preview_deletion

        return preview_deletion(self.workspace, kind, id)

    @operation("POST /v1/editor/{kind}/{id:path}/impact", scope="private")
    def check_impact(
        self, kind: models.editor.EditableKind, id: str, *, content: str | None = None, version: str | None = None
    ) -> models.editor.WriteImpact:
        """List the profiles that could not run after a write.

        The write saves `content`, or restores the revision `version`. With neither, it deletes the file.
        """
        from directory.editor.history import check_impact

        return check_impact(self.workspace, kind, id, content, version)

    @operation("GET /v1/editor/{kind}/{id:path}/successor", scope="private")
    def find_successor(
        self, kind: models.editor.EditableKind, id: str, revision: str, *, since: str | None = None
    ) -> models.editor.SuccessorResponse:
        """Find the current id of a renamed file, whose former id was `id` and whose revision was then `revision`.

        With the event cursor `since`, files that already existed at that cursor are excluded.
        """
        from directory.editor.history import find_id_after_rename

        return find_id_after_rename(self.workspace, kind, id, revision, since)

    @operation("GET /v1/editor/git")
    def get_git_state(self) -> models.git.GitState:
        """Return a signature of the repository's refs, to poll for new commits and tags."""
        from directory.editor.history import get_git_state

        return get_git_state(self.workspace)

    @operation("GET /v1/editor/{kind}/{id:path}/git")
    def git_history(self, kind: models.editor.EditableKind, id: str) -> models.git.GitHistory:
        """List the newest tags and branches, and a profile's last commits. Both are empty if git fails."""
        from directory.editor.history import get_git_history

        return get_git_history(self.workspace, kind, id)

    @operation("GET /v1/editor/{kind}/{id:path}/at")
    def at_ref(self, kind: models.editor.EditableKind, id: str, ref: str) -> models.editor.RefComparison:
        """Compare the current file with its version at the git tag, branch or commit `ref`. Renames are followed."""
        from directory.editor.history import compare_at_ref

        return compare_at_ref(self.workspace, kind, id, ref)
