import pytest

from directory import Client, ConflictError, InvalidInputError, StaleRevisionError, UnauthorizedError
from directory.services import eval_lifecycle
from tests.helpers import TOKEN, make_profile_text, write_file

CHECKED = {"expect": [{"contains": "x"}]}


def list_origins(directory, id, **options):
    return {row.id: row.profile for row in directory.list_cases(id, **options).cases if not row.skipped}


def test_child_redefines_skips_and_keeps_cases(directory, team, write_cases):
    write_cases("base", CHECKED, CHECKED, CHECKED, CHECKED | {"inherit": False})
    write_cases("support", CHECKED, CHECKED | {"id": "case-2", "inherit": False}, skip={"case-1": "Not sold"})
    assert list_origins(directory, "base").keys() == {"case-0", "case-1", "case-2", "case-3"}
    assert list_origins(directory, "support") == {"case-0": "support", "case-2": "support"}
    assert list_origins(directory, "billing") == {"case-0": "support", "case-2": "base"}
    assert directory.list_cases("billing").cases[1].skipped_by == "support"
    assert set(directory.list_cases("base").descendants) == {"support", "billing", "sales"}


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"skip": {"case-0": "Why not"}}, "required-case"),
        ({"cases": [{"id": "case-0", "task": "Easy", **CHECKED}]}, "required-case"),
        ({"cases": [{"id": "a", "task": "Hi"}]}, "unchecked-case"),
        ({"cases": [{"id": "a", "task": "Hi", "variables": {"shop": "A"}, **CHECKED}]}, "case-variable"),
        ({"skip": {"typo": "Why not"}}, "unknown-skip"),
        ({"case": []}, "invalid-eval"),
    ],
)
def test_check_reports_a_problem_once(directory, team, write_cases, keys, rule):
    write_cases("base", CHECKED | {"required": True})
    write_cases("support", **keys)
    (finding,) = directory.check().findings
    assert finding.rule_id == rule
    assert finding.path.endswith("agents/support.eval.yaml")
    assert finding.line == 1


def test_check_reports_unused_and_duplicate_files(directory, team, write_cases):
    write_cases("suport", CHECKED)
    write_file(team / "base.eval.yml", "")
    assert [finding.rule_id for finding in directory.check().findings] == ["invalid-eval", "unused-eval-file"]


def test_cases_follow_their_profile_through_layers(directory, agents, home, write_cases):
    write_file(home / "agents/mine.md", make_profile_text())
    write_file(home / "agents/mine.eval.yaml", "cases: [{id: personal, task: Hi, expect: [contains: x]}]")
    write_cases("mine", CHECKED)
    assert list(list_origins(directory, "mine")) == ["personal", "case-0"]
    write_file(agents / "mine.md", make_profile_text(extends="mine"))
    assert list(list_origins(directory, "mine")) == ["personal", "case-0"]
    write_file(agents / "mine.md", make_profile_text("Another agent."))
    assert list(list_origins(directory, "mine")) == ["case-0"]


def test_profiles_with_one_name_each_have_the_file_beside_them(directory, agents):
    write_file(agents / "helper.md", make_profile_text())
    write_file(agents / "old/helper.md", make_profile_text())
    write_file(agents / "old/helper.eval.yaml", "cases: [{id: nested, task: Hi, expect: [contains: x]}]")
    assert list_origins(directory, "helper") == {}
    assert list_origins(directory, "old-helper") == {"nested": "old-helper"}


def test_cases_at_a_ref(directory, team, git, write_cases):
    git.commit()
    write_cases("base", CHECKED)
    assert list_origins(directory, "billing@main") == {"refund-window": "base"}


def test_rename_moves_the_file_and_its_history(directory, team):
    text = (team / "base.eval.yaml").read_text()
    directory.update_cases("base", f"# Edited.\n{text}")
    directory.rename("base", "company")
    assert [path.name for path in team.glob("*.yaml")] == ["company.eval.yaml"]
    assert list_origins(directory, "billing") == {"refund-window": "company"}
    assert (
        directory.restore_cases("company", directory.list_cases_history("company").versions[0].revision).content == text
    )


