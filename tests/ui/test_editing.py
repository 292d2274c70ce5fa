"""Editing profiles in the form view and the source view."""

import re

from playwright.sync_api import expect

from directory import Directory
from tests.helpers import make_profile_text, write_file


def test_three_level_chain_created_in_the_form_resolves(open_editor, server):
    tab = open_editor()
    tab.get_link("Write your first profile").click()
    expect(tab.get_field("Name")).to_be_focused()
    tab.page.keyboard.type("Company rules")
    expect(tab.get_field("Id")).to_have_value("company-rules")
    tab.get_field("System prompt").fill("You work for {{company}}.")
    expect(tab.preview.locator("mark.missing")).to_have_text("{{company}}")
    tab.get_button("Give it a value").click()
    tab.page.keyboard.type("Acme")
    tab.select_option("Tools", "Read")
    tab.select_option("Tools", "Bash")
    tab.get_field("Model").fill("large")
    tab.save()

    tab.get_button("Extend this").click()
    expect(tab.get_field("Extends")).to_have_value("company-rules")
    expect(tab.get_field("Model")).to_have_attribute("placeholder", "large")
    tab.expect_text("From Company rules")
    tab.get_field("Name").fill("Support")
    tab.get_field("System prompt").fill("Help customers.")
    tab.get_button("Remove Bash").click()
    tab.get_field("Inherit").first.focus()  # Saving must not reselect this mode, which would drop the removal.
    tab.page.keyboard.press("Control+s")

    expect(tab.page).to_have_url(re.compile("#/agents/support$"))
    tab.get_button("New profile").click()
    expect(tab.get_field("Name")).to_have_value("")
    tab.get_field("Name").fill("Refunds & returns")
    tab.select_option("Extends", "Support")
    tab.get_field("Value of company").fill("Acme Europe")
    tab.get_field("System prompt").fill("Handle refunds.")
    expect(tab.preview).to_contain_text("You work for Acme Europe.")
    tab.page.keyboard.press("Control+s")
    expect(tab.page).to_have_url(re.compile("#/agents/refunds-returns$"))

    child = server.http.get("/v1/agents/refunds-returns?raw=true").json()
    assert child["system_prompt"] == "You work for Acme Europe.\n\nHelp customers.\n\nHandle refunds."
    assert child["chain"] == ["company-rules", "support", "refunds-returns"]
    assert child["tools"] == ["Read"]
    assert child["raw"] == (
        "---\nname: Refunds & returns\nextends: support\nvariables: {company: Acme Europe}\n---\nHandle refunds.\n"
    )


def test_saving_builtin_creates_revertible_copy(open_editor, server, agents):
    original = server.http.get("/v1/agents/iii-minimal/prompt").text
    write_file(agents / "child.md", make_profile_text(name="Child", extends="iii-minimal"))
    tab = open_editor("agents/iii-minimal")
    tab.expect_text("Saving makes a copy")
    expect(tab.get_button("Delete")).to_be_disabled()
    tab.get_field("System prompt").fill("Be brief.")
    tab.expect_text("Saving also changes Child")
    tab.save()
    assert server.http.get("/v1/agents/child/prompt").text == "Be brief.\n\nBody."

    tab.get_button("Revert to built-in").click()
    expect(tab.dialog.locator("del")).to_have_text("-Be brief.")
    expect(tab.dialog).to_contain_text("This also changes Child")
    tab.get_button("Revert").click()
    expect(tab.get_field("System prompt")).to_have_value(original)
    assert not (agents / "iii-minimal.md").exists()


