"""The rules of `check` for skills."""

import json

import pytest

from tests.helpers import write_file
from tests.skills.builders import make_skill_text, write_pdf_skill


def test_reference_files_and_vendor_keys_pass(cli, pdf):
    vendor_keys = "allowed-tools: Bash(git:*) Read\ndisable-model-invocation: true\nmodel: opus\nmetadata: {a: 1}\n"
    write_file(pdf / "SKILL.md", make_skill_text("pdf", frontmatter=vendor_keys + "context: fork\nagent: Explore\n"))
    write_file(pdf / "references/huge.md", "x" * 300_000)
    write_file(pdf / "references/template.md", "---\nname: [\n---\n")
    write_file(pdf / "assets/sample/SKILL.md", "No frontmatter.")
    (pdf / "run").symlink_to("scripts/fill.py")
    assert "0 errors, 0 warnings" in cli("check").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Only a body.", "needs a `name`"),
        ("---\nname: pdf\n---\n", "needs a `description`"),
        (make_skill_text("PDF"), "must be lowercase"),
        (make_skill_text("p--df"), "single hyphens"),
        (make_skill_text("forms"), 'must match the directory name, "pdf"'),
        (f"---\nname: pdf\ndescription: {'x' * 1025}\n---\n", "the maximum is 1,024"),
        (make_skill_text("pdf", frontmatter="compatibility: [a]\n"), "`compatibility` must be a string"),
        (make_skill_text("pdf", frontmatter="metadata: text\n"), "`metadata` must be a mapping"),
    ],
    ids=lambda value: value[:20],
)
def test_specification_is_applied(cli, pdf, text, message):
    write_file(pdf / "SKILL.md", text)
    result = cli("check")
    assert result.exit_code == 1
    assert message in result.stdout


def test_broken_skill_names_its_cause_and_profiles(cli, pdf):
    (pdf / "data").symlink_to("../../agents")
    result = cli("check")
    assert "broken-skill: data is a symlink whose target is outside the skill" in result.stdout
    assert "It is listed by invoices" in result.stdout
    assert "1 error, 0 warnings" in result.stdout


@pytest.mark.parametrize("location", [".claude/skills", ".github/skills", "skills/.curated", ".agents/skills/team"])
def test_skill_that_is_not_read_is_reported(cli, root, location):
    write_pdf_skill(root / location)
    assert f"unread-skill: no profile can get 1 skill here ({location}/pdf)" in cli("check").stdout


def test_imported_linked_and_exported_copies_are_not_reported(cli, root, pdf):
    write_pdf_skill(root / ".claude/skills")
    (root / ".gemini").mkdir()
    (root / ".gemini/skills").symlink_to("../skills")
    write_file(root / ".agents/skills/diary/SKILL.md", make_skill_text("diary"))
    entry = {"target": "codex", "id": "diary", "sha256": "00"}
    write_file(root / ".agent-exports.json", json.dumps({"files": {".agents/skills/diary/SKILL.md": entry}}))
    assert "0 errors, 0 warnings" in cli("check").stdout


def test_secret_in_a_hidden_file_is_reported(cli, pdf):
    token = "ghp_" + "Zk3Qw8Lm2Xv7Rt5Yb9Nc4Hd6Jf1Gs0PaUeWi"
    write_file(pdf / "scripts/.env", f"A=1\nTOKEN={token}\n")
    output = cli("check").stdout
    assert "skills/pdf/scripts/.env:2: error secret" in output
    assert token not in output
