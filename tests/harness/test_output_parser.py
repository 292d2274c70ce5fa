"""Runs of programs that print a transcript."""

import json
from pathlib import Path

import pytest

from tests.helpers import wait_until

CLAUDE_INIT = {"type": "system", "subtype": "init"}


def make_print_code(*records):
    """Return Python code that prints each of `records` as a line of JSON."""
    return "".join(f"print({json.dumps(record)!r}, flush=True)\n" for record in records)


def make_claude_call(name, **arguments):
    block = {"type": "tool_use", "id": "call", "name": name, "input": arguments}
    return {"type": "assistant", "message": {"content": [block]}}


def make_claude_text(text):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}


def make_claude_result(text, **fields):
    usage = {"input_tokens": 10, "output_tokens": 2}
    return {"type": "result", "subtype": "success", "result": text, "total_cost_usd": 0.25, "usage": usage, **fields}


def test_transcript_provides_result_usage_trace_and_progress(harness_env):
    code = "print('banner')\n" + make_print_code(make_claude_call("Read", path="a.py"), make_claude_result("ok"))
    harness_env.define_program("cli", code, transcript="claude")
    run = harness_env.run_task("cli")
    assert run.result == "ok"
    assert dict(run.usage) == {"input_tokens": 10, "output_tokens": 2, "cost_usd": 0.25}
    assert json.loads(Path(run.folder, "trace.json").read_text())["steps"][0]["tool_name"] == "Read"
    progress = harness_env.directory.follow_run(run.id)
    assert [event.text for event in progress.events] == ["running", "Read a.py", "ok", "completed"]
    assert progress.done
    assert harness_env.directory.follow_run(run.id, cursor=progress.cursor).events == []


def test_auth_error_in_transcript_fails_run_with_exit_code_0(harness_env):
    code = make_print_code(CLAUDE_INIT, make_claude_result("Denied", is_error=True, api_error_status=401))
    harness_env.define_program("cli", code, transcript="claude")
    run = harness_env.run_task("cli")
    assert run.result is None
    assert run.error.message == "Denied"
    assert run.error.hint == "auth_required"


def test_truncated_transcript_fails_run_with_exit_code_0(harness_env):
    code = make_print_code(CLAUDE_INIT, make_claude_text("Let me look."))
    harness_env.define_program("cli", code, transcript="claude")
    run = harness_env.run_task("cli")
    assert run.state == "failed"
    assert run.result is None
    assert "transcript is truncated" in run.error.message


@pytest.mark.parametrize(
    ("step_cost", "pricing", "expected"),
    [
        (0.6, {"priced_models": ["m"]}, "it has cost $1.2"),
        (0, {"prices": {"m": {"input": 600, "output": 0}}}, "it has cost $1.2"),
        (0, {"priced_models": ["m"]}, "no cost is reported"),
    ],
)
def test_cost_cap_stops_run_between_steps(harness_env, step_cost, pricing, expected):
    step = {"type": "step_finish", "sessionID": "s", "part": {"cost": step_cost, "tokens": {"input": 1000}}}
    code = make_print_code(step, step) + "time.sleep(60)"
    harness_env.define_program("cli", code, transcript="opencode", usage_per_step=True, model="m", **pricing)
    run = harness_env.run_task("cli", max_cost_usd=1)
    assert run.state == "failed"
    assert run.error.hint == "cost_cap"
    assert expected in run.error.message


@pytest.mark.parametrize(
    ("expression", "limit"), [("'x' * 65536", "32 MiB in one line"), ("'\\n' * 65536", "100,000 lines")]
)
def test_unbounded_transcript_is_stopped_at_limit(harness_env, expression, limit):
    harness_env.define_program("unbounded", f"while True: sys.stdout.write({expression})", transcript="claude")
    assert limit in harness_env.run_task("unbounded").error.message


@pytest.mark.parametrize("prefix", ["\ufeff", "\x1b[0m", "Loading... "])
def test_tool_call_after_line_prefix_is_evaluated(harness_env, prefix):
    harness_env.write_profile("strict", policy={"sequence": {"forbidden_tools": ["Bash"]}})
    code = f"sys.stdout.buffer.write({prefix.encode()!r})\n"
    code += make_print_code(make_claude_call("Bash"), make_claude_text("ok"), make_claude_result("ok"))
    harness_env.define_program("cli", code, transcript="claude")
    run = harness_env.run_task("cli", agent="strict")
    assert run.verdict == "failed"
    assert [finding.rule for finding in run.findings] == ["ARH-SEQ-002"]


def test_run_canceled_mid_line_has_trace_without_final_response(harness_env):
    harness_env.write_profile("strict", policy={"completion": {"require_final_response": True}})
    code = make_print_code(make_claude_text("Let me look."))
    code += "os.write(1, b'{\"type'); open('printed', 'w'); time.sleep(60)"
    harness_env.define_program("cli", code, transcript="claude")
    run = harness_env.submit_run("cli", agent="strict")
    wait_until((harness_env.root / "printed").exists)
    run = harness_env.directory.cancel_run(run.id)
    assert run.verdict == "failed"
    assert [finding.rule for finding in run.findings] == ["ARH-CMP-001"]


def test_opencode_error_includes_cause_from_log(harness_env):
    error = {"name": "UnknownError", "data": {"message": "Unexpected server error. Check server logs for details."}}
    log_line = f'level=ERROR error="Model not found: a/b." cause="{"at a frame " * 400}"'
    code = make_print_code({"type": "error", "sessionID": "s", "error": error}) + f"sys.exit({log_line!r})"
    harness_env.define_program("cli", code, transcript="opencode")
    assert harness_env.run_task("cli").error.message == "Model not found: a/b."
