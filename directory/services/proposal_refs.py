"""Detecting git refs that point to a proposal: an unreviewed commit on a branch `proposals/ID`.

A proposal may not be released, or run with its tool calls approved automatically.
"""

import re

from directory.errors import ForbiddenError
from directory.git.refs import NAMESPACES
from directory.git.repository import find_repository
from directory.services.workspace import Workspace
from directory.store.store import Store

_PROPOSAL_REF_PATTERN = re.compile(r"(^|/)proposals/")


def is_proposal(workspace: Workspace, ref: str | None, store: Store) -> bool:
    """Return True if `ref`, which `store` reads, is a proposal branch or a commit only on proposal branches."""
    commit = store.layers[0].commit
    if ref is None or commit is None:
        return False
    if is_proposal_name(ref):
        return True
    repository = find_repository(workspace.commit_cache.directory)
    refs = repository.run("for-each-ref", "--format=%(refname)", f"--contains={commit}", *NAMESPACES)
    return bool(refs) and all(map(is_proposal_name, refs))


def is_proposal_name(ref: str) -> bool:
    """Return True if `ref` names a local or remote proposal branch, or a revision relative to one."""
    return bool(_PROPOSAL_REF_PATTERN.search(ref))


def reject_approve_for_proposal(workspace: Workspace, ref: str | None, store: Store) -> None:
    """Raise `ForbiddenError` if `ref`, which `store` reads, is a proposal. Call it for a run with `approve` set."""
    if is_proposal(workspace, ref, store):
        raise ForbiddenError(
            "a proposal has not been reviewed, so it never runs with approved tools.",
            hint="omit `approve`, or apply the proposal first.",
        )
