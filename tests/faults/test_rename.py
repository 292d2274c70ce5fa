"""Repeating an interrupted rename finishes it."""

import os
import signal
import subprocess
import sys

import pytest

from directory import ConflictError, Directory
from directory.store import file_write
from directory.store.writer import Writer
from tests.helpers import make_profile_text, write_file

SIGNAL_AT_SWAP = """
import itertools, os, sys
from directory import Directory
from directory.store.file_write import FileWrite

root, signal_number, swap_index = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
swap, counter = FileWrite.swap, itertools.count()

def swap_then_signal(self):
    swap(self)
    if next(counter) == swap_index:
        os.kill(os.getpid(), signal_number)

FileWrite.swap = swap_then_signal
Directory(root).rename("base", "core")
"""


def create_base_and_children(agents, child_count):
    write_file(agents / "base.md", make_profile_text("Base"))
    for index in range(child_count):
        write_file(agents / f"child-{index}.md", make_profile_text("Child", extends="base"))


def interrupt_rename(directory, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "update_many", interrupt)
        directory.rename("base", "core")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("signal_name", "swap_index"),
    [("SIGKILL", 0), ("SIGTERM", 3), ("SIGKILL", 6)],
    ids=["after the copy", "among the children", "after the delete"],
)
def test_repeating_a_killed_rename_finishes_it(root, agents, signal_name, swap_index):
    create_base_and_children(agents, 5)
    first_revision = Directory(root).get("base").revision
    Directory(root).patch("base", body="Second")
    signal_number = getattr(signal, signal_name).value
    process = subprocess.run([sys.executable, "-c", SIGNAL_AT_SWAP, root, str(signal_number), str(swap_index)])
    assert process.returncode == -signal_number
    directory = Directory(root)
    assert {directory.prompt(f"child-{index}") for index in range(5)} == {"Second\n\nChild"}

    assert directory.rename("base", "core").id == "core"

    assert not (agents / "base.md").exists()
    assert {directory.get(f"child-{index}").extends for index in range(5)} == {"core"}
    assert [version.revision for version in directory.history("core").versions] == [first_revision]
    assert directory.list(deleted=True).agents == []


def test_repeated_rename_keeps_an_edit_of_the_original(directory, agents, monkeypatch):
    create_base_and_children(agents, 1)
    interrupt_rename(directory, monkeypatch)
    write_file(agents / "base.md", make_profile_text("Edited"))
    directory.rename("base", "core")
    assert directory.prompt("child-0") == "Edited\n\nChild"


def test_repeated_rename_does_not_overwrite_an_edited_copy(directory, agents, monkeypatch):
    create_base_and_children(agents, 1)
    interrupt_rename(directory, monkeypatch)
    write_file(agents / "core.md", make_profile_text("Edited"))
    with pytest.raises(ConflictError, match="already exists"):
        directory.rename("base", "core")
    assert directory.prompt("core") == "Edited"


def test_identical_file_is_not_treated_as_interrupted_rename(directory, agents):
    create_base_and_children(agents, 1)
    directory.rename("base", "core")
    write_file(agents / "base.md", make_profile_text("Base"))
    with pytest.raises(ConflictError, match="already exists"):
        directory.rename("base", "core")


def test_child_that_is_saved_during_a_rename_keeps_its_edit(directory, agents, monkeypatch):
    create_base_and_children(agents, 3)
    update_many = Writer.update_many

    def save_then_update(*args):
        write_file(agents / "child-1.md", make_profile_text("Edited", extends="base"))
        return update_many(*args)

    monkeypatch.setattr(Writer, "update_many", save_then_update)
    directory.rename("base", "core")
    assert (agents / "child-1.md").read_text() == make_profile_text("Edited", extends="core")


def test_rename_syncs_each_child_and_its_history_before_replacing_it(directory, agents, monkeypatch):
    create_base_and_children(agents, 3)
    synced_inodes = set()
    exchange_files = file_write.exchange_files
    replaced_names = []

    def check_then_exchange(source, target):
        if source:
            [version] = (agents / ".agent-directory/history/agents" / target.stem).glob("*.version")
            assert {path.stat().st_ino for path in (source, version, version.parent)} <= synced_inodes
            replaced_names.append(target.name)
        return exchange_files(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(file_write, "exchange_files", check_then_exchange)
    directory.rename("base", "core")
    assert len(replaced_names) == 3


def test_rename_makes_a_linear_number_of_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("directory.store.change_detection.POLL_INTERVAL_SECONDS", 10**6)

    def count_calls(child_count):
        root = tmp_path / str(child_count)
        create_base_and_children(root / "agents", child_count)
        directory = Directory(root)
        directory.list()
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            directory.rename("base", "core")
        finally:
            sys.setprofile(None)
        return len(events)

    assert count_calls(120) < 4.4 * count_calls(30)
