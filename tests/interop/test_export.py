"""Which files an export writes, removes and leaves."""

import json
import os
import shutil
import subprocess

import pytest

from tests.helpers import CLI_COMMAND, make_profile_text, read_directory_tree, wait_until, write_file

MANIFEST = ".agent-exports.json"


@pytest.fixture
def sample(root, agents):
    """Write the profile `sample`, and return the path of its export for Claude Code."""
    write_file(agents / "sample.md", make_profile_text("Original."))
    return root / ".claude" / "agents" / "sample.md"


def list_actions(result):
    return [(row["id"], row["action"]) for row in json.loads(result.stdout)["files"]]


def test_export_writes_project_profiles_and_requested_ones(cli, sample, home):
    write_file(home / "agents" / "mine.md", make_profile_text("Old."))
    result = cli("export", "claude")
    assert result.exit_code == 0
    assert result.stdout == "written .claude/agents/sample.md\n"
    assert list_actions(cli("export", "claude", "--agent", "mine", "--json")) == [("mine", "written")]
    write_file(home / "agents" / "mine.md", make_profile_text("New."))
    assert list_actions(cli("export", "claude", "--json")) == [("mine", "written"), ("sample", "unchanged")]


def test_unchanged_files_are_not_rewritten(cli, root, sample):
    cli("export", "claude", "codex")
    statuses = {path: path.stat() for path in root.rglob("*") if path.is_file()}
    assert cli("export", "claude", "codex").stdout == ""
    for path, status in statuses.items():
        assert path.stat().st_ino == status.st_ino
        assert path.stat().st_mtime_ns == status.st_mtime_ns


def test_deleted_profile_is_pruned_only_from_named_targets(cli, root, agents, sample):
    write_file(agents / "crew.md", make_profile_text())
    cli("export", "claude", "codex")
    (agents / "sample.md").unlink()
    cli("export", "claude", "--agent", "crew")
    assert sample.exists()
    assert cli("export", "claude").stdout == "removed .claude/agents/sample.md\n"
    assert not sample.exists()
    assert (root / ".codex/agents/sample.toml").exists()


def test_untracked_file_is_reported_and_kept(cli, agents, sample):
    write_file(sample, "Mine.")
    write_file(agents / "crew.md", make_profile_text())
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert result.stdout == "written .claude/agents/crew.md\n"
    assert sample.read_text() == "Mine."
    assert "kept .claude/agents/sample.md" in result.stderr


def test_edited_export_is_neither_updated_nor_pruned(cli, agents, sample):
    cli("export", "claude")
    write_file(sample, "Edited.")
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "kept")]
    (agents / "sample.md").unlink()
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "kept")]
    assert sample.read_text() == "Edited."


def test_crlf_checkout_is_up_to_date_and_tracked(cli, root, agents, sample):
    cli("export", "claude")
    for path in (sample, root / MANIFEST, agents / "sample.md"):
        write_file(path, path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("export", "claude", "--check").exit_code == 0
    write_file(agents / "sample.md", make_profile_text("Updated."))
    assert cli("export", "claude").exit_code == 0
    assert "Updated." in sample.read_text()


@pytest.mark.parametrize(
    ("text", "error_code"),
    [
        (make_profile_text(extends="nobody"), "D415"),
        (make_profile_text(""), "D415"),
        (make_profile_text(tools="[a"), "D417"),
    ],
)
def test_rejected_profile_loses_old_export_and_others_are_written(cli, agents, sample, text, error_code):
    cli("export", "claude")
    write_file(agents / "sample.md", text)
    write_file(agents / "crew.md", make_profile_text())
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert not sample.exists()
    assert sample.with_name("crew.md").exists()
    assert f"refused sample for claude: {error_code}" in result.stderr


def test_check_writes_nothing_and_fails_on_drift(cli, root, agents, sample):
    def run_check():
        before = read_directory_tree(root)
        exit_code = cli("export", "claude", "--check").exit_code
        assert read_directory_tree(root) == before
        return exit_code

    for cause_drift in (
        lambda: None,
        lambda: write_file(agents / "sample.md", make_profile_text("Updated.")),
        sample.unlink,
        (root / MANIFEST).unlink,
        (agents / "sample.md").unlink,
    ):
        cause_drift()
        assert run_check() == 1
        cli("export", "claude")
        assert run_check() == 0


def test_source_profile_is_never_overwritten(cli, root, agents, sample):
    cli("export", "claude")
    (agents / "linked.md").symlink_to(sample)
    write_file(agents / "sample.md", make_profile_text("Updated."))
    before = sample.read_bytes()
    assert ("sample", "kept") in list_actions(cli("export", "claude", "--json"))
    assert cli("export", "claude", "--root", root, "--agents", sample.parent).exit_code == 2
    (root / ".cursor").mkdir()
    (root / ".cursor" / "agents").symlink_to(agents)
    assert cli("export", "cursor").exit_code == 2
    assert sample.read_bytes() == before


def test_symlink_at_output_path_is_not_followed(cli, tmp_path, sample):
    sample.parent.mkdir(parents=True)
    sample.symlink_to(tmp_path / "elsewhere.md")
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "kept")]
    assert not (tmp_path / "elsewhere.md").exists()


