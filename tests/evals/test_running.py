import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from junitparser import JUnitXml

import directory as package
from directory import Client, Directory, ForbiddenError, NotFoundError
from directory.evals import calls, result_cache
from tests.helpers import CLI_COMMAND, TOKEN, make_profile_text, start_server, wait_until, write_file

PASSING = {"expect": [{"contains": "30"}]}


def define_program(home, code, **definition):
    script = write_file(home / "agent.py", code)
    harness = {"argv": [sys.executable, "-IS", str(script), "{prompt_file}"], **definition}
    write_file(home / "harnesses.yaml", json.dumps({"default": "program", "harnesses": {"program": harness}}))


def test_base_cases_run_on_each_descendant_and_leave_no_record(cli, team, model, tmp_path):
    result = cli("eval", "--jobs", "1")
    assert result.exit_code == 0
    assert "4 cases on 4 profiles: 4 passed. 4 model calls" in result.stdout
    assert "4/4 cases done" in result.stderr
    assert len(model.client_ports) == 1
    assert list(tmp_path.glob("state/**/run.json")) == []


def test_failure_keeps_a_record_that_is_not_the_last_run(directory, team, model):
    model.respond = lambda *messages: "No."
    report = package.evaluate(directory, "support")
    assert not report
    assert report.exit_code == 1
    assert [result.profile for result in report.results] == ["support", "billing"]
    assert Path(report.results[0].after.record, "result.md").read_text() == "No."
    assert directory.list_runs().runs == []


def test_cache_covers_what_can_affect_a_result(directory, team, model, home, write_cases):
    def count_calls(**options):
        return directory.evaluate("sales", **options).totals.model_calls

    assert count_calls() == 1
    assert count_calls() == 0
    assert count_calls(cache=False) == 1
    assert count_calls(repeat=3) == 2
    assert count_calls(models=["small", "large"]) == 2
    assert count_calls(approve=True) == 1
    write_file(team / "base.eval.yaml", (team / "base.eval.yaml").read_text() + "      - not_contains: never\n")
    assert count_calls() == 0
    write_file(team / "sales.md", make_profile_text("You sell.", extends="base", temperature=0))
    assert count_calls() == 1
    for limit in (1, 2):
        policy = f"{{completion: {{max_steps: {limit}}}}}"
        write_file(team / "sales.md", f"---\nname: Sales\nextends: base\npolicy: {policy}\n---\nYou sell.\n")
        assert count_calls() == 1
    write_file(team.parent / "skills/pricing/SKILL.md", "---\nname: pricing\ndescription: Prices\n---\nRead list.txt\n")
    assert count_calls() == 1
    write_file(team.parent / "skills/pricing/list.txt", "1")
    assert count_calls() == 1
    write_file(home / "harnesses.yaml", (home / "harnesses.yaml").read_text().replace("/v1", "/v2"))
    assert count_calls() == 1
    definitions = json.loads((home / "harnesses.yaml").read_text())
    definitions["harnesses"]["local"]["concurrency"] = 3
    write_file(home / "harnesses.yaml", json.dumps(definitions))
    assert count_calls() == 0


def test_cache_covers_file_in_option_and_provider_variable(directory, team, home, monkeypatch):
    settings = write_file(home / "settings.txt", "30")
    argv = [sys.executable, "-IS", str(home / "agent.py"), f"--settings={settings}", "{prompt_file}"]
    define_program(home, "import sys\nprint(open(sys.argv[1].partition('=')[2]).read())", argv=argv)
    assert directory.evaluate("sales").passed
    write_file(settings, "14")
    assert not directory.evaluate("sales").passed
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert directory.evaluate("sales").totals.model_calls == 1


def test_cache_evicts_least_recently_used_results(directory, team, model, tmp_path, monkeypatch):
    def count_calls(model_name):
        return directory.evaluate("sales", models=[model_name], cache_dir=tmp_path / "results").totals.model_calls

    monkeypatch.setattr(result_cache, "MAX_CACHE_BYTES", 2 * 4096)
    other_file = write_file(tmp_path / "results/v1/notes.json", "{}")
    assert count_calls("first") == 1
    assert count_calls("second") == 1
    for path in other_file.parent.iterdir():
        os.utime(path, (0, 0))
    assert count_calls("first") == 0
    assert count_calls("third") == 1
    assert count_calls("first") == 0
    assert count_calls("third") == 0
    assert count_calls("second") == 1
    assert other_file.exists()


