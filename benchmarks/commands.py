"""Compare the commands that need every profile with `directory get`, at 10,000 profiles and after one edit."""

import os
from pathlib import Path

from benchmarks.corpus import commit_corpus, make_corpus
from benchmarks.measurement import compute_column_medians, measure_command
from benchmarks.report import format_duration, print_header, print_result
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace

PROFILE_COUNT = 10_000
ROUND_COUNT = 5
TARGETS_BY_COMMAND = {
    "get p00008": "",
    "list --limit 20": "2",
    "list latency --limit 20": "2",
    "list 4711": "2",
    "update p00004 --set model=model-{round}": "2",
    "check": "3",
    "check agents/p00022.md": "3",
    "diff": "3",
}


def measure_round(project: Path, round_index: int) -> list[float]:
    """Return the duration in seconds of each command, which runs after an edit of one profile."""
    durations = []
    for command in TARGETS_BY_COMMAND:
        with (project / "agents" / "p00022.md").open("a", encoding="utf-8") as file:
            file.write("- Another line.\n")
        durations.append(measure_command([DIRECTORY_COMMAND, *command.format(round=round_index).split()], project))
    return durations


def main() -> None:
    with create_workspace() as workspace:
        os.environ["DIRECTORY_CACHE"] = str(workspace / "cache")
        project = workspace / "project"
        make_corpus(project, PROFILE_COUNT)
        commit_corpus(project)
        first_durations = measure_round(project, 0)
        durations = compute_column_medians(measure_round(project, index + 1) for index in range(ROUND_COUNT))
    print_header(("command", "duration", "first run", "ratio to get", "target"))
    rows = zip(TARGETS_BY_COMMAND.items(), durations, first_durations, strict=True)
    for (command, target), seconds, first_seconds in rows:
        ratio = f"{seconds / durations[0]:.2f}"
        print_result(
            command, format_duration(seconds), baseline=format_duration(first_seconds), ratio=ratio, target=target
        )


if __name__ == "__main__":
    main()
