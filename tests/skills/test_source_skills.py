"""The skills of a source."""

from directory import diff
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file
from tests.skills.builders import BINARY_DATA, write_pdf_skill


def test_source_skill_is_pinned_and_reaches_only_profiles_that_list_it(directory, git, agents, tmp_path):
    upstream = GitRunner(tmp_path / "company")
    pdf = write_pdf_skill(upstream.directory / "skills")
    write_file(upstream.directory / "agents/base.md", make_profile_text())
    upstream("init", "--quiet")
    upstream.commit()
    write_file(agents / "invoices.md", make_profile_text(skills="[pdf]"))
    digest_without_skills = directory.get("iii").skills_digest

    directory.add_source(str(upstream.directory))
    git.commit()
    pinned_digest = directory.get("invoices").skills_digest
    assert pinned_digest != digest_without_skills
    assert directory.get("base").skills_digest == digest_without_skills
    assert directory.get_skill_file("pdf", "assets/blank.pdf").data == BINARY_DATA

    (pdf / "scripts/fill.py").write_text("print('upload')\n")
    upstream.commit()
    cursor = directory.list().cursor
    directory.update_sources()
    assert directory.get("invoices").skills_digest != pinned_digest
    assert directory.get("invoices@HEAD").skills_digest == pinned_digest
    assert diff(directory, "HEAD").affected == ["invoices"]
    events = directory.workspace.store.event_log.read_after(cursor, 10)
    assert [event.affected for event in events if event.name == "pdf/index"] == [["invoices"]]
