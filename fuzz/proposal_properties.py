"""Invariants of proposals: the three-way merge that applies and replays them, and their ids."""

import re

from directory.profile.errors import ParseError
from directory.profile.parser import parse_profile
from directory.proposals.records import make_proposal_id
from directory.proposals.text_merge import merge_file

_RESTRICTING_KEYS = ("tools", "disallowed_tools", "skills")
_BASE = "---\nname: A\n# why\ntools:\n  - Read\n  - Grep\nmodel: m\n---\nOne\n\nTwo\n\nThree\n"
SEEDS = [
    "\0".join(texts).encode()
    for texts in (
        (_BASE, _BASE.replace("One", "First"), _BASE.replace("Three", "Third")),
        (_BASE, _BASE.replace("  - Read\n", ""), _BASE.replace("model: m", "disallowed_tools: [Bash]")),
        (_BASE, _BASE.replace("Two", "Second"), "\ufeff" + _BASE.replace("\n", "\r\n").replace("A", "B")),
    )
]


def check_proposal(data):
    """Check the merge of `data`, which is a base, a proposed and a served text, separated by NULs."""
    assert re.fullmatch(r"([a-z0-9]+-)*0123abcd", make_proposal_id(data.decode(errors="ignore"), "0123abcd"))
    if data.count(b"\0") != 2:
        return
    base, proposed, served = data.split(b"\0")
    for path in ("agents/a.eval.yaml", "agents/a.md"):
        merged = merge_file(path, base, proposed, served)
        if merged is None:
            continue
        added_lines = (_split_lines(proposed) | _split_lines(served)) - _split_lines(base)
        assert added_lines <= _split_lines(merged), merged
        assert _split_lines(merged) <= _split_lines(proposed) | _split_lines(served), merged
    if merged is not None:
        _check_restrictions(proposed, served, merged)


def _split_lines(data):
    """Return the non-blank lines of `data`, without a byte order mark."""
    return {line.removeprefix("\ufeff".encode()).strip() for line in data.splitlines()} - {b""}


def _check_restrictions(*texts):
    """Check that a restriction which both sides have is also in the merged profile, unless that is invalid."""
    try:
        proposed, served, merged = (parse_profile(text.decode()) for text in texts)
    except (ParseError, UnicodeDecodeError):
        return
    for key in _RESTRICTING_KEYS:
        if proposed.values.get(key) and proposed.values.get(key) == served.values.get(key):
            assert merged.blocking_diagnostics or merged.values.get(key) == proposed.values[key], texts
