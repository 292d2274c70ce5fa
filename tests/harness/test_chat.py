import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from directory.errors import RunRejectedError
from directory.models.runs import Attachment
from tests.helpers import wait_until

FULL_RESPONSE_TOKENS = 1000


class ChatHandler(BaseHTTPRequestHandler):
    """A chat endpoint whose response depends on the text of the task."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        task = body["messages"][1]["content"]
        if task == "hang":
            self.rfile.read(1)
            self.server.disconnected.set()
            return
        token_count = min(FULL_RESPONSE_TOKENS, body.get("max_tokens", FULL_RESPONSE_TOKENS))
        finish_reason = "stop" if token_count == FULL_RESPONSE_TOKENS else "length"
        completion = {
            "choices": [{"message": {"content": "Hello"}, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 20, "completion_tokens": token_count},
        }
        responses_by_task = {
            "deny": (401, "bad key"),
            "echo key": (401, f"bad {self.headers['Authorization']}"),
            "html": (200, "<html>"),
        }
        status, text = responses_by_task.get(str(task), (200, json.dumps(completion)))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint(harness_env):
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.requests = []
        server.disconnected = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        prices = {"small": {"input": 1, "output": 100}}
        config = {"base_url": server.url}
        harness_env.define_harness("local", executor="chat", model="small", config=config, prices=prices)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_request_has_system_prompt_model_and_effort(harness_env, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "fake-key")
    harness_env.write_profile(
        "child", "Be brief.", extends="helper", model="big", reasoning_effort="low", tools=["Read"]
    )
    run = harness_env.run_task("chat", "Hi", "child")
    messages = [{"role": "system", "content": "You help.\n\nBe brief."}, {"role": "user", "content": "Hi"}]
    expected_body = {"model": "big", "reasoning_effort": "low", "messages": messages}
    assert endpoint.requests == [("/v1/chat/completions", "Bearer fake-key", expected_body)]
    assert run.result == "Hello"
    assert run.usage.output_tokens == FULL_RESPONSE_TOKENS
    assert run.usage.cost_usd is None
    assert run.notices == ["chat: offers the model no tools, so Read will be unavailable"]


def test_default_api_key_is_not_sent_to_configured_endpoint(harness_env, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "fake-key")
    harness_env.run_task("local")
    _, authorization, _ = endpoint.requests[0]
    assert authorization is None


def test_image_attachment_is_sent_as_data_url(harness_env, endpoint):
    harness_env.run_task("local", attachments=[Attachment(name="a.png", content=b"\x89PNG")])
    _, _, body = endpoint.requests[0]
    assert body["messages"][1]["content"][1]["image_url"]["url"] == "data:image/png;base64,iVBORw=="


def test_cost_is_computed_from_configured_prices(harness_env, endpoint):
    assert harness_env.run_task("local", max_cost_usd=1).usage.cost_usd == pytest.approx(0.10002)


def test_cost_cap_truncates_response(harness_env, endpoint):
    run = harness_env.run_task("local", max_cost_usd=0.05)
    assert run.state == "failed"
    assert run.error.hint == "cost_cap"
    assert run.result is None
    assert run.usage.cost_usd <= 0.05


def test_cost_cap_below_prompt_cost_sends_no_request(harness_env, endpoint):
    assert harness_env.run_task("local", max_cost_usd=0.00001).error.hint == "cost_cap"
    assert endpoint.requests == []


def test_cost_cap_requires_price_of_effective_model(harness_env, endpoint):
    harness_env.write_profile("big", model="big")
    with pytest.raises(RunRejectedError, match="cost cap for big"):
        harness_env.submit_run("local", agent="big", max_cost_usd=1)


def test_http_error_includes_response_body(harness_env, endpoint):
    error = harness_env.run_task("local", "deny").error
    assert error.message == "HTTP 401: bad key"
    assert error.hint == "auth_required"


def test_invalid_completion_error_includes_response_body(harness_env, endpoint):
    error = harness_env.run_task("local", "html").error
    assert error.message == "The endpoint's response is not a chat completion: <html>"


def test_cancel_closes_connection(harness_env, endpoint):
    run = harness_env.submit_run("local", "hang")
    wait_until(lambda: endpoint.requests)
    assert harness_env.directory.cancel_run(run.id).state == "canceled"
    assert endpoint.disconnected.wait(30)


@pytest.mark.parametrize("api_key", ["fake-key", "fake-key\nmore"])
def test_error_message_omits_api_key(harness_env, endpoint, monkeypatch, api_key):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", api_key)
    error = harness_env.run_task("chat", "echo key").error
    assert error.hint == "auth_required"
    assert "fake-key" not in error.message
