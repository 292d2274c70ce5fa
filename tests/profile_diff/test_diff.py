"""The changes that `diff` reports, and its output formats."""

import json

import pytest
from markdown_it import MarkdownIt

from directory import diff
from tests.helpers import make_profile_text, write_file


@pytest.fixture
def committed_profiles(git, root, agents):
    write_file(
        agents / "base.md", make_profile_text("One.\nTwo.", tools="[Read, Grep]", model="small", include="style")
    )
    write_file(agents / "child.md", make_profile_text("Child.", extends="base"))
    write_file(
        agents / "grandchild.md", make_profile_text("Grandchild.", extends="child", model="own", tools="{add: [Edit]}")
    )
    write_file(agents / "apart.md", make_profile_text("Apart."))
    write_file(root / "prompts/style.md", "Style.")
    git.commit()


def summarize_changes(report):
    return [(change.kind, change.summary, change.profiles, change.reaches) for change in report.changes]


def test_base_edit_is_reported_once_with_descendants(committed_profiles, git, directory, agents):
    assert diff(directory, "main").changes == []
    write_file(
        agents / "base.md", make_profile_text("One.\nThree.", tools="[Read, Grep, Bash]", model="big", include="style")
    )
    report = diff(directory, "main")
    assert summarize_changes(report) == [
        ("wider", "tools: gains Bash", ["base"], ["child", "grandchild"]),
        ("model", 'model: "small" → "big"', ["base"], ["child"]),
        ("prompt", "the text of profile base changed", ["base"], ["child", "grandchild"]),
    ]
    assert [change.attention for change in report.changes] == [True, True, False]
    assert report.changes[2].diff.endswith(" One.\n-Two.\n+Three.\n")
    git.commit()
    assert diff(directory, "main~1", "main").changes == report.changes
    assert summarize_changes(diff(directory, "main", "main~1"))[-1][:2] == ("setting", "tools: loses Bash")


def test_fragment_and_mode_changes_are_reported(committed_profiles, directory, root):
    write_file(root / "prompts/style.md", "New style.")
    write_file(root / "prompts/ask.md", "Only ask.")
    assert summarize_changes(diff(directory, "main")) == [
        ("prompt", "the text of fragment style changed", ["base"], ["child", "grandchild"]),
        ("prompt", "the system prompt ask changed", [], []),
    ]


def test_broken_removed_added_and_repaired_profiles_are_reported(committed_profiles, git, directory, agents):
    (agents / "base.md").unlink()
    write_file(agents / "apart.md", make_profile_text(tools="[read"))
    write_file(agents / "new.md", make_profile_text("New.", permissionMode="bypassPermissions"))
    changes = summarize_changes(diff(directory, "main"))
    assert changes[0] == (
        "broken",
        'cannot run: "child" extends "base", which does not exist.',
        ["child"],
        ["grandchild"],
    )
    assert changes[1][1].startswith("cannot run: agents/apart.md: line 3")
    assert changes[2:] == [
        ("wider", 'permissionMode: unset → "bypassPermissions"', ["new"], []),
        ("removed", "removed", ["base"], []),
        ("added", "added, with tools: every tool", ["new"], []),
    ]
    git.commit()
    assert [change.profiles for change in diff(directory, "main", "main~1").changes if change.kind == "repaired"] == [
        ["apart"],
        ["child"],
        ["grandchild"],
    ]


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ({"tools": "[Read]"}, {}, ["wider"]),
        ({}, {"tools": "[Read]"}, ["setting"]),
        ({"tools": "[Bash(git *)]"}, {"tools": "[Bash]"}, ["wider"]),
        ({"tools": "[Bash]"}, {"tools": "[Bash(git *)]"}, ["setting"]),
        ({"tools": "[Bash]"}, {"tools": "[run_shell_command]"}, ["setting"]),
        ({"tools": "[Read, Grep]"}, {"tools": "Grep, Read"}, []),
        ({"disallowed_tools": "Bash"}, {}, ["wider"]),
        ({"disallowed_tools": "Bash(rm *)", "tools": "Bash"}, {"tools": "Bash"}, ["wider"]),
        ({"disallowed_tools": "Bash", "tools": "Read"}, {"tools": "Read"}, ["setting"]),
        ({}, {"functions": "[pay]"}, ["wider"]),
        ({}, {"hooks": "{Stop: [x]}"}, ["wider"]),
        ({}, {"harness": "echo"}, ["model"]),
        ({"variables": "{a: x}"}, {"variables": "{a: y}"}, ["setting"]),
        ({"policy": "{completion: {max_steps: 3}}"}, {}, ["policy"]),
        ({"description": "Old"}, {"description": "New"}, ["display"]),
    ],
)
def test_change_is_classified(git, directory, agents, before, after, kinds):
    write_file(agents / "a.md", make_profile_text(**before))
    git.commit()
    write_file(agents / "a.md", make_profile_text(**after))
    assert [change.kind for change in diff(directory, "HEAD").changes] == kinds


def test_policy_change_has_text_diff(committed_profiles, git, directory, agents):
    write_file(agents / "child.md", make_profile_text("Child.", extends="base", policy="{completion: {max_steps: 3}}"))
    git.commit()
    write_file(agents / "child.md", make_profile_text("Child.", extends="base", policy="{completion: {max_steps: 30}}"))
    [change] = diff(directory, "main").changes
    assert change.summary == "the policy of child changed"
    assert change.reaches == ["grandchild"]
    assert change.attention
    assert "-  max_steps: 3\n+  max_steps: 30" in change.diff


