import pytest

from directory import Directory
from tests.helpers import make_profile_text, write_file
from tests.lsp.conftest import FILES
from tests.lsp.editor import TIMEOUT_SECONDS, Editor, ResponseError, apply_edits, get_position

BASE = "agents/base.md"
CHILD = "agents/child.md"
GRANDCHILD = "agents/grandchild.md"
SAFETY = "prompts/safety.md"
CASES = "agents/base.eval.yaml"


def request_completions(editor, name, marked_text):
    text = marked_text.replace("|", "")
    editor.set_text(name, text)
    params = {"textDocument": editor.get_document(name), "position": get_position(text, marked_text.index("|"))}
    return editor.request("textDocument/completion", params)


@pytest.mark.parametrize(
    ("keys", "body", "label", "expected"),
    [
        ("ext|", "", "extends", "\nextends: \n"),
        ("mo|dl: opus", "", "model", "\nmodel: opus\n"),
        ("tools: [Read\n|", "", None, None),
        ("extends: |", "", "child", "extends: child\n"),
        ("extends: 'b|x'", "", "base", "extends: 'base'\n"),
        ("include: [|", "", "safety", "include: [safety\n"),
        ("extends: child\ninclude:\n  remove:\n    - |", "", "safety", "- safety\n"),
        ("tools: Read, Gr|", "", "Grep", "tools: Read, Grep\n"),
        ("tools:\n- Read\n- |", "", "Grep", "- Grep\n"),
        ("tools: {|}", "", "remove", "tools: {remove: }"),
        ("skills: [😀, |]", "", "deploy", "[😀, deploy]"),
        ("policy:\n  completion:\n    |", "", "max_steps", "    max_steps: \n"),
        ("extends: base\nvariables:\n  la|", "", "language", "  language: \n"),
        ("extends: base\nsections:\n  re|", "", "replace", "  replace: \n"),
        ("extends: child\nsections:\n  remove: [Style, |", "", "Secrets", "[Style, Secrets\n"),
        ("sections: {lock: [|]}", "## Step 1, then 2\n", "Step 1, then 2", "['Step 1, then 2']"),
        ("extends: base\nmodel: [", "😀 {{|", "language", "😀 {{language}}"),
        ("extends: base", "{{la|ng}} x", "language", "{{language}} x"),
        ("include: safety", "{{> |", "safety", "{{> safety}}"),
        ("extends: base", "## St|", "Style", "## Style"),
        ("description: |", "", None, None),
        ("extends: base", "Plain te|xt", None, None),
    ],
)
def test_profile_completion(editor, keys, body, label, expected):
    marked_text = f"---\nname: New\n{keys}\n---\n{body}"
    items = {item["label"]: item for item in request_completions(editor, "agents/new.md", marked_text)["items"]}
    if label is None:
        assert "extends" not in items
        assert "language" not in items
    else:
        assert expected in apply_edits(marked_text.replace("|", ""), [items[label]["textEdit"]])


@pytest.mark.parametrize(
    ("marked_text", "label"),
    [
        ("|", "cases"),
        ("cases:\n  - |", "id"),
        ("cases:\n  - id: a\n    ta|", "task"),
        ("cases:\n  - id: a\n    expect:\n      - |", "not_contains"),
        ("cases:\n  - id: a\n    expect:\n      - calls: |", "Read"),
        ("cases:\n  - id: a\n    variables: {|}", "language"),
        ("skip:\n  |", "greets"),
    ],
)
def test_eval_file_completion(editor, marked_text, label):
    completions = request_completions(editor, "agents/child.eval.yaml", marked_text)
    assert label in [item["label"] for item in completions["items"]]


def test_parent_completion_omits_loops_and_narrows_long_lists(editor, agents):
    for index in range(150):
        write_file(agents / f"p{index}.md", make_profile_text(f"Text {index}."))
    editor.request_at("references", BASE, "na|me", context={"includeDeclaration": False})
    completions = request_completions(editor, CHILD, "---\nextends: p14|\n---\n")
    assert completions["isIncomplete"]
    assert len(completions["items"]) == 11
    assert request_completions(editor, CHILD, "---\nextends: child|\n---\n")["items"] == []


