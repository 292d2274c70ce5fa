"""The earlier versions of a file."""

from directory.models.base import OmitIfNone, SourceInfo, WireModel


class HistoryEntry(WireModel):
    """An earlier version of a file. `op` is the operation that replaced it at `replaced_at`.

    If `op` is `external`, another program replaced it, and `replaced_at` is instead the time at which the version was
    written. `principal` is the named token or OIDC user that made the write at `replaced_at`.
    """

    revision: str
    replaced_at: str
    op: str
    bytes: int
    source: SourceInfo
    principal: OmitIfNone[str | None] = None


class HistoryListing(WireModel):
    """Earlier versions, newest first."""

    versions: list[HistoryEntry]
