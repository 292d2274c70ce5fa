"""Resolving a draft (an unsaved profile or system prompt), and finding the profiles that saving it would change."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from directory.backends.cached_file import CachedFile, compute_revision
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS, SKILLS, ResourceKind
from directory.models.base import Mode
from directory.models.profiles import PreviewResponse
from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.services import documents, lookup, privacy, serializers
from directory.services.workspace import Workspace
from directory.store.dependency_graph import is_body_only_change, is_resolution_changed
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.text.diff import format_diff


def preview_document(
    workspace: Workspace,
    kind: ResourceKind,
    id: str,
    content: str | None,
    values_to_set: Mapping[str, Any] | None,
    keys_to_unset: Sequence[str],
    body: str | None,
    mode: Mode | None = None,
    variables: dict[str, str] | None = None,
) -> PreviewResponse:
    """Return the result of saving a draft as `id`, without writing a file.

    The draft is `content` (by default, the saved text) with `values_to_set`, `keys_to_unset` and `body` applied.
    """
    id = lookup.validate_id(id)
    store = workspace.store
    store.start_change_tracking()
    saved_entry, saved_text = read_saved_text(store, kind, id)
    if saved_entry is None and content is None:
        raise lookup.make_not_found_error(store, kind, id)

    text = saved_text if content is None else content
    parse_error = None
    try:
        text = documents.apply_edits(kind, text, values_to_set, keys_to_unset, body)
    except ParseError as error:
        parse_error = error
    draft_entry = build_draft_entry(workspace, kind, id, saved_entry, text)
    if parse_error is None:
        parse_error = documents.find_content_error(
            workspace, kind, lookup.encode_utf8(text), draft_entry.content, saved_entry
        )

    fields: dict[str, Any] = {"profile": None, "prompt": "", "parts": [], "affected": [], "error": None}
    fields["warnings"] = serializers.build_warnings(draft_entry.content)
    document = draft_entry.content.document
    if isinstance(document, Document):
        if kind is AGENTS:
            fields |= _build_profile_fields(store, draft_entry, mode, variables)
        else:
            fields["prompt"] = str(document.body)
        fields["affected"] = find_affected_profiles(store, kind, id, draft_entry.file)
    if parse_error:
        rejection_error = documents.make_rejection_error(parse_error)
        fields["error"] = serializers.build_file_diagnostic(rejection_error, parse_error, draft_entry.file.path)
    return PreviewResponse(
        content=text,
        revision=saved_entry.content.revision if saved_entry else None,
        diff=format_diff(saved_text, text),
        **fields,
    )


def read_saved_text(store: Store, kind: ResourceKind, id: str) -> tuple[IndexEntry | None, str]:
    """Return the entry of `id` and the text at that entry's revision, or None and "" if there is no entry."""
    for _ in range(lookup.MAX_READ_ATTEMPTS):
        with store.read_entries(kind, id) as snapshot:
            entry = snapshot.get_entry(kind, id)
            privacy.authorize_file(snapshot, entry.file if entry else None)
        if entry is None:
            return None, ""
        data = lookup.read_entry_bytes(entry)
        if compute_revision(data) == entry.content.revision:
            return entry, data.decode(errors="replace")
    raise lookup.make_concurrent_modification_error(id)


def find_affected_profiles(store: Store, kind: ResourceKind, id: str, draft_file: CachedFile | None) -> list[str]:
    """Return the other profiles that would change if `draft_file` were saved as `id`, or `id` were deleted (None)."""
    with store.read_cached() as snapshot:
        if kind is SKILLS:
            return privacy.filter_visible_ids(snapshot, AGENTS, snapshot.list_skill_dependents(id))
        draft_index = snapshot.with_unsaved_file(kind, id, draft_file)
        if kind is AGENTS:
            candidate_ids = snapshot.list_with_descendants([id])[1:]
        else:
            candidate_ids = snapshot.list_with_descendants(snapshot.list_dependents(kind, id))
        candidate_ids = privacy.filter_visible_ids(snapshot, AGENTS, candidate_ids)

        affected_ids: set[str] = set()
        if kind is AGENTS:
            saved_profile = snapshot.resolve(id)
            draft_profile = draft_index.resolve(id)
            # If only the body changed, each descendant inherits the change and need not be resolved. There are two
            # exceptions. A descendant with a broken inheritance chain does not change. A descendant that edits
            # inherited sections (`layout_dependent_ids`) is resolved below.
            if is_body_only_change(saved_profile, draft_profile):
                layout_dependent_ids = snapshot.list_section_dependents(candidate_ids)
                if is_resolution_changed(saved_profile, draft_profile):
                    affected_ids = set(candidate_ids).difference(layout_dependent_ids, snapshot.get_broken_ids())
                candidate_ids = layout_dependent_ids
        for candidate_id in candidate_ids:
            if is_resolution_changed(snapshot.resolve(candidate_id), draft_index.resolve(candidate_id)):
                affected_ids.add(candidate_id)
        return sorted(affected_ids)


def build_draft_entry(
    workspace: Workspace, kind: ResourceKind, id: str, saved_entry: IndexEntry | None, text: str
) -> IndexEntry:
    """Return the entry that `id` would have after saving `text` over `saved_entry`."""
    data = lookup.encode_utf8(text)
    if saved_entry and saved_entry.file.layer.writable:
        file = MemoryFile(kind, saved_entry.file.layer, saved_entry.file.relative_path, data, time.time())
        shadowed_layer_kind = saved_entry.shadows
    else:
        file = MemoryFile(kind, workspace.project, f"{id}.md", data, time.time())
        shadowed_layer_kind = saved_entry.file.layer.kind if saved_entry else None
    return IndexEntry(id, file, file.content, (), shadowed_layer_kind)


def resolve_draft(store: Store, draft_entry: IndexEntry) -> ResolvedProfile:
    """Resolve `draft_entry`, which must be a valid profile, against the saved files of `store`."""
    assert isinstance(draft_entry.content.document, Document)
    with store.read_profile(draft_entry.content.document.values.get("extends", draft_entry.id)) as snapshot:
        draft_index = snapshot.with_unsaved_file(AGENTS, draft_entry.id, draft_entry.file)
        privacy.authorize_chain(draft_index, draft_entry.id)
        resolved = draft_index.resolve(draft_entry.id)
    assert resolved
    return resolved


def _build_profile_fields(
    store: Store, draft_entry: IndexEntry, mode: Mode | None, variables: dict[str, str] | None
) -> dict[str, Any]:
    resolved = resolve_draft(store, draft_entry)
    profile = lookup.build_full_profile(store, draft_entry, resolved)
    # A profile with an inheritance error declares no variables, so rendering would reject `variables`. Ignore them.
    prompt = lookup.render_preview_prompt(store, resolved, mode, None if resolved.error else variables)
    return {
        "profile": profile,
        "prompt": str(prompt),
        "parts": serializers.build_prompt_parts(prompt),
        "warnings": serializers.build_warnings(draft_entry.content)
        + serializers.build_policy_warnings(draft_entry, resolved),
    }
