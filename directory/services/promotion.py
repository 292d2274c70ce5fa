"""Promoting profiles to a label: a name, such as `production`, for a set of released profiles.

A promotion stores a snapshot of each resolved profile, and appends one step to the label's log. It reads the profiles
from a source: the working tree, a git ref or a label. A canary is a second version that the label serves to a
percentage of routing keys, next to the stable version.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from directory.backends.layers import RELEASES_DIRECTORY_NAME
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.errors import (
    ConflictError,
    DirectoryError,
    InheritanceError,
    InvalidFileError,
    InvalidInputError,
    StaleRevisionError,
)
from directory.evals.catalog import CaseCatalog
from directory.filesystem.atomic_write import write_atomic
from directory.models.releases import DiffEntry, PromotionResponse, Release, ReleaseChange, ReleasedVersion
from directory.profile.resolver import ResolvedProfile
from directory.profile_diff.compare import compare_snapshots
from directory.releases.capture import ObjectContents, SnapshotBuilder
from directory.releases.label_names import find_optional_repository, is_branch_name, is_tag_name, validate_label
from directory.releases.label_view import LabelView
from directory.releases.merge_safety import select_snapshots_to_copy
from directory.releases.snapshot_loader import ReleasedSnapshot, SnapshotLoader
from directory.releases.storage import IncompleteReleaseError
from directory.services import lookup
from directory.services.proposal_refs import is_proposal, is_proposal_name
from directory.services.release_cases import build_cases_document
from directory.services.release_steps import add_step, lock_releases, plan_step, validate_ids, validate_message
from directory.services.workspace import Workspace
from directory.store.commit_store import CommitStore
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.text.formatting import format_name_list, quote_for_message


class PromotionRequest(NamedTuple):
    """The arguments of `Directory.promote`."""

    label: str
    ids: Sequence[str]
    promotes_all: bool
    source_ref: str | None
    """The git ref or label to promote from, or None for the working tree."""
    canary_percent: int | None
    require_evals: bool = False
    harness: str | None = None
    message: str = ""
    expected_plan_hash: str | None = None


class _ReleaseCandidates(NamedTuple):
    """The snapshots that a promotion would release, and the `Store` that they were made from."""

    store: Store
    versions: dict[str, ReleasedVersion]
    objects: ObjectContents
    empty_prompt_ids: set[str]
    """The profiles whose resolved prompt is empty."""
    case_hashes: dict[str, str | None]
    """The hash of each profile's eval cases by id, or None if it has no cases."""


def promote_profiles(workspace: Workspace, request: PromotionRequest, *, dry_run: bool) -> PromotionResponse:
    """Release the profiles of `request` in one step, and report how they differ from the label's stable versions."""
    label = validate_label(request.label)
    validate_message(request.message)
    if request.promotes_all == bool(request.ids):
        raise InvalidInputError("pass either `ids` or `all`.", hint="name the profiles to promote, or use --all.")
    if request.harness is not None and not request.require_evals:
        raise InvalidInputError("`harness` applies only with `require_evals`.", hint="add --require-evals, or omit it.")
    label_view = workspace.releases.load_view(label)
    shadows_tag = label_view is None and _check_new_label(workspace, request)
    candidates = _capture_candidates(workspace, request, label_view, include_installed=shadows_tag)
    eval_warnings = _run_eval_gate(workspace, request, candidates) if request.require_evals else []

    with lock_releases(workspace, dry_run):
        label_view_before_lock = label_view
        label_view = workspace.releases.load_view(label)
        if request.source_ref == label and label_view_before_lock and label_view:
            _require_unchanged_releases(label_view_before_lock, label_view, candidates.versions)
        changes = _plan_changes(request, label_view, candidates)
        response = plan_step(label, changes, request.expected_plan_hash)
        response.warnings.extend([*eval_warnings, *_describe_replaced_canaries(label, changes)])
        diff = _compare_with_label(workspace, label, label_view, changes, candidates, response.warnings)
        if not dry_run:
            _write_objects(workspace, label_view, changes, candidates)
            if changes:
                _ensure_not_ignored(workspace, response.warnings)
                label_state = label_view.state if label_view else None
                response = add_step(workspace, label_state, "promote", response, request.message, request.source_ref)
    if request.promotes_all and label_view:
        retained_ids = sorted(label_view.state.releases.keys() - candidates.versions.keys())
        if retained_ids:
            response.warnings.append(
                f"{label} still has {format_name_list(retained_ids)}, which the source lacks; see `releases remove`."
            )
    return PromotionResponse(**dict(response), diff=diff)


