"""The commands that the built-in definitions produce for each agent CLI. No process is started."""

import json
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from directory.errors import RunRejectedError
from tests.helpers import run_cli_process, write_file

INSTRUCTIONS = "Global instructions."


@pytest.fixture
def plan_run(harness_env):
    return harness_env.plan_run


def get_option(plan, flag):
    return plan.argv[plan.argv.index(flag) + 1]


def parse_json_option(plan, flag):
    return json.loads(get_option(plan, flag))


def parse_gemini_decisions(plan):
    decisions = {}
    for rule in tomllib.loads(plan.files["policy.toml"])["rule"]:
        for name in rule["toolName"]:
            decisions[name] = rule["decision"]
    return decisions


def parse_codex_servers(plan):
    for argument in plan.argv:
        if argument.startswith("mcp_servers="):
            return tomllib.loads(argument)["mcp_servers"]
    return {}


def test_model_of_other_vendor_is_omitted_with_notice(plan_run):
    plan = plan_run("codex", model="sonnet")
    assert "--model" not in plan.argv
    assert "another vendor's" in plan.notices[0]


@pytest.mark.parametrize(("harness", "flag"), [("codex", "--ignore-rules"), ("copilot", "--deny-tool")])
def test_saved_approvals_apply_only_with_approve(plan_run, harness, flag):
    assert flag in plan_run(harness).argv
    assert flag not in plan_run(harness, approve=True).argv


@pytest.mark.parametrize(("harness", "name"), [("gemini", "project/GEMINI.md"), ("codex", ".codex/AGENTS.md")])
def test_instruction_file_that_cannot_be_disabled_is_reported(plan_run, harness, name):
    assert plan_run(harness).notices == []
    path = write_file(Path.home() / name, INSTRUCTIONS)
    assert str(path) in plan_run(harness).notices[0]


def test_claude_gets_allowed_tools_only_with_approve(plan_run):
    keys = {"tools": ["read_file", "Bash(git *)"], "disallowed_tools": ["Bash(git push *)"]}
    plan = plan_run("claude", **keys)
    assert get_option(plan, "--tools") == "Read,Bash"
    assert get_option(plan, "--disallowedTools") == "Bash(git push *),PowerShell(git push *),Monitor(git push *)"
    assert "--allowedTools" not in plan.argv
    assert get_option(plan_run("claude", approve=True, **keys), "--allowedTools") == "Read,Bash(git *)"


def test_claude_gets_empty_tool_list(plan_run):
    assert get_option(plan_run("claude", tools=[]), "--tools") == ""


@pytest.mark.parametrize("entry", ["--dangerously-skip-permissions", "X Bash", "Read(a) Bash (b)"])
def test_tool_entry_cannot_inject_flag_or_second_tool(plan_run, entry):
    plan = plan_run("claude", approve=True, tools=[entry, "Grep"])
    assert get_option(plan, "--tools") == "Grep"
    assert get_option(plan, "--allowedTools") == "Grep"
    assert entry in plan.notices[-1]


def test_claude_accepts_cost_cap_only_for_priced_model(plan_run):
    assert get_option(plan_run("claude", max_cost_usd=0.00001), "--max-budget-usd") == "0.00001"
    with pytest.raises(RunRejectedError, match="cost cap for qwen3"):
        plan_run("claude", max_cost_usd=1, model="qwen3")


def test_claude_copies_only_restrictions_from_project_settings(harness_env, plan_run):
    settings = {"apiKeyHelper": "./key", "permissions": {"allow": ["Bash"], "deny": ["Read(/.env)", "Bash(/x)"]}}
    write_file(harness_env.root / ".claude/settings.json", "\ufeff" + json.dumps(settings))
    write_file(harness_env.root / ".claude/settings.local.json", "[")
    approved_settings = parse_json_option(plan_run("claude", approve=True), "--settings")
    assert approved_settings == {"permissions": {"ask": [], "deny": [f"Read(/{harness_env.root}/.env)", "Bash(/x)"]}}
    unapproved_plan = plan_run("claude")
    assert {"Bash", "Edit", "Write"} <= set(parse_json_option(unapproved_plan, "--settings")["permissions"]["ask"])
    assert get_option(unapproved_plan, "--setting-sources") == "user"


