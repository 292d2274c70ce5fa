"""An import reports every file in an agent directory, and an export replaces a source only if nothing is lost."""

import hashlib
import json
import os
import tomllib

import pytest
import yaml

from tests.helpers import make_profile_text, read_directory_tree, write_file

AGENT = make_profile_text(name="sample", description="Summary")
CODEX_AGENT = 'name = "sample"\ndescription = "Summary"\ndeveloper_instructions = "Body."\n'


@pytest.fixture
def run_import(cli, root):
    """Write `files` under the root, import `paths`, and return the report's rows by relative path."""

    def run(files, *paths):
        for path, text in files.items():
            write_file(root / path, text)
        rows = json.loads(cli("import", *paths or ["."], "--json").stdout)["files"]
        return {os.path.relpath(row["path"], root): row for row in rows}

    return run


@pytest.mark.parametrize("paths", [["."], [".github"], [".github/chatmodes"], [".github/chatmodes/plan.chatmode.md"]])
@pytest.mark.parametrize(
    "text", ["---\ndescription: Plans\n---\nBody.\n", make_profile_text(name="The Planner"), "Body.\n"]
)
def test_chat_mode_gets_id_without_suffix(run_import, directory, paths, text):
    run_import({".github/chatmodes/plan.chatmode.md": text, ".github/agents/sample.agent.md": AGENT}, *paths)
    assert directory.prompt("plan") == "Body."


def test_codex_skills_table_is_imported(run_import, directory):
    table = '[[skills.config]]\npath = "docs/SKILL.md"\nenabled = false\n'
    run_import({".codex/agents/sample.toml": CODEX_AGENT + table})
    assert directory.get("sample").extra["skills_config"] == {"config": [{"path": "docs/SKILL.md", "enabled": False}]}


@pytest.mark.parametrize("how", ["file", "project", "beside agents"])
@pytest.mark.parametrize(
    ("path", "text", "format_name"),
    [
        (".kiro/agents/a.json", '{"name": "a", "prompt": "Body."}', "Kiro"),
        (".amazonq/cli-agents/a.json", '{"name": "a"}', "Amazon Q"),
        (".roomodes", "customModes:\n  - slug: a\n", "Roo Code"),
        (".kilocodemodes", '{"customModes": []}', "Kilo Code"),
        (".continue/agents/a.yaml", "name: a\n", "Continue"),
        ("opencode.jsonc", '{"agent": {"a": {"prompt": "http://x",},}, // one\n}', "OpenCode"),
        (".opencode/opencode.json", '{"agents": {"a": {"system": "Body."}}}', "OpenCode"),
        (".codex/config.toml", '[agents]\nmax_threads = 2\n[agents.a]\nconfig_file = "roles/a.toml"\n', "Codex"),
    ],
)
def test_unsupported_format_is_named(run_import, path, text, format_name, how):
    files = {path: text}
    if how == "beside agents":
        files[".claude/agents/sample.md"] = AGENT
    row = run_import(files, path if how == "file" else ".")[path]
    assert row["action"] == ("skipped" if how == "beside agents" else "failed")
    assert format_name in row["reason"]


@pytest.mark.parametrize(
    "path",
    [
        ".claude/agents/old.md.disabled",
        ".claude/agents/old.disabled.md",
        ".claude/agents/old.md~",
        ".claude/agents/.old.md",
        ".claude/agents/SKILL.md",
        ".claude/agents/old.markdown",
        ".claude/agents/old.json",
        ".claude/agents/.archive/old.md",
        ".codex/agents/old.toml",
        ".gemini/agents/_old.md",
        ".gemini/agents/archive/old.md",
        ".qwen/agents/old.md",
    ],
)
def test_file_that_is_not_imported_is_reported(cli, root, agents, path):
    write_file(root / ".claude/agents/sample.md", AGENT)
    write_file(
        root / path, 'model = "x"' if path.endswith(".toml") else make_profile_text(name="old", description="Old")
    )
    result = cli("import", ".")
    assert result.exit_code == 0
    reported_path = result.stderr.removeprefix("skipped: ").partition(": ")[0]
    assert reported_path in (path, os.path.dirname(path))
    assert [file.name for file in agents.glob("*.md")] == ["sample.md"]


