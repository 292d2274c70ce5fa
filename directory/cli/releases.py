"""`directory releases`.

A release is a stored snapshot of one resolved profile, and its digest is a hash of its content. A label is a name, such
as `production`, that maps profile ids to releases. A step is one promotion, rollback or removal in a label.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from directory.cli.options import (
    DefaultListGroup,
    add_paging_options,
    complete_id,
    harnesses_option,
    json_option,
    pass_directory,
    use_on_disk_index,
)
from directory.cli.output import (
    print_json,
    print_next_page_hint,
    print_stderr,
    print_text,
    print_warning_messages,
    redirect_plugin_output,
    show_spinner,
    to_single_line,
)
from directory.cli.tables import print_table
from directory.errors import ConflictError

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.releases import AgentReleases, Release, ReleaseChange, ReleaseListing, StepResponse

_DISPLAYED_DIGEST_LENGTH = 12

_ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1, shell_complete=complete_id)
_message_option = click.option("-m", "--message", metavar="TEXT", default="", help="The reason, for the log.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")


@click.group("releases", cls=DefaultListGroup)
def releases_group() -> None:
    """Promote profiles to a label, and roll back. Read a release as ID@LABEL."""


@releases_group.command("list")
@json_option
@pass_directory
def list_releases(directory: Directory, as_json: bool) -> None:
    """Show each agent's release in each label, and which agents have changed since."""
    use_on_disk_index(directory)
    listing = directory.list_releases()
    if as_json:
        print_json(listing)
    else:
        _print_listing(listing)
    errors = [label.error for label in listing.labels if label.error]
    for error in errors:
        print_stderr(error)
    if errors:
        raise click.exceptions.Exit(2)


def _print_listing(listing: ReleaseListing) -> None:
    labels = [label.name for label in listing.labels if not label.error]
    rows = []
    for agent in listing.agents:
        working_tree_digest = (agent.digest or "-")[:_DISPLAYED_DIGEST_LENGTH]
        rows.append([agent.id, working_tree_digest, *(_describe_release_in_label(agent, label) for label in labels)])
    print_table(["ID", "FILES", *labels], rows)
    if not listing.labels:
        print_stderr("There is no label yet. Create one with: directory releases promote production --all")


@releases_group.command("promote")
@click.argument("label")
@_ids_argument
@click.option("--all", is_flag=True, help="Promote all of the project's profiles.")
@click.option(
    "--from",
    "source",
    metavar="REF_OR_LABEL",
    help="The git ref or label to promote from. [default: the working files]",
)
@click.option("--percent", type=click.IntRange(1, 100), metavar="N", help="Serve them to this share of keys only.")
@click.option("--require-evals", is_flag=True, help="Run their evals first, and promote only if those pass.")
@click.option(
    "--harness", metavar="NAME", help="The harness of those evals. [default: each profile's, or your default]"
)
@_message_option
@_dry_run_option
@json_option
@harnesses_option
@pass_directory
def promote_profiles(
    directory: Directory,
    label: str,
    require_evals: bool,
    harness: str | None,
    message: str,
    dry_run: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Release profiles to LABEL in one step, and show how they differ from what it served."""
    from directory.profile_diff.compare import ProfileChange
    from directory.profile_diff.report import render_changes

    if harness is not None and not require_evals:
        raise click.UsageError("--harness requires --require-evals.")
    if dry_run:
        response = directory.preview_promotion(label, **selection)
    else:
        try:
            spinner = show_spinner("Running evals") if require_evals else nullcontext()
            with redirect_plugin_output(directory), spinner:
                response = directory.promote(
                    label, **selection, require_evals=require_evals, harness=harness, message=message
                )
        except ConflictError as error:
            if "eval_exit_code" not in error.details:
                raise
            print_stderr(error.message)
            raise click.exceptions.Exit(error.details["eval_exit_code"]) from None
    if not as_json:
        changes = [ProfileChange.model_construct(**dict(diff_entry)) for diff_entry in response.diff]
        print_text("".join(f"{line}\n" for line in render_changes(changes)))
    _print_label_change(response, as_json)


@releases_group.command("rollback")
@click.argument("label")
@_ids_argument
@_message_option
@_dry_run_option
@json_option
@pass_directory
def roll_back(directory: Directory, label: str, as_json: bool, **options: Any) -> None:
    """Undo the last active step of LABEL, or the last one on each ID. Repeat it to go further back."""
    _print_label_change(directory.rollback(label, **options), as_json)


@releases_group.command("remove")
@click.argument("label")
@_ids_argument
@_message_option
@json_option
@pass_directory
def remove_releases(directory: Directory, label: str, as_json: bool, **options: Any) -> None:
    """Remove each ID, or every id, from LABEL. The label stays, and `rollback` undoes this."""
    _print_label_change(directory.remove_release(label, **options), as_json)


@releases_group.command("log")
@click.argument("label")
@click.argument("id", required=False, shell_complete=complete_id)
@add_paging_options(default_limit=1000)
@json_option
@pass_directory
def print_log(directory: Directory, label: str, id: str | None, limit: int, after: str | None, as_json: bool) -> None:
    """Show who moved LABEL, when, why, and from and to which digest, newest first."""
    log = directory.release_log(label, id=id, limit=limit, after=after)
    if as_json:
        print_json(log)
        return
    lines = []
    for step in log.steps:
        action = f"{step.op} from {step.source}" if step.source else step.op
        suffix = "  (undone)" if step.undone else ""
        lines.append(to_single_line(f"{step.id}  {step.created_at}  {step.author}  {action}{suffix}"))
        if step.message:
            lines.append(f"    {to_single_line(step.message)}")
        lines += [f"    {_describe_change(change)}" for change in step.changes]
    print_text("".join(f"{line}\n" for line in lines))
    if id and not log.steps and not after:
        print_stderr(f"No step of {label} has changed {id}.")
    print_next_page_hint(log.next)


@releases_group.command("prune")
@json_option
@pass_directory
def prune_releases(directory: Directory, as_json: bool) -> None:
    """Delete the snapshots and skill files that no label or rollback can reach."""
    response = directory.prune_releases()
    if as_json:
        print_json(response)
    else:
        print_stderr(f"Files removed: {response.removed:,} ({response.bytes:,} bytes).")


def _print_label_change(response: StepResponse, as_json: bool) -> None:
    if as_json:
        print_json(response)
        return
    print_text("".join(f"{_describe_change(change)}\n" for change in response.changes))
    print_warning_messages(response.warnings)
    if response.step:
        print_stderr(f"Moved {response.label} (step {response.step}). Replicas get it once .agent-releases/ is pushed.")
    elif response.changes:
        print_stderr("This was a dry run. Nothing was changed.")
    else:
        print_stderr(f"{response.label} is already in that state. No step was added.")


def _describe_change(change: ReleaseChange) -> str:
    if change.cases_only:
        return f"{change.id}: {_describe_release(change.after)} (only its eval cases changed)"
    return f"{change.id}: {_describe_release(change.before)} → {_describe_release(change.after)}"


def _describe_release(release: Release | None) -> str:
    if release is None:
        return "none"
    description = release.stable.digest[:_DISPLAYED_DIGEST_LENGTH]
    if release.canary:
        description += f" with {release.canary.digest[:_DISPLAYED_DIGEST_LENGTH]} for {release.percent}%"
    return description


def _describe_release_in_label(agent: AgentReleases, label: str) -> str:
    release = agent.releases.get(label)
    if release is None:
        return "unreleased"
    if release.status in ("current", "canary"):
        return _describe_release(release)
    return f"{_describe_release(release)} ({release.status})"
