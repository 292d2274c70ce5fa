"""Measure `directory eval` beside promptfoo, on an endpoint that responds at once.

Usage: .venv/bin/python -m benchmarks.evals. promptfoo is measured if it is on PATH.
"""

import asyncio
import json
import os
import re
import shutil
import statistics
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import format_duration, print_header, print_row
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace

CONCURRENCY = 8
CACHED_ROUND_COUNT = 3
BASE_PROMPT = "Refunds are possible within 30 days. " * 190
COMPLETION = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "30 days."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1700, "completion_tokens": 3, "total_tokens": 1703},
}


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory_mb: float
    call_count: int


class InstantEndpoint:
    """An OpenAI-compatible endpoint on a thread of this process, which counts its requests."""

    def __init__(self) -> None:
        self.call_count = 0
        body = json.dumps(COMPLETION).encode()
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self._response = head.encode() + body
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve_connection, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.findall(rb"(?i)content-length: *(\d+)", head)[0]))
                self.call_count += 1
                writer.write(self._response)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def measure_command(self, argv: list[str], cwd: Path) -> Measurement:
        """Run `argv`, which must succeed. The memory is the peak of its largest process."""
        initial_count = self.call_count
        start_time = time.perf_counter()
        process = subprocess.Popen(argv, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, argv)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Measurement(seconds, cpu_seconds, usage.ru_maxrss * 1024 / 1e6, self.call_count - initial_count)


def write_project(root: Path, url: str, profile_count: int, case_count: int) -> list[str]:
    """Write a base with the cases, its children and a harness. Return the command that evaluates them."""
    agents = root / "agents"
    agents.mkdir(parents=True)
    (agents / "base.md").write_text(f"---\nname: Base\n---\n{BASE_PROMPT}\n")
    for index in range(1, profile_count):
        (agents / f"agent-{index}.md").write_text(f"---\nname: Agent\nextends: base\n---\nYou are agent {index}.\n")
    cases = [
        {"id": f"c{index}", "task": f"Question {index}", "expect": [{"contains": 30}]} for index in range(case_count)
    ]
    (agents / "base.eval.yaml").write_text(json.dumps({"cases": cases}))
    harness = {"executor": "chat", "model": "stub", "concurrency": CONCURRENCY, "config": {"base_url": url}}
    (root / "harnesses.yaml").write_text(json.dumps({"harnesses": {"stub": harness}}))
    return [DIRECTORY_COMMAND, "eval", "--harnesses", "harnesses.yaml", "--harness", "stub", "--cache-dir", "cache"]


def write_promptfoo_project(root: Path, url: str, profile_count: int, case_count: int) -> list[str]:
    root.mkdir()
    for index in range(profile_count):
        system_message = {"role": "system", "content": f"{BASE_PROMPT}\n\nYou are agent {index}."}
        (root / f"prompt-{index}.json").write_text(
            json.dumps([system_message, {"role": "user", "content": "{{task}}"}])
        )
    assertions = [{"type": "contains", "value": "30"}]
    config = {
        "prompts": [f"file://prompt-{index}.json" for index in range(profile_count)],
        "providers": [{"id": "openai:chat:stub", "config": {"apiBaseUrl": url, "apiKey": "none"}}],
        "tests": [{"vars": {"task": f"Question {index}"}, "assert": assertions} for index in range(case_count)],
    }
    (root / "promptfooconfig.json").write_text(json.dumps(config))
    for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION"):
        os.environ[f"PROMPTFOO_DISABLE_{name}"] = "1"
    os.environ["PROMPTFOO_CONFIG_DIR"] = str(root / "state")
    return ["promptfoo", "eval", "-j", str(CONCURRENCY), "--no-table", "--no-progress-bar"]


def print_measurement(label: str, result: Measurement) -> None:
    durations = map(format_duration, (result.seconds, result.cpu_seconds))
    print_row(label, *durations, f"{result.memory_mb:.0f} MB", f"{result.call_count:,}")


def compare_with_promptfoo(endpoint: InstantEndpoint, workspace: Path) -> None:
    """Measure 30 profiles by 20 cases: once with nothing cached, then cached, in interleaved rounds."""
    writers = {"30 profiles, 20 cases": write_project}
    if shutil.which("promptfoo"):
        writers["promptfoo, 30 prompts, 20 cases"] = write_promptfoo_project
    commands = []
    for write_files in writers.values():
        root = workspace / write_files.__name__
        commands.append((write_files(root, endpoint.url, 30, 20), root))
    for state, round_count in (("nothing cached", 1), ("all cached", CACHED_ROUND_COUNT)):
        rounds = [[endpoint.measure_command(*command) for command in commands] for _ in range(round_count)]
        medians = [statistics.median_low(results) for results in zip(*rounds, strict=True)]
        for label, result in zip(writers, medians, strict=True):
            print_measurement(f"{label}, {state}", result)
        if len(medians) == 2:
            ratios = [f"{baseline / value:.1f}" for value, baseline in zip(medians[0][:3], medians[1][:3], strict=True)]
            print_row(f"promptfoo divided by `directory eval`, {state}", *ratios, "")


def main() -> None:
    endpoint = InstantEndpoint()
    print_header(["what", "time", "CPU time", "memory", "model calls"])
    with create_workspace() as workspace:
        # An installed package has its bytecode, so compile it before anything is measured.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(workspace / "bytecode")
        endpoint.measure_command(write_project(workspace / "warm-up", endpoint.url, 1, 1), workspace / "warm-up")
        compare_with_promptfoo(endpoint, workspace)

        root = workspace / "many-cases"
        argv = write_project(root, endpoint.url, 30, 200)
        print_measurement("30 profiles, 200 cases, nothing cached", endpoint.measure_command(argv, root))
        print_measurement("30 profiles, 200 cases, all cached", endpoint.measure_command(argv, root))

        root = workspace / "large"
        argv = write_project(root, endpoint.url, 1000, 20)
        for arguments in ("init -q", "add .", "-c user.name=A -c user.email=a@example.com commit -qm Base"):
            subprocess.run(["git", *arguments.split()], cwd=root, check=True)
        with (root / "agents/agent-1.md").open("a") as file:
            file.write("Be brief.\n")
        result = endpoint.measure_command([*argv, "--against", "HEAD"], root)
        print_measurement("1,000 profiles, 20 cases, one leaf changed, `--against`", result)


if __name__ == "__main__":
    main()
