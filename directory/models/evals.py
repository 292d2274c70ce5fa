"""Eval cases (each a task and the assertions on its response), and their results.

The baseline is the earlier version of a profile with which a change is compared. A harness is the program, endpoint or
plugin that runs a case.
"""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from directory.models.base import SourceInfo, WireModel
from directory.models.runs import RunUsage

RepeatCount = Annotated[int, Field(ge=1, le=1000)]
JobCount = Annotated[int, Field(ge=1, le=256)]

SampleStatus = Literal["passed", "failed", "error"]
"""The status of one run of a case. `error` means that there was no response, or an assertion could not be checked."""

CaseStatus = Literal["passed", "failed", "regressed", "fixed", "failed_both", "flaky", "error", "pending"]
"""The status of a case. `failed` and `regressed` fail the eval.

`pending` occurs only in a dry run, for a case with no cached result.
"""


class EvalCase(WireModel):
    """A task, and what its response must satisfy. Each item of `expect` has one key, the assertion's name."""

    id: str
    task: str
    variables: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    expect: list[dict[str, JsonValue]] = Field(default_factory=list)
    """The assertions on the response."""
    required: bool = False
    """If true, no descendant may skip or redefine the case, and no change may remove or edit it."""
    inherit: bool = True
    """If false, descendants of the profile do not run the case."""


class CaseRow(EvalCase):
    """A case in a listing. The profile `profile` defines it, at `path` and `line`.

    If the case is not run, `skipped` is the reason, and `skipped_by` is the profile that skips it.
    """

    profile: str
    path: str
    line: int
    skipped: str | None = None
    skipped_by: str | None = None


class EvalProblem(WireModel):
    """An error or a warning about an eval file or about `profile`. An error keeps an eval from passing."""

    rule: str
    severity: Literal["error", "warning"]
    message: str
    profile: str | None = None
    path: str | None = None
    line: int | None = None


class CaseListing(WireModel):
    """A profile's own and inherited cases, and the ids of its descendants, with parents before children.

    `content` and `revision` describe the profile's writable eval file, and are empty if it does not exist.
    """

    id: str
    cases: list[CaseRow]
    problems: list[EvalProblem]
    descendants: list[str]
    content: str
    revision: str
    source: SourceInfo | None


class EvalDraft(WireModel):
    """The unsaved text of the profile `id`, which an eval compares with the saved profile."""

    id: str
    content: str


class AssertionResult(WireModel):
    """One assertion on one response. `passed` is null if it was not checked. `message` gives the reason."""

    name: str
    expected: str
    passed: bool | None
    message: str = ""
    model_graded: bool = False


class SideResult(WireModel):
    """The samples (repeated runs) of a case, for either the baseline or the changed profile.

    `response`, `assertions`, `usage` and `latency_ms` describe the first sample whose status equals `status`.
    `response` is truncated to 20,000 characters. `record` is the run directory of a failed sample that was not cached.
    """

    status: SampleStatus
    sample_count: int
    passed_count: int
    response: str = ""
    assertions: list[AssertionResult] = Field(default_factory=list)
    usage: RunUsage = Field(default_factory=RunUsage)
    latency_ms: float | None = None
    cached: bool = False
    error: str | None = None
    record: str | None = None
    """The run directory of a failed sample."""


class CaseResult(WireModel):
    """The result of running the case `case` against the profile `profile`.

    The profile `defined_by` defines the case, at `path` and `line`. `before` is the result for the baseline (a ref, or
    the saved profile), and `after` for the change or the draft. `evidence` is the e-value of the sequential test for a
    regression, if one was run. `causes` are the changed files to which `bisect` attributed the regression.
    """

    profile: str
    case: str
    defined_by: str
    path: str
    line: int
    harness: str
    model: str | None
    status: CaseStatus
    before: SideResult | None = None
    after: SideResult | None = None
    evidence: float | None = None
    """The e-value of the sequential test for a regression."""
    causes: list[str] = Field(default_factory=list)
    note: str | None = None


class CaseChange(WireModel):
    """A case that a change removes, skips or edits for `profiles`. If it was `required`, the eval fails."""

    case: str
    change: Literal["removed", "skipped", "edited"]
    required: bool
    defined_by: str
    path: str
    profiles: list[str]
    reason: str | None = None


class EvalTotals(WireModel):
    """The calls that an eval made or, in a dry run, would make. Tokens and cost exclude cached results."""

    model_calls: int = 0
    judge_calls: int = 0
    cached_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class EvalResults(WireModel):
    """The outcome of an eval. `exit_code` is 0 if it passed, 1 if it failed, and 2 if it could not be judged."""

    schema_version: Literal["1"] = "1"
    passed: bool
    exit_code: Literal[0, 1, 2]
    summary: str
    against: str | None
    """The git ref or label of the baseline."""
    dry_run: bool
    results: list[CaseResult]
    case_changes: list[CaseChange]
    problems: list[EvalProblem]
    notices: list[str]
    """Messages about limitations of the eval, such as settings that a harness could not apply."""
    totals: EvalTotals


class EvalProgress(WireModel):
    """The state of an eval that runs in the background.

    `results` lists the cases that have finished since the requested cursor. `report` is set if `state` is `completed`,
    and `error` is set if it is `failed`.
    """

    id: str
    state: Literal["running", "completed", "failed", "canceled"]
    total: int
    """The total number of cases."""
    results: list[CaseResult]
    cursor: int
    done: bool
    report: EvalResults | None = None
    error: str | None = None
