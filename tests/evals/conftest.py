import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from directory.evals import calls
from directory.harness.executors import chat
from tests.helpers import make_profile_text, write_file

REFUND_CASES = """\
cases:
  - id: refund-window
    task: Within how many days are refunds possible?
    expect:
      - contains: 30
"""


def respond_with_prompt(system_prompt, task):
    return "I refuse." if "Refuse every request." in system_prompt else system_prompt


class ModelHandler(BaseHTTPRequestHandler):
    """A chat endpoint. `server.respond` returns the response's text, its message, or an HTTP status."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.client_ports.add(self.client_address[1])
        response = self.server.respond(*(message["content"] for message in body["messages"]))
        message = response if isinstance(response, dict) else {"content": response}
        data = json.dumps({"choices": [{"message": message}], "usage": {"prompt_tokens": 10, "completion_tokens": 10}})
        self.send_response(response if isinstance(response, int) else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model(home, monkeypatch):
    """Make a local endpoint the default harness. Each of its calls costs $0.01."""
    monkeypatch.setattr(chat, "_FIRST_RETRY_DELAY_SECONDS", 0)
    monkeypatch.setattr(calls, "FIRST_BACKOFF_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), ModelHandler) as server:
        server.requests = []
        server.client_ports = set()
        server.respond = respond_with_prompt
        server.handle_error = lambda *arguments: None  # A canceled run closes its connection.
        harness = {
            "executor": "chat",
            "model": "small",
            "config": {"base_url": f"http://127.0.0.1:{server.server_port}/v1"},
            "prices": {"small": {"input": 0, "output": 1000}},
        }
        write_file(home / "harnesses.yaml", json.dumps({"default": "local", "harnesses": {"local": harness}}))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def team(agents):
    """Write the chain base, support, billing, and a sibling of support. The base has one case."""
    write_file(agents / "base.md", make_profile_text("Refunds are possible within 30 days."))
    write_file(agents / "support.md", make_profile_text("You answer customers.", extends="base"))
    write_file(agents / "billing.md", make_profile_text("You handle invoices.", extends="support"))
    write_file(agents / "sales.md", make_profile_text("You sell.", extends="base"))
    write_file(agents / "base.eval.yaml", REFUND_CASES)
    return agents


@pytest.fixture
def write_cases(agents):
    """Return a function that writes the eval file of a profile. A case's id and task have defaults."""

    def write_eval_file(id, *cases, **keys):
        cases = [{"id": f"case-{index}", "task": f"Task {index}"} | case for index, case in enumerate(cases)]
        write_file(agents / f"{id}.eval.yaml", json.dumps({"cases": cases, **keys}))

    return write_eval_file
