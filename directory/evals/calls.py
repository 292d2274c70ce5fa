"""Getting a run's output from the cache or from a harness (an agent CLI or endpoint), within rate and cost limits."""

import json
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from directory import config
from directory.errors import DirectoryError
from directory.evals.assertions import RunOutput
from directory.evals.budget import BudgetExhaustedError, CostBudget
from directory.evals.options import EvalOptions
from directory.evals.result_cache import ResultCache, compute_cache_key
from directory.filesystem.atomic_write import translate_storage_errors
from directory.harness.batch import BatchCanceledError, BatchRun, RunBatch
from directory.harness.fingerprint import compute_harness_fingerprint
from directory.harness.run_config import RunRequest
from directory.harness.run_failure import COST_CAP_SUBCODE, ModelRefusalError, RunFailure
from directory.models.evals import EvalTotals
from directory.models.runs import ErrorCode, RunUsage
from directory.models.validation import to_printable_text
from directory.policy.enforcement import evaluate_run

MAX_RATE_LIMIT_SECONDS = 120.0
FIRST_BACKOFF_SECONDS = 1.0

_MAX_BACKOFF_SECONDS = 30.0
_MAX_CONSECUTIVE_ERRORS = 25
_RATE_LIMIT_ERROR = re.compile(r"\b(?:429|529)\b|rate.?limit|too many requests|overloaded", re.IGNORECASE)
_QUOTA_ERROR = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)

CallKind = Literal["model_calls", "judge_calls"]
"""The field of `EvalTotals` that counts a call: a run of the agent, or of the judge that grades a rubric."""


class HarnessCall(NamedTuple):
    """A run request with its working directory's `files`. `cache_key` hashes every input that can affect the output."""

    kind: CallKind
    request: RunRequest
    files: dict[str, str]
    cache_key: str


class CallResult(NamedTuple):
    """An output or an error. In a dry run, a call that is not cached has neither."""

    output: RunOutput | None = None
    error: str | None = None
    run: BatchRun | None = None
    """The run, or None if the output came from the cache or no run was started."""


@dataclass
class _HarnessHealth:
    """The errors of one harness and model since its last response."""

    error_count: int = 0
    rate_limited_since: float | None = None
    resume_time: float = 0.0
    """The `time.monotonic()` value until which calls wait after a rate limit error."""
    fatal_error: str | None = None
    """The error after which no more calls are made."""
    lock: threading.Lock = field(default_factory=threading.Lock)


