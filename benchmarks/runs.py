"""Measure the overhead of a run and of installed bundles over `directory get`, and result-file latency."""

import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.corpus import make_corpus
from benchmarks.measurement import measure_commands
from benchmarks.report import format_duration, print_duration_ratio, print_header, print_result
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace
from directory import Directory
from directory.backends.bundles import ENTRY_POINT_GROUP

# An executor that accepts a task and does nothing, so the run ends only when a result file appears.
NO_OP_EXECUTOR = """
from directory.harness import CapabilityResult, ExecutorPlugin, SubmitResult

class NoOpExecutor(ExecutorPlugin):
    plugin_id = "no-op"
    def check_capability(self): return CapabilityResult(True)
    def submit(self, task): return SubmitResult(True)
"""


def measure_run_overhead(root: Path, profile_count: int) -> None:
    profile_id = make_corpus(root, profile_count)[8][0]
    harnesses_file = root / "overlay.yaml"
    harnesses_file.write_text(
        json.dumps({"harnesses": {"instant": {"argv": ["cat", "{prompt_file}"], "offers_tools": False}}})
    )
    harness_options = ["--harness", "instant", "--harnesses", str(harnesses_file)]
    seconds, baseline = measure_commands(
        [DIRECTORY_COMMAND, "run", profile_id, "task", *harness_options, "--root", str(root)],
        [DIRECTORY_COMMAND, "get", profile_id, "--root", str(root)],
        repeat=15,
    )
    print_result(
        f"`directory run` of an instant command, {profile_count:,} profiles",
        format_duration(seconds),
        baseline=f"{format_duration(baseline)}, `directory get`",
        ratio=f"+{format_duration(seconds - baseline)}",
        target="≤ +100 ms",
    )


def measure_result_file_latency(workspace: Path) -> None:
    (workspace / "home/executors").mkdir(parents=True)
    (workspace / "home/executors/no_op.py").write_text(NO_OP_EXECUTOR)
    latencies = []
    with Directory(workspace) as directory:
        for attempt in range(15):
            run = directory.submit_run("iii", "task", harness="no-op")
            time.sleep(0.05 + attempt * 0.003)  # Vary the offset within the polling interval.
            Path(run.folder, "result.md").write_text("done")
            start_time = time.perf_counter()
            assert directory.get_run(run.id, wait=10).result == "done"
            latencies.append(time.perf_counter() - start_time)
    figure = f"{format_duration(statistics.median(latencies))}, at worst {format_duration(max(latencies))}"
    print_result("a result file is written, to the end of its run", figure, target="≤ 200 ms")


def write_bundle(site_packages: Path, name: str) -> None:
    """Write a bundle as pip would install it, with ten profiles, a fragment, a harness and a README."""
    dist_info = f"{name}-1.0.dist-info"
    readme = "A line of README.\n" * 200
    files = {
        f"{dist_info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: 1.0\n\n{readme}",
        f"{dist_info}/entry_points.txt": f"[{ENTRY_POINT_GROUP}]\n{name} = {name}\n",
        f"{name}/__init__.py": "",
        f"{name}/prompts/{name}.md": "A fragment.",
        f"{name}/harnesses.yaml": f"harnesses: {{{name}: {{argv: [cat]}}}}",
    }
    for index in range(10):
        files[f"{name}/agents/{name}-{index}.md"] = "---\nname: Agent\n---\nBody."
    for relative_path, text in files.items():
        path = site_packages / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def measure_bundle_overhead(workspace: Path) -> None:
    root = workspace / "project"
    profile_id = make_corpus(root, 100)[8][0]
    empty_site = workspace / "empty-site"
    empty_site.mkdir()
    bundle_site = workspace / "site"
    for index in range(20):
        write_bundle(bundle_site, f"bundle_{index}")
    get_command = [sys.executable, "-m", "directory", "get", profile_id, "--root", str(root)]
    seconds, baseline = measure_commands(
        ["env", f"PYTHONPATH={bundle_site}", *get_command],
        ["env", f"PYTHONPATH={empty_site}", *get_command],
        repeat=21,
    )
    print_duration_ratio("`directory get`, 20 bundles", seconds, baseline, "with none", target="< 1.15")


def main() -> None:
    print_header()
    with create_workspace() as workspace:
        measure_run_overhead(workspace / "small", 100)
        measure_run_overhead(workspace / "large", 10_000)
        measure_bundle_overhead(workspace)
        measure_result_file_latency(workspace)


if __name__ == "__main__":
    main()
