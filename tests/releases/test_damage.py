"""Missing, partial and altered files of a release."""

import json
import os
import shutil
import threading
import time

import pytest

from directory import Directory, DirectoryError, ForbiddenError, InvalidFileError, NotFoundError, UnavailableError
from directory.releases import label_reader
from tests.helpers import read_directory_tree, wait_until


@pytest.fixture
def history(root, git, save):
    """Release "One" and then "Two", beside a git tag of the label's name and other working files."""
    with Directory(root) as directory:
        for body in ("One", "Two"):
            save("a", body)
            response = directory.promote("production", ["a"])
            git.commit()
    save("a", "Working")
    git("tag", "production")
    first_step, last_step = sorted(root.glob(".agent-releases/steps/production/*"))
    snapshot = root / f".agent-releases/snapshots/{response.changes[0].after.stable.snapshot}.json"
    return {"first step": first_step, "last step": last_step, "snapshot": snapshot}


@pytest.mark.parametrize("name", ["first step", "last step", "snapshot"])
def test_altered_file_is_error_that_names_it(profiles, root, history, name):
    assert profiles.prompt("a@production") == "Two"
    path = history[name]
    path.write_bytes(path.read_bytes().replace(b'"a"', b'"b"'))
    with pytest.raises(InvalidFileError, match=path.name):
        profiles.prompt("a@production")
    with Directory(root) as directory:
        [finding] = [finding for finding in directory.check().findings if finding.rule_id == "damaged-release"]
    assert finding.path.endswith(path.name)


@pytest.mark.parametrize("name", ["first step", "last step", "snapshot", "label", "everything"])
def test_missing_file_is_unavailable_until_it_returns(directory, releases, history, short_waits, tmp_path, name):
    path = (history | {"label": releases / "steps/production", "everything": releases})[name]
    assert directory.prompt("a@production") == "Two"
    path.rename(tmp_path / "moved")
    with pytest.raises(UnavailableError, match="is missing"):
        directory.prompt("a@production")
    (tmp_path / "moved").rename(path)
    assert directory.prompt("a@production") == "Two"


@pytest.mark.parametrize("name", ["first step", "snapshot"])
@pytest.mark.parametrize("prefix_length", [None, 0, 40])
def test_read_waits_for_file_that_is_arriving(directory, history, name, prefix_length):
    path = history[name]
    data = path.read_bytes()
    path.unlink()
    if prefix_length is not None:
        path.write_bytes(data[:prefix_length])
    writer = threading.Timer(0.05, path.write_bytes, [data])
    writer.start()
    assert directory.prompt("a@production") == "Two"
    writer.join()


def test_new_process_notices_deleted_step_that_git_tracks(directory, git, history, short_waits):
    history["last step"].unlink()
    with pytest.raises(UnavailableError, match=history["last step"].name):
        directory.prompt("a@production")
    git("checkout", "HEAD", "--", ".agent-releases")
    assert directory.prompt("a@production") == "Two"


def test_check_reports_deleted_label_that_git_tracks(directory, releases, history):
    shutil.rmtree(releases / "steps")
    shutil.rmtree(releases / "written")
    assert [finding.rule_id for finding in directory.check().findings] == ["damaged-release"] * 2
    with pytest.raises(UnavailableError):
        directory.prune_releases()


@pytest.mark.parametrize("removal", ["label", "everything", "sparse checkout"])
def test_new_process_never_reads_tag_of_missing_label(root, releases, git, history, short_waits, removal):
    if removal == "sparse checkout":
        git("sparse-checkout", "set", "agents")
    else:
        shutil.rmtree(releases / "steps/production" if removal == "label" else releases)
    with Directory(root) as directory:
        for call in (lambda: directory.prompt("a@production", key="user"), lambda: directory.diff("production")):
            with pytest.raises(UnavailableError, match=history["first step"].name):
                call()
        assert directory.prompt("a@tags/production") == "Two"


@pytest.mark.parametrize("query", [None, "a"])
def test_listing_shows_damaged_snapshot_as_invalid_row(profiles, history, save, query):
    save("ab", "Intact")
    profiles.promote("production", ["ab"])
    assert len(profiles.list(ref="production").agents) == 2
    history["snapshot"].write_text("damaged")
    rows = {row.id: row for row in profiles.list(ref="production", q=query).agents}
    assert history["snapshot"].name in rows["a"].error.message
    assert rows["a"].digest is None
    assert rows["ab"].digest == profiles.get("ab").digest
    with pytest.raises(InvalidFileError):
        profiles.prompt("a@production")


@pytest.mark.parametrize("make_partial", [lambda data: data[:1], lambda data: data[:-1], lambda data: bytes(len(data))])
def test_partly_written_step_is_unavailable(directory, history, short_waits, make_partial):
    history["last step"].write_bytes(make_partial(history["last step"].read_bytes()))
    with pytest.raises(UnavailableError, match="is incomplete"):
        directory.prompt("a@production")


def test_old_truncated_step_is_damaged(directory, history, monkeypatch):
    history["last step"].write_bytes(b"{\n")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 60)
    with pytest.raises(InvalidFileError, match=history["last step"].name):
        directory.prompt("a@production")


