"""The rules, fixes and report formats of `check`."""

import json
import random
import re
import string

import frontmatter
import jsonschema
import pytest
import yaml
from junitparser import JUnitXml

from directory import Directory, ForbiddenError, check
from directory.lint.registry import RULES
from tests.helpers import REPOSITORY_ROOT, make_profile_text, read_directory_tree, write_file


def generate_token(count, alphabet=string.ascii_letters + string.digits):
    """Return `count` seeded random characters, so that no scanner finds a literal token in this file."""
    return "".join(random.Random(count).choices(alphabet, k=count))


@pytest.fixture
def check_texts(root, directory, monkeypatch):
    """Write `files` under agents/, and return the rule, file and line of each finding."""
    monkeypatch.chdir(root / "agents")

    def run(**files):
        for name, text in files.items():
            write_file(root / "agents" / f"{name}.md", text)
        return [
            (finding.rule_id, finding.path.removesuffix(".md"), finding.line) for finding in check(directory).findings
        ]

    return run


def test_example_profiles_have_no_findings():
    report = check(Directory(REPOSITORY_ROOT), strict=True)
    assert report.passed
    assert report.findings == []
    assert report.files >= 5


@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        (make_profile_text(tools="[read"), "bad-header", 3),
        ("---\nname: A\ntools: a\ntools: b\n---\nB", "repeated-key", 4),
        ("____\n## name: A\n", "no-header", 1),
        (make_profile_text().encode("utf-16"), "not-utf8", 1),
        (make_profile_text(extends="[a, b]"), "bad-value", 3),
        (make_profile_text(extend="base"), "near-miss-key", 3),
        (make_profile_text(allowedTools="[Read]"), "near-miss-key", 3),
        (make_profile_text(extends="base@v1"), "bad-value", 3),
        (make_profile_text(policy=""), "empty-key", 3),
        (make_profile_text(owner="{team: Tools, east}"), "cut-by-comma", 3),
        (make_profile_text(tools="all"), "doubtful-tool", 3),
        (make_profile_text("A\n<<<<<<< HEAD\nB\n=======\nC\n>>>>>>> x"), "conflict-markers", 5),
        (make_profile_text(extends="gone"), "unknown-parent", 3),
        (make_profile_text(extends="a"), "loop", 3),
        (make_profile_text(model="m", include="gone"), "unknown-include", 4),
        (make_profile_text(skills="{add: [gone]}"), "unknown-skill", 3),
        (make_profile_text("One.\nUse {{langauge}}.", variables="{language: Go}"), "near-miss-variable", 6),
        (make_profile_text("Use {{ language }}.", variables="{language: Go}"), "near-miss-variable", 5),
        (make_profile_text("Keep {{slot}} and ${HOME}.", variables="{language: Go}"), "unused-variable", 3),
        (make_profile_text("{{x}}" * 5000, variables=f"{{x: {'y' * 1000}}}"), "over-limit", None),
        (make_profile_text(policy="{budgets: {max_total_tokens: lots}}"), "invalid-policy", 3),
        (make_profile_text(tools="[Read]", policy="{sequence: {required_tools: [Bash]}}"), "impossible-policy", 4),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
@pytest.mark.parametrize("has_bom_and_crlf", [False, True])
def test_finding_has_rule_file_and_line(check_texts, text, rule, line, has_bom_and_crlf):
    if has_bom_and_crlf and isinstance(text, str):
        text = "\ufeff" + text.replace("\n", "\r\n")
    assert check_texts(a=text) == [(rule, "a", line)]


def test_valid_files_have_no_findings(check_texts, root):
    write_file(root / "skills/lint/SKILL.md", "---\nname: lint\ndescription: Lints.\n---\n# Lint")
    write_file(root / "prompts/style.md", "Be {{tone}}.")
    assert not check_texts(
        README="Our agents.",
        base=make_profile_text(
            "Emit {{slot}}.\n```\n<<<<<<< HEAD\n```", variables="{language: Go, tone: kind}", skills="lint"
        ),
        child=make_profile_text("Write {{language}}.", extends="base", include="style", model="small # a note"),
        cheap=make_profile_text("", extends="child", model="tiny"),
        alias=make_profile_text("", extends="child"),
    )


