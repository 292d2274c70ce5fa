"""Time proposals and committed writes over HTTP, in a project with 10,000 profiles."""

import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.corpus import make_corpus, make_profile_id
from benchmarks.report import format_duration, print_header, print_result
from benchmarks.servers import TOKEN, create_workspace, serve_directory
from directory import Client
from directory.models.proposals import ProposedChange

PROFILE_COUNT = 10_000
ROUND_COUNT = 5


def run_git(root: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", "-C", str(root), *identity, *arguments], check=True, capture_output=True)


def print_median(label: str, calls: list[Callable[[], object]], target: str = "") -> None:
    """Make each of `calls`, and print the median of their durations."""
    durations = []
    for call in calls:
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    print_result(label, format_duration(statistics.median(durations)), target=target)


def make_proposal_calls(client: Client, ids: list[str]) -> list[Callable[[], object]]:
    """Return, for each of `ids`, a call that proposes a change to that profile."""
    client.list(limit=1)  # Wait until the server has loaded every profile.
    changes = [ProposedChange(kind="agents", id=id, content=client.source(id).content + "More.\n") for id in ids]
    return [partial(client.create_proposal, "Add a word", [change]) for change in changes]


def measure_server(root: Path, first_index: int, *options: str) -> None:
    """Propose, review and apply changes to the profiles from `first_index`, on a server with `options`."""
    suffix = f", `{' '.join(options)}`" if options else ""
    with (
        serve_directory(root, *options) as server,
        Client(f"http://127.0.0.1:{server.port}", token=TOKEN, timeout=120) as client,
    ):
        ids = [make_profile_id(first_index + index) for index in range(ROUND_COUNT)]
        print_median(f"propose{suffix}", make_proposal_calls(client, ids), target="1 s")
        proposal_ids = [proposal.id for proposal in client.list_proposals().proposals]
        print_median(f"first review{suffix}", [partial(client.get_proposal, id) for id in proposal_ids])
        print_median(f"apply{suffix}", [partial(client.apply_proposal, id) for id in proposal_ids])
        print_median(f"write{suffix}", [partial(client.patch, id, body="Short.") for id in ids])


def measure_uncommitted_project(root: Path) -> None:
    """Propose changes while git tracks no profile. The first proposal stores every file."""
    with (
        serve_directory(root) as server,
        Client(f"http://127.0.0.1:{server.port}", token=TOKEN, timeout=120) as client,
    ):
        calls = make_proposal_calls(client, [make_profile_id(index) for index in range(1 + ROUND_COUNT)])
        print_median("first proposal, nothing committed", calls[:1], target="1 s")
        print_median("later proposals, nothing committed", calls[1:], target="1 s")


def main() -> None:
    with create_workspace() as workspace:
        root = workspace / "project"
        make_corpus(root, PROFILE_COUNT)
        print_header()
        run_git(root, "init")
        measure_uncommitted_project(root)
        shutil.rmtree(root / ".git")
        for arguments in (["init"], ["add", "."], ["commit", "--message", "Add the profiles"]):
            run_git(root, *arguments)
        run_git(root, "clone", "--bare", ".", str(workspace / "forge.git"))
        run_git(root, "remote", "add", "origin", str(workspace / "forge.git"))
        measure_server(root, 0)
        measure_server(root, ROUND_COUNT, "--git-remote", "origin")


if __name__ == "__main__":
    main()
