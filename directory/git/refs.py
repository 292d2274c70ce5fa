"""Resolving a git ref to a commit, and recording the `stat` results that later show whether the ref has moved."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from directory.errors import InvalidInputError, NotFoundError
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    StatSignature,
    get_stable_stat_signature,
    read_stat_signature,
)
from directory.git.repository import Repository, find_repository
from directory.models.git import RefKind
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

NAMESPACES: dict[str, RefKind] = {"refs/tags/": "tag", "refs/heads/": "branch", "refs/remotes/": "remote"}
"""The ref prefixes that may be read. Stashes, notes and the reflog are excluded, as they contain unpublished text."""

# Matches a name that git-check-ref-format accepts and that git cannot parse as an option, followed by optional ancestry
# suffixes such as ~2.
_REF_PATTERN = re.compile(
    r"(?![-/.])(?!.*(?:\.\.|@\{|//|/\.))([^\x00-\x20\x7f~^:?*\[\\]{1,250}(?<!/))((?:[~^][0-9]{0,6}){0,9})"
)
_HASH_PATTERN = re.compile(r"[0-9a-fA-F]{4,64}")
_FULL_HASH_LENGTHS = (40, 64)


class ResolvedRef(NamedTuple):
    """The commit that a ref names, valid while `is_current` returns True."""

    repository: Repository
    commit: str
    directory: str
    directory_inode: int
    signatures: tuple[tuple[str, StatSignature], ...]
    """The path and signature of each existing file that git consulted."""
    absent_paths: tuple[str, ...]
    """The paths that did not exist, and whose creation could change what the ref names."""

    def is_current(self) -> bool:
        """Return True if `stat` shows that the ref has not moved."""
        for path, signature in self.signatures:
            if read_stat_signature(path) != signature:
                return False
        for path in self.absent_paths:
            if os.access(path, os.F_OK):
                return False
        return _read_inode(self.directory) == self.directory_inode  # A retargeted symlink may select another checkout.


def resolve_ref(directory: Path, ref: str) -> ResolvedRef:
    """Return the commit that `ref` names now, in the repository that contains `directory`."""
    match = _REF_PATTERN.fullmatch(ref)
    if match is None or not ref.isprintable():
        raise InvalidInputError(
            f"{quote_for_message(ref)} is not a ref.", hint="name a tag, a branch or a commit, such as main~1."
        )
    name, ancestry_suffix = match.groups()
    directory_inode = _read_inode(str(directory))
    lookup = _RefLookup(find_repository(directory))

    commit = None
    is_full_hash = len(name) in _FULL_HASH_LENGTHS and _HASH_PATTERN.fullmatch(name)
    if not is_full_hash:
        commit = lookup.find_by_name(name)
    if not commit:
        commit = lookup.find_by_hash(name)
    if commit and ancestry_suffix:
        commit = lookup.resolve_commit(commit + ancestry_suffix)
    if not commit:
        raise _make_unknown_ref_error(lookup.repository, ref)

    signatures = tuple(
        (path, signature) for path, signature in lookup.signatures.items() if signature != ABSENT_SIGNATURE
    )
    absent_paths = tuple(path for path, signature in lookup.signatures.items() if signature == ABSENT_SIGNATURE)
    return ResolvedRef(lookup.repository, commit, str(directory), directory_inode or 0, signatures, absent_paths)


def get_short_name(full_ref_name: str) -> str:
    """Return `full_ref_name` without its namespace: `main` for `refs/heads/main`."""
    return full_ref_name.split("/", 2)[2]


def _read_inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


class _RefLookup:
    """Looks up refs in `repository`, and records in `signatures` the stat signature of each file that git consults.

    A signature is recorded before git reads the file, so a ref that moves during the lookup is resolved again later.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.signatures: dict[str, StatSignature] = {}
        if (repository.common_directory / "reftable").is_dir():
            self._record_signature(repository.common_directory / "reftable/tables.list")
            self._record_signature(repository.git_directory / "reftable/tables.list")
        else:
            self._record_signature(repository.common_directory / "packed-refs")

    def resolve_commit(self, expression: str) -> str | None:
        """Return the hash of the commit that the revision `expression` names."""
        lines = self.repository.try_run("rev-parse", "--verify", "--quiet", f"{expression}^{{commit}}")
        return lines[0] if lines else None

    def find_by_name(self, name: str) -> str | None:
        """Return the commit of HEAD, or of the tag or branch `name`."""
        if name in ("HEAD", "@"):
            return self._follow_ref("HEAD")
        expanded_names = [name, f"refs/{name}"] + [namespace + name for namespace in NAMESPACES]
        candidate_names = [full_ref_name for full_ref_name in expanded_names if _is_readable_ref(full_ref_name)]
        for full_ref_name in candidate_names:
            self._record_signature(self.repository.common_directory / full_ref_name)
        existing_names = self.repository.run("for-each-ref", "--format=%(refname)", *candidate_names)
        commits_by_ref_name = {
            full_ref_name: self._follow_ref(full_ref_name)
            for full_ref_name in candidate_names
            if full_ref_name in existing_names
        }
        if len(set(commits_by_ref_name.values())) > 1:
            choices = " or ".join(full_ref_name.removeprefix("refs/") for full_ref_name in commits_by_ref_name)
            raise InvalidInputError(f"{quote_for_message(name)} names more than one commit.", hint=f"write {choices}.")
        return next(iter(commits_by_ref_name.values()), None)

    def find_by_hash(self, hash_prefix: str) -> str | None:
        """Return the commit that starts with `hash_prefix`, if it is reachable from a tag, a branch or HEAD."""
        if not _HASH_PATTERN.fullmatch(hash_prefix):
            return None
        commit = self.resolve_commit(hash_prefix)
        if commit is None or not commit.startswith(hash_prefix.lower()):
            return None
        containing_refs = self.repository.run(
            "for-each-ref", "--count=1", "--format=%(refname)", f"--contains={commit}", *NAMESPACES
        )
        tip_commit = self._follow_ref(containing_refs[0] if containing_refs else "HEAD")
        if not tip_commit or self.repository.try_run("merge-base", "--is-ancestor", commit, tip_commit) is None:
            return None
        return commit

    def _follow_ref(self, full_ref_name: str) -> str | None:
        repository = self.repository
        directory = repository.git_directory if full_ref_name == "HEAD" else repository.common_directory
        self._record_signature(directory / full_ref_name)
        target_lines = repository.try_run("symbolic-ref", "--quiet", full_ref_name)
        if target_lines:
            if not _is_readable_ref(target_lines[0]):
                return None
            self._record_signature(repository.common_directory / target_lines[0])
        return self.resolve_commit(full_ref_name)

    def _record_signature(self, path: Path) -> None:
        try:
            signature = get_stable_stat_signature(os.stat(path))
        except OSError:
            signature = ABSENT_SIGNATURE
        self.signatures.setdefault(str(path), signature)


def _is_readable_ref(full_ref_name: str) -> bool:
    return full_ref_name.startswith(tuple(NAMESPACES))


def _make_unknown_ref_error(repository: Repository, ref: str) -> NotFoundError:
    full_names = repository.run("for-each-ref", "--format=%(refname)", *NAMESPACES)
    names = [get_short_name(full_ref_name) for full_ref_name in full_names]
    if not names and not repository.try_run("rev-parse", "--verify", "--quiet", "HEAD"):
        return NotFoundError(
            f"the repository has no commit yet, so {quote_for_message(ref)} does not exist.",
            hint="commit the profiles.",
        )
    detail = f"{quote_for_message(ref)} is not a tag, a branch or a commit of one."
    suggestions = [name for name in names if name.endswith(f"/{ref}")][:3]
    if not suggestions:
        suggestions = find_similar_words(ref, names)
    if suggestions:
        detail += f" Did you mean: {', '.join(map(quote_for_message, suggestions))}."
    if repository.is_shallow:
        hint = "this clone is shallow; run git fetch --unshallow --tags, or in GitHub Actions set fetch-depth: 0."
    else:
        hint = "run git fetch --tags, or see git tag and git branch --all."
    return NotFoundError(detail, hint=hint)
