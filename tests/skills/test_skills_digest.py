"""`skills_digest`, broken skills, and the events for a skill's change."""

import os
import shutil
import sys
import time

import pytest

from directory import Directory, InvalidFileError
from directory.backends import skill_files
from directory.filesystem import change_monitor
from directory.services.lookup import get_resolved_profile, resolve_skills
from tests.helpers import write_file
from tests.skills.builders import BINARY_DATA, PDF_USERS, make_skill_text

EDITS = {
    "script": lambda pdf: (pdf / "scripts/fill.py").write_text("print('FILL')\n"),
    "mode": lambda pdf: (pdf / "scripts/fill.py").chmod(0o644),
    "reference": lambda pdf: (pdf / "references/forms.md").write_text("# Other\n"),
    "new file": lambda pdf: write_file(pdf / "assets/new/.keep", ""),
    "deleted file": lambda pdf: (pdf / "assets/blank.pdf").unlink(),
    "renamed file": lambda pdf: (pdf / "README.md").rename(pdf / "NOTES.md"),
    "deleted skill": shutil.rmtree,
}


def read_digests(directory, **options):
    return {id: directory.get(id, **options).skills_digest for id in ("generalist", "invoices", "refunds", "writer")}


def warm_caches(directory):
    """Read until the files' signatures are stable and the change monitor is in place."""
    time.sleep(0.03)
    read_digests(directory)
    return read_digests(directory)


@pytest.mark.parametrize("has_inotify", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_next_read_sees_any_change_to_a_skill(directory, pdf, monkeypatch, edit, has_inotify):
    if not has_inotify:
        monkeypatch.setattr(change_monitor, "_watch_paths", lambda paths, mask: None)
    before = warm_caches(directory)
    prompt_digest = directory.get("invoices").digest
    EDITS[edit](pdf)
    after = read_digests(directory)
    assert [id for id in before if before[id] != after[id]] == ["generalist", "invoices", "refunds"]
    assert directory.get("invoices").digest == prompt_digest
    assert after == read_digests(Directory(pdf.parents[1]))


def test_cached_http_response_follows_a_script(server, pdf):
    time.sleep(0.03)
    for _ in range(3):
        before = server.http.get("/v1/agents/invoices")
    EDITS["script"](pdf)
    after = server.http.get("/v1/agents/invoices", headers={"if-none-match": before.headers["etag"]})
    assert after.json()["skills_digest"] != before.json()["skills_digest"]
    rows = {row["id"]: row for row in server.http.get("/v1/agents").json()["agents"]}
    assert rows["invoices"]["skills_digest"] == after.json()["skills_digest"]


def test_digest_ignores_caches_times_and_unlisted_user_skills(directory, home, pdf):
    before = warm_caches(directory)
    write_file(pdf / "scripts/__pycache__/fill.pyc", "compiled")
    write_file(pdf / ".DS_Store", "finder")
    write_file(home / "skills/diary/SKILL.md", make_skill_text("diary"))
    os.utime(pdf / "SKILL.md", (1, 1))
    (pdf / "README.md").chmod(0o600)
    assert read_digests(directory) == before


def test_digest_is_a_stable_format(directory, pdf):
    assert directory.get("invoices").skills_digest == "63a511d13819bde1d71665d007b121332d0910766446b4c3063dd187269df817"


def test_ref_has_the_skills_of_its_commit(directory, git, pdf):
    (pdf / "run").symlink_to("scripts/fill.py")
    (pdf / "docs").symlink_to("references")
    git.commit()
    committed = read_digests(directory)
    EDITS["script"](pdf)
    EDITS["deleted file"](pdf)
    assert read_digests(directory, ref="HEAD") == committed
    assert directory.get_skill_file("pdf", "run", ref="HEAD").content == "print('fill')\n"
    assert directory.get_skill_file("pdf", "assets/blank.pdf", ref="HEAD").data == BINARY_DATA


@pytest.mark.skipif(sys.platform != "linux", reason="other systems check each file")
def test_read_makes_no_more_stat_calls_for_hundreds_of_files(directory, pdf, monkeypatch):
    def count_stat_calls():
        warm_caches(directory)
        paths = []
        real_stat = os.stat
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda path, **options: paths.append(path) or real_stat(path, **options))
            directory.get("invoices")
        return len(paths)

    monkeypatch.setattr("directory.store.change_detection.POLL_INTERVAL_SECONDS", 1000)
    small_count = count_stat_calls()
    for index in range(300):
        write_file(pdf / f"references/{index % 10}/{index}.md", "Text.")
    assert count_stat_calls() == small_count


