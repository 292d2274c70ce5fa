import json
import os
import subprocess

import pytest

from tests.helpers import CLI_COMMAND, make_profile_text, run_cli_process, write_file


def test_skills_lists_and_prints(cli, root):
    write_file(root / "skills/pdf/SKILL.md", "# PDF\nHow")
    assert "pdf/index" in cli("skills").stdout
    assert cli("skills", "pdf").stdout == "# PDF\nHow\n"


def test_watch_prints_external_change_with_descendants(root, profile_chain):
    argv = [*CLI_COMMAND, "watch", "--root", root]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stderr.readline()
            write_file(root / "agents/base.md", make_profile_text("New"))
            event = json.loads(process.stdout.readline())
        finally:
            process.terminate()
    assert event.pop("cursor")
    assert event == {
        "event": "directory::agents::on-change",
        "op": "external",
        "name": "base",
        "change": "updated",
        "affected": ["leaf", "mid"],
    }


def test_shell_completes_profile_ids(root, profile_chain):
    completion_env = {"_DIRECTORY_COMPLETE": "bash_complete", "COMP_WORDS": "directory get le", "COMP_CWORD": "2"}
    assert run_cli_process(cwd=root, env=os.environ | completion_env).stdout == "plain,leaf\n"


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["lisst"], "Did you mean 'list'?"),
        (["--root", ".", "list"], "Options go after the command"),
        (["export"], "claude, copilot"),
        (["get", "agents/leaf.md"], 'id you mean "leaf"?'),
        (["get", "leaf", "--root", ""], "it is empty"),
        (["get", "leaf", "--agents", ""], "it is empty"),
    ],
)
def test_usage_error_suggests_correction(cli, profile_chain, args, expected_message):
    result = cli(*args)
    assert result.exit_code == 2
    assert result.stdout == ""
    assert expected_message in result.stderr


def test_diff_defaults_to_head(cli, root, profile_chain):
    for args in (["init"], ["add", "."], ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-mTeam"]):
        subprocess.run(["git", *args], cwd=root, check=True, capture_output=True)
    cli("update", "leaf", "--set", "model=small")
    assert "1 change in 1 profile, from HEAD to the working files" in cli("diff").stdout