def test_agent_with_name_of_document_is_imported(run_import):
    files = {
        ".claude/agents/changelog.md": make_profile_text(name="changelog", description="D"),
        ".claude/agents/README.md": "Hi",
    }
    assert [row["action"] for row in run_import(files).values()] == ["skipped", "created"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".claude/agents/sample.md.disabled", AGENT),
        (".codex/agents/sample.toml.off", CODEX_AGENT),
        (".gemini/agents/_sample.md", AGENT),
    ],
)
def test_named_file_that_is_disabled_stays_disabled(run_import, directory, path, text):
    row = run_import({path: text}, path)[path]
    assert "`disable: true`" in row["notes"][0]
    assert directory.get("sample").extra == {"disable": True}


def test_file_without_required_key_gets_note(run_import):
    row = run_import({".claude/agents/sample.md": make_profile_text(name="sample")})[".claude/agents/sample.md"]
    assert "does not load a file without `description`" in row["notes"][0]


@pytest.mark.parametrize(
    ("settings", "is_reported"),
    [({"permission": {"bash": "deny"}}, True), ({"tools": {"bash": False}}, True), ({"permission": "allow"}, False)],
)
def test_session_limit_in_settings_is_reported(run_import, settings, is_reported):
    rows = run_import({"opencode.json": json.dumps(settings), ".opencode/agents/sample.md": AGENT})
    assert ("opencode.json" in rows) == is_reported


@pytest.mark.parametrize(
    ("tool", "settings_path", "settings"),
    [
        ("claude", ".claude/settings.json", {"permissions": {"deny": ["Agent(sample)"]}}),
        ("gemini", ".gemini/settings.json", {"agents": {"overrides": {"sample": {"enabled": False}}}}),
        ("opencode", "opencode.json", {"agent": {"sample": {"disable": True}}}),
    ],
)
def test_agent_disabled_in_settings_stays_disabled(run_import, cli, root, tool, settings_path, settings):
    run_import({f".{tool}/agents/sample.md": AGENT, settings_path: json.dumps(settings)}, f".{tool}/agents")
    assert cli("export", "cursor").exit_code == 1
    assert not (root / ".cursor").exists()


def test_opencode_settings_entry_restricts_imported_agent(run_import, directory):
    entry = {"model": "a/one", "tools": {"webfetch": False}, "permission": {"edit": "deny", "bash": "allow"}}
    files = {
        "opencode.json": json.dumps({"agent": {"sample": entry}}),
        ".opencode/agents/sample.md": make_profile_text(name="sample", model="a/two", tools="{bash: false}"),
    }
    assert list(run_import(files)) == [".opencode/agents/sample.md"]
    sample = directory.get("sample")
    assert sample.model == "a/two"
    assert set(sample.disallowed_tools) >= {"webfetch", "bash", "edit"}
    assert sample.extra["permission"] == {"edit": "deny"}


def test_unreadable_settings_stop_import_of_their_agents(run_import):
    rows = run_import({"opencode.json": '{"agent": ', ".opencode/agents/sample.md": AGENT})
    assert "opencode.json may restrict this agent" in rows[".opencode/agents/sample.md"]["reason"]


def test_codex_role_names_its_file_which_export_keeps(run_import, cli, root, directory):
    role = '[agents.sample]\ndescription = "Summary"\nconfig_file = "agents/role.toml"\n'
    run_import({".codex/config.toml": role, ".codex/agents/role.toml": 'developer_instructions = "Body."'})
    assert directory.get("sample").description == "Summary"
    assert "config.toml refers to it" in cli("export", "codex").stderr
    assert os.listdir(root / ".codex/agents") == ["role.toml"]


def test_opencode_mode_file_is_primary(run_import, directory):
    run_import({".opencode/mode/sample.md": "Body.\n"})
    assert directory.get("sample").extra == {"mode": "primary"}


