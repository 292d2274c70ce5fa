"""Sections and required variables, through each interface."""

import json

import pytest

from directory import Client, ConflictError, Directory, InvalidInputError
from tests.git_fixtures import run_git
from tests.helpers import make_profile_text, start_server, write_file

BASE = "## Security\nNo secrets.\n\n## Testing\nUse pytest.\n\n## Examples\nOne.\n\n## Output\nBe brief."
SECTIONS = "{replace: [Testing], append: [Output], remove: [Examples]}"


@pytest.fixture
def profiles(agents):
    write_file(agents / "base.md", make_profile_text(BASE, sections="{lock: [Security]}"))
    body = "## Testing\nUse go test. 🐹\n\n## Output\nEnd with the risks."
    write_file(agents / "go.md", make_profile_text(body, extends="base", sections=SECTIONS))
    write_file(agents / "plain.md", make_profile_text("Plain.", extends="base"))


def test_parts_and_explain_show_each_edit(server, cli, profiles):
    profile = server.http.get("/v1/agents/go").json()
    parts = [
        (part["id"], part.get("action"), part.get("section"), profile["system_prompt"][part["start"] : part["end"]])
        for part in profile["parts"]
    ]
    assert parts == [
        ("base", None, None, "## Security\nNo secrets."),
        ("go", "replace", "Testing", "## Testing\nUse go test. 🐹"),
        ("base", None, None, "## Output\nBe brief."),
        ("go", "append", "Output", "End with the risks."),
    ]
    assert profile["sections"][0] == {"action": "lock", "name": "Security", "profile": "base"}
    rows = [line.split() for line in cli("get", "go", "--explain").stdout.splitlines()]
    assert ["Examples", "remove", "go"] in rows
    assert ["go", "profile", "(replace", "Testing)"] in [row[:4] for row in rows]


def test_digest_depends_on_the_prompt_and_not_on_the_edits(directory, agents, profiles):
    write_file(agents / "flat.md", make_profile_text(directory.prompt("go")))
    assert directory.get("flat").digest == directory.get("go").digest


def test_event_omits_a_child_that_replaces_the_changed_section(directory, agents, profiles):
    cursor = directory.list().cursor
    write_file(agents / "base.md", (agents / "base.md").read_text().replace("pytest", "unittest"))
    directory.get("base")
    assert [event.affected for event in directory.watch(cursor, timeout=0.05)] == [["plain"]]


def test_base_that_starts_to_use_a_variable_in_a_locked_section_breaks_its_redefinition(directory, agents):
    keys = {"sections": "{lock: [Security]}", "variables": "{owner: a}"}
    directory.create("base", make_profile_text(BASE, **keys))
    directory.create("child", make_profile_text(extends="base", variables="{owner: b}"))
    directory.update("base", make_profile_text(BASE.replace("No secrets", "Ask {{owner}}"), **keys))
    assert "redefines" in directory.get("child").inheritance_error


def test_diff_names_sections_and_locks(cli, root, agents, profiles):
    run_git(root, "init -q", "add .", "commit -qm Add")
    write_file(agents / "base.md", make_profile_text(BASE.replace("pytest", "unittest")))
    keys = {"extends": "base", "sections": "{replace: [Testing], remove: [Examples]}"}
    write_file(agents / "plain.md", make_profile_text("Plain.\n## Testing\nNone.", **keys))
    changes = {}
    for change in json.loads(cli("diff", "--json").stdout)["changes"]:
        changes[change["summary"]] = change
    summaries = " | ".join(changes)
    assert 'the text of section "Testing" (from profile plain) changed' in summaries
    assert 'the prompt loses section "Examples"' in summaries
    assert "sections.lock: loses Security" in summaries


def list_findings(cli):
    report = json.loads(cli("check", "--format", "json").stdout)
    return [(finding["rule_id"], finding["line"]) for finding in report["findings"]]


@pytest.mark.parametrize(
    ("body", "keys", "expected"),
    [
        ("Text.\n\n### **testing:**\nNew.", {}, [("repeated-heading", 7)]),
        ("## Testing\nNew.", {"sections": "{replace: Testing}"}, []),
        ("## Testing\nNew.", {"sections": "{remove: Testing}"}, []),
        ("## Deploy\n### Testing\nNew.", {}, []),
        ("## Testing\nNew.", {"sections": "{replace: Tests}"}, [("unknown-section", 4)]),
        ("Text.\n{{> ask}}", {}, [("unlisted-fragment", 6)]),
        ("Text.", {"required_variables": "[name]"}, [("unused-variable", 4)]),
        (
            "{{customer}}\n## Output\n{{custmer}}",
            {"sections": "{append: Output}", "required_variables": "[customer]"},
            [("near-miss-variable", 9)],
        ),
    ],
)
def test_check_reports_section_mistakes_at_their_lines(cli, agents, body, keys, expected):
    write_file(agents / "base.md", make_profile_text(BASE))
    write_file(agents / "child.md", make_profile_text(body, extends="base", **keys))
    assert list_findings(cli) == expected


