"""The base class of the transcript readers, which consume one record at a time and build a trace.

A transcript is a run's log in a vendor's format, and a record is one of its lines or list items. A trace is the
vendor-neutral form of a transcript: a list of steps, each a tool call or a model response.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar

from directory.errors import InvalidInputError
from directory.models.validation import to_printable_text
from directory.transcripts.embedded import has_embedded_call, iter_embedded_calls
from directory.transcripts.parallel_calls import expand_parallel_calls
from directory.transcripts.records import (
    Record,
    ReportedFailure,
    as_amount,
    as_list,
    as_object,
    as_text,
    get_mcp_namespace,
    is_unfinished_response,
    parse_api_usage,
)
from directory.transcripts.trace import Step, Trace, TraceNote, Usage

_TOOL_CALL_KEYS = {"arguments", "parameters", "input", "tool_calls", "item"}
_UNKNOWN_CALL_MESSAGE = "the record has an unknown type, and may be a tool call"


class TranscriptReader:
    """An incremental transcript parser. `feed` never raises. `build_trace` raises if a record was rejected.

    `steps`, `final_response`, `usage`, `cost_usd`, `model` and `failure` are up to date after each record. `usage` and
    `cost_usd` are None until the transcript has reported them.
    """

    name: ClassVar[str]
    from_cli: ClassVar[bool] = False
    """Whether an agent CLI writes this format, as opposed to a model API."""
    totals_include_subagents: ClassVar[bool] = True
    """Whether the tokens and cost that the transcript reports include those of sub-agents."""
    opening_types: ClassVar[tuple[str, ...]] = ()
    """The record types that a record of `closing_types` must follow. Otherwise the stream counts as truncated."""
    closing_types: ClassVar[tuple[str, ...]] = ()
    """The record types with which a stream may end."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self.cost_usd: float | None = None
        self.latency_ms: float | None = None
        self.model: str | None = None
        self.working_directory = ""
        """The directory in which the next calls run, if the transcript records it."""
        self.failure: ReportedFailure | None = None
        self.is_truncated = False
        """Whether the stream would be incomplete if it ended here."""
        self.has_ended_early = False
        """Whether the latest response was truncated, filtered or otherwise unfinished."""
        self.last_response: list[Record] = []
        """The latest message of a model API and its enclosing objects, any of which may have the stop reason."""
        self.has_unrecorded_calls = False
        self.unread_subagents: dict[str, Step | None] = {}
        """By thread id, the call that started each sub-agent whose own transcript file has not been merged yet."""
        self.merged_subagent_calls: list[Step | None] = []
        """The calls that started the sub-agents that `merge_subagent` has added."""
        self._taken_step_count = 0
        self._record_index = -1
        self._known_record_count = 0
        self._first_timestamp_ms: float | None = None
        self._timestamp_ms: float | None = None
        self._steps: list[Step] = []
        self._calls_by_id: dict[str, Step] = {}
        self._call_timestamps_ms: dict[str, float | None] = {}
        self._notes: list[TraceNote] = []
        self._unattributed_output: list[Any] = []
        """Output that belongs to no step. It becomes `Trace.stray_output`."""
        self._rejection_message: str | None = None

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        """Return True if `record` is specific to this transcript format."""
        raise NotImplementedError

    def read_record(self, record: Record) -> bool:
        """Process `record`, and return True if its type is known."""
        raise NotImplementedError

    def feed(self, record: object) -> bool:
        """Consume `record`, the next parsed line of a stream or item of a list. Return True if its type is known."""
        self._record_index += 1
        if not isinstance(record, dict):
            self.add_note("non_object_message")
            self.reject_calls_in(record, "the record is not an object, and contains a tool call")
            return False
        if "timestamp" in record:
            self._read_timestamp(record["timestamp"])
        record_type = record.get("type")
        if record_type in self.closing_types:
            self.is_truncated = False
        elif record_type in self.opening_types:
            self.is_truncated = True
        if self.read_record(record):
            self._known_record_count += 1
            return True
        self.add_note("unknown_record")
        if record.keys() & _TOOL_CALL_KEYS or has_embedded_call(record):
            self.reject(_UNKNOWN_CALL_MESSAGE)
        return False

    def take_new_steps(self, *, final: bool) -> list[Step]:
        """Return the steps that were added since this method was last called.

        If the last step is a model response, its text may still grow. That step is returned only if `final` is true.
        """
        steps = self.steps if final else self._steps
        end = len(steps)
        if not final and steps and steps[-1].type == "model_response":
            end -= 1
        start = self._taken_step_count
        self._taken_step_count = max(start, end)
        return steps[start:end]

    @property
    def steps(self) -> list[Step]:
        return self._steps

    @property
    def final_response(self) -> str:
        """The text of the last step if that is a successful model response, and otherwise an empty string."""
        if not self.steps:
            return ""
        last_step = self.steps[-1]
        if last_step.type != "model_response" or last_step.failed:
            return ""
        return last_step.text or ""

    def merge_subagent(self, thread_id: str, trace: Trace) -> None:
        """Insert the calls and usage of `trace`, from the sub-agent `thread_id`, after the call that started it."""
        starting_call = self.unread_subagents.pop(thread_id)
        self.merged_subagent_calls.append(starting_call)
        calls = []
        for step in trace.steps:
            # Skip duplicates, because a forked thread repeats the calls that its parent had made.
            arguments = step.text or step.arguments
            if step.type == "tool_call" and not self.is_repeated_call(step.step_id, step.tool_name, arguments):
                calls.append(step)
        index = self._steps.index(starting_call) + 1 if starting_call in self._steps else 0
        self._steps[index:index] = calls
        self._unattributed_output += trace.stray_output
        self.add_usage(Usage(trace.tokens or 0, 0))
        self.has_unrecorded_calls |= trace.has_unrecorded_calls

    def build_trace(self, trace_id: str, agent_name: str = "", workflow: str = "") -> Trace:
        """Return the trace of all records. Raise `InvalidInputError` if a tool call may have been missed."""
        if self._rejection_message:
            raise InvalidInputError(self._rejection_message)
        if not self._known_record_count:
            raise InvalidInputError(f"The input has no record of a {self.name} transcript.")
        self.has_unrecorded_calls |= bool(self.unread_subagents)
        steps = expand_parallel_calls(self.steps)
        has_ended_early = self.has_ended_early or any(map(is_unfinished_response, self.last_response))
        if has_ended_early and steps and steps[-1].type == "model_response":
            steps[-1] = replace(steps[-1], status="error")
        if self.failure:
            steps.append(Step("failure", "model_response", error=self.failure.message, status="error"))
        latency_ms = self.latency_ms
        if latency_ms is None:
            latency_ms = self._get_elapsed_ms(self._first_timestamp_ms)
        return Trace(
            to_printable_text(trace_id),
            to_printable_text(agent_name or f"{self.name.removesuffix('-messages')}-agent"),
            to_printable_text(workflow or f"{self.name}-import"),
            steps,
            failed=self.failure is not None,
            from_cli=self.from_cli,
            has_unrecorded_calls=self.has_unrecorded_calls,
            has_unrecorded_usage=self.has_unrecorded_calls and not self.totals_include_subagents,
            notes=self._notes,
            stray_output=self._unattributed_output,
            latency_ms=latency_ms,
            cost_usd=self.cost_usd,
            tokens=sum(self.usage) if self.usage else None,
        )

    def _read_timestamp(self, timestamp: object) -> None:
        """Record `timestamp`, which is an ISO 8601 string or a number of milliseconds.

        `timestamp` is ignored unless `from_cli` is true, because the formats of model APIs do not define its unit.
        """
        if timestamp is None or not self.from_cli:
            return
        timestamp_ms = as_amount(timestamp)
        if isinstance(timestamp, str):
            with suppress(ValueError, OverflowError):
                timestamp_ms = round(datetime.fromisoformat(timestamp).timestamp() * 1000)
        if timestamp_ms is None:
            return
        self._timestamp_ms = timestamp_ms
        if self._first_timestamp_ms is None:
            self._first_timestamp_ms = timestamp_ms

    def _get_elapsed_ms(self, start_ms: float | None) -> float | None:
        """Return the time from `start_ms` to the latest timestamp, or None if either is unknown."""
        if start_ms is None or self._timestamp_ms is None:
            return None
        return max(0.0, float(self._timestamp_ms - start_ms))

    def add_note(self, issue_type: str, **indexes: int) -> None:
        """Record the anomaly `issue_type` at the current record. `indexes` locate it within that record."""
        self._notes.append({"issue": issue_type, "message_index": self._record_index, **indexes})

    def reject(self, cause: str) -> None:
        """Make `build_trace` raise with `cause` and the current record's number. Only the first cause is kept."""
        if self._rejection_message is None:
            self._rejection_message = f"record {self._record_index + 1}: {cause}"

    def reject_calls_in(self, value: object, cause: str) -> None:
        """Reject the transcript with `cause` if `value`, which the reader skips, contains a tool call."""
        if has_embedded_call(value):
            self.reject(cause)

    def read_embedded_calls(self, value: object) -> None:
        """Add each call within `value` that is not among the steps yet."""
        for index, call in enumerate(iter_embedded_calls(value)):
            if call.name is None:
                self.reject(_UNKNOWN_CALL_MESSAGE)
            elif not self.is_repeated_call(call.call_id, call.name, call.arguments):
                step = self.add_call(call.call_id, call.name, call.arguments, f"tool{index}")
                step.tool_namespace = get_mcp_namespace(call.server_name)

    def is_repeated_call(self, call_id: object, name: object, arguments: object) -> bool:
        """Return True if the latest call with the id `call_id` has the same `name` and `arguments`."""
        step = self.get_call(call_id) if call_id else None
        if step is None or step.tool_name != name:
            return False
        return not arguments or arguments in (step.arguments, step.text)

    def add_usage(self, usage: Usage | None = None, cost_usd: object = None) -> None:
        """Add `usage` and `cost_usd` to the run's totals."""
        # Ignore all-zero counts. Every request uses tokens, so zeros mean that the counts are missing, and missing
        # counts must not pass a policy's token limit.
        if usage and any(usage):
            self.usage = self.usage.add(usage) if self.usage else usage
        cost = as_amount(cost_usd)
        if cost is not None:
            self.cost_usd = (self.cost_usd or 0.0) + cost

    def read_totals(self, response: Record) -> None:
        """Add the tokens and cost of the API response `response` to the totals. API gateways report `usage.cost`."""
        if "usage" not in response and "cost_usd" not in response:
            return
        usage = as_object(response.get("usage"))
        self.add_usage(parse_api_usage(usage), usage.get("cost", response.get("cost_usd")))

    def add_response(self, id_suffix: str, text: object, citations: object = None) -> None:
        """Add a `model_response` step whose id ends in `id_suffix`, unless `text` is blank."""
        if not isinstance(text, str) or not text.strip():
            return
        step = Step(f"m{self._record_index}-{id_suffix}", "model_response", text=text)
        if citations:
            step.citations = [citation for citation in as_list(citations) if isinstance(citation, dict)] or None
        self.steps.append(step)

    def add_call(self, call_id: object, name: object, arguments: object, id_suffix: str = "tool0") -> Step:
        """Add and return a `tool_call` step. With no `call_id`, it gets a generated id that ends in `id_suffix`."""
        step_id = to_printable_text(call_id or f"m{self._record_index}-{id_suffix}")
        step = Step(step_id, "tool_call", as_text(name), {}, working_directory=self.working_directory or None)
        self.set_arguments(step, arguments)
        self.steps.append(step)
        self._calls_by_id[step_id] = step
        self._call_timestamps_ms[step_id] = self._timestamp_ms
        return step

    def set_arguments(self, step: Step, raw_arguments: object) -> None:
        """Store `raw_arguments`, a value or its JSON text, in `step.arguments`.

        A value that is not an object is stored in `step.text`, where a policy's `unsafe_patterns` still search it.
        """
        arguments = raw_arguments
        issue_type = "arguments_not_object"
        if isinstance(raw_arguments, str):
            try:
                arguments = json.loads(raw_arguments) if raw_arguments.strip() else None
            except (ValueError, RecursionError):
                issue_type = "argument_parse_error"
        if isinstance(arguments, dict):
            step.arguments = arguments
        elif arguments is not None:
            step.text = raw_arguments if isinstance(raw_arguments, str) else json.dumps(arguments, ensure_ascii=False)
            self.add_note(issue_type)

    def get_call(self, call_id: object) -> Step | None:
        """Return the latest call with the id `call_id`, if any."""
        return self._calls_by_id.get(to_printable_text(call_id))

    def complete_call(self, call_id: object, output: object, *, failed: bool = False) -> Step | None:
        """Attach `output` to the call `call_id` and return that call.

        If no call has that id, return None and add `output` to the trace's `stray_output`.
        """
        step_id = to_printable_text(call_id)
        step = self._calls_by_id.get(step_id)
        if step is None:
            self.add_note("unmatched_tool_result")
            self._unattributed_output.append(output)
            return None
        if step.output is not None:
            self._unattributed_output.append(step.output)
        step.output = output
        if failed:
            step.status = "error"
        start_ms = self._call_timestamps_ms[step_id]
        if start_ms is not None:
            step.latency_ms = self._get_elapsed_ms(start_ms)
        return step
