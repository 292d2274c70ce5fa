"""Finding agent files for an import, with a reason for each file in an agent directory that is omitted.

An agent directory is where an agent CLI loads its agents from, such as `.claude/agents`. A `Boundary` is the directory
tree that symlinks must stay within.
"""

import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from directory.filesystem.bounded_read import read_bounded
from directory.filesystem.containment import ALLOW_LINK_HINT, Boundary
from directory.filesystem.walker import EscapingDirectoryError, is_directory, walk_directories
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file
from directory.profile.parser import parse_profile
from directory.profile.size_limits import MAX_FILE_BYTES
from directory.vendors.agent_files import unsupported
from directory.vendors.agent_files.registry import AGENT_DIRECTORY_NAMES, AGENT_FORMATS, find_agent_file_location
from directory.vendors.export_target import read_target_definitions

SYMLINK_REASON = f"it is reached through a symlink that leaves the repository; remove the symlink, or {ALLOW_LINK_HINT}"

_NOT_SEARCHED_REASON = "this directory is not searched; pass it as an argument to import its agents"
_DOCUMENTATION_FILE_NAMES = frozenset(
    {"readme.md", "license.md", "changelog.md", "contributing.md", "code_of_conduct.md"}
)
_INSTRUCTION_SUFFIXES = ("SKILL.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md", ".prompt.md", ".instructions.md")
_IGNORED_FILE_NAMES = frozenset({".gitkeep", ".keep", ".gitignore", ".DS_Store"})
# These two patterns match names such as `plan.md.bak` and `plan.disabled.md`, respectively.
_BACKUP_SUFFIX = re.compile(r"\.(?:md|toml)(?:[._-][^/]+|~)\Z", re.IGNORECASE)
_DISABLED_STEM = re.compile(r"\.(?:disabled|off|bak)\.(?:md|toml)\Z", re.IGNORECASE)


class DiscoveredPath(NamedTuple):
    """A path that a search found. If `reason` is None, the file is to be read. Otherwise, it is omitted."""

    path: str
    reason: str | None = None
    is_error: bool = False
    """Whether the omission makes the import fail."""


def get_explicit_path_boundary(project_boundary: Boundary, path: str | Path) -> Boundary:
    """Return the boundary for an absolute `path` that the user passed as an argument.

    A symlink under the project's root stays untrusted even as an argument, and even if the project has no `.git`.
    """
    root = project_boundary.root
    if root and Path(path).is_relative_to(root) and not project_boundary.contains(path):
        return project_boundary
    return project_boundary.for_explicit_directory(path)


def find_agent_files(path: str, boundary: Boundary, excluded_paths: Container[str] = ()) -> Iterator[DiscoveredPath]:
    """Yield the files at or under `path`, in order. In a project, search only the CLIs' agent directories.

    The search skips the files in `excluded_paths`.
    """
    if not boundary.contains(path):
        yield DiscoveredPath(path, SYMLINK_REASON, is_error=True)
        return
    if not os.path.isdir(path):
        yield DiscoveredPath(path)
        return
    cli_directories = list_cli_agent_directories(path)
    visited_paths: set[str] = set()
    for directory in cli_directories or [path]:
        is_agent_directory = (
            os.path.basename(directory) in AGENT_DIRECTORY_NAMES or find_agent_file_location(directory) is not None
        )
        yield from _walk_directory(
            directory, boundary, visited_paths, excluded_paths, is_agent_directory=is_agent_directory
        )
    if cli_directories:
        yield from _report_unsupported_clis(path, cli_directories, boundary)


def describe_unsupported_format(path: str) -> str | None:
    """Return a message that names the format of `path`, if it is an agent format that import does not read."""
    posix_path = path.replace(os.sep, "/")
    format_name = unsupported.identify_by_path(posix_path)
    if not format_name and posix_path.lower().endswith((".json", ".jsonc", ".yaml", ".yml")) and os.path.isfile(path):
        with suppress(OSError):
            format_name = unsupported.identify_by_content(read_bounded_bytes(path))
    if not format_name:
        return None
    return f"it is in {format_name}, which import does not read; write each agent as Markdown with frontmatter"


def describe_inactive_file(path: str) -> str | None:
    """Return why the agent CLI does not load `path`, if its name or location shows that."""
    if _BACKUP_SUFFIX.search(os.path.basename(path)) or _DISABLED_STEM.search(path):
        return "its suffix marks it as disabled or as a backup"
    location = find_agent_file_location(path)
    return location.format.describe_ignored_file(location.relative_path) if location else None


def read_bounded_bytes(path: str) -> bytes:
    """Read at most one byte more than `MAX_FILE_BYTES`, so that the caller can reject a larger file."""
    with open(path, "rb") as file:
        return read_bounded(file, MAX_FILE_BYTES, os.fstat(file.fileno()).st_size)


def list_cli_agent_directories(path: str) -> list[str]:
    """Return the CLIs' agent directories in `path`: a project, or a configuration directory such as `.claude`."""
    relative_paths = {directory for agent_format in AGENT_FORMATS for directory in agent_format.user_directories}
    for target in read_target_definitions().values():
        relative_paths.update([target["folder"], *target.get("also_reads", ())])
    prefix = f"{os.path.basename(path)}/"
    directories = [os.path.join(path, relative_path.removeprefix(prefix)) for relative_path in sorted(relative_paths)]
    return [directory for directory in directories if os.path.isdir(directory) or os.path.islink(directory)]


