"""The Python recipes of docs/frameworks.md, with the real frameworks and a stub of OpenAI's API."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import wait_until

pytestmark = pytest.mark.skipif(not find_spec("pydantic_ai"), reason="scripts/test installs the frameworks")

TOOL_CALL = {"name": "delete_order", "arguments": '{"order": 7}'}


def build_chat_completion(request):
    """Call the tool, and then respond with the model's name and the instructions."""
    messages = request["messages"]
    message = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": TOOL_CALL}]}
    if messages[-1]["role"] == "tool":
        message = {"role": "assistant", "content": f"{request['model']}: {messages[0]['content']}"}
    return {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def build_response(request):
    """Do what `build_chat_completion` does, in the Responses API."""
    item = {"type": "function_call", "call_id": "c1", **TOOL_CALL}
    if request["input"][-1].get("type") == "function_call_output":
        text = {"type": "output_text", "text": f"{request['model']}: {request['instructions']}", "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    return {"object": "response", "status": "completed", "output": [{"id": "i1", "status": "completed", **item}]}


class ModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = build_response(request) if self.path.endswith("/responses") else build_chat_completion(request)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "r1", "created_at": 1, "model": request["model"], **response}).encode())


@pytest.fixture
def model_environment():
    with ThreadingHTTPServer(("127.0.0.1", 0), ModelHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        base_url = f"http://127.0.0.1:{server.server_port}/v1"
        variables = {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "stub", "no_proxy": "127.0.0.1"}
        yield os.environ | variables | {"LANGSMITH_TRACING": "false"}
        server.shutdown()


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents", "langgraph"])
def test_recipe_follows_rollback(framework, release_digests, application, model_environment, directory, cli):
    argv = [sys.executable, Path(__file__).with_name("drive_framework.py"), framework]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=application, env=model_environment, text=True, **pipes) as process:

        def run_agent():
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        assert run_agent() == {"response": "model-2: Refunds take 14 days.", "digest": release_digests[1]}
        directory.rollback("production")
        wait_until(lambda: run_agent() == {"response": "model-1: Refunds take 30 days.", "digest": release_digests[0]})

    if framework == "pydantic_ai":
        result = cli("verify", application / "spans.jsonl", "--agent", "support@production")
        assert result.exit_code == 1
        assert "ARH-SEQ-002" in result.stdout
        assert "delete_order" in result.stdout
