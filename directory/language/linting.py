"""Runs the rules of `directory check` for one file, and reads only the files that can affect its diagnostics.

A profile's chain is the profile and its ancestors. A layer is a root directory that profiles come from.
"""

import os
from collections.abc import Iterator
from functools import partial
from itertools import islice

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS
from directory.language.project import Project, get_resource_key
from directory.lint.diagnostics import make_file_diagnostic
from directory.lint.file_rules import check_documents, check_secrets
from directory.lint.inheritance_rules import check_chains, find_profile_file
from directory.lint.prompt_rules import check_duplicates, check_variables
from directory.lint.section_rules import check_fragment_markers, check_repeated_headings
from directory.lint.skill_rules import check_skills
from directory.lint.unicode_rules import check_invisible_characters
from directory.models.diagnostics import Diagnostic
from directory.profile.resolver import ResolvedProfile
from directory.reports.view import Finding
from directory.store.buffered_store import ResourceKey
from directory.text.similarity import is_one_edit_apart

_MAX_SAMPLED_PROFILES = 20
"""The maximum number of descendants that are resolved to lint one file.

Descendants that share a variable with the file are resolved in addition.
"""


def lint_file(project: Project, file: CachedFile) -> list[Diagnostic]:
    """Return the diagnostics that are located in `file`."""
    check_file = _check_eval_file if file.kind is EVALS else _check_markdown_file
    diagnostics = check_file(project, file)
    return list(dict.fromkeys(diagnostic for diagnostic in diagnostics if diagnostic.path == file.path))


def _check_markdown_file(project: Project, file: CachedFile) -> Iterator[Diagnostic]:
    scoped_snapshot = project.store.create_scoped_snapshot([file], [])
    if file.layer.writable:
        yield from check_secrets(file)
    yield from check_documents(scoped_snapshot, [])
    yield from check_invisible_characters(scoped_snapshot)
    if file.kind is SKILLS:
        for diagnostic in check_skills(scoped_snapshot, []):
            # The `broken-skill` rule reads the disk, so skip it for a buffer that has never been saved.
            if diagnostic.rule != "broken-skill" or os.path.lexists(file.path):
                yield diagnostic
        return
    id = project.get_id(file)
    if any(other_file.layer.kind in ("source", "bundle") for other_file in project.list_files((file.kind, id))[1:]):
        # Imported lazily, because `shadow_rules` imports `directory.policy`, which would slow the language server's
        # start.
        from directory.lint.shadow_rules import check_shadows

        yield from check_shadows(project.snapshot)
    # Skip `file` if a file with the same id in a higher layer overrides it.
    if file not in project.snapshot.list_defining_files(file.kind, id):
        return
    if file.kind is AGENTS:
        yield from _check_profile(project, id)
    for diagnostic in check_variables(project.snapshot, _list_profiles_for_variable_check(project, file, id)):
        # Omit `unused-variable` until indexing is done, because a descendant that is not indexed may use the variable.
        if project.is_indexed or diagnostic.rule != "unused-variable":
            yield diagnostic


def _check_profile(project: Project, id: str) -> Iterator[Diagnostic]:
    snapshot = project.snapshot
    profile = snapshot.resolve(id)
    if profile is None:
        return
    if profile.error and profile.error.profile_id != id:
        # `check` reports this error only in the ancestor that causes it. An editor shows one file at a time, so report
        # the error in each descendant too.
        file = find_profile_file(snapshot, id, "extends")
        yield make_file_diagnostic(profile.error.rule, file, profile.error.message, key="extends", severity="error")
        return

    profile_and_parent_ids = project.list_ancestry(id)[:2]
    chain_files = [file for ancestor_id in profile_and_parent_ids for file in project.list_files((AGENTS, ancestor_id))]
    for name in profile.document.values.get("include", ()):
        chain_files += project.list_files((PROMPTS, name))
    scoped_snapshot = project.store.create_scoped_snapshot(chain_files, [])
    # The policy rule omits a diagnostic that it has already reported for an ancestor, so it needs the whole chain.
    chain_ids = profile.chain if profile.settings.policies else [id]
    chain = _resolve_profiles(project, list(chain_ids))
    yield from check_chains(scoped_snapshot, chain, partial(_check_policies, project))
    if not profile.error:
        yield from check_repeated_headings(snapshot, [profile])
        yield from check_fragment_markers(snapshot, [profile])
        candidates = _resolve_profiles(project, sorted(project.list_duplicate_candidates(id)))
        yield from check_duplicates(snapshot, [candidate for candidate in candidates if not candidate.error])