def _require_unchanged_releases(old_label_view: LabelView, label_view: LabelView, ids: Iterable[str]) -> None:
    """Raise `StaleRevisionError` if another step has changed the release of one of `ids` since `old_label_view`.

    Otherwise, promoting a canary to the stable version could release a version that has just been rolled back.
    """
    for id in ids:
        if label_view.state.releases.get(id) != old_label_view.state.releases.get(id):
            raise StaleRevisionError(
                f'the release of "{id}" in {label_view.state.name} changed during the promotion. Nothing was promoted.',
                hint=f"see `directory releases log {label_view.state.name}`.",
            )


def list_project_ids(snapshot: Snapshot, *, include_installed: bool = False) -> set[str]:
    """Return the ids of the profiles in the project, including those copied from other git repositories.

    If `include_installed` is True, add the built-in profiles and those from installed packages.
    """
    ids = set()
    for entry in snapshot.list_entries(AGENTS):
        if include_installed or entry.file.layer.kind not in ("bundle", "builtin"):
            ids.add(entry.id)
    return ids


def _check_new_label(workspace: Workspace, request: PromotionRequest) -> bool:
    """Raise an error if the new label's name is not allowed. Return True if it will shadow a tag of that name."""
    label = request.label
    repository = find_optional_repository(workspace.project.root)
    if repository is None:
        return False
    if is_branch_name(repository, label):
        raise InvalidInputError(f'"{label}" is a branch, so it cannot be a label.', hint="choose another name.")
    if not is_tag_name(repository, label):
        return False
    if not request.promotes_all or request.source_ref not in (f"tags/{label}", f"refs/tags/{label}"):
        raise ConflictError(
            f'"{label}" is a git tag, and a label of that name would shadow it in every read.',
            hint=f"first release what the tag has: directory releases promote {label} --all --from tags/{label}",
        )
    return True


def _open_source_store(workspace: Workspace, source_ref: str | None) -> Store:
    """Return the `Store` of `source_ref` or, if it is None, of the working tree without the user's own profiles."""
    if source_ref is None:
        return workspace.shared_store
    store = workspace.get_store(source_ref) if not is_proposal_name(source_ref) else None
    if store is None or is_proposal(workspace, source_ref, store):
        raise InvalidInputError(
            f"{quote_for_message(source_ref)} is a proposal, which cannot be promoted.", hint="merge it first."
        )
    if isinstance(store, CommitStore):
        store.load_files()
    return store


def _capture_candidates(
    workspace: Workspace, request: PromotionRequest, label_view: LabelView | None, *, include_installed: bool
) -> _ReleaseCandidates:
    # Promoting a label to itself changes the percentage of its canary, or makes the canary the stable version. The
    # working tree is not read.
    is_self_promotion = request.source_ref == request.label
    source_label_view = label_view if label_view and is_self_promotion else workspace.find_label(request.source_ref)
    if source_label_view:
        store = source_label_view.create_newest_store() if is_self_promotion else source_label_view.stable_store
    else:
        store = _open_source_store(workspace, request.source_ref)
    with store.read_files() as snapshot, store.read_files(EVALS), store.read_skills():
        existing_ids = snapshot.get_ids(AGENTS)
        if request.promotes_all:
            _require_readable(snapshot)
            released_ids = label_view.state.releases.keys() & existing_ids if label_view else set()
            ids = sorted(list_project_ids(snapshot, include_installed=include_installed) | released_ids)
        else:
            ids = validate_ids(request.ids)
        if not ids:
            raise InvalidInputError("the source has no profile to promote.", hint="name a built-in one by its id.")

        builder = SnapshotBuilder(snapshot)
        case_catalog = CaseCatalog(snapshot)
        case_hashes = {}
        versions = {}
        empty_prompt_ids = set()
        for id in ids:
            if id not in existing_ids:
                raise lookup.make_not_found_error(store, AGENTS, id)
            try:
                versions[id] = builder.add_profile(id)
                if source_label_view:
                    release = source_label_view.state.releases[id]
                    source_version = release.canary if is_self_promotion and release.canary else release.stable
                    case_hashes[id] = source_label_view.state.case_hashes.get(source_version.snapshot)
                else:
                    cases_document = build_cases_document(case_catalog.resolve_cases(id))
                    case_hashes[id] = builder.add_cases(cases_document) if cases_document.cases else None
            except DirectoryError as error:
                detail = f'cannot promote "{id}": {error.detail} Nothing was changed.'
                raise type(error)(detail, hint=error.hint, details={"id": id} | error.details) from None
            if _has_empty_prompt(builder.resolve_profile(id)):
                empty_prompt_ids.add(id)
    return _ReleaseCandidates(store, versions, builder.objects, empty_prompt_ids, case_hashes)


