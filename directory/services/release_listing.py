"""Listing labels, the release status of each profile, and a label's log.

A label is a name, such as `production`, for a set of released profiles. Each step in its log is one promotion, rollback
or removal.
"""

import operator
from typing import get_args

from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.errors import DirectoryError, InvalidInputError
from directory.models.base import Mode
from directory.models.releases import (
    AgentReleases,
    LabelRow,
    Release,
    ReleaseListing,
    ReleaseLog,
    ReleaseRow,
    ReleaseStatus,
    ReleaseStep,
)
from directory.releases.capture import ProfileHashes, SnapshotBuilder
from directory.releases.label_state import LabelState
from directory.services import lookup, privacy
from directory.services.promotion import list_project_ids
from directory.services.public_events import get_cursor
from directory.services.release_steps import get_label_view
from directory.services.workspace import Workspace
from directory.store.snapshot import Snapshot
from directory.text.formatting import quote_for_message


class _IdentityCache:
    """Caches each profile's `ProfileHashes`, so that a listing hashes only the profiles that changed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._builder = SnapshotBuilder(snapshot)
        mode_files = [snapshot.find_file(PROMPTS, mode) for mode in get_args(Mode)]
        self._mode_documents = [file.document for file in mode_files if file]

    def compute_profile_hashes(self, id: str) -> ProfileHashes:
        """Return the result of `SnapshotBuilder.compute_profile_hashes`."""
        resolved = self._builder.resolve_profile(id)
        profile = self._snapshot.get_profile(id)
        assert profile, "a profile that resolves has an entry"
        # The hashes also depend on the skills and on the system prompts `ask` and `agent`. `Store` replaces each object
        # in `inputs` when its files change, so a comparison with `is` detects a change.
        inputs = [self._snapshot.resolve_skills(resolved), *self._mode_documents]
        cache_entry = profile.cache.get("release_identity")
        if cache_entry is None or not all(map(operator.is_, inputs, cache_entry[0])):
            cache_entry = (inputs, self._builder.compute_profile_hashes(id))
            profile.cache["release_identity"] = cache_entry
        identity: ProfileHashes = cache_entry[1]
        return identity


def list_releases(workspace: Workspace) -> ReleaseListing:
    """Return each label, and how each profile in the working tree differs from its releases.

    The user's personal profiles are omitted.
    """
    with workspace.store.read_index() as snapshot:
        hidden_ids = privacy.get_hidden_ids(snapshot, AGENTS)
        cursor = get_cursor(workspace.store)
    label_rows = []
    label_states = []
    for name in workspace.releases.list_labels():
        try:
            label_view = workspace.releases.find_view(name)
        except DirectoryError as error:
            label_rows.append(LabelRow(name=name, error=error.message))
            continue
        if label_view:
            label_states.append(label_view.state)
            label_rows.append(_build_label_row(label_view.state))

    store = workspace.shared_store
    with store.read_files() as snapshot, store.read_skills():
        identity_cache = _IdentityCache(snapshot)
        existing_ids = snapshot.get_ids(AGENTS)
        ids = (list_project_ids(snapshot) - hidden_ids).union(*(label_state.releases for label_state in label_states))
        agent_rows = [_build_agent_row(identity_cache, id, id in existing_ids, label_states) for id in sorted(ids)]
    return ReleaseListing(labels=label_rows, agents=agent_rows, cursor=cursor)


def read_release_log(
    workspace: Workspace, label: str, id: str | None, limit: int, after_step_id: str | None
) -> ReleaseLog:
    """Return up to `limit` steps of `label`, newest first, that follow `after_step_id` and change the profile `id`."""
    label_state = get_label_view(workspace, label).state
    steps = label_state.steps[::-1]
    if after_step_id:
        step_ids = [step.id for step in steps]
        if after_step_id not in step_ids:
            raise InvalidInputError(
                f"{quote_for_message(after_step_id)} is not a step of {label}.", hint="omit `after`."
            )
        steps = steps[step_ids.index(after_step_id) + 1 :]
    profile_id = None if id is None else lookup.validate_id(id)

    rows: list[ReleaseStep] = []
    for step_id, step_document in steps:
        changes = [change for change in step_document.changes if profile_id in (None, change.id)]
        if not changes:
            continue
        if len(rows) == limit:
            return ReleaseLog(label=label, steps=rows, next=rows[-1].id)
        can_be_undone = step_document.op != "rollback" and not all(change.cases_only for change in changes)
        is_undone = can_be_undone and step_id not in label_state.active_step_ids
        rows.append(ReleaseStep.model_validate(dict(step_document, changes=changes, id=step_id, undone=is_undone)))
    return ReleaseLog(label=label, steps=rows)


def _build_label_row(state: LabelState) -> LabelRow:
    return LabelRow(
        name=state.name,
        agent_count=len(state.releases),
        updated_at=state.steps[-1].document.created_at,
        can_roll_back=bool(state.active_step_ids),
    )


def _build_agent_row(
    identity_cache: _IdentityCache, id: str, exists_in_working_tree: bool, label_states: list[LabelState]
) -> AgentReleases:
    identity = None
    error_message = None
    if exists_in_working_tree:
        try:
            identity = identity_cache.compute_profile_hashes(id)
        except DirectoryError as error:
            if error.is_outage:
                raise
            error_message = error.message
    rows_by_label = {}
    for label_state in label_states:
        release = label_state.releases.get(id)
        if release:
            step_document = label_state.last_steps[id].document
            status = _get_release_status(release, identity) if exists_in_working_tree else "deleted"
            rows_by_label[label_state.name] = ReleaseRow(
                **dict(release), status=status, released_at=step_document.created_at, author=step_document.author
            )
    return AgentReleases(
        id=id, digest=identity.digest if identity else None, error=error_message, releases=rows_by_label
    )


def _get_release_status(release: Release, identity: ProfileHashes | None) -> ReleaseStatus:
    if identity is None:
        return "broken"
    if identity.fingerprint == release.stable.fingerprint:
        return "current"
    if release.canary and identity.fingerprint == release.canary.fingerprint:
        return "canary"
    return "changed"
