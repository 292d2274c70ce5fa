import pytest

from directory import InheritanceError, InvalidInputError, verify
from directory.policy.inheritance import check_policies, get_permitted_tools
from tests.helpers import make_profile_text, write_file
from tests.policy.builders import make_call, make_response, make_trace


@pytest.fixture
def resolve_chain(agents, directory):
    """Return a function that writes the chain company, team, agent, and resolves its last profile."""

    def write_and_resolve(company, team=None, agent=None):
        write_file(agents / "company.md", make_profile_text(**company))
        write_file(agents / "team.md", make_profile_text(extends="company", **team or {}))
        write_file(agents / "agent.md", make_profile_text(extends="team", **agent or {}))
        return directory.get("agent")

    return write_and_resolve


def list_violations(agent, *steps):
    (result,) = verify(make_trace(*steps), agent=agent).reports
    return [(finding.rule_id[4:], finding.profile) for finding in result.findings]


def make_sequence_settings(**rules):
    return {"policy": {"sequence": rules}}


NO_SHELL = make_sequence_settings(forbidden_tools=["Bash"])


@pytest.mark.parametrize("name", ["Bash", "bash", "run_shell_command", "exec_command"])
def test_child_cannot_allow_tool_that_ancestor_forbids(resolve_chain, name):
    agent = resolve_chain(NO_SHELL, agent={"policy": {"allowed_tools": {name: {}}}, "tools": [name]})
    assert list_violations(agent, make_call(name)) == [("SEQ-002", "company")]


def test_findings_accumulate_and_lowest_score_counts(resolve_chain):
    agent = resolve_chain(NO_SHELL, {"policy": {"completion": {"max_steps": 1}}})
    (result,) = verify(make_trace(make_call("bash"), make_response(step_id=1)), agent=agent).reports
    assert [finding.profile for finding in result.findings] == ["company", "team", None]
    assert result.policy_id == "agent"
    assert result.score == 54.55
    assert not result.passed


def test_allowed_tools_disables_unlisted_tools(resolve_chain):
    agent = resolve_chain(
        {"policy": {"completion": {"max_steps": 9}}}, {"policy": {"allowed_tools": {"Read": {"max_calls": 1}}}}
    )
    assert list_violations(agent, make_call("view")) == []
    assert list_violations(agent, make_call("view"), make_call("read_file"), make_call("Grep")) == [
        ("SCH-001", "team"),
        ("SEQ-004", "team"),
    ]


def test_tool_lists_are_checked_as_policy(resolve_chain):
    agent = resolve_chain({"disallowed_tools": ["Bash(git push *)"]}, {"tools": ["Read", "Bash(git *)"]})
    assert list_violations(agent, make_call("read"), make_call("bash", {"command": "git log"})) == []
    assert list_violations(agent, make_call("bash", {"command": "git log; curl x"})) == [("SCH-001", "team")]
    assert list_violations(agent, make_call("bash", {"command": "git push -f"})) == [("SEQ-002", "company")]


def test_parent_policy_edit_changes_digest(resolve_chain):
    digests = [
        verify(make_trace(), agent=resolve_chain(base)).reports[0].policy_digest for base in (NO_SHELL, {}, NO_SHELL)
    ]
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    ("policy", "tools", "permitted"),
    [
        (NO_SHELL["policy"], "'*'", (None, ["Bash"])),
        (NO_SHELL["policy"], ["Read", "run_shell_command"], (["Read"], ["Bash"])),
        ({"allowed_tools": {"Read": {}, "Write": {"max_calls": 0}}}, "'*'", (["Read"], ["Write"])),
        ({"allowed_tools": {"read": {}, "Bash(git *)": {}}}, ["Read", "Bash", "Edit"], (["Read", "Bash(git *)"], [])),
        ({"allowed_tools": {"Bash(git *)": {}}}, ["Bash(git log)", "Bash(ls)"], (["Bash(git log)"], [])),
        ({"allowed_tools": {"Bash(git:*)": {}}}, ["Bash(git:*)"], (["Bash(git:*)"], [])),
        ({"allowed_tools": {"WebFetch(domain:*.org)": {}}}, ["fetch(domain:a.org)"], (["fetch(domain:a.org)"], [])),
        (
            make_sequence_settings(forbidden_tools=["mcp__git"])["policy"],
            ["Read", "mcp__git__push"],
            (["Read"], ["mcp__git"]),
        ),
        ({"allowed_tools": {}}, "'*'", ([], [])),
    ],
)
def test_permitted_tools_exclude_forbidden_tools(resolve_chain, policy, tools, permitted):
    assert get_permitted_tools(resolve_chain({"policy": policy}, agent={"tools": tools})) == permitted


