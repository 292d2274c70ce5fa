"""Validating and planning writes to documents: the Markdown files of profiles, system prompts and skills.

A revision is a hash of a file's bytes. Layers are the directories that are searched for an id, in order of precedence.
A file in a read-only layer, such as a built-in profile, is updated by writing a copy to the project, which then
shadows (takes precedence over) the original.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from directory.backends.cached_file import FileContent, compute_revision, format_timestamp, parse_content
from directory.backends.layers import is_vendor_agents_directory
from directory.backends.resource_kinds import AGENTS, SKILLS, ResourceKind
from directory.errors import (
    ConflictError,
    DirectoryError,
    InvalidInputError,
    LimitError,
    StaleRevisionError,
)
from directory.filesystem.paths import StrPath
from directory.models.profiles import WriteResponse
from directory.profile.chain_errors import make_inheritance_error
from directory.profile.errors import ParseError
from directory.profile.field_parsers import find_unresolved_keys
from directory.profile.ids import MAX_NEW_ID_LENGTH
from directory.profile.parser import WRITE_REJECTING_RULES, Document
from directory.services.lookup import (
    encode_utf8,
    get_document,
    make_concurrent_modification_error,
    make_not_found_error,
    read_entry_bytes,
    validate_id,
    validate_resource_id,
)
from directory.services.serializers import build_policy_warnings, build_warnings
from directory.services.takeover import describe_id_takeover
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.store.write_plan import ConcurrentModificationError, ExistingFile, WritePlan, WriteResult, plan_deletion
from directory.text.formatting import quote_for_message

if TYPE_CHECKING:
    from directory.models.prompts import SystemPromptWriteResponse

ContentTransform = Callable[[IndexEntry, bytes], bytes]
"""Returns a file's new bytes, given its entry and its current bytes."""

_MAX_WRITE_RETRIES = 20
_MAX_NEW_ID_BYTES = 240

RESERVED_IDS = frozenset(
    {"readme", "con", "prn", "aux", "nul"}
    | {f"com{number}" for number in range(10)}
    | {f"lpt{number}" for number in range(10)}
)
"""The ids that a new file cannot have: README.md is never loaded, and the others are device names on Windows."""


def validate_new_id(raw_id: str) -> str:
    """Return `raw_id` as the id of a new file, or raise `InvalidInputError`."""
    id = validate_id(raw_id)
    if len(id) > MAX_NEW_ID_LENGTH or len(id.encode()) > _MAX_NEW_ID_BYTES:
        raise InvalidInputError(
            f"{quote_for_message(id)} is over the limit of {MAX_NEW_ID_LENGTH} characters.", hint="shorten the id."
        )
    if id in RESERVED_IDS:
        raise InvalidInputError(
            f'"{id}" is reserved: {id}.md is skipped, or is a device name on Windows.', hint="choose another id."
        )
    return id


def make_rejection_error(parse_error: ParseError) -> DirectoryError:
    """Return the error for a write whose content has `parse_error`."""
    error_class = LimitError if parse_error.rule == "over-limit" else InvalidInputError
    return error_class(f"{parse_error}. Nothing was changed.", hint="correct the content and send it again.")


def find_content_error(
    workspace: Workspace, kind: ResourceKind, data: bytes, content: FileContent, previous_entry: IndexEntry | None
) -> ParseError | None:
    """Return the error that prevents writing `data` over the entry `previous_entry`, or None if the write is allowed.

    `content` must be the parse result of `data`. `previous_entry` is None for a new file.
    """
    document = content.document
    if isinstance(document, ParseError):
        return document
    previous_document = previous_entry.content.document if previous_entry else None
    if isinstance(previous_document, ParseError) and previous_document.rule == "not-utf8":
        encoding_error = find_replacement_character_error(data)
        if encoding_error:
            return encoding_error

    previous_rules = {warning.rule for warning in build_warnings(previous_entry.content)} if previous_entry else set()
    for diagnostic in document.diagnostics:
        if diagnostic.rule in WRITE_REJECTING_RULES - previous_rules:
            return ParseError(diagnostic.rule, diagnostic.message, diagnostic.line)

    ignored_keys = _find_keys_ignored_by_clis(document) - _find_keys_ignored_by_clis(previous_document)
    if ignored_keys and kind is AGENTS:
        destination_path: StrPath = workspace.project.get_directory(kind)
        if previous_entry and previous_entry.file.layer.writable:
            destination_path = previous_entry.file.path
        if is_vendor_agents_directory(destination_path):
            return _make_ignored_key_error(document, min(ignored_keys))
    return None


