import pytest

from directory import InheritanceError, InvalidFileError, InvalidInputError, LimitError, NotFoundError
from tests.helpers import make_profile_text, write_file


def test_chain_resolves_with_parts_and_origins(profiles, root, agents):
    write_file(root / "prompts/style.md", "Be brief. 🧭\n")
    write_file(
        agents / "a.md", make_profile_text("Use {{language}}.", model="big", include="style", variables="{language: C}")
    )
    write_file(agents / "b.md", make_profile_text("B", extends="a", tools="Read, Bash"))
    write_file(agents / "c.md", make_profile_text("C", extends="b", variables="{language: Go}", description="Mine"))

    profile = profiles.get("c", raw=True)

    assert profile.system_prompt == profiles.prompt("c") == "Be brief. 🧭\n\nUse Go.\n\nB\n\nC"
    assert [(part.id, profile.system_prompt[part.start : part.end]) for part in profile.parts] == [
        ("style", "Be brief. 🧭"),
        ("a", "Use Go."),
        ("b", "B"),
        ("c", "C"),
    ]
    assert profile.chain == ["a", "b", "c"]
    assert profile.model == "big"
    assert profile.tools == ["Read", "Bash"]
    assert {key: profile.origins[key] for key in ("model", "tools", "variables.language")} == {
        "model": "a",
        "tools": "b",
        "variables.language": "c",
    }
    assert profile.raw == (agents / "c.md").read_text()
    assert profiles.get("c").raw is None


def test_prompt_defaults_to_iii_and_mode_is_prepended(profiles):
    assert profiles.prompt() == profiles.get("iii").system_prompt
    assert profiles.prompt(mode="ask") == profiles.get_system_prompt("ask").body + "\n\n" + profiles.prompt("iii")
    with pytest.raises(InvalidInputError, match="mode"):
        profiles.prompt(mode="plan")


def test_only_declared_variables_are_substituted_in_one_pass(profiles, agents):
    write_file(agents / "a.md", make_profile_text("{{x}} {{y}} {{z}}", variables="{x: 1, y: 2}"))
    assert profiles.prompt("a", variables={"x": "{{y}} & é", "y": ""}) == "{{y}} & é  {{z}}"
    assert profiles.prompt("a") == "1 2 {{z}}"
    with pytest.raises(InvalidInputError, match='no variable "z"'):
        profiles.prompt("a", variables={"z": "3"})


def test_broken_chain_is_readable_but_prompt_is_rejected(profiles, agents):
    write_file(agents / "a.md", make_profile_text("A", extends="gone", model="big"))
    write_file(agents / "b.md", make_profile_text("B", extends="a"))
    profile = profiles.get("b")
    assert profile.system_prompt == "B"
    assert profile.model is None
    assert profile.broken_link == "a"
    assert profile.inheritance_error.startswith('D415 invalid_input: "a" extends "gone"')
    assert [row.id for row in profiles.list().agents if row.inheritance_error] == ["a", "b"]
    with pytest.raises(InheritanceError) as raised:
        profiles.prompt("b")
    assert raised.value.code == "D415"
    assert str(raised.value) == profile.inheritance_error


@pytest.mark.parametrize("text", [make_profile_text(""), make_profile_text("{{x}}\n{{x}}", variables="{x: ''}")])
def test_empty_prompt_is_rejected_with_mode(profiles, agents, text):
    write_file(agents / "a.md", text)
    with pytest.raises(InheritanceError, match="empty prompt"):
        profiles.prompt("a", mode="ask")


def test_unknown_id_error_suggests_similar_ids(profiles, agents):
    write_file(agents / "reviewer.md", make_profile_text())
    with pytest.raises(NotFoundError, match=r"D410 not_found: .* Did you mean: reviewer\."):
        profiles.get("reveiwer")
    assert profiles.get("Reviewer").id == "reviewer"


@pytest.mark.parametrize("id", ["../secret", "..", "a/b", "a.md", "a b", "", "\0", "/etc/passwd"])
def test_id_cannot_escape_agents_directory(profiles, root, id):
    write_file(root / "secret.md", make_profile_text())
    write_file(root / "agents/a.md", make_profile_text())
    for operation in (
        profiles.get,
        profiles.source,
        profiles.history,
        profiles.delete,
        lambda id: profiles.create(id, make_profile_text()),
    ):
        with pytest.raises((InvalidInputError, NotFoundError)):
            operation(id)
    assert sorted(path.name for path in root.rglob("*")) == ["a.md", "agents", "secret.md"]


