"""A transient system error is D503 and is never cached, and a later write removes abandoned temporary files."""

import errno
import os
import time
from contextlib import contextmanager, suppress

import pytest

from directory import Directory, UnavailableError
from tests.helpers import make_profile_text, write_file

resource = pytest.importorskip("resource")


@contextmanager
def exhaust_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limits[0], 256), limits[1]))
    descriptors = []
    try:
        with suppress(OSError):
            while True:
                descriptors.append(os.open(os.devnull, os.O_RDONLY))
        yield
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@contextmanager
def fail_calls(function_name, error_number, path_suffix):
    """Make a function, such as `os.listdir`, fail for the paths that end in `path_suffix`."""
    function = open if function_name == "builtins.open" else getattr(os, function_name.removeprefix("os."))

    def call_or_fail(path, *args, **kwargs):
        if str(path).endswith(path_suffix):
            raise OSError(error_number, os.strerror(error_number), path)
        return function(path, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(function_name, call_or_fail)
        yield


def get_changes(directory, cursor):
    directory.list()
    return [(event.change, event.name) for event in directory.workspace.store.event_log.read_after(cursor)]


@pytest.mark.parametrize("is_listed", [False, True])
def test_running_out_of_descriptors_is_unavailable_and_recovers(root, agents, is_listed):
    write_file(agents / "team/base.md", make_profile_text("Old"))
    write_file(agents / "child.md", make_profile_text("Child", extends="base"))
    directory = Directory(root)
    directory.update("child", make_profile_text("Child!", extends="base"))
    cursor = directory.list().cursor
    if not is_listed:
        directory = Directory(root)
    write_file(agents / "team/base.md", make_profile_text("New"))
    calls = [
        lambda: directory.prompt("child"),
        lambda: directory.get("base"),
        lambda: directory.history("child"),
        lambda: directory.update("child", make_profile_text("Lost")),
        directory.list,
    ]
    with exhaust_descriptors():
        for call in calls:
            with pytest.raises(UnavailableError):
                call()
    assert directory.prompt("child") == "New\n\nChild!"
    if is_listed:
        assert get_changes(directory, cursor) == [("updated", "base")]


@pytest.mark.parametrize("error_number", [errno.ENFILE, errno.ENOMEM, errno.EIO])
@pytest.mark.parametrize(
    ("function_name", "path_suffix"),
    [("builtins.open", "iii.md"), ("os.listdir", "first"), ("os.listdir", "team"), ("os.stat", "second")],
)
def test_new_shadow_is_detected_after_transient_error(directory, agents, function_name, path_suffix, error_number):
    write_file(agents / "child.md", make_profile_text("Child", extends="iii"))
    cursor = directory.list().cursor
    (agents / "team/first").mkdir(parents=True)
    write_file(agents / "team/second/iii.md", make_profile_text("Shadow"))
    with fail_calls(function_name, error_number, path_suffix):
        for _ in range(2):
            with pytest.raises(UnavailableError):
                directory.prompt("child")
    assert directory.prompt("child") == "Shadow\n\nChild"
    assert get_changes(directory, cursor) == [("updated", "iii")]


@pytest.mark.parametrize("location", ["agents", "agents/team", "prompts", "prompts/team", "common"])
def test_write_removes_abandoned_temporary_files(directory, root, agents, location):
    (agents / "a.md").symlink_to(write_file(root / "common/a.md", make_profile_text()))
    directory.update("a", make_profile_text("One"))
    abandoned = write_file(root / location / ".agent-directory-0123456789abcdef.tmp", "Text")
    recent = write_file(root / location / ".agent-directory-fedcba9876543210.tmp", "Text")
    unrelated = write_file(root / location / ".notes.tmp", "Text")
    for path in (abandoned, unrelated):
        os.utime(path, (time.time() - 61,) * 2)
    directory.update("a", make_profile_text("Two"))
    assert not abandoned.exists()
    assert recent.exists()
    assert unrelated.exists()
