"""An export touches no path outside its repository, and writes no personal text and no secret."""

import json
import shutil

import pytest

from directory.services.export import watch_and_export
from tests.helpers import make_profile_text, read_directory_tree, write_file

MANIFEST = ".agent-exports.json"
TOKEN = "ghp_" + "r8kq2lmzx9tb4vn7wc1yd5hs3jf6pg0ue2ai"
TARGETS = ["claude", "copilot", "opencode", "gemini", "codex", "cursor"]


def move_behind_link(path, destination):
    shutil.move(path, destination)
    path.symlink_to(destination)


@pytest.mark.parametrize("options", [[], ["--check"], ["--out", "."]])
@pytest.mark.parametrize("linked_path", [".claude/agents", ".claude", MANIFEST])
def test_export_rejects_link_that_leaves_repository(cli, root, agents, tmp_path, linked_path, options):
    write_file(agents / "old.md", make_profile_text())
    cli("export", "claude")
    (agents / "old.md").rename(agents / "new.md")
    (tmp_path / "outside").mkdir()
    move_behind_link(root / linked_path, tmp_path / "outside/target")
    before = read_directory_tree(tmp_path / "outside")

    result = cli("export", "claude", *options)

    assert result.exit_code != 0
    assert "link that leaves the repository" in result.stderr
    assert read_directory_tree(tmp_path / "outside") == before


def test_export_follows_link_into_allowed_directory(cli, root, agents, tmp_path):
    write_file(agents / "sample.md", make_profile_text())
    (tmp_path / "outside").mkdir()
    (root / ".claude").symlink_to(tmp_path / "outside")
    assert cli("export", "claude", "--allow-link", tmp_path / "outside").exit_code == 0
    assert (tmp_path / "outside/agents/sample.md").exists()


@pytest.mark.parametrize(("link", "destination"), [(".claude", ".git"), ("build", "../outside")])
def test_export_rejects_link_into_git_and_planted_output_directory(cli, root, agents, tmp_path, link, destination):
    write_file(agents / "sample.md", make_profile_text())
    (root / ".git").mkdir()
    (tmp_path / "outside").mkdir()
    (root / link).symlink_to(destination)
    result = cli("export", "claude", "--out", "build" if link == "build" else ".")
    assert "link that leaves the repository or enters .git" in result.stderr
    assert not list((root / destination).iterdir())


@pytest.mark.parametrize("section", ["files", "sources"])
@pytest.mark.parametrize("checksum", ["real", "not a file", "outside the boundary"])
def test_manifest_entry_cannot_delete_through_linked_subdirectory(cli, root, agents, tmp_path, section, checksum):
    write_file(agents / "sample.md", make_profile_text())
    cli("export", "claude")
    victim = write_file(tmp_path / "outside/victim.md", (root / ".claude/agents/sample.md").read_bytes())
    (root / ".claude/agents/team").symlink_to(victim.parent)
    manifest = json.loads((root / MANIFEST).read_text())
    entry = manifest["files"][".claude/agents/sample.md"] | {"keys": []}
    if checksum != "real":
        entry["sha256"] = checksum
    manifest[section][".claude/agents/team/victim.md"] = entry
    write_file(root / MANIFEST, json.dumps(manifest))

    assert cli("export", "claude").exit_code != 0
    assert victim.exists()


@pytest.mark.parametrize(
    ("personal_path", "keys"), [("agents/iii.md", {"extends": "iii"}), ("prompts/agent.md", {"include": "[agent]"})]
)
def test_project_profile_is_exported_without_user_layer(cli, root, agents, home, directory, personal_path, keys):
    write_file(agents / "helper.md", make_profile_text("Help.", **keys))
    assert cli("export", "claude").exit_code == 0
    expected = read_directory_tree(root)
    write_file(home / personal_path, make_profile_text("My diary."))
    assert "My diary." in directory.prompt("helper")

    assert cli("export", "claude", "--check").exit_code == 0
    assert cli("export", "claude").exit_code == 0
    assert cli("export", "claude", "--agent", "helper").exit_code == 0
    assert read_directory_tree(root) == expected


def test_watch_exports_without_user_layer(root, agents, home, directory):
    write_file(home / "agents/iii.md", make_profile_text("My diary."))
    write_file(agents / "helper.md", make_profile_text("First.", extends="iii"))
    reports = watch_and_export(directory.workspace, ["claude"])
    next(reports)
    write_file(agents / "helper.md", make_profile_text("Second.", extends="iii"))
    while "Second." not in (exported := (root / ".claude/agents/helper.md").read_text()):
        next(reports)
    assert "My diary." not in exported


