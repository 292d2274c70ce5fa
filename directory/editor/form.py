"""Converting a file to the fields of the web editor's form, and applying the form's edits to the file.

A row is a name-value pair in one of the form's two lists: `variables`, or `extra` for the keys without a form field.
"""

import re
import sys
from contextlib import suppress
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from directory.backends.cached_file import parse_content
from directory.backends.resource_kinds import AGENTS, ResourceKind
from directory.models.editor import DraftEdits, FormState, RowField
from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import ParseError
from directory.profile.field_parsers import ListEdit
from directory.profile.fields import III_KEYS, PROFILE_KEYS, get_canonical_key
from directory.profile.frontmatter.delimiters import locate_frontmatter, locate_optional_frontmatter
from directory.profile.frontmatter.editor import edit_document, get_body, parse_yaml_value, rename_key
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.profile.frontmatter.verbatim import read_verbatim, write_verbatim
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.limits import read_limits
from directory.profile.parser import Document
from directory.profile.template import encode_utf8
from directory.text.formatting import quote_for_message

_YAML_KEYS = ("policy", *III_KEYS)
"""The profile fields that the form shows as YAML."""

_BLANK_LINES_PATTERN = re.compile(r"(?:[ \t]*\n)*")


class EditResult(NamedTuple):
    """A file's text after applying all valid edits. If an edit failed, `error` and `failed_key` describe it."""

    text: str
    error: ParseError | None = None
    failed_key: str | None = None


class _BodyParts(NamedTuple):
    """A body, split into its leading blank lines, the text that the form shows, and its trailing newlines."""

    leading_blank_lines: str
    displayed_text: str
    trailing_newlines: str


def read_form(kind: ResourceKind, text: str) -> FormState | None:
    """Return the form fields of the file `text`, or None if it cannot be parsed."""
    document = parse_content(kind, encode_utf8(text)).document
    if not isinstance(document, Document):
        return None
    values = {key: _to_form_value(value) for key, value in document.values.items() if key not in _YAML_KEYS}
    if document.removed_fragments:
        values["include"] = _to_form_value(ListEdit(document.values["include"], document.removed_fragments))
    frontmatter_entries = _parse_entries(text, kind)
    verbatim_yaml_by_key = read_verbatim(text, frontmatter_entries)
    yaml_by_key = {}
    for key, value in document.extra.items():
        yaml_by_key[key] = verbatim_yaml_by_key.get(get_canonical_key(key) or key) or to_yaml(value)
    read_only_keys = []
    if kind is AGENTS:
        for key in _YAML_KEYS:
            if verbatim_yaml_by_key.get(key) or key in document.values:
                yaml_by_key[key] = verbatim_yaml_by_key.get(key) or format_block_yaml(document.values[key])
        # In OpenCode's format, one mapping of tool names to booleans defines both `tools` and `disallowed_tools`.
        # Rewriting it from one form field would drop the denied tools, so make both fields read-only.
        if read_limits(frontmatter_entries, list(document.extra)).restricts_tools:
            read_only_keys = ["tools", "disallowed_tools"]
    return FormState(
        values=values, yaml=yaml_by_key, body=_split_body(kind, text).displayed_text, locked=read_only_keys
    )


def format_block_yaml(value: Any) -> str:
    """Serialize `value` as YAML for a multi-line text box."""
    if not isinstance(value, dict) or not value:
        return to_yaml(value)
    is_nested = any(isinstance(item, list | dict) for item in value.values())
    flow_style = None if is_nested else False
    yaml_text = yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True, default_flow_style=flow_style, width=sys.maxsize
    )
    return yaml_text.strip()


def get_rows(form: FormState, field: RowField) -> dict[str, str]:
    """Return the names and values that `form` shows in the key-value list `field`."""
    if field == "variables":
        return dict(form.values.get(field, {}))
    return {key: yaml_text for key, yaml_text in form.yaml.items() if key != "policy"}


