import json

import click
import pytest

from directory import Client, InvalidInputError
from directory.cli import main
from tests.clients import reserve_closed_port
from tests.helpers import TOKEN, make_profile_text, write_file


def collect_leaf_commands(command=main, path=()):
    if not isinstance(command, click.Group):
        return {" ".join(path): command}
    commands = {}
    for name in command.list_commands(None):
        commands |= collect_leaf_commands(command.get_command(None, name), (*path, name))
    return commands


@pytest.fixture
def other_project_cli(cli, tmp_path, monkeypatch):
    """Return the CLI runner, started in another project than the server's."""
    write_file(tmp_path / "other" / "agents" / "a.md", make_profile_text("Local."))
    monkeypatch.chdir(tmp_path / "other")
    return cli


def test_every_command_with_root_declares_url():
    for name, command in collect_leaf_commands().items():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        if "--root" in flags:
            assert "--url" in flags, name


@pytest.mark.parametrize(
    "args", ["list --tree", "get a", "get a --json", "get a --raw", "get a --explain", "get b", "history a", "prompts"]
)
def test_remote_output_matches_local_output(cli, server, agents, monkeypatch, args):
    monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN)
    write_file(agents / "a.md", make_profile_text(extends="iii-minimal"))
    local = cli(*args.split())
    remote = cli(*args.split(), "--url", server.url)
    assert remote.exit_code == local.exit_code
    assert remote.stdout == local.stdout
    assert remote.stderr == local.stderr


def test_token_file_is_not_sent_implicitly(other_project_cli, server, agents, home, monkeypatch):
    args = ("create", "b", "--extends", "iii", "--url", server.url, "--json")
    write_file(home / "token", TOKEN + "\n")
    rejected = other_project_cli(*args)
    assert rejected.exit_code == 2
    assert rejected.stderr.startswith("D401")
    monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN)
    assert json.loads(other_project_cli(*args).stdout)["id"] == "b"
    assert (agents / "b.md").exists()


def test_root_option_overrides_url_variable(other_project_cli, server, agents, monkeypatch):
    write_file(agents / "a.md", make_profile_text("Remote."))
    monkeypatch.setenv("DIRECTORY_URL", server.url)
    assert other_project_cli("get", "a").stdout == "Remote.\n"
    assert other_project_cli("get", "a", "--root", ".").stdout == "Local.\n"


@pytest.mark.parametrize(
    ("args", "expected_status", "expected_text"),
    [
        (["get", "--url", "CLOSED_PORT_URL"], 3, "no response from"),
        (["watch", "--url", "CLOSED_PORT_URL"], 3, "no response from"),
        (["get", "--url", "CLOSED_PORT_URL", "--root", "."], 2, "--root selects local files"),
        (["get", "--url", ""], 2, "it is empty"),
        (["get", "--url", "localhost"], 2, "not an http://"),
        (["serve", "--url", "CLOSED_PORT_URL"], 2, "serve works on files"),
    ],
)
def test_url_errors_set_exit_status(cli, args, expected_status, expected_text):
    with reserve_closed_port() as url:
        result = cli(*[arg.replace("CLOSED_PORT_URL", url) for arg in args])
    assert result.exit_code == expected_status
    assert result.stdout == ""
    assert expected_text in result.stderr


def test_empty_url_does_not_select_the_default(server, monkeypatch):
    monkeypatch.setenv("DIRECTORY_URL", server.url)
    with pytest.raises(InvalidInputError, match="not an http"):
        Client("")
