"""Layer precedence, id conflicts, symlinks and outages."""

import os
import shutil

import pytest

from directory import Directory, DirectoryError, InvalidFileError, InvalidInputError, NotFoundError, UnavailableError
from tests.helpers import make_profile_text, read_directory_tree, write_file


@pytest.fixture
def enclosing_repository(tmp_path):
    """Make `tmp_path` the project's repository, so that links to the root's siblings are followed."""
    (tmp_path / ".git").mkdir()


def list_ids(directory):
    return [row.id for row in directory.list().agents if not row.builtin]


def test_higher_layer_replaces_id_entirely(directory, home, agents):
    write_file(home / "agents/iii.md", make_profile_text("User", model="m"))
    assert directory.prompt() == "User"
    assert directory.get("iii").source.kind == "user"
    write_file(agents / "iii.md", make_profile_text("Project"))
    assert directory.prompt() == "Project"
    assert directory.get("iii").model is None


def test_extending_own_id_extends_lower_layer(directory, home, agents):
    builtin_prompt = directory.prompt()
    write_file(agents / "iii.md", make_profile_text("Project", extends="iii"))
    write_file(agents / "alone.md", make_profile_text(extends="alone"))
    events = directory.watch(timeout=20)
    write_file(home / "agents/iii.md", make_profile_text("User", extends="iii"))
    assert directory.prompt() == f"{builtin_prompt}\n\nUser\n\nProject"
    assert next(events).name == "iii"
    assert "alone → alone" in directory.get("alone").inheritance_error


def test_directory_shared_by_two_layers_is_read_once(root, agents):
    write_file(agents / "iii.md", make_profile_text("Mine", extends="iii"))
    profile = Directory(root, home=root).get("iii")
    assert profile.system_prompt.count("Mine") == 1
    assert profile.chain == ["iii", "iii"]
    assert profile.source.kind == "project"


def test_root_is_nearest_directory_with_agents_in_repository(tmp_path, monkeypatch):
    write_file(tmp_path / "agents/outside.md", make_profile_text())
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/src/deep").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo/src/deep")
    assert list_ids(Directory()) == []
    write_file(tmp_path / "repo/agents/inside.md", make_profile_text())
    assert list_ids(Directory()) == ["inside"]
    monkeypatch.setenv("DIRECTORY_ROOT", str(tmp_path))
    assert list_ids(Directory()) == ["outside"]


def test_readme_hidden_and_non_markdown_files_are_ignored(directory, agents):
    for name in ("README.md", ".hidden.md", ".git/x.md", "notes.txt", "team/readme.md", "team/Real One.agent.md"):
        write_file(agents / name, make_profile_text())
    assert list_ids(directory) == ["real-one"]
    assert directory.list().problems == []


@pytest.mark.parametrize("order", [1, -1])
def test_id_conflict_invalidates_id_and_assigns_path_ids(directory, agents, order):
    for subdirectory in ["web", "db"][::order]:
        write_file(agents / subdirectory / "check.md", make_profile_text(subdirectory))
        directory.list()
    with pytest.raises(InvalidFileError, match=r"agents/db/check\.md, agents/web/check\.md"):
        directory.get("check")
    with pytest.raises(InvalidFileError):
        directory.update("check", make_profile_text())
    assert directory.prompt("web-check") == "web"
    assert directory.prompt("db-check") == "db"

    write_file(agents / "check.md", make_profile_text("top"))
    assert directory.prompt("check") == "top"
    assert [warning.rule for warning in directory.get("check").warnings] == ["repeated-id"]

    write_file(agents / "web-check.md", make_profile_text("its own"))
    assert directory.prompt("web-check") == "its own"
    assert [problem.path for problem in directory.list().problems] == [str(agents / "web/check.md")]

    (agents / "check.md").unlink()
    directory.delete("db-check")
    assert list_ids(directory) == ["check", "web-check"]
    assert directory.prompt("check") == "web"
    assert directory.list().problems == []


