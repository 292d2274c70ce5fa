"""`directory skills`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from directory.cli.options import add_paging_options, json_option, pass_directory, ref_option, use_on_disk_index
from directory.cli.output import (
    format_layer,
    get_error_or_description,
    print_file_diagnostics,
    print_json,
    print_next_page_hint,
    print_text,
)
from directory.cli.tables import print_table

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.skills import Skill, SkillFileContent, SkillFileListing, SkillListing


@click.command("skills")
@click.argument("id", required=False)
@click.argument("path", required=False)
@click.option("--files", "lists_files", is_flag=True, help="List the files of the skill ID.")
@add_paging_options()
@ref_option
@json_option
@pass_directory
def show_skills(
    directory: Directory,
    id: str | None,
    path: str | None,
    lists_files: bool,
    limit: int | None,
    after: str | None,
    ref: str | None,
    as_json: bool,
) -> None:
    """List the skills, print the one with this ID, or write its file at PATH to stdout."""
    if lists_files and (not id or path):
        raise click.UsageError("--files requires ID, and cannot be combined with PATH.")
    if id and not lists_files and (limit or after):
        raise click.UsageError("--limit and --after apply only to a list.")

    if id and path:
        _print_file(directory.get_skill_file(id, path, ref=ref), as_json)
    elif id and lists_files:
        _print_file_listing(directory.list_skill_files(id, limit=limit, after=after, ref=ref), as_json)
    elif id:
        _print_skill(directory.get_skill(id, ref=ref), as_json)
    else:
        use_on_disk_index(directory)
        _print_listing(directory.list_skills(limit=limit, after=after, ref=ref), as_json)


def _print_listing(listing: SkillListing, as_json: bool) -> None:
    if as_json:
        print_json(listing)
        return
    rows = []
    for row in listing.skills:
        rows.append(
            [row.id, format_layer(row.source), str(row.file_count or ""), row.title, get_error_or_description(row)]
        )
    print_table(["ID", "LAYER", "FILES", "TITLE", "DESCRIPTION"], rows)
    print_next_page_hint(listing.next)
    print_file_diagnostics(listing.problems)


def _print_skill(skill: Skill, as_json: bool) -> None:
    if as_json:
        print_json(skill)
        return
    print_text(skill.body + "\n")
    if skill.error:
        print_file_diagnostics([skill.error])


def _print_file_listing(listing: SkillFileListing, as_json: bool) -> None:
    if as_json:
        print_json(listing)
        return
    rows = [[file.path, str(file.size), "yes" if file.executable else ""] for file in listing.files]
    print_table(["PATH", "BYTES", "EXECUTABLE"], rows)
    print_next_page_hint(listing.next)


def _print_file(file: SkillFileContent, as_json: bool) -> None:
    if as_json:
        print_json(file)
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(file.data)
        sys.stdout.buffer.flush()
    elif file.encoding == "utf-8":
        print_text(file.content)
    else:
        raise click.UsageError("PATH is a binary file, and stdout is a terminal. Redirect it to a file.")
