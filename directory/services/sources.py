"""Adding, updating and removing sources: git repositories whose profiles are copied into the project at a commit.

A direct source is listed in the project's manifest. A transitive source is a dependency of another source. Each
operation is atomic, and holds a lock on the project's root directory.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from directory.audit.pending import add_audit_details
from directory.backends.layers import LOCK_FILE_NAME, MANIFEST_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import LOCK_VERSION, LockFile
from directory.backends.resource_kinds import AGENTS
from directory.errors import (
    ConflictError,
    DirectoryError,
    InheritanceError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from directory.filesystem.locks import lock_directory
from directory.filesystem.paths import format_path
from directory.git.remote import ProgressCallback
from directory.git.repository import find_repository
from directory.models.sources import SourceChange
from directory.profile_diff.bundles import compare_bundles
from directory.profile_diff.compare import collect_affected_ids, compare_snapshots
from directory.profile_diff.report import ComparedRef, DiffReport
from directory.services.source_effects import (
    BrokenChain,
    describe_id_conflicts,
    find_broken_chains,
    find_reserved_ids,
    open_store_with_sources,
    pin_used_bundles,
)
from directory.services.source_report import SourcesReport
from directory.services.source_sync import invalidate_source_caches, save_local_edits
from directory.services.workspace import Workspace
from directory.sources.bundle_usage import find_bundle_dependents, list_repository_profile_ids
from directory.sources.fetching import fetch_package
from directory.sources.installation import stage_sources
from directory.sources.installed import InstalledSources, scan_installed_sources
from directory.sources.manifest import SourceRequest, edit_manifest, normalize_request, validate_source_name
from directory.sources.package import SourcePackage
from directory.sources.project_state import ManifestAndLock, read_manifest_and_lock
from directory.sources.resolution import ResolvedSources, compute_source_identities, rebuild_package, resolve_sources
from directory.sources.selection import reject_reserved_ids, select_files
from directory.sources.urls import derive_source_name, rebase_relative_url, validate_url
from directory.store.snapshot import Snapshot
from directory.text.formatting import abbreviate_hash, format_name_list, quote_for_message

_MAX_LISTED_CAUSES = 5


@dataclass
class _SourcesPlan:
    """A change to the direct sources.

    Those in `fetched_names` are fetched, those in `kept_names` stay at their locked commit, and the rest are removed.
    """

    project_state: ManifestAndLock
    requests: dict[str, SourceRequest]
    """The entries of the manifest after the change."""
    fetched_names: Sequence[str] = ()
    kept_names: Sequence[str] = ()
    include_diff: bool = True
    force: bool = False
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)


def add_source(
    workspace: Workspace,
    request: SourceRequest,
    name: str | None,
    *,
    force: bool = False,
    progress: ProgressCallback | None = None,
) -> SourcesReport:
    """Fetch `request`, and add it to the project as `name`, which defaults to the repository's name."""
    root = workspace.project.root
    validate_url(request.url)
    request = normalize_request(request.model_copy(update={"url": rebase_relative_url(request.url, root)}))
    name = derive_source_name(request.url) if name is None else name
    validate_source_name(name)
    with _lock_project(root) as project_state:
        if name in project_state.requests or name in project_state.locked_requests:
            raise ConflictError(
                f'the project already has a source named "{name}".',
                hint=f"change it with `directory sources update {name}`, or pass another --name.",
            )
        requests = project_state.requests | {name: request}
        plan = _SourcesPlan(
            project_state, requests, [name], list(project_state.locked_requests), include_diff=False, force=force
        )
        report = _execute_plan(workspace, plan, progress)
    return report.model_copy(update={"warnings": [*report.warnings, *_check_ignore_rules(root)]})


def update_sources(
    workspace: Workspace,
    names: Sequence[str],
    *,
    ref: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    progress: ProgressCallback | None = None,
) -> SourcesReport:
    """Fetch the sources `names` (by default, all in the manifest) at their configured refs, or at the new `ref`."""
    with _lock_project(workspace.project.root) as project_state:
        for name in names:
            _require_direct_source(project_state, name, project_state.requests)
        fetched_names = list(dict.fromkeys(names or project_state.requests))
        requests = dict(project_state.requests)
        if ref is not None:
            if len(fetched_names) != 1:
                raise InvalidInputError(
                    f"ref applies to exactly one source, got {len(fetched_names)}.", hint="name that source."
                )
            [name] = fetched_names
            requests[name] = normalize_request(requests[name].model_copy(update={"ref": ref}))
        if project_state.manifest_data is None and project_state.locked_requests:
            raise NotFoundError(f"{MANIFEST_FILE_NAME} is missing.", hint="restore it from git.")
        kept_names = [name for name in project_state.locked_requests if names and name not in names]
        plan = _SourcesPlan(project_state, requests, fetched_names, kept_names, force=force, dry_run=dry_run)
        return _execute_plan(workspace, plan, progress)


