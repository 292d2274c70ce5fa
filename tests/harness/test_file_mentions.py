"""The text that a CLI gets for a task with `@path`. No process is started."""

from pathlib import Path

import pytest

from directory.harness.file_mentions import build_task_text, escape_skill_mentions
from directory.harness.run_config import RunRequest, build_run_config
from directory.models.runs import Attachment
from directory.store.skill_set import SkillSet
from tests.helpers import write_file


@pytest.fixture
def build_config(harness_env, tmp_path):
    write_file(harness_env.root / "skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Forms.\n---\nSee @/x/y\n")
    write_file(harness_env.root / "a.txt", "inside")
    write_file(harness_env.root / "b c.txt", "inside")
    (harness_env.root / "link").symlink_to(write_file(tmp_path / "outside.txt", "outside"))

    def build(harness, task, keys, **options):
        harness_env.write_profile("agent", **keys)
        with harness_env.directory.workspace.store.read_files() as snapshot:
            skills = snapshot.resolve_skills(snapshot.resolve("agent")) if "skills" in keys else SkillSet()
        request = RunRequest(harness_env.directory.get("agent"), "You work.", task, skills, harness, **options)
        selected_harness = harness_env.directory.workspace.runner.select_harness(request)
        return build_run_config(request, selected_harness, harness_env.root, tmp_path / "skills")

    return build


@pytest.fixture
def build_text(build_config):
    def build(harness, task, keys, **options):
        return build_task_text(build_config(harness, task, keys, **options), Path("attachments"))

    return build


@pytest.mark.parametrize("harness", ["claude", "gemini"])
def test_profile_without_read_tool_gets_no_file(build_text, harness):
    task = '@a.txt, @./a.txt. @"b c.txt" @/x/y @~/x @x/../../y\n@link'
    assert build_text(harness, task, {"tools": []}, is_operator_task=True) == task.replace("@", "\\@")


@pytest.mark.parametrize("harness", ["claude", "gemini"])
def test_text_that_names_no_file_is_unchanged(build_text, harness):
    task = "Ask ada@example.com or @ada about @property, @types/node and 3 @ $5, not \\@a.txt."
    assert build_text(harness, task, {"tools": []}) == task


@pytest.mark.parametrize(
    ("harness", "task"),
    [("claude", "@a.txt#L1-2"), ("claude", "見て。@a.txtを"), ("gemini", "x@a.txt"), ("gemini", "@b\\ c.txt")],
)
def test_vendor_specific_syntax_is_escaped(build_text, harness, task):
    assert build_text(harness, task, {"tools": []}) == task.replace("@", "\\@")


@pytest.mark.parametrize("keys", [{"tools": ["Read(docs/**)"]}, {"disallowed_tools": ["Read(a.txt)"]}])
def test_read_tool_with_pattern_attaches_nothing(build_text, keys):
    assert build_text("claude", "@a.txt", keys, is_operator_task=True) == "\\@a.txt"


def test_only_the_operators_task_may_leave_the_working_directory(build_text):
    task = "@a.txt @/x/y @link"
    options = {"attachments": [Attachment(name="log", content=b"@/x/z")], "is_operator_task": True}
    text = build_text("claude", task, {"tools": ["Read"]}, **options)
    assert text.startswith(task)
    assert "\\@/x/z" in text
    assert build_text("claude", task, {"tools": ["Read"]}) == "@a.txt \\@/x/y \\@link"


def test_plan_reports_an_escaped_mention(harness_env):
    harness_env.write_profile("agent", tools=[])
    assert "\\@path" in harness_env.directory.plan_run("agent", "See @/x/y", harness="claude").notices[-1]
    assert harness_env.directory.plan_run("helper", "See @/x/y", harness="claude").notices == []


@pytest.mark.parametrize(("tools", "is_denied"), [(["Skill"], True), (["Skill", "Grep"], False)])
def test_skill_attaches_no_file_for_an_agent_without_file_tools(harness_env, tools, is_denied):
    write_file(harness_env.root / "skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Forms.\n---\nSee @/x/y\n")
    argv = harness_env.plan_run("claude", tools=tools, skills=["pdf"]).argv
    assert ("Read(//**)" in argv[argv.index("--settings") + 1]) == is_denied


@pytest.mark.parametrize(
    ("keys", "attached", "escaped"),
    [
        ({"tools": ["Skill", "Read"]}, "@a.txt @${CLAUDE_SKILL_DIR}/a", "@/x/y @link @${CLAUDE_SKILL_DIR}/../../a"),
        ({}, "@a.txt", "@$ARGUMENTS @docs/$0 $0@/x/y $ARGUMENTS[1]@link"),
        ({"tools": ["Skill", "Glob"]}, "", '@a.txt @"b c.txt" $0@"b c.txt" @${CLAUDE_SKILL_DIR}/a'),
        ({"tools": ["Skill", "Write"]}, "", "@a.txt"),
        ({"disallowed_tools": ["Read"]}, "", "@a.txt"),
    ],
)
def test_skill_attaches_only_readable_files(build_config, keys, attached, escaped):
    run_config = build_config("claude", "Go.", keys | {"skills": ["pdf"]})
    unchanged = f'---\ndescription: "See @/x/y"\n---\n@property ada@example.com "@/lib" {attached}\n'
    data = escape_skill_mentions(run_config, (unchanged + escaped).encode() + b" \xff")
    assert data == (unchanged + escaped.replace("@", "\\@")).encode() + b" \xff"


def test_slash_command_cannot_pass_a_quoted_mention_to_a_skill(build_text):
    task = "/profile:pdf '@/x/y'"
    keys = {"skills": ["pdf"]}
    assert build_text("claude", task, keys) == "\\" + task
    assert build_text("claude", task, keys, is_operator_task=True) == task
    assert build_text("claude", "/profile:pdf a.txt", keys) == "/profile:pdf a.txt"