def test_claude_saved_allow_rule_does_not_widen_pattern(plan_run):
    saved_rules = {"allow": ["Bash"], "deny": ["Read(/keys)"], "ask": ["Bash(git gc)"]}
    write_file(Path.home() / ".claude/settings.json", json.dumps({"permissions": saved_rules}))
    plan = plan_run("claude", approve=True, tools=["Read", "Bash(git *)"], disallowed_tools=["WebFetch(domain:x)"])
    managed_settings = parse_json_option(plan, "--managed-settings")
    assert "Bash(c*)" in managed_settings["permissions"]["deny"]
    del managed_settings["permissions"]["deny"][2:]  # The complement rules.
    assert managed_settings == {
        "allowManagedPermissionRulesOnly": True,
        "permissions": {
            "allow": ["Read", "Bash(git *)"],
            "ask": ["Bash(git gc)"],
            "deny": [f"Read(/{Path.home()}/.claude/keys)", "WebFetch(domain:x)"],
        },
    }
    fallback_settings = parse_json_option(plan, "--settings")
    assert "Bash" in fallback_settings["permissions"]["ask"]
    assert fallback_settings["sandbox"] == {"autoAllowBashIfSandboxed": False}


def test_claude_gets_no_managed_settings_without_patterns(plan_run):
    assert "--managed-settings" not in plan_run("claude", approve=True, tools=["Bash"]).argv


def test_claude_asks_for_unapproved_tool_with_pattern(plan_run):
    plan = plan_run("claude", tools=["WebFetch(domain:x)"])
    assert "WebFetch" in parse_json_option(plan, "--settings")["permissions"]["ask"]


@pytest.mark.parametrize("entry", ["Read(src/**)", "Agent(crew)"])
def test_claude_omits_tool_with_unenforceable_pattern(plan_run, entry):
    plan = plan_run("claude", approve=True, tools=[entry, "Glob"])
    assert get_option(plan, "--tools") == "Glob"
    assert entry in plan.notices[0]


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        ("git status", False),
        ("git status --short", False),
        ("ls", False),
        ("touch ok1", False),
        ("cat .env", True),
        ("git", True),
        ("git log", True),
        ("git stash list", True),
        ("ls -la", True),
        ("ls /etc", True),
    ],
)
def test_claude_denies_read_only_commands_outside_patterns(plan_run, command, is_denied):
    plan = plan_run("claude", approve=True, tools=["Bash(git status *)", "Bash(ls)", "Bash(touch ok*)"])
    rules = parse_json_option(plan, "--managed-settings")["permissions"]["deny"]
    patterns = [rule.removeprefix("Bash(").removesuffix(")") for rule in rules]
    assert any(fnmatchcase(command, pattern) for pattern in patterns) is is_denied


def test_claude_rejects_too_many_shell_patterns(plan_run):
    with pytest.raises(RunRejectedError, match="over 150 characters"):
        plan_run("claude", approve=True, tools=[f"Bash({index} some long command *)" for index in range(20)])


@pytest.mark.parametrize(
    ("approve", "tools", "expected"),
    [
        (False, ["Bash", "Edit", "Write"], "read-only"),
        (True, ["Bash", "Edit", "Write"], "workspace-write"),
        (True, ["WebSearch"], "read-only"),
    ],
)
def test_codex_sandbox_is_writable_only_if_approved_and_allowed(plan_run, approve, tools, expected):
    assert get_option(plan_run("codex", approve=approve, tools=tools), "--sandbox") == expected


def test_codex_disables_unlisted_shell(plan_run):
    assert "shell_tool" in plan_run("codex", tools=["Read"]).argv


@pytest.mark.parametrize("keys", [{"tools": ["Read", "Bash"]}, {"disallowed_tools": ["Edit"]}])
def test_codex_is_read_only_if_profile_lacks_its_writing_tool(plan_run, keys):
    plan = plan_run("codex", approve=True, **keys)
    assert get_option(plan, "--sandbox") == "read-only"
    assert "apply_patch" in " ".join(plan.notices)


def test_codex_enables_only_listed_mcp_tools(harness_env, plan_run):
    write_file(Path.home() / ".codex/config.toml", "[mcp_servers]\ndb = {command = 'x'}\ndocs = {command = 'x'}")
    write_file(harness_env.root / ".codex/config.toml", "[mcp_servers]\n'my.web' = {url = 'x'}")
    assert parse_codex_servers(plan_run("codex")) == {}
    assert parse_codex_servers(plan_run("codex", tools=["Bash", "mcp__docs", "mcp__db__query"])) == {
        "db": {"enabled_tools": ["query"]},
        "my.web": {"enabled": False, "url": "none"},
    }
    servers = parse_codex_servers(plan_run("codex", disallowed_tools=["mcp__db__drop"]))
    assert servers["db"] == {"enabled": False, "command": "none"}


@pytest.mark.parametrize("options", [[], ["--interactive"]])
def test_codex_developer_instructions_are_cleared(harness_env, options):
    result = run_cli_process("run", "helper", "x", "--harness", "codex", "--dry-run", "--json", *options)
    argv = json.loads(result.stdout)["argv"]
    assert argv[argv.index('developer_instructions=""') - 1] == "-c"