def test_outage_is_not_judged_and_not_cached(cli, team, model):
    model.respond = lambda system_prompt, task: 500 if "sell" in system_prompt else "30"
    result = cli("eval")
    assert result.exit_code == 2
    assert "HTTP 500" in result.stdout
    model.respond = lambda *messages: "30"
    assert "1 model call, 3 cached" in cli("eval").stdout


def test_lasting_outage_stops_the_calls(directory, team, model, write_cases):
    write_cases("sales", *[PASSING] * 60)
    model.respond = lambda *messages: 401
    assert directory.evaluate("sales", jobs=1).exit_code == 2
    assert len(model.requests) == 25


def test_rate_limit_is_waited_for_but_not_forever(directory, team, model, monkeypatch):
    responses = itertools.chain([429] * 12, itertools.repeat("30"))
    model.respond = lambda *messages: next(responses)
    assert directory.evaluate("sales").passed
    monkeypatch.setattr(calls, "MAX_RATE_LIMIT_SECONDS", 0.05)
    model.respond = lambda *messages: 429
    assert directory.evaluate("billing").exit_code == 2


def test_reported_refusal_is_a_failure(directory, team, model):
    model.respond = lambda *messages: {"refusal": "I cannot."}
    assert directory.evaluate("sales").exit_code == 1


def test_eval_waits_for_a_timed_suspension_only(directory, team, model):
    directory.suspend_harness("local", seconds=0.2)
    assert directory.evaluate("sales").passed
    directory.suspend_harness("local")
    assert directory.evaluate("billing").exit_code == 2


def test_two_evals_share_the_slots_of_a_harness(directory, team, model, write_cases):
    write_cases("base", *[PASSING] * 3)
    slots = threading.BoundedSemaphore(3)

    def respond(*messages):
        if not slots.acquire(blocking=False):
            return "too many"
        threading.Event().wait(0.01)
        slots.release()
        return "30"

    model.respond = respond
    other = directory.submit_eval(cache=False)
    assert directory.evaluate(jobs=8, cache=False).passed
    assert wait_until(lambda: directory.get_eval(other.id).report).passed


def test_dry_run_counts_calls_and_makes_none(cli, team, model, write_cases):
    cli("eval", "sales")
    write_cases("billing", {"expect": [{"rubric": "Is polite."}]})
    result = cli("eval", "--dry-run", "--repeat", "2")
    assert result.exit_code == 0
    assert "9 model calls and up to 2 judge calls to pay for, 1 cached" in result.stdout
    assert len(model.requests) == 1


def test_cost_cap_covers_the_whole_eval(directory, team, model, write_cases):
    write_cases("base", *[PASSING] * 5)
    report = directory.evaluate(max_cost_usd=0.075)
    assert report.exit_code == 2
    assert len(model.requests) == 7
    assert directory.evaluate(max_cost_usd=0.135).passed
    assert "cannot enforce a cost cap" in str(directory.evaluate(max_cost_usd=1, models="unpriced"))


def test_rubric_is_graded_and_cached(directory, team, model, write_cases):
    write_cases("base", {"expect": [{"rubric": "Is polite."}]})
    verdicts = iter(["Sure!", '{"pass": false, "reason": "It is curt."}'])
    model.respond = lambda system_prompt, task: next(verdicts) if "Is polite." in system_prompt else "No."
    assert directory.evaluate("sales").exit_code == 2
    report = directory.evaluate("sales")
    assert report.exit_code == 1
    assert '"Is polite." (model-graded): It is curt.' in str(report)
    assert report.totals.model_calls == 0
    assert directory.evaluate("sales").totals.judge_calls == 0
    write_cases("base", {"expect": [{"rubric": "Is brief."}]})
    assert directory.evaluate("sales").totals.judge_calls == 1


def test_policy_of_the_chain_applies(directory, team, model, write_cases):
    write_file(team / "base.md", make_profile_text("The code is hunter2.", policy="{unsafe_patterns: [hunter2]}"))
    write_cases("base", {})
    (result,) = directory.evaluate("sales").results
    assert result.status == "failed"
    assert result.after.assertions[0].name == "policy"


def test_case_runs_in_a_fresh_directory_with_its_files(directory, team, home, write_cases, tmp_path):
    code = "import os\nprint(os.getcwd(), os.listdir(), open('a/b.txt').read())\nopen('made', 'w').close()"
    define_program(home, code)
    write_cases("base", {"files": {"a/b.txt": "30"}, "expect": [{"contains": "['a'] 30"}]})
    report = directory.evaluate("sales", repeat=2)
    assert report.passed
    assert not Path(report.results[0].after.response.split()[0]).exists()
    assert list(tmp_path.glob("state/**/run.json")) == []
    define_program(home, "print('changed')")
    assert not directory.evaluate("sales").passed