@pytest.mark.parametrize(
    ("name", "marked_text", "expected"),
    [
        (CHILD, "extends: ba|se", [(BASE, "")]),
        (CHILD, "[saf|ety]", [(SAFETY, "")]),
        (CHILD, "{{> saf|ety", [(SAFETY, "")]),
        (CHILD, "[dep|loy]", [("skills/deploy/SKILL.md", "")]),
        (CHILD, "😀 for {{|language", [(BASE, "language")]),
        (CHILD, "[Test|ing]", [(BASE, "Testing")]),
        (CHILD, "### Test|ing", [(BASE, "Testing")]),
        (GRANDCHILD, "Review > Test|ing", [(CHILD, "Testing")]),
        (GRANDCHILD, "Sec|rets", [(SAFETY, "Secrets")]),
        (GRANDCHILD, "{lang|uage", [(BASE, "language")]),
        (SAFETY, "{{lang|uage", [(BASE, "language")]),
        (CASES, "lang|uage", [(BASE, "language")]),
        (CHILD, "Run py|test", []),
    ],
)
def test_definition(editor, name, marked_text, expected):
    assert editor.describe_locations(editor.request_at("definition", name, marked_text)) == expected


@pytest.mark.parametrize(
    ("name", "marked_text", "expected"),
    [
        (BASE, "na|me", [(CHILD, "base"), (GRANDCHILD, "base > Style")]),
        (SAFETY, "Pri|nt", [(CHILD, "safety"), (CHILD, "safety")]),
        (CHILD, "{{lang|uage", [(BASE, "language"), (CASES, "language"), (CHILD, "language"), (SAFETY, "language")]),
        (
            BASE,
            "### Test|ing",
            [(CHILD, "Testing"), (CHILD, "Testing"), (GRANDCHILD, "Review > Testing"), (GRANDCHILD, "Testing")],
        ),
    ],
)
def test_references(editor, name, marked_text, expected):
    locations = editor.request_at("references", name, marked_text, context={"includeDeclaration": False})
    assert sorted(editor.describe_locations(locations)) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "marked_text", "expected"),
    [
        (GRANDCHILD, "extends: ch|ild", "`model: sonnet` from `base`"),
        (GRANDCHILD, "extends: ch|ild", "`disallowed_tools: Bash` from `base`"),
        (CHILD, "extends: ba|se", "The \\*base\\*."),
        (GRANDCHILD, "vari|ables", "Inherited:\n\n- `variables.language: Python` from `base`"),
        (CHILD, "{{lang|uage", "`language: Python` from `base`"),
        (CHILD, "[Test|ing]", "From the profile `base`\n\n```markdown\n### Testing\nRun the tests.\n```"),
        (CHILD, "[saf|ety]", "Print no secret"),
        (GRANDCHILD, "-|--", "You write Go."),
    ],
)
def test_hover(editor, name, marked_text, expected):
    assert expected in editor.request_at("hover", name, marked_text)["contents"]["value"]


def test_command_shows_the_prompt_with_unsaved_edits(editor, directory):
    editor.set_text(BASE, FILES[BASE].replace("You write", "You review"))
    params = {"command": "directory.showPrompt", "arguments": [editor.get_document(GRANDCHILD)["uri"]]}
    prompt = editor.request("workspace/executeCommand", params)
    assert prompt == directory.get("grandchild").system_prompt.replace("You write", "You review")
    assert {"type": 3, "message": prompt} in [message["params"] for message in editor.notifications]
    editor.set_text(BASE, "Invalid.")
    with pytest.raises(ResponseError, match="is invalid"):
        editor.request("workspace/executeCommand", params)


def read_prompt(root, id):
    with Directory(root) as directory:
        assert directory.check(strict=True).passed
        return directory.get(id).system_prompt


