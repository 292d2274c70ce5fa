"""A run's child processes. Each leads a process group that is terminated when the run ends.

If the runner (the parent process) is killed, a separate `watchdog` process terminates the groups.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from directory.harness import watchdog

if sys.platform != "win32":
    import termios

GRACE_SECONDS = 2.0
_STDIN_DESCRIPTOR = 0


class ProcessGroups:
    """The process groups of one run.

    The watchdog process inherits `ticket_descriptor`, the lock on the run's concurrency slot. If the runner is killed,
    that slot is therefore released only after the run's processes end.
    """

    def __init__(self, run_id: str, ticket_descriptor: int) -> None:
        # Each process of the run has this environment variable, which identifies orphaned descendants. `run_id` is in
        # the name and not in the value, so that a nested run's processes have the variables of both runs.
        self._marker_variable = f"DIRECTORY_RUN_{run_id.replace('-', '_')}"
        self._ticket_descriptor = ticket_descriptor
        self._lock = threading.Lock()
        self._group_leaders: list[subprocess.Popen[bytes]] = []
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._is_terminated = False

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], **options: Any) -> subprocess.Popen[bytes]:
        """Start `argv` as the leader of a new process group. `options` are passed to `subprocess.Popen`."""
        with self._lock:
            if self._is_terminated:
                raise ChildProcessError("the run has ended")
            if self._watchdog is None:
                self._watchdog = self._start_watchdog()
            env = {**env, self._marker_variable: "1"}
            leader = subprocess.Popen(argv, env=env, start_new_session="process_group" not in options, **options)
            self._group_leaders.append(leader)
            assert self._watchdog.stdin is not None
            os.write(self._watchdog.stdin.fileno(), b"%d\n" % leader.pid)
            return leader

    def is_running(self) -> bool:
        return any(leader.poll() is None for leader in self._group_leaders)

    def terminate(self, *, include_orphans: bool) -> None:
        """Terminate all groups. `include_orphans` adds daemons, which have left their group and lost their parent."""
        with self._lock:
            if self._is_terminated:
                return
            self._is_terminated = True
        if self._watchdog:
            terminate_groups(self._group_leaders, self._marker_variable if include_orphans else None)
            with self._watchdog:
                self._watchdog.kill()

    def _start_watchdog(self) -> subprocess.Popen[bytes]:
        import_paths = filter(os.path.isabs, sys.path)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, self._marker_variable, *import_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[self._ticket_descriptor],
            start_new_session=True,
            env={},
        )


def terminate_groups(leaders: Sequence[subprocess.Popen[bytes]], marker_variable: str | None = None) -> None:
    """Send SIGTERM to the groups of `leaders` and of their descendants, and SIGKILL after `GRACE_SECONDS`.

    Processes that have `marker_variable` in their environment count as descendants.
    """
    deadline = time.monotonic() + GRACE_SECONDS
    group_ids = _find_active_groups(leaders, marker_variable) | {leader.pid for leader in leaders}
    group_ids = watchdog.signal_groups(group_ids, signal.SIGTERM)
    while group_ids and time.monotonic() < deadline:
        time.sleep(0.01)
        for leader in leaders:
            leader.poll()  # Reap the leader, because a zombie stays a member of its process group.
        group_ids = watchdog.signal_groups(group_ids, 0)
    # Search again, because more groups may have started during the grace period.
    group_ids |= _find_active_groups(leaders, marker_variable)
    watchdog.signal_groups(group_ids, signal.SIGKILL)
    for leader in leaders:
        leader.wait()


def wait_in_foreground(leader: subprocess.Popen[bytes]) -> int:
    """Make the group of `leader` the terminal's foreground group until `leader` exits, and return its exit code.

    If Ctrl-Z stops the group, stop this process too, so that the user's shell regains the terminal.
    """
    wait_status = 0
    while leader.returncode is None:
        with _set_foreground_group(leader.pid), suppress(ChildProcessError):
            _, wait_status = os.waitpid(leader.pid, os.WUNTRACED)
            if not os.WIFSTOPPED(wait_status):
                leader.returncode = os.waitstatus_to_exitcode(wait_status)
        if leader.poll() is None and os.WSTOPSIG(wait_status) in (signal.SIGTSTP, signal.SIGSTOP):
            signal.raise_signal(signal.SIGTSTP)
    return leader.returncode


def _find_active_groups(leaders: Sequence[subprocess.Popen[bytes]], marker_variable: str | None) -> set[int]:
    running_pids = [leader.pid for leader in leaders if leader.poll() is None]
    if not running_pids and not marker_variable:
        return set()
    return watchdog.find_descendant_groups(running_pids, marker_variable)


@contextmanager
def _set_foreground_group(group_id: int) -> Iterator[None]:
    """Make `group_id` the terminal's foreground group, and restore the group and the terminal's modes on exit."""
    terminal_modes = termios.tcgetattr(_STDIN_DESCRIPTOR)
    # Reclaiming the terminal from the background raises SIGTTOU, which would stop this process.
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    with suppress(ProcessLookupError, PermissionError):  # The group may have exited already.
        os.tcsetpgrp(_STDIN_DESCRIPTOR, group_id)
        os.killpg(group_id, signal.SIGCONT)  # The kernel stops a background group that uses the terminal.
    try:
        yield
    finally:
        os.tcsetpgrp(_STDIN_DESCRIPTOR, os.getpgrp())
        termios.tcsetattr(_STDIN_DESCRIPTOR, termios.TCSADRAIN, terminal_modes)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
