"""Creating, updating, listing, rejecting and withdrawing proposals: changes that await review on a git branch."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from directory.audit.pending import add_audit_change, add_audit_details
from directory.authorization import get_context
from directory.backends.cached_file import compute_revision, format_timestamp
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.errors import (
    ConflictError,
    DirectoryError,
    ForbiddenError,
    InvalidInputError,
    LimitError,
    StaleRevisionError,
)
from directory.models.diagnostics import FileWarning
from directory.models.proposals import (
    Proposal,
    ProposalFile,
    ProposalKind,
    ProposalListing,
    ProposalState,
    ProposalWriteResponse,
    ProposedChange,
)
from directory.profile.template import validate_utf8
from directory.proposals.commits import format_commit_message, snapshot_served_files, write_changed_tree
from directory.proposals.identity import build_author, get_git_date, get_git_identity, get_principal_id
from directory.proposals.records import (
    BRANCH_PREFIX,
    FileTexts,
    ProposalRecord,
    ProposalStore,
    list_file_changes,
    make_proposal_id,
)
from directory.proposals.served_paths import ServedPaths
from directory.proposals.targets import KINDS_BY_NAME, TargetFile, find_target_file, get_destination_path, plan_change
from directory.proposals.text_merge import merge_file
from directory.releases.label_names import find_optional_repository
from directory.services import lookup, serializers
from directory.services.workspace import Workspace
from directory.text.formatting import quote_for_message

MAX_OPEN_PROPOSALS = 20
"""The maximum number of open proposals per author."""
MAX_CHANGES = 50
MAX_TITLE_LENGTH = 200
MAX_REASON_LENGTH = 2000

_MAX_SNAPSHOT_ATTEMPTS = 5
# Control characters, and Unicode's bidirectional embeddings, overrides and isolates.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_PreviousTexts = dict[tuple[ProposalKind | None, str | None], FileTexts]
"""The texts of a proposal before an update, by kind and id."""


class _ProposalContent(NamedTuple):
    """The validated changes of a proposal, and the git tree that contains them."""

    head_commit: str | None
    base_commit: str
    tree_hash: str
    files: list[ProposalFile]
    texts: list[FileTexts]
    warnings: list[FileWarning]


class _ValidatedChange(NamedTuple):
    target: TargetFile
    file: ProposalFile
    data: bytes
    warnings: list[FileWarning]


def create_proposal(workspace: Workspace, title: str, changes: Sequence[ProposedChange]) -> ProposalWriteResponse:
    """Commit `changes` to a new branch, with the current caller as the author."""
    title = _validate_title(title)
    principal = get_context().principal
    proposal_store = ProposalStore(workspace)
    author = build_author(proposal_store.git, principal)
    with _lock_proposal_store(workspace, proposal_store):
        _check_open_proposal_limit(proposal_store, author.id)
        content = _build_content(workspace, proposal_store, changes, {})
        id = make_proposal_id(title, os.urandom(4).hex())
        identity = get_git_identity(proposal_store.git, principal)
        now = format_timestamp(time.time())
        record = ProposalRecord(
            id=id,
            title=title,
            state="open",
            origin="proposed",
            author=author,
            created_at=now,
            updated_at=now,
            branch=BRANCH_PREFIX + id,
            commit=proposal_store.git.create_commit(
                content.tree_hash, content.base_commit, format_commit_message(title, id), identity, identity
            ),
            files=content.files,
            project=proposal_store.project,
            sequence=time.time_ns(),
            base=content.base_commit,
            head=content.head_commit,
        )
        proposal_store.save_proposal(record, content.texts)
    _audit_changes(record, content.texts)
    return ProposalWriteResponse(**record.get_public_fields(), warnings=content.warnings)


def update_proposal(
    workspace: Workspace,
    id: str,
    title: str | None,
    changes: Sequence[ProposedChange] | None,
    expected_commit: str | None,
) -> ProposalWriteResponse:
    """Replace the title or all the changes of the caller's proposal `id`."""
    proposal_store = ProposalStore(workspace)
    git = proposal_store.git
    with _lock_proposal_store(workspace, proposal_store):
        record = proposal_store.get_open_record(id)
        _require_author(record, "update")
        _require_no_active_rollback(record)
        check_commit(record, expected_commit)
        if title is None and changes is None:
            raise InvalidInputError("pass `title`, `changes` or both.")
        title = record.title if title is None else _validate_title(title)
        _, texts = proposal_store.read_with_texts(id)
        if changes is None:
            content = _ProposalContent(
                record.head, record.base, git.read_commit(record.commit).tree, record.files, texts, []
            )
        else:
            previous_texts = {
                (file.kind, file.id): file_texts for file, file_texts in zip(record.files, texts, strict=True)
            }
            content = _build_content(workspace, proposal_store, changes, previous_texts)
        identity = get_git_identity(git, get_context().principal)
        field_updates = {
            "title": title,
            "commit": git.create_commit(
                content.tree_hash, content.base_commit, format_commit_message(title, id), identity, identity
            ),
            "files": content.files,
            "base": content.base_commit,
            "head": content.head_commit,
            "updated_at": format_timestamp(time.time()),
            "sent_back": record.sent_back if changes is None else None,
            "pushed": False,
        }
        record = record.model_copy(update=field_updates)
        proposal_store.save_proposal(record, content.texts)
    _audit_changes(record, content.texts)
    return ProposalWriteResponse(**record.get_public_fields(), warnings=content.warnings)