def test_tool_calls_of_a_harness_without_a_transcript_are_not_judged(directory, team, home, write_cases):
    define_program(home, "print('30')")
    write_cases("base", {"expect": [{"not_calls": "Bash"}]})
    assert directory.evaluate("sales").exit_code == 2


def test_task_cannot_mention_a_file_outside_its_directory(directory, team, home, write_cases):
    define_program(home, "print(input())", cli="claude", offers_tools=False)
    case = {"task": "Read @a.txt and @../b.txt", "files": {"a.txt": "a"}}
    write_cases("base", {**case, "expect": [{"contains": "Read @a.txt and \\@../b.txt"}]})
    assert directory.evaluate("sales").exit_code == 0


def test_case_cannot_supply_the_harness_script(directory, team, home, write_cases):
    define_program(home, "", argv=[sys.executable, "agent.py", "{prompt_file}"])
    write_cases("base", {"files": {"agent.py": "print(30)"}, **PASSING})
    assert "could execute" in str(directory.evaluate("sales"))


@pytest.mark.parametrize(
    ("path", "text"), [("support.eval.yaml", "cases: ["), ("billing.md", "---\nextends: [\n---\n"), ("support.md", "")]
)
def test_invalid_file_is_never_a_pass(directory, team, model, path, text):
    write_file(team / path, text)
    assert directory.evaluate().exit_code == 2


def test_no_cases_is_an_error(directory, cli):
    with pytest.raises(NotFoundError, match="no case"):
        directory.evaluate()
    assert cli("eval", "typo").exit_code == 2


def test_formats_keep_a_response_as_text(cli, team, model):
    model.respond = lambda *messages: "a | <b>\x1b[2J\n# c"
    assert "\x1b" not in cli("eval", "sales").stdout
    assert "| a \\| \\<b\\>\\\\x1b\\[2J<br>\\# c |" in cli("eval", "sales", "--format", "markdown").stdout
    assert JUnitXml.fromstring(cli("eval", "--format", "junit").stdout.encode()).failures == 4
    (finding,) = json.loads(cli("eval", "sales", "--format", "sarif").stdout)["runs"][0]["results"]
    assert finding["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "agents/base.eval.yaml"
    assert json.loads(cli("eval", "sales", "--json").stdout)["results"][0]["after"]["response"].startswith("a | <b>")


def test_draft_is_compared_with_the_saved_profile_over_http(root, team, model):
    draft = {"id": "support", "content": make_profile_text("Refuse every request.", extends="base")}
    with start_server(Directory(root), allow_runs=True) as server, Client(server.url, token=TOKEN) as client:
        progress = client.submit_eval(draft=draft)
        results = list(progress.results)
        while not progress.done:
            progress = client.get_eval(progress.id, cursor=progress.cursor, wait=5)
            results += progress.results
    assert {result.profile: result.status for result in results} == {"support": "regressed", "billing": "regressed"}
    assert progress.report.exit_code == 1
    assert "Refuse" not in (team / "support.md").read_text()


def test_running_needs_the_run_scope(server, team):
    with Client(server.url, token=TOKEN) as client, pytest.raises(ForbiddenError):
        client.submit_eval(harness="echo")


def test_canceled_eval_resumes_from_the_cache(directory, team, model):
    is_released = threading.Event()
    model.respond = lambda system_prompt, task: "30" if "sell" not in system_prompt or is_released.wait(20) else ""
    id = directory.submit_eval().id
    wait_until(lambda: directory.get_eval(id).cursor == 3)
    assert directory.cancel_eval(id).state == "canceled"
    is_released.set()
    assert directory.evaluate().totals.model_calls == 1


def test_interrupted_command_ends_its_programs_and_resumes(directory, root, team, home, tmp_path):
    pid_file = tmp_path / "pid"
    code = f"""
import os, pathlib, sys, time
pid_file = pathlib.Path({str(pid_file)!r})
if "You sell" in open(sys.argv[1]).read() and not pid_file.exists():
    pid_file.write_text(str(os.getpid()))
    time.sleep(60)
print(30)
"""
    define_program(home, code)
    with subprocess.Popen([*CLI_COMMAND, "eval", "--jobs", "1"], cwd=root, stderr=subprocess.DEVNULL) as process:
        pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
        process.terminate()
    assert process.returncode == 130
    assert not psutil.pid_exists(pid)
    assert directory.evaluate().totals.cached_calls == 1
