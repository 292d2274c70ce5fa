"""The session files of Codex 0.182, Gemini CLI 0.72 and Claude Code, reduced to the keys that the readers use."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from directory import verify
from directory.errors import InvalidInputError
from directory.policy import loaders
from directory.transcripts.parser import parse_transcript

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

POLICY = {"policy_id": "p", "allow_unlisted_tools": True, "sequence": {"forbidden_tools": ["Bash(touch *)"]}}


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def list_tool_names(records, format_name="auto"):
    steps = parse_transcript(records, "t", format_name).steps
    return [step.tool_name for step in steps if step.type == "tool_call"]


def list_rule_ids(report):
    return [finding.rule_id for trace_report in report.reports for finding in trace_report.findings]


def make_codex_session(*payloads, history_mode="paginated"):
    records = [{"type": "session_meta", "payload": {"cwd": "/project", "history_mode": history_mode}}]
    for payload in payloads:
        is_item = payload["type"].endswith(("_call", "_output", "message"))
        records.append({"type": "response_item" if is_item else "event_msg", "payload": payload})
    return records


def make_codex_call(call_id, name, **arguments):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}


def make_codex_item(item_type, item_id, **fields):
    return {"type": "item_completed", "item": {"type": item_type, "id": item_id, **fields}}


def make_token_count(input_tokens):
    return {"type": "token_count", "info": {"total_token_usage": {"input_tokens": input_tokens, "output_tokens": 7}}}


SCRIPT_CALL = {"type": "custom_tool_call", "call_id": "c1", "name": "exec", "input": "await tools.exec_command(x)"}


@pytest.mark.parametrize("format_name", ["auto", "codex", "codex-session"])
def test_codex_call_and_its_event_are_one_step(format_name):
    records = make_codex_session(
        make_codex_call("c1", "exec_command", cmd="cat a"),
        make_codex_item("CommandExecution", "c1", command=["bash", "-lc", "cat a"], exit_code=1),
        {"type": "function_call_output", "call_id": "c1", "output": "no such file"},
        make_token_count(100),
        make_token_count(200),
    )
    trace = parse_transcript(records, "t", format_name)
    (step,) = trace.steps
    assert step.arguments == {"cmd": "cat a"}
    assert step.failed
    assert step.working_directory == "/project"
    assert trace.tokens == 207


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Wall time: 1\nProcess exited with code 2\nOutput:\n", True),
        ('{"output":"","metadata":{"exit_code":1}}', True),
        ("Exit code: 0\nOutput:\nExit code: 1", False),
    ],
)
def test_codex_exit_code_is_read_from_output(output, expected):
    result = {"type": "function_call_output", "call_id": "c1", "output": output}
    (step,) = parse_transcript(make_codex_session(make_codex_call("c1", "shell"), result), "t").steps
    assert step.failed is expected


def test_codex_script_calls_are_checked(tmp_path):
    records = make_codex_session(
        SCRIPT_CALL,
        make_codex_item("CommandExecution", "exec-1", command=["/bin/bash", "-lc", "touch a"]),
        make_codex_item("FileChange", "exec-2", changes={"/project/b": {"type": "add"}}),
        make_codex_item("McpToolCall", "exec-3", server="github", tool="merge", arguments={}),
    )
    assert list_tool_names(records) == ["exec", "exec_command", "apply_patch", "mcp__github__merge"]
    write_records(tmp_path / "rollout-1.jsonl", records)
    assert "ARH-SEQ-002" in list_rule_ids(verify(tmp_path, policy=POLICY))


def test_codex_script_in_legacy_history_has_unrecorded_calls():
    assert parse_transcript(make_codex_session(SCRIPT_CALL, history_mode="legacy"), "t").has_unrecorded_calls


def test_codex_session_without_envelopes_is_read():
    header = {"id": "1", "timestamp": "2025-08-01T00:00:00Z", "instructions": None}
    records = [header, {"record_type": "state"}, make_codex_call("c1", "shell", command=["ls"])]
    assert list_tool_names(records) == ["shell"]


@pytest.mark.parametrize(
    "payload", [make_codex_item("NewTool", "x"), {"type": "new_event", "tool": "shell", "arguments": {}}]
)
def test_codex_event_that_may_be_a_call_is_rejected(payload):
    with pytest.raises(InvalidInputError, match="may be a tool call"):
        parse_transcript(make_codex_session(payload), "t")


def test_codex_failed_turn_fails_trace():
    records = make_codex_session({"type": "task_complete", "error": {"message": "status 400"}})
    assert parse_transcript(records, "t").failed


def make_gemini_session(*messages):
    return [{"sessionId": "parent", "projectHash": "0"}, *messages]


def make_gemini_message(message_id, *tool_calls, content=""):
    tokens = {"input": 100, "output": 7, "total": 107}
    return {"id": message_id, "type": "gemini", "content": content, "tokens": tokens, "toolCalls": list(tool_calls)}


TOUCH_CALL = {"id": "c1", "name": "run_shell_command", "args": {"command": "touch a"}}


def test_gemini_updated_message_counts_once():
    result = [{"functionResponse": {"response": {"output": "Exit Code: 1"}}}]
    records = make_gemini_session(
        make_gemini_message("m1"),
        make_gemini_message("m1", TOUCH_CALL | {"status": "scheduled"}),
        make_gemini_message("m1", TOUCH_CALL | {"status": "success", "result": result}),
        {"$patch": {"updates": [{"id": "m1", "content": [{"functionCall": TOUCH_CALL | {"id": None}}]}]}},
        {"$rewindTo": "m1"},
        make_gemini_message("m2", content="Done."),
    )
    trace = parse_transcript(records, "t")
    call, response = trace.steps
    assert call.failed
    assert response.text == "Done."
    assert trace.tokens == 214


def test_gemini_identical_calls_in_one_message_both_count():
    message = make_gemini_message("m1", TOUCH_CALL, TOUCH_CALL | {"id": "c2"})
    assert list_tool_names(make_gemini_session(message, message)) == ["run_shell_command"] * 2


def test_gemini_session_as_one_object_is_read():
    document = {"sessionId": "1", "projectHash": "0", "messages": [make_gemini_message("m1", TOUCH_CALL)]}
    assert list_tool_names(document) == ["run_shell_command"]


SPAWN_CALL = make_codex_call("c0", "spawn_agent")
SESSIONS_WITH_SUBAGENT = {
    "codex": {
        "2027/01/08/rollout-1-parent.jsonl": make_codex_session(
            SPAWN_CALL, make_codex_item("SubAgentActivity", "c0", kind="started", agent_thread_id="child")
        ),
        "2027/01/09/rollout-2-child.jsonl": make_codex_session(
            SPAWN_CALL, make_codex_call("c1", "exec_command", cmd="touch a")
        ),
    },
    "gemini": {
        "chats/session-1.jsonl": make_gemini_session(
            make_gemini_message("m1", {"id": "c0", "name": "invoke_agent", "status": "success", "agentId": "child"})
        ),
        "chats/parent/child.jsonl": make_gemini_session(make_gemini_message("m2", TOUCH_CALL)),
    },
}


@pytest.mark.parametrize("cli", SESSIONS_WITH_SUBAGENT)
def test_subagent_file_is_checked_with_its_session(cli, tmp_path):
    for name, records in SESSIONS_WITH_SUBAGENT[cli].items():
        write_records(tmp_path / name, records)
    session_name, subagent_name = SESSIONS_WITH_SUBAGENT[cli]
    report = verify(tmp_path, policy=POLICY)
    assert len(report.reports) == 1
    assert list_rule_ids(report) == ["ARH-SEQ-002"]

    (tmp_path / subagent_name).unlink()
    assert list_rule_ids(verify(tmp_path / session_name, policy=POLICY)) == ["ARH-SCH-002"]


def write_auxiliary_files(directory):
    (directory / "empty.jsonl").touch()
    write_records(directory / "summary.jsonl", [{"type": "summary", "summary": "A title"}])
    write_records(directory / "main/subagents/agent-1.meta.json", [{"agentType": "Explore"}])
    write_records(directory / "main/tool-results/1.json", [[{"type": "text", "text": "A result"}]])


def test_auxiliary_files_beside_sessions_are_counted(tmp_path):
    shutil.copytree(Path(__file__).parent / "sessions", tmp_path, dirs_exist_ok=True)
    write_auxiliary_files(tmp_path)
    report = verify(tmp_path, policy=POLICY)
    assert not report.errors
    assert len(report.reports) == 1
    assert report.warnings[-1].startswith("skipped 4 files")


def test_auxiliary_files_without_sessions_are_errors(tmp_path):
    write_auxiliary_files(tmp_path)
    assert len(verify(tmp_path, policy=POLICY).errors) == 4


def write_compressed_records(path, records):
    path.write_bytes(b"".join(zstd.compress(json.dumps(record).encode() + b"\n") for record in records))


def test_compressed_session_and_its_subagent_are_read(tmp_path):
    spawn_result = {"type": "function_call_output", "call_id": "c1", "output": '{"agent_id": "child"}'}
    parent_records = make_codex_session(make_codex_call("c1", "spawn_agent"), spawn_result)
    write_compressed_records(tmp_path / "rollout-1.jsonl.zst", parent_records)
    child_records = make_codex_session(make_codex_call("c2", "exec_command", cmd="touch a"))
    write_compressed_records(tmp_path / "rollout-2-child.jsonl.zst", child_records)
    report = verify(tmp_path, policy=POLICY)
    assert [result.trace_id for result in report.reports] == ["rollout-1"]
    assert list_rule_ids(report) == ["ARH-SEQ-002"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zstd.compress(b"{}")[:-1], "Cannot decompress"),
        (zstd.compress(b"{}") + b"trailing", "Cannot decompress"),
        (zstd.compress(b" " * 200_000), "over the limit"),
    ],
    ids=["truncated", "trailing data", "too large"],
)
def test_invalid_compressed_session_is_an_error(data, message, tmp_path, monkeypatch):
    monkeypatch.setattr(loaders, "MAX_TRANSCRIPT_BYTES", 100_000)
    (tmp_path / "rollout-1.jsonl.zst").write_bytes(data)
    (error,) = verify(tmp_path, policy=POLICY).errors
    assert message in error.message


def test_codex_item_id_that_is_reused_is_another_call():
    items = [make_codex_item("CommandExecution", "exec-1", command=[name]) for name in ("ls", "ls", "rm")]
    steps = parse_transcript(make_codex_session(*items), "t").steps
    assert [step.arguments for step in steps] == [{"command": ["ls"]}, {"command": ["rm"]}]


@pytest.mark.parametrize(
    "record",
    [
        {"id": "m1", "type": "gemini", "content": "", "calls": [{"name": "run_shell_command", "args": {}}]},
        {"$set": {"history": [make_gemini_message("m1", {"name": "run_shell_command", "args": {}})]}},
        {"$patch": {"id": "m1", "updates": {"m1": {"toolCalls": [{"name": "run_shell_command"}]}}}},
    ],
)
def test_gemini_call_under_unknown_key_is_rejected(record):
    with pytest.raises(InvalidInputError, match="unknown key"):
        parse_transcript(make_gemini_session(record), "t")


def test_gemini_subagent_that_failed_has_unrecorded_calls():
    message = make_gemini_message("m1", {"id": "c1", "name": "invoke_agent", "args": {}, "status": "error"})
    assert parse_transcript(make_gemini_session(message), "t").has_unrecorded_calls


def make_claude_call(call_id, name, arguments, **fields):
    block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    return {"type": "assistant", "sessionId": "s", "message": {"content": [block]}, **fields}


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_claude_subagent_that_did_not_finish_needs_its_records(is_interrupted):
    records = [make_claude_call("c1", "Agent", {})]
    if is_interrupted:
        block = {"type": "tool_result", "tool_use_id": "c1", "content": "[Request interrupted by user for tool use]"}
        records.append({"type": "user", "message": {"content": [block]}})
    assert parse_transcript(records, "t").has_unrecorded_calls
    records.append(make_claude_call("c2", "Read", {}, agentId="a1"))
    assert not parse_transcript(records, "t").has_unrecorded_calls


def test_claude_subagent_of_empty_session_is_checked(tmp_path):
    write_records(tmp_path / "s.jsonl", [])
    write_records(tmp_path / "s/subagents/agent-a1.jsonl", [make_claude_call("c1", "Bash", {"command": "touch a"})])
    assert list_rule_ids(verify(tmp_path, policy=POLICY)) == ["ARH-SEQ-002"]