def test_error_in_base_is_reported_once(check_texts, directory):
    files = {f"child{n}": make_profile_text(f"{n}", extends="base", tools=f"{{add: [T{n}]}}") for n in range(5)}
    for text, rule, line in (
        (make_profile_text(extends="gone"), "unknown-parent", 3),
        (make_profile_text(tools="[read"), "bad-header", 3),
        (
            make_profile_text(disallowed_tools="Bash", policy="{sequence: {required_tools: [Bash]}}"),
            "impossible-policy",
            4,
        ),
        (make_profile_text(policy="7"), "invalid-policy", 3),
        (make_profile_text("{{tnoe}}", variables="{tone: kind}"), "near-miss-variable", 5),
    ):
        assert check_texts(base=text, **files) == [(rule, "base", line)]
    check_texts(base="No header.")
    assert "It also breaks 5 profiles: child0, child1, child2 and 2 more." in check(directory).findings[0].message


def test_impossible_policy_is_reported_at_child_that_causes_it(check_texts):
    base = make_profile_text(policy="{sequence: {required_tools: [Bash]}}")
    files = {
        "a": make_profile_text("A", extends="base", tools="[Read]"),
        "b": make_profile_text("B", extends="a", tools="[Grep]"),
    }
    assert {(rule, path) for rule, path, _ in check_texts(base=base, **files)} >= {("impossible-policy", "a")}
    assert "base" not in [path for _, path, _ in check_texts()]


def test_conflicting_repeated_and_missing_ids_are_reported(check_texts, agents):
    files = {
        "web/check": make_profile_text("W"),
        "db/check": make_profile_text("D"),
        "top": make_profile_text("T"),
        "x/top": make_profile_text("X"),
    }
    (agents / "dead.md").symlink_to("nowhere.md")
    assert check_texts(**files, **{"---": make_profile_text("N")}) == [
        ("no-id", "---", None),
        ("contested-id", "db/check", None),
        ("not-a-file", "dead", None),
        ("repeated-id", "top", None),
    ]


def test_duplicates_get_one_finding(check_texts):
    same_profile = {name: make_profile_text("Same.", name=name) for name in "abc"}
    same_prompt = {"x": make_profile_text("Near.", model="big"), "y": make_profile_text("Near.", model="small")}
    assert check_texts(**same_profile, **same_prompt) == [("duplicate-profile", "c", 4), ("duplicate-prompt", "y", 5)]


def test_dependency_on_user_layer_is_reported(check_texts, directory, home):
    write_file(home / "agents/mine.md", make_profile_text("Mine."))
    write_file(home / "agents/iii.md", make_profile_text("My iii."))
    write_file(home / "prompts/notes.md", "Notes.")
    check_texts(
        a=make_profile_text("A", extends="mine"),
        b=make_profile_text("B", extends="a"),
        c=make_profile_text("C", include="notes"),
    )
    check_texts(iii=make_profile_text("Local.", extends="iii"))
    assert [(finding.rule_id, finding.path, finding.severity) for finding in check(directory).findings] == [
        ("needs-user-layer", "a.md", "error"),
        ("needs-user-layer", "c.md", "error"),
        ("needs-user-layer", "iii.md", "warning"),
    ]


def test_vendor_directory_needs_no_name_and_cannot_extend(root):
    write_file(root / ".opencode/agents/a.md", "---\ndescription: A\n---\nA")
    write_file(root / ".opencode/agents/b.md", make_profile_text("B", extends="a"))
    findings = check(Directory(root, agents=root / ".opencode/agents")).findings
    assert [(finding.rule_id, finding.profile, finding.line) for finding in findings] == [("read-raw", "b", 3)]


