"""Following a bare repository. Each test runs the rounds of synchronization itself."""

import subprocess

import pytest

from directory import ConflictError, Directory, InvalidInputError, NotFoundError
from directory.forge.follower import ForgeFollower
from directory.forge.links import find_pull_request_url
from tests.helpers import make_profile_text, start_server, wait_until, write_file
from tests.proposals.support import Forge, act_as, propose_edit, write_edit


@pytest.fixture
def forge(directory, project, tmp_path):
    return Forge(directory, project, tmp_path / "forge.git")


def get_only_proposal(directory):
    [proposal] = directory.list_proposals().proposals
    return proposal


def test_writes_and_promotions_are_committed_under_their_principals_and_pushed(directory, forge, agents):
    write_file(agents / "outside.md", make_profile_text())
    write_edit(directory, "First", "Written")
    with act_as("rae", "write", "release"):
        directory.rename("base", "core")
        directory.promote("production", ["reviewer"])
    assert forge.git("status", "--porcelain") == ""
    assert len(directory.get_forge_status().unpushed_commits) == 4

    assert forge.synchronize_once().unpushed_commits == []
    assert forge.bare("log", "-4", "--format=%ae %s", "main").split("\n") == [
        "rae@agent-directory.invalid Promote reviewer to production",
        "rae@agent-directory.invalid Update agents/base.md, agents/core.md, agents/reviewer.md",
        "wen@example.com Update agents/base.md",
        "ada@example.com Add agents/outside.md",
    ]


@pytest.mark.parametrize("option", ["--no-ff", "--squash"])
def test_merged_proposal_is_followed_and_closed(directory, forge, option):
    proposal = propose_edit(directory)
    assert directory.get_forge_status().unpushed_proposals == [proposal.id]
    assert forge.synchronize_once().unpushed_proposals == []
    assert forge.bare("rev-parse", proposal.branch) == proposal.commit
    forge.push_edit("Third", "Other")
    forge.synchronize_once()
    assert get_only_proposal(directory).state == "open"

    forge.merge_branch(proposal.branch, option)
    forge.bare("branch", "--delete", "--force", proposal.branch)
    forge.synchronize_once()
    assert directory.prompt("base") == "Proposed line.\n\nSecond line.\n\nOther line."
    assert directory.get_proposal(proposal.id).state == "merged"
    record = directory.list_audit_records(limit=1).records[0]
    assert record.principal == "max@example.com"
    assert record.details["proposed_by"] == "sam"


def test_proposal_whose_branch_is_deleted_is_rejected_and_keeps_its_text(directory, forge):
    deleted = propose_edit(directory)
    kept = propose_edit(directory, "Second")
    forge.synchronize_once()
    forge.set_running(False)
    forge.synchronize_once()
    forge.set_running(True)
    assert len(directory.list_proposals().proposals) == 2

    forge.bare("branch", "--delete", "--force", deleted.branch)
    assert forge.synchronize_once().error is None
    review = directory.get_proposal(deleted.id)
    assert review.state == "rejected"
    assert review.closed_by == "forge"
    assert "Proposed line." in review.changes[0].content
    assert get_only_proposal(directory).id == kept.id
    assert directory.list_audit_records(limit=1).records[0].action == "reject_proposal"


def test_killed_writers_temporary_file_leaves_the_checkout_clean(forge, agents):
    write_file(agents / ".agent-directory-0123456789abcdef.tmp", "Partial")
    assert forge.synchronize_once().unpushed_commits == []


def test_applied_proposal_names_both_people_and_loses_its_branch(directory, forge):
    proposal = propose_edit(directory)
    forge.synchronize_once()
    with act_as("wen", "write"):
        directory.apply_proposal(proposal.id)
    forge.synchronize_once()
    assert forge.bare("log", "-1", "--format=%an, %cn: %s", "main") == "sam, wen: Reword it"
    assert forge.bare("branch", "--list", "proposals/*") == ""


