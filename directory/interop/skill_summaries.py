"""A cache of the hashes and scan results of skills and their exported copies, so that no unchanged file is reread.

An entry is valid while its file's stat signature (`StatSignature`) is unchanged. Signatures are specific to a machine,
so the cache is in the user's state directory and not in the export manifest. The cache may be deleted at any time.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from directory.backends.skill_files import MAX_SKILL_BYTES, SKILL_FILE_NAME, hash_json
from directory.config import get_package_version, get_state_directory
from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.bounded_read import read_bounded
from directory.filesystem.stat_signature import (
    UNKNOWN_SIGNATURE,
    StatSignature,
    get_stable_stat_signature,
    get_stat_signature,
)
from directory.interop.manifest import compute_checksum
from directory.store.skill_set import ResolvedSkill
from directory.text.secret_scanner import extract_scannable_text, find_secrets
from directory.vendors.skill_commands import describe_skill_commands
from directory.vendors.skill_copies import iter_copied_files


class FileHashes(NamedTuple):
    sha256: str
    checksum: str
    """The checksum that the export manifest records, which ignores line endings."""


class SkillSummary(NamedTuple):
    """The hashes and scan results for one version of a valid skill."""

    hashes: dict[str, FileHashes]
    """The hashes of each file's copy, by relative path."""
    commands: str | None
    """A description of how the skill runs or pre-approves commands, or None if it does neither."""
    secret: str | None
    """A message that names a file with a key or a token, or None if there is no such file."""


@dataclass
class _CacheFile:
    release: str = get_package_version()
    """The package version. Another version may have different rules for detecting commands and secrets."""
    skills: dict[str, tuple[str, SkillSummary]] = field(default_factory=dict)
    """By name, the hash of a skill's stat signatures, and its summary."""
    copies: dict[str, tuple[StatSignature, FileHashes]] = field(default_factory=dict)
    """By path, the stat signature and the hashes of each exported file."""


def compute_hashes(data: bytes) -> FileHashes:
    return FileHashes(hashlib.sha256(data).hexdigest(), compute_checksum(data))


def describe_secret(path: str, data: bytes) -> str | None:
    """Return a message if the skill's file `path`, with the content `data`, is text with a key or a token."""
    secret = next(find_secrets(extract_scannable_text(data)), None)
    return f"{path} contains {secret.kind}" if secret else None


class SkillSummaryCache:
    """The cache for the exports to `output_directory`. It is loaded on first use."""

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._loaded_cache_file: _CacheFile | None = None
        self._summaries: dict[ResolvedSkill, SkillSummary] = {}
        self._is_changed = False

    def get_summary(self, skill: ResolvedSkill) -> SkillSummary:
        """Return the summary of `skill`, or raise `InvalidFileError` if it is broken."""
        if skill not in self._summaries:
            self._summaries[skill] = self._load_summary(skill)
        return self._summaries[skill]

    def get_copy_hashes(self, path: str, stat_result: os.stat_result) -> FileHashes:
        """Return the hashes of the regular file `path` under the output directory, whose `lstat` is `stat_result`."""
        cache_entry = self._cache_file.copies.get(path)
        if cache_entry and cache_entry[0] == get_stat_signature(stat_result):
            return cache_entry[1]
        stat_signature = get_stable_stat_signature(stat_result)
        with open(self._output_directory / path, "rb") as file:
            hashes = compute_hashes(read_bounded(file, MAX_SKILL_BYTES, stat_result.st_size))
        self._cache_file.copies[path] = (stat_signature, hashes)
        self._is_changed = True
        return hashes

    def record_copy(self, path: str, hashes: FileHashes | None) -> None:
        """Record that `write_skill_file` has just written `path` or, if `hashes` is None, that it was removed."""
        self._cache_file.copies.pop(path, None)
        if hashes:
            self._cache_file.copies[path] = (get_stat_signature(os.lstat(self._output_directory / path)), hashes)
        self._is_changed = True

    def save(self) -> None:
        """Write the cache file if it has changed. A write error is ignored, since it only slows the next export."""
        if self._is_changed:
            with suppress(OSError, ValueError):
                write_atomic(
                    self._cache_path, TypeAdapter(_CacheFile).dump_json(self._cache_file), private=True, sync=False
                )

    @property
    def _cache_path(self) -> Path:
        path_hash = hashlib.sha256(os.fsencode(os.path.realpath(self._output_directory))).hexdigest()
        return get_state_directory() / "export-cache-v1" / f"{path_hash}.json"

    @property
    def _cache_file(self) -> _CacheFile:
        if self._loaded_cache_file is None:
            self._loaded_cache_file = _CacheFile()
            with suppress(OSError, ValidationError):
                stored_file = TypeAdapter(_CacheFile).validate_json(self._cache_path.read_bytes())
                if stored_file.release == get_package_version():
                    self._loaded_cache_file = stored_file
        return self._loaded_cache_file

    def _load_summary(self, skill: ResolvedSkill) -> SkillSummary:
        state_hash = _hash_skill_state(skill)
        cache_entry = self._cache_file.skills.get(skill.name)
        if cache_entry and cache_entry[0] == state_hash:
            return cache_entry[1]
        summary = _summarize_skill(skill)
        if state_hash:
            self._cache_file.skills[skill.name] = (state_hash, summary)
            self._is_changed = True
        return summary


def _hash_skill_state(skill: ResolvedSkill) -> str | None:
    """Return a hash that changes with any file of `skill`, or None if detecting a change requires reading a file."""
    if skill.contents.scan_error:
        return None
    # A skill from a commit has no stat signatures, but its `digest` is already computed.
    if not skill.contents.signatures:
        return hash_json([skill.display_path, skill.contents.digest])
    if any(file.signature is UNKNOWN_SIGNATURE for file in skill.files):
        return None
    return hash_json([skill.path, [[file.path, file.signature] for file in skill.files]])


def _summarize_skill(skill: ResolvedSkill) -> SkillSummary:
    skill.get_document()  # Called only to raise the error of a broken skill.
    hashes_by_path = {}
    commands_description = None
    secret_description = None
    for file, data in iter_copied_files(skill):
        hashes_by_path[file.path] = compute_hashes(data)
        secret_description = secret_description or describe_secret(file.path, data)
        if file.path == SKILL_FILE_NAME:
            commands_description = describe_skill_commands(
                data.decode(errors="replace"), [file.path for file in skill.files]
            )
    return SkillSummary(hashes_by_path, commands_description, secret_description)
