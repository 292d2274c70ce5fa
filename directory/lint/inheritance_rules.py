"""The rules for what a profile needs from other files: its parent, fragments, skills and policies.

A chain is a profile and its ancestors through `extends`. A fragment is a shared prompt file that `include` adds. A
layer is one of the ordered root directories that are searched for an id; the user layer contains one user's personal
files.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.lint.diagnostics import describe_broken_descendants, get_display_path, make_file_diagnostic
from directory.lint.registry import INHERITED_FILE_ERRORS
from directory.lint.selection import PathSelection
from directory.models.diagnostics import Diagnostic, Severity
from directory.profile.errors import ParseError
from directory.profile.field_parsers import ListEdit
from directory.profile.inheritance import Settings
from directory.profile.parser import Document
from directory.profile.prompt import assemble_prompt
from directory.profile.resolver import ResolvedProfile
from directory.profile.size_limits import MAX_PROMPT_BYTES
from directory.reports.view import Finding
from directory.store.recording_view import FileLookup
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list, quote_for_message

PolicyChecker = Callable[[ResolvedProfile], list[Finding]]
"""Returns the problems in the policies of a profile's chain."""

_SEGMENT_SEPARATOR_BYTES = 2


def check_chains(
    snapshot: Snapshot, profiles: list[ResolvedProfile], check_policies: PolicyChecker
) -> Iterator[Diagnostic]:
    """Yield the problems in the chains of `profiles`."""
    yield from _check_resolution_errors(snapshot, profiles)
    policy_rule = PolicyRule(check_policies)
    for profile in profiles:
        yield from policy_rule.check_profile(snapshot, profile)
        yield from check_references(snapshot, profile)


def check_references(file_lookup: FileLookup, profile: ResolvedProfile) -> Iterator[Diagnostic]:
    """Yield the problems with the skills, parent and fragments that `profile` names, and with its prompt's size."""
    values = profile.document.values
    if "skills" in values:
        yield from _check_skills(file_lookup, profile)
    if "extends" in values or "include" in values:
        yield from _check_user_layer_dependencies(file_lookup, profile.id)
    if not profile.error:
        yield from _check_prompt_size(file_lookup, profile)


def find_profile_file(file_lookup: FileLookup, id: str, key: str | None = None) -> CachedFile:
    """Return the highest file of the profile `id` that sets `key`, or else the profile's file in the highest layer.

    A profile has several files if it extends its own id in a lower layer.
    """
    for file in file_lookup.list_defining_files(AGENTS, id) if key else ():
        if key in file.values and file.values[key] != id:
            return file
    highest_layer_file = file_lookup.find_file(AGENTS, id)
    assert highest_layer_file
    return highest_layer_file


def check_inherited_errors(
    snapshot: Snapshot, profiles: list[ResolvedProfile], selection: PathSelection
) -> Iterator[Diagnostic]:
    """Yield an error for each of `profiles` in `selection` whose chain is broken by a file outside `selection`."""
    for profile in profiles:
        error = profile.error
        file = find_profile_file(snapshot, profile.id)
        if error and error.profile_id and error.profile_id != profile.id and file.path in selection:
            cause_files = snapshot.list_defining_files(AGENTS, error.profile_id)
            if not any(cause_file.path in selection for cause_file in cause_files):
                yield make_file_diagnostic("broken-ancestor", file, error.format_message(), key="extends")


