"""A command gives the same output with the index, in any state, as a `Directory` that parses every file."""

import json
import os
import random
import sqlite3
import sys
from contextlib import closing

import pytest

from directory import Directory, DirectoryError
from directory.backends import disk_file
from directory.filesystem import stat_signature
from directory.filesystem.locks import lock_directory
from directory.store import index_database, indexed_store
from tests.helpers import make_profile_text, wait_until, write_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no index")

WORDS = ["alpha", "bravo", "charlie", "delta", "naïve", "c++"]
IDS = ["a", "b", "c", "d", "e", "f", "iii"]


@pytest.fixture(autouse=True)
def enable_index(monkeypatch):
    monkeypatch.setattr(indexed_store, "MIN_INDEXED_PROFILES", 0)


@pytest.fixture
def index_directory(cli, agents, tmp_path):
    """Return the directory of an index that has the chain `a`, `b`, `c`."""
    write_file(agents / "a.md", make_profile_text("Use alpha."))
    write_file(agents / "b.md", make_profile_text("Use bravo.", extends="a"))
    write_file(agents / "c.md", make_profile_text("Use charlie.", extends="b"))
    wait_until(
        lambda: stat_signature.read_stable_stat_signature(str(agents / "c.md")) != stat_signature.UNKNOWN_SIGNATURE
    )
    cli("list", "bravo")
    cli("update", "c", "--set", "model=opus")
    (directory,) = (tmp_path / "cache" / "index").iterdir()
    wait_until(
        lambda: stat_signature.read_stable_stat_signature(str(directory / "stamp")) != stat_signature.UNKNOWN_SIGNATURE
    )
    return directory


def assert_same_listing(cli, root, query=None, limit=None):
    arguments = [query] if query else []
    if limit:
        arguments += ["--limit", limit]
    actual = json.loads(cli("list", "--json", *arguments).stdout)
    with Directory(root) as directory:
        expected = directory.list(query, limit=limit).model_dump(mode="json")
    assert actual == expected | {"cursor": actual["cursor"]}


def assert_same_update(cli, root, id, values):
    """Update `id` with a `Directory`, undo that, and compare with the command's response."""
    with Directory(root) as directory:
        try:
            original_text = directory.source(id).content
            expected = directory.patch(id, set=values).model_dump(mode="json")
            directory.update(id, original_text)
        except DirectoryError:
            return
    assignments = [f"--set={key}={value}" for key, value in values.items()]
    actual = json.loads(cli("update", id, "--json", *assignments).stdout)
    assert actual == expected | {"modified_at": actual["modified_at"]}


def assert_same_creation(cli, root, id, content):
    """Create `id` with a `Directory`, undo that, and compare with the command's response or error."""
    with Directory(root) as directory:
        try:
            expected = directory.create(id, content).model_dump(mode="json")
        except DirectoryError as error:
            assert cli("create", id, input=content).stderr.strip() == error.message
            return
    (root / "agents" / f"{id}.md").unlink()
    actual = json.loads(cli("create", id, "--json", input=content).stdout)
    assert actual == expected | {"modified_at": actual["modified_at"]}


def edit_randomly(rng, directories):
    path = rng.choice(directories) / f"{rng.choice(IDS)}.md"
    action = rng.choice(["write", "write", "write", "write", "delete", "link", "break"])
    if action in ("delete", "link") or path.is_symlink():
        path.unlink(missing_ok=True)
    if action == "link":
        path.symlink_to(f"{rng.choice(IDS)}.md")
    elif action == "break":
        write_file(path, "---\nname: [\n")
    elif action == "write":
        keys = {"extends": rng.choice(IDS)} if rng.random() < 0.7 else {}
        write_file(path, make_profile_text(" ".join(rng.choices(WORDS, k=3)), description=rng.choice(WORDS), **keys))


@pytest.mark.parametrize("seed", range(2))
def test_output_is_the_same_after_random_edits(cli, root, agents, home, seed):
    rng = random.Random(seed)
    directories = [agents, agents, agents / "team", home / "agents"]
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    for _ in range(10):
        for _ in range(3):
            edit_randomly(rng, directories)
        assert_same_listing(cli, root, limit=rng.choice([None, 3]))
        assert_same_listing(cli, root, rng.choice([*WORDS, "chralie", "a", "alpha bravo zulu"]), rng.choice([None, 2]))
        assert_same_update(cli, root, rng.choice(IDS), rng.choice([{"model": "opus"}, {"extends": rng.choice(IDS)}]))
        assert_same_creation(cli, root, rng.choice(IDS), make_profile_text("New.", extends=rng.choice(IDS)))


