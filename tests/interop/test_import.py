"""Importing other tools' agent files, and replacing them with exports."""

import json
import os
import sys

import pytest

from tests.helpers import make_profile_text, read_directory_tree, write_file


@pytest.fixture
def run_import(cli, root):
    """Write `files` under the root, import them, and return the id and action by path."""

    def run(files, *args):
        for path, text in files.items():
            write_file(root / path, text)
        if not args:
            args = {path.split("/")[0] for path in files}
        rows = json.loads(cli("import", *args, "--json").stdout)["files"]
        return {os.path.relpath(row["path"], root): (row["id"], row["action"]) for row in rows}

    return run


@pytest.mark.parametrize(
    ("path", "text", "id"),
    [
        (".claude/agents/team/v2.md", make_profile_text(name="sample"), "sample"),
        (".github/agents/sample.agent.md", make_profile_text(name="The Captain"), "sample"),
        (".github/agents/sample.md", make_profile_text(name="The Captain"), "sample"),
        (".opencode/agent/air/sample.md", "---\nmode: subagent\n---\nBody.\n", "air-sample"),
        (".opencode/agents/air/sample.md", "Body.\n", "air-sample"),
        (".opencode/agents/air/sample.md", make_profile_text(name="Captain"), "captain"),
        (".cursor/agents/sample.md", "---\nreadonly: true\n---\nBody.\n", "sample"),
        (".codex/agents/x.toml", 'name = "sample"\ndeveloper_instructions = "Body."', "sample"),
        ("team/a.md", make_profile_text(name="readme"), "team-readme"),
        ("team/a.md", make_profile_text(name="iii"), "team-iii"),
        ("team/a.md", make_profile_text(name="../../up"), "-up"),
        ("team/a.md", make_profile_text(name="x" * 70), "x" * 64),
    ],
)
def test_profile_id_is_native_agent_name(run_import, directory, path, text, id):
    assert run_import({path: text}) == {path: (id, "created")}
    assert directory.prompt(id) == "Body."


def test_file_is_copied_byte_for_byte(run_import, agents):
    text = (
        "\ufeff---\r\nname: sample # a\r\ndescription: Use when: late\r\ntools: Read, x/y\r\nv: 4.10\r\n"
        "---\r\n Original."
    )
    run_import({"in/a.md": text})
    assert (agents / "sample.md").read_bytes() == text.encode()


@pytest.mark.parametrize("frontmatter", ["{tools: [Read]}", '# JSON\n{\n  "tools": ["Read"]\n}'])
def test_name_is_added_to_flow_mapping_frontmatter(run_import, agents, directory, frontmatter):
    assert run_import({"in/a, b.md": f"---\n{frontmatter}\n---\nOriginal.\n"}) == {"in/a, b.md": ("a-b", "created")}
    assert (agents / "a-b.md").read_text() == "---\n" + frontmatter.replace(
        "{", "{name: 'a, b', "
    ) + "\n---\nOriginal.\n"
    assert directory.get("a-b").tools == ["Read"]


def test_import_fails_if_name_cannot_be_added(cli, root):
    result = cli("import", write_file(root / "in/a.md", "---\nmodel: small\n...\n---\nOriginal.\n"))
    assert result.exit_code == 1
    assert "it has no name, and one cannot be added" in result.stderr


def test_codex_toml_round_trips(run_import, directory, cli, root):
    text = (
        'name = "sample"\ndescription = "Summary: high"\nmodel = "gpt-5.5"\nmodel_reasoning_effort = "high"\n'
        "sandbox_mode = \"read-only\"\ndeveloper_instructions = '''\nOriginal.\n---\nUpdated.'''\n"
    )
    run_import({".codex/agents/sample.toml": text})
    sample = directory.get("sample")
    assert sample.reasoning_effort == "high"
    assert sample.system_prompt == "Original.\n---\nUpdated."
    assert cli("export", "codex").exit_code == 0
    assert (root / ".codex/agents/sample.toml").read_text() == text


