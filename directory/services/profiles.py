"""The operations that only profiles have: listing, searching, resolving, and editing the `functions` key.

That key lists the ids of functions in the iii engine, an external service that can run agents.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import TYPE_CHECKING

from directory.backends.cached_file import parse_content
from directory.backends.resource_kinds import AGENTS
from directory.errors import FunctionListError, InvalidInputError
from directory.models.base import Mode
from directory.profile.field_parsers import ListEdit
from directory.profile.inheritance import apply_list_edit
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.services import lookup, privacy
from directory.services.workspace import Workspace
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.store.write_plan import WriteResult
from directory.text.formatting import quote_for_message

if TYPE_CHECKING:
    from directory.models.profiles import FunctionsWriteResponse, Profile, ProfileListing


def list_profiles(
    workspace: Workspace,
    search_text: str | None,
    limit: int | None,
    after_id: str | None,
    lists_deleted: bool,
    ref: str | None,
) -> ProfileListing:
    """Return up to `limit` profiles after the id `after_id`, sorted by id, or by rank if `search_text` is set."""
    from directory.models.profiles import ProfileListing
    from directory.services import history, serializers
    from directory.services.public_events import get_cursor

    store = workspace.get_store(ref).get_listing_store()
    query = search_text.strip() if search_text else ""
    fetch_limit = limit + 1 if limit else None  # Fetch one extra row to detect whether there is a next page.
    profiles: list[CachedProfile] = []
    with store.read_index() as snapshot:
        cursor = get_cursor(store)
        problems = serializers.list_problems(snapshot, AGENTS)
        if lists_deleted:
            entries = history.list_deleted_entries(store, AGENTS)
            profiles = [_build_standalone_profile(entry) for entry in entries if query or entry.id > (after_id or "")]
        elif not query:
            ids = privacy.filter_visible_ids(snapshot, AGENTS, snapshot.list_ids(AGENTS))
            start_index = bisect_right(ids, after_id or "")
            profiles = _get_visible_profiles(store, ids[start_index:][:fetch_limit])
    if query and lists_deleted:
        profiles = _search_deleted_profiles(profiles, query, fetch_limit, after_id)
    elif query:
        ranked_ids = _search_visible_ids(store, query, None if after_id else fetch_limit)
        profiles = _get_visible_profiles(store, _slice_ranked_ids(ranked_ids, fetch_limit, after_id))

    rows = [serializers.build_profile_row(store, profile) for profile in profiles[:limit]]
    next_id = rows[-1].id if len(rows) < len(profiles) else None
    return ProfileListing(agents=rows, problems=problems, cursor=cursor, next=next_id)


def _get_visible_profiles(store: Store, ids: list[str]) -> list[CachedProfile]:
    with store.read_cached() as snapshot:
        profiles = map(snapshot.get_profile, privacy.filter_visible_ids(snapshot, AGENTS, ids))
        return [profile for profile in profiles if profile]


def _build_standalone_profile(entry: IndexEntry) -> CachedProfile:
    """Return the profile of `entry` without its ancestors."""
    document = entry.content.document
    resolved = ResolvedProfile(entry.id, document) if isinstance(document, Document) else None
    return CachedProfile(entry, resolved)


def _slice_ranked_ids(ranked_ids: list[str], limit: int | None, after_id: str | None) -> list[str]:
    """Return up to `limit` of `ranked_ids`, starting after the id `after_id`."""
    if not after_id:
        return ranked_ids[:limit]
    if after_id not in ranked_ids:
        raise InvalidInputError(
            f"{quote_for_message(after_id)} is no longer among the matches.", hint="search again without `after`."
        )
    return ranked_ids[ranked_ids.index(after_id) + 1 :][:limit]


def _search_deleted_profiles(
    profiles: list[CachedProfile], query: str, limit: int | None, after_id: str | None
) -> list[CachedProfile]:
    from directory.store.search import SearchIndex  # Deferred, so that `directory get` starts faster.

    profiles_by_id = {profile.entry.id: profile for profile in profiles}
    search_index = SearchIndex()
    search_index.update({id: profile.entry.content for id, profile in profiles_by_id.items()})
    return [profiles_by_id[id] for id in _slice_ranked_ids(search_index.rank(query, None), limit, after_id)]


def _search_visible_ids(store: Store, query: str, limit: int | None) -> list[str]:
    from directory.services.public_search import search_contents
    from directory.store.persistent_search import search_with_index

    with store.read_cached() as snapshot:
        hidden_ids = privacy.get_hidden_ids(snapshot, AGENTS)
        entries = snapshot.list_entries(AGENTS) if hidden_ids else []
    if not hidden_ids:
        return search_with_index(store, query, limit)
    contents_by_id = {entry.id: entry.content for entry in entries if entry.id not in hidden_ids}
    return search_contents(store, contents_by_id, query, limit)


def get_profile(workspace: Workspace, id: str, include_raw: bool, ref: str | None) -> Profile:
    """Return the resolved profile `id` at `ref`. With `include_raw`, include the text from which it was parsed."""
    from directory.services import serializers

    store, id = lookup.resolve_store_and_id(workspace, id, ref)
    for _ in range(lookup.MAX_READ_ATTEMPTS):
        profile, resolved = lookup.get_resolved_profile(store, id)
        raw_text = lookup.read_unchanged_text(profile.entry) if include_raw else None
        if raw_text is not None or not include_raw:
            return lookup.build_full_profile(
                store, profile.entry, resolved, raw_text, serializers.get_digest(profile, resolved)
            )
    raise lookup.make_concurrent_modification_error(id)


def render_prompt(
    workspace: Workspace,
    id: str,
    mode: Mode | None,
    variables: dict[str, str] | None,
    canary_key: str | None,
    ref: str | None,
) -> str:
    """Render the system prompt of the profile `id` at `ref` with `variables`.

    `mode` names a system prompt to prepend. If `id` has a canary release at `ref`, `canary_key` (such as a user id)
    selects the stable release or the canary. A canary is a newer release for a percentage of the keys.
    """
    store, id = lookup.resolve_store_and_id(workspace, id, ref, canary_key)
    _, resolved = lookup.get_resolved_profile(store, id)
    return str(lookup.render_system_prompt(store, resolved, mode, variables))


def add_functions(
    workspace: Workspace, id: str, function_ids: Sequence[str], expected_revision: str | None
) -> FunctionsWriteResponse:
    """Add `function_ids` to the `functions` key of the profile `id`, if its file is still at `expected_revision`."""
    return _edit_functions(
        workspace, id, ListEdit(add=_validate_function_ids(function_ids), remove=()), expected_revision
    )


def remove_functions(
    workspace: Workspace, id: str, function_ids: Sequence[str], expected_revision: str | None
) -> FunctionsWriteResponse:
    """Remove `function_ids` from the `functions` key of the profile `id`, if its file is at `expected_revision`."""
    return _edit_functions(
        workspace, id, ListEdit(add=(), remove=_validate_function_ids(function_ids)), expected_revision
    )


def _validate_function_ids(functions: Sequence[str]) -> tuple[str, ...]:
    ids = tuple(dict.fromkeys(function.strip() for function in functions))
    if not ids or not all(len(id.split()) == 1 and "," not in id for id in ids):
        raise FunctionListError(
            "`functions` must have one or more ids, none blank or with a space or comma.",
            hint="send each function's id as one item.",
        )
    return ids


def _edit_functions(
    workspace: Workspace, id: str, edit: ListEdit, expected_revision: str | None
) -> FunctionsWriteResponse:
    from directory.models.profiles import FunctionsWriteResponse
    from directory.services import documents

    entry = lookup.get_entry(workspace.store, AGENTS, lookup.validate_id(id))
    old_functions = lookup.get_document(entry).values.get("functions", ())

    def transform(entry: IndexEntry, old_data: bytes) -> bytes:
        nonlocal old_functions
        old_functions = parse_content(AGENTS, old_data).values.get("functions", ())
        new_functions = list(apply_list_edit(old_functions, edit))
        return documents.make_edit_transform({"functions": new_functions or None})(entry, old_data)

    if apply_list_edit(old_functions, edit) == old_functions:
        # Nothing needs to be written, but a stale `expected_revision` must still raise `StaleRevisionError`.
        documents.read_at_revision(workspace, AGENTS, entry.id, entry, expected_revision)
        result = WriteResult(entry.id, entry.file, entry.content, [])
    else:
        result = documents.update_document(workspace, AGENTS, id, transform, expected_revision)

    old_ids = set(old_functions)
    already_present = [function_id for function_id in edit.add if function_id in old_ids]
    already_absent = [function_id for function_id in edit.remove if function_id not in old_ids]
    return FunctionsWriteResponse(
        **dict(documents.build_profile_response(result)),
        functions=list(apply_list_edit(old_functions, edit)),
        added=[function_id for function_id in edit.add if function_id not in old_ids],
        removed=[function_id for function_id in edit.remove if function_id in old_ids],
        unchanged=already_present + already_absent,
    )
