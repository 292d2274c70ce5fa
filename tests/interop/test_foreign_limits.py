"""A limit or a prompt that only one tool understands keeps its meaning in the others, or is rejected."""

import json

import pytest
import yaml

from directory.services.export import export_profiles
from directory.tools.translation import select_tools
from directory.vendors.base import RunSettings
from directory.vendors.opencode import render_opencode_config
from tests.helpers import make_profile_text, write_file

NO_EXTERNAL_DIRECTORY = "{external_directory: deny}"


@pytest.fixture
def export_sample(directory, agents):
    """Export the profile `sample` with these keys to one target, and return its report row."""

    def run(target, body="Original.", **keys):
        write_file(agents / "sample.md", make_profile_text(body, description="Summary", **keys))
        return export_profiles(directory.workspace, [target], allow_commands=True).files[0]

    return run


def read_keys(path):
    return yaml.safe_load(path.read_text().split("---\n")[1])


@pytest.mark.parametrize("target", ["claude", "copilot", "gemini", "codex", "cursor"])
@pytest.mark.parametrize("permission", [NO_EXTERNAL_DIRECTORY, '{external_directory: {"~/.ssh/*": deny}}'])
def test_external_directory_denial_is_rejected(export_sample, target, permission):
    row = export_sample(target, permission=permission)
    assert row.action == "refused"
    assert "`external_directory`" in row.reason


@pytest.mark.parametrize(
    ("target", "tools", "expected"),
    [("gemini", "[Read, Edit]", ["read_file", "replace"]), ("claude", "[WebSearch]", "WebSearch")],
)
def test_external_directory_denial_is_written_if_no_tool_can_leave(export_sample, root, target, tools, expected):
    row = export_sample(target, tools=tools, permission=NO_EXTERNAL_DIRECTORY)
    keys = read_keys(root / row.path)
    assert keys["tools"] == expected
    assert "disallowedTools" not in keys


def test_run_outside_opencode_disables_the_tools_that_reach_external_directories():
    offered = select_tools(["Read", "Bash", "WebSearch"], ["external_directory"], "claude", has_deny_list=True)
    assert offered.tools == ("WebSearch",)


@pytest.mark.parametrize("tools", [None, ["Read"]])
def test_opencode_run_keeps_external_directory_denial(tmp_path, tools):
    offered = select_tools(tools, ["external_directory"], "opencode", has_deny_list=True, enforces_patterns=True)
    config = json.loads(render_opencode_config(RunSettings(offered, True, tmp_path, tmp_path / "prompt.md")))
    assert config["permission"]["external_directory"] == {"*": "deny"}


def test_opencode_keeps_external_directory_denial(export_sample, root):
    row = export_sample("opencode", permission=NO_EXTERNAL_DIRECTORY)
    assert read_keys(root / row.path)["permission"] == {"external_directory": "deny"}


@pytest.mark.parametrize(
    ("event", "matcher"),
    [("PreToolUse", "Ba.*"), ("PreToolUse", "as.*"), ("PermissionRequest", "Bash"), ("BeforeTool", "run_shell.*")],
)
def test_guard_hook_disables_its_tool(export_sample, root, event, matcher):
    hooks = {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": "./guard.sh"}]}]}
    row = export_sample("gemini", tools="[Read, Bash]", hooks=json.dumps(hooks))
    assert read_keys(root / row.path)["tools"] == ["read_file"]


@pytest.mark.parametrize("tool", ["Skill", "sql"])
def test_denial_of_a_tool_that_copilot_always_adds_is_rejected(export_sample, tool):
    assert f"cannot withhold {tool}" in export_sample("copilot", disallowed_tools=tool).reason


@pytest.mark.parametrize("name", ["query", "today", "activeModel", "cliVersion"])
def test_text_that_gemini_would_replace_is_rejected(export_sample, name):
    assert f"would replace ${{{name}}}" in export_sample("gemini", f"Explain `${{{name}}}`.").reason


def test_imported_gemini_variable_is_written_back(cli, root):
    path = root / ".gemini/agents/sample.md"
    write_file(path, make_profile_text("Answer ${query}.", name="sample", description="Summary"))
    cli("import", ".")
    assert json.loads(cli("export", "gemini", "--json").stdout)["ok"]
    assert "Answer ${query}." in path.read_text()


def test_imported_gemini_variable_is_reported_for_another_target(cli, root):
    write_file(
        root / ".gemini/agents/sample.md", make_profile_text("Answer ${query}.", name="sample", description="Summary")
    )
    cli("import", ".")
    assert "does not fill in ${query}" in cli("export", "claude").stderr


def test_codex_sandbox_without_network_disables_the_shell_elsewhere(export_sample, root):
    row = export_sample("claude", tools="[Read, Bash]", sandbox_workspace_write="{network_access: false}")
    assert read_keys(root / row.path)["tools"] == "Read"


def test_omitted_color_is_reported(export_sample):
    assert export_sample("gemini", color="red").notes == ["has no key for `color`"]


def test_tool_list_under_another_key_is_not_reported_as_omitted(export_sample):
    assert export_sample("claude", allowedTools="[Read]").notes == []


def test_opencode_2_source_is_replaced_with_the_same_rules(cli, root):
    path = root / ".opencode/agents/sample.md"
    rules = [
        {"action": "shell", "resource": "*", "effect": "deny"},
        {"action": "shell", "resource": "git diff*", "effect": "allow"},
        {"action": "execute", "resource": "*", "effect": "deny"},
    ]
    write_file(path, f"---\ndescription: Summary\npermissions: {json.dumps(rules)}\n---\nOriginal.\n")
    cli("import", ".")
    assert json.loads(cli("export", "opencode", "--json").stdout)["ok"]
    assert read_keys(path)["permission"] == {"bash": {"*": "deny", "git diff*": "allow"}, "execute": "deny"}


@pytest.mark.parametrize(
    ("body", "is_blocked"),
    [
        ("Original.\n```sh\nls\n```\ndisallowed_tools: [Bash]\n```\npwd\n```", True),
        ("Original.\n```\nls\n```\n```yaml\ndisallowed_tools: [Bash]\n```", False),
        ("Original.\n```markdown\n```\ndisallowed_tools: [Bash]\n```\n```", False),
        ("Original.\n```\n```yaml\ndisallowed_tools: [Bash]\n```\n```", False),
        ("Original.\n````\n```\ndisallowed_tools: [Bash]\n```\n````", False),
    ],
)
def test_limit_between_code_blocks_blocks_the_profile(export_sample, body, is_blocked):
    assert (export_sample("claude", body).action == "refused") == is_blocked
