"""Faults at each point of a write and of the synchronization that pushes it to the forge."""

import logging
import os
from functools import partial

import pytest

from directory import Directory
from tests.faults.fault_points import (
    FILLER_NAME,
    fill_disk,
    is_change,
    is_commit_or_network_command,
    iter_fault_runs,
    kill_process,
    mount_small_disk,
    run_in_worker,
)
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file
from tests.proposals.support import BASE_BODY, Forge, write_edit

FORGE_FAULTS = {
    "stopped forge": lambda forge: forge.set_running(False),
    "protected branch": lambda forge: forge.protect_main(),
    "conflicting commit": lambda forge: forge.push_edit("line.\n\nSecond", "colleague.\n\nSecond"),
}


def create_forge(root, forge_path):
    """Serve a label whose last release is bad. The forge has a commit that the checkout has yet to follow."""
    git = GitRunner(root)
    with Directory(root) as directory:
        for body in ("Good.", BASE_BODY):
            write_file(root / "agents/base.md", make_profile_text(body))
            directory.promote("production", ["base"])
        git("init", "--quiet")
        git.commit()
        forge = Forge(directory, git, forge_path)
    forge.push_edit("Third", "Other")
    return forge


def list_forge_texts(forge):
    """Return the text of the profile `base` on each branch of the forge."""
    branches = forge.bare("for-each-ref", "--format=%(refname)", "refs/heads").split()
    return [forge.bare("show", f"{branch}:agents/base.md") for branch in branches]


def check_write(tmp_path, operation, fault):
    """Check `operation` under `fault`. Return the number of faults, and of writes that were acknowledged."""
    logging.disable(logging.WARNING)
    disk = tmp_path / "disk"
    remote = tmp_path / "remote"
    root = disk / "project"
    disk.mkdir()
    remote.mkdir()
    if fault == "full disk":
        mount_small_disk(disk)
    os.environ["XDG_STATE_HOME"] = str(disk / "state")
    forge = create_forge(root, remote / "forge.git")

    def write_and_push(acknowledge):
        with Directory(root) as forge.directory:
            forge.restart_follower()
            if operation == "rollback":
                forge.directory.rollback("production")
            else:
                write_edit(forge.directory, "First", "Written")
            acknowledge()
            forge.directory.workspace.forge.synchronize_once()

    faults = {name: partial(inject_fault, forge) for name, inject_fault in FORGE_FAULTS.items()}
    faults |= {"kill": kill_process, "full disk": partial(fill_disk, disk)}
    is_point = is_commit_or_network_command if fault in FORGE_FAULTS else is_change
    results = []
    for result in iter_fault_runs([disk, remote], write_and_push, faults[fault], is_point):
        results.append(result)
        (disk / FILLER_NAME).unlink(missing_ok=True)
        if not forge.path.exists():
            forge.set_running(True)
        assert result.is_acknowledged or fault not in FORGE_FAULTS, result
        with Directory(root) as forge.directory:
            forge.restart_follower()
            if operation == "rollback" and result.is_acknowledged:
                assert forge.directory.prompt("base@production") == "Good.", result
            check_recovery(forge, operation, result)
    return len(results) - 1, sum(result.is_acknowledged for result in results[1:])


def check_recovery(forge, operation, result):
    """Check that one round after a restart leaves a clean checkout, and all acknowledged changes on the forge."""
    status = forge.synchronize_once()
    assert status.error is None, (result, status.error)
    assert status.unpushed_proposals == [], result
    assert len(status.diverted_proposals) <= 1, result
    assert forge.git("diff", "HEAD", forge.bare("rev-parse", "main"), "--", "agents") == "", result
    assert forge.directory.prompt("base").endswith("Other line."), result
    if not status.diverted_proposals:
        assert forge.bare("rev-parse", "main") == forge.git("rev-parse", "HEAD"), result
    if not result.is_acknowledged:
        return
    if operation == "rollback":
        assert forge.directory.prompt("base@production") == "Good.", result
        assert "Roll back" in forge.bare("log", "--branches", "--format=%s"), result
    else:
        assert any("Written" in text for text in list_forge_texts(forge)), result


@pytest.mark.parametrize("fault", [*FORGE_FAULTS, "kill", "full disk"])
@pytest.mark.parametrize("operation", ["edit", "rollback"])
def test_fault_during_a_write_loses_nothing(tmp_path, operation, fault):
    fault_count, acknowledged_count = run_in_worker(check_write, tmp_path, operation, fault)
    print(f"{fault_count} faults, {acknowledged_count} writes acknowledged")
