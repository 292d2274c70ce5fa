"""Finding the private entries, which are hidden from a caller without the `private` scope.

An entry is private if it depends on the user layer, the personal profile directory of the user who runs the server.
Every function takes an open `Snapshot`, so that an access check and the guarded data describe the same state.
"""

from collections.abc import Iterable

from directory.authorization import authorize, get_context
from directory.backends.cached_file import CachedFile
from directory.backends.id_index import UNREADABLE_DIRECTORY_RULE
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.profile.document_source import DocumentSource
from directory.profile.parser import Document
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.snapshot import IndexView, Snapshot

PrivateIds = dict[ResourceKind, set[str]]


def is_restricted() -> bool:
    """Return True if the current caller may not see the user layer."""
    return "private" not in get_context().scopes


def is_private_file(index: IndexView, file: DocumentSource | None) -> bool:
    """Return True if `file` is in the user layer, or is the error placeholder for an unreadable directory there."""
    if not isinstance(file, CachedFile) or file.layer.kind == "project":
        return False
    if file.layer.kind == "user":
        return True
    if not index.has_unreadable_directory(file.kind, "user"):
        return False
    return not isinstance(file.document, Document) and file.document.rule == UNREADABLE_DIRECTORY_RULE


def is_private_chain(index: IndexView, id: str) -> bool:
    """Return True if the file of the profile `id`, of an ancestor or of an included system prompt is private.

    The profile does not need to resolve.
    """
    visited_ids: set[str] = set()
    next_id: str | None = id
    while next_id is not None and next_id not in visited_ids:
        visited_ids.add(next_id)
        files, next_id = _get_files_and_parent_id(index, next_id)
        if any(is_private_file(index, file) for file in files):
            return True
    return False


def _get_files_and_parent_id(index: IndexView, id: str) -> tuple[list[DocumentSource | None], str | None]:
    """Return the files that define `id` and the system prompts that they include, and the id of its parent.

    Several files define `id` if a file extends its own id, which refers to the file in the next lower layer.
    """
    files: list[DocumentSource | None] = []
    depth = 0
    while True:
        file = index.find_file(AGENTS, id, depth)
        files.append(file)
        if file is None or not isinstance(file.document, Document):
            return files, None
        values = file.document.values
        files += [index.find_file(PROMPTS, name) for name in values.get("include", ())]
        if values.get("extends") != id:
            return files, values.get("extends")
        depth += 1


def is_private_profile(snapshot: Snapshot, profile: CachedProfile) -> bool:
    """Return `is_private_chain` for `profile`, and cache the result in `profile.cache`.

    `profile` must be up to date with `snapshot`.
    """
    if "private" not in profile.cache:
        profile.cache["private"] = is_private_chain(snapshot, profile.entry.id)
    return bool(profile.cache["private"])


def authorize_file(snapshot: Snapshot, file: CachedFile | None) -> None:
    """Raise `UnauthorizedError` if `file` is hidden from the current caller."""
    if is_restricted() and is_private_file(snapshot, file):
        authorize(get_context(), "private")


def authorize_chain(index: IndexView, id: str) -> None:
    """Raise `UnauthorizedError` if `is_private_chain` is True for `id` and the caller lacks the `private` scope."""
    if is_restricted() and is_private_chain(index, id):
        authorize(get_context(), "private")


def find_private_ids(snapshot: Snapshot) -> PrivateIds:
    """Return the private ids of each kind. Descendants are included only after `Store.start_change_tracking`."""
    private_ids = {kind: find_private_file_ids(snapshot, kind) for kind in (PROMPTS, SKILLS)}
    candidate_ids = _find_candidate_ids(snapshot, AGENTS)
    for name in private_ids[PROMPTS]:
        candidate_ids.update(snapshot.list_dependents(PROMPTS, name))
    private_profile_ids = [id for id in candidate_ids if is_private_chain(snapshot, id)]
    private_ids[AGENTS] = set(snapshot.list_with_descendants(private_profile_ids))
    return private_ids


def find_private_file_ids(snapshot: Snapshot, kind: ResourceKind) -> set[str]:
    """Return the ids whose own file is private."""
    return {id for id in _find_candidate_ids(snapshot, kind) if is_private_file(snapshot, snapshot.find_file(kind, id))}


def _find_candidate_ids(snapshot: Snapshot, kind: ResourceKind) -> set[str]:
    if snapshot.has_unreadable_directory(kind, "user"):
        return snapshot.get_ids(kind)
    directories = [directory for directory in snapshot.list_directories(kind) if directory.layer.kind == "user"]
    return {id for directory in directories for id in directory.files_by_id}


def get_hidden_ids(snapshot: Snapshot, kind: ResourceKind) -> set[str]:
    """Return the ids of `kind` that the current caller may not see."""
    if not is_restricted():
        return set()
    if kind is AGENTS:
        return find_private_ids(snapshot)[AGENTS]
    return find_private_file_ids(snapshot, kind)


def filter_visible_ids(snapshot: Snapshot, kind: ResourceKind, ids: Iterable[str]) -> list[str]:
    """Return those of `ids` that the current caller may see, in the same order."""
    hidden_ids = get_hidden_ids(snapshot, kind)
    return [id for id in ids if id not in hidden_ids]


def filter_visible_entries(snapshot: Snapshot, kind: ResourceKind, entries: list[IndexEntry]) -> list[IndexEntry]:
    """Return those of `entries` that the current caller may see, in the same order."""
    hidden_ids = get_hidden_ids(snapshot, kind) if entries else set()
    return [entry for entry in entries if entry.id not in hidden_ids]
