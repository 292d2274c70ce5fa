"""The inputs, results and errors of runs on command harnesses."""

import json
from pathlib import Path

import pytest

from directory.errors import DirectoryError
from directory.models.runs import Attachment
from tests.helpers import run_cli_process, write_file

PRINT_INPUTS = 'print(json.dumps({"prompt": open(sys.argv[1]).read(), "task": sys.stdin.read(), "argv": sys.argv[2:]}))'


def test_system_prompt_is_passed_by_file_and_task_on_stdin(harness_env):
    harness_env.write_profile("child", "Speak {{language}}.", extends="helper", variables={"language": "French"})
    harness_env.define_program("show", PRINT_INPUTS)
    run = harness_env.run_task("show", "Übersetze $(this)", "child", variables={"language": "Go"})
    assert json.loads(run.result) == {"prompt": "You help.\n\nSpeak Go.", "task": "Übersetze $(this)", "argv": []}
    assert run.state == "completed"
    assert run.exit_code == 0
    assert run.verdict is None
    assert run.notices == []


def test_definition_path_variable_locates_program_and_version_command(harness_env):
    write_file(harness_env.home / "bin/custom", "#!/bin/sh\necho ${1:-result}\n").chmod(0o755)
    harness_env.define_harness("custom", argv=["custom"], version=["custom", "v9"], env={"PATH": "{here}/bin"})
    run = harness_env.run_task("custom")
    assert run.result == "result\n"
    assert run.program_version == "v9"


def test_definition_path_variable_may_contain_files_dir(harness_env):
    harness_env.define_harness("cli", argv=["sh", "-c", "echo ok"], env={"PATH": "{files_dir}/bin:/bin"})
    assert harness_env.run_task("cli").result == "ok\n"


def test_secrets_are_removed_from_environment(harness_env, monkeypatch):
    for name in ("DIRECTORY_TOKEN", "DIRECTORY_READ_TOKEN", "DIRECTORY_WEBHOOK_SECRET", "DIRECTORY_WEBHOOKS", "OTHER"):
        monkeypatch.setenv(name, "fake-secret")
    monkeypatch.setenv("DIRECTORY_URL", "http://localhost:1/#token=fake-secret")
    code = "print([name for name, value in os.environ.items() if 'fake-secret' in value], os.environ['DIRECTORY_URL'])"
    harness_env.define_program("env", code)
    assert harness_env.run_task("env").result == "['OTHER'] http://localhost:1/\n"


def test_skill_index_follows_system_prompt(harness_env):
    assert harness_env.plan_run("echo").identity == "You work."
    pdf_skill = write_file(harness_env.root / "skills/pdf/SKILL.md", "---\ndescription: Reads PDFs\n---\nText")
    write_file(harness_env.root / "skills/sql.md", "# SQL\n\nText")
    prompt_with_one_skill = harness_env.plan_run("echo", skills=["pdf"]).identity
    assert prompt_with_one_skill.startswith("You work.\n\n")
    assert prompt_with_one_skill.endswith(f"\n- pdf: Reads PDFs ({pdf_skill})")
    assert "sql" not in prompt_with_one_skill
    prompt_with_all_skills = harness_env.plan_run("echo").identity
    assert "- pdf:" in prompt_with_all_skills
    assert "- sql:" in prompt_with_all_skills


def test_skills_index_false_omits_index(harness_env):
    write_file(harness_env.root / "skills/tips/SKILL.md", "# Tips\n")
    assert "tips" in harness_env.plan_run("echo").identity
    assert harness_env.plan_run("echo", skills_index=False).identity == "You work."


def test_missing_skill_is_reported(harness_env):
    write_file(harness_env.root / "skills/pdf/SKILL.md", "Text")
    (notice,) = harness_env.plan_run("echo", skills=["pdf", "missing"]).notices
    assert notice.startswith("echo: omits the skills missing,")


def test_attachments_are_copied_and_listed_in_task(harness_env):
    harness_env.define_program("show", PRINT_INPUTS, args={"read_dir": ["--add", "{read_dir}"]})
    attachments = [Attachment(name="a.txt", content=b"inline"), Attachment(name="b.bin", content=b"\xff\0")]
    run = harness_env.run_task("show", attachments=attachments)
    inputs = json.loads(run.result)
    attachments_directory = Path(run.folder, "attachments")
    assert "inline" in inputs["task"]
    assert str(attachments_directory / "b.bin") in inputs["task"]
    assert (attachments_directory / "b.bin").read_bytes() == b"\xff\0"
    assert inputs["argv"] == ["--add", str(attachments_directory)]


