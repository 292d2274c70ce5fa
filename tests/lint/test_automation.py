"""The pre-commit hook and the GitHub Action, run with the installed command instead of a fresh installation."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.helpers import REPOSITORY_ROOT, make_profile_text, write_file

BIN_DIRECTORY = Path(sys.executable).parent
ACTION = yaml.safe_load((REPOSITORY_ROOT / "action.yml").read_text())


@pytest.fixture
def base_commit(git, agents):
    write_file(agents / "base.md", make_profile_text("Base.", tools="[Read]"))
    write_file(agents / "child.md", make_profile_text("Child.", extends="base"))
    return git.commit()


def test_hook_rejects_commit_that_only_deletes_base(git, base_commit, root, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    [hook] = yaml.safe_load((REPOSITORY_ROOT / ".pre-commit-hooks.yaml").read_text())
    settings = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"}]}]}
    write_file(root / ".pre-commit-config.yaml", yaml.safe_dump(settings))
    subprocess.run([BIN_DIRECTORY / "pre-commit", "install"], cwd=root, check=True, capture_output=True)
    previous_commit = git.commit()
    git("rm", "agents/base.md")
    commit_result = subprocess.run(["git", "commit", "-m", "Delete"], cwd=root, capture_output=True, text=True)
    assert "agents/child.md:3: error unknown-parent" in commit_result.stderr
    assert git("rev-parse", "HEAD") == previous_commit


@pytest.fixture
def run_step(tmp_path):
    """Run the script of the step `id` as GitHub's runner does."""

    def run(id, working_directory, inputs=(), base_sha="", **environment):
        [definition] = [step for step in ACTION["runs"]["steps"] if step["id"] == id]
        input_values = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | dict(inputs)
        values = {f"inputs.{name}": value for name, value in input_values.items()}
        values |= {
            "steps.install.outputs.command": BIN_DIRECTORY / "directory",
            "github.event.pull_request.base.sha": base_sha,
            "steps.diff.outputs.base": base_sha[:12],
        }
        summary = write_file(tmp_path / "summary", "")
        outputs = write_file(tmp_path / "outputs", "")
        environment |= {name: values[text.split()[1]] for name, text in definition["env"].items()}
        runner = {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": summary, "GITHUB_OUTPUT": outputs}
        argv = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", definition["run"]]
        process = subprocess.run(
            argv, cwd=working_directory, env=os.environ | runner | environment, capture_output=True, text=True
        )
        return SimpleNamespace(
            status=process.returncode, log=process.stdout + process.stderr, summary=summary.read_text()
        )

    return run


def test_action_interpolates_no_input_into_scripts():
    assert not re.search(r"\$\{\{", "".join(step.get("run", "") for step in ACTION["runs"]["steps"]))


def test_check_step_reports_after_failure(run_step, base_commit, root, agents):
    write_file(agents / "slip.md", make_profile_text("Slip.", descripton="A typo"))
    assert run_step("check", root).status == 0
    failed = run_step("check", root, {"strict": "true", "sarif-file": "out dir/found.sarif"})
    assert failed.status == 1
    assert "near-miss-key" in failed.summary
    assert json.loads((root / "out dir/found.sarif").read_text())["runs"][0]["results"]


def test_diff_step_shows_only_pull_request_changes_in_shallow_checkout(run_step, git, base_commit, agents, tmp_path):
    git("switch", "--create", "topic")
    write_file(agents / "base.md", make_profile_text("Base.", tools="[Read, Bash]"))
    git.commit()
    git("switch", "main")
    write_file(agents / "later.md", make_profile_text("Someone else's."))
    git.commit()
    git("switch", "--create", "trial")
    git("merge", "--no-edit", "topic")
    git("clone", "--depth=1", git.directory.as_uri(), tmp_path / "runner")
    event = {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_SHA": git("rev-parse", "HEAD")}
    merged = run_step("diff", tmp_path / "runner", base_sha=base_commit, **event)
    assert merged.status == 0, merged.log
    assert "**base**: tools: gains Bash\n  - reaches 1 descendant: child" in merged.summary
    assert "later" not in merged.summary
    git("switch", "topic")
    head = run_step("diff", git.directory, base_sha=git("rev-parse", "main"), **event)
    assert "gains Bash" in head.summary
    assert "later" not in head.summary
    assert "**later**: added" in run_step("diff", tmp_path / "runner", {"base": "topic"}).summary


def test_diff_step_skips_first_push(run_step, base_commit, root):
    result = run_step("diff", root, base_sha="0" * 40, GITHUB_EVENT_NAME="push")
    assert result.status == 0
    assert result.summary == ""


def test_eval_step_reports_a_regression(run_step, base_commit, root, agents, git):
    write_file(agents / "base.eval.yaml", "cases: [{id: a, task: Hi, expect: [contains: Base.]}]")
    inputs = {"eval-harness": "echo", "eval-model": "one\ntwo\n"}
    assert "4 passed" in run_step("eval", root, inputs).summary
    write_file(agents / "base.md", make_profile_text("Other."))
    result = run_step("eval", root, inputs, base_sha=base_commit)
    assert result.status == 1
    assert "caused by agents/base.md" in result.summary


def test_compare_step_fails_on_regression(run_step, base_commit, root, cli):
    def write_trace(tool):
        call = {"step_id": "1", "type": "tool_call", "tool_name": tool, "arguments": {}}
        write_file(
            root / "my traces/a.json",
            json.dumps({"trace_id": "a", "agent_name": "child", "workflow": "w", "steps": [call]}),
        )

    write_trace("Read")
    assert cli("verify", "my traces", "--agent", "child", "--json-out", "baseline.json").exit_code == 0
    inputs = {"baseline": "baseline.json", "candidate": "my traces\n", "agent": "child"}
    assert run_step("compare", root, inputs).status == 0
    assert [run_step("compare", root, inputs | {"max-score-drop": drop}).status for drop in ("5", "-1")] == [0, 2]
    write_trace("Bash")
    regression = run_step("compare", root, inputs)
    assert regression.status == 1
    assert "Bash" in regression.summary
