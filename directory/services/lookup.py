"""Looking up profiles, system prompts and skills by id, and building the errors for lookups that fail.

A ref is a git ref or a label (a name, such as `production`, for a set of released profiles). A mode preamble is the
system prompt `ask` or `agent`, which is prepended to a profile's prompt.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from directory.authorization import authorize, get_context
from directory.backends.cached_file import compute_revision
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.errors import InheritanceError, InvalidInputError, NotFoundError, UnavailableError
from directory.models.base import FileText, Mode
from directory.profile.chain_errors import make_inheritance_error
from directory.profile.errors import ParseError
from directory.profile.id_validation import split_ref as split_ref
from directory.profile.id_validation import validate_id as validate_id
from directory.profile.parser import Document, format_blocking_diagnostics
from directory.profile.prompt import Prompt
from directory.profile.resolver import ResolvedProfile
from directory.profile.segments import PromptSegment
from directory.profile.template import PromptTemplate
from directory.profile.template import encode_utf8 as encode_utf8
from directory.services import privacy
from directory.services.workspace import Workspace
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import SkillSet
from directory.store.store import Store
from directory.text.formatting import abbreviate_hash, quote_for_message
from directory.text.similarity import find_similar_words

if TYPE_CHECKING:
    from directory.models.profiles import Profile

MAX_READ_ATTEMPTS = 10
"""The maximum number of attempts at a read, which is retried if its file changes between the lookup and the read."""

_MAX_SUGGESTION_CANDIDATES = 300


def resolve_store_and_id(
    workspace: Workspace, id: str, ref: str | None, canary_key: str | None = None
) -> tuple[Store, str]:
    """Return the `Store` for `ref`, or for the ref in an `id` of the form `id@ref`, and the id without its ref.

    If the ref is a label in which `id` has a canary release, `canary_key` (such as a user id) selects the stable
    release or the canary. A canary is a newer release for a percentage of the keys.
    """
    id, ref = split_ref(id, ref)
    if canary_key:
        key_bytes = encode_utf8(canary_key)
        label_view = workspace.find_label(ref)
        if label_view:
            return label_view.select_store(id, key_bytes), id
    return workspace.get_store(ref), id


def validate_resource_id(kind: ResourceKind, raw_id: str) -> str:
    """Return the normalized form of the id `raw_id` of `kind`, or raise `InvalidInputError`. A skill's id is a path."""
    if kind is not SKILLS:
        return validate_id(raw_id)
    for path_component in raw_id.split("/"):
        if (
            not path_component
            or path_component.startswith(".")
            or "\\" in path_component
            or not path_component.isprintable()
            or len(path_component.encode()) > 255
        ):
            raise InvalidInputError(f"{quote_for_message(raw_id)} is not a skill's id.", hint="list the skills.")
    return raw_id


def make_not_found_error(store: Store, kind: ResourceKind, id: str) -> NotFoundError:
    """Return the error for the unknown `id`, which suggests similar ids that the caller may see."""
    with store.read_cached() as snapshot:
        known_ids = snapshot.get_ids(kind)
        if privacy.is_restricted():
            known_ids -= privacy.find_private_file_ids(snapshot, kind)
    suggestions = _find_similar_ids(id, known_ids)

    message = f"{kind.noun} {quote_for_message(id)} does not exist"
    commit = store.layers[0].commit
    if commit:
        message += f" at commit {abbreviate_hash(commit)}"
    if store.layers[0].label:
        message += f" in the label {store.layers[0].label}"
    if suggestions:
        message += f". Did you mean: {', '.join(suggestions)}"
    return NotFoundError(
        f"{message}.", hint="list them to see the available ids.", details={"id": id, "suggestions": suggestions}
    )


