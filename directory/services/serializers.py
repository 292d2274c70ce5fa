"""Converting `IndexEntry` objects and resolved profiles to the response models in `directory.models`.

A row is an item of a listing. A digest is a hash of a profile's resolved prompt and settings.
"""

from typing import TYPE_CHECKING, Any

from directory.backends.cached_file import CachedFile, FileContent, format_timestamp
from directory.backends.id_index import ID_CONFLICT_RULE, UNREADABLE_DIRECTORY_RULE
from directory.backends.resource_kinds import SKILLS, ResourceKind
from directory.backends.skill_files import SKILL_FILE_NAME
from directory.errors import DirectoryError, InvalidFileError, LimitError
from directory.filesystem.paths import format_path
from directory.models.base import SourceInfo
from directory.models.diagnostics import FileDiagnostic, FileWarning
from directory.models.profiles import DeclaredPolicy, DeclaredSection, Profile, ProfileRow, PromptPart
from directory.profile.chain_errors import make_inheritance_error
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.fields import DISPLAY_KEYS
from directory.profile.parser import Document
from directory.profile.prompt import Prompt, assemble_prompt, compute_digest
from directory.profile.resolver import ResolvedProfile
from directory.services import privacy
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import ResolvedSkill
from directory.store.snapshot import Snapshot
from directory.store.store import Store

if TYPE_CHECKING:
    from directory.reports.view import Finding


def build_source_info(entry: IndexEntry) -> SourceInfo:
    """Return the path of `entry`, and the layer (such as the project or an installed package) that it comes from."""
    layer = entry.file.layer
    return SourceInfo(
        kind=layer.kind,
        path=format_path(entry.file.path),
        distribution=layer.distribution,
        version=layer.version,
        commit=layer.commit,
        label=layer.label,
        shadows=entry.shadows,
    )


def build_warnings(content: FileContent) -> list[FileWarning]:
    """Return the parser's warnings for `content`. An invalid file has none."""
    if not isinstance(content.document, Document):
        return []
    return [FileWarning.from_diagnostic(diagnostic) for diagnostic in content.document.diagnostics]


def build_spec_warnings(file: CachedFile, content: FileContent) -> list[FileWarning]:
    """Return a warning for each violation of the Agent Skills specification, if `file` is a skill's SKILL.md."""
    directory, _, file_name = file.relative_path.rpartition("/")
    if (
        file.kind is not SKILLS
        or not directory
        or file_name != SKILL_FILE_NAME
        or isinstance(content.document, ParseError)
    ):
        return []
    from directory.profile.skill_spec import find_spec_violations  # Deferred, so that `directory get` starts faster.

    violations = find_spec_violations(content.document, directory.rpartition("/")[2])
    return [FileWarning.from_diagnostic(violation) for violation in violations]


def build_file_fields(entry: IndexEntry) -> dict[str, Any]:
    """Return the fields of `entry` that the listings of profiles, system prompts and skills have in common."""
    content = entry.content
    is_builtin = entry.file.layer.kind == "builtin"
    warnings = build_warnings(content)
    if entry.conflicts and content.revision and entry.file.kind is not SKILLS:
        message = (
            f"this id is also derived from {', '.join(entry.conflicts)}; a nested file gets an id from its full path"
        )
        warnings.append(FileWarning.from_diagnostic(make_diagnostic("repeated-id", message)))
    return {
        "description": content.values.get("description", ""),
        "builtin": is_builtin,
        "source": build_source_info(entry),
        "modified_at": "" if is_builtin or not content.revision else format_timestamp(content.modified),
        "revision": content.revision,
        "warnings": warnings,
    }


def build_file_diagnostic(error: DirectoryError, parse_error: ParseError, path: str) -> FileDiagnostic:
    """Convert `parse_error` of the file at `path`. `error` is the exception that reading the file would raise."""
    return FileDiagnostic.from_diagnostic(parse_error.diagnostic.with_path(format_path(path)), error)


