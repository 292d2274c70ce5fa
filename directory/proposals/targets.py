"""Finding the file that a proposed change replaces, and validating its new text as a direct write would.

A proposal concerns only the shared files, so the user layer (personal profiles) is excluded for every caller.
"""

import os
from pathlib import Path
from typing import NamedTuple

from directory.backends.cached_file import compute_revision, parse_content
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS, EVALS, SKILLS, STORED_KINDS, ResourceKind
from directory.backends.skill_files import SKILL_FILE_NAME
from directory.errors import InvalidInputError
from directory.evals.catalog import CaseCatalog, parse_cached_eval_file
from directory.profile.errors import ParseError
from directory.services import documents, eval_files, lookup, skills
from directory.services.eval_snapshots import read_eval_files
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.store.write_plan import ExistingFile, WritePlan, plan_deletion

KINDS_BY_NAME = {kind.name: kind for kind in STORED_KINDS}


class TargetFile(NamedTuple):
    """The file that `id` currently resolves to. Its index `entry` and its content `data` are None if there is none."""

    kind: ResourceKind
    id: str
    entry: IndexEntry | None
    data: bytes | None

    @property
    def revision(self) -> str:
        """The revision of `data`, or "" if there is no file."""
        return "" if self.data is None else compute_revision(self.data)

    @property
    def display_name(self) -> str:
        """The file's kind and id, for use in messages."""
        return f'{self.kind.noun} "{self.id}"'


def get_project_store(workspace: Workspace) -> Store:
    """Return a `Store` that has no file of the user layer.

    If the user layer is empty, return `workspace.store`, because a server has already loaded it.
    """
    store = workspace.store
    user_layers = [layer for layer in store.layers if layer.kind == "user"]
    has_user_files = any(os.path.lexists(layer.get_directory(kind)) for layer in user_layers for kind in STORED_KINDS)
    return workspace.shared_store if has_user_files else store


def find_target_file(workspace: Workspace, kind: ResourceKind, id: str) -> TargetFile:
    """Return the file of `kind` that `id` currently resolves to."""
    store = get_project_store(workspace)
    id = _resolve_skill_id(workspace, id) if kind is SKILLS else lookup.validate_id(id)
    if kind is EVALS:
        with read_eval_files(store) as snapshot:
            file = eval_files.find_editable_file(CaseCatalog(snapshot), id)
        entry = IndexEntry(id, file, file.content, conflicts=(), shadows=None) if file else None
    else:
        entry = store.find_entry(kind, id)
    return TargetFile(kind, id, entry, lookup.read_entry_bytes(entry) if entry else None)


def _resolve_skill_id(workspace: Workspace, skill_name: str) -> str:
    """Return the id of the SKILL.md of the skill `skill_name`, which need not exist."""
    id = skills.resolve_editable_id(get_project_store(workspace), skill_name)
    with get_project_store(workspace).read_skills() as snapshot:
        if snapshot.find_file(SKILLS, id) and not snapshot.find_owning_skill(id):
            return id
    directory_name = id.removesuffix("/index")
    if "/" in directory_name:
        raise InvalidInputError(
            f'"{id}" is not a skill. A proposal can change only the {SKILL_FILE_NAME} of a skill.',
            hint="change the skill's other files with git.",
        )
    return f"{documents.validate_new_id(directory_name)}/index"


def plan_change(workspace: Workspace, target: TargetFile, new_data: bytes | None) -> WritePlan:
    """Return the plan that writes `new_data` to `target`, or deletes `target` if `new_data` is None.

    Raise the same validation errors as a direct write.
    """
    kind, id, entry, old_data = target
    if new_data is None:
        assert entry and old_data is not None
        documents.require_writable(entry, "deleted")
        return plan_deletion(kind, id, ExistingFile(entry.file, old_data))

    if kind is EVALS:
        relative_path = _validate_eval_file(workspace, target, new_data)
        content = parse_content(kind, new_data)
    else:
        relative_path = f"{id.removesuffix('/index')}/{SKILL_FILE_NAME}" if kind is SKILLS else f"{id}.md"
        content = documents.validate_content(workspace, kind, new_data, entry)
    if entry and old_data is not None:
        return documents.plan_replacement(workspace, entry, old_data, new_data, content)
    if kind is not SKILLS:
        documents.validate_new_id(id)
    return WritePlan(
        kind=kind,
        id=id,
        op="create",
        layer=workspace.project,
        relative_path=relative_path,
        data=new_data,
        content=content,
        shadows=get_project_store(workspace).find_entry(kind, id),
    )


def _validate_eval_file(workspace: Workspace, target: TargetFile, data: bytes) -> str:
    """Raise an error unless `data` may be the eval file of `target`. Return the file's relative path."""
    profile_entry = get_project_store(workspace).find_entry(AGENTS, target.id)
    relative_path = target.id + EVALS.suffixes[0]
    if target.entry:
        relative_path = target.entry.file.relative_path
    elif profile_entry:
        _, relative_path = eval_files.get_new_eval_file_location(workspace, profile_entry.file)
    file = MemoryFile(EVALS, workspace.project, relative_path, data, 0)
    document = parse_cached_eval_file(file)
    try:
        if isinstance(document, ParseError):
            raise ParseError(document.rule, document.message, document.line)
        if profile_entry:  # A missing profile may be added by the same proposal. `lifecycle` checks that.
            eval_files.validate_eval_file(get_project_store(workspace), target.id, file)
    except ParseError as error:
        raise documents.make_rejection_error(error) from None
    return relative_path


def get_destination_path(plan: WritePlan) -> Path:
    """Return the path that `plan` writes. Raise an error if it is outside the boundary of `plan.layer`."""
    path = Path(plan.replaces.file.path) if plan.replaces else plan.layer.get_directory(plan.kind) / plan.relative_path
    plan.layer.get_boundary(plan.kind).require(path)
    return path