def test_interrupted_rename_can_be_repeated(directory, team, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(eval_lifecycle, "delete_eval_file", lambda *arguments, **options: 1 / 0)
        directory.rename("base", "company")
    directory.rename("base", "company")
    assert [path.name for path in team.glob("*.yaml")] == ["company.eval.yaml"]


def test_rename_does_not_replace_another_eval_file(directory, team, write_cases):
    write_cases("company", CHECKED)
    with pytest.raises(ConflictError, match=r"company\.eval\.yaml"):
        directory.rename("base", "company")
    assert not (team / "company.md").exists()


def test_delete_and_restore_include_the_file(directory, team, write_cases):
    write_cases("sales", CHECKED)
    text = (team / "sales.eval.yaml").read_text()
    deleted = directory.delete("sales")
    assert not (team / "sales.eval.yaml").exists()
    directory.restore("sales", deleted.revision)
    assert (team / "sales.eval.yaml").read_text() == text


def test_writes_over_http_are_validated_and_revision_checked(server, team):
    case = {"id": "greets", "task": "Hi", **CHECKED}
    with Client(server.url, token=TOKEN) as client:
        listing = client.save_case("sales", case, revision="")
        assert listing.content == "cases:\n  - id: greets\n    task: Hi\n    expect:\n      - contains: x\n"
        with pytest.raises(StaleRevisionError):
            client.save_case("sales", case, revision="")
        with pytest.raises(InvalidInputError, match="no assertion"):
            client.save_case("sales", {"id": "empty", "task": "Hi"})
        with pytest.raises(InvalidInputError, match="line 1"):
            client.update_cases("sales", "case: []")
        listing = client.save_case("sales", case | {"id": "says hi"}, previous_id="greets", revision=listing.revision)
        assert [row.id for row in listing.cases] == ["refund-window", "says hi"]
        assert [row.id for row in client.delete_case("sales", "says hi").cases] == ["refund-window"]


def test_personal_cases_of_a_builtin_profile_need_a_token(server, home):
    write_file(home / "agents/iii.eval.yaml", "cases: [{id: personal, task: Hi, expect: [contains: x]}]")
    with Client(server.url) as client, pytest.raises(UnauthorizedError):
        client.list_cases("iii")


def test_rename_moves_the_files_of_both_writable_layers(directory, home, write_cases):
    write_file(home / "agents/mine.md", make_profile_text())
    write_file(home / "agents/mine.eval.yaml", "cases: [{id: personal, task: Hi, expect: [contains: x]}]")
    write_cases("mine", CHECKED)
    directory.rename("mine", "helper")
    assert list_origins(directory, "helper") == {"personal": "helper", "case-0": "helper"}
    assert directory.check().findings == []


CASES_TEXT = "cases: [{id: greets, task: Hi, expect: [contains: x]}]\n"


def test_personal_version_is_not_restored_into_the_project(directory, agents, home):
    write_file(home / "agents/a.md", make_profile_text())
    personal = directory.update_cases("a", CASES_TEXT.replace("Hi", "Personal"))
    directory.update_cases("a", CASES_TEXT)
    write_file(agents / "a.md", make_profile_text())
    write_file(agents / "a.eval.yaml", CASES_TEXT)
    with pytest.raises(ConflictError, match="now in the project layer"):
        directory.restore_cases("a", personal.revision)
    assert (agents / "a.eval.yaml").read_text() == CASES_TEXT


def test_new_profile_does_not_get_the_cases_of_a_deleted_one(directory, agents):
    directory.create("a", make_profile_text("Deleted"))
    directory.update_cases("a", CASES_TEXT)
    deleted = directory.delete("a")
    created = directory.create("a", make_profile_text("New"))
    directory.patch("a", body="Edited")
    directory.restore("a", created.revision)
    assert directory.list_cases("a").cases == []
    directory.restore("a", deleted.revision)
    assert (agents / "a.eval.yaml").read_text() == CASES_TEXT


def test_listed_text_cannot_replace_a_file_that_is_not_utf8(directory, agents):
    write_file(agents / "a.md", make_profile_text())
    data = CASES_TEXT.replace("Hi", "Café").encode("latin-1")
    (agents / "a.eval.yaml").write_bytes(data)
    with pytest.raises(InvalidInputError, match="not UTF-8"):
        directory.update_cases("a", directory.list_cases("a").content)
    assert (agents / "a.eval.yaml").read_bytes() == data


def test_case_preview_writes_no_file_and_no_audit_record(directory, agents):
    write_file(agents / "a.md", make_profile_text())
    change = directory.preview_case("a", {"id": "greets", "task": "Hi", **CHECKED})
    assert "greets" in change.content
    assert not (agents / "a.eval.yaml").exists()
    assert directory.list_audit_records().records == []