def remove_source(workspace: Workspace, name: str, *, force: bool = False) -> SourcesReport:
    """Remove the source `name`, and the transitive sources that no other source needs. This uses no network."""
    with _lock_project(workspace.project.root) as project_state:
        _require_direct_source(project_state, name, project_state.requests | project_state.locked_requests)
        requests = {other_name: request for other_name, request in project_state.requests.items() if other_name != name}
        kept_names = [other_name for other_name in project_state.locked_requests if other_name != name]
        return _execute_plan(workspace, _SourcesPlan(project_state, requests, [], kept_names, force=force), None)


@contextmanager
def _lock_project(root: Path) -> Iterator[ManifestAndLock]:
    if not root.is_dir():
        raise UnavailableError(f"{format_path(str(root))} is missing.", hint="create or mount that directory.")
    with lock_directory(root):
        yield read_manifest_and_lock(root)


def _require_direct_source(project_state: ManifestAndLock, name: str, requests: Mapping[str, SourceRequest]) -> None:
    if name in requests:
        return
    parent_names = [other_name for other_name, source in project_state.lock.sources.items() if name in source.copies]
    if parent_names:
        raise InvalidInputError(
            f'the source "{name}" is a dependency of {format_name_list(parent_names)}.',
            hint="name that source instead, or pin this one with `directory sources add`.",
        )
    raise NotFoundError(
        f"{MANIFEST_FILE_NAME} has no source {quote_for_message(name)}.",
        hint=f"name one of {format_name_list(sorted(requests), 20)}." if requests else "add one with `sources add`.",
    )


def _resolve_plan(
    workspace: Workspace, plan: _SourcesPlan, installed_sources: InstalledSources, progress: ProgressCallback | None
) -> ResolvedSources:
    root = workspace.project.root
    lock_file = plan.project_state.lock
    packages: list[SourcePackage] = [
        rebuild_package(name, lock_file, installed_sources.intact_files, root) for name in plan.kept_names
    ]
    reserved_ids = find_reserved_ids(workspace)
    for name in plan.fetched_names:
        package = select_files(fetch_package(name, plan.requests[name], root, progress))
        reject_reserved_ids(package, reserved_ids)
        plan.warnings += package.warnings
        packages.append(package)
    old_names_by_identity = {identity: name for name, identity in compute_source_identities(lock_file, root).items()}
    return resolve_sources(packages, old_names_by_identity)


def _execute_plan(workspace: Workspace, plan: _SourcesPlan, progress: ProgressCallback | None) -> SourcesReport:
    root = workspace.project.root
    old_lock_file = plan.project_state.lock
    installed_sources = scan_installed_sources(root, old_lock_file)
    resolved_sources = _resolve_plan(workspace, plan, installed_sources, progress)
    lock_file = LockFile(version=LOCK_VERSION, sources=resolved_sources.sources)
    with stage_sources(resolved_sources.files, None if plan.dry_run else root) as staged_sources:
        with (
            open_store_with_sources(workspace, old_lock_file, root).read_files() as old_snapshot,
            open_store_with_sources(workspace, lock_file, staged_sources.root).read_files() as new_snapshot,
        ):
            lock_file = lock_file.model_copy(update={"bundles": pin_used_bundles(new_snapshot, old_lock_file.bundles)})
            broken_chains = _check_chains(plan, old_snapshot, new_snapshot)
            diff = (
                _build_diff_report(old_snapshot, new_snapshot, old_lock_file, lock_file) if plan.include_diff else None
            )

        project_files = _list_changed_project_files(plan, lock_file)
        should_write = not plan.dry_run and bool(project_files or installed_sources.drifts)
        if should_write:
            plan.warnings += save_local_edits(root, installed_sources.drifts)
            staged_sources.install(root, project_files)
            invalidate_source_caches(workspace)
            add_audit_details(
                sources=_format_versions({name: source.commit for name, source in lock_file.sources.items()})
            )
    return SourcesReport(
        changes=_list_changes(old_lock_file, lock_file),
        written=should_write,
        diff=diff,
        broken=[chain.id for chain in broken_chains],
        warnings=plan.warnings,
    )


