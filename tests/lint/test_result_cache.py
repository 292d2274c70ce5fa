"""A check with the index gives the same report as one that parses every file."""

import errno
import itertools
import os
import random
import sys

import pytest

from directory import Directory, UnavailableError
from directory.backends import disk_file
from directory.backends.bundles import find_installed_bundles
from directory.filesystem import stat_signature
from directory.lint.profile_results import ProfileChecker
from directory.store import indexed_store
from tests.helpers import make_profile_text, write_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no index")

SECRET = "ghp_" + "Zq7Lm2Xw9Rt4" * 3
IDS = ["a", "b", "c", "d", "e", "f", "g", "h"]
BODIES = [
    "",
    "Plain.",
    "Plain.",
    "## Testing\nRun the tests.",
    "## Security\nAsk {{owner}}.",
    "Serve {{shop}}.",
    "Serve {{shopp}} and {{ownr}}.",
    "{{> style}}",
    "Zero\u200bwidth.",
]
OPTIONAL_KEYS = [
    {"include": "[style]"},
    {"include": "[safety]"},
    {"skills": "[pdf]"},
    {"skills": "[shipped]"},
    {"variables": "{shop: Acme}"},
    {"required_variables": "[owner]"},
    {"tools": "[Raed]"},
    {"disallowed_tools": "[Bash]"},
    {"policy": "{sequence: {required_tools: [Bash]}}"},
    {"policy": "{sequense: {}}"},
    {"sections": "{lock: [Security]}"},
    {"sections": "{replace: [Testing]}"},
    {"description": "Use when: asked"},
]
EVAL_TEXTS = [
    "cases: [{id: one, task: Go., expect: [{contains: x}]}]",
    "cases: [{id: one, task: Go., required: true, expect: [{contains: x}]}]",
    "cases: [{id: two, task: Go.}]",
    "cases: [{id: two, task: Go., variables: {shop: X}, expect: [{contains: x}]}]",
    "skip: {one: Slow.}",
    "cases: [",
]
_modification_times = itertools.count(1_600_000_000)


def save_file(path, text):
    """Write `path` with a new modification time, so that its signature changes even within one clock tick."""
    write_file(path, text)
    seconds = next(_modification_times)
    os.utime(path, (seconds, seconds))


@pytest.fixture(autouse=True)
def enable_index(monkeypatch):
    """Index a project of any size, and treat each signature as stable."""
    monkeypatch.setattr(indexed_store, "MIN_INDEXED_PROFILES", 0)
    for module in (stat_signature, disk_file):
        monkeypatch.setattr(module, "get_age_seconds", lambda status: 60)