def _check_policies(project: Project, profile: ResolvedProfile) -> list[Finding]:
    # Imported lazily, because `services.lint` imports `directory.policy`, which would slow the language server's start.
    from directory.services.lint import check_profile_policies

    return check_profile_policies(project.snapshot, profile)


def _resolve_profiles(project: Project, ids: list[str]) -> list[ResolvedProfile]:
    """Resolve the profiles `ids`, and return those whose own files are valid, parents first."""
    profiles = filter(None, map(project.snapshot.resolve, dict.fromkeys(ids)))
    return sorted(profiles, key=lambda profile: len(profile.chain))


def _list_profiles_for_variable_check(project: Project, file: CachedFile, id: str) -> list[ResolvedProfile]:
    """Return the valid profiles that determine whether the variables of `file` are unused or misspelled."""
    content_index = project.index
    resource_key = (file.kind, id)
    declared_names = [*file.values.get("variables", ()), *file.values.get("required_variables", ())]
    used_names = content_index.placeholders.get_terms(resource_key)
    if not declared_names and not used_names and project.is_indexed:
        return []
    affected_ids = project.list_affected_profiles(file.kind, id)
    selected_ids = affected_ids[:_MAX_SAMPLED_PROFILES]
    if len(affected_ids) > _MAX_SAMPLED_PROFILES:
        affected_id_set = set(affected_ids)
        for names, term_index in ((declared_names, content_index.placeholders), (used_names, content_index.variables)):
            normalized_names = {name.strip().lower() for name in names}
            for term, resource_keys in term_index.resource_keys_by_term.items():
                if _is_similar_to_any(term.strip().lower(), normalized_names):
                    selected_ids += islice(_iterate_valid_dependents(project, resource_keys, affected_id_set), 1)
    return [profile for profile in _resolve_profiles(project, selected_ids) if not profile.error]


def _is_similar_to_any(word: str, names: set[str]) -> bool:
    return word in names or any(is_one_edit_apart(word, name) for name in names)


def _iterate_valid_dependents(
    project: Project, resource_keys: set[ResourceKey], affected_ids: set[str]
) -> Iterator[str]:
    """Yield those of `affected_ids` that resolve, and that are one of `resource_keys` or include one of them."""
    attempt_count = 0
    for kind, id in resource_keys:
        profile_ids = [id] if kind is AGENTS else project.snapshot.list_dependents(kind, id)
        for profile_id in affected_ids.intersection(profile_ids):
            profile = project.snapshot.resolve(profile_id)
            if profile and not profile.error:
                yield profile_id
            attempt_count += 1
            if attempt_count == _MAX_SAMPLED_PROFILES:
                return


def _check_eval_file(project: Project, file: CachedFile) -> Iterator[Diagnostic]:
    from directory.evals.lint import check_eval_files  # Import `evals` only if the project has eval files.

    _, id = get_resource_key(file)
    # A descendant can change the diagnostics of an inherited test case only by requiring a variable.
    keys_with_required_variables = project.index.frontmatter_keys.get_resource_keys("required_variables")
    descendant_ids = project.list_affected_profiles(AGENTS, id)[1:] if keys_with_required_variables else []
    ids_with_required_variables = [
        other_id for other_id in descendant_ids if (AGENTS, other_id) in keys_with_required_variables
    ]
    tested_profile_ids = [project.get_id(profile_file) for profile_file in project.list_files((AGENTS, id))]
    profile_ids = [*tested_profile_ids, *ids_with_required_variables[:_MAX_SAMPLED_PROFILES]]
    files = dict.fromkeys([file, *project.list_files((EVALS, id))])
    for profile_id in profile_ids:
        for ancestor_id in project.list_ancestry(profile_id):
            files.update(dict.fromkeys(project.list_files((EVALS, ancestor_id))))
    return check_eval_files(project.store.create_scoped_snapshot(list(files), profile_ids))
