"""Measure `check`, `diff`, reads at a git ref, and search.

Usage: python -m benchmarks.review [PROFILE_COUNT...]    (default: 1000 10000)
"""

import gc
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from urllib.parse import quote

import frontmatter

from benchmarks.corpus import commit_corpus, make_corpus, run_git
from benchmarks.measurement import measure_call, measure_commands, run_wrk
from benchmarks.report import (
    format_duration,
    print_duration_ratio,
    print_header,
    print_rate_ratio,
    print_result,
    print_speedup,
)
from benchmarks.servers import DIRECTORY_COMMAND, RunningServer, create_workspace, fetch_body, serve_directory
from directory import Directory, check

_BASELINE_SCRIPT = """
import frontmatter, pathlib, sys
documents = [frontmatter.load(path) for path in pathlib.Path(sys.argv[1]).glob("*.md")]
"""
# The corpus has about fifty words. Each is in a third of the descriptions and in every body: the worst case to rank.
_QUERIES = ("review", "latency budget", "migr", "relaese", "p00500", "agent", "audit the schema", "naive", "xylophone")


def create_git_history(root: Path) -> None:
    """Commit `root` and tag it `production`, then commit a change to the shared base on `main`."""
    commit_corpus(root)
    run_git(root, "tag", "production")
    run_git(root, "gc")
    with (root / "agents/p00000.md").open("a") as base_file:
        base_file.write("One more rule.\n")
    run_git(root, "commit", "--all", "-m", "Second")


def measure_check_function(root: Path, size_label: str) -> None:
    """Measure `check()` in this process, which excludes interpreter startup and imports."""
    gc.freeze()
    baseline = measure_call(lambda: [frontmatter.load(path) for path in (root / "agents").glob("*.md")], repeat=3)
    seconds = measure_call(lambda: check(Directory(root)), repeat=3)
    print_duration_ratio(f"`check()`, {size_label}", seconds, baseline, "`frontmatter.load`", target="≤ 2")


def measure_check_and_diff_commands(root: Path, size_label: str) -> None:
    root_option = ("--root", str(root))
    baseline, check_seconds, worktree_diff_seconds, ref_diff_seconds = measure_commands(
        [sys.executable, "-c", _BASELINE_SCRIPT, str(root / "agents")],
        [DIRECTORY_COMMAND, "check", *root_option],
        [DIRECTORY_COMMAND, "diff", "production", *root_option],
        [DIRECTORY_COMMAND, "diff", "production", "main", *root_option],
        repeat=3,
    )
    print_duration_ratio(f"`check`, {size_label}", check_seconds, baseline, "`frontmatter.load`", target="≤ 2")
    for variant, seconds in (("a ref and the files", worktree_diff_seconds), ("two refs", ref_diff_seconds)):
        label = f"`diff` of one base, {variant}, {size_label}"
        print_duration_ratio(label, seconds, check_seconds, "`check`", target="≤ 2")


def measure_ref_reads_in_process(root: Path, size_label: str, profile_id: str) -> None:
    directory = Directory(root)
    baseline = measure_call(partial(directory.prompt, profile_id), repeat=2000)
    seconds = measure_call(partial(directory.prompt, f"{profile_id}@production"), repeat=2000)
    print_speedup(f"`prompt(id@ref)`, {size_label}", seconds, baseline, "without a ref", target="≥ 0.5")


def measure_ref_reads_over_http(server: RunningServer, size_label: str, profile_id: str) -> None:
    ref_path = f"/v1/agents/{profile_id}@production/prompt"
    cold_seconds = measure_call(partial(fetch_body, server.port, ref_path))
    baseline_rate = run_wrk(server.port, [f"/v1/agents/{profile_id}/prompt"], seconds=2).requests_per_second
    rate = run_wrk(server.port, [ref_path], seconds=2).requests_per_second
    print_rate_ratio(f"HTTP `id@ref`, {size_label}", rate, baseline_rate, "without a ref", target="≥ 0.5")
    print_result(f"the first read of a commit, {size_label}", format_duration(cold_seconds))


def measure_search(server: RunningServer, size_label: str) -> None:
    def measure_query(query: str, repeat: int = 1) -> float:
        return measure_call(partial(fetch_body, server.port, f"/v1/agents?limit=20&q={quote(query)}"), repeat)

    first_search = measure_query("review")
    first_body_search = measure_query("naive")
    durations = [measure_query(query, repeat=9) for query in _QUERIES]
    figure = f"{format_duration(statistics.median(durations))}; slowest query {format_duration(max(durations))}"
    print_result(f"HTTP search, top 20, {size_label}", figure, target="≤ 20 ms")
    figure = f"{format_duration(first_search)}, {format_duration(first_body_search)}"
    print_result(f"the first search, and the first of bodies, {size_label}", figure)


def main() -> None:
    print_header()
    for profile_count in map(int, sys.argv[1:] or (1000, 10_000)):
        size_label = f"{profile_count:,}"
        with create_workspace() as workspace:
            root = workspace / "project"
            profile_id = make_corpus(root, profile_count, descendant_count=profile_count // 10)[2][0]
            create_git_history(root)
            time.sleep(0.1)  # The store rereads a file on every access while its mtime is very recent.
            measure_check_function(root, size_label)
            measure_check_and_diff_commands(root, size_label)
            measure_ref_reads_in_process(root, size_label, profile_id)
            with serve_directory(root, ready_path="/v1/agents?limit=1") as server:
                measure_ref_reads_over_http(server, size_label, profile_id)
                measure_search(server, size_label)


if __name__ == "__main__":
    main()
