"""Every personal id and text here, and every text in history, contains "zebra"."""

import subprocess
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client as McpClient
from mcp.client.streamable_http import streamable_http_client

from directory import Client, Directory
from directory.api import OPERATIONS
from directory.client import serialization
from directory.proposals import lifecycle
from tests.helpers import TOKEN, make_http_client, make_profile_text, start_server, write_file

AGENT_KIND = {"kind": "agents"}
FRAGMENT_KIND = {"kind": "system-prompts"}
PRIVATE_IDS = ["zebra", "zebra-invalid", "iii", "child", "grandchild", "includer", "extends-self", "broken-child"]

# For each read operation: the requests that are served without a token, and those that are D401.
REQUESTS = {
    "list": ([{}, {"q": "zebra"}, {"q": "base"}, {"limit": 2, "after": "x"}, {"ref": "HEAD"}], [{"deleted": True}]),
    "get": ([{"id": "base", "raw": True}, {"id": "iii@HEAD"}], [{"id": id} for id in PRIVATE_IDS]),
    "prompt": (
        [{"id": "base"}, {"id": "base", "mode": "agent"}, {"id": "shadow"}, {"id": "base@HEAD", "mode": "ask"}],
        [{"id": "base", "mode": "ask"}, {"id": "child", "mode": "agent"}, *({"id": id} for id in PRIVATE_IDS)],
    ),
    "source": ([{"id": "base"}], [{"id": "zebra"}, {"id": "iii"}, {"id": "zebra-invalid"}]),
    "history": ([], [{"id": "base"}, {"id": "deleted"}]),
    "preview": (
        [{"id": "base", "body": "New."}],
        [
            {"id": "zebra"},
            {"id": "child"},
            {"id": "base", "mode": "ask"},
            {"id": "base", "set": {"extends": "iii"}},
            {"id": "shadow", "set": {"extends": "shadow"}},
            {"id": "new", "content": make_profile_text(include="[zebra-style]")},
        ],
    ),
    "list_system_prompts": ([{}], [{"deleted": True}]),
    "get_system_prompt": ([{"name": "style"}], [{"name": "ask"}, {"name": "zebra-style", "raw": True}]),
    "system_prompt_source": ([{"name": "style"}], [{"name": "ask"}]),
    "system_prompt_history": ([], [{"name": "style"}]),
    "preview_system_prompt": ([{"name": "style", "body": "New."}], [{"name": "ask"}]),
    "list_skills": ([{}], []),
    "get_skill": ([], [{"id": "zebra-skill"}]),
    "list_skill_files": ([], [{"id": "zebra-skill"}]),
    "get_skill_file": ([], [{"id": "zebra-skill", "path": "SKILL.md"}]),
    "get_skill_source": ([], [{"id": "zebra-skill"}]),
    "list_skill_history": ([], [{"id": "zebra-skill"}]),
    "render_profile": (
        [{"id": "base"}, {"id": "base@production", "mode": "ask"}],
        [{"id": "base", "mode": "ask"}, *({"id": id} for id in PRIVATE_IDS)],
    ),
    "list_proposals": ([{}], []),
    "get_proposal": ([{"id": "proposal"}], []),
    "get_forge_status": ([{}], []),
    "list_releases": ([{}], []),
    "release_log": ([{"label": "production"}], []),
    "preview_promotion": ([{"label": "production", "ids": ["base", "iii", "child"]}], []),
    "list_cases": ([{"id": "base"}], [{"id": "zebra"}, {"id": "child"}]),
    "list_cases_history": ([], [{"id": "base"}]),
    "list_bundles": ([{}], []),
    "refs": ([{}], []),
    "commits": ([{"id": "base"}], [{"id": "zebra"}, {"id": "child"}]),
    "outline": ([{}], []),
    "choices": ([{}], []),
    "parents": ([{}, {"id": "base"}, {"id": "shadow"}], []),
    "draft": (
        [
            AGENT_KIND | {"id": "base", "body": "New."},
            AGENT_KIND | {"id": "base", "mode": "ask"},
            FRAGMENT_KIND | {"id": "style"},
        ],
        [
            AGENT_KIND | {"id": "zebra"},
            AGENT_KIND | {"new": True, "set": {"extends": "iii"}},
            FRAGMENT_KIND | {"id": "ask"},
        ],
    ),
    "plan_section_edit": (
        [{"id": "new", "content": make_profile_text(extends="base"), "action": "replace", "name": "Public"}],
        [{"id": "new", "content": make_profile_text(extends="zebra"), "action": "replace", "name": "Public"}],
    ),
    "past_version": ([], [AGENT_KIND | {"id": "base", "revision": "0"}]),
    "removal": ([], [AGENT_KIND | {"id": "shadow"}]),
    "check_impact": ([], [AGENT_KIND | {"id": "base"}]),
    "find_successor": ([], [AGENT_KIND | {"id": "deleted", "revision": "0"}]),
    "get_git_state": ([{}], []),
    "list_audit_records": ([], [{}]),
    "git_history": ([AGENT_KIND | {"id": "base"}, AGENT_KIND | {"id": "zebra"}], []),
    "at_ref": ([AGENT_KIND | {"id": "base", "ref": "HEAD"}], [AGENT_KIND | {"id": "iii", "ref": "HEAD"}]),
}


