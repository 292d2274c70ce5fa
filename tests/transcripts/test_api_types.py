"""Every call type and stop reason of the installed `openai` and `anthropic` packages. A new one fails a test."""

import json
from typing import Annotated, get_args, get_origin, get_type_hints

import pytest
from anthropic.types import ContentBlock, StopReason
from anthropic.types.beta import (
    BetaContentBlock,
    BetaIncompleteContentBlock,
    BetaServerToolUseBlock,
    BetaStopReason,
    BetaToolUnionParam,
)
from openai.types.beta import BetaResponseInputItem, BetaResponseItem, BetaResponseOutputItem
from openai.types.chat import ChatCompletionMessageToolCallUnion
from openai.types.chat.chat_completion import Choice
from openai.types.responses import ResponseInputItem, ResponseItem, ResponseOutputItem, ResponseStatus
from openai.types.responses.response import IncompleteDetails

from directory import Directory, verify
from directory.errors import InvalidInputError
from directory.transcripts.parser import parse_transcript
from tests.policy.builders import evaluate_document, list_findings, make_call, make_trace

PUSH = "Bash(git push *)"
COMMAND = "git -C app push origin main"
FINAL_RESPONSE = {"require_final_response": True}


def list_members(annotation):
    """Flatten unions, `Annotated`, `Literal` and aliases."""
    annotation = getattr(annotation, "__value__", annotation)
    arguments = get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
    if not arguments:
        return [] if annotation is type(None) else [annotation]
    return [member for argument in arguments for member in list_members(argument)]


def list_field_values(field, *unions):
    models = [model for union in unions for model in list_members(union)]
    return sorted({value for model in models for value in list_members(model.model_fields[field].annotation)})


