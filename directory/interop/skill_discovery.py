"""Finding the skills, which are directories with a SKILL.md, at or under a path that an import names."""

import os
from collections.abc import Iterator

from directory.backends.skill_files import SKILL_FILE_NAME
from directory.filesystem.containment import Boundary
from directory.filesystem.walker import EscapingDirectoryError, is_directory, walk_directories
from directory.interop.discovery import SYMLINK_REASON, DiscoveredPath, list_cli_agent_directories
from directory.vendors.agent_files.registry import AGENT_FORMATS, find_agent_file_location


def list_cli_skill_directories(path: str) -> list[str]:
    """Return the CLIs' skill directories in `path`: a project, or a configuration directory such as `.claude`."""
    relative_paths = [directory for agent_format in AGENT_FORMATS for directory in agent_format.skill_directories]
    prefix = f"{os.path.basename(path)}/"
    directories = [os.path.join(path, relative_path.removeprefix(prefix)) for relative_path in sorted(relative_paths)]
    return [directory for directory in directories if os.path.isdir(directory) or os.path.islink(directory)]


def find_skill_directories(path: str, boundary: Boundary) -> Iterator[DiscoveredPath]:
    """Yield each skill at or under `path`. In a project, search only `skills` and the agent CLIs' skill directories."""
    if not boundary.contains(path):
        return  # `find_agent_files` reports this path, so do not report it twice.
    if os.path.basename(path) == SKILL_FILE_NAME and os.path.isfile(path):
        yield DiscoveredPath(os.path.dirname(path))
        return
    if not os.path.isdir(path) or find_agent_file_location(os.path.join(path, "")):
        return
    roots = list_cli_skill_directories(path)
    is_project = bool(roots or list_cli_agent_directories(path)) and not _is_skill(path)
    if not is_project:
        roots = [path]
    elif os.path.isdir(os.path.join(path, "skills")):
        roots.append(os.path.join(path, "skills"))
    visited_paths: set[str] = set()
    for root in dict.fromkeys(roots):
        yield from _walk_skills(root, boundary, visited_paths)


def _walk_skills(root: str, boundary: Boundary, visited_paths: set[str]) -> Iterator[DiscoveredPath]:
    if _is_skill(root):
        yield DiscoveredPath(root)
        return
    listings = walk_directories(
        root, should_enter=_should_enter, follow_symlinks=True, boundary=boundary, visited_paths=visited_paths
    )
    for listing in listings:
        is_skills_directory = os.path.basename(listing.path) in ("skill", "skills")
        if is_skills_directory and isinstance(listing.error, EscapingDirectoryError):
            yield DiscoveredPath(listing.path, SYMLINK_REASON, is_error=True)
        elif is_skills_directory and listing.error:
            yield DiscoveredPath(listing.path, f"it cannot be listed: {listing.error.strerror}", is_error=True)
        for entry in listing.entries:
            if is_directory(entry) and _is_searchable(entry) and _is_skill(entry.path):
                yield DiscoveredPath(entry.path)
            elif entry.name.lower() == "skill.md" and os.path.basename(os.path.dirname(listing.path)) == "skills":
                yield DiscoveredPath(listing.path, f"its {entry.name} must be named {SKILL_FILE_NAME}", is_error=True)


def _is_skill(directory: str) -> bool:
    return os.path.lexists(os.path.join(directory, SKILL_FILE_NAME))


def _should_enter(directory: os.DirEntry[str]) -> bool:
    return _is_searchable(directory) and not _is_skill(directory.path)


def _is_searchable(directory: os.DirEntry[str]) -> bool:
    """Return whether a search includes `directory`.

    A hidden directory is included only directly under `skills`, because some repositories group their skills in
    directories such as `skills/.curated`.
    """
    posix_path = directory.path.replace(os.sep, "/")
    if any(posix_path.endswith(agent_format.built_in_skill_directories) for agent_format in AGENT_FORMATS):
        return False
    if directory.name.startswith("."):
        return directory.name != ".git" and posix_path.endswith(f"/skills/{directory.name}")
    return directory.name != "node_modules"
