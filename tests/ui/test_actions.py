"""Confirmations, preconditions and results of saves, restores and deletes."""

import pytest
from playwright.sync_api import expect

from tests.helpers import make_profile_text, write_file
from tests.ui.driver import intercept_request


def record_requests(tab, method, suffix):
    """Return a list that collects the JSON bodies of matching requests."""
    bodies = []

    def record_request(request):
        if request.method == method and request.url.endswith(suffix):
            bodies.append(request.post_data_json)

    tab.page.on("request", record_request)
    return bodies


def test_save_confirms_broken_chain_or_empty_prompt(open_editor, agents):
    path = write_file(agents / "base.md", make_profile_text("Base.", name="Base"))
    write_file(agents / "child.md", make_profile_text("", name="Child", extends="base"))
    tab = open_editor("agents/base/source")
    tab.get_field("Source").fill(make_profile_text("Base.", name="Base", include="[guard]"))
    tab.page.keyboard.press("Control+s")
    expect(tab.dialog).to_contain_text("This breaks Base, Child")
    tab.get_button("Cancel").click()
    assert path.read_text() == make_profile_text("Base.", name="Base")

    tab.get_field("Source").fill(make_profile_text("{{text}}", name="Base", variables="{text: ''}"))
    tab.get_button("Save").dblclick()
    expect(tab.dialog).to_contain_text("has an empty prompt")
    tab.get_button("Save anyway").click()
    tab.expect_text("Saved. 1 other profile changed too.")
    assert path.read_text() == make_profile_text("{{text}}", name="Base", variables="{text: ''}")


def test_restore_confirms_reference_to_renamed_parent(open_editor, server, agents):
    write_file(agents / "base.md", make_profile_text("Base."))
    path = write_file(agents / "child.md", make_profile_text(name="Child", extends="base"))
    server.http.post("/v1/agents/base/rename", json={"to": "root"}).raise_for_status()
    tab = open_editor("agents/child/history")
    tab.get_button("Restore this version").click()
    expect(tab.dialog).to_contain_text("This breaks Child")
    tab.get_button("Cancel").click()
    assert path.read_text() == make_profile_text(name="Child", extends="root")


def test_save_completes_after_leaving_the_page(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("New.")
    tab.get_button("Save").evaluate("button => { button.click(); location.hash = '#/map' }")
    expect(tab.page.locator("#toasts")).to_have_text("Saved")
    assert path.read_text() == make_profile_text("New.")


@pytest.mark.parametrize("is_offline_afterwards", [False, True])
def test_create_with_a_lost_response_makes_one_profile(open_editor, tabs, agents, is_offline_afterwards):
    tabs.expect_failed_requests()
    tab = open_editor()
    tab.get_button("New profile").click()
    tab.get_field("Name").fill("Cut")
    tab.get_field("System prompt").fill("First.")

    def drop_response(route):
        route.fetch()
        if is_offline_afterwards:
            tab.page.route("**/v1/editor/outline*", lambda outline_route: outline_route.abort())
        route.abort("connectionreset")

    tab.page.route("**/v1/agents", drop_response, times=1)
    tab.get_button("Save").click()
    if is_offline_afterwards:
        tab.expect_text("Not saved. The server did not respond.")
        tab.page.unroute_all(behavior="ignoreErrors")
        tab.page.reload()
        tab.get_field("System prompt").fill("Second.")
        tab.get_button("Save").click()
    expect(tab.main.locator(".title code")).to_have_text("cut")
    assert [path.name for path in agents.glob("*.md")] == ["cut.md"]
    assert ("Second." if is_offline_afterwards else "First.") in (agents / "cut.md").read_text()


def test_overwritten_save_is_reported_and_recoverable(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Mine.")
    tab.save()
    write_file(path, make_profile_text("Mine.\nAppended."))
    expect(tab.get_field("System prompt")).to_have_value("Mine.\nAppended.")
    expect(tab.get_button("Bring it back")).to_be_hidden()

    write_file(path, make_profile_text("Old."))
    tab.expect_text("Your last save was replaced")
    tab.get_button("Bring it back").click()
    expect(tab.get_field("System prompt")).to_have_value("Mine.")
    tab.save()
    assert path.read_text() == make_profile_text("Mine.")


def test_second_restore_from_trash_confirms_overwrite(open_editor, server, agents):
    path = write_file(agents / "a.md", make_profile_text("Deleted."))
    server.http.delete("/v1/agents/a").raise_for_status()
    tab = open_editor("trash/agents/a")
    restores = record_requests(tab, "POST", "/restore")
    tab.get_button("Restore this version").dblclick()
    tab.get_field("System prompt").fill("Newer.")
    tab.save()
    newer_revision = server.http.get("/v1/agents/a").json()["revision"]
    tab.page.go_back()
    tab.get_button("Restore this version").click()
    expect(tab.dialog.locator("del")).to_have_text("-Newer.")
    assert path.read_text() == make_profile_text("Newer.")
    tab.get_button("Restore anyway").click()
    expect(tab.get_field("System prompt")).to_have_value("Deleted.")
    expect(tab.get_button("Bring it back")).to_be_hidden()
    assert [body["replaces"] for body in restores] == ["", newer_revision]


def test_undo_of_delete_confirms_if_id_was_reused(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Deleted."))
    tab = open_editor("agents/a")
    tab.get_button("Delete").click()
    tab.get_button("Delete profile").click()
    expect(tab.get_button("Undo")).to_be_visible()
    write_file(path, make_profile_text("Newer."))
    tab.get_button("Undo").click()
    expect(tab.dialog).to_contain_text("A newer profile has this id")
    tab.get_button("Cancel").click()
    assert path.read_text() == make_profile_text("Newer.")


def test_forced_delete_confirms_id_reassignment(open_editor, agents):
    path = write_file(agents / "base.md", make_profile_text("First."))
    write_file(agents / "team" / "base.md", make_profile_text("Second."))
    write_file(agents / "child.md", make_profile_text(extends="base"))
    tab = open_editor("agents/base")
    tab.get_button("Delete").click()
    expect(tab.dialog).to_contain_text('would take over the id "base"')
    tab.get_button("Delete profile").click()
    expect(tab.get_field("System prompt")).to_have_value("Second.")
    assert not path.exists()


@pytest.mark.parametrize(("choice", "kept_count"), [("Keep draft and restore", 1), ("Discard draft and restore", 0)])
def test_restore_confirms_if_draft_is_open(open_editor, server, agents, choice, kept_count):
    write_file(agents / "a.md", make_profile_text("First."))
    server.http.patch("/v1/agents/a", json={"body": "Second.\n"}).raise_for_status()
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Draft.")
    tab.get_link("History").click()
    tab.get_button("Restore this version").click()
    tab.get_button(choice).click()
    expect(tab.get_field("System prompt")).to_have_value("First.")
    expect(tab.page.get_by_text("changed elsewhere")).to_be_hidden()
    expect(tab.get_button("Open that draft")).to_have_count(kept_count)


def test_outside_edit_during_a_save_is_shown(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Mine.")
    # The save stays in progress until this request for the list of files completes.
    wait_for_outline = intercept_request(tab, lambda request: "/outline" in request.url and "Mine." in path.read_text())
    tab.save()
    route = wait_for_outline()
    write_file(path, make_profile_text("Theirs."))
    route.continue_()
    expect(tab.get_field("System prompt")).to_have_value("Theirs.")
