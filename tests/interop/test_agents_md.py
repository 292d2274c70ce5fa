"""`export agents-md` writes one profile as AGENTS.md, and `import` reads such a file."""

import pytest

from tests.helpers import make_profile_text, write_file

EXPORT = ("export", "agents-md", "--agent", "house")


@pytest.fixture
def house(agents):
    write_file(agents / "company.md", make_profile_text("Never push to main."))
    return write_file(agents / "house.md", make_profile_text("Run make test.", extends="company"))


def test_file_is_resolved_prompt_and_follows_its_base(cli, root, agents, house):
    assert cli(*EXPORT).stdout == "written AGENTS.md\n"
    assert (root / "AGENTS.md").read_text() == "Never push to main.\n\nRun make test.\n"
    assert cli("export", "claude", "agents-md").exit_code == 0
    write_file(agents / "company.md", make_profile_text("Never force-push."))
    assert cli("export", "agents-md", "--check").exit_code == 1
    assert cli("export", "agents-md").exit_code == 0
    assert (root / "AGENTS.md").read_text() == "Never force-push.\n\nRun make test.\n"


@pytest.mark.parametrize("options", [[], ["--agent", "house", "--agent", "company"]])
def test_exactly_one_profile_must_be_named(cli, house, options):
    result = cli("export", "agents-md", *options)
    assert result.exit_code == 2
    assert "--agent ID" in result.stderr


@pytest.mark.parametrize("is_exported_first", [False, True])
def test_hand_written_text_is_never_overwritten(cli, root, house, is_exported_first):
    if is_exported_first:
        cli(*EXPORT)
    path = write_file(root / "AGENTS.md", "Mine.\n")
    assert cli(*EXPORT).exit_code == 1
    assert path.read_text() == "Mine.\n"


def test_link_to_other_instructions_is_not_written_through(cli, root, house):
    path = write_file(root / "CLAUDE.md", "Mine.\n")
    (root / "AGENTS.md").symlink_to("CLAUDE.md")
    assert cli(*EXPORT).exit_code == 1
    assert path.read_text() == "Mine.\n"


def test_broken_profile_leaves_last_export(cli, root, agents, house):
    cli(*EXPORT)
    (agents / "company.md").unlink()
    assert cli(*EXPORT).exit_code == 1
    assert "Never push" in (root / "AGENTS.md").read_text()


@pytest.mark.parametrize("text", ["# Rules\r\n\r\nmodel: any\r\nUse {{x}}.", "---\ntitle: Rules\n---\nBe brief."])
@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md"])
def test_imported_file_becomes_prompt_of_profile(cli, directory, root, name, text):
    write_file(root / name, text)
    assert cli("import", name).stdout == f"created house from {name}\n"
    assert directory.get("house").system_prompt.splitlines() == text.splitlines()


def test_imported_file_is_replaced_by_its_profile_on_company_base(cli, directory, root, agents):
    write_file(agents / "company.md", make_profile_text("Never push to main."))
    path = write_file(root / "AGENTS.md", "Run make test.\n")
    cli("import", "AGENTS.md")
    assert cli("export", "agents-md", "--agent", "company").exit_code == 1
    directory.patch("house", set={"extends": "company"})
    assert cli(*EXPORT).exit_code == 0
    assert path.read_text() == "Never push to main.\n\nRun make test.\n"
    assert cli("import", "AGENTS.md").stderr == "1 unchanged.\n"
