"""A skill's files, on the disk or in a git commit, and the limits on them. A scan lists the files of one skill."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from directory.backends.cached_file import parse_content
from directory.backends.resource_kinds import SKILLS
from directory.errors import UnavailableError
from directory.filesystem.atomic_write import TEMPORARY_PREFIX
from directory.filesystem.paths import format_path
from directory.filesystem.stat_signature import UNKNOWN_SIGNATURE, StatSignature, read_stat_signature
from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.text.line_endings import normalize_line_endings

SKILL_FILE_NAME = "SKILL.md"
MAX_SKILL_FILES = 2000
MAX_SKILL_BYTES = 50 * 1024 * 1024
MAX_SKILL_DEPTH = 32

BROKEN_SKILL_RULE = "broken-skill"
"""The diagnostic rule id for a skill with a symlink that points outside it, or a file that cannot be read or copied."""

_IGNORED_NAMES = frozenset({"__pycache__", ".DS_Store"})


class SkillChangedError(UnavailableError):
    """A skill's file was changed or removed after the skill was scanned."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{format_path(path)} changed while its skill was being read.", hint="try again.")


class ContentHashes(NamedTuple):
    """The hex SHA-256 of a file's bytes, and of those bytes with LF line endings."""

    exact: str
    normalized: str


def hash_content(data: bytes) -> ContentHashes:
    """Return the hashes of `data`."""
    exact_hash = hashlib.sha256(data).hexdigest()
    normalized_data = normalize_line_endings(data)
    if len(normalized_data) == len(data):
        return ContentHashes(exact_hash, exact_hash)
    return ContentHashes(exact_hash, hashlib.sha256(normalized_data).hexdigest())


class SkillFile:
    """One file of a skill, at the relative `path` with forward slashes. `read_bytes` returns its content."""

    __slots__ = ("_hashes", "_read_bytes", "is_executable", "path", "signature", "size")

    def __init__(
        self,
        path: str,
        size: int,
        is_executable: bool,
        read_bytes: Callable[[], bytes],
        hashes: ContentHashes | None = None,
        signature: StatSignature = UNKNOWN_SIGNATURE,
    ) -> None:
        self.path = path
        self.size = size
        self.is_executable = is_executable
        self.signature = signature
        """The inode, size and timestamps of a disk file, or `UNKNOWN_SIGNATURE` if a change could go undetected."""
        self._read_bytes = read_bytes
        self._hashes = hashes

    @property
    def hashes(self) -> ContentHashes:
        """The hashes of the content. The first use may read the file."""
        if self._hashes is None:
            self._hashes = hash_content(self._read_bytes())
        return self._hashes

    @property
    def sha256(self) -> str:
        """The hex SHA-256 of the content."""
        return self.hashes.exact

    def read(self) -> bytes:
        """Return the content, which has the hash `sha256`, or raise `SkillChangedError`."""
        data = self._read_bytes()
        hashes = hash_content(data)
        if self._hashes and self._hashes.exact != hashes.exact:
            raise SkillChangedError(self.path)
        self._hashes = hashes
        return data


