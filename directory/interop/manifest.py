"""The export manifest, which records the files under a directory that an export wrote or an import read."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from directory.backends.exported_skills import MANIFEST_FILE_NAME as MANIFEST_FILE_NAME
from directory.errors import DirectoryError, InvalidInputError
from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.containment import Boundary
from directory.filesystem.locks import lock_directory
from directory.filesystem.paths import format_path
from directory.models.validation import format_validation_error

CALLED_BY_NAME = "the name by which other agents call it"
"""A pseudo-key in `ImportEntry.keys`, for a file that another agent calls by a `name` other than its id.

No export preserves this key, so an export never replaces such a file automatically.
"""

ManifestPath = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Checksum = Annotated[str, Field(pattern=r"^[0-9a-f]*$")]


class ExportEntry(TypedDict):
    """One agent file that an export wrote."""

    target: str
    """The name of the export target."""
    id: str
    sha256: Checksum
    named: NotRequired[bool]
    """Whether the profile is not one of the project's own profiles, and was requested with `--agent`."""
    root: NotRequired[ManifestPath]
    """The exporting project's root, if it is not the manifest's directory. Projects may share an output directory."""
    skills: NotRequired[list[ManifestPath]]
    """The directories of the copies of the skills that the profile lists."""


class SkillFileEntry(TypedDict):
    """One file of a skill's copy. `backends.exported_skills` identifies these entries by their `target` key."""

    target: str
    id: NotRequired[str]
    """The skill's name, if it differs from the name of the copy's directory."""
    skill: ManifestPath
    """The directory of the copy."""
    sha256: Checksum
    root: NotRequired[ManifestPath]


class ImportEntry(TypedDict):
    """One agent file that an import read."""

    id: str
    sha256: Checksum
    keys: list[str]
    """The keys that an export must preserve in order to replace the file."""
    called: NotRequired[str]
    """The id that the file's agent CLI uses for the agent, if the profile got a different id."""


@dataclass
class Manifest:
    """The content of a manifest file. Paths are relative to its directory, with forward slashes."""

    version: Literal[1] = 1
    files: dict[ManifestPath, ExportEntry] = field(default_factory=dict)
    """The agent files that an export wrote."""
    sources: dict[ManifestPath, ImportEntry] = field(default_factory=dict)
    """The agent files that an import read."""
    source_tools: dict[str, list[str]] = field(default_factory=dict)
    """By id, the agent CLIs from whose files a profile was imported. An entry stays after those files are replaced."""
    skill_files: dict[ManifestPath, SkillFileEntry] = field(default_factory=dict)
    """The files of the skills that an export copied."""
    skill_sources: dict[ManifestPath, Checksum] = field(default_factory=dict)
    """The checksum of each file of an imported skill."""

    @classmethod
    def load(cls, directory: Path, boundary: Boundary) -> "Manifest":
        """Read the manifest in `directory`, or return an empty one if there is none."""
        path = directory / MANIFEST_FILE_NAME
        boundary.require(path)
        if not path.exists():
            return cls()
        if not path.is_file():
            raise InvalidInputError(f"{path} is not a regular file.", hint="delete it.")
        try:
            return TypeAdapter(cls).validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
        except ValidationError as error:
            if error.errors()[0]["loc"] == ("version",):
                raise InvalidInputError(f"{path} is from a later release.", hint="upgrade agent-directory.") from None
            raise InvalidInputError(
                f"{path} cannot be read ({format_validation_error(error)}).",
                hint="finish any merge in it, or delete it; export then records each file that is up to date.",
            ) from None

    @classmethod
    @contextmanager
    def open(cls, directory: Path, boundary: Boundary, *, dry_run: bool) -> Iterator["Manifest"]:
        """Lock and yield the manifest in `directory`, and save any change unless `dry_run` is set.

        The lock serializes concurrent exports. The manifest is also saved after an error, because it records the
        files that were written before the error.
        """
        with lock_directory(directory):
            manifest = cls.load(directory, boundary)
            original_state = manifest._dump_state()
            try:
                yield manifest
            finally:
                if not dry_run and manifest._dump_state() != original_state:
                    write_atomic(directory / MANIFEST_FILE_NAME, manifest.serialize())

    def _dump_state(self) -> str:
        """Return JSON for detecting a change to the manifest. This method is much faster than `serialize`."""
        return json.dumps(vars(self), sort_keys=True)

    def add_origin_cli(self, id: str, cli_name: str) -> None:
        self.source_tools[id] = sorted({cli_name, *self.source_tools.get(id, ())})

    def serialize(self) -> bytes:
        """Return JSON with sorted entries, one on each line, so that git can merge two people's exports."""
        json_members = ['"version": 1', _format_member("files", self.files), _format_member("sources", self.sources)]
        for field_name in ("source_tools", "skill_files", "skill_sources"):
            if getattr(self, field_name):
                json_members.append(_format_member(field_name, getattr(self, field_name)))
        return ("{\n  " + ",\n  ".join(json_members) + "\n}\n").encode()


def _format_member(name: str, entries: Mapping[str, object]) -> str:
    lines = ",".join(f"\n    {json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
    return f'"{name}": {{{lines}\n  }}'


def rename_imported_profile(root: Path, boundary: Boundary, id: str, new_id: str) -> None:
    """Move the `source_tools` entry of `id` to `new_id`, so that the renamed profile is exported as before."""
    # Ignore an unreadable manifest here, because the next export reports it.
    with suppress(DirectoryError), Manifest.open(root, boundary, dry_run=False) as manifest:
        if id in manifest.source_tools:
            manifest.source_tools[new_id] = manifest.source_tools.pop(id)


def compute_checksum(data: bytes) -> str:
    """Return the SHA-256 of `data`, ignoring the CRLF of a git checkout and the BOM that an editor adds."""
    if b"\r" in data:  # Searching for one byte is much faster than for two.
        data = data.replace(b"\r\n", b"\n")
    return hashlib.sha256(data.removeprefix(b"\xef\xbb\xbf")).hexdigest()


def get_manifest_path(path: str, manifest_directory: Path) -> str:
    """Return the key of the file `path` in the manifest in `manifest_directory`."""
    parent, name = os.path.split(path)
    return f"{get_relative_path(parent, manifest_directory)}/{format_path(name)}".removeprefix("./")


@lru_cache(maxsize=256)
def get_relative_path(path: str, base_directory: Path) -> str:
    """Return `path` relative to `base_directory`, with the same result through any symlink to `base_directory`.

    Other symlinks are not resolved, because they may be retargeted.
    """
    normalized_path = os.path.normpath(path)
    try:
        relative_path = os.path.relpath(normalized_path, _find_base_alias(normalized_path, base_directory))
    except ValueError:  # `path` is on another drive.
        relative_path = path
    return format_path(relative_path).replace(os.sep, "/")


def _find_base_alias(path: str, base_directory: Path) -> str:
    """Return the shortest prefix of `path` that resolves to `base_directory`, or else that directory's real path."""
    real_base = os.path.realpath(base_directory)
    for prefix in (*reversed(Path(path).parents), Path(path)):
        if os.path.realpath(prefix) == real_base:
            return str(prefix)
    return real_base
