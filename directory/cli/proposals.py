"""`directory proposals`. A proposal is a commit on its own git branch that awaits review."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast, get_args

import click

from directory.cli.documents import read_document
from directory.cli.options import DefaultListGroup, add_paging_options, json_option, pass_directory
from directory.cli.output import (
    escape_control_characters,
    print_inheritance_errors,
    print_json,
    print_next_page_hint,
    print_stderr,
    print_text,
    print_warnings,
)
from directory.cli.tables import print_table
from directory.errors import InvalidInputError
from directory.models.proposals import ProposalKind, ProposalState, ProposedChange
from directory.text.formatting import format_name_list

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.proposals import Proposal, ProposalReview

_PROPOSAL_KINDS = get_args(ProposalKind)

_changes_argument = click.argument("changes", metavar="[KIND/]ID[@REVISION]=FILE...", nargs=-1)
_commit_option = click.option("--commit", metavar="HASH", help="Fail if the proposal is no longer at this commit.")


@click.group("proposals", cls=DefaultListGroup)
def proposals_group() -> None:
    """Propose changes for review, and apply or reject them. Without a command, list the open proposals."""


@proposals_group.command("list")
@click.option(
    "--state",
    default="open",
    show_default=True,
    type=click.Choice([*get_args(ProposalState), "all"]),
    help="List only the proposals in this state.",
)
@add_paging_options(default_limit=100)
@json_option
@pass_directory
def list_proposals(directory: Directory, state: ProposalState, limit: int, after: str | None, as_json: bool) -> None:
    """List the proposals, newest first."""
    listing = directory.list_proposals(state=state, limit=limit, after=after)
    if as_json:
        print_json(listing)
    else:
        rows = [[row.id, _format_state(row), row.author.id, row.title] for row in listing.proposals]
        print_table(["ID", "STATE", "AUTHOR", "TITLE"], rows)
        print_next_page_hint(listing.next)


@proposals_group.command("create")
@click.argument("title")
@_changes_argument
@json_option
@pass_directory
def create_proposal(directory: Directory, title: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Propose the text of each FILE (- is stdin) for its ID, and print the proposal's id.

    KIND is agents (the default), system-prompts, evals or skills. With REVISION, the served file must be at it.
    """
    response = directory.create_proposal(title, [_read_change(argument) for argument in changes])
    print_warnings(response.id, response.warnings)
    _print_proposal_state(response, as_json)


@proposals_group.command("get")
@click.argument("id")
@json_option
@pass_directory
def get_proposal(directory: Directory, id: str, as_json: bool) -> None:
    """Show a proposal: its files, its resolved diff, the profiles that it affects, and their eval cases."""
    review = directory.get_proposal(id)
    if as_json:
        print_json(review)
    else:
        print_text(escape_control_characters("\n".join(_format_review(review))) + "\n")


@proposals_group.command("update")
@click.argument("id")
@_changes_argument
@click.option("--title", metavar="TEXT", help="The new title.")
@_commit_option
@json_option
@pass_directory
def update_proposal(
    directory: Directory, id: str, changes: tuple[str, ...], title: str | None, commit: str | None, as_json: bool
) -> None:
    """Replace the title or all the changes of your own proposal."""
    new_changes = [_read_change(argument) for argument in changes] or None
    response = directory.update_proposal(id, title=title, changes=new_changes, commit=commit)
    print_warnings(response.id, response.warnings)
    _print_proposal_state(response, as_json)


@proposals_group.command("apply")
@click.argument("id")
@_commit_option
@json_option
@pass_directory
def apply_proposal(directory: Directory, id: str, commit: str | None, as_json: bool) -> None:
    """Write a proposal's files. A file that has changed since is merged, or the proposal is sent back."""
    response = directory.apply_proposal(id, commit=commit)
    print_warnings(response.id, response.warnings)
    print_inheritance_errors(response.inheritance_errors)
    _print_proposal_state(response, as_json)


@proposals_group.command("reject")
@click.argument("id")
@click.option("--reason", metavar="TEXT", default="", help="An explanation for the author.")
@json_option
@pass_directory
def reject_proposal(directory: Directory, id: str, reason: str, as_json: bool) -> None:
    """Close a proposal without applying it."""
    _print_proposal_state(directory.reject_proposal(id, reason=reason), as_json)


@proposals_group.command("withdraw")
@click.argument("id")
@json_option
@pass_directory
def withdraw_proposal(directory: Directory, id: str, as_json: bool) -> None:
    """Close your own proposal."""
    _print_proposal_state(directory.withdraw_proposal(id), as_json)


def _read_change(argument: str) -> ProposedChange:
    """Parse an `argument` of the form [KIND/]ID[@REVISION]=FILE, and read its file."""
    qualified_id, separator, path = argument.partition("=")
    if not separator or not path:
        raise click.UsageError(f"a change must have the form ID=FILE, as in reviewer=draft.md; got {argument!r}.")
    qualified_id, has_revision, revision = qualified_id.partition("@")
    kind, _, id = qualified_id.partition("/")
    if kind not in _PROPOSAL_KINDS or not id:
        kind = "agents"
        id = qualified_id
    try:
        with click.open_file(path, "rb") as file:
            content = read_document(file)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}.") from None
    return ProposedChange(
        kind=cast(ProposalKind, kind), id=id, content=content, revision=revision if has_revision else None
    )


def _print_proposal_state(proposal: Proposal, as_json: bool) -> None:
    if as_json:
        print_json(proposal)
    elif proposal.state == "open":
        print_text(proposal.id + "\n")
        print_stderr(f"Review it with: directory proposals get {proposal.id}")
    else:
        print_stderr(f"The proposal {proposal.id} is {proposal.state}.")


def _format_state(proposal: Proposal) -> str:
    """Return the state of `proposal` for display.

    "in force" is a release rollback that takes effect before its proposal is merged. "sent back" is an open proposal
    that failed to apply.
    """
    if proposal.is_active_rollback:
        return "in force"
    return "sent back" if proposal.sent_back and proposal.state == "open" else proposal.state


def _format_review(review: ProposalReview) -> list[str]:
    from directory.profile_diff.compare import ProfileChange
    from directory.profile_diff.report import render_changes

    lines = [review.title, f"{_format_state(review)}, by {review.author.id}, commit {review.commit}"]
    if review.closed_by:
        lines.append(f"Closed by {review.closed_by}. {review.reason}".rstrip())
    if review.forge_url:
        lines.append(f"Pull request: {review.forge_url}")
    lines += [f"Cannot be applied: {conflict}." for conflict in review.conflicts]
    lines.append(f"Reaches: {format_name_list(review.affected, 20) or 'no profile'}")
    lines += [f"Eval cases of {profile.id}: {format_name_list(profile.cases, 10)}" for profile in review.evals[:20]]
    for change in review.changes:
        lines += ["", f"File {change.path}", change.diff.rstrip("\n")]
    if review.diff:
        lines += ["", *render_changes(ProfileChange.model_construct(**dict(diff_entry)) for diff_entry in review.diff)]
    return lines
