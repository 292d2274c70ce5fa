"""Listing and reading skills and their files, and writing a skill's Markdown file.

A skill is a directory with a SKILL.md file, or a single Markdown file. Other Markdown files in a skill's directory,
called references, have ids too.
"""

import base64
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from directory.backends.cached_file import compute_revision
from directory.backends.resource_kinds import SKILLS
from directory.backends.skill_files import SkillFile, make_escaping_link_error
from directory.errors import InvalidInputError, NotFoundError
from directory.models.skills import (
    Skill,
    SkillFileContent,
    SkillFileListing,
    SkillFileRow,
    SkillListing,
    SkillRow,
    SkillWriteResponse,
)
from directory.profile.headings import find_title
from directory.profile.parser import Document
from directory.services import lookup, privacy, serializers
from directory.services.public_events import get_cursor
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import ResolvedSkill, is_model_invocation_disabled
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.store.write_plan import WriteResult
from directory.text.formatting import quote_for_message


def list_skills(
    workspace: Workspace, limit: int | None, after_id: str | None, include_references: bool, ref: str | None
) -> SkillListing:
    """Return up to `limit` skills after the id `after_id`. If `include_references` is True, list the references too."""
    store = workspace.get_store(ref)
    with store.read_index(SKILLS) as snapshot:
        ids = [id for id in snapshot.list_ids(SKILLS) if id > (after_id or "")]
        if not include_references:
            ids = [id for id in ids if not snapshot.find_owning_skill(id)]
        ids = privacy.filter_visible_ids(snapshot, SKILLS, ids)
        entries = filter(None, (snapshot.get_entry(SKILLS, id) for id in ids[:limit]))
        rows = [SkillRow(id=entry.id, **_build_skill_fields(snapshot, entry)) for entry in entries]
        problems = serializers.list_problems(snapshot, SKILLS)
        next_id = rows[-1].id if len(rows) < len(ids) else None
        return SkillListing(skills=rows, problems=problems, cursor=get_cursor(store), next=next_id)


def get_skill(workspace: Workspace, id: str, ref: str | None) -> Skill:
    """Return the skill with the id `id` or `id/index` at the git ref or release label `ref`.

    `id` may also be the id of a reference.
    """
    store = workspace.get_store(ref)
    with store.read_skills() as snapshot:
        entry = lookup.get_entry(store, SKILLS, snapshot.find_skill_id(id) or id)
        _reject_escaping_symlink(snapshot, entry)
        return Skill(id=id, body=str(lookup.get_document(entry).body), **_build_skill_fields(snapshot, entry))


def _build_skill_fields(snapshot: Snapshot, entry: IndexEntry) -> dict[str, Any]:
    """Return the fields of a `SkillRow` other than `id`."""
    fields = serializers.build_file_fields(entry)
    fields["title"] = _get_title(entry)
    fields["bytes"] = entry.content.size
    fields["disable_model_invocation"] = is_model_invocation_disabled(entry.content.document)
    fields["error"] = serializers.build_entry_error(entry)
    if fields["error"] or snapshot.find_owning_skill(entry.id):
        return fields
    skill = snapshot.find_skill(entry.id)
    # Omit the file count and the digest if a skill directory of the same name overrides this single-file skill.
    if skill is None or skill.id != entry.id:
        return fields
    if skill.error:
        fields["error"] = serializers.build_file_diagnostic(skill.make_error(skill.error), skill.error, skill.path)
    else:
        fields["file_count"] = len(skill.files)
        fields["digest"] = skill.contents.normalized_digest
    return fields


def _get_title(entry: IndexEntry) -> str:
    document = entry.content.document
    if not isinstance(document, Document):
        return entry.id
    title = document.extra.get("title") or document.values.get("name")
    if title:
        return str(title)
    return find_title(document.body.utf8) or entry.id


def _reject_escaping_symlink(snapshot: Snapshot, entry: IndexEntry) -> None:
    """Raise `InvalidFileError` if a symlink makes the file of `entry` resolve outside its skill's directory."""
    skill = snapshot.find_skill(snapshot.find_owning_skill(entry.id) or entry.id)
    if skill is None or skill.contents.scan_error is None or not skill.contents.directories:
        return
    directory = os.path.dirname(skill.path)
    if not Path(entry.file.path).resolve().is_relative_to(os.path.realpath(directory)):
        raise skill.make_error(make_escaping_link_error(os.path.relpath(entry.file.path, directory)))


def list_skill_files(
    workspace: Workspace, id: str, limit: int | None, after_path: str | None, ref: str | None
) -> SkillFileListing:
    """Return up to `limit` files of the skill `id` at `ref` that follow the path `after_path`."""
    skill = _get_scanned_skill(workspace.get_store(ref), id)
    files = [file for file in skill.files if file.path > (after_path or "")]
    rows = [SkillFileRow(**_build_file_fields(file)) for file in files[:limit]]
    return SkillFileListing(id=skill.id, files=rows, next=rows[-1].path if len(rows) < len(files) else None)


def get_skill_file(workspace: Workspace, id: str, path: str, ref: str | None) -> SkillFileContent:
    """Return the file at the relative `path` in the skill `id` at `ref`."""
    if "\\" in path or ".." in path.split("/") or path.startswith("/"):
        raise InvalidInputError(
            f"`path` must stay within the skill, got {quote_for_message(path)}.",
            hint="pass a path from the skill's file list.",
        )
    skill = _get_scanned_skill(workspace.get_store(ref), id)
    file = skill.contents.find_file(path.removeprefix("./"))
    if file is None:
        raise NotFoundError(
            f'the skill "{skill.name}" has no file {quote_for_message(path)}.',
            hint="list its files to see the available paths.",
        )
    data = file.read()
    fields = _build_file_fields(file)
    fields["revision"] = compute_revision(data)
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return SkillFileContent(encoding="utf-8", content=data.decode(), **fields)
    return SkillFileContent(encoding="base64", content=base64.b64encode(data).decode(), **fields)


def _get_scanned_skill(store: Store, id: str) -> ResolvedSkill:
    """Return the skill `id`. Raise an error if it is missing or hidden, or if its files could not be listed."""
    with store.read_skills() as snapshot:
        skill = snapshot.find_skill(id)
        if skill is None:
            raise lookup.make_not_found_error(store, SKILLS, id)
        privacy.authorize_file(snapshot, snapshot.find_file(SKILLS, skill.id))
    if skill.contents.scan_error:
        raise skill.make_error(skill.contents.scan_error)
    return skill


def _build_file_fields(file: SkillFile) -> dict[str, Any]:
    return {"path": file.path, "size": file.size, "executable": file.is_executable, "sha256": file.sha256}


def resolve_editable_id(store: Store, name: str) -> str:
    """Return the id of the Markdown file of the skill `name`, or `name` itself if there is no such skill."""
    with store.read_skills() as snapshot:
        id = snapshot.find_skill_id(lookup.validate_resource_id(SKILLS, name))
        if id is None:
            return name
        _reject_escaping_symlink(snapshot, lookup.get_entry(store, SKILLS, id))
        return id


def build_write_response(result: WriteResult) -> SkillWriteResponse:
    """Convert the `result` of writing a skill's Markdown file to its response."""
    warnings = serializers.build_warnings(result.content) + serializers.build_spec_warnings(result.file, result.content)
    return SkillWriteResponse(
        id=result.id, revision=result.content.revision, warnings=warnings, affected=result.affected
    )