@pytest.mark.parametrize(
    ("before", "secret"),
    [
        ("", "ghp_" + generate_token(36)),
        ("https://x:", "sk-ant-api03-" + generate_token(90)),
        ("id=", "AKIA" + generate_token(16, string.ascii_uppercase)),
        ("", "xoxb-" + generate_token(11, string.digits) + "-" + generate_token(24)),
        ("MY_API_KEY=", generate_token(40, "0123456789abcdef")),
        ("Authorization: Bearer ", generate_token(48)),
        ("-----BEGIN RSA PRIVATE " + "KEY----- ", generate_token(64)),
    ],
    ids=range(7),
)
def test_secret_is_found_anywhere_and_redacted(check_texts, cli, root, before, secret):
    line_with_secret = before + secret
    write_file(root / "prompts/p.md", f"One.\n{line_with_secret}")
    findings = check_texts(
        body=make_profile_text(f"One.\n\nUse {line_with_secret} here."),
        comment=f"---\nname: A\n# {line_with_secret}\n---\nA",
        invalid=f"Text\n{line_with_secret}",
        quoted=make_profile_text("Q", skills=f'["{line_with_secret}"]'),
    )
    assert sorted(line for rule, _, line in findings if rule == "secret") == [2, 2, 3, 3, 6]
    for format in ("text", "json", "markdown", "junit", "sarif"):
        output = cli("check", "--format", format).output
        assert secret[-30:-14] not in output
        assert secret[4:20] not in output


def test_placeholder_secrets_are_not_reported(check_texts):
    lines = [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "api_key = sk-your-key-goes-here-and-is-quite-long-enough-too",
        "token: ${{ secrets.DEPLOYMENT_ACCESS_TOKEN_2024 }}",
        "Look for -----BEGIN RSA PRIVATE " + "KEY----- in the task-management-and-planning-notes.",
        "uses: actions/checkout@" + generate_token(40, "0123456789abcdef"),
    ]
    assert check_texts(a=make_profile_text("\n".join(lines))) == []


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_fix_writes_equivalent_valid_yaml(directory, agents, line_ending):
    frontmatter_by_id = {
        "colon": "description: Pick when: builds break\n# kept\nmodel: small",
        "run-on": "description: Pick when: builds break\nuser: why?\nmodel: small",
        "star": "tools: *\ndescription: `x` first",
    }
    for id, frontmatter_text in frontmatter_by_id.items():
        write_file(
            agents / f"{id}.md", f"\ufeff---\nname: N\n{frontmatter_text}\n---\n{id}\n".replace("\n", line_ending)
        )
    before = {id: directory.get(id) for id in frontmatter_by_id}
    report = check(directory, fix=True, strict=True)
    assert report.passed
    assert len(report.fixed) == 3
    for id, old in before.items():
        new = directory.get(id)
        data = (agents / f"{id}.md").read_bytes()
        assert new.digest == old.digest
        assert new.description == old.description
        assert frontmatter.loads(data.decode("utf-8-sig"))["description"] == old.description
        assert data.startswith(f"\ufeff---{line_ending}name: N{line_ending}".encode())
        assert [version.revision for version in directory.history(id).versions] == [old.revision]
    assert b"# kept" in (agents / "colon.md").read_bytes()
    assert check(directory, fix=True).fixed == []


def test_fix_restores_truncated_text_only_in_prose_keys(directory, agents):
    write_file(
        agents / "a.md", make_profile_text("A", description="Fixes issue #12 fast # a note", model="small #cheap")
    )
    write_file(agents / "b.md", make_profile_text("B", description="Fixes issues # a note"))
    assert [bool(finding.remediation) for finding in check(directory).findings] == [True, False]
    check(directory, fix=True)
    fixed = make_profile_text("A", description='"Fixes issue #12 fast" # a note', model="small #cheap")
    assert (agents / "a.md").read_text() == fixed
    assert (agents / "b.md").read_text() == make_profile_text("B", description="Fixes issues # a note")


def test_check_writes_nothing_and_warnings_fail_only_if_strict(cli, root, agents):
    write_file(agents / "a.md", make_profile_text(description="Use: always"))
    before = read_directory_tree(root)
    assert cli("check").exit_code == 0
    assert cli("check", "--strict").exit_code == 1
    assert read_directory_tree(root) == before
    with pytest.raises(ForbiddenError):
        check(Directory(root, read_only=True), fix=True)
    assert cli("check", "--fix", "--strict").exit_code == 0
    write_file(agents / "b.md", make_profile_text(extends="gone"))
    result = cli("check")
    assert result.exit_code == 1
    assert "agents/b.md:3: error unknown-parent: " in result.stdout