@pytest.mark.usefixtures("enclosing_repository")
def test_links_are_followed_only_to_directories_and_markdown_files(directory, agents, tmp_path):
    write_file(tmp_path / "elsewhere/shared.md", make_profile_text("Shared"))
    write_file(tmp_path / "secret", make_profile_text("Secret"))
    (agents / "team").symlink_to(tmp_path / "elsewhere")
    (agents / "alias.md").symlink_to(tmp_path / "elsewhere/shared.md")
    (agents / "leak.md").symlink_to(tmp_path / "secret")
    (agents / "dead.md").symlink_to(tmp_path / "nothing.md")
    (agents / "circle").symlink_to(agents)
    os.mkfifo(agents / "pipe.md")
    write_file(agents / "+++.md", make_profile_text())
    write_file(agents / os.fsdecode(b"caf\xe9.md"), make_profile_text())
    assert list_ids(directory) == ["alias", "caf-", "shared"]
    listing = directory.list()
    assert sorted(os.path.basename(problem.path) for problem in listing.problems) == [
        "+++.md",
        "circle",
        "dead.md",
        "leak.md",
        "pipe.md",
    ]
    assert "caf\ufffd.md" in listing.model_dump_json()
    with pytest.raises(InvalidFileError):
        directory.source("leak")


@pytest.mark.usefixtures("enclosing_repository")
def test_dangling_link_still_shadows(directory, agents, tmp_path):
    (agents / "iii.md").symlink_to(tmp_path / "unmounted/iii.md")
    with pytest.raises(InvalidFileError, match="link"):
        directory.prompt()
    write_file(tmp_path / "unmounted/iii.md", make_profile_text("Back"))
    assert directory.prompt() == "Back"


@pytest.mark.usefixtures("enclosing_repository")
def test_write_follows_link_and_keeps_mode(directory, agents, tmp_path):
    target = write_file(tmp_path / "elsewhere/a.md", make_profile_text("Old"))
    target.chmod(0o640)
    (agents / "a.md").symlink_to(target)
    directory.update("a", make_profile_text("New"))
    directory.rename("a", "b")
    assert (agents / "b.md").is_symlink()
    assert target.read_text() == make_profile_text("New")
    assert target.stat().st_mode & 0o777 == 0o640
    directory.delete("b")
    assert target.exists()


def test_missing_root_is_outage_and_root_without_agents_is_empty(tmp_path):
    directory = Directory(tmp_path / "root")
    for operation in (directory.list, directory.prompt, lambda: directory.create("a", make_profile_text())):
        with pytest.raises(UnavailableError, match="root is missing"):
            operation()
    (tmp_path / "root").mkdir()
    assert list_ids(directory) == []
    directory.create("iii", make_profile_text("Mine"))
    cursor = directory.list().cursor

    (tmp_path / "root").rename(tmp_path / "away")
    with pytest.raises(UnavailableError):
        directory.prompt()
    (tmp_path / "away").rename(tmp_path / "root")
    assert directory.prompt() == "Mine"
    assert directory.list().cursor == cursor


def test_unlistable_profile_directory_is_outage(directory, agents):
    directory.prompt()
    agents.rmdir()
    agents.write_text("not a folder")
    with pytest.raises(UnavailableError, match="cannot be listed"):
        directory.prompt()
    agents.unlink()
    assert directory.get("iii").builtin


def test_regular_file_named_skills_is_ignored(directory, root):
    write_file(root / "skills", "A script of the project's")
    assert list_ids(directory) == []
    assert directory.list_skills().skills == []


def test_file_and_directory_can_replace_each_other(directory, agents):
    write_file(agents / "a.md", make_profile_text())
    assert list_ids(directory) == ["a"]
    (agents / "a.md").unlink()
    write_file(agents / "a.md/b.md", make_profile_text())
    assert list_ids(directory) == ["b"]
    shutil.rmtree(agents / "a.md")
    write_file(agents / "a.md", make_profile_text("Again"))
    assert directory.prompt("a") == "Again"
    with pytest.raises(NotFoundError):
        directory.get("b")


