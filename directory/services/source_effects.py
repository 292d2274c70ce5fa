"""The effects of a new set of sources (pinned git repositories) on the project, computed before installation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from directory.backends.bundle_pins import pin_bundles
from directory.backends.id_index import ID_CONFLICT_RULE
from directory.backends.lock_file import LockedBundle, LockFile
from directory.backends.memory import PlaceholderFile
from directory.backends.resource_kinds import AGENTS, RESOURCE_KINDS, SKILLS
from directory.backends.source_layers import find_source_layers
from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.services.workspace import Workspace
from directory.sources.bundle_usage import find_bundle_dependents, list_repository_profile_ids
from directory.sources.selection import Resource
from directory.store.skill_set import get_skill_name
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.text.formatting import format_name_list


class BrokenChain(NamedTuple):
    """A profile that resolves with the current sources, but not with the new ones. `cause` is the error message."""

    id: str
    cause: str


def open_store_with_sources(workspace: Workspace, lock_file: LockFile, sources_root: Path) -> Store:
    """Return a `Store` of the project with the sources of `lock_file`, which are read from `sources_root`.

    The user's personal profiles are omitted.
    """
    project, *lower_layers = [layer for layer in workspace.store.layers if layer.kind != "user"]
    source_layers = find_source_layers(replace(project, root=sources_root), lock_file)
    return Store([project, *source_layers, *lower_layers], has_fixed_sources=True)


def find_reserved_ids(workspace: Workspace) -> dict[Resource, str]:
    """Return the ids that a source may not use, because they are built in or are in a bundle (an installed package).

    Each is mapped to a description of its origin for error messages.
    """
    layers = [layer for layer in workspace.store.layers if layer.kind in ("bundle", "builtin")]
    origins = {}
    with Store(layers, has_fixed_sources=True).read_files() as snapshot:
        for directory in reversed(snapshot.list_directories(*RESOURCE_KINDS)):
            origin = f"in the bundle {directory.layer.distribution}" if directory.layer.distribution else "built in"
            for id in directory.files_by_id:
                origins[directory.kind, get_skill_name(id) if directory.kind is SKILLS else id] = origin
    return origins


def find_broken_chains(old_snapshot: Snapshot, new_snapshot: Snapshot, ids: list[str]) -> list[BrokenChain]:
    """Return the profiles among `ids` that resolve in `old_snapshot`, but have an error in `new_snapshot`."""
    broken_chains = []
    for id in ids:
        cause = _describe_error(new_snapshot, id) or _describe_new_requirement(old_snapshot, new_snapshot, id)
        if cause and old_snapshot.find_file(AGENTS, id) and not _describe_error(old_snapshot, id):
            broken_chains.append(BrokenChain(id, cause))
    return broken_chains


def _describe_error(snapshot: Snapshot, id: str) -> str | None:
    """Return the error that prevents the profile `id` from running, or None if it has none or does not exist."""
    profile = snapshot.resolve(id)
    if profile:
        return profile.error.message if profile.error else None
    file = snapshot.find_file(AGENTS, id)
    if file and not isinstance(file.document, Document):
        return f"{file.display_path}: {file.document}."
    return None


def _describe_new_requirement(old_snapshot: Snapshot, new_snapshot: Snapshot, id: str) -> str | None:
    """Return a message if the project's profile `id` requires a variable in `new_snapshot` but not `old_snapshot`."""
    file = new_snapshot.find_file(AGENTS, id)
    old_profile = old_snapshot.resolve(id)
    new_profile = new_snapshot.resolve(id)
    if file is None or file.layer.kind != "project" or old_profile is None or new_profile is None:
        return None
    variable_names = sorted(set(new_profile.settings.required_variables) - set(old_profile.settings.required_variables))
    return (
        f'"{id}" has no value for the required variable {format_name_list(variable_names)}.' if variable_names else None
    )


def describe_id_conflicts(snapshot: Snapshot) -> list[str]:
    """Return a message for each id that is derived from several files of a source. This reads no file content."""
    messages = []
    for kind in RESOURCE_KINDS:
        for id in sorted(snapshot.get_ids(kind)):
            file = snapshot.find_file(kind, id)
            if not isinstance(file, PlaceholderFile) or not file.layer.source:
                continue
            if isinstance(file.document, ParseError) and file.document.rule == ID_CONFLICT_RULE:
                messages.append(file.document.message)
    return messages


def pin_used_bundles(snapshot: Snapshot, old_bundles: Mapping[str, LockedBundle]) -> dict[str, LockedBundle]:
    """Return the lock file's `bundles` entries for the bundles that the profiles in `snapshot` use.

    If a profile does not resolve, the bundles that it uses are unknown, so all entries of `old_bundles` are kept.
    """
    dependents_by_bundle = find_bundle_dependents(snapshot)
    bundles = pin_bundles(layer for layer in snapshot.layers if layer.distribution in dependents_by_bundle)
    unused_bundles = {name: bundle for name, bundle in old_bundles.items() if name not in bundles}
    if unused_bundles and any(_describe_error(snapshot, id) for id in list_repository_profile_ids(snapshot)):
        bundles |= unused_bundles
    return dict(sorted(bundles.items()))
