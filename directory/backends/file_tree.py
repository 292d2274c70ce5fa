"""The directory tree and the naming rules that `FilesystemBackend` and `CommitBackend` share.

Each tree contains one kind of file (profiles, prompts, skills or eval files) of one layer. A layer is one root
directory of profiles, such as the project or a source (a git repository that `agent-directory.lock` pins).
"""

import os
from collections.abc import Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from directory.backends.cached_file import CachedFile
from directory.backends.id_index import IdIndex, RequiredFiles
from directory.backends.layers import LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME, Layer
from directory.backends.memory import MemoryFile, PlaceholderFile
from directory.backends.resource_kinds import SKILLS, ResourceKind
from directory.backends.skill_files import SKILL_FILE_NAME, SkillContents, is_ignored_name, make_scan_error
from directory.filesystem.paths import format_path
from directory.filesystem.stat_signature import UNKNOWN_SIGNATURE, StatSignature

SYMLINK_CYCLE_MESSAGE = "the target of this symlink is a directory that is already being read"
MISSING_SOURCE_RULE = "missing-source"
"""The diagnostic rule id for a file that the lock file lists, but that is missing from `.agent-sources/`."""

_MISSING_FILE_MESSAGE = (
    f"is in {LOCK_FILE_NAME}, and not in {SOURCES_DIRECTORY_NAME}; "
    "run `directory sources sync`, and commit that directory"
)
_MAX_DEPTH = 32
_SKILL_ASSET_DIRECTORY_NAMES = frozenset({"scripts", "references", "assets", "templates", "examples"})
"""A SKILL.md under one of these subdirectories of a skill is an ordinary file of that skill, not a nested skill."""

FileT_co = TypeVar("FileT_co", bound=CachedFile, covariant=True)


class TreeLocation(NamedTuple):
    """The directory at `path` in which `layer` has files of `kind`."""

    kind: ResourceKind
    layer: Layer
    path: Path
    has_only_skill_directories: bool = False
    """Whether only the files `<name>/SKILL.md` are read, as in `.agents/skills`."""


@dataclass(eq=False)
class DirectoryNode:
    """A directory of a `FileTree`."""

    path: str
    prefix: str
    """The path within the tree, with a trailing slash. It is empty for the root."""
    parent: "DirectoryNode | None"
    signature: StatSignature = UNKNOWN_SIGNATURE
    """The stat signature (inode, size and timestamps) at the last listing.

    It is `UNKNOWN_SIGNATURE` if the directory had changed so recently that another change could get equal timestamps.
    """
    last_seen_signature: StatSignature = UNKNOWN_SIGNATURE
    """The stat signature after the last listing or write by this process, even if it is too recent to be reliable."""
    is_listed: bool = False
    link_target: Path | None = None
    child_names: set[str] = field(default_factory=set)
    """The names of the files and subdirectories that are in the tree."""
    problems: dict[str, str] = field(default_factory=dict)
    """The reason why each child was skipped, by name. The key "" is for this directory itself."""


