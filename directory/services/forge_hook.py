"""The interface through which services commit their writes for a forge, the git remote that a server follows.

The higher-level `forge` package implements it.
"""

from contextlib import AbstractContextManager
from typing import Protocol

from directory.models.proposals import ForgeStatus, Proposal


class ForgeHook(Protocol):
    def commit_writes(self) -> AbstractContextManager[None]:
        """Hold the project's write lock during a block, and commit the block's writes with the caller as author."""

    def pause_checkout(self) -> AbstractContextManager[None]:
        """Prevent updates to the git checkout during a block, and start a push afterwards.

        The block must not write any of the project's files in the working tree.
        """

    def attribute_write_to_proposal(self, proposal: Proposal) -> None:
        """Use the title and the author of `proposal` for the commit of the write in progress."""

    def get_status(self) -> ForgeStatus:
        """Return the synchronization status, including the changes that have not been pushed to the forge."""
