"""The operations on sources: git repositories whose profiles are copied into the project at a pinned commit.

They use the local git program and its credentials, so they have no HTTP route.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from directory import api, models
from directory.api.base import OperationGroup, to_name_list
from directory.filesystem.paths import StrPath


class SourceOperations(OperationGroup):
    """Each `progress` parameter is called with git's progress output while a source is fetched."""

    def list_sources(self) -> models.sources.SourceListing:
        """List the sources (pinned git repositories of profiles) in the lock file, highest precedence first."""
        from directory.services.source_sync import list_sources

        with self._begin_call("read"):
            return list_sources(self.workspace)

    def add_source(
        self,
        url: StrPath,
        *,
        name: str | None = None,
        ref: str | None = None,
        path: str | None = None,
        only: Sequence[str] = (),
        force: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> api.SourcesReport:
        """Copy the git repository `url` at `ref`, or its directory `path`, to `.agent-sources/`, and pin its commit.

        `name` defaults to the repository's name. `only` restricts the copy to those profiles and their dependencies.
        Raise `InheritanceError` if a profile would no longer resolve, unless `force` is True.
        """
        from directory.services.sources import add_source
        from directory.sources.manifest import build_request

        with self._begin_audited_call("write", "add_source", {"name": name, "ref": ref}):
            return add_source(self.workspace, build_request(url, ref, path, only), name, force=force, progress=progress)

    def update_sources(
        self,
        names: Sequence[str] = (),
        *,
        ref: str | None = None,
        dry_run: bool = False,
        force: bool = False,
        progress: Callable[[str], None] | None = None,
    ) -> api.SourcesReport:
        """Update the sources `names` (by default, all) to the latest commits of their refs, or one source to `ref`.

        The report's `diff` shows how the resolved profiles change. Raise `InheritanceError` if a profile would no
        longer resolve, unless `force` is True.
        """
        from directory.services.sources import update_sources

        names = to_name_list(names)
        request = {"name": " ".join(names), "ref": ref}
        with self._begin_call("private") if dry_run else self._begin_audited_call("write", "update_sources", request):
            return update_sources(self.workspace, names, ref=ref, dry_run=dry_run, force=force, progress=progress)

    def remove_source(self, name: str, *, force: bool = False) -> api.SourcesReport:
        """Remove the source `name`.

        Raise `InheritanceError` if a profile would no longer resolve, unless `force` is True.
        """
        from directory.services.sources import remove_source

        with self._begin_audited_call("write", "remove_source", {"name": name}):
            return remove_source(self.workspace, name, force=force)

    def sync_sources(self, *, progress: Callable[[str], None] | None = None) -> models.sources.SyncReport:
        """Restore the files in `.agent-sources/` from the lock file."""
        from directory.services.source_sync import sync_sources

        with self._begin_audited_call("write", "sync_sources", {}):
            return sync_sources(self.workspace, progress)
