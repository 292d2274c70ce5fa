"""Measure reads, event latency, startup time, memory and idle CPU, with 10,000 profiles of about 7 KB.

python -m benchmarks.core [reads] [changes] [startup]
"""

import argparse
import http.client
import statistics
import sys
import threading
import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from benchmarks.corpus import make_corpus
from benchmarks.measurement import (
    compare_reads,
    compute_column_medians,
    measure_commands,
    print_rate_comparison,
    print_read_comparison,
    read_cpu_seconds,
    read_memory_mb,
    run_wrk,
)
from benchmarks.report import format_duration, print_duration_ratio, print_header, print_result
from benchmarks.servers import (
    DIRECTORY_COMMAND,
    RunningServer,
    create_workspace,
    fetch_body,
    fetch_paths,
    serve_bare_starlette,
    serve_directory,
)

PROFILE_COUNT = 10_000
ROUND_COUNT = 3
IDLE_SECONDS = 40
SUSTAINED_SECONDS = 3
BASELINE_IMPORTS = "import click, yaml, pydantic\nclass Model(pydantic.BaseModel):\n    name: str"


def build_paths(profile_ids: Iterable[str], suffix: str = "") -> list[str]:
    return [f"/v1/agents/{profile_id}{suffix}" for profile_id in profile_ids]


def measure_reads(server: RunningServer, bare: RunningServer, ids_by_hops: dict[int, list[str]], suffix: str) -> None:
    """Compare the rate of `GET /v1/agents/{id}{suffix}` with that of `bare` for responses of the same size."""
    all_paths = build_paths(chain.from_iterable(ids_by_hops.values()), suffix)
    fetch_paths(server.port, all_paths)  # In a large project, this second read is the one that is cached.

    for hops, target in ((2, "≥ 1.0"), (8, "≥ 0.8")):
        paths = build_paths(ids_by_hops[hops], suffix)
        size_bytes = round(statistics.mean(len(fetch_body(server.port, path)) for path in paths[:50]))
        comparison = compare_reads(server.build_load(paths), bare.build_load([f"/{size_bytes}"]))
        label = f"`GET /v1/agents/{{id}}{suffix}`, {hops} hops, {len(paths):,} ids, {size_bytes // 1000} KB"
        print_read_comparison(label, comparison, "bare Starlette", target=target)
        if hops == 2:
            # Short rounds would hide a slowdown that a poll starts and that lasts as long as the load.
            sustained = compare_reads(
                server.build_load(paths), bare.build_load([f"/{size_bytes}"]), 5, SUSTAINED_SECONDS
            )
            label = f"the same, in rounds of {SUSTAINED_SECONDS} s"
            print_rate_comparison(label, sustained.per_second, "bare Starlette", target=target)

    two_hop_paths = build_paths(ids_by_hops[2], suffix)
    comparison = compare_reads(server.build_load(all_paths), server.build_load(two_hop_paths), round_count=7)
    print_rate_comparison(f"over all {PROFILE_COUNT:,} ids", comparison.per_second, "at 2 hops", target="≥ 0.7")


def measure_first_pass_memory(server: RunningServer, ids_by_hops: dict[int, list[str]]) -> None:
    for suffix in ("", "/prompt"):
        fetch_paths(server.port, build_paths(chain.from_iterable(ids_by_hops.values()), suffix))
    fetch_body(server.port, "/v1/agents")
    memory = f"{read_memory_mb(server.pid):.0f} MB"
    print_result("memory after reading every profile once each way, and the list", memory, target="≤ 200 MB")


def measure_resource_usage(server: RunningServer) -> None:
    fetch_body(server.port, "/v1/agents")
    print_result("memory with every response cached", f"{read_memory_mb(server.pid):.0f} MB")
    time.sleep(2)
    initial_cpu_seconds = read_cpu_seconds(server.pid)
    time.sleep(IDLE_SECONDS)
    utilization = (read_cpu_seconds(server.pid) - initial_cpu_seconds) / IDLE_SECONDS
    print_result("CPU when idle", f"{utilization:.1%} of a core", target="≤ 2%")


def append_line_atomically(path: Path) -> None:
    """Append a line as a text editor would: write a temporary file, and rename it over `path`."""
    temporary_path = path.with_name(".draft")
    temporary_path.write_bytes(path.read_bytes() + b"More.\n")
    temporary_path.replace(path)


