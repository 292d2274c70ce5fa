"""The operations on release labels, such as `production`, which map profile ids to stored snapshots.

A step is one promotion, rollback or removal in a label. A step is active until a rollback undoes it. A canary is a
second snapshot that a label serves to a percentage of the routing keys (`key`) that callers send.

Each operation imports its implementation when it is called, so that `directory get` does not load the release modules.
"""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import PositiveInt

from directory import models
from directory.api.base import OperationGroup, operation
from directory.models.base import Mode


class ReleaseOperations(OperationGroup):
    @operation("POST /v1/agents/{id}/render")
    def render_profile(
        self,
        id: str,
        *,
        mode: Mode | None = None,
        variables: dict[str, str] | None = None,
        key: str | None = None,
        ref: str | None = None,
    ) -> models.releases.RenderedProfile:
        """Return the complete system prompt with the digest, model, tools and other settings of the same version.

        It fails with the same errors as `prompt`. At a release label with a canary, `key` (a user or conversation id)
        selects the stable version or the canary.
        """
        from directory.services import rendering

        return rendering.render_profile(self.workspace, id, mode, variables, key, ref)

    @operation("GET /v1/releases")
    def list_releases(self) -> models.releases.ReleaseListing:
        """List the labels, and each agent's release in them, with whether its files have changed since."""
        from directory.services import release_listing

        return release_listing.list_releases(self.workspace)

    @operation("GET /v1/releases/{label}/log")
    def release_log(
        self, label: str, *, id: str | None = None, limit: PositiveInt = 100, after: str | None = None
    ) -> models.releases.ReleaseLog:
        """List the steps of a label, or those that changed the profile `id`, newest first.

        If `limit` truncates the log, pass its `next` as `after` to get the next page.
        """
        from directory.services import release_listing

        return release_listing.read_release_log(self.workspace, label, id, limit, after)

    @operation("POST /v1/releases/{label}/preview")
    def preview_promotion(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
    ) -> models.releases.PromotionResponse:
        """Return what `promote` would change, with the resolved diff, and write nothing."""
        from directory.services.promotion import PromotionRequest, promote_profiles

        request = PromotionRequest(label, ids, all, source, percent)
        return promote_profiles(self.workspace, request, dry_run=True)

    @operation("POST /v1/releases/{label}/promote", scope="release")
    def promote(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        all: bool = False,
        source: str | None = None,
        percent: models.releases.Percent | None = None,
        require_evals: bool = False,
        harness: str | None = None,
        message: str = "",
        expect: str | None = None,
    ) -> models.releases.PromotionResponse:
        """Release `ids`, or `all` profiles, to `label` in one step, from the working tree or from `source`.

        `source` is a git ref or a label. With `percent`, the profiles are released as a canary to that percentage of
        the routing keys. `require_evals` runs the profiles' evals first (on `harness`, if given), and rejects the
        promotion unless the evals pass. `expect` is the `plan` of a preview: if the changes would now differ, the
        promotion is rejected (D412).
        """
        from directory.services.promotion import PromotionRequest, promote_profiles

        request = PromotionRequest(label, ids, all, source, percent, require_evals, harness, message, expect)
        return promote_profiles(self.workspace, request, dry_run=False)

    @operation("POST /v1/releases/{label}/rollback", scope="release")
    def rollback(
        self,
        label: str,
        ids: Sequence[str] = (),
        *,
        message: str = "",
        dry_run: bool = False,
        expect: str | None = None,
    ) -> models.releases.StepResponse:
        """Undo the last active step of `label`, or the last one on each of `ids`. This ends a canary.

        `expect` is the `plan` of a `dry_run`: if the rollback would now differ, it is rejected (D412).
        """
        from directory.services import release_steps

        return release_steps.roll_back(self.workspace, label, ids, message, dry_run, expect)

    @operation("POST /v1/releases/{label}/remove", scope="release")
    def remove_release(self, label: str, ids: Sequence[str] = (), *, message: str = "") -> models.releases.StepResponse:
        """Remove `ids`, or every id, from `label`. The label stays, so a git tag of its name stays hidden."""
        from directory.services import release_steps

        return release_steps.remove_releases(self.workspace, label, ids, message)

    @operation("POST /v1/releases/prune", scope="release")
    def prune_releases(self) -> models.releases.ReleasePruneResponse:
        """Delete the snapshots and skill files that no label or rollback can reach."""
        from directory.services import release_steps

        return release_steps.prune_releases(self.workspace)
