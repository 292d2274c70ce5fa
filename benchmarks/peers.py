"""Compare Agent Directory with two prompt registries, with bare Starlette and nginx as upper bounds. Linux only.

The servers run on loopback, with default settings except that telemetry and MLflow's job runners are off. One is under
load at a time, in interleaved rounds. Each stores the same prompts, which are verified before the reads and again after
the writes.
"""

import argparse
import http.client
import json
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from benchmarks.baseline_servers import (
    REPO,
    DirectoryAdapter,
    MLflowAdapter,
    NginxAdapter,
    PhoenixAdapter,
    Prompt,
    ServerAdapter,
    StarletteAdapter,
    WriteRequest,
)
from benchmarks.chart import Bar, Panel, render_chart
from benchmarks.corpus import generate_markdown, make_profile_id
from benchmarks.measurement import compare_rounds, run_interleaved, run_wrk
from benchmarks.report import format_duration, print_header, print_row
from benchmarks.servers import TOKEN, RunningServer, create_workspace, fetch_body, find_free_port, start_server

PROMPT_COUNT = 200
SHARED_BYTES = 2000
UNIQUE_BYTES = 5000
READ_ROUND_COUNT = 3
READ_ROUND_SECONDS = 1
WRITE_ROUND_COUNT = 9
WRITE_ROUND_SECONDS = 0.4
STARTUP_SECONDS = 3
"""A server is restarted until its startups have taken this long."""
TARGET_RATIOS_BY_WRITER_COUNT = {1: 2, 4: 4}
ADAPTER_CLASSES = (DirectoryAdapter, MLflowAdapter, PhoenixAdapter, StarletteAdapter, NginxAdapter)


class Metric(NamedTuple):
    title: str
    format_value: Callable[[float], str]
    higher_is_better: bool
    target_ratio: float
    """Agent Directory's value divided by that of the better registry."""


def format_rate(rate: float) -> str:
    return f"{rate:,.0f}"


def format_megabytes(size_bytes: float) -> str:
    decimals = 1 if size_bytes < 1e7 else 0
    return f"{size_bytes / 1e6:,.{decimals}f} MB"


READ_RATE = Metric("Reads per second", format_rate, higher_is_better=True, target_ratio=30)
WRITE_RATES = {
    count: Metric(f"Writes per second, {count} at a time", format_rate, higher_is_better=True, target_ratio=ratio)
    for count, ratio in TARGET_RATIOS_BY_WRITER_COUNT.items()
}
STARTUP_TIME = Metric("Start to the first prompt", format_duration, higher_is_better=False, target_ratio=0.1)
INSTALL_SIZE = Metric("Install size", format_megabytes, higher_is_better=False, target_ratio=0.1)
MEMORY = Metric("Memory", format_megabytes, higher_is_better=False, target_ratio=0.2)
METRICS = (READ_RATE, *WRITE_RATES.values(), STARTUP_TIME, INSTALL_SIZE, MEMORY)

Results = dict[Metric, dict[str, list[float]]]
"""The figure of each round, by metric and server name."""


class Peer(NamedTuple):
    adapter: ServerAdapter
    server: RunningServer
    prompts: list[Prompt]


def make_prompts() -> list[Prompt]:
    rng = random.Random(1)
    shared_text = generate_markdown(SHARED_BYTES, rng).strip()
    prompts = []
    for index in range(PROMPT_COUNT):
        unique_text = generate_markdown(UNIQUE_BYTES, rng).strip()
        prompts.append(Prompt(make_profile_id(index), shared_text, unique_text))
    return prompts


def send_requests(port: int, requests: Iterable[WriteRequest]) -> int:
    """Send `requests` sequentially on one connection, and return how many were sent."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    request_count = 0
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        for request in requests:
            connection.request(request.method, request.path, json.dumps(request.body).encode(), headers)
            response = connection.getresponse()
            body = response.read()
            if response.status >= 300:
                raise RuntimeError(f"{request.method} {request.path} returned status {response.status}: {body[:300]!r}")
            request_count += 1
    return request_count


def verify_prompts(peer: Peer) -> None:
    for prompt in peer.prompts:
        body = fetch_body(peer.server.port, peer.adapter.get_read_path(prompt))
        if not peer.adapter.contains_prompt(body, prompt):
            raise RuntimeError(f"{peer.adapter.name} did not return the expected text of {prompt.name}")


def measure_write_rate(peer: Peer, writer_count: int) -> float:
    """Return new versions written per second, and update `peer.prompts`. Writers use disjoint prompts."""
    adapter, server, prompts = peer

    def generate_updates(writer_index: int) -> Iterable[WriteRequest]:
        indexes = range(writer_index, len(prompts), writer_count)
        for index in cycle(random.sample(indexes, len(indexes))):
            if time.perf_counter() - start_time > WRITE_ROUND_SECONDS:
                return
            new_text = prompts[index].unique_text[:-16] + os.urandom(8).hex()
            prompts[index] = prompts[index]._replace(unique_text=new_text)
            yield adapter.build_update_request(prompts[index])

    def run_writer(writer_index: int) -> int:
        return send_requests(server.port, generate_updates(writer_index))

    start_time = time.perf_counter()
    with ThreadPoolExecutor(writer_count) as pool:
        write_count = sum(pool.map(run_writer, range(writer_count)))
    return write_count / (time.perf_counter() - start_time)


def read_process_group_memory(group_id: int) -> int:
    """Return the group's total proportional set size in bytes, which counts shared pages once."""
    total_bytes = 0
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if os.getpgid(int(process_directory.name)) == group_id:
                rollup = (process_directory / "smaps_rollup").read_text()
                total_bytes += int(re.findall(r"\nPss:\s+(\d+)", rollup)[0]) * 1024
    return total_bytes


