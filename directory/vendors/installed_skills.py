"""The skills that an agent CLI discovers automatically in the project and in the user's home directory."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from directory.backends.disk_skill import scan_skill_directory
from directory.backends.skill_files import SKILL_FILE_NAME, SkillChangedError
from directory.filesystem.containment import UNBOUNDED
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file
from directory.profile.parser import parse_prompt
from directory.profile.size_limits import MAX_FILE_BYTES
from directory.store.skill_set import ResolvedSkill


class InstalledSkill(NamedTuple):
    directory: Path

    def read_names(self) -> set[str]:
        """Return the names by which a CLI may call the skill: the directory name and the frontmatter's `name`."""
        names = {self.directory.name}
        with suppress(OSError, ParseError), open(self.directory / SKILL_FILE_NAME, "rb") as file:
            names.add(parse_prompt(decode_file(file.read(MAX_FILE_BYTES + 1))).values.get("name", self.directory.name))
        return names

    def is_copy_of(self, skill: ResolvedSkill) -> bool:
        try:
            return scan_skill_directory(str(self.directory), UNBOUNDED).digest == skill.contents.digest
        except SkillChangedError:
            return False


def iter_installed_skills(directories: Iterable[Path], *, is_recursive: bool = False) -> Iterator[InstalledSkill]:
    """Yield the skills in each of `directories` or, with `is_recursive`, at any depth under it."""
    for directory in directories:
        with suppress(OSError):
            for path in directory.glob(f"*/**/{SKILL_FILE_NAME}" if is_recursive else f"*/{SKILL_FILE_NAME}"):
                if path.is_file():
                    yield InstalledSkill(path.parent)


def has_name_conflict(installed_skills: Iterable[InstalledSkill], skills_by_name: Mapping[str, ResolvedSkill]) -> bool:
    """Return whether one of `installed_skills` has the name of one of `skills_by_name`, but different content."""
    for installed_skill in installed_skills:
        for name in installed_skill.read_names() & skills_by_name.keys():
            if not installed_skill.is_copy_of(skills_by_name[name]):
                return True
    return False
