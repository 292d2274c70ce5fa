"""Validating the name of a release label, such as `production`, and looking that name up in git."""

import os
import re
from pathlib import Path

from directory.backends.layers import RELEASES_DIRECTORY_NAME
from directory.errors import DirectoryError, InvalidInputError
from directory.filesystem.containment import find_repository_root
from directory.git.repository import Repository, find_repository, run_git
from directory.text.formatting import quote_for_message

# A label is used as a directory name, so it must be valid on every filesystem, and lower case for those that ignore
# case.
_LABEL_NAME = re.compile(r"[a-z0-9](?!.*\.\.)[a-z0-9._-]{0,63}(?<!\.)")
_RESERVED_NAME = re.compile(r"head|[0-9a-f]{4,64}|(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?")
"""Names that git reads as HEAD or as a commit hash, and the device names of Windows."""


def is_label_name(name: str) -> bool:
    """Return True if `name` has the syntax of a label."""
    return bool(_LABEL_NAME.fullmatch(name)) and not _RESERVED_NAME.fullmatch(name)


def validate_label(name: str) -> str:
    """Return `name`, or raise `InvalidInputError` if it cannot be a label."""
    if _RESERVED_NAME.fullmatch(name.lower()):
        raise InvalidInputError(
            f"{quote_for_message(name)} cannot be a label, because it parses as HEAD, a commit hash or a device name.",
            hint="choose a name such as production.",
        )
    if not _LABEL_NAME.fullmatch(name):
        raise InvalidInputError(
            f"{quote_for_message(name)} is not a valid label.",
            hint="use up to 64 lower-case letters, digits, `.`, `_` and `-`, starting with a letter or digit.",
        )
    return name


def find_optional_repository(directory: Path) -> Repository | None:
    """Return the repository that contains `directory`, or None if there is none or git is not installed."""
    try:
        return find_repository(directory)
    except InvalidInputError:
        return None


def is_tracked_label(root: Path, name: str) -> bool:
    """Return True if git's index has a step file of the label `name` under `root`.

    A step file records one promotion, rollback or removal. The file need not exist in the working tree.
    """
    return is_label_name(name) and bool(list_tracked_files(root, f"{RELEASES_DIRECTORY_NAME}/steps/{name}"))


def list_tracked_files(root: Path, directory_name: str) -> list[str]:
    """Return the paths in git's index under `directory_name`, relative to `root`. The list is empty without git."""
    if find_repository_root(os.path.realpath(root)) is None:
        return []
    try:
        git_result = run_git(root, ("-c", "core.quotePath=false", "ls-files", "--", directory_name))
    except DirectoryError:
        return []
    return git_result.lines if git_result.exit_code == 0 else []


def is_branch_name(repository: Repository, name: str) -> bool:
    """Return True if `name` is a local branch, a remote-tracking branch, or the unborn current branch."""
    local_ref = f"refs/heads/{name}"
    if repository.try_run("symbolic-ref", "--quiet", "HEAD") == [local_ref]:
        return True
    for ref in repository.run("for-each-ref", "--format=%(refname)", local_ref, f"refs/remotes/*/{name}"):
        if ref == local_ref or ref.startswith("refs/remotes/"):
            return True
    return False


def is_tag_name(repository: Repository, name: str) -> bool:
    """Return True if `name` is a tag."""
    return repository.try_run("show-ref", "--verify", "--quiet", f"refs/tags/{name}") is not None
