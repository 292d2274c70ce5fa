"""Calls inside OpenAI's `multi_tool_use.parallel` wrapper."""

import json

import pytest

from directory import InvalidInputError, verify
from directory.transcripts.parser import parse_transcript

READ = {"recipient_name": "functions.read_file", "parameters": {"path": "a"}}
DELETE = {"recipient_name": "functions.delete_file", "parameters": {"path": "b"}}


def make_chat_transcript(arguments, name="multi_tool_use.parallel"):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "out"},
        {"role": "assistant", "content": "Done."},
    ]


def make_responses_transcript(arguments):
    call = {"call_id": "c", "namespace": "multi_tool_use", "name": "parallel", "arguments": arguments}
    return [{"type": "function_call", **call}, {"type": "function_call_output", "call_id": "c", "output": "out"}]


def dump_calls(*calls):
    return json.dumps({"tool_uses": calls})


def list_calls(transcript):
    return [step for step in parse_transcript(transcript, "t", "auto").steps if step.type == "tool_call"]


@pytest.mark.parametrize(
    "transcript",
    [
        make_chat_transcript(dump_calls(READ, DELETE)),
        make_chat_transcript(dump_calls(READ, DELETE), "parallel"),
        make_chat_transcript(dump_calls(READ, {"recipient_name": "delete_file", "parameters": '{"path": "b"}'})),
        make_chat_transcript(
            dump_calls({"recipient_name": "multi_tool_use.parallel", "parameters": {"tool_uses": [READ]}}, DELETE)
        ),
        make_responses_transcript(dump_calls(READ, DELETE)),
    ],
)
def test_wrapped_calls_are_checked(transcript):
    calls = list_calls(transcript)
    assert [call.tool_name for call in calls] == ["read_file", "delete_file"]
    assert [call.arguments for call in calls] == [{"path": "a"}, {"path": "b"}]
    assert [call.output for call in calls] == [None, "out"]
    assert not verify(transcript, policy={"policy_id": "p", "sequence": {"forbidden_tools": ["delete_file"]}}).passed


def test_allow_list_needs_only_the_wrapped_tools():
    policy = {"policy_id": "p", "allow_unlisted_tools": False, "allowed_tools": {"read_file": {}}}
    assert verify(make_chat_transcript(dump_calls(READ, READ)), policy=policy).passed
    assert not verify(make_chat_transcript(dump_calls(READ, DELETE)), policy=policy).passed


@pytest.mark.parametrize(
    "arguments",
    [
        dump_calls(DELETE)[:-3],
        json.dumps({"calls": [DELETE]}),
        dump_calls("delete_file"),
        dump_calls({"parameters": {}}),
        dump_calls({"recipient_name": "delete_file", "parameters": "{"}),
        dump_calls({"recipient_name": "delete_file", "arguments": {"path": "b"}}),
    ],
)
def test_unreadable_wrapper_is_rejected(arguments):
    with pytest.raises(InvalidInputError, match="tool_uses"):
        list_calls(make_chat_transcript(arguments))


def test_ordinary_tool_named_parallel_is_one_call():
    assert [call.tool_name for call in list_calls(make_chat_transcript('{"jobs": 2}', "parallel"))] == ["parallel"]