def _walk_directory(
    root: str, boundary: Boundary, visited_paths: set[str], excluded_paths: Container[str], *, is_agent_directory: bool
) -> Iterator[DiscoveredPath]:
    """Yield the files under `root`, depth first. `visited_paths` has the real paths of the listed directories."""
    listings = walk_directories(
        root, should_enter=_should_search, follow_symlinks=True, boundary=boundary, visited_paths=visited_paths
    )
    for listing in listings:
        if isinstance(listing.error, EscapingDirectoryError):
            yield DiscoveredPath(listing.path, SYMLINK_REASON, is_error=True)
        elif listing.error:
            yield DiscoveredPath(listing.path, f"it cannot be listed: {listing.error.strerror}", is_error=True)
        is_in_agent_directory = is_agent_directory or not {"agent", "agents"}.isdisjoint(listing.prefix.split("/"))
        for entry in listing.entries:
            if not is_directory(entry):
                if entry.path not in excluded_paths:
                    yield from _classify_file(entry, boundary, is_agent_directory=is_in_agent_directory)
            elif _should_search(entry):
                continue
            elif is_in_agent_directory:
                yield DiscoveredPath(entry.path, _NOT_SEARCHED_REASON)
            elif any(os.path.isdir(os.path.join(entry.path, name)) for name in ("cli-agents", *AGENT_DIRECTORY_NAMES)):
                yield from _report_unsearched_directory(entry.path, boundary)


def _should_search(directory: os.DirEntry[str]) -> bool:
    return directory.name[0] != "." and directory.name != "node_modules"


def _classify_file(
    entry: os.DirEntry[str], boundary: Boundary, *, is_agent_directory: bool
) -> Iterator[DiscoveredPath]:
    """Yield the file, with the reason if it is omitted. Outside an agent directory, unrelated files yield nothing."""
    name = entry.name
    has_agent_suffix = name.lower().endswith((".md", ".toml"))
    if name in _IGNORED_FILE_NAMES:
        return
    if entry.is_symlink() and not boundary.contains(entry.path):
        if has_agent_suffix or is_agent_directory:
            yield DiscoveredPath(entry.path, SYMLINK_REASON, is_error=True)
        return
    inactive_reason = describe_inactive_file(entry.path)
    if inactive_reason:
        yield DiscoveredPath(entry.path, f"{inactive_reason}; pass its path to import it")
        return
    if not has_agent_suffix:
        unsupported_reason = describe_unsupported_format(entry.path)
        if unsupported_reason or is_agent_directory:
            yield DiscoveredPath(entry.path, unsupported_reason or "it is neither Markdown (.md) nor TOML (.toml)")
        return
    if name[0] == ".":
        reason = "it is a hidden file"
    elif name.endswith(_INSTRUCTION_SUFFIXES):
        reason = "its name marks it as instructions, a prompt or a skill"
    elif name.lower() in _DOCUMENTATION_FILE_NAMES and not (is_agent_directory and _has_description(entry.path)):
        reason = "it is documentation"
    else:
        yield DiscoveredPath(entry.path)
        return
    if is_agent_directory:
        yield DiscoveredPath(entry.path, f"{reason}; if it is an agent, pass its path to import it")


def _has_description(path: str) -> bool:
    """Return whether the file's frontmatter has a `description`.

    A `description` distinguishes an agent that is named `changelog.md`, for example, from documentation.
    """
    with suppress(ParseError, OSError):
        return os.path.isfile(path) and "description" in parse_profile(decode_file(read_bounded_bytes(path))).values
    return False


def _report_unsupported_clis(
    project_directory: str, searched_directories: list[str], boundary: Boundary
) -> Iterator[DiscoveredPath]:
    """Yield the agent files and directories that unsupported CLIs have in `project_directory`."""
    for pattern in unsupported.SEARCH_PATTERNS:
        for path in sorted(map(str, Path(project_directory).glob(pattern))):
            if path in searched_directories:
                continue
            if os.path.isdir(path):
                yield from _report_unsearched_directory(path, boundary)
            elif boundary.contains(path):
                yield DiscoveredPath(path, describe_unsupported_format(path) or "it is not a directory")


def _report_unsearched_directory(directory: str, boundary: Boundary) -> Iterator[DiscoveredPath]:
    """Yield a directory that is not searched, and the files in it that are in a recognized unsupported format."""
    if not boundary.contains(directory):
        yield DiscoveredPath(directory, _NOT_SEARCHED_REASON)
        return
    has_other_files = False
    for listing in walk_directories(directory):
        for path in [entry.path for entry in listing.entries if not is_directory(entry)]:
            unsupported_reason = describe_unsupported_format(path) if boundary.contains(path) else None
            if unsupported_reason:
                yield DiscoveredPath(path, unsupported_reason)
            else:
                has_other_files = True
    if has_other_files:
        yield DiscoveredPath(directory, _NOT_SEARCHED_REASON)
