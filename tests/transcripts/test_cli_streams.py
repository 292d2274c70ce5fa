"""The files in streams/ were printed by the real CLIs, connected to a stub model server."""

import json
from pathlib import Path

import pytest

from directory.errors import InvalidInputError
from directory.transcripts.parser import create_reader, parse_transcript
from directory.transcripts.trace import Usage

SHELL_TOOL_NAMES = {
    "claude": "Bash",
    "codex": "exec_command",
    "gemini": "run_shell_command",
    "opencode": "bash",
    "copilot": "bash",
}


def read_stream_events(name):
    return [json.loads(line) for line in (Path(__file__).parent / "streams" / f"{name}.jsonl").read_text().splitlines()]


def feed_records(cli, records):
    reader = create_reader(cli)
    for record in records:
        reader.feed(record)
    return reader


@pytest.mark.parametrize("cli", SHELL_TOOL_NAMES)
def test_stream_is_detected_and_yields_call_and_response(cli):
    trace = parse_transcript(read_stream_events(f"{cli}-shell"), "t")
    call, response = trace.steps
    assert trace.agent_name == f"{cli}-agent"
    assert list(trace.notes) == []
    assert call.tool_name == SHELL_TOOL_NAMES[cli]
    assert call.arguments["command"] == "touch made.txt"
    # Claude Code and Copilot had no permission to run the command.
    assert call.failed == (cli in ("claude", "copilot"))
    assert response.text == "FINAL-ANSWER"


@pytest.mark.parametrize("cli", ["claude", "codex", "opencode", "copilot"])
def test_result_is_attached_to_call(cli):
    assert "hello there" in parse_transcript(read_stream_events(f"{cli}-read"), "t").steps[0].output


@pytest.mark.parametrize("cli", SHELL_TOOL_NAMES)
def test_final_response_usage_and_cost_are_parsed(cli):
    reader = feed_records(cli, read_stream_events(f"{cli}-read"))
    assert reader.final_response == "FINAL-ANSWER"
    assert reader.failure is None
    assert reader.usage == (None if cli == "copilot" else Usage(200, 14))
    assert reader.cost_usd == {"claude": 0.00054, "opencode": 0.00081}.get(cli)


@pytest.mark.parametrize("cli", SHELL_TOOL_NAMES)
def test_failure_has_http_status_and_no_final_response(cli):
    reader = feed_records(cli, read_stream_events(f"{cli}-unauthorized"))
    assert reader.final_response == ""
    assert reader.failure.status == (None if cli == "gemini" else 401)
    assert reader.build_trace("t").steps[-1].failed


def test_cost_is_known_between_steps():
    assert feed_records("opencode", read_stream_events("opencode-read")[:3]).cost_usd == 0.000405


def test_blocks_of_one_message_count_usage_once():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 2}
    event = {"type": "assistant", "message": {"id": "a", "usage": usage, "content": [{"type": "text", "text": "x"}]}}
    assert feed_records("claude", [event, event]).usage == Usage(95, 2)


def test_invalid_token_counts_are_unknown():
    assert (
        feed_records("codex", [{"type": "turn.completed", "usage": {"input_tokens": "200"}}]).build_trace("t").tokens
        is None
    )


def test_deltas_are_joined_until_a_call():
    def make_delta(text):
        return {"type": "message", "role": "assistant", "content": text, "delta": True}

    call = {"type": "tool_use", "tool_id": "1", "tool_name": "glob", "parameters": {}}
    reader = feed_records(
        "gemini", [make_delta("Let"), make_delta(" "), make_delta("me"), call, make_delta("Do"), make_delta("ne")]
    )
    assert [step.text for step in reader.steps] == ["Let me", None, "Done"]


def test_successful_retry_clears_failure():
    reader = feed_records(
        "codex", [{"type": "error", "message": "Reconnecting... 1/5"}, *read_stream_events("codex-read")]
    )
    assert reader.failure is None


def test_codex_action_items_become_calls():
    items = [
        {"id": "1", "type": "file_change", "changes": [{"path": "a", "kind": "add"}], "status": "failed"},
        {"id": "2", "type": "mcp_tool_call", "server": "git", "tool": "push", "arguments": {"force": True}},
        {"id": "3", "type": "web_search", "query": "q"},
        {"id": "4", "type": "teleport", "to": "mars"},
    ]
    steps = feed_records("codex", [{"type": "item.completed", "item": item} for item in items]).steps
    assert [step.tool_name for step in steps] == ["apply_patch", "mcp__git__push", "web_search", "teleport"]
    assert steps[0].failed
    assert steps[1].arguments == {"force": True}


def test_unfinished_call_is_recorded():
    assert [step.tool_name for step in feed_records("codex", read_stream_events("codex-shell")[:3]).steps] == [
        "exec_command"
    ]


@pytest.mark.parametrize(
    ("records", "kind", "cause"),
    [
        (read_stream_events("claude-shell")[-1:], "auto", "lists no tool calls"),
        (read_stream_events("claude-read") + read_stream_events("codex-shell"), "auto", "has records of codex"),
        (read_stream_events("codex-shell"), "gemini", "has records of codex"),
        ([*read_stream_events("gemini-read"), {"type": "tool_use_v2", "parameters": {}}], "auto", "may be a tool call"),
        *(
            (read_stream_events(f"{cli}-shell")[:-1], "auto", "is truncated")
            for cli in SHELL_TOOL_NAMES
            if cli != "opencode"
        ),
        (read_stream_events("opencode-shell")[:4], "auto", "is truncated"),
        ([{"type": "noise"}], "codex", "has no record"),
    ],
)
def test_stream_that_may_omit_calls_is_rejected(records, kind, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_transcript(records, "t", kind)


def generate_mutations(value):
    """Yield copies of `value` in which one nested value at a time is replaced by a value of another type."""
    yield from (None, 1.5, "x", [[]], {"type": {}})
    if not isinstance(value, dict | list):
        return
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        for part in generate_mutations(value[key]):
            copy = value.copy()
            copy[key] = part
            yield copy


@pytest.mark.parametrize("cli", SHELL_TOOL_NAMES)
def test_feed_accepts_any_json(cli):
    reader = feed_records(
        cli,
        (
            mutation
            for event in read_stream_events(f"{cli}-shell") + read_stream_events(f"{cli}-unauthorized")
            for mutation in generate_mutations(event)
        ),
    )
    assert SHELL_TOOL_NAMES[cli] in {step.tool_name for step in reader.steps}
    assert all(isinstance(step.text or "", str) and isinstance(step.arguments or {}, dict) for step in reader.steps)
