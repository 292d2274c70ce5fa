"""A limit is read in every spelling, or the profile cannot be run."""

import json
import random
from fnmatch import fnmatchcase

import pytest

from directory import Directory, InheritanceError, check
from directory.profile.errors import ParseError
from directory.profile.parser import parse_profile, parse_prompt
from directory.profile.vendor_limits import find_vendor_limits
from directory.tools.matching import forbids_entry, is_covered_by
from directory.tools.registry import parse_tool
from tests.helpers import make_profile_text, write_file

CONFLICT = "<<<<<<< HEAD\nPush.\n=======\nNever push.\n>>>>>>> main"


def build_profile_text(frontmatter, body="Original."):
    return f"---\nname: Sample\n{frontmatter}\n---\n{body}\n"


def parse(frontmatter, body="Original."):
    return parse_profile(build_profile_text(frontmatter, body))


BLOCKED_FRONTMATTER = [
    *((f"{key}: house", key) for key in ("extend", "extneds", "inherits", "inherits_from", "parent", "base")),
    ("includes: [style]", "includes"),
    ("policies: {budgets: {max_total_tokens: 9}}", "policies"),
    ("polcy: {budgets: {max_total_tokens: 9}}", "polcy"),
    ("function_policy: {deny: [a]}", "function_policy"),
    ("vars: {language: Go}", "vars"),
    ("tools.bash: false", "tools.bash"),
    ("permission.bash: deny", "permission.bash"),
    ("permisionMode: plan", "permisionMode"),
    # Values that no vendor documents
    ("permissionMode: careful", "careful"),
    ("sandbox_mode: strict", "strict"),
    ("readonly: mostly", "mostly"),
    ("permission: read-only", "read-only"),
    ("permission: {bash: maybe}", "maybe"),
    ("permissions: {contents: read}", "contents"),
    ("permissions: [{capability: shell, effect: deny}]", "permissions"),
    ("disallowed_tools: git push", "git push"),
    ("disallowed_tools: all", "all"),
    # Keys that are not profile fields
    ("blocked_commands: [rm]", "blocked_commands"),
    ("toolsSettings: {shell: {deniedCommands: [rm]}}", "toolsSettings"),
    ("allowed_paths: [src]", "allowed_paths"),
    ("allowedCommands: []", "allowedCommands"),
    ("network_access: false", "network_access"),
    ("can_write: false", "can_write"),
    ("sandbox: true", "sandbox"),
    ("deny: [Bash]", "deny"),
    ("groups: [read, [edit, {fileRegex: a}]]", "groups"),
    ("constraints: {forbidden_paths: [.git]}", "constraints.forbidden_paths"),
    ("config: {tools: [Read]}", "config.tools"),
    # Lost or surplus indentation
    ("permission:\nbash: deny", "bash"),
    ("permission:\n  edit: deny\nbash: ask", "bash"),
    ("permission:\n  bash:\nrm *: deny", "rm *"),
    ("tools:\n  write: false\nbash: false", "bash"),
    ("tools:\n  add: [Read]\nremove: [Bash]", "remove"),
    ("policy:\nbudgets:\n  max_total_tokens: 9", "budgets"),
    ("budgets: {max_total_tokens: 9}", "budgets"),
    ("variables:\nlanguage: Go", "language"),
    ("variables:\n  tone: '{{language}}'\nlanguage: Go", "language"),
    ("variables:\n  tone: dry\n  disallowed_tools: Bash", "disallowed_tools"),
    ("description: |\n  Summary.\n  tools: Read, Grep", "tools"),
    ("description: Use when: x\nand more\nblocked_commands: [rm]", "blocked_commands"),
    # Values that YAML truncates
    ("variables:\n  rule: post in #incidents only", "#"),
    ("variables:\n  channel: #incidents", "#"),
    ("variables:\n  rule: start with ## Summary", "#"),
    ("variables: {rule: Be brief, never delete}", "comma"),
    ("variables:\n  rule: &more to come", "&more"),
    ("disallowed_tools: Bash, #fetch", "#"),
    ("tools:\n  remove: Bash, #fetch", "#"),
    ("policy: {sequence: {forbidden_tools: Bash, Edit}}", "comma"),
]
BLOCKED_BODIES = [
    (CONFLICT, "conflict marker"),
    ("Push.\n>>>>>>> main", "conflict marker"),
    ("tools: [Read]\n\nOriginal.", "tools"),
    ("model: small\ndisallowedTools: Bash\n---\nOriginal.", "disallowedTools"),
    ("---\nname: Again\npermission:\n  bash: deny\n---\nOriginal.", "permission"),
    ("# Sample\n\n---\ndescription: Summary\ntools:\n  - Read\n---\nOriginal.", "tools"),
    ("Original.\n\n```sh\nls\n```\n\nreadonly: true", "readonly"),
    ("extends: house\nOriginal.", "extends"),
    ("skills: [pdf]\nOriginal.", "skills"),
]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(build_profile_text(frontmatter), cause) for frontmatter, cause in BLOCKED_FRONTMATTER]
    + [(build_profile_text("color: red", body), cause) for body, cause in BLOCKED_BODIES],
)
def test_ambiguous_limit_or_prompt_is_blocking_error_with_cause(text, cause):
    blocking_diagnostics = parse_profile(text).blocking_diagnostics
    assert any(cause in diagnostic.message for diagnostic in blocking_diagnostics)
    assert parse_profile("\ufeff" + text.replace("\n", "\r\n")).blocking_diagnostics == blocking_diagnostics


