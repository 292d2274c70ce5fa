"""Replaying (rebasing) unpushed commits on the branch of the forge, the git remote that a server follows.

This module writes only git objects, and never touches the checkout. A commit that cannot be replayed is diverted: it
becomes a proposal for review. A release commit adds a release step (a promotion, rollback or removal of profiles).
"""

from functools import cache
from typing import NamedTuple

from directory.backends.layers import RELEASES_DIRECTORY_NAME
from directory.forge.checkout import list_added_steps
from directory.git.plumbing import REGULAR_FILE_MODES, Commit, PathChange, Plumbing, TreeEntry
from directory.models.proposals import ProposalOrigin
from directory.proposals.text_merge import merge_file


class LocalCommit(NamedTuple):
    """A commit, with its changes to its first parent."""

    commit: Commit
    changes: list[PathChange]
    is_release: bool
    is_rollback: bool


class Diversion(NamedTuple):
    """An unpushed commit that becomes a proposal.

    `commit_id` is the tip of the proposal's branch: either `original_id` or its replayed copy.
    """

    original_id: str
    commit_id: str
    origin: ProposalOrigin
    is_active_rollback: bool
    """Whether the checkout keeps serving the commit while the proposal is open, as it does for a rollback."""


class ReplayPlan(NamedTuple):
    """The commit that the checkout switches to, after each of `diversions` has become a proposal."""

    tip: str
    diversions: list[Diversion]


class _MergeConflictError(Exception):
    """Both sides changed a path, and the changes cannot be merged."""


class Replayer:
    """Replays commits and caches the results.

    The caller can therefore compute a plan without the write lock, and recompute it cheaply under the lock.
    """

    def __init__(self, git: Plumbing) -> None:
        self._git = git
        self.read_commit = cache(self._read_commit)
        self.replay_commit = cache(self._replay_commit)

    def plan_replay(self, commit_ids: list[str], upstream: str, *, is_protected: bool) -> ReplayPlan:
        """Plan to put `commit_ids`, oldest first, on `upstream`. With `is_protected`, none of them can be pushed."""
        commits = [self.read_commit(commit_id) for commit_id in commit_ids]
        retained_ids = _find_retained_commit_ids(commits)
        tip = upstream
        diversions = []
        for local_commit in commits:
            commit_id = local_commit.commit.id
            if is_protected and commit_id not in retained_ids:
                # A release step refers to earlier steps, so a release commit keeps its ancestry. An edit does not
                # depend on earlier commits, so it is replayed alone.
                replayed_id = None if local_commit.is_release else self.replay_commit(commit_id, upstream)
                if replayed_id != upstream:
                    diversions.append(
                        Diversion(commit_id, replayed_id or commit_id, "protected", is_active_rollback=False)
                    )
                continue
            replayed_id = self.replay_commit(commit_id, tip)
            if replayed_id is None:
                diversions.append(Diversion(commit_id, commit_id, "conflict", is_active_rollback=False))
            elif replayed_id != tip:
                tip = replayed_id
                if is_protected:
                    diversions.append(Diversion(commit_id, tip, "protected", is_active_rollback=True))
        return ReplayPlan(tip, diversions)

    def _read_commit(self, commit_id: str) -> LocalCommit:
        commit = self._git.read_commit(commit_id)
        changes = self._git.diff_trees(commit.parents[0] if commit.parents else None, commit_id)
        is_release = any(_is_release_path(change.path) for change in changes)
        is_rollback = any(step.op == "rollback" for step in list_added_steps(self._git, changes))
        return LocalCommit(commit, changes, is_release, is_rollback)

    def _replay_commit(self, commit_id: str, onto: str) -> str | None:
        """Return a child of `onto` with the changes of `commit_id`.

        Return `onto` if it already has those changes, or None on a conflict.
        """
        commit, changes, is_release, _ = self.read_commit(commit_id)
        if commit.parents == [onto] and changes:
            return commit_id
        remote_entries = self._git.find_entries(onto, [change.path for change in changes])
        changed_entries = {}
        for change in changes:
            remote_entry = remote_entries.get(change.path)
            try:
                merged_entry = self._merge_entry(change, remote_entry)
            except _MergeConflictError:
                if is_release and change.path.endswith((".gitignore", ".gitattributes")):
                    # Keep the forge's version. These files are not part of the release step, and diverting the step
                    # would break a later rollback that depends on it.
                    continue
                return None
            if merged_entry != remote_entry:
                changed_entries[change.path] = merged_entry
        if not changed_entries:
            return onto
        tree = self._git.build_tree(onto, changed_entries)
        if {change.path for change in self._git.diff_trees(onto, tree)} != changed_entries.keys():
            return None  # One side has a file where the other has a directory.
        return self._git.create_commit(tree, onto, commit.message, commit.author, commit.committer)

    def _merge_entry(self, change: PathChange, remote_entry: TreeEntry | None) -> TreeEntry | None:
        path, base_entry, local_entry = change
        if remote_entry in (base_entry, local_entry):
            return local_entry
        if base_entry is None or local_entry is None or remote_entry is None:
            raise _MergeConflictError
        if any(entry.mode not in REGULAR_FILE_MODES for entry in (base_entry, local_entry, remote_entry)):
            raise _MergeConflictError
        merged_data = merge_file(
            path, *(self._git.read_blob(entry.object_id) for entry in (base_entry, local_entry, remote_entry))
        )
        if merged_data is None:
            raise _MergeConflictError
        return TreeEntry(
            remote_entry.mode if local_entry.mode == base_entry.mode else local_entry.mode,
            self._git.write_blob(merged_data),
        )


def _is_release_path(path: str) -> bool:
    return RELEASES_DIRECTORY_NAME in path.split("/")


def _find_retained_commit_ids(commits: list[LocalCommit]) -> set[str]:
    """Return the ids of the rollback commits among `commits`, and of the release commits that precede a rollback.

    A rollback may refer to the release steps and stored profiles of those earlier commits.
    """
    release_ids = []
    retained_ids: set[str] = set()
    for local_commit in commits:
        if local_commit.is_release:
            release_ids.append(local_commit.commit.id)
        if local_commit.is_rollback:
            retained_ids.update(release_ids)
    return retained_ids
