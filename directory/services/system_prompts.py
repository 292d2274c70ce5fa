"""Listing and reading system prompts: Markdown files of prompt text that profiles share."""

from directory.backends.resource_kinds import PROMPTS
from directory.models.prompts import SystemPrompt, SystemPromptListing, SystemPromptRow
from directory.services import history, lookup, privacy, serializers
from directory.services.public_events import get_cursor
from directory.services.workspace import Workspace


def list_system_prompts(workspace: Workspace, lists_deleted: bool, ref: str | None) -> SystemPromptListing:
    """Return the system prompts at `ref`. If `lists_deleted` is True, return the deleted ones from history instead."""
    store = workspace.get_store(ref)
    with store.read_index(PROMPTS) as snapshot:
        entries = history.list_deleted_entries(store, PROMPTS) if lists_deleted else snapshot.list_entries(PROMPTS)
        entries = privacy.filter_visible_entries(snapshot, PROMPTS, entries)
        problems = serializers.list_problems(snapshot, PROMPTS)
        cursor = get_cursor(store)
    rows = []
    for entry in entries:
        error = serializers.build_entry_error(entry)
        rows.append(SystemPromptRow(name=entry.id, error=error, **serializers.build_file_fields(entry)))
    return SystemPromptListing(prompts=rows, problems=problems, cursor=cursor)


def get_system_prompt(workspace: Workspace, name: str, include_raw: bool, ref: str | None) -> SystemPrompt:
    """Return the system prompt `name` at `ref`. With `include_raw`, include the text from which it was parsed."""
    store, name = lookup.resolve_store_and_id(workspace, name, ref)
    for _ in range(lookup.MAX_READ_ATTEMPTS):
        entry = lookup.get_entry(store, PROMPTS, lookup.validate_id(name))
        body = lookup.get_document(entry).body
        raw_text = lookup.read_unchanged_text(entry) if include_raw else None
        if raw_text is not None or not include_raw:
            return SystemPrompt(name=entry.id, body=str(body), raw=raw_text, **serializers.build_file_fields(entry))
    raise lookup.make_concurrent_modification_error(name)
