"""Invariants of the parsers that hold for any input. Each check raises if one is violated."""

import json
import re
from contextlib import suppress
from io import BytesIO
from typing import get_args

import yaml

from directory import verify
from directory.profile.entries import to_json_value
from directory.profile.errors import ParseError
from directory.profile.field_parsers import parse_boolean_map, parse_field
from directory.profile.fields import PROFILE_KEYS, get_canonical_key
from directory.profile.frontmatter.delimiters import LINE_END, locate_frontmatter
from directory.profile.frontmatter.editor import edit_document, get_body, quote_repaired_values
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.profile.parser import parse_profile, parse_prompt
from directory.profile.prompt import assemble_prompt, compute_digest
from directory.profile.resolver import ResolvedProfile
from directory.reports.formatters import ReportFormat, render_report

POLICY = {
    "policy_id": "fuzz",
    "allowed_tools": {"Read": {"required_arguments": {"file_path": "str"}}, "Bash": {}},
    "unsafe_patterns": ["secret"],
    "budgets": {"max_total_cost_usd": 1},
}


def check_parsing(text):
    """Check that `text` is rejected at a line that exists, or parses the same with a BOM, CRLF or added quotes."""
    line_count = len(LINE_END.split(text))
    with suppress(ParseError):
        parse_prompt(text)
    try:
        document = parse_profile(text)
    except ParseError as error:
        assert 1 <= error.line <= line_count, error
        return
    for warning in document.diagnostics:
        assert 1 <= warning.line <= line_count, warning
    resolved = ResolvedProfile("id", document)
    compute_digest(assemble_prompt(resolved.segments, resolved.settings.variables), resolved.settings)

    if "\r" not in text:
        assert parse_profile("\ufeff" + text.replace("\n", "\r\n")) == document

    # Quoting the values that needed error recovery must give valid YAML with the same meaning.
    quoted_text = quote_repaired_values(text)
    reparsed = parse_profile(quoted_text)
    assert reparsed.values == document.values, quoted_text
    assert reparsed.extra == document.extra, quoted_text
    assert reparsed.body == document.body, quoted_text
    layout = locate_frontmatter(quoted_text)
    yaml.compose(quoted_text[layout.start : layout.end], Loader=yaml.CBaseLoader)


def check_editing(text, key, value, body):
    """Check that setting `key` to `value` is rejected or changes nothing else, and likewise for replacing `body`."""
    try:
        old_entries = _parse_entries(text)
        edited_text = edit_document(text, {key: value})
    except ParseError:
        return
    edited_key = get_canonical_key(key) or key
    new_entries = _parse_entries(edited_text)
    assert _has_value(edited_key, new_entries.get(edited_key), value), edited_text

    changed_keys = {edited_key}
    if edited_key == "tools" and "tools" in old_entries and parse_boolean_map(old_entries["tools"]):
        changed_keys.add("disallowed_tools")  # The denials of the replaced map move to this key.
    other_keys = [name for name in old_entries if name not in changed_keys]
    assert [name for name in new_entries if name not in changed_keys] == other_keys, edited_text
    for name in other_keys:
        old_entry = old_entries[name]
        new_entry = new_entries[name]
        assert to_json_value(new_entry.value) == to_json_value(old_entry.value), edited_text
        if not old_entry.is_repaired:
            assert edited_text[new_entry.start : new_entry.end] == text[old_entry.start : old_entry.end], edited_text

    old_layout = locate_frontmatter(text)
    new_layout = locate_frontmatter(edited_text)
    assert edited_text[: new_layout.start] == text[: old_layout.start], edited_text
    assert edited_text[new_layout.end :] == text[old_layout.end :], edited_text
    for comment in _find_standalone_comments(text, old_entries):
        assert comment in edited_text, edited_text
    assert edit_document(edited_text, {key: value}) == edited_text, edited_text

    assert edit_document(text, body=get_body(text)) == text
    text_with_new_body = edit_document(text, body=body)
    assert get_body(text_with_new_body) == LINE_END.sub("\n", body), text_with_new_body
    assert text_with_new_body.startswith(text[: old_layout.body_offset]), text_with_new_body


def check_transcript(data):
    """Check that `data` yields a report that renders in every format, and that unreadable input does not pass."""
    report = verify(BytesIO(data), policy=POLICY)
    if not report.reports:
        assert report.errors
        assert not report.passed
    outputs = {format_name: render_report(report, format_name) for format_name in get_args(ReportFormat)}
    json.loads(outputs["json"])


def _has_value(key, entry, value):
    """Return whether `entry` has `value` or, if `key` is a profile field, an equivalent spelling of it."""
    if entry is None:
        return value is None
    if to_json_value(entry.value) == value:
        return True
    return key in PROFILE_KEYS and parse_field(key, entry, []) == parse_field(key, entry._replace(value=value), [])


def _parse_entries(text):
    return parse_frontmatter(text, locate_frontmatter(text)).entries


def _find_standalone_comments(text, entries):
    """Return the comment lines of the frontmatter that are outside the span of every entry."""
    layout = locate_frontmatter(text)
    gap_starts = [layout.start - 1, *(entry.end for entry in entries.values())]
    gap_ends = [*(entry.start for entry in entries.values()), layout.end]
    comments = []
    for start, end in zip(gap_starts, gap_ends, strict=True):
        comments += re.findall(r"[\r\n] *(#[^\r\n]*)", text[start:end])
    return comments
