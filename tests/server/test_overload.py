import json
import select
import socket
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import pytest

from directory import Client
from directory.server import protocol
from directory.server.main import UVICORN_SETTINGS
from tests.helpers import (
    TOKEN,
    make_http_client,
    make_profile_text,
    start_server,
    start_server_process,
    wait_until,
    write_file,
)

GET_REQUEST = b"GET /v1/agents/iii HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST_HEAD = b"POST /v1/agents/iii/preview HTTP/1.1\r\nHost: localhost\r\n"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(protocol, "BODY_TIMEOUT_SECONDS", 0.2)


def open_socket(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def read_response(client):
    with HTTPResponse(client) as response:
        response.begin()
        return response.status, response.read()


def is_closed_after_sending(client, data):
    try:
        client.sendall(data)
        readable_sockets, _, _ = select.select([client], [], [], 0)
        return bool(readable_sockets) and client.recv(65536) == b""
    except ConnectionError:
        return True


@pytest.mark.parametrize(
    ("prefix", "trickle"),
    [
        (b"", b""),
        (b"", b"\r\n"),
        (b"GET /", b"a"),
        (POST_HEAD + b"X: ", b"a"),
        (POST_HEAD + b"Content-Length: 100000\r\n\r\n", b" "),
        (POST_HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
        (GET_REQUEST + b"GET /", b"a"),
        (GET_REQUEST + b"GET /", b""),
        (GET_REQUEST, b"\r\n"),
    ],
)
def test_idle_or_trickling_connection_is_closed(short_timeouts, server, prefix, trickle):
    with open_socket(server) as client:
        client.sendall(prefix)
        wait_until(lambda: is_closed_after_sending(client, trickle))


def test_connection_is_closed_when_idle_after_an_early_response(directory, monkeypatch):
    monkeypatch.setitem(UVICORN_SETTINGS, "timeout_keep_alive", 0.3)
    with start_server(directory) as server, open_socket(server) as client:
        client.sendall(b"PUT /v1/agents/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n")
        assert read_response(client)[0] == 401
        client.sendall(b"{}")
        assert client.recv(1) == b""


@pytest.mark.parametrize("suffix", [b"", b"GET /"])
def test_event_stream_outlives_the_read_timeouts(short_timeouts, directory, suffix):
    with start_server(directory, heartbeat=0.1) as server, open_socket(server) as client:
        client.sendall(b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n" + suffix)
        received = b""
        while received.count(b":\n\n") < 8:
            chunk = client.recv(4096)
            assert chunk
            received += chunk


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"GET /" + b"a" * 70_000 + b" HTTP/1.1\r\nHost: localhost\r\n", 414),
        (POST_HEAD + b"X: " + b"a" * 70_000 + b"\r\n", 431),
        (POST_HEAD + b"X: " + b"a" * 5_000_000 + b"\r\n", 431),
        (POST_HEAD + b"X: a\r\n" * 20_000, 431),
    ],
    ids=["url", "header", "huge header", "many headers"],
)
def test_oversized_head_is_rejected(server, head, status):
    with open_socket(server) as client:
        with suppress(ConnectionError):
            client.sendall(head + b"\r\n")
        actual_status, body = read_response(client)
    assert actual_status == status
    assert json.loads(body)["error"]["code"] == "D413"


def test_longest_url_of_the_client_and_large_body_are_accepted(server):
    with Client(server.url, token=TOKEN) as client:
        client.create("a", make_profile_text("{{x}}" + "b" * 200_000, variables="{x: y}"))
        for _ in range(2):
            assert len(client.prompt("a", variables={"x": "a" * 61_000})) == 261_000


def test_event_loop_serves_while_the_store_is_locked(server):
    paths = ["/v1/agents/iii", "/v1/agents/iii/prompt?mode=ask", "/v1/agents/missing", "/metrics", "/v1/agents"]
    expected_statuses = [server.http.get(path).status_code for path in paths]
    arrivals = threading.Semaphore(0)
    authenticate = server.app.authenticator.authenticate

    def count_and_authenticate(headers, checks):
        arrivals.release()
        return authenticate(headers, checks)

    server.app.authenticator.authenticate = count_and_authenticate
    with ThreadPoolExecutor(len(paths)) as executor, server.app.workspace.store.read_cached():
        futures = [executor.submit(server.http.get, path) for path in paths]
        assert all(arrivals.acquire(timeout=20) for _ in paths)
        assert server.http.get("/v1/access").status_code == 200
    assert [future.result().status_code for future in futures] == expected_statuses


@linux_only
def test_client_that_never_reads_is_disconnected(directory, agents, monkeypatch):
    monkeypatch.setattr("directory.server.main.SEND_TIMEOUT_SECONDS", 0.3)
    write_file(agents / "a.md", make_profile_text("a" * 200_000))
    with start_server(directory) as server, open_socket(server) as client:
        client.sendall(GET_REQUEST.replace(b"iii", b"a") * 200)

        def is_reset():
            try:
                client.send(b"\n")
            except ConnectionError:
                return True
            return False

        wait_until(is_reset)


def test_pipelining_client_that_closes_logs_nothing(root):
    with start_server_process("--root", root) as server:
        for request in (
            GET_REQUEST,
            GET_REQUEST.replace(b"/iii", b""),
            GET_REQUEST.replace(b"agents/iii", b"events"),
        ) * 3:
            for linger in (0, 1):
                with open_socket(server) as client:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", linger, 0))
                    client.sendall(request * 100)
                assert server.http.get("/v1/agents").status_code == 200
        server.process.terminate()
        assert server.process.stderr.read() == ""


@linux_only
def test_idle_connections_cannot_exhaust_descriptors(root, agents):
    import resource

    with start_server_process("--root", root) as server, ExitStack() as stack:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (100, 100))
        for _ in range(8):
            for _ in range(20):
                stack.enter_context(open_socket(server))
            assert server.http.get("/healthz").status_code == 200
        write_file(agents / "a.md", make_profile_text("New."))
        with make_http_client(server.url) as http:
            assert http.get("/v1/agents/a/prompt").text == "New."


@linux_only
def test_out_of_descriptors_is_503_and_recovers(root, agents, tmp_path):
    import resource

    write_file(agents / "a.md", make_profile_text("Old."))
    with start_server_process("--root", root) as server, Client(server.url, fallback=tmp_path / "copies") as client:
        assert client.prompt("a") == "Old."
        server.http.get("/v1/agents")
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        write_file(agents / "a.md", make_profile_text("New."))
        for path in ("/v1/agents/a/prompt", "/v1/agents", "/", "/openapi.json"):
            assert server.http.get(path).json()["error"]["code"] == "D503", path
        assert client.prompt("a") == "Old."
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
        assert client.prompt("a") == "New."
