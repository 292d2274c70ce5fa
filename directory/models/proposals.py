"""Proposals (changes that await review), and the state of a server that synchronizes with a forge (a git remote)."""

from typing import Literal

from pydantic import ConfigDict, Field

from directory.models.base import OmitIfEmpty, WireModel
from directory.models.diagnostics import FileWarning
from directory.models.releases import DiffEntry

ProposalKind = Literal["agents", "system-prompts", "evals", "skills"]
ProposalState = Literal["open", "applied", "merged", "rejected", "withdrawn"]
ProposalOrigin = Literal["proposed", "conflict", "protected"]
"""How a proposal was created.

`conflict` and `protected` mean that the server converted a commit that it could not push, because of a merge conflict
or a protected branch.
"""


class ProposedChange(WireModel):
    """The whole new text of one file. `revision` is the expected content hash, or "" if no file may exist."""

    model_config = ConfigDict(extra="forbid")

    kind: ProposalKind
    id: str
    content: str
    revision: str | None = None


class ProposalAuthor(WireModel):
    """The caller that created a proposal, with the author name and email address of its commit."""

    id: str
    name: str
    email: str


class ProposalFile(WireModel):
    """A file that a proposal changes. `revision` is the content hash before the change, or "" for a new file.

    `path` is relative to the repository. `kind` and `id` are null for a file that is not a `ProposalKind`, such as a
    file of a release.
    """

    kind: ProposalKind | None
    id: str | None
    path: str
    revision: str


class Proposal(WireModel):
    """A change that awaits review. While it is open, `ID@BRANCH` reads the profile ID with the change applied."""

    id: str
    title: str
    state: ProposalState
    origin: ProposalOrigin
    author: ProposalAuthor
    created_at: str
    updated_at: str
    branch: str
    commit: str
    files: list[ProposalFile]
    sent_back: str | None = None
    """The reason why the last attempt to apply the proposal failed. Updating the proposal clears it."""
    is_active_rollback: bool = False
    """True for a rollback that is already served, although the forge has not merged it yet."""
    closed_by: str | None = None
    reason: str = ""
    """The reason for a rejection."""
    pushed: bool = False
    forge_url: str | None = None
    """The forge's page for opening a pull request, once the branch is pushed."""


class ProposalWriteResponse(Proposal):
    """A proposal that was created, updated or applied. After an apply, `affected` lists the changed profiles."""

    warnings: list[FileWarning]
    affected: OmitIfEmpty[list[str]] = Field(default_factory=list)
    inheritance_errors: OmitIfEmpty[dict[str, str]] = Field(default_factory=dict)
    """The error of each profile in `affected` that no longer resolves."""


class ProposalChange(ProposalFile):
    """A file with its text before and after the change, and their unified `diff`. An absent file's text is null."""

    base_content: str | None
    content: str | None
    diff: str


class ProposalEvals(WireModel):
    """The ids of the eval cases that the profile `id` would have if the proposal were applied."""

    id: str
    cases: list[str]


class ProposalReview(Proposal):
    """A proposal with its effects. For an open proposal, the effects are computed against the current files."""

    changes: list[ProposalChange]
    diff: list[DiffEntry]
    affected: list[str]
    evals: list[ProposalEvals]
    conflicts: list[str]
    """The reasons why the proposal cannot be applied now."""


class ProposalListing(WireModel):
    """Proposals, newest first. Pass `next` as `after` to get the next page."""

    proposals: list[Proposal]
    next: str | None = None


class UnpushedCommit(WireModel):
    commit: str
    subject: str
    author: str
    committed_at: str


class ForgeStatus(WireModel):
    """The changes that the server has not pushed yet. `remote` is null unless it synchronizes with a git remote."""

    remote: str | None = None
    branch: str | None = None
    error: str | None = None
    """The reason why the last synchronization failed."""
    synced_at: str | None = None
    unpushed_commits: list[UnpushedCommit] = Field(default_factory=list)
    unpushed_proposals: list[str] = Field(default_factory=list)
    diverted_proposals: list[str] = Field(default_factory=list)
    """The open proposals that were made from commits which the forge did not accept."""
