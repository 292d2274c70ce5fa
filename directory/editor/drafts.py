"""Applying the edits of a draft (a file with unsaved changes), and resolving the result for the web editor."""

import re
from typing import Any

from directory.backends.cached_file import compute_revision, parse_content
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.editor.form import EditResult, apply_edits, find_key_at_line, format_block_yaml, read_form
from directory.editor.hints import find_denied_tools, list_unknown_tools, remove_copied_body
from directory.editor.merge import merge_edits
from directory.editor.prompt_preview import build_preview_segment, build_profile_segments
from directory.editor.sections import list_section_choices, resolve_parent
from directory.errors import ConflictError, DirectoryError, InheritanceError, InvalidInputError, LimitError
from directory.models.base import Mode
from directory.models.diagnostics import Diagnostic, DraftDiagnostic, FileWarning
from directory.models.editor import (
    DraftEdits,
    DraftResponse,
    DraftReview,
    EditableKind,
    InheritedSettings,
    MergeResult,
    MergeSide,
    ResolvedSettings,
)
from directory.profile.errors import ParseError
from directory.profile.fields import get_canonical_key
from directory.profile.frontmatter.editor import apply_editor_text, to_editor_text
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.ids import MAX_NEW_ID_LENGTH, normalize_id
from directory.profile.inheritance import Settings
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.segments import PromptSegment
from directory.profile.template import encode_utf8
from directory.services import documents, lookup, preview, privacy, serializers, skills
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.text.diff import format_diff

EDITABLE_KINDS_BY_NAME = {kind.name: kind for kind in (AGENTS, PROMPTS, SKILLS)}

_EMPTY_TEXT_BY_KIND = {AGENTS: "---\n---\n", PROMPTS: "", SKILLS: ""}
_MAX_ID_SUFFIX_LENGTH = 8


def resolve_id(workspace: Workspace, kind: EditableKind, raw_id: str) -> str:
    """Return the normalized id of the `kind` resource that `raw_id` names, or raise `InvalidInputError`."""
    if EDITABLE_KINDS_BY_NAME[kind] is SKILLS:
        return skills.resolve_editable_id(workspace.store, raw_id)
    return lookup.validate_id(raw_id)


def resolve_draft(
    workspace: Workspace,
    kind: EditableKind,
    id: str | None,
    is_new: bool,
    content: str | None,
    should_merge: bool,
    merge_choices: dict[str, MergeSide] | None,
    mode: Mode | None,
    include_html: bool,
    include_review: bool,
    **edit_arguments: Any,
) -> DraftResponse:
    """Implement `Directory.draft`. `edit_arguments` are the fields of `DraftEdits`."""
    store = workspace.store
    resource_kind = EDITABLE_KINDS_BY_NAME[kind]
    edits = DraftEdits(**{name: value for name, value in edit_arguments.items() if value is not None})
    store.start_change_tracking()
    saved_entry = None
    saved_text = ""
    if is_new and resource_kind is SKILLS:
        raise InvalidInputError("a skill cannot be created through the API.", hint="create skills/NAME/SKILL.md.")
    if not is_new:
        id = resolve_id(workspace, kind, id or "")
        saved_entry, saved_text = preview.read_saved_text(store, resource_kind, id)
        if saved_entry is None and (content is None or should_merge):
            raise lookup.make_not_found_error(store, resource_kind, id)
    base_text = saved_text if saved_entry else _EMPTY_TEXT_BY_KIND[resource_kind]
    if content is not None:
        base_text = content
    merge_result = None
    if should_merge:
        merge_result = _merge_draft(
            resource_kind, edits, base_text, saved_text if saved_entry else base_text, merge_choices or {}
        )
        base_text = merge_result.content
        edits = merge_result.edits
    source_text = _apply_source_edit(base_text, edits)
    edit_result = apply_edits(resource_kind, source_text, edits)
    id_error = None
    if is_new or id is None:
        id, id_error = _choose_new_id(store, resource_kind, id, edit_result.text)
    draft_entry = preview.build_draft_entry(workspace, resource_kind, id, saved_entry, edit_result.text)
    decoding_error = _find_decoding_error(saved_entry, saved_text, edit_result.text)
    if decoding_error:
        draft_entry = draft_entry._replace(content=draft_entry.content._replace(document=decoding_error))
    fields: dict[str, Any] = {
        "id": id,
        "revision": saved_entry.content.revision if saved_entry else None,
        "source": serializers.build_source_info(saved_entry) if saved_entry else None,
        "changed": edit_result.text != base_text or edit_result.failed_key is not None,
        "error": id_error or _find_save_error(workspace, draft_entry, saved_entry, edit_result),
        "warnings": _list_warnings(
            draft_entry._replace(conflicts=saved_entry.conflicts) if saved_entry else draft_entry
        ),
        "merge": merge_result,
    }
    document = draft_entry.content.document
    if isinstance(document, Document):
        if resource_kind is AGENTS:
            resolved = preview.resolve_draft(store, draft_entry)
            fields |= _build_profile_fields(workspace, resolved, mode, include_html)
            fields["warnings"] += serializers.build_policy_warnings(draft_entry, resolved)
        else:
            fields |= _build_system_prompt_fields(id, document, include_html)
            fields["warnings"] += serializers.build_spec_warnings(draft_entry.file, draft_entry.content)
    if include_review:
        fields["review"] = _build_review(store, draft_entry, saved_text, source_text, edit_result)
    return DraftResponse(**fields)


