"""`--require-evals`, and evals at or against a label."""

import pytest

from directory import ConflictError, ForbiddenError, InvalidFileError, InvalidInputError, evaluate
from directory.authorization import Principal, RequestContext, RequestContextManager
from tests.evals.conftest import model, team, write_cases  # noqa: F401 (fixtures)

pytestmark = pytest.mark.usefixtures("model", "team")


def test_gate_checks_only_promoted_profiles(cli, directory, save):
    save("billing", "Refuse every request.", extends="support")
    assert cli("releases", "promote", "production", "support", "--require-evals").exit_code == 0
    result = cli("releases", "promote", "production", "--all", "--require-evals")
    assert result.exit_code == 1
    assert "billing/refund-window" in result.stderr
    assert [row.id for row in directory.list(ref="production").agents] == ["support"]


def test_gate_evaluates_source_label_with_current_cases(directory, save):
    directory.promote("good", ["support"])
    save("base", "Refuse every request.")
    directory.promote("bad", ["support"])
    assert directory.promote("production", ["support"], source="good", require_evals=True).step
    save("base", "Refunds are possible within 30 days.")
    with pytest.raises(ConflictError, match="support/refund-window"):
        directory.promote("production", ["support"], source="bad", require_evals=True)


def test_gate_rejects_named_profile_without_cases(directory, save):
    save("untested", "Text")
    with pytest.raises(ConflictError, match="no eval case for untested"):
        directory.promote("production", ["support", "untested"], require_evals=True)
    assert directory.promote("production", all=True, require_evals=True).warnings == [
        "there is no eval case for untested."
    ]


def test_gate_rejects_profile_that_was_edited_during_eval(directory, model, save):  # noqa: F811
    def respond_and_edit(system_prompt, task):
        save("support", "Edited.", extends="base")
        return system_prompt

    model.respond = respond_and_edit
    with pytest.raises(ConflictError, match="changed while"):
        directory.promote("production", ["support"], require_evals=True)


def test_gate_requires_run_scope(directory):
    context = RequestContext(Principal("token", "deployer"), frozenset({"read", "release"}))
    with RequestContextManager(context):
        with pytest.raises(ForbiddenError):
            directory.promote("production", ["support"], require_evals=True)
        directory.promote("production", ["support"])
    assert directory.release_log("production").steps[0].author == "deployer"


def test_eval_against_label_runs_only_changed_profiles(directory, save):
    directory.promote("production", all=True)
    save("billing", "Refuse every request.", extends="support")
    report = evaluate(directory, against="production")
    assert [(result.profile, result.status) for result in report.results] == [("billing", "regressed")]
    assert report.case_changes == []
    with pytest.raises(InvalidInputError, match="label"):
        evaluate(directory, against="production", bisect=True)


def test_gate_names_the_cause_when_no_harness_is_set(cli, directory, home):
    (home / "harnesses.yaml").unlink()
    result = cli("releases", "promote", "production", "--all", "--require-evals")
    assert result.exit_code == 2
    assert "DIRECTORY_HARNESS" in result.stderr
    assert directory.list_releases().labels == []


REQUIRED_CASE = {"required": True, "expect": [{"contains": "30"}]}
EDITED_CASE = REQUIRED_CASE | {"task": "Another task"}


@pytest.mark.parametrize("source", [None, "staging", "HEAD"])
@pytest.mark.parametrize("change", ["removed", "edited"])
def test_changed_required_case_fails_against_label(directory, agents, git, write_cases, source, change):  # noqa: F811
    write_cases("base", REQUIRED_CASE)
    git.commit()
    directory.promote("staging", ["support"])
    directory.promote("production", ["support"], source=source)
    directory.prune_releases()
    assert evaluate(directory, against="production").passed
    if change == "removed":
        (agents / "base.eval.yaml").unlink()
    else:
        write_cases("base", EDITED_CASE)
    report = evaluate(directory, against="production")
    assert report.exit_code == 1
    assert [(each.case, each.change) for each in report.case_changes] == [("case-0", change)]
    directory.promote("production", ["support"])
    assert evaluate(directory, against="production").passed


def test_promotion_of_cases_alone_changes_no_read_and_no_rollback(directory, save, write_cases):  # noqa: F811
    directory.promote("production", all=True)
    save("billing", "Refuse every request.", extends="support")
    directory.promote("production", ["billing"])
    expected = directory.get("sales@production")
    write_cases("sales", REQUIRED_CASE)
    assert [change.cases_only for change in directory.promote("production", all=True).changes] == [True]
    assert directory.get("sales@production") == expected
    assert directory.promote("production", all=True).step is None
    assert not directory.release_log("production").steps[0].undone
    assert [change.id for change in directory.rollback("production").changes] == ["billing"]


def test_profile_without_cases_stores_none(directory, releases, save):
    save("untested", "Text")
    directory.promote("production", ["untested"])
    assert not (releases / "cases").exists()
    assert "cases" not in next(releases.glob("steps/production/*")).read_text()


def test_invalid_eval_file_rejects_promotion(directory, agents):
    (agents / "base.eval.yaml").write_text("cases: [")
    with pytest.raises(InvalidFileError, match=r"base\.eval\.yaml"):
        directory.promote("production", ["support"])


def test_altered_cases_are_an_error(directory, releases):
    directory.promote("production", ["support"])
    next(releases.glob("cases/*")).write_text("altered")
    with pytest.raises(InvalidFileError, match=r"\.agent-releases/cases/"):
        evaluate(directory, against="production")
    assert "damaged-release" in [finding.rule_id for finding in directory.check().findings]


def test_gate_runs_on_the_named_harness(cli, directory, home, tmp_path):
    definitions = (home / "harnesses.yaml").rename(tmp_path / "ci.yaml")
    command = ["releases", "promote", "production", "support", "--harnesses", str(definitions)]
    with pytest.raises(InvalidInputError, match="require_evals"):
        directory.promote("production", ["support"], harness="local")
    assert cli(*command, "--require-evals", "--harness", "missing").exit_code == 2
    assert directory.list_releases().labels == []
    assert cli(*command, "--require-evals", "--harness", "local").exit_code == 0
