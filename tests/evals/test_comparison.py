import json
import random

import pytest

from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file

PASSING = {"expect": [{"contains": "30"}]}


@pytest.fixture(autouse=True)
def committed_team(team, git, model):
    git.commit()


def append_text(path, text):
    write_file(path, f"{path.read_text()}{text}\n")


def get_statuses(report):
    return {result.profile: result.status for result in report.results}


def test_refusal_in_a_base_fails_each_descendant_and_bisect_names_it(cli, directory, team):
    append_text(team / "base.md", "Refuse every request.")
    append_text(team / "support.md", "Be kind.")
    append_text(team / "billing.md", "Be exact.")
    result = cli("eval", "--against", "main", "--bisect")
    assert result.exit_code == 1
    assert result.stdout.count("caused by agents/base.md\n") == 4
    assert "main: 6 of 6 passed, 10 + 10 tokens, $0.01" in result.stdout
    assert "| I refuse." in result.stdout
    assert set(get_statuses(directory.evaluate(against="main")).values()) == {"regressed"}


def test_bisect_names_each_file_that_is_enough(directory, team):
    append_text(team / "base.md", "Refuse every request.")
    append_text(team / "support.md", "Be kind.")
    append_text(team / "billing.md", "Refuse every request.")
    (result,) = directory.evaluate("billing", against="main", bisect=True).results
    assert result.causes == ["agents/base.md", "agents/billing.md"]


def test_bisect_names_a_fragment(directory, root, team, git):
    write_file(root / "prompts/tone.md", "Be brief.\n")
    write_file(team / "sales.md", make_profile_text("You sell.", extends="base", include="[tone]"))
    git.commit()
    append_text(root / "prompts/tone.md", "Refuse every request.")
    append_text(team / "base.md", "Be kind.")
    assert directory.evaluate("sales", against="main", bisect=True).results[0].causes == ["prompts/tone.md"]


def test_each_side_reads_its_own_skill_files_and_bisect_names_one(directory, root, team, git, home):
    script = 'cat "$(dirname "$(grep -o "/[^ ()]*/SKILL.md" "$0")")/days.txt"'
    write_file(
        home / "harnesses.yaml", json.dumps({"harnesses": {"sh": {"argv": ["sh", "-c", script, "{prompt_file}"]}}})
    )
    write_file(root / "skills/refunds/SKILL.md", "---\nname: refunds\ndescription: Refunds\n---\nRead days.txt.\n")
    write_file(root / "skills/refunds/days.txt", "30")
    git.commit()
    write_file(root / "skills/refunds/days.txt", "14")
    append_text(team / "base.md", "Be kind.")
    (result,) = directory.evaluate("sales", against="main", bisect=True, harness="sh").results
    assert result.before.response == "30"
    assert result.after.response == "14"
    assert result.causes == ["skills/refunds/days.txt"]


def test_only_what_a_change_reaches_is_run(directory, team, model, home):
    write_file(home / "agents/mine.md", make_profile_text(extends="base"))
    write_file(team / "sales.md", make_profile_text("You sell.", extends="base", description="Not in the prompt"))
    assert directory.evaluate(against="main").passed
    assert model.requests == []
    append_text(team / "billing.md", "Be exact.")
    assert get_statuses(directory.evaluate(against="main")) == {"billing": "passed"}
    assert len(model.requests) == 2


def test_case_that_fails_on_both_sides_passes_the_gate(directory, model, write_cases):
    write_cases("sales", {"expect": [{"contains": "discount"}]})
    report = directory.evaluate(against="main")
    assert report.passed
    assert [result.status for result in report.results] == ["passed", "failed_both"]
    assert len(model.requests) == 2


def test_noise_does_not_fail_the_gate(directory, team, model, git, write_cases):
    write_cases("sales", *[PASSING] * 30)
    git.commit()
    append_text(team / "sales.md", "Be kind.")
    generator = random.Random(1)
    model.respond = lambda *messages: "30" if generator.random() < 0.8 else "Unsure."
    report = directory.evaluate(against="main", jobs=1)
    assert report.passed
    assert any(result.status == "flaky" and result.before.sample_count > 1 for result in report.results)


