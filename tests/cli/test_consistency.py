"""Conventions that hold across all commands."""

import json
import shlex

import click
import pytest

from directory import ForbiddenError
from directory.authorization import Principal, RequestContext, authorize, expand_scopes
from directory.cli import main
from tests.helpers import write_file

COMMANDS_WITHOUT_RESULT = {"serve", "mcp", "lsp", "iii", "token"}


def iterate_commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from iterate_commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def list_commands_with(flag):
    return {name for name, command in iterate_commands(main) if any(flag in each.opts for each in command.params)}


def test_every_command_with_a_result_takes_json():
    assert {name for name, _ in iterate_commands(main)} - list_commands_with("--json") == COMMANDS_WITHOUT_RESULT


def test_every_list_with_a_limit_can_be_continued():
    assert list_commands_with("--limit") == list_commands_with("--after")


def test_every_command_with_a_harness_takes_definitions():
    assert list_commands_with("--harness") <= list_commands_with("--harnesses")


def test_every_visible_option_has_help():
    for name, command in iterate_commands(main):
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        assert [option.name for option in options if not option.help] == [], name


@pytest.mark.usefixtures("profile_chain")
@pytest.mark.parametrize(("command", "key"), [(["list"], "agents"), (["runs", "list"], "runs")])
def test_printed_option_continues_a_truncated_list(cli, command, key):
    for _ in range(2):
        cli("run", "leaf", "Hi", "--harness", "echo")
    expected = json.loads(cli(*command, "--json").stdout)[key][1:]
    next_option = shlex.split(cli(*command, "--limit", "1").stderr)[-2:]
    assert json.loads(cli(*command, *next_option, "--json").stdout)[key] == expected


@pytest.mark.usefixtures("profile_chain")
@pytest.mark.parametrize("options", [[], ["--raw"], ["--json"], ["--explain"]])
def test_ref_option_equals_the_suffix(cli, agents, git, options):
    git.commit()
    (agents / "leaf.md").unlink()
    result = cli("get", "leaf", "--ref", "HEAD", *options)
    assert result.exit_code == 0
    assert result.stdout == cli("get", "leaf@HEAD", *options).stdout


@pytest.mark.parametrize("command", [["diff"], ["check", "--fix"], ["eval"], ["verify", "last"]])
def test_conflicting_formats_are_rejected_before_any_work(cli, agents, command):
    text = "---\nname: A\ndescription: Use when: asked\n---\nText\n"
    write_file(agents / "a.md", text)
    result = cli(*command, "--json", "--format", "markdown")
    assert result.exit_code == 2
    assert "--json cannot be combined with --format markdown" in result.stderr
    assert (agents / "a.md").read_text() == text


@pytest.mark.parametrize(("granted_scope", "expected"), [("propose", True), ("read", False)])
def test_denied_write_suggests_a_proposal_if_one_is_permitted(granted_scope, expected):
    context = RequestContext(Principal("token", "maya"), expand_scopes([granted_scope], allow_runs=False))
    with pytest.raises(ForbiddenError) as error:
        authorize(context, "write")
    assert ("directory proposals create" in error.value.hint) is expected


@pytest.mark.parametrize("command", ["list", "check", "prompts", "skills", "releases", "proposals", "sources"])
def test_missing_root_is_unavailable(cli, tmp_path, command):
    assert cli(command, "--root", tmp_path / "missing").exit_code == 3


@pytest.mark.usefixtures("profile_chain")
def test_audit_of_a_missing_root_omits_other_projects(cli, tmp_path):
    cli("update", "leaf", "--set", "model=small")
    assert len(json.loads(cli("audit", "--json").stdout)["records"]) == 1
    assert json.loads(cli("audit", "--json", "--root", tmp_path / "missing").stdout)["records"] == []