def test_reports_are_parseable_and_escaped(cli, agents):
    write_file(agents / "<b> & 'x'.md", make_profile_text("A", skills='["\\e[31m<img src=x>|"]'))
    write_file(agents / "broken.md", "No header.")
    write_file(agents / "fine.md", make_profile_text())
    [suite] = JUnitXml.fromstring(cli("check", "--format", "junit").stdout.encode())
    assert [(case.name, case.is_passed) for case in suite] == [
        ("agents/<b> & 'x'.md", True),
        ("agents/broken.md", False),
        ("other files", True),
    ]
    [run] = json.loads(cli("check", "--format", "sarif").stdout)["runs"]
    assert run["results"][1]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "agents/broken.md"
    assert "\x1b" not in cli("check").stdout
    assert not re.search(r"(?<!\\)<", cli("check", "--format", "markdown").stdout)


def test_schema_accepts_valid_frontmatter_and_rejects_invalid(cli):
    printed = cli("check", "--schema").stdout
    assert printed == (REPOSITORY_ROOT / "docs/schemas/profile-v1.json").read_text(), "run: directory check --schema"
    schema = json.loads(printed)
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert all(is_valid(frontmatter.load(path).metadata) for path in (REPOSITORY_ROOT / "agents").glob("*.md"))
    valid_texts = (
        "tools: Read, Grep",
        "tools: {bash: false}",
        "tools: {add: [a]}",
        "policy: {budgets: {}}",
        "other: 1",
    )
    invalid_texts = ("extends: [a, b]", "skills: {ad: [a]}", "variables: [a]", "policy: {completion: {max_steps: 0}}")
    for text in valid_texts:
        assert is_valid(yaml.safe_load(text))
    for text in invalid_texts:
        assert not is_valid(yaml.safe_load(text))


def test_every_rule_is_registered_and_documented():
    source = "".join(
        path.read_text()
        for package in ("profile", "store")
        for path in (REPOSITORY_ROOT / "directory" / package).rglob("*.py")
    )
    parser_rules = set(re.findall(r'(?:ParseError|make_diagnostic|make_resolution_error)\(\s*"([a-z0-9-]+)"', source))
    assert parser_rules - RULES.keys() == {"invalid-parent", "unsafe-edit"}
    page = (REPOSITORY_ROOT / "docs/check.md").read_text()
    assert [rule for rule in RULES.values() if f"| `{rule.id}` | {rule.severity} | {rule.summary} |" not in page] == []


def test_check_does_not_affect_later_reads(root, directory, agents):
    write_file(agents / "a.md", make_profile_text("Old."))
    check(directory)
    assert directory.get("a") == Directory(root).get("a")
    write_file(agents / "a.md", make_profile_text("New.", extends="gone"))
    assert [finding.rule_id for finding in check(directory).findings] == ["unknown-parent"]


def test_fix_handles_file_with_two_ids(cli, agents):
    for name in ("a", "z"):
        write_file(agents / f"{name}.md", make_profile_text(name, description="when: asked"))
    (agents / "b.md").symlink_to("a.md")
    assert cli("check", "--fix").exit_code == 0
    assert all('description: "when: asked"' in (agents / f"{name}.md").read_text() for name in "abz")


def test_report_does_not_overwrite_profile(cli, agents):
    text = make_profile_text()
    write_file(agents / "sample.md", text)
    assert cli("check", "--md-out", agents / "sample.md").exit_code == 2
    assert (agents / "sample.md").read_text() == text


def test_unreadable_directory_fails_check(directory, agents):
    (agents / "team").symlink_to("unmounted")
    write_file(agents / "child.md", make_profile_text(extends="iii"))
    errors = [finding for finding in check(directory).findings if finding.severity == "error"]
    assert [(finding.rule_id, finding.path.endswith("agents/team")) for finding in errors] == [
        ("unreadable-folder", True)
    ]


def test_fix_hint_appears_only_on_fixable_files(directory, agents, home):
    for agents_directory in (agents, home / "agents"):
        write_file(agents_directory / "a.md", make_profile_text(description="when: asked"))
    hinted_paths = [finding.path for finding in check(directory).findings if finding.remediation]
    assert hinted_paths != []
    assert check(directory, fix=True).fixed == hinted_paths


def test_inherited_contradiction_is_not_repeated_for_child_with_other_limits(check_texts):
    base = make_profile_text(disallowed_tools="Bash", policy="{sequence: {required_tools: [Bash]}}")
    child = make_profile_text("Child.", extends="base", disallowed_tools="WebFetch")
    assert check_texts(base=base, child=child) == [("impossible-policy", "base", 4)]
