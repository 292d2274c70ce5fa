"""The reader of spans that follow OpenTelemetry's GenAI semantic conventions.

A tool call may appear twice: in the output of a model's (inference) span, and as an `execute_tool` span. Both become
one `Step`, the vendor-neutral form of a tool call or a model response.
"""

import json
import re
from collections import defaultdict, deque
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from directory.transcripts.base import TranscriptReader
from directory.transcripts.embedded import has_embedded_call, is_possible_call_type
from directory.transcripts.otlp import (
    Span,
    build_request,
    decode_value,
    index_attributes,
    is_otlp_request,
    iter_span_records,
    parse_span,
)
from directory.transcripts.records import Record, as_count, as_list, as_object, as_text, build_failure, is_early_stop
from directory.transcripts.trace import Step, Trace, Usage

_INFERENCE_OPERATIONS = ("chat", "generate_content", "text_completion")
_OPERATIONS_WITHOUT_CALLS = ("create_agent", "embeddings")
_NON_TOOL_OPERATIONS = ("invoke_agent", "invoke_workflow", *_OPERATIONS_WITHOUT_CALLS)
_AGENT_ATTRIBUTE_PREFIXES = ("gen_ai.", "openinference.", "llm.", "ai.", "traceloop.", "langsmith.")
_CALL_TYPES = ("tool_call", "server_tool_call")
_CALL_FINISH_REASONS = frozenset({"tool_call", "tool_calls", "tool-calls", "tool_use", "function_call"})
# The keys under which OpenInference, the AI SDK and earlier versions of the conventions record a call.
_UNSUPPORTED_CALL_KEY = re.compile(
    r"^tool[._]name$|^ai\.toolCall|(?:completion|output_messages)\..*(?:tool|function)_call"
)
# The instrumentation of the OpenAI Agents SDK records a Responses API item as text, in the form of its `repr`.
_ITEM_REPR = re.compile(r"[A-Z]\w+\(.*\btype='(\w+_call|reasoning)'.*\)", re.DOTALL)
_ITEM_REPR_TOOL_NAME = re.compile(r", name='([^']+)'")


def split_by_trace(requests: list[Any]) -> list[Record]:
    """Return one OTLP request for each `traceId` in `requests`. Omit the traces in which no agent or model ran."""
    spans_by_trace_id: dict[str, list[Record]] = defaultdict(list)
    for request in requests:
        for span in iter_span_records(request):
            spans_by_trace_id[as_text(span.get("traceId"))].append(span)
    return [build_request(spans) for spans in spans_by_trace_id.values() if any(map(_has_agent_attribute, spans))]


def _has_agent_attribute(span_record: Record) -> bool:
    attributes = index_attributes(span_record)
    if decode_value(attributes.get("gen_ai.operation.name")) in _OPERATIONS_WITHOUT_CALLS:
        return False
    return any(key.startswith(_AGENT_ATTRIBUTE_PREFIXES) or _UNSUPPORTED_CALL_KEY.search(key) for key in attributes)


def _get_operation(span: Span) -> str:
    """Return `inference`, `execute_tool`, or the name of another operation."""
    operation = as_text(span.attributes.get("gen_ai.operation.name"))
    if operation in _INFERENCE_OPERATIONS:
        return "inference"
    if operation not in _NON_TOOL_OPERATIONS and "gen_ai.tool.name" in span.attributes:
        return "execute_tool"
    if not operation and "gen_ai.request.model" in span.attributes:
        return "inference"
    return operation


def _merge_wrapper_spans(spans: list[Span]) -> list[Span]:
    """Return `spans` with each wrapper span merged into its child span.

    If two instrumentation libraries record the same operation, the span of one (the wrapper) is the parent of the
    other's span.
    """
    spans_by_id = {span.span_id: span for span in spans if span.span_id}
    wrappers = set()
    for span in spans:
        parent = spans_by_id.get(span.parent_id)
        if parent is not None and parent is not span and _is_wrapper_of(parent, span):
            if parent not in wrappers:
                span.attributes = parent.attributes | span.attributes
            wrappers.add(parent)
    return [span for span in spans if span not in wrappers]


def _is_wrapper_of(parent: Span, child: Span) -> bool:
    """Return True if `parent` records the same operation as `child`.

    The call ids or arguments are compared too, because a tool that calls itself also has nested spans.
    """
    operation = _get_operation(child)
    if operation not in ("inference", "execute_tool") or operation != _get_operation(parent):
        return False
    if parent.attributes.get("gen_ai.tool.name") != child.attributes.get("gen_ai.tool.name"):
        return False
    for key in ("gen_ai.tool.call.id", "gen_ai.tool.call.arguments"):
        if parent.attributes.get(key) and child.attributes.get(key):
            return bool(_parse_json_text(parent.attributes[key]) == _parse_json_text(child.attributes[key]))
    return True