def _check_chains(plan: _SourcesPlan, old_snapshot: Snapshot, new_snapshot: Snapshot) -> list[BrokenChain]:
    """Return the profiles that `plan` breaks.

    A profile breaks if its inheritance chain no longer resolves, or if it gains a required variable. If any profile
    breaks, raise `InheritanceError` unless `plan.force` or `plan.dry_run` is set.
    """
    # Check only the ids that are in both snapshots. If `old_snapshot` has no profiles, this avoids parsing any file.
    broken_chains = find_broken_chains(
        old_snapshot,
        new_snapshot,
        sorted(old_snapshot.get_ids(AGENTS) & set(list_repository_profile_ids(new_snapshot))),
    )
    conflict_messages = describe_id_conflicts(new_snapshot)
    plan.warnings += conflict_messages[:_MAX_LISTED_CAUSES]
    if len(conflict_messages) > _MAX_LISTED_CAUSES:
        plan.warnings.append(
            f"{len(conflict_messages)} ids conflict; run `directory check`, or select a subdirectory with --path"
        )
    if not broken_chains:
        return []
    broken_ids = [chain.id for chain in broken_chains]
    causes = " ".join(list(dict.fromkeys(chain.cause for chain in broken_chains))[:_MAX_LISTED_CAUSES])
    if plan.dry_run:
        plan.warnings.append(f"this would break {format_name_list(broken_ids, 10)}, and so needs --force: {causes}")
    elif plan.force:
        plan.warnings.append(f"this broke {format_name_list(broken_ids, 10)}: {causes}")
    else:
        raise InheritanceError(
            f"this would break {format_name_list(broken_ids, 10)}: {causes} Nothing was changed.",
            hint="pass --force, then repair those profiles.",
            details={"ids": broken_ids},
        )
    return broken_chains


def _build_diff_report(
    old_snapshot: Snapshot, new_snapshot: Snapshot, old_lock_file: LockFile, lock_file: LockFile
) -> DiffReport:
    kept_bundles = {name: bundle for name, bundle in old_lock_file.bundles.items() if name in lock_file.bundles}
    changes = compare_bundles(
        kept_bundles, lock_file.bundles, find_bundle_dependents(new_snapshot)
    ) + compare_snapshots(old_snapshot, new_snapshot)
    source_changes = _list_changes(old_lock_file, lock_file)
    old_versions = _format_versions({change.name: change.before for change in source_changes})
    new_versions = _format_versions({change.name: change.after for change in source_changes})
    return DiffReport(
        before=ComparedRef(ref=old_versions or "the locked sources", commit=None),
        after=ComparedRef(ref=new_versions or "the new lock", commit=None),
        affected=sorted(collect_affected_ids(changes)),
        changes=changes,
    )


def _format_versions(commits: Mapping[str, str | None]) -> str:
    return " and ".join(f"{name}@{abbreviate_hash(commit)}" for name, commit in commits.items() if commit)


def _list_changes(old_lock_file: LockFile, lock_file: LockFile) -> list[SourceChange]:
    changes = []
    for name in sorted(old_lock_file.sources.keys() | lock_file.sources.keys()):
        old_source = old_lock_file.sources.get(name)
        new_source = lock_file.sources.get(name)
        if (
            old_source
            and new_source
            and (old_source.commit, old_source.files, old_source.transitive)
            == (new_source.commit, new_source.files, new_source.transitive)
        ):
            continue
        changes.append(
            SourceChange(
                name=name,
                before=old_source.commit if old_source else None,
                after=new_source.commit if new_source else None,
            )
        )
    return changes


def _list_changed_project_files(plan: _SourcesPlan, lock_file: LockFile) -> dict[str, bytes]:
    """Return the new content of the lock file and of the manifest, by file name, omitting an unchanged file."""
    files = {}
    if plan.project_state.lock_data is None or lock_file.serialize() != plan.project_state.lock.serialize():
        files[LOCK_FILE_NAME] = lock_file.serialize()
    if plan.requests != plan.project_state.requests:
        files[MANIFEST_FILE_NAME] = edit_manifest(plan.project_state.manifest_data, plan.requests)
    return files


def _check_ignore_rules(root: Path) -> list[str]:
    """Return a warning for each of the manifest, the lock file and the sources directory that git ignores."""
    try:
        repository = find_repository(root)._replace(root=root)
    except DirectoryError:
        return []
    names = (MANIFEST_FILE_NAME, LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME)
    ignored_names = repository.try_run("--no-literal-pathspecs", "check-ignore", "--", *names) or []
    return [f"git ignores {name}, which a clone needs; add the line !/{name} to .gitignore" for name in ignored_names]
