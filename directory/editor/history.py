"""Editor operations that compare a file with its other versions, or predict which profiles a write would break."""

import hashlib
from contextlib import suppress

from directory.backends.cached_file import CachedFile, compute_revision
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS, SKILLS, ResourceKind
from directory.editor.drafts import EDITABLE_KINDS_BY_NAME, resolve_id
from directory.errors import DirectoryError, InvalidInputError
from directory.git.repository import find_repository
from directory.models.base import SourceInfo
from directory.models.editor import (
    BrokenProfile,
    DeletionPreview,
    EditableKind,
    FileVersion,
    RefComparison,
    SuccessorResponse,
    WriteImpact,
)
from directory.models.git import GitCommit, GitHistory, GitRef, GitState
from directory.profile.frontmatter.editor import to_editor_text
from directory.profile.prompt import Prompt
from directory.profile.resolver import ResolvedProfile
from directory.services import documents, git_refs, history, lookup, preview, rename_detection, serializers
from directory.services.takeover import describe_id_takeover
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.text.diff import format_diff

MAX_LISTED_REFS = 30
MAX_LISTED_COMMITS = 30
MAX_FOLLOWED_COMMITS = 1000


def get_file_version(workspace: Workspace, kind: EditableKind, id: str, revision: str) -> FileVersion:
    """Return the version of `id` that has the hash `revision` in the edit history, compared with the current file."""
    id = resolve_id(workspace, kind, id)
    record, stored_text = history.find_stored_version(workspace, EDITABLE_KINDS_BY_NAME[kind], id, revision)
    return _compare_with_current(
        workspace.store,
        EDITABLE_KINDS_BY_NAME[kind],
        id,
        history.build_record_source_info(EDITABLE_KINDS_BY_NAME[kind], record, stored_text),
        stored_text.data,
    )


def preview_deletion(workspace: Workspace, kind: EditableKind, id: str) -> DeletionPreview:
    """Return the profiles that deleting `id` would change, and the file that `id` would then resolve to."""
    id = resolve_id(workspace, kind, id)
    if EDITABLE_KINDS_BY_NAME[kind] is SKILLS:
        raise InvalidInputError("a skill cannot be deleted through the API.", hint="delete its directory.")
    store = workspace.store
    store.start_change_tracking()
    successor = _find_successor_after_deletion(store, EDITABLE_KINDS_BY_NAME[kind], id)
    with store.read_cached() as snapshot:
        next_served_file = successor or snapshot.find_file(EDITABLE_KINDS_BY_NAME[kind], id, 1)
    next_served_version = None
    if next_served_file:
        source_info = serializers.build_source_info(
            IndexEntry(id, next_served_file, next_served_file.content, (), None)
        )
        next_served_version = _compare_with_current(
            store, EDITABLE_KINDS_BY_NAME[kind], id, source_info, next_served_file.read()
        )
    affected_ids = preview.find_affected_profiles(store, EDITABLE_KINDS_BY_NAME[kind], id, successor)
    return DeletionPreview(
        affected=affected_ids,
        beneath=next_served_version,
        force_reason=describe_id_takeover(store, EDITABLE_KINDS_BY_NAME[kind], id),
    )


def _find_successor_after_deletion(store: Store, kind: ResourceKind, id: str) -> CachedFile | None:
    """Return the file in the same directory tree that would get the id `id` if its current file were deleted."""
    entry = store.find_entry(kind, id)
    if entry is None:
        raise lookup.make_not_found_error(store, kind, id)
    documents.require_writable(entry, "deleted")
    with store.read_cached() as snapshot:
        if kind.derive_id(entry.file.relative_path) != id:
            return None
        return snapshot.get_directory(kind, entry.file.layer).find_successor(entry.file)