def test_manifest_entry_outside_target_directory_is_ignored(cli, root, sample):
    cli("export", "claude")
    notes = write_file(root / "notes.md", sample.read_bytes())
    manifest = json.loads((root / MANIFEST).read_text())
    entry = manifest["files"][".claude/agents/sample.md"]
    manifest["files"] |= {
        "notes.md": entry | {"id": "notes"},
        ".claude/agents/../../notes.md": entry | {"id": "../../notes"},
    }
    write_file(root / MANIFEST, json.dumps(manifest))
    cli("export", "claude")
    assert notes.exists()


@pytest.mark.parametrize(("text", "hint"), [("<<<<<<< ours\n", "merge"), ('{"version": 2}', "upgrade")])
def test_unreadable_manifest_stops_export(cli, root, sample, text, hint):
    write_file(root / MANIFEST, text)
    result = cli("export", "claude")
    assert result.exit_code == 2
    assert not sample.exists()
    assert (root / MANIFEST).read_text() == text
    assert hint in result.stderr


def test_projects_can_share_output_directory(cli, tmp_path, sample):
    write_file(tmp_path / "other" / "agents" / "crew.md", make_profile_text())
    cli("export", "claude", "--out", tmp_path / "out")
    cli("export", "claude", "--out", tmp_path / "out", "--root", tmp_path / "other")
    assert sorted(os.listdir(tmp_path / "out" / ".claude" / "agents")) == ["crew.md", "sample.md"]


