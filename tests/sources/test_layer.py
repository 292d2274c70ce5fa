import shutil
import threading

import pytest

from directory import Client, ConflictError, Directory, InheritanceError, InvalidFileError, UnavailableError
from tests.helpers import TOKEN, make_profile_text, wait_until, write_file

NEW_ENGINEER = {"agents/engineer.md": make_profile_text("Write fuzzers.")}


def test_source_precedence_is_between_user_layer_and_builtins(project, home, company):
    source = project.get("engineer").source
    assert source.kind == "source"
    assert source.distribution == "company"
    assert source.version == company("rev-parse", "--short=12", "HEAD")
    write_file(home / "agents/engineer.md", make_profile_text("Mine.", extends="engineer"))
    assert project.get("engineer").source.shadows == "source"
    assert project.get("engineer").system_prompt.strip() == "Be careful.\n\nWrite tests.\n\nMine."


def test_source_is_copy_on_write(project, root):
    copied_path = root / ".agent-sources/company/agents/engineer.md"
    original = copied_path.read_bytes()
    with pytest.raises(ConflictError, match="company"):
        project.delete("engineer", force=True)
    project.update("engineer", make_profile_text("Local.", extends="engineer"))
    assert (root / "agents/engineer.md").is_file()
    assert copied_path.read_bytes() == original
    project.delete("engineer", force=True)
    assert project.get("engineer").source.kind == "source"


def test_two_sources_with_one_id_break_it(project, agents, create_upstream):
    other = create_upstream("other", {"agents/engineer.md": make_profile_text("Other.")})
    assert project.add_source(other.url, force=True).broken == ["engineer", "pay"]
    with pytest.raises(InvalidFileError, match='"company" and "other"'):
        project.get("engineer")
    assert [finding.rule_id for finding in project.check().findings] == ["contested-id"]
    write_file(agents / "engineer.md", make_profile_text("Local.", extends="engineer"))
    assert '"company" and "other"' in project.get("pay").inheritance_error
    write_file(agents / "engineer.md", make_profile_text("Local."))
    assert project.get("pay").inheritance_error is None


def test_ref_and_diff_see_sources_of_that_ref(git, project, company):
    old_prompt = project.get("pay").system_prompt
    old_commit = git.commit()
    company.publish(NEW_ENGINEER)
    project.update_sources()
    assert project.diff("HEAD").affected == ["engineer", "pay"]
    git.commit()
    project.remove_source("company", force=True)
    assert project.get(f"pay@{old_commit}").system_prompt == old_prompt
    assert project.get("engineer@HEAD").source.kind == "source"
    assert project.diff("HEAD~1", "HEAD").affected == ["engineer", "pay"]


def test_clone_needs_no_install_despite_git_rules(git, root, agents, directory, company, tmp_path):
    company.publish({"skills/build/SKILL.md": "Run it.\r\n", "skills/build/out/run.log": "one\ntwo\n"})
    directory.add_source(company.url)
    write_file(root / ".gitignore", "*.log\nout/\nprompts/\n")
    write_file(root / ".gitattributes", "* text eol=crlf\n")
    git.commit()
    shutil.rmtree(company.directory)
    git("clone", "--quiet", "--config", "core.autocrlf=true", root, tmp_path / "clone")
    copied_directory = tmp_path / "clone/.agent-sources/company"
    assert (copied_directory / "skills/build/SKILL.md").read_bytes() == b"Run it.\r\n"
    assert (copied_directory / "skills/build/out/run.log").read_bytes() == b"one\ntwo\n"
    clone = Directory(tmp_path / "clone")
    assert clone.check().passed
    assert clone.get("engineer").digest == directory.get("engineer").digest


def test_root_is_found_by_its_manifest(root, agents, directory, company, monkeypatch):
    directory.add_source(company.url)
    agents.rmdir()
    monkeypatch.chdir(write_file(root / "src/main.py", "").parent)
    assert Directory().get("engineer").source.kind == "source"