def make_invalid_file_error(file: CachedFile, parse_error: ParseError) -> InvalidFileError:
    """Return the error for reading `file`, which has `parse_error`."""
    if parse_error.rule == ID_CONFLICT_RULE:
        return InvalidFileError(
            f"{parse_error.message}.", hint="meanwhile, request each file by the id of its full path."
        )
    if parse_error.rule == UNREADABLE_DIRECTORY_RULE:
        return InvalidFileError(
            f"{parse_error.message}.",
            hint="make that directory readable; lower layers are not served while it is unreadable.",
        )
    location = file.display_path
    if parse_error.line:
        location += f":{parse_error.line}"
    if file.layer.kind != "project":
        location += f" ({file.layer.kind} layer)"
    return InvalidFileError(f"{location}: {parse_error.message}.", hint="repair the file, or restore a version of it.")


def make_prompt_size_error(id: str, parse_error: ParseError) -> LimitError:
    """Return the error for the profile `id`, whose prompt exceeds the limit that `parse_error` names."""
    return LimitError(f'"{id}": {parse_error.message}.')


def build_entry_error(entry: IndexEntry) -> FileDiagnostic | None:
    """Return the error of `entry`, or None if its file is valid."""
    document = entry.content.document
    if not isinstance(document, ParseError):
        return None
    return build_file_diagnostic(make_invalid_file_error(entry.file, document), document, entry.file.path)


def build_skill_error(skill: ResolvedSkill, cause: ParseError) -> FileDiagnostic:
    """Return the diagnostic for `skill`, which is unusable because of `cause`."""
    # Hide the details of a user's personal skill, because callers who may not see that skill get this response too.
    if skill.layer_kind == "user":
        cause = ParseError(cause.rule, "run `directory check` to see the cause")
        return build_file_diagnostic(skill.make_error(cause), cause, skill.display_path)
    return build_file_diagnostic(skill.make_error(cause), cause, skill.path)


def list_problems(snapshot: Snapshot, kind: ResourceKind) -> list[FileDiagnostic]:
    """Return a diagnostic for each path in the directories of `kind` that is omitted from the listing."""
    problems = []
    for directory in snapshot.list_directories(kind):
        if directory.layer.kind == "user" and privacy.is_restricted():
            continue
        for path, cause in directory.list_problems():
            error = InvalidFileError(f"{format_path(path)}: {cause}.")
            problems.append(build_file_diagnostic(error, ParseError("no-id", cause), path))
    for entry in privacy.filter_visible_entries(snapshot, kind, snapshot.list_unlisted_entries(kind)):
        entry_error = build_entry_error(entry)
        if entry_error:
            problems.append(entry_error)
    return problems


def build_prompt(resolved: ResolvedProfile) -> Prompt:
    """Return the prompt of `resolved` with its default variables, or raise `LimitError`."""
    try:
        return assemble_prompt(resolved.segments, resolved.settings.variables)
    except ParseError as error:
        raise make_prompt_size_error(resolved.id, error) from error


def get_digest(profile: CachedProfile, resolved: ResolvedProfile) -> str:
    """Return the digest of `profile`, or raise `LimitError`. It is cached until the profile changes."""
    try:
        return _get_cached_digest(profile, resolved)
    except ParseError as error:
        raise make_prompt_size_error(resolved.id, error) from error


def _get_cached_digest(profile: CachedProfile, resolved: ResolvedProfile) -> str:
    digest: str | None = profile.cache.get("digest")
    if digest is None:
        digest = compute_digest(assemble_prompt(resolved.segments, resolved.settings.variables), resolved.settings)
        profile.cache["digest"] = digest
    return digest


def build_prompt_parts(prompt: Prompt) -> list[PromptPart]:
    """Convert each span of `prompt` to a `PromptPart`."""
    return [PromptPart.model_validate(span._asdict()) for span in prompt.spans]


