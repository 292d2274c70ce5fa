import errno
import os

import pytest

from directory import (
    Client,
    ConflictError,
    Directory,
    ForbiddenError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    StaleRevisionError,
    StorageError,
)
from directory.proposals import lifecycle
from directory.server.named_tokens import create_token
from tests.helpers import make_http_client, make_profile_text, read_directory_tree, write_file
from tests.proposals.support import act_as, make_change, propose_edit, write_edit
from tests.server.test_authorization import open_mcp_session, send_mcp_request

pytestmark = pytest.mark.usefixtures("project")

EVAL_TEXT = "cases:\n  - id: greets\n    task: Hello\n    expect:\n      - contains: Hello\n"
SKILL_TEXT = "---\nname: pdf\ndescription: Fill forms.\n---\nUse the script.\n"


def read_working_files(root):
    return {path: data for path, data in read_directory_tree(root).items() if ".git" not in str(path)}


def test_proposal_is_a_commit_by_its_author_that_changes_nothing_else(directory, git, root):
    write_file(root / "README.md", "Staged.")
    git("add", "README.md")
    files = read_working_files(root)
    index = (root / ".git/index").read_bytes()
    proposal = propose_edit(directory)

    assert git("log", "-1", "--format=%an <%ae> %s", proposal.branch) == "sam <sam@example.com> Reword it"
    assert git("rev-parse", f"{proposal.branch}~1") == git("rev-parse", "HEAD")
    assert git("diff", "--name-only", "HEAD", proposal.branch) == "agents/base.md"
    assert read_working_files(root) == files
    assert (root / ".git/index").read_bytes() == index
    assert directory.prompt("reviewer").startswith("First line.")
    assert directory.prompt(f"reviewer@proposals/{proposal.id}").startswith("Proposed line.")


def test_parent_commit_has_the_files_as_they_are_served(directory, git, root, agents):
    write_file(root / "shared/style.md", "Committed style.")
    write_file(agents / "old.md", make_profile_text())
    write_file(agents / "pinned.md", make_profile_text("Committed."))
    (root / "prompts").mkdir()
    (root / "prompts/style.md").symlink_to("../shared/style.md")
    write_file(root / ".gitignore", "ignored.md\n")
    git.commit()
    git("update-index", "--assume-unchanged", "agents/pinned.md")
    write_file(agents / "pinned.md", make_profile_text("Edited."))
    write_file(root / "shared/style.md", "Edited style.")
    write_file(agents / "team/ignored.md", make_profile_text("Ignored.", include="[style]", skills="[pdf]"))
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT)
    write_file(root / "skills/pdf/run.sh", "true\n").chmod(0o755)
    write_file(root / "notes.txt", "Not served.")
    write_file(agents / ".env", "Not served.")
    directory.delete("old")
    directory.patch("reviewer", body="Uncommitted.")

    parent = f"{propose_edit(directory).branch}~1"
    for row in directory.list().agents:
        profile = directory.get(row.id, ref=parent)
        assert profile.digest == row.digest, row.id
        assert profile.skills_digest == row.skills_digest, row.id
    assert git("diff", "--name-only", "--no-renames", "HEAD", parent).split() == [
        "agents/old.md",
        "agents/pinned.md",
        "agents/reviewer.md",
        "agents/team/ignored.md",
        "shared/style.md",
        "skills/pdf/SKILL.md",
        "skills/pdf/run.sh",
    ]


def test_all_kinds_are_proposed_reviewed_and_applied_together(directory, root):
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT)
    changes = [
        {"kind": "agents", "id": "new", "content": make_profile_text("New.", include="[tone]"), "revision": ""},
        {"kind": "system-prompts", "id": "tone", "content": "Be kind."},
        {"kind": "evals", "id": "new", "content": EVAL_TEXT},
        {"kind": "evals", "id": "base", "content": EVAL_TEXT},
        {"kind": "skills", "id": "pdf", "content": SKILL_TEXT + "Check it.\n"},
        {"kind": "skills", "id": "csv", "content": SKILL_TEXT.replace("pdf", "csv")},
        {"kind": "agents", "id": "iii", "content": make_profile_text("Our own.")},
    ]
    proposal = directory.create_proposal("Add an agent", changes)
    proposed_prompt = directory.prompt("new", ref=proposal.branch)
    assert "Be kind." in proposed_prompt
    assert [each.id for each in directory.get_proposal(proposal.id).evals] == ["base", "new", "reviewer"]

    assert directory.apply_proposal(proposal.id).state == "applied"
    assert directory.prompt("new") == proposed_prompt
    assert directory.prompt("iii") == "Our own."
    assert directory.get_skill("pdf").body.endswith("Check it.")
    assert directory.get_skill("csv").error is None
    assert [case.id for case in directory.list_cases("new").cases] == ["greets"]
    with pytest.raises(NotFoundError):
        directory.get("new", ref=proposal.branch)


