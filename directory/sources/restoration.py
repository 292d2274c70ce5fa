"""Refetching the files of sources (pinned git repositories) that are missing from `.agent-sources/` or modified."""

from pathlib import Path

from directory.backends.layers import LOCK_FILE_NAME
from directory.backends.lock_file import LockFile
from directory.errors import InvalidFileError
from directory.git.remote import ProgressCallback
from directory.sources.fetching import fetch_package
from directory.sources.manifest import SourceRequest
from directory.sources.package import SourceFile
from directory.sources.resolution import FilesBySource
from directory.text.formatting import abbreviate_hash, quote_for_message


def restore_locked_files(
    lock_file: LockFile, intact_files: FilesBySource, project_root: Path, on_progress: ProgressCallback | None
) -> FilesBySource:
    """Return all files of `lock_file`.

    A source is fetched, at its locked commit, only if one of its files is not in `intact_files`.
    """
    fetched_data: dict[tuple[str, str], bytes] = {}
    fetched_names: set[str] = set()
    files_by_source: FilesBySource = {}
    for name, locked_source in lock_file.sources.items():
        files_by_source[name] = dict(intact_files[name])
        provider_names = [
            other_name for other_name in _list_providers(lock_file, name) if other_name not in fetched_names
        ]
        executable_paths = set(locked_source.executable)
        for path in sorted(locked_source.files.keys() - files_by_source[name].keys()):
            expected_hash = locked_source.files[path]
            while (path, expected_hash) not in fetched_data and provider_names:
                provider_name = provider_names.pop()
                fetched_names.add(provider_name)
                fetched_data |= _fetch_locked_data(lock_file, provider_name, project_root, on_progress)
            if (path, expected_hash) not in fetched_data:
                raise InvalidFileError(
                    f'the source "{name}" at {abbreviate_hash(locked_source.commit)} has no {quote_for_message(path)} '
                    f"with the hash in {LOCK_FILE_NAME}. Nothing was changed.",
                    hint="restore the lock file from git, or run `directory sources update`.",
                )
            files_by_source[name][path] = SourceFile(
                expected_hash, fetched_data[path, expected_hash], path in executable_paths
            )
    return files_by_source


def _list_providers(lock_file: LockFile, name: str) -> list[str]:
    """Return the names of the sources from which the files of the source `name` can be fetched.

    A direct source, which `agent-directory.toml` lists, provides its own files. A transitive source is provided by each
    direct source whose repository contains a copy of it.
    """
    if not lock_file.sources[name].transitive:
        return [name]
    return [
        other_name
        for other_name, locked_source in lock_file.sources.items()
        if name in locked_source.copies and not locked_source.transitive
    ]


def _fetch_locked_data(
    lock_file: LockFile, name: str, project_root: Path, on_progress: ProgressCallback | None
) -> dict[tuple[str, str], bytes]:
    """Return the content of each file of the direct source `name` and its transitive sources, by path and hash."""
    locked_source = lock_file.sources[name]
    request = SourceRequest(url=locked_source.url, ref=locked_source.commit, path=locked_source.path)
    package = fetch_package(name, request, project_root, on_progress)
    return {(path, file.hash): file.data for copy in package.copies for path, file in copy.files.items() if file.hash}
