"""Runs and their verdicts through the command line, a terminal and HTTP."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from directory.errors import RunRejectedError
from tests.helpers import TOKEN, start_server, start_server_process, wait_until, write_file


def run_in_terminal(harness_env, *arguments, input=b""):
    """Run the CLI on a pseudo-terminal that receives `input`, and return its exit code and output."""
    master_descriptor, slave_descriptor = os.openpty()
    with open(master_descriptor, "r+b", buffering=0) as terminal:
        process = harness_env.start_cli(
            *arguments, stdin=None, stdout=None, stderr=None, preexec_fn=lambda: os.login_tty(slave_descriptor)
        )
        os.close(slave_descriptor)
        terminal.write(input)
        output = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            while chunk := terminal.read(4096):
                output += chunk
    return process.wait(), output.decode()


def define_tool_calling_program(harness_env, tool_name):
    events = [
        {"type": "init", "model": "m"},
        {"type": "tool_use", "tool_name": tool_name, "tool_id": "1", "parameters": {"command": "ls \x1b[2J"}},
        {"type": "message", "role": "assistant", "content": "Done"},
        {"type": "result", "status": "success"},
    ]
    code = "\n".join(f"print({json.dumps(event)!r})" for event in events)
    harness_env.define_program("cli", code, "{tools:json}", transcript="gemini")


@pytest.fixture
def policy_profiles(harness_env):
    harness_env.write_profile("company", policy={"sequence": {"forbidden_tools": ["Bash"]}})
    harness_env.write_profile("team", extends="company")
    harness_env.write_profile("member", extends="team", tools=["Read", "Bash"])


def test_result_goes_to_stdout_and_notices_to_stderr(harness_env, cli):
    harness_env.define_program("cat", "print(sys.stdin.read())", notice="is slow")
    result = cli("run", "helper", "-", "--harness", "cat", input="\ufeffpiped é")
    assert result.exit_code == 0
    assert result.stdout == "piped é\n"
    assert result.stderr == "notice: cat: is slow\n"
    assert re.search(r"helper +cat +completed +piped é", cli("runs").stdout)
    assert cli("runs", "show", "last").stdout.endswith("\npiped é\n")
    assert re.search(r"cat +user +idle +0/3", cli("harnesses").stdout)


def test_json_is_printed_for_failed_run(harness_env, cli):
    result = cli("run", "helper", "x", "--harness", "claude", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["error"]["code"] == "not_installed"


def test_json_is_printed_for_rejected_run(harness_env, cli):
    harness_env.write_profile("orphan", extends="missing")
    result = cli("run", "orphan", "x", "--harness", "claude", "--json")
    error = json.loads(result.stdout)["error"]
    assert result.exit_code == 2
    assert error["code"] == "invalid_request"
    assert error["message"].startswith("D415")


def test_dry_run_prints_command_and_system_prompt(harness_env, cli):
    definitions = "harnesses: {custom: {argv: [my cli, '{prompt}'], interactive: [tui]}}"
    overlay_file = write_file(harness_env.root / "custom.yaml", definitions)
    command = ("run", "helper", "--harness", "custom", "--harnesses", overlay_file, "--dry-run")
    assert cli(*command).stdout == "'my cli' 'You help.'\n\nYou help.\n"
    assert cli(*command, "--interactive").stdout.startswith("tui\n")
    assert not (harness_env.state_directory / "runs").exists()


@pytest.mark.parametrize(("bare_key", "options"), [("interactive", ["--interactive"]), ("argv", [])])
def test_placeholders_only_in_unused_command_are_reported_missing(harness_env, cli, bare_key, options):
    full_command = ["cli", "{prompt_file}", "{model}", "{effort}", "{tools}"]
    harness_env.define_harness("custom", **{"argv": full_command, "interactive": full_command, bare_key: ["cli"]})
    harness_env.write_profile("agent", model="big", reasoning_effort="low")
    plan = json.loads(cli("run", "agent", "--harness", "custom", "--dry-run", "--json", *options).stdout)
    assert plan["argv"] == ["cli"]
    assert plan["model"] is None
    assert plan["reasoning_effort"] is None
    expected_notices = ["big is omitted", "low is omitted", "does not receive the system prompt"]
    for expected, notice in zip(expected_notices, plan["notices"], strict=True):
        assert expected in notice


def test_interactive_run_is_terminal_foreground_group(harness_env):
    code = "import os, sys; print('got', input(), sys.argv[1], os.tcgetpgrp(0) == os.getpid())"
    interactive_command = [sys.executable, "-c", code]
    harness_env.define_harness("tui", argv=[sys.executable], interactive=interactive_command, args={"task": ["{task}"]})
    arguments = ("run", "helper", "start", "--harness", "tui", "--interactive")
    exit_code, output = run_in_terminal(harness_env, *arguments, input=b"typed\n")
    assert "got typed start True" in output
    assert exit_code == 0, output
    assert harness_env.directory.get_run("last").state == "completed"


def test_terminal_shows_escaped_progress(harness_env):
    define_tool_calling_program(harness_env, "run_shell_command")
    exit_code, output = run_in_terminal(harness_env, "run", "helper", "x", "--harness", "cli")
    assert exit_code == 0
    assert "→ run_shell_command ls \\x1b[2J" in output
    assert output.count("Done") == 1


@pytest.mark.parametrize(
    ("tool_name", "verdict", "exit_code"), [("read_file", "passed", 0), ("run_shell_command", "failed", 1)]
)
def test_verdict_applies_inherited_policy(harness_env, cli, policy_profiles, tool_name, verdict, exit_code):
    define_tool_calling_program(harness_env, tool_name)
    result = cli("run", "member", "x", "--harness", "cli", "--json")
    run = json.loads(result.stdout)
    assert run["state"] == "completed"
    assert run["result"] == "Done"
    assert run["verdict"] == verdict
    assert result.exit_code == exit_code
    assert ("(set by company)" in result.stderr) == (verdict == "failed")


def test_policy_is_unverified_without_transcript(harness_env, cli, policy_profiles):
    harness_env.define_program("plain", "print('Done')", offers_tools=False)
    result = cli("run", "member", "x", "--harness", "plain")
    assert result.exit_code == 1
    assert result.stdout == "Done\n"
    assert "verdict: unverified" in result.stderr


def test_forbidden_tool_is_not_offered(harness_env, policy_profiles):
    assert harness_env.directory.plan_run("member", harness="gemini").tools == ["read_file"]


@pytest.mark.parametrize(
    "policy", [{"budgets": {"max_total_tokens": "many"}}, {"sequence": {"required_tools": ["Bash"]}}]
)
def test_invalid_or_impossible_policy_is_rejected(harness_env, policy_profiles, policy):
    harness_env.write_profile("invalid", extends="company", policy=policy)
    with pytest.raises(RunRejectedError):
        harness_env.submit_run("echo", agent="invalid")


def test_http_runs_require_allow_runs(harness_env, server):
    assert server.http.post("/v1/runs", json={"agent": "helper", "task": "x", "harness": "echo"}).status_code == 403
    assert server.http.get("/v1/runs").status_code == 403
    assert not (harness_env.state_directory / "runs").exists()


def test_server_submits_follows_and_cancels_runs_for_write_token(harness_env):
    harness_env.define_blocking_program("blocking")
    with start_server_process("--allow-runs", env={"DIRECTORY_READ_TOKEN": "reader"}) as server:
        http = server.http
        request = {"agent": "helper", "task": "one", "harness": "blocking"}
        assert http.post("/v1/runs", json=request, headers={"Authorization": ""}).status_code == 401
        assert http.post("/v1/runs", json=request, headers={"Authorization": "Bearer reader"}).status_code == 403
        assert http.post("/v1/runs", json=request | {"interactive": True}).status_code == 422

        run_id = http.post("/v1/runs", json=request).json()["id"]
        events = http.get(f"/v1/runs/{run_id}/events?wait=30").json()["events"]
        assert events == [{"kind": "state", "text": "running"}]
        assert http.post(f"/v1/runs/{run_id}/cancel").json()["state"] == "canceled"

        attachment_fields = {"harness": "echo", "attachments": [{"name": "a.bin", "content": "+/8="}]}
        run_id = http.post("/v1/runs", json=request | attachment_fields).json()["id"]
        run = http.get(f"/v1/runs/{run_id}?wait=30").json()
        assert "You help." in run["result"]
        assert Path(run["folder"], "attachments/a.bin").read_bytes() == b"\xfb\xff"

        assert http.post("/v1/harnesses/echo/suspend").json()["state"] == "suspended"
        run_id = http.post("/v1/runs", json=request | {"task": "two"}).json()["id"]
        child_pid = wait_until(lambda: harness_env.read_started_pids().get("two"))
    assert harness_env.directory.get_run(run_id).state == "canceled"
    assert not harness_env.is_process_alive(child_pid)


def test_commands_work_through_server(harness_env, cli, monkeypatch):
    monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN)
    harness_env.write_profile("orphan", extends="missing")
    (harness_env.root / "a.bin").write_bytes(b"\xfb\xff\0")
    with start_server(harness_env.directory, allow_runs=True) as server:
        monkeypatch.setenv("DIRECTORY_URL", server.url)
        run = json.loads(cli("run", "helper", "x", "--harness", "echo", "--attach", "a.bin", "--json").stdout)
        assert "You help." in run["result"]
        assert Path(run["folder"], "attachments/a.bin").read_bytes() == b"\xfb\xff\0"
        assert run["id"] in cli("runs").stdout
        assert cli("bundles").exit_code == 0
        assert cli("harnesses", "suspend", "echo").exit_code == 0
        assert "suspended" in cli("harnesses").stdout

        broken_profile_result = cli("run", "orphan", "x", "--harness", "echo")
        assert broken_profile_result.exit_code == 2
        assert broken_profile_result.stderr.startswith("D415 invalid_input: ")
        unknown_harness_result = cli("run", "helper", "x", "--harness", "none")
        assert unknown_harness_result.exit_code == 2
        assert unknown_harness_result.stderr.startswith("D411 invalid_request")