def test_update_never_overwrites_a_reviewers_commit(directory, forge):
    proposal = propose_edit(directory)
    forge.synchronize_once()
    with act_as("sam"):
        updated = directory.update_proposal(proposal.id, title="Second title")
        forge.synchronize_once()
        assert forge.bare("rev-parse", proposal.branch) == updated.commit
        added_commit = forge.bare("commit-tree", "-p", updated.commit, "-m", "Suggestion", "main^{tree}")
        forge.bare("update-ref", f"refs/heads/{proposal.branch}", added_commit)
        directory.update_proposal(proposal.id, title="Third title")
    assert "has a new commit on the forge" in forge.synchronize_once().error
    assert forge.bare("rev-parse", proposal.branch) == added_commit


def test_ignored_file_is_neither_pushed_nor_overwritten(directory, forge, root, agents):
    write_file(root / ".git/info/exclude", "private.md\n")
    write_file(agents / "private.md", make_profile_text("Private.", extends="base"))
    proposal = propose_edit(directory)
    assert directory.prompt("private", ref=proposal.branch).startswith("Proposed")
    forge.synchronize_once()
    assert "private" not in forge.bare("log", "--all", "--name-only")

    write_file(forge.colleague.directory / "agents/private.md", make_profile_text("Public."))
    forge.push_edit("Third", "Other")
    assert "would overwrite an untracked file" in forge.synchronize_once().error
    assert directory.prompt("private").endswith("Private.")


def test_write_waits_while_the_forge_is_down_and_is_replayed_after_a_restart(directory, forge):
    forge.push_edit("Third", "Other")
    forge.set_running(False)
    write_edit(directory, "First", "Written")
    status = forge.synchronize_once()
    assert "cannot fetch from origin" in status.error
    assert [commit.author for commit in status.unpushed_commits] == ["wen"]

    forge.set_running(True)
    forge.restart_follower()
    assert forge.synchronize_once().error is None
    assert directory.prompt("base") == "Written line.\n\nSecond line.\n\nOther line."
    assert forge.bare("log", "-2", "--format=%an", "main").split() == ["wen", "Ada"]
    assert forge.bare("rev-parse", "main") == forge.git("rev-parse", "HEAD")


def test_conflicting_write_becomes_a_proposal_and_later_writes_are_pushed(directory, forge):
    write_edit(directory, "First", "Written")
    write_edit(directory, "Review", "Check", id="reviewer")
    forge.push_edit("First", "Other")
    status = forge.synchronize_once()

    proposal = get_only_proposal(directory)
    assert status.diverted_proposals == [proposal.id]
    assert proposal.origin == "conflict"
    assert proposal.author.id == "wen"
    assert "Written line." in forge.bare("show", f"{proposal.branch}:agents/base.md")
    assert directory.prompt("reviewer") == "Other line.\n\nSecond line.\n\nThird line.\n\nCheck."
    assert forge.bare("rev-parse", "main") == forge.git("rev-parse", "HEAD")


def test_each_write_that_a_protected_branch_rejects_becomes_a_proposal(directory, forge):
    forge.protect_main()
    write_edit(directory, "First", "Written")
    with act_as("kim", "write"):
        directory.delete("reviewer")
    forge.synchronize_once()

    deletion, edit = directory.list_proposals().proposals
    assert directory.prompt("reviewer").startswith("First line.")
    assert forge.bare("diff", "--name-only", "main", edit.branch) == "agents/base.md"
    assert forge.bare("diff", "--name-status", "main", deletion.branch) == "D\tagents/reviewer.md"
    (forge.path / "hooks/pre-receive").unlink()
    directory.apply_proposal(deletion.id)
    forge.synchronize_once()
    assert forge.bare("ls-tree", "--name-only", "main:agents") == "base.md"


