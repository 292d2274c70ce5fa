"""OpenTelemetry GenAI spans in OTLP JSON."""

import itertools
import json

import pytest

from directory import verify
from directory.errors import InvalidInputError
from directory.transcripts.otlp import build_request
from directory.transcripts.parser import parse_transcript

SPAN_NUMBERS = itertools.count(1)
DELETE_CALL = {"type": "tool_call", "id": "c1", "name": "delete_order", "arguments": {"order": 7}}


def encode_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [encode_value(member) for member in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": encode_pairs(value)}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value}


def encode_pairs(values):
    return [{"key": key, "value": encode_value(value)} for key, value in values.items()]


def make_span(attributes, **fields):
    number = next(SPAN_NUMBERS)
    times = {"startTimeUnixNano": str(number * 10**6), "endTimeUnixNano": str((number + 1) * 10**6)}
    return {"traceId": "a", "spanId": f"{number:016x}", "attributes": encode_pairs(attributes), **times, **fields}


def make_chat_span(*parts, encode=json.dumps, **fields):
    messages = encode([{"role": "assistant", "parts": list(parts)}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.output.messages": messages}
    return make_span(attributes, **fields)


def make_tool_span(name, call_id=None, **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    if call_id:
        attributes["gen_ai.tool.call.id"] = call_id
    return make_span(attributes, **fields)


def parse_spans(*spans):
    return parse_transcript(build_request(list(spans)), "t")


@pytest.mark.parametrize("encode", [json.dumps, list])
@pytest.mark.parametrize("call_id", ["c1", None])
def test_requested_call_and_its_span_are_one_step(call_id, encode):
    spans = [
        make_chat_span(DELETE_CALL, encode=encode),
        make_tool_span("delete_order", call_id, status={"code": 2, "message": "denied"}),
        make_chat_span({"type": "text", "content": "Done."}, encode=encode),
    ]
    trace = parse_spans(*reversed(spans))
    call, response = trace.steps
    assert call.arguments == {"order": 7}
    assert call.error == "denied"
    assert response.text == "Done."
    assert trace.tokens == 200
    assert trace.latency_ms == 3


def test_request_recorded_by_two_instrumentations_counts_once():
    outer_span = make_chat_span(DELETE_CALL)
    trace = parse_spans(outer_span, make_chat_span(DELETE_CALL, parentSpanId=outer_span["spanId"]), outer_span)
    assert len(trace.steps) == 1
    assert trace.tokens == 100


def test_hosted_call_recorded_as_text_is_a_call():
    text = "ResponseFunctionWebSearch(id='1', action=ActionSearch(type='search'), type='web_search_call')"
    (step,) = parse_spans(make_chat_span({"type": "text", "content": text})).steps
    assert step.tool_name == "web_search"


def test_failed_last_span_fails_trace():
    assert parse_spans(make_chat_span(status={"code": "STATUS_CODE_ERROR"})).failed


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"gen_ai.operation.name": "invoke_agent"}, "no span is a GenAI"),
        ({"gen_ai.operation.name": "chat"}, "does not show whether"),
        ({"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}, "no span names"),
        ({"gen_ai.operation.name": "chat", "gen_ai.output.messages": '[{"role": "assi'}, "truncated"),
        ({"gen_ai.operation.name": "chat", "gen_ai.output.messages": [{"parts": [{"type": "mcp_call"}]}]}, "unknown"),
    ],
)
def test_span_that_could_hide_a_call_is_rejected(attributes, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_spans(make_span(attributes))


def test_call_in_another_convention_is_rejected():
    with pytest.raises(InvalidInputError, match="other than that of the GenAI"):
        parse_spans(make_chat_span(), make_span({"openinference.span.kind": "TOOL", "tool.name": "delete_order"}))


def test_each_agent_trace_in_a_file_is_checked(tmp_path):
    spans = [
        make_chat_span({"type": "text", "content": "Hello."}),
        make_span({"http.route": "/health"}, traceId="b"),
        make_chat_span(DELETE_CALL, traceId="c"),
        make_tool_span("delete_order", "c1", traceId="c"),
    ]
    path = tmp_path / "spans.jsonl"
    path.write_text("\n".join(json.dumps(build_request([span])) for span in spans))
    policy = {"policy_id": "p", "allow_unlisted_tools": True, "sequence": {"forbidden_tools": ["delete_order"]}}
    report = verify(path, policy=policy)
    assert {result.trace_id: result.passed for result in report.reports} == {"spans#1": True, "spans#2": False}


def list_arguments(trace):
    return [step.arguments for step in trace.steps if step.type == "tool_call"]


def make_shell_span(command, operation="execute_tool", **fields):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.tool.name": "Bash"}
    return make_span(attributes | {"gen_ai.tool.call.arguments": json.dumps({"command": command})}, **fields)


@pytest.mark.parametrize(
    "spans",
    [
        pytest.param([make_shell_span("rm a", spanId="1"), make_shell_span("ls", parentSpanId="1")], id="nested"),
        pytest.param([make_shell_span("rm a", spanId="1"), make_shell_span("ls", spanId="1")], id="same id"),
        pytest.param([make_shell_span("rm a", "run_function"), make_shell_span("ls")], id="unknown operation"),
        pytest.param(
            [
                make_chat_span({"type": "tool_call", "name": "Bash", "arguments": {"command": "rm a"}}),
                make_shell_span("ls"),
            ],
            id="other arguments than requested",
        ),
    ],
)
def test_distinct_calls_of_one_tool_are_not_merged(spans):
    assert list_arguments(parse_spans(*spans)) == [{"command": "rm a"}, {"command": "ls"}]


@pytest.mark.parametrize("operation", ["chat", "invoke_agent"])
@pytest.mark.parametrize("child_parts", [[], [DELETE_CALL], [DELETE_CALL | {"id": None}]])
def test_call_in_output_of_parent_span_counts_once(operation, child_parts):
    messages = json.dumps([{"role": "assistant", "parts": [DELETE_CALL]}])
    parent = make_span({"gen_ai.operation.name": operation, "gen_ai.output.messages": messages})
    trace = parse_spans(parent, make_chat_span(*child_parts, parentSpanId=parent["spanId"]))
    assert list_arguments(trace) == [{"order": 7}]


def test_each_function_call_recorded_as_text_needs_a_tool_span():
    part = {"type": "text", "content": "ResponseFunctionToolCall(arguments='{}', name='a', type='function_call')"}
    assert len(parse_spans(make_chat_span(part, part), make_tool_span("a"), make_tool_span("a")).steps) == 2
    with pytest.raises(InvalidInputError, match="no span names"):
        parse_spans(make_chat_span(part, part), make_tool_span("a"))


@pytest.mark.parametrize(
    "message", [{"parts": [{"type": "group", "parts": [DELETE_CALL]}]}, {"parts": [], "tool_calls": [{"id": "c1"}]}]
)
def test_call_in_unknown_position_of_message_is_rejected(message):
    with pytest.raises(InvalidInputError, match="tool call"):
        parse_spans(make_span({"gen_ai.operation.name": "chat", "gen_ai.output.messages": [message]}))