def test_git_revert_of_step_takes_effect_with_event(directory, git, history, short_waits):
    git("checkout", "--quiet", "agents")
    events = directory.watch(timeout=20)
    git("revert", "--no-edit", "HEAD")
    event = next(event for event in events if event.event == "directory::releases::on-change")
    assert (event.op, event.name, event.affected) == ("external", "production", ["a"])
    assert directory.prompt("a@production") == "One"


def test_untracked_step_counts_as_deleted_after_delay(directory, releases, save, short_waits, monkeypatch):
    save("a", "One")
    save("b", "One")
    directory.promote("production", ["a"])
    step_path = releases / f"steps/production/{directory.promote('production', ['b']).step}.json"
    step_path.unlink()
    (releases / "written/production" / step_path.stem).unlink()
    with pytest.raises(UnavailableError):
        directory.prompt("b@production")
    monkeypatch.setattr(label_reader, "DELETION_DELAY_SECONDS", 0)

    def is_not_found():
        with pytest.raises(DirectoryError) as raised:
            directory.prompt("b@production")
        return isinstance(raised.value, NotFoundError)

    wait_until(is_not_found)


def test_swapped_checkout_link_takes_effect_at_once(root, history, tmp_path, short_waits):
    older = shutil.copytree(root, tmp_path / "older")
    (older / history["last step"].relative_to(root)).unlink()
    (older / ".agent-releases/written/production" / history["last step"].stem).unlink()
    (tmp_path / "current").symlink_to(root)
    with Directory(tmp_path / "current") as directory:
        assert directory.prompt("a@production") == "Two"
        (tmp_path / "next").symlink_to(older)
        os.replace(tmp_path / "next", tmp_path / "current")
        assert directory.prompt("a@production") == "One"


def test_rollback_and_promotion_recover_from_damaged_snapshot(directory, history, save):
    history["snapshot"].write_text("damaged")
    directory.rollback("production")
    assert directory.prompt("a@production") == "One"
    save("a", "Two")
    directory.promote("production", ["a"])
    assert directory.prompt("a@production") == "Two"


def test_prune_deletes_nothing_while_step_is_damaged(directory, releases, history):
    history["last step"].write_text("damaged")
    before = read_directory_tree(releases)
    with pytest.raises(InvalidFileError):
        directory.prune_releases()
    assert read_directory_tree(releases) == before


def test_link_out_of_repository_is_not_followed(directory, releases, history, tmp_path, save):
    outside = tmp_path / "outside"
    (releases / "snapshots").rename(outside)
    (releases / "snapshots").symlink_to(outside)
    before = read_directory_tree(outside)
    for call in (
        lambda: directory.prompt("a@production"),
        lambda: directory.promote("staging", ["a"]),
        directory.prune_releases,
    ):
        with pytest.raises(ForbiddenError):
            call()
    assert read_directory_tree(outside) == before


@pytest.mark.parametrize("file_name", [".DS_Store", "Thumbs.db", "._000001-0123456789abcdef.json"])
def test_directory_with_only_unrelated_file_is_not_a_label(directory, releases, git, save, file_name):
    save("a", "Tagged")
    git.commit()
    git("tag", "production")
    (releases / "steps/production").mkdir(parents=True)
    (releases / "steps/production" / file_name).touch()
    assert directory.prompt("a@production") == "Tagged"
    assert directory.list_releases().labels == []
    assert directory.promote("production", all=True, source="tags/production").step


@pytest.mark.usefixtures("short_waits")
def test_unrelated_file_does_not_hide_deleted_steps(root, releases, history):
    history["first step"].unlink()
    history["last step"].unlink()
    (releases / "steps/production/.DS_Store").touch()
    with Directory(root) as directory, pytest.raises(UnavailableError):
        directory.prompt("a@production")


@pytest.mark.parametrize("removal", ["last step", "label"])
def test_copy_without_git_notices_deleted_steps(root, releases, history, short_waits, removal):
    shutil.rmtree(root / ".git")
    history["last step"].unlink()
    if removal == "label":
        shutil.rmtree(releases / "steps")
    with Directory(root) as directory:
        for call in (lambda: directory.prompt("a@production"), directory.prune_releases):
            with pytest.raises(UnavailableError, match=r"steps/production/\S+ is missing"):
                call()
        assert [finding.rule_id for finding in directory.check().findings] == ["damaged-release"]


def test_steps_without_markers_are_served(directory, releases, history):
    shutil.rmtree(releases / "written")
    assert directory.prompt("a@production") == "Two"


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_list_command_fails_for_damaged_label(cli, history, options):
    assert cli("releases", "list", *options).exit_code == 0
    path = history["last step"]
    path.write_bytes(path.read_bytes().replace(b'"a"', b'"b"'))
    result = cli("releases", "list", *options)
    assert result.exit_code == 2
    assert path.name in result.stderr
    if options:
        [label] = json.loads(result.stdout)["labels"]
        assert path.name in label["error"]
