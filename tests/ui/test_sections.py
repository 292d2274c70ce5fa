"""Overriding, removing and locking sections in the editor."""

from playwright.sync_api import expect

from directory import Directory
from tests.helpers import make_profile_text, start_server, write_file
from tests.ui.driver import assert_accessible

BASE = "## Security\nNo secrets.\n\n## Testing\nUse pytest.\n\n## Examples\nSee {{customer}}.\n\n## Output\nBe brief."


def write_profiles(root, child_body="", **child_keys):
    write_file(root / "prompts" / "style.md", "Plain words.")
    keys = {"name": "Base", "include": "[style]", "sections": "{lock: [Security]}", "required_variables": "[customer]"}
    write_file(root / "agents" / "base.md", make_profile_text(BASE, **keys))
    write_file(root / "agents" / "go.md", make_profile_text(child_body, name="Go", extends="base", **child_keys))


def test_preview_overrides_and_removes_inherited_sections(open_editor, server, root):
    write_profiles(root)
    tab = open_editor("agents/go")
    expect(tab.preview).to_contain_text("Locked by Base")
    expect(tab.get_button("Override the section Security")).to_have_count(0)
    tab.get_button("Override the section Testing").click()
    expect(tab.get_field("System prompt")).to_have_value("## Testing\nUse pytest.")
    expect(tab.get_field("System prompt")).to_be_focused()
    tab.page.keyboard.type(" And vet.")
    assert_accessible(tab, "written here, replaces “Testing”")
    tab.preview.get_by_text("Formatted").click()
    expect(tab.preview.get_by_role("heading", name="Examples")).to_be_visible()
    tab.get_button("Remove the section Examples").click()
    expect(tab.preview).not_to_contain_text("Examples")
    tab.select_option("Sections appended to", "Output")
    expect(tab.get_field("System prompt")).to_have_value("## Testing\nUse pytest. And vet.\n\n## Output")
    tab.select_option("Locked sections", "Testing")
    tab.get_button("Remove style").click()
    tab.save()

    profile = server.http.get("/v1/agents/go?raw=true").json()
    assert "sections: {replace: [Testing], remove: [Examples], append: [Output], lock: [Testing]}" in profile["raw"]
    assert "include: {remove: [style]}" in profile["raw"]
    expected = "## Security\nNo secrets.\n\n## Testing\nUse pytest. And vet.\n\n## Output\nBe brief."
    assert profile["system_prompt"] == expected


def test_renaming_a_heading_names_the_broken_child_before_the_save(open_editor, root):
    write_profiles(root, "## Testing\nUse go test.", sections="{replace: [Testing]}")
    tab = open_editor("agents/base")
    tab.get_field("System prompt").fill(BASE.replace("Testing", "Tests"))
    tab.get_button("Save").click()
    expect(tab.dialog).to_contain_text("This breaks Go")
    expect(tab.dialog).to_contain_text('Did you mean "Tests"?')
    assert "## Testing" in (root / "agents" / "base.md").read_text()


def test_override_updates_the_source_view(open_editor, root):
    write_profiles(root)
    tab = open_editor("agents/go/source")
    tab.get_field("Source").fill(make_profile_text("Typed.", extends="base"))
    tab.get_button("Override the section Output").click()
    expected = make_profile_text("Typed.\n\n## Output\nBe brief.", extends="base", sections="{replace: [Output]}")
    expect(tab.get_field("Source")).to_have_value(expected)


def test_try_it_asks_for_required_variables(tabs, root):
    write_profiles(root, harness="echo")
    with start_server(Directory(root), allow_runs=True) as server:
        tab = tabs.open(server, "agents/go/try")
        tab.get_field("Value of customer").fill("Acme")
        expect(tab.main.get_by_role("combobox")).to_contain_text("echo (default)")
        tab.get_field("Task").fill("Hi")
        with tab.page.expect_response("**/v1/runs") as response:
            tab.get_button("Run").click()
        assert response.value.ok
        assert response.value.request.post_data_json["variables"] == {"customer": "Acme"}
        tab.page.close()
