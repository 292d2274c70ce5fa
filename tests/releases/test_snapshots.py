"""What a release contains, and that nothing changes it."""

import json
import shutil

import pytest

from directory import Directory, InheritanceError, InvalidFileError, InvalidInputError, NotFoundError
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file

TOKEN_TEXT = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
SKILL_TEXT = "---\nname: pdf\ndescription: Reads PDFs\n---\n{}\n"


@pytest.fixture
def team(root, save):
    write_file(root / "prompts/style.md", "Be brief, {{language}}.")
    write_file(root / "prompts/ask.md", "Only answer.")
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT.format("Read it."))
    write_file(root / "skills/pdf/run.sh", b"#!/bin/sh\r\n").chmod(0o755)
    write_file(root / "skills/pdf/logo.png", b"\x89PNG\r\n\0\xff")
    save(
        "base",
        "## Testing\nUse pytest.\n\n## Output\nEnd well.",
        model="opus",
        tools="[Read, Grep, Bash]",
        include="[style]",
        variables="{language: English}",
        policy="{forbidden_tools: [WebFetch]}",
        temperature="0.5",
        permission="{z: allow, a: deny}",
    )
    save(
        "reviewer",
        "## Testing\nUse go test, {{customer}}. ü 😀",
        extends="base",
        skills="[pdf, absent]",
        disallowed_tools="[Bash]",
        sections="{replace: [Testing]}",
        required_variables="[customer]",
    )


def read_everything(profiles, id):
    return {
        "profile": profiles.get(id, raw=True).model_dump(exclude={"source", "modified_at"}),
        "prompt": profiles.prompt(id, variables={"customer": "Ann"}),
        "filled": profiles.prompt(id, mode="ask", variables={"customer": "Ann", "language": "French"}),
    }


def test_release_equals_working_files_and_survives_their_deletion(profiles, root, team):
    expected = read_everything(profiles, "reviewer")
    profiles.promote("production", ["reviewer"])
    for name in ("prompts", "skills"):
        shutil.rmtree(root / name)
    for path in root.glob("agents/*.md"):
        path.unlink()
    assert read_everything(profiles, "reviewer@production") == expected
    assert profiles.get("reviewer@production").source.label == "production"
    assert [row.id for row in profiles.list(ref="production").agents] == ["reviewer"]
    assert [row.id for row in profiles.list("go test", ref="production").agents] == ["reviewer"]
    assert profiles.get_skill("pdf", ref="production").body == "Read it."
    assert [row.id for row in profiles.list_skills(ref="production").skills] == ["pdf/index"]
    assert profiles.get_system_prompt("ask@production").body == "Only answer."


def test_each_id_keeps_its_own_modes_and_skills(directory, root, save):
    expected_digests = {}
    for id in ("a", "b"):
        write_file(root / "prompts/ask.md", f"Mode {id}.")
        write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT.format(id))
        save(id, id)
        expected_digests[id] = directory.get(id).skills_digest
        directory.promote("production", [id])
    assert directory.prompt("a@production", mode="ask") == "Mode a.\n\na"
    assert directory.prompt("b@production", mode="ask") == "Mode b.\n\nb"
    assert {id: directory.get(f"{id}@production").skills_digest for id in "ab"} == expected_digests


def test_clone_with_hostile_git_settings_serves_identical_bytes(directory, root, git, team, tmp_path):
    write_file(root / ".gitignore", ".*\n!.git*\n*.json\nfiles/\n")
    write_file(root / ".gitattributes", "* text eol=crlf ident\n*.png binary\n")
    expected = directory.get("reviewer")
    response = directory.promote("production", all=True)
    git.commit()
    GitRunner(tmp_path)("-c", "core.autocrlf=true", "clone", "--quiet", "--depth=1", f"file://{root}", "clone")
    shutil.rmtree(tmp_path / "clone/.git")
    with Directory(tmp_path / "clone") as clone:
        released = clone.get("reviewer@production")
        assert [finding for finding in clone.check().findings if "release" in finding.rule_id] == []
    assert released.digest == expected.digest
    assert released.skills_digest == expected.skills_digest
    assert ".gitignore" in response.warnings[0]


def test_snapshot_is_readable_text_named_by_content(directory, releases, save):
    save("a", "First line.\nSecond ü line.")
    first = directory.promote("staging", ["a"]).changes[0].after.stable.snapshot
    copied = directory.promote("production", ["a"], source="staging").changes[0].after.stable.snapshot
    [path] = releases.glob("snapshots/*")
    assert path.stem == first == copied
    assert '"Second ü line."' in path.read_text("utf-8")
    assert json.loads(path.read_bytes())["version"] == 1


