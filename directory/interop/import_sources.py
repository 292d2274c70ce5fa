"""Reading all the agent files at or under the paths that an import names."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from directory.backends.skill_files import SKILL_FILE_NAME
from directory.errors import InvalidInputError
from directory.filesystem.containment import Boundary
from directory.filesystem.paths import format_path
from directory.interop.cli_settings import CliSettingsReader
from directory.interop.discovery import (
    DiscoveredPath,
    find_agent_files,
    get_explicit_path_boundary,
    list_cli_agent_directories,
)
from directory.interop.readers import AgentFile, read_agent_file
from directory.interop.skill_discovery import find_skill_directories, list_cli_skill_directories
from directory.profile.errors import ParseError
from directory.text.secret_scanner import find_secrets
from directory.vendors.agent_files.codex import NotAnAgentError
from directory.vendors.agent_files.registry import AGENT_DIRECTORY_NAMES, find_agent_file_location


class ImportInputs(NamedTuple):
    agents: list[AgentFile]
    skills: dict[str, Boundary]
    """The directory of each skill, with the `Boundary` that its symlinks must stay within."""
    omitted_paths: list[DiscoveredPath]


def collect_import_inputs(
    paths: Iterable[str], project_boundary: Boundary, excluded_directories: Iterable[str]
) -> ImportInputs:
    """Return the agents and skills at or under the absolute `paths`, and the omitted files, each with a reason.

    Files in `excluded_directories` are ignored. Raise `InvalidInputError` if there is no file to report.
    """
    explicit_paths = dict.fromkeys(paths).keys()
    excluded_prefixes = tuple(f"{directory}{os.sep}" for directory in excluded_directories)
    settings_reader = CliSettingsReader(project_boundary)
    agent_files: list[AgentFile] = []
    skills, omitted_paths = _discover_skills(explicit_paths, project_boundary)
    skill_prefixes = tuple(f"{directory}{os.sep}" for directory in skills)
    skills = {path: boundary for path, boundary in skills.items() if not path.startswith(excluded_prefixes)}
    for discovered in _discover_paths(explicit_paths, project_boundary, settings_reader):
        is_explicit_agent = discovered.path in explicit_paths and os.path.basename(discovered.path) != SKILL_FILE_NAME
        if discovered.path.startswith(excluded_prefixes):
            continue
        if discovered.path.startswith(skill_prefixes) and not is_explicit_agent:
            continue
        if discovered.reason:
            omitted_paths.append(discovered)
            continue
        file_or_omission = _try_read_agent_file(
            discovered.path, settings_reader, is_explicit=is_explicit_agent, has_skills=bool(skills)
        )
        if isinstance(file_or_omission, AgentFile):
            agent_files.append(file_or_omission)
        elif file_or_omission:
            omitted_paths.append(file_or_omission)

    reported_paths = {omitted_path.path for omitted_path in omitted_paths}
    for settings_file in settings_reader.iter_unapplied_files():
        if settings_file.path not in reported_paths:
            omitted_paths.append(
                settings_file._replace(is_error=settings_file.is_error or settings_file.path in explicit_paths)
            )
    if agent_files or skills:
        return ImportInputs(agent_files, skills, omitted_paths)

    if not any(os.path.lexists(omitted_path.path) for omitted_path in omitted_paths):
        if omitted_paths:
            detail = f"no such file or directory: {', '.join(format_path(omitted.path) for omitted in omitted_paths)}."
        else:
            detail = f"there is no agent file to import in {', '.join(map(format_path, explicit_paths))}."
        raise InvalidInputError(detail, hint="name agent files, skills, or their directory.")
    # Mark every omitted file as an error, because an import that finds no agent must fail.
    return ImportInputs([], {}, [omitted_path._replace(is_error=True) for omitted_path in omitted_paths])


def _discover_skills(
    explicit_paths: Iterable[str], project_boundary: Boundary
) -> tuple[dict[str, Boundary], list[DiscoveredPath]]:
    """Return `ImportInputs.skills` for `explicit_paths`, and the skill directories that cannot be searched."""
    skills = {}
    unreadable_paths = []
    for path in explicit_paths:
        boundary = get_explicit_path_boundary(project_boundary, path)
        if os.path.basename(path) == SKILL_FILE_NAME:
            boundary = get_explicit_path_boundary(project_boundary, os.path.dirname(path))
        for discovered in find_skill_directories(path, boundary):
            if discovered.reason:
                unreadable_paths.append(discovered)
            else:
                skills[discovered.path] = boundary
    return skills, unreadable_paths


def _discover_paths(
    explicit_paths: Collection[str], project_boundary: Boundary, settings_reader: CliSettingsReader
) -> Iterable[DiscoveredPath]:
    """Return each file at or under `explicit_paths` once, and load any settings files into `settings_reader`."""
    discovered_paths: dict[str, DiscoveredPath] = {}
    for path in explicit_paths:
        boundary = get_explicit_path_boundary(project_boundary, path)
        if os.path.isdir(path) and boundary.contains(path):
            settings_reader.load_directory(path)
        elif settings_reader.load_explicit_file(path):
            continue
        # If `path` has a CLI's skill directory, it is a project. Markdown files outside its agent directories are then
        # not agents.
        is_project = bool(list_cli_skill_directories(path)) and not list_cli_agent_directories(path)
        for discovered in find_agent_files(path, boundary):
            if is_project and AGENT_DIRECTORY_NAMES.isdisjoint(Path(discovered.path).relative_to(path).parts):
                continue
            # A file that was passed explicitly is read even if the search of its directory omitted it.
            if discovered.path == path or discovered.path not in discovered_paths:
                discovered_paths[discovered.path] = discovered
    return discovered_paths.values()


def _try_read_agent_file(
    path: str, settings_reader: CliSettingsReader, *, is_explicit: bool, has_skills: bool
) -> AgentFile | DiscoveredPath | None:
    """Return the agent in `path`, or why there is none. Return None for unrelated TOML, such as `pyproject.toml`."""
    try:
        agent_file = read_agent_file(path, settings_reader)
    except ParseError as error:
        # A repository of skills also contains plain Markdown documents. Do not report those as agents that failed to
        # import.
        is_document = has_skills and error.rule == "no-header" and AGENT_DIRECTORY_NAMES.isdisjoint(Path(path).parts)
        return DiscoveredPath(path, str(error), is_error=is_explicit or not is_document)
    except OSError as error:
        return DiscoveredPath(path, f"it cannot be read: {error.strerror}", is_error=True)
    except NotAnAgentError:
        if is_explicit or find_agent_file_location(path) or os.path.basename(os.path.dirname(path)) == "agents":
            return DiscoveredPath(path, "it has no developer_instructions", is_error=is_explicit)
        return None
    secret = next(find_secrets(agent_file.text.encode()), None)
    if secret:
        return DiscoveredPath(path, f"it contains {secret.kind}; remove it and revoke it", is_error=True)
    return agent_file
