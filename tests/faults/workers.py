"""The functions that the writer processes run."""

import itertools
import multiprocessing
import random
import time
from typing import NamedTuple

from directory import Client, Directory, StaleRevisionError
from directory.filesystem.atomic_write import exchange_files
from directory.store import history
from tests.faults.history_checker import Operation, make_marked_profile, parse_file_marker, parse_marker
from tests.helpers import TOKEN, write_file

PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
# The operations import these modules lazily. Without a preload, each forked process would import them again.
PROCESS_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "directory.audit.recorder",
        "directory.forge.follower",
        "directory.proposals.review",
        "directory.services.export",
        "directory.services.lint",
        "directory.services.release_listing",
        "directory.services.sources",
        "filelock",
        "pytest",
    ]
)


class WorkerLog(NamedTuple):
    writes: list[Operation]
    reads: list[Operation]
    replaced_markers: list[str]


def write_until_killed(root, round_index, pipe):
    """Update, rename, create and delete forever. Send each marker to `pipe` before and after writing it."""
    directory = Directory(root)
    rng = random.Random(round_index)
    for index in itertools.count():
        marker = f"round {round_index} write {index}"
        base_id = directory.get("child").extends
        pipe.send(("started", marker))
        directory.update(base_id, make_marked_profile(marker))
        pipe.send(("completed", marker))
        if rng.random() < 0.3:
            directory.rename(base_id, f"base-{round_index}-{index}")
        elif rng.random() < 0.3:
            directory.create(f"temporary-{round_index}-{index}", make_marked_profile(marker))
            directory.delete(f"temporary-{round_index}-{index}")


def update_with_revisions(root_or_url, name, write_count):
    """Replace the profile `shared` `write_count` times, each time with the revision that was just read."""
    history.MAX_RECORDS = 10**6
    log = WorkerLog([], [], [])
    with Client(root_or_url, token=TOKEN) if "://" in root_or_url else Directory(root_or_url) as directory:
        while len(log.writes) < write_count:
            start_time = time.monotonic()
            profile = directory.get("shared")
            read = Operation(parse_marker(profile.system_prompt), start_time, time.monotonic())
            log.reads.append(read)
            marker = f"{name} write {len(log.writes)}"
            start_time = time.monotonic()
            try:
                directory.update("shared", make_marked_profile(marker), revision=profile.revision)
            except StaleRevisionError:
                continue
            log.writes.append(Operation(marker, start_time, time.monotonic()))
            log.replaced_markers.append(read.marker)
    return log


def save_externally(path, name, save_count):
    """Save `path` by renaming, with no lock, as an editor does. Log the texts that this overwrites itself."""
    log = WorkerLog([], [], [])
    for index in range(save_count):
        marker = f"{name} save {index}"
        start_time = time.monotonic()
        temporary_path = write_file(path.with_name(f".{name}"), make_marked_profile(marker))
        log.replaced_markers.append(parse_file_marker(exchange_files(temporary_path, path)))
        log.writes.append(Operation(marker, start_time, time.monotonic()))
        time.sleep(0.02)
    return log