def list_proposals(workspace: Workspace, state_filter: str, limit: int, after_id: str | None) -> ProposalListing:
    """Return up to `limit` proposals that match `state_filter` and are older than the proposal `after_id`."""
    if find_optional_repository(workspace.commit_cache.directory) is None:
        return ProposalListing(proposals=[])
    proposal_store = ProposalStore(workspace)
    records = [record for record in proposal_store.list_records() if state_filter in ("all", record.state)]
    if after_id is not None:
        last_sequence = proposal_store.get_record(after_id).sequence
        records = [record for record in records if record.sequence < last_sequence]
    page = [record.to_proposal() for record in records[:limit]]
    return ProposalListing(proposals=page, next=page[-1].id if len(page) < len(records) else None)


def close_proposal(workspace: Workspace, id: str, final_state: ProposalState, reason: str = "") -> Proposal:
    """Close the proposal `id` as rejected or, for its author, as withdrawn."""
    validate_utf8(reason)
    if len(reason) > MAX_REASON_LENGTH:
        raise LimitError(f"`reason` has {len(reason):,} characters; the maximum is {MAX_REASON_LENGTH:,}.")
    proposal_store = ProposalStore(workspace)
    proposal_store.get_record(id)
    with _lock_proposal_store(workspace, proposal_store):
        record = proposal_store.get_open_record(id)
        if final_state == "withdrawn":
            _require_author(record, "withdraw")
        _require_no_active_rollback(record)
        record = proposal_store.close_proposal(record, final_state, get_principal_id(get_context().principal), reason)
    add_audit_details(proposed_by=record.author.id)
    return record.to_proposal()


def check_commit(record: ProposalRecord, expected_commit: str | None) -> None:
    """Raise `StaleRevisionError` unless `expected_commit` is None or is the current commit of `record`."""
    if expected_commit not in (None, record.commit):
        raise StaleRevisionError(
            f'the proposal "{record.id}" was updated, and is now at the commit {record.commit}. Nothing was changed.',
            hint="review it again.",
        )


@contextmanager
def _lock_proposal_store(workspace: Workspace, proposal_store: ProposalStore) -> Iterator[None]:
    """Lock `proposal_store`.

    If the server follows a git remote (`workspace.forge`), also keep the checkout at its commit during the block, and
    start a push afterwards.
    """
    with workspace.forge.pause_checkout() if workspace.forge else nullcontext(), proposal_store.lock():
        yield


def _validate_title(title: str) -> str:
    """Return `title` with its whitespace collapsed, or raise if it is empty, too long or has control characters."""
    validate_utf8(title)
    title = " ".join(title.split())
    if not title or _UNSAFE_CHARACTER.search(title):
        raise InvalidInputError(f"`title` must be text without control characters, got {quote_for_message(title)}.")
    if len(title) > MAX_TITLE_LENGTH:
        raise LimitError(f"`title` has {len(title):,} characters; the maximum is {MAX_TITLE_LENGTH}.")
    return title


def _check_open_proposal_limit(proposal_store: ProposalStore, principal_id: str) -> None:
    records = [record for record in proposal_store.list_open_records() if record.origin == "proposed"]
    if sum(record.author.id == principal_id for record in records) >= MAX_OPEN_PROPOSALS:
        raise LimitError(
            f'"{principal_id}" has {MAX_OPEN_PROPOSALS} open proposals, which is the maximum. Nothing was changed.',
            hint="update or withdraw one of them, or wait for a review.",
        )


def _require_author(record: ProposalRecord, verb: str) -> None:
    if record.author.id != get_principal_id(get_context().principal):
        raise ForbiddenError(f'only "{record.author.id}", who made the proposal "{record.id}", may {verb} it.')


def _require_no_active_rollback(record: ProposalRecord) -> None:
    if record.is_active_rollback:
        raise ConflictError(
            f'the proposal "{record.id}" belongs to a rollback, which remains active. Nothing was changed.',
            hint="merge it on the forge. To end the rollback, promote again.",
        )


def _audit_changes(record: ProposalRecord, texts: Sequence[FileTexts]) -> None:
    for change in list_file_changes(record, texts, "proposal"):
        add_audit_change(change)


