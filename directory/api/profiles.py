"""The operations on agent profiles.

An inheritance chain is a profile and its ancestors. A revision is a hash of a file's bytes. A ref is a git ref or a
label (a name, such as `production`, for a set of released profiles). A file shadows (overrides) a built-in or installed
file with the same id.
"""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import JsonValue, PositiveInt

from directory import models
from directory.api.base import OperationGroup, operation
from directory.backends.resource_kinds import AGENTS
from directory.models.base import DEFAULT_PROFILE, FileText, Mode
from directory.services import lookup, profiles


class ProfileOperations(OperationGroup):
    @operation("GET /v1/agents", private_parameter="deleted")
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
        return profiles.list_profiles(self.workspace, q, limit, after, deleted, ref)

    @operation("GET /v1/agents/{id}")
    def get(self, id: str, *, raw: bool = False, ref: str | None = None) -> models.profiles.Profile:
        """Return the resolved profile, and with `raw` its file. A broken inheritance chain sets `inheritance_error`.

        In every read, `id@ref` or `ref` reads that release label, or the project at that git tag, branch or commit.
        """
        return profiles.get_profile(self.workspace, id, raw, ref)

    @operation("GET /v1/agents/{id}/prompt")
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
        return profiles.render_prompt(self.workspace, id, mode, variables, key, ref)

    @operation("GET /v1/agents/{id}/source")
    def source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the text of the profile's file, even if it is invalid."""
        return lookup.read_text_at_ref(self.workspace, AGENTS, id, ref)

    @operation("POST /v1/agents", scope="write", status=201)
    def create(self, id: str, content: str) -> models.profiles.WriteResponse:
        """Add a profile to the project. It may shadow a built-in profile or that of an installed package."""
        from directory.services import documents

        result = documents.create_document(self.workspace, AGENTS, id, content)
        return documents.build_profile_response(result)

    @operation("PUT /v1/agents/{id}", scope="write")
    def update(self, id: str, content: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Replace a profile's file, if it is still at `revision`. A built-in profile is copied to the project."""
        from directory.services import documents

        result = documents.replace_content(self.workspace, AGENTS, id, content, revision)
        return documents.build_profile_response(result)

    @operation("PATCH /v1/agents/{id}", scope="write")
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
        from directory.services import documents

        result = documents.update_document(
            self.workspace, AGENTS, id, documents.make_edit_transform(set, unset, body), revision
        )
        return documents.build_profile_response(result)

    @operation("DELETE /v1/agents/{id}", scope="write")
    def delete(self, id: str, *, revision: str | None = None, force: bool = False) -> models.profiles.DeleteResponse:
        """Delete a profile and its eval file, and save them in history. A profile that it shadowed is served again.

        If an id that a profile extends would then resolve to another file, the deletion is rejected (D414) unless
        `force` is set.
        """
        from directory.models.profiles import DeleteResponse
        from directory.services import documents, eval_lifecycle

        result = eval_lifecycle.delete_profile(self.workspace, id, revision, force=force)
        return DeleteResponse(
            id=result.id,
            revision=result.content.revision,
            affected=result.affected,
            inheritance_errors=documents.format_inheritance_errors(result),
        )

    @operation("GET /v1/agents/{id}/history", scope="private")
    def history(self, id: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        from directory.services import history

        return history.list_versions(self.workspace, AGENTS, id)

    @operation("POST /v1/agents/{id}/restore", scope="write")
    def restore(self, id: str, revision: str, *, replaces: str | None = None) -> models.profiles.WriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        from directory.services import documents, eval_lifecycle

        result = eval_lifecycle.restore_profile(self.workspace, id, revision, replaces)
        return documents.build_profile_response(result)

    @operation("POST /v1/agents/{id}/rename", scope="write")
    def rename(self, id: str, to: str, *, revision: str | None = None) -> models.profiles.WriteResponse:
        """Rename a profile, with its history and the `extends` of its children. If interrupted, repeat the call."""
        from directory.services import documents, rename

        result = rename.rename_resource(self.workspace, AGENTS, id, to, revision)
        return documents.build_profile_response(result)

    @operation("POST /v1/agents/{id}/preview")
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
        from directory.services import preview

        return preview.preview_document(self.workspace, AGENTS, id, content, set, unset, body, mode, variables)

    @operation("POST /v1/agents/{id}/functions/add", scope="write")
    def add_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Add `functions` to the list in the profile's file. If all are already listed, nothing is written."""
        return profiles.add_functions(self.workspace, id, functions, revision)

    @operation("POST /v1/agents/{id}/functions/remove", scope="write")
    def remove_functions(
        self, id: str, functions: Sequence[str], *, revision: str | None = None
    ) -> models.profiles.FunctionsWriteResponse:
        """Remove `functions` from the list in the profile's file. If none is listed, nothing is written."""
        return profiles.remove_functions(self.workspace, id, functions, revision)
