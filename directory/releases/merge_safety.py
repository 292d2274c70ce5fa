"""Keeping a promotion in one git clone valid when it is merged with a `releases prune` in another.

A promotion makes a release label serve a snapshot (a stored copy of a resolved profile). `prune` deletes unused files.
A git merge keeps the deletion of a file that the other branch did not change, so a promotion that only refers to an
existing file could lose that file. Two rules prevent this:

- A promotion that reuses a snapshot adds a copy under a new name, which no other clone can have deleted.
- `prune` keeps the skill files and eval cases that git tracks. Many snapshots share them, so they are not copied.
"""

import os
from collections.abc import Iterable

from directory.errors import DirectoryError
from directory.filesystem.containment import find_repository_root
from directory.releases.catalog import ReleaseCatalog
from directory.releases.label_state import LabelState


def select_snapshots_to_copy(
    catalog: ReleaseCatalog, label_state: LabelState | None, snapshot_hashes: Iterable[str]
) -> set[str]:
    """Return the subset of `snapshot_hashes` that needs a copy, because another clone may prune those snapshots.

    `snapshot_hashes` belong to a new promotion, and `label_state` is the state of its label before that promotion.
    """
    if find_repository_root(os.path.realpath(catalog.storage.project.root)) is None:
        return set()
    selected_hashes = set(snapshot_hashes)
    if label_state:
        # A stable (not canary) snapshot needs no copy. Another clone can prune that snapshot only after rolling the
        # profile back. That rollback overrides the new promotion.
        selected_hashes -= {version.snapshot for version in label_state.list_stable_versions()}
    if not selected_hashes:
        return selected_hashes
    known_hashes = {name.partition(".")[0] for name in catalog.storage.list_names("snapshots") or ()}
    # Also copy a snapshot that was once promoted and then pruned in this clone. If it is written again under the same
    # name, git sees no change since the merge base.
    for label in catalog.list_labels():
        try:
            view = catalog.find_view(label)
        except DirectoryError:
            return selected_hashes
        if view:
            known_hashes.update(view.state.promoted_hashes)
    return selected_hashes & known_hashes
