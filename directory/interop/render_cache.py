"""The results of the last export's rendering, so that an export with the same inputs parses and renders nothing.

The cache has each file's checksum and messages, and not its text. A result is used only while the file in the output
directory still has that checksum. The cache may be deleted at any time.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from directory.backends.cached_file import CachedFile, compute_revision
from directory.backends.disk_file import DiskFile
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.backends.skill_files import hash_json
from directory.config import get_state_directory
from directory.errors import InvalidFileError, LimitError
from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.stat_signature import read_stat_signature
from directory.interop.exported_project import ExportedProject

_PACKAGE_DIRECTORY = Path(__file__).parent.parent


class RenderSummary(NamedTuple):
    checksum: str
    notes: list[str]
    warnings: list[str]
    listed_skills: list[str]
    """The profile's `skills` key. `input_hash` does not cover skill files, so each export looks them up again."""
    unknown_skills: list[str]
    """The members of `listed_skills` that were not found."""
    skill_names: list[str]
    """The names under which the file lists its skills."""


@dataclass
class _CacheFile:
    input_hash: str = ""
    profile_ids: list[str] = field(default_factory=list)
    summaries: dict[str, dict[str, RenderSummary]] = field(default_factory=dict)
    """By target name, then by id."""


class RenderCache:
    """The summaries of the files that `project` exports to `target_names`.

    `settings` is a JSON value with every input of the rendering other than the profiles, the prompts and the skills.
    """

    def __init__(self, project: ExportedProject, target_names: list[str], settings: Any) -> None:
        cache_key = hash_json([os.path.realpath(project.output_directory), sorted(target_names)])
        self._cache_path = get_state_directory() / "render-cache-v1" / f"{cache_key}.json"
        self._project = project
        self._render_settings = settings
        self._adapter = TypeAdapter(_CacheFile)
        self._cache_file = self._read_valid_cache_file() or _CacheFile()
        self._is_changed = False

    @property
    def profile_ids(self) -> list[str]:
        """The ids of the project's profiles, or an empty list if an input has changed."""
        return self._cache_file.profile_ids

    def get_summary(self, target_name: str, id: str) -> RenderSummary | None:
        return self._cache_file.summaries.get(target_name, {}).get(id)

    def add_summary(self, target_name: str, id: str, summary: RenderSummary) -> None:
        self._cache_file.summaries.setdefault(target_name, {})[id] = summary
        self._is_changed = True

    def save(self) -> None:
        """Write the cache file if it has changed. A write error is ignored, since it only slows the next export."""
        if not self._is_changed:
            return
        profile_ids = self._project.list_profile_ids()
        input_hash = self._hash_inputs()
        if self._cache_file.input_hash not in ("", input_hash):  # A file changed between the lookup and the rendering.
            return
        with suppress(OSError, ValueError):
            data = self._adapter.dump_json(_CacheFile(input_hash, profile_ids, self._cache_file.summaries))
            write_atomic(self._cache_path, data, private=True, sync=False)

    def _read_valid_cache_file(self) -> _CacheFile | None:
        try:
            stored_file = self._adapter.validate_json(self._cache_path.read_bytes())
        except (OSError, ValidationError):
            return None
        return stored_file if stored_file.input_hash == self._hash_inputs() else None

    def _hash_inputs(self) -> str:
        """Return a hash of this package's files, the settings, and every profile and prompt file.

        The hash includes a file that is overridden by a file with the same id in a higher-priority directory.
        """
        snapshot = self._project.snapshot
        file_records = []
        for kind in (AGENTS, PROMPTS):
            for id in sorted(snapshot.get_ids(kind)):
                depth = 0
                while file := snapshot.find_file(kind, id, depth):
                    file_records.append([kind.noun, id, file.layer.kind, file.path, _read_revision(file)])
                    depth += 1
        return hash_json([self._package_signatures, self._render_settings, file_records])

    @cached_property
    def _package_signatures(self) -> list[Any]:
        """The stat signatures of this package's files.

        The package version would not be enough, because several commits may have the same version.
        """
        return [read_stat_signature(path) for path in _iter_package_files()]


def _read_revision(file: CachedFile) -> str:
    """Return the revision (content hash) of `file` or, if it is unreadable, its error message.

    A file on disk that is not loaded yet is hashed without being parsed.
    """
    if isinstance(file, DiskFile) and not file.is_loaded:
        with suppress(InvalidFileError, LimitError):
            return compute_revision(file.read())
    return file.content.revision or str(file.document)


def _iter_package_files() -> Iterator[str]:
    for parent, directory_names, file_names in os.walk(_PACKAGE_DIRECTORY):
        directory_names[:] = sorted(set(directory_names) - {"__pycache__", "ui"})
        for name in sorted(file_names):
            yield os.path.join(parent, name)