def test_gemini_offers_shell_and_approves_it_only_with_approve(plan_run):
    decisions = parse_gemini_decisions(plan_run("gemini", tools=["Read", "Bash"]))
    assert decisions == {"*": "deny", "read_file": "allow", "run_shell_command": "ask_user", "activate_skill": "deny"}
    assert parse_gemini_decisions(plan_run("gemini", approve=True, tools=["Bash"]))["run_shell_command"] == "allow"


def test_gemini_denies_plan_mode(plan_run):
    assert parse_gemini_decisions(plan_run("gemini"))["enter_plan_mode"] == "deny"


def test_gemini_rejects_prompt_with_builtin_variable(plan_run):
    with pytest.raises(RunRejectedError, match=re.escape("${SubAgents}")):
        plan_run("gemini", approve=True, body="Use ${SubAgents}")


def test_opencode_config_escapes_substitutions_from_profile(plan_run):
    text = plan_run("opencode", tools=["Grep", "Bash(cat {file:secret} {env:KEY})"]).env["OPENCODE_CONFIG_CONTENT"]
    assert text.count("{file:") == 1
    assert "{env:" not in text
    assert json.loads(text)["agent"]["directory-run"]["permission"] == {
        "*": "deny",
        "grep": "allow",
        "bash": {"*": "deny", "cat {file:secret} {env:KEY}": "ask"},
        "external_directory": {"*": "ask"},
        "skill": {"*": "deny"},
    }


def test_opencode_read_pattern_does_not_approve_env_files(plan_run):
    config = json.loads(plan_run("opencode", tools=["read(src/*)"]).env["OPENCODE_CONFIG_CONTENT"])
    assert list(config["permission"]["read"].items())[:3] == [("*", "deny"), ("src/*", "allow"), ("*.env", "deny")]


def test_opencode_config_directory_is_redirected_from_user_instructions(harness_env, plan_run, monkeypatch):
    assert "OPENCODE_CONFIG_DIR" not in plan_run("opencode").env
    path = write_file(Path.home() / ".config/opencode/AGENTS.md", INSTRUCTIONS)
    assert plan_run("opencode").env["OPENCODE_CONFIG_DIR"] == str(harness_env.state_directory / "opencode")
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(path.parent))
    plan = plan_run("opencode")
    assert "OPENCODE_CONFIG_DIR" not in plan.env
    assert str(path) in plan.notices[0]


@pytest.mark.parametrize("name", [".opencode/plugin/a.js", ".opencode/plugins/a.ts", "opencode.jsonc"])
def test_opencode_project_plugin_requires_approve(harness_env, plan_run, name):
    write_file(harness_env.root / "opencode.json", '{"plugin": []}')
    assert plan_run("opencode").argv
    write_file(harness_env.root / name, '{"plugin": ["./a.js"]}')
    with pytest.raises(RunRejectedError, match=name):
        plan_run("opencode")
    assert plan_run("opencode", approve=True).argv


@pytest.mark.parametrize("name", [".config/opencode/opencode.json", ".opencode/opencode.jsonc", "custom.json"])
def test_opencode_instructions_key_is_reported(plan_run, monkeypatch, name):
    monkeypatch.setenv("OPENCODE_CONFIG", str(Path.home() / "custom.json"))
    write_file(Path.home() / name, '{"instructions": []}')
    assert plan_run("opencode").notices == []
    path = write_file(Path.home() / name, '{"instructions": ["global.md"]}')
    assert f"the `instructions` in {path} in addition to the system prompt" in plan_run("opencode").notices[0]


def test_copilot_empty_tool_list_offers_no_tools(plan_run):
    plan = plan_run("copilot", tools=[])
    assert plan.notices == []
    assert get_option(plan, "--available-tools") == "none"


def test_copilot_gets_prompt_through_extension_and_agent_file(plan_run):
    plan = plan_run("copilot")
    files_directory = get_option(plan, "--add-dir")
    assert get_option(plan, "--plugin-dir") == f"{files_directory}/plugin"
    prompt_file = Path(files_directory).with_name("prompt.md")
    assert f'readFileSync("{prompt_file}"' in plan.files["plugin/extensions/identity/extension.mjs"]
    assert plan.files[f".github/agents/{get_option(plan, '--agent')}.agent.md"].endswith("---\nYou work.\n")


def test_copilot_agent_name_is_unique_per_run(plan_run):
    assert get_option(plan_run("copilot"), "--agent") != get_option(plan_run("copilot"), "--agent")
