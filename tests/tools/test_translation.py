"""Translating tools and models to one CLI's names."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directory.profile.vendor_limits import find_vendor_limits
from directory.tools.registry import TOOLS, parse_tool
from directory.tools.translation import get_capabilities, select_tools
from directory.vendors.model_names import translate_model_name

CLIS = ["claude", "gemini", "opencode", "copilot", "copilot-agent", "codex"]


@pytest.mark.parametrize(
    ("cli", "expected"),
    [
        ("claude", ("Read", "Grep", "Bash")),
        ("gemini", ("read_file", "grep_search", "run_shell_command")),
        ("opencode", ("read", "grep", "bash")),
        ("copilot-agent", ("read", "grep", "execute")),
        ("copilot", ("view", "grep", "rg", "bash", "read_bash", "stop_bash", "list_bash", "powershell")),
        ({"cat": ["read"], "sh": ["shell"], "find": ["grep"], "rm": ["write"]}, ("cat", "find", "sh")),
    ],
)
def test_allow_list_is_translated_to_cli_names(cli, expected):
    assert select_tools(["Read", "Grep", "Bash"], [], cli) == (expected, (), ())


def test_unrestricted_and_empty_lists_are_preserved():
    assert select_tools(None, [], "gemini").tools is None
    assert select_tools([], [], "gemini").tools == ()


def test_wider_tool_requires_all_its_capabilities():
    assert select_tools(["Edit", "Write"], [], "opencode") == (("edit",), (), ())
    narrowed = select_tools(["Read", "Edit"], [], "opencode")
    assert narrowed.tools == ("read",)
    assert "Edit" in narrowed.notes[0]


def test_denial_covers_every_name_with_that_capability():
    assert select_tools(None, ["edit"], "claude", has_deny_list=True).denied == (
        "Write",
        "Edit",
        "MultiEdit",
        "NotebookEdit",
    )
    assert select_tools(None, ["write"], "opencode", has_deny_list=True).denied == ("edit",)


def test_cli_without_deny_list_gets_remaining_tools():
    result = select_tools(None, ["Bash"], "gemini")
    assert "run_shell_command" not in result.tools
    assert {"read_file", "write_file", "replace"} <= set(result.tools)
    assert result.notes


def test_denial_in_foreign_spelling_becomes_allow_list():
    assert select_tools(None, ["directory::get"], "claude", has_deny_list=True).tools is not None
    assert select_tools(None, ["mcp__github__merge"], "opencode", has_deny_list=True) == (None, ("github_merge",), ())


def test_patterns_are_kept_where_enforced_and_otherwise_narrowed():
    assert select_tools(["Read", "Bash(git *)"], [], "claude").tools == ("Read",)
    assert select_tools(["Bash(git *)"], [], "opencode", enforces_patterns=True).tools == ("bash(git *)",)
    assert select_tools(["Read", "Bash"], ["Bash(rm *)"], "gemini").tools == ("read_file",)
    kept = select_tools(["Bash"], ["Bash(rm *)"], "opencode", has_deny_list=True, enforces_patterns=True)
    assert kept == (("bash",), ("bash(rm *)",), ())


def test_mcp_names_are_translated_and_unsupported_names_omitted():
    assert select_tools(["mcp__docs__find", "directory::get"], [], "gemini").tools == ("mcp_docs_find",)
    assert select_tools(["mcp__docs", "SendMessage"], [], "copilot-agent").tools == ("docs/*", "SendMessage")


@pytest.mark.parametrize("cli", ["claude", "gemini", "opencode", "copilot-agent"])
def test_allowed_server_does_not_restore_denied_tool(cli):
    assert select_tools(["mcp__github"], ["mcp__github__merge"], cli).tools == ()
    assert select_tools(["mcp__github__merge"], ["mcp__github"], cli).tools == ()


def test_wildcard_that_may_match_built_in_tools_is_not_widened():
    assert select_tools(["execute/*", "execute/runTask", "github/*"], ["Bash"], "copilot-agent").tools == ("github/*",)
    assert select_tools(["mcp__*", "mcp__execute"], [], "copilot-agent").tools == ("mcp__*", "mcp__execute")
    assert select_tools(None, ["mcp__*"], "opencode", has_deny_list=True).tools is not None


NAMES = st.sampled_from(sorted({name for table in TOOLS.values() for name in table}))
ENTRIES = st.lists(st.one_of(NAMES, NAMES.map("{}(x *)".format)), max_size=5)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.none() | ENTRIES, ENTRIES, st.sampled_from(CLIS), st.booleans())
def test_selection_never_exceeds_profile_capabilities(tools, disallowed, cli, has_deny_list):
    result = select_tools(tools, disallowed, cli, has_deny_list=has_deny_list)
    granted = get_capabilities(set(TOOLS[cli] if result.tools is None else result.tools) - set(result.denied))
    assert granted.isdisjoint(get_capabilities(disallowed))
    if tools is not None:
        assert granted <= get_capabilities(entry for entry in tools if parse_tool(entry).pattern is None)


def test_vendor_limits_become_denials_for_other_clis():
    permission = {"bash": {"git *": "allow", "*": "ask"}, "edit": "ask", "read": "allow", "doom_loop": "ask"}
    assert find_vendor_limits({"permission": permission}) == {"permission": ("bash", "edit")}
    assert find_vendor_limits({"readonly": True, "sandbox_mode": "workspace-write"}) == {
        "readonly": ("Edit", "Write", "Bash")
    }
    disabled_tools = find_vendor_limits({"permission": {"*": "ask", "read": "allow"}})["permission"]
    assert "bash" in disabled_tools
    assert "read" not in disabled_tools


@pytest.mark.parametrize(
    ("model", "cli", "expected"),
    [
        ("sonnet", "claude", "sonnet"),
        ("sonnet", "codex", None),
        ("sonnet", "opencode", None),
        ("sonnet", "copilot", None),
        ("sonnet", "my-cli", "sonnet"),
        ("gpt-5.5", "gemini", None),
        ("gpt-5.5", "copilot", "gpt-5.5"),
        ("Claude Sonnet 4.5", "claude", None),
        ("anthropic/claude-sonnet-5", "claude", "claude-sonnet-5"),
        ("anthropic/claude-sonnet-5", "opencode", "anthropic/claude-sonnet-5"),
        ("our-finetune", "codex", "our-finetune"),
    ],
)
def test_other_vendor_model_is_omitted_with_note(model, cli, expected):
    kept, note = translate_model_name(model, cli)
    assert kept == expected
    assert (note is None) == (expected is not None)
