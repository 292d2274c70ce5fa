"""History keeps what each write wrote and replaced, privately, at no cost in syncs."""

import os
import shutil
import stat

import pytest

from directory import Directory
from directory.backends.cached_file import compute_revision
from directory.backends.resource_kinds import AGENTS
from directory.store import history
from tests.helpers import make_profile_text, write_file

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes")


@pytest.fixture
def synced_descriptors(monkeypatch):
    """The descriptors passed to `os.fsync`, which does nothing else."""
    descriptors = []
    monkeypatch.setattr(os, "fsync", descriptors.append)
    return descriptors


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_format_1_record(agents, id, index, op, text):
    """Write a record as release 0.1.0 did, and return its path."""
    name = f"{1799169000000000000 + index:020d}-{compute_revision(text.encode())}.version"
    metadata = f'{{"format": 1, "op": "{op}", "path": "{id}.md"}}\n'
    return write_file(agents / ".agent-directory/history/agents" / id / name, metadata + text)


@pytest.mark.parametrize(
    "write",
    [
        lambda directory: directory.create("b", make_profile_text("Written")),
        lambda directory: directory.update("a", make_profile_text("Written")),
        lambda directory: directory.update("iii", make_profile_text("Written")),
        lambda directory: directory.rename(directory.update("a", make_profile_text("Written")).id, "b"),
    ],
    ids=["create", "update", "copy of a built-in", "rename"],
)
def test_written_text_survives_an_external_overwrite(directory, agents, write):
    write_file(agents / "a.md", make_profile_text("Committed"))
    written = write(directory)
    assert written.revision not in [version.revision for version in directory.history(written.id).versions]
    write_file(agents / f"{written.id}.md", make_profile_text("Committed"))
    newest = directory.history(written.id).versions[0]
    assert newest.revision == written.revision
    assert newest.op == "external"
    directory.restore(written.id, written.revision)
    assert directory.prompt(written.id) == "Written"


def test_written_text_survives_a_later_write_over_an_external_save(directory, agents):
    revision = directory.create("a", make_profile_text("Written")).revision
    write_file(agents / "a.md", make_profile_text("Older buffer"))
    directory.update("a", make_profile_text("Next"))
    assert [version.op for version in directory.history("a").versions] == ["update", "external"]
    directory.restore("a", revision)
    assert directory.prompt("a") == "Written"


def test_trash_lists_last_written_text_after_external_delete(directory, root, agents):
    directory.create("a", make_profile_text("First"))
    revision = directory.update("a", make_profile_text("Last")).revision
    directory.create_system_prompt("style", "Be brief.")
    (agents / "a.md").unlink()
    (root / "prompts/style.md").unlink()
    assert [row.revision for row in directory.list(deleted=True).agents] == [revision]
    assert [row.name for row in directory.list_system_prompts(deleted=True).prompts] == ["style"]
    directory.restore("a", revision)
    assert directory.prompt("a") == "Last"


def test_files_created_together_are_in_history(directory, agents):
    workspace = directory.workspace
    workspace.store.create_files(workspace.project, AGENTS, {id: make_profile_text(id).encode() for id in "ab"})
    (agents / "b.md").unlink()
    [row] = directory.list(deleted=True).agents
    directory.restore("b", row.revision)
    assert directory.prompt("b") == "b"


@pytest.mark.parametrize("removal", ["delete", "rm"])
def test_rename_onto_a_deleted_id_prunes_none_of_its_texts(directory, agents, synced_descriptors, removal):
    first_revision = directory.create("old", make_profile_text("First")).revision
    last_revision = directory.update("old", make_profile_text("Last")).revision
    if removal == "delete":
        directory.delete("old")
    else:
        (agents / "old.md").unlink()
    directory.create("draft", make_profile_text())
    for index in range(history.MAX_RECORDS):
        directory.update("draft", make_profile_text(str(index)))
    directory.rename("draft", "old")
    directory.update("old", make_profile_text("Saved"))
    directory.restore("old", first_revision)
    assert directory.prompt("old") == "First"
    directory.restore("old", last_revision)
    assert directory.prompt("old") == "Last"


def test_each_category_is_limited(directory, agents, synced_descriptors, monkeypatch):
    monkeypatch.setattr(history, "MAX_RECORDS", 2)
    for index in range(6):
        directory.create("a", make_profile_text(f"Written {index}"))
        write_file(agents / "a.md", make_profile_text(f"Outside {index}"))
        directory.update("a", make_profile_text(f"Deleted {index}"))
        directory.delete("a")
    assert sorted(version.op for version in directory.history("a").versions) == sorted(
        ["delete", "external", "update"] * 2
    )


