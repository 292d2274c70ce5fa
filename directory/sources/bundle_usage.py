"""Finding the bundles (Python packages of profiles) that the project's profiles depend on."""

from collections import defaultdict

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS
from directory.profile.resolver import ResolvedProfile
from directory.store.recording_view import FileLookup
from directory.store.snapshot import Snapshot


def list_repository_profile_ids(snapshot: Snapshot) -> list[str]:
    """Return the sorted ids of the profiles in the project and in its sources (copies of pinned repositories)."""
    ids: set[str] = set()
    for directory in snapshot.list_directories(AGENTS):
        if directory.layer.kind in ("project", "source"):
            ids.update(directory.files_by_id)
    return sorted(ids)


def find_bundle_dependents(snapshot: Snapshot, ids: set[str] | None = None) -> dict[str, list[str]]:
    """Map each bundle's distribution name to the ids of the repository's profiles that use the bundle.

    A profile uses a bundle if the bundle supplies one of its ancestors, included system prompts or skills. If `ids` is
    given, only those profiles are examined.
    """
    if not any(layer.kind == "bundle" for layer in snapshot.layers):
        return {}
    default_skill_files = [snapshot.find_file(SKILLS, id) for id in snapshot.get_ids(SKILLS)]
    default_distributions = _get_distribution_names(default_skill_files)
    dependents_by_distribution: dict[str, list[str]] = defaultdict(list)
    for id in list_repository_profile_ids(snapshot):
        profile = snapshot.resolve(id) if ids is None or id in ids else None
        if profile is None:
            continue
        distributions = find_bundles_used_by_profile(snapshot, profile)
        if not profile.settings.skills:  # A profile that lists no skills gets every bundle's skills.
            distributions |= default_distributions
        for distribution in distributions:
            dependents_by_distribution[distribution].append(id)
    return dict(dependents_by_distribution)


def may_use_bundles(snapshot: Snapshot, ids: set[str] | None = None) -> bool:
    """Return True if a bundle is installed, or if a profile names a file that an uninstalled bundle might supply.

    If `ids` is given, only those profiles are examined.
    """
    if any(layer.kind == "bundle" for layer in snapshot.layers):
        return True
    for id in list_repository_profile_ids(snapshot):
        profile = snapshot.resolve(id) if ids is None or id in ids else None
        if profile and (profile.error or snapshot.find_missing_skills(profile.settings.skills)):
            return True
    return False


def find_bundles_used_by_profile(file_lookup: FileLookup, profile: ResolvedProfile) -> set[str]:
    """Return the names of the distributions that supply an ancestor, included prompt or listed skill of `profile`."""
    files: list[CachedFile | None] = []
    for id in profile.chain:
        files += file_lookup.list_defining_files(AGENTS, id)
    files += [file_lookup.find_file(PROMPTS, name) for name in profile.settings.include]
    files += [
        file_lookup.find_file(SKILLS, file_lookup.find_skill_id(name) or name) for name in profile.settings.skills
    ]
    return _get_distribution_names(files)


def _get_distribution_names(files: list[CachedFile | None]) -> set[str]:
    return {file.layer.distribution or "" for file in files if file and file.layer.kind == "bundle"}
