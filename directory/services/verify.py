"""`verify`, which checks agent transcripts (traces) against policies, and `compare`, which compares two reports.

They read local files and runs, so the server does not expose them.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from io import IOBase
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from pydantic import ValidationError

from directory.config import get_state_directory
from directory.errors import DirectoryError, InvalidInputError
from directory.models.profiles import Profile
from directory.models.runs import Run
from directory.models.validation import format_validation_error
from directory.policy.baseline import Comparison, Gate, compare_reports
from directory.policy.batch import VerificationBatch
from directory.policy.compiled_policy import CompiledPolicy
from directory.policy.digest import compute_short_digest
from directory.policy.evaluator import DEFAULT_FAIL_UNDER, PolicyEvaluator
from directory.policy.inheritance import build_evaluator, check_policies
from directory.policy.loaders import (
    FilePath,
    parse_json_values,
    read_file,
    read_policy,
    read_report,
    read_stream,
    serialize_to_json,
)
from directory.policy.report import Report
from directory.transcripts.trace import Trace, parse_trace

if TYPE_CHECKING:
    from directory.harness.run_store import RunDirectory

_RUN_ID_PATTERN = re.compile(r"last|\d{8}-\d{6}-\w+")


TraceSource = FilePath | Run | BinaryIO | Mapping[str, Any] | Sequence[Any]


def validate_verify_arguments(traces: Sequence[TraceSource], agent: object, policy: object) -> None:
    """Raise `InvalidInputError` if `traces` is empty, or if both `agent` and `policy` are given."""
    if not traces:
        raise InvalidInputError("`traces` is empty.", hint="pass a transcript, a directory or a run.")
    if agent is not None and policy is not None:
        raise InvalidInputError("`agent` and `policy` are mutually exclusive.")


def verify_traces(
    *traces: TraceSource,
    agent: Profile | None = None,
    policy: FilePath | Mapping[str, Any] | None = None,
    kind: str = "auto",
    fail_under: float = DEFAULT_FAIL_UNDER,
    progress: Callable[[int], None] | None = None,
) -> Report:
    """Check `traces` against the policies of `agent`, or against `policy`. See `directory.verify`."""
    validate_verify_arguments(traces, agent, policy)
    batch = VerificationBatch(kind, progress)
    evaluator = None
    if policy is not None:
        evaluator = _build_policy_evaluator(policy, fail_under, batch.warnings)
    elif agent is not None:
        evaluator = _build_profile_evaluator(agent, fail_under, batch.warnings)
    for trace_number, trace_source in enumerate(traces, 1):
        if isinstance(trace_source, Run):
            _add_run(batch, evaluator, trace_source.id, fail_under)
        elif isinstance(trace_source, str) and is_run_id(trace_source):
            _add_run(batch, evaluator, trace_source, fail_under)
        elif evaluator is None:
            raise InvalidInputError("`agent` or `policy` is required, unless every trace is a run.")
        elif isinstance(trace_source, str | os.PathLike):
            batch.add_path(evaluator, os.fspath(trace_source))
        elif isinstance(trace_source, IOBase):
            batch.add_bytes(evaluator, partial(read_stream, cast(BinaryIO, trace_source)), "-", "stdin")
        else:
            trace_name = f"trace-{trace_number}"
            batch.add_bytes(evaluator, partial(serialize_to_json, trace_source), trace_name, trace_name)
    return batch.build_report()


def compare(
    baseline: FilePath | Report,
    candidate: FilePath | Report,
    *,
    fail_on: Gate = "regressions",
    max_score_drop: float | None = None,
) -> Comparison:
    """Compare the report `candidate` with the earlier report `baseline`. `fail_on` selects what fails the comparison.

    Each report is a result of `verify` or the path of its JSON. A drop in a trace's score above `max_score_drop` counts
    as a regression.
    """
    return compare_reports(read_report(baseline), read_report(candidate), fail_on, max_score_drop)


def is_run_id(name: str) -> bool:
    """Return True if `name` is a run id or `last`. An existing file of that name takes precedence."""
    return bool(_RUN_ID_PATTERN.fullmatch(name)) and not os.path.lexists(name)


def _build_policy_evaluator(
    policy_source: FilePath | Mapping[str, Any], fail_under: float, warnings: list[str]
) -> PolicyEvaluator:
    """Return the evaluator of the policy in `policy_source`, and append the warnings about it to `warnings`."""
    policy, policy_warnings = read_policy(policy_source)
    warnings += policy_warnings
    return PolicyEvaluator(policy.policy_id, [CompiledPolicy(policy)], fail_under)


def _build_profile_evaluator(profile: Profile, fail_under: float, warnings: list[str]) -> PolicyEvaluator:
    """Return the evaluator of `profile`, and append the warnings about it to `warnings`."""
    evaluator = build_evaluator(profile, fail_under)
    warnings += [finding.message for finding in check_policies(profile)]
    warnings += [f"{profile.id}: {warning.message}" for warning in profile.warnings]
    if not profile.policies and profile.tools is None and not profile.disallowed_tools:
        warnings.append(f"{profile.id!r} has no policy and no limit on its tools, so any trace passes")
    return evaluator


def _add_run(batch: VerificationBatch, evaluator: PolicyEvaluator | None, run_id: str, fail_under: float) -> None:
    """Add the run `run_id` to `batch`. If `evaluator` is None, use the policies of the profile saved with the run."""
    # Deferred, because it imports the whole `harness` package, which verifying transcript files does not need.
    from directory.harness.run_store import RunStore

    try:
        run_directory = RunStore(get_state_directory()).find_run(run_id)
        run = run_directory.read(include_result=False)
        trace = _read_run_trace(run, run_directory)
        if evaluator is None:
            evaluator = _build_profile_evaluator(_read_profile_snapshot(run_directory), fail_under, batch.warnings)
    except DirectoryError as error:
        batch.add_error(run_id, error)
        return
    batch.add_trace(evaluator, trace, f"runs/{run.id}")


def _read_run_trace(run: Run, run_directory: "RunDirectory") -> Trace:
    if not run.ended:
        raise InvalidInputError(f"The run is still {run.state}.")
    if not run_directory.trace_file.exists():
        raise InvalidInputError("The run has no transcript.")
    trace = parse_trace(parse_json_values(read_file(str(run_directory.trace_file)))[0])
    trace.failed = run.state != "completed"
    # `compare` pairs traces by id, so the id must depend only on the profile and the task. Remove the run's directory
    # from the task, where it occurs in the paths of attachments. That directory differs for each run.
    task = read_file(str(run_directory.task_file)).decode(errors="replace").replace(str(run_directory.path), "")
    trace.trace_id = f"{run.profile.id}/{compute_short_digest(task.strip())}"
    return trace


def _read_profile_snapshot(run_directory: "RunDirectory") -> Profile:
    try:
        return Profile.model_validate_json(read_file(str(run_directory.profile_file)))
    except ValidationError as error:
        raise InvalidInputError(f"The run's profile snapshot is invalid: {format_validation_error(error)}") from None