@pytest.mark.parametrize("seed", [0])
def test_diff_is_the_same_after_random_edits(cli, root, agents, git, seed, monkeypatch):
    rng = random.Random(seed)
    skill_path = root / "skills" / "s" / "SKILL.md"
    fragment_path = root / "prompts" / "f.md"
    write_file(skill_path, make_profile_text("One.", name="s", description="A skill."))
    write_file(fragment_path, "One.")
    write_file(agents / "a.md", make_profile_text("Use alpha.", include="[f]"))
    write_file(agents / "d.md", make_profile_text("Use delta.", skills="[s]"))
    for id, parent_id in ("ba", "cb", "ed", "fe"):
        write_file(agents / f"{id}.md", make_profile_text(f"Use {id}.", extends=parent_id))
    for action in ["commit", "skill", "commit", "fragment", "commit", *rng.choices(["commit", "profile"], k=8)]:
        if action == "commit":
            git("add", "--all")
            git("commit", "--quiet", "--allow-empty", "--message", "Edit")
        elif action == "profile":
            edit_randomly(rng, [agents])
        else:
            path = skill_path if action == "skill" else fragment_path
            write_file(path, path.read_text() + "Two.")
        actual = cli("diff", "--json").stdout
        with Directory(root) as directory:
            assert actual == directory.diff("HEAD").render("json")


def overwrite_database(directory):
    (directory / "index.sqlite").write_bytes(b"not a database" * 100)


def truncate_database(directory):
    os.truncate(directory / "index.sqlite", 5000)


def alter_rows(directory):
    with closing(sqlite3.connect(directory / "index.sqlite")) as database, database:
        database.execute("UPDATE profiles SET extends = NULL")
        database.execute("DELETE FROM full_text")


def delete_database(directory):
    (directory / "index.sqlite").unlink()


def make_unwritable(directory):
    delete_database(directory)
    (directory / "index.sqlite").mkdir()


@pytest.mark.parametrize(
    "damage", [overwrite_database, truncate_database, alter_rows, delete_database, make_unwritable]
)
def test_damaged_index_changes_no_output(cli, root, index_directory, damage):
    damage(index_directory)
    assert_same_listing(cli, root, "bravo")
    assert json.loads(cli("update", "a", "--set", "tools=Read", "--json").stdout)["affected"] == ["b", "c"]


def test_locked_index_is_not_used(cli, root, agents, index_directory):
    write_file(agents / "d.md", make_profile_text("Use bravo.", extends="a"))
    data = (index_directory / "index.sqlite").read_bytes()
    with lock_directory(index_directory):
        assert_same_listing(cli, root, "bravo")
        assert json.loads(cli("update", "a", "--set", "tools=Read", "--json").stdout)["affected"] == ["b", "c", "d"]
    assert (index_directory / "index.sqlite").read_bytes() == data


def test_index_is_private(cli, agents, index_directory):
    assert index_directory.stat().st_mode & 0o077 == 0
    assert (index_directory / "index.sqlite").stat().st_mode & 0o077 == 0
    index_directory.chmod(0o755)
    write_file(agents / "d.md", make_profile_text("Use confidential."))
    assert "d" in cli("list", "confidential").stdout.split()
    assert b"confidential" not in (index_directory / "index.sqlite").read_bytes()


def test_search_parses_only_its_matches_until_the_code_changes(cli, index_directory, monkeypatch):
    cli("list", "alpha")
    parsed_texts = []
    parse_content = disk_file.parse_content

    def record_parse(kind, data, modified):
        parsed_texts.append(data.decode())
        return parse_content(kind, data, modified)

    monkeypatch.setattr(disk_file, "parse_content", record_parse)
    cli("list", "alpha")
    assert "bravo" not in "".join(parsed_texts)
    monkeypatch.setattr(index_database, "_FORMAT_VERSION", 0)
    cli("list", "alpha")
    assert "bravo" in "".join(parsed_texts)


def test_saves_within_one_clock_tick_are_detected(cli, root, agents, monkeypatch):
    monkeypatch.setattr(stat_signature, "get_age_seconds", lambda status: 0)
    for module in ("filesystem.stat_signature", "backends.disk_file", "store.index_rows"):
        monkeypatch.setattr(f"directory.{module}.get_stat_signature", lambda status: (status.st_ino, status.st_size))
    for word in ("alpha", "bravo"):
        write_file(agents / "a.md", make_profile_text(f"Use {word}."))
        assert "a" in cli("list", word).stdout.split()


@pytest.mark.parametrize(("command", "method"), [("prompts", "list_system_prompts"), ("skills", "list_skills")])
def test_listing_of_another_kind_is_the_same(cli, root, command, method):
    write_file(root / "prompts/valid.md", "One.")
    write_file(root / "prompts/team/valid.md", "Two.")
    write_file(root / "prompts/invalid.md", "---\nname: [\n---\n")
    write_file(root / "skills/pdf/SKILL.md", make_profile_text("One.", name="pdf", description="A skill."))
    write_file(root / "skills/pdf/references/forms.md", "Forms.")
    for name in ("prompts", "skills"):
        (root / name / "dangling.md").symlink_to("missing.md")
    actual = json.loads(cli(command, "--json").stdout)
    with Directory(root) as directory:
        expected = getattr(directory, method)().model_dump(mode="json")
    assert actual == expected | {"cursor": actual["cursor"]}
