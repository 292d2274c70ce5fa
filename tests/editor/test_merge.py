"""Three-way merges, through the operation that the conflict view calls."""

import random

import pytest

from directory.text.diff import ConflictRegion, merge_lines
from tests.helpers import make_profile_text, write_file

LONG_TEXT = " ".join(f"line{number}" for number in range(3000))


@pytest.fixture
def merge(directory, agents):
    """Return a function that merges `edits` of `base` into `theirs`, choosing `side` in each conflict."""

    def merge_draft(base, theirs, side="mine", **edits):
        write_file(agents / "a.md", theirs)
        conflicts = directory.draft("agents", "a", content=base, merge=True, **edits).merge.conflicts
        choices = {conflict.id: side for conflict in conflicts}
        return directory.draft("agents", "a", content=base, merge=True, choices=choices, **edits)

    return merge_draft


def make_body(words):
    return words.replace(" ", "\n")


@pytest.mark.parametrize(
    ("key", "base", "mine", "theirs", "merged"),
    [
        ("tools", "[Bash, Write]", ["Bash"], "[Write]", []),
        ("disallowed_tools", None, ["Bash"], "[Write]", ["Write", "Bash"]),
        ("include", "[f, g]", ["g", "f"], "[f, g, h]", ["g", "f", "h"]),
        ("include", "[f, g]", ["f", "g", "h"], "[g, f]", ["g", "f", "h"]),
        ("tools", None, {"add": ["LS"]}, "{remove: [Bash]}", {"add": ["LS"], "remove": ["Bash"]}),
    ],
)
def test_lists_merge_by_name(merge, key, base, mine, theirs, merged):
    result = merge(
        make_profile_text(**{key: base} if base else {}), make_profile_text(**{key: theirs}), set={key: mine}
    ).merge
    assert result.conflicts == []
    assert result.edits.set[key] == merged


@pytest.mark.parametrize(
    ("key", "base", "mine", "theirs"),
    [
        ("model", None, "large", "small"),
        ("model", "old", None, "small"),
        ("tools", None, [], "[Bash]"),
        ("tools", '"*"', ["Read"], "[Bash, Write]"),
        ("tools", None, {"add": ["Bash"]}, "{remove: [Bash]}"),
        ("skills", "[a, b]", ["a"], "[b]"),
        ("disallowed_tools", "[Bash]", None, "[Bash, Write]"),
        ("include", "[f, g, h]", ["g", "f", "h"], "[f, h, g]"),
    ],
)
def test_key_changed_by_both_is_a_conflict(merge, key, base, mine, theirs):
    texts = (make_profile_text(**{key: base} if base else {}), make_profile_text(**{key: theirs}))
    result = merge(*texts, set={key: mine}).merge
    assert [conflict.field for conflict in result.conflicts] == [key]
    assert result.edits.set[key] == mine
    assert merge(*texts, "theirs", set={key: mine}).review.content == texts[1]


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "merged"),
    [
        ("a b c", "a mine b c", "A B C", "A mine B C"),
        ("a b c", "a B c", "a B C", "a B C"),
        ("a b c", "a c", "a b c d", "a c d"),
        pytest.param(LONG_TEXT, f"mine {LONG_TEXT}", f"{LONG_TEXT} theirs", f"mine {LONG_TEXT} theirs", id="long"),
    ],
)
def test_changes_to_different_lines_merge_without_conflict(merge, base, mine, theirs, merged):
    draft = merge(make_profile_text(make_body(base)), make_profile_text(make_body(theirs)), body=make_body(mine))
    assert draft.merge.conflicts == []
    assert draft.review.content == make_profile_text(make_body(merged))


@pytest.mark.parametrize("in_source", [False, True])
@pytest.mark.parametrize(
    ("side", "merged"),
    [("mine", "A b tabs c D"), ("theirs", "A b spaces four c D"), ("both", "A b spaces four tabs c D")],
)
def test_contradictory_lines_are_a_conflict(merge, in_source, side, merged):
    mine = make_body("A b tabs c d")
    edits = {"text": make_profile_text(mine)} if in_source else {"body": mine}
    draft = merge(
        make_profile_text(make_body("a b indent c d")),
        make_profile_text(make_body("a b spaces four c D")),
        side,
        **edits,
    )
    (conflict,) = draft.merge.conflicts
    assert conflict.model_dump(exclude={"id"}) == {
        "field": "body",
        "line": 3,
        "context": "b",
        "base": "indent",
        "mine": "tabs",
        "theirs": "spaces\nfour",
        "allows_both": True,
    }
    assert draft.review.content == make_profile_text(make_body(merged))


