"""Sources: git repositories whose profiles are copied into the project at a pinned commit."""

from pydantic import Field

from directory.models.base import WireModel


class SourceRow(WireModel):
    """A source in the lock file.

    `path` is the subdirectory that is copied, and `only` restricts the copied ids. For a transitive source, `via` names
    the sources that depend on it.
    """

    name: str
    url: str
    ref: str | None
    path: str | None
    only: list[str]
    commit: str
    via: list[str]
    agents: list[str]
    prompts: list[str]
    skills: list[str]


class SourceListing(WireModel):
    """The sources, highest precedence first. `warnings` lists where the manifest and the lock file disagree."""

    sources: list[SourceRow]
    warnings: list[str] = Field(default_factory=list)


class SourceChange(WireModel):
    """A source whose commit or files changed.

    `before` and `after` are commits. `before` is None if the source is new, and `after` is None if it was removed.
    """

    name: str
    before: str | None
    after: str | None


class SyncReport(WireModel):
    """The paths under `.agent-sources/` that `sync_sources` restored or deleted."""

    restored: list[str]
    removed: list[str]
    warnings: list[str] = Field(default_factory=list)
