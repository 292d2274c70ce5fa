"""Lookup of the configuration files that agent CLIs read from the user's home directory and from the project."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from directory import config

CONFIG_FILE_ERRORS = (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError)
"""The errors from reading a missing or malformed configuration file, which the CLI cannot use either."""


def get_config_directory(variable_name: str, default_subdirectory: str = "") -> Path:
    """Return the path in the environment variable `variable_name`, or else `~/default_subdirectory`."""
    return Path(config.get_environment_variable(variable_name) or Path.home() / default_subdirectory)


def iter_project_directories(work_directory: Path) -> Iterator[Path]:
    """Yield `work_directory` and its parents up to the repository root, stopping before the home directory."""
    for directory in (work_directory, *work_directory.parents):
        if directory == Path.home():
            return
        yield directory
        if (directory / ".git").exists():
            return


def filter_nonempty_files(paths: Iterable[Path]) -> list[str]:
    """Return the members of `paths` that are regular files with content."""
    return [str(path) for path in paths if os.path.isfile(path) and os.path.getsize(path)]
