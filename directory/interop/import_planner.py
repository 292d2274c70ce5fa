"""Choosing the profile that each imported agent file becomes. This module does no I/O.

A file's native id is the name that its agent CLI uses for it. A fingerprint is a value that is equal for profiles
that define the same agent.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from directory.interop.readers import AgentFile
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.fields import DISPLAY_KEYS
from directory.profile.frontmatter.editor import edit_document
from directory.profile.ids import MAX_NEW_ID_LENGTH, normalize_id
from directory.profile.inheritance import Settings, inherit_settings
from directory.profile.resolver import ResolvedProfile

_MAX_PARENT_CANDIDATES = 8

ProfileResolver = Callable[[str], ResolvedProfile | None]


@dataclass(slots=True)
class ImportAction:
    source: AgentFile
    id: str
    kind: Literal["created", "merged", "unchanged"]
    """The outcome for `source`, the imported file.

        `created` means a new profile. `merged` means that `source` duplicates a profile that this import creates.
    `unchanged` means that `source` duplicates an existing profile.
    """
    text: str = ""
    """The content of the profile to create."""
    extends: str | None = None
    """The parent id that the import wrote into `text`, if it added or changed `extends`."""


def plan_import(
    agent_files: Iterable[AgentFile], used_ids: Container[str], resolve_profile: ProfileResolver
) -> list[ImportAction]:
    """Return an action for each of `agent_files`.

    `used_ids` are the ids of the existing profiles, and `resolve_profile` resolves one of them.
    """
    files_by_native_id: dict[str, list[AgentFile]] = defaultdict(list)
    for agent_file in agent_files:
        files_by_native_id[agent_file.native_id[:MAX_NEW_ID_LENGTH]].append(agent_file)
    allocator = _IdAllocator(set(files_by_native_id), used_ids, resolve_profile)
    actions: list[ImportAction] = []
    for id, same_id_files in files_by_native_id.items():
        actions += allocator.assign_ids(id, same_id_files)

    create_actions = [action for action in actions if action.kind == "created"]
    _update_renamed_parents(create_actions, actions)
    creations_by_body: dict[EncodedText, list[ImportAction]] = defaultdict(list)
    for action in create_actions:
        document = action.source.document
        if document.values.keys().isdisjoint({"extends", "include", "sections", "required_variables"}):
            creations_by_body[document.body].append(action)
    for duplicates in creations_by_body.values():
        if len(duplicates) > 1:
            _deduplicate_body(duplicates)
    return actions


def defines_same_agent(agent_file: AgentFile, profile: ResolvedProfile | None) -> bool:
    """Return whether `agent_file` defines the same agent as `profile`."""
    if profile is None:
        return False
    return _compute_fingerprint(ResolvedProfile(profile.id, agent_file.document)) == _compute_fingerprint(profile)


@dataclass
class _IdAllocator:
    reserved_ids: set[str]
    """The native ids of all agent files, which no generated id may take, and the ids generated so far."""
    used_ids: Container[str]
    resolve_profile: ProfileResolver

    def assign_ids(self, id: str, agent_files: list[AgentFile]) -> Iterator[ImportAction]:
        """Yield an action for each of `agent_files`, which all have the native id `id`."""
        if len(agent_files) == 1 and id not in self.used_ids:
            yield ImportAction(agent_files[0], id, "created", agent_files[0].text)
            return
        outcomes_by_fingerprint: dict[Hashable, tuple[str, Literal["merged", "unchanged"]]] = {}
        # `native_ids` and `numbered_ids` are shared between the files, so that each candidate is tried once.
        native_ids = iter([id])
        numbered_ids = (f"{id[: MAX_NEW_ID_LENGTH - 6]}-{number}" for number in itertools.count(2))
        for agent_file in agent_files:
            fingerprint = _compute_fingerprint(ResolvedProfile(id, agent_file.document))
            candidate_ids = itertools.chain(native_ids, _generate_prefixed_id(id, agent_file), numbered_ids)
            while fingerprint not in outcomes_by_fingerprint:
                candidate_id = next(candidate_ids)
                if candidate_id in self.used_ids:
                    for existing_fingerprint in self._list_fingerprints(candidate_id):
                        outcomes_by_fingerprint.setdefault(existing_fingerprint, (candidate_id, "unchanged"))
                elif candidate_id == id or candidate_id not in self.reserved_ids:
                    self.reserved_ids.add(candidate_id)
                    outcomes_by_fingerprint[fingerprint] = (candidate_id, "merged")
                    yield ImportAction(agent_file, candidate_id, "created", agent_file.text)
                    break
            else:
                yield ImportAction(agent_file, *outcomes_by_fingerprint[fingerprint])

    def _list_fingerprints(self, id: str) -> list[Hashable]:
        """Return the fingerprints of the existing profile `id`, before and after inheritance."""
        profile = self.resolve_profile(id)
        if profile is None:
            return []
        return [_compute_fingerprint(ResolvedProfile(id, profile.document)), _compute_fingerprint(profile)]


def _generate_prefixed_id(id: str, agent_file: AgentFile) -> Iterator[str]:
    """Yield `id` prefixed with the name of the file's directory, if that is within `MAX_NEW_ID_LENGTH`.

    `db/check.md` gives `db-check`, and `.github/agents/check.agent.md` gives `github-check`.
    """
    directory_names = [name for name in PurePath(agent_file.path).parts[1:-1] if name not in ("agent", "agents")]
    prefix = normalize_id(directory_names[-1]).strip("-") if directory_names else ""
    if prefix and len(prefix) + len(id) < MAX_NEW_ID_LENGTH:
        yield f"{prefix}-{id}"


def _compute_fingerprint(profile: ResolvedProfile) -> Hashable:
    """Return a value that is equal for profiles that define the same agent, however they are formatted."""
    values = profile.document.values
    fields: list[object] = [
        profile.settings._replace(origins={}, extra={}, policies=(), sections=()),
        [(operation.action, operation.name) for operation in profile.settings.sections],
        sorted(profile.settings.extra.items()),
        [policy for _, policy in profile.settings.policies],
        [values.get(key) for key in DISPLAY_KEYS],
    ]
    # Without a resolved parent, `profile.settings` does not reflect `extends`, or the edits of the inherited `tools`,
    # `skills` and included prompts (`removed_fragments`). Add those values separately.
    if "extends" in values and not profile.parent:
        fields.append([values.get(key) for key in ("extends", "tools", "skills")])
        fields.append(profile.document.removed_fragments)
    return json.dumps(fields), tuple(segment.text for segment in profile.segments)


def _update_renamed_parents(create_actions: list[ImportAction], actions: list[ImportAction]) -> None:
    """Update `extends` in `create_actions` where the parent was imported under a new id.

    The parent's original id now refers to a different profile.
    """
    new_ids = {}
    for action in actions:
        if action.id != action.source.native_id:
            new_ids[PurePath(action.source.path).parent, action.source.native_id] = action.id
    for action in create_actions:
        if "extends" not in action.source.document.values:
            continue
        parent_id = new_ids.get((PurePath(action.source.path).parent, action.source.document.values["extends"]))
        if parent_id and parent_id != action.id:
            action.text = edit_document(action.text, {"extends": parent_id})
            action.extends = parent_id


def _deduplicate_body(actions: list[ImportAction]) -> None:
    """Replace the duplicate bodies of `actions` with `extends`.

    The profiles with the fewest settings become the parents. A profile gets a parent only if its resolved settings stay
    the same.
    """
    settings_by_id = {action.id: ResolvedProfile(action.id, action.source.document).settings for action in actions}

    def get_sort_key(action: ImportAction) -> tuple[int, int, str]:
        return len(settings_by_id[action.id].origins), len(action.id), action.id

    parent_ids: list[str] = []
    for action in sorted(actions, key=get_sort_key):
        for parent_id in parent_ids[:_MAX_PARENT_CANDIDATES]:
            inherited_settings = inherit_settings(settings_by_id[parent_id], action.id, action.source.document)
            if not _are_settings_equivalent(inherited_settings, settings_by_id[action.id]):
                continue
            try:
                action.text = edit_document(action.text, {"extends": parent_id}, body="")
            except ParseError:
                continue
            action.extends = parent_id
            break
        else:
            parent_ids.append(action.id)


def _are_settings_equivalent(inherited: Settings, original: Settings) -> bool:
    # OpenCode's `permission` key can deny a tool except for some patterns. An export preserves those exceptions only if
    # the exported profile itself sets the key. Therefore, `origins` (the profile that set each key) must be equal too.
    if "permission" in original.extra:
        return inherited == original
    return inherited._replace(origins=original.origins) == original
