"""A listing reuses the hashes of an earlier one only while nothing that an agent gets has changed."""

import pytest

from tests.helpers import make_profile_text, write_file

FILES = {
    "agents/base.md": make_profile_text("Base.", include="style"),
    "agents/child.md": make_profile_text("Child.", extends="base", skills="[pdf]"),
    "prompts/style.md": "Style.",
    "skills/pdf/SKILL.md": make_profile_text("Fill it.", name="pdf", description="Fills forms."),
    "skills/pdf/forms.txt": "Forms.",
}


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("agents/child.md", make_profile_text("Child.", extends="base", skills="[pdf]", color="red"), "changed"),
        ("agents/base.md", make_profile_text("Another base.", include="style"), "changed"),
        ("prompts/style.md", "Another style.", "changed"),
        ("prompts/ask.md", "Another mode.", "changed"),
        ("skills/pdf/forms.txt", "Other forms.", "changed"),
        ("prompts/ask.md", "---\nname: [\n---\n", "broken"),
        ("skills/pdf/SKILL.md", "---\nname: [\n---\n", "broken"),
        ("agents/other.md", make_profile_text("Other."), "current"),
    ],
)
def test_status_follows_an_edit_after_a_listing(directory, root, path, text, expected):
    def get_status():
        return next(row for row in directory.list_releases().agents if row.id == "child").releases["production"].status

    for initial_path, initial_text in FILES.items():
        write_file(root / initial_path, initial_text)
    directory.promote("production", ["child"])
    assert get_status() == "current"
    write_file(root / path, text)
    assert get_status() == expected
