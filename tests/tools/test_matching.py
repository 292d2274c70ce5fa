"""Comparing tool entries by capability and pattern."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from directory.tools.matching import forbids_entry, is_covered_by, remove_denied_tools

ENTRIES = [
    *("*", "Bash", "bash", "Bash(git *)", "bash(git:*)", "Edit", "edit", "Write", "Read(a/[id].md)", "Read(docs/)"),
    *("WebFetch(domain:a.org)", "mcp__*", "mcp__git", "mcp__git__*", "mcp__git__push", "mcp__git__push(x)", "mcp"),
]
LISTS = st.lists(st.sampled_from(ENTRIES))


@given(LISTS, LISTS)
def test_remove_denied_tools_matches_pairwise_comparison(tools, denials):
    expected = [tool for tool in tools if not any(forbids_entry(denial, tool) for denial in denials)]
    assert remove_denied_tools(tools, denials) == tuple(expected)


@pytest.mark.parametrize("entry", ENTRIES)
def test_entry_is_within_itself(entry):
    assert is_covered_by(entry, [entry])


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("Bash(git log:*)", "bash(git *)"),
        ("Bash(git:*)", "Bash"),
        ("Read(docs/a/**)", "view(docs/**)"),
        ("WebFetch(domain:www.a.org)", "WebFetch(domain:*.a.org)"),
        ("mcp__git__push", "mcp__git"),
        ("Edit", "apply_patch"),
    ],
)
def test_narrower_entry_is_within_wider_entry(narrow, wide):
    assert is_covered_by(narrow, [wide])
    assert not is_covered_by(wide, [narrow])