@pytest.mark.parametrize(
    ("frontmatter", "body"),
    [
        ("max_turns: 3\ntimeout_mins: 5\nmax_tool_calls: 9", "Original."),
        ("disable-model-invocation: true\nuser-invocable: false\nagent: ask", "Original."),
        ("forbidden_words: [delve]\nblocked_by: review\ncapabilities: [planning]", "Original."),
        ("sandbox: false\nallow_network: true\nblocked_commands: []", "Original."),
        ("metadata: {restrictions: none of diagnostic}\ngroups: [platform]", "Original."),
        ("disallowedTools:\npermissionMode:\nparent:", "Original."),
        ("permissionMode: acceptEdits\nsandbox_mode: read-only\nreadonly: false", "Original."),
        ("model: small #cheap\nvariables:\n  tone: dry  # or warm", "{{tone}}"),
        ("color: red", "Tools: use Read before you edit.\nPolicy: be honest.\ninclude: a test with each fix"),
        ("color: red", "Write:\n\n```markdown\n---\ntools: [Read]\n---\n```\n"),
        ("color: red", "```markdown\n```yaml\ndisallowedTools: Bash\n```\n```"),
        ("color: red", f"```\n{CONFLICT}\n```"),
    ],
)
def test_ordinary_file_has_no_blocking_error(frontmatter, body):
    assert parse(frontmatter, body).blocking_diagnostics == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (build_profile_text("extend: iii"), "extend"),
        (build_profile_text("blocked_commands: [rm]"), "blocked_commands"),
        (build_profile_text("variables:\n  rule: post in #incidents only", "{{rule}}"), "#"),
        (build_profile_text("color: red", CONFLICT), "conflict marker"),
    ],
)
def test_blocking_diagnostic_stops_the_profile_and_its_descendants_until_repaired(directory, agents, text, cause):
    write_file(agents / "house.md", text)
    write_file(agents / "child.md", make_profile_text(extends="house"))
    for id in ("house", "child"):
        with pytest.raises(InheritanceError, match=f"D415.*{cause}"):
            directory.prompt(id)
        assert directory.get(id).broken_link == "house"
    assert {row.id for row in directory.list().agents if row.inheritance_error} == {"house", "child"}
    (error,) = [finding for finding in check(directory).findings if finding.severity == "error"]
    assert error.path.endswith("house.md")
    assert "also breaks 1 profile: child" in error.message

    directory.update("house", make_profile_text("Repaired."))
    assert directory.prompt("child").startswith("Repaired.")


@pytest.mark.parametrize(
    "text",
    [
        CONFLICT,
        "---\ndisallowed_tools: Bash\n---\nBe brief.",
        "---\npermission: {bash: deny}\n---\nBe brief.",
        "---\ninclude: [other]\n---\nBe brief.",
        "---\nImportant: never delete files\n---\nBe brief.",
        "# Style\n---\ntools: [Read]\n---\nBe brief.",
    ],
)
def test_blocked_fragment_or_mode_prompt_stops_the_run(directory, root, agents, text):
    write_file(root / "prompts" / "ask.md", text)
    write_file(agents / "sample.md", make_profile_text(include="[ask]"))
    with pytest.raises(InheritanceError, match='includes "ask"'):
        directory.prompt("sample")
    with pytest.raises(InheritanceError, match='the mode "ask"'):
        directory.prompt("iii", mode="ask")


def test_fragment_metadata_is_not_blocking():
    assert parse_prompt("---\ndescription: Style\nLast Updated: May\nmode: agent\n---\nText").blocking_diagnostics == []