@contextmanager
def start_peer(adapter: ServerAdapter, ready_path: str) -> Iterator[RunningServer]:
    with ExitStack() as stack:
        with chdir(adapter.data_directory):
            port = find_free_port()
            argv = adapter.build_command(port)
            server = stack.enter_context(start_server(argv, port, ready_path, adapter.environment))
        yield server


def measure_read_rate(peer: Peer) -> float:
    paths = [peer.adapter.get_read_path(prompt) for prompt in peer.prompts]
    return run_wrk(peer.server.port, paths, READ_ROUND_SECONDS).requests_per_second


def measure_peers(peers: list[Peer], measure: Callable[[Peer], float], round_count: int) -> dict[str, list[float]]:
    rounds = run_interleaved([partial(measure, peer) for peer in peers], round_count)
    return {peer.adapter.name: values for peer, values in zip(peers, rounds, strict=True)}


def measure_under_load(adapters: list[ServerAdapter]) -> Results:
    """Start every server and store the prompts in it. Then measure its rates and its memory."""
    results = {}
    with ExitStack() as stack:
        peers = []
        for adapter in adapters:
            print(f"{time.strftime('%X')} Starting {adapter.name}", file=sys.stderr)
            prompts = make_prompts()
            requests = list(adapter.prepare_prompts(prompts))
            server = stack.enter_context(start_peer(adapter, adapter.health_path or adapter.get_read_path(prompts[0])))
            send_requests(server.port, requests)
            peers.append(Peer(adapter, server, prompts))
            verify_prompts(peers[-1])
        measure_peers(peers, measure_read_rate, 1)  # Warm-up.
        results[READ_RATE] = measure_peers(peers, measure_read_rate, READ_ROUND_COUNT)

        writable_peers = [peer for peer in peers if peer.adapter.supports_writes]
        for writer_count, metric in WRITE_RATES.items():
            measure = partial(measure_write_rate, writer_count=writer_count)
            results[metric] = measure_peers(writable_peers, measure, WRITE_ROUND_COUNT)
        for peer in writable_peers:
            verify_prompts(peer)
        results[MEMORY] = measure_peers(peers, lambda peer: read_process_group_memory(peer.server.pid), 1)
    return results


def measure_startup(adapter: ServerAdapter) -> float:
    """Return the median seconds to the first prompt. An earlier start has created the database and the bytecode."""
    ready_path = adapter.get_read_path(make_prompts()[0])
    durations = []
    while len(durations) < 5 and sum(durations) < STARTUP_SECONDS:
        with start_peer(adapter, ready_path) as server:
            durations.append(server.startup_seconds)
    return statistics.median(durations)


def format_ratio(metric: Metric, rounds_by_name: dict[str, list[float]]) -> str:
    """Return the ratio of Agent Directory to the better registry, with its quartiles if there are several rounds."""
    select_best = max if metric.higher_is_better else min
    registries = [rounds_by_name[MLflowAdapter.name], rounds_by_name[PhoenixAdapter.name]]
    baselines = select_best(registries, key=statistics.median)
    values = rounds_by_name[DirectoryAdapter.name]
    if len(values) == 1:
        return f"{values[0] / baselines[0]:.3g}"
    return compare_rounds(values, baselines).format_ratio()


def print_table(results: Results, versions: dict[str, str]) -> None:
    server_columns = [f"{name} {version}" for name, version in versions.items()]
    print_header(["", *server_columns, "ratio to the better registry", "target"])
    for metric in METRICS:
        cells = []
        for name in versions:
            values = results[metric].get(name)
            cells.append(metric.format_value(statistics.median(values)) if values else "")
        operator = "≥" if metric.higher_is_better else "≤"
        print_row(metric.title, *cells, format_ratio(metric, results[metric]), f"{operator} {metric.target_ratio:g}")


def build_panel(metric: Metric, results: Results) -> Panel:
    bars = []
    for name, values in results[metric].items():
        median = statistics.median(values)
        bars.append(Bar(name, median, metric.format_value(median)))
    note = "more is better" if metric.higher_is_better else "less is better"
    return Panel(metric.title, note, bars)


def clean_environment() -> None:
    # An inherited variable could point a server at the user's own database, which the benchmark would write to.
    for name in list(os.environ):
        if name.startswith(("MLFLOW_", "PHOENIX_", "DIRECTORY_", "OTEL_")):
            del os.environ[name]
    # Without cached bytecode, each timed start would include compilation.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_cache = user_cache_path("agent-directory") / "peers"
    parser.add_argument("--cache", type=Path, default=default_cache, help="directory for the virtual environments")
    parser.add_argument("--chart", type=Path, default=REPO / "docs/peers.svg", help="output path of the chart")
    options = parser.parse_args()
    clean_environment()
    with create_workspace() as workspace:
        adapters = [adapter_class(options.cache.absolute(), workspace) for adapter_class in ADAPTER_CLASSES]
        versions = {adapter.name: adapter.install() for adapter in adapters}
        results = measure_under_load(adapters)
        results[STARTUP_TIME] = {adapter.name: [measure_startup(adapter)] for adapter in adapters}
        results[INSTALL_SIZE] = {adapter.name: [adapter.measure_install_size()] for adapter in adapters}
    print_table(results, versions)
    panels = [build_panel(metric, results) for metric in METRICS]
    svg = render_chart("Agent Directory and its peers", panels, DirectoryAdapter.name)
    options.chart.write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
