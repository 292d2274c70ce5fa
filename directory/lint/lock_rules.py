"""The rules that compare the lock file with the manifest, the copied files and the installed bundles.

The manifest declares sources (git repositories whose files are copied into the project). A bundle is an installed
Python distribution that contains profiles. The lock file pins both, and drift is any difference from what it records.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from directory.backends.bundle_pins import find_bundle_mismatches
from directory.backends.layers import LOCK_FILE_NAME, MANIFEST_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import LockFile
from directory.errors import ForbiddenError, InvalidFileError
from directory.lint.diagnostics import make_path_diagnostic
from directory.lint.profile_results import ProfileResult
from directory.models.diagnostics import Diagnostic
from directory.sources.bundle_usage import find_bundle_dependents, list_repository_profile_ids
from directory.sources.installed import DriftKind, scan_installed_sources
from directory.sources.project_state import describe_stale_lock, read_manifest_and_lock
from directory.store.snapshot import Snapshot

_SYNC_HINT = "run `directory sources sync`"
_MESSAGES_BY_DRIFT_KIND: dict[DriftKind, str] = {
    "modified": f"this differs from {LOCK_FILE_NAME}; make the change in a shadow or in the source, and {_SYNC_HINT}",
    "missing": f"this is in {LOCK_FILE_NAME}, and is missing; {_SYNC_HINT}",
    "unlocked": f"this is not in {LOCK_FILE_NAME}; move it to the project, or {_SYNC_HINT}",
    "not-executable": f"this is executable in {LOCK_FILE_NAME}, and not here; {_SYNC_HINT}",
}


def check_lock_file(snapshot: Snapshot, results_by_id: Mapping[str, ProfileResult]) -> Iterator[Diagnostic]:
    """Yield each difference between the project's lock file and the manifest, copied files or installed bundles."""
    project_root = snapshot.layers[0].root
    manifest_path = str(project_root / MANIFEST_FILE_NAME)
    try:
        project_state = read_manifest_and_lock(project_root)
    except InvalidFileError as error:
        # `error` must be about the manifest, because the lock file was already parsed when `snapshot` was created.
        yield make_path_diagnostic("stale-lock", manifest_path, error.detail.removesuffix("."))
        return
    for message in describe_stale_lock(project_state).values():
        yield make_path_diagnostic("stale-lock", manifest_path, message)
    if project_state.lock_data is not None:
        yield from _check_copied_files(project_root, project_state.lock)
        yield from _check_bundles(snapshot, project_root, project_state.lock, results_by_id)


def _check_copied_files(project_root: Path, lock_file: LockFile) -> Iterator[Diagnostic]:
    sources_directory = project_root / SOURCES_DIRECTORY_NAME
    try:
        drifts = scan_installed_sources(project_root, lock_file).drifts
    except ForbiddenError as error:
        yield make_path_diagnostic("source-drift", str(sources_directory), error.detail.removesuffix("."))
        return
    missing_source_names = {
        source_name
        for source_name, locked_source in lock_file.sources.items()
        if locked_source.files and not (sources_directory / source_name).exists()
    }
    for source_name in missing_source_names:
        yield make_path_diagnostic(
            "source-drift", str(sources_directory / source_name), _MESSAGES_BY_DRIFT_KIND["missing"]
        )
    for drift in drifts:
        if drift.path.partition("/")[0] not in missing_source_names:
            yield make_path_diagnostic(
                "source-drift", str(sources_directory / drift.path), _MESSAGES_BY_DRIFT_KIND[drift.kind]
            )


def _check_bundles(
    snapshot: Snapshot, project_root: Path, lock_file: LockFile, results_by_id: Mapping[str, ProfileResult]
) -> Iterator[Diagnostic]:
    lock_path = str(project_root / LOCK_FILE_NAME)
    for mismatch in find_bundle_mismatches(lock_file.bundles, snapshot.layers):
        message = (
            f"this locks the bundle {mismatch.locked.display_name}, and {mismatch.describe_installed()}, "
            "so reads at a ref are rejected; install that version, or run `directory sources update`"
        )
        yield make_path_diagnostic("bundle-drift", lock_path, message)
    dependents_by_bundle = find_bundle_dependents(snapshot, _select_ids_by_bundle_usage(snapshot, results_by_id))
    for distribution in sorted(dependents_by_bundle.keys() - lock_file.bundles.keys()):
        message = f"the project uses the bundle {distribution}, which is not locked; run `directory sources update`"
        yield make_path_diagnostic("unlocked-bundle", lock_path, message)


def _select_ids_by_bundle_usage(snapshot: Snapshot, results_by_id: Mapping[str, ProfileResult]) -> set[str]:
    """Return a subset of the profile ids that is sufficient to find every bundle in use.

    The subset contains each id that is not in `results_by_id`. The other ids are grouped by `ProfileResult.bundles` and
    by whether they list skills. The subset contains one id from each group.
    """
    ids_by_usage: dict[object, str] = {}
    for id in list_repository_profile_ids(snapshot):
        result = results_by_id.get(id)
        ids_by_usage[(tuple(result.bundles), bool(result.skills)) if result else id] = id
    return set(ids_by_usage.values())