def test_duplicates_are_merged_and_collisions_get_distinct_ids(run_import, agents, directory):
    existing_file = write_file(agents / "check.md", make_profile_text("Mine."))
    web = make_profile_text("Web.", name="check")
    db = make_profile_text("Db.", name="check")
    files = {
        "in/db/a.md": db,
        "in/db/b.md": make_profile_text("Other.", name="check"),
        "in/web/a.md": web,
        "in/x/a.md": web.replace("\n", "\r\n"),
    }
    assert list(run_import(files).values()) == [
        ("db-check", "created"),
        ("check-2", "created"),
        ("web-check", "created"),
        ("web-check", "merged"),
    ]
    assert existing_file.read_text() == make_profile_text("Mine.")
    assert [directory.prompt(id) for id in ("db-check", "check-2", "web-check")] == ["Db.", "Other.", "Web."]


def test_generated_id_does_not_take_native_id(run_import):
    files = {
        "in/db/a.md": make_profile_text("A.", name="x"),
        "in/db/b.md": make_profile_text("B.", name="x"),
        "in/z.md": make_profile_text("Z.", name="db-x"),
    }
    assert [id for id, _ in run_import(files).values()] == ["x", "x-2", "db-x"]


def test_files_with_same_body_extend_one_parent_if_equivalent(run_import, directory):
    keys = {
        "a": {"model": "opus"},
        "b": {"model": "haiku", "tools": "Read"},
        "c": {"tools": "Read, Grep", "color": "red", "team": "blue"},
    }
    run_import({f"in/{id}.md": make_profile_text("Shared.", name=id, **values) for id, values in keys.items()})
    a, b, c = map(directory.get, keys)
    assert a.extends is None
    assert b.extends == "a"
    assert c.extends is None
    assert "Shared." not in directory.source("b").content
    assert [(p.system_prompt, p.model, p.tools) for p in (a, b, c)] == [
        ("Shared.", "opus", None),
        ("Shared.", "haiku", ["Read"]),
        ("Shared.", None, ["Read", "Grep"]),
    ]


def test_extends_follows_renamed_parent(run_import, agents, directory):
    write_file(agents / "base.md", make_profile_text("A stranger."))
    run_import(
        {
            "in/base.md": make_profile_text("Base.", name="base"),
            "in/child.md": make_profile_text("Child.", extends="base"),
        }
    )
    assert directory.prompt("child") == "Base.\n\nChild."


@pytest.mark.parametrize("intervening_change", ["nothing", "manifest lost", "profile edited", "exported"])
def test_import_is_idempotent(run_import, cli, root, agents, intervening_change):
    files = {
        ".claude/agents/a.md": make_profile_text("Shared.", name="a"),
        ".claude/agents/b.md": make_profile_text("Shared.", name="b", model="opus"),
        ".claude/agents/x/b.md": make_profile_text("Other.", name="b"),
    }
    run_import(files)
    if intervening_change == "manifest lost":
        (root / ".agent-exports.json").unlink()
    elif intervening_change == "profile edited":
        write_file(agents / "a.md", make_profile_text("Better."))
    elif intervening_change == "exported":
        assert cli("export", "claude").exit_code == 0
    compared_directory = agents if intervening_change == "manifest lost" else root
    before = read_directory_tree(compared_directory)
    assert sorted(run_import({}, ".claude").values()) == [(id, "unchanged") for id in ("a", "b", "x-b")]
    assert read_directory_tree(compared_directory) == before


def test_dry_run_prints_plan_and_writes_nothing(cli, root):
    write_file(root / "in" / "a.md", make_profile_text(name="a"))
    write_file(root / "in" / "b.md", make_profile_text(name="b"))
    before = read_directory_tree(root)
    assert (
        cli("import", "in", "--dry-run").stdout
        == "would create a from in/a.md\nwould create b from in/b.md, extending a\n"
    )
    assert read_directory_tree(root) == before