def check_impact(
    workspace: Workspace, kind: EditableKind, id: str, content: str | None, restored_revision: str | None
) -> WriteImpact:
    """List the profiles that a write to `id` would break.

    The write saves `content`, or restores the revision `restored_revision`. If both are None, it deletes `id`.
    """
    id = resolve_id(workspace, kind, id)
    if EDITABLE_KINDS_BY_NAME[kind] is SKILLS:  # A change to a skill cannot break a system prompt.
        return WriteImpact(broken=[])
    store = workspace.store
    with store.read_index():
        saved_entry = store.find_entry(EDITABLE_KINDS_BY_NAME[kind], id)
    is_delete = content is None and restored_revision is None
    if is_delete:
        file_after_write = _find_successor_after_deletion(store, EDITABLE_KINDS_BY_NAME[kind], id)
    else:
        file_after_write = preview.build_draft_entry(
            workspace, EDITABLE_KINDS_BY_NAME[kind], id, saved_entry, content or ""
        ).file
    if file_after_write and restored_revision is not None:
        _, stored_text = history.find_stored_version(workspace, EDITABLE_KINDS_BY_NAME[kind], id, restored_revision)
        file_after_write = MemoryFile(
            file_after_write.kind, file_after_write.layer, file_after_write.relative_path, stored_text.data, modified=0
        )
    broken_profiles = []
    with store.read_cached() as snapshot:
        index_after_write = snapshot.with_unsaved_file(EDITABLE_KINDS_BY_NAME[kind], id, file_after_write)
        start_ids = (
            [id]
            if EDITABLE_KINDS_BY_NAME[kind] is AGENTS
            else snapshot.list_dependents(EDITABLE_KINDS_BY_NAME[kind], id)
        )
        for profile_id in snapshot.list_with_descendants(start_ids):
            resolved_after_write = index_after_write.resolve(profile_id)
            if resolved_after_write is None and is_delete:
                continue
            error_message = _find_prompt_error(profile_id, resolved_after_write)
            if error_message is None:
                continue
            # Report a new profile only for an inheritance error. An empty prompt is accepted, because the new profile
            # may be a base profile that only defines settings.
            is_new_and_broken = (
                saved_entry is None and profile_id == id and resolved_after_write and resolved_after_write.error
            )
            if is_new_and_broken or _find_prompt_error(profile_id, snapshot.resolve(profile_id)) is None:
                broken_profiles.append(BrokenProfile(id=profile_id, message=error_message))
    return WriteImpact(broken=broken_profiles)


def _find_prompt_error(id: str, resolved: ResolvedProfile | None) -> str | None:
    """Return the error message from rendering the system prompt of `resolved`, or None if it renders."""
    if resolved is None:
        return f'"{id}" is not a valid profile.'
    try:
        _render_with_placeholders(resolved)
    except DirectoryError as error:
        return error.detail
    return None


def _render_with_placeholders(resolved: ResolvedProfile) -> Prompt:
    """Render the system prompt, leaving the placeholders of required variables, whose values only a caller has."""
    return lookup.build_runnable_template(resolved, None)._replace(required_variables=()).render_system_prompt(None)


def find_id_after_rename(
    workspace: Workspace, kind: EditableKind, old_id: str, revision: str, since_cursor: str | None
) -> SuccessorResponse:
    """Find the current id of the renamed file whose old id was `old_id` and whose revision was `revision`.

    If the event cursor `since_cursor` is given, only files that were created after it are considered.
    """
    return SuccessorResponse(
        id=rename_detection.find_new_id(
            workspace.store, EDITABLE_KINDS_BY_NAME[kind], resolve_id(workspace, kind, old_id), revision, since_cursor
        )
    )


def get_git_state(workspace: Workspace) -> GitState:
    """Return a hash of the repository's refs, or an empty string outside a repository."""
    try:
        ref_lines = find_repository(workspace.commit_cache.directory).try_run("show-ref", "--head")
    except DirectoryError:
        return GitState(signature="")
    return GitState(signature=hashlib.sha256(repr(ref_lines).encode()).hexdigest()[:16])