def test_rejected_rollback_stays_in_force_until_it_is_merged(directory, forge):
    directory.promote("production", ["base"])
    forge.synchronize_once()
    forge.set_running(False)
    write_edit(directory, "First", "Bad")
    directory.promote("production", ["base"])
    directory.rollback("production")
    assert directory.prompt("base@production").startswith("First")

    forge.set_running(True)
    forge.protect_main()
    forge.synchronize_once()
    forge.push_edit("Third", "Other")
    forge.restart_follower()
    assert len(forge.synchronize_once().unpushed_commits) == 2
    rollback, promotion, edit = directory.list_proposals().proposals
    assert [each.is_active_rollback for each in (rollback, promotion, edit)] == [True, True, False]
    assert directory.prompt("base@production") == "First line.\n\nSecond line.\n\nThird line."
    with pytest.raises(ConflictError, match="remains active"):
        directory.reject_proposal(rollback.id)

    forge.bare("branch", "--delete", "--force", rollback.branch)
    forge.synchronize_once()
    assert directory.get_proposal(rollback.id).is_active_rollback
    forge.merge_branch(rollback.branch, "--no-ff")
    assert forge.synchronize_once().unpushed_commits == []
    assert get_only_proposal(directory).id == edit.id
    assert directory.prompt("base@production").startswith("First")


def test_rejected_promotion_is_no_longer_served(directory, forge):
    directory.promote("production", ["base"])
    write_edit(directory, "First", "New")
    forge.synchronize_once()
    forge.protect_main()
    directory.promote("production", ["base"])
    assert directory.prompt("base@production").startswith("New")
    forge.synchronize_once()
    assert directory.prompt("base@production").startswith("First")
    with pytest.raises(ConflictError, match="merge it on the forge"):
        directory.apply_proposal(get_only_proposal(directory).id)
    forge.merge_branch(get_only_proposal(directory).branch, "--no-ff")
    forge.synchronize_once()
    assert directory.prompt("base@production").startswith("New")


def test_commit_that_a_forced_push_removed_is_not_pushed_again(directory, forge):
    write_edit(directory, "First", "Leaked")
    forge.synchronize_once()
    forge.publish_colleague_commits()
    forge.synchronize_once()
    assert directory.prompt("base").startswith("First")
    assert "Leaked" not in forge.bare("show", "main:agents/base.md")
    assert forge.git("for-each-ref", "refs/agent-directory/replaced")


def test_interrupted_move_is_completed_and_not_committed_as_a_deletion(directory, forge, root, agents):
    forge.push_edit("First", "Other")
    forge.git("fetch", "--quiet", "origin")
    before, after = forge.git("rev-parse", "HEAD", "origin/main").split()
    write_file(root / ".git/agent-directory-move.json", f'{{"version": 1, "before": "{before}", "after": "{after}"}}')
    (agents / "base.md").unlink()
    forge.synchronize_once()
    assert forge.bare("rev-parse", "main") == after
    assert directory.prompt("base").startswith("Other")


@pytest.mark.parametrize(("old", "expected"), [("Third", "Other Second Written"), ("First", "Written Second Third")])
def test_write_after_an_interrupted_move_is_not_overwritten(directory, forge, root, old, expected):
    forge.push_edit("First", "Other")
    forge.git("fetch", "--quiet", "origin")
    before, after = forge.git("rev-parse", "HEAD", "origin/main").split()
    write_file(root / ".git/agent-directory-move.json", f'{{"version": 1, "before": "{before}", "after": "{after}"}}')
    lock_path = write_file(root / ".git/index.lock", "")
    write_edit(directory, old, "Written")
    lock_path.unlink()
    forge.synchronize_once()
    assert directory.prompt("base").split()[::2] == expected.split()
    assert "Written" in forge.bare("show", "main:agents/base.md")


@pytest.mark.parametrize("hook_name", ["pre-receive", "post-receive"])
def test_forge_that_crashes_during_a_push_receives_each_commit_once(directory, forge, hook_name):
    hook_path = write_file(forge.path / "hooks" / hook_name, "#!/bin/sh\nkill -9 $PPID\n")  # Kills git-receive-pack.
    hook_path.chmod(0o755)
    proposal = propose_edit(directory, "Second")
    write_edit(directory, "First", "Written")
    assert "cannot push" in forge.synchronize_once().error
    hook_path.unlink()
    assert forge.synchronize_once().error is None
    assert forge.bare("log", "--format=%an", "main").split() == ["wen", "Ada"]
    assert forge.bare("rev-parse", proposal.branch) == get_only_proposal(directory).commit


