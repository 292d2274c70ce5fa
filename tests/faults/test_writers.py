"""Killed and concurrent writers lose no text, and no reader gets a stale or torn one."""

import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import pytest

from directory import Directory
from directory.backends.resource_kinds import AGENTS
from directory.store import history
from tests.faults import workers
from tests.faults.history_checker import (
    Operation,
    choose_count,
    find_stale_reads,
    make_marked_profile,
    parse_file_marker,
    parse_marker,
    start_mirror,
)
from tests.helpers import make_profile_text, start_server_process, write_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's atomic exchange of files")

FIRST_MARKER = "the first text"
CLI_WITH_UNLIMITED_HISTORY = [
    sys.executable,
    "-c",
    "from directory.store import history; history.MAX_RECORDS = 10**6; from directory.cli import main; main()",
]


def read_history_markers(directory, *ids):
    markers = set()
    for id in ids:
        for record in history.list_records(directory.workspace.store.layers, AGENTS, id):
            text = history.read_record(record)
            if text:  # A kill may truncate a record, but only before its text is replaced.
                markers.add(parse_file_marker(text.data))
    return markers


def start_and_kill_writer(root, round_index, rng):
    """Return the markers whose writes completed, and the marker of the last write that started."""
    receiver, sender = workers.PROCESS_CONTEXT.Pipe(duplex=False)
    writer = workers.PROCESS_CONTEXT.Process(target=workers.write_until_killed, args=(root, round_index, sender))
    writer.start()
    sender.close()
    messages = [receiver.recv()]
    time.sleep(rng.uniform(0, 0.06))
    assert writer.is_alive()
    writer.kill()
    writer.join()
    with receiver, suppress(EOFError):
        while True:
            messages.append(receiver.recv())
    completed_markers = [marker for state, marker in messages if state == "completed"]
    return completed_markers, messages[-1][1]


def test_killed_writer_leaves_complete_files_and_loses_no_text(root, agents):
    rng = random.Random(1)
    kill_count = choose_count(15, 1000)
    write_count = 0
    previous_marker = FIRST_MARKER
    write_file(agents / "base.md", make_marked_profile(previous_marker))
    write_file(agents / "child.md", make_profile_text("", extends="base"))
    for round_index in range(kill_count):
        previous_base_id = Directory(root).get("child").extends
        completed_markers, pending_marker = start_and_kill_writer(root, round_index, rng)

        directory = Directory(root)
        listing = directory.list()
        assert not listing.problems
        assert not [row.id for row in listing.agents if row.error or row.inheritance_error]
        written_markers = [previous_marker, *completed_markers]
        current_marker = parse_marker(directory.prompt("child"))
        assert current_marker in (written_markers[-1], pending_marker)
        history_ids = history.list_ids(directory.workspace.store.layers, AGENTS)
        round_ids = [id for id in history_ids if f"-{round_index}-" in id or id == previous_base_id]
        assert set(written_markers) - {current_marker} <= read_history_markers(directory, *round_ids)

        previous_marker = current_marker
        write_count += len(completed_markers)
        # Delete what an interrupted rename or create left, which also shows that the lock was released.
        for row in listing.agents:
            if not row.builtin and row.id not in ("child", directory.get("child").extends):
                directory.delete(row.id)
    print(f"{kill_count} kills, {write_count} acknowledged writes")


@pytest.mark.parametrize("editor_count", [0, 2])
def test_eight_writers_of_one_id_cause_no_lost_write_and_no_stale_or_torn_read(root, agents, editor_count):
    write_count = choose_count(5, 150)
    reads = []
    stop_event = threading.Event()
    path = write_file(agents / "shared.md", make_marked_profile(FIRST_MARKER))
    directory = Directory(root)
    with (
        start_server_process("--root", root, command=CLI_WITH_UNLIMITED_HISTORY) as server,
        start_mirror(server.url) as mirror,
        ProcessPoolExecutor(10, workers.PROCESS_CONTEXT) as pool,
    ):

        def read_until_stopped():
            while not stop_event.wait(0.002):
                start_time = time.monotonic()
                marker = parse_marker(server.http.get("/v1/agents/shared/prompt").text)
                reads.append(Operation(marker, start_time, time.monotonic()))

        reader = threading.Thread(target=read_until_stopped)
        reader.start()
        try:
            writer_futures = [
                pool.submit(workers.update_with_revisions, target, f"writer {index}", write_count)
                for index, target in enumerate([server.url, str(root)] * 4)
            ]
            editor_futures = [
                pool.submit(workers.save_externally, path, f"editor {index}", write_count * 6)
                for index in range(editor_count)
            ]
            writer_logs = [future.result() for future in writer_futures]
            editor_logs = [future.result() for future in editor_futures]
        finally:
            stop_event.set()
            reader.join()
        mirror.assert_converges_to(directory)

    writes = [Operation(FIRST_MARKER, 0, 0)]
    for log in writer_logs + editor_logs:
        writes += log.writes
        reads += log.reads
    assert find_stale_reads(writes, reads) == []

    replaced_by_writers = [marker for log in writer_logs for marker in log.replaced_markers]
    assert len(replaced_by_writers) == 8 * write_count
    assert len(set(replaced_by_writers)) == len(replaced_by_writers), "two writes replaced the same revision"

    replaced_by_editors = {marker for log in editor_logs for marker in log.replaced_markers}
    stored_markers = read_history_markers(directory, "shared") | {parse_marker(directory.prompt("shared"))}
    assert {write.marker for write in writes} == stored_markers | replaced_by_editors
    assert sum(event.op == "update" for event in mirror.events) == 4 * write_count
    print(f"{len(writes) - 1} writes, {len(reads)} reads, {len(mirror.events)} events")


def test_find_stale_reads_detects_a_stale_read():
    writes = [Operation("a", 0, 1), Operation("b", 2, 3)]
    fresh_reads = [Operation("a", 2.5, 4), Operation("b", 4, 5)]
    stale_read = Operation("a", 4, 5)
    assert find_stale_reads(writes, [*fresh_reads, stale_read]) == [stale_read]
