"""One round of synchronization with the forge (the followed git remote): fetch, rebase, switch the checkout, push."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from directory.errors import UnavailableError
from directory.forge.checkout import Checkout
from directory.forge.diversion import FORGE_PRINCIPAL, divert_commit
from directory.forge.replay import Replayer, ReplayPlan
from directory.forge.write_recorder import WriteRecorder
from directory.git.forge_remote import ForgeRemote
from directory.git.plumbing import Plumbing
from directory.proposals.records import ProposalStore
from directory.services.workspace import Workspace

logger = logging.getLogger(__name__)

_MAX_PUSH_ATTEMPTS = 3


class FollowedBranch(NamedTuple):
    """The checkout's branch `local_name`, which follows the branch `remote_name` of `remote`."""

    remote: str
    local_name: str
    remote_name: str

    @property
    def tracking_ref(self) -> str:
        return f"refs/remotes/{self.remote}/{self.remote_name}"

    @property
    def synced_ref(self) -> str:
        """The ref of the forge commit that the checkout was last based on. Later commits are the server's own."""
        return f"refs/agent-directory/synced/{self.remote}/{self.local_name}"

    def build_unpushed_rev_list_arguments(self) -> list[str]:
        """Return the arguments with which `git rev-list` lists the unpushed commits, oldest first."""
        commit_range = [f"refs/heads/{self.local_name}", f"^{self.tracking_ref}", f"^{self.synced_ref}"]
        return ["--first-parent", "--reverse", "--ignore-missing", *commit_range, "--"]


class BranchSynchronizer:
    """Synchronizes `branch` once. No lock is held while it waits for the network."""

    def __init__(
        self,
        workspace: Workspace,
        git: Plumbing,
        branch: FollowedBranch,
        remote: ForgeRemote,
        write_recorder: WriteRecorder,
    ) -> None:
        self._workspace = workspace
        self._git = git
        self._branch = branch
        self._remote = remote
        self._write_recorder = write_recorder
        self._checkout = Checkout(git, workspace.project, branch.local_name)
        self._replayer = Replayer(git)
        self.upstream: str | None = None
        """The tip of the forge's branch, or None until the checkout contains that commit."""

    def commit_external_changes(self) -> None:
        """Commit what another program has changed, such as `directory update` in the checkout."""
        if not self._workspace.read_only and self._checkout.has_changes():
            with self._lock_checkout():  # `_lock_checkout` commits the changes on entry.
                pass

    def fetch_upstream(self) -> str | None:
        """Return the commit of the forge's branch, or None if the forge does not have the branch."""
        if self._git.resolve_commit(self._branch.synced_ref) is None:
            last_fetched_commit = self._git.resolve_commit(self._branch.tracking_ref)
            if last_fetched_commit:
                self._git.update_ref(self._branch.synced_ref, last_fetched_commit)
        return self._remote.fetch_branch(self._branch.remote_name, self._branch.tracking_ref)

    def synchronize_branch(self, upstream: str | None, rejected_head: str | None) -> str | None:
        """Follow `upstream` and push the local commits, unless the checkout is still at `rejected_head`.

        If the forge's branch protection rejects the push, turn the local commits into proposals for review, and return
        the checkout's commit. The caller passes that commit as the next call's `rejected_head`. It differs from
        `upstream` if the checkout keeps a release rollback.
        """
        for _ in range(_MAX_PUSH_ATTEMPTS):
            head = self._follow_upstream(upstream, is_protected=False) if upstream else self._checkout.get_head()
            if head == upstream or self._workspace.read_only:
                return None
            if head == rejected_head:
                return head
            outcome = self._remote.push_branch(self._branch.remote_name, head).outcome
            if outcome == "accepted":
                self._git.update_ref(self._branch.tracking_ref, head)
                self._mark_synced(head)
                return None
            previous_upstream = upstream
            upstream = self.fetch_upstream()
            # A forge's hook also rejects a push that lost a race, so the branch counts as protected only if `upstream`
            # has not moved.
            if outcome == "protected" and upstream == previous_upstream:
                if upstream is None:
                    raise UnavailableError(f"{self._remote.name} rejects the new branch {self._branch.remote_name}.")
                return self._follow_upstream(upstream, is_protected=True)
        raise UnavailableError(f"{self._branch.remote_name} moved on the forge during each attempt to push.")

    def _follow_upstream(self, upstream: str, *, is_protected: bool) -> str:
        """Switch the checkout to `upstream` with the unpushed commits on top, and return its new commit."""
        head = self._checkout.get_head()
        if self._plan_checkout_switch(head, upstream, is_protected) != ReplayPlan(head, []):
            with self._lock_checkout():
                head = self._checkout.get_head()
                plan = self._plan_checkout_switch(head, upstream, is_protected)
                self._execute_plan(head, upstream, plan)
                self._mark_synced(upstream)
                return plan.tip
        self._mark_synced(upstream)
        return head

    def _plan_checkout_switch(self, head: str, upstream: str, is_protected: bool) -> ReplayPlan:
        is_up_to_date = head == upstream or self._git.is_ancestor(upstream, head)
        if is_up_to_date and not is_protected and not self._was_upstream_rewritten(upstream):
            return ReplayPlan(head, [])
        commit_ids = self._git.repository.run("rev-list", *self._branch.build_unpushed_rev_list_arguments())
        if commit_ids and self._workspace.read_only:
            raise UnavailableError("the checkout has local commits, which a read-only server does not replay.")
        return self._replayer.plan_replay(commit_ids, upstream, is_protected=is_protected)

    def _was_upstream_rewritten(self, upstream: str) -> bool:
        """Return True if a forced push removed commits from the forge's branch.

        The server must not push the removed commits again.
        """
        synced_commit = self._git.resolve_commit(self._branch.synced_ref)
        return (
            synced_commit is not None
            and synced_commit != upstream
            and not self._git.is_ancestor(synced_commit, upstream)
        )

    def _execute_plan(self, head: str, upstream: str, plan: ReplayPlan) -> None:
        if plan.diversions:  # Save these commits as proposals before the checkout drops their changes.
            proposals = ProposalStore(self._workspace, self._git)
            with proposals.lock():
                for diversion in plan.diversions:
                    local_commit = self._replayer.read_commit(diversion.commit_id)
                    divert_commit(self._workspace, proposals, diversion, local_commit)
        if plan.tip == head:
            return
        if self._was_upstream_rewritten(upstream):
            backup_ref = f"refs/agent-directory/replaced/{head}"
            self._git.update_ref(backup_ref, head)
            logger.warning("The forge's branch was rewritten. The earlier commits are kept as %s.", backup_ref)
        # Block readers, because git replaces a file in two steps and no reader may see it missing.
        with self._workspace.store.read_cached():
            self._checkout.switch_to_commit(head, plan.tip)
        if not self._workspace.read_only:
            self._workspace.audit_log.append(FORGE_PRINCIPAL, "pull", "ok", {"previous": head, "commit": plan.tip})

    def _mark_synced(self, upstream: str) -> None:
        if self._git.resolve_commit(self._branch.synced_ref) != upstream:
            self._git.update_ref(self._branch.synced_ref, upstream)
        self.upstream = upstream

    @contextmanager
    def _lock_checkout(self) -> Iterator[None]:
        """Exclude the project's writers, and start the block with all changes to the project's files committed."""
        self._workspace.store.check_available()
        with self._workspace.store.exclude_writers(self._workspace.project):
            if self._workspace.read_only:
                self._checkout.complete_interrupted_switch()
            else:
                self._write_recorder.commit_changes(self._git)
            yield
