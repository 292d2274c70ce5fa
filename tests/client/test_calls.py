import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import check_output

import pytest

from directory import (
    AsyncClient,
    Client,
    Directory,
    DirectoryError,
    ForbiddenError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    UnauthorizedError,
    UnavailableError,
)
from directory.api import OPERATIONS
from directory.client.etag_cache import CachedResponse, ETagCache
from directory.errors import RunRejectedError
from directory.operation import Operation
from tests.clients import TcpRelay, reserve_closed_port, start_stub_server
from tests.helpers import TOKEN, make_profile_text, start_server, write_file

HTML_HEADERS = {"content-type": "text/html"}


@pytest.mark.parametrize("client_class", [Client, AsyncClient])
def test_client_signatures_match_directory(directory, client_class):
    client = client_class("http://127.0.0.1:1")
    for name, operation in OPERATIONS.items():
        client_operation = Operation(getattr(client_class, name), "GET /")  # It evaluates the annotations.
        assert client_operation.signature == operation.signature
    assert inspect.signature(client.watch).parameters == inspect.signature(directory.watch).parameters


def test_unchanged_profile_is_revalidated_with_304(create_client, server, agents):
    write_file(agents / "a.md", make_profile_text("One."))
    with TcpRelay(server.port) as relay:
        client = create_client(relay.url)
        assert client.get("a") == client.get("a")
        assert client.prompt("a") == client.prompt("a") == "One."
        write_file(agents / "a.md", make_profile_text("Two."))
        assert client.get("a").system_prompt == "Two."
        assert client.prompt("a") == "Two."
    statuses = [data[9:12] for data in relay.received if data.startswith(b"HTTP/")]
    assert statuses == [b"200", b"304", b"200", b"304", b"200", b"200"]


def test_etag_cache_evicts_least_recently_used():
    cache = ETagCache(max_bytes=4000)
    for target in "abcad":
        cache.put(target, CachedResponse("etag", b"x" * 700))
    assert [target for target in "abcd" if cache.get(target)] == ["a", "c", "d"]


def test_oversized_response_removes_the_outdated_entry():
    cache = ETagCache(max_bytes=4000)
    cache.put("a", CachedResponse("old", b"x"))
    cache.put("a", CachedResponse("new", b"x" * 4000))
    assert cache.get("a") is None


@pytest.mark.parametrize("id", ["", ".", "..", "a/prompt", "a/history", "../skills", "a?raw=1", "a#b", "a b", "%61"])
def test_id_never_matches_another_route(create_client, server, directory, agents, id):
    write_file(agents / "a.md", make_profile_text())
    for method in ("get", "prompt", "delete"):
        with pytest.raises(DirectoryError) as remote:
            getattr(create_client(server.url), method)(id)
        with pytest.raises(type(remote.value)) as local:
            getattr(directory, method)(id)
        assert str(remote.value) == str(local.value)


def test_remote_error_has_the_fields_of_the_local_error(create_client, server, directory):
    with pytest.raises(NotFoundError) as local:
        directory.get("iiii")
    with pytest.raises(NotFoundError) as remote:
        create_client(server.url).get("iiii")
    assert remote.value.to_json() == local.value.to_json()
    assert remote.value.hint
    assert "iii" in remote.value.details["suggestions"]


def test_error_is_rebuilt_from_fields_and_not_from_message(create_client):
    fields = RunRejectedError("a: b. Hint: c", hint="d", details={"count": 1}).to_json()
    body = json.dumps({"error": fields | {"message": "reworded"}}).encode()
    with start_stub_server(lambda _: (422, {}, body)) as server, pytest.raises(RunRejectedError) as raised:
        create_client(server.url).get("a")
    assert raised.value.to_json() == fields


@pytest.mark.parametrize(
    ("message", "expected_class"),
    [
        ("D410 not_found: no such id: a. Next: list them.", NotFoundError),
        ("D411 invalid_input: bad id.", InvalidInputError),
        ("D411 invalid_request: no task.", RunRejectedError),
    ],
)
def test_error_body_of_release_0_1_0_is_parsed(create_client, message, expected_class):
    body = json.dumps({"error": {"code": message[:4], "message": message}}).encode()
    with start_stub_server(lambda _: (422, {}, body)) as server, pytest.raises(DirectoryError) as raised:
        create_client(server.url).get("a")
    assert type(raised.value) is expected_class
    assert raised.value.message == message


