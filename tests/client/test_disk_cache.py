import hashlib
import json
from pathlib import Path

import pytest

from directory import Directory, DirectoryError, UnauthorizedError, UnavailableError
from tests.clients import TcpRelay, reserve_closed_port, start_stub_server
from tests.helpers import make_profile_text, start_server, wait_until, write_file


@pytest.fixture
def fallback_directory(tmp_path, agents):
    write_file(agents / "a.md", make_profile_text("Say {{x}}.", variables="{x: hello}"))
    return tmp_path / "fallback_directory"


def test_last_good_copy_is_served_during_outage(create_client, root, agents, fallback_directory, caplog):
    with start_server(Directory(root)) as server:
        client = create_client(server.url, fallback=fallback_directory)
        client.get("a")
        write_file(agents / "a.md", make_profile_text("Shout {{x}}.", variables="{x: hello}"))
        fresh = client.get("a")
        client.prompt("a", variables={"x": "hi"})
        root.rename(root.with_name("away"))  # The server responds with 503.
        assert not fresh.stale
        assert client.get("a").stale
    restarted_client = create_client(server.url, fallback=fallback_directory)
    assert restarted_client.get("a") == fresh.model_copy(update={"stale": True})
    assert restarted_client.prompt("a", variables={"x": "hi"}) == "Shout hi."
    assert "last good copy of 'a'" in caplog.text
    assert restarted_client.prompt("a") == "Shout hello."
    with reserve_closed_port() as other_url, pytest.raises(UnavailableError):
        create_client(other_url, fallback=fallback_directory).get("a")
    assert all(path.stat().st_mode & 0o077 == 0 for path in fallback_directory.rglob("*"))


@pytest.mark.parametrize(
    "text", [None, "no frontmatter", make_profile_text(extends="gone")], ids=["deleted", "invalid", "broken"]
)
def test_copies_of_deleted_or_broken_profile_are_removed(create_client, server, agents, fallback_directory, text):
    client = create_client(server.url, fallback=fallback_directory)
    client.get("a")
    client.prompt("a")
    client.prompt("A", mode="ask")
    assert len(list(fallback_directory.rglob("*.json"))) == 3
    if text:
        write_file(agents / "a.md", text)
    else:
        (agents / "a.md").unlink()
    try:
        assert client.get("a").inheritance_error
    except DirectoryError as error:
        assert error.code == ("D417" if text else "D410")
    assert list(fallback_directory.iterdir()) == []


def test_rename_or_deletion_event_removes_the_copy(create_client, server, agents, fallback_directory):
    client = create_client(server.url, fallback=fallback_directory)
    client.prompt("a")
    client.rename("a", "b")
    assert list(fallback_directory.iterdir()) == []
    create_client(server.url, fallback=fallback_directory, live=True).prompt("b")
    wait_until(lambda: server.app.broadcaster.subscriber_count and server.app.workspace.store.is_tracking)
    assert list(fallback_directory.iterdir())
    (agents / "b.md").unlink()
    wait_until(lambda: not list(fallback_directory.iterdir()))


def test_rejected_token_is_not_served_a_copy(create_client, root, fallback_directory):
    with start_server(Directory(root), read_token="reader") as server:
        create_client(server.url, fallback=fallback_directory).get("a")
        with pytest.raises(UnauthorizedError):
            create_client(server.url, fallback=fallback_directory, token="wrong").get("a")


def test_corrupt_copy_is_ignored_and_unwritable_directory_only_warns(
    create_client, root, agents, fallback_directory, caplog
):
    with start_server(Directory(root)) as server:
        assert create_client(server.url, fallback=agents / "a.md").prompt("a") == "Say hello."
        assert "Cannot update the fallback directory" in caplog.text
        client = create_client(server.url, fallback=fallback_directory)
        client.prompt("a")
    (copy,) = fallback_directory.rglob("*.json")
    copy.write_bytes(copy.read_bytes()[:-5])
    with pytest.raises(UnavailableError):
        client.prompt("a")


def test_deleting_a_base_removes_copies_of_descendants(create_client, server, agents, fallback_directory):
    write_file(agents / "b.md", make_profile_text(extends="a"))
    client = create_client(server.url, fallback=fallback_directory)
    assert client.prompt("b").startswith("Say hello.")
    client.delete("a")
    assert list(fallback_directory.iterdir()) == []


@pytest.mark.parametrize("write", ["delete a fragment", "break a base"])
def test_write_that_breaks_a_profile_removes_its_copies(create_client, server, root, agents, fallback_directory, write):
    write_file(root / "prompts/style.md", "Be plain.")
    write_file(agents / "b.md", make_profile_text(extends="a", include="[style]"))
    client = create_client(server.url, fallback=fallback_directory)
    client.prompt("b")
    if write == "break a base":
        client.patch("a", set={"extends": "gone"})
    else:
        client.delete_system_prompt("style")
    assert list(fallback_directory.iterdir()) == []


def get_outcome(call, *args, **options):
    try:
        return call(*args, **options)
    except DirectoryError as error:
        return type(error), error.message


