"""Copying the profiles and eval cases of one project version out of a `Store`, so that an eval holds no lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.git_commit import load_blobs
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS
from directory.errors import DirectoryError
from directory.evals.catalog import CaseCatalog, CaseSet, format_display_path
from directory.evals.plan import ProfileVersion
from directory.harness.run_config import RunRequest
from directory.models.evals import EvalProblem
from directory.profile.errors import ParseError
from directory.profile.parser import Document
from directory.profile.prompt import assemble_prompt, compute_digest
from directory.profile.resolver import ResolvedProfile
from directory.services import lookup, serializers
from directory.store.layered_index import IndexEntry
from directory.store.skill_set import SkillSet
from directory.store.snapshot import Snapshot
from directory.store.store import Store


class FrozenFile(NamedTuple):
    """An immutable copy of the file of a profile or an included system prompt, which a `Resolver` can read."""

    display_path: str
    """The file's path as shown in messages."""
    revision: str
    document: Document | ParseError


class CapturedProfile(NamedTuple):
    """A profile with its eval cases. Either `resolved` and `digest` are set, or `error` says why it cannot run."""

    entry: IndexEntry
    ancestry: list[str]
    """The ids of the profile's ancestors, root first, followed by its own id."""
    case_set: CaseSet
    file_revisions: frozenset[str]
    """The content hashes of the profile's file and its non-inherited eval files, which are used to detect a rename."""
    resolved: ResolvedProfile | None = None
    skills: SkillSet = SkillSet()
    digest: str = ""
    error: DirectoryError | None = None


class CapturedProject(NamedTuple):
    store: Store
    profiles: dict[str, CapturedProfile]
    files: dict[tuple[str, str], list[FrozenFile]]
    """The files of each profile and system prompt, by directory name and id, highest precedence first."""
    problems: list[EvalProblem]
    has_eval_files: bool


@contextmanager
def read_eval_files(store: Store) -> Iterator[Snapshot]:
    """Open a snapshot of `store` after refreshing every profile, system prompt and eval file."""
    with store.read_files(AGENTS, PROMPTS, EVALS) as snapshot:
        if store.layers[0].commit:
            directories = snapshot.list_directories(AGENTS, PROMPTS, EVALS)
            load_blobs(file for directory in directories for file in directory.list_files())
        yield snapshot


def capture_project(store: Store, draft_entry: IndexEntry | None = None) -> CapturedProject:
    """Return every profile of `store`. If `draft_entry` (an unsaved profile) is given, treat it as saved."""
    with read_eval_files(store), store.read_skills() as snapshot:
        index_view = snapshot.with_unsaved_file(AGENTS, draft_entry.id, draft_entry.file) if draft_entry else snapshot
        case_catalog = CaseCatalog(snapshot, index_view)
        profiles = {}
        for entry in index_view.list_entries(AGENTS):
            own_files = [entry.file, *case_catalog.list_own_files(entry.id)]
            revisions = frozenset(file.content.revision for file in own_files)
            profile = CapturedProfile(
                entry, case_catalog.list_ancestry(entry.id), case_catalog.resolve_cases(entry.id), revisions
            )
            try:
                lookup.get_document(entry)
                resolved = index_view.resolve(entry.id)
                assert resolved
                profiles[entry.id] = replace_resolution(profile, resolved, snapshot.resolve_skills(resolved))
            except DirectoryError as error:
                profiles[entry.id] = profile._replace(error=error)
        files = {}
        for kind in (AGENTS, PROMPTS):
            for id in index_view.get_ids(kind):
                files[kind.directory_name, id] = [
                    _freeze_file(file) for file in index_view.list_defining_files(kind, id)
                ]
        problems = [*case_catalog.check_unused_files(), *_list_unreadable_directories(snapshot)]
        return CapturedProject(store, profiles, files, problems, bool(case_catalog.files))


def replace_resolution(profile: CapturedProfile, resolved: ResolvedProfile, skills: SkillSet) -> CapturedProfile:
    """Return `profile` with `resolved` and `skills`, or raise a `DirectoryError` if they may not be run."""
    lookup.build_runnable_template(resolved, None)
    skills.require_usable()
    try:
        # Hash the prompt without substituting variables, because an eval case may override their default values.
        digest = compute_digest(assemble_prompt(resolved.segments, {}), resolved.settings)
    except ParseError as error:
        raise serializers.make_prompt_size_error(resolved.id, error) from None
    return profile._replace(resolved=resolved, skills=skills, digest=f"{digest}:{skills.digest}")


def build_profile_version(profile: CapturedProfile, project_path: str) -> ProfileVersion:
    """Convert `profile`, which must have no error, to the `ProfileVersion` that an eval runs."""
    resolved = profile.resolved
    assert resolved
    prompt = serializers.build_prompt(resolved)
    profile_model = serializers.build_profile(
        profile.entry,
        resolved,
        prompt,
        list(profile.skills.unknown_names),
        system_prompt=str(prompt),
        skills_digest=profile.skills.digest,
    )
    request = RunRequest(profile_model, str(prompt), "", skills=profile.skills, project=project_path)
    return ProfileVersion(request, lookup.build_runnable_template(resolved, None), profile.digest)


def _freeze_file(file: CachedFile) -> FrozenFile:
    return FrozenFile(format_display_path(file), file.content.revision, file.document)


def _list_unreadable_directories(snapshot: Snapshot) -> Iterator[EvalProblem]:
    for directory in snapshot.list_directories(AGENTS):
        if directory.unreadable_directories:
            location, cause = directory.describe_unreadable_directory()
            message = f"{location} may contain profiles and cases, but {cause}"
            yield EvalProblem(rule="unreadable-folder", severity="error", message=message)
