"""Diversion: turning a local commit that the forge (the followed git remote) did not accept into a proposal."""

import re
import time

from directory.authorization import Principal
from directory.backends.cached_file import compute_revision, format_timestamp
from directory.filesystem.paths import format_path
from directory.forge.replay import Diversion, LocalCommit
from directory.git.plumbing import REGULAR_FILE_MODES, PathChange, Plumbing
from directory.models.proposals import ProposalAuthor, ProposalFile
from directory.proposals.lifecycle import MAX_TITLE_LENGTH
from directory.proposals.records import BRANCH_PREFIX, FileTexts, ProposalRecord, ProposalStore, make_proposal_id
from directory.proposals.served_paths import ServedPaths
from directory.services.workspace import Workspace
from directory.text.formatting import escape_unprintable

FORGE_PRINCIPAL = Principal("forge", "forge")
"""The audit log's identity for an action that the forge caused, if the responsible person is unknown."""

_PRINCIPAL_TRAILER_PATTERN = re.compile(r"\nPrincipal: (.+)\n*\Z")


def divert_commit(
    workspace: Workspace, proposals: ProposalStore, diversion: Diversion, local_commit: LocalCommit
) -> None:
    """Save `local_commit`, the commit of `diversion`, as a proposal, unless that proposal already exists.

    The caller must hold `proposals.lock`.
    """
    commit = local_commit.commit
    title = escape_unprintable(commit.subject)[:MAX_TITLE_LENGTH] or commit.id
    proposal_id = make_proposal_id(title, diversion.original_id[:8])
    if proposals.find_record(proposal_id) or (
        diversion.is_active_rollback and _is_already_served(proposals, local_commit)
    ):
        return
    served_paths = ServedPaths(workspace.project, proposals.git.repository)
    files_with_texts = [_build_proposal_file(proposals.git, served_paths, change) for change in local_commit.changes]
    trailer_match = _PRINCIPAL_TRAILER_PATTERN.search(commit.message)
    author_id = trailer_match[1] if trailer_match else "operator"
    base_commit = commit.parents[0] if commit.parents else commit.id
    now = format_timestamp(time.time())
    record = ProposalRecord(
        id=proposal_id,
        title=title,
        state="open",
        origin=diversion.origin,
        author=ProposalAuthor(id=author_id, name=commit.author.name, email=commit.author.email),
        created_at=now,
        updated_at=now,
        branch=BRANCH_PREFIX + proposal_id,
        commit=commit.id,
        files=[file for file, _ in files_with_texts],
        is_active_rollback=diversion.is_active_rollback,
        project=proposals.project,
        sequence=time.time_ns(),
        base=base_commit,
        head=base_commit,
    )
    proposals.save_proposal(record, [texts for _, texts in files_with_texts])
    details = {"id": proposal_id, "commit": commit.id, "origin": diversion.origin, "proposed_by": author_id}
    workspace.audit_log.append(FORGE_PRINCIPAL, "divert_commit", "ok", details)


def _is_already_served(proposals: ProposalStore, local_commit: LocalCommit) -> bool:
    """Return True if the open proposals of active rollbacks already contain every path of `local_commit`.

    Commit ids cannot be compared, because each rebase changes them. Paths suffice, because a release's files are named
    by their hash.
    """
    in_force_paths = {
        file.path for record in proposals.list_open_records() if record.is_active_rollback for file in record.files
    }
    return all(format_path(change.path) in in_force_paths for change in local_commit.changes)


def _build_proposal_file(
    git: Plumbing, served_paths: ServedPaths, change: PathChange
) -> tuple[ProposalFile, FileTexts]:
    """Return the file of `change` and its texts.

    A file that a proposal cannot edit, such as a release file or a symlink, gets no kind, id or texts.
    """
    path = format_path(change.path)
    uneditable_file = (ProposalFile(kind=None, id=None, path=path, revision=""), FileTexts(base=None, content=None))
    kind_and_id = served_paths.identify_file(change.path)
    entries = (change.before, change.after)
    if kind_and_id is None or any(entry and entry.mode not in REGULAR_FILE_MODES for entry in entries):
        return uneditable_file
    try:
        base_text, new_text = (git.read_blob(entry.object_id).decode() if entry else None for entry in entries)
    except UnicodeDecodeError:
        return uneditable_file
    kind, id = kind_and_id
    revision = "" if base_text is None else compute_revision(base_text.encode())
    file = ProposalFile.model_validate({"kind": kind.name, "id": id, "path": path, "revision": revision})
    return file, FileTexts(base=base_text, content=new_text)