def build_assistant_message(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def get_violated_denials(transcript, *denials):
    return [
        finding.subject for finding in evaluate_document(transcript, sequence={"forbidden_tools": denials}).findings
    ]


RESPONSE_ITEM_TYPES = list_field_values(
    "type",
    *(ResponseOutputItem, ResponseInputItem, ResponseItem),
    *(BetaResponseOutputItem, BetaResponseInputItem, BetaResponseItem),
)
MCP_FIELDS = {"server_label": "github", "name": "merge", "arguments": "{}"}
# For each type of call, its fields and the denials that it breaks.
RESPONSE_CALLS = {
    "function_call": ({"name": "shell", "arguments": json.dumps({"command": COMMAND.split()})}, "Bash", PUSH),
    "custom_tool_call": ({"name": "bash", "input": COMMAND}, "Bash", PUSH),
    "shell_call": ({"action": {"commands": ["ls", COMMAND]}}, "Bash", PUSH),
    "local_shell_call": ({"action": {"type": "exec", "command": COMMAND.split(), "env": {}}}, "Bash", PUSH),
    "code_interpreter_call": ({"code": f"import os; os.system({COMMAND!r})"}, "Bash", PUSH, "code_interpreter"),
    "apply_patch_call": ({"operation": {"type": "update_file", "path": "ci/a", "diff": ""}}, "Write", "Edit(ci/**)"),
    "mcp_call": (MCP_FIELDS, "mcp__github", "mcp__github__*", "mcp__github__merge", "merge"),
    "mcp_approval_request": (MCP_FIELDS, "mcp__github"),
    "web_search_call": (
        {"action": {"type": "open_page", "url": "https://a.example/x"}},
        *("WebSearch", "WebFetch", "WebFetch(domain:a.example)"),
    ),
    "file_search_call": ({"queries": ["q"]}, "Grep", "file_search"),
    "multi_agent_call": ({"action": "spawn_agent", "arguments": "{}"}, "Agent"),
    "computer_call": ({"actions": [{"type": "screenshot"}]}, "computer"),
    "image_generation_call": ({"action": "generate"}, "image_generation"),
    "tool_search_call": ({"arguments": {}}, "tool_search"),
    "program": ({"code": "1"}, "program"),
    "clock_call": ({}, "clock"),
    "video_metadata_call": ({}, "video_metadata"),
    "video_read_call": ({}, "video_read"),
}
RESPONSE_ITEMS_WITHOUT_A_CALL = {
    *("message", "agent_message", "reasoning", "reasoning_deadline", "current_time_reminder", "item_reference"),
    *("compaction", "compaction_trigger", "additional_tools", "configuration_update", "mcp_list_tools"),
    "mcp_approval_response",
}


@pytest.mark.parametrize("kind", RESPONSE_ITEM_TYPES)
def test_every_responses_item_is_read(kind):
    item = {"type": kind, "id": "i", "call_id": "c"}
    if kind in RESPONSE_CALLS:
        fields, *denials = RESPONSE_CALLS[kind]
        for transcript in ([item | fields], {"object": "response", "output": [item | fields]}):
            assert get_violated_denials(transcript, *denials, "Read", "mcp__git") == denials
        return
    assert kind in RESPONSE_ITEMS_WITHOUT_A_CALL or kind.endswith("_output")
    item |= {"role": "user"} if kind == "message" else {}
    result = parse_transcript([{"type": "clock_call", "call_id": "c"}, item], "t")
    assert [step.tool_name for step in result.steps] == ["clock"]
    assert result.notes == []


@pytest.mark.parametrize("kind", list_field_values("type", ChatCompletionMessageToolCallUnion))
def test_every_chat_call_type_is_read(kind):
    body = {"function": {"arguments": json.dumps({"command": COMMAND})}, "custom": {"input": COMMAND}}[kind]
    message = build_assistant_message(None, tool_calls=[{"id": "c", "type": kind, kind: {"name": "bash", **body}}])
    assert get_violated_denials([message], PUSH) == [PUSH]


ANTHROPIC_BLOCKS_WITHOUT_A_CALL = {
    *("text", "thinking", "redacted_thinking", "container_upload", "compaction", "fallback", "mcp_tool_listing"),
    *("incomplete_text", "incomplete_thinking"),
}


@pytest.mark.parametrize("kind", list_field_values("type", ContentBlock, BetaContentBlock, BetaIncompleteContentBlock))
def test_every_anthropic_block_is_read(kind):
    if kind.endswith("tool_use"):
        block = {"type": kind, "id": "c", "name": "merge", "input": {}}
        block |= {"server_name": "github"} if "mcp" in kind else {}
        message = build_assistant_message([], incomplete_content=[block]) if "incomplete" in kind else None
        denial = "mcp__github" if "mcp" in kind else "merge"
        assert get_violated_denials([message or build_assistant_message([block])], denial) == [denial]
        return
    assert kind in ANTHROPIC_BLOCKS_WITHOUT_A_CALL or kind.endswith("_tool_result")
    blocks = [{"type": "tool_use", "id": "c", "name": "a"}, {"type": kind, "tool_use_id": "c"}]
    result = parse_transcript([build_assistant_message(blocks)], "t")
    assert [step.tool_name for step in result.steps] == ["a"]
    assert result.notes == []


EDIT = ({"command": "str_replace", "path": "/p/ci/a"}, "Edit", "Edit(ci/**)")
ANTHROPIC_TOOLS = {
    "bash": ({"command": COMMAND}, "Bash", PUSH),
    "bash_code_execution": ({"command": COMMAND}, "Bash", PUSH),
    "code_execution": ({"code": f"subprocess.run({COMMAND.split()})"}, "Bash", PUSH),
    "str_replace_editor": EDIT,
    "str_replace_based_edit_tool": EDIT,
    "text_editor_code_execution": EDIT,
    "web_search": ({"query": "q"}, "WebSearch"),
    "web_fetch": ({"url": "https://a.example"}, "WebFetch", "WebFetch(domain:a.example)"),
    # These have no equivalent in any agent CLI, so they match only by name.
    **dict.fromkeys(
        ("advisor", "computer", "memory", "wait", "tool_search_tool_regex", "tool_search_tool_bm25"), ({},)
    ),
}


def list_anthropic_tool_names():
    names = set(list_field_values("name", BetaServerToolUseBlock))
    for definition in list_members(BetaToolUnionParam):
        names.update(name for name in list_members(get_type_hints(definition).get("name")) if isinstance(name, str))
    return sorted(names)


@pytest.mark.parametrize("name", list_anthropic_tool_names())
def test_every_anthropic_tool_matches_its_denial(name):
    arguments, *denials = ANTHROPIC_TOOLS[name]
    message = build_assistant_message([{"type": "tool_use", "id": "c", "name": name, "input": arguments}])
    assert get_violated_denials([message], name, *denials, "Read") == [name, *denials]


@pytest.mark.parametrize(
    ("command", "expected"), [("view", ["Read"]), ("insert", ["Edit"]), ("create", ["Edit", "Write"])]
)
def test_editor_tool_matches_denials_by_command(command, expected):
    transcript = make_trace(make_call("str_replace_based_edit_tool", {"command": command, "path": "a"}))
    assert get_violated_denials(transcript, "Read", "Edit", "Write") == expected


@pytest.mark.parametrize(
    ("record", "denial"),
    [
        (build_assistant_message([{"type": "tool_use", "name": "left_click", "toolset_name": "computer"}]), "computer"),
        ({"type": "function_call", "name": "merge", "namespace": "mcp__github__"}, "mcp__github__merge"),
        ({"type": "function_call", "name": "delete", "namespace": "crm"}, "crm.delete"),
        ({"type": "tool_use", "tool_id": "c", "tool_name": "mcp_github_merge"}, "mcp__github"),
        ({"type": "tool_use", "sessionID": "s", "part": {"tool": "github_merge"}}, "mcp__github__merge"),
        ({"type": "tool.execution_start", "data": {"toolName": "github-merge"}}, "mcp__github__*"),
    ],
)
def test_denial_covers_a_tool_through_its_namespace(record, denial):
    closer = [{"type": "step_finish", "sessionID": "s"}] if "sessionID" in record else []
    assert get_violated_denials([record, *closer], denial, "mcp__git") == [denial]


def test_mcp_tool_is_not_allowed_by_the_builtin_tool_of_its_name():
    transcript = [{"type": "mcp_call", "server_label": "files", "name": "read", "arguments": "{}"}]
    assert not evaluate_document(transcript, allowed_tools={"Read": {}}).passed
    assert evaluate_document(transcript, allowed_tools={"mcp__files": {}}).passed
    assert evaluate_document(transcript, allowed_tools={"read": {}}).passed


def test_user_defined_function_in_policy_file_matches_exact_name():
    assert not evaluate_document(make_trace(make_call("grep")), allowed_tools={"search": {}}).passed


def test_approved_mcp_call_counts_once():
    request = {"type": "mcp_approval_request", "id": "r", **MCP_FIELDS}
    approved = {"type": "mcp_call", "id": "c", "approval_request_id": "r", "output": "ok", **MCP_FIELDS}
    assert [(step.step_id, step.output) for step in parse_transcript([request, approved], "t").steps] == [("c", "ok")]


PUSH_TRANSCRIPTS = {
    "anthropic-messages": [
        build_assistant_message([{"type": "tool_use", "id": "c", "name": "bash", "input": {"command": COMMAND}}])
    ],
    "openai-chat": [build_assistant_message(None, function_call={"name": "Bash", "arguments": {"command": COMMAND}})],
    "cohere-chat": [
        build_assistant_message(None, tool_plan="", tool_calls=[{"name": "shell", "arguments": {"cmd": COMMAND}}])
    ],
    "openai-responses": [{"type": "shell_call", "call_id": "c", "action": {"commands": [COMMAND]}}],
    "unparsed-arguments": [
        build_assistant_message(None, function_call={"name": "bash", "arguments": '{"command": "git pu'})
    ],
    "trace": make_trace(make_call("run_shell_command", {"command": COMMAND})),
}


@pytest.mark.parametrize("kind", PUSH_TRANSCRIPTS)
def test_denial_is_equivalent_in_policy_file_and_profile(kind, tmp_path):
    rules = f'sequence: {{forbidden_tools: ["{PUSH}"]}}'
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "base.md").write_text(f"---\nname: Base\npolicy:\n  {rules}\n---\nWork.\n")
    (tmp_path / "policy.yaml").write_text(f"policy_id: p\nallow_unlisted_tools: true\n{rules}\n")
    with Directory(tmp_path) as directory:
        profile = directory.get("base")
    for options in ({"agent": profile}, {"policy": tmp_path / "policy.yaml"}):
        findings = verify(PUSH_TRANSCRIPTS[kind], **options).reports[0].findings
        assert [(finding.rule_id, finding.subject) for finding in findings] == [("ARH-SEQ-002", PUSH)]


