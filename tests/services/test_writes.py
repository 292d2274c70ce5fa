import pytest

from directory import (
    ConflictError,
    FunctionListError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    StaleRevisionError,
)
from tests.helpers import make_profile_text, read_directory_tree, write_file


def test_create_stores_exact_bytes_and_returns_metadata(profiles, agents):
    text = "\ufeff---\r\nname: Café\r\nlogo: 🧭\r\n---\r\nHi"
    response = profiles.create("café", text)
    assert (agents / "café.md").read_bytes() == text.encode()
    profile = profiles.get("café")
    assert response.name == "Café"
    assert response.logo == "🧭"
    assert response.bytes == len(text.encode())
    assert response.revision == profile.revision
    assert response.modified_at == profile.modified_at


@pytest.mark.parametrize(
    ("id", "text", "error_class", "message_pattern"),
    [
        ("new", "No frontmatter", InvalidInputError, "no frontmatter"),
        ("new", "---\nmodel: x\n---\nBody", InvalidInputError, "needs a name"),
        ("new", make_profile_text(logo="logo.png"), InvalidInputError, "emoji"),
        ("new", make_profile_text(""), InvalidInputError, "blank"),
        ("new", make_profile_text("x" * 270_000), LimitError, "256 KiB"),
        ("x" * 65, make_profile_text(), InvalidInputError, "64"),
        ("readme", make_profile_text(), InvalidInputError, "reserved"),
        ("taken", make_profile_text(), ConflictError, "already exists"),
        ("mine", make_profile_text(), ConflictError, "already exists"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rejected_create_changes_no_file(profiles, root, home, id, text, error_class, message_pattern):
    write_file(root / "agents/team/Taken.agent.md", make_profile_text())
    write_file(home / "agents/mine.md", make_profile_text())
    before = read_directory_tree(root), read_directory_tree(home)
    with pytest.raises(error_class, match=message_pattern):
        profiles.create(id, text)
    assert (read_directory_tree(root), read_directory_tree(home)) == before


def test_write_may_keep_preexisting_warning(profiles, agents):
    write_file(agents / "a.md", "---\ndescription: No name\n---\nBody")
    assert [warning.rule for warning in profiles.patch("a", set={"model": "m"}).warnings] == ["missing-name"]
    assert profiles.get("a").name == "a"


def test_write_with_stale_revision_is_rejected(profiles, agents):
    revision = profiles.create("a", make_profile_text("One")).revision
    profiles.update("a", make_profile_text("Two"), revision=revision)
    for write in (
        lambda: profiles.update("a", make_profile_text("Three"), revision=revision),
        lambda: profiles.patch("a", body="Three", revision=revision),
        lambda: profiles.rename("a", "b", revision=revision),
        lambda: profiles.delete("a", revision=revision),
    ):
        with pytest.raises(StaleRevisionError):
            write()
    assert (agents / "a.md").read_text() == make_profile_text("Two")


def test_updating_builtin_creates_shadow_and_delete_removes_it(profiles, agents):
    original = profiles.prompt()
    write_file(agents / "child.md", make_profile_text("Child", extends="iii"))
    with pytest.raises(ConflictError, match="built in"):
        profiles.delete("iii")

    assert profiles.update("iii", make_profile_text("Mine")).affected == ["child"]
    copy = profiles.get("iii")
    assert copy.source.kind == "project"
    assert copy.source.shadows == "builtin"
    assert copy.builtin is False
    assert profiles.prompt("child") == "Mine\n\nChild"

    assert profiles.delete("iii").affected == ["child"]
    assert profiles.prompt() == original
    assert profiles.get("iii").modified_at == ""


def test_user_profile_is_updated_in_place(profiles, home, agents):
    write_file(home / "agents/mine.md", make_profile_text("Old"))
    profiles.patch("mine", body="New\n")
    assert (home / "agents/mine.md").read_text() == make_profile_text("New")
    assert not (agents / "mine.md").exists()
    assert [version.source.kind for version in profiles.history("mine").versions] == ["user"]


def test_affected_lists_only_profiles_whose_resolved_value_changed(profiles, agents):
    write_file(agents / "base.md", make_profile_text(model="a"))
    write_file(agents / "follows.md", make_profile_text(extends="base"))
    write_file(agents / "overrides.md", make_profile_text(extends="base", model="b"))
    assert profiles.patch("base", set={"description": "Never inherited"}).affected == []
    assert profiles.patch("base", set={"model": "c"}).affected == ["follows"]
    assert profiles.patch("base", body="Other").affected == ["follows", "overrides"]


def test_cycle_and_excessive_depth_can_be_written_and_repaired(profiles):
    profiles.create("h0", make_profile_text("0"))
    for hop in range(1, 10):
        response = profiles.create(f"h{hop}", make_profile_text(str(hop), extends=f"h{hop - 1}"))
        assert bool(response.inheritance_error) == (hop == 9)
    assert profiles.prompt("h8") == "\n\n".join("012345678")
    assert "8 hops" in response.inheritance_error
    assert profiles.patch("h9", set={"extends": "h0"}).inheritance_error is None

    assert "h0 → h1 → h0" in profiles.patch("h0", set={"extends": "h1"}).inheritance_error
    assert len(profiles.patch("h0", unset=["extends"]).affected) == 9
    assert profiles.prompt("h9") == "0\n\n9"


def test_overwritten_and_deleted_texts_can_be_restored(profiles, agents):
    invalid = b"\xff not even text"
    write_file(agents / "team/A.agent.md", invalid)
    first = profiles.source("a").revision
    second = profiles.update("a", make_profile_text("Two")).revision
    assert profiles.delete("a").revision == second
    assert [(v.revision, v.op) for v in profiles.history("a").versions] == [(second, "delete"), (first, "update")]
    assert [row.id for row in profiles.list(deleted=True).agents] == ["a"]

    profiles.restore("a", second)
    assert (agents / "team/A.agent.md").read_text() == make_profile_text("Two")
    assert profiles.list(deleted=True).agents == []
    profiles.restore("a", first)
    assert (agents / "team/A.agent.md").read_bytes() == invalid
    with pytest.raises(NotFoundError, match="no version"):
        profiles.restore("a", "../../x")


def test_identical_write_adds_no_history_or_event(profiles):
    profiles.create("a", make_profile_text())
    cursor = profiles.list().cursor
    profiles.update("a", make_profile_text())
    assert profiles.history("a").versions == []
    assert profiles.list().cursor == cursor


def test_rename_moves_history_and_updates_children(profiles, agents):
    write_file(agents / "team/old.md", make_profile_text("One"))
    write_file(agents / "child.md", "---\nname: Child\nextends: Old.md  # the base\n---\nChild\n")
    write_file(agents / "grandchild.md", make_profile_text(extends="child"))
    first = profiles.get("old").revision
    profiles.patch("old", body="Two")

    renamed = profiles.rename("old", "new")

    assert renamed.id == "new"
    assert renamed.affected == ["child", "grandchild"]
    assert (agents / "child.md").read_text() == "---\nname: Child\nextends: new  # the base\n---\nChild\n"
    assert [path.name for path in (agents / "team").iterdir()] == ["new.md"]
    assert [version.revision for version in profiles.history("new").versions] == [first]
    assert profiles.list(deleted=True).agents == []
    for id, to in (("new", "child"), ("new", "iii"), ("iii", "mine")):
        with pytest.raises(ConflictError):
            profiles.rename(id, to)


def test_preview_resolves_draft_without_saving(profiles, root, agents):
    write_file(agents / "a.md", make_profile_text("A"))
    write_file(agents / "b.md", make_profile_text("B", extends="a"))
    write_file(agents / "c.md", make_profile_text("C", extends="b"))
    before = read_directory_tree(root)
    draft = profiles.preview("b", body="New\n")
    assert draft.prompt == "A\n\nNew"
    assert draft.affected == ["c"]
    assert draft.error is None
    assert "-B\n+New\n" in draft.diff
    assert "loop" in profiles.preview("a", set={"extends": "c"}).profile.inheritance_error
    assert profiles.preview("fresh", make_profile_text("F", extends="c")).prompt == "A\n\nB\n\nC\n\nF"
    assert profiles.preview("a", make_profile_text(tools="[x")).error.line == 3
    assert read_directory_tree(root) == before


def test_functions_are_added_and_removed_in_place(profiles, agents):
    write_file(agents / "a.md", make_profile_text(functions="[x::a]"))
    added = profiles.add_functions("a", ["x::a", "x::b"])
    assert added.functions == ["x::a", "x::b"]
    assert added.added == ["x::b"]
    assert added.unchanged == ["x::a"]
    assert profiles.remove_functions("a", ["x::a"]).removed == ["x::a"]
    assert profiles.get("a").functions == ["x::b"]
    assert profiles.remove_functions("iii", ["x::a"]).unchanged == ["x::a"]
    assert not (agents / "iii.md").exists()
    for invalid_functions in ([], [" "], ["a b"]):
        with pytest.raises(FunctionListError):
            profiles.add_functions("a", invalid_functions)


def test_system_prompts_have_the_same_operations(profiles, root, agents):
    write_file(agents / "a.md", make_profile_text("A", include="[style]"))
    created = profiles.create_system_prompt("style", "Be brief.")
    assert created.affected == ["a"]
    assert profiles.prompt("a") == "Be brief.\n\nA"
    assert profiles.preview_system_prompt("style", body="Be kind.").affected == ["a"]
    profiles.patch_system_prompt("style", set={"description": "Tone"})
    assert profiles.system_prompt_source("style").content == "---\ndescription: Tone\n---\nBe brief."
    profiles.rename_system_prompt("style", "tone")
    assert (agents / "a.md").read_text() == make_profile_text("A", include="[tone]")
    profiles.delete_system_prompt("tone")
    assert "tone" in profiles.get("a").inheritance_error
    assert [row.name for row in profiles.list_system_prompts(deleted=True).prompts] == ["tone"]
    profiles.restore_system_prompt("tone", profiles.system_prompt_history("tone").versions[-1].revision)
    assert (root / "prompts/tone.md").read_text() == "Be brief."
    profiles.update_system_prompt("ask", "Only answer.")
    assert profiles.prompt("a", mode="ask") == "Only answer.\n\nBe brief.\n\nA"


def test_rename_of_shadow_is_rejected_while_child_is_invalid(directory, agents):
    directory.create("iii", make_profile_text("Local"))
    write_file(agents / "child.md", make_profile_text(extends="iii", tools="[read"))
    with pytest.raises(ConflictError, match=r"child\.md is invalid"):
        directory.rename("iii", "house")
    directory.update("child", make_profile_text(extends="iii"))
    directory.rename("iii", "house")
    assert directory.prompt("child") == "Local\n\nBody."


def test_preview_and_write_return_same_policy_warning(directory):
    text = make_profile_text(policy="{forbidden_tools: [Bash]}")
    preview_warnings = directory.preview("strict", content=text).warnings
    assert [warning.rule for warning in preview_warnings] == ["invalid-policy"]
    assert directory.create("strict", text).warnings == preview_warnings


def test_replacement_characters_from_non_utf8_file_are_rejected(profiles, agents):
    write_file(agents / "a.md", make_profile_text("Café").encode("latin-1"))
    decoded_text = profiles.source("a").content
    assert profiles.preview("a", decoded_text).error.rule == "not-utf8"
    with pytest.raises(InvalidInputError, match="line 4: each"):
        profiles.update("a", decoded_text)
    profiles.update("a", decoded_text.replace("\ufffd", "é"))
    profiles.update("a", make_profile_text("The mark \ufffd, typed on purpose"))
    assert "\ufffd" in profiles.prompt("a")


def test_rename_is_rejected_if_user_layer_has_child(directory, root, home, agents):
    write_file(agents / "base.md", make_profile_text("Local"))
    write_file(home / "agents/mine.md", make_profile_text(extends="base"))
    before = read_directory_tree(root), read_directory_tree(home)
    with pytest.raises(ConflictError, match='personal "mine"'):
        directory.rename("base", "root")
    assert (read_directory_tree(root), read_directory_tree(home)) == before


@pytest.mark.parametrize("renamed_path", ["check.md", "web/check.md"])
def test_rename_is_rejected_if_it_changes_another_parents_id(directory, agents, renamed_path):
    id = renamed_path.removesuffix(".md").replace("/", "-")
    write_file(agents / renamed_path, make_profile_text())
    write_file(agents / "db/check.md", make_profile_text("Db"))
    write_file(agents / "child.md", make_profile_text("Child", extends="db-check"))
    with pytest.raises(ConflictError, match='would lose the id "db-check"'):
        directory.rename(id, "top")
    directory.rename("db-check", "db")
    directory.rename("check", "top")
    assert directory.prompt("child") == "Db\n\nChild"


def test_rename_of_symlink_target_is_rejected(directory, agents):
    write_file(agents / "a.md", make_profile_text())
    write_file(agents / "twin.md", make_profile_text())
    (agents / "alias.md").symlink_to("a.md")
    with pytest.raises(ConflictError, match=r"alias\.md is a symlink"):
        directory.rename("a", "b")
    assert [directory.rename(id, f"{id}-2").id for id in ("twin", "alias")] == ["twin-2", "alias-2"]


@pytest.mark.parametrize("link", ["agents/alias.md", "prompts/alias.md"])
def test_rename_of_symlink_that_another_symlink_targets_is_rejected(directory, root, agents, link):
    (agents / "a.md").symlink_to(write_file(root / "prompts/.common/a.md", make_profile_text()))
    (root / link).symlink_to("../agents/a.md")
    with pytest.raises(ConflictError, match=f"{link} is a symlink"):
        directory.rename("a", "b")


def test_rename_is_rejected_while_directory_is_unreadable(directory, agents):
    write_file(agents / "iii.md", make_profile_text())
    (agents / "team").symlink_to("unmounted")
    with pytest.raises(ConflictError, match="agents/team may contain a profile that refers to this file"):
        directory.rename("iii", "house")