def test_variables_are_sent_verbatim(create_client, server, agents):
    write_file(agents / "a.md", make_profile_text("<{{x}}|{{y}}>", variables="{x: one, y: two}"))
    client = create_client(server.url)
    value = "a&b=c+d %20 #é\n🧭"
    assert client.prompt("a", variables={"x": value, "y": ""}) == f"<{value}|>"
    with pytest.raises(LimitError, match="60 KiB"):
        client.prompt("a", variables={"x": "x" * 70_000})


def test_closed_port_raises_unavailable_error(create_client):
    with reserve_closed_port() as url, pytest.raises(UnavailableError, match=f"D503 .*no response from {url}"):
        create_client(url).get("a")


def test_stalled_or_slow_response_times_out(create_client):
    released = threading.Event()

    def generate_slow_body():
        while not released.wait(0.01):
            yield b" "

    def respond(request):
        if "slow" in request.path:
            return 200, {}, generate_slow_body()
        released.wait()
        return None

    with start_stub_server(respond) as server:
        for id in ("slow", "stalled"):
            with pytest.raises(UnavailableError, match="timed out"):
                create_client(server.url, timeout=0.15).get(id)
        released.set()


@pytest.mark.parametrize(
    ("response", "expected_code", "expected_text"),
    [
        ((502, HTML_HEADERS, b"<h1>Bad gateway</h1>"), "D503", "HTTP 502 (text/html)"),
        ((404, HTML_HEADERS, b"<h1>Not found</h1>"), "D503", "HTTP 404"),
        ((200, HTML_HEADERS | {"etag": '"1"'}, b"<h1>Sign in</h1>"), "D503", "HTTP 200 (text/html)"),
        ((200, {"content-type": "text/plain"}, b"ok"), "D503", "HTTP 200 (text/plain)"),
        ((500, {}, b'{"error": "no"}'), "D503", "HTTP 500"),
        ((302, {"location": "/login?secret"}, b""), "D503", "redirecting to /login,"),
        ((403, HTML_HEADERS, b"<h1>No</h1>"), "D403", "any proxy"),
    ],
)
def test_proxy_page_is_never_returned_as_a_prompt(create_client, response, expected_code, expected_text):
    with start_stub_server(lambda _: response) as proxy:
        client = create_client(proxy.url, timeout=0.3 if response[0] == 502 else 10)
        for read in (client.prompt, client.get):
            with pytest.raises(DirectoryError) as raised:
                read("a")
            assert raised.value.code == expected_code
            assert expected_text in raised.value.message
            assert "<h1>" not in raised.value.message


def test_read_is_retried_and_write_is_not(create_client):
    prompt_response = (200, {"content-type": "text/plain", "etag": '"1"'}, b"Hello.")
    responses = [None, (503, HTML_HEADERS, b""), prompt_response, None]
    with start_stub_server(lambda _: responses.pop(0)) as server:
        client = create_client(server.url)
        assert client.prompt("a") == "Hello."
        with pytest.raises(UnavailableError, match="may have been executed"):
            client.create("a", make_profile_text())
        assert [request.method for request in server.requests] == ["GET", "GET", "GET", "POST"]


def test_proxy_is_used_except_for_loopback(create_client, server, monkeypatch):
    with start_stub_server(lambda _: (404, HTML_HEADERS, b"")) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
            assert list(create_client(url, live=True).watch(timeout=0)) == []
        assert proxy.requests == []
        with pytest.raises(UnavailableError):
            create_client("http://profiles.invalid").get("a")
        assert proxy.requests[0].path == "http://profiles.invalid/v1/agents/a"


