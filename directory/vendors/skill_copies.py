"""Writing a copy of a skill in the layout that agent CLIs load: `NAME/SKILL.md` and the skill's other files."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from directory.backends.skill_files import SKILL_FILE_NAME, SkillFile
from directory.filesystem.atomic_write import retry_on_sharing_violation, stage_file
from directory.filesystem.permissions import make_executable
from directory.profile.errors import ParseError
from directory.profile.frontmatter.editor import edit_document
from directory.store.skill_set import ResolvedSkill

# A copy's mtime is set this far in the past. The interval exceeds the coarsest filesystem timestamp resolution, so any
# later write changes the mtime.
_BACKDATE_SECONDS = 3
_MAX_DESCRIPTION_LENGTH = 200


def get_copy_directory_name(skill: ResolvedSkill) -> str:
    """Return the directory name for a copy of `skill`: the last segment of the skill's name.

    Copies are not nested, because the CLIs treat nested directories differently.
    """
    return skill.name.rpartition("/")[2]


def is_single_file_skill(skill: ResolvedSkill) -> bool:
    """Return whether `skill` is a single Markdown file, and not a directory with a SKILL.md."""
    return skill.id == skill.name or os.path.basename(skill.path) == "index.md"


def iter_copied_files(skill: ResolvedSkill) -> Iterator[tuple[SkillFile, bytes]]:
    """Yield each file of `skill` with the content of its copy."""
    for file, data in skill.contents.read_files():
        yield file, _add_required_keys(skill, data) if file.path == SKILL_FILE_NAME else data


def _add_required_keys(skill: ResolvedSkill, data: bytes) -> bytes:
    """Return `data` with the `name` and `description` that the CLIs require, if `skill` is a single Markdown file."""
    if not is_single_file_skill(skill):
        return data
    document = skill.get_document()
    directory_name = get_copy_directory_name(skill)
    added_values = {}
    if document.values.get("name") != directory_name:
        added_values["name"] = directory_name
    if not document.values.get("description"):
        first_line = str(document.body).strip().partition("\n")[0].strip("# \r")
        added_values["description"] = first_line[:_MAX_DESCRIPTION_LENGTH] or directory_name
    try:
        return edit_document(data.decode(), added_values, requires_frontmatter=False).encode()
    except (ParseError, UnicodeDecodeError):
        return data


def write_skill_file(path: Path, data: bytes, is_executable: bool) -> None:
    """Create or replace `path` atomically.

    The mtime is backdated, so that `stat` alone detects any later change to the file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # No fsync: a copy that is lost in a power failure can be made again.
    with stage_file(path.parent, data, sync=False) as temporary_path:
        if is_executable:
            make_executable(temporary_path)
        backdated_mtime = time.time() - _BACKDATE_SECONDS
        os.utime(temporary_path, (backdated_mtime, backdated_mtime))
        retry_on_sharing_violation(lambda: os.replace(temporary_path, path))


def copy_skill(skill: ResolvedSkill, directory: Path, edit_main_file: Callable[[bytes], bytes]) -> None:
    """Write the files of `skill` under `directory`, passing the content of its SKILL.md through `edit_main_file`."""
    for file, data in iter_copied_files(skill):
        content = edit_main_file(data) if file.path == SKILL_FILE_NAME else data
        write_skill_file(directory / file.path, content, file.is_executable)