def test_invalid_file_is_listed_with_location_and_can_be_repaired(profiles, agents):
    text = make_profile_text(tools="[read")
    write_file(agents / "sample.md", text)
    write_file(agents / "fine.md", make_profile_text("Fine"))
    error = next(row.error for row in profiles.list().agents if row.id == "sample")
    assert error.code == "D417"
    assert error.path == str(agents / "sample.md")
    assert error.line == 3
    assert "not closed" in error.cause
    with pytest.raises(InvalidFileError, match=r"agents/sample\.md:3"):
        profiles.get("sample")
    assert profiles.prompt("fine") == "Fine"
    source = profiles.source("sample")
    assert source.content == text
    profiles.update("sample", make_profile_text(tools="[read]"), revision=source.revision)
    assert profiles.get("sample").tools == ["read"]


def test_invalid_file_shadows_lower_layers(profiles, agents):
    write_file(agents / "iii.md", "---\nname: x\ntools: [a]\ntools: [b]\n---\nMine")
    write_file(agents / "child.md", make_profile_text(extends="iii"))
    with pytest.raises(InvalidFileError, match="line 3 and line 4"):
        profiles.prompt()
    with pytest.raises(InheritanceError, match='"iii", which is invalid'):
        profiles.prompt("child")


def test_oversized_prompt_fails_only_its_profile(profiles, agents):
    write_file(agents / "bomb.md", make_profile_text("{{x}}" * 20_000, variables="{x: " + "y" * 100_000 + "}"))
    with pytest.raises(LimitError, match="4 MiB"):
        profiles.prompt("bomb")
    assert {row.id: row.error and row.error.code for row in profiles.list().agents} == {
        "bomb": "D413",
        "iii": None,
        "iii-minimal": None,
    }


def test_list_is_paginated(profiles, agents):
    for id in "abc":
        write_file(agents / f"{id}.md", make_profile_text())
    first = profiles.list(limit=2)
    second = profiles.list(limit=3, after=first.next)
    assert [row.id for row in first.agents + second.agents] == ["a", "b", "c", "iii", "iii-minimal"]
    assert second.next is None


def test_digest_depends_only_on_resolved_prompt_and_settings(profiles, agents):
    write_file(agents / "a.md", make_profile_text("One", model="m"))
    write_file(agents / "b.md", make_profile_text("Two", extends="a", description="Built up"))
    write_file(agents / "flat.md", make_profile_text("One\n\nTwo", model="m").replace("\n", "\r\n"))
    write_file(agents / "other.md", make_profile_text("One\n\nTwo", model="n"))
    digests = {row.id: row.digest for row in profiles.list().agents}
    assert digests["b"] == digests["flat"] == profiles.get("b").digest != digests["other"]


def test_skills_are_layered_and_unknown_skills_are_reported(profiles, root, home, agents):
    write_file(home / "skills/pdf/SKILL.md", "Mine")
    write_file(root / "skills/pdf/SKILL.md", "---\ndescription: Reads PDFs\n---\n# PDF\nThe project's")
    write_file(root / ".agents/skills/pdf/SKILL.md", "Repeated")
    write_file(root / ".agents/skills/sql/SKILL.md", "SQL")
    write_file(root / ".agents/skills/sql/notes.md", "Not a skill")
    write_file(agents / "a.md", make_profile_text(skills="pdf, sql/index, nonexistent"))
    assert [(row.id, row.title) for row in profiles.list_skills().skills] == [
        ("pdf/index", "PDF"),
        ("sql/index", "sql/index"),
    ]
    skill = profiles.get_skill("pdf")
    assert skill.id == "pdf"
    assert skill.body == "# PDF\nThe project's"
    assert skill.description == "Reads PDFs"
    assert profiles.get("a").unknown_skills == ["nonexistent"]
    with pytest.raises(NotFoundError):
        profiles.get_skill("nonexistent")