def _build_summary_fields(entry: IndexEntry, resolved: ResolvedProfile | None) -> dict[str, Any]:
    """Return the fields that `Profile` and `ProfileRow` share."""
    local_values = entry.content.values
    fields = {"id": entry.id, "name": entry.id, "extends": local_values.get("extends"), **build_file_fields(entry)}
    fields |= {key: local_values[key] for key in DISPLAY_KEYS if key in local_values}
    if resolved:
        fields["model"] = resolved.settings.model
        fields["reasoning_effort"] = resolved.settings.reasoning_effort
    if resolved and resolved.error:
        fields["inheritance_error"] = make_inheritance_error(resolved.error).message
        fields["broken_link"] = resolved.error.profile_id
    return fields


def build_profile_row(store: Store, profile: CachedProfile) -> ProfileRow:
    """Return the row of `profile` in a listing.

    The row is cached only on the second call, so that a process that lists once does not keep every row in memory.
    """
    row: ProfileRow | None = profile.cache.get("row")
    if row is None:
        summary_fields = _build_summary_fields(profile.entry, profile.resolved)
        if profile.resolved:
            with store.read_cached() as snapshot:
                summary_fields["skills_digest"] = snapshot.resolve_skills(profile.resolved).digest
        row = ProfileRow(**summary_fields, **_build_row_fields(profile))
        profile.cache["row"] = row if "row" in profile.cache else None
    return row


def _build_row_fields(profile: CachedProfile) -> dict[str, Any]:
    entry = profile.entry
    resolved = profile.resolved
    if resolved is None:
        return {"error": build_entry_error(entry)}
    settings = resolved.settings
    fields: dict[str, Any] = {"skill_count": len(settings.skills) or None, "function_count": len(settings.functions)}
    try:
        fields["digest"] = _get_cached_digest(profile, resolved)
    except ParseError as error:
        fields["error"] = build_file_diagnostic(make_prompt_size_error(entry.id, error), error, entry.file.path)
    return fields


def build_profile(
    entry: IndexEntry,
    resolved: ResolvedProfile,
    prompt: Prompt,
    unknown_skills: list[str],
    digest: str | None = None,
    **other_fields: Any,
) -> Profile:
    """Return the `Profile` response for `resolved`. `digest` is computed if it is None.

    `other_fields` must include `system_prompt`. The HTTP server passes an empty `system_prompt`, and then inserts the
    cached prompt bytes into the serialized response.
    """
    settings = resolved.settings
    fields = settings._asdict() | _build_summary_fields(entry, resolved) | other_fields
    if resolved.error:
        fields["inheritance_detail"] = make_inheritance_error(resolved.error).detail_with_hint
    fields["policies"] = [DeclaredPolicy(profile=id, policy=policy) for id, policy in settings.policies]
    fields["sections"] = [
        DeclaredSection(action=action, name=name, profile=id) for action, name, id in settings.sections
    ]
    return Profile(
        **fields,
        digest=digest or compute_digest(prompt, settings),
        chain=list(resolved.chain),
        parts=build_prompt_parts(prompt),
        unknown_skills=unknown_skills,
        unknown_functions=[],
    )


def find_policy_findings(entry: IndexEntry, resolved: ResolvedProfile) -> list["Finding"]:
    """Return a `Finding` (an item of a check report) for each invalid or contradictory policy of `resolved`."""
    if not resolved.settings.policies:
        return []
    # Deferred, so that `directory get` does not import the `policy` package.
    from directory.policy.inheritance import check_policies

    return check_policies(build_profile(entry, resolved, Prompt([], []), [], system_prompt=""))


def build_policy_warnings(entry: IndexEntry, resolved: ResolvedProfile) -> list[FileWarning]:
    """Return the policy errors of `resolved` as warnings for a write's response.

    The write succeeds, but runs and exports will reject the profile.
    """
    line = resolved.document.key_lines.get("policy")
    warnings = []
    for finding in find_policy_findings(entry, resolved):
        diagnostic = make_diagnostic(finding.rule_id, finding.message, line, "policy")
        warnings.append(FileWarning.from_diagnostic(diagnostic))
    return warnings
