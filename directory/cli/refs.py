"""`directory refs`, which lists git tags, branches and commits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from directory.cli.options import complete_id, json_option, pass_directory
from directory.cli.output import print_json, print_stderr
from directory.cli.tables import print_table
from directory.text.formatting import abbreviate_hash

if TYPE_CHECKING:
    from directory.api import Directory


@click.command("refs")
@click.argument("id", required=False, shell_complete=complete_id)
@json_option
@pass_directory
def list_refs(directory: Directory, id: str | None, as_json: bool) -> None:
    """List the git tags and branches, or the commits that changed the profile ID. Read one as ID@REF."""
    if id:
        _print_commits(directory, id, as_json)
    else:
        _print_refs(directory, as_json)


def _print_refs(directory: Directory, as_json: bool) -> None:
    listing = directory.refs()
    if as_json:
        print_json(listing)
        return
    rows = [[ref.name, ref.kind, abbreviate_hash(ref.commit), ref.committed_at, ref.subject] for ref in listing.refs]
    print_table(["REF", "KIND", "COMMIT", "COMMITTED", "SUBJECT"], rows)


def _print_commits(directory: Directory, id: str, as_json: bool) -> None:
    listing = directory.commits(id)
    if as_json:
        print_json(listing)
        return
    rows = []
    for commit in listing.commits:
        file_origin = "own" if commit.own else "inherited"
        rows.append([abbreviate_hash(commit.commit), commit.committed_at, commit.author, file_origin, commit.subject])
    print_table(["COMMIT", "COMMITTED", "AUTHOR", "FILE", "SUBJECT"], rows)
    if listing.shallow:
        print_stderr("This clone is shallow; git fetch --unshallow gets the older commits.")