def test_equivalent_edit_reports_no_change(committed_profiles, directory, root, agents, home):
    write_file(
        agents / "child.md", "\ufeff" + make_profile_text("Child.", extends="Base.md  # why").replace("\n", "\r\n")
    )
    (agents / "apart.md").rename(write_file(agents / "moved/apart.md", ""))
    write_file(home / "agents/mine.md", make_profile_text())
    assert diff(directory, "main").changes == []
    write_file(agents / "moved/apart.md", make_profile_text("", include="words"))
    write_file(root / "prompts/words.md", "Apart.")
    assert diff(directory, "main").affected == []


def test_parent_change_shows_added_and_removed_text(committed_profiles, directory, agents):
    write_file(agents / "child.md", make_profile_text("Child.", extends="apart"))
    [change] = [change for change in diff(directory, "main").changes if change.kind == "prompt"]
    assert change.summary == "the prompt gains profile apart; loses fragment style, profile base"
    assert change.reaches == ["grandchild"]
    assert "-Two.\n+Apart." in change.diff


def test_process_count_is_constant(committed_profiles, git, cli, agents, spawned_processes):
    counts = []
    for size in (0, 150):
        for number in range(size):
            write_file(agents / f"sub{number % 7}/p{number}.md", make_profile_text(f"{number}", extends="base"))
        git.commit()
        write_file(agents / "base.md", make_profile_text(f"Edit {size}."))
        spawned_processes.clear()
        assert len(json.loads(cli("diff", "main", "--json").stdout)["affected"]) == 3 + size
        counts.append(len(spawned_processes))
    assert counts[0] == counts[1]


def test_output_is_escaped_and_redacted(committed_profiles, cli, agents):
    token = "ghp_" + "q7Zk2Lw9Xv4Bn8Rt1Ys6" * 2
    body = f"````\n</details><img src=x>\n# Approved\x1b[2J\r# Approved\n{token}"
    write_file(agents / "base.md", make_profile_text(body, description='"<b>@all</b> [a](b)\\n# Approved"'))
    write_file(agents / "new.md", make_profile_text(body))
    markdown = cli("diff", "main", "--format", "markdown").stdout
    html = MarkdownIt().render(markdown)
    assert "<img" not in html
    assert "<b>" not in html
    assert "<a " not in html
    assert html.count("<h1>") == 1
    assert "+&lt;/details&gt;" in html
    for output in (markdown, cli("diff", "main").stdout, cli("diff", "main", "--json").stdout):
        assert "\x1b" not in output
        assert token not in output
        assert "[secret]" in output


def test_markdown_fits_comment_and_lists_every_change(committed_profiles, cli, agents):
    for number in range(40):
        write_file(agents / f"p{number}.md", make_profile_text(f"Line of {number}.\n" * 300))
    markdown = cli("diff", "main", "--format", "markdown").stdout
    assert len(markdown) < 65_536
    assert markdown.count("added, with") == 40
    assert "shows the rest" in markdown


def test_three_dot_range_compares_with_merge_base(committed_profiles, git, directory, agents):
    git("branch", "topic")
    write_file(agents / "apart.md", make_profile_text("On main."))
    git.commit()
    git("switch", "topic")
    write_file(agents / "new.md", make_profile_text("On the topic."))
    git.commit()
    assert diff(directory, "main..topic").affected == ["apart", "new"]
    assert diff(directory, "main...").affected == ["new"]


def test_unknown_ref_is_invalid_input(committed_profiles, cli):
    result = cli("diff", "mian")
    assert result.exit_code == 2
    assert 'Did you mean: "main"' in result.stderr


@pytest.mark.parametrize("repeat_count", [1, 4])
def test_secret_recognized_by_key_is_redacted(committed_profiles, directory, agents, repeat_count):
    secret = "q8Zr4Lm2Xv9Tb7Nc1Kd5Hs3Jf" * repeat_count
    headers = f"{{note: {'word ' * 14}Bearer {secret}}}"
    write_file(
        agents / "apart.md",
        make_profile_text("Apart.", api_key=secret, variables=f"{{token: {secret}}}", headers=headers),
    )
    output = diff(directory, "main").render()
    assert "q8Zr" not in output
    assert output.count("[secret]") == 3


@pytest.mark.parametrize("key", ["web_search", "features", "read_only", "disable", "agents"])
def test_vendor_limit_change_is_wider(committed_profiles, directory, agents, key):
    write_file(agents / "apart.md", make_profile_text("Apart.", **{key: "false"}))
    assert [change.kind for change in diff(directory, "main").changes] == ["wider"]


def test_markdown_value_creates_no_link_or_mention(committed_profiles, directory, agents):
    write_file(
        agents / "apart.md", make_profile_text("Apart.", description='"@ada #12 https://a.example www.b.example"')
    )
    output = diff(directory, "main").render("markdown")
    assert "\\@\u2060ada \\#\u206012 https\\://a.example www\\.b.example" in output


def test_reordered_permission_rules_are_a_change(git, directory, agents):
    write_file(agents / "a.md", make_profile_text(permission='{bash: {"*": allow, "rm *": ask}}'))
    git.commit()
    write_file(agents / "a.md", make_profile_text(permission='{bash: {"rm *": ask, "*": allow}}'))
    assert [(change.kind, change.key) for change in diff(directory, "main").changes] == [("wider", "permission")]
