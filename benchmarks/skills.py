"""Measure a profile's read with a skill of one file, and with one of hundreds.

Usage: python -m benchmarks.skills [FILE_COUNT]    (default: 500)
"""

import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.measurement import compute_column_medians, measure_call, measure_commands
from benchmarks.report import print_duration_ratio, print_header
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace
from directory import Directory


def create_project(root: Path, file_count: int) -> Path:
    """Write the profile `invoices`, which lists a skill of `file_count` files, and return `root`."""
    files = {
        "agents/invoices.md": "---\nname: Invoices\nskills: [pdf]\n---\nPay them.\n",
        "skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Fills forms.\n---\nFill the form.\n",
    }
    for index in range(1, file_count):
        files[f"skills/pdf/references/{index % 20}/{index}.md"] = "A line of reference text.\n" * 200
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def main() -> None:
    file_count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print_header()
    with create_workspace() as workspace, ExitStack() as stack:
        roots = [create_project(workspace / str(count), count) for count in (file_count, 1)]
        time.sleep(0.1)  # The store rereads a file on every access while its mtime is very recent.
        directories = [stack.enter_context(Directory(root)) for root in roots]
        for method in ("get", "prompt"):
            calls = [partial(getattr(directory, method), "invoices") for directory in directories]
            seconds, baseline = compute_column_medians([measure_call(call, 200) for call in calls] for _ in range(11))
            print_duration_ratio(f"`{method}`, {file_count} files", seconds, baseline, "1 file")
        for command in ("get invoices", "get invoices --json"):
            commands = [[DIRECTORY_COMMAND, *command.split(), "--root", str(root)] for root in roots]
            seconds, baseline = measure_commands(*commands, repeat=7)
            print_duration_ratio(f"`directory {command}`, {file_count} files", seconds, baseline, "1 file")


if __name__ == "__main__":
    main()
