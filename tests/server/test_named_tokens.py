"""Named tokens: the commands, revocation, and the view without the user layer."""

import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from directory import Client, Directory
from directory.errors import NotFoundError
from directory.server.named_tokens import create_token, list_tokens, revoke_token
from tests.helpers import TOKEN, make_http_client, make_profile_text, start_server, wait_until, write_file
from tests.server.test_authorization import open_mcp_session, send_mcp_request


@pytest.fixture
def writer(server, home):
    with Client(server.url, token=create_token(home, "maya", ["write"])) as client:
        yield client


def test_create_prints_only_the_secret_and_stores_only_its_hash(cli, home, tmp_path):
    result = cli("tokens", "create", "Maya Ng", "--scope", "propose", "--expires", 30)
    secret = result.stdout.removesuffix("\n")
    assert secret.startswith("adt_")
    assert secret not in result.stderr + cli("tokens", "list").output + cli("tokens", "list", "--json").output
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or secret[4:].encode() not in path.read_bytes()
    assert stat.S_IMODE((home / "tokens.json").stat().st_mode) == 0o600
    (token,) = list_tokens(home).tokens
    assert token.name == "Maya Ng"
    assert (token.expires_at - token.created_at).days == 30


def test_create_and_revoke_print_the_listed_row_as_json(cli, server):
    created = json.loads(cli("tokens", "create", "bot", "--scope", "read", "--json").stdout)
    headers = {"Authorization": f"Bearer {created.pop('secret')}"}
    assert server.http.get("/v1/audit", headers=headers).status_code == 403
    assert json.loads(cli("tokens", "list", "--json").stdout)["tokens"] == [created]
    assert json.loads(cli("tokens", "revoke", "bot", "--json").stdout) == created


@pytest.mark.parametrize("options", ["--scope run write", "--scope run --scope write", "--scope write,run"])
def test_several_scopes(cli, options):
    assert cli("tokens", "create", "bot", *options.split()).exit_code == 0
    assert json.loads(cli("tokens", "list", "--json").stdout)["tokens"][0]["scopes"] == ["write", "run"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["BOT", "--scope", "read"], "already exists"),
        (["new", "--scope", "admin"], "not a scope"),
        (["new", "--scope", "approve"], "not a scope"),
        (["new", "--scope", ""], "is empty"),
        (["new"], "--scope"),
        (["Operator", "--scope", "read"], "built-in principal"),
        (["new", "--scope", "read", "--email", "a@b>\nx"], "not an email address"),
        *[([name, "--scope", "read"], "not a valid token name") for name in ("", "a\nb", "<b>", "oidc:7", "x" * 65)],
        *[(["new", "--scope", "read", "--expires", days], "--expires") for days in ("0", "-1", "nan", "1e99")],
    ],
)
def test_invalid_token_is_not_created(cli, home, arguments, message):
    create_token(home, "bot", ["read"])
    result = cli("tokens", "create", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stdout == ""
    assert len(list_tokens(home).tokens) == 1


def test_concurrent_changes_lose_no_token(home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: create_token(home, f"bot-{index}", ["read"]), range(8)))
    assert len(list_tokens(home).tokens) == 8


def test_revoked_or_expired_token_is_401_even_where_reads_are_open(server, cli, home):
    with make_http_client(server.url, create_token(home, "bot", ["read"])) as http:
        assert http.get("/v1/agents/iii/prompt").status_code == 200
        assert cli("tokens", "revoke", "bot").exit_code == 0
        assert http.get("/v1/agents/iii/prompt").status_code == 401
        assert http.get("/v1/access").json()["principal"] is None
        assert http.get("/healthz").status_code == 200
    assert cli("tokens", "revoke", "bot").exit_code == 2
    with make_http_client(server.url, create_token(home, "old", ["read"], lifetime_days=1e-9)) as http:
        assert http.get("/v1/agents/iii/prompt").status_code == 401


def test_invalid_tokens_file_rejects_only_named_tokens(server, home):
    with make_http_client(server.url, create_token(home, "bot", ["read"])) as http:
        assert http.get("/v1/agents").status_code == 200
        write_file(home / "tokens.json", "{")
        assert http.get("/v1/agents").status_code == 503
    assert server.http.get("/v1/agents").status_code == 200


@pytest.mark.parametrize("writes_after_revocation", [False, True])
def test_revocation_ends_an_event_stream(root, home, writes_after_revocation):
    secret = create_token(home, "bot", ["read"])
    with (
        start_server(Directory(root), heartbeat=600) as server,
        make_http_client(server.url, secret) as http,
        http.stream("GET", "/v1/events") as response,
    ):
        revoke_token(home, "bot")
        if writes_after_revocation:
            server.http.post("/v1/agents", json={"id": "later", "content": make_profile_text()}).raise_for_status()
        assert b"later" not in response.read()


