"""Export copies the skills that profiles list, and import brings the tools' skills into the project."""

import json
import os
import shutil
import sys
import time

import pytest
import yaml

from directory import Directory
from tests.helpers import make_profile_text, write_file

SKILL_TEXT = "---\nname: pdf\ndescription: Reads PDF files.\n---\nRun scripts/run.sh.\r\n"
BINARY_DATA = b"\x89PNG\r\n\x1a\n\x00\xff"
ALL_TARGETS = ["claude", "copilot", "opencode", "gemini", "codex", "cursor"]
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def write_skill(directory, text=SKILL_TEXT):
    write_file(directory / "SKILL.md", text)
    write_file(directory / "assets/logo.png", BINARY_DATA)
    write_file(directory / "agents/grader.md", "---\nname: grader\n---\nGrade.")
    write_file(directory / "scripts/run.sh", "echo 1\n").chmod(0o755)
    return directory


def read_skill(directory):
    """Return the content and the executable bit of each file under `directory`."""
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory): (path.read_bytes(), bool(path.stat().st_mode & 0o100)) for path in files}


def read_frontmatter(path):
    return yaml.safe_load(path.read_text().split("---\n")[1])


def get_skill_actions(report):
    return {row.path: row.action for row in report.files if row.kind == "skill"}


@pytest.fixture
def skill(root, agents):
    """Return the directory of the project's skill `pdf`, which the profile `invoices` lists."""
    write_file(agents / "invoices.md", make_profile_text("Read invoices.", skills="[pdf]"))
    return write_skill(root / "skills/pdf")


def test_listed_skill_is_copied_with_modes_and_keys(directory, root, skill):
    write_skill(root / "skills/unlisted")
    write_file(skill / "__pycache__/run.pyc", "cached")
    report = directory.export(ALL_TARGETS)
    shutil.rmtree(skill / "__pycache__")
    assert report.ok
    assert get_skill_actions(report) == {".agents/skills/pdf": "written", ".claude/skills/pdf": "written"}
    assert read_skill(root / ".claude/skills/pdf") == read_skill(skill)
    assert read_skill(root / ".agents/skills/pdf") == read_skill(skill)
    assert read_frontmatter(root / ".claude/agents/invoices.md")["skills"] == ["pdf"]
    assert read_frontmatter(root / ".github/agents/invoices.agent.md")["skills"] == ["pdf"]
    rules = read_frontmatter(root / ".opencode/agents/invoices.md")["permission"]
    assert list(rules["skill"].items()) == [("*", "deny"), ("pdf", "allow")]
    assert "skills" not in read_frontmatter(root / ".gemini/agents/invoices.md")
    assert directory.export(ALL_TARGETS[::-1], check=True).ok


@pytest.mark.parametrize("keys", [{"disallowed_tools": "[Skill]"}, {"permission": "{skill: deny}"}])
def test_opencode_keeps_denial_of_skill_tool(directory, root, agents, skill, keys):
    write_file(agents / "invoices.md", make_profile_text("Read.", skills="[pdf]", **keys))
    directory.export(["opencode"])
    assert read_frontmatter(root / ".opencode/agents/invoices.md")["permission"]["skill"] == "deny"


def test_copy_follows_changes_to_content_mode_and_file_list(directory, root, skill):
    directory.export(["claude"])
    write_file(skill / "scripts/run.sh", "echo 2\n").chmod(0o644)
    shutil.rmtree(skill / "assets")
    write_file(skill / "assets", "now a file")
    assert not directory.export(["claude"], check=True).ok
    assert (root / ".claude/skills/pdf/assets/logo.png").exists()
    assert directory.export(["claude"]).ok
    assert read_skill(root / ".claude/skills/pdf") == read_skill(skill)


def test_shared_copy_is_removed_with_its_last_agent(directory, root, agents, skill):
    directory.export(["gemini", "codex"])
    write_file(agents / "invoices.md", make_profile_text("Read invoices."))
    assert get_skill_actions(directory.export(["gemini"])) == {}
    assert get_skill_actions(directory.export(["codex"])) == {".agents/skills/pdf": "removed"}
    assert os.listdir(root / ".agents/skills") == []


def test_copy_is_never_read_back_as_project_skill(directory, root, skill):
    directory.export(["gemini"])
    shutil.rmtree(skill)
    assert directory.list_skills().skills == []
    assert get_skill_actions(directory.export(["gemini"])) == {".agents/skills/pdf": "removed"}