@pytest.mark.parametrize(
    ("frontmatter", "expected", "rule"),
    [
        ("allowedTools: [Read]", ["Read"], "near-miss-key"),
        ("allowed-tools: Read Grep Bash(git log:*)", ["Read", "Grep", "Bash(git log:*)"], "near-miss-key"),
        ("includeTools: []", [], "near-miss-key"),
        ("tool: Read", ["Read"], "near-miss-key"),
        ("tools: [Read, Bash]\nallowed_tools: [Bash(git *), Edit]", ["Bash(git *)"], "near-miss-key"),
        ("tools: [Bash(git *), Edit]\nallowed_tools: [Bash(git log)]", ["Bash(git log)"], "near-miss-key"),
        ("tools:", [], "empty-tools"),
        ("tools: [Raed]", ["Raed"], "doubtful-tool"),
    ],
)
def test_allow_list_is_read_with_a_warning(directory, agents, frontmatter, expected, rule):
    write_file(agents / "sample.md", build_profile_text(frontmatter))
    sample = directory.get("sample")
    assert sample.tools == expected
    assert sample.inheritance_error is None
    assert [warning.rule for warning in sample.warnings] == [rule]


@pytest.mark.parametrize(
    ("denial", "expected"),
    [
        ("[Bsah]", ("Bsah", "Bash")),
        ("Bahs(git push *)", ("Bahs(git push *)", "Bash(git push *)")),
        ("Bash(rm *, git push *)", ("Bash(rm *, git push *)", "Bash(rm *)", "Bash(git push *)")),
    ],
)
def test_denial_with_a_typo_covers_the_tool_and_warns(denial, expected):
    document = parse(f"disallowed_tools: {denial}")
    assert document.values["disallowed_tools"] == expected
    assert [diagnostic.rule for diagnostic in document.diagnostics] == ["doubtful-tool"]


@pytest.mark.parametrize("separator", [" ", "; ", "", ", "])
def test_patterned_denials_are_split_without_commas(separator):
    document = parse(f"disallowedTools: Bash(git push *){separator}Bash(echo $(id) x){separator}Edit")
    assert document.values["disallowed_tools"] == ("Bash(git push *)", "Bash(echo $(id) x)", "Edit")


def test_exception_in_an_allow_list_is_invalid():
    with pytest.raises(ParseError, match="under disallowed_tools"):
        parse("tools: [Bash, '!Bash(rm *)']")


@pytest.mark.parametrize(
    ("denial", "alias"),
    [
        ("Agent", "custom-agent"),
        ("Agent", "subagent"),
        ("Read", "NotebookRead"),
        ("Read", "read/problems"),
        ("Bash", "execute/createAndRunTask"),
        ("Bash", "runTasks"),
        ("Bash", "vscode/runCommand"),
        ("Bash", "execute/*"),
        ("execute/*", "Bash"),
        ("Write", "createDirectory"),
        ("Web*", "web_fetch"),
        ("mcp__github", "github/*"),
        ("mcp__github__merge", "github/merge"),
        ("github/*", "mcp__github__merge"),
    ],
)
def test_inherited_denial_removes_every_alias(directory, agents, denial, alias):
    write_file(agents / "house.md", make_profile_text(disallowed_tools=json.dumps([denial])))
    write_file(agents / "sample.md", make_profile_text(extends="house", tools=json.dumps(["todo", alias])))
    assert directory.get("sample").tools == ["todo"]


def test_member_of_a_tool_set_does_not_grant_the_set():
    assert not is_covered_by("Bash", ["execute/runTests", "runTasks"])


@pytest.mark.parametrize(
    ("frontmatter", "tools", "denied"),
    [
        ('permissions: [{action: shell, resource: "*", effect: deny}]', None, ("shell",)),
        ("permissions: [{action: shell, resource: git push *, effect: deny}]", None, ("shell(git push *)",)),
        (
            "permissions: [{action: '*', resource: '*', effect: deny}, {action: execute, resource: '*', effect: ask}]",
            ("code_mode",),
            None,
        ),
        ("permission: {bash: allow, '*': deny}", (), None),
        ("permission: {bash: allow, '*': deny, read: allow}", ("read",), None),
        ("permission: {bash: {'git *': allow, '*': deny}}", None, ("bash",)),
        ("permission: {'web*': deny}", None, ("web*", "web_fetch", "websearch")),
        ("permission: {'ba?h': deny}", None, ("ba*h", "bash")),
        ("tools: {bash: true, '*': false}", (), None),
        ("tools: {bash: true, '*': false}\npermission: {bash: allow}", (), None),
        ("tools: {write: false}", None, ("edit", "write")),
        ("tools: {write: false, edit: true}", None, ("write",)),
        ("tools: {bash: false}\npermission: {bash: allow}", None, ("bash",)),
    ],
)
def test_opencode_rules_are_read_in_order(frontmatter, tools, denied):
    document = parse(frontmatter)
    assert document.values.get("tools") == tools
    assert document.values.get("disallowed_tools") == denied
    assert document.diagnostics == ()