def test_reads_write_no_file(directory, tmp_path, agents):
    write_file(agents / "a.md", make_profile_text())
    before = read_directory_tree(tmp_path)
    directory.list()
    directory.get("a", raw=True)
    directory.history("a")
    directory.list(deleted=True)
    assert read_directory_tree(tmp_path) == before


@pytest.mark.parametrize(
    "keys",
    [
        {"extends": "iii"},
        {"include": ["ask"]},
        {"variables": {"a": "b"}},
        {"tools": {"add": ["Read"]}},
        {"disallowed_tools": ["Bash"]},
    ],
)
def test_vendor_directory_rejects_keys_that_its_cli_ignores(root, keys):
    write_file(root / ".claude/agents/a.md", make_profile_text())
    directory = Directory(root, agents=root / ".claude/agents")
    with pytest.raises(InvalidInputError, match="directory import"):
        directory.patch("a", set=keys)
    directory.patch("a", set={"model": "m", "disallowedTools": ["Bash"]})
    assert [path.name for path in (root / ".claude").rglob("*.md")] == ["a.md"]


@pytest.mark.parametrize("is_new", [False, True], ids=["a running reader", "a new one"])
@pytest.mark.usefixtures("enclosing_repository")
def test_missing_linked_directory_does_not_expose_lower_layer(directory, root, agents, tmp_path, is_new):
    write_file(tmp_path / "common/iii.md", make_profile_text("Team"))
    (agents / "team").symlink_to(tmp_path / "common")
    write_file(agents / "child.md", make_profile_text("Child", extends="iii"))
    write_file(agents / "alone.md", make_profile_text("Alone"))
    assert directory.prompt("child") == "Team\n\nChild"
    directory.list()

    (tmp_path / "common").rename(tmp_path / "away")
    reader = Directory(root) if is_new else directory
    for id in ("child", "iii"):
        with pytest.raises(
            DirectoryError, match='agents/team may contain "iii", but the target of this symlink does not exist'
        ):
            reader.prompt(id)
    assert reader.prompt("alone") == "Alone"
    assert [row.id for row in reader.list().agents if row.error] == ["iii", "iii-minimal"]

    (tmp_path / "away").rename(tmp_path / "common")
    assert reader.prompt("child") == "Team\n\nChild"
    assert not any(row.error for row in reader.list().agents)


def test_directory_over_depth_limit_does_not_expose_lower_layer(directory, agents):
    write_file(agents.joinpath(*["d"] * 33, "iii.md"), make_profile_text("Shadow"))
    with pytest.raises(InvalidFileError, match="32 levels"):
        directory.prompt()


def test_dangling_link_with_file_suffix_shadows_nothing(directory, agents):
    (agents / "logo.png").symlink_to("nowhere")
    assert directory.get("iii").builtin
    (agents / "acme.com").symlink_to("nowhere")
    with pytest.raises(InvalidFileError, match="may contain"):
        directory.get("iii")


def test_project_skill_shadows_user_skill_with_other_layout(directory, root, home):
    write_file(home / "skills/pdf.md", "Personal")
    write_file(root / "skills/pdf/SKILL.md", "Local")
    assert directory.get_skill("pdf").body == "Local"
    with directory.workspace.store.read_skills() as snapshot:
        assert snapshot.find_skill("pdf").id == "pdf/index"


def test_first_scan_waits_for_shadow_that_is_being_saved(root, agents, monkeypatch):
    """The editor has renamed the file, and creates the new one while the reader sleeps."""
    write_file(agents / "iii.md~", make_profile_text("Old"))
    monkeypatch.setattr("directory.backends.filesystem._SAVE_GRACE_PERIOD_SECONDS", 5)
    monkeypatch.setattr(
        "directory.backends.filesystem.get_age_seconds", lambda _: 9 if (agents / "iii.md").exists() else 0
    )

    def finish_save(seconds):
        if not (agents / "iii.md").exists():
            write_file(agents / "iii.md", make_profile_text("New"))

    monkeypatch.setattr("time.sleep", finish_save)
    assert Directory(root).prompt() == "New"
