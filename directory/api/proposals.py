"""The operations on proposals, which are changes that await review on a git branch.

The forge is the git remote that a server synchronizes with. Each operation imports its implementation when it is
called, so that `directory get` does not load the proposal modules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt

from directory import models
from directory.api.base import OperationGroup, operation


class ProposalOperations(OperationGroup):
    @operation("POST /v1/proposals", scope="propose", status=201)
    def create_proposal(
        self, title: str, changes: Sequence[models.proposals.ProposedChange]
    ) -> models.proposals.ProposalWriteResponse:
        """Propose new texts for one or more files. They take effect only when a reviewer applies or merges them.

        Each change has the whole file as `content`, and the `revision` that was read. A profile with the changes can be
        read as `id@branch`, with the response's `branch`.
        """
        from directory.proposals import lifecycle

        return lifecycle.create_proposal(self.workspace, title, changes)

    @operation("GET /v1/proposals")
    def list_proposals(
        self,
        *,
        state: Literal[models.proposals.ProposalState, "all"] = "open",
        limit: PositiveInt = 100,
        after: str | None = None,
    ) -> models.proposals.ProposalListing:
        """List the proposals in `state`, newest first. For the next page, pass the response's `next` as `after`."""
        from directory.proposals import lifecycle

        return lifecycle.list_proposals(self.workspace, state, limit, after)

    @operation("GET /v1/proposals/{id}")
    def get_proposal(self, id: str) -> models.proposals.ProposalReview:
        """Return a proposal with its texts, its resolved diff, the profiles that it affects, and their eval cases."""
        from directory.proposals import review

        return review.review_proposal(self.workspace, id)

    @operation("PUT /v1/proposals/{id}", scope="propose")
    def update_proposal(
        self,
        id: str,
        *,
        title: str | None = None,
        changes: Sequence[models.proposals.ProposedChange] | None = None,
        commit: str | None = None,
    ) -> models.proposals.ProposalWriteResponse:
        """Replace the title, or all the changes, of your own open proposal, if it is still at `commit`."""
        from directory.proposals import lifecycle

        return lifecycle.update_proposal(self.workspace, id, title, changes, commit)

    @operation("DELETE /v1/proposals/{id}", scope="propose")
    def withdraw_proposal(self, id: str) -> models.proposals.Proposal:
        """Close your own open proposal. Its texts can still be read."""
        from directory.proposals import lifecycle

        return lifecycle.close_proposal(self.workspace, id, "withdrawn")

    @operation("POST /v1/proposals/{id}/apply", scope="write")
    def apply_proposal(self, id: str, *, commit: str | None = None) -> models.proposals.ProposalWriteResponse:
        """Write a proposal's files, if it is still at the `commit` that was reviewed.

        A file that has changed since is merged. On a conflict, nothing is written, the proposal stays open with the
        reason in `sent_back`, and the call fails with D412.
        """
        from directory.proposals import applying

        return applying.apply_proposal(self.workspace, id, commit)

    @operation("POST /v1/proposals/{id}/reject", scope="write")
    def reject_proposal(self, id: str, *, reason: str = "") -> models.proposals.Proposal:
        """Close a proposal without applying it. Its author sees `reason`, and its texts can still be read."""
        from directory.proposals import lifecycle

        return lifecycle.close_proposal(self.workspace, id, "rejected", reason)

    @operation("GET /v1/forge")
    def get_forge_status(self) -> models.proposals.ForgeStatus:
        """Return the commits and proposals that a server with `--git-remote` has not pushed yet, and the reason."""
        from directory.models.proposals import ForgeStatus

        return self.workspace.forge.get_status() if self.workspace.forge else ForgeStatus()