def test_missing_root_prunes_nothing(cli, root, tmp_path, sample, monkeypatch):
    cli("export", "claude", "--out", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(root)
    assert cli("export", "claude", "--out", tmp_path / "out", "--root", root).exit_code == 3
    assert (tmp_path / "out" / ".claude" / "agents" / "sample.md").exists()


def test_uncreatable_directory_fails_only_its_target(cli, root, sample):
    write_file(root / ".codex", "a file")
    assert list_actions(cli("export", "codex", "claude", "--json")) == [("sample", "refused"), ("sample", "written")]


@pytest.mark.parametrize("args", [[], ["clod"], ["claude", "--agent", "nobody"], ["claude", "--check", "--watch"]])
def test_invalid_usage_writes_nothing(cli, sample, args):
    assert cli("export", *args).exit_code == 2
    assert not sample.exists()


def test_harness_definition_can_define_target(cli, root, agents, home):
    target = "{folder: .mine/agents, tools: {names: {cat: [read], sh: [shell]}}, keys: {temperature: number}}"
    write_file(
        home / "harnesses.yaml", f"harnesses:\n  mine:\n    argv: [mine, '{{prompt_file}}']\n    export: {target}\n"
    )
    write_file(agents / "sample.md", make_profile_text("Original.", tools="[Read]", temperature=0.5))
    assert cli("export", "mine").exit_code == 0
    expected = "---\nname: sample\ndescription: Test\ntemperature: 0.5\ntools: [cat]\n---\n\nOriginal.\n"
    assert (root / ".mine/agents/sample.md").read_text() == expected


@pytest.mark.parametrize("options", [[], ["--agent", "sample"]])
def test_file_with_previous_suffix_is_removed(cli, root, sample, home, options):
    for suffix in (".md", ".agent.md"):
        write_file(
            home / "harnesses.yaml", f"harnesses: {{mine: {{argv: [x], export: {{folder: .m, suffix: {suffix}}}}}}}"
        )
        assert cli("export", "mine", *options).exit_code == 0
    assert os.listdir(root / ".m") == ["sample.agent.md"]


def test_watch_follows_ancestor_edit_and_deletion(root, agents, sample):
    write_file(agents / "house.md", make_profile_text("One."))
    write_file(agents / "sample.md", make_profile_text("Original.", extends="house"))
    argv = [*CLI_COMMAND, "export", "claude", "--watch", "--root", str(root)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(sample.exists)
            write_file(agents / "house.md", make_profile_text("Two."))
            wait_until(lambda: sample.exists() and sample.read_text().endswith("Two.\n\nOriginal.\n"))
            (agents / "sample.md").unlink()
            wait_until(lambda: not sample.exists())
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("link", "destination", "target"),
    [
        (".claude/agents/team", "agents", "claude"),
        (".opencode/agent", "agents", "opencode"),
        ("agents/team", ".claude/agents/team", "claude"),
        (".claude/agents/team", "elsewhere", "claude"),
        (".opencode/agent", "elsewhere", "opencode"),
    ],
)
def test_imported_file_is_not_removed_through_linked_directory(cli, root, link, destination, target):
    text = make_profile_text("Mine.", name="crew", description="Helps")
    write_file(root / destination / "crew.md", text)
    (root / link).parent.mkdir(parents=True, exist_ok=True)
    (root / link).symlink_to(root / destination)
    assert cli("import", root / f".{target}").exit_code == 0
    assert list_actions(cli("export", target, "--json")) == [("crew", "kept")]
    assert (root / destination / "crew.md").read_text() == text


@pytest.mark.parametrize("keys", [{"tools": "[Read]"}, {"sandbox_mode": "read-only"}, {"permissionMode": "plan"}])
def test_wider_agent_needs_option_and_gets_warning(cli, root, agents, keys):
    write_file(agents / "sample.md", make_profile_text(**keys))
    write_file(agents / "free.md", make_profile_text())
    for options in ([], [], ["--check"], ["--json"]):
        last_line = cli("export", "codex", "claude", "--allow-wider", *options).stderr.splitlines()[-1]
        assert last_line.startswith("WARNING: codex: it ")
        assert last_line.endswith("more than its profile allows (sample)")
    assert (root / ".codex/agents/sample.toml").read_text().startswith("# Warning: this agent gets more")
    assert "Warning" not in (root / ".codex/agents/free.toml").read_text()
    assert cli("export", "codex").exit_code == 1
    assert os.listdir(root / ".codex/agents") == ["free.toml"]


@pytest.mark.parametrize(
    ("link", "destination"),
    [(".cursor", ".claude"), (".cursor/agents", ".claude/agents"), (".cursor", ".claude/agents/sub")],
)
def test_targets_cannot_share_directory(cli, root, sample, link, destination):
    (root / destination).mkdir(parents=True)
    (root / link).parent.mkdir(exist_ok=True)
    (root / link).symlink_to(root / destination)
    result = cli("export", "claude", "cursor")
    assert result.exit_code == 2
    assert not sample.exists()
    assert "resolve to the same directory" in result.stderr
    assert cli("export", "claude").exit_code == 0
    before = read_directory_tree(root)
    assert cli("export", "cursor").exit_code == 2
    assert read_directory_tree(root) == before


def test_report_redacts_secrets(cli, agents):
    secret = "ghp_" + "r8kq2lmzx9tb4vn7wc1yd5hs3jf6pg0ue2ai"
    write_file(agents / "noted.md", make_profile_text(model=f"my {secret}"))
    write_file(agents / "refused.md", make_profile_text(extends=secret))
    for options in ([], ["--json"]):
        output = cli("export", "gemini", *options).output
        assert secret not in output
        assert output.count("[secret]") == 2


@pytest.mark.parametrize("other_text", [make_profile_text("Sail."), make_profile_text(extends="nobody")])
def test_export_keeps_other_projects_file_with_same_id(cli, root, tmp_path, sample, other_text):
    write_file(tmp_path / "other/agents/sample.md", other_text)
    cli("export", "claude")
    before = read_directory_tree(root)
    assert cli("export", "claude", "--out", root, "--root", tmp_path / "other").exit_code == 1
    assert read_directory_tree(root) == before


def test_moved_project_reclaims_its_files(cli, tmp_path):
    write_file(tmp_path / "old/agents/sample.md", make_profile_text("Original."))
    cli("export", "claude", "--out", tmp_path / "out", "--root", tmp_path / "old")
    write_file((tmp_path / "old").rename(tmp_path / "new") / "agents/sample.md", make_profile_text("Updated."))
    assert cli("export", "claude", "--out", tmp_path / "out", "--root", tmp_path / "new").exit_code == 0
    assert "Updated." in (tmp_path / "out/.claude/agents/sample.md").read_text()


def test_personal_profile_is_exported_from_any_project(cli, root, tmp_path, home):
    (tmp_path / "other").mkdir()
    for project in (root, tmp_path / "other"):
        write_file(home / "agents/mine.md", make_profile_text(f"From {project.name}."))
        result = cli("export", "claude", "--agent", "mine", "--out", tmp_path / "out", "--root", project, "--json")
        assert list_actions(result) == [("mine", "written")]


@pytest.mark.parametrize("option", ["--out", "--root"])
def test_project_is_identified_through_symlink(cli, root, tmp_path, agents, sample, option):
    (tmp_path / "link").symlink_to(root)
    cli("export", "claude", "--root", root, "--out", root, option, tmp_path / "link")
    assert cli("export", "claude", "--check").exit_code == 0
    (agents / "sample.md").rename(agents / "crew.md")
    cli("export", "claude")
    assert os.listdir(sample.parent) == ["crew.md"]


@pytest.mark.parametrize(
    ("target", "path", "text"),
    [
        ("claude", ".claude/agents/team/other.md", make_profile_text(name="sample")),
        ("gemini", ".gemini/agents/other.md", make_profile_text(name="sample")),
        ("copilot", ".github/agents/sample.md", make_profile_text(name="The Captain")),
        ("opencode", ".opencode/agent/sample.md", "Mine."),
        ("codex", ".codex/agents/other.toml", 'name = "sample"\ndeveloper_instructions = "Mine."'),
    ],
)
def test_untracked_agent_with_same_name_is_reported(cli, root, sample, target, path, text):
    write_file(root / path, text)
    before = read_directory_tree(root)
    result = cli("export", target)
    assert result.exit_code == 1
    assert read_directory_tree(root) == before
    assert f"kept {path}: it is also named" in result.stderr


def test_export_is_updated_despite_later_name_collision(cli, agents, sample):
    cli("export", "claude")
    write_file(sample.with_name("copy.md"), sample.read_text())
    write_file(agents / "sample.md", make_profile_text("Updated."))
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "kept"), ("sample", "written")]


