"""Running every lint rule over a snapshot (a read-only view of a project's files)."""

import os
from collections.abc import Iterator, Mapping

from directory.backends.cached_file import CachedFile
from directory.backends.layers import LOCK_FILE_NAME, MANIFEST_FILE_NAME
from directory.backends.resource_kinds import AGENTS
from directory.lint.diagnostics import convert_to_finding
from directory.lint.file_rules import check_documents, check_secrets
from directory.lint.inheritance_rules import PolicyChecker, check_chains, check_inherited_errors
from directory.lint.profile_results import EvalRules, ProfileChecker, ProfileResult
from directory.lint.prompt_rules import report_duplicates, report_variables
from directory.lint.result_cache import ResultCache
from directory.lint.selection import PathSelection
from directory.lint.shadow_rules import check_shadows
from directory.lint.skill_rules import check_skills
from directory.lint.unicode_rules import check_file_characters
from directory.models.diagnostics import Diagnostic
from directory.reports.view import Finding
from directory.store.snapshot import Snapshot


class Linter:
    """Checks all files of `snapshot`.

    An inheritance error is normally reported only in the file that causes it. If that file is outside `selection`, the
    error is also reported in each selected descendant.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        check_policies: PolicyChecker,
        eval_rules: EvalRules | None,
        selection: PathSelection | None,
    ) -> None:
        self._snapshot = snapshot
        self._check_policies = check_policies
        self._eval_rules = eval_rules
        self._selection = selection

    def list_findings(self, result_cache: ResultCache | None = None) -> list[Finding]:
        """Return the findings, sorted by path and line. `result_cache` supplies and stores per-profile results."""
        snapshot = self._snapshot
        results_by_id = result_cache.load_results() if result_cache else {}
        # `check_secrets` runs first, because it reads each file and caches the content for the other rules.
        diagnostics = list(self._find_secrets(results_by_id))
        eval_diagnostics = list(self._eval_rules.check_files()) if self._eval_rules else []

        checker = ProfileChecker(snapshot, self._check_policies, self._eval_rules)
        new_results = {}
        broken_ids = []
        for id in sorted(snapshot.get_ids(AGENTS) - results_by_id.keys()):
            result = checker.check_profile(id)
            if result:
                new_results[id] = result
            else:
                broken_ids.append(id)
        if result_cache:
            secret_diagnostics = [
                diagnostic for diagnostic in (*diagnostics, *eval_diagnostics) if diagnostic.rule == "secret"
            ]
            result_cache.save_results(new_results, {secret.path for secret in secret_diagnostics})

        results_by_id |= new_results
        results_by_id = {
            id: results_by_id[id] for id in sorted(results_by_id, key=lambda id: (len(results_by_id[id].chain), id))
        }
        for result in results_by_id.values():
            diagnostics += result.diagnostics
            eval_diagnostics += result.case_diagnostics
        if self._eval_rules:
            for id in broken_ids:
                case_diagnostics, _ = self._eval_rules.check_cases(id)
                eval_diagnostics += case_diagnostics
        diagnostics += dict.fromkeys(eval_diagnostics)
        diagnostics += self._run_project_rules(results_by_id, broken_ids)
        return sorted(map(convert_to_finding, diagnostics), key=_get_sort_key)

    def _list_files_without_result(self, results_by_id: Mapping[str, ProfileResult]) -> list[CachedFile]:
        """Return every file except those of the profiles in `results_by_id`."""
        covered_files = {self._snapshot.find_file(AGENTS, id) for id in results_by_id}
        return [file for file in self._snapshot.list_files() if file not in covered_files]

    def _find_secrets(self, cached_results: Mapping[str, ProfileResult]) -> Iterator[Diagnostic]:
        for file in self._list_files_without_result(cached_results):
            if file.layer.writable:
                yield from check_secrets(file)

    def _run_project_rules(
        self, results_by_id: Mapping[str, ProfileResult], broken_ids: list[str]
    ) -> Iterator[Diagnostic]:
        """Run the rules whose results are never cached.

        These rules check the relations between profiles, and the files that have no entry in `results_by_id`. They also
        check `broken_ids`, the profiles that cannot be resolved.
        """
        snapshot = self._snapshot
        broken_profiles = list(filter(None, map(snapshot.resolve, broken_ids)))
        files_without_result = self._list_files_without_result(results_by_id)
        yield from check_documents(snapshot, broken_profiles, files_without_result)
        for file in files_without_result:
            yield from check_file_characters(file)
        yield from check_chains(snapshot, broken_profiles, self._check_policies)
        if self._selection:
            yield from check_inherited_errors(snapshot, broken_profiles, self._selection)
        yield from check_skills(snapshot, [(id, result.skills) for id, result in results_by_id.items()])
        variable_usages = [
            (result.chain, result.variable_usage) for result in results_by_id.values() if result.variable_usage
        ]
        yield from report_variables(snapshot, variable_usages)
        yield from report_duplicates(snapshot, {id: result.prompt_hash for id, result in results_by_id.items()})
        yield from check_shadows(snapshot)
        if any(os.path.lexists(snapshot.layers[0].root / name) for name in (MANIFEST_FILE_NAME, LOCK_FILE_NAME)):
            # Imported here, so that a project with no manifest or lock file does not load `directory.sources`.
            from directory.lint.lock_rules import check_lock_file

            yield from check_lock_file(snapshot, results_by_id)


def _get_sort_key(finding: Finding) -> tuple[str, int, str, str, str]:
    return finding.path or "", finding.line or 0, finding.rule_id, finding.message, finding.subject or ""
