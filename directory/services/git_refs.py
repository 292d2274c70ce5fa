"""Listing tags, branches and the commits that changed a profile."""

from collections import Counter
from pathlib import Path

from directory.backends.cached_file import CachedFile, format_timestamp
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS
from directory.backends.skill_files import SKILL_FILE_NAME
from directory.filesystem.paths import format_path
from directory.git.refs import NAMESPACES, get_short_name, resolve_ref
from directory.git.repository import Repository, find_repository
from directory.models.git import CommitListing, GitCommit, GitRef, RefListing
from directory.services import lookup, privacy
from directory.services.workspace import Workspace
from directory.store.store import Store

_MAX_COMMITS = 10_000
# For an annotated tag, the fields with an asterisk describe its commit.
_REF_FORMAT = (
    "--format=%(refname)%00%(if)%(*objectname)"
    "%(then)%(*objectname)%00%(*committerdate:unix)%00%(*subject)"
    "%(else)%(objectname)%00%(committerdate:unix)%00%(subject)%(end)"
)
COMMIT_FORMAT = "--format=%H%x00%ct%x00%an%x00%s"


def list_refs(workspace: Workspace) -> RefListing:
    """Return the tags and branches, newest commit first, and the current branch."""
    repository = find_repository(workspace.commit_cache.directory)
    ref_records = [format_path(line).split("\0") for line in repository.run("for-each-ref", _REF_FORMAT, *NAMESPACES)]
    short_name_counts = Counter(get_short_name(ref_record[0]) for ref_record in ref_records)
    refs = []
    for full_name, commit, unix_time, subject in ref_records:
        if not unix_time or full_name.endswith("/HEAD"):
            continue
        name = get_short_name(full_name)
        # Qualify a name that is ambiguous with another git ref or with a release label.
        if short_name_counts[name] > 1 or (workspace.may_have_labels and workspace.releases.has_label(name)):
            name = full_name.removeprefix("refs/")
        kind = next(kind for namespace, kind in NAMESPACES.items() if full_name.startswith(namespace))
        committed_at = format_timestamp(int(unix_time))
        refs.append(GitRef(name=name, kind=kind, commit=commit, committed_at=committed_at, subject=subject))
    refs.sort(key=lambda ref: ref.committed_at, reverse=True)
    head_lines = repository.try_run("symbolic-ref", "--quiet", "--short", "HEAD")
    return RefListing(refs=refs, head=format_path(head_lines[0]) if head_lines else None)


def list_commits(workspace: Workspace, id: str, ref: str | None, limit: int) -> CommitListing:
    """Return the last `limit` commits up to `ref` that changed the profile `id` or a file that it depends on.

    Those files are its ancestors, its fragments (included system prompts) and its skills.
    """
    id, ref = lookup.split_ref(id, ref)
    if ref:
        workspace.require_not_label(ref)
    store = workspace.get_store(ref)
    id = lookup.validate_id(id)
    resolved_ref = resolve_ref(workspace.commit_cache.directory, ref or "HEAD")
    repository = resolved_ref.repository
    profile_file, inherited_files = _find_chain_files(store, id)
    profile_paths = _get_repository_paths(repository, [profile_file])
    if not profile_paths:  # The profile may have been deleted, so search the history of its default path.
        default_path = repository.get_relative_path(workspace.project.get_directory(AGENTS) / f"{id}.md")
        profile_paths = [default_path] if default_path else []
    chain_paths = profile_paths + _get_repository_paths(repository, inherited_files)
    chain_paths += _list_skill_paths(repository, store, id)

    rev_list_arguments = (
        "rev-list",
        f"--max-count={min(limit, _MAX_COMMITS)}",
        "--encoding=UTF-8",
        resolved_ref.commit,
    )
    profile_commits = set(repository.run(*rev_list_arguments, "--", *profile_paths)) if profile_paths else set()
    lines = repository.run(*rev_list_arguments, COMMIT_FORMAT, "--", *chain_paths) if chain_paths else []
    commits = []
    for line in lines:
        if "\0" in line:
            commits.append(parse_commit(format_path(line), is_own=line.partition("\0")[0] in profile_commits))
    if profile_file is None and not commits:
        raise lookup.make_not_found_error(store, AGENTS, id)
    return CommitListing(commits=commits, shallow=repository.is_shallow)


def parse_commit(line: str, *, is_own: bool) -> GitCommit:
    """Parse a `line` in `COMMIT_FORMAT`. `is_own` is True if the commit changed the profile's own file."""
    commit, unix_time, author, subject = line.split("\0", 3)
    committed_at = format_timestamp(int(unix_time or 0))
    return GitCommit(commit=commit, committed_at=committed_at, author=author, subject=subject, own=is_own)


def _find_chain_files(store: Store, id: str) -> tuple[CachedFile | None, list[CachedFile | None]]:
    """Return the file of the profile `id`, and the files of its ancestors and fragments."""
    with store.read_profile(id) as snapshot:
        profile = snapshot.get_profile(id)
        privacy.authorize_chain(snapshot, id)
        if profile is None or profile.resolved is None:
            return snapshot.find_file(AGENTS, id), []
        ancestors: list[CachedFile | None] = []
        for ancestor_id in dict.fromkeys(profile.resolved.chain):
            ancestors += snapshot.list_defining_files(AGENTS, ancestor_id)
        fragments = [snapshot.find_file(PROMPTS, name) for name in profile.resolved.settings.include]
        return profile.entry.file, ancestors + fragments


def _list_skill_paths(repository: Repository, store: Store, id: str) -> list[str]:
    """Return the path within `repository` of each skill of the profile `id`: its directory, or its only file."""
    with store.read_skills() as snapshot:
        resolved = snapshot.resolve(id)
        if resolved is None:
            return []
        skill_set = snapshot.resolve_skills(resolved)
        files = [snapshot.find_file(SKILLS, skill_id) for skill_id in sorted(skill_set.ids)]
    return [path.removesuffix(f"/{SKILL_FILE_NAME}") for path in _get_repository_paths(repository, files)]


def _get_repository_paths(repository: Repository, files: list[CachedFile | None]) -> list[str]:
    """Return the paths within `repository` of those `files` that are in the project or were copied into it."""
    paths = []
    for file in files:
        if file is None or file.layer.kind not in ("project", "source"):
            continue
        path = file.path.partition(":")[2] if file.layer.commit else repository.get_relative_path(Path(file.path))
        if path:
            paths.append(path)
    return paths
