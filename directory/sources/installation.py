"""Installing sources (copies of pinned git repositories).

An installation replaces `.agent-sources/`, `agent-directory.lock` and `agent-directory.toml`, either all or none.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from directory import config
from directory.backends.layers import SOURCES_DIRECTORY_NAME
from directory.backends.pending_install import STAGING_PREFIX, exchange_staged_paths
from directory.filesystem.atomic_write import (
    SyncBatch,
    create_file,
    make_directory,
    sync_directory,
    translate_storage_errors,
)
from directory.filesystem.locks import lock_directory
from directory.filesystem.permissions import Permissions, make_executable
from directory.sources.installed import GIT_CONTROL_FILES, Drift
from directory.sources.resolution import FilesBySource


class StagedSources:
    """A complete `.agent-sources/` in the temporary directory `root`."""

    def __init__(self, root: Path, files_by_source: FilesBySource) -> None:
        self.root = root
        self._sync_batch = SyncBatch(is_deferred=True)
        if not files_by_source:
            return
        directory = root / SOURCES_DIRECTORY_NAME
        self._created_directories = {root}
        for name, data in GIT_CONTROL_FILES.items():
            self._write_file(directory / name, data)
        for name, source_files in files_by_source.items():
            source_directory = directory / name
            self._create_directory(source_directory)
            for path, file in source_files.items():
                self._write_file(source_directory / path, file.data, is_executable=file.is_executable)

    def _create_directory(self, directory: Path) -> None:
        if directory not in self._created_directories:
            self._create_directory(directory.parent)
            directory.mkdir()
            self._created_directories.add(directory)
            self._sync_batch.add_directory(directory)

    def _write_file(self, path: Path, data: bytes, *, is_executable: bool = False) -> None:
        self._create_directory(path.parent)
        create_file(path, data, sync=False)
        if is_executable:
            make_executable(path)
        self._sync_batch.add_created_file(path)

    def install(self, project_root: Path, project_files: Mapping[str, bytes]) -> None:
        """Move the staged directory into `project_root`, and write `project_files` (content by file name) there.

        All files are written first, so only renames remain. If a rename fails, the earlier renames are undone. If this
        process is killed, the next process that reads the project undoes the renames.
        """
        with translate_storage_errors():
            for name, data in project_files.items():
                permissions = Permissions.from_path(project_root / name) if (project_root / name).exists() else None
                create_file(self.root / name, data, permissions=permissions)
            self._sync_batch.flush()
            # Readers (`SourceTracker`) lock `.agent-sources/`, so they never see that directory with a mismatched
            # `agent-directory.lock`. Lock both the old and the staged directory, because the exchange swaps them.
            with (
                lock_directory(project_root / SOURCES_DIRECTORY_NAME),
                lock_directory(self.root / SOURCES_DIRECTORY_NAME),
            ):
                exchange_staged_paths(self.root, project_root, [SOURCES_DIRECTORY_NAME, *project_files])
        with translate_storage_errors("The sources were changed, but may not survive a power failure"):
            sync_directory(project_root)


@contextmanager
def stage_sources(files_by_source: FilesBySource, project_root: Path | None) -> Iterator[StagedSources]:
    """Write `files_by_source` to a temporary directory in `project_root`.

    A dry run passes None for `project_root`, which selects the system's temporary directory.
    The caller must hold the lock on `project_root`. Any other staging directory there was therefore left by a killed
    process, and is removed.
    """
    with ExitStack() as exit_stack:
        with translate_storage_errors():
            for abandoned_directory in project_root.glob(f"{STAGING_PREFIX}*") if project_root else ():
                shutil.rmtree(abandoned_directory, ignore_errors=True)
            root = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=project_root))
            exit_stack.callback(shutil.rmtree, root, ignore_errors=True)
            create_file(root / ".gitignore", b"*\n", sync=False)
            staged_sources = StagedSources(root, files_by_source)
        yield staged_sources


def save_edited_files(project_root: Path, drifts: Iterable[Drift]) -> Path | None:
    """Copy the files that someone edited or added in `.agent-sources/` to a new backup directory.

    Return the backup directory, or None if there are no such files.
    """
    sources_directory = project_root / SOURCES_DIRECTORY_NAME
    paths = [drift.path for drift in drifts if drift.kind in ("modified", "unlocked")]
    paths = [path for path in paths if not os.path.islink(sources_directory / path)]
    paths = [path for path in paths if os.path.isfile(sources_directory / path)]
    if not paths:
        return None
    backups_root = config.get_state_directory() / "replaced-sources"
    with translate_storage_errors():
        make_directory(backups_root, mode=0o700)
        backup_directory = Path(tempfile.mkdtemp(prefix=datetime.now(UTC).strftime("%Y%m%dT%H%M%S-"), dir=backups_root))
        for path in paths:
            make_directory((backup_directory / path).parent)
            shutil.copyfile(sources_directory / path, backup_directory / path)
    return backup_directory