@pytest.mark.parametrize(
    ("profile_keys", "options", "expected"),
    [
        ({"extends": "missing"}, {}, "D415"),
        ({"body": ""}, {}, "empty"),
        ({"model": "--yolo"}, {}, "flag"),
        ({"reasoning_effort": "-x"}, {}, "flag"),
        ({}, {"task": " \n"}, "task is empty"),
        ({}, {"harness": "shw"}, "Did you mean: show"),
        ({}, {"harness": None}, "available harnesses are: echo, show"),
        ({}, {"max_cost_usd": 1}, "cannot enforce a cost cap"),
        ({}, {"attachments": [Attachment(name="../x", content=b"")]}, "plain file name"),
    ],
)
def test_rejected_request_writes_no_state(harness_env, profile_keys, options, expected):
    harness_env.define_program("show", PRINT_INPUTS, args={"model": ["{model}"]})
    harness_env.write_profile("agent", **profile_keys)
    with pytest.raises(DirectoryError, match=expected):
        harness_env.submit_run(**{"harness": "show", "agent": "agent", **options})
    assert not harness_env.state_directory.exists()


def test_harness_precedence_is_option_then_profile_then_default(harness_env):
    write_file(harness_env.home / "harnesses.yaml", "default: chat")
    harness_env.write_profile("pinned", harness="claude")
    assert harness_env.directory.plan_run("pinned", harness="echo").harness == "echo"
    assert harness_env.directory.plan_run("pinned").harness == "claude"
    assert harness_env.directory.plan_run("helper").harness == "chat"


@pytest.mark.parametrize(
    ("code", "message", "hint", "exit_code"),
    [
        ("print('partial'); sys.exit('crashed')", "exited with code 1: partial\ncrashed", None, 1),
        ("pass", "The result is empty.", None, 0),
        ("sys.exit('Error: 401 Unauthorized')", "401 Unauthorized", "auth_required", 1),
        ("print('Not logged in · Please run /login')", "Please run /login", "auth_required", 0),
        ("os.kill(os.getpid(), 9)", "killed by signal 9", None, -9),
        ("while True: print('x' * 65536)", "over the limit of 16 MiB", None, -15),
    ],
)
def test_failed_program_has_error_and_no_result(harness_env, code, message, hint, exit_code):
    harness_env.define_program("failing", code)
    run = harness_env.run_task("failing")
    assert run.state == "failed"
    assert run.result is None
    assert run.exit_code == exit_code
    assert run.error.code == "agent_error"
    assert run.error.hint == hint
    assert message in run.error.message


def test_result_that_discusses_authentication_is_not_auth_error(harness_env):
    code = "print('Authentication failed because the handler returns 401 for a valid cookie.')"
    harness_env.define_program("cli", code)
    assert harness_env.run_task("cli").state == "completed"


def test_stderr_log_is_truncated(harness_env):
    harness_env.define_program("verbose", "sys.stderr.write('x' * 9 * 2**20); print('done')")
    run = harness_env.run_task("verbose")
    assert run.result == "done\n"
    assert Path(run.folder, "stderr.log").stat().st_size == 8 * 2**20


@pytest.mark.parametrize(("name", "expected"), [("claude", "not_installed"), ("off", "disabled"), ("chat", "offline")])
def test_unavailable_harness_reports_cause(harness_env, name, expected):
    harness_env.define_program("off", PRINT_INPUTS, enabled=False)
    assert harness_env.run_task(name).error.code == expected
    row = harness_env.get_harness_row(name)
    assert not row.available
    assert row.state == expected


def test_echo_harness_is_available_and_idle(harness_env):
    row = harness_env.get_harness_row("echo")
    assert row.available
    assert row.state == "idle"


@pytest.mark.parametrize("name", ["GEMINI.md", "tmp/project/memory/MEMORY.md"])
def test_gemini_home_has_user_settings_and_no_instructions(harness_env, name):
    instructions_file = write_file(Path.home() / ".gemini" / name, "Global instructions.")
    settings_file = write_file(Path.home() / ".gemini/settings.json", "{}")
    code = """
        home = os.environ["GEMINI_CLI_HOME"] + "/.gemini"
        print(os.listdir(home), open(home + "/settings.json").read())
    """
    harness_env.define_program("fake-gemini", code, cli="gemini")
    assert harness_env.run_task("fake-gemini").result == "['settings.json'] {}\n"
    assert harness_env.directory.prune_runs(older_than_days=0).removed
    assert instructions_file.exists()
    assert settings_file.exists()


@pytest.mark.parametrize(("code", "notices"), [("pass", ["cli: only appended"]), ("os.remove(sys.argv[2])", [])])
def test_remaining_notice_file_is_printed_and_recorded(harness_env, code, notices):
    files = {"notice.txt": "only appended"}
    harness_env.define_program("cli", f"{code}\nprint('ok')", "{files_dir}/notice.txt", files=files)
    result = run_cli_process("run", "helper", "x", "--harness", "cli")
    assert result.stderr.splitlines() == [f"notice: {notice}" for notice in notices]
    assert harness_env.directory.get_run("last").notices == notices


def test_remaining_error_file_fails_run(harness_env):
    harness_env.define_program("cli", "print('ok')", files={"error.txt": "ignored the prompt"})
    assert harness_env.run_task("cli").error.message == "cli ignored the prompt"