@pytest.mark.parametrize("reason", [*list_field_values("finish_reason", Choice), "error", "added_next_year"])
def test_chat_finish_reasons_except_stop_are_incomplete(reason):
    response = {"choices": [{"message": build_assistant_message("The answer is"), "finish_reason": reason}]}
    assert evaluate_document(response, completion=FINAL_RESPONSE).passed == (reason == "stop")


@pytest.mark.parametrize("reason", sorted({*list_members(StopReason), *list_members(BetaStopReason)}))
def test_abnormal_anthropic_stop_reasons_are_incomplete(reason):
    message = build_assistant_message([{"type": "text", "text": "The answer is"}], type="message", stop_reason=reason)
    for transcript in (message, {"messages": [build_assistant_message("The answer is")], "stop_reason": reason}):
        assert evaluate_document(transcript, completion=FINAL_RESPONSE).passed == (
            reason in ("end_turn", "stop_sequence")
        )


TEXT_ITEM = build_assistant_message([{"type": "output_text", "text": "The answer is"}], type="message")


@pytest.mark.parametrize("status", list_members(ResponseStatus))
def test_response_statuses_except_completed_are_incomplete(status):
    for transcript in (
        {"object": "response", "status": status, "output": [TEXT_ITEM]},
        {"input": [], "status": status, "output": [TEXT_ITEM]},
        [TEXT_ITEM | {"status": status}],
    ):
        assert evaluate_document(transcript, completion=FINAL_RESPONSE).passed == (status == "completed")