def test_missing_source_file_does_not_expose_lower_layer(git, root, directory, company, create_upstream):
    files = {
        "agents/engineer.md": make_profile_text("Restricted.", tools="[Read]"),
        "prompts/safety.md": "Ask first.\n",
    }
    team = create_upstream("team", files)
    team.add_source(company)
    directory.add_source(team.url)
    write_file(root / "agents/pay.md", make_profile_text(extends="engineer"))
    write_file(root / "agents/audit.md", make_profile_text(include="[safety]"))
    assert directory.get("pay").tools == ["Read"]
    for path in files:
        (root / ".agent-sources/team" / path).unlink()
    git.commit()
    for reader in (directory, Directory(root)):
        for suffix in ("", "@HEAD"):
            with pytest.raises(InvalidFileError, match="sources sync"):
                reader.get(f"engineer{suffix}")
            assert reader.get(f"pay{suffix}").inheritance_error
            assert reader.get(f"audit{suffix}").inheritance_error
    for path, text in files.items():
        write_file(root / ".agent-sources/team" / path, text)
    assert directory.get("pay").tools == ["Read"]
    assert "Ask first." in directory.get("audit").system_prompt


@pytest.mark.parametrize("path", ["SKILL.md", "scripts/run.sh"])
def test_skill_with_missing_source_file_is_broken(git, root, directory, company, path):
    company.publish({f"skills/deploy/{name}": "Deploy.\n" for name in ("SKILL.md", "scripts/run.sh", "notes.md")})
    directory.add_source(company.url)
    write_file(root / "agents/pay.md", make_profile_text(skills="[deploy]"))
    assert not directory.get("pay").skill_errors
    (root / ".agent-sources/company/skills/deploy" / path).unlink()
    git.commit()
    for id in ("pay", "pay@HEAD"):
        assert "sources sync" in str(directory.get(id).skill_errors)
    assert [skill.id for skill in directory.list_skills().skills] == ["deploy/index"]
    directory.sync_sources()
    assert not directory.get("pay").skill_errors


def test_missing_source_directory_does_not_expose_builtin(git, root, directory, company):
    company.publish({"agents/iii.md": make_profile_text("Restricted.")})
    directory.add_source(company.url, only=["iii"])
    shutil.rmtree(root / ".agent-sources")
    git.commit()
    for id in ("iii", "iii@HEAD"):
        with pytest.raises(InvalidFileError, match="sources sync"):
            directory.get(id)
    assert not directory.check().passed
    directory.sync_sources()
    assert directory.get("iii").source.kind == "source"


@pytest.mark.parametrize(
    ("lock_text", "cause"),
    [
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        ('{"version": 1, "sources": {"../..": {}}}', "is invalid"),
        (None, "does not"),
    ],
)
def test_unusable_lock_file_is_outage_until_repaired(project, root, lock_text, cause):
    lock_path = root / "agent-directory.lock"
    original = lock_path.read_bytes()
    project.list()
    lock_path.unlink()
    if lock_text:
        write_file(lock_path, lock_text)
    with pytest.raises(UnavailableError, match=cause):
        project.list()
    with pytest.raises(UnavailableError, match=cause):
        project.get("pay")
    write_file(lock_path, original)
    assert project.get("pay").inheritance_error is None


def test_committed_link_out_of_repository_is_not_followed(project, root, tmp_path):
    secret_path = write_file(tmp_path / "secret.md", "Secret.")
    fragment_path = root / ".agent-sources/company/prompts/safety.md"
    fragment_path.unlink()
    fragment_path.symlink_to(secret_path)
    with pytest.raises(InheritanceError, match="leaves the repository"):
        project.prompt("pay")


def test_running_server_publishes_first_source_update_and_removal(server, root, agents, company):
    write_file(agents / "pay.md", make_profile_text("Handle payments.", extends="engineer"))
    command_line = Directory(root)
    with Client(server.url, token=TOKEN) as client:
        events = client.watch(client.list().cursor)

        def read_profile_event():
            return next(event for event in events if event.name == "engineer")

        command_line.add_source(company.url)
        created = read_profile_event()
        assert created.change == "created"
        assert created.affected == ["pay"]
        company.publish(NEW_ENGINEER)
        command_line.update_sources()
        updated = read_profile_event()
        assert updated.change == "updated"
        assert updated.affected == ["pay"]
        assert "Write fuzzers." in server.http.get("/v1/agents/pay/prompt").text
        command_line.remove_source("company", force=True)
        assert read_profile_event().change == "deleted"
        events.close()


