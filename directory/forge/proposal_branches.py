"""Pushing the branches of proposals, and closing the proposals that the forge has merged or deleted.

A proposal is a commit that awaits review on its own branch. The forge is the git remote that the server follows.
"""

from directory.authorization import Principal
from directory.forge.diversion import FORGE_PRINCIPAL
from directory.forge.links import find_pull_request_url
from directory.forge.replay import Replayer
from directory.git.forge_remote import ForgeRemote
from directory.git.plumbing import Plumbing
from directory.git.remote import summarize_stderr
from directory.proposals.records import BRANCH_PREFIX, ProposalRecord, ProposalStore, list_file_changes
from directory.services.workspace import Workspace
from directory.text.formatting import escape_unprintable


def push_proposals(proposals: ProposalStore, remote: ForgeRemote, base_branch: str) -> list[str]:
    """Push each new or updated proposal, and delete the branches of closed ones. Return the forge's rejections."""
    rejections = []
    for record in reversed(proposals.list_records()):
        if record.state == "open" and not record.pushed:
            rejection = _push_proposal(proposals, remote, base_branch, record)
            if rejection:
                rejections.append(f"cannot push {record.branch}: {rejection}.")
        elif record.state not in ("open", "merged") and record.remote_commit:
            # If someone has added a commit, or the forge forbids the deletion, the branch stays.
            remote.push_branch(record.branch, None, expected_commit=record.remote_commit)
            with proposals.lock():
                proposals.update_record(proposals.get_record(record.id), remote_commit=None, pushed=False)
    return rejections


def _push_proposal(
    proposals: ProposalStore, remote: ForgeRemote, base_branch: str, record: ProposalRecord
) -> str | None:
    """Push the branch of `record`. Return the reason if the forge rejects it."""
    commit = _build_remote_commit(proposals.git, record)
    push_result = remote.push_branch(record.branch, commit, expected_commit=record.remote_commit or "")
    if push_result.outcome == "outdated" and not remote.list_branches(record.branch):
        push_result = remote.push_branch(record.branch, commit, expected_commit="")
    if push_result.outcome == "outdated":
        return "the branch has a new commit on the forge, which an update would overwrite"
    if push_result.outcome == "protected":
        return summarize_stderr(push_result.stderr)
    pull_request_url = find_pull_request_url(push_result.stderr, remote.get_url(), base_branch, record.branch)
    with proposals.lock():
        current_record = proposals.get_record(record.id)
        proposals.update_record(
            current_record,
            remote_commit=commit,
            pushed=current_record.commit == record.commit,
            forge_url=pull_request_url if current_record.state == "open" else None,
        )
    return None


def _build_remote_commit(git: Plumbing, record: ProposalRecord) -> str:
    """Return the commit to push for `record`.

    `record.base` may contain uncommitted files of the working tree. The result omits those files, because they may be
    git-ignored and private.
    """
    if record.head in (None, record.base):
        return record.commit
    commit = git.read_commit(record.commit)
    entries = {change.path: change.after for change in git.diff_trees(record.base, record.commit)}
    tree = git.build_tree(record.head, entries)
    return git.create_commit(tree, record.head, commit.message, commit.author, commit.committer)


def close_merged_proposals(
    workspace: Workspace, proposals: ProposalStore, previous_upstream: str | None, upstream: str
) -> None:
    """Close the open proposals that `upstream` has merged since `previous_upstream`, or at any time if that is None."""
    git = proposals.git
    records = proposals.list_open_records()
    if not records:
        return
    changed_paths = {change.path for change in git.diff_trees(previous_upstream, upstream)}
    replayer = Replayer(git)
    for record in records:
        is_merged = record.pushed and git.is_ancestor(record.remote_commit or record.commit, upstream)
        if not is_merged and any(file.path in changed_paths for file in record.files):
            # A squash or a rebase makes a new commit, so only the content shows the merge.
            is_merged = replayer.replay_commit(record.commit, upstream) == upstream
        if not is_merged:
            continue
        principal, merge_commit = _find_merging_principal(git, record, upstream)
        with proposals.lock():
            current_record, texts = proposals.read_with_texts(record.id)
            if current_record.state != "open" or current_record.commit != record.commit:
                continue
            proposals.close_proposal(current_record, "merged", principal.id)
        changes = list_file_changes(record, texts, "project")
        details = {"id": record.id, "commit": merge_commit, "proposed_by": record.author.id}
        workspace.audit_log.append(principal, "merge_proposal", "ok", details, changes)


def list_deleted_proposals(proposals: ProposalStore, remote: ForgeRemote) -> list[ProposalRecord]:
    """Return the open proposals whose pushed branch the forge no longer has."""
    records = [record for record in proposals.list_open_records() if record.pushed]
    if not records:
        return []
    branches = remote.list_branches(f"{BRANCH_PREFIX}*")
    return [record for record in records if record.branch not in branches]


def close_deleted_proposals(workspace: Workspace, proposals: ProposalStore, records: list[ProposalRecord]) -> None:
    """Reject those of `records`, whose branches were deleted, that have not been merged or updated since."""
    for record in records:
        with proposals.lock():
            if proposals.get_record(record.id) != record:
                continue
            if record.is_active_rollback:  # A rollback stays active until it is merged, so its branch is pushed again.
                proposals.update_record(record, remote_commit=None, pushed=False, forge_url=None)
                continue
            unpushed_record = record.model_copy(update={"remote_commit": None, "pushed": False})
            proposals.close_proposal(
                unpushed_record, "rejected", FORGE_PRINCIPAL.id, "Its branch was deleted on the forge."
            )
        details = {"id": record.id, "proposed_by": record.author.id}
        workspace.audit_log.append(FORGE_PRINCIPAL, "reject_proposal", "ok", details)


def _find_merging_principal(git: Plumbing, record: ProposalRecord, upstream: str) -> tuple[Principal, str]:
    """Return the person who merged `record` into `upstream`, according to the commits, and the merge's commit."""
    pushed_commit = record.remote_commit or record.commit
    paths = [file.path for file in record.files[:100]]
    commit_ids = git.repository.run("rev-list", "--first-parent", "--max-count=20", upstream, "--", *paths)
    if pushed_commit in commit_ids or not commit_ids:
        return FORGE_PRINCIPAL, pushed_commit  # A fast-forward does not record who merged.
    descendant_ids = [commit_id for commit_id in commit_ids if git.is_ancestor(pushed_commit, commit_id)]
    commit = git.read_commit(descendant_ids[-1] if descendant_ids else commit_ids[0])
    is_merge_commit = len(commit.parents) > 1
    # The person who merged is the author of a merge commit, whose committer may be the forge itself. A squashed or
    # rebased commit keeps the proposal's author, so there the person who merged is the committer.
    identity = commit.author if is_merge_commit else commit.committer
    return Principal("forge", escape_unprintable(identity.name), escape_unprintable(identity.email)), commit.id
