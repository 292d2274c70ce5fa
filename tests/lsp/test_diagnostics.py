import pytest

from directory import Directory
from tests.helpers import make_profile_text, read_directory_tree, write_file
from tests.lsp.conftest import FILES
from tests.lsp.editor import Editor, apply_edits

SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"

# The keys, the body, the rule, the marked text, and the marked text after the first quick fix.
PROBLEMS = [
    ("extends: bsae # 😀", "Text.", "unknown-parent", "bsae", "extends: base # 😀"),
    ('extends: "Bsae.md"', "Text.", "unknown-parent", "Bsae.md", 'extends: "base"'),
    ("extends: child\ninclude:\n  - safety\n  - saftey", "Text.", "unknown-include", "saftey", "- safety\n  - safety"),
    ("skills: [deploy, deplyo]", "Text.", "unknown-skill", "deplyo", "[deploy, deploy]"),
    ("tools: Grep, Raed", "Text.", "doubtful-tool", "Raed", "tools: Grep, Read"),
    ("modle: opus", "Text.", "near-miss-key", "modle", "model: opus"),
    ("allowed_tools: [Read]", "Text.", "near-miss-key", "allowed_tools", "\ntools: [Read]"),
    ("extends: base\nsections: {remove: [😀 Review, Stlye]}", "Text.", "unknown-section", "Stlye", "Review, Style]"),
    ("extends: base\nsections:\n  replace:\n  - Style", "Text.", "missing-section", "Style", None),
    ("extends: base", "😀😀 \u2028 {{langauge}}", "near-miss-variable", "langauge", "{{language}}"),
    ("extends: base", "## Style\nText.", "repeated-heading", "Style", None),
    ("extends: base", "{{> safety}}", "unlisted-fragment", "safety", None),
    ("variables: {a: 😀, tone: dry}", "{{a}}", "unused-variable", "tone", None),
    ("description: Use when: 😀", "Text.", "unquoted-value", "Use when: 😀", 'description: "Use when: '),
    ("description: Fixes bug #12", "Text.", "cut-by-comment", "Fixes bug #12", '"Fixes bug #12"'),
    ("policy:\n  completion:\n    max_stpes: 3", "Text.", "invalid-policy", "max_stpes", "max_steps: 3"),
    ("model: a\nmodel: b", "Text.", "repeated-key", "model", None),
    ("model: a", f"😀 {SECRET} here", "secret", SECRET, None),
    ("model: a", "😀 a\u200bb", "invisible-unicode", "\u200b", None),
]


def request_actions(editor, name, range, **context):
    params = {"textDocument": editor.get_document(name), "range": range, "context": {"diagnostics": [], **context}}
    return editor.request("textDocument/codeAction", params)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(("keys", "body", "rule", "marked_text", "fixed_text"), PROBLEMS)
def test_unsaved_file_gets_exact_range_and_fix(editor, line_ending, keys, body, rule, marked_text, fixed_text):
    text = f"---\nname: 😀\n{keys}\n---\n{body}\n".replace("\n", line_ending)
    editor.set_text("agents/new.md", text)
    editor.wait_for_problems("agents/new.md", [(rule, marked_text)])
    (diagnostic,) = editor.diagnostics[editor.root / "agents/new.md"]
    assert SECRET not in diagnostic["message"]
    fixes = request_actions(editor, "agents/new.md", diagnostic["range"], only=["quickfix"])
    if fixed_text is None:
        assert fixes == []
        return
    text = apply_edits(text, fixes[0]["edit"]["documentChanges"][0]["edits"])
    assert fixed_text.replace("\n", line_ending) in text
    editor.set_text("agents/new.md", text)
    editor.wait_for_problems("agents/new.md", [])


def test_closed_files_get_the_findings_of_check(editor, project):
    for index, (keys, body, *_) in enumerate(PROBLEMS):
        write_file(project / f"agents/p{index}.md", f"---\nname: P\n{keys}\n---\n{body}\n\nNumber {index}.\n")
    extra_files = {
        "agents/copy-1.md": make_profile_text("Same."),
        "agents/copy-2.md": make_profile_text("Same."),
        "agents/a/twin.md": make_profile_text("One."),
        "agents/b/twin.md": make_profile_text("Two."),
        "agents/deep/base.md": make_profile_text("Deep.", extends="absent"),
        "agents/plain.md": "No frontmatter.",
        "agents/strict.md": make_profile_text("{{customer}}", extends="base", required_variables="[customer]"),
        "agents/child.eval.yaml": "skip:\n  greet: Slow.\n",
        "agents/orphan.eval.yaml": "cases: []\n",
        "prompts/limits.md": "---\ntools: Read\n---\nText.\n",
        "skills/other/SKILL.md": "---\nname: Wrong Name\n---\nText.\n",
    }
    for name, text in extra_files.items():
        write_file(project / name, text)
    expected = {}
    with Directory(project) as directory:
        for finding in directory.check().findings:
            expected.setdefault(project / finding.path, set()).add(finding.rule_id)
    assert len(expected) > len(PROBLEMS) + 6

    def get_rules():
        paths = [path for path in editor.diagnostics if path.is_relative_to(project) and editor.diagnostics[path]]
        return {path: {item["code"] for item in editor.diagnostics[path]} for path in paths}

    editor.set_text("agents/base.md")
    for path in expected:
        while get_rules().get(path) != expected[path]:
            editor.receive_message()
    assert get_rules() == expected


