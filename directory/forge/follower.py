"""The background thread of `serve --git-remote`, and the status that it reports.

In each round, it fetches from the forge (the followed git remote), rebases the local commits and pushes them.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from directory.backends.cached_file import format_timestamp
from directory.errors import DirectoryError, InvalidInputError
from directory.filesystem.paths import format_path
from directory.forge.checkout import exclude_temporary_files
from directory.forge.proposal_branches import (
    close_deleted_proposals,
    close_merged_proposals,
    list_deleted_proposals,
    push_proposals,
)
from directory.forge.synchronization import BranchSynchronizer, FollowedBranch
from directory.forge.write_recorder import WriteRecorder
from directory.git.forge_remote import ForgeRemote
from directory.git.plumbing import Plumbing
from directory.git.repository import Repository, find_repository
from directory.models.proposals import ForgeStatus, Proposal, UnpushedCommit
from directory.proposals.records import ProposalStore
from directory.services.git_refs import COMMIT_FORMAT, parse_commit
from directory.services.workspace import Workspace
from directory.text.formatting import format_name_list, quote_for_message

logger = logging.getLogger(__name__)

_MAX_LISTED_COMMITS = 1000


class ForgeFollower:
    """Synchronizes the checkout of `workspace` with `remote`. It fetches every `interval_seconds`."""

    def __init__(self, workspace: Workspace, remote: str, interval_seconds: float) -> None:
        self._workspace = workspace
        self._repository = find_repository(workspace.commit_cache.directory)
        self._branch = _find_followed_branch(self._repository, remote)
        self._interval_seconds = interval_seconds
        self._write_recorder = WriteRecorder(workspace, self._repository, self._branch.local_name)
        self._stop_event = threading.Event()
        self._wake_event = threading.Event()
        self._sync_lock = threading.Lock()
        self._rejected_head: str | None = None
        self._last_checked_upstream: str | None = None
        """The forge's commit that was last searched for merged proposals."""
        self._error: str | None = None
        self._synced_at: str | None = None
        self._status_generation = object()
        """Replaced after each write and each round, which invalidates `_cached_status`."""
        self._cached_status: tuple[object, ForgeStatus] | None = None

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Synchronize on a thread until the block ends. Unpushed commits are pushed after the server's next start."""
        thread = threading.Thread(target=self._run_loop, name="forge", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            self._wake_event.set()
            thread.join()

    @contextmanager
    def commit_writes(self) -> Iterator[None]:
        """Commit what the block writes with the current caller as the author, and then start pushing."""
        with self.pause_checkout(), self._write_recorder.commit_writes():
            yield

    @contextmanager
    def pause_checkout(self) -> Iterator[None]:
        """Hold the project's write lock for the block, so that the checkout does not move, and then start pushing."""
        self._workspace.store.check_available()  # Taking the lock would create a missing root.
        try:
            with self._workspace.store.exclude_writers(self._workspace.project):
                yield
        finally:
            self._status_generation = object()
            self._wake_event.set()

    def attribute_write_to_proposal(self, proposal: Proposal) -> None:
        """Give the commit of the write in progress the title and the author of `proposal`."""
        self._write_recorder.attribute_write_to_proposal(proposal)

    def get_status(self) -> ForgeStatus:
        """Return what is not pushed yet, and the outcome of the last round. Each open editor polls this."""
        generation = self._status_generation
        if self._cached_status is None or self._cached_status[0] is not generation:
            self._cached_status = (generation, self._read_status())
        return self._cached_status[1]

    def _read_status(self) -> ForgeStatus:
        options = (f"--max-count={_MAX_LISTED_COMMITS}", "--encoding=UTF-8", COMMIT_FORMAT)
        unpushed_commits = []
        for line in self._repository.run("rev-list", *options, *self._branch.build_unpushed_rev_list_arguments()):
            if "\0" in line:
                commit = parse_commit(format_path(line), is_own=True)
                unpushed_commits.append(UnpushedCommit(**commit.model_dump(exclude={"own"})))
        open_proposals = ProposalStore(self._workspace, Plumbing(self._repository)).list_open_records()
        return ForgeStatus(
            remote=self._branch.remote,
            branch=self._branch.remote_name,
            error=self._error,
            synced_at=self._synced_at,
            unpushed_commits=unpushed_commits,
            unpushed_proposals=[record.id for record in open_proposals if not record.pushed],
            diverted_proposals=[record.id for record in open_proposals if record.origin != "proposed"],
        )

    def synchronize_once(self) -> None:
        """Run one round now. A failure is not raised: it becomes the `error` of the status."""
        with self._sync_lock:
            errors: list[str] = []
            with _collect_error(errors):
                self._run_sync_steps(errors)
            error = " ".join(dict.fromkeys(errors)) or None
            if error and error != self._error and not self._stop_event.is_set():
                logger.warning("Out of sync with %s: %s", self._branch.remote, error)
            self._error = error
            if error is None:
                self._synced_at = format_timestamp(time.time())
            self._status_generation = object()

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            self.synchronize_once()
            if not self._stop_event.is_set():
                self._wake_event.wait(self._interval_seconds)

    def _run_sync_steps(self, errors: list[str]) -> None:
        """Synchronize, and add to `errors` each failure that does not keep the later steps from running."""
        git = Plumbing(self._repository)
        remote = ForgeRemote(git, self._branch.remote, self._stop_event)
        synchronizer = BranchSynchronizer(self._workspace, git, self._branch, remote, self._write_recorder)
        if not self._workspace.read_only:
            with _collect_error(errors):
                exclude_temporary_files(self._repository)
        with _collect_error(errors):
            synchronizer.commit_external_changes()
        proposals = ProposalStore(self._workspace, git)
        # A forge deletes a branch after it merges it. Listing before the fetch ensures that such a merge is fetched.
        deleted_records = [] if self._workspace.read_only else list_deleted_proposals(proposals, remote)
        upstream = synchronizer.fetch_upstream()
        with _collect_error(errors):
            self._rejected_head = synchronizer.synchronize_branch(upstream, self._rejected_head)
        if self._workspace.read_only:
            return
        if synchronizer.upstream not in (None, self._last_checked_upstream):
            assert synchronizer.upstream
            close_merged_proposals(self._workspace, proposals, self._last_checked_upstream, synchronizer.upstream)
            self._last_checked_upstream = synchronizer.upstream
        if upstream and synchronizer.upstream:
            close_deleted_proposals(self._workspace, proposals, deleted_records)
        errors += push_proposals(proposals, remote, self._branch.remote_name)


@contextmanager
def _collect_error(errors: list[str]) -> Iterator[None]:
    """Append the block's error to `errors`.

    The error is not raised. If it ended the background thread, the server would serve stale files.
    """
    try:
        yield
    except DirectoryError as error:
        errors.append(error.detail_with_hint)
    except Exception as error:
        logger.exception("Synchronization with the forge failed.")
        errors.append(f"synchronization failed with {type(error).__name__}; see the server's log.")


def _find_followed_branch(repository: Repository, remote: str) -> FollowedBranch:
    """Return the checked-out branch with its counterpart on `remote`, or raise `InvalidInputError`."""
    configured_remotes = repository.run("remote")
    if remote not in configured_remotes:
        hint = (
            f"the remotes are {format_name_list(configured_remotes, 10)}."
            if configured_remotes
            else "add one with git remote add."
        )
        raise InvalidInputError(f"--git-remote must name a remote, got {quote_for_message(remote)}.", hint=hint)
    head_lines = repository.try_run("symbolic-ref", "--quiet", "HEAD")
    if not head_lines or not repository.try_run("rev-parse", "--verify", "--quiet", "HEAD"):
        raise InvalidInputError(
            "--git-remote needs a checkout that is on a branch with at least one commit.",
            hint="check out the branch to follow, and commit the profiles.",
        )
    local_name = head_lines[0].removeprefix("refs/heads/")
    remote_name = local_name
    if repository.try_run("config", "--get", f"branch.{local_name}.remote") == [remote]:
        merge_lines = repository.try_run("config", "--get", f"branch.{local_name}.merge")
        remote_name = merge_lines[0].removeprefix("refs/heads/") if merge_lines else local_name
    return FollowedBranch(remote, local_name, remote_name)