def test_random_opencode_rules_never_allow_a_call_that_opencode_denies():
    generator = random.Random(12)
    calls = [(action, resource) for action in ("shell", "edit", "read") for resource in ("git log", "git push", "x")]
    denied_count = 0
    for _ in range(400):
        rules = [
            {
                "action": generator.choice(["*", "shell", "edit", "read", "s*", "?dit"]),
                "resource": generator.choice(["*", "*", "git *", "git push", "?"]),
                "effect": generator.choice(["allow", "ask", "deny"]),
            }
            for _ in range(generator.randint(1, 5))
        ]
        values = parse(f"permissions: {json.dumps(rules)}").values
        for action, resource in calls:
            effects = [
                rule["effect"]
                for rule in rules
                if fnmatchcase(action, rule["action"]) and fnmatchcase(resource, rule["resource"])
            ]
            if effects[-1:] == ["deny"]:
                denied_count += 1
                is_offered = "tools" not in values or matches_call(values["tools"], action, resource)
                assert not is_offered or matches_call(values.get("disallowed_tools", ()), action, resource), rules
    assert denied_count > 500


def matches_call(entries, action, resource):
    tools = map(parse_tool, entries)
    return any(forbids_entry(tool.name, action) and tool.matches_target(resource) for tool in tools)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}]}, "Bash"),
        ({"permissions": {"bash": "ask"}}, "Bash"),
        ({"permission": {"read": "allow", "*": "ask"}}, "Read"),
        ({"permission": {"*": "ask", "bash": {"git *": "allow"}}}, "Bash"),
        ({"approval_policy": "untrusted"}, "Bash"),
        ({"features": {"multi_agent": False}}, "Agent"),
        ({"hooks": {"PreToolUse": [{"matcher": "Edit|Bash", "hooks": []}]}}, "Bash"),
        ({"mcp_servers": {"github": {"disabled_tools": ["merge"]}}}, "mcp__github__merge"),
        ({"mcp_servers": {"github": {"enabled": False}}}, "mcp__github__merge"),
    ],
)
def test_vendor_limit_disables_the_tool_from_other_clis(extra, expected):
    (disabled_tools,) = find_vendor_limits(extra).values()
    assert any(forbids_entry(entry, expected) for entry in disabled_tools)


@pytest.mark.parametrize(
    ("key", "parent_value", "child_value"),
    [
        ("permission", "{bash: ask}", "{edit: ask}"),
        ("permission", "{bash: {'rm *': ask}}", "{bash: {'ls *': allow}}"),
        ("permissions", "[{action: shell, resource: '*', effect: ask}]", "[]"),
        ("features", "{shell_tool: false}", "{apps: true}"),
    ],
)
def test_child_inherits_vendor_limits_that_it_does_not_override(directory, agents, key, parent_value, child_value):
    write_file(agents / "house.md", make_profile_text(**{key: parent_value}))
    write_file(agents / "sample.md", make_profile_text(extends="house", **{key: child_value}))
    assert any(forbids_entry(entry, "Bash") for entry in find_vendor_limits(directory.get("sample").extra)[key])


@pytest.mark.parametrize("name", ["mcp_github_merge", "github_merge"])
def test_removal_in_another_mcp_spelling_becomes_a_denial(directory, agents, name):
    write_file(agents / "house.md", make_profile_text(tools=f"[{name}]"))
    write_file(agents / "sample.md", make_profile_text(extends="house", tools="{remove: [mcp__github__*]}"))
    assert directory.get("sample").disallowed_tools == ["mcp__github__*"]


@pytest.mark.parametrize(("key", "expected"), [("disallowed_tools", ["read-raw"]), ("disallowedTools", [])])
def test_denial_that_claude_code_ignores_is_an_error_in_its_directory(root, key, expected):
    write_file(root / ".claude/agents/sample.md", make_profile_text(**{key: "Bash"}))
    findings = check(Directory(agents=root / ".claude/agents")).findings
    assert [finding.rule_id for finding in findings if finding.severity == "error"] == expected


def test_unknown_restriction_in_a_policy_is_an_error(directory, agents):
    write_file(agents / "sample.md", make_profile_text(policy="{blocked_commands: [rm]}"))
    (finding,) = check(directory).findings
    assert finding.rule_id == "invalid-policy"
    assert "blocked_commands" in finding.message