def test_invalid_file_and_broken_chain_can_be_repaired(open_editor, server, agents):
    write_file(agents / "base.md", "---\r\nname: Base\r\nname: Twice\r\nextends: gone\r\n---\r\nBase.\r\n")
    write_file(agents / "child.md", make_profile_text(name="Child", extends="base"))
    tab = open_editor("agents/child")
    tab.expect_text("2 need repair")
    expect(tab.preview).to_contain_text("D415")
    tab.get_link("Open base").click()

    expect(tab.get_field("Source")).to_be_focused()
    tab.page.keyboard.press("Shift+ArrowDown")  # The caret is on the line of the error.
    tab.page.keyboard.press("Delete")
    tab.save()
    assert (agents / "base.md").read_bytes() == b"---\r\nname: Base\r\nextends: gone\r\n---\r\nBase.\r\n"

    tab.get_link("Form").click()
    expect(tab.get_field("Extends")).to_have_accessible_description(re.compile("does not exist"))
    tab.get_field("Extends").click()
    expect(tab.page.get_by_role("option")).to_have_text([re.compile("iii$"), re.compile("iii-minimal$")])
    tab.get_field("Extends").fill("")
    tab.save()
    expect(tab.page.get_by_text("need repair")).to_be_hidden()
    assert server.http.get("/v1/agents/child/prompt").text == "Base.\n\nBody."


def test_id_conflict_is_resolved_by_rename(open_editor, server, agents):
    write_file(agents / "web" / "check.md", make_profile_text("Web."))
    write_file(agents / "api" / "check.md", make_profile_text("API."))
    tab = open_editor("agents/check")
    tab.main.get_by_role("link", name="web-check").click()
    tab.get_button("Rename").click()
    tab.get_field("New id").fill("browser-check")
    tab.page.keyboard.press("Enter")
    tab.expect_text("Renamed to browser-check")
    assert server.http.get("/v1/agents/check/prompt").text == "API."


def test_form_save_preserves_unedited_bytes(open_editor, agents):
    text = "\ufeff---\r\n# Local\r\nName: 'Old' # b\r\nowner: {team: a}\r\ntools: Read, LS\r\n---\r\n\r\nOne.\r\nTwo."
    path = write_file(agents / "a.md", text)
    tab = open_editor("agents/a")
    tab.select_option("Tools", "Bash")
    tab.get_button("Remove Bash").click()
    tab.get_field("Name").fill("New")
    tab.get_field("System prompt").fill("One.\nBetween.\nTwo.")
    tab.save()
    assert path.read_bytes().decode() == text.replace("Old", "New").replace("Two", "Between.\r\nTwo")


def test_every_key_has_a_field(open_editor, server, root):
    write_file(
        root / "agents" / "base.md",
        make_profile_text(name="Base", model="small", skills="[a, b]", policy="{budgets: {}}"),
    )
    write_file(root / "agents" / "child.md", make_profile_text(extends="base", model="large"))
    write_file(root / "prompts" / "style.md", "Be plain.")
    write_file(root / "skills" / "deploy" / "SKILL.md", "# Deploy")
    tab = open_editor("agents/child")
    tab.expect_text("Overrides Base")
    tab.get_button("Clear").click()
    tab.select_option("Logo", "🧪")
    tab.get_field("Description").fill("Yes: no # really")
    tab.select_option("Fragments", "style")
    tab.select_option("Skills", "deploy")
    tab.get_button("Remove a").click()
    tab.select_option("Disallowed tools", "Bash")
    tab.select_option("Reasoning effort", "high")
    tab.get_field("Harness").fill("echo")
    tab.page.get_by_role("heading", name="Appearance").click()
    tab.get_field("teal").check()
    tab.get_field("docs").check()
    tab.get_field("Composer placeholder").fill("Ask")
    tab.get_field("Hidden").check()
    tab.page.get_by_role("heading", name="Policy and other keys").click()
    tab.get_field("Policy").fill("completion:\n  max_steps: 5")
    tab.get_button("Add a key").click()
    tab.page.keyboard.type("retries")
    tab.get_field("Value of retries").fill("3")
    expect(tab.preview).to_contain_text(re.compile("From Base.*budgets.*Written here.*max_steps: 5", re.S))
    tab.get_field("Functions").fill("mail::send")  # This text is uncommitted when Ctrl-S is pressed.
    tab.page.keyboard.press("Control+s")
    tab.expect_text("Hidden (1)")

    expected = {
        "logo": "🧪",
        "description": "Yes: no # really",
        "model": "small",
        "include": ["style"],
        "skills": ["b", "deploy"],
        "disallowed_tools": ["Bash"],
        "functions": ["mail::send"],
        "reasoning_effort": "high",
        "harness": "echo",
        "color": "teal",
        "icon": "docs",
        "composer_placeholder": "Ask",
        "hidden": True,
        "extra": {"retries": 3},
    }
    saved = server.http.get("/v1/agents/child").json()
    assert {key: saved[key] for key in expected} == expected
    assert saved["policies"][1]["policy"] == {"completion": {"max_steps": 5}}


