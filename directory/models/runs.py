"""Runs and harnesses. A run is one task, and a harness is the program, endpoint or plugin that executes it."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from directory.models.base import OmitIfEmpty, OmitIfNone, SourceInfo, WireModel

RunState = Literal["queued", "running", "completed", "failed", "canceled"]
Verdict = Literal["passed", "failed", "unverified"]
"""The result of checking a run's transcript against the profile's policy."""
ExecutorType = Literal["non_interactive_cli", "interactive_tui", "gui"]
HarnessState = Literal["idle", "working", "busy", "suspended", "disabled", "not_installed", "offline"]
"""`working` means that a harness has tasks, and `busy` that it has reached its limit and rejects new ones."""

Seconds = Annotated[float, Field(gt=0, le=366 * 86400)]
Dollars = Annotated[float, Field(ge=1e-9, le=1e9)]
WaitSeconds = Annotated[float, Field(ge=0, le=30)]
RetentionDays = Annotated[float, Field(ge=0, le=36500)]
RunCursor = Annotated[int, Field(ge=0, le=2**40)]


class ErrorCode(StrEnum):
    """The reason that a run failed. Each member equals its string, which a plugin may use instead."""

    OFFLINE = "offline"
    DISABLED = "disabled"
    NOT_INSTALLED = "not_installed"
    BUSY = "busy"
    SUSPENDED = "suspended"
    TIMEOUT = "timeout"
    AGENT_ERROR = "agent_error"
    INVALID_REQUEST = "invalid_request"


class Attachment(WireModel):
    """An input file for the agent. In JSON, `content` is base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    content: bytes


class RunError(WireModel):
    """The cause of a failed run.

    `hint` is `auth_required` if the harness needs a login, and `cost_cap` if the run reached its cost limit.
    """

    model_config = ConfigDict(use_enum_values=True)  # `code` is a plain string for clients.

    code: ErrorCode
    message: str
    hint: str | None = None
    """A machine-readable subcode of `code`."""


class RunUsage(WireModel):
    """The tokens and cost of a run. A value that the harness does not report is null."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class SnapshotRef(WireModel):
    """Identifies the version of the profile or the harness that was current when a run was submitted."""

    id: str
    digest: str
    source: SourceInfo


class PolicyViolation(WireModel):
    """A policy rule that a run violated. `profile` is the profile or ancestor that declares the rule."""

    rule: str
    severity: str
    message: str
    profile: str | None = None


class Run(WireModel):
    """One task, run with one profile on one harness. `notices` lists the settings that the harness could not apply.

    `title` is the beginning of the task. `approve` is true if tool calls were approved automatically. `work_dir` is the
    agent's working directory, and `folder` is the directory that contains the run's records. `project` is the directory
    that the profiles were read from; older records lack it. `principal` is the named token or OIDC user that started
    the run.
    """

    version: int = 1
    id: str
    state: RunState
    result: str | None = None
    """The agent's final response."""
    error: RunError | None = None
    verdict: Verdict | None = None
    findings: list[PolicyViolation] = Field(default_factory=list)
    title: str
    profile: SnapshotRef
    harness: SnapshotRef
    program_version: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    approve: bool = False
    """Whether tool calls were approved automatically."""
    notices: list[str] = Field(default_factory=list)
    """A message for each setting that the harness could not apply."""
    exit_code: int | None = None
    usage: RunUsage = Field(default_factory=RunUsage)
    project: str | None = None
    principal: OmitIfNone[str | None] = None
    work_dir: str
    folder: str
    """The directory that contains the run's records."""
    created_at: str
    started_at: str | None = None
    ended_at: str | None = None

    @property
    def ended(self) -> bool:
        """Return True if the run is in a final state."""
        return self.state not in ("queued", "running")

    @property
    def ok(self) -> bool:
        """Return True if the run completed, and passed its policy if it has one."""
        return self.state == "completed" and self.verdict in (None, "passed")


class RunEvent(WireModel):
    """A progress event: a state change, a tool call, or text from the agent."""

    kind: Literal["state", "tool", "text"]
    text: str


class RunProgress(WireModel):
    """A run, and its events after the requested cursor. Pass `cursor` to get the next events."""

    run: Run
    events: list[RunEvent]
    cursor: int
    done: bool
    """Whether the run has ended and no events remain after `cursor`."""


class RunListing(WireModel):
    """Runs, newest first, without their results. `problems` names the records that cannot be read."""

    runs: list[Run]
    problems: OmitIfEmpty[list[str]] = Field(default_factory=list)
    next: OmitIfEmpty[str | None] = None
    """The value to pass as `after` to get the next page, or None on the last page."""


class RunTask(WireModel):
    """The full text of a run's task."""

    task: str


class PruneResponse(WireModel):
    """The ids of the run records that were deleted."""

    removed: list[str]


class RunPlan(WireModel):
    """The result of a dry run. `identity` is the system prompt. `argv` is empty unless the harness is a command."""

    harness: str
    argv: list[str]
    env: dict[str, str]
    files: dict[str, str]
    model: str | None
    reasoning_effort: str | None
    tools: list[str] | None
    notices: list[str]
    """A message for each setting that the harness cannot apply."""
    identity: str
    """The system prompt."""


class HarnessRow(WireModel):
    """A harness, with the file that defines it, its availability and its load.

    `reason` explains why it is unavailable, and `premises` lists its prerequisites. `inflight` is the number of running
    tasks, and `concurrency` is their maximum. `until` is the time at which a suspension ends.
    """

    name: str
    description: str
    source: SourceInfo
    executor_type: ExecutorType
    available: bool
    reason: str | None
    premises: list[str] = Field(default_factory=list)
    """The prerequisites for using the harness."""
    state: HarnessState
    inflight: int
    concurrency: int
    queue_len: int
    """The number of accepted tasks that have not started."""
    current_task: str | None
    """The id of a running task, if there is one."""
    until: str | None
    """The time at which the suspension ends."""


class HarnessListing(WireModel):
    """All harnesses, the name of the default one, and the errors of the plugin files that failed to load."""

    harnesses: list[HarnessRow]
    default: str | None
    problems: list[str]