def _run_eval_gate(workspace: Workspace, request: PromotionRequest, candidates: _ReleaseCandidates) -> list[str]:
    """Run the evals of `candidates`, and return warnings. Raise if they fail, or if a profile changed meanwhile."""
    from directory.services.eval_gate import require_passing_evals  # Deferred, because it imports `harness`.

    store = candidates.store
    warnings = require_passing_evals(
        workspace, store, candidates.versions.keys(), promotes_all=request.promotes_all, harness=request.harness
    )
    with store.read_files() as snapshot, store.read_skills():
        builder = SnapshotBuilder(snapshot)
        for id, version in candidates.versions.items():
            if (
                not snapshot.find_file(AGENTS, id)
                or builder.compute_profile_hashes(id).fingerprint != version.fingerprint
            ):
                raise ConflictError(f'"{id}" changed while its evals ran. Nothing was promoted.', hint="try again.")
    return warnings


def _require_readable(snapshot: Snapshot) -> None:
    for directory in snapshot.list_directories(AGENTS):
        if directory.unreadable_directories:
            location, cause = directory.describe_unreadable_directory()
            raise InvalidFileError(f"{location} may contain profiles, but {cause}.", hint="repair or remove it.")


def _has_empty_prompt(resolved: ResolvedProfile) -> bool:
    return all(not segment.text.utf8.strip() for segment in resolved.segments)


def _plan_changes(
    request: PromotionRequest, label_view: LabelView | None, candidates: _ReleaseCandidates
) -> list[ReleaseChange]:
    releases = label_view.state.releases if label_view else {}
    if request.canary_percent:
        new_ids = [id for id in candidates.versions if id not in releases]
        if new_ids:
            raise InvalidInputError(
                f"{request.label} has no stable release of {format_name_list(new_ids)} for the other keys.",
                hint="promote those without a percent first, or omit them.",
            )
    changes = []
    for id, version in candidates.versions.items():
        old_release = releases.get(id)
        if id in candidates.empty_prompt_ids:
            _check_empty_prompt(request, label_view, id)
        new_release = Release(stable=version)
        if label_view and old_release:
            version = _reuse_version(label_view, id, old_release, version)
            if request.canary_percent and version != old_release.stable:
                new_release = Release(stable=old_release.stable, canary=version, percent=request.canary_percent)
            else:
                new_release = Release(stable=version)
        case_hash = candidates.case_hashes[id]
        # Steps from two git clones may have changed `id` concurrently. In that case, record a change even if the
        # release is the same, because the new step resolves the conflict.
        if new_release != old_release or (label_view and id in label_view.state.concurrent_steps):
            changes.append(ReleaseChange(id=id, before=old_release, after=new_release, cases=case_hash))
        elif label_view and label_view.state.case_hashes.get(version.snapshot) != case_hash:
            changes.append(
                ReleaseChange(id=id, before=old_release, after=new_release, cases=case_hash, cases_only=True)
            )
    return changes


def _describe_replaced_canaries(label: str, changes: list[ReleaseChange]) -> list[str]:
    ids = []
    for change in changes:
        canary = change.before.canary if change.before else None
        if canary and change.after and canary not in (change.after.stable, change.after.canary):
            ids.append(change.id)
    if not ids:
        return []
    return [f"this differs from the canary of {format_name_list(ids)}, and replaces it; `--from {label}` keeps it."]


def _check_empty_prompt(request: PromotionRequest, label_view: LabelView | None, id: str) -> None:
    """Raise `InheritanceError` if the profile `id`, whose prompt is empty, may not be promoted.

    With `request.promotes_all`, the profile is accepted, because it may be a base profile that only defines settings.
    It is still rejected if its stable release has a prompt.
    """
    release = label_view.state.releases.get(id) if label_view else None
    had_prompt = bool(
        label_view
        and release
        and not _has_empty_prompt(label_view.loader.load_profile(id, release.stable.snapshot).resolved)
    )
    if had_prompt or not request.promotes_all:
        raise InheritanceError(
            f'cannot promote "{id}": it has an empty prompt. Nothing was changed.',
            hint="give it a body, an extends or an include.",
        )