def _apply_source_edit(base_text: str, edits: DraftEdits) -> str:
    """Return the text from the editor's raw text view, `edits.text`, or `base_text` if that view was not edited."""
    return base_text if edits.text is None else apply_editor_text(base_text, edits.text)


def _merge_draft(
    kind: ResourceKind, edits: DraftEdits, base_text: str, saved_text: str, choices: dict[str, MergeSide]
) -> MergeResult:
    local_text = apply_edits(kind, _apply_source_edit(base_text, edits), edits).text
    merged_edits, conflicts = merge_edits(kind, edits, base_text, saved_text, choices)
    return MergeResult(
        content=saved_text,
        edits=merged_edits,
        conflicts=conflicts,
        mine_diff=format_diff(base_text, local_text, "base", "mine"),
        theirs_diff=format_diff(base_text, saved_text, "base", "theirs"),
    )


def _choose_new_id(
    store: Store, kind: ResourceKind, requested_id: str | None, text: str
) -> tuple[str, DraftDiagnostic | None]:
    """Return `requested_id` if it is available. Otherwise return a generated id, and the error of `requested_id`."""
    if not requested_id:
        return _generate_id(store, kind, text), None
    try:
        id = documents.validate_new_id(requested_id)
        with store.read_entries(kind, id) as snapshot:
            existing_entry = snapshot.get_entry(kind, id)
            privacy.authorize_file(snapshot, existing_entry.file if existing_entry else None)
        if existing_entry and existing_entry.file.layer.writable:
            raise documents.make_id_conflict_error(existing_entry, "choose another id")
    except (InvalidInputError, ConflictError) as error:
        diagnostic = Diagnostic("bad-id", "error", error.detail, error.hint, key="id")
        return _generate_id(store, kind, text), DraftDiagnostic.from_diagnostic(diagnostic, error.code)
    return id, None


def _generate_id(store: Store, kind: ResourceKind, text: str) -> str:
    """Derive an id from the `name` key in `text`, adding a numeric suffix if any file already has that id."""
    name = parse_content(kind, encode_utf8(text)).values.get("name", "")
    base_id = re.sub("-+", "-", normalize_id(name))[: MAX_NEW_ID_LENGTH - _MAX_ID_SUFFIX_LENGTH].strip("-")
    try:
        base_id = documents.validate_new_id(base_id)
    except InvalidInputError:
        base_id = "untitled"
    id = base_id
    suffix = 1
    with store.read_cached() as snapshot:
        while snapshot.find_file(kind, id):
            suffix += 1
            id = f"{base_id}-{suffix}"
    return id


def _find_decoding_error(saved_entry: IndexEntry | None, saved_text: str, text: str) -> ParseError | None:
    """Return an error if `text` contains U+FFFD, unless the saved file itself contains that character.

    The editor receives a file that is not UTF-8 with U+FFFD in place of the invalid bytes, so saving `text` would lose
    those bytes.
    """
    if saved_entry and "\ufffd" in saved_text and compute_revision(saved_text.encode()) == saved_entry.content.revision:
        return None
    return documents.find_replacement_character_error(text.encode())


def _list_warnings(entry: IndexEntry) -> list[FileWarning]:
    """List the warnings of `entry`, each with the canonical key of the form field that displays it."""
    document = entry.content.document
    keys_by_line: dict[int | None, str] = {}
    if isinstance(document, Document):
        keys_by_line = {line: key for key, line in document.key_lines.items()}
    warnings = []
    for warning in serializers.build_file_fields(entry)["warnings"]:
        key = get_canonical_key(warning.key or "") or warning.key or keys_by_line.get(warning.line)
        warnings.append(warning.model_copy(update={"key": key}))
    return warnings


def _find_save_error(
    workspace: Workspace, draft_entry: IndexEntry, saved_entry: IndexEntry | None, edit_result: EditResult
) -> DraftDiagnostic | None:
    """Return the error that would reject a save of `edit_result`, with the key of its form field."""
    error = edit_result.error or documents.find_content_error(
        workspace, draft_entry.file.kind, edit_result.text.encode(), draft_entry.content, saved_entry
    )
    if error is None:
        return None
    warning_keys = (
        warning.key for warning in serializers.build_warnings(draft_entry.content) if warning.rule == error.rule
    )
    key = edit_result.failed_key or next(warning_keys, None) or find_key_at_line(edit_result.text, error.line)
    return DraftDiagnostic.from_diagnostic(
        error.diagnostic._replace(key=key), documents.make_rejection_error(error).code
    )


