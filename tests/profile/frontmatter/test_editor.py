"""Editing keys and bodies while keeping every other byte."""

from functools import reduce

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from directory.profile.errors import ParseError
from directory.profile.frontmatter.editor import edit_document, get_body, parse_yaml_value, quote_repaired_values
from directory.profile.parser import parse_profile, parse_prompt

TEXT = """\ufeff
---
# Owned by the platform team
Name: 'Sample'
model:   old   # the cheap one
x-unknown: {keep:   me}
tools:
  # to look around
  - Read
  - Grep  # fast
  - Bash

# the rest
description: >
  Folded
  text

color: #fff
skills:
---
Body
"""
NO_TOOLS = "tools: []\n  # to look around\n  # fast"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        ({"model": "new"}, "old ", "new "),
        ({"model": "4.10"}, "old ", "'4.10' "),
        ({"name": "It's"}, "'Sample'", "'It''s'"),
        ({"description": "Two\nlines"}, "Folded\n  text", "Two\n\n  lines"),
        ({"color": "red"}, "#fff", "red"),
        ({"skills": ["a"]}, "skills:", "skills: [a]"),
        ({"tools": ["Read", "Grep", "Edit"]}, "- Bash", "- Edit"),
        ({"tools": []}, "tools:\n  # to look around\n  - Read\n  - Grep  # fast\n  - Bash", NO_TOOLS),
        ({"logo": "🧭"}, "skills:\n", "skills:\nlogo: 🧭\n"),
        ({"model": None}, "model:   old   #", "#"),
        ({"description": None}, "description: >\n  Folded\n  text\n", ""),
        ({"model": "old", "absent": None}, "", ""),
    ],
)
def test_edit_changes_only_bytes_of_its_key(change, old, new, line_end):
    assert edit_document(TEXT.replace("\n", line_end), change) == TEXT.replace(old, new).replace("\n", line_end)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("\n  # why\n  'a': Go  # now\n  b: c", {"a": "C", "b": "c"}, "\n  # why\n  'a': C  # now\n  b: c"),
        (
            "\n  a:\n    # why\n    b: 1 # x\n    c: 2",
            {"a": {"b": 3, "c": 2}},
            "\n  a:\n    # why\n    b: 3 # x\n    c: 2",
        ),
        ("\n  a:\n  - b # x\n  - c", {"a": ["b"]}, "\n  a:\n  - b # x"),
        ("\n  # why\n  - a  # x\n  - b", ["renamed", "b"], "\n  # why\n  - renamed  # x\n  - b"),
        ("\n  - a\n  # - off for now\n  - b # about b", ["a"], "\n  - a\n  # - off for now"),
        ("\n  - a # one\n  - a # two", ["a", "a", "b"], "\n  - a # one\n  - a # two\n  - b"),
        (" [\n  a, # one\n  'b #c', # two\n] # end", ["a"], " [\n  a, # one\n] # end"),
        (" | # why\n  # a heading\n  text", "new", " |- # why\n  new"),
        (" | # why\n  # a heading\n  text", 1, " 1\n  # why"),
        ("\n  # why\n  text # x", "new", "\n  # why\n  new # x"),
        ("\n  - a: 1 # x\n    b: 'c'", [{"a": 2, "b": "c"}], "\n  - a: 2 # x\n    b: 'c'"),
        ("\n  - a: 1\n    b: 'c'", [{"b": "c"}], "\n  - b: 'c'"),
        (" [a, # one\n  b]", ["a"], " [a # one\n      ]"),
        (" [ 'a', b ]", ["b", "a"], " [ b, 'a' ]"),
    ],
)
def test_changed_value_keeps_its_comments(old, value, new, line_end):
    text = f"---\nkey:{old}\nname: a\n---\n".replace("\n", line_end)
    expected = f"---\nkey:{new}\nname: a\n---\n".replace("\n", line_end)
    assert edit_document(text, {"key": value}) == expected


@pytest.mark.parametrize("key", ["permission:", "description:\u2028"])
def test_mapping_with_repaired_first_key_stays_mapping(key):
    text = f"---\n{key}\n  *: deny\n  # why\n  read: allow\n---\n"
    assert edit_document(text, {"model": "m"}) == text.replace("allow\n", "allow\nmodel: m\n")
    assert "  # why\n" in edit_document(text, {key.partition(":")[0]: "ask"})


def test_quoting_replaces_tabs_in_following_blank_lines():
    assert quote_repaired_values("---\nname: a: b\n \t\n \t# why\n---\n") == '---\nname: "a: b"\n  \n  # why\n---\n'


