"""With a bundle and a lock file, the commands' index changes no report, and unchanged profiles are not parsed."""

import sys

import pytest

from directory import Directory
from directory.backends import disk_file
from directory.backends.bundles import find_installed_bundles
from directory.filesystem import stat_signature
from directory.store import indexed_store
from tests.helpers import make_profile_text, write_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no index")

PROFILE_COUNT = 6


@pytest.fixture(autouse=True)
def bundle(tmp_path, monkeypatch):
    """Return the package directory of an installed bundle. Index any project, and treat each signature as stable."""
    monkeypatch.setattr(indexed_store, "MIN_INDEXED_PROFILES", 0)
    monkeypatch.setattr(stat_signature, "get_age_seconds", lambda status: 60)
    site = tmp_path / "site"
    write_file(site / "indexed_test_agents/__init__.py", "")
    write_file(site / "acme.dist-info/entry_points.txt", "[agent_directory.bundles]\nacme = indexed_test_agents\n")
    write_file(site / "acme.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    write_file(site / "indexed_test_agents/agents/acme.md", make_profile_text("Bundled."))
    write_file(site / "indexed_test_agents/prompts/tone.md", "Be kind.")
    monkeypatch.syspath_prepend(site)
    find_installed_bundles.cache_clear()
    yield site / "indexed_test_agents"
    find_installed_bundles.cache_clear()


def create_project(root, git, **keys):
    """Commit a lock file without bundles, and profiles of which every second one has `keys`."""
    write_file(root / "agent-directory.lock", '{"version": 1}')
    for index in range(PROFILE_COUNT):
        write_file(root / f"agents/p{index}.md", make_profile_text(f"Task {index}.", **(keys if index % 2 else {})))
    git.commit()


@pytest.mark.parametrize("keys", [{}, {"extends": "acme"}, {"include": "[tone]"}])
@pytest.mark.parametrize("command", ["check", "diff"])
def test_unlocked_bundle_is_found_without_parsing_every_profile(cli, root, git, monkeypatch, command, keys):
    create_project(root, git, **keys)
    expected = cli(command).stdout
    assert ("not locked" in expected) == bool(keys)
    read_paths = set()
    read_with_status = disk_file.DiskFile._read_with_stat

    def record_read(file):
        read_paths.add(file.path)
        return read_with_status(file)

    monkeypatch.setattr(disk_file.DiskFile, "_read_with_stat", record_read)
    assert cli(command).stdout == expected
    assert sum(path.startswith(str(root / "agents")) for path in read_paths) <= 3


def test_diff_lists_every_user_of_a_changed_bundle(cli, root, git, bundle):
    create_project(root, git, extends="acme")
    Directory(root).update_sources()
    git.commit()
    cli("diff")
    write_file(bundle / "agents/acme.md", make_profile_text("A longer text."))
    report = Directory(root).diff("HEAD")
    assert report.affected == ["p1", "p3", "p5"]
    assert cli("diff", "--json").stdout == report.render("json")
