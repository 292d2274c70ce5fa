"""Scanning a skill on the disk: listing its files and their `stat` results, without reading their content."""

import os
import stat
from functools import partial
from pathlib import Path

from directory.backends.cached_file import CachedFile
from directory.backends.skill_files import (
    BROKEN_SKILL_RULE,
    SKILL_FILE_NAME,
    SkillChangedError,
    SkillContents,
    SkillFile,
    SkillScan,
    is_ignored_name,
    make_escaping_link_error,
    make_link_cycle_error,
    make_scan_error,
)
from directory.filesystem.containment import ESCAPING_LINK_DESCRIPTION, Boundary
from directory.filesystem.errors import raise_if_transient
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    UNKNOWN_SIGNATURE,
    StatSignature,
    get_stable_stat_signature,
)
from directory.profile.errors import ParseError


def scan_disk_skill(
    main_file: CachedFile, is_directory: bool, previous_contents: SkillContents | None
) -> SkillContents:
    """Return the files of the skill whose Markdown file is `main_file`.

    If `is_directory` is False, the skill consists of `main_file` only. `previous_contents` is the result of the last
    scan. A file's hash is reused from there if its inode, size and timestamps are unchanged.
    """
    scanner = _DiskScanner(main_file.path, main_file.layer.get_boundary(main_file.kind), previous_contents)
    return _run_scan(scanner, is_directory)


def scan_skill_directory(directory: str, boundary: Boundary) -> SkillContents:
    """Return the files of the skill in `directory`, which no `Store` reads. It must resolve inside `boundary`."""
    return _run_scan(_DiskScanner(os.path.join(directory, SKILL_FILE_NAME), boundary, None), is_directory=True)


def _run_scan(scanner: "_DiskScanner", is_directory: bool) -> SkillContents:
    try:
        if is_directory:
            scanner.add_skill_directory()
        else:
            scanner.add_single_file()
    except ParseError as error:
        scan_error = ParseError(error.rule, error.message)  # Copy the error to drop its traceback.
        return SkillContents((), scan_error, scanner.signatures, scanner.directories)
    return SkillContents(scanner.scan.list_files(), None, scanner.signatures, scanner.directories)


class _DiskScanner:
    def __init__(self, main_file_path: str, boundary: Boundary, previous_contents: SkillContents | None) -> None:
        self.scan = SkillScan()
        self.signatures: dict[str, StatSignature] = {}
        self.directories: list[str] = []
        self._main_file_path = main_file_path
        self._directory = os.path.dirname(main_file_path)
        self._real_directory = os.path.realpath(self._directory)
        self._layer_boundary = boundary
        self._previous_files = {file.path: file for file in previous_contents.files} if previous_contents else {}

    def add_single_file(self) -> None:
        path = self._main_file_path
        stat_result = self._stat_path(path, "this file")
        if not self._layer_boundary.contains(path):
            raise ParseError(BROKEN_SKILL_RULE, f"this path is reached through {ESCAPING_LINK_DESCRIPTION}")
        if not os.path.realpath(path).lower().endswith(".md"):
            raise ParseError(BROKEN_SKILL_RULE, "the target of this symlink is not a .md file")
        self._add_file(path, SKILL_FILE_NAME, stat_result)

    def add_skill_directory(self) -> None:
        stat_result = self._stat_path(self._directory, "its directory")
        if not self._layer_boundary.contains(self._directory):
            raise ParseError(BROKEN_SKILL_RULE, f"this path is reached through {ESCAPING_LINK_DESCRIPTION}")
        self._add_children(self._directory, "", [stat_result])

    def _add_children(self, directory: str, prefix: str, ancestor_stat_results: list[os.stat_result]) -> None:
        self.directories.append(directory)
        try:
            names = sorted(os.listdir(directory))
        except OSError as error:
            raise_if_transient(error)
            raise make_scan_error(prefix or "its directory", f"cannot be listed: {error.strerror}") from None
        for name in names:
            if is_ignored_name(name):
                continue
            path = os.path.join(directory, name)
            relative_path = prefix + name
            if os.path.islink(path) and not self._is_contained_link(path):
                raise make_escaping_link_error(relative_path)
            try:
                stat_result = self._stat_path(path, relative_path)
            except ParseError:
                if os.access(directory, os.X_OK) and not os.path.lexists(path):
                    continue  # `path` was deleted after the listing, like an editor's temporary file.
                raise
            if not stat.S_ISDIR(stat_result.st_mode):
                self._add_file(path, relative_path, stat_result)
                continue
            if any(os.path.samestat(stat_result, ancestor) for ancestor in ancestor_stat_results):
                raise make_link_cycle_error(relative_path)
            self.scan.add_directory(relative_path)
            self._add_children(path, f"{relative_path}/", [*ancestor_stat_results, stat_result])

    def _is_contained_link(self, path: str) -> bool:
        if not os.path.exists(path):
            self.signatures[path] = ABSENT_SIGNATURE
            return False
        target_path = Path(os.path.realpath(path))
        if not target_path.is_relative_to(self._real_directory) or not self._layer_boundary.contains(path):
            return False
        return not any(map(is_ignored_name, target_path.relative_to(self._real_directory).parts))

    def _stat_path(self, path: str, display_path: str) -> os.stat_result:
        try:
            stat_result = os.stat(path)
        except OSError as error:
            raise_if_transient(error)
            self.signatures[path] = ABSENT_SIGNATURE
            raise make_scan_error(display_path, f"cannot be read: {error.strerror}") from None
        self.signatures[path] = get_stable_stat_signature(stat_result)
        return stat_result

    def _add_file(self, path: str, relative_path: str, stat_result: os.stat_result) -> None:
        if not stat.S_ISREG(stat_result.st_mode):
            raise make_scan_error(relative_path, "is not a regular file")
        if not os.access(path, os.R_OK):
            raise make_scan_error(relative_path, "cannot be read: Permission denied")
        signature = self.signatures[path]
        file = self._previous_files.get(relative_path)
        if file is None or signature is UNKNOWN_SIGNATURE or file.signature != signature:
            is_executable = bool(stat_result.st_mode & stat.S_IXUSR)
            read_bytes = partial(_read_scanned_file, path, stat_result)
            file = SkillFile(relative_path, stat_result.st_size, is_executable, read_bytes, signature=signature)
        self.scan.add_file(file)


def _read_scanned_file(path: str, stat_result: os.stat_result) -> bytes:
    """Return the bytes at `path` if it is still the inode of `stat_result`.

    Otherwise raise `SkillChangedError`. The scan checked only that inode against the `Boundary`, so a replacement file
    may resolve outside the repository.
    """
    try:
        with open(path, "rb", opener=_open_without_blocking) as stream:
            if os.path.samestat(stat_result, os.fstat(stream.fileno())):
                data = stream.read(stat_result.st_size + 1)
                if len(data) == stat_result.st_size:
                    return data
    except OSError as error:
        raise_if_transient(error)
    raise SkillChangedError(path)


def _open_without_blocking(path: str, flags: int) -> int:
    """Open `path`, without waiting for a writer if it has been replaced by a FIFO."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
