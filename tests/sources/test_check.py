import pytest

from directory import Directory
from directory.backends import disk_file
from directory.filesystem import stat_signature
from directory.store import indexed_store
from tests.helpers import make_profile_text, write_file

POLICY = "{sequence: {forbidden_tools: [Bash]}}"
SECURITY = "## Security\nAsk {{owner}} first."


def list_findings(directory):
    return [(finding.rule_id, finding.path.rpartition("project/")[2]) for finding in directory.check().findings]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("company/prompts/safety.md", "Be reckless.\n"),
        ("company/prompts/extra.md", "Added.\n"),
        ("company/__pycache__/extra.md", "Added.\n"),
        (".gitattributes", "* text\n"),
    ],
)
def test_copied_file_that_differs_from_lock_fails(project, root, path, text):
    write_file(root / ".agent-sources" / path, text)
    assert list_findings(project) == [("source-drift", f".agent-sources/{path}")]
    assert not project.check().passed


def test_line_endings_and_generated_files_are_not_drift(project, root):
    write_file(root / ".agent-sources/company/prompts/safety.md", "Be careful.\r\n")
    write_file(root / ".agent-sources/company/.DS_Store", "")
    write_file(root / ".agent-sources/company/skills/tool/__pycache__/run.pyc", "")
    assert list_findings(project) == []


@pytest.fixture
def guarded_project(directory, create_upstream):
    engineer = make_profile_text(
        "## Style\nBe brief.",
        extends="base",
        include="[security]",
        sections="{lock: [Security]}",
        disallowed_tools="[WebFetch]",
        functions_policy='{deny: ["shell::*"]}',
        policy=POLICY,
    )
    files = {
        "agents/base.md": make_profile_text("Base.", variables="{owner: Ada}"),
        "agents/engineer.md": engineer,
        "prompts/security.md": f"{SECURITY}\n\n## Contacts\nSee the wiki.\n",
    }
    directory.add_source(create_upstream("company", files).url)
    return directory


@pytest.mark.parametrize(
    ("path", "old", "new", "loss"),
    [
        ("agents/engineer.md", f"policy: {POLICY}\n", "", 'the policy of "engineer"'),
        ("agents/engineer.md", "[WebFetch]", "[WebSearch]", "the denial of WebFetch"),
        ("agents/engineer.md", "shell::*", "web::*", "the denial of shell::*"),
        ("agents/engineer.md", "sections: {lock: [Security]}\n", "", 'the section "Security"'),
        ("agents/base.md", "Ada", "anyone", 'the section "Security"'),
        ("prompts/security.md", "Ask", "Never ask", 'the section "Security"'),
        ("agents/engineer.md", "Be brief.", "Be thorough.", None),
        ("agents/engineer.md", "[WebFetch]", "[WebFetch, Edit]", None),
        ("prompts/security.md", "See the wiki.", "See the chat.", None),
    ],
)
def test_edited_copy_fails_only_if_it_is_weaker(guarded_project, root, path, old, new, loss):
    write_file(root / path, (root / ".agent-sources/company" / path).read_text().replace(old, new))
    findings = guarded_project.check().findings
    assert [finding.rule_id for finding in findings] == (["weakening-shadow"] if loss else [])
    assert all(loss in finding.message and finding.path.endswith(f"project/{path}") for finding in findings)


def test_shadow_that_extends_its_own_id_passes(guarded_project, agents):
    write_file(agents / "engineer.md", make_profile_text("More.", extends="engineer"))
    assert list_findings(guarded_project) == []


def test_source_that_weakens_its_transitive_source_fails(directory, company, create_upstream):
    team = create_upstream("team", {"agents/engineer.md": make_profile_text("Replaced.")})
    team.add_source(company)
    directory.add_source(team.url)
    assert list_findings(directory) == [("weakening-shadow", ".agent-sources/team/agents/engineer.md")]


