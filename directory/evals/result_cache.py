"""The cache of run outputs, with one JSON file for each key.

An entry may be deleted at any time. The next eval then repeats that entry's run.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from directory.evals.assertions import RunOutput
from directory.filesystem.atomic_write import make_directory, translate_storage_errors, write_atomic

MAX_CACHE_BYTES = 256 * 2**20

_MIN_ENTRY_BYTES = 4096
"""The disk space that a small file occupies. Counting each entry as at least this size also limits their number."""
_FORMAT_DIRECTORY_NAME = "v1"
_ENTRY_NAME_PATTERN = re.compile(r"[0-9a-f]{64}-[0-9]+\.json")


def compute_cache_key(*values: object) -> str:
    """Return a hash of the JSON `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


class ResultCache:
    """Stores each output immediately, so that an interrupted eval can resume. Processes may share `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / _FORMAT_DIRECTORY_NAME
        self._has_new_entries = False

    def create_directory(self) -> None:
        """Create the cache directory, or raise `StorageError`, so that the eval fails before it makes a model call."""
        with translate_storage_errors("No case was run"):
            make_directory(self._directory, mode=0o700)

    def get(self, cache_key: str) -> RunOutput | None:
        """Return the output cached under `cache_key`, or None if the entry is missing, unreadable or corrupt."""
        path = os.path.join(self._directory, f"{cache_key}.json")
        try:
            with open(path, "rb", buffering=0) as file:
                output = RunOutput.model_validate_json(file.readall())
        except (OSError, ValidationError):
            return None
        with suppress(OSError):  # The cache may be read-only.
            os.utime(path)  # `prune` takes the modification time as the time of the last use.
        return output

    def put(self, cache_key: str, output: RunOutput) -> None:
        data = output.model_dump_json(exclude_defaults=True).encode()
        self._has_new_entries = True
        with translate_storage_errors("The results so far are cached"):
            write_atomic(self._directory / f"{cache_key}.json", data, private=True, sync=False)

    def prune(self) -> None:
        """Delete the least recently used entries beyond `MAX_CACHE_BYTES`, if this instance has added any."""
        if not self._has_new_entries:
            return
        entries = []
        with suppress(OSError), os.scandir(self._directory) as files:
            for file in files:
                if _ENTRY_NAME_PATTERN.fullmatch(file.name):
                    with suppress(OSError):  # Another process may be pruning too.
                        stat_result = file.stat()
                        entries.append((stat_result.st_mtime_ns, max(stat_result.st_size, _MIN_ENTRY_BYTES), file.path))
        total_bytes = 0
        for _, size_bytes, path in sorted(entries, reverse=True):
            total_bytes += size_bytes
            if total_bytes > MAX_CACHE_BYTES:
                with suppress(OSError):
                    os.unlink(path)
