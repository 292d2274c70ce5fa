import json
import sys

import pytest

from tests.helpers import make_profile_text, write_file


def test_create_update_rename_delete_and_restore(cli, agents, tmp_path):
    assert cli("create", "a", "-", input=make_profile_text("A")).exit_code == 0
    cli("create", "b", "--extends", "a")
    assert (agents / "b.md").read_text() == "---\nname: b\nextends: a\n---\n"

    assert "Also changes b" in cli("update", "a", "--set", "tools=[Read, Grep]", "--set", "model=4.10").stderr
    assert (agents / "a.md").read_text() == make_profile_text("A", tools="[Read, Grep]", model="'4.10'")

    draft_path = write_file(tmp_path / "draft.md", make_profile_text("New"))
    assert cli("update", "a", draft_path, "--revision", "0").stderr.startswith("D412")
    cli("update", "a", draft_path)
    cli("rename", "a", "c")
    assert cli("get", "b").stdout == "New\n"

    cli("delete", "c")
    oldest_version = json.loads(cli("history", "c", "--json").stdout)["versions"][-1]
    cli("restore", "c", oldest_version["revision"])
    assert cli("get", "c", "--raw").stdout == make_profile_text("A")


def test_create_rejects_non_utf8_input(cli):
    result = cli("create", "a", input=make_profile_text("é").encode("cp1252"))
    assert result.exit_code == 2
    assert "line 4" in result.stderr
    assert "UTF-8" in result.stderr


@pytest.fixture
def run_edit(cli, tmp_path, monkeypatch):
    """Return a function that runs `directory edit a` with `script` as the editor."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def run_with_editor(script):
        monkeypatch.setenv("VISUAL", f"{sys.executable} {write_file(tmp_path / 'editor.py', script)}")
        return cli("edit", "a")

    return run_with_editor


def test_edit_saves_text_and_removes_draft(run_edit, agents, tmp_path):
    path = write_file(agents / "a.md", make_profile_text("Old").replace("\n", "\r\n"))
    original = path.read_bytes()
    result = run_edit("import sys; open(sys.argv[1], 'a').write('Local')")
    assert result.exit_code == 0
    assert path.read_bytes() == original + b"Local"
    assert list(tmp_path.glob("directory-*.md")) == []


def test_edit_keeps_draft_after_concurrent_write(run_edit, agents, tmp_path):
    path = write_file(agents / "a.md", make_profile_text("Old").replace("\n", "\r\n"))
    original = path.read_bytes()
    result = run_edit(f"import sys; open(sys.argv[1], 'a').write('Local'); open({str(path)!r}, 'a').write('Remote')")
    assert result.exit_code == 2
    assert path.read_bytes() == original + b"Remote"
    [draft_path] = tmp_path.glob("directory-*.md")
    assert str(draft_path) in result.stderr
    assert draft_path.read_bytes() == original + b"Local"


def test_system_prompt_commands(cli):
    cli("prompts", "create", "style", input="Be brief.")
    rows = json.loads(cli("prompts", "--json").stdout)["prompts"]
    assert [row["name"] for row in rows] == ["agent", "ask", "style"]
    cli("prompts", "update", "style", "--set", "description=Tone: short")
    assert "Tone: short" in cli("prompts").stdout
    assert cli("prompts", "get", "style").stdout == "Be brief.\n"


def test_update_warns_about_policy_that_runs_will_reject(cli, profile_chain):
    assert "under `sequence`" in cli("update", "base", "--set", "policy={forbidden_tools: [Bash]}").stderr
    assert "warning" not in cli("update", "base", "--set", "policy={sequence: {forbidden_tools: [Bash]}}").stderr
    assert "can pass" in cli("update", "mid", "--set", "policy={sequence: {required_tools: [Bash]}}").stderr


def test_create_with_extends_reads_stdin_only_with_dash(cli, directory):
    text = make_profile_text("Piped")
    assert "no text of its own" in cli("create", "a", "--extends", "iii", input=text).stderr
    assert "no text of its own" not in cli("create", "b", "-", "--extends", "iii", input=text).stderr
    assert directory.prompt("b").endswith("Piped")


def test_write_that_breaks_child_prints_warning(cli, agents):
    write_file(agents / "base.md", make_profile_text("## Testing\nUse pytest."))
    write_file(agents / "child.md", make_profile_text(extends="base", sections="{remove: [Testing]}"))
    stderr = cli("update", "base", "-", input=make_profile_text("## Tests\nUse pytest.")).stderr
    assert "this breaks child. D415" in stderr
    assert "breaks" not in cli("update", "base", "-", input=make_profile_text("## Testing\nUse tox.")).stderr
    assert "this breaks child. D415" in cli("delete", "base").stderr
