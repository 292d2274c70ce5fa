"""The options of an eval."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ConfigDict

from directory.models.base import WireModel
from directory.models.evals import EvalDraft, JobCount, RepeatCount
from directory.models.runs import Dollars


class EvalOptions(WireModel):
    """What to evaluate, and how.

    The profiles in `agents` and their descendants are evaluated. If `agents` is empty, every profile that has eval
    cases is evaluated.
    """

    model_config = ConfigDict(extra="forbid")

    agents: Sequence[str] = ()
    cases: Sequence[str] = ()
    against: str | None = None
    """The git ref or release label to compare with."""
    draft: EvalDraft | None = None
    harness: str | None = None
    models: Sequence[str] = ()
    judge: str | None = None
    """The name of the harness (an agent CLI or endpoint) that grades `rubric` assertions."""
    repeat: RepeatCount = 1
    """The minimum number of samples (runs) of each case."""
    jobs: JobCount | None = None
    """The maximum number of concurrent runs."""
    max_cost_usd: Dollars | None = None
    approve: bool = False
    """Whether tool calls are approved automatically."""
    bisect: bool = False
    """Whether to search the changed files for the cause of each regression."""
    dry_run: bool = False
    cache: bool = True
    cache_dir: Path | None = None
