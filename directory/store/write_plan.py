"""`WritePlan` and `WriteResult`: the argument and the result of `Store.write`."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, NamedTuple

from directory.backends.cached_file import CachedFile, FileContent
from directory.backends.layers import Layer
from directory.backends.resource_kinds import ResourceKind
from directory.filesystem.paths import read_bytes
from directory.filesystem.permissions import Permissions
from directory.models.diagnostics import Diagnostic
from directory.profile.resolver import ResolvedProfile
from directory.store.layered_index import IndexEntry


class ConcurrentModificationError(Exception):
    """A file changed after its `WritePlan` was made. Nothing was written, and the caller may plan again."""


class ExistingFile(NamedTuple):
    """A file, and the bytes that it had when a write was planned."""

    file: CachedFile
    data: bytes

    def is_unchanged(self) -> bool:
        """Return True if the file on the disk still contains `data`."""
        try:
            return read_bytes(self.file.path) == self.data
        except FileNotFoundError:
            return False


@dataclass(frozen=True, kw_only=True)
class WritePlan:
    """One change to `relative_path` in `layer` (a root directory of profiles), and the expected state of the file."""

    kind: ResourceKind
    id: str
    op: Literal["create", "update", "delete"]
    layer: Layer
    relative_path: str
    data: bytes | None
    """The new bytes, or None to delete the file."""
    content: FileContent | None = None
    """The result of parsing `data`."""
    replaces: ExistingFile | None = None
    """The file that must be at the path, or None if the path must not exist."""
    shadows: IndexEntry | None = None
    """For a new file, the existing entry of `id` that the file will override, or None if `id` must not exist."""
    permissions: Permissions | None = None
    """For a new file, its permissions, if not the default."""
    link: str | None = None
    """For a new file that is a symlink, the symlink's target. The target already contains `data`."""
    saves_replaced_text: bool = True
    """Whether the replaced bytes are saved as a history record, from which they can be restored."""

    @property
    def replaced_file(self) -> CachedFile | None:
        """The file of `replaces`."""
        return self.replaces.file if self.replaces else None


def plan_deletion(kind: ResourceKind, id: str, existing_file: ExistingFile, *, saves_text: bool = True) -> WritePlan:
    """Return the plan that deletes `existing_file`, the file of `id`. `saves_text` adds its content to history."""
    return WritePlan(
        kind=kind,
        id=id,
        op="delete",
        layer=existing_file.file.layer,
        relative_path=existing_file.file.relative_path,
        data=None,
        replaces=existing_file,
        saves_replaced_text=saves_text,
    )


class WriteResult(NamedTuple):
    """The outcome of a write."""

    id: str
    file: CachedFile
    content: FileContent
    """The content that was written or deleted."""
    affected: list[str]
    """The other profiles whose resolved value changed."""
    resolved: ResolvedProfile | None = None
    """The resolved profile `id` just after the write, or None unless `id` is a valid profile."""
    chain_errors: Mapping[str, Diagnostic] = MappingProxyType({})
    """The error of each profile in `affected` whose inheritance chain no longer resolves."""
