"""Injecting a fault at a chosen point of an operation, so that every point can be tried in turn.

A point is the moment before the operation changes a file, syncs one or starts a git command that writes. The faults
are real: a SIGKILL, or a full tmpfs. Each run is a fork of a worker process, on a fresh copy of the same files.
"""

import ctypes
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import pytest

from directory import DirectoryError
from tests.faults.history_checker import choose_count
from tests.faults.workers import PROCESS_CONTEXT

CLONE_NEWNS = 0x20000
CHANGE_EVENTS = {"os.chmod", "os.fsync", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"}
GIT_NETWORK_COMMANDS = {"fetch", "ls-remote", "push"}
GIT_WRITE_COMMANDS = {"checkout-index", "commit-tree", "hash-object", "-u", "update-index", "update-ref", "write-tree"}
"""`-u` stands for the `read-tree` that updates the working tree."""
FILLER_NAME = "filler"


class RunResult(NamedTuple):
    point_index: int
    is_acknowledged: bool
    error: str | None
    """The message of the `DirectoryError` that the operation raised."""


class MountUnavailableError(Exception):
    pass


def run_in_worker(function, *args):
    """Call `function` in a new process, which has no threads and can therefore fork. Return its result."""
    if os.name != "posix":
        pytest.skip("needs fork")
    with ProcessPoolExecutor(1, PROCESS_CONTEXT) as pool:
        try:
            return pool.submit(call_with_environment, dict(os.environ), function, *args).result()
        except MountUnavailableError:
            pytest.skip("needs the right to mount, on Linux")


def call_with_environment(environment, function, *args):
    """Call `function` with `environment`. A worker otherwise has the environment of the first test that used one."""
    os.environ.clear()
    os.environ.update(environment)
    return function(*args)


def mount_small_disk(path):
    """Mount a tmpfs at `path`, in a new mount namespace that ends with this process."""
    if sys.platform != "linux" or ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        raise MountUnavailableError
    for arguments in (["--make-rprivate", "/"], ["-t", "tmpfs", "-o", "size=4m", "none", path]):
        if subprocess.run(["mount", *arguments], capture_output=True).returncode:
            raise MountUnavailableError


def fill_disk(path):
    status = os.statvfs(path)
    with open(path / FILLER_NAME, "wb", buffering=0) as stream:
        stream.write(bytes(status.f_blocks * status.f_frsize))  # The write is short, and takes every free block.
    assert os.statvfs(path).f_bavail == 0


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def is_change(event, arguments):
    """Return True if the audit `event` with `arguments` is about to change something outside the process."""
    if event == "open":
        return not isinstance(arguments[0], int) and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if event == "subprocess.Popen":
        return not (GIT_WRITE_COMMANDS | GIT_NETWORK_COMMANDS).isdisjoint(arguments[1])
    return event in CHANGE_EVENTS


def is_commit_or_network_command(event, arguments):
    return event == "subprocess.Popen" and not {"commit-tree", *GIT_NETWORK_COMMANDS}.isdisjoint(arguments[1])


def iter_fault_runs(paths, operation, inject_fault, is_point=is_change):
    """Run `operation(acknowledge)` without a fault, and then with `inject_fault()` at each of its points.

    Yield a `RunResult` after each run. Before the next, the directories `paths` are restored. The short suite tries
    only the middle point. `is_point` selects the points among the audit events.
    """
    for path in paths:
        shutil.copytree(path, f"{path}.saved", symlinks=True)
    result, point_count = _run_in_fork(operation, inject_fault, is_point, -1)
    assert result.is_acknowledged, result.error
    yield result
    run_count = choose_count(1, point_count)
    for run_index in range(run_count):
        for path in paths:
            for child in path.iterdir():  # `path` itself may be a mount point.
                if child.is_dir():
                    shutil.rmtree(child)
                else:
                    child.unlink()
            shutil.copytree(f"{path}.saved", path, symlinks=True, dirs_exist_ok=True)
        point_index = (2 * run_index + 1) * point_count // (2 * run_count)
        yield _run_in_fork(operation, inject_fault, is_point, point_index)[0]


def _run_in_fork(operation, inject_fault, is_point, point_index):
    """Return the result of one run with a fault at `point_index`, and the number of points that it reached."""
    context = multiprocessing.get_context("fork")
    point_count = context.RawValue("i", 0)
    is_acknowledged = context.RawValue("b", False)
    receiver, sender = context.Pipe(duplex=False)

    def handle_audit_event(event, arguments):
        if not is_point(event, arguments):
            return
        point_count.value += 1
        if point_count.value == point_index + 1:
            inject_fault()

    def acknowledge():
        is_acknowledged.value = True

    def run_operation():
        _add_audit_hook(handle_audit_event)
        try:
            operation(acknowledge)
        except DirectoryError as error:
            sender.send(error.message)
        except Exception:
            sender.send(AssertionError(f"With a fault at point {point_index}: {traceback.format_exc()}"))

    process = context.Process(target=run_operation)
    process.start()
    process.join()
    error = receiver.recv() if receiver.poll() else None
    if isinstance(error, AssertionError):
        raise error
    assert process.exitcode in (0, -signal.SIGKILL)
    return RunResult(point_index, bool(is_acknowledged.value), error), point_count.value


def _add_audit_hook(hook):
    """Add `hook`, and make `os.fsync` raise an audit event too."""
    sync_descriptor = os.fsync

    def audit_and_sync(descriptor):
        sys.audit("os.fsync", descriptor)
        sync_descriptor(descriptor)

    os.fsync = audit_and_sync
    sys.dont_write_bytecode = True
    sys.addaudithook(hook)
