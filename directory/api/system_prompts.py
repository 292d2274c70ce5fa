"""The operations on system prompts: Markdown files of prompt text that profiles share.

A profile includes one with its `include` key. A caller can also prepend the system prompt `ask` or `agent` to a
profile's prompt. A revision is a hash of a file's bytes.
"""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import JsonValue

from directory import models
from directory.api.base import OperationGroup, operation
from directory.backends.resource_kinds import PROMPTS
from directory.models.base import FileText
from directory.services import lookup


class SystemPromptOperations(OperationGroup):
    @operation("GET /v1/system-prompts", private_parameter="deleted")
    def list_system_prompts(
        self, *, deleted: bool = False, ref: str | None = None
    ) -> models.prompts.SystemPromptListing:
        """List all system prompts by name. With `deleted`, list the deleted system prompts."""
        from directory.services import system_prompts

        return system_prompts.list_system_prompts(self.workspace, deleted, ref)

    @operation("GET /v1/system-prompts/{name}")
    def get_system_prompt(self, name: str, *, raw: bool = False, ref: str | None = None) -> models.prompts.SystemPrompt:
        """Return a system prompt's body, and with `raw` its whole file."""
        from directory.services import system_prompts

        return system_prompts.get_system_prompt(self.workspace, name, raw, ref)

    @operation("GET /v1/system-prompts/{name}/source")
    def system_prompt_source(self, name: str, *, ref: str | None = None) -> FileText:
        """Return the text of the system prompt's file, even if it is invalid."""
        return lookup.read_text_at_ref(self.workspace, PROMPTS, name, ref)

    @operation("POST /v1/system-prompts", scope="write", status=201)
    def create_system_prompt(self, name: str, content: str) -> models.prompts.SystemPromptWriteResponse:
        """Add a system prompt to the project."""
        from directory.services import documents

        result = documents.create_document(self.workspace, PROMPTS, name, content)
        return documents.build_system_prompt_response(result)

    @operation("PUT /v1/system-prompts/{name}", scope="write")
    def update_system_prompt(
        self, name: str, content: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Replace a system prompt's file, if it is still at `revision`. A built-in one is copied to the project."""
        from directory.services import documents

        result = documents.replace_content(self.workspace, PROMPTS, name, content, revision)
        return documents.build_system_prompt_response(result)

    @operation("PATCH /v1/system-prompts/{name}", scope="write")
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
        from directory.services import documents

        result = documents.update_document(
            self.workspace, PROMPTS, name, documents.make_edit_transform(set, unset, body), revision
        )
        return documents.build_system_prompt_response(result)

    @operation("DELETE /v1/system-prompts/{name}", scope="write")
    def delete_system_prompt(
        self, name: str, *, revision: str | None = None, force: bool = False
    ) -> models.prompts.SystemPromptDeleteResponse:
        """Delete a system prompt, and save its text in history.

        Files in different subdirectories can map to one name. If a name that a profile includes would then resolve to
        another file, the deletion is rejected (D414) unless `force` is set.
        """
        from directory.models.prompts import SystemPromptDeleteResponse
        from directory.services import documents

        result = documents.delete_document(self.workspace, PROMPTS, name, revision, force=force)
        return SystemPromptDeleteResponse(
            name=result.id,
            revision=result.content.revision,
            affected=result.affected,
            inheritance_errors=documents.format_inheritance_errors(result),
        )

    @operation("GET /v1/system-prompts/{name}/history", scope="private")
    def system_prompt_history(self, name: str) -> models.history.HistoryListing:
        """List the earlier versions, newest first. A version's `op` is `external` if another program replaced it."""
        from directory.services import history

        return history.list_versions(self.workspace, PROMPTS, name)

    @operation("POST /v1/system-prompts/{name}/restore", scope="write")
    def restore_system_prompt(
        self, name: str, revision: str, *, replaces: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Restore the version `revision`, if the file's current revision is `replaces`.

        The current text is saved in history.
        """
        from directory.services import documents, restore

        result = restore.restore_version(self.workspace, PROMPTS, name, revision, replaces)
        return documents.build_system_prompt_response(result)

    @operation("POST /v1/system-prompts/{name}/rename", scope="write")
    def rename_system_prompt(
        self, name: str, to: str, *, revision: str | None = None
    ) -> models.prompts.SystemPromptWriteResponse:
        """Rename a system prompt, with its history and every `include` that names it."""
        from directory.services import documents, rename

        result = rename.rename_resource(self.workspace, PROMPTS, name, to, revision)
        return documents.build_system_prompt_response(result)

    @operation("POST /v1/system-prompts/{name}/preview")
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
        from directory.services import preview

        return preview.preview_document(self.workspace, PROMPTS, name, content, set, unset, body)
