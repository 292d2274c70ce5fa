"""The sections that a draft offers, and the edits that "Override" and "Remove" make."""

import pytest

from directory import InvalidInputError
from tests.helpers import make_profile_text, write_file

BASE = "# Rules\n## Security\nNone.\n## Review\nRead.\n### Testing\nR.\n## Build é\n### Testing\n{{tool}}"


@pytest.fixture(autouse=True)
def base(agents):
    write_file(agents / "base.md", make_profile_text(BASE, sections="{lock: Security}", variables="{tool: make}"))


def get_draft(directory, body="", **keys):
    content = make_profile_text(body, extends="base", **keys)
    return directory.draft("agents", "child", new=True, content=content, html=True)


def list_spans(draft):
    return [span for segment in draft.passages for span in segment.phrases]


def test_preview_offers_the_sections_that_no_lock_or_edit_covers(directory):
    draft = get_draft(directory, "### Testing\nNew.", sections="{replace: [Review > Testing]}")
    spans = list_spans(draft)
    assert {span.section: span.text for span in spans if span.section} == {
        "Build é": "## Build é\n",
        "Build é > Testing": "### Testing\n",
    }
    assert [span.text for span in spans if span.locked_by == "base"] == ["## Security\nNone.\n## Review\nRead."]
    assert [segment.local for segment in draft.passages] == [False, True, False]
    assert '<h3 data-section="Build é &gt; Testing">' in draft.passages[2].html


def test_broken_draft_still_has_the_inherited_choices(directory):
    draft = get_draft(directory, sections="{remove: [Typo]}")
    assert draft.broken.key == "sections"
    assert draft.sections.editable == ["Review", "Review > Testing", "Build é", "Build é > Testing"]
    assert draft.inherited.variables == {"tool": "make"}


def test_overrides_leave_the_prompt_unchanged_until_they_are_edited(directory):
    draft = get_draft(directory, "Last.")
    expected = draft.prompt
    for name in ("Review > Testing", "Build é > Testing"):
        edit = directory.plan_section_edit("child", draft.review.content, "replace", name)
        changes = {"set": {"sections": edit.sections}, "body": edit.body}
        draft = directory.draft("agents", "child", new=True, content=draft.review.content, **changes)
        assert draft.prompt == expected
        assert draft.body_without_copy is None
    assert edit.body == "Last.\n\n### Testing\nR.\n\n## Build é\n\n### Testing\n{{tool}}"


def test_override_uses_a_heading_that_the_body_already_repeats(directory):
    edit = directory.plan_section_edit(
        "child", make_profile_text("## Review\nNew.", extends="base"), "replace", "Review"
    )
    assert edit.sections == {"replace": ["Review"]}
    assert edit.body == "## Review\nNew."


@pytest.mark.parametrize(("name", "message"), [("Rules", "locks"), ("Testing", "matches 2"), ("Reviw", "Did you mean")])
def test_edit_of_an_unusable_name_is_rejected(directory, name, message):
    with pytest.raises(InvalidInputError, match=message):
        directory.plan_section_edit("child", make_profile_text(extends="base"), "remove", name)


def test_required_variable_is_not_marked_as_missing(directory):
    spans = list_spans(get_draft(directory, "{{customer}} {{other}}", required_variables="customer"))
    assert [span.variable for span in spans if span.required] == ["customer"]
    assert [span.variable for span in spans if span.missing] == ["other"]


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        (
            "sections:\n  Remove: Review # why\n  lock:\n    - 'Rules'\n",
            {"sections": {"lock": ["Rules", "Build"], "remove": ["Review"]}},
            "sections:\n  Remove: Review # why\n  lock:\n    - 'Rules'\n    - 'Build'\n",
        ),
        ("include: {Add: [A]}\n", {"include": ["a", "b"]}, "include: {Add: [A, b]}\n"),
        ("required_variables: a, b\n", {"required_variables": ["a", "b", "c"]}, "required_variables: a, b, c\n"),
    ],
)
def test_form_edit_keeps_the_style_of_the_key(directory, old, change, new):
    draft = directory.draft("agents", new=True, content=f"---\nname: A\n{old}---\nBody.\n", set=change)
    assert draft.review.content == f"---\nname: A\n{new}---\nBody.\n"
