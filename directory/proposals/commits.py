"""Building the commits of a proposal (a change that awaits review), without touching the working tree or the index."""

from collections.abc import Mapping

from directory.backends.layers import Layer
from directory.git.plumbing import FILE_MODE, REGULAR_FILE_MODES, Identity, Plumbing, TreeEntry
from directory.git.stat_cache import write_tree_with_cache
from directory.proposals.served_paths import ServedPaths

_SNAPSHOT_MESSAGE = "Record the uncommitted files that were being served\n"
_MAX_UNCACHED_FILES = 100


def snapshot_served_files(git: Plumbing, project: Layer, head_commit: str | None, commit_date: str) -> str:
    """Return a commit with the current content of the files of `project`, including uncommitted changes.

    This is `head_commit` if nothing differs from it, and otherwise a new child commit with the date `commit_date`.
    """
    with git.open_index(head_commit, has_stat_data=True) as index:
        changed_paths = ServedPaths(project, git.repository).list_changes(index, include_ignored=True)
        if head_commit and not changed_paths:
            return head_commit
        if len(changed_paths) > _MAX_UNCACHED_FILES:
            tree = write_tree_with_cache(git, head_commit, changed_paths)
        else:
            index.add_files(changed_paths)
            tree = index.write_tree()
    if head_commit and tree == git.read_commit(head_commit).tree:
        return head_commit
    identity = Identity("Agent Directory", "server@agent-directory.invalid", commit_date)
    return git.create_commit(tree, head_commit, _SNAPSHOT_MESSAGE, identity, identity)


def write_changed_tree(git: Plumbing, base_commit: str, contents_by_path: Mapping[str, bytes | None]) -> str:
    """Store the tree of `base_commit` with `contents_by_path` applied, and return its hash. None deletes a file."""
    old_entries = git.find_entries(base_commit, contents_by_path)
    new_entries: dict[str, TreeEntry | None] = {}
    for path, data in contents_by_path.items():
        old_entry = old_entries.get(path)
        mode = old_entry.mode if old_entry and old_entry.mode in REGULAR_FILE_MODES else FILE_MODE
        new_entries[path] = None if data is None else TreeEntry(mode, git.write_blob(data, path))
    return git.build_tree(base_commit, new_entries)


def format_commit_message(title: str, proposal_id: str) -> str:
    """Return the commit message of a proposal. `title` must be one line, so that it cannot add a git trailer."""
    return f"{title}\n\nProposal: {proposal_id}\n"
