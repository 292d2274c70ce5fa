"""Committing the project's files in a server's git checkout, and switching that checkout to another commit.

The caller holds the project's write lock. The forge is the git remote that the server follows.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from directory.backends.layers import RELEASES_DIRECTORY_NAME, Layer
from directory.errors import UnavailableError
from directory.filesystem.atomic_write import (
    TEMPORARY_PREFIX,
    make_directory,
    stage_file,
    translate_storage_errors,
    write_atomic,
)
from directory.filesystem.paths import format_path
from directory.filesystem.permissions import Permissions
from directory.git.plumbing import REGULAR_FILE_MODES, Identity, Index, PathChange, Plumbing, join_paths
from directory.git.repository import Repository
from directory.models.base import WireModel
from directory.proposals.served_paths import ServedPaths
from directory.proposals.text_merge import merge_file
from directory.releases.steps import StepDocument
from directory.text.formatting import escape_unprintable, format_name_list

_STEP_PATH_PATTERN = re.compile(rf"(?:^|/){re.escape(RELEASES_DIRECTORY_NAME)}/steps/[^/]+/[^/]+\.json$")
_IN_PROGRESS_MARKER_NAMES = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_SUBJECT_TEMPLATES_BY_OPERATION = {"promote": "Promote {ids} to {label}", "rollback": "Roll back {ids} in {label}"}


class _CheckoutJournal(WireModel):
    """A switch from the commit `before` to `after`. If the server is killed, its next process completes the switch."""

    version: Literal[1] = 1
    before: str
    after: str


class Checkout:
    """The working tree of `project`, which must be on `branch`."""

    def __init__(self, git: Plumbing, project: Layer, branch: str) -> None:
        self._git = git
        self._project = project
        self._branch = branch
        self._branch_ref = f"refs/heads/{branch}"
        self._index = Index(git, git.index_path)
        self._journal_path = git.repository.git_directory / "agent-directory-move.json"

    def get_head(self) -> str:
        """Return the checked-out commit. Raise `UnavailableError` if someone else is using git in the checkout."""
        repository = self._git.repository
        if repository.try_run("symbolic-ref", "--quiet", "HEAD") != [self._branch_ref]:
            raise UnavailableError(f"the checkout is no longer on the branch {self._branch}.")
        for name in _IN_PROGRESS_MARKER_NAMES:
            if os.path.exists(repository.git_directory / name):
                raise UnavailableError(f"a merge or a rebase is in progress in the checkout ({name} exists).")
        return repository.run("rev-parse", "--verify", self._branch_ref)[0]

    def has_changes(self) -> bool:
        """Return True if `commit_changes` may have something to do. This needs no lock."""
        return self._journal_path.exists() or any(self._list_changed_paths(self.get_head()))

    def commit_changes(self, author: Identity, committer: Identity, message: str | None, trailers: str) -> None:
        """Commit the project's changed files. Without `message`, the subject describes the changes.

        Release files get a separate commit, so that an unrelated edit cannot cause a release rollback to be rejected or
        turned into a proposal.
        """
        self.complete_interrupted_switch()
        head = self.get_head()
        for paths in filter(None, self._list_changed_paths(head)):
            self._index.add_files(paths)
            with self._git.open_index(head) as index:
                index.add_files(paths)
                tree = index.write_tree()
            changes = self._git.diff_trees(head, tree)
            if changes:
                commit_message = message or f"{self._describe_changes(changes)}\n\n"
                commit = self._git.create_commit(tree, head, commit_message + trailers, author, committer)
                self._git.update_ref(self._branch_ref, commit, head)
                head = commit

    def _list_changed_paths(self, head: str) -> tuple[list[str], list[str]]:
        served_paths = ServedPaths(self._project, self._git.repository)
        with self._git.open_index(head, has_stat_data=True) as index:
            return served_paths.list_changes(index, include_ignored=False), served_paths.list_release_changes(index)

    def _describe_changes(self, changes: list[PathChange]) -> str:
        steps = list_added_steps(self._git, changes)
        if len(steps) == 1:
            subject_template = _SUBJECT_TEMPLATES_BY_OPERATION.get(steps[0].op, "Remove {ids} from {label}")
            ids = format_name_list([change.id for change in steps[0].changes])
            return escape_unprintable(subject_template.format(ids=ids, label=steps[0].label))
        verb = "Update"
        if all(change.before is None for change in changes):
            verb = "Add"
        elif all(change.after is None for change in changes):
            verb = "Delete"
        return escape_unprintable(f"{verb} {format_name_list([format_path(change.path) for change in changes])}")

    def switch_to_commit(self, old_commit: str, new_commit: str) -> None:
        """Change the files, the index and the branch from the commit `old_commit` to `new_commit`.

        Raise `UnavailableError`, with nothing changed, if that would overwrite a file that is not committed.
        """
        self._reject_untracked_files(self._git.diff_trees(old_commit, new_commit))
        self._index.run("update-index", "-q", "--ignore-submodules", "--refresh")
        self._index.run("read-tree", "-m", "-u", "--dry-run", old_commit, new_commit)
        with translate_storage_errors():
            write_atomic(
                self._journal_path, _CheckoutJournal(before=old_commit, after=new_commit).model_dump_json().encode()
            )
        self._index.run("read-tree", "-m", "-u", old_commit, new_commit)
        self._git.update_ref(self._branch_ref, new_commit, old_commit)
        self._journal_path.unlink()

    def _reject_untracked_files(self, changes: list[PathChange]) -> None:
        """Raise an error if a new file would replace a git-ignored file. Git would overwrite it without warning."""
        deleted_paths = {Path(change.path) for change in changes if change.after is None}
        for change in changes:
            path = self._git.repository.root / change.path
            is_file = change.before is None and (path.is_symlink() or path.is_file())
            if is_file and deleted_paths.isdisjoint(Path(change.path).parents):
                raise UnavailableError(
                    f"the forge has added {format_path(change.path)}, which would overwrite an untracked file.",
                    hint="move that file out of the checkout.",
                )

    def complete_interrupted_switch(self) -> None:
        """Finish a switch that failed or was killed, so that its partly written files are not committed as edits."""
        try:
            journal = _CheckoutJournal.model_validate_json(self._journal_path.read_bytes())
        except FileNotFoundError:
            return
        if self.get_head() == journal.before:
            changes = self._git.diff_trees(journal.before, journal.after)
            self._index.set_entries({change.path: change.after for change in changes})
            changes = [change for change in changes if not self._merge_local_edit(change)]
            for change in changes:
                path = self._git.repository.root / change.path
                is_behind_symlink = Path(os.path.realpath(path.parent)) != path.parent
                if change.after is None and not is_behind_symlink and (path.is_symlink() or path.is_file()):
                    path.unlink()
            written_paths = join_paths(change.path for change in changes if change.after)
            self._index.run("checkout-index", "--force", "--index", "-z", "--stdin", input=written_paths)
            self._git.update_ref(self._branch_ref, journal.after, journal.before)
        self._journal_path.unlink()

    def _merge_local_edit(self, change: PathChange) -> bool:
        """Return True if the file of `change` was edited after an interrupted switch, and merge `change` into it.

        On a conflict, the locally edited file is not changed. The forge's text is not lost, because it is committed.
        """
        path = self._git.repository.root / change.path
        entries = (change.before, change.after)
        is_regular_file = all(entry is None or entry.mode in REGULAR_FILE_MODES for entry in entries)
        if not is_regular_file or Path(os.path.realpath(path)) != path or not path.is_file():
            return False
        old_data, new_data = (self._git.read_blob(entry.object_id) if entry else b"" for entry in entries)
        local_data = path.read_bytes()
        # Git may have converted the line endings, and may have written only the start of the new file.
        old_text, new_text, local_text = (
            file_data.replace(b"\r", b"") for file_data in (old_data, new_data, local_data)
        )
        if local_text == old_text or new_text.startswith(local_text):
            return False
        merged_data = merge_file(change.path, old_data, new_data, local_data) if change.after else None
        if merged_data is not None:
            permissions = Permissions.from_path(path)
            with (
                translate_storage_errors(),
                stage_file(path.parent, merged_data, permissions=permissions) as staged_path,
            ):
                staged_path.replace(path)
        return True


def exclude_temporary_files(repository: Repository) -> None:
    """Make git ignore the temporary files of atomic writes, so that a killed writer leaves the checkout clean."""
    path = repository.common_directory / "info" / "exclude"
    pattern = f"{TEMPORARY_PREFIX}*.tmp".encode()
    with translate_storage_errors():
        data = path.read_bytes() if path.exists() else b""
        if pattern not in data.splitlines():
            make_directory(path.parent)
            with path.open("ab") as stream:
                stream.write(b"\n" + pattern + b"\n")


def list_added_steps(git: Plumbing, changes: list[PathChange]) -> list[StepDocument]:
    """Return the release steps (promotions, rollbacks and removals) whose files `changes` add."""
    steps = []
    for change in changes:
        if change.before is None and change.after and _STEP_PATH_PATTERN.search(change.path):
            with suppress(ValueError):
                steps.append(StepDocument.model_validate_json(git.read_blob(change.after.object_id)))
    return steps