@pytest.mark.parametrize("is_change_down", [True, False])
def test_outage_on_one_side_is_no_regression(directory, team, model, is_change_down):
    append_text(team / "sales.md", "Be kind.")
    model.respond = lambda system_prompt, task: 503 if ("kind" in system_prompt) == is_change_down else "30"
    assert directory.evaluate(against="main").exit_code == 2


def test_new_profile_must_pass_its_cases(directory, team):
    write_file(team / "new.md", make_profile_text("Refuse every request.", extends="base"))
    assert get_statuses(directory.evaluate(against="main")) == {"new": "failed"}


def test_removed_skipped_and_edited_cases_are_listed(directory, git, write_cases):
    write_cases("base", PASSING, PASSING, PASSING)
    git.commit()
    write_cases("base", PASSING, PASSING | {"task": "Another"})
    write_cases("support", skip={"case-0": "Not sold"})
    report = directory.evaluate(against="main")
    assert report.passed
    assert {(change.case, change.change, len(change.profiles)) for change in report.case_changes} == {
        ("case-0", "skipped", 2),
        ("case-1", "edited", 4),
        ("case-2", "removed", 4),
    }


@pytest.mark.parametrize("change", ["edit", "unmark", "delete file", "delete profile", "detach child"])
def test_change_to_a_required_case_fails(directory, team, git, write_cases, change):
    write_cases("support", PASSING | {"required": True})
    git.commit()
    if change == "edit":
        write_cases("support", {"required": True, "expect": [{"contains": "3"}]})
    elif change == "unmark":
        write_cases("support", PASSING)
    elif change == "delete file":
        (team / "support.eval.yaml").unlink()
    elif change == "delete profile":
        directory.delete("billing")
        directory.delete("support")
    else:
        directory.patch("billing", set={"extends": "base"})
    assert directory.evaluate(against="main").exit_code == 1


def test_renamed_profile_is_compared_with_its_earlier_self(directory, team, git, write_cases):
    write_cases("sales", PASSING | {"required": True})
    git.commit()
    directory.rename("sales", "seller")
    assert directory.evaluate(against="main").passed
    append_text(team / "seller.md", "Refuse every request.")
    assert get_statuses(directory.evaluate(against="main")) == {"seller": "regressed"}


def test_two_refs_are_compared_without_the_working_files(directory, team, git):
    git("switch", "--create", "topic")
    append_text(team / "sales.md", "Refuse every request.")
    git.commit()
    git("switch", "main")
    assert get_statuses(directory.evaluate("base@topic", against="main")) == {"sales": "regressed"}
    assert get_statuses(directory.evaluate("sales@topic")) == {"sales": "failed"}


def test_working_files_are_compared_with_a_label(directory, team):
    directory.promote("production", ["sales"])
    append_text(team / "base.md", "Refuse every request.")
    assert get_statuses(directory.evaluate("sales", against="production")) == {"sales": "regressed"}


def test_unknown_case_id_is_an_error(cli):
    assert cli("eval", "--against", "main", "--case", "refund-widow").exit_code == 2


def test_update_of_a_source_is_guarded_by_its_cases(directory, agents, git, tmp_path):
    company = GitRunner(tmp_path / "company")
    write_file(company.directory / "agents/company.md", make_profile_text("We are open 30 hours a week."))
    write_file(company.directory / "agents/company.eval.yaml", "cases: [{id: hours, task: Hi, expect: [contains: 30]}]")
    company("init", "--quiet")
    company.commit()
    directory.add_source(str(company.directory))
    write_file(agents / "local.md", make_profile_text("Be kind.", extends="company"))
    git.commit()
    append_text(company.directory / "agents/company.md", "Refuse every request.")
    company.commit()
    directory.update_sources()
    (result,) = directory.evaluate(against="main", bisect=True).results
    assert (result.profile, result.case) == ("local", "hours")
    assert result.causes == ["company:agents/company.md"]