def test_format_1_history_is_fully_readable_and_keeps_deleted_text(directory, agents, synced_descriptors, monkeypatch):
    write_format_1_record(agents, "a", 0, "delete", make_profile_text("Deleted"))
    write_format_1_record(agents, "a", 1, "update", make_profile_text("Overwritten"))
    write_file(agents / "a.md", make_profile_text("Current"))
    overwritten, deleted = directory.history("a").versions
    assert overwritten.op == "update"
    assert deleted.op == "delete"
    directory.restore("a", overwritten.revision)
    assert directory.prompt("a") == "Overwritten"
    monkeypatch.setattr(history, "MAX_RECORDS", 2)
    for index in range(4):
        directory.update("a", make_profile_text(str(index)))
    directory.restore("a", deleted.revision)
    assert directory.prompt("a") == "Deleted"


@posix_only
def test_format_1_restore_keeps_mode_and_makes_history_private(directory, agents):
    write_format_1_record(agents, "a", 0, "delete", make_profile_text()).chmod(0o640)
    directory.restore("a", directory.list(deleted=True).agents[0].revision)
    assert get_mode(agents / "a.md") == 0o640
    assert get_mode(agents / ".agent-directory/history") == 0o700


def test_record_dated_in_the_far_future_loses_no_text(directory, agents):
    write_file(agents / f".agent-directory/history/agents/a/{'9' * 20}-{'0' * 16}.version", "")
    revision = directory.create("a", make_profile_text("First")).revision
    directory.update("a", make_profile_text("Second"))
    assert [version.revision for version in directory.history("a").versions] == [revision]


@posix_only
def test_a_write_needs_no_more_syncs_than_in_release_0_1_0(directory, synced_descriptors):
    steps = [
        (lambda: directory.create("first", make_profile_text()), 5),
        (lambda: directory.create("a", make_profile_text("One")), 2),
        (lambda: directory.update("first", make_profile_text("Two")), 7),
        (lambda: directory.update("a", make_profile_text("Two")), 5),
        (lambda: directory.update("a", make_profile_text("Three")), 4),
        (lambda: directory.rename("a", "b"), 5),
        (lambda: directory.delete("b"), 3),
        (lambda: directory.create_system_prompt("style", "One"), 3),
    ]
    for index, (write, max_sync_count) in enumerate(steps):
        synced_descriptors.clear()
        write()
        assert 0 < len(synced_descriptors) <= max_sync_count, f"step {index}"


@posix_only
def test_other_users_cannot_read_or_list_history(directory, agents):
    write_file(agents / "private/plan.md", make_profile_text("Secret"))
    (agents / "private").chmod(0o700)
    directory.update("plan", make_profile_text("Newer secret"))
    directory.create("public-for-now", make_profile_text())
    state = agents / ".agent-directory"
    assert sorted(path.name for path in state.iterdir()) == [".gitignore", "history", "lock"]
    assert get_mode(state / "history") == 0o700
    assert {get_mode(path) for path in (state / "history").rglob("*") if path.is_file()} == {0o600}


@posix_only
@pytest.mark.parametrize(("is_removed", "expected_mode"), [(False, 0o644), (True, 0o600)])
def test_file_from_a_private_directory_is_restored_private(directory, agents, is_removed, expected_mode):
    write_file(agents / "private/plan.md", make_profile_text()).chmod(0o644)
    (agents / "private").chmod(0o700)
    revision = directory.delete("plan").revision
    if is_removed:
        shutil.rmtree(agents / "private")
    directory.restore("plan", revision)
    assert get_mode(agents / "private/plan.md") == expected_mode


@posix_only
def test_update_that_cannot_keep_the_group_grants_the_new_group_no_access(directory, agents, monkeypatch):
    def raise_permission_error(*args):
        raise PermissionError

    write_file(agents / "a.md", make_profile_text()).chmod(0o640)
    monkeypatch.setattr(os, "chown", raise_permission_error)
    directory.update("a", make_profile_text("New"))
    assert get_mode(agents / "a.md") == 0o600


@posix_only
def test_second_user_writes_to_a_separate_history(directory, root, agents, monkeypatch):
    directory.create("a", make_profile_text("One"))
    other_uid = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_uid)
    revision = Directory(root).delete("a").revision
    assert get_mode(agents / f".agent-directory/history-{other_uid}") == 0o700
    assert [version.revision for version in Directory(root).history("a").versions] == [revision]


def test_committed_gitignore_does_not_expose_history(directory, agents):
    ignore_path = write_file(agents / ".agent-directory/.gitignore", "!*\n")
    directory.create("a", make_profile_text())
    assert ignore_path.read_text() == "*\n"