@pytest.mark.parametrize(
    ("change", "error_class"),
    [
        ({"content": "---\nname: [\n---\n"}, InvalidInputError),
        ({"revision": "0123456789ab"}, StaleRevisionError),
        ({"revision": ""}, StaleRevisionError),
        ({"id": "../../README"}, InvalidInputError),
        ({"id": "readme"}, InvalidInputError),
        ({"content": "\ud800"}, InvalidInputError),
        ({"kind": "workflows"}, InvalidInputError),
        ({"kind": "evals", "content": "cases: 1"}, InvalidInputError),
        ({"kind": "evals", "id": "missing", "content": EVAL_TEXT}, NotFoundError),
        ({"kind": "skills", "id": "pdf/reference"}, InvalidInputError),
        ({"kind": "skills", "id": "../.github/x"}, InvalidInputError),
        ({"revison": "misspelled"}, InvalidInputError),
    ],
)
def test_invalid_change_creates_no_branch(directory, git, root, change, error_class):
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT)
    write_file(root / "skills/pdf/reference.md", "Details.")
    with pytest.raises(error_class):
        directory.create_proposal("Title", [{"kind": "agents", "id": "base", "content": make_profile_text()} | change])
    assert git("branch", "--list", "proposals/*") == ""


def test_empty_unchanged_and_repeated_changes_are_rejected(directory):
    change = make_change(directory, "First", "Changed")
    for changes in ([], [make_change(directory, "First", "First")], [change, change | {"id": "Base"}]):
        with pytest.raises(InvalidInputError):
            directory.create_proposal("Title", changes)


@pytest.mark.parametrize("title", ["--force $(touch x) `id` ../..", "<img src=x> %H @{1}.lock", "日本語", "# Note"])
def test_title_stays_text(directory, git, title):
    proposal = propose_edit(directory, title=title, author="...")
    git("check-ref-format", "--branch", proposal.branch)
    assert git("log", "-1", "--format=%s", proposal.branch) == title
    assert directory.list_proposals().proposals[0].title == title


def test_title_cannot_add_a_trailer_or_a_control_character(directory, git):
    proposal = propose_edit(directory, title="Fix\n\nSigned-off-by: Eve <eve@example.com>")
    assert git("log", "-1", "--format=%(trailers:key=Signed-off-by)", proposal.branch) == ""
    for title in ("", " \n", "a\x1b[2J", "a\0", "a\u202e"):
        with pytest.raises(InvalidInputError):
            propose_edit(directory, title=title)
    with pytest.raises(LimitError):
        propose_edit(directory, title="a" * 201)


def test_open_proposals_are_limited_for_each_principal(directory, monkeypatch):
    monkeypatch.setattr(lifecycle, "MAX_OPEN_PROPOSALS", 1)
    first = propose_edit(directory)
    with pytest.raises(LimitError, match="1 open proposals"):
        propose_edit(directory)
    other = propose_edit(directory, author="kim")
    with act_as("sam"):
        directory.withdraw_proposal(first.id)
    last = propose_edit(directory)
    page = directory.list_proposals(limit=1)
    assert [proposal.id for proposal in page.proposals] == [last.id]
    assert [proposal.id for proposal in directory.list_proposals(after=page.next).proposals] == [other.id]


def test_review_and_apply_use_the_files_as_they_are_now(directory, agents):
    proposal = propose_edit(directory)
    write_edit(directory, "Third", "Later")
    write_file(agents / "late.md", make_profile_text(extends="base"))
    review = directory.get_proposal(proposal.id)
    assert review.affected == ["base", "late", "reviewer"]
    assert "+Proposed line." in review.diff[0].diff
    assert "-Later" not in review.diff[0].diff

    assert directory.apply_proposal(proposal.id, commit=review.commit).affected == review.affected
    assert directory.prompt("base") == "Proposed line.\n\nSecond line.\n\nLater line."
    with pytest.raises(ConflictError, match="already applied"):
        directory.apply_proposal(proposal.id)


def test_merge_keeps_crlf_line_endings(directory, git, agents):
    git("config", "core.autocrlf", "true")
    write_file(agents / "base.md", directory.source("base").content.replace("\n", "\r\n"))
    proposal = propose_edit(directory)
    assert git("diff", "--numstat", "HEAD", proposal.branch) == "1\t1\tagents/base.md"
    write_edit(directory, "Third", "Later")
    expected = directory.source("base").content.replace("First", "Proposed")
    directory.apply_proposal(proposal.id)
    assert directory.source("base").content == expected