def test_unreadable_source_is_reported_and_others_are_imported(cli, root, directory):
    invalid_files = {
        "a.md": b"\xff",
        "b.md": make_profile_text(tools="[x"),
        "c.md": make_profile_text(""),
        "d.toml": "=",
        "e.md": "x" * 300_000,
    }
    other_files = {"ok.md": make_profile_text(name="ok"), "README.md": "Hi", "pyproject.toml": "[tool]"}
    for name, text in (invalid_files | other_files).items():
        write_file(root / "in" / name, text)
    os.mkfifo(root / "in" / "f.md")
    (root / "in" / "loop").symlink_to(root / "in")
    result = cli("import", "in", "gone.md")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1] == "7 failed, 1 created."
    assert "failed: in/b.md: line 3: " in result.stderr
    assert directory.prompt("ok") == "Body."


@pytest.mark.parametrize("path", ["nowhere", "agents"])
def test_path_without_agents_is_invalid_input(cli, agents, path):
    write_file(agents / "sample.md", make_profile_text())
    assert cli("import", path).exit_code == 2


def test_only_tool_directories_are_read_in_project(run_import):
    files = {
        ".claude/agents/a.md": make_profile_text("A.", name="a"),
        ".claude/commands/c.md": make_profile_text(),
        "docs/post.md": make_profile_text(),
    }
    assert run_import(files, ".") == {".claude/agents/a.md": ("a", "created")}


def test_import_ignores_server_url(run_import, monkeypatch, server):
    monkeypatch.setenv("DIRECTORY_URL", server.url)
    assert run_import({"in/a.md": make_profile_text(name="a")}) == {"in/a.md": ("a", "created")}


def test_import_does_not_sync_other_filesystems(run_import, directory, monkeypatch):
    syncs = []
    monkeypatch.setattr(os, "sync", lambda: syncs.append(1))
    run_import({f"in/{n}.md": make_profile_text(f"Body {n}.", name=f"a{n}") for n in range(40)})
    assert syncs == []
    assert directory.prompt("a39") == "Body 39."


def test_export_replaces_source_at_any_path(run_import, cli, root, agents):
    run_import(
        {
            ".claude/agents/a.md": make_profile_text("A.", name="a", model="inherit"),
            ".claude/agents/x/y.md": make_profile_text("B.", name="b"),
        }
    )
    write_file(agents / "a.md", make_profile_text("Better.", name="a"))
    assert cli("export", "claude").exit_code == 0
    assert sorted(path.name for path in (root / ".claude").rglob("*.md")) == ["a.md", "b.md"]
    assert "Better." in (root / ".claude/agents/a.md").read_text()


@pytest.mark.parametrize("relative_path", ["a.md", "x/y.md"])
@pytest.mark.parametrize(
    ("keys", "appended_text", "expected_reason"),
    [({"team": "blue"}, "", "team"), ({"tools": "Bash(git *)"}, "", "tools"), ({}, "More.", "edited")],
)
def test_export_keeps_source_if_replacement_loses_data(
    run_import, cli, root, relative_path, keys, appended_text, expected_reason
):
    text = make_profile_text(name="a", **keys)
    run_import({f".claude/agents/{relative_path}": text})
    write_file(root / ".claude/agents" / relative_path, text + appended_text)
    before = read_directory_tree(root / ".claude")
    result = cli("export", "claude", "--json")
    assert result.exit_code == 1
    assert read_directory_tree(root / ".claude") == before
    assert expected_reason in json.loads(result.stdout)["files"][0]["reason"]


@pytest.mark.parametrize(
    "reference_keys", [{"agents": "[The Sample]"}, {"handoffs": "[{label: Go, agent: The Sample}]"}]
)
def test_export_keeps_source_referenced_by_name(run_import, cli, root, reference_keys):
    texts = {
        ".github/agents/sample.agent.md": make_profile_text("Original.", name="The Sample", description="Summary"),
        ".github/agents/cook.agent.md": make_profile_text("Cook.", name="The Cook", description="Cooks"),
        ".github/agents/lead.agent.md": make_profile_text("Lead.", name="lead", description="Leads", **reference_keys),
    }
    run_import(texts)
    assert "the name by which other agents call it" in cli("export", "copilot").stderr
    assert [(root / path).read_text() == text for path, text in texts.items()][:2] == [True, False]