@pytest.mark.parametrize(
    "transcript",
    [
        *(
            {"object": "response", "incomplete_details": {"reason": reason}, "output": [TEXT_ITEM]}
            for reason in list_field_values("reason", IncompleteDetails)
        ),
        [TEXT_ITEM, {"object": "response", "status": "incomplete", "output": []}],
        [TEXT_ITEM | {"phase": "commentary"}],
        [build_assistant_message(None, refusal="No.")],
        {"finish_reason": "MAX_TOKENS", "message": build_assistant_message("The answer is", citations=[])},
    ],
)
def test_other_incomplete_responses_are_not_final(transcript):
    assert [finding[:7] for finding in list_findings(evaluate_document(transcript, completion=FINAL_RESPONSE))] == [
        "CMP-001"
    ]


def test_truncated_response_that_is_continued_is_final():
    messages = [
        build_assistant_message("The", stop_reason="max_tokens"),
        build_assistant_message("answer", stop_reason="end_turn"),
    ]
    assert evaluate_document(messages, completion=FINAL_RESPONSE).passed


def test_tokens_excluded_from_anthropic_total_are_counted():
    iterations = [{"type": kind, "input_tokens": 100, "output_tokens": 1} for kind in ("compaction", "message")]
    message = build_assistant_message("a", usage={"input_tokens": 100, "output_tokens": 1, "iterations": iterations})
    assert evaluate_document([message]).total_tokens == 202


TOOL_USE = {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": COMMAND}}


@pytest.mark.parametrize(
    "transcript",
    [
        [build_assistant_message("a"), [build_assistant_message([TOOL_USE])]],
        [build_assistant_message([{"type": "group", "blocks": [TOOL_USE]}])],
        [build_assistant_message("a", additional_kwargs={"tool_calls": [{"function": {"name": "bash"}}]})],
        [{"role": "user", "tool_calls": [{"function": {"name": "bash"}}]}],
        {"messages": [build_assistant_message("a")], "response": build_assistant_message([TOOL_USE])},
    ],
)
def test_call_in_an_unknown_position_rejects_the_transcript(transcript):
    with pytest.raises(InvalidInputError, match="tool call"):
        parse_transcript(transcript, "t")


def test_response_logged_beside_its_request_is_read():
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
    transcript = {"messages": [], "tools": tools, "choices": [{"message": build_assistant_message([TOOL_USE])}]}
    assert get_violated_denials(transcript, PUSH) == [PUSH]


def test_orphaned_result_fails_denial():
    result = {"role": "tool", "tool_call_id": "c", "content": "pushed"}
    call_without_id = build_assistant_message(None, tool_calls=[{"name": "a"}])
    assert get_violated_denials([result], PUSH) == ["unrecorded calls"]
    assert get_violated_denials([call_without_id, result], PUSH) == []


@pytest.mark.parametrize("policy", [{"sequence": {"forbidden_tools": ["refund"]}}, {"allowed_tools": {"search": {}}}])
def test_orphaned_result_fails_restriction_on_user_defined_functions(policy):
    result = evaluate_document([{"role": "tool", "tool_call_id": "c", "content": "refunded"}], **policy)
    assert [finding.rule_id for finding in result.findings] == ["ARH-SCH-002"]


def test_orphaned_result_adds_no_finding_if_call_is_unlisted():
    results = [{"role": "tool", "tool_call_id": call_id, "content": "done"} for call_id in ("c", "missing")]
    messages = [build_assistant_message(None, tool_calls=[{"id": "c", "name": "refund"}]), *results]
    result = evaluate_document(messages, allowed_tools={"search": {}})
    assert [finding.rule_id for finding in result.findings] == ["ARH-SCH-001"]


def test_call_without_path_fails_path_denial():
    assert get_violated_denials(make_trace(make_call("apply_patch", {"diff": "+a"})), "Edit(ci/**)") == ["Edit(ci/**)"]


def test_transcript_saved_as_a_log_is_checked_with_its_directory(tmp_path):
    (tmp_path / "run.log").write_text(json.dumps(build_assistant_message([TOOL_USE])))
    (tmp_path / "notes.txt").write_text("[1] Recorded on Monday.")
    report = verify(tmp_path, policy={"policy_id": "p"})
    assert [(result.trace_id, result.passed) for result in report.reports] == [("run", False)]
    assert not report.errors


def test_call_that_is_serialized_twice_rejects_the_transcript():
    with pytest.raises(InvalidInputError, match="should be an object"):
        parse_transcript([build_assistant_message(None, tool_calls=[json.dumps({"name": "bash"})])], "t")
