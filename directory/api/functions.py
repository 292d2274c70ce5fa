"""The functions `directory.check`, `directory.diff`, `directory.evaluate` and `directory.verify`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from directory import api
from directory.api.directory import Directory
from directory.lint.report import CheckReport
from directory.models.profiles import Profile
from directory.policy.evaluator import DEFAULT_FAIL_UNDER
from directory.policy.loaders import FilePath
from directory.policy.report import Report
from directory.profile_diff.report import DiffReport
from directory.services.verify import TraceSource, validate_verify_arguments, verify_traces


def check(directory: Directory, *, fix: bool = False, strict: bool = False) -> CheckReport:
    """Report every error and warning in the files of `directory`. See `Directory.check`."""
    return directory.check(fix=fix, strict=strict)


def diff(directory: Directory, before: str, after: str | None = None) -> DiffReport:
    """Compare the resolved profiles of `directory` at the git refs `before` and `after`. See `Directory.diff`."""
    return directory.diff(before, after)


def evaluate(*targets: Directory | str, **options: Any) -> api.EvalReport:
    """Run eval cases, and return the report. See `Directory.evaluate` for `options`.

    `targets` are profile ids, optionally preceded by the `Directory` to use instead of the default one.
    """
    ids = [target for target in targets if not isinstance(target, Directory)]
    if targets and isinstance(targets[0], Directory):
        return targets[0].evaluate(*ids, **options)
    with Directory() as directory:
        return directory.evaluate(*ids, **options)


def verify(
    *traces: TraceSource,
    agent: str | Profile | None = None,
    policy: FilePath | Mapping[str, Any] | None = None,
    kind: str = "auto",
    fail_under: float = DEFAULT_FAIL_UNDER,
    progress: Callable[[int], None] | None = None,
) -> Report:
    """Check the agent transcripts `traces` against the policies of the profile `agent`, or against `policy`.

    A trace is a file, a directory, an open binary file, a run or its id, or a transcript in memory. `agent` is a
    resolved profile, or an id in the default `Directory`. With neither `agent` nor `policy`, each run is checked
    against the copy of the profile that was saved with it. `kind` is the format of the transcripts.

    An invalid policy raises an error. An invalid trace is listed in the report's `errors`, and `passed` is then false.
    """
    validate_verify_arguments(traces, agent, policy)
    if isinstance(agent, str):
        with Directory() as directory:
            agent = directory.get(agent)
    return verify_traces(*traces, agent=agent, policy=policy, kind=kind, fail_under=fail_under, progress=progress)