def _build_system_prompt_fields(id: str, document: Document, include_html: bool) -> dict[str, Any]:
    """Return the fields of `DraftResponse` that describe the system prompt `document`."""
    segments = []
    if document.body:
        segments.append(
            build_preview_segment(PromptSegment("fragment", id, document.body), include_html, is_local=True)
        )
    return {"prompt": str(document.body), "passages": segments}


def _build_profile_fields(
    workspace: Workspace, resolved: ResolvedProfile, mode: Mode | None, include_html: bool
) -> dict[str, Any]:
    """Return the fields of `DraftResponse` that describe the profile `resolved`."""
    store = workspace.store
    parent = resolved.parent
    # `resolved` has no parent after an error. Resolve the parent separately, because the user needs the inherited
    # values to fix an error in the draft.
    if resolved.error:
        parent = resolve_parent(workspace, resolved.id, resolved.document)
    fields: dict[str, Any] = {"resolution": _build_resolved_settings(store, resolved)}
    if parent:
        fields["inherited"] = _build_inherited_settings(parent.settings)
    if resolved.parent:
        fields["body_without_copy"] = remove_copied_body(resolved.document, resolved.parent)
    if resolved.error:
        fields["broken"] = DraftDiagnostic.from_diagnostic(resolved.error, InheritanceError.code)
    try:
        prompt = lookup.render_preview_prompt(store, resolved, mode, None)
    except DirectoryError as error:
        # The prompt is too large, or the system prompt `mode` is invalid. Return the other fields for the form.
        rule = "over-limit" if isinstance(error, LimitError) else "invalid-mode"
        diagnostic = Diagnostic(rule, "error", error.detail, error.hint)
        return fields | {"broken": DraftDiagnostic.from_diagnostic(diagnostic, error.code)}
    segments = []
    if prompt.spans and prompt.spans[0].kind == "mode":
        preamble = PromptSegment("mode", prompt.spans[0].id, prompt.chunks[0])
        segments.append(build_preview_segment(preamble, include_html))
    segments += build_profile_segments(resolved, include_html)
    return fields | {"sections": list_section_choices(resolved, parent), "prompt": str(prompt), "passages": segments}


def _build_resolved_settings(store: Store, resolved: ResolvedProfile) -> ResolvedSettings:
    settings = resolved.settings
    derived_fields = {
        "chain": resolved.chain,
        "policies": [(id, format_block_yaml(policy)) for id, policy in settings.policies],
        "unknown_skills": lookup.find_unknown_skills(store, settings.skills),
        "unknown_tools": list_unknown_tools(resolved.document),
        "denied_tools": find_denied_tools(resolved.document, resolved),
    }
    return ResolvedSettings.model_validate(settings._asdict() | derived_fields)


def _build_inherited_settings(settings: Settings) -> InheritedSettings:
    extra = {key: to_yaml(value) for key, value in settings.extra.items()}
    return InheritedSettings.model_validate(settings._asdict() | {"extra": extra})


def _build_review(
    store: Store, draft_entry: IndexEntry, saved_text: str, source_text: str, edit_result: EditResult
) -> DraftReview:
    """Compare `edit_result` with `saved_text`. `source_text` is the draft before its key and body edits."""
    kind = draft_entry.file.kind
    form = read_form(kind, source_text)
    with store.read_cached() as snapshot:
        if kind is SKILLS:
            dependent_ids = snapshot.list_skill_dependents(draft_entry.id)
        else:
            dependent_ids = snapshot.list_dependents(kind, draft_entry.id)
        dependent_ids = privacy.filter_visible_ids(snapshot, AGENTS, dependent_ids)
        # `list_dependents` also returns profiles that name this system prompt under `include.remove`. Omit them.
        if kind is PROMPTS:
            for dependent_id in snapshot.list_section_dependents(dependent_ids):
                dependent = snapshot.resolve(dependent_id)
                if dependent and draft_entry.id in dependent.document.removed_fragments:
                    dependent_ids.remove(dependent_id)
    affected_ids = []
    if edit_result.text != saved_text:
        affected_ids = preview.find_affected_profiles(store, kind, draft_entry.id, draft_entry.file)
    return DraftReview(
        content=edit_result.text,
        text=to_editor_text(edit_result.text),
        form=form,
        left_out=edit_result.failed_key if form else None,
        diff=format_diff(saved_text, edit_result.text),
        affected=affected_ids,
        used_by=dependent_ids,
    )
