"""Sub-agents, resumed sessions and early ends. The files in streams/ and sessions/ are the real CLIs', shortened."""

import json
import shutil
from pathlib import Path

import pytest

from directory import verify
from directory.errors import InvalidInputError
from directory.transcripts.parser import parse_transcript
from tests.policy.builders import evaluate_document, list_findings
from tests.transcripts.test_cli_streams import read_stream_events

SESSIONS = Path(__file__).parent / "sessions"
NO_TOUCH = {"forbidden_tools": ["Bash(touch *)"]}
POLICY = {"policy_id": "p", "allow_unlisted_tools": True, "sequence": NO_TOUCH}
TOOL_USE = {"type": "tool_use", "id": "toolu_9", "name": "Bash", "input": {"command": "touch a"}}


def list_rule_ids(result):
    return [finding.rule_id for finding in result.findings]


def read_session():
    return [json.loads(line) for line in (SESSIONS / "main.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("cli", ["claude", "copilot"])
def test_recorded_subagent_call_violates_denial(cli):
    assert list_rule_ids(evaluate_document(read_stream_events(f"{cli}-subagent"), sequence=NO_TOUCH)) == ["ARH-SEQ-002"]


@pytest.mark.parametrize("cli", ["codex", "gemini", "opencode"])
def test_unrecorded_subagent_calls_fail_denial(cli):
    records = read_stream_events(f"{cli}-subagent")
    stored = json.loads(json.dumps(parse_transcript(records, "t").to_document()))
    assert list_findings(evaluate_document(records, sequence=NO_TOUCH)) == ["SCH-002"]
    assert list_findings(evaluate_document(stored, sequence=NO_TOUCH)) == ["SCH-002"]
    assert evaluate_document(records, completion={"require_final_response": True}).passed


@pytest.mark.parametrize(("cli", "expected"), [("codex", False), ("opencode", False), ("gemini", True)])
def test_budget_passes_only_if_the_totals_include_subagents(cli, expected):
    assert (
        evaluate_document(read_stream_events(f"{cli}-subagent"), budgets={"max_total_tokens": 1000}).passed == expected
    )


def test_claude_subagent_tokens_are_counted():
    result = evaluate_document(read_stream_events("claude-subagent"), budgets={"max_total_tokens": 250})
    assert list_findings(result) == ["BUD-004"]
    assert result.total_tokens == 428


def test_claude_totals_are_cumulative_within_a_session_and_add_up_across_sessions():
    assert (
        parse_transcript(read_stream_events("claude-subagent") + read_stream_events("claude-resumed"), "t").tokens
        == 535
    )
    assert (
        parse_transcript(read_stream_events("claude-subagent") + read_stream_events("claude-read"), "t").tokens
        == 428 + 214
    )


@pytest.mark.parametrize("path", [SESSIONS / "main.jsonl", SESSIONS])
def test_session_file_is_read_with_its_subagents(path):
    (result,) = verify(path, policy=POLICY | {"completion": {"require_final_response": True}}).reports
    assert list_rule_ids(result) == ["ARH-SEQ-002"]
    assert result.total_tokens == 535
    assert result.notes == []


def test_session_file_without_its_subagents_does_not_pass_a_denial(tmp_path):
    shutil.copy(SESSIONS / "main.jsonl", tmp_path)
    assert list_findings(verify(tmp_path, policy=POLICY).reports[0]) == ["SCH-002"]


@pytest.mark.parametrize(
    "record",
    [
        {"type": "added-next-year", "message": {"role": "assistant", "content": [TOOL_USE]}},
        {"type": "progress", "data": {"message": {"message": {"content": [TOOL_USE]}}}},
        {"type": "system", "subtype": "added", "request": {"tool_name": "Bash", "tool_input": TOOL_USE["input"]}},
    ],
)
def test_call_in_a_claude_record_of_unknown_type_counts(record):
    records = read_stream_events("claude-read")
    records.insert(1, record)
    assert list_rule_ids(evaluate_document(records, sequence=NO_TOUCH)) == ["ARH-SEQ-002"]


def test_call_in_a_copilot_event_of_unknown_type_counts():
    records = read_stream_events("copilot-read")
    records.insert(1, {"type": "tool.added", "data": {"toolName": "bash", "arguments": TOOL_USE["input"]}})
    assert list_rule_ids(evaluate_document(records, sequence=NO_TOUCH)) == ["ARH-SEQ-002"]


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode", "copilot"])
def test_unreadable_call_in_a_record_of_unknown_type_rejects_the_file(cli):
    records = read_stream_events(f"{cli}-read")
    records.insert(1, {"type": "added-next-year", "data": {"steps": [{"type": "tool_use"}]}})
    with pytest.raises(InvalidInputError, match="may be a tool call"):
        parse_transcript(records, "t")


def test_resumed_session_counts_each_call_once():
    records = read_session()
    repeated = [record | {"uuid": f"new-{index}"} for index, record in enumerate(records)]
    original = parse_transcript(records, "t")
    resumed = parse_transcript(records + repeated, "t")
    assert [step.step_id for step in resumed.steps] == [step.step_id for step in original.steps]
    assert resumed.tokens == original.tokens
    assert resumed.stray_output == original.stray_output


def test_different_call_with_duplicate_id_is_counted():
    other = TOOL_USE | {"input": {"command": "ls"}}
    records = [{"type": "assistant", "message": {"content": [block]}} for block in (other, TOOL_USE)]
    assert "ARH-SEQ-002" in list_rule_ids(evaluate_document(records, sequence=NO_TOUCH))


@pytest.mark.parametrize(
    "name", ["claude-max-turns", "claude-truncated", "codex-truncated", "gemini-max-turns", "opencode-truncated"]
)
def test_cli_run_that_ends_early_has_no_final_response(name):
    assert list_rule_ids(evaluate_document(read_stream_events(name), completion={"require_final_response": True})) == [
        "ARH-CMP-001"
    ]


@pytest.mark.parametrize("fields", [{"stop_reason": "max_tokens"}, {"terminal_reason": "aborted_streaming"}])
def test_claude_result_with_early_stop_reason_is_not_final(fields):
    *records, result = read_stream_events("claude-read")
    assert not evaluate_document([*records, result | fields], completion={"require_final_response": True}).passed
