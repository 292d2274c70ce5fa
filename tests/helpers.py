"""Helper functions that many tests share."""

import asyncio
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2

from tests.ports import reserve_port_for_test

REPOSITORY_ROOT = Path(__file__).parent.parent
TOKEN = "test-token"
CLI_COMMAND = [sys.executable, "-m", "directory"]


def make_profile_text(body="Body.", **keys):
    """Return the text of a profile. Each value in `keys` is YAML source."""
    frontmatter = "".join(f"{key}: {value}\n" for key, value in ({"name": "Test"} | keys).items())
    return f"---\n{frontmatter}---\n{body}\n"


def write_file(path, text):
    """Write `text` to `path` in place, without newline translation, as an external editor would. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def read_directory_tree(root):
    """Map each path under `root` to its bytes, or to False if it is not a file."""
    return {path: path.read_bytes() if path.is_file() else False for path in root.rglob("*")}


def wait_until(predicate, timeout=60):
    """Call `predicate` until its result is true, and return that result."""
    deadline = time.monotonic() + timeout
    while True:
        result = predicate()
        if result:
            return result
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.01)


def run_cli_process(*args, input="", **options):
    """Run `directory` with `args` in a subprocess. `options` go to `subprocess.run`."""
    argv = [*CLI_COMMAND, *map(str, args)]
    return subprocess.run(argv, input=input, capture_output=True, encoding="utf-8", timeout=120, **options)


def make_http_client(url, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=30)


@contextmanager
def start_server(directory, *, port=None, heartbeat=5.0, token=TOKEN, **options):
    """Run a real server on a thread of this process, always on loopback. `options` go to `ServerConfig`."""
    # Most tests need no server, and the subprocesses that import this module should start quickly.
    from directory.server.app import create_app
    from directory.server.config import ServerConfig
    from directory.server.main import DirectoryServer, create_listener

    app = create_app(ServerConfig(directory, token=token, heartbeat_seconds=heartbeat, **options))
    ready_event = threading.Event()
    server = DirectoryServer(app, ready_event.set)

    async def poll_for_exit():  # Uvicorn polls every 100 ms, and hundreds of tests would wait for that.
        while not server.should_exit:
            await asyncio.sleep(0.01)

    server.main_loop = poll_for_exit
    port = port or reserve_port_for_test()
    with create_listener("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            assert ready_event.wait(30)
            url = f"http://127.0.0.1:{port}"
            with make_http_client(url) as http:
                yield SimpleNamespace(url=url, port=port, http=http, app=app)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def start_server_process(*args, port=None, env=None, command=CLI_COMMAND, cwd=None):
    """Run `directory serve` in a subprocess. A value of None in `env` unsets that variable."""
    variables = os.environ | {"DIRECTORY_TOKEN": TOKEN} | (env or {})
    variables = {name: value for name, value in variables.items() if value}
    port = port or reserve_port_for_test()
    argv = [*command, "serve", "--port", str(port), *map(str, args)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, encoding="utf-8", env=variables, cwd=cwd) as process:
        try:
            startup_output = ""
            while "Editor:" not in startup_output:
                line = process.stderr.readline()
                assert line, startup_output
                startup_output += line
            url = re.search(r"at (http://\S+)", startup_output)[1]
            with make_http_client(url) as http:
                yield SimpleNamespace(url=url, port=port, http=http, process=process, startup_output=startup_output)
        finally:
            process.terminate()
