"""Recovery of drafts after conflicts, outages, external changes and deletes."""

from playwright.sync_api import expect

from directory import Directory
from tests.helpers import make_profile_text, start_server, wait_until, write_file
from tests.ui.driver import intercept_request


def test_concurrent_edits_in_two_tabs_are_merged(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Old.", name="A"))
    first = open_editor("agents/a")
    first.get_field("System prompt").fill("From the first.")
    second = open_editor("agents/a")
    expect(second.get_field("System prompt")).to_have_value("Old.")
    second.get_field("System prompt").fill("From the second.")
    second.get_field("Name").fill("B")
    second.save()

    first.expect_text("changed elsewhere")
    first.page.reload()
    first.get_button("Save").click()
    expect(first.dialog.locator("[data-side] pre")).to_have_text(["Old.", "From the first.", "From the second."])
    first.get_button("Keep editing").click()
    expect(first.get_field("System prompt")).to_have_value("From the first.")
    assert path.read_text() == make_profile_text("From the second.", name="B")

    first.get_button("Compare").click()
    first.dialog.get_by_role("radio", name="Mine").check()
    first.get_button("Save merged").click()
    expect(second.get_field("System prompt")).to_have_value("From the first.")
    assert path.read_text() == make_profile_text("From the first.", name="B")


def test_draft_survives_reload_and_tab_close(open_editor, agents):
    write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Typed.")
    tab.page.reload()
    expect(tab.get_field("System prompt")).to_have_value("Typed.")
    tab.get_button("New profile").click()
    expect(tab.get_field("Name")).to_have_value("")
    tab.get_field("Name").fill("Half done")
    tab.page.close()

    tab = open_editor()
    tab.sidebar_list.get_by_text("Half done").click()
    expect(tab.get_field("Name")).to_have_value("Half done")
    tab.sidebar_list.get_by_text("Test").click()
    expect(tab.get_field("System prompt")).to_have_value("Typed.")
    tab.expect_text("was recovered")
    tab.get_button("Discard").click()
    expect(tab.get_field("System prompt")).to_have_value("Old.")
    tab.get_button("Undo").click()
    tab.save()
    assert (agents / "a.md").read_text() == make_profile_text("Typed.")


def test_offline_banner_and_reconnect(tabs, root, tmp_path):
    tabs.expect_failed_requests()
    path = write_file(root / "agents" / "a.md", make_profile_text("Old."))
    with start_server(Directory(root)) as server:
        tab = tabs.open(server, "agents/a")
    tab.expect_text("Offline")
    tab.get_field("System prompt").fill("Typed offline.")
    tab.get_button("Save").click()
    tab.expect_text("Not saved")
    tab.get_link("Source").click()
    tab.expect_text("This view needs the server")
    tab.get_link("Form").click()

    write_file(tmp_path / "other" / "agents" / "a.md", make_profile_text("Another project."))
    with start_server(Directory(tmp_path / "other"), port=server.port):
        expect(tab.get_field("System prompt")).to_have_value("Another project.")
    with start_server(Directory(root), port=server.port):
        expect(tab.preview).to_contain_text("Typed offline.")
        expect(tab.page.get_by_text("Offline.", exact=True)).to_be_hidden()
        tab.save()
    assert path.read_text() == make_profile_text("Typed offline.")


def test_external_changes_appear_without_overwriting_draft(open_editor, agents):
    write_file(agents / "base.md", make_profile_text("Base."))
    path = write_file(agents / "a.md", make_profile_text("Old.", extends="base"))
    tab = open_editor("agents/a")
    write_file(path, make_profile_text("Outside.", extends="base"))
    expect(tab.get_field("System prompt")).to_have_value("Outside.")

    tab.get_field("System prompt").fill("Typed.")
    write_file(agents / "base.md", make_profile_text("A newer base."))
    expect(tab.preview).to_contain_text("A newer base.")
    write_file(path, make_profile_text("Outside again.", extends="base"))
    tab.expect_text("changed elsewhere")
    path.unlink()
    tab.expect_text("deleted or renamed while you were editing")
    expect(tab.get_field("System prompt")).to_have_value("Typed.")
    tab.save()
    assert path.read_text() == make_profile_text("Typed.", extends="base")


def test_history_restores_a_version_and_a_deleted_profile(open_editor, server, agents):
    path = write_file(agents / "a.md", make_profile_text("First.", name="A"))
    write_file(agents / "child.md", make_profile_text(name="Child", extends="a"))
    server.http.patch("/v1/agents/a", json={"body": "Second.\n"}).raise_for_status()
    tab = open_editor("agents/a/history")
    expect(tab.main.locator("ins")).to_have_text("+First.")
    tab.get_button("Restore this version").click()
    expect(tab.get_field("System prompt")).to_have_value("First.")

    tab.get_button("Delete").click()
    expect(tab.dialog).to_contain_text("This breaks Child")
    tab.get_button("Delete profile").click()
    tab.expect_text("1 needs repair")
    assert not path.exists()
    tab.get_link("Trash").click()
    tab.main.get_by_role("link", name="A profile").click()
    tab.get_button("Restore this version").click()
    expect(tab.get_field("System prompt")).to_have_value("First.")
    assert path.read_text() == make_profile_text("First.", name="A")


def test_eight_tabs_share_one_stream(open_editor, server, agents):
    write_file(agents / "a.md", make_profile_text("Old."))
    open_tabs = [open_editor("agents/a") for _ in range(8)]
    open_tabs.pop(0).page.close()  # This tab started the event stream.
    write_file(agents / "a.md", make_profile_text("New."))
    for tab in open_tabs:
        expect(tab.get_field("System prompt")).to_have_value("New.")
    assert server.app.broadcaster.subscriber_count == 1


def test_edits_during_save_request_remain_a_draft(open_editor, agents):
    text = "---\r\n# Local\r\nname: A # b\r\n---\r\nOld.\r\n"
    path = write_file(agents / "a.md", text)
    tab = open_editor("agents/a")
    wait_for_route = intercept_request(tab, lambda request: request.method == "PUT")
    tab.get_field("System prompt").fill("One.\n")
    tab.get_button("Save").click()
    write_route = wait_for_route()
    tab.get_field("System prompt").fill("One.\nTwo.\n")
    write_route.continue_()
    expect(tab.page.locator("#toasts")).to_have_text("Saved")
    assert path.read_bytes().decode() == text.replace("Old.", "One.")
    tab.page.reload()
    tab.save()
    assert path.read_bytes().decode() == text.replace("Old.", "One.\r\nTwo.")


def test_edits_during_merge_request_are_merged(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Mine.")
    write_file(path, make_profile_text("Theirs."))
    wait_for_route = intercept_request(tab, lambda request: '"merge"' in (request.post_data or ""))
    tab.get_button("Compare").click()
    merge_route = wait_for_route()
    tab.get_field("System prompt").fill("Mine, and more.")
    merge_route.continue_()
    tab.dialog.get_by_role("radio", name="Mine").check()
    tab.get_button("Save merged").click()
    expect(tab.page.locator("#toasts")).to_have_text("Saved")
    assert path.read_text() == make_profile_text("Mine, and more.")


def test_drafts_stay_separate_without_web_locks(open_editor, tabs, agents):
    tabs.context.add_init_script("delete Navigator.prototype.locks")  # As over plain HTTP beyond localhost.
    write_file(agents / "a.md", make_profile_text("Old."))
    first = open_editor("agents/a")
    first.get_field("System prompt").fill("From the first.")
    second = open_editor("agents/a")
    second.get_field("System prompt").fill("From the second.")
    first.page.reload()
    expect(first.get_field("System prompt")).to_have_value("From the first.")


def test_draft_survives_rename_and_undone_delete(open_editor, agents):
    write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Typed.")
    tab.get_button("Rename").click()
    tab.get_field("New id").fill("b")
    tab.page.keyboard.press("Enter")
    expect(tab.main.locator(".title code")).to_have_text("b")
    tab.get_button("Delete").click()
    tab.get_button("Delete profile").click()
    tab.get_button("Undo").click()
    tab.expect_text("Restored")
    tab.save()
    assert {path.name: path.read_text() for path in agents.glob("*.md")} == {"b.md": make_profile_text("Typed.")}


def test_undo_survives_navigation_and_expires_on_next_edit(open_editor, agents):
    write_file(agents / "a.md", make_profile_text("Old."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Discarded.")
    tab.get_button("Discard").click()
    for name, path in (("iii", "agents/iii"), ("Test", "agents/a")):
        tab.navigate(path)
        expect(tab.get_field("Name")).to_have_value(name)
    tab.get_button("Undo").click()
    expect(tab.get_field("System prompt")).to_have_value("Discarded.")

    tab.get_button("Discard").click()
    expect(tab.get_field("System prompt")).to_have_value("Old.")
    expect(tab.get_button("Undo")).to_be_visible()
    tab.get_field("System prompt").fill("Later.")
    assert not tab.get_button("Undo").is_visible()


def test_unnamed_variable_survives_reload_merge_and_rejected_save(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("One.\nTwo."))
    tab = open_editor("agents/a")
    tab.get_field("System prompt").fill("Mine.\nTwo.")
    tab.get_button("Add a variable").click()
    tab.get_field("Value of variable").fill("A long text.")
    tab.page.reload()
    tab.get_link("Source").click()
    tab.expect_text("An edit is not in the source")
    tab.get_link("Form").click()
    write_file(path, make_profile_text("One.\nTheirs.", variables="{b: theirs}"))
    tab.get_button("Compare").click()
    tab.get_button("Save merged").click()
    tab.expect_text("Not saved")
    expect(tab.get_field("Value of b")).to_have_value("theirs")
    expect(tab.get_field("Value of variable")).to_have_value("A long text.")
    tab.get_field("Variable").last.fill("a")
    tab.save()
    assert path.read_text() == make_profile_text("Mine.\nTheirs.", variables="{b: theirs, a: A long text.}")


def test_latin_1_file_is_not_saved_with_replacement_characters(open_editor, agents):
    path = write_file(agents / "a.md", make_profile_text("Café").encode("latin-1"))
    tab = open_editor("agents/a")
    tab.get_button("Duplicate").click()
    tab.expect_text("Not saved yet")
    tab.get_button("Save").click()
    tab.expect_text("Not saved. Each \ufffd stands for a letter")
    tab.navigate("agents/a")
    expect(tab.get_field("Source")).to_have_value(make_profile_text("Caf\ufffd"))
    tab.get_field("Source").fill(make_profile_text("Caf\ufffd au lait"))
    tab.get_button("Save").click()
    tab.expect_text("Not saved. Each \ufffd stands for a letter")
    assert [file.read_bytes() for file in agents.glob("*.md")] == [make_profile_text("Café").encode("latin-1")]
    tab.get_field("Source").fill(make_profile_text("Café au lait"))
    tab.save()
    assert path.read_text("utf-8") == make_profile_text("Café au lait")


def test_page_converges_when_reading_from_lagging_replica(tabs, root, tmp_path):
    write_file(root / "agents" / "a.md", make_profile_text("New."))
    replica_path = write_file(tmp_path / "behind" / "agents" / "a.md", make_profile_text("Old."))
    with (
        start_server(Directory(root), heartbeat=0.2) as streaming,
        start_server(Directory(tmp_path / "behind")) as lagging,
    ):

        def forward_to_replica(route):
            route.fulfill(response=route.fetch(url=route.request.url.replace(streaming.url, lagging.url)))

        tabs.context.route("**/v1/editor/**", forward_to_replica)
        tab = tabs.open(streaming, "agents/a")
        expect(tab.get_field("System prompt")).to_have_value("Old.")
        wait_until(lambda: streaming.app.broadcaster.subscriber_count)
        write_file(replica_path, make_profile_text("New."))
        expect(tab.get_field("System prompt")).to_have_value("New.")
        tab.page.close()
        tabs.context.unroute_all(behavior="ignoreErrors")
