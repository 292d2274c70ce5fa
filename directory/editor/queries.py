"""The editor's read-only queries: summaries of all resources (the outline), and suggested values for form fields."""

from collections import Counter
from contextlib import suppress
from typing import Any

from directory.backends.id_index import ID_CONFLICT_RULE
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS
from directory.errors import UnauthorizedError
from directory.models.editor import FieldChoice, ParentListing, ProjectOutline, ResourceSummary
from directory.profile.field_parsers import ListEdit
from directory.profile.fields import OVERRIDE_KEYS
from directory.profile.ids import normalize_id
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.size_limits import MAX_ANCESTORS
from directory.services import lookup, preview, privacy, serializers
from directory.services.public_events import get_cursor, get_public_event_log
from directory.services.workspace import Workspace
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import get_skill_name
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.tools.registry import TOOLS

_MAX_DESCRIPTION_LENGTH = 120
_MAX_EVENTS = 1000
_MAX_SUGGESTED_VALUES = 200

_CAPABILITY_DESCRIPTIONS = {
    "read": "reads files",
    "write": "creates files",
    "edit": "edits files",
    "shell": "runs commands",
    "grep": "searches in files",
    "glob": "finds files",
    "list": "lists directories",
    "fetch": "fetches web pages",
    "web-search": "searches the web",
    "delegate": "starts other agents",
    "todo": "keeps a task list",
    "skill": "uses skills",
    "ask": "asks the user",
}


def get_outline(workspace: Workspace, since_cursor: str | None) -> ProjectOutline:
    """Return summaries of all profiles, system prompts and skills.

    If `since_cursor`, a position in the event log, is given, omit the profiles that have not changed since.
    """
    store = workspace.store
    with store.read_index() as snapshot:
        cursor = get_cursor(store)
        changed_ids = _find_changed_ids(store, since_cursor)
        ids = snapshot.list_ids(AGENTS) if changed_ids is None else sorted(changed_ids)
        ids = privacy.filter_visible_ids(snapshot, AGENTS, ids)
        profiles = [profile for profile in map(snapshot.get_profile, ids) if profile and profile.entry.is_listed]
        prompts = privacy.filter_visible_entries(snapshot, PROMPTS, snapshot.list_entries(PROMPTS))
        skills = [_build_skill_summary(snapshot, entry) for entry in _list_visible_skills(snapshot)]
        problems = serializers.list_problems(snapshot, AGENTS) + serializers.list_problems(snapshot, PROMPTS)
    deleted_ids = None
    if changed_ids is not None:
        deleted_ids = sorted(changed_ids - {profile.entry.id for profile in profiles})
    return ProjectOutline(
        project=workspace.project_path,
        agents=list(map(_get_cached_summary, profiles)),
        gone=deleted_ids,
        prompts=list(map(_build_summary, prompts)),
        skills=skills,
        problems=problems,
        cursor=cursor,
    )


def _find_changed_ids(store: Store, since_cursor: str | None) -> set[str] | None:
    """Return the ids of the profiles changed after `since_cursor`, or None if the event log cannot provide them."""
    if since_cursor is None or not store.event_log.is_known_cursor(since_cursor):
        return None
    events = store.event_log.read_after(since_cursor, _MAX_EVENTS)
    if len(events) == _MAX_EVENTS:
        return None
    if privacy.is_restricted():
        events, _ = get_public_event_log(store).read_events(since_cursor, _MAX_EVENTS)
        if any(event.event == "reset" for event in events):
            return None
    edited_ids = {event.name for event in events if event.name and event.event == AGENTS.event}
    return edited_ids.union(*(event.affected for event in events))


def _list_visible_skills(snapshot: Snapshot) -> list[IndexEntry]:
    ids = [id for id in snapshot.list_ids(SKILLS) if not snapshot.find_owning_skill(id)]
    entries = (snapshot.get_entry(SKILLS, id) for id in privacy.filter_visible_ids(snapshot, SKILLS, ids))
    return [entry for entry in entries if entry]


def _build_skill_summary(snapshot: Snapshot, entry: IndexEntry) -> ResourceSummary:
    fields: dict[str, Any] = {"name": get_skill_name(entry.id)}
    skill = snapshot.find_skill(entry.id)
    if skill and skill.contents.scan_error:
        fields["trouble"] = "invalid"
    return _build_summary(entry).model_copy(update=fields)


def _get_cached_summary(profile: CachedProfile) -> ResourceSummary:
    if "outline_summary" not in profile.cache:
        profile.cache["outline_summary"] = _build_summary(profile.entry, profile.resolved)
    summary: ResourceSummary = profile.cache["outline_summary"]
    return summary