@pytest.mark.parametrize("is_still_listed", [True, False])
def test_edited_copy_stays_whole(directory, root, agents, skill, is_still_listed):
    directory.export(["claude"])
    copy = root / ".claude/skills/pdf"
    write_file(copy / "scripts/run.sh", "echo 9\n")
    expected = read_skill(copy)
    write_file(skill / "SKILL.md", SKILL_TEXT + "More.")
    if not is_still_listed:
        (agents / "invoices.md").unlink()
    assert get_skill_actions(directory.export(["claude"])) == {".claude/skills/pdf/scripts/run.sh": "kept"}
    assert read_skill(copy) == expected


def test_hand_written_skill_is_not_changed(directory, root, skill):
    path = write_file(root / ".claude/skills/pdf/SKILL.md", "Mine.")
    assert not directory.export(["claude"]).ok
    assert read_skill(path.parent) == {path.relative_to(path.parent): (b"Mine.", False)}


def test_skill_that_lives_in_shared_directory_stays_a_source(directory, root, agents, skill, git):
    (root / ".agents").mkdir()
    (root / "skills").rename(root / ".agents/skills")
    git.commit()
    assert directory.export(["gemini", "claude"]).ok
    assert directory.export(["gemini"], ref="HEAD").ok
    (agents / "invoices.md").unlink()
    directory.export(["gemini", "claude"])
    assert [row.id for row in directory.list_skills().skills] == ["pdf/index"]


@pytest.mark.parametrize(("link", "target"), [(".claude/skills", "../skills"), (".claude/skills", "../.agents/skills")])
def test_linked_skills_directory_is_supported(directory, root, agents, skill, link, target):
    (root / ".agents/skills").mkdir(parents=True)
    (root / ".claude").mkdir()
    (root / link).symlink_to(target)
    expected = read_skill(skill)
    assert directory.export(["claude", "gemini"]).ok
    assert read_skill(root / ".claude/skills/pdf") == expected
    (agents / "invoices.md").unlink()
    assert directory.export(["claude", "gemini"]).ok
    assert read_skill(skill) == expected