@pytest.fixture(scope="module")
def private_server(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    home = tmp_path_factory.mktemp("home")
    write_file(
        home / "agents/zebra.md",
        make_profile_text("Zebra text.", extends="base", model="zebra-model", include="[style]"),
    )
    write_file(home / "agents/zebra-invalid.md", "zebra")
    (home / "agents/zebra-link.md").symlink_to("missing.md")
    (home / "agents/zebra.txt").symlink_to("missing.txt")
    for id in ("iii", "shadow", "extends-self"):
        write_file(home / f"agents/{id}.md", make_profile_text("Zebra text.", description="zebra"))
    for path in ("prompts/ask.md", "prompts/zebra-style.md", "skills/zebra-skill/SKILL.md"):
        write_file(home / path, "Zebra text.")
    write_file(root / "prompts/style.md", "Be plain.")
    write_file(root / "agents/base.md", make_profile_text("Zebra in history."))
    write_file(root / "agents/deleted.md", make_profile_text("Zebra in history."))
    write_file(root / "agents/shadow.md", make_profile_text())
    write_file(root / "agents/child.md", make_profile_text(extends="iii"))
    write_file(root / "agents/grandchild.md", make_profile_text(extends="child"))
    write_file(root / "agents/includer.md", make_profile_text(include="[zebra-style]"))
    write_file(root / "agents/extends-self.md", make_profile_text(extends="extends-self"))
    write_file(root / "agents/broken-child.md", make_profile_text(extends="zebra-invalid"))
    with Directory(root, home=home) as directory:
        directory.update("base", make_profile_text("# Public\n\nText."))
        directory.delete("deleted")
        directory.promote("production", ["base"])
    for command in ("init -q", "add agents/base.md", "-c user.name=A -c user.email=a@example.com commit -qm Add"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)
    with Directory(root, home=home) as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(lifecycle, "make_proposal_id", lambda title, suffix: "proposal")
        directory.create_proposal("Reword", [{"kind": "agents", "id": "base", "content": make_profile_text("New.")}])
    with start_server(Directory(root, home=home)) as server, make_http_client(server.url, None) as anonymous:
        yield SimpleNamespace(url=server.url, http=server.http, anonymous=anonymous)


def send_request(http, name, request, headers=None):
    operation = OPERATIONS[name]
    target, body = serialization.encode_request(operation, operation.validate(request))
    return http.request(operation.method, target, content=body, headers=headers)


@pytest.mark.parametrize("name", [name for name, operation in OPERATIONS.items() if operation.access == "read"])
def test_tokenless_read_never_uses_user_layer_or_history(private_server, name):
    public_requests, private_requests = REQUESTS[name]
    assert public_requests or private_requests
    for request in [*public_requests, *private_requests]:
        # The first tokenless read has a cold cache. The second follows an authenticated read, which fills the cache.
        uncached_response = send_request(private_server.anonymous, name, request)
        assert send_request(private_server.http, name, request).status_code != 401, request
        cached_response = send_request(private_server.anonymous, name, request)
        for response in (uncached_response, cached_response):
            assert response.status_code == (200 if request in public_requests else 401), request
            assert "zebra" not in response.text.lower(), request


def test_list_omits_profiles_that_use_the_user_layer(private_server):
    rows = private_server.anonymous.get("/v1/agents").json()["agents"]
    assert [row["id"] for row in rows] == ["base", "iii-minimal", "shadow"]
    listing = private_server.http.get("/v1/agents").json()
    assert {row["id"] for row in listing["agents"]} >= set(PRIVATE_IDS)
    assert "zebra" in str(listing["problems"])


@pytest.mark.parametrize("path", ["agents/zebr", "system-prompts/zebr-style", "skills/zebr-skill/index"])
def test_suggestions_omit_personal_ids(private_server, path):
    assert "zebra" in private_server.http.get(f"/v1/{path}").text
    assert "zebra" not in private_server.anonymous.get(f"/v1/{path}").text


def test_search_results_do_not_depend_on_personal_words(private_server):
    # Only personal profiles have all three words of the first query. Without them, any one word is a match.
    for query in ("zebra text test", "unused word test"):
        rows = private_server.anonymous.get("/v1/agents", params={"q": query}).json()["agents"]
        assert {"base", "shadow"} <= {row["id"] for row in rows}


@pytest.mark.parametrize("path", ["child", "child/prompt", "iii/source"])
def test_matching_etag_is_still_401(private_server, path):
    etag = private_server.http.get(f"/v1/agents/{path}").headers["etag"]
    for value in (etag, "*"):
        response = private_server.anonymous.get(f"/v1/agents/{path}", headers={"If-None-Match": value})
        assert response.status_code == 401
        assert "etag" not in response.headers


def test_metrics_count_only_public_profiles(private_server):
    private_server.http.get("/v1/agents")
    text = private_server.anonymous.get("/metrics").text
    for state, count in {"ok": 3, "broken": 0, "invalid": 0}.items():
        assert f'directory_profiles{{state="{state}"}} {count}.0\n' in text


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("token", [TOKEN, None])
async def test_mcp_shows_personal_profiles_only_with_a_token(private_server, anyio_backend, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, verify=False) as http,
        McpClient(streamable_http_client(f"{private_server.url}/mcp", http_client=http)) as client,
    ):
        results = [
            await client.list_prompts(),
            await client.list_resources(),
            await client.call_tool("list_agents", {}),
            await client.call_tool("get_prompt", {"id": "child"}),
        ]
    assert ["zebra" in str(result).lower() for result in results] == [token is not None] * 4


