"""What a write would break, rename detection, and restores that name what they replace."""

import pytest

from directory import ConflictError
from tests.git_fixtures import run_git
from tests.helpers import make_profile_text, write_file


@pytest.fixture
def profiles(root, agents):
    write_file(root / "prompts" / "rules.md", "Rules.\n")
    write_file(agents / "base.md", make_profile_text("Base."))
    write_file(agents / "child.md", make_profile_text("", extends="base"))
    write_file(agents / "user.md", make_profile_text("", include="[rules]"))
    write_file(agents / "orphan.md", make_profile_text(extends="base", include="[missing]"))


@pytest.mark.parametrize(
    ("kind", "id", "content", "expected"),
    [
        ("agents", "base", make_profile_text("Reworded."), []),
        ("agents", "base", make_profile_text(extends="missing"), ["base", "child"]),
        ("agents", "base", make_profile_text(include="[missing]"), ["base", "child"]),
        ("agents", "base", make_profile_text(extends="child"), ["base", "child"]),
        ("agents", "base", make_profile_text(""), ["base", "child"]),
        ("agents", "base", make_profile_text(extend="user"), ["base", "child"]),
        ("agents", "base", None, ["child"]),
        ("agents", "orphan", make_profile_text(extends="missing"), []),
        ("agents", "new", make_profile_text(extends="missing"), ["new"]),
        ("agents", "new", make_profile_text(""), []),
        ("system-prompts", "rules", "", ["user"]),
        ("system-prompts", "rules", None, ["user"]),
    ],
)
def test_impact_lists_only_profiles_that_stop_working(directory, profiles, kind, id, content, expected):
    impact = directory.check_impact(kind, id, content=content)
    assert [profile.id for profile in impact.broken] == expected


def test_impact_of_restoring_a_version_that_is_not_utf8(directory, profiles, agents):
    write_file(agents / "base.md", make_profile_text("Café").encode("latin-1"))
    revision = directory.source("base").revision
    directory.update("base", make_profile_text("Repaired."))
    impact = directory.check_impact("agents", "base", version=revision)
    assert [profile.id for profile in impact.broken] == ["base", "child"]


def test_restore_with_empty_replaces_requires_a_free_id(directory, agents):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    revision = directory.delete("a").revision
    directory.create("a", make_profile_text("Newer."))
    with pytest.raises(ConflictError):
        directory.restore("a", revision, replaces="")
    assert path.read_text() == make_profile_text("Newer.")
    directory.delete("a")
    directory.restore("a", revision, replaces="")
    assert path.read_text() == make_profile_text("Old.")


def test_successor_follows_a_rename_but_not_a_delete(directory, agents):
    revision = directory.create("a", make_profile_text()).revision
    directory.rename("a", "b")
    directory.update("b", make_profile_text("Edited."))
    assert directory.find_successor("agents", "a", revision).id == "b"

    directory.create("twin", make_profile_text("Twin."))
    revision = directory.create("deleted", make_profile_text("Twin.")).revision
    directory.delete("deleted")
    assert directory.find_successor("agents", "deleted", revision).id is None
    (agents / "twin.md").rename(agents / "moved.md")
    assert directory.find_successor("agents", "twin", revision).id == "moved"


def test_successor_is_not_an_older_file_with_the_same_text(server, agents):
    for id in ("a", "twin"):
        written = server.http.post("/v1/agents", json={"id": id, "content": make_profile_text()}).json()
    query = {"revision": written["revision"], "since": server.http.get("/v1/editor/outline").json()["cursor"]}
    (agents / "a.md").unlink()
    assert server.http.get("/v1/editor/agents/a/successor", params=query).json() == {"id": None}


def test_git_history_follows_committed_and_uncommitted_renames(directory, root, agents):
    write_file(agents / "first.md", make_profile_text("A prompt that stays the same."))
    run_git(root, "init -q", "add .", "commit -qm Add", "tag v1", "mv agents/first.md agents/second.md")
    run_git(root, "commit -qm Rename")
    directory.rename("second", "third")
    directory.update("third", make_profile_text("Rewritten."))
    assert directory.at_ref("agents", "third", "v1").id == "first"
    assert directory.at_ref("agents", "third", "HEAD").id == "second"
    assert [commit.subject for commit in directory.git_history("agents", "third").commits] == ["Rename", "Add"]

    directory.create("unrelated", make_profile_text("Something else, and long enough to differ."))
    assert directory.at_ref("agents", "unrelated", "v1").file is None


def test_ref_comparison_has_a_hint_only_for_the_current_error(directory, root, agents):
    write_file(agents / "a.md", make_profile_text(extends="missing"))
    run_git(root, "init -q", "add .", "commit -qm Add")
    comparison = directory.at_ref("agents", "a", "HEAD")
    assert comparison.prompt_error == '"a" extends "missing", which does not exist.'
    assert comparison.current_error == f"{comparison.prompt_error} Hint: create it, or change that extends."


def test_git_state_changes_with_each_commit_and_tag(directory, root, agents):
    write_file(agents / "a.md", make_profile_text())
    signatures = [directory.get_git_state().signature]
    run_git(root, "init -q", "add .")
    for command in ("commit -qm Add", "tag v1"):
        run_git(root, command)
        signatures.append(directory.get_git_state().signature)
    assert len(set(signatures)) == 3
