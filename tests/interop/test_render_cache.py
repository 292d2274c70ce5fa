"""A repeated export skips rendering, and its result is that of an export with no cache."""

import shutil

import pytest

from directory import Directory
from directory.backends.resource_kinds import AGENTS
from directory.config import get_state_directory
from directory.interop import exporter
from tests.helpers import write_file

TARGETS = ["claude", "codex"]
OUTPUT_PATH = ".claude/agents/child.md"
SKILL_TEXT = "---\nname: pdf\ndescription: Forms.\n---\nFill.\n"


@pytest.fixture(autouse=True)
def exported_project(directory, root):
    write_file(root / "prompts/style.md", "Be brief.\n")
    write_file(root / "agents/base.md", "---\nname: Base\ninclude: [style]\nmodel: [opus, haiku]\n---\nBase text.\n")
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT)
    policy = "{sequence: {required_tools: [Read]}}"
    write_file(root / "agents/clerk.md", f"---\nname: Clerk\nskills: [pdf, csv]\npolicy: {policy}\n---\nFile.\n")
    write_file(root / "agents/child.md", "---\nextends: base\ntools: Read\n---\nAsk `Scout`.\n")
    assert directory.export(TARGETS, allow_unlisted_tools=True).ok


def get_actions(report):
    return {row.path: row.action for row in report.files}


def test_repeated_export_parses_and_renders_no_profile(root, monkeypatch):
    monkeypatch.setattr(exporter, "render_agent_file", None)
    with Directory(root) as directory:
        report = directory.export(TARGETS, allow_unlisted_tools=True)
        with directory.workspace.store.read_cached() as snapshot:
            assert not snapshot.find_file(AGENTS, "clerk").is_loaded
    assert set(get_actions(report).values()) == {"unchanged"}
    assert ".claude/skills/pdf" in get_actions(report)
    assert any(row.warnings for row in report.files)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("prompts/style.md", "Be exact.\n"),
        ("agents/base.md", "---\nname: Base\n---\nOther text.\n"),
        ("agents/finder.md", "---\nname: Scout\n---\nFind.\n"),
        ("skills/pdf/notes.txt", "New.\n"),
        ("skills/pdf/SKILL.md", SKILL_TEXT + "!`date`\n"),
        ("skills/csv/SKILL.md", SKILL_TEXT.replace("pdf", "csv")),
        (OUTPUT_PATH, "Edited.\n"),
    ],
)
def test_report_after_change_equals_report_without_cache(directory, root, path, text):
    original_report = directory.export(TARGETS, allow_unlisted_tools=True, check=True)
    write_file(root / path, text)
    report = directory.export(TARGETS, allow_unlisted_tools=True, check=True)
    shutil.rmtree(get_state_directory() / "render-cache-v1")
    assert report != original_report
    assert report == directory.export(TARGETS, allow_unlisted_tools=True, check=True)


def test_deleted_output_is_written_again(directory, root):
    expected_text = (root / OUTPUT_PATH).read_text()
    (root / OUTPUT_PATH).unlink()
    assert get_actions(directory.export(TARGETS, allow_unlisted_tools=True))[OUTPUT_PATH] == "written"
    assert (root / OUTPUT_PATH).read_text() == expected_text


def test_omitted_option_removes_wider_file(directory, root):
    assert not directory.export(TARGETS).ok
    assert not (root / ".codex/agents/child.toml").exists()


def test_damaged_cache_is_ignored(directory):
    for path in (get_state_directory() / "render-cache-v1").iterdir():
        path.write_text("[")
    assert set(get_actions(directory.export(TARGETS, allow_unlisted_tools=True)).values()) == {"unchanged"}