@dataclass(eq=False)
class SkillContents:
    """The files of a skill at the time of one scan, sorted by path. If `scan_error` is set, `files` is empty."""

    files: Sequence[SkillFile] = ()
    scan_error: ParseError | None = None
    signatures: Mapping[str, StatSignature] = field(default_factory=dict)
    """The stat signature of each path on the disk that the scan depends on."""
    directories: Sequence[str] = ()
    """The keys of `signatures` that are directories."""
    read_batch: Callable[[], Iterator[bytes]] | None = None
    """A function that yields the content of each of `files`. It is set if that is cheaper than separate reads."""
    fingerprint: tuple[str, str] | None = None
    """A value that changes when a file or the skill's error changes. It is None until `load_fingerprint` is called."""

    def is_current(self) -> bool:
        """Return True if `stat` shows that no file has changed."""
        return all(read_stat_signature(path) == signature for path, signature in self.signatures.items())

    def find_file(self, path: str) -> SkillFile | None:
        """Return the file at the relative `path`."""
        return next((file for file in self.files if file.path == path), None)

    def read_files(self) -> Iterator[tuple[SkillFile, bytes]]:
        """Yield each file with its content."""
        contents = self.read_batch() if self.read_batch else (file.read() for file in self.files)
        return zip(self.files, contents, strict=True)

    @cached_property
    def document(self) -> Document | ParseError:
        """The parsed SKILL.md, or the reason why the skill is broken. The first use reads that file."""
        main_file = self.find_file(SKILL_FILE_NAME)
        if main_file is None:
            return self.scan_error or ParseError(BROKEN_SKILL_RULE, f"there is no {SKILL_FILE_NAME}")
        return parse_content(SKILLS, main_file.read()).document

    @cached_property
    def digest(self) -> str:
        """The SHA-256 over each file's path, executable bit and hash. The first use may read every file."""
        return hash_json([[file.path, file.is_executable, file.sha256] for file in self.files])

    @cached_property
    def normalized_digest(self) -> str:
        """`digest` as it would be with LF line endings. This value is the same in every checkout."""
        return hash_json([[file.path, file.is_executable, file.hashes.normalized] for file in self.files])

    def load_fingerprint(self) -> None:
        """Parse SKILL.md, hash every file, and set `fingerprint`."""
        if self.fingerprint is None:
            error_message = str(self.document) if isinstance(self.document, ParseError) else ""
            self.fingerprint = (self.digest, error_message)


class SkillScan:
    """Collects one skill's files. Each method raises `ParseError` as soon as the skill is found to be broken."""

    def __init__(self) -> None:
        self._files: list[SkillFile] = []
        self._directory_count = 0
        self.remaining_bytes = MAX_SKILL_BYTES

    def add_directory(self, path: str) -> None:
        """Count the subdirectory at the relative `path`."""
        _validate_path(path)
        self._directory_count += 1
        if self._directory_count > MAX_SKILL_FILES:
            raise ParseError("over-limit", f"the skill is over the limit of {MAX_SKILL_FILES:,} directories")
        if path.count("/") >= MAX_SKILL_DEPTH:
            raise ParseError("over-limit", f"{path} is over the limit of {MAX_SKILL_DEPTH} levels")

    def add_file(self, file: SkillFile) -> None:
        """Add `file`."""
        _validate_path(file.path)
        self._files.append(file)
        self.remaining_bytes -= file.size
        if len(self._files) > MAX_SKILL_FILES:
            raise ParseError("over-limit", f"the skill is over the limit of {MAX_SKILL_FILES:,} files")
        if self.remaining_bytes < 0:
            raise ParseError("over-limit", f"the skill is over the limit of {MAX_SKILL_BYTES >> 20} MiB at {file.path}")

    def list_files(self) -> list[SkillFile]:
        """Return the added files, sorted by path."""
        return sorted(self._files, key=lambda file: file.path)


def is_ignored_name(name: str) -> bool:
    """Return True if a file or directory called `name` is not part of the skill that contains it."""
    # macOS and Windows ignore case, and Windows ignores trailing dots and spaces.
    return name in _IGNORED_NAMES or name.lower().rstrip(". ") == ".git" or name.startswith(TEMPORARY_PREFIX)


def make_scan_error(path: str, cause: str) -> ParseError:
    """Return the error for the invalid entry at the relative `path`. `cause` completes a sentence about `path`."""
    return ParseError(BROKEN_SKILL_RULE, f"{format_path(path)} {cause}")


def make_escaping_link_error(path: str) -> ParseError:
    """Return the error for the symlink at the relative `path`, whose target is not one of the skill's files."""
    return make_scan_error(path, "is a symlink whose target is outside the skill or does not exist")


def make_link_cycle_error(path: str) -> ParseError:
    """Return the error for the symlink at the relative `path`, which points to one of its parent directories."""
    return make_scan_error(path, "is a symlink to one of its parent directories")


def hash_json(value: object) -> str:
    """Return the hex SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _validate_path(path: str) -> None:
    """Reject a relative `path` that cannot be served as JSON, or that a copy could resolve outside the skill."""
    if format_path(path) != path:
        raise make_scan_error(path, "has a name that is not UTF-8")
    if "\\" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise make_scan_error(path, "has a backslash or a dot segment in its path")