def _find_similar_ids(id: str, known_ids: set[str]) -> list[str]:
    if len(known_ids) > _MAX_SUGGESTION_CANDIDATES:
        # A single typo leaves one half of `id` intact. Compare only the ids that contain either half, so that a failed
        # lookup stays fast in a large project.
        prefix = id[: len(id) // 2]
        suffix = id[len(id) // 2 + 1 :]
        candidates = sorted(known_id for known_id in known_ids if prefix in known_id or suffix in known_id)
        known_ids = set(candidates[:_MAX_SUGGESTION_CANDIDATES])
    return find_similar_words(id, known_ids)


def make_concurrent_modification_error(id: str) -> UnavailableError:
    """Return the error for an `id` whose file changed during every attempt to read or write it."""
    return UnavailableError(f'"{id}" was modified concurrently during every attempt.', hint="try again.")


def get_entry(store: Store, kind: ResourceKind, id: str) -> IndexEntry:
    """Return the current entry of `id`. Raise an error if it does not exist or the caller may not read it."""
    with store.read_entries(kind, id) as snapshot:
        entry = snapshot.get_entry(kind, id)
        if entry is None:
            raise make_not_found_error(store, kind, id)
        privacy.authorize_file(snapshot, entry.file)
    return entry


def get_document(entry: IndexEntry) -> Document:
    """Return the parsed document of `entry`, or raise `InvalidFileError`."""
    document = entry.content.document
    if isinstance(document, ParseError):
        from directory.services.serializers import make_invalid_file_error

        raise make_invalid_file_error(entry.file, document)
    return document


def read_entry_bytes(entry: IndexEntry) -> bytes:
    """Return the bytes of `entry`, even if they do not parse.

    Raise `InvalidFileError` if the entry has no revision (content hash), as for an id conflict or a dangling symlink.
    """
    if not entry.content.revision:
        get_document(entry)
    return entry.file.read()


def read_text_at_ref(workspace: Workspace, kind: ResourceKind, id: str, ref: str | None) -> FileText:
    """Return the unparsed text of the file of `id`, in the working tree or at `ref`."""
    store, id = resolve_store_and_id(workspace, id, ref)
    return read_file_text(store, kind, id)


def read_file_text(store: Store, kind: ResourceKind, id: str) -> FileText:
    """Return the text of `id` in `store`, with U+FFFD for bytes that are not UTF-8."""
    entry = get_entry(store, kind, validate_resource_id(kind, id))
    data = read_entry_bytes(entry)
    return FileText(content=data.decode(errors="replace"), revision=compute_revision(data))


def read_unchanged_text(entry: IndexEntry) -> str | None:
    """Return the text from which `entry` was parsed, or None if the file has changed since."""
    data = entry.file.read()
    if compute_revision(data) != entry.content.revision:
        return None
    return data.decode()


def get_resolved_profile(store: Store, id: str) -> tuple[CachedProfile, ResolvedProfile]:
    """Return the current profile `id`. Raise an error if it is absent or invalid, or the caller may not read it."""
    id = validate_id(id)
    with store.read_profile(id) as snapshot:
        profile = snapshot.get_profile(id)
        if profile is not None and privacy.is_private_profile(snapshot, profile):
            authorize(get_context(), "private")
    return require_valid_profile(store, id, profile)


def require_valid_profile(
    store: Store, id: str, profile: CachedProfile | None
) -> tuple[CachedProfile, ResolvedProfile]:
    """Return `profile` with its resolved value, or raise an error if it is None or its file is invalid."""
    if profile is None:
        raise make_not_found_error(store, AGENTS, id)
    get_document(profile.entry)
    assert profile.resolved
    return profile, profile.resolved


def find_unknown_skills(store: Store, skill_names: Iterable[str]) -> list[str]:
    """Return the names in `skill_names` that match no skill in `store`."""
    if not skill_names:
        return []
    with store.read_ids(SKILLS) as snapshot:
        return snapshot.find_missing_skills(skill_names)


def resolve_skills(store: Store, resolved: ResolvedProfile, *, include_user: bool = False) -> SkillSet:
    """Return the current skills of `resolved`. See `Snapshot.resolve_skills`."""
    with store.read_skills() as snapshot:
        return snapshot.resolve_skills(resolved, include_user=include_user)


def build_skill_fields(store: Store, resolved: ResolvedProfile) -> dict[str, Any]:
    """Return the fields of a `Profile` that depend on the skills of `resolved`."""
    from directory.services.serializers import build_skill_error

    try:
        skill_set = resolve_skills(store, resolved)
    except UnavailableError:
        if resolved.settings.skills:
            raise
        return {"unknown_skills": []}  # An unreadable skills directory fails only the profiles that list a skill.
    return {
        "skills_digest": skill_set.digest,
        "unknown_skills": list(skill_set.unknown_names),
        "skill_errors": [build_skill_error(skill, cause) for skill, cause in skill_set.list_errors()],
    }


def build_full_profile(
    store: Store, entry: IndexEntry, resolved: ResolvedProfile, raw_text: str | None = None, digest: str | None = None
) -> Profile:
    """Return the `Profile` response for `resolved`. `raw_text` is the file's text, if the caller requested it."""
    from directory.services.serializers import build_profile, build_prompt

    prompt = build_prompt(resolved)
    skill_fields = build_skill_fields(store, resolved)
    return build_profile(
        entry, resolved, prompt, digest=digest, system_prompt=str(prompt), raw=raw_text, **skill_fields
    )


def get_preamble(store: Store, resolved: ResolvedProfile, mode: Mode | None) -> IndexEntry | None:
    """Return the entry of the mode preamble `mode` for the profile `resolved`, or None if `mode` is None."""
    if mode and store.layers[0].label:
        with store.read_cached() as snapshot:
            return snapshot.get_mode_preamble_entry(resolved.id, mode)
    return get_entry(store, PROMPTS, mode) if mode else None


def _build_template(resolved: ResolvedProfile, preamble: IndexEntry | None) -> PromptTemplate:
    segments = resolved.segments
    if preamble and get_document(preamble).body:
        segments = (PromptSegment("mode", preamble.id, get_document(preamble).body), *segments)
    return PromptTemplate(resolved.id, segments, resolved.settings.variables, resolved.settings.required_variables)


def build_runnable_template(resolved: ResolvedProfile, preamble: IndexEntry | None) -> PromptTemplate:
    """Return the prompt template. Raise `InheritanceError` if the profile or `preamble` has a blocking error."""
    if resolved.error:
        raise make_inheritance_error(resolved.error)
    if preamble and get_document(preamble).blocking_diagnostics:
        cause = f"{preamble.file.display_path}: {format_blocking_diagnostics(get_document(preamble))}"
        raise InheritanceError(f'the mode "{preamble.id}" cannot be run ({cause}).', hint="repair that file.")
    return _build_template(resolved, preamble)


def render_preview_prompt(
    store: Store, resolved: ResolvedProfile, mode: Mode | None, variables: dict[str, str] | None
) -> Prompt:
    """Render the preamble of `mode` and the prompt of `resolved` with `variables`, ignoring blocking errors."""
    return _build_template(resolved, get_preamble(store, resolved, mode)).render(variables)


def render_system_prompt(
    store: Store, resolved: ResolvedProfile, mode: Mode | None, variables: dict[str, str] | None
) -> Prompt:
    """Render the preamble of `mode` and the prompt of `resolved` with `variables`. Raise on a blocking error."""
    return build_runnable_template(resolved, get_preamble(store, resolved, mode)).render_system_prompt(variables)
