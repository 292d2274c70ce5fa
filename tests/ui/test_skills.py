"""Skills in the editor."""

import pytest
from playwright.sync_api import expect

from tests.helpers import make_profile_text, write_file
from tests.skills.builders import BINARY_DATA, make_skill_text, write_pdf_skill
from tests.ui.driver import assert_accessible


@pytest.fixture
def pdf(root, agents):
    write_file(agents / "invoices.md", make_profile_text(name="Invoices", skills="[pdf]"))
    return write_pdf_skill(root / "skills")


def test_profile_shows_its_skills_and_their_files(pdf, open_editor):
    write_file(pdf / "page.html", "<img src=x onerror=alert(1)>")
    tab = open_editor("agents/invoices")
    skill = tab.page.locator(".skill")
    skill.get_by_text("pdf", exact=True).click()
    skill.get_by_text("assets/blank.pdf").click()
    with tab.page.expect_download() as download:
        tab.get_button("Download").click()
    assert download.value.path().read_bytes() == BINARY_DATA
    skill.get_by_text("page.html").click()
    expect(skill.locator("pre")).to_have_text("<img src=x onerror=alert(1)>")
    assert_accessible(tab, "page.html")

    tab.get_link("Open pdf").click()
    tab.get_link("Files").click()
    tab.expect_text("6 files")
    write_file(pdf / "scripts/new.sh", "true")
    tab.expect_text("scripts/new.sh")


def test_main_file_has_drafts_and_history(pdf, open_editor):
    original = (pdf / "SKILL.md").read_text()
    tab = open_editor("skills/pdf%2Findex")
    tab.get_field("Instructions").fill("Sign the form.")
    expect(tab.page.locator(".save-bar")).to_contain_text("Invoices")
    tab.page.reload()
    expect(tab.get_field("Instructions")).to_have_value("Sign the form.")
    tab.save()
    assert (pdf / "SKILL.md").read_text() == make_skill_text("pdf", "Sign the form.")

    tab.get_link("History").click()
    tab.get_button("Restore this version").click()
    expect(tab.get_field("Instructions")).to_have_value("Fill the form.")
    assert (pdf / "SKILL.md").read_text() == original