@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize(
    ("link", "destination"),
    [(".claude/agents/diary.md", "agents/diary.md"), (".claude/agents/team", "agents"), (".cursor", ".")],
)
def test_import_rejects_link_that_leaves_repository(
    run_import, root, agents, tmp_path, link, destination, is_repository
):
    if is_repository:
        (root / ".git").mkdir()
    write_file(tmp_path / "private/agents/diary.md", make_profile_text("Private.", name="diary"))
    write_file(root / ".claude/agents/sample.md", AGENT)
    (root / link).symlink_to(tmp_path / "private" / destination)
    failures = [row for row in run_import({}).values() if row["action"] == "failed"]
    assert len(failures) == 1
    assert "link that leaves the repository" in failures[0]["reason"]
    assert [file.name for file in agents.glob("*.md")] == ["sample.md"]


@pytest.mark.parametrize("is_repository", [True, False])
def test_import_rejects_planted_link_that_operator_names(run_import, root, tmp_path, is_repository):
    if is_repository:
        (root / ".git").mkdir()
    write_file(tmp_path / "private/diary.md", make_profile_text("Private.", name="diary"))
    (root / "team").symlink_to(tmp_path / "private")
    assert run_import({}, "team")["team"]["action"] == "failed"
    assert run_import({}, "team", "--allow-link", tmp_path / "private")["team/diary.md"]["action"] == "created"


def test_import_rejects_secret(cli, root, agents):
    token = "ghp_" + "r8kq2lmzx9tb4vn7wc1yd5hs3jf6pg0ue2ai"
    result = cli("import", write_file(root / "team/sample.md", make_profile_text(f"Use {token}.")))
    assert "it contains a GitHub token" in result.stderr
    assert token not in result.output
    assert not list(agents.glob("*.md"))


@pytest.mark.parametrize(
    ("target", "keys", "lost_key"),
    [
        ("claude", {"model": "[opus, sonnet]"}, "model"),
        ("claude", {"model": "anthropic/claude-opus-4"}, "model"),
        ("claude", {"color": "[red, blue]"}, "color"),
        ("cursor", {"user-invocable": "false"}, "user-invocable"),
        ("gemini", {"hidden": "true"}, "hidden"),
    ],
)
def test_source_is_kept_if_export_would_change_value(run_import, cli, root, target, keys, lost_key):
    run_import({f".{target}/agents/sample.md": make_profile_text(name="sample", description="Summary", **keys)})
    before = read_directory_tree(root / f".{target}")
    result = cli("export", target)
    assert f"would not preserve: {lost_key}" in result.stderr
    assert read_directory_tree(root / f".{target}") == before


def test_source_is_replaced_after_its_value_is_edited_in_profile(run_import, cli, root, agents):
    run_import(
        {".claude/agents/sample.md": make_profile_text(name="sample", description="Summary", model="[opus, sonnet]")}
    )
    write_file(agents / "sample.md", make_profile_text(name="sample", description="Lands", model="haiku"))
    assert cli("export", "claude").exit_code == 0
    assert "model: haiku" in (root / ".claude/agents/sample.md").read_text()


def test_changed_name_is_reported_when_source_is_replaced(run_import, cli):
    run_import({".github/agents/sample.agent.md": make_profile_text(name="The Sample", description="Summary")})
    assert 'no longer "The Sample"' in cli("export", "copilot").stderr


def read_frontmatter(path):
    return yaml.safe_load(path.read_text().split("---\n")[1])


@pytest.mark.parametrize("models", ["[GPT-5, 'Claude Sonnet 4']", "\n  - GPT-5\n  - Claude Sonnet 4"])
def test_copilot_model_list_survives_replacement(run_import, cli, root, agents, models):
    run_import(
        {".github/agents/sample.agent.md": make_profile_text(name="sample", description="Summary", model=models)}
    )
    write_file(agents / "child.md", make_profile_text(extends="sample"))
    assert cli("export", "copilot").exit_code == 0
    for id in ("sample", "child"):
        assert read_frontmatter(root / f".github/agents/{id}.agent.md")["model"] == ["GPT-5", "Claude Sonnet 4"]