def test_orphaned_source_is_kept_and_reported_once(run_import, cli, root, agents):
    text = make_profile_text("Mine.", name="a")
    run_import({".claude/agents/a.md": text})
    cli("rename", "a", "b")
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert "kept .claude/agents/a.md: the profile that it was" in result.stderr
    assert cli("export", "claude").exit_code == 0
    write_file(agents / "a.md", make_profile_text("A stranger."))
    cli("export", "claude")
    assert (root / ".claude/agents/a.md").read_text() == text


def test_personal_profile_does_not_replace_imported_one(run_import, cli, root, home, agents):
    text = make_profile_text("Local.", name="a")
    run_import({".claude/agents/a.md": text})
    (agents / "a.md").unlink()
    write_file(home / "agents/a.md", make_profile_text("Mine."))
    assert cli("export", "claude", "--agent", "a").exit_code == 1
    assert run_import({".claude/agents/a.md": text}) == {".claude/agents/a.md": ("claude-a", "created")}


def test_export_to_home_replaces_sources_there(cli, tmp_path):
    source = write_file(tmp_path / "user/.gemini/agents/a.md", make_profile_text(name="a"))
    cli("import", source)
    assert cli("export", "gemini", "--out", tmp_path / "user").stdout == "written .gemini/agents/a.md\n"


def test_toml_comments_are_preserved(run_import, agents):
    text = (
        '# Ask Ada first.\r\nname = \'sample\' # short\r\ndescription = "Issue \\"#1"\r\n'
        'developer_instructions = """\r\n# Steps\r\nIt\'s "up"."""  # tuned\r\n'
    )
    run_import({".codex/agents/sample.toml": text})
    assert (agents / "sample.md").read_text() == (
        '---\n# Ask Ada first.\n# short\n# tuned\nname: sample\ndescription: Issue "#1\n---\n# Steps\nIt\'s "up".\n'
    )


@pytest.mark.parametrize("is_single_import", [True, False])
@pytest.mark.parametrize(("comment", "action"), [("# Ask Ada first.", "kept"), ("# Shared.", "written")])
def test_duplicate_with_unique_comment_is_not_replaced(run_import, cli, is_single_import, comment, action):
    text = "---\n{}\nname: sample\ndescription: Summary\n---\n# Original\n"
    files = {".claude/agents/sample.md": text.format("# Shared."), ".gemini/agents/sample.md": text.format(comment)}
    if not is_single_import:
        run_import(dict([next(iter(files.items()))]))
    assert run_import(files, ".")[".gemini/agents/sample.md"] == (
        "sample",
        "merged" if is_single_import else "unchanged",
    )
    assert [row["action"] for row in json.loads(cli("export", "gemini", "--json").stdout)["files"]] == [action]


def test_file_equal_to_personal_profile_is_imported(run_import, home, agents):
    same = make_profile_text("Same.", name="same")
    other = make_profile_text("Local.", name="other")
    write_file(home / "agents/same.md", same)
    write_file(home / "agents/other.md", make_profile_text("Mine.", name="other"))
    assert run_import({"team/same.md": same, "team/other.md": other}) == {
        "team/same.md": ("same", "created"),
        "team/other.md": ("team-other", "created"),
    }
    assert (agents / "same.md").read_text() == same


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a name")
def test_non_utf8_file_name_keeps_manifest_readable(cli, root):
    invalid_name = os.fsdecode(b"caf\xe9")
    write_file(root / invalid_name / f"{invalid_name}.md", make_profile_text(name="cafe"))
    assert [cli("import", root / invalid_name).stderr for _ in range(2)] == ["1 created.\n", "1 unchanged.\n"]
    for _ in range(2):
        assert json.loads(cli("export", "claude", "--out", root / invalid_name, "--json").stdout)["ok"]


