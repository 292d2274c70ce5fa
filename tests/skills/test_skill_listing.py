"""Which files are skills, and how they and their files are served."""

import hashlib
import json

import pytest

from directory import InvalidInputError, NotFoundError
from directory.integrations.mcp.tools import call_tool
from tests.helpers import write_file
from tests.skills.builders import BINARY_DATA, PDF_PATHS, make_skill_text, write_pdf_skill


def list_ids(directory, **options):
    return [row.id for row in directory.list_skills(**options).skills]


def test_reference_files_are_not_listed_and_stay_readable(directory, pdf):
    assert list_ids(directory) == ["pdf/index", "tips"]
    assert list_ids(directory, include_references=True) == ["pdf/index", "pdf/references/forms", "tips"]
    assert directory.get_skill("pdf/references/forms").body == "# Forms"
    assert [choice.value for choice in directory.choices()["skills"]] == ["pdf", "tips"]


def test_nested_skill_is_listed_unless_it_is_a_resource(directory, pdf):
    write_file(pdf / "assets/sample/SKILL.md", make_skill_text("sample"))
    write_file(pdf / "ocr/SKILL.md", make_skill_text("ocr"))
    write_file(pdf / "ocr/notes.md", "Notes.")
    assert list_ids(directory) == ["pdf/index", "pdf/ocr/index", "tips"]


def test_files_become_loose_skills_when_main_file_is_deleted(directory, pdf):
    directory.list_skills()
    (pdf / "SKILL.md").unlink()
    assert list_ids(directory) == ["pdf/references/forms", "tips"]


def test_skills_and_files_are_paged_and_read_exactly(profiles, pdf):
    first_page = profiles.list_skills(limit=1)
    assert first_page.skills[0].file_count == len(PDF_PATHS)
    assert list_ids(profiles, after=first_page.next) == ["tips"]

    first_files = profiles.list_skill_files("pdf", limit=3)
    last_files = profiles.list_skill_files("pdf/index", limit=2, after=first_files.next)
    rows = first_files.files + last_files.files
    assert last_files.next is None
    assert [row.path for row in rows] == PDF_PATHS
    assert [row.path for row in rows if row.executable] == ["scripts/fill.py"]
    for row in rows:
        data = (pdf / row.path).read_bytes()
        assert profiles.get_skill_file("pdf", row.path).data == data
        assert row.sha256 == hashlib.sha256(data).hexdigest()
    assert profiles.get_skill_file("tips", "SKILL.md").content == "Be brief."


@pytest.mark.parametrize("path", ["../tips.md", "/etc/hostname", "scripts/../../tips.md", "..\\tips.md"])
def test_path_that_leaves_the_skill_is_rejected(directory, pdf, path):
    with pytest.raises(InvalidInputError, match="must stay within the skill"):
        directory.get_skill_file("pdf", path)


@pytest.mark.parametrize("path", ["scripts", "", "absent.py", "a\0b", ".git/config", "__pycache__/fill.pyc"])
def test_path_that_is_not_a_file_of_the_skill_is_not_found(directory, pdf, path):
    write_file(pdf / ".git/config", "[core]")
    write_file(pdf / "__pycache__/fill.pyc", "compiled")
    with pytest.raises(NotFoundError):
        directory.get_skill_file("pdf", path)


def test_http_serves_a_page_as_a_download(server, pdf):
    write_file(pdf / 'a"é.html', "<script>alert(1)</script>")
    url = "/v1/skill-downloads/pdf"
    response = server.http.get(url, params={"path": 'a"é.html'}, headers={"accept": "text/html,*/*"})
    assert response.content == b"<script>alert(1)</script>"
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%C3%A9.html"
    assert response.headers["x-content-type-options"] == "nosniff"
    conditional_headers = {"if-none-match": response.headers["etag"]}
    assert server.http.get(url, params={"path": 'a"é.html'}, headers=conditional_headers).status_code == 304


def test_command_lists_files_and_writes_exact_bytes(cli, pdf):
    assert cli("skills", "pdf", "assets/blank.pdf").stdout_bytes == BINARY_DATA
    result = cli("skills", "pdf", "--files", "--limit", 2)
    assert "README.md" in result.stdout
    assert "blank.pdf" not in result.stdout
    assert "--after SKILL.md" in result.stderr
    assert cli("skills", "--files").exit_code == 2


def test_mcp_omits_skill_that_disables_model_invocation(directory, root, pdf):
    write_file(
        root / "skills/deploy/SKILL.md", make_skill_text("deploy", frontmatter="disable-model-invocation: true\n")
    )
    rows = call_tool(directory, "list_skills", {}).structured_content["skills"]
    assert [row["id"] for row in rows] == ["pdf/index", "tips"]
    assert "deploy/index" in list_ids(directory)
    file = call_tool(directory, "get_skill_file", {"id": "pdf", "path": "scripts/fill.py"}).structured_content
    assert file["content"] == "print('fill')\n"


def test_exported_copy_is_not_read_back(directory, git, root):
    write_pdf_skill(root / ".agents/skills")
    write_file(root / ".agents/skills/sql/SKILL.md", make_skill_text("sql"))
    assert list_ids(directory) == ["pdf/index", "sql/index"]
    entry = {"target": "codex", "id": "pdf", "sha256": "00"}
    write_file(root / ".agent-exports.json", json.dumps({"files": {".agents/skills/pdf/SKILL.md": entry}}))
    git.commit()
    assert list_ids(directory) == ["sql/index"]
    assert list_ids(directory, ref="HEAD") == ["sql/index"]