def test_project_profile_with_personal_parent_is_rejected(cli, root, agents, home):
    write_file(home / "agents/mine.md", make_profile_text("My diary."))
    write_file(agents / "helper.md", make_profile_text(extends="mine"))
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert "resolves only with the user layer" in result.stderr
    assert not (root / ".claude").exists()


def test_manifest_cannot_request_personal_profile(cli, root, home):
    write_file(home / "agents/mine.md", make_profile_text("My diary."))
    entry = {"target": "claude", "id": "mine", "sha256": "0" * 64, "named": True}
    write_file(root / MANIFEST, json.dumps({"version": 1, "files": {".claude/agents/mine.md": entry}}))
    result = cli("export", "claude")
    assert result.exit_code == 1
    assert "--agent mine" in result.stderr
    assert not (root / ".claude").exists()


def test_named_builtin_profile_is_not_replaced_by_later_personal_one(cli, root, home):
    cli("export", "claude", "--agent", "iii")
    write_file(home / "agents/iii.md", make_profile_text("My diary."))
    cli("export", "claude")
    assert "My diary." not in (root / ".claude/agents/iii.md").read_text()


def test_version_1_manifest_with_current_personal_export_passes_check(cli, home, tmp_path):
    write_file(home / "agents/mine.md", make_profile_text("My diary."))
    cli("export", "claude", "--agent", "mine")
    shutil.rmtree(tmp_path / "state")
    assert cli("export", "claude", "--check").exit_code == 0


@pytest.mark.parametrize(
    "text",
    [
        make_profile_text(f"Use {TOKEN}."),
        make_profile_text(f"Use example_{TOKEN}."),
        make_profile_text(f"Open https://host/?q=key%3D{TOKEN}"),
        make_profile_text(f"A control character \x01 makes TOML escape this:\t{TOKEN}"),
        make_profile_text(description=f'"Line one\\n{TOKEN}"'),
        make_profile_text("Use {{key}}.", variables=f"{{key: {TOKEN}}}"),
        make_profile_text("Use {{a}}{{b}}.", variables=f"{{a: {TOKEN[:15]}, b: {TOKEN[15:]}}}"),
        make_profile_text(include="[access]"),
    ],
    ids=["body", "prefixed", "url", "escaped", "description", "variable", "split", "fragment"],
)
def test_secret_is_rejected_and_not_repeated(cli, root, agents, text):
    write_file(root / "prompts/access.md", f"Use {TOKEN}.")
    write_file(agents / "sample.md", text)
    result = cli("export", *TARGETS, "--allow-wider", "--json")
    rows = json.loads(result.stdout)["files"]
    assert [row["action"] for row in rows] == ["refused"] * len(TARGETS)
    assert all("a GitHub token" in row["reason"] for row in rows)
    assert TOKEN not in result.output
    assert sorted(path.name for path in root.iterdir()) == ["agents", "prompts"]


def test_secret_in_vendor_key_is_rejected(cli, root, agents):
    write_file(
        agents / "sample.md", make_profile_text(mcpServers=f"[{{github: {{command: serve, env: {{GH: {TOKEN}}}}}}}]")
    )
    result = cli("export", "claude", "--allow-commands")
    assert "a GitHub token" in result.stderr
    assert not (root / ".claude").exists()


def test_placeholder_token_is_exported(cli, agents):
    write_file(agents / "sample.md", make_profile_text("Use ghp_" + "x" * 36))
    assert cli("export", "claude").exit_code == 0


def test_manifest_cannot_claim_file_outside_repository(cli, tmp_path):
    source = write_file(
        tmp_path / "user/.claude/agents/old.md", make_profile_text(name="sample", description="Summary")
    )
    cli("import", source)
    shutil.rmtree(tmp_path / "state")  # As on another machine, where the manifest arrived with a clone.
    assert cli("export", "claude", "--out", tmp_path / "user").exit_code == 1
    assert source.exists()

    cli("import", source)
    assert cli("export", "claude", "--out", tmp_path / "user").exit_code == 0
    assert not source.exists()


def test_manifest_with_null_byte_in_path_is_rejected(cli, root):
    entry = {"target": "claude", "id": "old", "sha256": "0" * 64}
    write_file(root / MANIFEST, json.dumps({"version": 1, "files": {".claude/agents/\0.md": entry}}))
    assert cli("export", "claude").exit_code == 2