def test_token_is_read_from_link_or_environment(create_client, root, monkeypatch):
    with start_server(Directory(root), read_token="reader") as server:
        with pytest.raises(UnauthorizedError):
            create_client(server.url, token=None).list()
        create_client(f"{server.url}/#token={TOKEN}", token=None).create("a", make_profile_text())
        monkeypatch.setenv("DIRECTORY_URL", server.url)
        monkeypatch.setenv("DIRECTORY_READ_TOKEN", "reader")
        with pytest.raises(ForbiddenError):
            create_client(None, token=None).delete("a")
        monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN + "\n")
        assert create_client(None, token=None).delete("a").id == "a"


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost:7410"},
        {"url": "ftp://host"},
        {"url": "http://"},
        {"url": "http://host:99999"},
        {"url": "http://a..b"},
        {"url": "http://me:secret@host"},
        {"token": "sec\nret"},
        {"timeout": 0},
    ],
)
def test_invalid_option_is_rejected_without_quoting_secrets(options):
    with pytest.raises(InvalidInputError) as raised:
        Client(**options)
    assert "sec" not in raised.value.message


def test_concurrent_calls_receive_their_own_responses(server, agents):
    ids = [f"p{index}" for index in range(8)] * 5
    for id in ids:
        write_file(agents / f"{id}.md", make_profile_text(id))

    async def gather_prompts():
        async with AsyncClient(server.url) as client:
            return await asyncio.gather(*map(client.prompt, ids))

    with Client(server.url) as client, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(client.prompt, ids)) == ids
    assert asyncio.run(gather_prompts()) == ids


FORK_PROGRAM = """
import json, os, sys
from directory import Client
client = Client(sys.argv[1])
client.prompt("a")
child_pid = os.fork()
id = "a" if child_pid else "b"
is_correct = all(client.prompt(id, variables={"n": str(n)}) == id + str(n) for n in range(50))
if child_pid:
    heavy = [name for name in ("yaml", "starlette", "directory.store", "directory.services") if name in sys.modules]
    print(json.dumps({"is_correct": is_correct, "child_status": os.wait()[1], "heavy_modules": heavy}))
sys.exit(not is_correct)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_forked_child_opens_new_connection_and_imports_no_heavy_module(server, agents):
    for id in "ab":
        write_file(agents / f"{id}.md", make_profile_text(id + "{{n}}", variables="{n: x}"))
    with TcpRelay(server.port) as relay:
        output = check_output([sys.executable, "-c", FORK_PROGRAM, relay.url], timeout=60)
        assert json.loads(output) == {"is_correct": True, "child_status": 0, "heavy_modules": []}
        assert len(relay._sockets) == 4


def test_long_poll_extends_the_timeout(create_client):
    def respond_after_delay(_):
        time.sleep(0.3)
        return 404, {}, b'{"error": {"code": "D410", "message": "D410 not_found: no such run."}}'

    with (
        start_stub_server(respond_after_delay) as server,
        pytest.raises(NotFoundError, match=r"^D410 not_found: no such run\.$"),
    ):
        create_client(server.url, timeout=0.1).get_run("last", wait=20)


def test_long_listing_matches_directory_after_writes(create_client, server, directory, agents):
    json_like_text = """'a},{"id":"b"}],"problems":[]'"""
    for index in range(300):
        text = make_profile_text(description=json_like_text + " " * index, name="n" * 300, extend="x")
        write_file(agents / f"p{index}.md", text)
    write_file(agents / "invalid.md", "No frontmatter.")
    client = create_client(server.url)
    first_page = client.list(limit=290)
    assert first_page.agents == directory.list().agents[:290]
    assert first_page.next == first_page.agents[-1].id
    client.patch("p1", set={"model": "large"})
    client.delete("p2")
    client.create("p1-b", make_profile_text())
    assert client.list().agents == directory.list().agents


def test_type_hints_evaluate_in_new_process():
    script = """
import inspect, sys, typing
from directory import AsyncClient, Client

assert "directory.models.runs" not in sys.modules
for client_class in (Client, AsyncClient):
    for name, method in inspect.getmembers(client_class, inspect.isfunction):
        if not name.startswith("_"):
            typing.get_type_hints(method)
print(typing.get_type_hints(Client.release_log)["return"].__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "ReleaseLog"
