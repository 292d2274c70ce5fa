"""A SIGKILL or a full disk at each point of an operation leaves a valid state, and repeating it finishes it."""

import os
from functools import partial

import pytest

from directory import Directory
from tests.faults.fault_points import (
    FILLER_NAME,
    fill_disk,
    iter_fault_runs,
    kill_process,
    mount_small_disk,
    run_in_worker,
)
from tests.faults.scenarios import SCENARIOS


def check_scenario(disk, name, fault):
    """Check the scenario `name` under `fault`. Return the number of faults, and of operations that they stopped."""
    scenario = SCENARIOS[name]
    root = disk / "project"
    disk.mkdir()
    if fault == "full disk":
        mount_small_disk(disk)
    os.environ["XDG_STATE_HOME"] = str(disk / "state")
    os.environ["DIRECTORY_CACHE"] = str(disk / "cache")

    def run_operation(acknowledge):
        with Directory(root) as directory:
            scenario.run(directory)
            acknowledge()

    def observe_state():
        with Directory(root) as directory:
            return scenario.observe(directory)

    scenario.prepare(root)
    before = observe_state()
    inject_fault = partial(fill_disk, disk) if fault == "full disk" else kill_process
    runs = iter_fault_runs([disk], run_operation, inject_fault)
    next(runs)
    after = observe_state()
    assert after != before

    results = []
    for result in runs:
        results.append(result)
        (disk / FILLER_NAME).unlink(missing_ok=True)
        state = observe_state()
        if result.is_acknowledged:
            assert state == after, result
        elif scenario.is_atomic and result.error:
            assert state == before, result
        elif scenario.is_atomic:
            assert state in (before, after), result
        for key in before.keys() | state.keys() | after.keys():
            assert state.get(key) in (before.get(key), after.get(key)), (result, key, state.get(key))
        if state != after:
            run_operation(lambda: None)
            assert observe_state() == after, result
    return len(results), sum(not result.is_acknowledged for result in results)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_interrupted_operation_leaves_valid_state_and_can_be_repeated(tmp_path, name, fault):
    fault_count, stopped_count = run_in_worker(check_scenario, tmp_path / "disk", name, fault)
    print(f"{fault_count} faults stopped {stopped_count} operations")