def test_user_layer_is_excluded(directory, home, save):
    write_file(home / "agents/mine.md", make_profile_text("Personal"))
    write_file(home / "prompts/ask.md", "Personal mode")
    write_file(home / "skills/pdf/SKILL.md", SKILL_TEXT.format("Personal"))
    save("a", "Shared")
    directory.promote("production", all=True)
    assert [row.id for row in directory.list(ref="production").agents] == ["a"]
    assert "Personal" not in directory.prompt("a@production", mode="ask")
    assert directory.list_skills(ref="production").skills == []
    save("child", "Child", extends="mine")
    with pytest.raises(InheritanceError, match='"mine", which does not exist'):
        directory.promote("production", ["child"])
    with pytest.raises(NotFoundError):
        directory.promote("production", ["mine"])


@pytest.mark.parametrize(
    ("path", "text", "error_class"),
    [
        ("agents/b.md", make_profile_text(extends="absent"), InheritanceError),
        ("agents/b.md", "no frontmatter", InvalidFileError),
        ("agents/b.md", make_profile_text(""), InheritanceError),
        ("agents/b.md", make_profile_text(f"Use {TOKEN_TEXT}"), InvalidInputError),
        ("agents/b.md", make_profile_text(model=f"opus # {TOKEN_TEXT}"), InvalidInputError),
        ("agents/base.md", make_profile_text(variables=f"{{token: {TOKEN_TEXT}}}"), InvalidInputError),
        ("agents/base.md", make_profile_text(TOKEN_TEXT), InvalidInputError),
        ("prompts/ask.md", TOKEN_TEXT, InvalidInputError),
        ("skills/pdf/run.sh", f"export KEY={TOKEN_TEXT}", InvalidInputError),
    ],
)
def test_rejected_promotion_writes_nothing(directory, root, releases, save, path, text, error_class):
    write_file(root / "skills/pdf/SKILL.md", SKILL_TEXT.format("Read it."))
    save("base", "Base")
    save("a", "A")
    save("b", "B", extends="base")
    write_file(root / path, text)
    with pytest.raises(error_class, match="cannot promote") as raised:
        directory.promote("production", ["a", "b"])
    assert TOKEN_TEXT not in str(raised.value)
    assert not releases.exists()


def test_promotion_shows_resolved_diff(directory, root, save):
    save("base", "Old", tools="[Read]")
    save("a", "A", extends="base")
    directory.promote("production", all=True)
    save("base", "New", tools="[Read, Bash]")
    write_file(root / "prompts/ask.md", "New mode")
    preview = directory.preview_promotion("production", ["a"])
    assert preview.step is None
    assert {(entry.kind, entry.key) for entry in preview.diff} == {
        ("wider", "tools"),
        ("prompt", "profile base"),
        ("prompt", "mode ask"),
    }
    assert directory.diff("production").affected == ["a", "base"]
    assert directory.promote("production", ["a"], expect=preview.plan).diff == preview.diff
    assert directory.diff("production").affected == ["base"]


def test_export_of_label_equals_export_at_promotion(directory, root, team, save, tmp_path):
    save("reviewer", "## Testing\nUse go test.", extends="base", skills="[pdf]", sections="{replace: [Testing]}")
    save("base", "## Testing\nUse pytest.\n\n## Output\nEnd well.", model="opus", include="[style]", description="B")

    def export_files(name, **options):
        directory.export(["claude"], agents=["reviewer"], out=tmp_path / name, **options)
        paths = [path for path in (tmp_path / name / ".claude").rglob("*") if path.is_file()]
        return {str(path.relative_to(tmp_path / name)): (path.read_bytes(), path.stat().st_mode) for path in paths}

    expected = export_files("working")
    assert ".claude/skills/pdf/run.sh" in expected
    directory.promote("production", ["reviewer"])
    save("base", "Edited")
    shutil.rmtree(root / "skills")
    assert export_files("released", ref="production") == expected


def test_run_uses_release(directory, save):
    save("a", "Released")
    directory.promote("production", ["a"])
    save("a", "Edited")
    run = directory.get_run(directory.submit_run("a@production", "Task", harness="echo").id, wait=20)
    assert run.state == "completed"
    assert run.profile.digest == directory.get("a@production").digest