def test_write_succeeds_while_the_index_is_locked_and_keeps_its_author(directory, forge, root):
    lock_path = write_file(root / ".git/index.lock", "")
    write_edit(directory, "First", "Written")
    directory.workspace.forge.synchronize_once()
    assert "index.lock" in directory.get_forge_status().error
    lock_path.unlink()
    forge.synchronize_once()
    assert forge.bare("log", "-1", "--format=%an", "main") == "wen"


def test_no_hook_filter_or_merge_driver_of_the_checkout_runs(directory, forge, root, tmp_path):
    marker = tmp_path / "ran"
    script = write_file(tmp_path / "script", f"#!/bin/sh\ntouch {marker}\n")
    script.chmod(0o755)
    write_file(forge.colleague.directory / ".gitattributes", "* filter=x merge=x\n")
    forge.push_edit("Third", "Other")
    for key in ("filter.x.clean", "filter.x.smudge", "merge.x.driver", "core.fsmonitor"):
        forge.git("config", key, script)
    for name in ("pre-push", "post-checkout", "post-merge", "reference-transaction", "post-index-change"):
        (root / ".git/hooks" / name).symlink_to(script)
    for old in ("First", "Second"):
        write_edit(directory, old, "Written")
        directory.workspace.forge.synchronize_once()
    assert forge.bare("show", "main:agents/base.md").endswith("Written line.\n\nWritten line.\n\nOther line.")
    assert not marker.exists()


def test_server_follows_and_reports_what_is_waiting(forge, root):
    with start_server(Directory(root), git_remote="origin", git_interval_seconds=0.2) as server:
        forge.push_edit("First", "Other")
        wait_until(lambda: "Other" in server.http.get("/v1/agents/reviewer/prompt").text)
        forge.set_running(False)
        server.http.patch("/v1/agents/base", json={"body": "Written."}).raise_for_status()
        wait_until(lambda: "directory_git_sync_failing 1" in server.http.get("/metrics").text)
        assert "directory_git_unpushed_commits 1" in server.http.get("/metrics").text
        forge.set_running(True)
        wait_until(lambda: "directory_git_unpushed_commits 0" in server.http.get("/metrics").text)


def test_read_only_server_only_follows(directory, forge, agents):
    directory.workspace.read_only = True
    write_file(agents / "local.md", make_profile_text())
    forge.push_edit("First", "Other")
    directory.workspace.forge.synchronize_once()
    assert directory.prompt("base").startswith("Other")
    with pytest.raises(NotFoundError):
        directory.get("local@origin/main")


def test_unknown_remote_and_detached_head_are_rejected(directory, forge):
    with pytest.raises(InvalidInputError, match="the remotes are origin"):
        ForgeFollower(directory.workspace, "--upload-pack=x", 1)
    subprocess.run(["git", "checkout", "--quiet", "--detach"], cwd=forge.git.directory, check=True)
    with pytest.raises(InvalidInputError, match="on a branch"):
        ForgeFollower(directory.workspace, "origin", 1)


@pytest.mark.parametrize(
    ("remote_url", "expected"),
    [
        ("https://ada:secret@git.example.com/a/b.git", "https://git.example.com/a/b/compare/main...proposals/x"),
        ("git@github.com:a/b.git", "https://github.com/a/b/compare/main...proposals/x"),
        ("ssh://git@git.example.com:2222/a/b", "https://git.example.com/a/b/compare/main...proposals/x"),
        ("git@bitbucket.org:a/b.git", "https://bitbucket.org/a/b/pull-requests/new?source=proposals/x&dest=main"),
        ("/srv/git/b.git", None),
        ("file:///srv/git/b.git", None),
    ],
)
def test_pull_request_url_is_derived_without_credentials(remote_url, expected):
    assert (
        find_pull_request_url("remote: javascript:alert(1)//proposals/x\n", remote_url, "main", "proposals/x")
        == expected
    )
