"""What a form's edits do to a file, and what the draft marks."""

import pytest

from tests.helpers import make_profile_text, write_file

POLICY = "policy:\n  # Cheap\n  budgets: {max_total_cost_usd: 0.50} # a run\n  unsafe_patterns: ['a']\n  # off: 1\n"
POLICY_BOX = "# Cheap\nbudgets: {max_total_cost_usd: 0.50} # a run\nunsafe_patterns: ['a']\n# off: 1"
VARIABLES = "variables:\n  max_findings: 10\n  strict: true\n  empty:\n  language: Go # for now\n"


def make_file(keys):
    return f"---\nname: A\n{keys}model: m\n---\nBody.\n"


def draft_file(directory, keys, **edits):
    return directory.draft("agents", new=True, content=make_file(keys), **edits)


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [({"language": "C"}, "Go", "C"), ({"max_findings": "20"}, "10", "20"), ({"strict": "a: b"}, "true", "'a: b'")],
)
def test_changing_one_variable_changes_one_line(directory, agents, change, old, new):
    path = write_file(agents / "a.md", make_file(VARIABLES))
    variables = directory.draft("agents", "a").review.form.values["variables"] | change
    expected = make_file(VARIABLES.replace(old, new))
    assert directory.draft("agents", "a", rows={"variables": list(variables.items())}).review.content == expected
    directory.patch("a", set={"variables": variables})
    assert path.read_text() == expected


@pytest.mark.parametrize(
    ("keys", "key", "shown"),
    [
        (POLICY, "policy", POLICY_BOX),
        ("policy: # why\n    budgets: {}\n", "policy", "# why\nbudgets: {}"),
        ("policy: { budgets: {} } # why\n", "policy", "{ budgets: {} } # why"),
        ("policy:\n  # budgets: {}\n", "policy", "# budgets: {}"),
        ("hooks:\n- 'a' # why\n- b\n", "hooks", "- 'a' # why\n- b"),
        ("note: |\n  One\n  Two\n", "note", "|\n  One\n  Two"),
        ('owner: "me" # why\n', "owner", '"me"'),
    ],
)
def test_yaml_box_shows_the_yaml_as_written(directory, keys, key, shown):
    assert draft_file(directory, keys).review.form.yaml == {key: shown}


@pytest.mark.parametrize(
    ("keys", "key", "typed", "expected"),
    [
        (POLICY, "policy", POLICY_BOX + "\n# New", POLICY + "  # New\n"),
        (POLICY, "policy", POLICY_BOX.replace("unsafe", "# unsafe"), POLICY.replace("unsafe", "# unsafe")),
        (POLICY, "policy", "# budgets: {}\n# off: 1", "policy:\n  # budgets: {}\n  # off: 1\n"),
        (POLICY, "policy", "", ""),
        ("policy:\n\n  a: 1\n", "policy", "a: 2", "policy:\n\n  a: 2\n"),
        ("policy: # why\n    a: 1\n", "policy", "# why\na: 2", "policy: # why\n    a: 2\n"),
        ("policy: {a: 1}\n", "policy", "a: 2 # why", "policy:\n  a: 2 # why\n"),
        ("hooks:\n- a\n", "hooks", "- a\n- 'b'", "hooks:\n- a\n- 'b'\n"),
        ("hooks:\n- a\n", "hooks", "b: c", "hooks:\n  b: c\n"),
        ("note: |\n  One\n", "note", "|\n  One\n  Two", "note: |\n  One\n  Two\n"),
        ("owner: me # why\n", "owner", '{ team: "a" }', 'owner: { team: "a" } # why\n'),
        ("owner: me\n", "owner", "team #4", "owner: 'team #4'\n"),
        ("owner: me\n", "owner", "When: asked", "owner: 'When: asked'\n"),
    ],
)
def test_typed_yaml_is_saved_as_typed(directory, keys, key, typed, expected):
    assert draft_file(directory, keys, yaml={key: typed}).review.content == make_file(expected)


def test_iii_keys_are_edited_as_other_keys(directory):
    assert draft_file(directory, "skills_index: yes\n").review.form.yaml == {"skills_index": "yes"}
    rows = {"extra": [("skills_index", "false"), ("functions_policy", "deny: ['shell::*']")]}
    draft = draft_file(directory, "skills_index: yes\n", rows=rows)
    assert draft.error is None
    assert "skills_index: false\nmodel: m\nfunctions_policy:\n  deny: ['shell::*']\n" in draft.review.content


@pytest.mark.parametrize(
    ("keys", "rows", "expected"),
    [
        ("owner: me # why\n", [("team", "me")], "team: me # why\n"),
        ("owner: me # why\n", [("team", "us")], "team: us # why\n"),
        ("hooks:\n- a # why\n", [("my: hooks", "- a # why")], "'my: hooks':\n- a # why\n"),
        ("a: 1\nb: 2\nc: 3\n", [("x", "2"), ("c", "3")], "x: 2\nc: 3\n"),
        ("skill_index: yes\n", [("skills_index", "yes")], "skills_index: yes\n"),
    ],
)
def test_renamed_other_key_keeps_its_line(directory, keys, rows, expected):
    assert draft_file(directory, keys, rows={"extra": rows}).review.content == make_file(expected)


