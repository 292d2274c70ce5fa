import subprocess

import pytest

from directory import DirectoryError
from tests.client.helpers import wait_until_cached
from tests.clients import TcpRelay
from tests.helpers import make_profile_text, write_file


@pytest.fixture
def commit_body(root, agents):
    def commit(body):
        write_file(agents / "a.md", make_profile_text(body))
        git_options = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for args in (
            ["init", "-q"],
            ["add", "."],
            [*git_options, "commit", "-qm", body],
            ["branch", "-f", "team/live"],
            ["tag", "-f", "v1+x"],
        ):
            subprocess.run(["git", *args], cwd=root, check=True)
        write_file(agents / "a.md", make_profile_text("Draft."))

    commit("One.")
    return commit


def get_result_or_code(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except DirectoryError as error:
        return error.code


def test_ref_syntax_returns_the_same_result_as_directory(create_client, server, directory, commit_body):
    client = create_client(server.url)
    assert client.prompt("a@team/live") == client.prompt("a", ref="team/live") == "One."
    ids_and_refs = [
        ("a@team/live", "team/live"),
        ("a@team/live", "HEAD"),
        ("a@HEAD", None),
        ("a@v1+x", None),
        ("a@", None),
        ("a", ""),
        ("a@x/", None),
    ]
    for method in ("get", "prompt", "source"):
        for id, ref in ids_and_refs:
            expected = get_result_or_code(getattr(directory, method), id, ref=ref)
            assert get_result_or_code(getattr(client, method), id, ref=ref) == expected, (method, id, ref)
    assert get_result_or_code(client.list, ref="") == get_result_or_code(directory.list, ref="") == "D411"
    assert get_result_or_code(client.delete, "a@team/live") == "D411"


def test_live_cache_is_not_used_for_refs(create_client, server, commit_body):
    with TcpRelay(server.port) as relay:
        client = create_client(relay.url, live=True)
        wait_until_cached(client, relay)
        relay.drops_events = True
        for body in ("Two.", "Three."):
            commit_body(body)
            assert client.prompt("a@HEAD") == client.get("a", ref="team/live").system_prompt == body