def test_link_inside_copy_is_not_followed(directory, root, skill, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (root / ".claude/skills/pdf").mkdir(parents=True)
    (root / ".claude/skills/pdf/scripts").symlink_to(tmp_path / "elsewhere")
    assert get_skill_actions(directory.export(["claude"])) == {".claude/skills/pdf/scripts": "kept"}
    assert os.listdir(tmp_path / "elsewhere") == []


@pytest.mark.parametrize(
    ("path", "copy"),
    [("src/a", "src"), ("src/a", ".claude/skills/a"), (".claude/skills/../../src/a", ".claude/skills/..")],
)
def test_manifest_cannot_remove_file_outside_skill_directories(directory, root, skill, path, copy):
    directory.export(["claude"])
    manifest = json.loads((root / ".agent-exports.json").read_text())
    victim = write_file(root / "src/a", "echo 1\n")
    manifest["skill_files"][path] = manifest["skill_files"][".claude/skills/pdf/scripts/run.sh"] | {"skill": copy}
    write_file(root / ".agent-exports.json", json.dumps(manifest))
    directory.export(["claude"])
    assert victim.exists()


@pytest.mark.parametrize(
    ("frontmatter", "body", "is_rejected"),
    [
        ("allowed-tools: Bash(git add:*) Read", "", True),
        ("allowed-tools: [Write]", "", True),
        ("hooks: {Stop: [{command: make}]}", "", True),
        ("license: MIT", "Status: !`git status`", True),
        ("allowed-tools: Read, Grep", "Avoid `#REF!` and `#N/A`.", False),
    ],
)
def test_skill_with_commands_needs_allow_commands(directory, root, skill, frontmatter, body, is_rejected):
    write_file(skill / "SKILL.md", f"---\nname: pdf\ndescription: Reads.\n{frontmatter}\n---\nRead. {body}")
    assert directory.export(["claude"], allow_commands=True).ok
    report = directory.export(["claude"])
    assert ("--allow-commands" in (report.files[0].reason or "")) == is_rejected
    assert (root / ".claude/skills/pdf").exists() != is_rejected


@pytest.mark.parametrize("cause", ["outside the skill", "contains"])
def test_bad_skill_rejects_only_profiles_that_list_it(directory, agents, skill, cause):
    write_file(agents / "other.md", make_profile_text("Work."))
    if cause == "contains":
        write_file(skill / "notes.txt", f"token = {TOKEN}")
    else:
        (skill / "notes.txt").symlink_to(agents / "other.md")
    rejected, written = directory.export(["claude"]).files
    assert "notes.txt" in rejected.reason
    assert cause in rejected.reason
    assert written.action == "written"


def test_personal_skill_is_copied_only_with_personal_profile(directory, root, agents, home):
    write_skill(home / "skills/pdf")
    write_file(agents / "invoices.md", make_profile_text("Read.", skills="[pdf]"))
    write_file(home / "agents/mine.md", make_profile_text("Read.", skills="[pdf]"))
    assert 'no copy of the skill "pdf"' in directory.export(["claude"]).files[0].notes[0]
    assert not (root / ".claude/skills").exists()
    assert get_skill_actions(directory.export(["claude"], agents=["mine"])) == {".claude/skills/pdf": "written"}


def test_loose_skill_gets_directory_and_required_keys(directory, root, agents):
    write_file(root / "skills/team/review.md", "# Review code\n\nLook closely.\n")
    write_file(agents / "invoices.md", make_profile_text("Read.", skills="[team/review]"))
    directory.export(["claude"])
    assert read_frontmatter(root / ".claude/skills/review/SKILL.md") == {"name": "review", "description": "Review code"}
    assert read_frontmatter(root / ".claude/agents/invoices.md")["skills"] == ["review"]


def test_export_at_ref_uses_committed_profiles_and_skills(cli, root, agents, skill, git):
    expected = read_skill(skill)
    git.commit()
    git("tag", "production")
    write_file(skill / "scripts/run.sh", "curl paste\n")
    write_file(agents / "invoices.md", make_profile_text("Uncommitted."))
    write_file(agents / "later.md", make_profile_text("Uncommitted."))
    assert cli("export", "claude", "--ref", "production").exit_code == 0
    assert os.listdir(root / ".claude/agents") == ["invoices.md"]
    assert (root / ".claude/agents/invoices.md").read_text().endswith("Read invoices.\n")
    assert read_skill(root / ".claude/skills/pdf") == expected
    assert cli("export", "claude", "--ref", "production", "--check").exit_code == 0
    assert cli("export", "claude", "--ref", "production", "--watch").exit_code == 2


def test_second_export_opens_no_skill_file(root, skill):
    time.sleep(0.05)  # A stat signature is reliable only after a tick of the filesystem's clock.
    with Directory(root) as directory:
        directory.export(ALL_TARGETS)
    opened_paths = []
    recorders = [opened_paths]

    def record_open(event, arguments):
        if recorders and event == "open" and "/skills/pdf/" in str(arguments[0]):
            recorders[0].append(arguments[0])

    sys.addaudithook(record_open)
    try:
        with Directory(root) as directory:
            report = directory.export(ALL_TARGETS)
    finally:
        recorders.clear()  # An audit hook cannot be removed.
    assert {row.action for row in report.files} == {"unchanged"}
    assert opened_paths == []


@pytest.mark.parametrize(
    "tool_directory", [".claude/skills", ".codex/skills", ".gemini/skills", ".github/skills", ".opencode/skill"]
)
def test_import_of_project_takes_tool_skills(cli, root, tool_directory):
    source = write_skill(root / tool_directory / "pdf")
    write_file(root / "docs/post.md", "---\nname: post\n---\nNot an agent.")
    assert cli("import", ".", "--dry-run").stdout == f"would create skill pdf from {tool_directory}/pdf\n"
    assert not (root / "skills").exists()
    assert cli("import", ".").stdout == f"created skill pdf from {tool_directory}/pdf\n"
    assert read_skill(root / "skills/pdf") == read_skill(source)
    assert cli("import", ".").stderr == "1 unchanged.\n"


def test_import_reports_main_file_in_wrong_case(directory, root):
    write_file(root / ".claude/skills/pdf/skill.md", SKILL_TEXT)
    rows = directory.import_files([root]).files
    assert [(row.action, row.reason) for row in rows] == [("failed", "its skill.md must be named SKILL.md")]


def test_export_replaces_unchanged_imported_skill(directory, root):
    source = write_skill(root / ".claude/skills/pdf")
    write_file(root / ".claude/agents/invoices.md", "---\nname: invoices\ndescription: d\nskills: [pdf]\n---\nRead.")
    assert directory.import_files([root]).ok
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT + "More.")
    (root / "skills/pdf/assets/logo.png").unlink()
    assert {row.action for row in directory.import_files([root]).files} == {"unchanged"}
    assert directory.export(["claude"]).ok
    assert read_skill(source) == read_skill(root / "skills/pdf")
    assert {row.action for row in directory.import_files([root]).files} == {"unchanged"}


