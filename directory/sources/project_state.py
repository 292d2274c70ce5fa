"""The manifest and the lock file of a project's working tree, and how they differ.

The manifest, `agent-directory.toml`, lists the sources (git repositories of profiles) that the project requests. The
lock file, `agent-directory.lock`, pins each source to a commit.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from directory.backends.layers import LOCK_FILE_NAME, MANIFEST_FILE_NAME
from directory.backends.lock_file import EMPTY_LOCK, LockFile, parse_lock_file
from directory.backends.pending_install import undo_interrupted_install
from directory.backends.source_layers import read_project_file
from directory.sources.manifest import SourceRequest, parse_manifest


class ManifestAndLock(NamedTuple):
    """The manifest and the lock file, raw and parsed. A `*_data` field is None if that file does not exist."""

    manifest_data: bytes | None
    requests: dict[str, SourceRequest]
    lock_data: bytes | None
    lock: LockFile

    @property
    def locked_requests(self) -> dict[str, SourceRequest]:
        """The manifest entries as they were when the lock file was written, by name. Transitive sources have none."""
        sources = self.lock.sources
        return {name: SourceRequest.from_locked(source) for name, source in sources.items() if not source.transitive}


def read_manifest_and_lock(root: Path) -> ManifestAndLock:
    """Read the manifest and the lock file in `root`, or raise `InvalidFileError`."""
    undo_interrupted_install(root)
    manifest_data = read_project_file(root, MANIFEST_FILE_NAME)
    lock_data = read_project_file(root, LOCK_FILE_NAME)
    lock = EMPTY_LOCK if lock_data is None else parse_lock_file(lock_data)
    return ManifestAndLock(manifest_data, parse_manifest(manifest_data), lock_data, lock)


def describe_stale_lock(state: ManifestAndLock) -> Mapping[str, str]:
    """Return a message for each source, by name, that the manifest and the lock file disagree about."""
    locked_requests = state.locked_requests
    messages = {}
    for name in sorted(state.requests.keys() | locked_requests.keys()):
        if name not in locked_requests:
            cause = f"is in {MANIFEST_FILE_NAME} and not in {LOCK_FILE_NAME}; run `directory sources update {name}`"
        elif name not in state.requests:
            cause = f"is in {LOCK_FILE_NAME} and not in {MANIFEST_FILE_NAME}; run `directory sources remove {name}`"
        elif state.requests[name] != locked_requests[name]:
            cause = f"was changed in {MANIFEST_FILE_NAME} after it was locked; run `directory sources update {name}`"
        else:
            continue
        messages[name] = f'the source "{name}" {cause}'
    return messages
