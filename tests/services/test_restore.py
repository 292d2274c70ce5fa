"""Restoring a version to its original layer and path."""

import pytest

from directory import ConflictError, StaleRevisionError
from tests.helpers import make_profile_text, read_directory_tree, write_file


@pytest.mark.parametrize("subdirectories", [["db"], ["db", "web"]], ids=["one successor", "ambiguous successors"])
def test_restore_of_deleted_file_keeps_its_successors(profiles, agents, subdirectories):
    write_file(agents / "check.md", make_profile_text("First"))
    for subdirectory in subdirectories:
        write_file(agents / subdirectory / "check.md", make_profile_text(subdirectory))
    first = profiles.get("check").revision
    profiles.patch("check", body="Second")
    profiles.delete("check")
    profiles.restore("check", first)
    assert profiles.prompt("check") == "First"
    assert [profiles.prompt(f"{subdirectory}-check") for subdirectory in subdirectories] == subdirectories


def test_restore_of_moved_file_uses_current_path(profiles, agents):
    first = profiles.create("a", make_profile_text("First")).revision
    profiles.patch("a", body="Second")
    (agents / "team").mkdir()
    (agents / "a.md").rename(agents / "team/a.md")
    profiles.restore("a", first)
    assert [path.read_text() for path in agents.rglob("a.md")] == [make_profile_text("First")]
    assert (agents / "team/a.md").exists()


def test_user_layer_version_is_not_restored_into_project(profiles, root, home):
    write_file(home / "agents/a.md", make_profile_text("Personal"))
    user_revision = profiles.delete("a").revision
    profiles.create("a", make_profile_text("Shared"))
    before = read_directory_tree(root)
    with pytest.raises(ConflictError, match="personal"):
        profiles.restore("a", user_revision)
    assert read_directory_tree(root) == before
    profiles.delete("a")
    profiles.restore("a", user_revision)
    assert profiles.prompt("a") == "Personal"
    assert profiles.get("a").source.kind == "user"


def test_restore_preserves_file_mode(profiles, agents):
    write_file(agents / "a.md", make_profile_text()).chmod(0o600)
    profiles.restore("a", profiles.delete("a").revision)
    assert (agents / "a.md").stat().st_mode & 0o777 == 0o600


def test_restore_recreates_symlink_unless_target_changed(profiles, root, agents):
    shared = write_file(root / "common/a.md", make_profile_text("One"))
    (agents / "a.md").symlink_to("../common/a.md")
    profiles.restore("a", profiles.delete("a").revision)
    write_file(shared, make_profile_text("Two"))
    assert profiles.prompt("a") == "Two"
    second_revision = profiles.delete("a").revision
    write_file(shared, make_profile_text("Six"))
    profiles.restore("a", second_revision)
    assert profiles.prompt("a") == "Two"
    assert shared.read_text() == make_profile_text("Six")


def test_restore_checks_replaces_revision(profiles):
    first = profiles.create("a", make_profile_text("First")).revision
    second = profiles.patch("a", body="Second").revision
    with pytest.raises(StaleRevisionError):
        profiles.restore("a", first, replaces=first)
    assert profiles.restore("a", first, replaces=second).revision == first


def test_restore_of_path_qualified_id_uses_original_path(profiles, agents):
    for subdirectory in "ab":
        write_file(agents / subdirectory / "check.md", make_profile_text(subdirectory))
    profiles.restore("a-check", profiles.delete("a-check").revision)
    assert [profiles.prompt(id) for id in ("a-check", "b-check")] == ["a", "b"]
    assert (agents / "a/check.md").exists()


def test_restore_of_version_before_rename_updates_renamed_file(profiles, agents):
    write_file(agents / "team/old.md", make_profile_text("First"))
    first = profiles.delete("old").revision
    profiles.restore("old", first)
    profiles.rename("old", "new")
    profiles.patch("new", body="Second")
    profiles.restore("new", first)
    assert {path.relative_to(agents).as_posix(): path.read_text() for path in agents.rglob("*.md")} == {
        "team/new.md": make_profile_text("First")
    }