@pytest.fixture
def checked_ids(monkeypatch):
    """Return a list that gets the id of each profile whose rules run."""
    ids = []
    check_profile = ProfileChecker.check_profile

    def record_call(self, id):
        ids.append(id)
        return check_profile(self, id)

    monkeypatch.setattr(ProfileChecker, "check_profile", record_call)
    return ids


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """Return the package directory of an installed bundle."""
    site = tmp_path / "site"
    write_file(site / "cached_test_agents/__init__.py", "")
    write_file(site / "acme.dist-info/entry_points.txt", "[agent_directory.bundles]\nacme = cached_test_agents\n")
    write_file(site / "acme.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    save_file(site / "cached_test_agents/agents/a.md", make_profile_text("Bundled.", disallowed_tools="[Bash]"))
    monkeypatch.syspath_prepend(site)
    find_installed_bundles.cache_clear()
    yield site / "cached_test_agents"
    find_installed_bundles.cache_clear()


def run_check(root, *paths, is_indexed=True, **options):
    with Directory(root) as directory:
        if is_indexed:
            directory.workspace.use_index()
        return directory.check(*paths, **options)


def list_rules(root):
    """Return the rules of an indexed check, after asserting that an unindexed one gives the same report."""
    report = run_check(root)
    assert report == run_check(root, is_indexed=False)
    return [finding.rule_id for finding in report.findings]


def generate_profile(rng, id):
    keys = {}
    if rng.random() < 0.7:
        keys["extends"] = rng.choice(IDS if rng.random() < 0.1 else IDS[: max(IDS.index(id), 1)])
    for optional_keys in rng.sample(OPTIONAL_KEYS, rng.choice([0, 1, 1, 2])):
        keys |= optional_keys
    return make_profile_text(rng.choice(BODIES), **keys)


def edit_randomly(rng, root, home, bundle):
    """Write, break, link or delete one file of any kind, in any layer."""
    layer = rng.choice([root] * 6 + [home, bundle])
    id = rng.choice(IDS)
    skill_name = rng.choice(["pdf", "shipped"])
    choices = [
        (layer / "agents" / f"{id}.md", generate_profile(rng, id)),
        (layer / "agents" / rng.choice(["team", "other"]) / f"{id}.md", generate_profile(rng, id)),
        (layer / "prompts" / rng.choice(["style.md", "safety.md"]), rng.choice(BODIES)),
        (layer / "skills" / skill_name / "SKILL.md", make_profile_text(name=skill_name, description="A skill.")),
        (layer / "agents" / f"{id}.eval.yaml", rng.choice(EVAL_TEXTS)),
        (root / "agent-directory.lock", '{"version": 1}'),
    ]
    [(path, text)] = rng.choices(choices, [10, 1, 4, 2, 3, 1])
    [action] = rng.choices(["write", "delete", "link", "break", "leak"], [20, 3, 1, 1, 1])
    if action in ("delete", "link") or path.is_symlink():
        path.unlink(missing_ok=True)
    if action == "write":
        save_file(path, text)
    elif action == "delete" or path.suffix == ".lock":
        return
    elif action == "link" and path.parent.exists():
        path.symlink_to(f"{rng.choice(IDS)}.md")
    else:
        save_file(path, "---\nname: [\n" if action == "break" else f"{text}\n# {SECRET}\n")


@pytest.mark.parametrize("seed", range(3))
def test_report_is_the_same_after_random_edits(root, agents, home, bundle, seed):
    rng = random.Random(seed)
    for name in ("style", "safety"):
        save_file(root / "prompts" / f"{name}.md", "Be brief.")
    for id in IDS:
        save_file(agents / f"{id}.md", generate_profile(rng, id))
    rules = set()
    for _ in range(30):
        edit_randomly(rng, root, home, bundle)
        paths = rng.sample(sorted(agents.glob("*.md")), rng.choice([0, 0, 0, 1]))
        strict = rng.random() < 0.5
        report = run_check(root, *paths, strict=strict)
        assert report == run_check(root, *paths, strict=strict, is_indexed=False)
        rules.update(finding.rule_id for finding in report.findings)
    assert len(rules) > 5


BASE_FILES = {
    "agents/base.md": make_profile_text("## Tone\n{{shop}}", variables="{shop: A}", include="[style]"),
    "agents/middle.md": make_profile_text("", extends="base", skills="[pdf]", variables="{owner: B}"),
    "agents/leaf.md": make_profile_text("## Steps\n{{owner}}\n\n{{> extra}}", extends="middle"),
    "agents/other.md": make_profile_text("Other."),
    "agents/base.eval.yaml": EVAL_TEXTS[0],
    "prompts/style.md": "Be brief.",
    "skills/pdf/SKILL.md": make_profile_text(name="pdf", description="A skill."),
}


@pytest.fixture
def project(root):
    """Return the root of a project that has no findings, and whose results are all in the index."""
    for path, text in BASE_FILES.items():
        save_file(root / path, text)
    assert list_rules(root) == []
    return root


@pytest.mark.parametrize(
    ("path", "text", "rule"),
    [
        ("agents/base.md", BASE_FILES["agents/base.md"] + "## Steps\n", "repeated-heading"),
        ("agents/base.md", None, "unknown-parent"),
        ("agents/leaf.md", None, "unused-variable"),
        ("agents/copy.md", BASE_FILES["agents/other.md"], "duplicate-profile"),
        ("agents/team/other.md", make_profile_text("Deeper."), "repeated-id"),
        ("prompts/style.md", "## Steps", "repeated-heading"),
        ("prompts/style.md", "{{ownr}}", "near-miss-variable"),
        ("prompts/style.md", None, "unknown-include"),
        ("prompts/extra.md", "Extra.", "unlisted-fragment"),
        ("skills/pdf/SKILL.md", None, "unknown-skill"),
        ("agents/base.eval.yaml", EVAL_TEXTS[2], "unchecked-case"),
        ("agents/leaf.eval.yaml", EVAL_TEXTS[2], "unchecked-case"),
    ],
)
def test_change_of_another_file_adds_a_finding(project, path, text, rule):
    if text is None:
        (project / path).unlink()
    else:
        save_file(project / path, text)
    assert rule in list_rules(project)
    assert rule in list_rules(project)


@pytest.mark.parametrize(
    ("path", "expected_ids"),
    [
        ("agents/leaf.md", ["leaf"]),
        ("agents/middle.md", ["leaf", "middle"]),
        ("agents/base.eval.yaml", ["base", "leaf", "middle"]),
        ("prompts/style.md", ["base", "leaf", "middle"]),
    ],
)
def test_command_checks_only_the_profiles_that_depend_on_an_edit(cli, project, checked_ids, path, expected_ids):
    cli("check")
    checked_ids.clear()
    save_file(project / path, BASE_FILES[path] + "\n")
    assert cli("check").exit_code == 0
    assert [id for id in checked_ids if f"agents/{id}.md" in BASE_FILES] == expected_ids


def test_messages_follow_the_working_directory(project, home, monkeypatch):
    save_file(home / "agents/mine.md", make_profile_text("Mine."))
    save_file(project / "agents/other.md", make_profile_text(extends="mine"))
    for working_directory in (project, home):
        monkeypatch.chdir(working_directory)
        assert list_rules(project) == ["needs-user-layer"]


@pytest.mark.parametrize("path", ["agents/base.md", "prompts/style.md"])
def test_secret_is_reported_each_time_and_never_stored(project, tmp_path, path):
    save_file(project / path, f"{BASE_FILES[path]}\n## {SECRET}\n")
    save_file(
        project / "agents/leaf.md", f"{BASE_FILES['agents/leaf.md']}\n## {SECRET.lower()[:4]} {SECRET[4:].lower()}\n"
    )
    for _ in range(2):
        assert {"secret", "repeated-heading"} <= set(list_rules(project))
    (database_path,) = (tmp_path / "cache" / "index").glob("*/index.sqlite")
    assert SECRET[4:24].lower().encode() not in database_path.read_bytes().lower()


def test_secret_in_a_bundle_is_not_stored(project, tmp_path, bundle):
    save_file(bundle / "agents/a.md", make_profile_text(f"## {SECRET}"))
    save_file(project / "agents/other.md", make_profile_text(f"## {SECRET[:20]} {SECRET[20:]}", extends="a"))
    assert list_rules(project) == ["repeated-heading"]
    (database_path,) = (tmp_path / "cache" / "index").glob("*/index.sqlite")
    assert SECRET.encode() not in database_path.read_bytes()


def test_failed_read_does_not_hide_a_secret(project, monkeypatch):
    path = project / "agents/other.md"
    save_file(path, make_profile_text(SECRET))
    errors = [OSError(errno.EIO, "Input/output error")]

    def open_after_error(name, *arguments):
        if name == str(path) and errors:
            raise errors.pop()
        return open(name, *arguments)

    monkeypatch.setattr(disk_file, "open", open_after_error, raising=False)
    with pytest.raises(UnavailableError):
        run_check(project)
    assert list_rules(project) == ["secret"]


def test_saves_within_one_clock_tick_are_detected(project, monkeypatch):
    monkeypatch.setattr(stat_signature, "get_age_seconds", lambda status: 0)
    for module in ("filesystem.stat_signature", "backends.disk_file", "store.index_rows"):
        monkeypatch.setattr(f"directory.{module}.get_stat_signature", lambda status: (status.st_ino, status.st_size))
    for tool, expected_rules in (("Read", []), ("Raed", ["doubtful-tool"])):
        write_file(project / "agents/other.md", make_profile_text(tools=tool))
        assert list_rules(project) == expected_rules


def test_damaged_index_changes_no_finding(project, tmp_path):
    save_file(project / "agents/other.md", make_profile_text(tools="Raed"))
    assert list_rules(project) == ["doubtful-tool"]
    (database_path,) = (tmp_path / "cache" / "index").glob("*/index.sqlite")
    save_file(database_path, database_path.read_bytes().replace(b"doubtful-tool", b"unknown-skill"))
    assert list_rules(project) == ["doubtful-tool"]
