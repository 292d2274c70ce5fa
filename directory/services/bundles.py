"""Listing the installed bundles, which are Python packages of profiles, system prompts and skills."""

from directory.backends.bundles import InstalledBundle
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS, ResourceKind
from directory.errors import InvalidInputError
from directory.models.bundles import BundleListing, BundleRow
from directory.services.workspace import Workspace


def list_bundles(workspace: Workspace) -> BundleListing:
    """Return each installed bundle with the ids that it provides."""
    return BundleListing(bundles=[_build_bundle_row(workspace, bundle) for bundle in workspace.bundles])


def _build_bundle_row(workspace: Workspace, bundle: InstalledBundle) -> BundleRow:
    harnesses = []
    error_message = None
    try:
        harnesses = sorted(workspace.harness_registry.load_bundle_harnesses(bundle))
    except InvalidInputError as error:
        error_message = error.message
    return BundleRow(
        name=bundle.name,
        distribution=bundle.distribution,
        version=bundle.version,
        path=str(bundle.root),
        agents=_list_bundle_ids(workspace, bundle, AGENTS),
        prompts=_list_bundle_ids(workspace, bundle, PROMPTS),
        skills=_list_bundle_ids(workspace, bundle, SKILLS),
        harnesses=harnesses,
        error=error_message,
    )


def _list_bundle_ids(workspace: Workspace, bundle: InstalledBundle, kind: ResourceKind) -> list[str]:
    ids: list[str] = []
    with workspace.store.read_files(kind) as snapshot:
        for directory in snapshot.list_directories(kind):
            if directory.layer.root == bundle.root:
                ids.extend(id for id in directory.files_by_id if not directory.find_owning_skill(id))
    return sorted(ids)
