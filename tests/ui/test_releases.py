"""The Releases page."""

import pytest
from playwright.sync_api import expect

from directory import Directory
from directory.server.named_tokens import create_token
from tests.helpers import make_profile_text, start_server, write_file
from tests.ui.driver import assert_accessible

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def profiles(agents):
    write_file(agents / "base.md", make_profile_text("Be brief."))
    write_file(agents / "support.md", make_profile_text("You answer customers.", extends="base"))
    write_file(agents / "sales.md", make_profile_text("You sell."))


def get_cell(tab, id):
    """Return the agent's cell in the last label's column."""
    return tab.main.get_by_role("row").filter(has=tab.get_link(id)).locator("td").last


def get_dialog_button(tab, name):
    return tab.dialog.get_by_role("button", name=name, exact=True)


def test_edit_goes_to_production_and_back(open_editor, agents, directory):
    tab = open_editor()
    tab.get_link("Releases").click()
    assert_accessible(tab, "No labels yet")
    tab.get_button("Promote all…").click()
    tab.expect_text("3 agents will change in production")
    tab.get_button("Promote").click()
    expect(get_cell(tab, "support")).to_contain_text("Current")

    write_file(agents / "base.md", make_profile_text(f"Be {MARKUP}."))
    expect(get_cell(tab, "support")).to_contain_text("Unreleased changes")
    tab.get_field("Unreleased").check()
    tab.page.reload()
    expect(tab.main.get_by_role("rowheader").get_by_role("link")).to_have_text(["base", "support"])
    tab.get_field("Select all matching agents").check()
    tab.get_button("Promote 2 selected…").click()
    expect(tab.dialog.locator("del")).to_have_text("-Be brief.")
    expect(tab.dialog.locator("ins")).to_have_text(f"+Be {MARKUP}.")
    assert_accessible(tab, "Reaches 1 descendant: support")
    tab.get_field("Reason").fill(MARKUP)
    tab.get_button("Promote").click()
    tab.expect_text("No agent matches")
    assert MARKUP in directory.prompt("support@production")

    tab.get_button("Roll back").click()
    expect(tab.dialog.get_by_role("listitem")).to_have_count(2)
    get_dialog_button(tab, "Roll back").click()
    expect(get_cell(tab, "support")).to_contain_text("Unreleased changes")
    assert "Be brief." in directory.prompt("support@production")

    tab.get_link("Log").click()
    steps = tab.get_field("Steps").locator("> li")
    expect(steps).to_contain_text(["Rolled back 2 agents", "Undone", "Promoted 3 agents"])
    expect(steps.nth(1)).to_contain_text(MARKUP)
    expect(tab.page.locator("main img")).to_have_count(0)
    assert_accessible(tab, "Rolled back")


def test_canary_is_started_resized_and_completed_in_a_narrow_window(open_editor, agents, directory):
    directory.promote("production", all=True)
    write_file(agents / "sales.md", make_profile_text("You sell more."))
    tab = open_editor("releases")
    tab.page.set_viewport_size({"width": 375, "height": 800})
    tab.page.emulate_media(color_scheme="dark")
    tab.get_link("base").last.focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        tab.page.keyboard.press(key)
    assert_accessible(tab, "sales@production")
    get_dialog_button(tab, "Promote…").click()
    tab.get_field("Canary share in %").fill("10")
    assert_accessible(tab, "for 10% of the keys")
    tab.get_button("Promote").click()
    expect(get_cell(tab, "sales")).to_contain_text("Canary 10%")
    assert_accessible(tab, "In canary")
    assert "more" not in directory.prompt("sales@production")

    get_cell(tab, "sales").click()
    tab.get_button("Change the share…").click()
    tab.get_field("Canary share in %").fill("101")
    tab.expect_text("from 1 to 100")
    expect(tab.get_button("Promote")).to_be_disabled()
    tab.get_field("Canary share in %").fill("50")
    tab.get_button("Promote").click()
    expect(get_cell(tab, "sales")).to_contain_text("Canary 50%")

    get_cell(tab, "sales").click()
    tab.get_button("Complete the canary…").click()
    tab.expect_text("This ends the canary of sales.")
    tab.get_field("To label").press("Enter")  # It must not promote.
    tab.get_button("Promote").click()
    expect(get_cell(tab, "sales")).to_contain_text("Current")
    assert "more" in directory.prompt("sales@production")


