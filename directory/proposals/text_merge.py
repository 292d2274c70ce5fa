"""Three-way merge of a file, for applying a proposed change and for rebasing a commit."""

from directory.backends.resource_kinds import AGENTS
from directory.editor.merge import merge_edits
from directory.models.editor import DraftEdits
from directory.profile.frontmatter.editor import apply_editor_text, to_editor_text
from directory.text.diff import ConflictRegion, merge_lines


def merge_file(path: str, base: bytes, local: bytes, remote: bytes) -> bytes | None:
    """Return the file `path` with the changes from `base` to both `local` and `remote`, or None if they conflict.

    The frontmatter of a Markdown file is merged by key, as in the web editor, so that a merge never drops a tool
    restriction.
    """
    if remote in (base, local):
        return local
    if local == base:
        return remote
    if b"\0" in base + local + remote:
        return None
    try:
        base_text, local_text, remote_text = (data.decode() for data in (base, local, remote))
    except UnicodeDecodeError:
        return None
    if AGENTS.has_suffix(path):
        edits, conflicts = merge_edits(AGENTS, DraftEdits(text=to_editor_text(local_text)), base_text, remote_text, {})
        merged_text = None if conflicts else edits.text
    else:
        merged_text = _merge_by_line(*map(to_editor_text, (base_text, local_text, remote_text)))
    return None if merged_text is None else apply_editor_text(remote_text, merged_text).encode()


def _merge_by_line(base: str, local: str, remote: str) -> str | None:
    lines = []
    for region in merge_lines(base.split("\n"), local.split("\n"), remote.split("\n")):
        if isinstance(region, ConflictRegion):
            return None
        lines += region
    return "\n".join(lines)
