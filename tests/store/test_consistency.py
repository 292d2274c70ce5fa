"""Freshness and durability, as docs/promises.md states them. tests/faults checks them under real faults."""

import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
import watchfiles

from directory import Directory, StaleRevisionError, StorageError, UnavailableError
from directory.backends.resource_kinds import AGENTS
from directory.filesystem import atomic_write, stat_signature
from directory.store import event_log, file_write, history, write_lock
from directory.store.history_writer import HistoryUpdate
from tests.helpers import make_profile_text, read_directory_tree, wait_until, write_file


@pytest.fixture
def disable_file_events(monkeypatch):
    """Simulate a mount that sends no filesystem events."""

    def watch(*paths, stop_event, **options):
        stop_event.wait()
        yield from ()

    monkeypatch.setattr(watchfiles, "watch", watch)


def disable_polling(monkeypatch):
    monkeypatch.setattr("directory.store.change_detection.POLL_INTERVAL_SECONDS", 10**6)


def warm_cache(directory, id):
    """Read the prompt of `id` until it is served from the cache, and return it."""
    time.sleep(0.03)
    directory.prompt(id)
    return directory.prompt(id)


@pytest.mark.parametrize("is_listed", [False, True])
def test_read_detects_edit_of_any_file_in_chain(directory, root, agents, is_listed):
    files = {"F": root / "prompts/f.md", "A": agents / "deep/a.md", "B": agents / "b.md"}
    write_file(files["F"], "F0")
    write_file(files["A"], make_profile_text("A0", include="f"))
    write_file(files["B"], make_profile_text("B0", extends="a"))
    if is_listed:
        directory.list()
    for marker, path in files.items():
        warm_cache(directory, "b")
        before = path.stat()
        write_file(path, path.read_text().replace(f"{marker}0", f"{marker}1"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # The same size, inode and time, as `cp -p` leaves.
        assert f"{marker}1" in directory.prompt("b")


def test_read_detects_new_shadow(directory, root, home, agents):
    write_file(agents / "a.md", make_profile_text("A", extends="iii-minimal", include="ask"))
    for path, text in [
        (home / "agents/iii-minimal.md", make_profile_text("From the user")),
        (agents / "III Minimal.agent.md", make_profile_text("From the project")),
        (root / "prompts/ask.md", "From the fragment"),
    ]:
        warm_cache(directory, "a")
        write_file(path, text)
        assert text.strip().splitlines()[-1] in directory.prompt("a")


@pytest.mark.parametrize("path", ["agents/team/deep/iii-minimal.md", "prompts/team/ask.md", "prompts/team/agent.md"])
def test_read_detects_new_shadow_in_subdirectory(directory, root, agents, monkeypatch, path):
    write_file(agents / "a.md", make_profile_text("A", extends="iii-minimal", include="ask"))
    (root / path).parent.mkdir(parents=True)
    disable_polling(monkeypatch)
    warm_cache(directory, "a")
    write_file(root / path, make_profile_text("Shadow"))
    assert "Shadow" in directory.prompt("a", mode="agent")


def test_two_saves_in_one_clock_tick_are_both_detected(directory, agents, monkeypatch):
    real_stat = os.stat
    second = int(time.time())

    def stat_with_coarse_times(path, **options):
        times = {"st_mtime": second, "st_ctime": second, "st_mtime_ns": second * 10**9, "st_ctime_ns": second * 10**9}
        return os.stat_result(real_stat(path, **options), times)

    monkeypatch.setattr(stat_signature.time, "time", lambda: second + 0.9)
    for name in ("os.stat", "os.lstat"):
        monkeypatch.setattr(name, stat_with_coarse_times)
    for text in "123":
        write_file(agents / "a.md", make_profile_text(text))
        assert directory.prompt("a") == text


def test_cached_read_lists_no_directory_and_opens_no_file(directory, agents, monkeypatch):
    write_file(agents / "a.md", make_profile_text("A", extends="iii"))
    disable_polling(monkeypatch)
    expected = warm_cache(directory, "a")
    for name in ("os.listdir", "os.scandir", "os.lstat"):
        monkeypatch.setattr(name, None)
    prompt = directory.prompt("a")
    monkeypatch.undo()
    assert prompt == expected


def test_local_writes_do_not_list_directory(directory, agents, monkeypatch):
    directory.create("first", make_profile_text())
    disable_polling(monkeypatch)
    warm_cache(directory, "iii")
    listed_paths = []
    listdir = os.listdir

    def record_listdir(path):
        listed_paths.append(str(path))
        return listdir(path)

    monkeypatch.setattr(os, "listdir", record_listdir)
    directory.create("a", make_profile_text("One"))
    directory.update("a", make_profile_text("Two"))
    assert directory.prompt("a") == "Two"
    directory.delete("a")
    assert str(agents) not in listed_paths


def test_shadow_created_during_write_is_detected(directory, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    warm_cache(directory, "iii")
    monkeypatch.setattr(os, "fsync", lambda descriptor: write_file(agents / "iii.md", make_profile_text("Shadow")))
    monkeypatch.setattr(atomic_write, "sync_directory", lambda path: None)
    directory.update("a", make_profile_text("Two"))
    assert directory.prompt("iii") == "Shadow"


@pytest.mark.parametrize("save_method", ["in place", "moved away first"])
def test_read_waits_for_partial_save(directory, agents, monkeypatch, save_method):
    path = write_file(agents / "iii.md", make_profile_text("Old"))
    cursor = directory.list().cursor
    monkeypatch.setattr("directory.backends.disk_file.get_age_seconds", lambda status: 0 if not status.st_size else 1)
    monkeypatch.setattr("directory.backends.filesystem.get_age_seconds", lambda status: 0)
    if save_method == "in place":
        write_file(path, "")
    else:
        path.rename(agents / "iii.md~")
    # The editor finishes its save while the reader sleeps.
    monkeypatch.setattr(time, "sleep", lambda _: write_file(path, make_profile_text("New")))
    assert directory.prompt() == "New"
    assert [event.change for event in directory.workspace.store.event_log.read_after(cursor)] == ["updated"]


def test_write_syncs_file_and_history_before_rename_and_directory_after(directory, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    directory.update("a", make_profile_text("Two"))
    steps = []

    def record_replace(source, target):
        steps.append(target.name)
        os.replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(file_write, "exchange_files", record_replace)
    directory.update("a", make_profile_text("Three"))
    record_path = history.list_records(directory.workspace.store.layers, AGENTS, "a")[1].path
    inodes_before_rename = [path.stat().st_ino for path in (agents / "a.md", record_path, record_path.parent)]
    assert sorted(steps[:-2]) == sorted(inodes_before_rename)
    assert steps[-2:] == ["a.md", agents.stat().st_ino]


def test_rename_waits_for_file_sync_that_overlaps_history_sync(directory, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    directory.workspace.start_watching()
    is_history_synced = threading.Event()
    writing_thread = threading.current_thread()
    texts_during_sync = []

    def sync_file(descriptor):
        assert is_history_synced.wait(30)
        texts_during_sync.append((agents / "a.md").read_text())

    def fsync(descriptor):
        if threading.current_thread() is writing_thread:
            is_history_synced.set()
        else:
            sync_file(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    directory.update("a", make_profile_text("Two"))
    assert texts_during_sync == [make_profile_text("One")]


def test_write_without_watcher_starts_no_thread(directory, monkeypatch):
    syncing_threads = set()
    directory.create("a", make_profile_text("One"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: syncing_threads.add(threading.current_thread()))
    directory.update("a", make_profile_text("Two"))
    assert syncing_threads == {threading.current_thread()}


def test_write_syncs_file_if_no_thread_can_start(directory, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    directory.workspace.start_watching()
    executor = ThreadPoolExecutor()
    executor.shutdown()
    synced_inodes = []
    monkeypatch.setattr(atomic_write, "_get_sync_executor", lambda process_id: executor)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.append(os.fstat(descriptor).st_ino))
    directory.update("a", make_profile_text("Two"))
    assert (agents / "a.md").stat().st_ino in synced_inodes


@pytest.mark.parametrize("is_watched", [False, True])
@pytest.mark.parametrize("failing_sync_index", range(3))
def test_full_disk_changes_nothing(directory, root, monkeypatch, failing_sync_index, is_watched):
    if is_watched:
        directory.workspace.start_watching()
    directory.create("a", make_profile_text("One"))
    directory.update("a", make_profile_text("Two"))
    before = read_directory_tree(root)
    sync_indexes = iter(range(9))

    def fsync(descriptor):
        if next(sync_indexes) == failing_sync_index:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match="Nothing was changed") as raised:
        directory.update("a", make_profile_text("Three"))
    assert raised.value.details["errno"] == errno.ENOSPC
    assert read_directory_tree(root) == before
    assert directory.prompt("a") == "Two"


def test_write_times_out_if_another_process_holds_lock(directory, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    monkeypatch.setattr(write_lock, "LOCK_TIMEOUT_SECONDS", 0.05)
    with filelock.FileLock(agents / ".agent-directory/lock"), pytest.raises(UnavailableError, match="lock"):
        directory.update("a", make_profile_text("Two"))
    assert directory.prompt("a") == "One"


@pytest.fixture
def blocked_update(directory, monkeypatch):
    """Start an update of `a` that holds the write lock and blocks in `fsync` until the test ends."""
    for id in "ab":
        directory.create(id, make_profile_text("One"))
    is_syncing = threading.Event()
    is_released = threading.Event()
    fsync = os.fsync
    thread = threading.Thread(target=directory.update, args=["a", make_profile_text("Two")])

    def block_in_fsync(descriptor):
        if threading.current_thread() is thread:
            is_syncing.set()
            is_released.wait(30)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", block_in_fsync)
    monkeypatch.setattr(write_lock, "LOCK_TIMEOUT_SECONDS", 0.05)
    thread.start()
    assert is_syncing.wait(30)
    yield
    is_released.set()
    thread.join()
    assert directory.update("a", make_profile_text("Three")).revision


def test_write_does_not_wait_for_sync_of_other_id(directory, root, blocked_update):
    directory.update("b", make_profile_text("Two"))
    assert directory.prompt("b") == "Two"
    with pytest.raises(UnavailableError, match="lock"):  # The blocked update still holds the lock file.
        Directory(root).update("b", make_profile_text("From outside"))


@pytest.mark.parametrize(
    "write",
    [lambda directory: directory.update("a", make_profile_text("Mine")), lambda directory: directory.rename("b", "c")],
)
def test_rename_and_write_of_same_id_wait_for_lock(directory, blocked_update, write):
    with pytest.raises(UnavailableError, match="lock"):
        write(directory)


def test_shared_lock_admits_limited_number_of_writes(directory, blocked_update):
    with pytest.raises(UnavailableError, match="lock"):
        for index in range(100):
            directory.update("b", make_profile_text(str(index)))
    assert index == 16


def test_external_save_during_write_is_not_lost(directory, agents, monkeypatch):
    save_replaced = HistoryUpdate.save_replaced

    def save_then_edit_externally(*args):
        monkeypatch.setattr(HistoryUpdate, "save_replaced", save_replaced)
        save_replaced(*args)
        write_file(agents / "a.md", make_profile_text("External"))

    revision = directory.create("a", make_profile_text("One")).revision
    monkeypatch.setattr(HistoryUpdate, "save_replaced", save_then_edit_externally)
    with pytest.raises(StaleRevisionError):
        directory.update("a", make_profile_text("Mine"), revision=revision)
    assert directory.prompt("a") == "External"
    assert [(version.revision, version.op) for version in directory.history("a").versions] == [(revision, "external")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can exchange two files")
@pytest.mark.parametrize(
    "write",
    [lambda directory: directory.update("a", make_profile_text("Mine")), lambda directory: directory.delete("a")],
)
def test_external_save_just_before_rename_is_added_to_history(directory, agents, monkeypatch, write):
    def edit_then_exchange(*paths):
        write_file(agents / "draft", make_profile_text("External")).replace(agents / "a.md")
        return atomic_write.exchange_files(*paths)

    directory.create("a", make_profile_text("One"))
    monkeypatch.setattr(file_write, "exchange_files", edit_then_exchange)
    write(directory)
    monkeypatch.undo()
    directory.restore("a", directory.history("a").versions[0].revision)
    assert directory.prompt("a") == "External"


def test_concurrent_patches_of_different_keys_are_all_applied(root):
    Directory(root).create("a", make_profile_text())
    writers = [
        threading.Thread(target=Directory(root).patch, args=["a"], kwargs={"set": {f"k{index}": index}})
        for index in range(8)
    ]
    for thread in writers:
        thread.start()
    for thread in writers:
        thread.join()
    assert Directory(root).get("a").extra == {f"k{index}": index for index in range(8)}


def test_history_keeps_100_versions_hidden_from_git_and_other_tools(directory, root, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    revisions = [directory.create("a", make_profile_text("0")).revision]
    revisions += [directory.update("a", make_profile_text(str(index))).revision for index in range(1, 104)]
    assert [version.revision for version in directory.history("a").versions] == revisions[-2:-102:-1]
    assert [path.name for path in root.rglob("*.md")] == ["a.md"]
    subprocess.run(["git", "init", "-q", root], check=True)
    assert subprocess.check_output(["git", "status", "-suall"], cwd=root, text=True) == "?? agents/a.md\n"


def test_format_1_history_is_restored(directory, agents):
    name = "01799169000000000000-d822f166f75dbc41.version"
    text = b"---\nname: Test\nvariables: {x: 1}\n---\nA {{x}}\n"
    write_file(
        agents / ".agent-directory/history/agents/a" / name,
        b'{"format": 1, "op": "delete", "path": "../a.md"}\n' + text,
    )
    directory.restore("a", "d822f166f75dbc41")
    assert (agents / "a.md").read_bytes() == text


def test_polling_alone_detects_every_change(disable_file_events, directory, agents):
    events = directory.watch(timeout=20)
    write_file(agents / "team/a.md", make_profile_text("One"))
    assert next(events).change == "created"
    write_file(agents / "team/a.md", make_profile_text("Two"))
    assert next(events).change == "updated"
    shutil.rmtree(agents)
    assert next(events).change == "deleted"


def test_file_events_alone_detect_changes_after_directory_is_replaced(directory, agents, monkeypatch):
    monkeypatch.setattr("directory.store.watcher.Watcher._run_poll_loop", lambda self: None)
    write_file(agents / "a.md", make_profile_text())
    directory.list()
    directory.watch()
    log = directory.workspace.store.event_log

    def is_change_detected():
        cursor = log.cursor
        write_file(agents / "a.md", make_profile_text(cursor + str(time.time())))
        return log.wait(cursor, threading.Event(), 0.3)

    wait_until(is_change_detected)
    shutil.rmtree(agents)
    wait_until(lambda: is_change_detected() and is_change_detected() and is_change_detected())


def test_change_that_reader_saw_is_published_even_if_reverted(directory, agents):
    write_file(agents / "a.md", make_profile_text("One"))
    cursor = directory.list().cursor
    write_file(agents / "a.md", make_profile_text("Two"))
    assert directory.prompt("a") == "Two"
    write_file(agents / "a.md", make_profile_text("One"))
    events = directory.watch(cursor, timeout=20)
    assert [next(events).name, next(events).name] == ["a", "a"]


def test_lagging_subscriber_gets_reset(directory, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_EVENTS", 2)
    events = directory.watch(timeout=20)
    for id in "abc":
        directory.create(id, make_profile_text())
    assert next(events).event == "reset"
    directory.create("d", make_profile_text())
    assert next(events).name == "d"
