"""Caching each profile's lint result in the SQLite cache of the `directory` command, and detecting stale results."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from directory.backends.cached_file import CachedFile
from directory.backends.layers import is_vendor_agents_directory
from directory.backends.resource_kinds import AGENTS, EVALS, STORED_KINDS
from directory.lint.profile_results import ProfileResult
from directory.lint.prompt_rules import VariableUsage
from directory.models.diagnostics import Diagnostic, LineRange
from directory.store.index_rows import format_content_version, get_loaded_signature, read_regular_file_signature
from directory.store.recording_view import format_dependency_key
from directory.store.snapshot import Snapshot
from directory.text.secret_scanner import find_secrets

_SHARED_INPUTS_KEY = "context"


class ResultCache:
    """The results in `database` for the profiles of `snapshot`. Create it before any rule reads a file.

    A result is current while two things are unchanged: the output of `_serialize_shared_inputs`, and the version of
    each file in `ProfileResult.dependencies`. A file's version is its stat signature (the fields of `os.stat` that show
    a change), or else a hash of its content. The constructor reads the versions before the rules read the files. A file
    that is saved during the check therefore has a different version in the next check.
    """

    def __init__(self, database: sqlite3.Connection, snapshot: Snapshot) -> None:
        self._database = database
        self._snapshot = snapshot
        self._versions = {_SHARED_INPUTS_KEY: _serialize_shared_inputs(snapshot)}
        self._files_without_stat_signature: set[CachedFile] = set()
        """The files whose version is a hash of their content, because `stat` cannot show that they are unchanged."""
        for dependency_key, file in _list_dependency_files(snapshot):
            stat_signature = read_regular_file_signature(file, require_stable=True)
            if file.is_loaded and get_loaded_signature(file) != stat_signature:
                stat_signature = None
            if stat_signature is None:
                self._files_without_stat_signature.add(file)
            self._versions[dependency_key] = (
                f"{self._versions.get(dependency_key, '')}{format_content_version(file, stat_signature)}\n"
            )

    def load_results(self) -> dict[str, ProfileResult]:
        """Return the current results by id, and delete the others."""
        self._database.execute("CREATE TABLE IF NOT EXISTS check_versions (key PRIMARY KEY, version) WITHOUT ROWID")
        self._database.execute("CREATE TABLE IF NOT EXISTS check_results (id PRIMARY KEY, result)")
        changed_keys = self._update_versions()
        if _SHARED_INPUTS_KEY in changed_keys:
            self._database.execute("DELETE FROM check_results")
        results_by_id = {}
        stale_ids = []
        for id, result_json in self._database.execute("SELECT id, result FROM check_results"):
            result = _parse_result(result_json)
            if changed_keys.isdisjoint(result.dependencies):
                results_by_id[id] = result
            else:
                stale_ids.append(id)
        self._database.executemany("DELETE FROM check_results WHERE id = ?", zip(stale_ids))
        return results_by_id

    def save_results(self, results_by_id: Mapping[str, ProfileResult], secret_paths: Set[str | None]) -> None:
        """Store `results_by_id`, except those that depend on one of `secret_paths`, the files that contain a secret.

        A diagnostic could quote such a file, which would put the secret in the cache. A profile with a secret
        therefore has no cached result, and its file is scanned again in each check.
        """
        secret_keys = set()
        if secret_paths:
            secret_keys = {
                dependency_key
                for dependency_key, file in _list_dependency_files(self._snapshot)
                if file.path in secret_paths
            }
        rows = []
        for id, result in results_by_id.items():
            # Skip a file that has no stat signature: `check_secrets` reads the file separately, so it may have scanned
            # different bytes from those that were hashed as the version.
            has_stat_signature = self._snapshot.find_file(AGENTS, id) not in self._files_without_stat_signature
            if has_stat_signature and secret_keys.isdisjoint(result.dependencies) and not _contains_secret(result):
                rows.append((id, json.dumps(result)))
        self._database.executemany("INSERT INTO check_results VALUES (?, ?)", rows)

    def _update_versions(self) -> set[str]:
        """Store the current versions, and return the keys that were added, changed or removed."""
        stored_versions = dict(self._database.execute("SELECT key, version FROM check_versions"))
        removed_keys = stored_versions.keys() - self._versions.keys()
        changed_versions = {
            key: version for key, version in self._versions.items() if stored_versions.get(key) != version
        }
        self._database.executemany("DELETE FROM check_versions WHERE key = ?", zip(removed_keys))
        self._database.executemany("REPLACE INTO check_versions VALUES (?, ?)", changed_versions.items())
        return removed_keys | changed_versions.keys()


def _list_dependency_files(snapshot: Snapshot) -> Iterator[tuple[str, CachedFile]]:
    """Yield (dependency key, file) for each file that a result can depend on, in order of lookup precedence."""
    for directory in snapshot.list_directories():
        for id, file in directory.files_by_id.items():
            yield format_dependency_key(directory.kind, id), file
    for directory in snapshot.list_directories(EVALS):
        for file in directory.list_files():
            yield format_dependency_key(EVALS, file.path), file


def _serialize_shared_inputs(snapshot: Snapshot) -> str:
    """Serialize the inputs that all results depend on, so that a change to any of them clears the cache.

    These inputs are the working directory, to which paths in messages are relative, and the properties of each
    searched directory that affect which file a lookup returns.
    """
    shared_inputs: list[object] = [os.getcwd()]
    for directory in snapshot.list_directories(*STORED_KINDS):
        layer = directory.layer
        shared_inputs += [directory.path, is_vendor_agents_directory(directory.path), layer.kind, layer.allowed_links]
        shared_inputs += [layer.distribution, layer.version, layer.source and sorted(layer.source.shadowed_sources)]
        shared_inputs.append(sorted(directory.unreadable_directories))
        shared_inputs.append(sorted(file.relative_path for files in directory.conflicts.values() for file in files))
        if directory.kind is EVALS:
            shared_inputs.append(sorted(file.relative_path for file in directory.list_files()))
    return ascii(shared_inputs)


def _contains_secret(result: ProfileResult) -> bool:
    """Return whether `result` contains a secret. It may quote a read-only file, which `check_secrets` does not scan."""
    text_fields = [result.diagnostics, result.case_diagnostics, result.variable_usage, result.skills]
    return any(text_fields) and any(find_secrets(json.dumps(text_fields).encode()))


def _parse_result(result_json: str) -> ProfileResult:
    chain, dependencies, diagnostics, case_diagnostics, variable_usage, *other_fields = json.loads(result_json)
    if variable_usage:
        used_names, declared_names, typos = variable_usage
        variable_usage = VariableUsage(used_names, declared_names, _parse_diagnostics(typos))
    return ProfileResult(
        chain,
        dependencies,
        _parse_diagnostics(diagnostics),
        _parse_diagnostics(case_diagnostics),
        variable_usage,
        *other_fields,
    )


def _parse_diagnostics(serialized_diagnostics: Iterable[list[Any]]) -> list[Diagnostic]:
    diagnostics = []
    for diagnostic in map(Diagnostic._make, serialized_diagnostics):
        diagnostics.append(diagnostic._replace(range=diagnostic.range and LineRange(*diagnostic.range)))
    return diagnostics
