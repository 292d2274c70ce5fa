"""The format fuzzers' checks on their seeds, and the inputs on which they have failed."""

import pytest

from directory.backends.lock_file import parse_lock_file
from directory.errors import InvalidFileError
from directory.evals.parser import parse_eval_file
from directory.profile.errors import ParseError
from directory.proposals.text_merge import merge_file
from directory.sources.manifest import SourceRequest, edit_manifest, parse_manifest
from directory.transcripts.parser import parse_transcript
from fuzz import format_properties, format_seeds, proposal_properties
from fuzz.seeds import SESSION_RECORDS


@pytest.mark.parametrize("data", format_seeds.SECTIONS)
def test_section_invariants_hold_for_seeds(data):
    parent_text, child_text = data.decode().split("\0")
    format_properties.check_headings(parent_text)
    format_properties.check_section_edits(parent_text, child_text)


@pytest.mark.parametrize("data", format_seeds.EVAL_FILES)
def test_eval_invariants_hold_for_seeds(data):
    text, value = data.decode().split("\0")
    assert parse_eval_file(text).cases
    format_properties.check_eval_file(text, value)


def test_lock_and_skill_invariants_hold_for_seeds():
    assert parse_lock_file(format_seeds.LOCK_FILES[0]).sources
    format_properties.check_lock_file(format_seeds.LOCK_FILES[0])
    for data in format_seeds.SKILL_FILES:
        format_properties.check_skill(data)


@pytest.mark.parametrize("data", format_seeds.RELEASES, ids=["promotion", "canary", "rollback"])
def test_seed_release_is_served(data):
    assert "Greet you." in format_properties.check_release(data).system_prompt


@pytest.mark.parametrize("data", proposal_properties.SEEDS)
def test_seed_proposal_merges(data):
    assert merge_file("a.md", *data.split(b"\0"))
    proposal_properties.check_proposal(data)


@pytest.mark.parametrize("records", SESSION_RECORDS)
def test_seed_session_has_steps(records):
    assert parse_transcript(records[0] if len(records) == 1 else records, "t").steps


@pytest.mark.parametrize("data", format_seeds.MANIFESTS)
def test_source_is_added_to_each_manifest_layout(data):
    expected = parse_manifest(data) | {"new": SourceRequest(url="../new")}
    assert parse_manifest(edit_manifest(data, expected)) == expected
    format_properties.check_manifest(data)


def test_manifest_edit_removes_unset_keys():
    expected = {"a": SourceRequest(url="../a")}
    assert parse_manifest(edit_manifest(format_seeds.MANIFESTS[0], expected)) == expected


@pytest.mark.parametrize("value", [b'"v1"', b'"c"', b'"agents/a.md"'])
def test_lock_file_with_lone_surrogate_is_rejected(value):
    with pytest.raises(InvalidFileError, match="is invalid"):
        parse_lock_file(format_seeds.LOCK_FILES[0].replace(value, rb'"\ud800"'))


def test_control_character_in_eval_file_is_reported_at_its_line():
    with pytest.raises(ParseError, match=r"U\+001B") as caught:
        parse_eval_file("cases:\n- id: 🧭🧭🧭🧭\n  task: \x1b\n\n\n")
    assert caught.value.line == 3


@pytest.mark.parametrize("data", [b'{"version": "2"}', b'{"version": 2.0}'])
def test_lock_file_with_non_integer_version_is_rejected(data):
    with pytest.raises(InvalidFileError, match="version"):
        parse_lock_file(data)
