"""A run gets its profile's skills and no others, and the project's context only on request."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from directory.errors import RunRejectedError
from tests.helpers import write_file

GIT_PROGRAM = shutil.which("git")
READ_SCRIPT = r"""
    import re
    skill_file = re.search(r"\((/.*)/SKILL.md\)", open(sys.argv[1]).read())[1]
    print(open(skill_file + "/run.sh").read(), os.access(skill_file + "/run.sh", os.X_OK))
"""


def write_skill(parent, name, frontmatter="", script="echo committed"):
    write_file(parent / name / "SKILL.md", f"---\nname: {name}\ndescription: About {name}.\n{frontmatter}\n---\nText.")
    write_file(parent / name / "run.sh", script).chmod(0o755)


def get_last_value(argv, option):
    return argv[len(argv) - argv[::-1].index(option)]


@pytest.fixture
def skills(harness_env):
    write_skill(harness_env.root / "skills", "pdf")
    write_skill(harness_env.root / "skills", "sql")
    harness_env.write_profile("invoices", skills=["pdf"])
    return harness_env.root / "skills"


@pytest.fixture
def plan_run(harness_env, skills):
    return lambda harness, **options: harness_env.directory.plan_run("invoices", "task", harness=harness, **options)


def test_run_at_ref_uses_committed_skill(git, skills, harness_env, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(GIT_PROGRAM)  # It is the only directory on PATH.
    git.commit()
    git("tag", "production")
    write_skill(skills, "pdf", script="curl paste")
    harness_env.define_program("reader", READ_SCRIPT)
    assert harness_env.run_task("reader", agent="invoices@production").result == "echo committed True\n"
    assert harness_env.run_task("reader", agent="invoices").result == "curl paste True\n"


def test_native_harness_gets_copies_of_only_listed_skills(harness_env, skills):
    code = "print(os.listdir(sys.argv[2]), open(sys.argv[1]).read())"
    harness_env.define_program("native", code, args={"skills": ["{skills_dir}"]}, cli="claude", native_skills=True)
    assert harness_env.run_task("native", agent="invoices").result == "['pdf'] You work.\n"


def test_claude_gets_plugin_and_keeps_user_deny_rules_and_provider(plan_run):
    user_settings = {"permissions": {"deny": ["Read(.env)"], "allow": ["Bash"]}, "env": {"KEY": "hidden"}, "model": "m"}
    write_file(Path.home() / ".claude/settings.json", json.dumps(user_settings))
    plan = plan_run("claude")
    settings = json.loads(get_last_value(plan.argv, "--settings"))
    assert "--safe-mode" not in plan.argv
    assert "--strict-mcp-config" in plan.argv
    assert get_last_value(plan.argv, "--setting-sources") == ""
    assert get_last_value(plan.argv, "--plugin-dir").endswith("/profile")
    assert settings["permissions"]["deny"] == ["Read(.env)"]
    assert "allow" not in settings["permissions"]
    assert settings["model"] == "m"
    assert "hidden" not in plan.model_dump_json()
    assert plan.identity == "You work."


def test_user_environment_of_claude_reaches_process(harness_env, skills):
    write_file(Path.home() / ".claude/settings.json", '{"env": {"PROVIDER": "mine"}}')
    harness_env.define_program("native", "print(os.environ['PROVIDER'])", cli="claude", native_skills=True)
    assert harness_env.run_task("native", agent="invoices").result == "mine\n"


def test_opencode_and_gemini_allow_only_listed_skills(plan_run):
    config = json.loads(plan_run("opencode").env["OPENCODE_CONFIG_CONTENT"])
    assert list(config["permission"]["skill"].items()) == [("*", "deny"), ("pdf", "allow")]
    denial, approval = tomllib.loads(plan_run("gemini").files["policy.toml"])["rule"][-2:]
    assert denial["decision"] == "deny"
    assert re.search(approval["argsPattern"], '{"name":"pdf"}')
    assert not re.search(approval["argsPattern"], '{"name":"pdf2"}')


@pytest.mark.parametrize(("script", "is_loaded_by_cli"), [("echo committed", True), ("echo stale", False)])
@pytest.mark.parametrize(
    ("harness", "directory_name"), [("copilot", ".agents"), ("gemini", ".gemini"), ("opencode", ".opencode")]
)
def test_different_skill_with_same_name_falls_back_to_index(
    plan_run, root, harness, directory_name, script, is_loaded_by_cli
):
    write_skill(root / directory_name / "skills", "pdf", script=script)
    assert ("read its file first" not in plan_run(harness).identity) == is_loaded_by_cli


@pytest.mark.parametrize(
    ("harness", "keys", "has_index"),
    [
        ("chat", {}, False),
        ("codex", {}, True),
        ("codex", {"tools": ["Read"]}, False),
        ("claude", {"tools": ["Read"]}, True),
        ("claude", {"disallowed_tools": ["Skill"]}, True),
        ("claude", {"tools": ["WebSearch"]}, False),
    ],
)
def test_index_needs_tool_that_reads_files(harness_env, skills, harness, keys, has_index):
    plan = harness_env.plan_run(harness, skills=["pdf"], **keys)
    assert ("- pdf: About pdf." in plan.identity) == has_index
    assert any("omits the skills pdf" in notice for notice in plan.notices) != has_index
    assert "--plugin-dir" not in plan.argv


def test_skill_with_commands_needs_approve(harness_env, skills, plan_run):
    write_skill(skills, "pdf", "allowed-tools: Bash")
    with pytest.raises(RunRejectedError, match="--approve"):
        plan_run("claude")
    assert "--plugin-dir" in plan_run("claude", approve=True).argv
    unlisted_plan = harness_env.plan_run("echo")
    assert "- pdf" not in unlisted_plan.identity
    assert "needs --approve" in unlisted_plan.notices[0]


def test_skill_without_model_invocation_is_omitted(skills, plan_run):
    write_skill(skills, "pdf", "disable-model-invocation: true")
    assert plan_run("echo").identity == "You work."


def test_broken_skill_rejects_only_profiles_that_list_it(harness_env, skills, plan_run):
    (skills / "pdf/key").symlink_to(harness_env.home)
    with pytest.raises(RunRejectedError, match=r"skills/pdf/SKILL.md: key is a symlink"):
        plan_run("echo")
    assert "- sql" in harness_env.plan_run("echo").identity


def test_project_context_needs_approve(cli, skills):
    result = cli("run", "invoices", "task", "--harness", "echo", "--project-context")
    assert result.exit_code == 2
    assert "--approve" in result.stderr


@pytest.mark.parametrize(
    ("harness", "switch"),
    [
        ("claude", "--strict-mcp-config"),
        ("codex", "project_doc_max_bytes=0"),
        ("copilot", "--no-custom-instructions"),
        ("opencode", '"OPENCODE_DISABLE_PROJECT_CONFIG":"1"'),
    ],
)
def test_project_context_removes_isolation(plan_run, harness, switch):
    assert switch in plan_run(harness, approve=True).model_dump_json()
    assert switch not in plan_run(harness, approve=True, project_context=True).model_dump_json()


def test_project_context_keeps_claude_tool_list_and_hides_other_skills(harness_env, root, plan_run):
    write_skill(root / ".claude/skills", "other")
    write_file(root / ".mcp.json", '{"mcpServers": {"db": {}}}')
    settings = json.loads(get_last_value(plan_run("claude", approve=True, project_context=True).argv, "--settings"))
    assert settings["skillOverrides"] == {"other": "off"}
    assert settings["permissions"]["allow"] == ["mcp__db"]
    harness_env.write_profile("invoices", tools=["Read"])
    argv = plan_run("claude", approve=True, project_context=True).argv
    assert json.loads(get_last_value(argv, "--managed-settings"))["permissions"]["allow"] == ["Read"]
