"""The operations on read-only resources: bundles (installed Python packages of profiles), git refs and commits."""

from __future__ import annotations

from pydantic import PositiveInt

from directory import models
from directory.api.base import OperationGroup, operation


class CatalogOperations(OperationGroup):
    @operation("GET /v1/bundles")
    def list_bundles(self) -> models.bundles.BundleListing:
        """List the installed bundles, and the ids that each provides."""
        from directory.services import bundles

        return bundles.list_bundles(self.workspace)

    @operation("GET /v1/refs")
    def refs(self) -> models.git.RefListing:
        """List the tags and branches at which a profile can be read, as `id@ref`."""
        from directory.services import git_refs

        return git_refs.list_refs(self.workspace)

    @operation("GET /v1/agents/{id}/commits")
    def commits(self, id: str, *, ref: str | None = None, limit: PositiveInt = 50) -> models.git.CommitListing:
        """List the commits, up to `ref` or HEAD, that changed a file which the profile now depends on."""
        from directory.services import git_refs

        return git_refs.list_commits(self.workspace, id, ref, limit)