def test_listing_shows_new_commit_of_unchanged_profile(server, project, company):
    def get_listed_version():
        rows = server.http.get("/v1/agents").json()["agents"]
        return next(row["source"]["version"] for row in rows if row["id"] == "engineer")

    get_listed_version()
    commit = company.publish({"README.md": "Changed."})
    project.update_sources()
    wait_until(lambda: get_listed_version() == commit[:12])


def test_readers_never_see_two_versions_in_one_prompt(server, root, directory, create_upstream):
    def make_version(number):
        files = {"agents/p0.md": make_profile_text(f"v{number}")}
        for index in range(1, 6):
            files[f"agents/p{index}.md"] = make_profile_text(f"v{number}", extends=f"p{index - 1}")
        return files

    upstream = create_upstream("chain", make_version(0))
    directory.add_source(upstream.url)
    prompts = set()
    stopped = threading.Event()

    def read_prompts():
        while not stopped.wait(0.001):
            prompts.add(server.http.get("/v1/agents/p5/prompt").text)

    reader = threading.Thread(target=read_prompts)
    reader.start()
    try:
        for number in range(1, 5):
            upstream.publish(make_version(number))
            directory.update_sources()
        wait_until(lambda: any("v4" in prompt for prompt in list(prompts)))
    finally:
        stopped.set()
        reader.join()
    assert [prompt for prompt in prompts if len(set(prompt.split())) != 1] == []


def test_next_read_sees_source_that_shadows_cached_builtin(root, directory, git, company):
    company.publish({"agents/iii.md": make_profile_text("Restricted.")})
    git.wait_for_stable_signatures()
    directory.get("iii")
    Directory(root).add_source(company.url, only=["iii"])
    assert directory.get("iii").source.kind == "source"


def test_server_follows_revert_that_leaves_ignored_file(server, git, root, directory, company):
    git.commit()
    directory.add_source(company.url)
    git.commit()
    assert server.http.get("/v1/agents/engineer").status_code == 200
    write_file(root / ".agent-sources/.DS_Store", "")
    git("revert", "--no-edit", "HEAD")
    assert server.http.get("/v1/agents/engineer").status_code == 404
    assert server.http.get("/v1/agents/iii").status_code == 200


def test_eval_cases_of_source_run_against_descendant(cli, agents, directory, company):
    company.publish(
        {"agents/engineer.eval.yaml": "cases:\n  - {id: greeting, task: hello, expect: {contains: hello}}\n"}
    )
    write_file(agents / "pay.md", make_profile_text(extends="engineer"))
    directory.add_source(company.url)
    result = cli("eval", "pay", "--harness", "echo", "--json")
    assert result.exit_code == 0, result.output
    assert "greeting" in result.stdout


def test_export_includes_and_prunes_profiles_of_source(project, root):
    assert project.export(["claude"]).ok
    assert "Write tests." in (root / ".claude/agents/engineer.md").read_text()
    project.delete("pay")
    project.remove_source("company")
    project.export(["claude"])
    assert not (root / ".claude/agents/engineer.md").exists()


def test_commits_cover_skills_and_base_with_same_id(git, root, agents, project, company):
    write_file(agents / "engineer.md", make_profile_text(extends="engineer", skills="[deploy]"))
    write_file(root / "skills/deploy/SKILL.md", "Deploy.\n")
    expected_commits = [git.commit()]
    write_file(root / "skills/deploy/scripts/run.sh", "true\n")
    expected_commits.append(git.commit())
    write_file(root / "skills/unlisted/SKILL.md", "Other.\n")
    git.commit()
    company.publish({"agents/engineer.md": make_profile_text("Write more tests.")})
    project.update_sources()
    expected_commits.append(git.commit())
    for id in ("pay", "pay@HEAD"):
        assert [commit.commit for commit in project.commits(id).commits] == expected_commits[::-1]


def test_export_ignores_personal_shadow_of_source_profile(project, home):
    project.export(["claude"])
    write_file(home / "agents/engineer.md", make_profile_text("Personal."))
    assert {file.action for file in project.export(["claude"]).files} == {"unchanged"}
