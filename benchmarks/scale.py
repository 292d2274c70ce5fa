"""Compare time and peak memory at 10,000 and 100,000 small profiles. Linear growth gives ratios of at most 10.

Linux only. Two arguments replace the profile counts.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import commit_corpus, make_corpus
from benchmarks.measurement import measure_call, read_cpu_seconds
from benchmarks.report import format_duration, print_header, print_row
from benchmarks.servers import DIRECTORY_COMMAND, TOKEN, create_workspace, serve_directory
from directory import Client

PROFILE_COUNTS = (10_000, 100_000)
BODY_BYTES = 200
IDLE_SECONDS = 5
COMMANDS = ("get p00008", "list --limit 20")
INDEXED_COMMANDS = ("list latency --limit 20", "update p00004 --set model=model-{round}", "check", "diff")

# A child's `ru_maxrss` starts at its parent's, so each command is started by this small process.
_LAUNCHER = """
import os, sys
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_kibibytes: float


def measure_command_usage(project: Path, command: str) -> Usage:
    """Edit one profile of `project`, and then run `command` there."""
    with (project / "agents" / "p00008.md").open("a", encoding="utf-8") as file:
        file.write("- Another line.\n")
    start_time = time.perf_counter()
    argv = [sys.executable, "-S", "-c", _LAUNCHER, DIRECTORY_COMMAND, *command.split()]
    output = subprocess.run(argv, cwd=project, stdout=subprocess.PIPE, check=True).stdout
    return Usage(time.perf_counter() - start_time, *map(float, output.split()))


def read_peak_kibibytes(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def measure_server_usage(pid: int, function: Callable[[], object]) -> Usage:
    """Return the duration of `function`, with the CPU time and the peak memory of the server `pid`."""
    start_cpu_seconds = read_cpu_seconds(pid)
    seconds = measure_call(function)
    return Usage(seconds, read_cpu_seconds(pid) - start_cpu_seconds, read_peak_kibibytes(pid))


def measure_server(project: Path) -> dict[str, Usage]:
    with serve_directory(project, ready_path="/v1/agents?limit=1") as server:
        startup = Usage(server.startup_seconds, read_cpu_seconds(server.pid), read_peak_kibibytes(server.pid))
        with Client(server.url, token=TOKEN) as client:
            text = client.source("p00000").content + "- Another line.\n"
            save = measure_server_usage(server.pid, partial(client.update, "p00000", text))
        idle = measure_server_usage(server.pid, partial(time.sleep, IDLE_SECONDS))
    return {
        "server: start to the first list": startup,
        "server: saving the base of half the profiles": save,
        "server: idle": idle,
    }


def measure_project(project: Path, profile_count: int) -> dict[str, Usage]:
    make_corpus(project, profile_count, body_bytes=BODY_BYTES, descendant_count=profile_count // 2)
    commit_corpus(project)
    usages = {f"`{command}`": measure_command_usage(project, command) for command in COMMANDS}
    for command in INDEXED_COMMANDS:
        label = f"`{command.format(round='N')}`"
        usages[f"{label}, first run"] = measure_command_usage(project, command.format(round=1))
        usages[label] = measure_command_usage(project, command.format(round=2))
    return usages | measure_server(project)


def main() -> None:
    small_count, large_count = map(int, sys.argv[1:] or PROFILE_COUNTS)
    with create_workspace() as workspace:
        os.environ["DIRECTORY_CACHE"] = str(workspace / "cache")
        small_usages = measure_project(workspace / "small", small_count)
        large_usages = measure_project(workspace / "large", large_count)
    print_header((f"{small_count:,} / {large_count:,} profiles", "time", "CPU time", "ratio", "peak memory", "ratio"))
    for label, small in small_usages.items():
        large = large_usages[label]
        print_row(
            label,
            f"{format_duration(small.seconds)} / {format_duration(large.seconds)}",
            f"{format_duration(small.cpu_seconds)} / {format_duration(large.cpu_seconds)}",
            f"{large.cpu_seconds / small.cpu_seconds:.1f}",
            f"{small.peak_kibibytes * 1024 / 1e6:,.0f} / {large.peak_kibibytes * 1024 / 1e6:,.0f} MB",
            f"{large.peak_kibibytes / small.peak_kibibytes:.1f}",
        )


if __name__ == "__main__":
    main()