def _find_keys_ignored_by_clis(document: Document | ParseError | None) -> set[str]:
    """Return the keys of `document` that an agent CLI, such as Claude Code, ignores if it reads the file directly."""
    if not isinstance(document, Document):
        return set()
    keys = set(find_unresolved_keys(document.values))
    if "disallowed_tools" in document.key_lines and "disallowedTools" not in document.key_aliases:
        keys.add("disallowed_tools")
    return keys


def _make_ignored_key_error(document: Document, key: str) -> ParseError:
    message = f"an agent CLI reads this directory directly, and would ignore this {key}; "
    if key == "disallowed_tools":
        message += "Claude Code's key is disallowedTools; or "
    message += "run `directory import` on the directory, edit the profiles there, and export them"
    return ParseError("read-raw", message, document.key_lines.get(key))


def find_replacement_character_error(data: bytes) -> ParseError | None:
    """Return an error if `data` contains U+FFFD, which a read substituted for bytes that were not UTF-8."""
    offset = data.find("\ufffd".encode())
    if offset < 0:
        return None
    message = "each \ufffd stands for a letter that was not UTF-8; retype it, or convert its file in a text editor"
    return ParseError("not-utf8", message, data.count(b"\n", 0, offset) + 1)


def validate_content(
    workspace: Workspace, kind: ResourceKind, data: bytes, previous_entry: IndexEntry | None
) -> FileContent:
    """Return the parsed `data`, or raise an error if it may not replace `previous_entry`."""
    content = parse_content(kind, data)
    error = find_content_error(workspace, kind, data, content, previous_entry)
    if error:
        raise make_rejection_error(error)
    return content


def read_at_revision(
    workspace: Workspace, kind: ResourceKind, id: str, entry: IndexEntry | None, expected_revision: str | None
) -> tuple[IndexEntry, bytes]:
    """Return `entry` and its current bytes.

    Raise `NotFoundError` if `entry` is None, and `StaleRevisionError` if `expected_revision` is set and does not match
    the bytes.
    """
    if entry is None:
        raise make_not_found_error(workspace.store, kind, id)
    data = read_entry_bytes(entry)
    if expected_revision is not None and expected_revision != compute_revision(data):
        raise StaleRevisionError(
            f'{kind.noun} "{id}" is at revision {compute_revision(data)}, not {quote_for_message(expected_revision)}. '
            "Nothing was changed.",
            hint="read the file again, and reapply your change.",
        )
    return entry, data


def require_writable(entry: IndexEntry, action: str) -> None:
    """Raise `ConflictError` if `entry` is in a read-only layer.

    `action` is the past participle for the message, such as "deleted".
    """
    layer = entry.file.layer
    if not layer.writable:
        origin = f"comes from {layer.distribution}" if layer.distribution else "is built in"
        raise ConflictError(f'"{entry.id}" {origin}, and cannot be {action}.', hint="update it to make your own copy.")


def make_id_conflict_error(entry: IndexEntry, hint: str) -> ConflictError:
    """Return the error for creating a file with the id of `entry`. `hint` must not end with a period."""
    file = entry.file
    return ConflictError(
        f'{file.kind.noun} "{entry.id}" already exists ({file.display_path}, {file.layer.kind} layer).', hint=f"{hint}."
    )


