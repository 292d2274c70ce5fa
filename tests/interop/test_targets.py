"""Names, keys and limits as they are translated from one tool to another, through the command."""

import json
import tomllib

import pytest
import yaml

from tests.helpers import make_profile_text, write_file
from tests.interop import vendor_models as models
from tests.interop.vendor_models import Call

LIST_TARGETS = ["claude", "copilot", "gemini"]
SHELL_DENIAL = "{sequence: {forbidden_tools: ['Bash(git push *)']}}"


@pytest.fixture
def export_agent(cli, root):
    """Export to one target. Return the report row of `id`, with the file's keys under `keys`."""

    def run(target, *options, id="sample"):
        rows = json.loads(cli("export", target, "--json", *options).stdout)["files"]
        row = {"notes": [], "warnings": []} | next(row for row in rows if row["id"] == id)
        if row["action"] in ("written", "unchanged"):
            text = (root / row["path"]).read_text()
            row["keys"] = tomllib.loads(text) if target == "codex" else yaml.safe_load(text.split("---\n")[1])
        return row

    return run


@pytest.fixture
def write_sample(agents):
    return lambda body="Original.", **keys: write_file(agents / "sample.md", make_profile_text(body, **keys))


@pytest.fixture
def import_file(cli, root):
    def run(path, text):
        assert cli("import", write_file(root / path, text)).exit_code == 0

    return run


@pytest.mark.parametrize(
    "permission",
    [
        "{bash: allow, '*': deny}",
        "{edit: deny, bash: ask, webfetch: deny}",
        "{bash: {'git *': deny, git status: allow}, read: allow}",
        "{'*': deny, bash: {'git *': allow, 'git push *': deny}, 'github_*': allow, github_merge: deny}",
        "{'github_*': deny, github_list_issues: allow}",
    ],
)
def test_opencode_rules_keep_their_order(import_file, export_agent, permission):
    import_file(".opencode/agents/sample.md", f"---\ndescription: Summary\npermission: {permission}\n---\nOriginal.\n")
    exported = export_agent("opencode")["keys"]["permission"]
    assert json.dumps(exported) == json.dumps(yaml.safe_load(permission))


@pytest.mark.parametrize("target", [*LIST_TARGETS, "opencode", "codex"])
def test_opencode_2_denial_reaches_every_target(import_file, export_agent, target):
    rules = "[{action: shell, resource: '*', effect: deny}]"
    import_file("incoming/sample.md", f"---\ndescription: Summary\npermissions: {rules}\n---\nOriginal.\n")
    keys = export_agent(target)["keys"]
    assert not models.TARGET_MODELS[target](keys, Call("shell", "git status"))
    assert models.TARGET_MODELS[target](keys, Call("edit", "src/app.py"))


def test_opencode_2_patterns_are_kept_for_opencode(write_sample, export_agent):
    rules = [("shell", "*", "deny"), ("edit", "*", "ask"), ("shell", "git *", "allow"), ("subagent", "fixer", "deny")]
    write_sample(
        permissions=json.dumps([dict(zip(("action", "resource", "effect"), rule, strict=True)) for rule in rules])
    )
    permission = export_agent("opencode")["keys"]["permission"]
    assert permission == {"bash": {"*": "deny", "git *": "allow"}, "edit": "ask", "task": {"fixer": "deny"}}


@pytest.mark.parametrize(
    "denial", [{"disallowed_tools": "[bash]"}, {"policy": "{sequence: {forbidden_tools: [bash]}}"}]
)
def test_permission_exception_does_not_lift_another_keys_denial(write_sample, export_agent, denial):
    write_sample(permission="{bash: {'*': deny, 'git *': allow}}", **denial)
    assert export_agent("opencode")["keys"]["permission"] == {"bash": "deny"}


@pytest.mark.parametrize("command", ["git push", "git -C app push origin", "env A=1 git push", "sh -c 'git push'"])
def test_opencode_ban_covers_options_and_wrappers(write_sample, export_agent, command):
    write_sample(policy=SHELL_DENIAL)
    keys = export_agent("opencode")["keys"]
    assert not models.is_allowed_by_opencode(keys, Call("shell", command))
    assert models.is_allowed_by_opencode(keys, Call("shell", "git -C app status"))


@pytest.mark.parametrize("target", ["codex", "cursor"])
def test_tool_list_needs_allow_unlisted_tools(write_sample, export_agent, target):
    write_sample(tools="[Read]")
    row = export_agent(target)
    assert row["action"] == "refused"
    assert "--allow-unlisted-tools" in row["reason"]
    for option in ("--allow-unlisted-tools", "--allow-wider"):
        row = export_agent(target, option)
        assert not models.TARGET_MODELS[target](row["keys"], Call("shell", "make test"))
        assert "has no tool list" in row["warnings"][0]


