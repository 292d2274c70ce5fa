"""Detecting changes to `agent-directory.lock`, so that a `Store` can reload its `source` layers.

A source is a git repository that the lock file pins. Its copy in `.agent-sources/` is a layer: a root directory of
profiles.
"""

import os
import time

from directory.backends.layers import LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME, Layer
from directory.errors import InvalidFileError, UnavailableError
from directory.filesystem.locks import lock_directory
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    StatSignature,
    read_stable_stat_signature,
    read_stat_signature,
)

_CHECKOUT_GRACE_PERIOD_SECONDS = 0.1
"""How long the lock file may be absent or partial while git replaces it."""


class SourceTracker:
    """Detects a change to `agent-directory.lock` or `.agent-sources/`. The caller must hold `StoreState.lock`."""

    def __init__(self, project: Layer) -> None:
        self._project = project
        self._directory = project.root / SOURCES_DIRECTORY_NAME
        self._lock_file_path = str(project.root / LOCK_FILE_NAME)
        self._directory_path = str(self._directory)
        self._signatures: tuple[StatSignature, StatSignature] = (ABSENT_SIGNATURE, ABSENT_SIGNATURE)
        self._layers_and_inode: tuple[list[Layer], StatSignature] = ([], ABSENT_SIGNATURE)
        """The layers in use, and the inode of `.agent-sources/` as a one-element tuple."""
        self._has_last_read_failed = False

    def find_changed_layers(self) -> list[Layer] | None:
        """Return the `source` layers if they must be read again, or else None.

        Raise `UnavailableError` if the lock file is unusable, because the ids in the sources are then unknown.
        """
        if not self._has_last_read_failed and self._is_current():
            return None
        deadline = time.monotonic() + (0 if self._has_last_read_failed else _CHECKOUT_GRACE_PERIOD_SECONDS)
        self._has_last_read_failed = True
        while True:
            try:
                layers_and_inode = self._read_layers_and_inode()
                break
            except InvalidFileError as error:
                if time.monotonic() >= deadline:
                    raise UnavailableError(error.detail, hint=error.hint) from None
                time.sleep(_CHECKOUT_GRACE_PERIOD_SECONDS / 10)
        self._has_last_read_failed = False
        if layers_and_inode == self._layers_and_inode:
            return None
        self._layers_and_inode = layers_and_inode
        return layers_and_inode[0]

    def _is_current(self) -> bool:
        if self._signatures == (ABSENT_SIGNATURE, ABSENT_SIGNATURE):  # `access` is cheaper than a failing `stat`.
            return not os.access(self._lock_file_path, os.F_OK) and not os.access(self._directory_path, os.F_OK)
        return (
            read_stat_signature(self._lock_file_path),
            read_stat_signature(self._directory_path),
        ) == self._signatures

    def _read_layers_and_inode(self) -> tuple[list[Layer], StatSignature]:
        # Imported lazily, so that a project without sources does not load the lock file's models.
        from directory.backends.pending_install import undo_interrupted_install
        from directory.backends.source_layers import find_source_layers, read_lock_file

        while True:
            inode = read_stat_signature(self._directory_path)[:1]
            # `directory sources update` holds this `flock` until it has replaced both `.agent-sources/` and
            # `agent-directory.lock`. If the inode has changed meanwhile, the `flock` is on the old directory, so retry.
            with lock_directory(self._directory):
                undo_interrupted_install(self._project.root)
                signatures = (
                    read_stable_stat_signature(self._lock_file_path),
                    read_stable_stat_signature(self._directory_path),
                )
                layers = find_source_layers(self._project, read_lock_file(self._project.root))
                if read_stat_signature(self._directory_path)[:1] == inode:
                    self._signatures = signatures
                    return layers, inode