class FileTree(Generic[FileT_co]):
    """A `FileBackend` whose files are in a tree of directories. A subclass populates it."""

    def __init__(self, location: TreeLocation) -> None:
        self.kind = location.kind
        self.layer = location.layer
        self.root = DirectoryNode(str(location.path), "", None)
        self.directories = {"": self.root}
        """The directories, by prefix."""
        self.files: dict[str, FileT_co] = {}
        """The files, by relative path."""
        self.unreadable_directories: dict[str, str] = {}
        self._has_only_skill_directories = location.has_only_skill_directories
        self._display_directory = ".agents/skills" if location.has_only_skill_directories else location.path.name
        """The tree's root directory as messages display it."""
        self._locked_paths = _list_locked_paths(location)
        """The relative paths that `agent-directory.lock` lists for this tree."""
        required_paths = set(filter(self._includes_path, self._locked_paths))
        required_files = RequiredFiles(required_paths, self._make_missing_placeholder) if required_paths else None
        self.id_index = IdIndex(location.kind, required_files)

    def find_file(self, id: str) -> CachedFile | None:
        return self.id_index.files_by_id.get(id)

    def get_ids(self) -> Set[str]:
        return self.id_index.files_by_id.keys()

    def get_conflicting_files(self, id: str) -> Sequence[CachedFile]:
        return self.id_index.conflicts.get(id, ())

    def describe_unreadable_directory(self) -> tuple[str, str]:
        relative_path, reason = min(self.unreadable_directories.items())
        display_path = format_path(f"{self._display_directory}/{relative_path}".rstrip("/"))
        return f"the {self.layer.kind} layer's {display_path}", reason

    def list_problems(self) -> list[tuple[str, str]]:
        """Return a sorted (path, reason) pair for each skipped path and each file that has no id."""
        problems = []
        for directory in self.directories.values():
            if directory.problems and self._find_skill_prefix(directory.prefix):
                continue  # `directory` is part of a skill, and `scan_skill` reports its problems.
            for name, reason in directory.problems.items():
                problems.append((os.path.join(directory.path, name), reason))
        for file in self.id_index.files_without_id:
            problems.append((file.path, "no unused id can be derived from its name; rename it"))
        return sorted(problems)

    def find_owning_skill(self, id: str) -> str | None:
        """Return the id of the skill of which the file `id` is a part, or None if that file is a skill itself."""
        directory, separator, name = self.id_index.files_by_id[id].relative_path.rpartition("/")
        prefix = directory + separator
        skill_prefix = self._find_skill_prefix(prefix)
        if skill_prefix is None or (skill_prefix == prefix and name == SKILL_FILE_NAME):
            return None
        return self.kind.derive_id(skill_prefix + SKILL_FILE_NAME)

    def scan_skill(
        self, file: CachedFile, previous_contents: SkillContents | None, exit_stack: ExitStack
    ) -> SkillContents:
        """Return the files of the skill whose Markdown file is `file`. `previous_contents` is the last result.

        Scans that get the same `exit_stack` may share a git process. Closing `exit_stack` ends that process.
        """
        raise NotImplementedError

    def check_locked_files(self, file: CachedFile, contents: SkillContents) -> SkillContents:
        """Check `contents`, the scan of the skill whose Markdown file is `file`, against the lock file.

        Return `contents` unchanged, or with `scan_error` set if a file that the lock file lists is missing.
        """
        if not self._locked_paths or contents.scan_error or not self._is_skill_main_file(file):
            return contents
        prefix = file.relative_path.removesuffix(SKILL_FILE_NAME)
        missing_paths = {path.removeprefix(prefix) for path in self._locked_paths if path.startswith(prefix)}
        missing_paths.difference_update(skill_file.path for skill_file in contents.files)
        for path in sorted(missing_paths):
            if not any(map(is_ignored_name, path.split("/"))):
                return replace(contents, files=(), scan_error=make_scan_error(path, _MISSING_FILE_MESSAGE))
        return contents

    def _make_missing_placeholder(self, relative_path: str) -> CachedFile:
        missing_file = MemoryFile(self.kind, self.layer, relative_path, b"", 0)
        message = f'this file of the source "{self.layer.distribution}" {_MISSING_FILE_MESSAGE}'
        return PlaceholderFile(missing_file, MISSING_SOURCE_RULE, message)

    def _includes_path(self, relative_path: str) -> bool:
        """Return True if a file at `relative_path` would be in the tree."""
        if not self.kind.has_suffix(relative_path) or "/." in f"/{relative_path}":
            return False
        path_segments = relative_path.split("/")
        if self._has_only_skill_directories:
            return path_segments[1:] == [SKILL_FILE_NAME]
        return path_segments[-1].lower() != "readme.md"

    def _is_skill_main_file(self, file: CachedFile) -> bool:
        return file.relative_path.endswith(f"/{SKILL_FILE_NAME}")

    def _find_skill_prefix(self, prefix: str) -> str | None:
        """Return the prefix of the innermost skill directory that is, or contains, the directory `prefix`."""
        if self.kind is not SKILLS:
            return None
        skill_prefix = None
        current_prefix = ""
        for name in prefix.split("/")[:-1]:
            if skill_prefix and name in _SKILL_ASSET_DIRECTORY_NAMES:
                break
            current_prefix += f"{name}/"
            skill_path = current_prefix + SKILL_FILE_NAME
            if skill_path in self.files or skill_path in self._locked_paths:
                skill_prefix = current_prefix
        return skill_prefix

    def _includes_file(self, directory: DirectoryNode, name: str) -> bool:
        """Return True if the file `name` in `directory` belongs in the tree."""
        if self._has_only_skill_directories:
            return name == "SKILL.md" and directory.parent is self.root
        return name.lower() != "readme.md"

    def _make_subdirectory(self, parent: DirectoryNode, name: str) -> DirectoryNode | None:
        """Return a node for the directory `name` in `parent`, or None if it is too deep to be read."""
        if self._has_only_skill_directories and parent is not self.root:
            return None
        if parent.prefix.count("/") >= _MAX_DEPTH:
            self._mark_unreadable(parent, name, f"this directory is over the limit of {_MAX_DEPTH} levels")
            return None
        return DirectoryNode(f"{parent.path}{os.sep}{name}", f"{parent.prefix}{name}/", parent)

    def _mark_unreadable(self, directory: DirectoryNode, name: str, reason: str) -> None:
        directory.problems[name] = reason
        if self.kind is not SKILLS and directory.prefix != "lost+found/":
            self.unreadable_directories[directory.prefix + name] = reason

    def _record_unusable_link(self, directory: DirectoryNode, name: str, is_dangling: bool) -> None:
        """Record the symlink `name` as a problem.

        A dangling symlink without a file suffix may have pointed to a directory, so it counts as an unreadable
        directory.
        """
        if is_dangling and not has_file_suffix(name):
            reason = (
                "the target of this symlink is not in the commit"
                if self.layer.commit
                else "the target of this symlink does not exist"
            )
            self._mark_unreadable(directory, name, reason)
        else:
            directory.problems[name] = "the target of this symlink is neither a directory nor a .md file"


def _list_locked_paths(location: TreeLocation) -> set[str]:
    """Return the lock file's paths under `location`, relative to it. Only a `source` layer has any."""
    source = location.layer.source
    if source is None:
        return set()
    prefix = location.path.relative_to(location.layer.root).as_posix() + "/"
    return {path.removeprefix(prefix) for path in source.locked_paths if path.startswith(prefix)}


def has_file_suffix(name: str) -> bool:
    """Return True if `name` ends in the suffix of a known file type."""
    return os.path.splitext(name)[1].lower() in _load_file_suffixes()


@cache
def _load_file_suffixes() -> frozenset[str]:
    """Return the suffixes in Python's built-in MIME type table, which is the same on every machine."""
    from mimetypes import MimeTypes

    return frozenset(MimeTypes().types_map[True])
