import hashlib
import json
import shutil
import socket

import pytest
from click.testing import CliRunner

from directory import Client, Directory, UnavailableError, compare, verify
from directory.cli import main


def invoke_json(*arguments):
    return json.loads(CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False).stdout)


def test_history_lists_and_restores_each_version(fixtures, project):
    directory = Directory()
    for id, texts in json.loads((fixtures / "history.json").read_bytes()).items():
        revisions = [version.revision for version in directory.history(id).versions]
        assert revisions == list(texts)
        for revision, text in texts.items():
            directory.restore(id, revision)
            assert directory.source(id).content == text


def test_run_record_opens_whole(fixtures, project, tmp_path, monkeypatch):
    shutil.copytree(fixtures / "runs", tmp_path / "stored-state/runs")
    monkeypatch.setenv("DIRECTORY_STATE", str(tmp_path / "stored-state"))
    (run_directory,) = (fixtures / "runs").iterdir()
    expected = json.loads((run_directory / "run.json").read_bytes())
    expected["result"] = (run_directory / "result.md").read_text("utf-8")
    with Directory() as directory:
        assert directory.get_run("last").model_dump(mode="json", include=set(expected)) == expected
        assert [event.text for event in directory.follow_run("last").events if event.kind == "state"] == [
            "running",
            "completed",
        ]
    assert invoke_json("verify", "last")["reports"][0]["passed"] is True


def test_manifest_still_identifies_exported_and_edited_files(project):
    (project / "agents/plain.md").write_text("---\nname: Plain\ndescription: Plain.\n---\nChanged.\n")
    (project / ".claude/agents/base.md").write_text("Edited by hand.")
    report = invoke_json("export", "claude", "--agent", "plain", "--agent", "base")
    assert {file["id"]: file["action"] for file in report["files"]} == {"base": "kept", "plain": "written"}
    assert (project / ".claude/agents/plain.md").read_text().endswith("Changed.\n")
    assert (project / ".claude/agents/base.md").read_text() == "Edited by hand."


def compute_file_name(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def test_fallback_copies_answer_their_own_calls(fixtures, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        shutil.copytree(fixtures / "fallback", tmp_path / "fallback" / compute_file_name(f"{url} tester"))
        with Client(url, fallback=tmp_path / "fallback") as client:
            assert client.get("tester").stale is True
            assert client.get("tester").variables == {"language": "Go"}
            assert client.prompt("tester", variables={"language": "C"}).startswith("Be brief.\n\nYou work in C.")
            with pytest.raises(UnavailableError):
                client.prompt("base")


def test_report_is_a_baseline_for_the_same_findings(fixtures, project):
    shutil.copy(fixtures / "trace.json", project)
    report = verify("trace.json", policy=fixtures / "policy.json")
    stored = json.loads((fixtures / "report.json").read_bytes())
    comparison = compare(fixtures / "report.json", report).model_dump(mode="json")
    assert comparison == json.loads((fixtures / "comparison.json").read_bytes())
    assert report.model_dump(mode="json")["reports"][0]["score"] == stored["reports"][0]["score"]