def test_validation_error_is_shown_on_its_field_and_preserves_input(open_editor, agents):
    write_file(agents / "taken.md", make_profile_text())
    tab = open_editor("agents/+a")
    tab.get_field("System prompt").fill("Kept.")
    tab.get_button("Save").click()
    expect(tab.get_field("Name")).to_be_focused()
    expect(tab.get_field("Name")).to_have_accessible_description("The frontmatter needs a name.")
    tab.get_field("Name").fill("Taken")
    expect(tab.get_field("Id")).to_have_value("taken-2")
    tab.get_field("Logo").fill("abc")
    expect(tab.get_field("Logo")).to_have_accessible_description(re.compile("single emoji"))
    tab.get_field("Id").fill("taken")
    expect(tab.get_field("Id")).to_have_accessible_description(re.compile("already exists"))
    expect(tab.get_field("System prompt")).to_have_value("Kept.")
    assert [path.name for path in agents.iterdir()] == ["taken.md"]


def test_duplicate_rename_and_system_prompts(open_editor, tabs, server, agents):
    tabs.expect_failed_requests()
    write_file(agents / "a.md", "---\nname: A # ours\ninclude: [style]\n---\nBody.\n")
    tab = open_editor("agents/a")
    tab.get_link("style").click()  # The fragment does not exist, so the link creates it.
    tab.get_field("System prompt").fill("Be plain.")
    tab.expect_text("Saving also changes A")
    tab.save()
    tab.get_button("Rename").click()
    tab.get_field("New id").fill("Two words")
    tab.page.keyboard.press("Enter")
    expect(tab.dialog).to_contain_text("is not a valid id")
    tab.get_field("New id").fill("voice")
    tab.page.keyboard.press("Enter")
    expect(tab.page).to_have_url(re.compile("#/system-prompts/voice$"))

    tab.preview.get_by_role("link", name="A").click()
    expect(tab.get_field("Name")).to_have_value("A")
    tab.get_button("Duplicate").click()
    tab.save()
    assert (agents / "a-copy.md").read_text() == "---\nname: A copy # ours\ninclude: [voice]\n---\nBody.\n"
    assert server.http.get("/v1/agents/a-copy/prompt").text == "Be plain.\n\nBody."


def test_copy_button_copies_resolved_prompt(open_editor, server, tabs, agents):
    write_file(agents / "a.md", make_profile_text("🙂 {{x}} and {{y}}.", extends="iii-minimal", variables="{x: one}"))
    tabs.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab = open_editor("agents/a")
    tab.get_field("Ask").check()
    prompt = server.http.get("/v1/agents/a/prompt?mode=ask").text
    expect(tab.preview).to_contain_text(f"{len(prompt):,} characters")
    expect(tab.preview.locator("mark")).to_have_text(["one", "{{y}}"])
    tab.get_button("Copy").click()
    tab.expect_text("Copied")
    assert tab.page.evaluate("navigator.clipboard.readText()") == prompt


def test_new_fragment_is_included_in_originating_profile(open_editor, agents):
    tab = open_editor()
    tab.get_button("New profile").click()
    tab.get_field("Name").fill("Company")
    tab.get_link("Write a fragment").click()
    tab.expect_text("Profiles include it by this")
    expect(tab.page.get_by_text("Unsaved changes")).to_be_hidden()
    tab.get_field("Name").fill("House style")
    tab.get_field("System prompt").fill("Be kind.")
    tab.get_button("Save").click()
    expect(tab.get_field("Name")).to_have_value("Company")
    expect(tab.preview).to_contain_text("Be kind.")
    assert "include" not in tab.page.url
    tab.save()
    assert Directory(agents.parent).get("company").system_prompt.strip() == "Be kind."


