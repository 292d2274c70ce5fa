"""Try it, the list of runs, a run's page and the harnesses."""

import json
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from directory import Directory
from tests.helpers import make_profile_text, start_server, write_file


@pytest.fixture
def server(root, home, agents):
    """A server that allows runs. Its harness `slow` runs until it is stopped."""
    slow = {"argv": [sys.executable, "-c", "import time; time.sleep(120)", "{prompt_file}"], "concurrency": 4}
    write_file(home / "harnesses.yaml", json.dumps({"harnesses": {"slow": slow}}))
    write_file(agents / "a.md", make_profile_text(name="A", harness="echo"))
    with start_server(Directory(root), allow_runs=True) as server:
        yield server


def submit_run(server, task, harness="echo", agent="a"):
    response = server.http.post("/v1/runs", json={"agent": agent, "task": task, "harness": harness})
    return response.raise_for_status().json()["id"]


def list_runs(server):
    return server.http.get("/v1/runs").json()["runs"]


def test_try_it_names_the_harness_that_will_run(open_editor, server):
    server.http.post("/v1/harnesses/slow/suspend").raise_for_status()
    tab = open_editor("agents/a/try")
    select = tab.main.get_by_role("combobox")
    expect(select).to_contain_text("slow (suspended)")
    server.http.post("/v1/harnesses/slow/resume").raise_for_status()
    expect(select).not_to_contain_text("slow (suspended)")
    expect(select).to_contain_text("echo (default)")
    server.http.patch("/v1/agents/a", json={"set": {"harness": "slow"}}).raise_for_status()
    expect(select).to_contain_text("slow (default)")
    tab.get_field("Task").fill("Wait")
    with tab.page.expect_request("**/v1/runs") as request:
        tab.get_button("Run").click()
    assert request.value.post_data_json["harness"] == "slow"
    expect(tab.get_button("Stop")).to_be_visible()
    tab.page.close()


def test_double_click_runs_once_and_suspends_once(open_editor, server):
    tab = open_editor("agents/a/try")
    expect(tab.main.get_by_role("combobox")).to_contain_text("echo (default)")
    tab.get_field("Task").fill("Say hello")
    tab.get_button("Run").dblclick(delay=100)
    tab.expect_text("completed")
    assert len(list_runs(server)) == 1

    tab.get_link("Harnesses").click()
    tab.get_field("Suspend echo").dblclick(delay=100)
    tab.expect_text("Suspended echo")
    expect(tab.get_field("Suspend echo")).to_be_checked()
    tab.page.close()


def test_try_it_keeps_its_task_and_run_after_leaving(open_editor, server):
    tab = open_editor("agents/a/try")
    tab.get_field("Task").fill("Take your time")
    tab.main.get_by_role("combobox").select_option("slow")
    tab.get_button("Run").click()
    tab.get_link("Open the record of this run").click()
    expect(tab.page).to_have_url(re.compile(list_runs(server)[0]["id"]))
    tab.page.go_back()
    expect(tab.get_field("Task")).to_have_value("Take your time")
    expect(tab.get_button("Run")).to_be_disabled()
    tab.get_button("Stop").click()
    tab.expect_text("canceled")
    expect(tab.get_button("Run")).to_be_enabled()
    tab.page.close()


def test_run_list_pages_filters_and_keeps_a_long_run_in_view(open_editor, server):
    submit_run(server, "Long task", harness="slow")
    submit_run(server, "Built-in task", agent="iii")
    for number in range(52):
        submit_run(server, f"Short {number}")
    tab = open_editor("runs")
    rows = tab.main.get_by_role("listitem")
    expect(rows).to_have_count(51)
    expect(rows.first).to_contain_text("Long task")
    tab.get_link("Older").click()
    expect(rows).to_contain_text(["Short 1", "Short 0", "Built-in task", "Long task"])
    tab.get_field("State").select_option("In progress")
    expect(rows).to_have_text([re.compile("Long task")])
    tab.get_field("State").select_option("Any state")
    tab.get_field("Project").select_option("This project")
    tab.get_field("Profile").fill("iii")
    tab.page.reload()
    expect(rows).to_have_text([re.compile("Built-in task")])
    tab.page.close()


