"""Comparing the bundles (installed Python distributions that contain profiles) that two lock files record.

Only one version of a bundle is installed, so the text of the other version cannot be shown.
"""

from collections.abc import Mapping, Sequence

from directory.backends.lock_file import LockedBundle
from directory.profile_diff.compare import ProfileChange


def compare_bundles(
    old_bundles: Mapping[str, LockedBundle],
    new_bundles: Mapping[str, LockedBundle],
    profile_ids_by_bundle: Mapping[str, Sequence[str]],
) -> list[ProfileChange]:
    """Return a change for each bundle of `old_bundles` that differs in `new_bundles`.

    `profile_ids_by_bundle` maps each distribution name to the profiles that use it.
    """
    changes = []
    for distribution, old_bundle in sorted(old_bundles.items()):
        new_bundle = new_bundles.get(distribution)
        if new_bundle == old_bundle:
            continue
        if new_bundle is None:
            summary = f"the bundle {old_bundle.display_name} is no longer installed"
        elif new_bundle.version == old_bundle.version:
            summary = (
                f"the files of the bundle {old_bundle.display_name} changed; their old text is not available to compare"
            )
        else:
            summary = (
                f"the bundle {old_bundle.display_name} is now {new_bundle.version}; "
                "its old text is not available to compare"
            )
        change = ProfileChange(
            kind="prompt",
            attention=True,
            key=f"bundle {distribution}",
            summary=summary,
            profiles=list(profile_ids_by_bundle.get(distribution, ())),
            reaches=[],
        )
        changes.append(change)
    return changes
