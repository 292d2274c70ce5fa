"""Compare `sources add` and `sources sync`, each followed by `export claude`, with Microsoft's `apm install`.

The baseline is omitted unless `apm`, from the PyPI package apm-cli, is on PATH. Both tools read a local package.
"""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.export import write_agents
from benchmarks.measurement import compute_column_medians, measure_command
from benchmarks.report import format_duration, print_header, print_result, print_speedup
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace

AGENT_COUNT = 1000
ROUND_COUNT = 3
APM_PACKAGE_MANIFEST = "name: company\nversion: 1.0.0\n"
APM_PROJECT_MANIFEST = "name: service\nversion: 1.0.0\ntarget: claude\ndependencies:\n  apm:\n    - {package}\n"

Command = Sequence[str | Path]


def create_repository(path: Path) -> None:
    write_agents(path / "agents", AGENT_COUNT)
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message", "Add agents"], ["gc"]):
        subprocess.run(["git", *arguments], cwd=path, check=True, capture_output=True)


def create_apm_package(path: Path) -> None:
    write_agents(path / ".apm/agents", AGENT_COUNT)
    for agent_path in list((path / ".apm/agents").iterdir()):
        agent_path.rename(agent_path.with_suffix(".agent.md"))
    (path / "apm.yml").write_text(APM_PACKAGE_MANIFEST)


def read_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_installation(commands: Sequence[Command], project: Path) -> list[float]:
    """Run `commands` in `project`, and return their elapsed and CPU seconds. Exit unless all agents were written."""
    start_cpu_seconds = read_child_cpu_seconds()
    elapsed_seconds = sum(measure_command(argv, cwd=project) for argv in commands)
    cpu_seconds = read_child_cpu_seconds() - start_cpu_seconds
    agent_count = len(list(project.glob(".claude/agents/*.md")))
    if agent_count != AGENT_COUNT:
        sys.exit(f"{commands[0][0]} wrote {agent_count} agents, expected {AGENT_COUNT}")
    return [elapsed_seconds, cpu_seconds]


def measure_directory_round(project: Path, repository: Path) -> list[float]:
    project.mkdir()
    export = [DIRECTORY_COMMAND, "export", "claude"]
    first = measure_installation([[DIRECTORY_COMMAND, "sources", "add", repository], export], project)
    return first + measure_installation([[DIRECTORY_COMMAND, "sources", "sync"], export], project)


def measure_apm_round(project: Path, package: Path, apm: str) -> list[float]:
    project.mkdir()
    (project / "apm.yml").write_text(APM_PROJECT_MANIFEST.format(package=package))
    return measure_installation([[apm, "install"]], project) + measure_installation([[apm, "install"]], project)


def main() -> None:
    apm = shutil.which("apm")
    print_header()
    with create_workspace() as workspace:
        os.environ.update(HOME=str(workspace), APM_E2E_TESTS="1")  # APM then skips its check for a newer version.
        create_repository(workspace / "company")
        create_apm_package(workspace / "package")
        rounds = []
        baseline_rounds = []
        for index in range(ROUND_COUNT):
            rounds.append(measure_directory_round(workspace / f"directory-{index}", workspace / "company"))
            if apm:
                baseline_rounds.append(measure_apm_round(workspace / f"apm-{index}", workspace / "package", apm))
    rows = [
        (f"`sources add` and `export claude`, {AGENT_COUNT:,} agents", "≥ 3 times as fast"),
        ("the same, CPU time", ""),
        ("`sources sync` and `export claude`, nothing changed", "≥ 5 times as fast"),
        ("the same, CPU time", ""),
    ]
    medians = compute_column_medians(rounds)
    baseline_medians = compute_column_medians(baseline_rounds)
    for index, (label, target) in enumerate(rows):
        if apm:
            print_speedup(label, medians[index], baseline_medians[index], "`apm install`", target=target)
        else:
            print_result(label, format_duration(medians[index]))


if __name__ == "__main__":
    main()