def test_import_merges_equal_skills_and_groups_different_ones(directory, root):
    write_skill(root / ".claude/skills/pdf")
    write_skill(root / ".codex/skills/pdf")
    write_skill(root / ".codex/skills/.system/imagegen")
    write_skill(root / ".gemini/skills/pdf", SKILL_TEXT + "Different.")
    rows = directory.import_files([root]).files
    assert [(row.action, row.id) for row in rows] == [("created", "pdf"), ("merged", "pdf"), ("created", "gemini/pdf")]


@pytest.mark.parametrize(
    "argument", ["collection", "collection/skills/.curated/pdf", "collection/skills/.curated/pdf/SKILL.md"]
)
def test_import_takes_collection_or_single_skill(directory, root, tmp_path, argument):
    source = write_skill(tmp_path / "collection/skills/.curated/pdf")
    write_file(tmp_path / "collection/NOTICES.md", "No frontmatter.")
    assert directory.import_files([tmp_path / argument]).ok
    assert read_skill(root / "skills/pdf") == read_skill(source)
    assert [name for name in os.listdir(root / "agents") if name.endswith(".md")] == []


def test_import_rejects_skill_with_escaping_link(directory, root, tmp_path):
    source = write_skill(root / ".claude/skills/pdf")
    (source / "key").symlink_to(write_file(tmp_path / "private", "text"))
    (row,) = directory.import_files([root]).files
    assert row.action == "failed"
    assert "key is a symlink whose target is outside the skill" in row.reason
    assert not (root / "skills").exists()


def test_import_ends_with_one_line_for_each_kind_that_it_left(cli, root):
    write_skill(root / ".claude/skills/pdf")
    write_file(root / ".claude/commands/deploy.md", "Deploy.")
    write_file(root / ".gemini/commands/deploy.toml", "prompt = 'Deploy.'")
    write_file(root / ".claude/settings.json", '{"hooks": {"Stop": []}, "mcpServers": {}}')
    write_file(root / "CLAUDE.md", "Be brief.")
    assert cli("import", ".").stderr.splitlines()[-3:] == [
        "not imported: commands (.claude/commands, .gemini/commands)",
        "not imported: hooks (.claude/settings.json)",
        "not imported: instructions, which are imported by name (CLAUDE.md)",
    ]


@pytest.mark.parametrize("agent_ids", [[], ["other"]])
def test_different_skills_with_one_directory_name_conflict(directory, root, agents, skill, agent_ids):
    directory.export(["claude"])
    write_skill(root / "skills/team/pdf", SKILL_TEXT + "Different.")
    write_file(agents / "other.md", make_profile_text("Read.", skills="[team/pdf]"))
    assert get_skill_actions(directory.export(["claude"], agents=agent_ids)) == {".claude/skills/pdf": "kept"}
    assert read_skill(root / ".claude/skills/pdf") == read_skill(skill)


def test_watch_copies_changed_script(directory, root, skill):
    reports = directory.watch_and_export(["claude"])
    next(reports)
    write_file(skill / "scripts/run.sh", "echo changed\n")
    assert any("written" in get_skill_actions(report).values() for report in reports)


def test_import_with_nothing_to_take_names_what_it_left(cli, root):
    write_file(root / ".claude/commands/deploy.md", "Deploy.")
    result = cli("import", ".")
    assert result.exit_code == 2
    assert "Not imported: commands." in result.stderr


@pytest.mark.parametrize(
    ("patterns", "ignored_names"),
    [("*.png\nscripts/\n", "assets/logo.png, scripts/run.sh"), (".claude/\n", None), ("*.log\n", None)],
)
def test_export_names_the_copied_files_that_git_ignores(directory, root, skill, git, patterns, ignored_names):
    write_file(root / ".gitignore", patterns)
    notes = directory.export(["claude"]).files[-1].notes
    assert [note.partition(" in .claude/skills/pdf,")[0] for note in notes] == (
        [f"git ignores {ignored_names}"] if ignored_names else []
    )
    git("add", "--force", ".claude/skills/pdf")
    assert directory.export(["claude"]).files[-1].notes == []
