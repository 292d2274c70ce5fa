"""The plan of an eval: the profiles to run, before and after a change, and their eval cases."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from directory.evals.catalog import ResolvedCase
from directory.harness.run_config import RunRequest
from directory.models.evals import CaseChange, EvalProblem
from directory.profile.template import PromptTemplate


@dataclass(frozen=True, eq=False)
class ProfileVersion:
    """A runnable profile as it is either before or after a change."""

    request: RunRequest
    """The base run request. Each case adds its task, the rendered system prompt and the eval's options."""
    template: PromptTemplate
    digest: str
    """A hash of the profile's unrendered prompt, settings and skills."""


class FileChanges(Protocol):
    """The files that the change under evaluation modifies. Bisection reverts them to find the cause of a regression."""

    def list_changed_files(self, profile_id: str) -> list[str]:
        """Return the changed files that affect `profile_id`."""

    def revert_files(self, profile_id: str, paths: frozenset[str]) -> ProfileVersion | None:
        """Return the changed profile with the changes to `paths` reverted, or None if the result cannot run."""


class PlannedProfile(NamedTuple):
    """A profile and its cases. In a comparison, `before` is None if the profile is new or could not run."""

    id: str
    cases: list[ResolvedCase]
    after: ProfileVersion
    before: ProfileVersion | None


@dataclass
class EvalPlan:
    """What an eval runs, and the problems found while planning it.

    `is_comparison` is true if the profiles run both before and after a change.
    """

    is_comparison: bool
    profiles: list[PlannedProfile] = field(default_factory=list)
    case_changes: list[CaseChange] = field(default_factory=list)
    problems: list[EvalProblem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    file_changes: FileChanges | None = None
