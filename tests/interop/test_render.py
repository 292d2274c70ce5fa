"""The content of each target's file."""

import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from directory.interop.render import render_agent_file
from directory.services.export import export_profiles
from directory.vendors.export_target import load_builtin_targets
from tests.helpers import make_profile_text, write_file

TARGETS = list(load_builtin_targets())


def parse_agent_file(text, target):
    """Return the keys and the prompt in `text`, using third-party parsers."""
    if target == "codex":
        keys = tomllib.loads(text)
        return keys, keys.pop("developer_instructions")
    _, frontmatter, body = text.split("---\n", 2)
    return yaml.safe_load(frontmatter), body[1:-1]


@pytest.fixture
def export_sample(directory, root, agents):
    """Export `sample` with `keys`. Return its report row, and the file's keys if it was written."""

    def run(target, body="Original.", allow_commands=False, allow_wider=False, **keys):
        write_file(agents / "sample.md", make_profile_text(body, **{"description": "Summary"} | keys))
        flags = {"allow_commands": allow_commands, "allow_wider": allow_wider}
        row = export_profiles(directory.workspace, [target], agents=["sample"], **flags).files[0]
        if row.action == "refused":
            return row, None
        return row, parse_agent_file((root / row.path).read_text(), target)[0]

    return run


@pytest.mark.parametrize(
    ("target", "path", "keys"),
    [
        ("claude", ".claude/agents/sample.md", {"name": "sample", "color": "pink", "tools": "Read, Grep"}),
        ("copilot", ".github/agents/sample.agent.md", {"name": "sample", "tools": ["read", "grep"]}),
        (
            "gemini",
            ".gemini/agents/sample.md",
            {"name": "sample", "display_name": "Test", "tools": ["read_file", "grep_search"]},
        ),
        (
            "codex",
            ".codex/agents/sample.toml",
            {
                "name": "sample",
                "sandbox_mode": "read-only",
                "web_search": "disabled",
                "features": {"shell_tool": False},
            },
        ),
        ("cursor", ".cursor/agents/sample.md", {"name": "sample", "readonly": True}),
    ],
)
def test_file_has_only_keys_that_target_accepts(export_sample, target, path, keys):
    row, exported_keys = export_sample(
        target, allow_wider=True, color="pink", tools="Read, Grep", logo="🧭", team="blue"
    )
    assert row.path == path
    assert exported_keys == {"description": "Summary"} | keys
    omitted_keys = "`team`" if target == "claude" else "`color`, `team`"
    assert f"has no key for {omitted_keys}" in row.notes


def test_opencode_gets_no_invalid_value(export_sample):
    _, keys = export_sample(
        "opencode", color="pink", logo="🧭", model="sonnet", mode="helper", temperature="warm", team="x"
    )
    assert keys == {"description": "Summary"}
    _, keys = export_sample("opencode", color="'#00ff00'", model="anthropic/claude-sonnet-5", temperature=0.2)
    assert keys == {
        "description": "Summary",
        "color": "#00ff00",
        "model": "anthropic/claude-sonnet-5",
        "temperature": 0.2,
    }
    assert export_sample("opencode", permission="{bash: maybe}")[0].action == "refused"
    assert export_sample("opencode", permission="{webfetch: {'*': allow}}")[0].action == "refused"


@pytest.mark.parametrize("target", TARGETS)
def test_chain_is_flattened(directory, root, agents, target):
    write_file(root / "prompts" / "style.md", "Be brief.")
    write_file(
        agents / "house.md", make_profile_text("Speak {{language}}.", variables="{language: Go}", include="[style]")
    )
    write_file(agents / "sample.md", make_profile_text('Emit {"ok": 1}; keep {{slot}}.', extends="house"))
    export_profiles(directory.workspace, [target])
    keys, prompt = parse_agent_file((root / load_builtin_targets()[target].get_path("sample")).read_text(), target)
    assert prompt == 'Be brief.\n\nSpeak Go.\n\nEmit {"ok": 1}; keep {{slot}}.'
    assert keys["description"] == "Test"


@pytest.mark.parametrize(
    ("target", "key"), [("claude", "effort"), ("copilot", "reasoning-effort"), ("codex", "model_reasoning_effort")]
)
def test_effort_is_written_under_target_key(export_sample, target, key):
    assert export_sample(target, reasoning_effort="high")[1][key] == "high"


@pytest.mark.parametrize("permission", ["{edit: deny}", "{edit: ask}", "{edit: {'*.env': deny}}"])
def test_opencode_edit_limit_disables_editing_elsewhere(export_sample, permission):
    assert export_sample("opencode", permission=permission)[1]["permission"] == yaml.safe_load(permission)
    assert {"Edit", "Write", "NotebookEdit"} <= set(
        export_sample("claude", permission=permission)[1]["disallowedTools"].split(", ")
    )
    assert not {"replace", "write_file"} & set(export_sample("gemini", permission=permission)[1]["tools"])
    assert not {"edit", "create", "edit/editFiles"} & set(export_sample("copilot", permission=permission)[1]["tools"])
    assert export_sample("codex", permission=permission)[0].action == "refused"
    assert export_sample("cursor", permission=permission)[1]["readonly"] is True