@pytest.mark.parametrize("enabled", ["true", "false"])
def test_codex_skills_table_is_written_back(run_import, cli, root, enabled):
    text = CODEX_AGENT + f'[[skills.config]]\npath = "docs/SKILL.md"\nenabled = {enabled}\n'
    run_import({".codex/agents/sample.toml": text})
    assert cli("export", "codex").stdout == "written .codex/agents/sample.toml\n"
    assert tomllib.loads((root / ".codex/agents/sample.toml").read_text()) == tomllib.loads(text)


def test_subagent_stays_subagent_after_replacement_and_rename(run_import, cli, root):
    run_import({".claude/agents/sample.md": AGENT, ".opencode/agents/main.md": "Lead.\n"})
    assert cli("export", "claude").exit_code == 0
    cli("rename", "sample", "captain")
    assert cli("export", "opencode").exit_code == 0
    assert read_frontmatter(root / ".opencode/agents/captain.md")["mode"] == "subagent"
    assert "mode" not in read_frontmatter(root / ".opencode/agents/main.md")


def test_version_1_manifest_keeps_sources_and_their_tools(cli, root, agents):
    write_file(agents / "sample.md", AGENT)
    source = write_file(root / ".claude/agents/team/old.md", AGENT)
    entry = {"id": "sample", "sha256": hashlib.sha256(AGENT.encode()).hexdigest(), "keys": ["name", "description"]}
    manifest = {"version": 1, "files": {}, "sources": {".claude/agents/team/old.md": entry}}
    write_file(root / ".agent-exports.json", json.dumps(manifest))
    assert cli("export", "claude").exit_code == 0
    assert not source.exists()
    cli("export", "opencode")
    assert read_frontmatter(root / ".opencode/agents/sample.md")["mode"] == "subagent"


def test_reference_follows_name_only_once_its_source_is_replaced(run_import, cli, root):
    lead = make_profile_text("Lead.", name="lead", description="Leads", handoffs="[{label: Go, agent: The Sample}]")
    run_import(
        {".github/agents/sample.agent.md": make_profile_text(name="The Sample"), ".github/agents/lead.agent.md": lead}
    )
    cli("export", "copilot")
    assert read_frontmatter(root / ".github/agents/lead.agent.md")["handoffs"][0]["agent"] == "The Sample"
    (root / ".github/agents/sample.agent.md").unlink()
    assert cli("export", "copilot").exit_code == 0
    assert read_frontmatter(root / ".github/agents/lead.agent.md")["handoffs"][0]["agent"] == "sample"


def test_rejection_notes_that_source_is_still_loaded(run_import, cli, agents):
    run_import({".claude/agents/sample.md": AGENT})
    write_file(agents / "sample.md", make_profile_text(extends="nobody"))
    assert "still loads the file" in cli("export", "claude").stderr


def test_respelled_tool_is_reported_when_source_is_replaced(run_import, cli):
    run_import(
        {".gemini/agents/sample.md": make_profile_text(name="sample", description="Summary", tools="[Grep, glob]")}
    )
    assert "in place of the imported file's tools [Grep]" in cli("export", "gemini").stderr


@pytest.mark.parametrize(
    "text",
    [
        "<!-- generated -->\n---\npermission: {bash: deny}\n---\nBody.\n",
        "# Sample\n---\ntools:\n  bash: false\n---\nBody.\n",
    ],
)
def test_restriction_below_leading_text_stops_import(run_import, agents, text):
    row = run_import({".opencode/agents/sample.md": text})[".opencode/agents/sample.md"]
    assert row["action"] == "failed"
    assert not list(agents.glob("*.md"))


def test_chat_mode_is_replaced_by_its_export(run_import, cli):
    run_import({".github/chatmodes/plan.chatmode.md": "---\ndescription: Plans\n---\nBody.\n"})
    expected = "written .github/agents/plan.agent.md\nremoved .github/chatmodes/plan.chatmode.md\n"
    assert cli("export", "copilot").stdout == expected
