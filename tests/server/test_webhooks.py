import json
import threading
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from directory import Directory
from directory.server.webhooks import generate_secret, parse_signing_keys
from tests.clients import start_stub_server
from tests.helpers import make_profile_text, start_server, start_server_process, wait_until, write_file

SECRET = generate_secret()
SUCCESS = (204, {}, b"")


def start_webhook_server(root, *urls, secret=SECRET):
    keys = parse_signing_keys(secret)
    return start_server(Directory(root), webhook_urls=urls, webhook_keys=keys, webhook_retry_delays=[0.01] * 3)


def get_event_names(requests):
    return [json.loads(request.body)["data"].get("name", "reset") for request in list(requests)]


def verify_request(secret, request):
    """Check the signature with the reference library, and return the payload."""
    return Webhook(secret).verify(request.body, dict(request.headers))


def create_profiles(server, *ids):
    for id in ids:
        assert server.http.post("/v1/agents", json={"id": id, "content": make_profile_text()}).status_code == 201


def test_reference_library_verifies_signatures(root, agents, home):
    write_file(agents / "child.md", make_profile_text(extends="base"))
    with (
        start_stub_server(lambda _: SUCCESS) as receiver,
        start_server_process("--root", root, "--webhook", receiver.url + "/private-path") as server,
    ):
        wait_until(lambda: receiver.requests)
        create_profiles(server, "base")
        wait_until(lambda: len(receiver.requests) == 2)

    stored_secret = (home / "webhook-secret").read_text().strip()
    assert verify_request(stored_secret, receiver.requests[0])["type"] == "reset"
    payload = verify_request(stored_secret, receiver.requests[1])
    assert payload["type"] == "directory::agents::on-change"
    del payload["data"]["cursor"]
    assert payload["data"] == {"op": "create", "name": "base", "change": "created", "affected": ["child"]}
    with pytest.raises(WebhookVerificationError):
        verify_request(SECRET, receiver.requests[1])
    assert "private-path" not in server.startup_output
    assert (home / "webhook-secret").stat().st_mode & 0o077 == 0


def test_urls_are_read_from_environment(root):
    with start_stub_server(lambda _: SUCCESS) as receiver:
        env = {"DIRECTORY_WEBHOOKS": f"{receiver.url}/a {receiver.url}/b"}
        with start_server_process("--root", root, env=env):
            wait_until(lambda: len(receiver.requests) == 2)
    assert {request.path for request in receiver.requests} == {"/a", "/b"}


def test_failed_event_is_retried_with_same_id_before_later_events(root):
    responses = [SUCCESS, (500, {}, b""), None]
    second_secret = generate_secret()
    with (
        start_stub_server(lambda _: responses.pop(0) if responses else SUCCESS) as receiver,
        start_webhook_server(root, receiver.url, secret=f"{SECRET} {second_secret}") as server,
    ):
        wait_until(lambda: receiver.requests)
        create_profiles(server, "a", "b")
        wait_until(lambda: "b" in get_event_names(receiver.requests))
    assert get_event_names(receiver.requests) == ["reset", "a", "a", "a", "b"]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 3
    for secret in (SECRET, second_secret):
        assert verify_request(secret, receiver.requests[3])["data"]["name"] == "a"


def test_reset_follows_undeliverable_event(root, caplog):
    healthy_event = threading.Event()
    accepted_requests = []

    def get_response(request):
        if not healthy_event.is_set():
            return 302, {"location": "/elsewhere"}, b""
        accepted_requests.append(request)
        return SUCCESS

    healthy_event.set()
    with (
        start_stub_server(get_response) as receiver,
        start_webhook_server(root, receiver.url + "/private-path") as server,
    ):
        wait_until(lambda: accepted_requests)
        healthy_event.clear()
        create_profiles(server, "lost")
        wait_until(lambda: get_event_names(receiver.requests).count("reset") > 1)
        healthy_event.set()
        wait_until(lambda: len(accepted_requests) == 2)
        create_profiles(server, "next")
        wait_until(lambda: len(accepted_requests) == 3)

    assert get_event_names(accepted_requests) == ["reset", "reset", "next"]
    assert {request.path for request in receiver.requests} == {"/private-path"}
    failure_message, recovery_message = caplog.messages
    assert "failed (HTTP 302)" in failure_message
    assert "has recovered" in recovery_message
    assert "private-path" not in caplog.text


def test_hung_or_410_receiver_does_not_block_others(root):
    release_event = threading.Event()
    with (
        start_stub_server(lambda _: not release_event.wait()) as hung_receiver,
        start_stub_server(lambda _: (410, {}, b"")) as gone_receiver,
        start_stub_server(lambda _: SUCCESS) as healthy_receiver,
    ):
        with start_webhook_server(root, hung_receiver.url, gone_receiver.url, healthy_receiver.url) as server:
            wait_until(lambda: hung_receiver.requests and gone_receiver.requests and healthy_receiver.requests)
            create_profiles(server, "a", "b", "c")
            wait_until(lambda: len(healthy_receiver.requests) == 4)
        release_event.set()
    assert get_event_names(hung_receiver.requests) == ["reset"]
    assert get_event_names(gone_receiver.requests) == ["reset"]
    assert get_event_names(healthy_receiver.requests) == ["reset", "a", "b", "c"]


@pytest.mark.parametrize(
    ("url", "secret", "expected_message"),
    [
        pytest.param("hooks.test/x", SECRET, "http://", id="no scheme"),
        ("http://127.0.0.1:1", "my password", "not whsec_"),
        ("http://127.0.0.1:1", "whsec_YWJj", "at least 16 bytes"),
    ],
)
def test_invalid_settings_prevent_startup(cli, url, secret, expected_message):
    result = cli("serve", "--port", 0, "--webhook", url, env={"DIRECTORY_WEBHOOK_SECRET": secret})
    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert secret not in result.stderr


def test_retry_after_accepts_http_date(root):
    retry_time = time.time() + 2
    arrival_times = []

    def get_response(request):
        arrival_times.append(time.time())
        if len(arrival_times) == 1:
            return 429, {"Retry-After": formatdate(retry_time, usegmt=True)}, b""
        return SUCCESS

    with start_stub_server(get_response) as receiver, start_webhook_server(root, receiver.url):
        wait_until(lambda: len(arrival_times) == 2)
    assert arrival_times[1] >= int(retry_time) - 0.01
