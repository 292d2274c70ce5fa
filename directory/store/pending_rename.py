"""The marker file that records a rename in progress.

A rename copies a file to the new id and then deletes the original. If an interrupted rename is retried, the marker
shows that the file at the new id is the first attempt's copy, and not an unrelated file.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from directory.backends.cached_file import compute_revision
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.errors import suppress_file_errors
from directory.store.state_directory import get_history_root, is_trusted_state_path, prepare_history_root

_FORMAT_VERSION = 1


class PendingRename(NamedTuple):
    """A rename that has started. `to` is the new id of the file `id` in `layer` (a root directory of profiles)."""

    layer: Layer
    kind: ResourceKind
    id: str
    to: str
    relative_path: str
    """The path of the file that is renamed."""
    revision: str
    """The revision (content hash) of the file when it was copied."""

    def save(self) -> None:
        """Write the marker file. The caller must hold the layer's write lock."""
        prepare_history_root(self.layer)
        data = json.dumps({"format": _FORMAT_VERSION, "path": self.relative_path, "revision": self.revision})
        write_atomic(_get_marker_path(self.layer, self.kind, self.id, self.to), data.encode(), sync=False)

    def remove(self) -> None:
        """Remove the marker file. The caller must hold the layer's write lock."""
        _get_marker_path(self.layer, self.kind, self.id, self.to).unlink(missing_ok=True)


def read_pending_rename(layer: Layer, kind: ResourceKind, id: str, new_id: str) -> PendingRename | None:
    """Return the unfinished rename of `id` to `new_id` in `layer`, if there is one."""
    with suppress(ValueError, KeyError, TypeError), suppress_file_errors():
        path = _get_marker_path(layer, kind, id, new_id)
        if is_trusted_state_path(layer, path) and path.is_file():
            marker = json.loads(path.read_bytes())
            return PendingRename(layer, kind, id, new_id, str(marker["path"]), str(marker["revision"]))
    return None


def _get_marker_path(layer: Layer, kind: ResourceKind, id: str, new_id: str) -> Path:
    rename_hash = compute_revision(f"{kind.name}/{id}/{new_id}".encode())
    return get_history_root(layer) / f"rename-{rename_hash}.json"
