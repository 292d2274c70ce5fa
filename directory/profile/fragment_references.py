"""Updating the references in a profile to a renamed fragment (a shared prompt file that profiles include)."""

from typing import Any

from directory.profile.frontmatter.editor import edit_document, get_body
from directory.profile.headings import find_structural_lines
from directory.profile.ids import normalize_id
from directory.profile.parser import parse_profile


def rename_fragment(text: str, old_id: str, new_id: str) -> str:
    """Return the profile `text` with `old_id` replaced by `new_id`, in `include` and in `{{> name}}` markers."""
    document = parse_profile(text)
    included_ids = document.values.get("include", ())
    added_ids = [new_id if id == old_id else id for id in included_ids]
    removed_ids = [new_id if id == old_id else id for id in document.removed_fragments]
    include_value: Any = added_ids
    if removed_ids:
        include_value = {"add": added_ids, "remove": removed_ids} if added_ids else {"remove": removed_ids}
    body = None
    if old_id in included_ids and document.edits_layout:
        body = _rename_markers(get_body(text).encode(), old_id, new_id).decode()
    return edit_document(text, {"include": include_value}, body=body)


def _rename_markers(body: bytes, old_id: str, new_id: str) -> bytes:
    chunks = []
    offset = 0
    for structural_line in find_structural_lines(body):
        if not structural_line.level and normalize_id(structural_line.title) == old_id:
            renamed_line = body[structural_line.start : structural_line.end].replace(
                structural_line.title.encode(), new_id.encode(), 1
            )
            chunks += [body[offset : structural_line.start], renamed_line]
            offset = structural_line.end
    return b"".join(chunks) + body[offset:]
