"""Recognizing the skills that `directory export` copied to `.agents/skills`, so that they are not loaded again.

The export manifest, `.agent-exports.json`, lists every exported file.
"""

import json
import os
import re
from contextlib import suppress

from directory.filesystem.containment import Boundary
from directory.filesystem.errors import suppress_file_errors

MANIFEST_FILE_NAME = ".agent-exports.json"
SHARED_SKILLS_DIRECTORY = ".agents/skills"

# Matches an exported file's entry in the manifest. The manifest is not parsed as JSON, so that exported copies are
# still recognized while it has merge conflict markers.
_MANIFEST_ENTRY_PATTERN = re.compile(r'("(?:[^"\\\n]|\\.)*+")\s*:\s*\{[^{}]*?"target"\s*:')


def list_exported_skills(manifest_text: str, directory: str = SHARED_SKILLS_DIRECTORY) -> set[str]:
    """Return the names of the skills in `directory` whose SKILL.md is listed in `manifest_text`."""
    skill_names = set()
    for quoted_path in _MANIFEST_ENTRY_PATTERN.findall(manifest_text):
        with suppress(ValueError):
            skill_directory, _, file_name = json.loads(quoted_path).rpartition("/")
            skills_directory, _, skill_name = skill_directory.rpartition("/")
            if skills_directory == directory and file_name == "SKILL.md":
                skill_names.add(skill_name)
    return skill_names


def read_manifest_text(path: str, boundary: Boundary) -> str:
    """Return the text of the manifest at `path`, or an empty string if there is none within `boundary`."""
    if os.path.isfile(path) and boundary.contains(path):
        with suppress_file_errors(), open(path, encoding="utf-8", errors="replace") as stream:
            return stream.read()
    return ""