def measure_event_latency(server: RunningServer, path: Path) -> float:
    """Return the median seconds from modifying `path` to receiving its event."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("GET", "/v1/events")
    stream = connection.getresponse()
    durations = []
    for _ in range(21):
        time.sleep(0.23)
        start_time = time.perf_counter()
        append_line_atomically(path)
        while not stream.readline().startswith(b"data:"):
            pass
        durations.append(time.perf_counter() - start_time)
    connection.close()
    return statistics.median(durations)


def measure_external_changes(root: Path) -> None:
    ids_by_hops = make_corpus(root, PROFILE_COUNT, descendant_count=PROFILE_COUNT // 2)
    base_file = root / "agents" / "p00000.md"
    leaf_file = root / "agents" / f"{ids_by_hops[8][-1]}.md"
    paths = build_paths(chain.from_iterable(ids_by_hops.values()))
    stopped = threading.Event()

    def save_base_every_second() -> None:
        while not stopped.wait(1):
            append_line_atomically(base_file)

    with serve_directory(root, ready_path="/v1/agents") as server:
        fetch_paths(server.port, paths * 2)
        baseline_p99 = run_wrk(server.port, paths, seconds=5).p99_seconds
        threading.Thread(target=save_base_every_second).start()
        try:
            p99 = run_wrk(server.port, paths, seconds=5).p99_seconds
        finally:
            stopped.set()
        label = f"read p99 while a base with {PROFILE_COUNT // 2:,} descendants is saved each second"
        print_duration_ratio(label, p99, baseline_p99, "with no saves", target="< 10")

        latency = measure_event_latency(server, leaf_file)
        print_result("an external save, to its event at a subscriber", format_duration(latency), target="≤ 25 ms")
        latency = measure_event_latency(server, base_file)
        print_result(f"the same with {PROFILE_COUNT // 2:,} descendants", format_duration(latency), target="≤ 100 ms")


def measure_startup(root: Path, profile_id: str) -> None:
    rounds = []
    for _ in range(ROUND_COUNT):
        with serve_bare_starlette(root / "agents") as server:
            durations = [server.startup_seconds]
        for ready_path in (f"/v1/agents/{profile_id}", "/v1/agents?limit=1"):
            with serve_directory(root, ready_path=ready_path) as server:
                durations.append(server.startup_seconds)
        rounds.append(durations)
    baseline, first_response, first_list = compute_column_medians(rounds)
    baseline_name = "bare Starlette and `frontmatter.load`"
    print_duration_ratio("start to the first response", first_response, baseline, baseline_name, target="≤ 1.5")
    print_duration_ratio("start to the first list, which needs every file", first_list, baseline, "the same")


def measure_get_command(root: Path, profile_count: int, profile_id: str) -> None:
    seconds, baseline = measure_commands(
        [DIRECTORY_COMMAND, "get", profile_id, "--root", str(root)],
        [sys.executable, "-c", BASELINE_IMPORTS],
    )
    label = f"`directory get`, 8 hops, {profile_count:,} profiles"
    print_duration_ratio(label, seconds, baseline, "importing click, yaml and pydantic", target="≤ 2")


def measure_serving(root: Path) -> None:
    ids_by_hops = make_corpus(root, PROFILE_COUNT)
    with serve_directory(root, ready_path="/v1/agents?limit=1") as server:
        measure_first_pass_memory(server, ids_by_hops)
        with serve_bare_starlette() as bare:
            for suffix in ("", "/prompt"):
                measure_reads(server, bare, ids_by_hops, suffix)
        measure_resource_usage(server)


def measure_cold_starts(root: Path) -> None:
    profile_id = make_corpus(root / "large", PROFILE_COUNT)[8][0]
    make_corpus(root / "small", 100)
    measure_startup(root / "large", profile_id)
    measure_get_command(root / "small", 100, profile_id)
    measure_get_command(root / "large", PROFILE_COUNT, profile_id)


def main() -> None:
    benchmarks = {"reads": measure_serving, "changes": measure_external_changes, "startup": measure_cold_starts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(benchmarks))
    options = parser.parse_args()
    print_header()
    with create_workspace() as workspace:
        for name in options.parts:
            benchmarks[name](workspace / name)


if __name__ == "__main__":
    main()