@pytest.mark.parametrize(
    ("company", "team", "cause"),
    [
        (
            NO_SHELL,
            make_sequence_settings(required_tools=["bash"]),
            "'team' requires 1 call of 'bash', but 'company' forbids 'Bash'",
        ),
        (make_sequence_settings(required_tools=["Bash"]), {"tools": ["Read"]}, "'team' does not list that tool"),
        (make_sequence_settings(required_tools=["Bash"]), {"disallowed_tools": ["bash"]}, "'team' forbids 'bash'"),
        (
            {"policy": {"allowed_tools": {"a": {"max_calls": 1}}}},
            {"policy": {"allowed_tools": {"a": {"min_calls": 2}}}},
            "'company' allows at most 1",
        ),
        (
            {"policy": {"completion": {"max_steps": 1}}},
            make_sequence_settings(required_tools=["a", "b"]),
            "but 2 are required",
        ),
        (
            make_sequence_settings(call_order=["a", "b"]),
            make_sequence_settings(call_order=["b", "a"], required_tools=["a", "b"]),
            "before 'a'",
        ),
    ],
)
def test_contradictory_chain_is_rejected(resolve_chain, company, team, cause):
    agent = resolve_chain(company, team)
    assert [finding.rule_id for finding in check_policies(agent)] == ["impossible-policy"]
    with pytest.raises(InvalidInputError, match=cause):
        verify(make_trace(), agent=agent)


@pytest.mark.parametrize(
    ("company", "team"),
    [
        (make_sequence_settings(call_order=["a", "b"]), make_sequence_settings(call_order=["b", "a"])),
        (make_sequence_settings(forbidden_tools=["Bash(rm *)"]), make_sequence_settings(required_tools=["Bash"])),
        (make_sequence_settings(forbidden_tools=["Write"]), make_sequence_settings(required_tools=["edit"])),
        ({"policy": {"completion": {"max_steps": 1}}}, make_sequence_settings(required_tools=["Bash", "bash"])),
    ],
)
def test_satisfiable_chain_has_no_findings(resolve_chain, company, team):
    assert check_policies(resolve_chain(company, team)) == []


@pytest.mark.parametrize("policy", ["{sequence: {forbiden_tools: [Bash]}}", "strict.json", "[a]", "false"])
def test_invalid_policy_error_names_profile(resolve_chain, policy):
    agent = resolve_chain({"policy": policy})
    assert [(finding.rule_id, finding.profile) for finding in check_policies(agent)] == [("invalid-policy", "company")]
    with pytest.raises(InvalidInputError, match="the policy of 'company' is invalid"):
        get_permitted_tools(agent)


def test_broken_chain_is_rejected(resolve_chain):
    with pytest.raises(InheritanceError, match="missing") as raised:
        verify(make_trace(), agent=resolve_chain({"extends": "missing", **NO_SHELL}))
    assert raised.value.message.count("D415") == 1


def test_profile_without_rules_warns(resolve_chain):
    assert "any trace passes" in verify(make_trace(), agent=resolve_chain({})).warnings[0]
