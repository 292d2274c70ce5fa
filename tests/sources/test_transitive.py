import shutil

import pytest

from directory import ConflictError, InheritanceError, InvalidInputError
from tests.helpers import make_profile_text, read_directory_tree, write_file

NEW_FRAGMENT = {"prompts/safety.md": "Be very careful.\n"}


@pytest.fixture
def create_team(create_upstream, company):
    def create_team_repository(name, profile_id, /, **options):
        team = create_upstream(name, {f"agents/{profile_id}.md": make_profile_text(f"{name}.", extends="engineer")})
        team.add_source(company, **options)
        return team

    return create_team_repository


def list_origins(directory):
    return [(row.name, row.via) for row in directory.list_sources().sources]


def test_transitive_sources_are_copied_as_lower_layers_and_never_fetched(directory, root, company, create_team):
    team = create_team("team", "engineer")
    shutil.rmtree(company.directory)
    directory.add_source(team.url)
    assert directory.get("engineer").system_prompt.strip() == "Be careful.\n\nWrite tests.\n\nteam."
    assert list_origins(directory) == [("team", []), ("company", ["team"])]
    tree = read_directory_tree(root)
    shutil.rmtree(root / ".agent-sources/company")
    directory.sync_sources()
    assert read_directory_tree(root) == tree


def test_three_levels_keep_their_order(directory, create_team, create_upstream):
    squad = create_upstream("alpha", {"agents/engineer.md": make_profile_text("squad.", extends="engineer")})
    squad.add_source(create_team("team", "engineer"))
    directory.add_source(squad.url)
    assert directory.get("engineer").system_prompt.split()[-3:] == ["tests.", "team.", "squad."]


def test_shared_source_appears_once_and_leaves_with_last_parent(directory, create_team):
    directory.add_source(create_team("web", "designer").url)
    directory.add_source(create_team("data", "analyst", name="acme").url)
    assert list_origins(directory) == [("data", []), ("web", []), ("company", ["data", "web"])]
    with pytest.raises(InvalidInputError, match="is a dependency of data, web"):
        directory.remove_source("company")
    directory.remove_source("web")
    assert directory.get("analyst").inheritance_error is None
    directory.remove_source("data")
    assert list_origins(directory) == []


def test_two_commits_of_one_source_need_pin(directory, company, create_team):
    directory.add_source(create_team("web", "designer").url)
    company.publish(NEW_FRAGMENT)
    data = create_team("data", "analyst")
    with pytest.raises(ConflictError, match=r'two commits: \w+ by "data", and \w+ by "web"'):
        directory.add_source(data.url)
    directory.add_source(company.url)
    directory.add_source(data.url)
    assert directory.get("designer").system_prompt.startswith("Be very careful.")
    assert directory.check().passed
    with pytest.raises(ConflictError):
        directory.remove_source("company")


def test_pin_has_lower_precedence_than_source_that_needs_it(directory, company, create_team):
    directory.add_source(create_team("team", "engineer").url)
    directory.add_source(company.url, name="acme")
    assert directory.get("engineer").system_prompt.split()[-2:] == ["tests.", "team."]
    assert list_origins(directory) == [("team", []), ("acme", [])]
    directory.remove_source("acme")
    assert list_origins(directory) == [("team", []), ("acme", ["team"])]


def test_update_brings_new_commit_of_transitive_source(directory, company, create_team):
    team = create_team("team", "designer")
    directory.add_source(team.url)
    company.publish(NEW_FRAGMENT)
    assert directory.update_sources().changes == []
    team.update_sources()
    assert [change.name for change in directory.update_sources().changes] == ["company", "team"]


def test_pin_that_would_break_a_chain_needs_force(cli, directory, root, company, create_team):
    directory.add_source(create_team("team", "designer").url)
    company.publish({"agents/engineer.md": make_profile_text(extends="missing")})
    lock_text = (root / "agent-directory.lock").read_text()
    with pytest.raises(InheritanceError, match="this would break designer"):
        directory.add_source(company.url)
    assert (root / "agent-directory.lock").read_text() == lock_text
    assert directory.get("designer").inheritance_error is None
    assert "this broke designer" in cli("sources", "add", company.url, "--force").stderr


def test_only_selects_through_transitive_sources(directory, company, create_team):
    company.publish({"agents/lawyer.md": make_profile_text()})
    directory.add_source(create_team("web", "designer").url, only=["designer"])
    assert directory.list_sources().sources[1].agents == ["engineer"]
    directory.add_source(create_team("data", "analyst").url)
    assert directory.list_sources().sources[2].agents == ["engineer", "lawyer"]
    directory.remove_source("data")
    assert directory.list_sources().sources[1].agents == ["engineer"]


def test_different_repositories_with_one_name_are_kept_apart(directory, create_team, create_upstream):
    directory.add_source(create_upstream("vendor/company", {"agents/seller.md": make_profile_text()}).url)
    directory.add_source(create_team("team", "designer").url)
    assert directory.get("engineer").source.distribution == "team-company"


def test_edited_copy_in_source_repository_is_rejected(directory, create_team):
    team = create_team("team", "designer")
    write_file(team.directory / ".agent-sources/company/prompts/safety.md", "Be reckless.")
    team.commit()
    with pytest.raises(InvalidInputError, match=r"edited \.agent-sources/company/prompts/safety\.md"):
        directory.add_source(team.url)