@pytest.mark.parametrize("target", ["codex", "cursor"])
@pytest.mark.parametrize("denial", ["WebFetch", "mcp__db__drop", "'*'"])
def test_allow_unlisted_tools_does_not_waive_a_denial(write_sample, export_agent, target, denial):
    write_sample(tools="[Read]", disallowed_tools=f"[{denial}]")
    row = export_agent(target, "--allow-unlisted-tools")
    assert row["action"] == "refused"
    assert "--allow-wider" in row["reason"]


def test_read_only_codex_agent_is_written_back_to_codex(import_file, export_agent, agents):
    text = (
        'name = "sample"\ndescription = "Summary"\nsandbox_mode = "read-only"\ndeveloper_instructions = "Original."\n'
    )
    import_file(".codex/agents/sample.toml", text)
    write_file(agents / "child.md", make_profile_text(extends="sample"))
    for _ in range(2):  # The first export replaces the source.
        row = export_agent("codex")
        assert row["keys"] == tomllib.loads(text)
        assert row["warnings"] == []
    assert export_agent("codex", id="child")["keys"]["sandbox_mode"] == "read-only"


def test_codex_skills_table_is_written_back(import_file, export_agent):
    text = 'name = "sample"\ndescription = "Summary"\ndeveloper_instructions = "Original."\n'
    text += '[[skills.config]]\npath = "docs/SKILL.md"\nenabled = false\n'
    import_file(".codex/agents/sample.toml", text)
    assert export_agent("codex")["keys"] == tomllib.loads(text)
    assert not models.is_allowed_by_claude(export_agent("claude")["keys"], Call("skill"))


@pytest.mark.parametrize("name", ["mcp__docs__lookup", "docs/lookup", "mcp_docs_lookup"])
def test_mcp_name_is_translated(write_sample, export_agent, name):
    write_sample(tools=f"[{name}]")
    assert export_agent("claude")["keys"]["tools"] == "mcp__docs__lookup"
    assert export_agent("copilot")["keys"]["tools"] == ["docs/lookup"]
    assert export_agent("gemini")["keys"]["tools"] == ["mcp_docs_lookup"]
    assert export_agent("opencode")["keys"]["permission"] == {"*": "deny", "docs_lookup": "ask"}


def test_opencode_mcp_name_is_translated(write_sample, export_agent):
    write_sample(permission="{'*': deny, docs_lookup: allow}")
    assert export_agent("claude")["keys"]["tools"] == "mcp__docs__lookup"


@pytest.mark.parametrize(
    "denial",
    [
        {"disallowed_tools": "[github/create_issue]"},
        {"disallowed_tools": "[mcp_github_create_issue]"},
        {"permission": "{github_create_issue: deny}"},
    ],
)
@pytest.mark.parametrize("target", ["claude", "opencode"])
def test_mcp_denial_is_translated_and_keeps_other_tools(write_sample, export_agent, denial, target):
    write_sample(**denial)
    keys = export_agent(target)["keys"]
    assert not models.TARGET_MODELS[target](keys, Call("mcp", "github create_issue"))
    assert models.TARGET_MODELS[target](keys, Call("mcp", "github list_issues"))


@pytest.mark.parametrize("source_key", ["effort", "model_reasoning_effort", "reasoning-effort", "reasoningEffort"])
def test_effort_is_translated(write_sample, export_agent, source_key):
    write_sample(**{source_key: "high"})
    target_keys = {
        "claude": "effort",
        "codex": "model_reasoning_effort",
        "copilot": "reasoning-effort",
        "opencode": "reasoningEffort",
    }
    for target, key in target_keys.items():
        row = export_agent(target)
        assert row["keys"][key] == "high"
        assert row["notes"] == []


def test_nearest_effort_wins_in_any_spelling(write_sample, export_agent, agents):
    write_file(agents / "base.md", make_profile_text(reasoning_effort="low"))
    write_sample(extends="base", effort="high")
    write_file(agents / "child.md", make_profile_text(extends="sample", reasoning_effort="medium"))
    assert export_agent("claude")["keys"]["effort"] == "high"
    assert export_agent("claude", id="child")["keys"]["effort"] == "medium"


def test_claude_keeps_agent_list_and_manual_mode(import_file, export_agent):
    keys = {
        "name": "sample",
        "description": "Summary",
        "tools": "Agent(scout, fixer), Read",
        "permissionMode": "manual",
    }
    import_file(".claude/agents/sample.md", make_profile_text(**keys))
    assert export_agent("claude")["keys"] == keys
    assert export_agent("opencode")["keys"]["permission"]["task"] == {"*": "deny", "scout": "ask", "fixer": "ask"}
    assert export_agent("gemini")["keys"]["tools"] == ["read_file"]


