import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http.client import parse_headers

import pytest
from starlette.responses import Response

from directory.errors import UnavailableError
from directory.server.fast_path import FastPath
from directory.server.main import UVICORN_SETTINGS
from tests.helpers import make_profile_text, start_server, wait_until, write_file


def open_socket(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def encode_request(method_and_path):
    return f"{method_and_path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def test_head_is_not_sent_before_body(server, monkeypatch):
    """Pause the server between the head and the body, where SIGKILL could stop it."""
    paused_event = threading.Event()
    resume_event = threading.Event()
    send_response = Response.__call__

    async def send_response_with_pauses(response, scope, receive, send):
        async def send_and_pause(message):
            await send(message)
            paused_event.set()
            resume_event.wait(30)

        await send_response(response, scope, receive, send_and_pause)

    monkeypatch.setattr(Response, "__call__", send_response_with_pauses)
    with open_socket(server) as client:
        client.sendall(encode_request("GET /healthz"))
        assert paused_event.wait(30)
        readable_sockets, _, _ = select.select([client], [], [], 0.05)
        resume_event.set()
        assert readable_sockets == []
        assert client.recv(4096).endswith(b'\r\n\r\n{"status":"ok"}')


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_head_without_body_is_flushed(server, connection):
    assert server.http.head("/v1/agents/iii", headers={"Connection": connection}).status_code == 200


def test_pipelined_responses_are_in_request_order(server):
    requests = ["HEAD /v1/agents/iii", "GET /v1/agents/iii/prompt", "GET /v1/agents/gone", "GET /healthz"] * 500
    prompt = server.http.get("/v1/agents/iii/prompt").content
    with open_socket(server) as client, client.makefile("rb") as stream:
        client.sendall(b"".join(map(encode_request, requests)))
        for request in requests:
            status = stream.readline().split()[1]
            content_length = int(parse_headers(stream)["content-length"])
            body = stream.read(0 if request.startswith("HEAD") else content_length)
            assert status == (b"404" if "gone" in request else b"200")
            assert (body == prompt) == ("prompt" in request)


def test_direct_response_equals_response_from_task(server):
    server.http.get("/v1/agents/iii")  # Fill the cache.
    direct_response = server.http.get("/v1/agents/iii", headers={"Connection": ""})
    task_response = server.http.get("/v1/agents/iii", headers={"Connection": "close"})
    for response in (direct_response, task_response):
        response.headers.pop("date", None)
    assert dict(direct_response.headers) | {"connection": "close"} == task_response.headers
    assert direct_response.content == task_response.content


def test_exception_in_fast_path_is_500(server, monkeypatch):
    monkeypatch.setattr("directory.server.fast_path.read_from_cache", None)
    assert server.http.get("/v1/agents/iii").status_code == 500


def test_stream_pipelined_after_read_outlives_keep_alive_timeout(directory, root, monkeypatch):
    monkeypatch.setitem(UVICORN_SETTINGS, "timeout_keep_alive", 0.05)
    with start_server(directory) as server, open_socket(server) as client:
        client.sendall(encode_request("GET /v1/agents/iii") + encode_request("GET /v1/events"))
        time.sleep(0.3)
        write_file(root / "agents/late.md", make_profile_text())
        with client.makefile("rb") as stream:
            assert any(b'"name":"late"' in line for line in stream)


def test_connection_is_closed_when_idle_after_cached_reads(directory, monkeypatch):
    monkeypatch.setitem(UVICORN_SETTINGS, "timeout_keep_alive", 0.1)
    with start_server(directory) as server, open_socket(server) as client, client.makefile("rb") as stream:
        client.sendall(encode_request("GET /v1/agents/iii/prompt") * 3)
        assert stream.read().count(b"HTTP/1.1 200 OK") == 3


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
@pytest.mark.parametrize("does_first_load_fail", [False, True])
def test_concurrent_reads_of_new_release_share_one_load(
    directory, agents, monkeypatch, connection, does_first_load_fail
):
    write_file(agents / "a.md", make_profile_text("Released"))
    directory.promote("production", ["a"])
    loads = []
    deferred_reads = []
    read_from_store = FastPath._read_from_store
    defer_read = FastPath._defer_read

    def record_deferral(*arguments):
        deferred_reads.append(defer_read(*arguments))
        return deferred_reads[-1]

    def load_after_all_requests(*arguments):
        loads.append(arguments)
        wait_until(lambda: len(deferred_reads) >= 5)
        if does_first_load_fail and len(loads) == 1:
            raise UnavailableError("the disk failed.")
        return read_from_store(*arguments)

    monkeypatch.setattr(FastPath, "_defer_read", record_deferral)
    monkeypatch.setattr(FastPath, "_read_from_store", load_after_all_requests)
    monkeypatch.setattr("directory.releases.label_reader._FULL_CHECK_INTERVAL_SECONDS", 1000)
    monkeypatch.setattr("directory.filesystem.stat_signature.get_age_seconds", lambda status: 1000)
    with start_server(directory) as server, ThreadPoolExecutor(5) as pool:
        fetch_prompt = partial(server.http.get, headers={"Connection": connection})
        responses = list(pool.map(fetch_prompt, ["/v1/agents/a@production/prompt"] * 5))
    assert [response.text for response in responses].count("Released") == 5 - does_first_load_fail
    assert len(loads) == 1 + does_first_load_fail


def test_batched_reads_of_several_connections_see_each_earlier_save(server, root):
    with ExitStack() as stack:
        clients = [stack.enter_context(open_socket(server)) for _ in range(4)]
        streams = [stack.enter_context(client.makefile("rb")) for client in clients]
        skills_digests = set()
        for index in range(3):
            write_file(root / "skills/pdf/SKILL.md", f"---\nname: pdf\ndescription: Version {index}.\n---\nText.\n")
            batch_digests = set()
            for _ in range(2):
                for client in clients:
                    client.sendall(encode_request("GET /v1/agents/iii"))
                for stream in streams:
                    assert stream.readline().split()[1] == b"200"
                    body = stream.read(int(parse_headers(stream)["content-length"]))
                    batch_digests.add(json.loads(body)["skills_digest"])
            assert len(batch_digests) == 1
            skills_digests |= batch_digests
        assert len(skills_digests) == 3
