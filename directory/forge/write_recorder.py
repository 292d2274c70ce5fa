"""Committing each write with its caller (the principal) as the author, before the write is acknowledged."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from directory.authorization import LOCAL_CONTEXT, Principal, get_context
from directory.errors import DirectoryError
from directory.forge.checkout import Checkout
from directory.git.plumbing import Identity, Plumbing
from directory.git.repository import Repository
from directory.models.proposals import Proposal
from directory.proposals.commits import format_commit_message
from directory.proposals.identity import get_git_identity, get_principal_id
from directory.services.workspace import Workspace

logger = logging.getLogger(__name__)


class _Attribution(NamedTuple):
    """The principal who made the uncommitted changes, and the proposal that they came from, if any."""

    principal: Principal
    proposal: Proposal | None = None


_OPERATOR_ATTRIBUTION = _Attribution(LOCAL_CONTEXT.principal)


class WriteRecorder:
    """Commits to `branch`. Its state is guarded by the project's write lock."""

    def __init__(self, workspace: Workspace, repository: Repository, branch: str) -> None:
        self._workspace = workspace
        self._repository = repository
        self._branch = branch
        self._attribution = _OPERATOR_ATTRIBUTION
        self._is_recording = False

    @contextmanager
    def commit_writes(self) -> Iterator[None]:
        """Commit what the block changes as the current principal. The caller holds the write lock. Reentrant."""
        if self._is_recording:
            yield
            return
        git = Plumbing(self._repository)
        attribution = _Attribution(get_context().principal)
        if not self._try_commit(git) and self._attribution != attribution:
            # Another principal's changes are still uncommitted, so the next commit mixes several principals' changes.
            # Attribute that commit to the operator (the user who runs the server). The audit log still records who made
            # each change.
            attribution = _OPERATOR_ATTRIBUTION
        self._attribution = attribution
        self._is_recording = True
        try:
            yield
        finally:
            self._is_recording = False
            self._try_commit(git)

    def attribute_write_to_proposal(self, proposal: Proposal) -> None:
        """Give the commit of the write in progress the title and the author of `proposal`."""
        self._attribution = self._attribution._replace(proposal=proposal)

    def commit_changes(self, git: Plumbing) -> None:
        """Commit the changed files, by default as the operator. The caller holds the write lock."""
        principal, proposal = self._attribution
        committer = get_git_identity(git, principal)
        checkout = Checkout(git, self._workspace.project, self._branch)
        if proposal:
            author = Identity(proposal.author.name, proposal.author.email, committer.date)
            trailers = f"Applied-by: {get_principal_id(principal)}\nPrincipal: {proposal.author.id}\n"
            checkout.commit_changes(author, committer, format_commit_message(proposal.title, proposal.id), trailers)
        else:
            checkout.commit_changes(committer, committer, None, f"Principal: {get_principal_id(principal)}\n")
        self._attribution = _OPERATOR_ATTRIBUTION

    def _try_commit(self, git: Plumbing) -> bool:
        """Commit, or return False so that the next synchronization retries. A git failure must not fail a write."""
        try:
            self.commit_changes(git)
        except (DirectoryError, OSError) as error:
            logger.warning("The checkout's changes are not committed yet: %s", error)
            return False
        return True
