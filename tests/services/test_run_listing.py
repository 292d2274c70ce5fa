"""Paging and filters of the run list, and a run's full task."""

import json
from pathlib import Path

from directory import Directory
from tests.helpers import make_profile_text, write_file


def run_echo(directory, agent, task="Task"):
    return directory.get_run(directory.submit_run(agent, task, harness="echo").id, wait=20)


def list_ids(directory, **filters):
    return [run.id for run in directory.list_runs(**filters).runs]


def test_pages_cover_every_run_once(directory):
    ids = [run_echo(directory, "iii").id for _ in range(4)]
    first_page = directory.list_runs(limit=2)
    second_page = directory.list_runs(limit=2, after=first_page.next)
    assert [run.id for run in first_page.runs + second_page.runs] == ids[::-1]
    assert second_page.next is None


def test_filters_apply_before_the_limit(directory, root, agents, tmp_path):
    write_file(agents / "a.md", make_profile_text())
    local_run = run_echo(directory, "a")
    write_file(tmp_path / "other" / "agents" / "b.md", make_profile_text())
    with Directory(tmp_path / "other") as other:
        other.suspend_harness("echo")
        failed_run = run_echo(other, "iii")
        other.resume_harness("echo")
        run_echo(other, "b")
    assert list_ids(directory, project=str(root), limit=1) == [local_run.id]
    assert list_ids(directory, agent="a", limit=1) == [local_run.id]
    assert list_ids(directory, state="failed", limit=1) == [failed_run.id]
    assert list_ids(directory, state="active") == []


def test_record_without_project_matches_by_profile_path(directory, root, agents):
    write_file(agents / "a.md", make_profile_text())
    run = run_echo(directory, "a")
    path = Path(run.folder, "run.json")
    record = json.loads(path.read_text())
    del record["project"]
    path.write_text(json.dumps(record))
    assert list_ids(directory, project=str(root)) == [run.id]


def test_get_run_task_returns_untruncated_task(directory):
    task = "First line.\n" + "word " * 200
    assert directory.get_run_task(run_echo(directory, "iii", task).id).task == task