def test_run_page_shows_the_task_time_cost_project_and_steps(open_editor, server, tmp_path):
    task = "A long task. " * 40 + "The end."
    write_file(tmp_path / "other" / "agents" / "a.md", make_profile_text())
    with Directory(tmp_path / "other") as other:
        run = other.get_run(other.submit_run("a", task, harness="echo").id, wait=20)
    path = Path(run.folder, "run.json")
    record = json.loads(path.read_text())
    record |= {"started_at": "2027-01-02T12:00:00Z", "ended_at": "2027-01-02T12:01:05Z"}
    record["usage"]["cost_usd"] = 0.000042
    path.write_text(json.dumps(record))
    steps = [json.dumps({"kind": "tool", "text": f"Read {number}"}) + "\n" for number in range(450)]
    Path(run.folder, "events.jsonl").write_text("".join(steps))

    tab = open_editor(f"runs/{run.id}")
    expect(tab.get_field("Full task")).to_have_text(task)
    properties = tab.main.locator("dl")
    for expected in ("2027", "1 min 5 s", "$0.000042", str(tmp_path / "other")):
        expect(properties).to_contain_text(expected)
    expect(properties.get_by_role("link")).to_have_count(0)
    tab.get_button("Show earlier steps (250)").click()
    expect(tab.get_field("Steps").get_by_role("listitem")).to_have_count(450)
    tab.navigate(f"runs/{submit_run(server, 'Local task')}")
    expect(properties.get_by_role("link")).to_have_text("A")
    tab.page.close()


def test_run_page_reports_missing_harness(open_editor, server):
    tab = open_editor("agents/iii/try")
    tab.get_field("Task").fill("Say hello")
    tab.get_button("Run").click()
    tab.expect_text("Not started. Choose a harness first.")
    assert list_runs(server) == []
    tab.page.close()


def test_available_harness_shows_its_premises(open_editor, home):
    plugin = """
from directory.harness.plugin import BlockingExecutor, CapabilityResult

class Desktop(BlockingExecutor):
    plugin_id = "desktop"

    def check_capability(self):
        return CapabilityResult(True, premises=["an unlocked screen"])

    def execute(self, task):
        return "Done."
"""
    write_file(home / "executors" / "desktop.py", plugin)
    tab = open_editor("harnesses")
    tab.expect_text("Needs: an unlocked screen")
    tab.page.close()


def test_run_pages_explain_that_runs_are_off(tabs, root):
    with start_server(Directory(root)) as server:
        tab = tabs.open(server, "runs")
        tab.expect_text("Runs are off on this server")
        tab.navigate("agents/iii/try")
        expect(tab.main.locator(".pane")).to_contain_text("directory serve --allow-runs")
        tab.page.close()


def test_read_only_banner_warns_that_runs_can_write(tabs, root):
    with start_server(Directory(root, read_only=True), allow_runs=True) as server:
        tab = tabs.open(server, "agents/iii")
        tab.expect_text("a run that you start can write files")
        expect(tab.page.get_by_text("View only")).to_be_hidden()
        tab.page.close()


@pytest.mark.parametrize("is_offline_afterwards", [False, True])
def test_run_with_lost_response_is_not_started_twice(open_editor, tabs, server, is_offline_afterwards):
    tabs.expect_failed_requests()
    earlier_run_id = submit_run(server, "Say hello")
    tab = open_editor("agents/a/try")
    expect(tab.main.get_by_role("combobox")).to_contain_text("echo (default)")
    tab.get_field("Task").fill("Say hello")

    def drop_response(route):
        route.fetch()
        if is_offline_afterwards:
            tab.page.route(re.compile(r"/v1/runs\?"), lambda list_route: list_route.abort())
        route.abort("connectionreset")

    tab.page.route("**/v1/runs", drop_response, times=1)
    tab.get_button("Run").click()
    if is_offline_afterwards:
        tab.expect_text("Not confirmed")
        tab.page.unroute_all(behavior="ignoreErrors")
        tab.page.reload()
        expect(tab.main.get_by_role("combobox")).to_contain_text("echo (default)")
        tab.get_button("Run").click()
        tab.expect_text("no new run was started")
    tab.expect_text("completed")
    new_run_ids = [run["id"] for run in list_runs(server) if run["id"] != earlier_run_id]
    assert len(new_run_ids) == 1
    expect(tab.get_link("Open the record of this run")).to_have_attribute("href", f"#/runs/{new_run_ids[0]}")
    tab.page.close()