def test_only_the_previewed_step_is_applied(open_editor, tabs, agents, directory):
    tabs.expect_failed_requests()
    directory.promote("production", all=True)
    write_file(agents / "sales.md", make_profile_text("Reviewed."))
    tab = open_editor("releases")
    tab.get_button("Promote…").click()
    expect(tab.dialog.locator("ins")).to_have_text("+Reviewed.")
    write_file(agents / "sales.md", make_profile_text("Not reviewed."))
    tab.get_button("Promote").click()
    tab.expect_text("changed after the preview")
    expect(tab.dialog.locator("ins")).to_have_text("+Not reviewed.")
    tab.get_button("Cancel").click()

    tab.get_button("Roll back").click()
    expect(tab.dialog.get_by_role("listitem")).to_have_count(3)
    directory.promote("production", ["sales"])
    get_dialog_button(tab, "Roll back").click()
    tab.expect_text("changed after the preview")
    expect(tab.dialog.get_by_role("listitem")).to_have_count(1)
    assert len(directory.release_log("production").steps) == 2


def test_failing_eval_stops_a_promotion(tabs, root, agents, directory):
    tabs.expect_failed_requests()
    write_file(agents / "sales.md", make_profile_text("You sell.", harness="echo"))
    write_file(agents / "sales.eval.yaml", "cases: [{id: buys, task: Task, expect: [{contains: You buy}]}]\n")
    with start_server(Directory(root), allow_runs=True) as server:
        tab = tabs.open(server, "releases")
        tab.get_field("Select sales").check()
        tab.get_button("Promote 1 selected…").click()
        tab.get_field("Promote only if the evals pass").check()
        tab.get_button("Promote").click()
        expect(tab.dialog.get_by_role("alert")).to_contain_text("1 failed")
        assert directory.list_releases().labels == []
        tab.page.close()


def test_controls_follow_the_release_scope_and_the_page_follows_events(open_editor, agents, directory, home):
    directory.promote("production", ["base"])
    tab = open_editor("releases", token=create_token(home, "writer", ["write"]))
    expect(get_cell(tab, "sales")).to_have_text("Not released")
    directory.promote("production", ["sales"])
    expect(get_cell(tab, "sales")).to_contain_text("Current")
    expect(tab.get_button("Roll back")).to_have_count(0)
    expect(tab.main.get_by_role("checkbox")).to_have_count(0)
    tab.get_button("Show the diff").click()
    expect(tab.dialog.locator("ins")).to_have_text("+You answer customers.")
    expect(tab.dialog.locator("footer button")).to_have_text(["Close"])
    tab.page.close()

    tab = open_editor("releases", token=create_token(home, "releaser", ["release"]))
    get_cell(tab, "sales").click()
    tab.get_button("Remove…").click()
    tab.get_button("Remove").click()
    expect(get_cell(tab, "sales")).to_have_text("Not released")


def test_long_list_has_pages_and_a_damaged_label_names_its_file(open_editor, root, agents, directory):
    for number in range(60):
        write_file(agents / f"shop-{number:02}.md", make_profile_text(extends="sales"))
    directory.promote("production", ["base"])
    step_path = next((root / ".agent-releases/steps/production").iterdir())
    step_path.chmod(0o644)
    step_path.write_text(step_path.read_text().replace("base", "other"))
    tab = open_editor("releases")
    expect(tab.get_field("production")).to_contain_text(step_path.name)
    expect(tab.main.get_by_role("rowheader")).to_have_count(50)
    tab.get_button("Next agents").click()
    tab.expect_text("63 of 63 agents")
    expect(tab.get_button("Previous agents")).to_be_focused()
    tab.get_field("Filter agents").fill("SHOP-0")
    expect(tab.main.get_by_role("rowheader")).to_have_count(10)