def test_export_seen_through_symlink_is_no_name_collision(cli, root, sample):
    cli("export", "opencode")
    (root / ".opencode/agent").symlink_to("agents")
    assert list_actions(cli("export", "opencode", "--json")) == [("sample", "unchanged")]


def test_edited_export_stays_tracked_after_profile_is_rejected(cli, agents, sample):
    cli("export", "claude")
    exported = sample.read_text()
    write_file(sample, "Edited.")
    write_file(agents / "sample.md", make_profile_text(extends="nobody"))
    cli("export", "claude")
    write_file(sample, exported)
    write_file(agents / "sample.md", make_profile_text("Updated."))
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "written")]


def test_retargeted_root_symlink_is_same_project(cli, tmp_path):
    current = tmp_path / "current"
    out = tmp_path / "out"
    for release, id in (("one", "sample"), ("two", "crew")):
        for profile_id in (id, "cook"):
            write_file(tmp_path / release / f"agents/{profile_id}.md", make_profile_text(release))
        current.unlink(missing_ok=True)
        current.symlink_to(release)
        assert cli("export", "claude", "--root", current, "--out", out).exit_code == 0
    assert sorted(os.listdir(out / ".claude/agents")) == ["cook.md", "crew.md"]


def test_two_agent_directories_can_share_output_directory(cli, root, sample):
    write_file(root / "team/crew.md", make_profile_text())
    cli("export", "claude")
    assert list_actions(cli("export", "claude", "--agents", root / "team", "--json")) == [("crew", "written")]
    assert list_actions(cli("export", "claude", "--json")) == [("sample", "unchanged")]
