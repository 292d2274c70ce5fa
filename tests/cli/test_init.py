"""`directory init`."""

import json
import shlex

import pytest

from tests.helpers import write_file

CLAUDE_AGENT = "---\nname: helper\ndescription: Helps.\n---\nHelp.\n"


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    """Return an empty repository, which is the working directory."""
    path = tmp_path / "new project"
    (path / ".git").mkdir(parents=True)
    monkeypatch.chdir(path)
    return path


def list_next_commands(output):
    return [shlex.split(line, comments=True)[1:] for line in output.splitlines() if line.startswith("  directory ")]


@pytest.mark.parametrize("options", [[], ["--root", "not yet created"]])
def test_printed_commands_succeed(cli, project, options):
    get_command, eval_command, serve_command = list_next_commands(cli("init", *options).stdout)
    assert "Sources:" in cli(*get_command).stdout
    assert cli(*eval_command).exit_code == 0
    assert serve_command[0] == "serve"
    assert cli("check", "--strict", *options).exit_code == 0


def test_existing_profiles_are_kept(cli, project):
    write_file(project / "agents/assistant.md", "Not even valid.")
    result = cli("init")
    assert "already has profiles" in result.stderr
    assert [path.name for path in (project / "agents").iterdir()] == ["assistant.md"]
    assert (project / "agents/assistant.md").read_text() == "Not even valid."


def test_other_markdown_is_not_offered_for_import(cli, project):
    write_file(project / "blog/post.md", CLAUDE_AGENT)
    assert "import" not in cli("init").stderr


@pytest.mark.parametrize(("options", "expected"), [([], False), (["--no-import"], False), (["--import"], True)])
def test_import_needs_consent(cli, project, options, expected):
    write_file(project / ".claude/agents/helper.md", CLAUDE_AGENT)
    result = cli("init", *options)
    assert "Found 1 agent: helper." in result.stderr
    assert (project / "agents/helper.md").exists() is expected
    assert ("directory import ." in result.stderr) is not expected


def test_json_reports_created_and_imported_files(cli, project):
    write_file(project / ".claude/agents/helper.md", CLAUDE_AGENT)
    report = json.loads(cli("init", "--json").stdout)
    assert report["created"] == [str(project / "agents/assistant.md"), str(project / "agents/assistant.eval.yaml")]
    assert report["importable"] == {"agent": ["helper"]}
    assert report["imported"] is None

    report = json.loads(cli("init", "--json", "--import").stdout)
    assert report["created"] == []
    assert [row["action"] for row in report["imported"]["files"]] == ["created"]


def test_list_suggests_init_only_without_profiles(cli, project):
    assert "directory init" in cli("list").stderr
    cli("init")
    assert cli("list").stderr == ""