def write_with_retry(
    store: Store,
    kind: ResourceKind,
    id: str,
    make_plan: Callable[[IndexEntry | None], WritePlan],
    *,
    is_new: bool = False,
) -> WriteResult:
    """Call `make_plan` with the current entry of `id`, and write the plan. Retry if the file changes in between.

    If `make_plan` checks an expected revision, its second call raises `StaleRevisionError`, which ends the retries.
    """
    # The first plan is made without the write lock, so that a rejected write does not create the lock's directory.
    plan = make_plan(store.find_write_target(kind, id, is_new=is_new))
    with suppress(ConcurrentModificationError):
        return store.write(plan)
    for _ in range(_MAX_WRITE_RETRIES):
        layer = plan.layer
        # Planning under the write lock keeps concurrent writers from starving this one.
        with store.exclude_writers(layer, resource_key=(kind, id)), suppress(ConcurrentModificationError):
            plan = make_plan(store.find_write_target(kind, id, is_new=is_new))
            if plan.layer is layer:
                return store.write(plan)
    raise make_concurrent_modification_error(id)


def create_document(workspace: Workspace, kind: ResourceKind, id: str, content: str) -> WriteResult:
    """Create `<id>.md` in the project with `content`. It may shadow a file of a read-only layer."""
    id = validate_new_id(id)
    data = encode_utf8(content)
    parsed_content = validate_content(workspace, kind, data, None)

    def make_plan(entry: IndexEntry | None) -> WritePlan:
        if entry and entry.file.layer.writable:
            raise make_id_conflict_error(entry, "update it instead")
        return WritePlan(
            kind=kind,
            id=id,
            op="create",
            layer=workspace.project,
            relative_path=f"{id}.md",
            data=data,
            content=parsed_content,
            shadows=entry,
        )

    return write_with_retry(workspace.store, kind, id, make_plan, is_new=True)


def plan_replacement(
    workspace: Workspace, entry: IndexEntry, old_data: bytes, data: bytes, content: FileContent
) -> WritePlan:
    """Return the plan that replaces `old_data` with `data`: in place or, for a read-only `entry`, in the project."""
    file = entry.file
    make_plan = partial(WritePlan, kind=file.kind, id=entry.id, op="update", data=data, content=content)
    if file.layer.writable:
        return make_plan(layer=file.layer, relative_path=file.relative_path, replaces=ExistingFile(file, old_data))
    if file.kind is SKILLS:  # A copy of SKILL.md alone would shadow the skill's other files.
        raise ConflictError(
            f'the skill "{entry.id}" is in the {file.layer.kind} layer, which is read-only.',
            hint="copy its whole directory to skills/, and edit that copy.",
        )
    return make_plan(layer=workspace.project, relative_path=f"{entry.id}.md", shadows=entry)


def replace_content(
    workspace: Workspace, kind: ResourceKind, id: str, content: str, expected_revision: str | None
) -> WriteResult:
    """Replace the whole file of `id` with `content`, if it is still at `expected_revision`."""
    return update_document(workspace, kind, id, lambda entry, old_data: encode_utf8(content), expected_revision)


def update_document(
    workspace: Workspace, kind: ResourceKind, id: str, transform: ContentTransform, expected_revision: str | None
) -> WriteResult:
    """Apply `transform` to the file of `id`, if it is still at `expected_revision`."""
    id = validate_resource_id(kind, id)

    def make_plan(current_entry: IndexEntry | None) -> WritePlan:
        entry, old_data = read_at_revision(workspace, kind, id, current_entry, expected_revision)
        data = transform(entry, old_data)
        return plan_replacement(workspace, entry, old_data, data, validate_content(workspace, kind, data, entry))

    return write_with_retry(workspace.store, kind, id, make_plan)