def test_unsaved_edit_marks_closed_descendants_until_it_is_discarded(editor):
    editor.set_text("prompts/safety.md")  # An open file keeps the project loaded.
    editor.set_text("agents/base.md", FILES["agents/base.md"].replace("### Testing", "### Tests"))
    editor.wait_for_problems("agents/child.md", [("unknown-section", "Testing")])
    editor.wait_for_problems("agents/grandchild.md", [("unknown-section", "child")])
    editor.close_buffer("agents/base.md")
    editor.wait_for_problems("agents/child.md", [])
    editor.wait_for_problems("agents/grandchild.md", [])


def test_closing_the_last_buffer_clears_the_project(editor, agents):
    write_file(agents / "other.md", make_profile_text(extends="absent"))
    editor.set_text("agents/base.md")
    editor.wait_for_problems("agents/other.md", [("unknown-parent", "absent")])
    editor.close_buffer("agents/base.md")
    editor.wait_for_problems("agents/other.md", [])


def test_invalid_parent_is_marked_in_its_descendants(editor):
    editor.set_text("agents/base.md", "---\nname: [\n")
    editor.wait_for_problems("agents/grandchild.md", [("invalid-parent", "child")])


def test_unsaved_buffers_resolve_against_each_other(editor):
    editor.set_text("agents/one.md", make_profile_text(extends="two", include="three"))
    editor.wait_for_problems("agents/one.md", [("unknown-parent", "two")])
    editor.set_text("agents/team/two.md", make_profile_text("Two."))
    editor.wait_for_problems("agents/one.md", [("unknown-include", "three")])
    editor.set_text("prompts/three.md", "Three.")
    editor.wait_for_problems("agents/one.md", [])


def test_variable_is_unused_until_one_of_many_descendants_uses_it(editor, agents):
    for index in range(120):
        write_file(agents / f"p{index}.md", make_profile_text(f"Text {index}.", extends="top"))
    write_file(agents / "leaf.md", make_profile_text("Leaf.", extends="p39"))
    editor.set_text("agents/top.md", make_profile_text("Top.", variables="{tone: dry}"))
    editor.wait_for_problems("agents/top.md", [("unused-variable", "tone")])
    editor.set_text("agents/leaf.md", make_profile_text("Be {{tone}}.", extends="p39"))
    editor.wait_for_problems("agents/top.md", [])


def test_eval_file_follows_its_unsaved_profile(editor):
    editor.set_text("agents/base.md", FILES["agents/base.md"].replace("language", "languages"))
    editor.wait_for_problems("agents/base.eval.yaml", [("case-variable", "language")])


def test_unsaved_eval_file_and_skill_are_checked(editor):
    editor.set_text("agents/child.eval.yaml", "cases:\n  - {id: 😀, task: T, expcet: []}\n")
    editor.wait_for_problems("agents/child.eval.yaml", [("invalid-eval", "expcet")])
    editor.set_text("skills/new/SKILL.md", "---\nname: other\ndescription: New.\n---\nText.\n")
    editor.wait_for_problems("skills/new/SKILL.md", [("skill-spec", "other")])


def test_changes_on_disk_are_followed(editor, agents):
    editor.set_text("agents/one.md", make_profile_text(extends="two"))
    editor.wait_for_problems("agents/one.md", [("unknown-parent", "two")])
    write_file(agents / "two.md", make_profile_text("Two.", modle="opus"))
    editor.wait_for_problems("agents/one.md", [])
    editor.wait_for_problems("agents/two.md", [("near-miss-key", "modle")])
    write_file(agents / "base.md", FILES["agents/base.md"].replace("## Style", "## Tone"))
    editor.wait_for_problems("agents/grandchild.md", [("unknown-section", "base > Style")])
    editor.diagnostics.clear()
    (agents / "two.md").unlink()
    editor.wait_for_problems("agents/two.md", [])
    editor.wait_for_problems("agents/one.md", [("unknown-parent", "two")])


@pytest.mark.parametrize(
    "name",
    ["README.md", "agents/README.md", "docs/agents/x.md", ".claude/agents/x.md", "agents/.old/x.md", "agents/ci.yaml"],
)
def test_other_files_get_no_response(editor, name):
    write_file(editor.root / name, "---\nextends: bsae\n---\n# Title\n")
    assert editor.request_at("completion", name, "extends: |") is None
    assert editor.request_at("hover", name, "ext|ends") is None
    assert editor.request_at("rename", name, "# Ti|tle", newName="Other") is None
    assert editor.root / name not in editor.diagnostics


def test_prompts_directory_outside_a_project_is_ignored(editor, tmp_path):
    write_file(tmp_path / "other/prompts/x.md", "---\ntools: Read\n---\nText.")
    editor.change_root(tmp_path / "other")
    assert editor.request_at("hover", "prompts/x.md", "to|ols") is None
    assert editor.root / "prompts/x.md" not in editor.diagnostics


def test_nested_project_is_found_by_its_manifest(editor):
    write_file(editor.root / "service/agent-directory.toml", "")
    editor.set_text("service/agents/one.md", make_profile_text(extends="base"))
    editor.wait_for_problems("service/agents/one.md", [("unknown-parent", "base")])


def test_server_writes_nothing_and_exits_cleanly(project, tmp_path):
    (tmp_path / "link").symlink_to(project)
    tree = read_directory_tree(tmp_path)
    with Editor(tmp_path, "--root", "link", capabilities={}) as editor:
        editor.set_text("project/agents/one.md", make_profile_text(extends="bsae"))
        editor.wait_for_problems("project/agents/one.md", [("unknown-parent", "bsae")])
        edit = editor.request_at("rename", "project/agents/base.md", "## St|yle", newName="Tone")
        assert len(edit["changes"]) == 2
        editor.request("shutdown", None)
        editor.notify("exit", None)
        assert editor.process.wait(timeout=60) == 0
    assert read_directory_tree(tmp_path) == tree