def test_no_break_space_is_part_of_value():
    text = "---\nmodel: a\xa0\ndescription: \xa0When: x\xa0\n---\n"
    assert edit_document(text, {"model": "b", "description": "c"}) == "---\nmodel: b\ndescription: c\n---\n"


def test_bom_after_delimiter_does_not_shift_offsets():
    assert edit_document("---\n\ufeffname: a\nmodel: b\n---\n", {"model": "c"}) == "---\n\ufeffname: a\nmodel: c\n---\n"


def test_new_key_uses_requested_spelling_and_existing_key_is_unchanged():
    changed = edit_document("---\nName: a\n---\n", {"name": "b", "disallowedTools": ["Bash"]})
    assert changed == "---\nName: b\ndisallowedTools: [Bash]\n---\n"


@pytest.mark.parametrize(
    ("text", "value"), [("team #4", "team #4"), ("#ops", "#ops"), ("[a, 1]", ["a", 1]), ("", None)]
)
def test_parse_yaml_value_keeps_whole_text(text, value):
    assert parse_yaml_value("owner", text) == value


@pytest.mark.parametrize(("key", "text"), [("owner", "a\nb: c"), ("owner", "a\n---\nb"), ("tools", "")])
def test_parse_yaml_value_rejects_lossy_input(key, text):
    with pytest.raises(ParseError):
        parse_yaml_value(key, text)


def test_removing_key_without_colon_keeps_following_comment():
    assert edit_document("---\nx:\n  ? a\n# why\nname: a\n---\n", unset=["x"]) == "---\n# why\nname: a\n---\n"


def test_batch_edit_equals_sequential_edits():
    changes = {"name": "N", "model": None, "tools": ["Grep"], "description": "D", "z": 1, "skills": None, "a": 2}
    sequential_result = reduce(lambda text, change: edit_document(text, dict([change])), changes.items(), TEXT)
    assert sequential_result != TEXT
    assert edit_document(TEXT, changes) == sequential_result


def test_multiline_description_is_quoted_only_if_it_would_absorb_new_key():
    text = "---\nname: a\ndescription: When: x\nuser: y\n---\n"
    assert edit_document(text, {"model": "m"}) == text.replace("y\n", "y\nmodel: m\n")
    assert edit_document(text, {"owner": "me"}) == '---\nname: a\ndescription: "When: x\\nuser: y"\nowner: me\n---\n'


def test_value_that_includes_comment_text_replaces_comment():
    text = "---\ndescription: Fixes issue #12 fast\nmodel: a #cheap\n---\n"
    assert edit_document(text, {"description": "Fixes issue #12 fast", "model": "b"}) == (
        "---\ndescription: 'Fixes issue #12 fast'\nmodel: b #cheap\n---\n"
    )


def test_quoting_repairs_produces_equivalent_valid_yaml():
    text = "---\nname: a: b\ndescription: When: x\nuser: y\ntools: [*]\ncolor: #fff or red # why\n---\n"
    fixed = quote_repaired_values(text)
    assert yaml.safe_load(fixed.split("---")[1])["color"] == "#fff or red"
    assert parse_profile(fixed).values == parse_profile(text).values


def test_body_edit_keeps_line_endings_of_unchanged_lines():
    text = "---\r\nname: a\r\n---\r\none\ntwo\r\nthree\n"
    assert edit_document(text, body=get_body(text)) == text
    assert edit_document(text, body="one\n2\nthree\n") == text.replace("two", "2")
    assert edit_document("---\nname: a\n---", body="New") == "---\nname: a\n---\nNew"
    assert get_body(edit_document("---\nname: a\n---\none\rtwo", body="one\n\ntwo")) == "one\n\ntwo"


def test_body_that_resembles_frontmatter_stays_body():
    body = "---\nname: example\n---\nText"
    assert str(parse_prompt(edit_document("Old", body=body, requires_frontmatter=False)).body) == body


SCALARS = st.text(max_size=12) | st.sampled_from(["no", "1e3", "~", "a: b", "#x", "*", "- a", "---", "{{x}}", " "])
VALUES = st.recursive(
    SCALARS | st.booleans() | st.integers(-(10**15), 10**15) | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(SCALARS.filter(lambda key: key != "<<"), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(first=VALUES, second=VALUES)
def test_any_value_round_trips_and_unset_restores_text(first, second):
    changed = edit_document(edit_document(TEXT, {"other": first}), {"other": second})
    assert parse_profile(changed).extra["other"] == second
    assert edit_document(changed, unset=["other"]) == TEXT
