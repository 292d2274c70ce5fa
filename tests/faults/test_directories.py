"""Directory changes that filesystem events miss. A subscriber's copy must still converge."""

import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest

from directory import Directory
from tests.faults.history_checker import choose_count, start_mirror
from tests.helpers import CLI_COMMAND, make_profile_text, start_server_process, wait_until, write_file

RUN_CLI_WITHOUT_FILE_EVENTS = "import watchfiles; watchfiles.watch = None; from directory.cli import main; main()"


@pytest.fixture(params=["file events", "polling only"])
def command(request):
    return CLI_COMMAND if request.param == "file events" else [sys.executable, "-c", RUN_CLI_WITHOUT_FILE_EVENTS]


def write_profile_tree(agents, version, count=3):
    write_file(agents / "base.md", make_profile_text(f"Base {version}"))
    write_file(agents / f"only-{version}.md", make_profile_text())
    for index in range(count):
        write_file(agents / f"team{index % 7}/m{index}.md", make_profile_text(f"Member {version}", extends="base"))


def retarget_link(link, target):
    link.with_name("..next").symlink_to(target)
    link.with_name("..next").replace(link)


def recreate_directory(tmp_path, version):
    shutil.rmtree(tmp_path / "root/agents", ignore_errors=True)
    write_profile_tree(tmp_path / "root/agents", version)


def simulate_git_sync(tmp_path, version):
    write_profile_tree(tmp_path / f"worktree-{version}/agents", version)
    retarget_link(tmp_path / "root", f"worktree-{version}")
    shutil.rmtree(tmp_path / f"worktree-{version - 2}", ignore_errors=True)


def simulate_config_map(tmp_path, version):
    agents = tmp_path / "root/agents"
    write_profile_tree(agents / f"..{version}", version)
    retarget_link(agents / "..data", f"..{version}")
    for path in (agents / "..data").iterdir():
        if not (agents / path.name).is_symlink():
            (agents / path.name).symlink_to(f"..data/{path.name}")
    (agents / f"only-{version - 1}.md").unlink(missing_ok=True)
    shutil.rmtree(agents / f"..{version - 1}", ignore_errors=True)


@pytest.mark.parametrize("change", [recreate_directory, simulate_git_sync, simulate_config_map])
def test_subscriber_converges_after_directory_is_replaced(tmp_path, command, change):
    change(tmp_path, 0)
    with (
        start_server_process("--root", tmp_path / "root", command=command) as server,
        start_mirror(server.url) as mirror,
    ):
        for version in range(1, choose_count(3, 30)):
            change(tmp_path, version)
            if version % 2:  # In the other rounds, only the watcher can detect the change.
                assert server.http.get("/v1/agents/m1/prompt").text == f"Base {version}\n\nMember {version}"
            mirror.assert_converges_to(Directory(tmp_path / "root"))
        assert mirror.reset_count == 0


def test_subscriber_converges_after_large_checkout(git, root, command):
    for version in (0, 1):
        shutil.rmtree(root / "agents")
        write_profile_tree(root / "agents", version, choose_count(200, 5000))
        git.commit()
        git("tag", f"v{version}")
    with start_server_process("--root", root, command=command) as server, start_mirror(server.url) as mirror:
        for version in (0, 1):
            git("checkout", "-q", f"v{version}")
            assert server.http.get("/v1/agents/m1/prompt").text == f"Base {version}\n\nMember {version}"
            mirror.assert_converges_to(Directory(root))
        print(f"{len(mirror.events)} events, {mirror.reset_count} resets")


@pytest.mark.skipif(sys.platform != "linux", reason="inotify's queue")
def test_subscriber_converges_after_inotify_queue_overflow(root, agents):
    write_profile_tree(agents, 0)
    queue_size = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with start_server_process("--root", root) as server, start_mirror(server.url) as mirror:
        write_file(agents / "base.md", make_profile_text("Changed"))
        mirror.assert_converges_to(Directory(root))
        server.process.send_signal(signal.SIGSTOP)
        try:
            unrelated_paths = [write_file(agents / name, "") for name in ("a.txt", "b.txt")]
            for index in range(queue_size + 100):  # Alternate, because the kernel merges identical events.
                unrelated_paths[index % 2].touch()
            write_profile_tree(agents, 1, choose_count(20, 10_000))
        finally:
            server.process.send_signal(signal.SIGCONT)
        mirror.assert_converges_to(Directory(root))
        assert mirror.reset_count == 0


def test_stalled_and_disconnected_subscribers_do_not_block_others(root, agents):
    for index in range(300):
        write_file(agents / f"{'long-' * 40}{index}.md", make_profile_text(extends="base"))
    # On a loaded machine, the writes can take longer than the timeout after which a stalled connection is closed.
    script = "import directory.server.main as main; main.SEND_TIMEOUT_SECONDS = 3600; import directory.__main__"
    command = [sys.executable, "-c", script]
    with start_server_process("--root", root, command=command) as server, start_mirror(server.url) as mirror:

        def subscribe():
            connection = socket.create_connection(("127.0.0.1", server.port))
            connection.sendall(b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return connection

        with subscribe() as stalled_connection:
            server.http.post("/v1/agents", json={"id": "base", "content": make_profile_text()})
            write_count = choose_count(150, 4000)
            for index in range(write_count):  # Each event is 60 KB, which soon fills the stalled socket.
                with subscribe():
                    server.http.patch("/v1/agents/base", json={"body": str(index)}).raise_for_status()
            mirror.assert_converges_to(Directory(root))
            wait_until(lambda: "directory_subscribers 2.0\n" in server.http.get("/metrics").text)
            wait_until(lambda: len(mirror.events) == write_count + 1)

            # Once it reads, it gets either every event or a reset.
            with stalled_connection.makefile("rb") as stream:
                last_cursor = mirror.events[-1].cursor.encode()
                event_count = 0
                for line in stream:
                    if last_cursor in line:
                        break
                    if line.startswith(b"event:"):
                        event_count += 1
                assert event_count == write_count or stream.readline() == b"event: reset\n"
