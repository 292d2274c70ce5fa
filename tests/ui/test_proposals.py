"""Proposing and reviewing in the editor, with named tokens and no forge."""

import pytest
from playwright.sync_api import expect

from directory import Directory
from directory.server.named_tokens import create_token
from tests.git_fixtures import git, isolate_git_config  # noqa: F401
from tests.helpers import make_profile_text, start_server, write_file
from tests.ui.driver import assert_accessible

TITLE = "<img src=x onerror=alert(1)> Shorten it"


@pytest.fixture
def shared_server(git, root, agents):  # noqa: F811
    write_file(agents / "base.md", make_profile_text("Refunds take 30 days."))
    write_file(agents / "support.md", make_profile_text("Be kind.", extends="base"))
    write_file(
        agents / "base.eval.yaml", "cases:\n  - id: period\n    task: When?\n    expect: [{contains: 14 days}]\n"
    )
    git.commit()
    with start_server(Directory(root), allow_runs=True) as server:
        yield server


def propose_source(tab, old, new, title=None):
    """Replace `old` with `new` in the open file, and propose it."""
    tab.get_link("Source").click()
    tab.replace_in_field("Source", old, new)
    tab.get_button("Propose").click()
    if title:
        tab.get_field("Title").fill(title)
    tab.dialog.get_by_role("button", name="Propose").click()
    tab.expect_text("Whom it reaches")


def test_one_token_proposes_and_another_applies(shared_server, tabs, home, directory):
    tab = tabs.open(shared_server, "agents/base", token=create_token(home, "sam", ["propose"]))
    expect(tab.get_button("Save")).to_have_count(0)
    expect(tab.get_button("Delete")).to_have_count(0)
    propose_source(tab, "30", "14", TITLE)
    expect(tab.main.get_by_role("heading", level=1)).to_have_text(TITLE)
    expect(tab.get_button("Apply")).to_have_count(0)
    assert directory.prompt("support").startswith("Refunds take 30 days.")
    tab.page.close()

    tab = tabs.open(shared_server, "proposals", token=create_token(home, "wen", ["write", "run"]))
    tab.main.get_by_role("link", name="Shorten it").click()
    expect(tab.page.get_by_role("region", name="Whom it reaches")).to_contain_text("2 profiles")
    expect(tab.page.get_by_role("region", name="What agents would get").locator("ins")).to_contain_text("14 days")
    tab.get_field("Harness").select_option("echo")
    tab.get_button("Run evals").click()
    expect(tab.page.get_by_role("region", name="Evals").get_by_role("grid")).to_contain_text("Fixed")
    assert_accessible(tab, "Whom it reaches")
    tab.get_button("Apply").click()
    tab.dialog.get_by_role("button", name="Apply").click()
    tab.expect_text("Applied by wen")
    assert directory.prompt("support").startswith("Refunds take 14 days.")


def test_author_adds_a_file_and_revises_after_a_conflict(shared_server, tabs, home, directory):
    tab = tabs.open(shared_server, "agents/base", token=create_token(home, "sam", ["propose"]))
    propose_source(tab, "30", "14", "Shorten it")
    [proposal] = directory.list_proposals().proposals
    tab.navigate(f"agents/support/source?proposal={proposal.id}")
    propose_source(tab, "kind", "brief")
    directory.patch("base", body="Refunds take 21 days.")
    tab.expect_text("It cannot be applied")

    tab.get_button("Revise").first.click()
    tab.get_button("Propose").click()
    tab.dialog.get_by_role("radio").first.check()
    tab.dialog.get_by_role("button", name="Propose").click()
    expect(tab.get_field("Add to")).to_have_value(proposal.id)
    tab.dialog.get_by_role("button", name="Propose").click()
    tab.expect_text("Whom it reaches")
    directory.apply_proposal(proposal.id)
    assert directory.prompt("support") == "Refunds take 14 days.\n\nBe brief."


def test_new_profile_and_eval_file_are_proposed(shared_server, tabs, home, directory):
    tab = tabs.open(shared_server, "agents/base", token=create_token(home, "sam", ["propose"]))
    tab.get_button("Extend this").click()
    tab.expect_text("Not saved yet")
    tab.get_field("Name").fill("Sales")
    tab.page.keyboard.press("Control+s")
    tab.get_field("Title").fill("Add sales")
    tab.page.keyboard.press("Enter")
    tab.get_button("Revise").click()
    propose_source(tab, "Sales", "Sales team")

    tab.navigate("agents/base/evals")
    tab.get_button("Edit as YAML").click()
    tab.replace_in_field("YAML", "14", "30")
    tab.get_button("Propose file").click()
    tab.get_field("Add to").select_option(label="Add sales")
    tab.dialog.get_by_role("button", name="Propose", exact=True).click()
    tab.expect_text("agents/base.eval.yaml")
    [proposal] = directory.list_proposals().proposals
    assert directory.get("sales", ref=proposal.branch).name == "Sales team"
    expect(tab.sidebar_list.get_by_text("Draft")).to_have_count(0)


def test_case_is_proposed_from_its_form(shared_server, tabs, home, directory):
    tab = tabs.open(shared_server, "agents/base/evals", token=create_token(home, "sam", ["propose"]))
    expect(tab.get_button("Add a case")).to_be_visible()
    tab.main.get_by_role("button", name="period", exact=True).click()
    expect(tab.get_button("Delete case")).to_have_count(0)
    tab.get_field("Task").fill("How soon?")
    tab.get_button("Propose case").click()
    tab.get_field("Title").fill("Reword the task")
    tab.dialog.get_by_role("button", name="Propose", exact=True).click()
    tab.expect_text("Whom it reaches")
    [proposal] = directory.list_proposals().proposals
    assert directory.list_cases("base", ref=proposal.branch).cases[0].task == "How soon?"
    assert directory.list_cases("base").cases[0].task == "When?"


def test_release_token_is_not_called_view_only(shared_server, tabs, home):
    tab = tabs.open(shared_server, "releases", token=create_token(home, "sam", ["release"]))
    tab.expect_text("You can promote and roll back")


def test_single_user_sees_no_proposals(open_editor, agents):
    write_file(agents / "base.md", make_profile_text())
    tab = open_editor("agents/base")
    expect(tab.get_button("Save")).to_be_visible()
    expect(tab.get_button("Propose")).to_be_hidden()
    expect(tab.get_link("Proposals")).to_have_count(0)
