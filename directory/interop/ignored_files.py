"""Finding the exported skill files that git ignores, and that a clone would therefore lack."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from directory.errors import DirectoryError
from directory.git.repository import run_git
from directory.interop.manifest import Manifest
from directory.text.formatting import format_name_list


def describe_ignored_files(output_directory: Path, manifest: Manifest) -> dict[str, str]:
    """Return a note for each exported skill in `manifest` that has git-ignored files, by the skill's directory.

    A skill gets no note if git also ignores every agent file that lists it, because those agent files are not committed
    either.
    """
    agent_paths = [path for path, entry in manifest.files.items() if entry.get("skills")]
    copy_directories = {entry["skill"] for entry in manifest.skill_files.values()}
    parents = {path.rpartition("/")[0] or "." for path in (*agent_paths, *copy_directories)}
    ignored_paths = _list_ignored_paths(output_directory, parents)

    required_directories = set()
    for path in agent_paths:
        if path not in ignored_paths:
            required_directories.update(manifest.files[path]["skills"])
    names_by_directory: dict[str, list[str]] = defaultdict(list)
    for path in sorted(ignored_paths & manifest.skill_files.keys()):
        directory = manifest.skill_files[path]["skill"]
        if directory in required_directories:
            names_by_directory[directory].append(path.removeprefix(f"{directory}/"))
    return {
        directory: f"git ignores {format_name_list(names)} in {directory}, so a clone would get an incomplete skill; "
        f"run git add --force {directory}"
        for directory, names in names_by_directory.items()
    }


def _list_ignored_paths(output_directory: Path, directories: Iterable[str]) -> set[str]:
    """Return the untracked files under `directories` that git ignores. Outside a repository, there are none."""
    options = ("--others", "--ignored", "--exclude-standard")
    try:
        git_result = run_git(output_directory, ("-c", "core.quotePath=false", "ls-files", *options, "--", *directories))
    except DirectoryError:  # An export does not require git.
        return set()
    return set(git_result.lines)