BREAKAGES = {
    "leak.md is a symlink whose target is outside the skill": lambda pdf: (pdf / "leak.md").symlink_to("../tips.md"),
    "up is a symlink whose target is outside the skill": lambda pdf: (pdf / "up").symlink_to("../../agents"),
    "gone is a symlink whose target is outside the skill": lambda pdf: (pdf / "gone").symlink_to("absent"),
    "scripts/loop is a symlink to one of its parent": lambda pdf: (pdf / "scripts/loop").symlink_to(".."),
    "over the limit of 8 files": lambda pdf: [write_file(pdf / f"{index}.txt", "") for index in range(4)],
    "over the limit of 1 MiB at big.bin": lambda pdf: write_file(pdf / "big.bin", bytes(2**20)),
    "not closed": lambda pdf: write_file(pdf / "SKILL.md", "---\nname: pdf\ntools: [a\n---\n"),
}


@pytest.mark.parametrize("cause", BREAKAGES)
def test_broken_skill_costs_only_the_profiles_that_list_it(directory, git, pdf, monkeypatch, cause):
    monkeypatch.setattr(skill_files, "MAX_SKILL_FILES", 8)
    monkeypatch.setattr(skill_files, "MAX_SKILL_BYTES", 2**20)
    BREAKAGES[cause](pdf)
    git.commit()
    for ref in (None, "HEAD"):
        [error] = directory.get("refunds", ref=ref).skill_errors
        assert cause in error.cause
        assert "skills/pdf/SKILL.md" in error.message
        assert cause in directory.list_skills(ref=ref).skills[0].error.cause
        generalist = directory.get("generalist", ref=ref)
        assert generalist.skill_errors == []
        assert generalist.skills_digest == directory.get("writer", ref=ref).skills_digest
        store = directory.workspace.get_store(ref)
        with pytest.raises(InvalidFileError, match=cause):
            resolve_skills(store, get_resolved_profile(store, "invoices")[1]).require_usable()


def test_escaping_link_is_never_read_and_repair_is_seen(directory, pdf):
    (pdf / "leak.md").symlink_to("../../agents/writer.md")
    with pytest.raises(InvalidFileError, match="outside the skill"):
        directory.get_skill_file("pdf", "leak.md")
    with pytest.raises(InvalidFileError, match="outside the skill"):
        directory.get_skill("pdf/leak")
    warm_caches(directory)
    (pdf / "leak.md").unlink()
    assert directory.get("invoices").skill_errors == []


def test_fifo_breaks_its_skill_without_blocking(directory, pdf):
    os.mkfifo(pdf / "pipe")
    assert directory.get("invoices").skill_errors[0].cause == "pipe is not a regular file"


@pytest.mark.parametrize("edit", ["script", "mode", "reference", "deleted file"])
def test_one_event_names_the_skill_and_the_profiles_that_get_it(directory, pdf, edit):
    cursor = directory.list().cursor
    os.utime(pdf / "assets/blank.pdf", (1, 1))
    assert directory.list().cursor == cursor
    EDITS[edit](pdf)
    directory.list()
    [event] = directory.workspace.store.event_log.read_after(cursor, 10)
    assert event.name == "pdf/index"
    assert event.change == "updated"
    assert event.affected == PDF_USERS


def test_watcher_reports_a_script(directory, pdf):
    events = directory.watch(timeout=20)
    EDITS["mode"](pdf)
    assert next(events).affected == PDF_USERS
