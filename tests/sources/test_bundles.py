import json

import pytest

from directory import ConflictError, Directory, InheritanceError
from directory.backends.bundles import find_installed_bundles
from tests.helpers import make_profile_text, start_server, write_file


@pytest.fixture
def install_bundle(tmp_path, root, monkeypatch):
    """Return a function that installs a version of the bundle `acme`, and returns a new `Directory`."""
    site = tmp_path / "site"
    write_file(site / "acme_test_agents/__init__.py", "")
    write_file(site / "acme.dist-info/entry_points.txt", "[agent_directory.bundles]\nacme = acme_test_agents\n")
    monkeypatch.syspath_prepend(site)
    write_file(root / "agents/pay.md", make_profile_text("Pay.", extends="acme"))

    def install(version, body):
        write_file(site / "acme.dist-info/METADATA", f"Metadata-Version: 2.1\nName: acme\nVersion: {version}\n")
        write_file(site / "acme_test_agents/agents/acme.md", make_profile_text(body, disallowed_tools="[Bash]"))
        find_installed_bundles.cache_clear()
        return Directory(root)

    yield install
    find_installed_bundles.cache_clear()


def test_lock_records_only_bundles_in_use(root, install_bundle):
    directory = install_bundle("1.0", "Old.")
    directory.update_sources()
    assert json.loads((root / "agent-directory.lock").read_text())["bundles"]["acme"]["version"] == "1.0"
    directory.delete("pay")
    directory.update_sources()
    assert json.loads((root / "agent-directory.lock").read_text()) == {"version": 1}


@pytest.mark.parametrize(("version", "summary"), [("2.0", "acme 1.0 is now 2.0"), ("1.0", "files of the bundle")])
def test_changed_bundle_shows_in_diff_and_blocks_old_ref(git, install_bundle, version, summary):
    directory = install_bundle("1.0", "Old.")
    directory.update_sources()
    git.commit()
    assert directory.diff("HEAD").render() == "No agent changes from HEAD to the working files.\n"

    directory = install_bundle(version, "New.")
    [change] = directory.diff("HEAD").changes
    assert summary in change.summary
    assert change.profiles == ["pay"]
    assert [finding.rule_id for finding in directory.check().findings] == ["bundle-drift"]
    assert summary in directory.update_sources().diff.render()
    git.commit()
    assert summary in directory.diff("HEAD~1", "HEAD").render("markdown")
    assert "New." in directory.get("pay@HEAD").system_prompt
    with pytest.raises(InheritanceError, match=r"locks the bundle acme 1\.0"):
        directory.get("pay@HEAD~1")


def test_server_rejects_ref_with_other_bundle_on_every_read(git, install_bundle):
    install_bundle("1.0", "Old.").update_sources()
    git.commit()
    with start_server(install_bundle("2.0", "New.")) as server:
        git.wait_for_stable_signatures()
        for _ in range(2):  # The second read could take the cached path.
            assert server.http.get("/v1/agents/pay@main/prompt").json()["error"]["code"] == "D415"


def test_diff_without_lock_notes_that_bundles_were_not_compared(git, install_bundle):
    git.commit()
    assert "Bundles were not compared" in install_bundle("1.0", "Old.").diff("HEAD").render()


@pytest.mark.parametrize("keys", [{"extends": "acme"}, {"include": "[acme]"}, {"skills": "[acme]"}])
def test_diff_without_lock_notes_bundle_that_is_not_installed(git, directory, agents, keys):
    write_file(agents / "pay.md", make_profile_text(**keys))
    git.commit()
    assert "Bundles were not compared" in directory.diff("HEAD").render()


def test_diff_notes_newer_ref_without_lock(git, install_bundle):
    git.commit()
    directory = install_bundle("1.0", "Old.")
    directory.update_sources()
    git.commit()
    assert "no agent-directory.lock at HEAD~1" in directory.diff("HEAD", "HEAD~1").render()


def test_update_without_bundle_keeps_its_pin(root, install_bundle):
    install_bundle("1.0", "Old.").update_sources()
    assert not Directory(root, bundles=False).update_sources().written


def test_source_with_id_of_bundle_is_rejected(install_bundle, company):
    company.publish({"agents/acme.md": make_profile_text()})
    with pytest.raises(ConflictError, match="in the bundle acme"):
        install_bundle("1.0", "Old.").add_source(company.url)


def test_shadow_that_drops_denial_of_bundle_fails(agents, install_bundle):
    write_file(agents / "acme.md", make_profile_text("Replaced."))
    assert [finding.rule_id for finding in install_bundle("1.0", "Old.").check().findings] == ["weakening-shadow"]
