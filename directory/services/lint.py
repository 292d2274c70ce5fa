"""Checking a project's files for errors and warnings, and applying the fixes that are safe."""

from collections.abc import Sequence
from functools import partial

from directory.backends.layers import (
    LOCK_FILE_NAME,
    MANIFEST_FILE_NAME,
    RELEASES_DIRECTORY_NAME,
    SOURCES_DIRECTORY_NAME,
)
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, STORED_KINDS
from directory.filesystem.paths import StrPath
from directory.lint.diagnostics import convert_to_finding, get_display_path, make_path_diagnostic
from directory.lint.fixes import apply_fixes, is_fixable
from directory.lint.profile_results import EvalRules
from directory.lint.report import CheckReport, is_passing
from directory.lint.result_cache import ResultCache
from directory.lint.runner import Linter
from directory.lint.selection import PathSelection
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.reports.view import Finding
from directory.services import documents, serializers
from directory.services.workspace import Workspace
from directory.store.indexed_store import IndexedStore
from directory.store.layered_index import IndexEntry
from directory.store.snapshot import Snapshot
from directory.store.store import Store


def check_files(
    workspace: Workspace, paths: Sequence[StrPath] = (), *, fix: bool = False, strict: bool = False
) -> CheckReport:
    """Report every error and warning in the files under `paths`, or in all files if `paths` is empty.

    If `fix` is True, apply the safe fixes first. If `strict` is True, a warning fails the check.
    """
    selection = _select_paths(workspace, paths) if paths else None
    fixed_paths = _fix_files(workspace, selection) if fix else []
    store = workspace.store
    with store.read_files(*STORED_KINDS) as snapshot:
        eval_files = [file for directory in snapshot.list_directories(EVALS) for file in directory.list_files()]
        eval_rules = _create_eval_rules(snapshot) if eval_files else None
        linter = Linter(snapshot, partial(check_profile_policies, snapshot), eval_rules, selection)
        findings = _list_findings(store, snapshot, linter)
        checked_paths = [file.path for file in snapshot.list_files() if file.layer.writable or file.layer.source]
    checked_paths += [file.path for file in eval_files if file.layer.writable]
    if workspace.may_have_labels:
        findings += _check_releases(workspace)
    file_count = len(checked_paths)
    if selection:
        findings = [finding for finding in findings if (finding.path or "") in selection]
        file_count = selection.count_files(checked_paths)
    # Skip validation with `model_construct`: building pydantic's validator takes as long as checking forty files.
    return CheckReport.model_construct(
        passed=is_passing(findings, strict), strict=strict, files=file_count, findings=findings, fixed=fixed_paths
    )


def _select_paths(workspace: Workspace, paths: Sequence[StrPath]) -> PathSelection:
    selection = PathSelection(paths)
    with workspace.store.read_cached() as snapshot:
        project_paths = [directory.path for directory in snapshot.list_directories()]
    for name in (MANIFEST_FILE_NAME, LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME, RELEASES_DIRECTORY_NAME):
        project_paths.append(str(workspace.project.root / name))
    selection.require_project_overlap(project_paths)
    return selection


def list_file_paths(workspace: Workspace) -> list[str]:
    """Return the path of each file that `check_files` reads."""
    with workspace.store.read_files(*STORED_KINDS) as snapshot:
        return [file.path for directory in snapshot.list_directories(*STORED_KINDS) for file in directory.list_files()]


def _create_eval_rules(snapshot: Snapshot) -> EvalRules:
    from directory.evals.lint import EvalFileRules  # Import `evals` only if the project has eval files.

    return EvalFileRules(snapshot)


def _list_findings(store: Store, snapshot: Snapshot, linter: Linter) -> list[Finding]:
    """Run `linter`, reusing the results that are cached in the SQLite index of `store` if that index is usable."""
    if isinstance(store, IndexedStore):
        findings = store.query_database(lambda database: linter.list_findings(ResultCache(database, snapshot)))
        if findings is not None:
            return findings
    return linter.list_findings()


def _check_releases(workspace: Workspace) -> list[Finding]:
    from directory.releases.maintenance import find_problems

    problems = find_problems(workspace.releases)
    return [convert_to_finding(make_path_diagnostic(rule, path, message)) for rule, path, message in problems]


def check_profile_policies(snapshot: Snapshot, resolved: ResolvedProfile) -> list[Finding]:
    """Return a `Finding` for each invalid or contradictory policy that `resolved` declares or inherits."""
    entry = snapshot.get_entry(AGENTS, resolved.id)
    assert entry, "a profile that resolves has an entry"
    return serializers.find_policy_findings(entry, resolved)


def _fix_files(workspace: Workspace, selection: PathSelection | None) -> list[str]:
    """Apply the fixes, and return the display paths of the files that changed."""
    workspace.require_writable()
    with workspace.store.read_files() as snapshot:
        entries = [*snapshot.list_entries(AGENTS), *snapshot.list_entries(PROMPTS)]
    fixed_paths = []
    for entry in filter(_has_fixable_warning, entries):
        if selection and entry.file.path not in selection:
            continue
        # `_fix_content` gets the file's current bytes. An earlier iteration may have fixed those bytes already, if
        # another id is a symlink to this file.
        result = documents.update_document(workspace, entry.file.kind, entry.id, _fix_content, None)
        if result.content.revision != entry.content.revision:
            fixed_paths.append(get_display_path(entry.file.path))
    return fixed_paths


def _fix_content(entry: IndexEntry, data: bytes) -> bytes:
    return apply_fixes(entry.file.kind, data.decode()).encode()


def _has_fixable_warning(entry: IndexEntry) -> bool:
    document = entry.content.document
    if not entry.file.layer.writable or not isinstance(document, Document):
        return False
    return any(is_fixable(document, diagnostic) for diagnostic in document.diagnostics)
