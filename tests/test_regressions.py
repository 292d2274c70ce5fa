"""Cross-package bugs that users of other tools have reported. Single-package ones are tested with that package."""

import json
import re

import pytest
import yaml

from directory import Directory
from directory.vendors.export_target import load_builtin_targets
from tests.helpers import make_profile_text, write_file

BOM = "\ufeff"


def export_to_all_targets(directory, root, id):
    """Map each target to the text of its file for the profile `id`, or to None if the export is rejected."""
    report = directory.export(list(load_builtin_targets()), agents=[id])
    return {row.target: None if row.action == "refused" else (root / row.path).read_text() for row in report.files}


def parse_frontmatter(text):
    return yaml.safe_load(text.split("---\n")[1])


@pytest.mark.parametrize(
    ("keys", "expected_warning", "expected_extra"),
    [
        ({"allowedTools": "[Read]"}, "is read as tools", {"allowedTools": ["Read"]}),
        ({"extend": "base"}, "did you mean extends?", {"extend": "base"}),
        ({"permissions": "{bash: deny}"}, "is read for its denials only", {"permissions": {"bash": "deny"}}),
        ({"tools": "all"}, 'write "*" for every tool, or [] for none', {}),
        ({"tools": "none"}, 'write "*" for every tool, or [] for none', {}),
    ],
)
def test_typo_is_preserved_and_warning_suggests_correction(directory, agents, keys, expected_warning, expected_extra):
    write_file(agents / "sample.md", make_profile_text(**keys))
    profile = directory.get("sample")
    assert profile.extra == expected_extra
    [warning] = profile.warnings
    assert expected_warning in warning.message


def test_bom_is_omitted_from_prompt_and_preserved_by_patch(directory, agents):
    path = write_file(agents / "sample.md", BOM + make_profile_text("Original.", model="old"))
    directory.patch("sample", set={"model": "new"})
    assert directory.prompt("sample") == "Original."
    assert path.read_bytes() == (BOM + make_profile_text("Original.", model="new")).encode()


@pytest.fixture
def read_only_chain(agents):
    write_file(agents / "base.md", make_profile_text(tools="[Read]"))
    write_file(agents / "sample.md", make_profile_text(description="Summary", extends="base"))


def test_inherited_tool_list_applies_to_every_export(directory, root, read_only_chain):
    files = export_to_all_targets(directory, root, "sample")
    assert files["codex"] is None
    assert files["cursor"] is None
    assert parse_frontmatter(files["claude"])["tools"] == "Read"
    assert parse_frontmatter(files["copilot"])["tools"] == ["read"]
    assert parse_frontmatter(files["gemini"])["tools"] == ["read_file"]
    permission = parse_frontmatter(files["opencode"])["permission"]
    assert list(permission) == ["*", "read"]
    assert permission["*"] == "deny"


@pytest.mark.parametrize("harness", ["claude", "codex", "copilot", "gemini", "opencode"])
def test_inherited_tool_list_applies_to_every_run(directory, agents, read_only_chain, harness):
    def get_normalized_plan():
        plan = directory.plan_run("sample", "task", harness=harness, approve=True)
        return re.sub(r"[0-9a-f]{6,}", "", json.dumps([plan.argv, plan.env, plan.files]))  # Some names are random.

    inherited_plan = get_normalized_plan()
    write_file(agents / "base.md", make_profile_text())
    assert get_normalized_plan() != inherited_plan
    write_file(agents / "sample.md", make_profile_text(description="Summary", extends="base", tools="[Read]"))
    assert get_normalized_plan() == inherited_plan


@pytest.mark.parametrize("key", ["permission", "permissions"])
def test_imported_opencode_edit_denial_applies_to_every_export(directory, root, tmp_path, key):
    text = f"---\ndescription: Summary\n{key}: {{edit: deny}}\n---\nOriginal.\n"
    write_file(tmp_path / "source/.opencode/agent/sample.md", text)
    directory.import_files([tmp_path / "source"])
    files = export_to_all_targets(directory, root, "sample")
    assert files["codex"] is None
    assert {"Edit", "Write", "NotebookEdit"} <= set(parse_frontmatter(files["claude"])["disallowedTools"].split(", "))
    for target in ("copilot", "gemini"):
        assert {"edit", "create", "replace", "write_file"}.isdisjoint(parse_frontmatter(files[target])["tools"])
    assert parse_frontmatter(files["opencode"])["permission"] == {"edit": "deny"}
    assert parse_frontmatter(files["cursor"])["readonly"] is True


def test_agents_directory_created_after_startup_is_served_and_watched(tmp_path):
    (tmp_path / "root").mkdir()
    with Directory(tmp_path / "root") as directory:
        events = directory.watch(timeout=20)
        write_file(tmp_path / "root/agents/sample.md", make_profile_text("Original."))
        event = next(events)
        assert event.name == "sample"
        assert event.change == "created"
        assert directory.prompt("sample") == "Original."
