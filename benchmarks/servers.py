"""Start server processes in a temporary workspace, and send them requests."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import ReadLoad
from directory.server.main import UVICORN_SETTINGS

DIRECTORY_COMMAND = str(Path(sys.executable).with_name("directory"))
BARE_STARLETTE_SCRIPT = str(Path(__file__).with_name("bare_starlette.py"))
TOKEN = "benchmark"

_STARTUP_TIMEOUT_SECONDS = 300


class RunningServer(NamedTuple):
    port: int
    pid: int
    startup_seconds: float
    """Time from spawning the process to its first successful response."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def build_load(self, paths: Sequence[str], token: str | None = None, connections: int = 16) -> ReadLoad:
        return ReadLoad(self.pid, self.port, paths, token, connections)


@contextmanager
def create_workspace() -> Iterator[Path]:
    """Yield a temporary directory, and point the user layer and the state directory into it."""
    with tempfile.TemporaryDirectory(prefix="directory-benchmark-") as path:
        os.environ.update(DIRECTORY_HOME=f"{path}/home", XDG_STATE_HOME=f"{path}/state", DIRECTORY_TOKEN=TOKEN)
        yield Path(path)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch_body(port: int, path: str) -> bytes:
    """GET `path` on a new connection. Raise `ConnectionError` unless the status is 200."""
    with closing(_create_connection(port)) as connection:
        return _send_get(connection, path)


def fetch_paths(port: int, paths: Iterable[str]) -> None:
    """GET each of `paths` on one connection, and discard the responses."""
    with closing(_create_connection(port)) as connection:
        for path in paths:
            _send_get(connection, path)


def _create_connection(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def _send_get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise ConnectionError(f"GET {path} returned status {response.status}: {body[:200]!r}")
    return body


@contextmanager
def start_server(
    argv: Sequence[str], port: int, ready_path: str, env: Mapping[str, str] | None = None
) -> Iterator[RunningServer]:
    """Run `argv`, and yield once a GET of `ready_path` succeeds. On exit, kill its whole process group."""
    start_time = time.perf_counter()
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(
        argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment, process_group=0
    ) as process:
        try:
            while True:
                if process.poll() is not None:
                    raise RuntimeError(f"{argv[0]} exited with status {process.returncode} during startup")
                if time.perf_counter() - start_time > _STARTUP_TIMEOUT_SECONDS:
                    raise RuntimeError(f"{argv[0]} did not serve {ready_path} within {_STARTUP_TIMEOUT_SECONDS} s")
                with suppress(OSError):
                    fetch_body(port, ready_path)
                    break
                time.sleep(0.005)
            yield RunningServer(port, process.pid, time.perf_counter() - start_time)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def serve_directory(root: Path, *options: str, ready_path: str = "/healthz") -> AbstractContextManager[RunningServer]:
    port = find_free_port()
    argv = [DIRECTORY_COMMAND, "serve", "--root", str(root), "--port", str(port), *options]
    return start_server(argv, port, ready_path)


def serve_bare_starlette(preload_directory: Path | None = None) -> AbstractContextManager[RunningServer]:
    """Start the baseline server, on which `GET /N` returns N bytes."""
    port = find_free_port()
    argv = [sys.executable, BARE_STARLETTE_SCRIPT, str(port), json.dumps(UVICORN_SETTINGS)]
    if preload_directory:
        argv.append(str(preload_directory))
    return start_server(argv, port, "/1")