def _reuse_version(label_view: LabelView, id: str, release: Release, version: ReleasedVersion) -> ReleasedVersion:
    """Return the readable version in `release` that has the same fingerprint as `version`, or else `version`.

    The fingerprint is a hash of everything that affects the agent. An edit that does not affect the agent, such as one
    to a comment, therefore adds no step. Otherwise, the next rollback would undo only that edit, and have no effect.
    """
    for released_version in (release.stable, release.canary):
        if released_version and released_version != version and released_version.fingerprint == version.fingerprint:
            with suppress(InvalidFileError, IncompleteReleaseError):
                label_view.loader.load_profile(id, released_version.snapshot)
                return released_version
    return version


def _compare_with_label(
    workspace: Workspace,
    label: str,
    label_view: LabelView | None,
    changes: list[ReleaseChange],
    candidates: _ReleaseCandidates,
    warnings: list[str],
) -> list[DiffEntry]:
    """Return the differences that `changes` make, and add to `warnings` each old snapshot that cannot be read."""
    loader = SnapshotLoader(workspace.releases.storage)
    old_snapshots = {}
    for change in changes:
        if change.before:
            try:
                loader.load_profile(change.id, change.before.stable.snapshot)
                old_snapshots[change.id] = ReleasedSnapshot(change.before.stable.snapshot)
            except (InvalidFileError, IncompleteReleaseError) as error:
                warnings.append(f'"{change.id}" is shown as added, because {error.detail}')
    # `old_store` is private to this thread, so locking it before `candidates.store` cannot deadlock.
    old_store = loader.create_store(label, "stable", old_snapshots)
    with old_store.read_cached() as old_index, candidates.store.read_cached() as new_index:
        profile_changes = compare_snapshots(old_index, new_index, [change.id for change in changes])
    return [DiffEntry(**dict(change)) for change in profile_changes]


def _write_objects(
    workspace: Workspace, label_view: LabelView | None, changes: list[ReleaseChange], candidates: _ReleaseCandidates
) -> None:
    """Store the files that `changes` need, and rewrite any of them that is corrupt or missing."""
    releases = [change.after for change in changes if change.after]
    promoted_hashes = {(release.canary or release.stable).snapshot for release in releases}
    copied_hashes = select_snapshots_to_copy(
        workspace.releases, label_view.state if label_view else None, promoted_hashes
    )
    if label_view:
        releases += label_view.state.releases.values()
    used_hashes = {version.snapshot for release in releases for version in (release.stable, release.canary) if version}
    snapshots = {hash: data for hash, data in candidates.objects["snapshots"].items() if hash in used_hashes}
    storage = workspace.releases.storage
    storage.write_git_files()
    storage.write_objects("cases", candidates.objects["cases"])
    storage.write_objects("files", candidates.objects["files"])
    storage.write_objects("skills", candidates.objects["skills"])
    storage.write_objects("snapshots", snapshots)
    # A hash is missing from `snapshots` if `_reuse_version` chose an already stored version, so read it from `storage`.
    snapshot_copies = {hash: snapshots.get(hash) or storage.read_object("snapshots", hash) for hash in copied_hashes}
    storage.write_snapshot_copies(snapshot_copies)


def _ensure_not_ignored(workspace: Workspace, warnings: list[str]) -> None:
    """Add a negated pattern to the project's .gitignore if a pattern such as `.*` excludes the releases directory.

    The pattern must be in the project's root, because git does not read a .gitignore inside an ignored directory.
    """
    root = workspace.project.root
    repository = find_optional_repository(root)
    relative_root = repository.get_relative_path(root) if repository else None
    if repository is None or relative_root is None:
        return
    check_ignore_arguments = ("--no-literal-pathspecs", "check-ignore", "--quiet", "--no-index", "--")
    if repository.try_run(*check_ignore_arguments, f"./{relative_root}/{RELEASES_DIRECTORY_NAME}") is None:
        return
    ignore_path = root / ".gitignore"
    is_root_ignored = (
        relative_root != "." and repository.try_run(*check_ignore_arguments, f"./{relative_root}") is not None
    )
    if is_root_ignored or ignore_path.is_symlink():
        warnings.append(f"git ignores {RELEASES_DIRECTORY_NAME}/, so no clone gets it until you add it with --force.")
        return
    ignore_data = ignore_path.read_bytes() if ignore_path.exists() else b""
    separator = b"\n" if ignore_data and not ignore_data.endswith(b"\n") else b""
    write_atomic(ignore_path, ignore_data + separator + f"!/{RELEASES_DIRECTORY_NAME}/\n".encode())
    warnings.append(f"git ignored {RELEASES_DIRECTORY_NAME}/, so an exception was added to .gitignore; commit it too.")
