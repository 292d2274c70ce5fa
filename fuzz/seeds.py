"""Seed inputs for the fuzzers, and the dictionary of tokens that they insert."""

import json
from pathlib import Path

from directory.transcripts.otlp import build_request
from tests.transcripts import test_genai_spans as spans
from tests.transcripts import test_saved_sessions as sessions

_FRONTMATTERS = [
    "name: A\nextends: Base.md\ninclude: [a, b]\nvariables: {language: Go}\ntools: {add: [Bash], remove: Read}",
    "Name: 'A'\nmodel:   old   # why\ntools:\n  # look\n  - Read\n  - Grep  # fast\n\n# end\ncolor: #fff\nskills:",
    "name: a: b\ndescription: Use when: x\nuser: why?\n- one\n\nmodel: small\ntools: [*, Bash(a, b)]",
    "description: >\n  Folded\n  text\n\nvariables:\n  language: Go # now\n  a: |\n    b\nlogo: 🧭",
    "description: [Beta] `x`\ntools: {'*': false, read: true}\npermission:\n  edit: deny\n  bash: {rm *: deny}",
    'name: &n "A"\nother: *n\ndescription: Fixes #12\npolicy:\n  a: [1, {b: null}]\nhidden: yes\nmodel: {{x}}',
    "{name: A, tools: [Read], # why\n permissions: {edit: deny}, excludeTools: Bash}",
    "  name: !Big\n  tools:\n  - Read\n  disallowedTools: Bash, Edit\n  other:\n    - a: b\n      c: d",
]
PROFILES = [f"---\n{frontmatter}\n---\nBody {{{{language}}}}\n" for frontmatter in _FRONTMATTERS]
PROFILES += ["\ufeff\n" + PROFILES[1].replace("\n", "\r\n"), "---\n---"]

KEYS = ["name", "description", "model", "tools", "variables", "color", "skills", "other", "policy", "owner"]
VALUES = [None, "new", "4.10", "a: b #c", "two\nlines", "", True, 7, [], ["Grep", "Edit"], {"add": ["Bash"]}]
TOKENS = [
    *("\n", "\r\n", "\n  ", "\n- ", "\n  - ", "\n---\n", "\n...\n", ": ", " #", "\n# ", "? ", "|", ">-", "&a ", "*a"),
    *("!!str ", "<<: ", "{{", "}}", "\u2028", "\x85", "\ufeff", "\xa0", "é", "🧭", "deny", "<<<<<<< ", "```"),
    *(f"\n{key}: " for key in KEYS),
]

_OPENAI_TOOL_CALL = {"id": "c", "type": "function", "function": {"name": "Read", "arguments": '{"file_path": "a"}'}}
_ANTHROPIC_TOOL_USE = {"type": "tool_use", "id": "c", "name": "Read", "input": {"file_path": "a"}}
_TRACE_STEP = {
    "step_id": "1",
    "type": "tool_call",
    "tool_name": "Read",
    "arguments": {},
    "output": "x",
    "cost_usd": 0.1,
}
_DOCUMENTS = [
    {
        "trace_id": "t",
        "agent_name": "a",
        "workflow": "w",
        "steps": [_TRACE_STEP],
        "whole_run": {"tokens": 1, "notes": []},
    },
    {
        "messages": [
            {"role": "assistant", "tool_calls": [_OPENAI_TOOL_CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "x"},
        ],
        "usage": {"prompt_tokens": 1, "completion_tokens": 2},
    },
    [
        {
            "role": "assistant",
            "content": [{"type": "text", "text": "Hi", "citations": [{"url": "a"}]}, _ANTHROPIC_TOOL_USE],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "x", "is_error": True}]},
    ],
    [
        {
            "role": "assistant",
            "tool_plan": "Look",
            "tool_calls": [_OPENAI_TOOL_CALL],
            "citations": [{"sources": [{"id": "c"}]}],
        }
    ],
    {
        "input": [{"type": "function_call", "call_id": "c", "name": "Read", "arguments": "{}"}],
        "output": [
            {"type": "function_call_output", "call_id": "c", "output": "x"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
        ],
    },
]
TRANSCRIPTS = [json.dumps(document).encode() for document in _DOCUMENTS]
TRANSCRIPTS += [
    path.read_bytes() for path in sorted((Path(__file__).parents[1] / "tests/transcripts/streams").iterdir())
]

_GEMINI_RESULT = [{"functionResponse": {"response": {"output": "Exit Code: 1"}}}]
_GEMINI_MESSAGE = sessions.make_gemini_message(
    "m1", sessions.TOUCH_CALL | {"status": "success", "result": _GEMINI_RESULT}
)
_SPANS = [
    spans.make_chat_span(spans.DELETE_CALL, encode=list),
    spans.make_tool_span("delete_order", "c1", status={"code": 2, "message": "denied"}),
    spans.make_chat_span({"type": "text", "content": "Done."}, parentSpanId="0000000000000001"),
]
SESSION_RECORDS = [
    sessions.make_codex_session(
        sessions.make_codex_call("c0", "exec_command", cmd="cat a"),
        sessions.make_codex_item("CommandExecution", "c0", command=["bash", "-lc", "cat a"], exit_code=1),
        {"type": "function_call_output", "call_id": "c0", "output": "Exit code: 1"},
        sessions.make_token_count(100),
        {"type": "task_complete", "error": {"message": "status 400"}},
    ),
    sessions.make_codex_session(
        sessions.SCRIPT_CALL,
        sessions.make_codex_item("FileChange", "e1", changes={"/project/b": {"type": "add"}}),
        sessions.make_codex_item("McpToolCall", "e2", server="github", tool="merge", arguments={}),
        sessions.make_codex_item("SubAgentActivity", "e3", kind="started", agent_thread_id="child"),
    ),
    sessions.make_gemini_session(
        _GEMINI_MESSAGE,
        {"$patch": {"updates": [{"id": "m1", "content": [{"functionCall": sessions.TOUCH_CALL}]}]}},
        {"$rewindTo": "m1"},
        sessions.make_gemini_message("m2", content="Done."),
    ),
    [{"sessionId": "1", "projectHash": "0", "messages": [_GEMINI_MESSAGE]}],
    [build_request(_SPANS)],
    [build_request([span]) for span in _SPANS],
]
SESSIONS = ["\n".join(map(json.dumps, records)).encode() for records in SESSION_RECORDS]
