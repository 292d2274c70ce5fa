"""The files in the state directory: run records and suspensions."""

import json
import os
import stat
import time
from pathlib import Path

import pytest

from directory.errors import InvalidInputError, NotFoundError, StorageError
from tests.helpers import run_cli_process, write_file


def test_record_is_private_snapshot_of_inputs_and_outputs(harness_env):
    code = "print('result'); print('warning', file=sys.stderr)"
    harness_env.define_program("cli", code, version=["{python}", "-Sc", "print('v9')"])
    original_digest = harness_env.directory.get("helper").digest
    run = harness_env.run_task("cli")
    harness_env.write_profile("helper", "Changed.")
    run_directory = Path(run.folder)
    assert run_directory.is_relative_to(harness_env.state_directory)
    assert stat.S_IMODE(run_directory.stat().st_mode) == 0o700
    assert json.loads((run_directory / "profile.json").read_text())["system_prompt"] == "You help."
    assert json.loads((run_directory / "harness.json").read_text())["argv"] == harness_env.definitions["cli"]["argv"]
    assert (run_directory / "result.md").read_text() == "result\n"
    assert (run_directory / "stderr.log").read_text() == "warning\n"
    assert run.profile.digest == original_digest
    assert run.harness.source.kind == "user"
    assert run.program_version == "v9"


def test_definition_snapshot_includes_export_target(harness_env):
    export_target = {"folder": ".agents", "id_pattern": "[a-z]+"}
    harness_env.define_harness("exporting", executor="echo", export=export_target)
    run = harness_env.run_task("exporting")
    assert json.loads(Path(run.folder, "harness.json").read_text())["export"] == export_target


def test_record_is_readable_by_another_process(harness_env):
    run = harness_env.run_task("echo")
    assert json.loads(run_cli_process("runs", "show", run.id, "--json").stdout) == run.model_dump(mode="json")


def test_storage_error_releases_slot(harness_env):
    harness_env.define_program("single", "print('done')", concurrency=1)
    conflicting_file = write_file(harness_env.state_directory / "runs", "")
    with pytest.raises(StorageError, match="DIRECTORY_STATE"):
        harness_env.submit_run("single")
    conflicting_file.unlink()
    assert harness_env.run_task("single").result == "done\n"


@pytest.mark.parametrize("run_id", ["../home", "/etc", "", ".", "20270101-000000-000000000", "x\0"])
def test_invalid_run_id_is_not_used_as_path(harness_env, run_id):
    harness_env.run_task("echo")
    write_file(harness_env.state_directory / "home/run.json", "{}")
    directory = harness_env.directory
    for operation in (directory.get_run, directory.cancel_run, directory.follow_run):
        with pytest.raises(NotFoundError):
            operation(run_id)


def test_list_is_newest_first_and_prune_skips_active_runs(harness_env):
    directory = harness_env.directory
    harness_env.define_blocking_program("blocking")
    active_run = harness_env.submit_run("blocking")
    first_run = harness_env.run_task("echo")
    second_run = harness_env.run_task("echo", agent="iii")
    assert [run.id for run in directory.list_runs().runs] == [second_run.id, first_run.id, active_run.id]
    assert [run.id for run in directory.list_runs(agent="helper", limit=1).runs] == [first_run.id]
    assert directory.prune_runs().removed == []
    assert directory.prune_runs(older_than_days=0, keep=1).removed == [first_run.id]
    Path(second_run.folder, "run.json").write_text("{")
    listing = directory.list_runs()
    assert [run.id for run in listing.runs] == [active_run.id]
    assert second_run.id in listing.problems[0]


def test_state_directory_expands_tilde(harness_env, monkeypatch, tmp_path):
    monkeypatch.setenv("DIRECTORY_STATE", "~/records")
    assert harness_env.run_task("echo").folder.startswith(str(tmp_path / "records" / "runs"))


def test_state_directory_writable_by_agent_is_reported(harness_env, monkeypatch):
    monkeypatch.setenv("DIRECTORY_STATE", str(harness_env.root / "state"))
    assert harness_env.plan_run("echo").notices == []
    assert "its run record" in harness_env.plan_run("echo", approve=True).notices[0]


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"until": "soon", "reason": ""}'])
def test_corrupt_suspension_file_suspends_harness_until_resumed(harness_env, content):
    write_file(harness_env.state_directory / "admission/echo/suspended.json", content)
    assert harness_env.get_harness_row("echo").state == "suspended"
    assert harness_env.run_task("echo").error.code == "suspended"
    assert harness_env.directory.resume_harness("echo").available


@pytest.mark.parametrize(("retention_days", "expected_ages"), [("", [89, 3]), ("5", [3]), ("0", [91, 89, 3])])
def test_run_deletes_expired_records(harness_env, monkeypatch, retention_days, expected_ages):
    directories_by_age = {age: Path(harness_env.run_task("echo").folder) for age in (91, 89, 3)}
    harness_env.directory.close()
    for age, run_directory in directories_by_age.items():
        modified_time = time.time() - age * 86400
        os.utime(run_directory / "run.json", (modified_time, modified_time))
    monkeypatch.setenv("DIRECTORY_RUN_RETENTION_DAYS", retention_days)
    harness_env.run_task("echo")
    harness_env.directory.close()
    assert [age for age, run_directory in directories_by_age.items() if run_directory.exists()] == expected_ages


def test_invalid_retention_error_names_variable(harness_env, monkeypatch):
    monkeypatch.setenv("DIRECTORY_RUN_RETENTION_DAYS", "-1")
    with pytest.raises(InvalidInputError, match="DIRECTORY_RUN_RETENTION_DAYS"):
        harness_env.submit_run("echo")
