"""Listing the agent CLIs' files that an import does not convert, such as commands and hooks, by kind."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from directory.filesystem.containment import Boundary
from directory.filesystem.paths import format_path
from directory.interop.discovery import get_explicit_path_boundary, read_bounded_bytes
from directory.models.export import UnimportedFiles
from directory.vendors.agent_files.other_files import CUSTOMIZATION_KINDS, SETTINGS_FILES, CustomizationKind


def list_unimported_files(
    paths: Iterable[str], project_boundary: Boundary, handled_paths: Container[str]
) -> list[UnimportedFiles]:
    """Return the commands, hooks and other such files in the directories among `paths`, except `handled_paths`."""
    boundaries = {path: get_explicit_path_boundary(project_boundary, path) for path in paths if os.path.isdir(path)}
    file_groups = []
    for kind in CUSTOMIZATION_KINDS:
        kind_paths: list[str] = []
        for directory, boundary in boundaries.items():
            kind_paths += [path for path in _find_files(kind, directory, boundary) if path not in handled_paths]
        if kind_paths:
            file_groups.append(
                UnimportedFiles.model_construct(kind=kind.name, paths=sorted(set(map(format_path, kind_paths))))
            )
    return file_groups


def _find_files(kind: CustomizationKind, directory: str, boundary: Boundary) -> Iterator[str]:
    yield from _expand_patterns(kind.patterns, directory, boundary)
    if kind.settings_key is None:
        return
    # The files are JSON with comments or TOML, so they are searched and not parsed.
    key_pattern = rf'"(?:{kind.settings_key})"\s*:\s*\{{\s*[^\s}}]|^\s*\[+(?:{kind.settings_key})\b'.encode()
    for path in _expand_patterns(SETTINGS_FILES, directory, boundary):
        with suppress(OSError):
            if os.path.isfile(path) and re.search(key_pattern, read_bounded_bytes(path), re.MULTILINE):
                yield path


def _expand_patterns(patterns: Iterable[str], directory: str, boundary: Boundary) -> Iterator[str]:
    """Yield the matches of `patterns` in `directory`: a project, or a configuration directory such as `.claude`."""
    for pattern in patterns:
        for path in Path(directory).glob(pattern.removeprefix(f"{os.path.basename(directory)}/")):
            if boundary.contains(path):
                yield str(path)