def test_conflict_sends_the_whole_proposal_back_until_it_is_updated(directory):
    with act_as("sam"):
        changes = [make_change(directory, "Review", "Check", "reviewer"), make_change(directory, "First", "Proposed")]
        proposal = directory.create_proposal("Reword", changes)
    write_edit(directory, "First", "Later")
    with pytest.raises(StaleRevisionError, match=r"sent back: agents/base\.md"):
        directory.apply_proposal(proposal.id)
    assert directory.prompt("reviewer") == "Later line.\n\nSecond line.\n\nThird line.\n\nReview."
    assert "same lines" in directory.list_proposals().proposals[0].sent_back

    change = make_change(directory, "Later", "Agreed")
    with act_as("kim"), pytest.raises(ForbiddenError):
        directory.update_proposal(proposal.id, changes=[change])
    with act_as("sam"):
        assert directory.update_proposal(proposal.id, changes=[change]).sent_back is None
    with pytest.raises(StaleRevisionError, match="was updated"):
        directory.apply_proposal(proposal.id, commit=proposal.commit)
    directory.apply_proposal(proposal.id)
    assert directory.prompt("base").startswith("Agreed line.")


def test_update_accepts_an_edit_of_the_proposed_text(directory):
    proposal = propose_edit(directory)
    change = make_change(directory, "Second", "Extra", f"base@{proposal.branch}") | {"id": "base"}
    write_edit(directory, "Third", "Later")
    with act_as("sam"):
        directory.update_proposal(proposal.id, changes=[change])
    assert directory.prompt("base", ref=proposal.branch) == "Proposed line.\n\nExtra line.\n\nLater line."


def test_deleted_file_is_not_brought_back(directory):
    proposal = propose_edit(directory)
    directory.rename("base", "core")
    with pytest.raises(StaleRevisionError, match="deleted or renamed"):
        directory.apply_proposal(proposal.id)


def test_rejected_proposal_keeps_its_text(directory, git):
    proposal = propose_edit(directory)
    directory.reject_proposal(proposal.id, reason="Too vague.")
    git("gc", "--quiet", "--prune=now")
    review = directory.get_proposal(proposal.id)
    assert review.reason == "Too vague."
    assert "Proposed line." in review.changes[0].content
    assert review.affected == ["base", "reviewer"]
    assert directory.list_proposals().proposals == []


def test_proposal_runs_but_never_with_approved_tools_and_is_not_promoted(directory, agents):
    write_file(agents / "base.eval.yaml", EVAL_TEXT)
    proposal = propose_edit(directory)
    assert directory.evaluate(f"reviewer@{proposal.branch}", harness="echo").results
    for ref in (proposal.branch, f"heads/{proposal.branch}", proposal.commit):
        assert "Proposed line." in directory.plan_run(f"reviewer@{ref}", "Hi", harness="echo").model_dump_json()
        with pytest.raises(ForbiddenError, match="never runs with approved tools"):
            directory.submit_run(f"reviewer@{ref}", "Hi", harness="echo", approve=True)
        with pytest.raises(ForbiddenError, match="never runs with approved tools"):
            directory.evaluate(f"reviewer@{ref}", harness="echo", approve=True)
        with pytest.raises(ForbiddenError, match="never runs with approved tools"):
            directory.evaluate("reviewer", against=ref, harness="echo", approve=True)
        with pytest.raises(InvalidInputError, match="cannot be promoted"):
            directory.promote("production", ["reviewer"], source=ref)
    assert directory.plan_run("reviewer@main", "Hi", harness="echo", approve=True)


def test_no_hook_or_filter_runs(directory, git, root, agents, tmp_path):
    marker = tmp_path / "ran"
    script = write_file(tmp_path / "script", f"#!/bin/sh\ntouch {marker}\ncat\n")
    script.chmod(0o755)
    for name in ("reference-transaction", "post-index-change", "pre-commit", "post-commit"):
        (root / ".git/hooks" / name).symlink_to(script)
    write_file(root / ".gitattributes", "* filter=a.b\n")
    with (root / ".git/config").open("a") as file:
        file.write(f'[filter "a.b"]\nclean = {script}\nprocess = {script}\nrequired = true\n')
    write_file(agents / "reviewer.md", make_profile_text("Edited."))
    proposal = propose_edit(directory)
    directory.get_proposal(proposal.id)
    directory.apply_proposal(proposal.id)
    assert not marker.exists()


def test_personal_file_is_neither_read_nor_changed(directory, home, agents):
    personal_path = write_file(home / "agents/mine.md", make_profile_text("Personal.", extends="base"))
    changes = [{"kind": "agents", "id": "mine", "content": make_profile_text("Shared."), "revision": ""}]
    assert directory.get_proposal(propose_edit(directory).id).affected == ["base", "reviewer"]
    proposal = directory.create_proposal("Share it", changes)
    assert "Personal" not in directory.get_proposal(proposal.id).model_dump_json()
    directory.apply_proposal(proposal.id)
    assert "Shared." in (agents / "mine.md").read_text()
    assert "Personal." in personal_path.read_text()