def test_report_redacts_secrets(cli, root):
    secret = "ghp_" + "r8kq2lmzx9tb4vn7wc1yd5hs3jf6pg0ue2ai"
    write_file(root / "team/failed.md", f"---\nname: a\n{secret}: 1\n{secret}: 2\n---\nBody.")
    for options in ([], ["--json"]):
        output = cli("import", root / "team", "--dry-run", *options).output
        assert secret not in output
        assert output.count("[secret]") == 1


@pytest.mark.parametrize("options", [[], ["--agent", "a"]])
@pytest.mark.parametrize("path", [".gemini/agents/a.md", ".gemini/agents/x.md"])
def test_export_does_not_reassign_name_to_other_agent(run_import, cli, root, path, options):
    text = make_profile_text("Look.", name="a", tools="[read_file]")
    run_import({".claude/agents/a.md": make_profile_text("Edit.", name="a"), path: text}, ".")
    for _ in range(2):
        result = cli("export", "gemini", *options)
        assert result.exit_code == 1
        assert f'kept {path}: it was imported as "gemini-a"' in result.stderr
    assert [file.read_text() for file in (root / ".gemini/agents").glob("[ax].md")] == [text]
    (root / path).unlink()
    assert cli("export", "gemini", *options).exit_code == 0


def test_export_resolves_name_shared_by_two_sources(run_import, cli, root):
    run_import(
        {
            f".claude/agents/{directory_name}/a.md": make_profile_text(directory_name, name="a")
            for directory_name in ("db", "web")
        }
    )
    assert "kept .claude/agents/web/a.md" in cli("export", "claude", "--agent", "a").stderr
    assert cli("export", "claude").exit_code == 0
    assert sorted(path.name for path in (root / ".claude").rglob("*.md")) == ["a.md", "web-a.md"]


@pytest.mark.parametrize("source_root", ["project", "user"])
@pytest.mark.parametrize("linked_command", ["import", "export"])
def test_source_is_recognized_through_project_symlink(cli, root, tmp_path, source_root, linked_command):
    link = tmp_path / "deep/link"
    link.parent.mkdir()
    link.symlink_to(root)
    source = write_file(tmp_path / source_root / ".claude/agents/x/y.md", make_profile_text(name="a"))
    cli("import", source, "--root", link if linked_command == "import" else root)
    result = cli(
        "export", "claude", "--out", tmp_path / source_root, "--root", link if linked_command == "export" else root
    )
    assert result.exit_code == 0
    assert not source.exists()


@pytest.mark.parametrize(
    ("link", "destination"), [(".claude/agents", "agents"), (".claude/agents/a.md", "agents/a.md")]
)
def test_linked_profile_is_not_imported_again(run_import, root, agents, link, destination):
    write_file(agents / "a.md", make_profile_text(name="The Sample"))
    (root / link).parent.mkdir(parents=True)
    (root / link).symlink_to(root / destination)
    assert run_import({}, ".claude") == {".claude/agents/a.md": ("a", "unchanged")}


@pytest.mark.parametrize("tools", ["", "null"])
def test_tools_without_value_is_imported_as_no_tool(run_import, directory, tools):
    run_import({".claude/agents/a.md": f"---\nname: a\ntools: {tools}\n---\nBody.\n"})
    assert directory.get("a").tools == []


@pytest.mark.parametrize(
    ("directory_name", "tools", "action"),
    [
        (".claude/agents", "{Read: true}", "failed"),
        (".claude/agents", '"*"', "created"),
        (".claude/agents", "[]", "created"),
        (".opencode/agents", "{bash: false}", "created"),
    ],
)
def test_agent_without_tools_does_not_gain_all_tools(run_import, directory_name, tools, action):
    text = f"---\nname: a\ntools: {tools}\n---\nBody.\n"
    assert run_import({f"{directory_name}/a.md": text})[f"{directory_name}/a.md"][1] == action
