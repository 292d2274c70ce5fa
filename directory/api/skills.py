"""The operations on skills.

A skill's id may contain slashes, so the id must end the URL path. The routes therefore differ by prefix instead of by
suffix. Each operation imports its implementation when it is called, so that `directory get` does not load the skill
modules.
"""

from __future__ import annotations

from pydantic import PositiveInt

from directory import models
from directory.api.base import OperationGroup, operation
from directory.backends.resource_kinds import SKILLS
from directory.models.base import FileText
from directory.services import lookup


class SkillOperations(OperationGroup):
    @operation("GET /v1/skills")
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
        from directory.services import skills

        return skills.list_skills(self.workspace, limit, after, include_references, ref)

    @operation("GET /v1/skills/{id:path}")
    def get_skill(self, id: str, *, ref: str | None = None) -> models.skills.Skill:
        """Return the skill `id` or `id/index`, whichever is in the directory of higher precedence."""
        from directory.services import skills

        return skills.get_skill(self.workspace, id, ref)

    @operation("GET /v1/skill-files/{id:path}")
    def list_skill_files(
        self, id: str, *, limit: PositiveInt | None = None, after: str | None = None, ref: str | None = None
    ) -> models.skills.SkillFileListing:
        """List a skill's files (SKILL.md, scripts, references and assets) by path.

        For the next page, pass the response's `next` as `after`.
        """
        from directory.services import skills

        return skills.list_skill_files(self.workspace, id, limit, after, ref)

    @operation("GET /v1/skill-downloads/{id:path}")
    def get_skill_file(self, id: str, path: str, *, ref: str | None = None) -> models.skills.SkillFileContent:
        """Return the file at `path` in a skill, such as scripts/fill.py. A binary file's content is in Base64."""
        from directory.services import skills

        return skills.get_skill_file(self.workspace, id, path, ref)

    @operation("GET /v1/skill-sources/{id:path}")
    def get_skill_source(self, id: str, *, ref: str | None = None) -> FileText:
        """Return the stored text of a skill's SKILL.md, even if it is invalid."""
        from directory.services import skills

        store = self.workspace.get_store(ref)
        return lookup.read_file_text(store, SKILLS, skills.resolve_editable_id(store, id))

    @operation("PUT /v1/skills/{id:path}", scope="write")
    def update_skill(self, id: str, content: str, *, revision: str | None = None) -> models.skills.SkillWriteResponse:
        """Replace a skill's SKILL.md with `content`, if it is still at `revision`."""
        from directory.services import documents, skills

        id = skills.resolve_editable_id(self.workspace.store, id)
        return skills.build_write_response(documents.replace_content(self.workspace, SKILLS, id, content, revision))

    @operation("GET /v1/skill-history/{id:path}", scope="private")
    def list_skill_history(self, id: str) -> models.history.HistoryListing:
        """List the earlier texts of a skill's SKILL.md, newest first."""
        from directory.services import history, skills

        return history.list_versions(self.workspace, SKILLS, skills.resolve_editable_id(self.workspace.store, id))

    @operation("POST /v1/skill-history/{id:path}", scope="write")
    def restore_skill(self, id: str, revision: str, *, replaces: str | None = None) -> models.skills.SkillWriteResponse:
        """Write the version `revision` of a skill's SKILL.md, if the file is still at the revision `replaces`."""
        from directory.services import restore, skills

        id = skills.resolve_editable_id(self.workspace.store, id)
        return skills.build_write_response(restore.restore_version(self.workspace, SKILLS, id, revision, replaces))