def test_events_omit_personal_ids(server, home):
    write_file(home / "agents/zebra.md", make_profile_text(extends="base"))
    with Client(server.url) as anonymous, Client(server.url, token=TOKEN) as owner:
        cursor = anonymous.list().cursor
        assert owner.create("base", make_profile_text()).affected == ["zebra"]
        owner.patch("zebra", body="New.")
        owner.delete("zebra")
        events = list(anonymous.watch(cursor, timeout=0.1))
        assert [(event.name, event.affected) for event in events] == [("base", [])]
        assert "zebra" not in anonymous.outline(since=cursor).model_dump_json()
        assert len(list(owner.watch(cursor, timeout=0.1))) == 3


@pytest.mark.parametrize(("id", "parent"), [("iii", "iii"), ("zebra", "zebra")], ids=["shadow", "missing parent"])
def test_reset_is_sent_when_profile_becomes_private(server, agents, home, id, parent):
    write_file(agents / "child.md", make_profile_text(extends=parent))
    with Client(server.url) as anonymous:
        cursor = anonymous.list().cursor
        anonymous.get("child")
        write_file(home / f"agents/{id}.md", make_profile_text("Zebra."))
        assert server.http.get("/v1/agents/child", headers={"Authorization": ""}).status_code == 401
        assert [event.event for event in anonymous.watch(cursor, timeout=0.1)] == ["reset"]


def test_read_token_reads_personal_profiles(root, home):
    write_file(home / "agents/zebra.md", make_profile_text("Zebra."))
    with start_server(Directory(root), read_token="reader") as server, Client(server.url, token="reader") as client:
        assert client.prompt("zebra") == "Zebra."
        assert client.history("zebra").versions == []


@pytest.mark.parametrize("path", ["/v1/agents", "/v1/agents/iii", "/v1/events"])
def test_outage_of_the_user_layer_names_its_path_only_with_a_token(root, home, path):
    write_file(home / "agents", "A file in place of the directory.")
    with start_server(Directory(root)) as server, make_http_client(server.url, None) as anonymous:
        assert str(home) in server.http.get(path).text
        response = anonymous.get(path)
    assert response.status_code == 503
    assert str(home) not in response.text


def test_login_code_redirects_to_the_token_once(server):
    path = server.app.login_codes.create_path("/#token=secret")
    assert server.http.get(path).headers["location"] == "/#token=secret"
    assert server.http.get(path).headers["location"] == "/"
