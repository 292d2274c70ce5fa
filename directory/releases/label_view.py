"""The read-only `Store` objects that serve one state of a release label (a named set of released profiles).

A snapshot is a stored copy of a resolved profile. Each profile id has a stable snapshot, and may have a canary snapshot
for a percentage of the request keys, such as user ids.
"""

from functools import cached_property

from directory.models.base import Variant
from directory.models.releases import ReleasedVersion
from directory.profile.ids import fold_case
from directory.releases.canary import is_canary_key
from directory.releases.label_state import LabelState
from directory.releases.snapshot_loader import ReleasedSnapshot, SnapshotLoader
from directory.releases.storage import ReleaseStorage
from directory.store.store import Store


class LabelView:
    """Serves `state`. Each change to the label creates a new view, so all reads through one view are consistent."""

    def __init__(self, storage: ReleaseStorage, state: LabelState) -> None:
        self.state = state
        self.loader = SnapshotLoader(storage)

    @cached_property
    def stable_store(self) -> Store:
        """The stable snapshot of each id."""
        return self._create_store("stable", {id: release.stable for id, release in self.state.releases.items()})

    @cached_property
    def canary_store(self) -> Store:
        """The canary snapshot of each id that has one."""
        releases = self.state.releases
        return self._create_store("canary", {id: release.canary for id, release in releases.items() if release.canary})

    def create_newest_store(self) -> Store:
        """Return a store with each id's canary snapshot, or its stable snapshot if it has no canary."""
        releases = self.state.releases
        return self._create_store("stable", {id: release.canary or release.stable for id, release in releases.items()})

    def get_canary_percent(self, id: str) -> int | None:
        """Return the percentage of request keys that get the canary of `id`, or None if it has no canary."""
        release = self.state.releases.get(id) or self.state.releases.get(fold_case(id))
        return release.percent if release and release.canary else None

    def select_store(self, id: str, canary_key: bytes) -> Store:
        """Return the store from which a read of `id` with `canary_key` is served."""
        percent = self.get_canary_percent(id) if canary_key else None
        if percent and is_canary_key(canary_key, percent):
            return self.canary_store
        return self.stable_store

    def _create_store(self, variant: Variant, versions: dict[str, ReleasedVersion]) -> Store:
        snapshots = {}
        for id, version in versions.items():
            snapshots[id] = ReleasedSnapshot(version.snapshot, self.state.last_steps[id].document.created_at)
        return self.loader.create_store(self.state.name, variant, snapshots)