def _build_summary(entry: IndexEntry, resolved: ResolvedProfile | None = None) -> ResourceSummary:
    document = entry.content.document
    values = entry.content.values
    layer = entry.file.layer
    fields: dict[str, Any] = {
        key: values[key] for key in ("logo", "icon", "color", "extends", "hidden") if key in values
    }
    if not isinstance(document, Document):
        fields["trouble"] = "invalid"
        if document.rule == ID_CONFLICT_RULE:
            fields["claimants"] = [normalize_id(display_path.partition("/")[2]) for display_path in entry.conflicts]
    elif resolved and resolved.error:
        fields["trouble"] = "broken"
    elif document.diagnostics or entry.conflicts:
        fields["trouble"] = "warning"
    return ResourceSummary(
        id=entry.id,
        name=values.get("name", entry.id),
        description=values.get("description", "")[:_MAX_DESCRIPTION_LENGTH],
        layer=layer.kind,
        shadows=entry.shadows,
        bundle=f"{layer.distribution} {layer.version}" if layer.distribution else None,
        **fields,
    )


def list_choices(workspace: Workspace) -> dict[str, list[FieldChoice]]:
    """Return the suggested values of each form field: the predefined ones, then those most used in the project."""
    with workspace.store.read_index() as snapshot:
        profiles = privacy.filter_visible_entries(snapshot, AGENTS, snapshot.list_entries(AGENTS))
        skills = _list_visible_skills(snapshot)
    descriptions_by_key = {
        "reasoning_effort": dict.fromkeys(("low", "medium", "high"), ""),
        "skills": {
            get_skill_name(entry.id): entry.content.values.get("description", "")[:_MAX_DESCRIPTION_LENGTH]
            for entry in skills
        },
        "tools": _describe_tools(),
    }
    for key in (*OVERRIDE_KEYS, "tools", "functions"):
        usage_counts: Counter[str] = Counter()
        for entry in profiles:
            usage_counts.update(_list_names(entry.content.values.get(key)))
        for value, _ in usage_counts.most_common(_MAX_SUGGESTED_VALUES):
            descriptions_by_key.setdefault(key, {}).setdefault(value, "")
    choices = {}
    for key, descriptions in descriptions_by_key.items():
        choices[key] = [
            FieldChoice(value=value, description=description)
            for value, description in descriptions.items()
            if value != "*"
        ]
    return choices


def _describe_tools() -> dict[str, str]:
    """Map each tool of a known agent CLI to a description of its capabilities."""
    descriptions = {}
    for vendor, tools in TOOLS.items():
        if vendor == "other":
            continue
        for name, capabilities in tools.items():
            capability_descriptions = [
                _CAPABILITY_DESCRIPTIONS.get(capability, capability) for capability in capabilities
            ]
            descriptions[name] = " and ".join(capability_descriptions).capitalize()
    return descriptions


def _list_names(value: str | ListEdit | tuple[str, ...] | None) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    if isinstance(value, ListEdit):
        return value.add
    return value or ()


def list_parents(workspace: Workspace, id: str | None) -> ParentListing:
    """List the valid `extends` values for the profile `id`, or for a new profile if `id` is None.

    A valid parent resolves, and creates neither a cycle nor an inheritance chain that is too long.
    """
    store = workspace.store
    if id:
        id = lookup.validate_id(id)
    with store.read_index() as snapshot:
        depths_by_id = _compute_descendant_depths(snapshot, id) if id else {}
        max_chain_length = MAX_ANCESTORS + 1 - max(depths_by_id.values(), default=1)
        candidate_ids = privacy.filter_visible_ids(snapshot, AGENTS, snapshot.get_ids(AGENTS) - depths_by_id.keys())
        resolved_by_id = {candidate_id: snapshot.resolve(candidate_id) for candidate_id in candidate_ids}
        # A profile may also extend its own id, to inherit from the file that it overrides, such as a built-in profile.
        if id:
            self_extending_draft = preview.build_draft_entry(
                workspace, AGENTS, id, None, f'---\nextends: "{id}"\n---\n'
            )
            with suppress(UnauthorizedError):
                resolved_by_id[id] = preview.resolve_draft(store, self_extending_draft).parent
    parent_ids = []
    for candidate_id, resolved in resolved_by_id.items():
        if resolved and not resolved.error and len(resolved.chain) <= max_chain_length:
            parent_ids.append(candidate_id)
    return ParentListing(ids=sorted(parent_ids))


def _compute_descendant_depths(snapshot: Snapshot, id: str) -> dict[str, int]:
    """Map `id` and each descendant to the number of files in the inheritance chain from `id` to that descendant."""
    depths_by_id = {id: 1}
    for descendant_id in snapshot.list_with_descendants([id])[1:]:
        files = list(snapshot.list_defining_files(AGENTS, descendant_id))
        depths_by_id[descendant_id] = depths_by_id[files[-1].values["extends"]] + len(files)
    return depths_by_id
