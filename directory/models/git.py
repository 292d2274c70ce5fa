"""Git tags, branches and commits."""

from typing import Literal

from directory.models.base import WireModel

RefKind = Literal["tag", "branch", "remote"]


class GitRef(WireModel):
    """A tag or branch, and the commit that it points to. Pass `ID@NAME` to read a profile at the ref `name`."""

    name: str
    kind: RefKind
    commit: str
    committed_at: str
    subject: str


class RefListing(WireModel):
    """Tags and branches, newest commit first. `head` is the checked-out branch, if there is one."""

    refs: list[GitRef]
    head: str | None


class GitCommit(WireModel):
    """A commit that changed a profile.

    `own` is true if it changed the profile's own file, and false if it changed only a file that the profile depends on.
    """

    commit: str
    committed_at: str
    author: str
    subject: str
    own: bool


class CommitListing(WireModel):
    """Commits, newest first. If `shallow` is true, this is a shallow clone, so older commits may be missing."""

    commits: list[GitCommit]
    shallow: bool


class GitState(WireModel):
    """A hash of the git refs and HEAD, by which a client detects a change. It is empty outside a repository."""

    signature: str
    """The hash of the refs and HEAD."""


class GitHistory(WireModel):
    """The newest tags and branches, and the last commits of one profile."""

    refs: list[GitRef]
    commits: list[GitCommit]