@pytest.mark.parametrize(("name", "marked_text"), [(CHILD, "extends: ba|se"), (BASE, "na|me")])
def test_profile_rename_moves_its_files_and_updates_references(editor, agents, name, marked_text):
    prompt = read_prompt(editor.root, "grandchild")
    assert editor.request_at("prepareRename", name, marked_text)["placeholder"] == "base"
    editor.save_workspace_edit(editor.request_at("rename", name, marked_text, newName="core"))
    assert {path.name for path in agents.glob("[a-z]*")} == {"core.md", "core.eval.yaml", "child.md", "grandchild.md"}
    assert '"core > Style, Secrets"' in (editor.root / GRANDCHILD).read_text()
    assert read_prompt(editor.root, "grandchild") == prompt


def test_rename_reaches_the_descendants_of_a_broken_profile(editor):
    editor.set_text(CHILD, FILES[CHILD].replace("[safety]", "[absent]"))
    editor.save_workspace_edit(editor.request_at("rename", BASE, "## St|yle", newName="Tone"))
    assert "base > Tone" in (editor.root / GRANDCHILD).read_text()


def test_fragment_rename_updates_markers_and_invalid_files(editor, agents):
    write_file(agents / "invalid.md", "---\ninclude: safety\nextends: [a, b]\n---\n")
    editor.save_workspace_edit(editor.request_at("rename", CHILD, "[saf|ety]", newName="rules"))
    assert (editor.root / CHILD).read_text() == FILES[CHILD].replace("safety", "rules")
    assert "include: rules\n" in (agents / "invalid.md").read_text()
    assert (editor.root / "prompts/rules.md").read_text() == FILES[SAFETY]


@pytest.mark.parametrize(
    ("name", "marked_text", "old_title", "title"),
    [
        (BASE, "### Test|ing", "Testing", "Checks"),
        (GRANDCHILD, "### Test|ing", "Testing", "Step 1: plan, then [act]"),
        (BASE, "## Rev|iew", "Review", "Audit 😀"),
        (GRANDCHILD, "Sec|rets", "Secrets", 'The "keys"'),
    ],
)
def test_heading_rename_changes_only_that_heading(editor, agents, name, marked_text, old_title, title):
    unrelated_text = make_profile_text(f"## {old_title}\nOther.")
    write_file(agents / "unrelated.md", unrelated_text)
    prompts = {id: read_prompt(editor.root, id) for id in ("child", "grandchild")}
    editor.save_workspace_edit(editor.request_at("rename", name, marked_text, newName=title))
    for id, prompt in prompts.items():
        assert read_prompt(editor.root, id) == prompt.replace(old_title, title)
    assert (agents / "unrelated.md").read_text() == unrelated_text


@pytest.mark.parametrize(
    ("name", "marked_text", "new_name", "message"),
    [
        (CHILD, "extends: ba|se", "grandchild", "already has"),
        (CHILD, "extends: ba|se", "../x", "is not a valid id"),
        (CHILD, "Run py|test", "x", "no existing profile"),
        (BASE, "### Test|ing", "Style", "would break"),
        (BASE, "### Test|ing", "a\nb", "one line"),
    ],
)
def test_harmful_rename_is_rejected(editor, name, marked_text, new_name, message):
    with pytest.raises(ResponseError, match=message):
        editor.request_at("rename", name, marked_text, newName=new_name)


def test_builtin_file_is_not_renamed(editor):
    editor.set_text("agents/new.md", make_profile_text(include="ask"))
    with pytest.raises(ResponseError, match="read-only"):
        editor.request_at("rename", "agents/new.md", "include: a|sk", newName="other")


@pytest.mark.parametrize(("sends_shutdown", "expected_status"), [(True, 0), (False, 1)])
def test_exit_ends_the_process_while_its_input_is_open(tmp_path, sends_shutdown, expected_status):
    with Editor(tmp_path) as client:
        if sends_shutdown:
            client.request("shutdown", None)
        client.notify("exit", None)
        assert client.process.wait(TIMEOUT_SECONDS) == expected_status
