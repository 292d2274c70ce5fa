"""Release labels, and a rendered profile.

A label, such as `production`, maps profile ids to stored snapshots. A step is one promotion, rollback or removal in a
label. A canary is a second snapshot, which is served to a percentage of the routing keys (such as user ids) that
callers send.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from directory.models.base import OmitIfEmpty, Variant, WireModel
from directory.models.profiles import DeclaredPolicy

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Percent = Annotated[int, Field(ge=1, le=100)]
StepOperation = Literal["promote", "rollback", "remove"]


class ReleasedVersion(WireModel):
    """The hashes that identify one released version of a profile.

    `snapshot` is the hash of the stored snapshot file. `digest` covers the resolved prompt and settings. `fingerprint`
    covers everything that affects the agent, including its skills and the system prompts of the modes.
    """

    snapshot: Sha256
    digest: Sha256
    fingerprint: Sha256


class Release(WireModel):
    """The versions that a label serves for one id: `canary` for `percent` percent of routing keys, else `stable`."""

    stable: ReleasedVersion
    canary: OmitIfEmpty[ReleasedVersion | None] = None
    percent: OmitIfEmpty[Percent | None] = None


class ReleaseChange(WireModel):
    """The effect of a step on the profile `id`. For a rollback, `undoes` lists the ids of the undone steps."""

    id: str
    before: Release | None
    after: Release | None
    undoes: OmitIfEmpty[list[str]] = Field(default_factory=list)
    cases: OmitIfEmpty[Sha256 | None] = None
    """The hash of the eval cases that a promotion records for the snapshot that it releases."""
    cases_only: OmitIfEmpty[bool] = False
    """True if the promotion changes only `cases`, and not the release. A rollback skips such a change."""


class ReleaseStep(WireModel):
    """An entry of a label's log. `undone` is set once a rollback has undone or overridden all of its changes."""

    id: str
    label: str
    op: StepOperation
    created_at: str
    author: str
    message: str
    source: str | None
    """The git ref or label that was promoted, or None for the working tree."""
    changes: list[ReleaseChange]
    undone: bool = False


class ReleaseLog(WireModel):
    """The steps of a label, newest first."""

    label: str
    steps: list[ReleaseStep]
    next: OmitIfEmpty[str | None] = None
    """The value to pass as `after` to get the next page, or None on the last page."""


class StepResponse(WireModel):
    """The result of a promotion, rollback or removal. `step` is None after a dry run, or if nothing had to change."""

    label: str
    step: str | None
    """The id of the step that was appended to the label's log."""
    changes: list[ReleaseChange]
    plan: str
    """A hash of `changes`. Pass it as `expect` to apply exactly what a dry run showed."""
    warnings: list[str] = Field(default_factory=list)


class DiffEntry(WireModel):
    """One difference between resolved profiles, as `directory diff` reports it.

    `profiles` lists the profiles in which the change was made, and `reaches` lists the descendants that inherit it.
    `attention` is true for a change that a reviewer should read first.
    """

    kind: str
    attention: bool
    key: str
    summary: str
    profiles: list[str]
    reaches: list[str]
    """The ids of the descendants that inherit the change."""
    diff: OmitIfEmpty[str] = ""


class PromotionResponse(StepResponse):
    """The result of a promotion, with the resolved differences from the label's stable snapshots."""

    diff: list[DiffEntry]


ReleaseStatus = Literal["current", "canary", "changed", "broken", "deleted"]
"""How a profile in the working tree compares with its release.

It equals the stable snapshot (`current`), the canary (`canary`) or neither (`changed`), or it does not resolve
(`broken`) or exist (`deleted`).
"""


class ReleaseRow(Release):
    """A release, the time and author of its last change, and how the working tree compares with it."""

    status: ReleaseStatus
    released_at: str
    author: str


class AgentReleases(WireModel):
    """A profile with its releases, by label. `digest` and `error` describe its version in the working tree."""

    id: str
    digest: str | None
    error: OmitIfEmpty[str | None] = None
    releases: dict[str, ReleaseRow]


class LabelRow(WireModel):
    """A label in a listing. If `error` is set, its steps cannot be read, and its releases are not listed."""

    name: str
    agent_count: int = 0
    updated_at: str | None = None
    can_roll_back: bool = False
    error: OmitIfEmpty[str | None] = None


class ReleaseListing(WireModel):
    """The labels, and the project's agents with their releases."""

    labels: list[LabelRow]
    agents: list[AgentReleases]
    cursor: str
    """The event cursor from which to watch for later changes."""


class ReleasePruneResponse(WireModel):
    """The number and total size of the files that were deleted."""

    removed: int
    bytes: int


class RenderedProfile(WireModel):
    """A system prompt, and the settings of the same version of the profile.

    `label` and `variant` are None unless the profile was read from a label. `stale` is true if a client returned it
    from its cache because the server was unavailable.
    """

    id: str
    name: str
    description: str
    digest: str
    skills_digest: str | None
    label: str | None
    variant: Variant | None
    model: str | None
    reasoning_effort: str | None
    harness: str | None
    tools: list[str] | None
    disallowed_tools: list[str]
    functions: list[str]
    functions_policy: dict[Literal["allow", "deny"], list[str]] | None
    skills: list[str]
    skills_index: bool | None
    policies: list[DeclaredPolicy]
    extra: dict[str, Any]
    stale: OmitIfEmpty[bool] = False
    system_prompt: str
