from playwright.sync_api import expect

from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file


def test_source_profile_appears_live_and_is_copy_on_write(open_editor, directory, root, agents, tmp_path):
    company = GitRunner(tmp_path / "company")
    write_file(company.directory / "agents/engineer.md", make_profile_text("Write tests.", name="Engineer"))
    company("init", "--quiet")
    commit = company.commit()
    tab = open_editor()
    tab.expect_text("iii")
    directory.add_source(company.directory)
    tab.expect_text(f"company {commit[:12]}")

    tab = open_editor("agents/engineer")
    tab.expect_text(f"comes from the source company at {commit[:12]}")
    expect(tab.get_button("Delete")).to_be_disabled()
    tab.get_field("System prompt").fill("Write fuzzers.")
    tab.save()
    assert "Write fuzzers." in (agents / "engineer.md").read_text()
    assert "Write tests." in (root / ".agent-sources/company/agents/engineer.md").read_text()

    tab.get_button("Revert to source").click()
    tab.get_button("Revert").click()
    expect(tab.get_field("System prompt")).to_have_value("Write tests.")
    assert not (agents / "engineer.md").exists()
