"""`directory sources`. A source is a git repository whose profiles are copied into the project at a pinned commit."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from directory.cli.options import DefaultListGroup, json_option, pass_local_directory
from directory.cli.output import escape_control_characters, print_json, print_stderr, print_text, print_warning_messages
from directory.cli.tables import print_table
from directory.text.formatting import abbreviate_hash, format_name_list

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.sources import SourceChange, SourceRow
    from directory.services.source_report import SourcesReport


sources_group = DefaultListGroup("sources", help="Share pinned profiles across git repositories.")
_force_option = click.option("--force", is_flag=True, help="Proceed even if a chain would break.")


@sources_group.command("list")
@json_option
@pass_local_directory
def list_sources(directory: Directory, as_json: bool) -> None:
    """List the sources, highest precedence first."""
    listing = directory.list_sources()
    if as_json:
        print_json(listing)
        return
    print_warning_messages(listing.warnings)
    rows = [
        [
            source.name,
            source.ref or "-",
            abbreviate_hash(source.commit),
            str(len(source.agents)),
            _format_origin(source),
        ]
        for source in listing.sources
    ]
    print_table(["NAME", "REF", "COMMIT", "PROFILES", "FROM"], rows)


@sources_group.command("add")
@click.argument("source_url", metavar="URL")
@click.option("--name", metavar="NAME", help="The source's name. [default: the repository's]")
@click.option("--ref", metavar="REF", help="A branch, tag or commit. [default: the repository's default branch]")
@click.option("--path", metavar="DIR", help="A directory in the repository: a root, or a directory of agent files.")
@click.option("--only", metavar="ID", multiple=True, help="Take only this profile, and what it needs.")
@_force_option
@json_option
@pass_local_directory
def add_source(
    directory: Directory,
    source_url: str,
    name: str | None,
    ref: str | None,
    path: str | None,
    only: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> None:
    """Copy the profiles of the git repository URL to .agent-sources/, and pin its commit."""
    report = directory.add_source(
        source_url, name=name, ref=ref, path=path, only=only, force=force, progress=_get_progress_printer()
    )
    _print_report(report, as_json)


@sources_group.command("update")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--ref", metavar="REF", help="Move one source to this branch, tag or commit.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@_force_option
@json_option
@pass_local_directory
def update_sources(
    directory: Directory, names: tuple[str, ...], ref: str | None, dry_run: bool, force: bool, as_json: bool
) -> None:
    """Fetch the sources again, and show what changes for each agent."""
    report = directory.update_sources(names, ref=ref, dry_run=dry_run, force=force, progress=_get_progress_printer())
    _print_report(report, as_json, dry_run=dry_run)


@sources_group.command("remove")
@click.argument("name")
@_force_option
@json_option
@pass_local_directory
def remove_source(directory: Directory, name: str, force: bool, as_json: bool) -> None:
    """Remove a source, and the transitive sources that only it needs."""
    _print_report(directory.remove_source(name, force=force), as_json)


@sources_group.command("sync")
@json_option
@pass_local_directory
def sync_sources(directory: Directory, as_json: bool) -> None:
    """Restore the files in .agent-sources/ from the lock file."""
    report = directory.sync_sources(progress=_get_progress_printer())
    if as_json:
        print_json(report)
        return
    print_warning_messages(report.warnings)
    if report.restored:
        print_stderr(f"Restored {format_name_list(report.restored)}")
    if report.removed:
        print_stderr(f"Removed {format_name_list(report.removed)}")
    if not report.restored and not report.removed:
        print_stderr("The sources match the lock file.")


def _format_origin(source: SourceRow) -> str:
    origin = f"{source.url} {source.path}" if source.path else source.url
    return f"{origin} (with {', '.join(source.via)})" if source.via else origin


def _get_progress_printer() -> Callable[[str], None] | None:
    return _print_progress if sys.stderr.isatty() else None


def _print_progress(output: str) -> None:
    """Print git's progress `output`, with every control character escaped except carriage returns and newlines.

    The output includes messages from the remote server, which is not trusted.
    """
    progress_updates = re.sub(r"\x1b\[K", "", output).split("\r")
    click.echo("\r".join(map(escape_control_characters, progress_updates)), err=True, nl=False)


def _print_report(report: SourcesReport, as_json: bool, *, dry_run: bool = False) -> None:
    if as_json:
        print_json(report)
        return
    if report.diff and (report.changes or report.diff.changes):
        print_text(report.diff.render())
    print_warning_messages(report.warnings)
    for change in report.changes:
        print_stderr(_describe_change(change, dry_run))
    if report.written and report.changes:
        print_stderr("Commit agent-directory.toml, agent-directory.lock and .agent-sources/ together.")
    elif report.written:
        print_stderr("No source changed. The lock file was updated.")
    elif not report.changes:
        print_stderr("The sources are up to date.")


def _describe_change(change: SourceChange, dry_run: bool) -> str:
    old_commit = abbreviate_hash(change.before or "")
    new_commit = abbreviate_hash(change.after or "")
    if not old_commit:
        return f"{'Would add' if dry_run else 'Added'} {change.name} at {new_commit}"
    if not new_commit:
        return f"{'Would remove' if dry_run else 'Removed'} {change.name}"
    commits = f"at {new_commit}" if old_commit == new_commit else f"from {old_commit} to {new_commit}"
    return f"{'Would update' if dry_run else 'Updated'} {change.name} {commits}"