def test_project_in_a_subdirectory_has_its_own_proposals(directory, root):
    write_file(root / "team/agents/base.md", make_profile_text("First of the team."))
    with Directory(root / "team") as team_directory:
        proposal = propose_edit(team_directory)
        assert team_directory.prompt("base", ref=proposal.branch) == "Proposed of the team."
    assert proposal.files[0].path == "team/agents/base.md"
    assert directory.list_proposals().proposals == []


def test_apply_reports_only_the_chains_that_stay_broken(directory):
    parents_by_id = {"first": "second", "second": "third", "third": None, "base": "missing"}
    changes = []
    for id, parent in parents_by_id.items():
        keys = {"extends": parent} if parent else {}
        changes.append({"kind": "agents", "id": id, "content": make_profile_text(**keys)})
    response = directory.apply_proposal(directory.create_proposal("Extend", changes).id)
    assert list(response.inheritance_errors) == ["base", "reviewer"]
    assert '"missing"' in response.inheritance_errors["base"]


def test_named_tokens_propose_and_apply_over_http(server, home, request):
    proposer = Client(server.url, token=create_token(home, "sam", ["propose"]))
    engineer = Client(server.url, token=create_token(home, "wen", ["write"]))
    request.addfinalizer(proposer.close)
    request.addfinalizer(engineer.close)
    cursor = proposer.list().cursor
    proposal = proposer.create_proposal("Reword", [make_change(proposer, "First", "Proposed")])
    assert engineer.prompt("reviewer").startswith("First")
    with make_http_client(server.url) as http_client:
        assert http_client.get(f"/v1/agents/reviewer@proposals/{proposal.id}/prompt").text.startswith("Proposed")
    with pytest.raises(ForbiddenError):
        proposer.apply_proposal(proposal.id)
    engineer.apply_proposal(proposal.id)

    event = next(iter(proposer.watch(cursor)))
    assert event.principal == "wen"
    assert proposer.prompt("reviewer").startswith("Proposed")
    records = {record.action: record for record in engineer.list_audit_records().records if record.outcome == "ok"}
    assert records["create_proposal"].principal == "sam"
    assert records["create_proposal"].changes[0].after == proposer.source("base").revision
    assert records["apply_proposal"].principal == "wen"
    assert records["apply_proposal"].details["proposed_by"] == "sam"
    assert "Proposed" not in str(records)


def test_agent_proposes_over_mcp_and_cannot_apply(server, home, directory):
    with make_http_client(server.url, create_token(home, "bot", ["propose"])) as http:
        headers = open_mcp_session(http)
        listing = send_mcp_request(http, headers, "tools/list", {}).text
        arguments = {"title": "Reword", "changes": [make_change(directory, "First", "Proposed")]}
        send_mcp_request(http, headers, "tools/call", {"name": "create_proposal", "arguments": arguments})
    assert '"name":"get_agent_source"' in listing
    assert '"name":"apply_proposal"' not in listing
    assert directory.list_proposals().proposals[0].author.id == "bot"


def test_commands(cli, directory):
    content = make_change(directory, "First", "Proposed")["content"]
    id = cli("proposals", "create", "Reword", "agents/base=-", input=content).stdout.strip()
    assert cli("proposals", "update", id, "--title", "Better").exit_code == 0
    assert "Better" in cli("proposals").stdout
    assert "Reaches: base, reviewer" in cli("proposals", "get", id).stdout
    assert cli("proposals", "reject", id, "--reason", "No.").exit_code == 0
    assert cli("proposals", "apply", id).exit_code == 2
    assert cli("proposals", "create", "Reword", "base@stale=-", input=content).exit_code == 2


def test_review_prints_changes_as_diff_does(cli, directory):
    result = cli(
        "proposals", "create", "Reword", "base=-", input=make_change(directory, "First", "Proposed")["content"]
    )
    id = result.stdout.strip()
    assert f"directory proposals get {id}" in result.stderr
    *change_lines, _summary = cli("diff", f"proposals/{id}~1", f"proposals/{id}").stdout.splitlines()
    assert "    reaches 1 descendant: reviewer" in change_lines
    assert cli("proposals", "get", id).stdout.splitlines()[-len(change_lines) :] == change_lines


def test_update_that_cannot_be_saved_leaves_the_branch_unchanged(directory, project, monkeypatch):
    proposal = propose_edit(directory)

    def fail_with_full_disk(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("directory.filesystem.atomic_write.create_file", fail_with_full_disk)
    with act_as("sam"), pytest.raises(StorageError, match="The proposal was not saved"):
        directory.update_proposal(proposal.id, changes=[make_change(directory, "First", "Updated")])
    assert project("rev-parse", proposal.branch) == proposal.commit
