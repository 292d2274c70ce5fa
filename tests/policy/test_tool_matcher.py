import pytest

from directory.policy.tool_matcher import ToolMatcher
from directory.transcripts.trace import Step


def make_shell_call(command):
    return Step("1", "tool_call", "run_shell_command", {"command": command})


@pytest.mark.parametrize(
    ("command", "is_allowed", "is_denied"),
    [
        ("git status", True, False),
        ("git", True, False),
        (["git", "log"], True, False),
        ("git diff 2>&1 | git apply", True, False),
        ("git commit -m 'a; rm b'  # then; rm c", True, False),
        ("git commit -F - <<'END'\nrm it\nEND", True, False),
        ("git log \\\n --oneline", True, False),
        ("bash -lc 'git status'", True, False),
        ("gitk", False, False),
        ("", False, False),
        ("git status && rm -rf x", False, True),
        ("git status\nrm x", False, True),
        ("git a#b; rm x", False, True),
        ("git log $(rm x)", False, True),
        ('git log "$(rm x)"', False, True),
        ("git log `rm x`", False, True),
        ("git am <<END\n$(rm x)\nEND", False, True),
        ("git am <<END\nx\nEND\nrm x", False, True),
        ("git am <<END\nrm x", False, True),
        ("if git diff; then rm x; fi", False, True),
        ("A=1 sudo /bin/rm x", False, True),
        ("timeout 5 'rm' x", False, True),
        ("sh -c 'git a; rm x'", False, True),
    ],
)
def test_every_command_of_a_line_is_matched(command, is_allowed, is_denied):
    assert bool(ToolMatcher(["Bash(git *)"]).find_allowing_entry(make_shell_call(command))) == is_allowed
    assert bool(ToolMatcher(["Bash(rm:*)"]).match_calls([make_shell_call(command)])) == is_denied


def test_several_patterns_allow_one_pipeline():
    assert ToolMatcher(["Bash(git *)", "bash(head *)"]).find_allowing_entry(make_shell_call("git log | head -3"))


@pytest.mark.parametrize(
    ("entries", "name", "arguments", "is_allowed", "is_matched"),
    [
        (["Read"], "read_file", {}, True, True),
        (["Edit"], "apply_patch", {}, False, True),
        (["Edit", "Write"], "apply_patch", {}, True, True),
        (["Edit"], "Write", {}, False, False),
        (["mcp__git__*"], "mcp__git__push", {}, True, True),
        (["mcp__git"], "mcp__git__push", {}, True, True),
        (["mcp__git"], "mcp__github__push", {}, False, False),
        (["Read(docs/**)"], "view", {"path": "/project/docs/a/b.md"}, True, True),
        (["Read(docs/**)"], "view", {"path": "docs/../.env"}, False, False),
        (["Read(./.env)"], "read", {"filePath": "/project/.env"}, True, True),
        (["edit(ci/**)"], "apply_patch", {"changes": [{"path": "/p/a"}, {"path": "/p/ci/b"}]}, False, True),
        (["edit(ci/**)"], "apply_patch", {"patchText": "*** Begin Patch\r\n*** Add File: ci/b\r\n+x"}, True, True),
        (["edit(ci/**)"], "apply_patch", {"input": "*** Update File: a\n*** Move to: ci/b"}, False, True),
        (["Read(.env)"], "read_many_files", {"include": ["a", ".env"]}, False, True),
        (["WebFetch(domain:a.org)"], "web_fetch", {"prompt": "Compare https://b.org and https://a.org."}, False, True),
        (["WebFetch(domain:a.org)"], "web_fetch", {"url": "https://a.org/x"}, True, True),
        (["WebFetch(domain:a.org)"], "web_fetch", {"url": "https://b.org/a.org"}, False, False),
    ],
)
def test_names_match_through_tool_registry(entries, name, arguments, is_allowed, is_matched):
    matcher = ToolMatcher(entries)
    call = Step("1", "tool_call", name, arguments)
    assert bool(matcher.find_allowing_entry(call)) == is_allowed
    assert bool(matcher.match_calls([call])) == is_matched
