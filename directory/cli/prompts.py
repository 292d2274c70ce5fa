"""`directory prompts`, which manages system prompts.

A system prompt is a shared text. A profile can include one, and `--mode` prepends the one named `ask` or `agent`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from directory.cli.documents import DocumentMethods, build_document_commands
from directory.cli.options import (
    DefaultListGroup,
    complete_id,
    deleted_option,
    json_option,
    pass_directory,
    ref_option,
    use_on_disk_index,
)
from directory.cli.output import format_layer, get_error_or_description, print_file_diagnostics, print_json, print_text
from directory.cli.tables import print_table

if TYPE_CHECKING:
    from directory.api import Directory


def _get_system_prompt_methods(directory: Directory) -> DocumentMethods:
    return DocumentMethods(
        create=directory.create_system_prompt,
        update=directory.update_system_prompt,
        patch=directory.patch_system_prompt,
        rename=directory.rename_system_prompt,
        delete=directory.delete_system_prompt,
        restore=directory.restore_system_prompt,
        get_source=directory.system_prompt_source,
        get_history=directory.system_prompt_history,
    )


prompts_group = DefaultListGroup(
    "prompts",
    commands=build_document_commands("system prompt", _get_system_prompt_methods, is_profile=False),
    help="Manage system prompts: the modes, and the fragments that profiles include.",
)


@prompts_group.command("list")
@deleted_option
@ref_option
@json_option
@pass_directory
def list_prompts(directory: Directory, deleted: bool, ref: str | None, as_json: bool) -> None:
    """List the system prompts."""
    use_on_disk_index(directory)
    listing = directory.list_system_prompts(deleted=deleted, ref=ref)
    if as_json:
        print_json(listing)
        return
    rows = [[row.name, format_layer(row.source), get_error_or_description(row)] for row in listing.prompts]
    print_table(["NAME", "LAYER", "DESCRIPTION"], rows)
    print_file_diagnostics(listing.problems)


@prompts_group.command("get")
@click.argument("name", shell_complete=complete_id)
@click.option("--raw", is_flag=True, help="Print the whole file.")
@ref_option
@json_option
@pass_directory
def get_prompt(directory: Directory, name: str, raw: bool, ref: str | None, as_json: bool) -> None:
    """Print a system prompt."""
    if as_json:
        print_json(directory.get_system_prompt(name, raw=raw, ref=ref))
    elif raw:
        print_text(directory.system_prompt_source(name, ref=ref).content)
    else:
        print_text(directory.get_system_prompt(name, ref=ref).body + "\n")
