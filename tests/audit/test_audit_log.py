"""What the audit log records, who can read it, and its files."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from directory import Client, Directory, config
from directory.audit import json_lines
from directory.audit.json_lines import RotatedJsonLines
from directory.errors import StaleRevisionError, StorageError
from directory.server import denials
from directory.server.named_tokens import create_token, revoke_token
from tests.helpers import TOKEN, make_http_client, make_profile_text, start_server, write_file


def read_log_text():
    return "".join(path.read_text() for path in (config.get_state_directory() / "audit").iterdir())


def test_writes_are_recorded_with_their_revisions(server, home):
    with Client(server.url, token=create_token(home, "maya", ["write"], email="maya@example.com")) as client:
        first = client.create("base", make_profile_text("Zebra one.", name="Zebra"))
        second = client.patch("base", body="Zebra two.")
        with pytest.raises(StaleRevisionError):
            client.patch("base", body="Zebra three.", revision=first.revision)
        client.create("child", make_profile_text(extends="base"))
        client.rename("base", "renamed")
        client.preview("renamed", body="Zebra four.")
        rename, _, patch, create, token_change = client.list_audit_records().records

    assert token_change.action == "create_token"
    assert token_change.details == {"token": "maya", "scopes": "write"}
    assert create.principal == "maya"
    assert create.email == "maya@example.com"
    assert [(change.before, change.after) for change in create.changes] == [(None, first.revision)]
    assert [(change.before, change.after) for change in patch.changes] == [(first.revision, second.revision)]
    assert rename.details["to"] == "renamed"
    assert {change.id for change in rename.changes} == {"base", "child", "renamed"}
    assert "Zebra" not in read_log_text()


def test_local_commands_are_recorded_for_their_project(cli, root, tmp_path, monkeypatch):
    write_file(root / ".claude/agents/triage.md", make_profile_text(name="triage"))
    cli("import", ".claude/agents")
    cli("run", "triage", "Zebra task", "--harness", "echo", "--dry-run")
    cli("run", "triage", "Zebra task", "--harness", "echo")
    run, imported = json.loads(cli("audit", "--json").stdout)["records"]
    assert run["action"] == "submit_run"
    assert run["details"]["digest"] == Directory(root).get("triage").digest
    assert imported["principal"] == "local"
    assert [change["id"] for change in imported["changes"]] == ["triage"]
    assert "agents/triage none → " in cli("audit").stdout
    assert "Zebra" not in read_log_text()

    (tmp_path / "other/agents").mkdir(parents=True)
    assert Directory(tmp_path / "other").list_audit_records().records == []
    (tmp_path / "empty").mkdir()
    assert len(Directory(tmp_path / "empty").list_audit_records().records) == 2


def test_promotion_names_its_principal_in_the_audit_log_the_label_log_and_events(server, home, agents):
    write_file(agents / "base.md", make_profile_text())
    with Client(server.url, token=create_token(home, "ana", ["release"])) as client:
        cursor = client.list().cursor
        step = client.promote("production", ["base"], message="Zebra").step
        client.rollback("production", dry_run=True)
        assert [event.principal for event in client.watch(cursor, timeout=0.3)] == ["ana"]
        assert client.release_log("production").steps[0].author == "ana"
        digest = client.get("base").digest
    (record,) = server.http.get("/v1/audit?principal=ana").json()["records"]
    assert record["details"] == {"label": "production", "step": step}
    assert record["changes"] == [
        {"kind": "releases", "id": "base@production", "layer": "project", "before": None, "after": digest}
    ]


def test_table_abbreviates_digests(cli, directory):
    directory.create("base", make_profile_text())
    directory.promote("production", ["base"])
    assert f"releases/base@production none → {directory.get('base').digest[:16]}\n" in cli("audit").stdout


def test_denials_are_recorded_without_secrets(server, home):
    secret = create_token(home, "bot", ["read"])
    with make_http_client(server.url, secret) as http:
        assert http.put("/v1/agents/a%0Ab", json={"content": "Zebra"}).status_code == 403
        revoke_token(home, "bot")
        assert http.get(f"/v1/agents/{secret}/prompt?var.key=Zebra").status_code == 401
    records = server.http.get("/v1/audit").json()["records"]
    assert [(record["principal"], record["action"], record["outcome"]) for record in records] == [
        ("anonymous", "request", "denied"),
        ("local", "revoke_token", "ok"),
        ("bot", "update", "denied"),
        ("local", "create_token", "ok"),
    ]
    assert records[2]["details"]["scope"] == "write"
    assert records[2]["details"]["path"] == r"/v1/agents/a\nb"
    assert secret not in read_log_text()
    assert "Zebra" not in read_log_text()


def test_denials_over_the_limit_are_counted(root, home, directory, monkeypatch):
    monkeypatch.setattr(denials, "MAX_DENIALS_PER_WINDOW", 3)
    secret = create_token(home, "bot", ["read"])
    with start_server(Directory(root)) as server:
        for token in [None] * 10 + [secret]:
            with make_http_client(server.url, token) as http:
                assert http.delete("/v1/agents/iii").status_code in (401, 403)
    summary, *recorded = directory.list_audit_records(principal="anonymous").records
    assert summary.action == "suppress_denials"
    assert summary.details == {"count": 7}
    assert len(recorded) == 3
    assert len(directory.list_audit_records(principal="bot").records) == 1


def test_personal_profiles_are_hidden_from_named_principal(root, home):
    write_file(home / "agents/zebra.md", make_profile_text())
    with (
        start_server(Directory(root), allow_runs=True) as server,
        Client(server.url, token=TOKEN) as operator,
        make_http_client(server.url, create_token(home, "maya", ["write"])) as http,
    ):
        operator.update("zebra", make_profile_text())
        operator.patch("zebra", body="Changed.")
        operator.add_functions("zebra", ["a::b"])
        operator.add_functions("zebra", ["a::b"])
        operator.submit_run("zebra", "Hi", harness="echo")
        assert len(operator.list_audit_records(principal="operator").records) == 5
        assert "submit_run" in http.get("/v1/audit").text
        assert "zebra" not in http.get("/v1/audit").text


def test_unwritable_log_rejects_only_named_principals(root, home, agents, tmp_path, monkeypatch):
    secret = create_token(home, "maya", ["write"])
    monkeypatch.setenv("DIRECTORY_STATE", str(write_file(tmp_path / "file", "")))
    with start_server(Directory(root)) as server, Client(server.url, token=secret) as client:
        with pytest.raises(StorageError, match="audit log"):
            client.create("first", make_profile_text())
        Directory(root).create("second", make_profile_text())
    assert [path.name for path in agents.glob("*.md")] == ["second.md"]


def test_pages_span_rotated_files(directory, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LOG_FILE_BYTES", 1000)
    expected_ids = [f"profile-{index}" for index in range(9)]
    for id in expected_ids:
        directory.create(id, make_profile_text())
    pages = [directory.list_audit_records(limit=3)]
    while pages[-1].next:
        pages.append(directory.list_audit_records(limit=3, after=pages[-1].next))
    assert [record.details["id"] for page in pages for record in page.records] == expected_ids[::-1]
    assert len(pages) == 3
    paths = list((config.get_state_directory() / "audit").iterdir())
    assert len(paths) > 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}


def test_record_after_a_truncated_line_is_readable(directory):
    directory.create("first", make_profile_text())
    with (config.get_state_directory() / "audit/actions.jsonl").open("a") as file:
        file.write('{"version":1,"id":"tru')
    directory.create("second", make_profile_text())
    assert [record.details["id"] for record in directory.list_audit_records().records] == ["second", "first"]


def test_concurrent_appends_survive_rotation(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LOG_FILE_BYTES", 100)
    file = RotatedJsonLines(tmp_path / "log", "test", max_rotated_files=100)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: file.append({"index": index}), range(80)))
    assert sorted(json.loads(line)["index"] for line in file.iter_lines()) == list(range(80))


def test_rotation_deletes_the_oldest_files(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_LOG_FILE_BYTES", 1)
    file = RotatedJsonLines(tmp_path / "log", "test", max_rotated_files=2)
    for index in range(6):
        file.append({"index": index})
    assert [json.loads(line)["index"] for line in file.iter_lines()] == [5, 4, 3]
