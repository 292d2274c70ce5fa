"""A project's links are followed only within its repository, or into a directory that the operator names."""

import os
import shutil

import pytest

from directory import (
    Directory,
    DirectoryError,
    ForbiddenError,
    InheritanceError,
    NotFoundError,
    UnavailableError,
    check,
)
from directory.backends.cached_file import compute_revision
from directory.filesystem.containment import Boundary
from tests.git_fixtures import run_git
from tests.helpers import make_profile_text, read_directory_tree, write_file


@pytest.fixture
def outside(tmp_path):
    """A directory outside the project."""
    write_file(tmp_path / "private/diary.md", make_profile_text("Secret", description="Needs: quotes"))
    write_file(tmp_path / "private/skills/diary/SKILL.md", "Secret")
    return tmp_path / "private"


def create_link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        path.unlink()
    elif path.is_dir():
        shutil.rmtree(path)
    path.symlink_to(target)


def collect_results(*calls):
    """Return the text of what each call returns or raises."""
    results = []
    for call in calls:
        try:
            results.append(repr(call()))
        except DirectoryError as error:
            results.append(error.message)
    return "\n".join(results)


def read_outside_files(directory):
    return collect_results(
        lambda: directory.prompt("diary"),
        lambda: directory.source("diary"),
        lambda: directory.get_system_prompt("diary"),
        lambda: directory.get_skill("diary"),
        directory.list,
        directory.list_system_prompts,
        directory.list_skills,
    )


def commit_all(repository):
    run_git(repository, "init -q", "add -A", "commit -qm Add")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("agents/diary.md", "diary.md"),
        ("agents/team", "."),
        ("agents", "."),
        ("prompts/diary.md", "diary.md"),
        ("prompts/shared", "."),
        ("prompts", "."),
        ("skills", "skills"),
        ("skills/diary", "skills/diary"),
        (".agents", "."),
        (".agents/skills", "skills"),
        (".agents/skills/diary", "skills/diary"),
    ],
)
def test_escaping_link_is_followed_only_when_allowed(root, outside, link, target):
    create_link(root / link, os.path.relpath(outside / target, (root / link).parent))
    before = read_directory_tree(outside)
    directory = Directory(root)
    results = read_outside_files(directory)
    assert "Secret" not in results
    assert "--allow-link" in results
    collect_results(
        lambda: directory.update("diary", make_profile_text("Overwritten")),
        lambda: directory.update_system_prompt("diary", "Overwritten"),
        lambda: directory.create("new", make_profile_text()),
        lambda: directory.create_system_prompt("new", "New"),
        lambda: directory.rename("diary", "renamed"),
        lambda: directory.delete("diary"),
        lambda: directory.delete_system_prompt("diary"),
        lambda: check(directory, fix=True),
    )
    assert read_directory_tree(outside) == before
    assert "Secret" in read_outside_files(Directory(root, allow_links=[outside]))


def test_include_through_an_escaping_link_breaks_the_chain(cli, root, agents, outside, monkeypatch):
    create_link(root / "prompts/shared", "../../private")
    write_file(agents / "a.md", make_profile_text(include="[diary]"))
    with pytest.raises(InheritanceError):
        Directory(root).prompt("a")
    assert "Secret" not in cli("get", "a").output
    assert "Secret" in cli("get", "a", "--allow-link", outside).stdout
    monkeypatch.setenv("DIRECTORY_ALLOW_LINKS", f"{root / 'unrelated'}{os.pathsep}{outside}")
    assert "Secret" in cli("get", "a").stdout


def test_empty_item_in_the_variable_allows_nothing(root, agents, outside, monkeypatch):
    create_link(agents / "diary.md", outside / "diary.md")
    monkeypatch.chdir(outside)
    monkeypatch.setenv("DIRECTORY_ALLOW_LINKS", os.pathsep)
    assert "Secret" not in read_outside_files(Directory(root))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("project/agents/new.md", True),
        ("shared/a.md", True),
        (".github/a.md", True),
        (".git/a.md", False),
        (".GIT/a.md", False),
        ("vendor/.git/a.md", False),
        ("../repository-2/a.md", False),
    ],
)
def test_boundary_is_the_repository_without_its_git_directory(tmp_path, path, expected):
    repository = tmp_path / "repository"
    (repository / ".git").mkdir(parents=True)
    assert Boundary(repository / "project").contains(repository / path) is expected


def test_link_whose_real_path_is_over_path_max_is_not_followed(root, agents, outside):
    name = "d" * 250
    depth = os.pathconf(root, "PC_PATH_MAX") // len(name) + 1
    shortcut = root
    for index in range(depth):
        (shortcut / name).mkdir()
        (shortcut / f"s{index}").symlink_to(name)
        shortcut /= f"s{index}"
    (shortcut / "diary.md").symlink_to(outside / "diary.md")
    create_link(agents / "diary.md", shortcut / "diary.md")
    assert "Secret" in (agents / "diary.md").read_text()
    assert "Secret" not in read_outside_files(Directory(root))


def test_allowed_directory_excludes_git_directories(root, tmp_path):
    assert not Boundary(root, [tmp_path]).contains(tmp_path / "other/.git/a.md")