@pytest.mark.parametrize(("side", "model"), [("mine", "large"), ("theirs", "small")])
def test_key_added_by_both_on_different_lines_keeps_their_paragraph(merge, side, model):
    base = "---\nname: A\ncolor: red\n---\nOne.\n"
    theirs = "---\r\nname: A\r\ncolor: red # why\r\nmodel: small\r\n---\r\nOne.\r\n\r\nTheirs.\r\n"
    draft = merge(base, theirs, side, text=base.replace("color", "model: large\ncolor"))
    assert [conflict.field for conflict in draft.merge.conflicts] == ["model"]
    assert draft.review.content == theirs.replace("small", model)


def test_rule_added_by_both_to_a_policy_is_a_conflict_and_not_a_repeated_key(merge):
    base = make_profile_text(policy="\n  a: 1")
    draft = merge(base, make_profile_text(policy="\n  a: 1\n  b: theirs"), yaml={"policy": "b: mine\na: 1"})
    assert [conflict.theirs for conflict in draft.merge.conflicts] == ["a: 1\nb: theirs"]


@pytest.mark.parametrize("key", ["tools", "skills"])
def test_removals_in_source_that_together_empty_a_list_are_a_conflict(merge, key):
    base = f"---\nname: A\n{key}:\n  - a\n  - b\n---\nBody.\n"
    mine = base.replace("  - a\n", "")
    draft = merge(base, base.replace("  - b\n", ""), text=mine)
    assert [conflict.field for conflict in draft.merge.conflicts] == [key]
    assert draft.review.content == mine


def test_variables_conflict_by_name(merge):
    rows = {"variables": [("a", "mine"), ("b", "2")]}
    draft = merge(
        make_profile_text(variables="{a: x, b: 1}"),
        make_profile_text(variables="{a: t, b: 1, c: 3}"),
        "theirs",
        rows=rows,
    )
    assert [conflict.field for conflict in draft.merge.conflicts] == ["variables.a"]
    assert draft.review.content == make_profile_text(variables="{a: t, b: 2, c: 3}")


@pytest.mark.parametrize(("side", "expected"), [("mine", make_profile_text("Mine.")), ("theirs", "---\nname: [\n")])
def test_unreadable_saved_file_is_a_conflict(merge, side, expected):
    draft = merge(make_profile_text(), "---\nname: [\n", side, body="Mine.")
    assert [conflict.field for conflict in draft.merge.conflicts] == ["text"]
    assert draft.review.content == expected


def test_conflict_id_changes_with_their_text(merge):
    ids = {
        merge(make_profile_text("a"), make_profile_text(theirs), body="b").merge.conflicts[0].id
        for theirs in ("c", "d")
    }
    assert len(ids) == 2


def test_random_merges_drop_no_added_line_and_restore_no_removed_one():
    rng = random.Random(0)
    base = [f"base{index}" for index in range(8)]

    def edit_lines(prefix):
        lines = [line for line in base if rng.random() < 0.8]
        for index in range(rng.randrange(4)):
            lines.insert(rng.randint(0, len(lines)), f"{prefix}{index}")
        return lines

    for _ in range(500):
        mine = edit_lines("mine")
        theirs = edit_lines("theirs")
        merged = []
        conflicting = []
        for region in merge_lines(base, mine, theirs):
            if isinstance(region, ConflictRegion):
                conflicting += region.local + region.remote
            else:
                merged += region
        expected = {line for line in mine + theirs if line not in base or (line in mine and line in theirs)}
        assert set(merged) <= expected <= set(merged + conflicting)
        assert len(merged) == len(set(merged))


@pytest.mark.parametrize("replacement", ["", "  c,\n"], ids=["removed", "replaced"])
def test_source_merge_does_not_empty_the_skills_list(merge, replacement):
    base = "---\nskills: [\n  a,\n  # Optional\n  b,\n]\n---\nText\n"
    local = base.replace("  a,\n", "").replace("  b,\n", replacement or "  b,\n")
    draft = merge(base, base.replace("  b,\n", ""), "theirs", text=local)
    assert [conflict.field for conflict in draft.merge.conflicts] == ["skills"]
    assert draft.resolution.skills == ["a"]