def test_other_key_cannot_be_renamed_to_a_form_field(directory):
    assert draft_file(directory, "owner: me\n", rows={"extra": [("tools", "me")]}).error.rule == "own-field"


def test_new_policy_is_saved_as_a_block_with_its_comments(directory):
    content = draft_file(directory, "", yaml={"policy": POLICY_BOX}).review.content
    assert content == f"---\nname: A\nmodel: m\n{POLICY}---\nBody.\n"


@pytest.mark.parametrize("typed", ["a\ntools: '*'", "a\n---\nb", "{a: b, c}", "[a"])
def test_typed_yaml_cannot_change_other_keys(directory, typed):
    draft = draft_file(directory, "owner: me\n", yaml={"owner": typed})
    assert draft.error.key == "owner"
    assert draft.review.content == make_file("owner: me\n")


@pytest.mark.parametrize(
    ("keys", "change", "expected"),
    [
        ("description: |\n  One\n", {"description": "One\nTwo"}, "description: |\n  One\n  Two\n"),
        ("description: >\n  a b\n  c d\n", {"description": "a b c x"}, "description: >\n  a b\n  c x\n"),
        ("description: >\n  a\n", {"description": "a\n  b"}, "description: |\n  a\n    b\n"),
        ("color: red # why\n", {"color": None}, "# why\n"),
        ("hidden: no # why\n", {"hidden": False}, "hidden: no # why\n"),
        ("tools: Read, Grep\n", {"tools": ["Read", "Grep", "Bash"]}, "tools: Read, Grep, Bash\n"),
        ("tools: [Bash(a, b), 'LS']\n", {"tools": ["Bash(a, b)", "LS", "Read"]}, "tools: [Bash(a, b), 'LS', Read]\n"),
        ("tools:\n  Add: ['a']\n", {"tools": {"add": ["a", "b"]}}, "tools:\n  Add: ['a', 'b']\n"),
        (
            "variables: {a: {{x}}, b: 1}\n",
            {"variables": {"a": "{{x}}", "b": "2"}},
            "variables: {a: {{x}}, b: 2}\n",
        ),
        (
            "x: &x {a: 1}\nvariables:\n  <<: *x\n  b: c\n",
            {"variables": {"a": "1", "b": "d"}},
            "x: &x {a: 1}\nvariables:\n  <<: *x\n  b: d\n",
        ),
    ],
)
def test_edited_value_keeps_its_style(directory, keys, change, expected):
    assert draft_file(directory, keys, set=change).review.content == make_file(expected)


@pytest.mark.parametrize(
    "include", ['[ "House-Style", old ] # why', "House-Style,old", "\n  - 'House Style' # why\n  - old # too"]
)
def test_renaming_a_fragment_keeps_the_spelling_of_its_neighbours(directory, root, agents, include):
    write_file(root / "prompts" / "old.md", "Old.")
    write_file(root / "prompts" / "house-style.md", "Style.")
    path = write_file(agents / "a.md", make_profile_text(include=include))
    directory.rename_system_prompt("old", "new")
    assert path.read_text() == make_profile_text(include=include.replace("old", "new"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\r\n", "\n"])
def test_retyped_utf16_file_keeps_its_line_ends(directory, agents, encoding, line_end):
    write_file(agents / "a.md", make_profile_text("Old.").replace("\n", line_end).encode(encoding))
    content = directory.draft("agents", "a", text=make_profile_text("New.")).review.content
    assert content.removeprefix("\ufeff") == make_profile_text("New.").replace("\n", line_end)


def test_draft_names_denied_and_unknown_tools(directory, agents):
    write_file(agents / "top.md", make_profile_text(disallowed_tools="[Bash]"))
    write_file(agents / "base.md", make_profile_text(extends="top", disallowed_tools="['mcp__git*']"))
    tools = ["run_shell_command", "mcp__git__push", "Read", "Write", "Raed"]
    keys = {"extends": "base", "tools": tools, "disallowed_tools": ["Write", "WebF"]}
    resolution = directory.draft("agents", "a", new=True, set=keys).resolution
    assert resolution.denied_tools == {"run_shell_command": "top", "mcp__git__push": "base", "Write": "a"}
    assert resolution.unknown_tools == ["Raed", "WebF"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [("A\nB\nC", ""), ("A\nB\nC\n\nMine", "Mine"), ("A\nMine\nC", "Mine"), ("A\nMine", None), ("Mine", None)],
)
def test_draft_offers_the_body_without_inherited_text(directory, agents, body, expected):
    write_file(agents / "base.md", make_profile_text("A\nB\nC"))
    assert directory.draft("agents", new=True, set={"extends": "base"}, body=body).body_without_copy == expected


def test_changing_the_name_and_value_of_a_variable_keeps_its_comment(directory):
    content = "---\nname: A\nvariables:\n  lang: py  # which\n  tone: calm\n---\nText.\n"
    directory.create("a", content)
    draft = directory.draft("agents", "a", rows={"variables": [("language", "go"), ("tone", "calm")]})
    assert draft.review.content == content.replace("lang: py", "language: go")
