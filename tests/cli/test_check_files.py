"""`directory check FILE...`, and `--format github`."""

import json

import pytest

from tests.helpers import make_profile_text, write_file

UNQUOTED_TEXT = "---\nname: A\ndescription: Use when: builds break\n---\nText.\n"


@pytest.fixture(autouse=True)
def profiles(agents):
    write_file(agents / "valid.md", make_profile_text("Valid"))
    write_file(agents / "team/orphan.md", make_profile_text("Orphan", extends="missing"))


@pytest.mark.parametrize(
    ("path", "expected_paths"),
    [
        ("agents/valid.md", []),
        ("./agents/team/../team/orphan.md", ["agents/team/orphan.md"]),
        ("agents/team", ["agents/team/orphan.md"]),
    ],
)
def test_only_named_files_are_reported(cli, path, expected_paths):
    result = cli("check", path, "--json")
    report = json.loads(result.stdout)
    assert [finding["path"] for finding in report["findings"]] == expected_paths
    assert report["files"] == 1
    assert result.exit_code == len(expected_paths)


@pytest.mark.parametrize("parent", ["orphan", "unparsable"])
def test_named_child_of_a_broken_parent_fails(cli, agents, parent):
    write_file(agents / "unparsable.md", "---\nname: [\n---\n")
    write_file(agents / "child.md", make_profile_text("Child", extends=parent))
    result = cli("check", "agents/child.md", "--json")
    assert [finding["path"] for finding in json.loads(result.stdout)["findings"]] == ["agents/child.md"]
    assert result.exit_code == 1
    assert "broken-ancestor" not in cli("check", "agents").stdout


def test_only_named_files_are_fixed(cli, agents):
    write_file(agents / "named.md", UNQUOTED_TEXT)
    write_file(agents / "other.md", UNQUOTED_TEXT)
    cli("check", "--fix", "agents/named.md")
    assert (agents / "named.md").read_text() != UNQUOTED_TEXT
    assert (agents / "other.md").read_text() == UNQUOTED_TEXT


@pytest.mark.parametrize(("path", "message"), [("agents/typo.md", "does not exist"), ("README.md", "is not a profile")])
def test_path_that_cannot_be_checked_is_an_error(cli, root, path, message):
    write_file(root / "README.md", "# Project")
    result = cli("check", path)
    assert result.exit_code == 2
    assert message in result.stderr


def test_github_annotation_is_escaped_and_relative_to_workspace(cli, root, agents, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(root.parent))
    write_file(agents / "a,b%/child.md", '---\nname: Child\n"x\\n::error::y": 1\nextends: missing\n---\nText.\n')
    lines = cli("check", "agents/a,b%", "--format", "github").stdout.splitlines()
    assert f"::error file={root.name}/agents/a%2Cb%25/child.md,line=4,title=" in "\n".join(lines)
    assert all(line.startswith(("::error file=", "::warning file=", "directory check: ")) for line in lines)
