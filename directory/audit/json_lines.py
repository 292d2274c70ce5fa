"""An append-only JSON Lines file that is rotated by size. Threads and processes may share it."""

import io
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from directory.filesystem.atomic_write import sync_descriptor, sync_directory
from directory.filesystem.locks import lock_directory

MAX_LOG_FILE_BYTES = 4 * 1024 * 1024


class RotatedJsonLines:
    """The file `<file_stem>.jsonl` in `directory`, and up to `max_rotated_files` older `<file_stem>-<number>.jsonl`."""

    def __init__(self, directory: Path, file_stem: str, max_rotated_files: int) -> None:
        self.path = directory / f"{file_stem}.jsonl"
        self._directory = directory
        self._file_stem = file_stem
        self._synced_inode: int | None = None
        """The inode of the last file whose directory entry this object has synced."""
        self._max_rotated_files = max_rotated_files

    def check_writable(self) -> None:
        """Raise `OSError` unless the file can be opened for appending."""
        self._make_directory()
        self._open_current_file().close()

    def append(self, document: Mapping[str, object], *, sync: bool = True) -> None:
        """Add `document` as one line. With `sync`, the line is on the disk when this returns."""
        line = json.dumps(document, separators=(",", ":")).encode() + b"\n"
        self._make_directory()
        with ExitStack() as exit_stack:
            with lock_directory(self._directory):
                file = exit_stack.enter_context(self._open_current_file())
                stat_result = os.fstat(file.fileno())
                if stat_result.st_size >= MAX_LOG_FILE_BYTES:
                    file.close()  # Windows cannot rename an open file.
                    self._rotate()
                    file = exit_stack.enter_context(self._open_current_file())
                    stat_result = os.fstat(file.fileno())
                if stat_result.st_size:
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":  # A crash or a full disk truncated the last line.
                        line = b"\n" + line
                file.write(line)
                file.flush()
            if not sync:
                return
            sync_descriptor(file.fileno())  # Outside the lock, so that concurrent writers sync in parallel.
        if stat_result.st_size == 0 or stat_result.st_ino != self._synced_inode:
            sync_directory(self._directory)
            sync_directory(self._directory.parent)
            self._synced_inode = stat_result.st_ino

    def iter_lines(self) -> Iterator[bytes]:
        """Yield every line, newest first."""
        with lock_directory(self._directory):  # Without the lock, a rotation could skip or repeat a file's lines.
            rotated_paths = self._list_rotated_paths()
            current_lines = _read_lines(self.path)
        yield from reversed(current_lines)
        for path in reversed(rotated_paths):
            yield from reversed(_read_lines(path))

    def _make_directory(self) -> None:
        if not self._directory.is_dir():
            self._directory.mkdir(0o700, parents=True, exist_ok=True)

    def _open_current_file(self) -> BinaryIO:
        return open(self.path, "a+b", io.DEFAULT_BUFFER_SIZE, opener=lambda name, flags: os.open(name, flags, 0o600))

    def _list_rotated_paths(self) -> list[Path]:
        """Return the rotated files, oldest first."""
        return sorted(self._directory.glob(f"{self._file_stem}-{'[0-9]' * 20}.jsonl"))

    def _rotate(self) -> None:
        rotated_paths = self._list_rotated_paths()
        sequence_number = time.time_ns()
        if rotated_paths:  # Keep the file names in order even if the clock goes back.
            sequence_number = max(sequence_number, int(rotated_paths[-1].stem.rpartition("-")[2]) + 1)
        self.path.rename(self.path.with_name(f"{self._file_stem}-{sequence_number:020d}.jsonl"))
        for path in self._list_rotated_paths()[: -self._max_rotated_files]:
            path.unlink()


def _read_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines()
    except FileNotFoundError:
        return []
