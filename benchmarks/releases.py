"""Measure reads at a label, a rollback's way to 1,000 subscribers, and the promotion of 1,000 profiles.

python -m benchmarks.releases [reads] [rollback] [promotion]
"""

import argparse
import selectors
import shutil
import socket
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.clients import SUBSCRIBER_COUNT, open_event_stream
from benchmarks.corpus import make_corpus
from benchmarks.measurement import (
    compare_reads,
    compute_column_medians,
    measure_command,
    print_read_comparison,
    read_cpu_seconds,
)
from benchmarks.report import format_duration, print_duration_ratio, print_header, print_result
from benchmarks.servers import (
    DIRECTORY_COMMAND,
    TOKEN,
    RunningServer,
    create_workspace,
    fetch_body,
    serve_bare_starlette,
    serve_directory,
)
from directory import Client, Directory
from directory.filesystem.atomic_write import create_file, sync_directory
from directory.operation import TEMPLATE_MEDIA_TYPE
from directory.server.main import raise_descriptor_limit

_ROUND_COUNT = 5


def append_text(root: Path, ids: list[str], text: str) -> None:
    for id in ids:
        with (root / "agents" / f"{id}.md").open("a", encoding="utf-8") as file:
            file.write(text)


def measure_reads(root: Path) -> None:
    ids_by_hops = make_corpus(root, 180)
    with Directory(root) as directory:
        directory.promote("production", all=True)
        append_text(root, ids_by_hops[0], "A canary.\n")
        directory.promote("production", all=True, percent=10)
    with serve_directory(root) as server, serve_bare_starlette() as baseline:
        for hops in (0, 4, 8):
            paths = [f"/v1/agents/{id}@production/prompt?key=user-{n}" for id in ids_by_hops[hops] for n in range(30)]
            size_bytes = round(statistics.mean(len(fetch_body(server.port, path)) for path in paths))
            comparison = compare_reads(server.build_load(paths), baseline.build_load([f"/{size_bytes}"]), 11)
            label = f"keyed `/prompt` at a label with a canary, {hops} hops"
            print_read_comparison(label, comparison, "bare Starlette", target="≥ 1")


def measure_propagation(server: RunningServer, id: str, live_client: Client, version: str) -> tuple[float, ...]:
    """Roll back, and return the seconds until each subscriber has the event, and until each has read `version`.

    The third figure is the server's CPU time for both.

    A live client stops serving the old version when it gets the event. Each subscriber here is a pair of sockets that
    does what one does: 1,000 real clients in one process would measure the contention of their threads for the GIL.
    """
    request = f"GET /v1/agents/{id}/prompt HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: {TEMPLATE_MEDIA_TYPE}\r\n\r\n"
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        writer = stack.enter_context(Client(server.url, token=TOKEN))
        writer.release_log("production")
        live_client.prompt(id)
        for _ in range(SUBSCRIBER_COUNT):
            stream = stack.enter_context(open_event_stream(server))
            reader = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            reader.sendall(b"GET /v1/access HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
            stream.recv(65536)
            reader.recv(65536)
            selector.register(stream, selectors.EVENT_READ, reader)
            selector.register(reader, selectors.EVENT_READ)
        pending_count = SUBSCRIBER_COUNT
        start_cpu_seconds = read_cpu_seconds(server.pid)
        start_time = time.perf_counter()
        writer.rollback("production")
        while pending_count:
            ready = selector.select(30)
            if not ready:
                raise RuntimeError(f"{pending_count} subscribers did not get the rollback within 30 s")
            for key, _ in ready:
                data = key.fileobj.recv(65536)
                if key.data and b"releases::on-change" in data:
                    event_seconds = time.perf_counter() - start_time
                    key.data.sendall(request.encode())
                elif not key.data and f'{version}"'.encode() in data:
                    pending_count -= 1
        read_seconds = time.perf_counter() - start_time
        cpu_seconds = read_cpu_seconds(server.pid) - start_cpu_seconds
    if not live_client.prompt(id).endswith(version):
        raise RuntimeError("the live client did not follow the rollback")
    return event_seconds, read_seconds, cpu_seconds


def measure_rollback(root: Path) -> None:
    raise_descriptor_limit()
    id = make_corpus(root, 20)[0][0]
    versions = [f"Version {index}." for index in range(_ROUND_COUNT + 1)]
    with Directory(root) as directory:
        for version in versions:
            append_text(root, [id], f"{version}\n")
            directory.promote("production", [id])
    with serve_directory(root) as server, Client(server.url, live=True) as client:
        rounds = [measure_propagation(server, f"{id}@production", client, version) for version in versions[-2::-1]]
    event_durations, read_durations, cpu_durations = zip(*rounds, strict=True)
    print_durations(f"a rollback, to its event at the last of {SUBSCRIBER_COUNT:,} subscribers", event_durations)
    print_durations("the same, until each has read the new version", read_durations)
    print_result("the server's CPU time for both", format_duration(statistics.median(cpu_durations)))


def print_durations(label: str, durations: Sequence[float]) -> None:
    figure = f"{format_duration(statistics.median(durations))}, worst {format_duration(max(durations))}"
    print_result(label, figure, target="≤ 250 ms")


def measure_synced_copies(paths: list[Path], output_directory: Path) -> float:
    """Return the seconds that it takes to write and sync a copy of each of `paths`."""
    contents = [path.read_bytes() for path in paths]
    output_directory.mkdir()
    start_time = time.perf_counter()
    for index, data in enumerate(contents):
        create_file(output_directory / str(index), data)
    sync_directory(output_directory)
    duration = time.perf_counter() - start_time
    shutil.rmtree(output_directory)
    return duration


def measure_promotion(root: Path) -> None:
    ids_by_hops = make_corpus(root, 1000)
    releases_directory = root / ".agent-releases"
    promote_command = [DIRECTORY_COMMAND, "releases", "promote", "production", "--all"]
    rounds = []
    for index in range(_ROUND_COUNT):
        shutil.rmtree(releases_directory, ignore_errors=True)
        first_seconds = measure_command(promote_command, cwd=root)
        sync_seconds = measure_synced_copies(list(releases_directory.glob("snapshots/*")), root / "copies")
        append_text(root, ids_by_hops[0], f"Edit {index}.\n")
        second_seconds = measure_command(promote_command, cwd=root)
        check_seconds = measure_command(
            [DIRECTORY_COMMAND, "check", "--agents", root / "agents", "--root", root.parent]
        )
        rounds.append((first_seconds, second_seconds, check_seconds + sync_seconds))
    first_seconds, second_seconds, baseline_seconds = compute_column_medians(rounds)
    baseline_name = "`check`, and syncing 1,000 files"
    print_duration_ratio("promoting 1,000 new profiles", first_seconds, baseline_seconds, baseline_name, target="≤ 2")
    print_duration_ratio("promoting 1,000 changed ones", second_seconds, baseline_seconds, baseline_name, target="≤ 2")


def main() -> None:
    benchmarks = {"reads": measure_reads, "rollback": measure_rollback, "promotion": measure_promotion}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(benchmarks))
    options = parser.parse_args()
    print_header()
    with create_workspace() as workspace:
        for name in options.parts:
            benchmarks[name](workspace / name)


if __name__ == "__main__":
    main()