def apply_edits(
    kind: ResourceKind,
    text: str,
    values_to_set: Mapping[str, Any] | None,
    keys_to_unset: Sequence[str],
    body: str | None,
) -> str:
    """Return `text` with `values_to_set` and `keys_to_unset` applied to its frontmatter, and `body` as its body.

    Raise `ParseError` if the edits cannot be applied.
    """
    from directory.profile.frontmatter.editor import edit_document

    if values_to_set or keys_to_unset or body is not None:
        return edit_document(text, values_to_set, keys_to_unset, body, requires_frontmatter=kind is AGENTS)
    return text


def make_edit_transform(
    values_to_set: Mapping[str, Any] | None = None, keys_to_unset: Sequence[str] = (), body: str | None = None
) -> ContentTransform:
    """Return a transform that calls `apply_edits` with these arguments, and rejects an invalid file."""

    def transform(entry: IndexEntry, old_data: bytes) -> bytes:
        if entry.content.revision != compute_revision(old_data):
            entry = entry._replace(content=parse_content(entry.file.kind, old_data))
        get_document(entry)  # Raises `InvalidFileError` if the file does not parse.
        try:
            return encode_utf8(apply_edits(entry.file.kind, old_data.decode(), values_to_set, keys_to_unset, body))
        except ParseError as error:
            raise make_rejection_error(error) from None

    return transform


def delete_document(
    workspace: Workspace,
    kind: ResourceKind,
    id: str,
    expected_revision: str | None,
    *,
    force: bool = False,
    saves_text: bool = True,
) -> WriteResult:
    """Delete the file of `id`, if it is still at `expected_revision`.

    Unless `force` is True, raise `ConflictError` if an id that a profile refers to would then resolve to another file.
    If `saves_text` is True, save the deleted text in history.
    """
    id = validate_id(id)

    def make_plan(current_entry: IndexEntry | None) -> WritePlan:
        entry, old_data = read_at_revision(workspace, kind, id, current_entry, expected_revision)
        require_writable(entry, "deleted")
        takeover_message = None if force else describe_id_takeover(workspace.store, kind, id)
        if takeover_message:
            raise ConflictError(
                f'if "{id}" is deleted, {takeover_message}. Nothing was changed.',
                hint="rename or delete that file first, or delete with force (--force).",
            )
        return plan_deletion(kind, id, ExistingFile(entry.file, old_data), saves_text=saves_text)

    return write_with_retry(workspace.store, kind, id, make_plan)


def build_profile_response(result: WriteResult) -> WriteResponse:
    """Convert the `result` of writing a profile to its response."""
    fields = _build_response_fields(result)
    inheritance_error = None
    if result.resolved:
        entry = IndexEntry(result.id, result.file, result.content, conflicts=(), shadows=None)
        fields["warnings"] += build_policy_warnings(entry, result.resolved)
        error = result.resolved.error
        if error:
            inheritance_error = make_inheritance_error(error).message
    values = result.content.values
    name = values.get("name", result.id)
    return WriteResponse(
        id=result.id, name=name, logo=values.get("logo"), inheritance_error=inheritance_error, **fields
    )


def build_system_prompt_response(result: WriteResult) -> SystemPromptWriteResponse:
    """Convert the `result` of writing a system prompt to its response."""
    from directory.models.prompts import SystemPromptWriteResponse

    return SystemPromptWriteResponse(name=result.id, **_build_response_fields(result))


def format_inheritance_errors(result: WriteResult) -> dict[str, str]:
    """Return, by id, the `inheritance_error` of each profile whose inheritance chain is broken after `result`."""
    return {id: make_inheritance_error(error).message for id, error in result.chain_errors.items()}


def _build_response_fields(result: WriteResult) -> dict[str, Any]:
    content = result.content
    return {
        "description": content.values.get("description", ""),
        "bytes": content.size,
        "modified_at": format_timestamp(content.modified) if result.file.layer.writable else "",
        "revision": content.revision,
        "warnings": build_warnings(content),
        "affected": result.affected,
        "inheritance_errors": format_inheritance_errors(result),
    }
