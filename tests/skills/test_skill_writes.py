"""Editing SKILL.md."""

import pytest

from directory import InvalidInputError, StaleRevisionError
from tests.helpers import read_directory_tree
from tests.skills.builders import PDF_USERS, make_skill_text, write_pdf_skill


def test_update_is_revision_checked_and_can_be_restored(profiles, pdf):
    original = profiles.get_skill_source("pdf")
    original_digest = profiles.get("invoices").skills_digest
    response = profiles.update_skill("pdf", make_skill_text("other"), revision=original.revision)
    assert response.affected == PDF_USERS
    assert [warning.rule for warning in response.warnings] == ["skill-spec"]
    assert profiles.get("invoices").skills_digest != original_digest
    with pytest.raises(StaleRevisionError):
        profiles.update_skill("pdf", "Stale.", revision=original.revision)

    assert [version.revision for version in profiles.list_skill_history("pdf").versions] == [original.revision]
    assert profiles.past_version("skills", "pdf/index", original.revision).content == original.content
    profiles.restore_skill("pdf", original.revision)
    assert profiles.get("invoices").skills_digest == original_digest


def test_skill_in_shared_directory_is_written_in_place(directory, root):
    pdf = write_pdf_skill(root / ".agents/skills")
    original = directory.get_skill_source("pdf")
    directory.update_skill("pdf", make_skill_text("pdf", "New."))
    assert (pdf / "SKILL.md").read_text().endswith("New.\n")
    assert [version.revision for version in directory.list_skill_history("pdf").versions] == [original.revision]
    directory.restore_skill("pdf", original.revision)
    assert (pdf / "SKILL.md").read_text() == original.content
    assert not (root / "skills").exists()


def test_deleted_main_file_is_restored_to_its_path(directory, pdf):
    revision = directory.update_skill("pdf", make_skill_text("pdf", "New.")).revision
    (pdf / "SKILL.md").unlink()
    directory.restore_skill("pdf/index", revision)
    assert (pdf / "SKILL.md").read_text().endswith("New.\n")


@pytest.mark.parametrize(
    ("id", "content"), [("../agents/writer", "Text."), ("/pdf", "Text."), ("pdf", "---\nname: [\n---\n")]
)
def test_rejected_update_changes_nothing(directory, root, pdf, id, content):
    before = read_directory_tree(root)
    with pytest.raises(InvalidInputError):
        directory.update_skill(id, content)
    assert read_directory_tree(root) == before


def test_draft_keeps_other_keys_and_names_the_profiles(directory, pdf):
    text = make_skill_text("pdf", "Old.", frontmatter="allowed-tools: Bash(git:*) Read  # why\n")
    directory.update_skill("pdf", text)
    review = directory.draft("skills", "pdf", body="New.").review
    assert review.content == text.replace("Old.", "New.")
    assert review.affected == PDF_USERS
