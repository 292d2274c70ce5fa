"""Measure elapsed time, HTTP throughput, memory and CPU time."""

import ctypes
import json
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.report import print_result

T = TypeVar("T")

ROUND_SECONDS = 0.15
"""The duration of one side's load in an interleaved round. It is short, so that both sides see the same machine."""


class LoadResult(NamedTuple):
    requests_per_second: float
    p99_seconds: float
    request_count: int


class ReadLoad(NamedTuple):
    """GETs of random members of `paths`, sent to the server `pid` that listens on `port`."""

    pid: int
    port: int
    paths: Sequence[str]
    token: str | None = None
    connections: int = 16


class Comparison(NamedTuple):
    """The medians of two sides' figures, and the quartiles of their ratio within a round."""

    value: float
    baseline: float
    ratio: float
    lower_quartile: float
    upper_quartile: float

    def format_ratio(self) -> str:
        return f"{self.ratio:.2f} ({self.lower_quartile:.2f} to {self.upper_quartile:.2f})"


class ReadComparison(NamedTuple):
    per_second: Comparison
    per_cpu_second: Comparison
    """By the server's CPU time, which other load affects less."""


def run_wrk(
    port: int, paths: Sequence[str], seconds: float = 4, connections: int = 16, token: str | None = None
) -> LoadResult:
    """Send GETs to random members of `paths` with `wrk`. Raise `RuntimeError` if any request fails."""
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. On Debian: apt-get install wrk")
    script = f"""
        local paths, requests = {{{", ".join(map(json.dumps, paths))}}}, {{}}
        function init()
          for i, path in ipairs(paths) do requests[i] = wrk.format("GET", path) end
          math.randomseed({random.getrandbits(30)})
          print("STARTED")
          io.flush()
        end
        function request() return requests[math.random(#requests)] end
        function done(summary, latency)
          local errors = summary.errors
          print("RESULT", summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e6,
                errors.connect + errors.read + errors.write + errors.status)
        end
    """
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script)
        file.flush()
        argv = ["wrk", "-t1", f"-c{connections}", f"-d{int(seconds) + 1}s", "-s", file.name, f"http://127.0.0.1:{port}"]
        if token:
            argv += ["--header", f"Authorization: Bearer {token}"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
            # `-d` takes only whole seconds. On SIGINT, wrk stops within 100 ms and reports the actual duration.
            process.stdout.readline()
            time.sleep(seconds)
            process.send_signal(signal.SIGINT)
            stdout = process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, argv)
    request_count, duration, p99_seconds, error_count = map(float, stdout.partition("RESULT")[2].split())
    if error_count:
        raise RuntimeError(f"{error_count:g} requests to port {port} failed")
    return LoadResult(request_count / duration, p99_seconds, int(request_count))


def run_interleaved(sides: Sequence[Callable[[], T]], round_count: int) -> list[list[T]]:
    """Call each of `sides` once in each round, and return the results of each side. Odd rounds reverse the order."""
    results = [[] for _ in sides]
    order = list(zip(sides, results, strict=True))
    for _ in range(round_count):
        for measure, side_results in order:
            side_results.append(measure())
        order.reverse()
    return results


def compare_rounds(values: Sequence[float], baselines: Sequence[float]) -> Comparison:
    """Compare two results of `run_interleaved`. Drift in the machine's speed cancels out within a round."""
    ratios = [value / baseline for value, baseline in zip(values, baselines, strict=True)]
    lower_quartile, median, upper_quartile = statistics.quantiles(ratios, method="inclusive")
    return Comparison(statistics.median(values), statistics.median(baselines), median, lower_quartile, upper_quartile)


def compare_reads(
    load: ReadLoad, baseline: ReadLoad, round_count: int = 21, round_seconds: float = ROUND_SECONDS
) -> ReadComparison:
    """Compare the request rates of `load` and `baseline` in `round_count` interleaved rounds."""
    sides = [partial(_measure_read_rates, load, round_seconds), partial(_measure_read_rates, baseline, round_seconds)]
    rounds, baseline_rounds = run_interleaved(sides, round_count)
    rates, cpu_rates = zip(*rounds, strict=True)
    baseline_rates, baseline_cpu_rates = zip(*baseline_rounds, strict=True)
    return ReadComparison(compare_rounds(rates, baseline_rates), compare_rounds(cpu_rates, baseline_cpu_rates))


def _measure_read_rates(load: ReadLoad, seconds: float) -> tuple[float, float]:
    """Return the requests per second, and per second of the server's CPU time."""
    start_cpu_seconds = read_cpu_seconds(load.pid)
    result = run_wrk(load.port, load.paths, seconds, load.connections, load.token)
    while not result.request_count:  # The server was not scheduled during the round.
        result = run_wrk(load.port, load.paths, seconds, load.connections, load.token)
    return result.requests_per_second, result.request_count / (read_cpu_seconds(load.pid) - start_cpu_seconds)


def print_read_comparison(label: str, comparison: ReadComparison, baseline_name: str, *, target: str = "") -> None:
    """Print one row for the rates by elapsed time, and one for those by CPU time."""
    print_rate_comparison(label, comparison.per_second, baseline_name, target=target)
    print_rate_comparison("the same, by the server's CPU time", comparison.per_cpu_second, baseline_name)


def print_rate_comparison(label: str, rates: Comparison, baseline_name: str, *, target: str = "") -> None:
    baseline = f"{rates.baseline:,.0f}/s, {baseline_name}"
    print_result(label, f"{rates.value:,.0f}/s", baseline=baseline, ratio=rates.format_ratio(), target=target)


def compute_column_medians(rows: Iterable[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def measure_call(function: Callable[[], object], repeat: int = 1) -> float:
    """Call `function` `repeat` times, and return the median duration in seconds."""
    durations = []
    for _ in range(repeat):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_command(argv: Sequence[str | Path], cwd: Path | None = None) -> float:
    """Run `argv` once with its output discarded, and return the duration in seconds."""
    run = partial(subprocess.run, argv, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return measure_call(run)


def measure_commands(*commands: Sequence[str], repeat: int = 11) -> list[float]:
    """Return each command's median duration in seconds, after one warm-up round.

    The commands are interleaved, so that background load affects them equally.
    """
    rounds = []
    for _ in range(repeat + 1):
        rounds.append([measure_command(argv) for argv in commands])
    return compute_column_medians(rounds[1:])


def read_memory_mb(pid: int) -> float:
    """Return the resident set size of process `pid`. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = int(re.findall(r"VmRSS:\s+(\d+)", status)[0])
    return kibibytes * 1024 / 1e6


def read_cpu_seconds(pid: int) -> float:
    """Return the user and system CPU time of process `pid`. Linux only."""
    clock_id = ctypes.c_int()  # /proc/PID/stat has a resolution of only 10 ms.
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock_id)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock_id.value)