def test_duplicate_of_self_extending_profile_does_not_repeat_body(open_editor, directory, agents):
    write_file(agents / "iii-minimal.md", make_profile_text("Local.", name="House", extends="iii-minimal"))
    tab = open_editor("agents/iii-minimal")
    tab.get_button("Duplicate").click()
    tab.expect_text("Not saved yet")
    tab.save()
    assert directory.prompt("house-copy") == directory.prompt("iii-minimal")


def test_delete_names_successor_and_undo_restores_both_files(open_editor, directory, agents):
    write_file(agents / "check.md", make_profile_text("Top."))
    write_file(agents / "db/check.md", make_profile_text("Db."))
    write_file(agents / "child.md", make_profile_text(name="Child", extends="check"))
    tab = open_editor("agents/check")
    tab.get_button("Delete").click()
    expect(tab.dialog).to_contain_text("db/check.md would take over the id")
    expect(tab.dialog).to_contain_text("This also changes Child")
    tab.get_button("Delete profile").click()
    tab.get_button("Undo").click()
    tab.expect_text("Restored")
    assert [directory.prompt(id) for id in ("check", "db-check")] == ["Top.", "Db."]


def test_extending_shadowed_version_offers_to_clear_duplicate_body(open_editor, directory):
    original = directory.prompt("iii")
    tab = open_editor("agents/iii")
    tab.select_option("Extends", "the version that this copy shadows")
    tab.get_button("Clear the copy").click()
    expect(tab.get_field("System prompt")).to_have_value("")
    expect(tab.get_button("Clear the copy")).to_be_hidden()
    tab.save()
    assert directory.prompt("iii").strip() == original.strip()


def test_system_prompt_name_is_shown_and_can_be_changed(open_editor, root):
    path = write_file(root / "prompts" / "style.md", "---\nname: House style\n---\nBe plain.\n")
    tab = open_editor("system-prompts/style")
    expect(tab.get_field("Name")).to_have_value("House style")
    tab.get_field("Name").fill("Voice")
    tab.save()
    expect(tab.main.get_by_role("heading", level=1)).to_have_text("Voice")
    assert path.read_text() == "---\nname: Voice\n---\nBe plain.\n"


def test_form_keeps_comments_quotes_and_block_style(open_editor, agents):
    text = (
        "---\nname: A\ndescription: |\n  One.\nhidden: false # for now\nmodel: small # cheap\n"
        "variables:\n  max_findings: 10\n  strict: true\n  language: Go\n"
        "policy:\n  # Cheap\n  budgets: {max_total_cost_usd: 0.50}\n---\nBody.\n"
    )
    path = write_file(agents / "a.md", text)
    tab = open_editor("agents/a")
    expect(tab.get_field("Policy")).to_have_value("# Cheap\nbudgets: {max_total_cost_usd: 0.50}")
    tab.get_field("Policy").fill("# Cheap\n# budgets: {max_total_cost_usd: 0.50}\ncompletion: {}")
    tab.get_field("Description").fill("One.\nTwo.")
    tab.get_field("Value of language").fill("C")
    tab.get_field("Model").fill("")
    tab.page.get_by_role("heading", name="Appearance").click()
    tab.get_field("Hidden").check()
    tab.get_field("Hidden").uncheck()
    tab.save()
    changes = {
        "One.": "One.\n  Two.",
        "model: small ": "",
        "Go": "C",
        "budgets": "# budgets",
        "50}": "50}\n  completion: {}",
    }
    for old, new in changes.items():
        text = text.replace(old, new)
    assert path.read_text() == text


def test_blocked_profile_shows_its_error_once_and_can_be_repaired(open_editor, directory, agents):
    write_file(agents / "a.md", make_profile_text("<<<<<<< HEAD\nUse tabs.\n=======\nUse spaces.\n>>>>>>> other"))
    tab = open_editor("agents/a")
    expect(tab.main.locator("[data-key=body] .note")).to_have_text([re.compile("conflict marker")])
    expect(tab.get_field("System prompt")).to_have_attribute("aria-invalid", "true")
    tab.get_field("System prompt").fill("Use tabs.")
    tab.save()
    assert directory.prompt("a") == "Use tabs."
