"""Several processes write one eval file, skill, label, lock file or profile at once. No acknowledged change is lost."""

import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import pytest

from directory import Directory, StaleRevisionError
from directory.store import write_lock
from tests.faults.fault_points import call_with_environment
from tests.faults.history_checker import choose_count
from tests.faults.workers import PROCESS_CONTEXT
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, wait_until, write_file

PROCESS_COUNT = choose_count(2, 4)


def save_case(directory, name):
    directory.save_case("base", {"id": name, "task": "Greet.", "expect": [{"contains": "Hello"}]})


def list_case_ids(directory):
    return [case.id for case in directory.list_cases("base").cases]


def append_to_skill(directory, name):
    while True:
        source = directory.get_skill_source("pdf")
        with suppress(StaleRevisionError):
            return directory.update_skill("pdf", f"{source.content}{name}\n", revision=source.revision)


def list_skill_words(directory):
    return directory.get_skill("pdf").body.split()[1:]


def promote_and_roll_back(directory, name):
    directory.create(name, make_profile_text(name))
    directory.promote("production", [name])
    directory.patch(name, body="Bad")
    directory.promote("production", [name])
    directory.rollback("production", [name])
    directory.prune_releases()


def list_released_prompts(directory):
    return [directory.prompt(f"{row.id}@production") for row in directory.list(ref="production").agents]


def add_source(directory, name):
    upstream = GitRunner(directory.workspace.project.root.with_name(name))
    write_file(upstream.directory / f"agents/{name}.md", make_profile_text(name))
    upstream("init", "--quiet")
    upstream.commit()
    directory.add_source(upstream.directory)


def list_source_prompts(directory):
    return [directory.prompt(source.name) for source in directory.list_sources().sources]


def propose_and_apply(directory, name):
    """Propose a new frontmatter key, without waiting for the others' proposals. Applying merges them by key."""
    while True:
        source = directory.source("base")
        content = source.content.replace("---\nBase", f"{name}: added\n---\nBase")
        with suppress(StaleRevisionError):
            change = {"kind": "agents", "id": "base", "content": content, "revision": source.revision}
            return directory.apply_proposal(directory.create_proposal(name, [change]).id)


def list_added_keys(directory):
    assert directory.list_proposals().proposals == []
    return [line.partition(":")[0] for line in directory.source("base").content.split("\n") if line.endswith("added")]


def write_all(root, write, names, barrier_path):
    """Call `write` for each of `names`, once every process has created its file in `barrier_path`."""
    write_lock.LOCK_TIMEOUT_SECONDS = 600  # The lock is not fair, so one writer may wait for all the others.
    with Directory(root) as directory:
        write_file(barrier_path / names[0], "")
        wait_until(lambda: len(os.listdir(barrier_path)) == PROCESS_COUNT, timeout=120)
        for name in names:
            write(directory, name)


@pytest.mark.parametrize(
    ("write", "list_names", "long_count"),
    [
        (save_case, list_case_ids, 25),
        (append_to_skill, list_skill_words, 100),
        (promote_and_roll_back, list_released_prompts, 15),
        (add_source, list_source_prompts, 5),
        (propose_and_apply, list_added_keys, 15),
    ],
    ids=["eval file", "skill", "label", "sources", "proposals"],
)
def test_concurrent_writers_lose_no_change(root, git, tmp_path, write, list_names, long_count):
    write_file(root / "agents/base.md", make_profile_text("Base"))
    write_file(root / "skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms.\n---\nSteps\n")
    git.commit()
    expected_names = []
    with ProcessPoolExecutor(PROCESS_COUNT, PROCESS_CONTEXT) as pool:
        futures = []
        for process_index in range(PROCESS_COUNT):
            names = [f"writer{process_index}-{index}" for index in range(choose_count(2, long_count))]
            expected_names += names
            arguments = (dict(os.environ), write_all, root, write, names, tmp_path / "barrier")
            futures.append(pool.submit(call_with_environment, *arguments))
        for future in futures:
            future.result()
    with Directory(root) as directory:
        assert sorted(list_names(directory)) == sorted(expected_names)
    print(f"{len(expected_names)} changes by {PROCESS_COUNT} processes")