def get_git_history(workspace: Workspace, kind: EditableKind, id: str) -> GitHistory:
    """List the newest tags and branches, and the last commits that changed the profile or skill `id`."""
    id = resolve_id(workspace, kind, id)
    refs: list[GitRef] = []
    commits: list[GitCommit] = []
    # Return empty lists if git is not installed, there is no repository or commit, or the file was never tracked.
    with suppress(DirectoryError):
        refs = [ref for ref in git_refs.list_refs(workspace).refs if ref.kind != "remote"]
        if EDITABLE_KINDS_BY_NAME[kind] is SKILLS:
            commits = rename_detection.read_file_log(workspace, SKILLS, id, MAX_LISTED_COMMITS).commits
        if EDITABLE_KINDS_BY_NAME[kind] is AGENTS:
            commits = git_refs.list_commits(workspace, id, None, MAX_LISTED_COMMITS).commits
            followed_commits = rename_detection.read_file_log(workspace, AGENTS, id, MAX_LISTED_COMMITS).commits
            commits = list({commit.commit: commit for commit in [*commits, *followed_commits]}.values())
            commits.sort(key=lambda commit: commit.committed_at, reverse=True)
    return GitHistory(refs=refs[:MAX_LISTED_REFS], commits=commits[:MAX_LISTED_COMMITS])


def compare_at_ref(workspace: Workspace, kind: EditableKind, id: str, ref: str) -> RefComparison:
    """Compare the current file of `id`, and its system prompt, with those at `ref`."""
    id = resolve_id(workspace, kind, id)
    old_store = workspace.get_store(ref)
    old_entry = old_store.find_entry(EDITABLE_KINDS_BY_NAME[kind], id) or _find_former_entry(
        workspace, old_store, EDITABLE_KINDS_BY_NAME[kind], id
    )
    if old_entry is None:
        return RefComparison()
    old_version = _compare_with_current(
        workspace.store,
        EDITABLE_KINDS_BY_NAME[kind],
        id,
        serializers.build_source_info(old_entry),
        lookup.read_entry_bytes(old_entry),
    )
    editor_text = to_editor_text(old_version.content)
    if EDITABLE_KINDS_BY_NAME[kind] is not AGENTS:
        return RefComparison(id=old_entry.id, file=old_version, text=editor_text)
    prompt, prompt_error = _read_prompt(old_store, old_entry.id)
    current_prompt, current_error = _read_prompt(workspace.store, id)
    return RefComparison(
        id=old_entry.id,
        file=old_version,
        text=editor_text,
        prompt=prompt,
        prompt_diff="" if prompt is None else format_diff(current_prompt or "", prompt),
        prompt_error=prompt_error.detail if prompt_error else None,
        current_error=current_error.detail_with_hint if current_error else None,
    )


def _find_former_entry(workspace: Workspace, old_store: Store, kind: ResourceKind, id: str) -> IndexEntry | None:
    """Return the entry in `old_store` that the file of `id` had under an earlier id, before it was renamed."""
    with suppress(DirectoryError):  # HEAD may have no commit yet.
        for former_id in rename_detection.read_file_log(workspace, kind, id, MAX_FOLLOWED_COMMITS).ids:
            entry = old_store.find_entry(kind, former_id)
            if entry:
                return entry
    return None


def _read_prompt(store: Store, id: str) -> tuple[str | None, DirectoryError | None]:
    """Return the system prompt and None, or None and the error."""
    try:
        _, resolved = lookup.get_resolved_profile(store, id)
        return str(_render_with_placeholders(resolved)), None
    except DirectoryError as error:
        return None, error


def _compare_with_current(
    store: Store, kind: ResourceKind, id: str, source_info: SourceInfo, data: bytes
) -> FileVersion:
    current_entry, current_text = preview.read_saved_text(store, kind, id)
    content = data.decode(errors="replace")
    return FileVersion(
        source=source_info,
        content=content,
        diff=format_diff(current_text, content),
        revision=compute_revision(data),
        replaces=current_entry.content.revision if current_entry else "",
    )
