"""Reading profiles at git refs."""

import asyncio
import json
import os

import pytest

from directory import AsyncClient, Client, Directory, DirectoryError, diff
from directory.errors import (
    InheritanceError,
    InvalidFileError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from directory.store.commit_cache import MAX_COMMITS
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, read_directory_tree, write_file

OLD_PROMPT = "Old rule.\n\nOld style.\n\nOriginal."
NEW_PROMPT = "New rule.\n\nNew style.\n\nOriginal."


@pytest.fixture
def first_commit(git, root, agents):
    """The commit tagged `production`. The next one changes the base and the fragment."""
    write_file(agents / "base.md", make_profile_text("Old rule."))
    write_file(agents / "team/sample.md", make_profile_text("Original.", extends="base", include="style"))
    write_file(root / "prompts/style.md", "Old style.")
    first_commit = git.commit("First")
    git("tag", "--annotate", "--message", "Ship it", "production")
    git("branch", "release/1+2")
    write_file(agents / "base.md", make_profile_text("New rule."))
    write_file(root / "prompts/style.md", "New style.")
    git.commit("Second")
    return first_commit


def test_every_ref_spelling_reads_ancestors_and_fragments_at_commit(directory, first_commit):
    for ref in (
        "production",
        "tags/production",
        "refs/tags/production",
        "release/1+2",
        "main~1",
        "HEAD^",
        first_commit[:8],
    ):
        assert directory.prompt(f"sample@{ref}") == directory.prompt("Sample", ref=ref) == OLD_PROMPT
    assert directory.prompt("sample@main") == NEW_PROMPT
    assert directory.get(f"base@{first_commit}", raw=True).raw == directory.source("base@production").content
    assert directory.get("base@production").source.commit == first_commit
    assert directory.get_system_prompt("style@production").body == "Old style."
    assert directory.system_prompt_source("style", ref="production").content == "Old style."
    assert "style" in [row.name for row in directory.list_system_prompts(ref="production").prompts]


def test_commit_lists_same_profiles_as_checkout(git, directory, root, agents):
    write_file(agents / "web/check.md", make_profile_text("Web."))
    write_file(agents / "db/check.md", make_profile_text("Db."))
    write_file(agents / "Odd Name.agent.md", "\ufeff" + make_profile_text("Odd.").replace("\n", "\r\n"))
    write_file(agents / "broken.md", make_profile_text(tools="[read"))
    write_file(agents / "huge.md", make_profile_text("x" * 3_000_000))
    write_file(agents / "iii.md", make_profile_text("More.", extends="iii", skills="[lint, nonexistent]"))
    for name in (
        "README.md",
        ".hidden.md",
        ".drafts/a.md",
        "notes.txt",
        "---.md",
        "../common/target.md",
        "../shared/k.md",
    ):
        write_file(agents / name, make_profile_text(name))
    write_file(root / ".agents/skills/lint/SKILL.md", "# Lint")
    links = {
        "link.md": "../common/target.md",
        "shared": "../shared",
        "dangling.md": "x.md",
        "text.md": "notes.txt",
        "web/up": "..",
    }
    for name, target in (links | {"self.md": "self.md", "other": "notes.txt"}).items():
        (agents / name).symlink_to(target)
    git.commit()

    def summarize_listing(listing):
        rows = [
            (row.id, row.revision, row.digest, row.warnings, row.error and row.error.message) for row in listing.agents
        ]
        return rows, sorted((os.path.basename(problem.path), problem.rule) for problem in listing.problems)

    assert summarize_listing(directory.list(ref="main")) == summarize_listing(directory.list())
    assert {"link", "k", "web-check", "odd-name"} < {row.id for row in directory.list(ref="main").agents}
    assert directory.get("iii@main").unknown_skills == ["nonexistent"]
    assert directory.get_skill("lint", ref="main").body == "# Lint"
    with pytest.raises(InvalidFileError, match=r"agents/broken\.md:3"):
        directory.get("broken@main")


def test_ref_excludes_user_layer_and_working_tree(git, directory, agents, home):
    write_file(home / "agents/mine.md", make_profile_text("Mine."))
    write_file(agents / "child.md", make_profile_text("Child.", extends="mine"))
    git.commit()
    write_file(agents / "later.md", make_profile_text())
    with pytest.raises(InheritanceError):
        directory.prompt("child@main")
    with pytest.raises(NotFoundError, match="does not exist at commit"):
        directory.get("later@main")
    assert directory.prompt("iii@main") == directory.prompt("iii")


@pytest.mark.parametrize("is_packed", [False, True])
def test_moved_ref_is_detected_on_next_read(git, server, first_commit, is_packed):
    def request_prompt(ref):
        if is_packed:
            git("pack-refs", "--all")
        git.wait_for_stable_signatures()
        return server.http.get(f"/v1/agents/sample@{ref}/prompt")

    assert request_prompt("production").text == OLD_PROMPT
    assert request_prompt("HEAD").text == NEW_PROMPT
    git("tag", "--force", "production", "main")
    assert request_prompt("production").text == NEW_PROMPT
    git("reset", "--hard", first_commit)
    assert request_prompt("HEAD").text == OLD_PROMPT
    git("tag", "--delete", "production")
    assert request_prompt("production").status_code == 404


def test_cached_read_starts_no_process_and_writes_no_file(
    git, root, directory, server, first_commit, spawned_processes
):
    git.wait_for_stable_signatures()
    before = read_directory_tree(root)

    def read_prompts():
        assert directory.prompt("sample@production") == directory.prompt(f"sample@{first_commit}") == OLD_PROMPT
        assert server.http.get("/v1/agents/sample?ref=production").json()["system_prompt"] == OLD_PROMPT
        assert len(directory.list(ref="main").agents) == 4

    read_prompts()
    assert spawned_processes
    spawned_processes.clear()
    read_prompts()
    assert spawned_processes == []
    assert read_directory_tree(root) == before


def test_http_accepts_ref_in_path_or_query(server, first_commit):
    get = server.http.get
    for location in ("sample@release%2F1+2/prompt", "sample%40production/prompt", "sample/prompt?ref=release/1%2B2"):
        assert get(f"/v1/agents/{location}").text == OLD_PROMPT
    assert get("/v1/agents/sample/prompt?ref=production&mode=ask").text.endswith("\n\n" + OLD_PROMPT)
    assert "Old rule." in get("/v1/agents/base@release%2F1+2/source").text
    assert "Old rule." in get("/v1/agents/base?raw=true&ref=production").json()["raw"]
    assert get("/v1/system-prompts/style@release%2F1+2").json()["body"] == "Old style."
    etag = get("/v1/agents/sample@production").headers["etag"]
    assert get("/v1/agents/sample@production", headers={"If-None-Match": etag}).status_code == 304
    assert get("/v1/agents/sample@main?ref=production").status_code == 422
    for path in ("/sample?ref=", "/sample/prompt?ref=", "/sample@/prompt", "/sample/source?ref=", "?ref="):
        assert get(f"/v1/agents{path}").status_code == 422
    assert (
        "only to the working tree"
        in server.http.put("/v1/agents/sample@main", json={"content": make_profile_text()}).text
    )


def test_clients_follow_moved_ref(git, server, first_commit):
    with Client(server.url, live=True) as client:
        assert client.prompt("sample@release/1+2") == client.prompt("sample", ref="main^") == OLD_PROMPT
        assert client.get("sample", ref="production").system_prompt == OLD_PROMPT
        assert "Old rule." in client.source("base@release/1+2").content
        assert len(client.commits("sample@release/1+2").commits) == 1
        git("tag", "--force", "production")
        assert client.get("sample", ref="production").system_prompt == NEW_PROMPT

    async def read_prompts():
        async with AsyncClient(server.url) as client:
            return await client.prompt("sample@production")

    assert asyncio.run(read_prompts()) == NEW_PROMPT


def test_edit_rejects_ref_before_starting_editor(cli, first_commit, spawned_processes):
    assert cli("edit", "sample@main").exit_code == 2
    assert spawned_processes == []


def test_unreachable_commit_is_not_read(git, directory, agents, first_commit):
    write_file(agents / "base.md", make_profile_text("Private."))
    git("stash")
    git("switch", "--create", "mistake")
    unreachable_commit = git.commit()
    git.wait_for_stable_signatures()
    assert directory.prompt(f"sample@{unreachable_commit}") == NEW_PROMPT
    git("switch", "main")
    git("branch", "-D", "mistake")
    for ref in ("stash", "refs/stash", git("rev-parse", "stash"), unreachable_commit, "ORIG_HEAD", "main~9"):
        with pytest.raises(NotFoundError, match="is not a tag, a branch or a commit of one"):
            directory.get("base", ref=ref)


@pytest.mark.parametrize(
    "ref", ["", "--all", "-h", "stash@{0}", "main:agents", ":/x", "a..b", "a b", "m*", "\0", "\udc80"]
)
def test_malformed_ref_is_rejected_without_running_git(directory, ref, spawned_processes):
    with pytest.raises(InvalidInputError):
        directory.get(f"iii@{ref}")
    assert spawned_processes == []


def test_ambiguous_ref_is_rejected(git, directory, first_commit):
    git.wait_for_stable_signatures()
    assert directory.prompt("sample@production") == OLD_PROMPT
    git("branch", "production")
    with pytest.raises(InvalidInputError, match="tags/production or heads/production"):
        directory.prompt("sample@production")
    assert {"tags/production", "heads/production"} < {ref.name for ref in directory.refs().refs}


def test_replace_refs_and_branches_cannot_override_commit_hash(git, directory, first_commit):
    git("replace", first_commit, "main")
    git("update-ref", f"refs/heads/{first_commit}", "main")
    assert directory.prompt(f"sample@{first_commit}") == OLD_PROMPT


def test_programs_in_git_config_are_not_run(git, tmp_path, first_commit):
    program = write_file(tmp_path / "program", f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n")
    program.chmod(0o755)
    git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    git("clone", "--filter=blob:none", git.directory.as_uri(), clone)
    for key in ("core.fsmonitor", "core.pager", "diff.external", "gpg.program", "remote.origin.uploadpack"):
        git("-C", clone, "config", key, program)
    directory = Directory(clone)
    assert directory.prompt("sample@main") == NEW_PROMPT
    assert directory.commits("sample").commits
    assert directory.refs().refs
    with pytest.raises(UnavailableError, match="partial clone"):
        directory.prompt("sample@production")
    assert not (tmp_path / "ran").exists()


def test_ref_errors_have_hints(git, directory, tmp_path, first_commit, monkeypatch):
    with pytest.raises(NotFoundError, match='Did you mean: "production"'):
        directory.get("sample@prodution")
    git("clone", "--depth=1", git.directory.as_uri(), tmp_path / "shallow")
    with pytest.raises(NotFoundError, match="git fetch --unshallow"):
        Directory(tmp_path / "shallow").get("sample@HEAD~1")
    with pytest.raises(InvalidInputError, match="git init"):
        Directory(write_file(tmp_path / "plain/x", "").parent).get("iii@main")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InvalidInputError, match="install git"):
        directory.get("sample@main")


def test_root_may_be_subdirectory_or_retargeted_link_to_worktree(git, root, tmp_path, first_commit):
    git("worktree", "add", "--detach", tmp_path / "old", first_commit)
    link = tmp_path / "current"
    link.symlink_to(tmp_path / "old")
    git.wait_for_stable_signatures()
    directory = Directory(link)
    assert directory.prompt("sample@HEAD") == OLD_PROMPT
    link.unlink()
    link.symlink_to(root)
    assert directory.prompt("sample@HEAD") == NEW_PROMPT
    write_file(root / "apps/a/.claude/agents/deep.md", make_profile_text("Deep."))
    git.commit()
    assert Directory(root / "apps/a", agents=root / "apps/a/.claude/agents").prompt("deep@main") == "Deep."


def test_profile_directory_outside_commit_is_not_read_as_empty(git, directory, agents, tmp_path):
    write_file(tmp_path / "outside/iii.md", make_profile_text("Local."))
    agents.rmdir()
    agents.symlink_to(tmp_path / "outside")
    git.commit()
    with pytest.raises(InvalidInputError, match="leaves the repository"):
        directory.prompt("iii@main")


def test_commit_cache_is_bounded(git, directory, agents):
    for index in range(MAX_COMMITS + 2):
        write_file(agents / "a.md", make_profile_text(f"{index}"))
        assert directory.prompt(f"a@{git.commit()}") == f"{index}"
    assert len(directory.workspace.commit_cache._stores) == MAX_COMMITS


def test_refs_and_commits_are_listed(git, cli, directory, agents, first_commit):
    write_file(agents / "other.md", make_profile_text())
    git.commit("Unrelated")
    listing = directory.refs()
    assert listing.head == "main"
    assert {(ref.name, ref.kind, ref.commit == first_commit, ref.subject) for ref in listing.refs} == {
        ("main", "branch", False, "Unrelated"),
        ("release/1+2", "branch", True, "First"),
        ("production", "tag", True, "First"),
    }
    commits = json.loads(cli("refs", "sample", "--json").stdout)["commits"]
    assert [(commit["subject"], commit["own"], commit["author"]) for commit in commits] == [
        ("Second", False, "Ada"),
        ("First", True, "Ada"),
    ]
    assert [commit.commit for commit in directory.commits("sample@production").commits] == [first_commit]
    assert "production" in cli("refs").stdout
    assert "inherited" in cli("refs", "sample").stdout
    assert cli("get", "sample@production").stdout == OLD_PROMPT + "\n"
    assert "other" not in cli("list", "--ref", "production").stdout


@pytest.mark.parametrize("is_in_project", [True, False])
def test_linked_agents_directory_is_read_at_ref(git, root, agents, tmp_path, is_in_project):
    write_file(agents / "iii.md", make_profile_text("Local."))
    git.commit()
    location = root if is_in_project else tmp_path
    (location / "team").symlink_to(agents)
    assert Directory(location, agents=location / "team").prompt("iii@main") == "Local."


@pytest.mark.parametrize("location", ["agents/team", "vendor/team"], ids=["in the directory", "behind a link"])
def test_submodule_is_read_at_recorded_commit(git, root, agents, tmp_path, location):
    write_file(tmp_path / "team/iii.md", make_profile_text("First."))
    team = GitRunner(tmp_path / "team")
    team("init", "--quiet")
    team.commit()
    git("-c", "protocol.file.allow=always", "submodule", "add", team.directory, location)
    if location.startswith("vendor"):
        (agents / "team").symlink_to("../vendor/team")
    write_file(agents / "child.md", make_profile_text("Child.", extends="iii"))
    git.commit()
    write_file(root / location / "iii.md", make_profile_text("Second."))
    GitRunner(root / location).commit()
    git.commit()

    directory = Directory(root)
    assert [directory.prompt(f"child@{ref}") for ref in ("main~1", "main")] == ["First.\n\nChild.", "Second.\n\nChild."]
    assert not any(row.error for row in Directory(root).list(ref="main").agents)
    git("submodule", "deinit", "--force", location)
    for id in ("child", "child@main"):
        with pytest.raises(DirectoryError, match='may contain "iii", but this submodule is not checked out'):
            Directory(root).prompt(id)
    git("submodule", "update", "--init")
    assert directory.prompt("child") == "Second.\n\nChild."


def test_subdirectory_outside_commit_does_not_expose_lower_layer(git, directory, agents, tmp_path):
    write_file(tmp_path / "outside/iii.md", make_profile_text("Local."))
    write_file(agents / "alone.md", make_profile_text("Alone."))
    (agents / "team").symlink_to(tmp_path / "outside")
    git.commit()
    with pytest.raises(DirectoryError, match='agents/team may contain "iii"'):
        directory.prompt("iii@main")
    assert directory.prompt("alone@main") == "Alone."
    with pytest.raises(InvalidInputError, match="agents/team cannot be compared"):
        diff(directory, "main")


def test_diff_reports_repository_without_commits(git, cli):
    assert "has no commit yet" in cli("diff").stderr