def _check_resolution_errors(snapshot: Snapshot, profiles: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    ids_by_error: dict[Diagnostic, list[str]] = defaultdict(list)
    for profile in profiles:
        if profile.error and profile.error.rule not in INHERITED_FILE_ERRORS:
            ids_by_error[profile.error].append(profile.id)
    for error, broken_ids in ids_by_error.items():
        assert error.profile_id is not None
        file = find_profile_file(snapshot, error.profile_id, error.key)
        message = error.format_message() + describe_broken_descendants(
            [id for id in broken_ids if id != error.profile_id]
        )
        yield make_file_diagnostic(error.rule, file, message, key=error.key)


class PolicyRule:
    """Reports each policy problem once, at the first profile of a chain that has it."""

    def __init__(self, check_policies: PolicyChecker) -> None:
        self._check_policies = check_policies
        self._findings_by_id: dict[str, dict[str, Finding]] = {}

    def check_profile(self, file_lookup: FileLookup, profile: ResolvedProfile) -> Iterator[Diagnostic]:
        """Yield the problems of `profile` that its ancestors do not have."""
        inherited_findings = self._get_inherited_findings(profile)
        for finding_key, finding in self._get_findings(profile).items():
            if finding_key not in inherited_findings:
                file = find_profile_file(file_lookup, finding.profile or profile.id, "policy")
                line = _find_restriction_line(file)
                yield make_file_diagnostic(finding.rule_id, file, finding.message, line=line, key="policy")

    def _get_inherited_findings(self, profile: ResolvedProfile) -> dict[str, Finding]:
        parent = profile.parent
        # A parent with the same id is a file in a lower layer. That file is not checked separately, so its findings
        # are reported for `profile`.
        return self._get_findings(parent) if parent and parent.id != profile.id else {}

    def _get_findings(self, profile: ResolvedProfile) -> dict[str, Finding]:
        """Return the findings of `profile` and of its ancestors, keyed by `Finding.observed` or else by the message."""
        if not profile.settings.policies:
            return {}
        if profile.id not in self._findings_by_id:
            findings = dict(self._get_inherited_findings(profile))
            parent = profile.parent
            if not parent or parent.id == profile.id or not _have_same_restrictions(parent.settings, profile.settings):
                for finding in self._check_policies(profile):
                    # The message for a contradictory policy contains the profile's id, so it differs for each
                    # descendant. `finding.observed` has no id, so use it as the deduplication key.
                    findings.setdefault(finding.observed or finding.message, finding)
            self._findings_by_id[profile.id] = findings
        return self._findings_by_id[profile.id]


def _have_same_restrictions(first: Settings, second: Settings) -> bool:
    return (
        first.policies == second.policies
        and first.tools == second.tools
        and first.disallowed_tools == second.disallowed_tools
    )


def _find_restriction_line(file: CachedFile) -> int | None:
    """Return the line of the first of `policy`, `tools` and `disallowed_tools` that `file` has."""
    if isinstance(file.document, Document):
        for key in ("policy", "tools", "disallowed_tools"):
            if key in file.document.key_lines:
                return file.document.key_lines[key]
    return None


def _check_skills(file_lookup: FileLookup, profile: ResolvedProfile) -> Iterator[Diagnostic]:
    file = find_profile_file(file_lookup, profile.id)
    if not file.layer.writable:
        return
    skills = profile.document.values["skills"]
    listed_names = skills.add if isinstance(skills, ListEdit) else skills
    missing_skills = [name for name in listed_names if not file_lookup.find_skill_id(name)]
    if missing_skills:
        quoted_names = format_name_list([quote_for_message(name) for name in missing_skills])
        message = f"there is no skill {quoted_names} under skills/ or .agents/skills/; add it, or remove the entry"
        yield make_file_diagnostic("unknown-skill", file, message, key="skills")


def _check_user_layer_dependencies(file_lookup: FileLookup, id: str) -> Iterator[Diagnostic]:
    """Yield each reference from the project's profile `id` into the user layer, which other users do not have."""
    file = find_profile_file(file_lookup, id)
    if file.layer.kind != "project":
        return
    references = [("include", PROMPTS, referenced_id, 0) for referenced_id in file.values.get("include", ())]
    parent_id = file.values.get("extends")
    if parent_id:
        references.append(("extends", AGENTS, parent_id, 1 if parent_id == id else 0))
    for key, kind, referenced_id, layer_depth in references:
        dependency_file = file_lookup.find_file(kind, referenced_id, layer_depth)
        if dependency_file is None or dependency_file.layer.kind != "user":
            continue
        lower_layer_file = file_lookup.find_file(kind, referenced_id, layer_depth + 1)
        effect = (
            f"other users get the {lower_layer_file.layer.kind} one"
            if lower_layer_file
            else "it does not resolve for other users"
        )
        severity: Severity = "warning" if lower_layer_file else "error"
        display_path = get_display_path(dependency_file.path)
        message = f'"{referenced_id}" comes from the user layer ({display_path}), so {effect}; move it to the project'
        yield make_file_diagnostic("needs-user-layer", file, message, key=key, subject=referenced_id, severity=severity)


def _check_prompt_size(file_lookup: FileLookup, profile: ResolvedProfile) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the resolved prompt of `profile` is empty or exceeds `MAX_PROMPT_BYTES`."""
    if not profile.segments and not any(warning.rule == "empty-body" for warning in profile.document.diagnostics):
        file = find_profile_file(file_lookup, profile.id)
        message = "the body is blank, and so is every inherited or included text"
        if profile.document.edits_layout:
            message = "the prompt is blank after its sections and fragments are removed"
        yield make_file_diagnostic("empty-body", file, message, line=profile.document.body_line)
    size_bytes = sum(len(segment.text.utf8) + _SEGMENT_SEPARATOR_BYTES for segment in profile.segments)
    if profile.settings.variables or size_bytes > MAX_PROMPT_BYTES:
        try:
            assemble_prompt(profile.segments, profile.settings.variables)
        except ParseError as error:
            yield make_file_diagnostic(error.rule, find_profile_file(file_lookup, profile.id), error.message)
