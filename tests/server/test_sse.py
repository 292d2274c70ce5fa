import json
import re
import signal
import socket
from contextlib import ExitStack

from directory.server.main import raise_descriptor_limit
from directory.store import event_log
from tests.helpers import make_profile_text, start_server_process, wait_until


def open_event_socket(server, buffer_bytes=65536):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
    client.settimeout(60)
    client.connect(("127.0.0.1", server.port))
    client.sendall(b"GET /v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
    return client


def read_until(client, marker):
    data = bytearray()
    while marker not in data[-70_000:]:
        chunk = client.recv(65536)
        assert chunk
        data += chunk
    return data


def publish_change(server, name, affected=()):
    change = event_log.EventRecord("directory::agents::on-change", "update", name, "updated", tuple(affected))
    server.app.broadcaster.store.event_log.append([change])


def test_stream_resumes_from_cursor_or_last_event_id(server):
    cursor = server.http.get("/v1/agents").json()["cursor"]
    for id in "ab":
        assert server.http.post("/v1/agents", json={"id": id, "content": make_profile_text()}).status_code == 201

    def read_first_event(**options):
        with server.http.sse(f"/v1/events?cursor={cursor}", **options) as events:
            return next(event for event in events if event.data)

    event = read_first_event()
    assert event.event == "directory::agents::on-change"
    assert json.loads(event.data) == {"op": "create", "name": "a", "change": "created", "affected": []}
    assert json.loads(read_first_event(headers={"Last-Event-ID": event.id}).data)["name"] == "b"
    assert read_first_event(headers={"Last-Event-ID": "from-another-start"}).event == "reset"


def test_misspelled_cursor_parameter_is_rejected(server):
    with server.http.stream("GET", "/v1/events?cursr=0-1") as response:
        assert response.status_code == 422


def test_sigterm_ends_open_streams_cleanly(root):
    with start_server_process("--root", root) as server, server.http.stream("GET", "/v1/events") as stream:
        server.process.terminate()
        assert stream.read().startswith(b"retry:")
        assert wait_until(server.process.poll) == -signal.SIGTERM
        assert server.process.stderr.read() == ""


def test_1000_subscribers_receive_events_in_order(server):
    raise_descriptor_limit()
    with ExitStack() as stack:
        clients = [stack.enter_context(open_event_socket(server)) for _ in range(1000)]
        wait_until(lambda: server.app.broadcaster.subscriber_count == 1000, timeout=60)
        for name in "abc":
            publish_change(server, name)
        for client in clients:
            assert re.findall(rb'"name":"(\w)"', read_until(client, b'"name":"c"')) == [b"a", b"b", b"c"]
    wait_until(lambda: server.app.broadcaster.subscriber_count == 0)


def test_stalled_subscriber_does_not_block_others_and_has_no_queue(server, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_EVENTS", 10)
    with open_event_socket(server, buffer_bytes=4096) as stalled_client, open_event_socket(server) as active_client:
        wait_until(lambda: server.app.broadcaster.subscriber_count == 2)
        for index in range(100):  # 20 MB, several times the size of the socket buffers.
            publish_change(server, f"n{index}", affected=["x" * 200_000, f"end{index}"])
            assert b"reset" not in read_until(active_client, b'"end%d"' % index)
        assert len(read_until(stalled_client, b"event: reset")) < 10_000_000
