"""A poll that skips its `stat` calls still finds every change."""

import mmap
import os
import shutil

import pytest

from directory.backends.disk_file import DiskFile, find_stale_files
from directory.backends.resource_kinds import AGENTS
from directory.filesystem import change_monitor
from directory.store.poll_filter import PollFilter
from tests.helpers import make_profile_text, wait_until, write_file


@pytest.fixture
def files(directory, root, monkeypatch):
    monkeypatch.setattr("directory.store.poll_filter._MIN_RESTART_SECONDS", 0)
    paths = [root / f"agents/p{index}.md" for index in range(6)]
    for path in paths:
        write_file(path, make_profile_text())
    if not change_monitor.can_watch_files([str(root / "agents")], len(paths)):
        pytest.skip("inotify does not cover this file system")
    return [DiskFile(AGENTS, directory.workspace.project, "agents", path.name, str(path)) for path in paths]


def poll_until_skipped(files):
    def poll_and_reload():
        for file in poll_filter.find_stale_files(files):
            file.reload()
        return poll_filter.has_skipped_files

    for file in files:
        file.load()
    poll_filter = PollFilter(find_stale_files)
    wait_until(poll_and_reload)
    return poll_filter


def write_through_hard_link(path):
    os.link(path, path.parent.parent / "link")
    (path.parent.parent / "link").write_text("Changed.")


def write_through_mapping(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[-2:] = b"!\n"


def replace_directory(path):
    path.parent.rename(path.parent.with_name("old"))
    shutil.copytree(path.parent.with_name("old"), path.parent)


@pytest.mark.parametrize("change", [os.unlink, write_through_hard_link, write_through_mapping, replace_directory])
def test_change_is_found_by_next_poll(files, root, change):
    poll_filter = poll_until_skipped(files)
    change(root / "agents/p3.md")
    assert files[3] in poll_filter.find_stale_files(files)


def test_network_file_system_cannot_be_watched(files, root, monkeypatch):
    monkeypatch.setattr(change_monitor, "_LOCAL_FILE_SYSTEMS", frozenset())
    assert not change_monitor.can_watch_files([str(root / "agents")], len(files))