def test_project_cannot_retarget_an_allowed_directory(root, outside, tmp_path):
    create_link(root / "shared", tmp_path / "team")
    boundary = Boundary(root, [root / "shared"])
    create_link(root / "shared", outside)
    assert not boundary.contains(root / "shared/diary.md")


def test_user_layer_and_linked_root_follow_their_links(root, agents, home, outside, tmp_path):
    create_link(home / "agents/diary.md", outside / "diary.md")
    create_link(agents / "a.md", write_file(root / "common/a.md", make_profile_text("Common")))
    create_link(tmp_path / "current", root)
    directory = Directory(tmp_path / "current")
    assert directory.prompt("a") == "Common"
    assert directory.prompt("diary") == "Secret"
    assert Directory(home).prompt("diary") == "Secret"


def test_custom_agents_directory_may_be_link_outside_repository(root, outside):
    create_link(root / ".claude/agents", outside)
    assert Directory(root, agents=root / ".claude/agents").prompt("diary") == "Secret"
    commit_all(root)
    commit_all(outside)
    directory = Directory(root, agents=root / ".claude/agents")
    with pytest.raises(UnavailableError, match="leaves the repository"):
        directory.prompt("diary")
    with pytest.raises(ForbiddenError):
        directory.prompt("diary@HEAD")


@pytest.mark.parametrize(("link", "target"), [("agents/diary.md", "diary.md"), ("agents/team", "."), ("agents", ".")])
def test_read_at_a_ref_follows_no_escaping_link(root, outside, link, target):
    create_link(root / link, outside / target)
    commit_all(root)
    commit_all(outside)
    with pytest.raises(DirectoryError):
        Directory(root).prompt("diary@HEAD")


@pytest.mark.parametrize(("link", "target"), [("agents/diary.md", "diary.md"), ("agents/team", "."), ("agents", ".")])
def test_link_retargeted_while_serving_is_not_followed(server, root, outside, link, target):
    write_file(root / "common/diary.md", make_profile_text("Public"))
    create_link(root / link, root / "common" / target)
    assert server.http.get("/v1/agents/diary/prompt").text == "Public"
    before = read_directory_tree(outside)
    create_link(root / link, outside / target)
    assert server.http.put("/v1/agents/diary", json={"content": make_profile_text("Overwritten")}).is_error
    assert server.http.get("/v1/agents/diary/prompt").is_error
    assert read_directory_tree(outside) == before
    create_link(root / link, root / "common" / target)
    assert server.http.get("/v1/agents/diary/prompt").text == "Public"


def test_directory_replaced_by_a_link_is_not_read(directory, agents, outside):
    write_file(agents / "team/diary.md", make_profile_text("Public"))
    assert directory.prompt("diary") == "Public"
    create_link(agents / "team", outside)
    with pytest.raises(NotFoundError):
        directory.prompt("diary")


@pytest.mark.parametrize("is_inside", [False, True], ids=["outside", "in the project"])
@pytest.mark.parametrize("link", ["", "lock", ".gitignore", "history", "history/agents", "history/agents/a"])
def test_link_planted_in_the_state_directory_is_not_written_through(directory, root, agents, outside, link, is_inside):
    target_directory = root / "docs" if is_inside else outside
    write_file(target_directory / "diary.md", "Text")
    write_file(agents / "a.md", make_profile_text("One"))
    create_link(
        agents / ".agent-directory" / link,
        target_directory / "diary.md" if link in ("lock", ".gitignore") else target_directory,
    )
    before = read_directory_tree(target_directory)
    with pytest.raises(ForbiddenError, match="link"):
        directory.update("a", make_profile_text("Two"))
    assert read_directory_tree(target_directory) == before
    assert directory.prompt("a") == "One"


@pytest.mark.parametrize("depth", range(5))
def test_history_is_not_read_through_a_planted_link(root, agents, tmp_path, depth):
    other_agents = tmp_path / "other/agents"
    write_file(other_agents / "diary.md", make_profile_text("Secret"))
    Directory(other_agents.parent).delete("diary")
    [record] = other_agents.rglob("*.deleted")
    target = [record, *record.parents][depth]
    create_link(agents / target.relative_to(other_agents), target)
    assert Directory(root).list(deleted=True).agents == []
    assert [row.id for row in Directory(root, allow_links=other_agents).list(deleted=True).agents] == (
        ["diary"] if depth else []
    )


def test_restore_creates_no_escaping_link_and_writes_through_none(directory, agents, outside):
    data = (outside / "diary.md").read_bytes()
    name = f"{1:020d}-{compute_revision(data)}.version"
    records = agents / ".agent-directory/history/agents"
    write_file(
        records / "a" / name, b'{"format":1,"op":"delete","path":"a.md","link":"../../private/diary.md"}\n' + data
    )
    write_file(records / "b" / name, b'{"format":1,"op":"delete","path":"team/b.md"}\n' + data)
    create_link(agents / "team", outside)
    directory.restore("a", compute_revision(data))
    assert not (agents / "a.md").is_symlink()
    with pytest.raises(ForbiddenError):
        directory.restore("b", compute_revision(data))
    assert not (outside / "b.md").exists()
