"""Steps that two clones made independently."""

import shutil
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directory import Directory
from directory.models.releases import Release, ReleaseChange, ReleasedVersion
from directory.releases.label_state import LabelState
from directory.releases.steps import Step, StepDocument, get_sequence_number
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file


def promote_text(root, id, body):
    write_file(root / f"agents/{id}.md", make_profile_text(body))
    with Directory(root) as directory:
        directory.promote("production", [id])


def list_release_findings(root):
    with Directory(root) as directory:
        return [finding for finding in directory.check().findings if "release" in finding.rule_id]


def merge_copies(first, second):
    shutil.copytree(first / ".agent-releases", second / ".agent-releases", dirs_exist_ok=True)
    shutil.copytree(second / ".agent-releases", first / ".agent-releases", dirs_exist_ok=True)


@pytest.fixture
def copy(root, tmp_path):
    for body in ("Good", "Bad"):
        promote_text(root, "a", body)
    return shutil.copytree(root, tmp_path / "copy")


def test_git_merges_steps_of_two_clones_without_conflict(root, git, tmp_path):
    promote_text(root, "a", "One")
    git.commit()
    GitRunner(tmp_path)("clone", "--quiet", root, "clone")
    clone_git = GitRunner(tmp_path / "clone")
    promote_text(root, "a", "Two")
    promote_text(clone_git.directory, "b", "Other")
    git.commit()
    clone_git.commit()
    clone_git("pull", "--quiet", "--no-rebase", "--no-edit")
    with Directory(clone_git.directory) as clone:
        assert [clone.prompt(f"{id}@production") for id in "ab"] == ["Two", "Other"]
    assert list_release_findings(clone_git.directory) == []


@pytest.mark.parametrize("is_rollback_first", [True, False])
def test_rollback_wins_over_concurrent_promotions(root, copy, is_rollback_first):
    with Directory(root) as first, Directory(copy) as second:
        if is_rollback_first:
            first.rollback("production")
        promote_text(copy, "a", "Worse")
        promote_text(copy, "a", "Worst")
        if not is_rollback_first:
            first.rollback("production")
        merge_copies(root, copy)
        assert first.prompt("a@production") == second.prompt("a@production") == "Good"
    [finding] = list_release_findings(root)
    assert finding.rule_id == "concurrent-release"
    assert '"a" in production' in finding.message


def test_later_of_two_promotions_wins_until_new_step_settles_it(root, copy):
    promote_text(root, "a", "Earlier")
    promote_text(copy, "a", "Later")
    merge_copies(root, copy)
    with Directory(root) as first, Directory(copy) as second:
        assert first.prompt("a@production") == second.prompt("a@production") == "Later"
        assert len(list_release_findings(copy)) == 1
        second.promote("production", ["a"])
        assert list_release_findings(copy) == []
        second.rollback("production")
        assert second.prompt("a@production") == "Earlier"


def test_two_concurrent_rollbacks_go_back_once(root, copy):
    with Directory(root) as first, Directory(copy) as second:
        first.rollback("production")
        second.rollback("production")
        merge_copies(root, copy)
        assert first.prompt("a@production") == "Good"


def test_later_canary_wins_over_concurrent_removal(root, copy):
    with Directory(root) as first, Directory(copy) as second:
        first.remove_release("production", ids=["a"])
        write_file(copy / "agents/a.md", make_profile_text("Canary"))
        second.promote("production", ["a"], percent=100)
        merge_copies(root, copy)
        assert first.prompt("a@production") == "Bad"
        assert first.prompt("a@production", key="user") == "Canary"
        [change] = first.rollback("production").changes
        assert change.before.canary
        assert change.after is None
        first.rollback("production")
        assert first.prompt("a@production", key="user") == "Bad"


ACTIONS = st.tuples(
    st.sampled_from(["promote", "canary", "remove", "rollback", "merge"]),
    st.integers(0, 1),
    st.sampled_from("ab"),
    st.integers(0, 9),
)


@settings(max_examples=150)
@given(st.lists(ACTIONS, max_size=14), st.randoms(use_true_random=False))
def test_any_history_has_one_state_and_each_new_step_takes_effect(actions, random):
    clones = [{}, {}]
    numbers = count()
    for action, clone_index, id, clock in actions:
        steps = clones[clone_index]
        if action == "merge":
            steps.update(clones[1 - clone_index])
            continue
        state = LabelState("production", steps.values())
        number = next(numbers)
        version = ReleasedVersion(snapshot=f"{number:064x}", digest="0" * 64, fingerprint="0" * 64)
        before = state.releases.get(id)
        after = None if action == "remove" else Release(stable=version)
        if action == "canary" and before:
            after = Release(stable=before.stable, canary=version, percent=10)
        change = state.plan_rollback(id) if action == "rollback" else ReleaseChange(id=id, before=before, after=after)
        if change is None:
            continue
        document = StepDocument(
            version=1,
            label="production",
            op="promote" if action == "canary" else action,
            created_at=f"2027-01-01T00:00:0{clock}.000Z",
            author="Ada",
            message="",
            source=None,
            parents=state.head_ids,
            changes=[change],
        )
        step_id = f"{max(map(get_sequence_number, state.head_ids), default=0) + 1:06}-{number:016x}"
        steps[step_id] = Step(step_id, document)
        assert LabelState("production", steps.values()).releases.get(id) == change.after
        if action == "rollback" and before is None:
            assert change.after or LabelState("production", steps.values()).plan_rollback(id) is None
        if action == "rollback" and change.after:
            assert change.after.stable in state.list_reachable_versions()

    all_steps = list((clones[0] | clones[1]).values())
    expected = LabelState("production", all_steps)
    random.shuffle(all_steps)
    assert LabelState("production", all_steps).releases == expected.releases


@pytest.mark.parametrize("pull_option", ["--no-rebase", "--rebase"])
@pytest.mark.parametrize("origin", ["undone", "pruned by both", "staging", "shared skill"])
def test_promotion_survives_merge_with_prune_of_another_clone(root, git, tmp_path, origin, pull_option):
    promote_text(root, "a", "Good")
    write_file(root / "agents/a.md", make_profile_text("New"))
    write_file(root / "agents/b.md", make_profile_text("New"))
    write_file(root / "skills/pdf/SKILL.md", "Fill forms.")
    first_label = "staging" if origin == "staging" else "production"
    is_undone_before_clone = origin in ("undone", "pruned by both")
    with Directory(root) as first:
        first.promote(first_label, ["a"])
        if is_undone_before_clone:
            first.rollback(first_label)
        git.commit()
        GitRunner(tmp_path)("clone", "--quiet", root, "clone")
        if not is_undone_before_clone:
            first.rollback(first_label)
        assert first.prune_releases().removed == 1
        git.commit()

    clone_git = GitRunner(tmp_path / "clone")
    id = "b" if origin == "shared skill" else "a"
    with Directory(clone_git.directory) as second:
        if origin == "pruned by both":
            second.prune_releases()
            clone_git.commit()
        second.promote("production", [id], source="staging" if origin == "staging" else None)
    clone_git.commit()
    clone_git("pull", "--quiet", "--no-edit", pull_option)

    shutil.rmtree(clone_git.directory / ".git")
    with Directory(clone_git.directory) as replica:
        assert replica.prune_releases().removed == 0
        assert replica.prompt(f"{id}@production") == "New"
        assert replica.get_skill("pdf", ref="production").body == "Fill forms."
        assert list_release_findings(clone_git.directory) == []
        replica.rollback("production", [id])
        replica.prune_releases()
    assert len(list(clone_git.directory.glob(".agent-releases/snapshots/*"))) == 1
