"""Narrowing and rejection of the tool limits that a command cannot enforce."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directory.errors import RunRejectedError

TOOL_ENTRIES = st.sampled_from(
    [
        *("Bash", "bash", "Read", "read", "Edit", "edit", "Write", "WebFetch", "Agent", "run_shell_command", "execute"),
        *("Bash(git *)", "Bash(git:*)", "bash(rm -rf *)", "Bash(* --help)", "Read(src/**)", "read(*.env)", "Edit(a)"),
        *("WebFetch(domain:example.com)", "Agent(scout, fixer)", "mcp__git", "mcp__git__push", "git/*", "custom"),
    ]
)
PROMPT = "You work."
DECLARED_TOOLS = {"sh": ["shell"], "cat": ["read"]}


def test_command_runs_with_tool_listed_both_bare_and_with_pattern(harness_env):
    harness_env.define_program("cli", "print('ok')", "{tools}")
    harness_env.write_profile("agent", tools=["Bash", "Bash(git *)"])
    assert harness_env.run_task("cli", agent="agent").result == "ok\n"


@settings(max_examples=60)
@given(st.none() | st.lists(TOOL_ENTRIES, max_size=5), st.lists(TOOL_ENTRIES, max_size=3), st.booleans())
def test_random_tool_lists_are_planned_or_rejected_by_every_harness(harness_env, tools, denials, approve):
    harness_env.define_harness("bare", argv=["cli"])
    list_arguments = {"tools": ["{tools}"], "disallowed_tools": ["{disallowed_tools}"]}
    harness_env.define_harness("listing", argv=["cli", "{prompt_file}"], args=list_arguments)
    harness_env.write_profile("agent", tools="*" if tools is None else tools, disallowed_tools=denials)
    bare_denials = {entry for entry in denials if "(" not in entry}
    for harness in ("claude", "codex", "gemini", "opencode", "copilot", "echo", "bare", "listing"):
        try:
            plan = harness_env.directory.plan_run("agent", "task", harness=harness, approve=approve)
        except RunRejectedError:
            assert denials or (harness == "bare" and tools is not None)
        else:
            assert bare_denials.isdisjoint(plan.tools or ())


@pytest.mark.parametrize("keys", [{"disallowed_tools": ["Bash"]}, {"readonly": True}])
@pytest.mark.parametrize("argv", [["cli"], ["cli", "{prompt_file}", "{tools}"]])
def test_denial_that_command_cannot_pass_is_rejected(harness_env, argv, keys):
    harness_env.define_harness("custom", argv=argv)
    with pytest.raises(RunRejectedError, match="cannot withhold"):
        harness_env.plan_run("custom", approve=True, **keys)


def test_command_without_tools_accepts_denial(harness_env):
    harness_env.define_harness("custom", argv=["cli", "{prompt_file}"], offers_tools=False)
    assert harness_env.plan_run("custom", approve=True, disallowed_tools=["Bash"]).notices == []


@pytest.mark.parametrize(
    ("tool_patterns", "keys", "expected"),
    [
        (False, {"tools": ["Read", "Bash(git *)"]}, "Read"),
        (True, {"tools": ["Read", "Bash(git *)"]}, "Read,Bash(git *)"),
        (False, {"tools": ["Read", "Bash"], "disallowed_tools": ["Bash(git push *)"]}, "Read"),
        (True, {"tools": ["Read", "Bash"], "disallowed_tools": ["Bash(git push *)"]}, "Read"),
    ],
)
def test_pattern_is_never_passed_as_bare_tool(harness_env, tool_patterns, keys, expected):
    harness_env.define_harness("custom", argv=["cli", "{prompt}", "--tools", "{tools}"], tool_patterns=tool_patterns)
    assert harness_env.plan_run("custom", approve=True, **keys).argv == ["cli", PROMPT, "--tools", expected]


@pytest.mark.parametrize("declaration", [{"tool_names": DECLARED_TOOLS}, {"cli": "claude"}])
def test_unlisted_tool_that_command_cannot_disable_is_rejected(harness_env, declaration):
    harness_env.define_harness("declared", argv=["cli", "{prompt}"], **declaration)
    with pytest.raises(RunRejectedError, match=r"cannot withhold .*(sh|Bash)"):
        harness_env.plan_run("declared", approve=True, tools=["Read"])


def test_unlisted_tool_is_denied_if_command_accepts_only_deny_list(harness_env):
    harness_env.define_harness(
        "denying", argv=["cli", "{prompt}", "--deny", "{disallowed_tools}"], tool_names=DECLARED_TOOLS
    )
    assert harness_env.plan_run("denying", approve=True, tools=["Read"]).argv == ["cli", PROMPT, "--deny", "sh"]


def test_list_that_covers_every_declared_tool_is_accepted(harness_env):
    harness_env.define_harness("declared", argv=["cli", "{prompt}"], tool_names=DECLARED_TOOLS)
    assert harness_env.plan_run("declared", approve=True, tools=["Read", "Bash"]).argv == ["cli", PROMPT]


@pytest.mark.parametrize("tools", [[], ["Read"]])
def test_tool_list_is_rejected_by_command_that_declares_no_tools(harness_env, tools):
    harness_env.define_harness("custom", argv=["cli", "{prompt_file}"])
    with pytest.raises(RunRejectedError, match="cannot restrict the agent to the profile's `tools`"):
        harness_env.plan_run("custom", tools=tools)


def test_command_without_tools_accepts_tool_list(harness_env):
    harness_env.define_harness("custom", argv=["cli", "{prompt_file}"], offers_tools=False)
    assert harness_env.plan_run("custom", tools=["Read"]).notices == []


@pytest.mark.parametrize("keys", [{"cli": "claude"}, {"transcript": "codex"}, {"args": {"model": ["{model}"]}}])
def test_agent_cli_without_prompt_placeholder_is_rejected(harness_env, keys):
    harness_env.define_harness("custom", argv=["cli"], **keys)
    with pytest.raises(RunRejectedError, match="without the profile's system prompt"):
        harness_env.plan_run("custom")