def test_one_template_copy_is_filled_with_any_variables(create_client, root, agents, fallback_directory, directory):
    write_file(root / "prompts/ask.md", "Preamble {{x}}.")
    write_file(agents / "b.md", make_profile_text("{{x}}{{y}}" * 100, variables="{x: '{{y}}', y: z}"))
    write_file(agents / "c.md", make_profile_text("{{x}} {{undeclared}}", extends="b"))
    with start_server(Directory(root)) as server:
        client = create_client(server.url, fallback=fallback_directory)
        for number in range(70):
            assert client.prompt("b", variables={"x": str(number)}) == f"{number}z" * 100
        client.prompt("c", mode="ask")
    assert len(list(fallback_directory.rglob("*.json"))) == 2
    for variables in (None, {"x": "é{{x}}"}, {"x": "", "y": " "}, {"unknown": "1"}, {"x": "a" * 50_000}):
        for id, mode in (("b", None), ("c", "ask")):
            expected = get_outcome(directory.prompt, id, mode=mode, variables=variables)
            assert get_outcome(client.prompt, id, mode=mode, variables=variables) == expected
    with pytest.raises(UnavailableError):
        client.prompt("b", mode="ask")


@pytest.mark.parametrize("live", [False, True], ids=["304", "memory hit"])
def test_shared_fallback_stores_the_last_text_read(create_client, root, agents, fallback_directory, live):
    write_file(agents / "a.md", make_profile_text("GOOD"))
    with start_server(Directory(root), heartbeat=60) as server, TcpRelay(server.port) as relay:
        first = create_client(relay.url, fallback=fallback_directory, live=live)
        second = create_client(relay.url, fallback=fallback_directory)
        first.prompt("a")
        wait_until(lambda: not live or first._live_cache.valid_until)
        relay.drops_events = True
        assert first.prompt("a") == first.get("a").system_prompt == "GOOD"
        write_file(agents / "a.md", make_profile_text("BAD"))
        assert second.prompt("a") == second.get("a").system_prompt == "BAD"
        write_file(agents / "a.md", make_profile_text("GOOD"))
        assert first.prompt("a") == first.get("a").system_prompt == "GOOD"
        read_count = relay.count_reads()
        first.prompt("a")
        assert relay.count_reads() == read_count + (not live)
    restarted_client = create_client(relay.url, fallback=fallback_directory)
    assert restarted_client.prompt("a") == restarted_client.get("a").system_prompt == "GOOD"


def test_401_withholds_copies_from_that_caller_only(create_client, root, home, fallback_directory):
    with start_server(Directory(root)) as server:
        anonymous = create_client(server.url, fallback=fallback_directory, token="")
        owner = create_client(server.url, fallback=fallback_directory)
        anonymous.get("iii")
        write_file(home / "agents/iii.md", make_profile_text("Personal."))
        with pytest.raises(UnauthorizedError):
            anonymous.prompt("iii")
        owner.prompt("iii")
    assert owner.prompt("iii") == "Personal."
    for call in (anonymous.prompt, anonymous.get):
        with pytest.raises(UnavailableError):
            call("iii")


def test_version_1_copy_serves_its_url_until_superseded(create_client, root, fallback_directory):
    files = json.loads(Path(__file__).with_name("fallback_v1.json").read_text())
    with start_server(Directory(root)) as server:
        directory_name = hashlib.sha256(f"{server.url} a".encode()).hexdigest()[:32]
    for name, content in files.items():
        write_file(fallback_directory / directory_name / name, json.dumps(content))
    client = create_client(server.url, fallback=fallback_directory)
    assert client.prompt("a", variables={"x": "hi"}) == "Say hi."
    assert client.get("a").system_prompt == "Say hello."
    with pytest.raises(UnavailableError):
        client.prompt("a")
    write_file(root / "agents/a.md", make_profile_text("Shout {{x}}.", variables="{x: hello}"))
    with start_server(Directory(root), port=server.port):
        client.prompt("a")
    assert client.prompt("a", variables={"x": "hi"}) == "Shout hi."


def test_filled_text_from_an_older_server_is_returned_and_not_stored(create_client, fallback_directory):
    def respond(request):
        return 200, {"content-type": "text/plain", "etag": '"1"'}, request.path.encode()

    with start_stub_server(respond) as server:
        client = create_client(server.url, fallback=fallback_directory)
        for value in "ab":
            assert client.prompt("a", variables={"x": value}) == f"/v1/agents/a/prompt?var.x={value}"
    assert list(fallback_directory.rglob("*.json")) == []


@pytest.mark.parametrize(
    "read",
    [lambda client: client.get("a"), lambda client: client.prompt("a"), lambda client: client.prompt("a", mode="ask")],
    ids=["get", "prompt", "mode"],
)
def test_reading_changed_profile_refreshes_its_other_copies(create_client, root, agents, fallback_directory, read):
    write_file(agents / "a.md", make_profile_text("BAD"))
    with start_server(Directory(root)) as server:
        client = create_client(server.url, fallback=fallback_directory)
        client.get("a", raw=True)
        client.prompt("a")
        client.prompt("a", mode="agent")
        write_file(agents / "a.md", make_profile_text("GOOD"))
        read(client)
    assert client.prompt("a") == "GOOD"
    assert client.prompt("a", mode="agent").endswith("\n\nGOOD")
    assert client.get("a", raw=True).raw == make_profile_text("GOOD")