@pytest.mark.parametrize("limit", [{"readonly": "true"}, {"sandbox_mode": "read-only"}, {"permissionMode": "plan"}])
def test_read_only_mode_is_translated_to_opencode(export_sample, limit):
    assert export_sample("opencode", **limit)[1]["permission"] == {"edit": "deny", "bash": "deny"}


def test_opencode_tool_list_denies_others_and_approves_only_reads(export_sample):
    rules = export_sample("opencode", tools="[Read, Grep, Edit, Write, Bash(git:*)]")[1]["permission"]
    assert list(rules) == ["*", "read", "grep", "edit", "bash"]
    assert rules["*"] == "deny"
    assert rules["grep"] == "allow"
    assert rules["edit"] == "ask"
    assert rules["read"]["*.env"] == "ask"
    assert rules["bash"] == {"*": "deny", "git *": "ask"}


def test_denial_follows_rules_that_it_overrides(export_sample):
    _, keys = export_sample(
        "opencode", permission="{bash: {'rm *': allow, '*': ask}, '*': allow}", disallowed_tools="Bash(rm *)"
    )
    assert list(keys["permission"]) == ["*", "bash"]
    assert list(keys["permission"]["bash"].items())[:2] == [("*", "ask"), ("rm *", "deny")]


def test_opencode_patterns_are_kept_unless_descendant_denies_tool(export_sample, agents):
    permission = "{'*': deny, read: allow, bash: {'*': deny, 'git *': allow}}"
    assert export_sample("opencode", permission=permission)[1]["permission"] == yaml.safe_load(permission)
    write_file(agents / "house.md", make_profile_text(permission="{bash: {'*': deny, 'git *': allow}}"))
    assert export_sample("opencode", extends="house", disallowed_tools="[bash]")[1]["permission"] == {"bash": "deny"}


def test_child_cannot_allow_what_parent_denied(export_sample, agents):
    write_file(agents / "house.md", make_profile_text(permission="{edit: deny}"))
    assert export_sample("opencode", extends="house", permission="{edit: allow}")[1]["permission"] == {"edit": "deny"}


def test_pattern_unsupported_by_claude_is_narrowed(export_sample):
    row, keys = export_sample("claude", tools="[Read, Bash(git *)]")
    assert keys["tools"] == "Read"
    assert "Bash(git *)" in row.notes[0]


@pytest.mark.parametrize("target", ["claude", "copilot", "gemini"])
def test_empty_tool_list_is_written(export_sample, target):
    assert export_sample(target, tools="[]")[1]["tools"] == []


def test_sandbox_mode_does_not_widen_tool_list(export_sample):
    _, keys = export_sample("codex", allow_wider=True, tools="[Read]", sandbox_mode="workspace-write")
    assert keys["sandbox_mode"] == "read-only"
    assert "sandbox_mode" not in export_sample("codex", allow_wider=True, tools="[Read, Edit, Write, Bash]")[1]


@pytest.mark.parametrize(
    ("target", "keys", "expected_cause"),
    [
        ("codex", {"disallowed_tools": "mcp__db__drop"}, "cannot withhold mcp__db__drop"),
        ("codex", {"disallowed_tools": "[Bash, Edit]"}, "cannot withhold Edit,"),
        ("codex", {"disallowed_tools": "WebSearch"}, "cannot withhold WebSearch"),
        ("codex", {"readonly": "true"}, "cannot withhold Edit, Write,"),
        ("codex", {"sandbox_mode": "read-only"}, "does not enforce `sandbox_mode`"),
        ("codex", {"web_search": "disabled"}, "does not enforce `web_search`"),
        ("codex", {"agents": "[crew]"}, "cannot withhold Agent"),
        ("cursor", {"disallowed_tools": "WebFetch"}, "cannot withhold WebFetch"),
        ("copilot", {"disallowed_tools": "Skill"}, "cannot withhold Skill"),
        ("copilot", {"agents": "[crew]"}, "does not enforce `agents`"),
    ],
)
def test_unenforceable_limit_is_rejected_without_allow_wider(export_sample, target, keys, expected_cause):
    row, _ = export_sample(target, **keys)
    assert row.action == "refused"
    assert expected_cause in row.reason
    assert "--allow-wider" in row.reason
    row, _ = export_sample(target, allow_wider=True, **keys)
    assert row.action == "written"
    assert expected_cause in row.warnings[0]


def test_codex_shell_denial_sets_feature_switch(export_sample):
    row, keys = export_sample("codex", disallowed_tools="Bash", features="{apps: false}")
    assert keys["features"] == {"apps": False, "shell_tool": False}
    assert row.warnings == []


