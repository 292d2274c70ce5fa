"""The review of a proposal: its resolved differences, the profiles that it affects, and their eval cases.

A proposal is a change that awaits review on a git branch.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from directory.backends.cached_file import CachedFile
from directory.backends.git_commit import load_blobs
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, STORED_KINDS
from directory.evals.catalog import CaseCatalog
from directory.git.plumbing import Plumbing
from directory.models.proposals import ProposalChange, ProposalEvals, ProposalReview
from directory.models.releases import DiffEntry
from directory.profile_diff.compare import collect_affected_ids, compare_snapshots
from directory.proposals.applying import plan_proposal_writes
from directory.proposals.commits import snapshot_served_files, write_changed_tree
from directory.proposals.records import FileTexts, ProposalRecord, ProposalStore
from directory.proposals.served_paths import ServedPaths
from directory.proposals.targets import get_destination_path, get_project_store
from directory.services.workspace import Workspace
from directory.store.commit_store import CommitStore
from directory.store.snapshot import Snapshot
from directory.store.write_plan import WritePlan
from directory.text.diff import format_diff


class _ProposalEffects(NamedTuple):
    diff: list[DiffEntry]
    affected: list[str]
    evals: list[ProposalEvals]


_effects_cache: LRUCache[tuple[object, ...], _ProposalEffects] = LRUCache(16)
_effects_lock = threading.Lock()


def review_proposal(workspace: Workspace, id: str) -> ProposalReview:
    """Return the proposal `id` with its diff, its conflicts, the profiles that it affects, and their eval cases."""
    proposal_store = ProposalStore(workspace)
    record, texts = proposal_store.read_with_texts(id)
    before_commit = record.base
    after_commit = record.commit
    conflicts: list[str] = []
    if record.state == "open":
        writes, conflicts = plan_proposal_writes(workspace, record, texts)
        if not conflicts and not workspace.read_only:
            before_commit, after_commit = _create_preview_commits(workspace, proposal_store.git, record, writes)
    with _effects_lock:  # Run one comparison at a time, to bound the memory that `CommitStore` objects use.
        cache_key = (tuple(workspace.store.layers), before_commit, after_commit)
        if cache_key not in _effects_cache:
            _effects_cache[cache_key] = _compute_effects(
                workspace, proposal_store.git, record, before_commit, after_commit
            )
        effects = _effects_cache[cache_key]
    changes = _build_changes(record, texts)
    return ProposalReview(**record.get_public_fields(), **effects._asdict(), changes=changes, conflicts=conflicts)


def _create_preview_commits(
    workspace: Workspace, git: Plumbing, record: ProposalRecord, writes: Sequence[WritePlan]
) -> tuple[str, str]:
    """Return two unreferenced commits: one with the working tree's files, and one with `writes` applied to them.

    The files may have changed since the proposal was made, so the affected profiles are computed from the current
    files.
    """
    proposed_commit = git.read_commit(record.commit)
    before_commit = snapshot_served_files(
        git, workspace.project, git.resolve_commit("HEAD"), proposed_commit.author.date
    )
    served_paths = ServedPaths(workspace.project, git.repository)
    contents_by_path = {served_paths.get_repository_path(get_destination_path(write)): write.data for write in writes}
    tree = write_changed_tree(git, before_commit, contents_by_path)
    return before_commit, git.create_commit(
        tree, before_commit, proposed_commit.message, proposed_commit.author, proposed_commit.committer
    )


def _compute_effects(
    workspace: Workspace, git: Plumbing, record: ProposalRecord, before_commit: str, after_commit: str
) -> _ProposalEffects:
    """Compare `before_commit` and `after_commit`. Only the profiles that `record` can affect are read."""
    candidate_ids, served_files = _find_candidate_profiles(workspace, record)
    old_store = CommitStore(workspace.store.layers, git.repository, before_commit)
    new_store = CommitStore(workspace.store.layers, git.repository, after_commit)
    with old_store.read_files(*STORED_KINDS) as old_snapshot, new_store.read_files(*STORED_KINDS) as new_snapshot:
        _load_chains(old_snapshot, candidate_ids, served_files)
        _load_chains(new_snapshot, candidate_ids, old_snapshot.list_files())
        changes = compare_snapshots(old_snapshot, new_snapshot, candidate_ids)
        affected_ids = collect_affected_ids(changes)
        changed_eval_ids = {file.id for file in record.files if file.kind == EVALS.name}
        catalog = CaseCatalog(new_snapshot)
        load_blobs(catalog.files)
        affected_evals = []
        for id in sorted(candidate_ids & new_snapshot.get_ids(AGENTS)) if catalog.files else ():
            if id in affected_ids or not changed_eval_ids.isdisjoint(catalog.list_ancestry(id)):
                case_ids = [resolved_case.case.id for resolved_case in catalog.resolve_cases(id).active_cases]
                if case_ids:
                    affected_evals.append(ProposalEvals(id=id, cases=case_ids))
    return _ProposalEffects([DiffEntry(**dict(change)) for change in changes], sorted(affected_ids), affected_evals)


def _find_candidate_profiles(workspace: Workspace, record: ProposalRecord) -> tuple[set[str], list[CachedFile]]:
    """Return the profiles that depend on a file of `record`, and the working tree's already parsed files."""
    with get_project_store(workspace).read_index(AGENTS, PROMPTS) as snapshot:
        root_ids: set[str] = set()
        for file in record.files:
            if file.id is None or file.kind == SKILLS.name:  # A profile that lists no skills gets every skill.
                root_ids |= snapshot.get_ids(AGENTS)
            elif file.kind == PROMPTS.name:
                root_ids.update(snapshot.list_dependents(PROMPTS, file.id))
            else:
                root_ids.add(file.id)
        return set(snapshot.list_with_descendants(root_ids)), snapshot.list_files()


def _load_chains(snapshot: Snapshot, profile_ids: set[str], parsed_files: list[CachedFile]) -> None:
    """Load the system prompts, `profile_ids` and their ancestors, with one git process per inheritance level."""
    pending_files = [file for directory in snapshot.list_directories(PROMPTS) for file in directory.list_files()]
    visited_ids: set[str] = set()
    pending_ids = set(profile_ids)
    while pending_ids or pending_files:
        profile_files = list(filter(None, (snapshot.find_file(AGENTS, id) for id in pending_ids)))
        load_blobs(pending_files + profile_files, parsed_files)
        pending_files = []
        visited_ids |= pending_ids
        parent_ids = {file.values.get("extends") for file in profile_files}
        pending_ids = {id for id in parent_ids if id} - visited_ids


def _build_changes(record: ProposalRecord, texts: Sequence[FileTexts]) -> list[ProposalChange]:
    changes = []
    for file, file_texts in zip(record.files, texts, strict=True):
        diff = format_diff(file_texts.base or "", file_texts.content or "", "before", "after")
        changes.append(
            ProposalChange(**dict(file), base_content=file_texts.base, content=file_texts.content, diff=diff)
        )
    return changes