def partition_rows(field: RowField, rows: list[tuple[str, str]]) -> tuple[dict[str, str], dict[tuple[str, str], str]]:
    """Split `rows` into the valid ones, and a map from each invalid one to its error message."""
    valid_rows: dict[str, str] = {}
    errors_by_row: dict[tuple[str, str], str] = {}
    for name, value in rows:
        if not name:
            errors_by_row[name, value] = f"the value {quote_for_message(value)} has no name; add one, or remove the row"
        elif name in valid_rows:
            errors_by_row[name, value] = f"{quote_for_message(name)} is listed twice; rename or remove one"
        elif field == "extra" and name == "policy":
            errors_by_row[name, value] = "policy has a field of its own; set it there"
        elif field == "extra" and not value.strip():
            errors_by_row[name, value] = f"{quote_for_message(name)} has no value; add one, or remove the row"
        else:
            valid_rows[name] = value
    return valid_rows, errors_by_row


def _detect_renames(saved_rows: dict[str, str], rows: dict[str, str]) -> dict[str, str]:
    """Map each removed row's name to that of an added row with the same value or, failing that, the same index."""
    added_names_by_value: dict[str, list[str]] = {}
    for name, value in reversed(rows.items()):
        if name not in saved_rows:
            added_names_by_value.setdefault(value, []).append(name)
    renames = {}
    for name, value in saved_rows.items():
        if name not in rows and added_names_by_value.get(value):
            renames[name] = added_names_by_value[value].pop()
    unmatched_names = rows.keys() - saved_rows.keys() - set(renames.values())
    for old_name, new_name in zip(saved_rows, rows, strict=False):
        if old_name not in rows and old_name not in renames and new_name in unmatched_names:
            renames[old_name] = new_name
    return renames


