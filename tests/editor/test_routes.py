"""The routes behind the editor, without a browser."""

import pytest

from directory import ConflictError, NotFoundError
from tests.helpers import REPOSITORY_ROOT, make_http_client, make_profile_text, write_file


def test_static_files_are_public_revalidated_and_have_a_strict_csp(server):
    with make_http_client(server.url, token=None) as guest:
        proxied = {"X-Forwarded-For": "192.0.2.1"}  # Behind a proxy, reads need a token.
        page = guest.get("/", headers=proxied)
        assert page.text == (REPOSITORY_ROOT / "ui" / "index.html").read_text()
        assert "no-cache" in page.headers["cache-control"]
        assert page.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert guest.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
        script = guest.get("/ui/js/main.js", headers={"Accept-Encoding": "identity"})
        assert script.headers["content-type"] == "text/javascript; charset=utf-8"
        assert "content-encoding" not in script.headers
        assert guest.get("/ui/%2e%2e/pyproject.toml").status_code == 404
        assert guest.get("/v1/editor/outline", headers=proxied).status_code == 401
        guest_access = guest.get("/v1/access", headers=proxied).json()
    assert {key: value for key, value in guest_access.items() if value} == {"role": "guest"}
    expected = {"read": True, "write": True, "run": False, "role": "writer", "read_only": False, "private": True}
    assert expected.items() <= server.http.get("/v1/access").json().items()


def test_outline_since_cursor_lists_only_changed_profiles(directory, agents):
    for id, keys in {"base": {}, "child": {"extends": "base"}, "other": {}}.items():
        write_file(agents / f"{id}.md", make_profile_text(**keys))
    full_outline = directory.outline()
    assert len(full_outline.agents) == 5
    assert full_outline.gone is None
    directory.delete("base")
    changes = directory.outline(since=full_outline.cursor)
    assert {summary.id: summary.trouble for summary in changes.agents} == {"child": "broken"}
    assert changes.gone == ["base"]
    assert directory.outline(since="another-start").gone is None


def test_parents_lists_exactly_the_ids_that_break_no_chain(directory, agents):
    for number in range(9):
        write_file(agents / f"p{number}.md", make_profile_text(**{"extends": f"p{number - 1}"} if number else {}))
    write_file(agents / "a.md", make_profile_text())
    write_file(agents / "b.md", make_profile_text(extends="a"))
    write_file(agents / "iii.md", make_profile_text(extends="iii"))
    write_file(agents / "orphan.md", make_profile_text(extends="gone"))
    ids = [row.id for row in directory.list().agents]
    for id, descendant_id in (("a", "b"), ("b", "b"), ("iii", "iii")):
        listed_ids = directory.parents(id).ids
        original = directory.source(id).content
        expected_ids = []
        for parent in ids:
            write_file(agents / f"{id}.md", make_profile_text(extends=parent))
            if not directory.get(descendant_id).inheritance_error:
                expected_ids.append(parent)
        write_file(agents / f"{id}.md", original)
        assert listed_ids == expected_ids
    assert set(ids) - set(directory.parents().ids) == {"p8", "orphan"}


@pytest.mark.parametrize(
    ("name", "id"),
    [("Q&A -- Bot!", "q-a-bot"), ("Révision", "révision"), ("iii", "iii-2"), ("?", "untitled"), ("x" * 99, "x" * 56)],
)
def test_new_draft_gets_an_unused_id(directory, name, id):
    draft = directory.draft("agents", new=True, set={"name": name}, body="Hello.")
    assert draft.id == id
    assert draft.error is None
    assert directory.create(draft.id, draft.review.content).name == name


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"set": {"name": None}}, "name"),
        ({"set": {"variables": {"{x}": ""}}}, "variables"),
        ({"set": {"extends": "a, b"}}, "extends"),
        ({"yaml": {"policy": "a: [b"}}, "policy"),
        ({"yaml": {"Model": "x"}}, "Model"),
        ({"body": " "}, "body"),
        ({"rows": {"variables": [("", "No name.")]}}, "variables"),
        ({"rows": {"variables": [("a", "1"), ("a", "2")]}}, "variables"),
        ({"rows": {"extra": [("a", " ")]}}, "extra"),
        ({"rows": {"extra": [("policy", "{}")]}}, "extra"),
    ],
)
def test_rejected_draft_names_its_field_and_has_a_form(directory, agents, edits, key):
    write_file(agents / "a.md", make_profile_text())
    draft = directory.draft("agents", "a", **edits)
    assert draft.error.key == key
    assert draft.changed
    assert draft.review.form.values == {"name": "Test"}


def test_unchanged_form_preserves_every_byte(directory, agents):
    text = "\ufeff---\r\nname: no\r\nskills: a, b\r\ntools: {Add: [x]}\r\nz: [1]\r\n"
    text += "policy:\r\n  a: 1 # b\r\n---\r\n\r\nA\nB\r\n\r\n"
    write_file(agents / "a.md", text)
    review = directory.draft("agents", "a").review
    reapplied = directory.draft(
        "agents", "a", text=review.text, set=review.form.values, yaml=review.form.yaml, body="A\nB"
    )
    assert not reapplied.changed
    assert reapplied.review.content == text


