"""Listing the sources, and restoring their files to the state that the lock file records.

A source is a git repository whose profiles are copied into the project at a pinned commit.
"""

import os
from contextlib import suppress
from pathlib import Path

from directory.backends.layers import LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import LockFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS
from directory.backends.source_layers import has_installed_sources
from directory.errors import NotFoundError
from directory.filesystem.locks import lock_directory
from directory.git.remote import ProgressCallback
from directory.models.sources import SourceListing, SourceRow, SyncReport
from directory.services.workspace import Workspace
from directory.sources.installation import save_edited_files, stage_sources
from directory.sources.installed import Drift, scan_installed_sources
from directory.sources.project_state import describe_stale_lock, read_manifest_and_lock
from directory.sources.restoration import restore_locked_files
from directory.sources.selection import get_file_resource


def list_sources(workspace: Workspace) -> SourceListing:
    """List the sources in the lock file."""
    if not workspace.project.root.is_dir():
        workspace.store.check_available()
    project_state = read_manifest_and_lock(workspace.project.root)
    rows = [_build_source_row(project_state.lock, name) for name in project_state.lock.list_source_names()]
    return SourceListing(sources=rows, warnings=list(describe_stale_lock(project_state).values()))


def _build_source_row(lock_file: LockFile, name: str) -> SourceRow:
    source = lock_file.sources[name]
    resources = set(filter(None, map(get_file_resource, source.files)))
    skill_ids = {id for kind, id in resources if kind is SKILLS}
    return SourceRow(
        name=name,
        url=source.url,
        ref=source.ref,
        path=source.path,
        only=source.only,
        commit=source.commit,
        via=[
            parent_name
            for parent_name in sorted(lock_file.sources)
            if source.transitive and name in lock_file.sources[parent_name].copies
        ],
        agents=sorted(id for kind, id in resources if kind is AGENTS),
        prompts=sorted(id for kind, id in resources if kind is PROMPTS),
        skills=sorted(id for id in skill_ids if skill_ids.isdisjoint(path.as_posix() for path in Path(id).parents)),
    )


def sync_sources(workspace: Workspace, progress: ProgressCallback | None = None) -> SyncReport:
    """Make `.agent-sources/` match the lock file. Use the network only for a file that is missing or edited."""
    root = workspace.project.root
    with lock_directory(root):
        project_state = read_manifest_and_lock(root)
        if project_state.lock_data is None and (project_state.requests or has_installed_sources(root)):
            raise NotFoundError(
                f"there is no {LOCK_FILE_NAME} to restore the sources from.",
                hint="restore it from git, or run `directory sources update`.",
            )
        installed_sources = scan_installed_sources(root, project_state.lock)
        warnings = list(describe_stale_lock(project_state).values())
        if installed_sources.drifts:
            files = restore_locked_files(project_state.lock, installed_sources.intact_files, root, progress)
            with stage_sources(files, root) as staged_sources:
                warnings += save_local_edits(root, installed_sources.drifts)
                staged_sources.install(root, {})
            invalidate_source_caches(workspace)
    return SyncReport(
        restored=sorted(drift.path for drift in installed_sources.drifts if drift.kind != "unlocked"),
        removed=sorted(drift.path for drift in installed_sources.drifts if drift.kind == "unlocked"),
        warnings=warnings,
    )


def invalidate_source_caches(workspace: Workspace) -> None:
    """Invalidate the cached sources in every process that reads the project.

    This updates the modification time of `agents/`, which every cached read checks. A read does not check the lock
    file, because that check would slow every read.
    """
    agents_directory = workspace.project.get_directory(AGENTS)
    with suppress(OSError):
        if workspace.project.get_boundary(AGENTS).contains(agents_directory):
            os.utime(agents_directory)
    workspace.store.check_available()


def save_local_edits(root: Path, drifts: list[Drift]) -> list[str]:
    """Back up the edited files in `drifts` before they are replaced. Return a warning with the backup's path."""
    backup_directory = save_edited_files(root, drifts)
    if backup_directory is None:
        return []
    return [f"files that were edited or added in {SOURCES_DIRECTORY_NAME} were saved in {backup_directory}"]