def _rename_rows(
    kind: ResourceKind, text: str, field: RowField, saved_rows: dict[str, str], rows: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """Apply the renames from `saved_rows` to `rows`, so that each renamed row keeps its line and its comment.

    Return the new text and its rows, which still have the values in `saved_rows`. An invalid name is skipped here,
    and reported when its value is written.
    """
    renames = _detect_renames(saved_rows, rows)
    if not renames:
        return text, saved_rows
    if field == "variables":
        variables = {renames.get(name, name): value for name, value in saved_rows.items()}
        with suppress(ParseError):
            return edit_document(text, {"variables": variables}), variables
        return text, saved_rows
    renamed_rows = dict(saved_rows)
    for old_name, new_name in renames.items():
        with suppress(ParseError):
            _reject_form_field(kind, new_name)
            text = rename_key(text, old_name, new_name)
            renamed_rows[new_name] = renamed_rows.pop(old_name)
    return text, renamed_rows


def apply_edits(kind: ResourceKind, text: str, edits: DraftEdits) -> EditResult:
    """Apply the key and body `edits` to `text`. A key whose value is unchanged is not rewritten."""
    result = EditResult(text)
    if edits.set or edits.yaml or edits.rows:
        result = _apply_key_edits(kind, text, edits)
    if edits.body is None:
        return result
    try:
        return result._replace(text=_replace_body(kind, result.text, edits.body))
    except ParseError as error:
        return EditResult(result.text, error, "body")


def _apply_key_edits(kind: ResourceKind, text: str, edits: DraftEdits) -> EditResult:
    result = EditResult(text)
    values_by_key: dict[str, Any] = dict(edits.set)
    yaml_by_key = dict(edits.yaml)
    form = read_form(kind, text)
    for field, submitted_rows in edits.rows.items():
        rows, errors_by_row = partition_rows(field, submitted_rows)
        if errors_by_row:
            result = EditResult(result.text, ParseError("loose-row", next(iter(errors_by_row.values()))), field)
        renamed_text, saved_rows = _rename_rows(kind, result.text, field, get_rows(form, field) if form else {}, rows)
        result = result._replace(text=renamed_text)
        if field == "variables":
            rows_in_file_order = {name: rows[name] for name in (*saved_rows, *rows) if name in rows}
            values_by_key[field] = rows_in_file_order or None
        else:
            yaml_by_key |= dict.fromkeys(saved_rows, "") | rows
    if result.text != text:
        form = read_form(kind, result.text)
    if form:
        values_by_key = {
            key: value for key, value in values_by_key.items() if form.values.get(key, form.yaml.get(key)) != value
        }
        yaml_by_key = {key: yaml_text for key, yaml_text in yaml_by_key.items() if form.yaml.get(key, "") != yaml_text}
    for key in sorted(values_by_key | yaml_by_key, key=_get_key_index):
        try:
            if key in yaml_by_key:
                edited_text = _write_yaml(kind, result.text, key, yaml_by_key[key])
            else:
                edited_text = edit_document(result.text, {key: values_by_key[key]}, requires_frontmatter=kind is AGENTS)
            result = result._replace(text=edited_text)
        except ParseError as error:
            if result.error is None:
                result = EditResult(result.text, error, key)
    return result


def _get_key_index(key: str) -> int:
    """Return the sort key that orders new keys: profile fields in their standard order, and then all others."""
    return PROFILE_KEYS.index(key) if key in PROFILE_KEYS else len(PROFILE_KEYS)


def find_key_at_line(text: str, line: int | None) -> str | None:
    """Return the frontmatter key of `text` that starts at `line`, or None."""
    with suppress(ParseError):
        for key, entry in _parse_entries(text).items():
            if entry.line == line:
                return key
    return None


def _parse_entries(text: str, kind: ResourceKind = AGENTS) -> dict[str, FrontmatterEntry]:
    span = locate_frontmatter(text) if kind is AGENTS else locate_optional_frontmatter(text)
    return parse_frontmatter(text, span).entries if span else {}


def _to_form_value(value: Any) -> Any:
    if isinstance(value, ListEdit):
        return {operation: list(names) for operation, names in value._asdict().items() if names}
    return list(value) if isinstance(value, tuple) else value


def _reject_form_field(kind: ResourceKind, key: str) -> None:
    """Raise `ParseError` if `key` has a dedicated form field, and so may not be set as YAML."""
    field = get_canonical_key(key)
    if kind is AGENTS and field and key not in _YAML_KEYS:
        raise ParseError("own-field", f"{field} has a field of its own; set it there")


def _write_yaml(kind: ResourceKind, text: str, key: str, yaml_text: str) -> str:
    """Set `key` to `yaml_text`, preserving its formatting and comments if possible. Blank text removes the key."""
    _reject_form_field(kind, key)
    requires_frontmatter = kind is AGENTS
    canonical_key = get_canonical_key(key) or key
    key_exists = canonical_key in _parse_entries(text, kind)
    if not yaml_text.strip():
        # The user cleared the text box, which showed both the value and its YAML comments. Overwrite the value with a
        # dummy first, so that those comments are removed too.
        text_without_comments = write_verbatim(text, canonical_key, "x") if key_exists else None
        return edit_document(text_without_comments or text, {key: None}, requires_frontmatter=requires_frontmatter)
    text_with_key = text if key_exists else edit_document(text, {key: "x"}, requires_frontmatter=requires_frontmatter)
    verbatim_text = write_verbatim(text_with_key, canonical_key, yaml_text)
    if verbatim_text:
        return verbatim_text
    return edit_document(text, {key: _parse_yaml(key, yaml_text)}, requires_frontmatter=requires_frontmatter)


def _parse_yaml(key: str, yaml_text: str) -> Any:
    if key == "policy":
        yaml_text = "\n" + indent(yaml_text, "  ")
    try:
        return parse_yaml_value(key, yaml_text)
    except ParseError as error:  # Drop the line number, which refers to a temporary document and not to the file.
        raise ParseError(error.rule, error.message) from None


def _split_body(kind: ResourceKind, text: str) -> _BodyParts:
    body = get_body(text, requires_frontmatter=kind is AGENTS)
    start_offset = _BLANK_LINES_PATTERN.match(body).end()  # type: ignore[union-attr]
    displayed_text = body[start_offset:].rstrip("\n")
    return _BodyParts(body[:start_offset], displayed_text, body[start_offset + len(displayed_text) :])


def _replace_body(kind: ResourceKind, text: str, body: str) -> str:
    """Replace the displayed text of the body of `text` with `body`, and keep the blank lines around it."""
    parts = _split_body(kind, text)
    if body == parts.displayed_text:
        return text
    trailing = parts.trailing_newlines if parts.displayed_text else "\n"
    if not body or body.endswith("\n"):
        trailing = ""
    return edit_document(text, body=parts.leading_blank_lines + body + trailing, requires_frontmatter=kind is AGENTS)