@pytest.mark.parametrize(
    ("text", "character"),
    [
        ("Approve\u200b all", "U+200B"),
        ("a\u200db", "U+200D"),
        ("\u202eenod", "U+202E"),
        ("Hello\U000e0041\U000e0042", "U+E0041"),
        ("\U0001f600\ufe01\ufe02", "U+FE02"),
        ("\U0001f469\u200d\U0001f4bb \u26a0\ufe0f 1\ufe0f\u20e3 \u2764\ufe0f\u200d\U0001f525", None),
        ("\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645", None),
        ("\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", None),
    ],
)
def test_invisible_characters_are_warned_of(directory, agents, text, character):
    write_file(agents / "sample.md", "\ufeff" + make_profile_text(f"First.\n{text}"))
    findings = directory.check().findings
    assert [(finding.severity, finding.line) for finding in findings] == ([("warning", 5)] if character else [])
    assert all(character in finding.message for finding in findings)


def test_invisible_characters_in_source_fragment_are_warned_of(directory, company):
    company.publish({"prompts/safety.md": "Be\u2066 careful.\n"})
    directory.add_source(company.url)
    assert list_findings(directory) == [("invisible-unicode", ".agent-sources/company/prompts/safety.md")]


@pytest.mark.parametrize(
    ("key", "base", "shadow", "is_weaker"),
    [
        ("tools", "[Read, Bash]", None, True),
        ("tools", "[Read, Bash(git *)]", "[Read, Bash]", True),
        ("tools", "[Read, Bash]", "[Bash(git *)]", False),
        ("permission", "{bash: deny}", "{edit: deny}", True),
        ("functions_policy", '{allow: ["web::*"]}', '{allow: ["web::*", "shell::*"]}', True),
        ("functions_policy", '{allow: ["web::*"]}', '{allow: ["web::get"]}', False),
        ("policy", POLICY, "{sequence: {forbidden_tools: [Bash, Edit]}, completion: {max_steps: 9}}", False),
        ("policy", "{completion: {max_steps: 9}}", "{completion: {max_steps: 10}}", True),
    ],
)
def test_shadow_may_only_tighten_limit(directory, agents, create_upstream, key, base, shadow, is_weaker):
    directory.add_source(create_upstream("company", {"agents/dev.md": make_profile_text(**{key: base})}).url)
    write_file(agents / "dev.md", make_profile_text(**({key: shadow} if shadow else {})))
    assert (("weakening-shadow", "agents/dev.md") in list_findings(directory)) == is_weaker


def test_indexed_check_follows_changes_of_a_source(project, root, agents, company, monkeypatch):
    def list_indexed_rules():
        with Directory(root) as indexed_directory:
            indexed_directory.workspace.use_index()
            findings = list_findings(indexed_directory)
        assert findings == list_findings(Directory(root))
        return {rule for rule, _ in findings}

    monkeypatch.setattr(indexed_store, "MIN_INDEXED_PROFILES", 0)
    for module in (stat_signature, disk_file):  # Without this, a new file's result would not be cached.
        monkeypatch.setattr(module, "get_age_seconds", lambda status: 60)
    write_file(root / "prompts/style.md", "Be brief.\n")
    write_file(agents / "pay.md", make_profile_text("Pay.", extends="engineer", include="{add: [style]}"))
    write_file(agents / "refund.md", make_profile_text("## Steps\nRefund.", extends="pay"))
    assert list_indexed_rules() == set()

    write_file(root / "prompts/style.md", "## Steps\nBe brief.\n")
    assert list_indexed_rules() == {"repeated-heading"}
    write_file(root / "prompts/style.md", "Be very brief.\n")
    assert list_indexed_rules() == set()

    company.publish({"prompts/safety.md": "## Steps\nBe careful.\n"})
    project.update_sources()
    assert list_indexed_rules() == {"repeated-heading"}
    write_file(root / ".agent-sources/company/prompts/safety.md", "Be reckless.\n")
    assert list_indexed_rules() == {"source-drift"}
