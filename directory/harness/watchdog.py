"""A script that kills a run's processes if the runner (the process that started them) is killed.

The script starts without site packages, for speed. Its first argument is the marker variable: an environment variable
that every process of the run has. The other arguments are the paths from which to import psutil later. The runner
writes the pid of each process group leader to the script's stdin.
"""

import os
import signal
import sys
from contextlib import suppress


def find_descendant_groups(leader_pids: list[int], marker_variable: str | None) -> set[int]:
    """Return the process groups of `leader_pids` and their descendants.

    Descendants are included because agent CLIs start a new group for each command. An orphaned descendant is identified
    by `marker_variable` in its environment.
    """
    # Imported lazily: when this module runs as a script, psutil is importable only after `main` extends `sys.path`.
    import psutil

    pids = set(leader_pids)
    if marker_variable:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if marker_variable in process.environ():
                    pids.add(process.pid)
    for pid in list(pids):
        with suppress(psutil.Error):
            pids.update(child.pid for child in psutil.Process(pid).children(recursive=True))
    group_ids = set(leader_pids)
    for pid in pids:
        with suppress(OSError):
            group_ids.add(os.getpgid(pid))
    return group_ids - {os.getpgrp()}


def signal_groups(group_ids: set[int], signal_number: int) -> set[int]:
    """Send `signal_number` to each of `group_ids`, and return those that still exist."""
    existing_group_ids = set()
    for group_id in group_ids:
        try:
            os.killpg(group_id, signal_number)
        except (ProcessLookupError, PermissionError):
            continue
        existing_group_ids.add(group_id)
    return existing_group_ids


def main() -> None:
    marker_variable, *import_paths = sys.argv[1:]
    sys.path += import_paths
    leader_pids = [int(line) for line in sys.stdin]  # The pipe closes only when the runner dies.
    signal_groups(find_descendant_groups(leader_pids, marker_variable), signal.SIGKILL)


if __name__ == "__main__":
    main()