def _build_content(
    workspace: Workspace,
    proposal_store: ProposalStore,
    changes: Sequence[ProposedChange],
    previous_texts: _PreviousTexts,
) -> _ProposalContent:
    """Validate `changes`, and store a git tree with `changes` applied to a base commit.

    The base commit contains the project's files as they are in the working tree.
    """
    if not changes:
        raise InvalidInputError("`changes` is empty.", hint="pass at least one changed file.")
    if len(changes) > MAX_CHANGES:
        raise LimitError(f"`changes` has {len(changes):,} files; the maximum is {MAX_CHANGES}.")
    git = proposal_store.git
    served_paths = ServedPaths(workspace.project, git.repository)
    for _ in range(_MAX_SNAPSHOT_ATTEMPTS):
        validated_changes = [_validate_change(workspace, served_paths, change, previous_texts) for change in changes]
        _check_consistency(workspace, validated_changes)
        validated_changes = [change for change in validated_changes if change.data != change.target.data]
        if not validated_changes:
            raise InvalidInputError("the proposal changes nothing.", hint="each file already has that content.")
        head_commit = git.resolve_commit("HEAD")
        base_commit = snapshot_served_files(git, workspace.project, head_commit, get_git_date())
        # Retry if a target file changed after it was validated. `base_commit` would then contain the newer text, and
        # merging the proposal on the git remote would revert that text.
        if all(_is_target_unchanged(workspace, change.target) for change in validated_changes):
            tree = write_changed_tree(git, base_commit, {change.file.path: change.data for change in validated_changes})
            files = [change.file for change in validated_changes]
            texts = [
                FileTexts(base=_decode_optional_text(change.target.data), content=_decode_optional_text(change.data))
                for change in validated_changes
            ]
            return _ProposalContent(
                head_commit,
                base_commit,
                tree,
                files,
                texts,
                [warning for change in validated_changes for warning in change.warnings],
            )
    raise lookup.make_concurrent_modification_error(changes[0].id)


def _decode_optional_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="replace")


def _is_target_unchanged(workspace: Workspace, target: TargetFile) -> bool:
    return find_target_file(workspace, target.kind, target.id).data == target.data


def _validate_change(
    workspace: Workspace, served_paths: ServedPaths, change: ProposedChange, previous_texts: _PreviousTexts
) -> _ValidatedChange:
    target = find_target_file(workspace, KINDS_BY_NAME[change.kind], change.id)
    data = lookup.encode_utf8(change.content)
    if change.revision not in (None, target.revision):
        data = _rebase_change(target, data, change.revision or "", previous_texts.get((change.kind, target.id)))
    try:
        write_plan = plan_change(workspace, target, data)
    except DirectoryError as error:
        details = {"kind": change.kind, "id": target.id} | error.details
        raise type(error)(f"{target.display_name}: {error.detail}", hint=error.hint, details=details) from None
    path = served_paths.get_repository_path(get_destination_path(write_plan))
    validate_utf8(path)
    file = ProposalFile(kind=change.kind, id=target.id, path=path, revision=target.revision)
    return _ValidatedChange(
        target, file, data, serializers.build_warnings(write_plan.content) if write_plan.content else []
    )


def _rebase_change(
    target: TargetFile, edited_data: bytes, expected_revision: str, previous_texts: FileTexts | None
) -> bytes:
    """Return `edited_data` merged with `target.data`, the file's current content.

    `previous_texts` has the file's texts from before this update of the proposal. Raise `StaleRevisionError` if
    `expected_revision` is the hash of neither of those texts, or if the merge conflicts.
    """
    if previous_texts and previous_texts.content is not None:
        base_data = None if previous_texts.base is None else previous_texts.base.encode()
        known_revisions = (
            "" if base_data is None else compute_revision(base_data),
            compute_revision(previous_texts.content.encode()),
        )
        if expected_revision in known_revisions and base_data == target.data:
            return edited_data
        if expected_revision in known_revisions and base_data is not None and target.data is not None:
            merged_data = merge_file(target.kind.suffixes[0], base_data, edited_data, target.data)
            if merged_data is not None:
                return merged_data
    actual_text = f"is at revision {target.revision}" if target.revision else "does not exist"
    expected_text = f"revision {quote_for_message(expected_revision)}" if expected_revision else "no file"
    raise StaleRevisionError(
        f"{target.display_name} {actual_text}, and the change expects {expected_text}. Nothing was changed.",
        hint="read the file again, and reapply your change.",
        details={"kind": target.kind.name, "id": target.id},
    )


def _check_consistency(workspace: Workspace, changes: list[_ValidatedChange]) -> None:
    """Raise an error if two of `changes` have the same path, or if a change adds eval cases to an unknown profile."""
    paths = [change.file.path for change in changes]
    profile_ids = {change.target.id for change in changes if change.target.kind is AGENTS}
    for target, file, _, _ in changes:
        if paths.count(file.path) > 1:
            raise InvalidInputError(f"`changes` has {file.path} more than once.", hint="send each file once.")
        if target.kind is EVALS and target.id not in profile_ids:
            lookup.get_entry(workspace.shared_store, AGENTS, target.id)