def _parse_json_text(value: object) -> Any:
    """Return the JSON value in the text `value`, or else `value` itself."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _list_call_parts(span: Span) -> list[Record]:
    """Return the parts of the output messages of `span` that are tool calls."""
    parts = []
    for message in map(as_object, as_list(_parse_json_text(span.attributes.get("gen_ai.output.messages")))):
        parts += [part for part in map(as_object, as_list(message.get("parts"))) if part.get("type") in _CALL_TYPES]
    return parts


def _get_arguments(call_part: Record) -> object:
    return call_part.get("arguments", call_part.get(call_part["type"]))


def _find_requested_call(requested_calls: deque[Step], raw_arguments: object) -> Step | None:
    """Return the first of `requested_calls` that matches a tool span that has `raw_arguments` and no call id.

    A call does not match if its arguments have the same keys as `raw_arguments` but different values.
    """
    arguments = as_object(_parse_json_text(raw_arguments))
    for call in requested_calls:
        if call.arguments == arguments or as_object(call.arguments).keys() != arguments.keys():
            return call
    return None


class GenAISpans(TranscriptReader):
    """A reader of the spans of one OpenTelemetry trace.

    An exporter writes spans in the order in which they end. So `read_record` only stores the spans, and `build_trace`
    reads them in the order of their start times.
    """

    name = "otlp"

    def __init__(self) -> None:
        super().__init__()
        self._spans: dict[object, Span] = {}
        self._requested_calls: dict[str, deque[Step]] = defaultdict(deque)
        """By tool name, the calls in a model's output that no tool span has matched yet."""
        self._expects_tool_span = False
        """Whether the latest inference span ended with a tool call that has no step yet."""
        self._unnamed_call_count = 0
        """The number of function calls that a model's output has only as `repr` text, with no tool span yet."""

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return is_otlp_request(record)

    def read_record(self, record: Record) -> bool:
        for span in map(parse_span, iter_span_records(record)):
            # Skip an identical span with a known id, because an exporter that retries may write a span twice. Any other
            # span without a unique id is stored under a fresh `object()` key.
            known_span = self._spans.get(span.span_id)
            if not span.span_id or known_span is None:
                self._spans[span.span_id or object()] = span
            elif (known_span.start_ms, known_span.attributes) != (span.start_ms, span.attributes):
                self._spans[object()] = span
        return is_otlp_request(record)

    def build_trace(self, trace_id: str, agent_name: str = "", workflow: str = "") -> Trace:
        spans = _merge_wrapper_spans(sorted(self._spans.values(), key=attrgetter("start_ms")))
        operations = [_get_operation(span) for span in spans]
        if "inference" not in operations and "execute_tool" not in operations:
            self.reject("no span is a GenAI `chat` or `execute_tool` span, so tool calls cannot be checked")
        are_tool_spans_recorded = "execute_tool" in operations or "invoke_agent" in operations
        for span, operation in zip(spans, operations, strict=True):
            if operation == "inference":
                self._read_inference_span(span, are_tool_spans_recorded)
            elif operation == "execute_tool":
                self._read_tool_span(span)
            if operation != "execute_tool":
                self._reject_unsupported_calls(span)
        self._expects_tool_span |= self._unnamed_call_count > 0
        self._reject_missing_tool_span()
        inference_spans = {span for span in spans if _get_operation(span) == "inference"}
        self._add_remaining_calls([span for span in self._spans.values() if span not in inference_spans])

        agent_spans = [span for span, operation in zip(spans, operations, strict=True) if operation]
        if agent_spans:
            self.latency_ms = max(0.0, max(span.end_ms for span in agent_spans) - agent_spans[0].start_ms)
            last_span = max(agent_spans, key=attrgetter("end_ms"))
            if last_span.error and _get_operation(last_span) != "execute_tool":
                self.failure = build_failure(last_span.error)
        agent_names = [as_text(span.attributes.get("gen_ai.agent.name")) for span in agent_spans]
        return super().build_trace(trace_id, agent_name or next(filter(None, agent_names), ""), workflow)

    def _add_remaining_calls(self, spans: list[Span]) -> None:
        """Add each call in the output of `spans`, such as a remote agent's or a wrapper's, that has no step yet."""
        calls_by_name: dict[object, list[Step]] = defaultdict(list)
        for step in self._steps:
            calls_by_name[step.tool_name].append(step)
        for part in chain.from_iterable(map(_list_call_parts, spans)):
            if part.get("id") and self.get_call(part["id"]):
                continue
            arguments = _parse_json_text(_get_arguments(part))
            known_calls = calls_by_name[as_text(part.get("name"))]
            if not any(not arguments or arguments in (step.arguments, step.text) for step in known_calls):
                known_calls.append(self._add_next_call(part.get("id"), part.get("name"), arguments))

    def _reject_unsupported_calls(self, span: Span) -> None:
        span_kind = span.attributes.get("openinference.span.kind") or span.attributes.get("traceloop.span.kind")
        has_unsupported_key = any(map(_UNSUPPORTED_CALL_KEY.search, span.attributes))
        if span_kind in ("TOOL", "tool") or (has_unsupported_key and "gen_ai.output.messages" not in span.attributes):
            self.reject("a span records a tool call in a form other than that of the GenAI semantic conventions")

    def _reject_missing_tool_span(self) -> None:
        if self._expects_tool_span:
            self.reject("a model's span ends with a tool call that no span names; enable the capture of messages")

    def _read_inference_span(self, span: Span, are_tool_spans_recorded: bool) -> None:
        attributes = span.attributes
        self.model = as_text(attributes.get("gen_ai.request.model")) or self.model
        input_tokens = attributes.get("gen_ai.usage.input_tokens", attributes.get("gen_ai.usage.prompt_tokens"))
        output_tokens = attributes.get("gen_ai.usage.output_tokens", attributes.get("gen_ai.usage.completion_tokens"))
        cost_usd = attributes.get("gen_ai.usage.cost", attributes.get("operation.cost"))
        self.add_usage(Usage(as_count(input_tokens), as_count(output_tokens)), cost_usd)

        self._reject_missing_tool_span()
        messages = self._parse_output_messages(span)
        reported_reasons = [message.get("finish_reason") for message in messages]
        reported_reasons += as_list(attributes.get("gen_ai.response.finish_reasons"))
        finish_reasons = set(filter(None, map(as_text, reported_reasons)))
        self._expects_tool_span = not finish_reasons.isdisjoint(_CALL_FINISH_REASONS)
        self.has_ended_early = bool(span.error) or any(map(is_early_stop, finish_reasons))
        for message in messages:
            if not isinstance(message.get("parts"), list):
                self.reject("a message in `gen_ai.output.messages` has no `parts`")
            # Search the other keys only if `parts` has no call, because another key may have a copy of those calls.
            if not has_embedded_call(message.get("parts")):
                self.reject_calls_in(message | {"parts": None}, "a message has a tool call outside its `parts`")
            for part in map(as_object, as_list(message.get("parts"))):
                self._read_part(part)
        if not (messages or finish_reasons or are_tool_spans_recorded or span.error):
            self.reject("a model's span does not show whether it called a tool; enable the capture of messages")
        if span.has_dropped_attributes and not messages:
            self.reject("the exporter has dropped attributes of a model's span; raise OTEL_ATTRIBUTE_COUNT_LIMIT")

    def _parse_output_messages(self, span: Span) -> list[Record]:
        messages = _parse_json_text(span.attributes.get("gen_ai.output.messages", []))
        if not isinstance(messages, list):
            self.reject("`gen_ai.output.messages` is not a JSON list; the exporter may have truncated it")
        return [as_object(message) for message in as_list(messages)]

    def _read_part(self, part: Record) -> None:
        part_type = as_text(part.get("type"))
        if part_type == "text":
            self._read_text(as_text(part.get("content")))
        elif part_type in _CALL_TYPES:
            step = self._add_next_call(part.get("id"), part.get("name"), _get_arguments(part))
            self._requested_calls[step.tool_name or ""].append(step)
        elif part_type in ("tool_call_response", "server_tool_call_response"):
            self.complete_call(part.get("id"), part.get("response", part.get("result", part.get(part_type))))
        elif is_possible_call_type(part_type) or has_embedded_call(part):
            self.reject("a part of `gen_ai.output.messages` has an unknown type, and may be a tool call")

    def _read_text(self, text: str) -> None:
        repr_match = _ITEM_REPR.fullmatch(text)
        if repr_match is None:
            self.add_response(f"text{len(self._steps)}", text)
        elif repr_match[1] == "function_call":
            self._expects_tool_span = True
            self._unnamed_call_count += 1
        elif repr_match[1] != "reasoning":
            name_match = _ITEM_REPR_TOOL_NAME.search(text)
            tool_name = name_match[1] if name_match else repr_match[1].removesuffix("_call")
            self._add_next_call(None, tool_name, None).text = text

    def _add_next_call(self, call_id: object, name: object, arguments: object) -> Step:
        self._expects_tool_span = False
        return self.add_call(call_id, name, arguments, f"tool{len(self._steps)}")

    def _read_tool_span(self, span: Span) -> None:
        attributes = span.attributes
        tool_name = as_text(attributes.get("gen_ai.tool.name"))
        call_id = attributes.get("gen_ai.tool.call.id")
        arguments = attributes.get("gen_ai.tool.call.arguments", attributes.get("tool_arguments"))
        requested_calls = self._requested_calls[tool_name]
        step = self.get_call(call_id) if call_id else _find_requested_call(requested_calls, arguments)
        if step is None or step not in requested_calls:
            step = self._add_next_call(call_id, tool_name, arguments)
            self._unnamed_call_count = max(0, self._unnamed_call_count - 1)
        elif call_id:
            requested_calls.remove(step)
            self.set_arguments(step, arguments)
        else:
            # Keep the model's arguments, because LangChain's instrumentation wraps the tool span's arguments.
            requested_calls.remove(step)
            self._unattributed_output.append(arguments)
        step.output = attributes.get("gen_ai.tool.call.result", attributes.get("tool_response"))
        step.error = span.error
        step.latency_ms = max(0.0, span.end_ms - span.start_ms)