def test_renaming_a_fragment_updates_its_removal_and_its_markers(directory, root, agents):
    write_file(root / "prompts" / "old.md", "Fragment.")
    write_file(agents / "base.md", make_profile_text("A\n{{> old}}\nB\n```\n{{> old}}\n```", include="[old]"))
    write_file(agents / "child.md", make_profile_text("C", extends="base", include="{remove: [old]}"))
    expected = {id: directory.prompt(id) for id in ("base", "child")}
    directory.rename_system_prompt("old", "new")
    assert {id: directory.prompt(id) for id in expected} == expected


def test_rename_is_rejected_if_a_section_name_has_the_id(directory, agents, profiles):
    write_file(agents / "a.md", make_profile_text(extends="plain", sections="{remove: [base > Testing]}"))
    with pytest.raises(ConflictError, match="base > Testing"):
        directory.rename("base", "company")


def test_export_and_import_keep_the_resolved_prompt(directory, cli, root, tmp_path, profiles):
    assert cli("export", "claude").exit_code == 0
    assert (root / ".claude" / "agents" / "go.md").read_text().endswith(directory.prompt("go") + "\n")
    (tmp_path / "copy").mkdir()
    assert cli("import", root / "agents", "--root", tmp_path / "copy").exit_code == 0
    with Directory(tmp_path / "copy") as copy:
        assert copy.prompt("go") == directory.prompt("go")


@pytest.fixture
def support(agents):
    write_file(agents / "support.md", make_profile_text("Help {{customer}}.", required_variables="[customer]"))
    write_file(agents / "acme.md", make_profile_text("", extends="support", variables="{customer: Acme}"))
    write_file(agents / "again.md", make_profile_text("", extends="acme", required_variables="[customer]"))


@pytest.mark.parametrize("id", ["support", "again"])
def test_required_variable_needs_a_value(directory, server, cli, support, id):
    assert directory.prompt("acme") == "Help Acme."
    assert directory.get(id).required_variables == ["customer"]
    assert directory.get(id).system_prompt == "Help {{customer}}."
    assert directory.prompt(id, variables={"customer": ""}) == "Help ."
    error = server.http.get(f"/v1/agents/{id}/prompt").json()["error"]
    assert error["code"] == "D411"
    assert error["details"]["missing_variables"] == ["customer"]
    assert "D411" in cli("get", id).stderr
    assert cli("get", id, "--var", "customer=Bo").stdout == "Help Bo.\n"
    assert "D411" in cli("run", id, "Hi", "--harness", "echo").stderr


def test_export_rejects_only_the_profiles_that_lack_a_value(cli, root, support):
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert "required variable" in result.output
    assert [path.name for path in (root / ".claude" / "agents").glob("*.md")] == ["acme.md"]


def test_live_and_fallback_clients_require_variables_and_keep_separators(root, agents, tmp_path):
    write_file(agents / "base.md", make_profile_text("{{customer}}\n# A\n1\n# B", required_variables="[customer]"))
    write_file(agents / "child.md", make_profile_text("# A\n2", extends="base", sections="{replace: A}"))

    def assert_prompts(client):
        assert client.prompt("child", variables={"customer": "Acme"}) == "Acme\n# A\n2\n# B"
        with pytest.raises(InvalidInputError, match="required variable"):
            client.prompt("child")
        assert client.prompt("child", variables={"customer": "Bo"}).startswith("Bo\n")

    with start_server(Directory(root)) as server:
        for options in ({"live": True}, {"fallback": tmp_path / "copies"}):
            with Client(server.url, **options) as client:
                assert_prompts(client)
    with Client(server.url, fallback=tmp_path / "copies") as client:
        assert_prompts(client)


def test_impact_lists_a_broken_profile_that_requires_a_variable(directory, agents, profiles):
    keys = {"extends": "base", "sections": "{remove: Testing}", "required_variables": "[customer]"}
    write_file(agents / "a.md", make_profile_text("{{customer}}", **keys))
    impact = directory.check_impact("agents", "base", content=make_profile_text(BASE.replace("Testing", "Tests")))
    assert sorted(profile.id for profile in impact.broken) == ["a", "go"]