def test_references_follow_the_exported_name(import_file, export_agent):
    import_file(".github/agents/scout.agent.md", make_profile_text(name="Code Scout", description="Scouts"))
    handoffs = "[{label: Go, agent: Code Scout}]"
    text = make_profile_text(
        "Ask `Code Scout`.", name="sample", description="Summary", agents="[Code Scout]", handoffs=handoffs
    )
    import_file("incoming/sample.agent.md", text)
    row = export_agent("copilot")
    assert row["keys"]["agents"] == ["scout"]
    assert row["keys"]["handoffs"] == [{"label": "Go", "agent": "scout"}]
    assert 'calls the agent "Code Scout" by its id scout, but the prompt uses that name' in row["notes"]


def test_denial_of_an_agent_follows_its_exported_name(write_sample, export_agent, agents):
    write_file(agents / "scout.md", make_profile_text(name="Code Scout"))
    write_sample(permission="{task: {Code Scout: deny}}")
    assert export_agent("opencode")["keys"]["permission"] == {"task": {"scout": "deny"}}


def test_claude_subagent_is_a_subagent_in_opencode(import_file, export_agent, agents):
    import_file(".claude/agents/sample.md", make_profile_text(name="sample", description="Summary"))
    write_file(agents / "written.md", make_profile_text())
    export_agent("claude")  # It replaces the source.
    assert export_agent("opencode")["keys"]["mode"] == "subagent"
    assert "mode" not in export_agent("opencode", id="written")["keys"]


def test_cursor_readonly_note_names_lost_tools(write_sample, export_agent):
    write_sample(tools="[Read, Edit, Write]")
    row = export_agent("cursor", "--allow-unlisted-tools")
    assert row["keys"]["readonly"] is True
    assert "cannot edit or write files" in row["notes"][0]


def test_cursor_readonly_holds_no_shell_denial(write_sample, export_agent):
    write_sample(disallowed_tools="[Bash]")
    assert "cannot withhold Bash" in export_agent("cursor")["reason"]


@pytest.mark.parametrize(("length", "note_count"), [(30_000, 0), (30_001, 1)])
def test_copilot_prompt_limit_is_reported(write_sample, export_agent, length, note_count):
    write_sample("é" * length)
    assert ["30,000 characters" in note for note in export_agent("copilot")["notes"]] == [True] * note_count


def test_copilot_keeps_its_model_list(import_file, export_agent):
    import_file(
        ".github/agents/sample.agent.md",
        make_profile_text(name="sample", description="Summary", model="[gpt-5.5, gpt-5.4]"),
    )
    assert export_agent("copilot")["keys"]["model"] == ["gpt-5.5", "gpt-5.4"]
    row = export_agent("codex")
    assert row["keys"]["model"] == "gpt-5.5"
    assert "fallbacks" in row["notes"][0]


@pytest.mark.parametrize("target", [*LIST_TARGETS, "opencode"])
def test_tool_with_policy_rules_for_arguments_is_disabled(write_sample, export_agent, target):
    write_sample(policy="{allowed_tools: {Read: {}, Bash: {required_arguments: {command: {pattern: 'git .*'}}}}}")
    row = export_agent(target)
    assert not models.TARGET_MODELS[target](row["keys"], Call("shell", "make test"))
    assert models.TARGET_MODELS[target](row["keys"], Call("read", "src/app.py"))
    assert any("arguments of Bash" in note for note in row["notes"])


@pytest.mark.parametrize("target", models.TARGET_MODELS)
def test_functions_policy_rejects_an_agent_that_can_reach_a_function(write_sample, export_agent, target):
    write_sample(functions_policy="{deny: ['shell::*']}")
    assert "cannot enforce `functions_policy`" in export_agent(target, "--allow-unlisted-tools")["reason"]


def test_functions_policy_is_moot_for_an_agent_that_only_reads(write_sample, export_agent):
    write_sample(functions_policy="{deny: ['shell::*']}", tools="[Read, Grep]")
    assert export_agent("claude")["keys"]["tools"] == "Read, Grep"


@pytest.mark.parametrize(
    ("keys", "is_guarded"),
    [
        ({"disallowed_tools": "[Bash]"}, True),
        ({"permissionMode": "plan"}, True),
        ({"tools": "[Read]", "disallowed_tools": "[Bash]"}, False),
        ({}, False),
    ],
)
def test_claude_file_whose_limits_copilot_ignores_is_hidden_from_copilot(write_sample, export_agent, keys, is_guarded):
    write_sample(**keys)
    assert isinstance(export_agent("claude")["keys"].get("infer"), str) == is_guarded


def test_mcp_filter_of_codex_is_translated_for_gemini(write_sample, export_agent):
    write_sample(mcp_servers="{github: {command: serve, disabled_tools: [merge]}}")
    keys = export_agent("gemini", "--allow-commands")["keys"]
    assert keys["mcp_servers"] == {"github": {"command": "serve", "exclude_tools": ["merge"]}}


def test_opencode_2_disabled_agent_stays_disabled(write_sample, export_agent):
    write_sample(disabled="true")
    assert export_agent("opencode")["keys"]["disable"] is True
    assert export_agent("claude")["action"] == "refused"