def test_form_locks_opencode_switches_and_rejects_invalid_utf8(directory, agents):
    write_file(agents / "switches.md", make_profile_text(tools="{bash: false}"))
    assert directory.draft("agents", "switches").review.form.locked == ["tools", "disallowed_tools"]
    write_file(agents / "latin.md", make_profile_text("Café").encode("latin-1"))
    decoded = directory.draft("agents", "latin")
    assert decoded.error.rule == "not-utf8"
    assert decoded.error.line == 4
    assert directory.draft("agents", "latin", text=make_profile_text("Café")).error is None


def test_undecodable_byte_is_never_saved_as_a_replacement_character(directory, agents):
    path = write_file(agents / "latin.md", make_profile_text("Café").encode("latin-1"))
    decoded = directory.source("latin").content
    assert directory.draft("agents", new=True, content=decoded).error.rule == "not-utf8"
    write_file(path, make_profile_text("Café"))
    assert directory.draft("agents", "latin", text=decoded).error.rule == "not-utf8"
    path.unlink()
    assert directory.draft("agents", "latin", content=decoded).error.rule == "not-utf8"
    write_file(path, decoded)  # Now the file itself contains U+FFFD.
    assert directory.draft("agents", "latin", set={"name": "B"}).error is None


BASE_KEYS = {"body": "One.\nTwo.\nThree.", "tools": "[Read, Bash]", "variables": "{a: x, b: y}", "own": 1}


@pytest.mark.parametrize(
    ("local", "remote", "expected"),
    [
        ({"body": "1.\nTwo.\nThree."}, {"body": "One.\n2.\nThree."}, {"body": "1.\n2.\nThree."}),
        ({"body": "1.\nTwo.\nThree."}, {"body": "Uno.\nTwo.\n3."}, {"body": "1.\nTwo.\n3."}),
        ({"set": {"name": "Test"}}, {"name": "Theirs"}, {"name": "Theirs"}),
        ({"set": {"tools": ["Read", "Bash", "Grep"]}}, {"tools": "[Read]"}, {"tools": "[Read, Grep]"}),
        ({"rows": {"variables": [("a", "m")]}}, {"variables": "{a: x, b: y, c: t}"}, {"variables": "{a: m, c: t}"}),
        ({"rows": {"extra": [("own", "1"), ("m", "3")]}}, {"own": 2}, {"own": 2, "m": 3}),
        ({"text": make_profile_text(**BASE_KEYS | {"own": 2})}, {"body": "New."}, {"own": 2, "body": "New."}),
        ({"body": "Mine."}, {"name": "["}, {"body": "Mine."}),
    ],
)
def test_merge_keeps_the_changes_of_both_sides(directory, agents, local, remote, expected):
    write_file(agents / "a.md", make_profile_text(**BASE_KEYS | remote))
    merged = directory.draft("agents", "a", content=make_profile_text(**BASE_KEYS), merge=True, **local)
    reapplied = directory.draft("agents", "a", content=merged.merge.content, **merged.merge.edits.model_dump())
    assert merged.review.content == reapplied.review.content == make_profile_text(**BASE_KEYS | expected)


@pytest.mark.parametrize("remote", [make_profile_text(model="large"), "Unreadable."])
def test_merge_keeps_invalid_edits(directory, agents, remote):
    write_file(agents / "a.md", remote)
    local = {"yaml": {"policy": "a: [b"}, "rows": {"variables": [("", "No name.")]}}
    merged = directory.draft("agents", "a", content=make_profile_text(), merge=True, **local).merge
    assert merged.edits.model_dump(exclude={"text"}) == local


def test_preview_marks_placeholders_but_not_code(directory, agents):
    write_file(
        agents / "a.md", make_profile_text("{{a}} {{b}} {{ a }} ${{ c }} {{margin: 0}}", variables="{a: '{{d}}'}")
    )
    draft = directory.draft("agents", "a")
    phrases = draft.passages[0].phrases
    assert [(item.variable, item.missing) for item in phrases if item.variable] == [
        ("a", False),
        ("b", True),
        (" a ", True),
    ]
    assert "".join(item.text for item in phrases) == draft.prompt == directory.prompt("a")


def test_queries_reject_read_only_and_missing_files(directory):
    with pytest.raises(ConflictError):
        directory.removal("agents", "iii")
    with pytest.raises(NotFoundError):
        directory.past_version("agents", "iii", "0" * 16)
    with pytest.raises(NotFoundError):
        directory.draft("system-prompts", "missing")


def test_unsatisfiable_policy_is_a_warning_on_the_policy_field(directory, agents):
    write_file(agents / "base.md", make_profile_text(policy="{sequence: {forbidden_tools: [Bash]}}"))
    write_file(agents / "a.md", make_profile_text(extends="base"))
    assert directory.draft("agents", "a").warnings == []
    (warning,) = directory.draft("agents", "a", yaml={"policy": "sequence:\n  required_tools: [Bash]"}).warnings
    assert warning.key == "policy"
    assert "Bash" in warning.message


def test_warning_has_the_canonical_key_of_its_line(directory, agents):
    write_file(agents / "a.md", make_profile_text(description="Use when: asked", disallowedTools="Read Write"))
    assert [item.key for item in directory.draft("agents", "a").warnings] == ["description", "disallowed_tools"]
