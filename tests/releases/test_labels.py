"""Promotion, rollback, removal, the log, the listing and pruning, through each Python interface."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from directory import (
    ConflictError,
    Directory,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    StaleRevisionError,
)
from tests.clients import start_stub_server
from tests.helpers import wait_until, write_file
from tests.server.test_webhooks import SECRET, SUCCESS, start_webhook_server, verify_request


def read_prompts(profiles):
    return {row.id: profiles.prompt(f"{row.id}@production") for row in profiles.list(ref="production").agents}


def test_rollback_undoes_active_steps_in_reverse_order(profiles, save):
    states = [{}]
    for ids, body in [("ab", "One"), ("a", "Two"), ("bc", "Three")]:
        for id in ids:
            save(id, body)
        profiles.promote("production", list(ids))
        states.append(states[-1] | dict.fromkeys(ids, body))
    profiles.remove_release("production")
    assert read_prompts(profiles) == {}
    for expected in reversed(states):
        profiles.rollback("production")
        assert read_prompts(profiles) == expected
    with pytest.raises(ConflictError, match="has been undone"):
        profiles.rollback("production")


def test_rollback_of_one_id_leaves_rest_of_step_active(directory, save):
    for body in ("One", "Two"):
        save("a", body)
        save("b", body)
        directory.promote("production", all=True)
    directory.rollback("production", ["A"])
    assert read_prompts(directory) == {"a": "One", "b": "Two"}
    directory.rollback("production")
    assert read_prompts(directory) == {"a": "One", "b": "One"}


def test_rollback_skips_version_that_was_rolled_back(directory, save):
    for body in ("One", "Bad", None, "Three"):
        if body:
            save("a", body)
            directory.promote("production", ["a"])
        else:
            directory.rollback("production")
    directory.rollback("production")
    assert read_prompts(directory) == {"a": "One"}


def test_promotion_without_effect_adds_no_step(directory, save):
    save("a", "One")
    directory.promote("production", ["a"])
    save("a", "One", name="Test # a comment")
    assert directory.promote("production", ["a"]).step is None
    assert len(directory.release_log("production").steps) == 1


def test_stale_plan_is_rejected(directory, save):
    save("a", "One")
    directory.promote("production", ["a"])
    rollback_plan = directory.rollback("production", dry_run=True).plan
    save("a", "Two")
    promotion_plan = directory.preview_promotion("production", ["a"]).plan
    save("a", "Three")
    with pytest.raises(StaleRevisionError):
        directory.promote("production", ["a"], expect=promotion_plan)
    directory.promote("production", ["a"])
    with pytest.raises(StaleRevisionError):
        directory.rollback("production", expect=rollback_plan)


def test_log_has_author_reason_and_digests(directory, git, save):
    digests = []
    for body in ("One", "Two"):
        save("a", body)
        digests.append(directory.get("a").digest)
        directory.promote("production", ["a"], message=f"Ship {body}")
    directory.rollback("production", message="Too long")
    rollback, second, first = directory.release_log("production").steps
    assert rollback.op == "rollback"
    assert rollback.author == "Ada"
    assert rollback.message == "Too long"
    assert rollback.changes[0].before.stable.digest == digests[1]
    assert rollback.changes[0].after.stable.digest == digests[0]
    assert [step.undone for step in (rollback, second, first)] == [False, True, False]
    page = directory.release_log("production", limit=2)
    assert directory.release_log("production", after=page.next).steps == [first]


def test_listing_shows_what_changed_since_release(profiles, root, agents, save):
    write_file(root / "skills/pdf/SKILL.md", "One")
    write_file(root / "skills/other/SKILL.md", "One")
    save("base", "Base", skills="[other]")
    save("child", "Child", extends="base")
    save("skilled", "Skilled", skills="[pdf]")
    for id in ("same", "gone", "broken"):
        save(id, id, skills="[other]")
    profiles.promote("production", all=True)
    save("base", "Edited", skills="[other]")
    write_file(root / "skills/pdf/SKILL.md", "Two")
    (agents / "gone.md").unlink()
    save("broken", "Broken", extends="absent")
    save("new", "New")
    rows = {agent.id: agent.releases.get("production") for agent in profiles.list_releases().agents}
    assert {id: row and row.status for id, row in rows.items()} == {
        "base": "changed",
        "child": "changed",
        "skilled": "changed",
        "same": "current",
        "gone": "deleted",
        "broken": "broken",
        "new": None,
    }


def test_each_step_emits_one_event(profiles, save):
    save("a", "One")
    save("b", "One")
    events = profiles.watch(profiles.list().cursor, timeout=20)
    profiles.promote("production", all=True)
    profiles.remove_release("production", ["b"])
    assert [(event.event, event.op, event.name, event.affected) for event in islice(events, 2)] == [
        ("directory::releases::on-change", "create", "production", ["a", "b"]),
        ("directory::releases::on-change", "update", "production", ["b"]),
    ]


def test_step_from_another_writer_is_sent_as_webhook(root, directory, save):
    save("a", "One")
    with start_stub_server(lambda _: SUCCESS) as receiver, start_webhook_server(root, receiver.url):
        wait_until(lambda: receiver.requests)
        directory.promote("production", ["a"])
        wait_until(lambda: len(receiver.requests) == 2)
    payload = verify_request(SECRET, receiver.requests[1])
    assert payload["type"] == "directory::releases::on-change"
    del payload["data"]["cursor"]
    assert payload["data"] == {"op": "external", "name": "production", "change": "created", "affected": ["a"]}


@pytest.mark.parametrize("name", ["HEAD", "head", "main", "topic", "3f2a9c1", "a/b", "..", "Prod", "nul", "", "a" * 65])
def test_invalid_label_name_is_rejected(directory, git, releases, save, name):
    save("a", "One")
    git("update-ref", "refs/remotes/origin/topic", git.commit())
    with pytest.raises(InvalidInputError):
        directory.promote(name, ["a"])
    assert not releases.exists()


def test_label_takes_over_tag_only_explicitly_and_permanently(profiles, git, save):
    save("a", "Tagged")
    git.commit()
    git("tag", "production")
    save("a", "Edited")
    assert profiles.prompt("a@production") == "Tagged"
    for arguments in ({"all": True}, {"ids": ["a"], "source": "tags/production"}, {"all": True, "source": "main"}):
        with pytest.raises(ConflictError, match="--all --from tags/production"):
            profiles.promote("production", **arguments)
    profiles.promote("production", all=True, source="tags/production")
    assert profiles.prompt("a@production") == "Tagged"
    assert profiles.prompt("iii@production") == profiles.prompt("iii@tags/production")
    profiles.promote("production", ["a"])
    assert profiles.prompt("a@production") == "Edited"
    profiles.remove_release("production")
    profiles.prune_releases()
    with pytest.raises(NotFoundError, match="in the label production"):
        profiles.prompt("a@production")
    with pytest.raises(InvalidInputError, match="is a label"):
        profiles.prompt("a@production~0")
    assert profiles.prompt("a@tags/production") == "Tagged"
    assert "tags/production" in [ref.name for ref in profiles.refs().refs]


def test_proposal_cannot_be_promoted(directory, git, save):
    save("a", "Reviewed")
    git.commit()
    git("checkout", "--quiet", "-b", "proposals/1")
    save("a", "Proposed")
    commit = git.commit()
    git("checkout", "--quiet", "main")
    for source in ("proposals/1", "refs/heads/proposals/1", commit):
        with pytest.raises(InvalidInputError, match="is a proposal"):
            directory.promote("production", ["a"], source=source)
    git("merge", "--quiet", "proposals/1")
    assert directory.promote("production", ["a"], source=commit).step


def test_unknown_label_error_lists_labels_without_git(directory, save):
    save("a", "One")
    directory.promote("production", ["a"])
    with pytest.raises(NotFoundError, match="the labels are production"):
        directory.prompt("a@prod")


def test_read_only_directory_rejects_steps(root, save):
    save("a", "One")
    with Directory(root, read_only=True) as directory, pytest.raises(ForbiddenError):
        directory.promote("production", ["a"])


def test_simultaneous_promotions_are_all_kept(root, save):
    ids = [f"agent-{index}" for index in range(6)]
    for id in ids:
        save(id, id)

    def promote(id):
        with Directory(root) as directory:
            directory.promote("production", [id])

    with ThreadPoolExecutor(len(ids)) as pool:
        list(pool.map(promote, ids))
    with Directory(root) as directory:
        assert read_prompts(directory) == {id: id for id in ids}


def test_prune_keeps_everything_that_rollback_reaches(directory, root, releases, save):
    for body in ("One", "Two", "Three", "Bad"):
        save("a", body)
        write_file(root / "skills/pdf/SKILL.md", body)
        directory.promote("production", ["a"])
    directory.rollback("production")
    directory.remove_release("production")
    assert directory.prune_releases().removed == 3
    assert len(list(releases.glob("snapshots/*"))) == 3
    with Directory(root) as restarted:
        for expected in ("Three", "Two", "One"):
            restarted.rollback("production")
            assert restarted.prompt("a@production") == expected
            assert restarted.get_skill("pdf", ref="production").body == expected


def test_commands_promote_list_log_and_roll_back(cli, save):
    save("a", "One")
    assert cli("releases", "promote", "production", "--all", "-m", "First").exit_code == 0
    save("a", "Two")
    assert "(changed)" in cli("releases").stdout
    assert "-One\n    +Two" in cli("releases", "promote", "production", "a", "--dry-run").stdout
    assert cli("get", "a@production").stdout == "One\n"
    assert "for 100%" in cli("releases", "promote", "production", "a", "--percent", "100").stdout
    assert cli("get", "a@production", "--key", "user-1").stdout == "Two\n"
    assert cli("releases", "rollback", "production").exit_code == 0
    assert cli("get", "a@production", "--key", "user-1").stdout == "One\n"
    assert "    First\n" in cli("releases", "log", "production").stdout
    assert "Files removed: 1 " in cli("releases", "prune").stderr
    assert cli("releases", "remove", "production", "a").exit_code == 0
    assert "D410" in cli("get", "a@production").stderr
    assert cli("releases", "promote", "production").exit_code == 2


def test_log_command_pages_with_after(cli, directory, save):
    for body in ("One", "Two"):
        save("a", body)
        directory.promote("production", ["a"], message=body)
    first_page = cli("releases", "log", "production", "--limit", 1)
    second_page = cli("releases", "log", "production", *first_page.stderr.split()[-2:])
    assert first_page.stdout + second_page.stdout == cli("releases", "log", "production").stdout
    assert "    One\n" in second_page.stdout