class CallExecutor:
    """Makes the calls of one eval. It is thread-safe."""

    def __init__(self, batch: RunBatch, options: EvalOptions) -> None:
        self.budget: CostBudget | None = None
        self.needs_workers = threading.Event()
        """Set at the first cache miss, to start more worker threads. One thread is fastest for cached results."""
        self._batch = batch
        self._options = options
        self._cache = None
        if options.cache:
            self._cache = ResultCache(options.cache_dir or config.get_state_directory() / "eval-cache")
        if self._cache and not options.dry_run:
            self._cache.create_directory()
        self._lock = threading.Lock()
        self._harness_fingerprints: dict[str, str] = {}
        self._health_by_harness_and_model: defaultdict[tuple[str, str | None], _HarnessHealth] = defaultdict(
            _HarnessHealth
        )
        self._total_counts: Counter[str] = Counter()
        self._cost_usd: float | None = None

    @property
    def totals(self) -> EvalTotals:
        return EvalTotals(**self._total_counts, cost_usd=self._cost_usd)

    def count_calls(self, kind: CallKind | Literal["cached_calls"], count: int = 1) -> None:
        with self._lock:
            self._total_counts[kind] += count

    def build_call(
        self, kind: CallKind, request: RunRequest, files: dict[str, str], *cache_key_values: object
    ) -> HarnessCall:
        """Return the `HarnessCall` of `request`.

        `cache_key_values` are hashed into its cache key. Those values must identify the system prompt, settings and
        skills.
        """
        harness = self._batch.select_harness(request)
        with self._lock:
            if harness.name not in self._harness_fingerprints:
                executor = self._batch.get_executor(harness)
                self._harness_fingerprints[harness.name] = compute_harness_fingerprint(harness, executor)
        harness_values = (
            config.get_package_version(),
            self._harness_fingerprints[harness.name],
            request.model,
            request.approve,
        )
        cache_key = compute_cache_key(harness_values, request.task, files, cache_key_values)
        return HarnessCall(kind, request, files, cache_key)

    def get_result(self, call: HarnessCall, sample_index: int, cleanup: ExitStack) -> CallResult:
        """Return the result of one sample of `call`. A sample is one of the call's repeated runs.

        Closing `cleanup` deletes the run's directory.
        """
        sample_cache_key = f"{call.cache_key}-{sample_index}"
        output = self._cache.get(sample_cache_key) if self._cache else None
        if output:
            self.count_calls("cached_calls")
            return CallResult(output)
        if self._options.dry_run:
            self.count_calls(call.kind)
            return CallResult()
        self.needs_workers.set()
        with self._lock:
            health = self._health_by_harness_and_model[
                self._batch.select_harness(call.request).name, call.request.model
            ]
        try:
            with translate_storage_errors("The case was not run"):
                run = self._run_with_retries(call, health, cleanup)
        except BudgetExhaustedError as error:
            return CallResult(error=f"not run: {error}")
        except RunFailure as failure:
            return CallResult(error=_describe_failure(failure))
        except DirectoryError as error:
            return CallResult(error=error.message)
        self.count_calls(call.kind)
        if run.context.failure and not isinstance(run.context.failure, ModelRefusalError):
            return CallResult(error=_describe_failure(run.context.failure), run=run)
        try:
            return CallResult(_build_output(run), run=run)
        except DirectoryError as error:  # A policy's pattern timed out.
            return CallResult(error=error.message, run=run)

    def save_output(self, call: HarnessCall, sample_index: int, result: CallResult) -> None:
        """Cache the output of `result`, unless it came from the cache."""
        if self._cache and result.output and result.run:
            self._cache.put(f"{call.cache_key}-{sample_index}", result.output)

    def prune_cache(self) -> None:
        """Delete the least recently used cache entries until the cache is within its size limit."""
        if self._cache:
            self._cache.prune()

    def _run_with_retries(self, call: HarnessCall, health: _HarnessHealth, cleanup: ExitStack) -> BatchRun:
        """Run `call`. Retry after a rate limit, after a dropped connection, or if its budget share was too small."""
        reserve_all = False
        has_reconnected = False
        while True:
            if health.fatal_error:
                raise RunFailure(
                    ErrorCode.OFFLINE, f"not run, because the harness failed repeatedly: {health.fatal_error}"
                )
            if self._batch.canceled.wait(max(0.0, health.resume_time - time.monotonic())):
                raise BatchCanceledError
            run, is_entire_budget = self._run_within_budget(call, reserve_all, cleanup)
            failure = run.context.failure
            if failure is None or isinstance(failure, ModelRefusalError):
                with health.lock:
                    health.error_count = 0
                    health.rate_limited_since = None
                return run
            if failure.subcode == COST_CAP_SUBCODE and self.budget:
                if is_entire_budget:
                    self.budget.mark_exhausted()
                    return run
                reserve_all = True
            elif failure.code == ErrorCode.OFFLINE and not has_reconnected:
                has_reconnected = True
            elif not _record_failure(health, failure):
                return run

    def _run_within_budget(self, call: HarnessCall, reserve_all: bool, cleanup: ExitStack) -> tuple[BatchRun, bool]:
        """Run `call` once. Return the run, and whether its cost cap was the eval's entire remaining budget."""
        share_usd, is_entire_budget = self.budget.reserve(reserve_all=reserve_all) if self.budget else (None, False)
        cost_usd = 0.0
        try:
            run = cleanup.enter_context(self._batch.run(call.request._replace(max_cost_usd=share_usd), call.files))
            usage = run.context.usage
            failure = run.context.failure
            self._add_usage(usage)
            if usage.cost_usd is not None:
                cost_usd = usage.cost_usd
            elif share_usd and (failure is None or failure.code == ErrorCode.TIMEOUT):
                cost_usd = share_usd  # Charge the whole share, because the actual cost is unknown.
            return run, is_entire_budget
        finally:
            if self.budget and share_usd:
                self.budget.release_share(share_usd, cost_usd)

    def _add_usage(self, usage: RunUsage) -> None:
        with self._lock:
            self._total_counts["input_tokens"] += usage.input_tokens or 0
            self._total_counts["output_tokens"] += usage.output_tokens or 0
            if usage.cost_usd is not None:
                self._cost_usd = (self._cost_usd or 0.0) + usage.cost_usd


def _record_failure(health: _HarnessHealth, failure: RunFailure) -> bool:
    """Update `health` after `failure`. Return True if `failure` is a rate limit and the call should be retried."""
    now = time.monotonic()
    with health.lock:
        if _RATE_LIMIT_ERROR.search(failure.message) and not _QUOTA_ERROR.search(failure.message):
            health.rate_limited_since = health.rate_limited_since or now
            limited_seconds = now - health.rate_limited_since
            if limited_seconds < MAX_RATE_LIMIT_SECONDS:
                # Exponential backoff: the delay equals the time since the rate limit began, so the delay doubles with
                # each retry.
                health.resume_time = now + min(max(limited_seconds, FIRST_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS)
                return True
            health.fatal_error = failure.message
        health.error_count += 1
        if health.error_count >= _MAX_CONSECUTIVE_ERRORS:
            health.fatal_error = failure.message
    return False


def _describe_failure(failure: RunFailure) -> str:
    return to_printable_text(f"{failure.code}: {failure.message}")


def _build_output(run: BatchRun) -> RunOutput:
    context = run.context
    trace = context.trace
    verdict, violations = evaluate_run(context.delivery.request.profile, trace)
    calls = None
    if trace:
        call_steps = [step for step in trace.steps if step.type == "tool_call"]
        call_documents = [replace(step, output=None, error=None, metadata=None).to_document() for step in call_steps]
        # Replace lone surrogates, which a model may put in tool arguments and which the cache cannot encode.
        calls = json.loads(json.dumps(call_documents, ensure_ascii=False, default=str).encode(errors="replace"))
    return RunOutput(
        response=run.result,
        refusal=to_printable_text(context.failure.message) if context.failure else None,
        usage=context.usage,
        latency_ms=run.seconds * 1000,
        calls=calls,
        from_cli=bool(trace and trace.from_cli),
        has_unrecorded_calls=bool(trace and trace.has_unrecorded_calls),
        has_unrecorded_usage=bool(trace and trace.has_unrecorded_usage),
        verdict=verdict,
        violations=violations,
    )