def test_revocation_ends_an_mcp_stream(server, home):
    with (
        make_http_client(server.url, create_token(home, "bot", ["read"])) as http,
        http.stream("GET", "/mcp", headers=open_mcp_session(http)) as response,
    ):
        assert response.status_code == 200
        revoke_token(home, "bot")
        response.read()
    assert open_mcp_session(server.http)


def test_revocation_rejects_a_write_whose_body_is_still_arriving(server, home, agents):
    secret = create_token(home, "bot", ["write"])
    body = json.dumps({"id": "late", "content": make_profile_text()}).encode()
    head = f"POST /v1/agents HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        revoke_token(home, "bot")
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")
    assert not (agents / "late.md").exists()


def test_profiles_resolve_without_the_user_layer(server, writer, home, agents):
    write_file(home / "agents/iii.md", make_profile_text("Zebra."))
    write_file(home / "agents/zebra.md", make_profile_text("Zebra."))
    write_file(home / "prompts/ask.md", "Zebra.")
    write_file(home / "skills/zebra/SKILL.md", "Zebra.")
    write_file(agents / "child.md", make_profile_text(extends="iii"))
    for _ in range(2):  # The second round is served from the caches.
        assert "Zebra" in server.http.get("/v1/agents/child/prompt").text
        assert writer.prompt("child") == writer.prompt("iii") + "\n\nBody."
        assert "Zebra" not in writer.prompt("child", mode="ask")
    assert [row.id for row in writer.list().agents] == ["child", "iii", "iii-minimal"]
    assert writer.list("zebra").agents == []
    assert writer.list_skills().skills == []
    for call in (writer.get, writer.source, writer.history, writer.delete):
        with pytest.raises(NotFoundError):
            call("zebra")

    with make_http_client(server.url, create_token(home, "agent", ["read"])) as http:
        prompt = send_mcp_request(http, open_mcp_session(http), "prompts/get", {"name": "child"}).text
        assert "Body." in prompt
        assert "Zebra" not in prompt

    writer.update("iii", make_profile_text("Shared."))
    assert (agents / "iii.md").exists()
    assert "Zebra" in (home / "agents/iii.md").read_text()


def test_both_event_logs_name_the_principal_and_one_omits_the_user_layer(server, writer, home, agents):
    write_file(home / "agents/personal.md", make_profile_text(extends="base"))
    with Client(server.url, token=TOKEN) as operator:
        operator.create("base", make_profile_text())
        operator_cursor = operator.list().cursor
        writer_cursor = writer.list().cursor
        operator.patch("personal", body="Changed.")
        assert writer.patch("base", body="By Maya.").affected == []
        operator.patch("base", body="By the operator.")
        writer.delete("base")

        def read_events(client, cursor):
            events = client.watch(cursor, timeout=0.3)
            return [(event.name, event.op, event.principal, event.affected) for event in events]

        assert read_events(writer, writer_cursor) == [
            ("base", "update", "maya", []),
            ("base", "update", None, []),
            ("base", "delete", "maya", []),
        ]
        assert read_events(operator, operator_cursor) == [
            ("personal", "update", None, []),
            ("base", "update", "maya", ["personal"]),
            ("base", "update", None, ["personal"]),
            ("base", "delete", "maya", ["personal"]),
        ]
    assert [version.principal for version in writer.history("base").versions] == ["maya", None, "maya"]


def test_external_edit_has_no_principal(writer, agents):
    events = writer.watch(writer.list().cursor, timeout=20)
    write_file(agents / "outside.md", make_profile_text())
    writer.get("outside")
    event = next(events)
    events.close()
    assert event.op == "external"
    assert event.principal is None


def test_named_principal_cannot_reach_the_operators_runs(root, home):
    write_file(home / "agents/personal.md", make_profile_text("Zebra."))
    with (
        start_server(Directory(root), allow_runs=True) as server,
        Client(server.url, token=TOKEN) as operator,
        Client(server.url, token=create_token(home, "bot", ["run"])) as bot,
    ):
        own_run = bot.submit_run("iii-minimal", "Hi", harness="echo")
        personal_run = operator.submit_run("personal", "Hi", harness="echo")
        wait_until(lambda: not operator.list_runs(state="active").runs)
        assert [run.id for run in bot.list_runs().runs] == [own_run.id]
        assert bot.get_run("last").principal == "bot"
        for call in (bot.get_run, bot.get_run_task, bot.follow_run, bot.cancel_run):
            with pytest.raises(NotFoundError):
                call(personal_run.id)
        assert wait_until(lambda: bot.prune_runs(older_than_days=0).removed) == [own_run.id]
        assert "Zebra" in operator.get_run(personal_run.id).result


def test_run_scope_needs_allow_runs(server, home):
    with make_http_client(server.url, create_token(home, "bot", ["run"])) as http:
        assert "--allow-runs" in http.get("/v1/runs").json()["error"]["hint"]
