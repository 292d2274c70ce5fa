"""Compare `export` with rulesync, and `import` with `frontmatter.load`.

The rulesync baseline is omitted unless `rulesync`, an npm package, is on PATH.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import frontmatter

from benchmarks.corpus import generate_markdown, make_profile_id
from benchmarks.measurement import compute_column_medians, measure_call, measure_command, run_interleaved
from benchmarks.report import format_duration, print_duration_ratio, print_header, print_result, print_speedup
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace
from directory import Directory
from directory.services.importer import import_files

ROUND_COUNT = 3
PROFILE_COUNT = 1000
BASE_COUNT = 10
EXPORT_TARGETS = ("claude", "copilot", "opencode", "codex")
RULESYNC_TARGETS = "claudecode,copilot,opencode,codexcli"
OUTPUT_DIRECTORIES = (".claude/agents", ".github", ".opencode", ".codex")
TOOLS = ("Read", "Grep", "Glob", "Bash", "Edit", "Write", "WebFetch")
CLAUDE_FIELDS = "model: {model}\ntools: {tools}"
VARIED_FIELDS = "extends: base-{base_index}\nmodel: [{model}, haiku]\ntools: {tools}"
BASE_FIELDS = "disallowed_tools: ['Bash(git push *)']\npolicy: {sequence: {forbidden_tools: [WebSearch]}}"
RULESYNC_FIELDS = 'targets: ["*"]\nclaudecode:\n  model: {model}\n  tools: {tools}'
BASELINE_SCRIPT = """
import frontmatter, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    frontmatter.load(path)
"""


def write_agents(output_directory: Path, agent_count: int, fields_template: str = CLAUDE_FIELDS) -> None:
    """Write agent files of 7 KB. Every tenth one repeats the body of the previous one."""
    output_directory.mkdir(parents=True)
    rng = random.Random(1)
    body = ""
    for index in range(agent_count):
        if index % 10 != 9:
            body = generate_markdown(7000, rng)
        name = make_profile_id(index)
        description = f"Use when: {generate_markdown(200, rng)}".replace("\n", " ")
        quoted_description = json.dumps(description, ensure_ascii=False)
        model = rng.choice(["sonnet", "opus"])
        tools = f"[{', '.join(rng.sample(TOOLS, 4))}]"
        fields = fields_template.format(model=model, tools=tools, base_index=index % BASE_COUNT)
        text = f"---\nname: {name}\ndescription: {quoted_description}\n{fields}\n---\n{body}\n"
        (output_directory / f"{name}.md").write_text(text, encoding="utf-8")


def read_output_mtimes(root: Path) -> dict[Path, int]:
    mtimes = {}
    for name in OUTPUT_DIRECTORIES:
        for path in (root / name).rglob("*"):
            if path.is_file():
                mtimes[path] = path.stat().st_mtime_ns
    return mtimes


def write_varied_project(root: Path, profile_count: int) -> None:
    """Write profiles that extend ten bases, and have skills, policies, denials and lists of models."""
    write_agents(root / "agents", profile_count, VARIED_FIELDS)
    rng = random.Random(2)
    for index in range(BASE_COUNT):
        skill_text = f"---\nname: skill-{index}\ndescription: Task {index}.\n---\n{generate_markdown(3000, rng)}\n"
        (root / f"skills/skill-{index}").mkdir(parents=True)
        (root / f"skills/skill-{index}/SKILL.md").write_text(skill_text, encoding="utf-8")
        base_text = f"---\nname: base-{index}\nskills: [skill-{index}]\n{BASE_FIELDS}\n---\nFollow rule {index}.\n"
        (root / f"agents/base-{index}.md").write_text(base_text, encoding="utf-8")


def measure_export_round(
    argv: Sequence[str | Path], template: Path, profile_count: int, *, allow_rewrites: bool
) -> tuple[float, float]:
    """Run `argv` twice in a new copy of the project `template`, and return both durations in seconds."""
    root = Path(tempfile.mkdtemp(dir=template.parent))
    shutil.copytree(template, root, dirs_exist_ok=True)
    first_seconds = measure_command(argv, cwd=root)
    mtimes = read_output_mtimes(root)
    repeat_seconds = measure_command(argv, cwd=root)
    expected_count = profile_count * len(EXPORT_TARGETS)
    if len(mtimes) != expected_count:
        sys.exit(f"{argv[0]} wrote {len(mtimes)} files, expected {expected_count}")
    if not allow_rewrites and read_output_mtimes(root) != mtimes:
        sys.exit(f"{argv[0]} rewrote unchanged files")
    return first_seconds, repeat_seconds


def measure_export(workspace: Path, rulesync: str | None) -> None:
    """Print the durations for plain and for varied profiles. rulesync has no inheritance, and gets the plain ones."""
    write_agents(workspace / "plain/agents", PROFILE_COUNT)
    write_varied_project(workspace / "varied", PROFILE_COUNT - BASE_COUNT)
    argv = [DIRECTORY_COMMAND, "export", *EXPORT_TARGETS, "--allow-wider", "--root", "."]
    sides = [
        partial(measure_export_round, argv, workspace / name, PROFILE_COUNT, allow_rewrites=False)
        for name in ("plain", "varied")
    ]
    if rulesync:
        write_agents(workspace / "rulesync/.rulesync/subagents", PROFILE_COUNT, RULESYNC_FIELDS)
        argv = [rulesync, "generate", "--targets", RULESYNC_TARGETS, "--features", "subagents"]
        sides.append(partial(measure_export_round, argv, workspace / "rulesync", PROFILE_COUNT, allow_rewrites=True))
    medians = [compute_column_medians(rounds) for rounds in run_interleaved(sides, ROUND_COUNT)]

    subjects = (f"{PROFILE_COUNT:,} profiles", "as many with bases, skills, policies and lists of models")
    for subject, durations in zip(subjects, medians, strict=False):
        rows = [
            (f"`export` to four tools, of {subject}", "≥ 2 times as fast"),
            ("the same again: no file is rewritten", "≥ 5 times as fast"),
        ]
        for index, (label, target) in enumerate(rows):
            if rulesync:
                print_speedup(label, durations[index], medians[-1][index], "rulesync", target=target)
            else:
                print_result(label, format_duration(durations[index]))


def measure_import(workspace: Path, file_count: int) -> None:
    source_directory = workspace / "sources"
    write_agents(source_directory, file_count)
    root = workspace / "project"

    def reset_project() -> None:
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        os.sync()  # An import ends with a sync, whose duration must not include earlier writes.

    def measure_in_process() -> tuple[float, float]:
        reset_project()
        project_workspace = Directory(root).workspace
        seconds = measure_call(lambda: import_files(project_workspace, [source_directory]))
        baseline = measure_call(lambda: [frontmatter.load(path) for path in source_directory.iterdir()])
        return seconds, baseline

    def measure_as_commands() -> tuple[float, float]:
        reset_project()
        seconds = measure_command([DIRECTORY_COMMAND, "import", source_directory, "--root", root], cwd=workspace)
        baseline = measure_command([sys.executable, "-c", BASELINE_SCRIPT, source_directory], cwd=workspace)
        return seconds, baseline

    for variant, measure_round in (("as a command", measure_as_commands), ("without start-up", measure_in_process)):
        seconds, baseline = compute_column_medians([measure_round() for _ in range(ROUND_COUNT)])
        label = f"`import` of {file_count:,} files, {variant}"
        print_duration_ratio(label, seconds, baseline, "`frontmatter.load`", target="≤ 4")


def main() -> None:
    print_header()
    with create_workspace() as workspace:
        measure_export(workspace, shutil.which("rulesync"))
    with create_workspace() as workspace:
        measure_import(workspace, PROFILE_COUNT)


if __name__ == "__main__":
    main()
