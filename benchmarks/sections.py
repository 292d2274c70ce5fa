"""Compare reads of profiles that override sections of a source's base with reads of plain local chains."""

import random
import subprocess
from pathlib import Path

from benchmarks.corpus import generate_markdown
from benchmarks.measurement import compare_reads, print_read_comparison, run_wrk
from benchmarks.report import print_header
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace, serve_directory

CHILD_COUNT = 500
HEADINGS = ("Role", "Security", "Testing", "Style", "Examples", "Output format")
SECTION_KEY = "sections: {replace: [Testing], append: [Style], remove: [Examples]}"


def write_profile(root: Path, id: str, keys: list[str], headings: tuple[str, ...], rng: random.Random) -> None:
    """Write the profile `id`, with a section of about 800 bytes under each of `headings`."""
    sections = [f"## {heading}\n{generate_markdown(760, rng)}\n" for heading in headings]
    (root / "agents").mkdir(parents=True, exist_ok=True)
    text = "\n".join(["---", f"name: {id}", *keys, "---", *sections])
    (root / "agents" / f"{id}.md").write_text(text, encoding="utf-8")


def create_project(workspace: Path) -> Path:
    """Create a project with `plain-N` on a local base, and `edited-N` on a source's. Their prompts are equally long."""
    rng = random.Random(1)
    company = workspace / "company"
    write_profile(company, "company", [], HEADINGS, rng)
    git = ["git", "-C", str(company), "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the base"]):
        subprocess.run([*git, *arguments], check=True)
    project = workspace / "project"
    write_profile(project, "local", [], HEADINGS[:4], rng)
    subprocess.run([DIRECTORY_COMMAND, "sources", "add", str(company)], cwd=project, check=True, capture_output=True)
    for index in range(CHILD_COUNT):
        write_profile(project, f"plain-{index}", ["extends: local"], ("Examples", "Output format"), rng)
        write_profile(project, f"edited-{index}", ["extends: company", SECTION_KEY], ("Testing", "Style"), rng)
    return project


def main() -> None:
    with create_workspace() as workspace, serve_directory(create_project(workspace)) as server:
        print_header()
        for suffix in ("", "/prompt"):
            loads = []
            for prefix in ("edited", "plain"):
                paths = [f"/v1/agents/{prefix}-{index}{suffix}" for index in range(CHILD_COUNT)]
                run_wrk(server.port, paths, seconds=2)  # The first read of each profile resolves it.
                loads.append(server.build_load(paths))
            label = f"`GET /v1/agents/{{id}}{suffix}`, overridden sections on a source's base"
            print_read_comparison(label, compare_reads(*loads), "a plain chain", target="0.9")


if __name__ == "__main__":
    main()
