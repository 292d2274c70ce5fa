"""Three-way merge of a draft's edits into a file that has changed since the draft was opened.

`base` is the text that the draft started from, `local` ("mine") is the draft, and `remote` ("theirs") is the saved
file.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from directory.backends.resource_kinds import ResourceKind
from directory.editor.form import apply_edits, get_rows, partition_rows, read_form
from directory.models.editor import DraftEdits, FormState, KeyValueRows, MergeConflict, MergeSide
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import locate_optional_frontmatter
from directory.profile.frontmatter.editor import to_editor_text
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.text import diff


class _FileParts(NamedTuple):
    """A Markdown file, split into the parts that are merged separately."""

    opening_text: str
    """The text before the first frontmatter key, including the opening delimiter."""
    yaml_by_key: dict[str, str]
    """The YAML source of each key, including the comments before it."""
    closing_text: str
    """The text between the last key and the body, including the closing delimiter."""
    body: str


def merge_edits(
    kind: ResourceKind, edits: DraftEdits, base: str, remote: str, choices: Mapping[str, MergeSide]
) -> tuple[DraftEdits, list[MergeConflict]]:
    """Rebase `edits` from the text `base` onto the text `remote`. Return the rebased edits and the conflicts.

    `choices` maps the id of a conflict to the side to keep: "mine" is the draft, and "theirs" is `remote`. The default
    is "mine".
    """
    merger = _Merger(choices)
    merged_edits = merger.merge_edits(kind, edits, to_editor_text(base), to_editor_text(remote))
    return merged_edits, merger.conflicts


class _Merger:
    """Merges values and records each conflict. None represents an absent value."""

    def __init__(self, choices: Mapping[str, MergeSide], default_side: MergeSide = "mine") -> None:
        self.choices = choices
        self.default_side = default_side
        self.conflicts: list[MergeConflict] = []

    def merge_edits(self, kind: ResourceKind, edits: DraftEdits, base: str, remote: str) -> DraftEdits:
        local = base
        merged_text = None
        if edits.text is not None:
            local = edits.text
            merged_text = self.merge_file(base, local, remote)
        if edits == DraftEdits(text=edits.text):
            return DraftEdits(text=merged_text)
        base_form = read_form(kind, local)
        remote_form = read_form(kind, remote if merged_text is None else merged_text)
        if base_form and remote_form:
            return self.merge_form(edits, base_form, remote_form).model_copy(update={"text": merged_text})
        # Form edits can be applied only to a file that parses, so record a conflict between the whole files.
        edited_text = apply_edits(kind, local, edits).text
        if self.record_conflict(field="text", base=base, mine=edited_text, theirs=remote) == "theirs":
            return DraftEdits()
        return edits.model_copy(update={"text": local})

    def merge_form(self, edits: DraftEdits, base: FormState, remote: FormState) -> DraftEdits:
        values_by_key = {
            key: self.merge_key(key, base.values.get(key), value, remote.values.get(key))
            for key, value in edits.set.items()
        }
        yaml_by_key = {
            key: self.merge_yaml(key, base.yaml.get(key), yaml_text or None, remote.yaml.get(key)) or ""
            for key, yaml_text in edits.yaml.items()
        }
        rows: KeyValueRows = {}
        for field, submitted_rows in edits.rows.items():
            valid_rows, invalid_rows = partition_rows(field, submitted_rows)
            base_rows = get_rows(base, field)
            remote_rows = get_rows(remote, field)
            if field == "variables":
                merged_rows = self.merge_mapping("variables.", base_rows, valid_rows, remote_rows)
            else:
                merged_rows = self.merge_yaml_by_key(base_rows, valid_rows, remote_rows)
            rows[field] = [*merged_rows.items(), *invalid_rows]
        body = None if edits.body is None else self.merge_text("body", base.body, edits.body, remote.body)
        return DraftEdits(set=values_by_key, yaml=yaml_by_key, rows=rows, body=body)

    def merge_file(self, base: str, local: str, remote: str) -> str:
        """Merge the frontmatter by key and the body by line, or all by line if a frontmatter does not parse."""
        base_parts = _split_file(base)
        local_parts = _split_file(local)
        remote_parts = _split_file(remote)
        if base_parts is None or local_parts is None or remote_parts is None:
            return self.merge_text("text", base, local, remote)
        opening_text = self.merge_text(
            "text", base_parts.opening_text, local_parts.opening_text, remote_parts.opening_text
        )
        yaml_by_key = self.merge_yaml_by_key(base_parts.yaml_by_key, local_parts.yaml_by_key, remote_parts.yaml_by_key)
        closing_text = self.merge_text(
            "text", base_parts.closing_text, local_parts.closing_text, remote_parts.closing_text
        )
        body = self.merge_text("body", base_parts.body, local_parts.body, remote_parts.body)
        return opening_text + "".join(f"{yaml_text}\n" for yaml_text in yaml_by_key.values()) + closing_text + body

    def merge_yaml_by_key(self, base: dict[str, str], local: dict[str, str], remote: dict[str, str]) -> dict[str, str]:
        """Merge the YAML source of each key."""
        merged = {}
        for key in _order_names(list(base), list(local), list(remote)):
            yaml_text = self.merge_yaml(key, base.get(key), local.get(key), remote.get(key))
            if yaml_text is not None:
                merged[key] = yaml_text
        return merged

    def merge_yaml(self, field: str, base: str | None, local: str | None, remote: str | None) -> str | None:
        """Merge the YAML source of one key by line.

        Choose one side's whole value instead if the merged YAML would be invalid, or would gain a key with an empty
        value. Such a key could remove a restriction: `skills: []`, for example, means every skill.
        """
        if base is not None and local is not None and remote is not None and base not in (local, remote):
            mergers = (_Merger({}, "mine"), _Merger({}, "theirs"))
            empty_key_count = max(
                _count_empty_keys(merger.merge_text(field, base, local, remote)) for merger in mergers
            )
            if empty_key_count <= max(_count_empty_keys(local), _count_empty_keys(remote)):
                return self.merge_text(field, base, local, remote, allows_both=False)
        yaml_text: str | None = self.choose_value(field, base, local, remote)
        return yaml_text

    def merge_key(self, key: str, base: Any, local: Any, remote: Any) -> Any:
        """Merge the values of `key`. If merging list items could give the agent more access, choose one side."""
        merged_value = _Merger({}).merge_value(key, base, local, remote)
        # A missing `tools` key allows every tool, and an empty `skills` list allows every skill.
        introduces_list = key in ("tools", "skills") and not isinstance(base, list) and isinstance(local, list)
        becomes_empty = key == "skills" and merged_value == []
        is_contradictory = (
            key in ("tools", "skills", "include")
            and isinstance(merged_value, dict)
            and any(name in merged_value.get("remove", ()) for name in merged_value.get("add", ()))
        )
        if introduces_list or becomes_empty or is_contradictory:
            return self.choose_value(key, base, local, remote)
        return self.merge_value(key, base, local, remote)

    def merge_value(self, field: str, base: Any, local: Any, remote: Any) -> Any:
        """Merge mappings by key, lists by item and multi-line strings by line. For other values, choose one side."""
        if base not in (local, remote) and type(local) is type(remote) and isinstance(base, type(local) | None):
            if isinstance(local, dict):
                return self.merge_mapping(f"{field}.", base or {}, local, remote)
            if isinstance(local, list):
                return self.merge_list(field, base, local, remote)
            if isinstance(base, str) and "\n" in base + local + remote:
                return self.merge_text(field, base, local, remote)
        return self.choose_value(field, base, local, remote)

    def merge_mapping(
        self, field_prefix: str, base: dict[str, Any], local: dict[str, Any], remote: dict[str, Any]
    ) -> dict[str, Any]:
        merged = {}
        for name in remote | local:
            value = self.merge_value(field_prefix + name, base.get(name), local.get(name), remote.get(name))
            if value is not None:
                merged[name] = value
        return merged

    def merge_list(self, field: str, base: list[Any] | None, local: list[Any], remote: list[Any]) -> Any:
        base_names = [str(name) for name in base or ()]
        local_names = [str(name) for name in local]
        remote_names = [str(name) for name in remote]
        are_both_reordered = _is_reordered(base_names, local_names) and _is_reordered(base_names, remote_names)
        if are_both_reordered and _is_reordered(local_names, remote_names):
            return self.choose_value(field, base, local, remote)
        removed_names = set(base_names) - (set(local_names) & set(remote_names))
        return [name for name in _order_names(base_names, local_names, remote_names) if name not in removed_names]

    def merge_text(self, field: str, base: str, local: str, remote: str, *, allows_both: bool = True) -> str:
        lines: list[str] = []
        for region in diff.merge_lines(base.split("\n"), local.split("\n"), remote.split("\n")):
            if not isinstance(region, diff.ConflictRegion):
                lines += region
                continue
            side = self.record_conflict(
                field=field,
                line=region.start + 1,
                context=region.context,
                base="\n".join(region.base) if region.base else None,
                mine="\n".join(region.local) if region.local else None,
                theirs="\n".join(region.remote) if region.remote else None,
                allows_both=allows_both and bool(region.local and region.remote),
            )
            if side != "mine":
                lines += region.remote
            if side != "theirs":
                lines += region.local
        return "\n".join(lines)

    def choose_value(self, field: str, base: Any, local: Any, remote: Any) -> Any:
        """Return the value of the side that changed it. If both did, record a conflict and return the chosen one."""
        if local in (base, remote):
            return remote
        if remote == base:
            return local
        side = self.record_conflict(
            field=field, base=_format_value(base), mine=_format_value(local), theirs=_format_value(remote)
        )
        return remote if side == "theirs" else local

    def record_conflict(self, **fields: Any) -> MergeSide:
        """Record a conflict, and return the side that was chosen for it.

        The conflict's id is a hash of `fields`, so a choice no longer applies once one of the conflicting texts has
        changed.
        """
        conflict_id = hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16]
        self.conflicts.append(MergeConflict(id=conflict_id, **fields))
        return self.choices.get(conflict_id, self.default_side)


def _format_value(value: Any) -> str | None:
    return value if isinstance(value, str | None) else to_yaml(value)


def _count_empty_keys(yaml_text: str) -> float:
    """Count the keys in `yaml_text` whose value is null or empty. Return infinity if `yaml_text` is invalid."""
    try:
        frontmatter = parse_frontmatter("value:\n  " + yaml_text.replace("\n", "\n  "))
    except ParseError:
        return math.inf
    return sum(_count_empty_values(entry.value) for entry in frontmatter.entries.values())


def _count_empty_values(value: Any) -> int:
    if isinstance(value, dict) and value:
        return sum(map(_count_empty_values, value.values()))
    if isinstance(value, str):
        return int(not value.strip())
    return int(value in (None, [], {}))


def _is_reordered(old_names: list[str], new_names: list[str]) -> bool:
    common_names = set(old_names) & set(new_names)
    return [name for name in old_names if name in common_names] != [name for name in new_names if name in common_names]


def _order_names(base: list[str], local: list[str], remote: list[str]) -> list[str]:
    """Return the names of both sides, in the order of the side that reordered them.

    A name that only the other side has is inserted before the name that follows it on that side, or else at the end.
    """
    is_local_reordered = _is_reordered(base, local)
    primary_names = local if is_local_reordered else remote
    secondary_names = remote if is_local_reordered else local
    insertions_by_next_name: dict[str, list[str]] = {name: [] for name in primary_names}
    pending_names: list[str] = []
    for name in secondary_names:
        if name in insertions_by_next_name:
            insertions_by_next_name[name] += pending_names
            pending_names = []
        else:
            pending_names.append(name)
    ordered_names = []
    for next_name, names in insertions_by_next_name.items():
        ordered_names += [*names, next_name]
    return ordered_names + pending_names


def _split_file(text: str) -> _FileParts | None:
    """Split `text`. Return None if its frontmatter is missing or invalid, or if two keys share a line."""
    try:
        span = locate_optional_frontmatter(text)
        if span is None:
            return None
        entries = parse_frontmatter(text, span).entries
    except ParseError:
        return None
    yaml_by_key = {}
    offset = span.start
    for key, entry in entries.items():
        if entry.start < offset:
            return None
        end = text.index("\n", entry.end)
        yaml_by_key[key] = text[offset:end]
        offset = end + 1
    return _FileParts(text[: span.start], yaml_by_key, text[offset : span.body_offset], text[span.body_offset :])