@pytest.mark.parametrize("agents_key", ["[crew]", "[]", "crew"])
def test_agents_list_disables_delegation_elsewhere(export_sample, agents_key):
    assert "Agent" in export_sample("claude", agents=agents_key)[1]["disallowedTools"]
    assert export_sample("opencode", agents=agents_key)[1]["permission"] == {"task": "deny"}
    assert export_sample("gemini", agents=agents_key, tools="[Read, Agent]")[1]["tools"] == ["read_file"]
    assert export_sample("copilot", agents=agents_key, tools="[Read]")[0].warnings == []
    assert "disallowedTools" not in export_sample("claude", agents="['*']")[1]


def test_tool_forbidden_by_policy_is_disabled(export_sample):
    assert (
        export_sample("claude", tools="[Read, Bash]", policy="{sequence: {forbidden_tools: [Bash]}}")[1]["tools"]
        == "Read"
    )


def test_gemini_rejects_prompt_with_undefined_variable(export_sample):
    row, _ = export_sample("gemini", "Run ${STEP}")
    assert row.action == "refused"
    assert "${STEP}" in row.reason
    assert export_sample("gemini", "${a.b} is no variable.")[0].action == "written"


def test_command_keys_need_allow_commands(export_sample, agents):
    write_file(agents / "house.md", make_profile_text(hooks="{Stop: [{command: make}]}"))
    for target in TARGETS:
        assert "--allow-commands" in export_sample(target, extends="house")[0].reason
    assert export_sample("claude", extends="house", allow_commands=True)[1]["hooks"] == {"Stop": [{"command": "make"}]}


@pytest.mark.parametrize(
    ("server", "is_valid"),
    [("{command: x, args: [], tools: ['*']}", True), ("{command: x}", True), ("{type: remote, tools: []}", False)],
)
def test_copilot_gets_no_invalid_mcp_server(export_sample, server, is_valid):
    row, keys = export_sample("copilot", allow_commands=True, **{"mcp-servers": f"{{docs: {server}}}"})
    assert ("mcp-servers" in keys) == (is_valid)
    assert bool(row.notes) != is_valid


def test_toml_prompt_precedes_tables(export_sample):
    _, keys = export_sample("codex", allow_commands=True, mcp_servers="{docs: {command: serve}}")
    assert keys["mcp_servers"] == {"docs": {"command": "serve"}}


@pytest.mark.parametrize("target", ["claude", "codex"])
def test_any_text_round_trips_without_ending_frontmatter(directory, agents, target):
    write_file(agents / "sample.md", make_profile_text(tools="[Read]"))
    sample = directory.get("sample")
    texts = st.lists(
        st.sampled_from([*"-'\"\\\n\r\t:#a é\x7f\x85\u2028🧭", "---", "'''", "no", "1e3"]), min_size=1
    ).map("".join)

    @settings(max_examples=150)
    @given(texts, texts)
    def check_round_trip(description, prompt):
        changed = sample.model_copy(update={"description": description, "system_prompt": prompt})
        text = render_agent_file(changed, load_builtin_targets()[target], allow_wider=True).data.decode()
        keys, body = parse_agent_file(text, target)
        assert keys["description"] == description
        assert body == prompt
        assert target == "codex" or "tools: Read" in text.split("---")[1]

    check_round_trip()


@pytest.mark.parametrize(
    "limit",
    [
        {"readonly": "yes"},
        {"readonly": '"true"'},
        {"read_only": "true"},
        {"sandbox_mode": "readonly"},
        {"sandbox-mode": "read-only"},
        {"permission_mode": "Plan"},
    ],
)
def test_limit_applies_in_any_spelling(export_sample, limit):
    assert {"Edit", "Write", "Bash"} <= set(export_sample("claude", **limit)[1]["disallowedTools"].split(", "))
    assert export_sample("cursor", **limit)[1]["readonly"] is True
    assert export_sample("codex", allow_wider=True, **limit)[1]["sandbox_mode"] == "read-only"


@pytest.mark.parametrize("keys", [{"readonly": "no"}, {"permissionMode": "acceptEdits"}, {"features": "{a: false}"}])
def test_unrestricted_mode_denies_no_tool(export_sample, keys):
    assert "disallowedTools" not in export_sample("claude", **keys)[1]


def test_codex_disabled_shell_stays_disabled(export_sample):
    features = "{shell_tool: false}"
    assert export_sample("claude", features=features)[1]["disallowedTools"] == "Bash, PowerShell, Monitor"
    assert export_sample("codex", features=features)[1]["features"] == {"shell_tool": False}


def test_disabled_agent_stays_disabled(export_sample):
    assert export_sample("opencode", disable="true")[1]["disable"] is True
    assert [export_sample(target, disable="true")[0].action for target in ("claude", "codex")] == ["refused"] * 2
    assert export_sample("opencode", disable="yes")[0].action == "refused"
    assert export_sample("claude", disable="false")[0].action == "written"
