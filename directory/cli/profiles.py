"""`directory list` and `directory get`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from directory.cli.options import (
    add_paging_options,
    complete_id,
    deleted_option,
    json_option,
    mode_option,
    pass_directory,
    ref_option,
    use_on_disk_index,
    variable_option,
)
from directory.cli.output import (
    format_layer,
    get_error_or_description,
    print_file_diagnostics,
    print_json,
    print_next_page_hint,
    print_stderr,
    print_text,
)
from directory.cli.tables import print_table
from directory.models.base import DEFAULT_PROFILE

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.base import Mode
    from directory.models.profiles import ProfileRow

_MAX_TREE_INDENT = 48


@click.command("list")
@click.argument("query", required=False)
@click.option("--tree", "as_tree", is_flag=True, help="Draw the inheritance tree.")
@add_paging_options()
@deleted_option
@ref_option
@json_option
@pass_directory
def list_profiles(directory: Directory, query: str | None, as_tree: bool, as_json: bool, **filters: Any) -> None:
    """List the profiles, or those that match QUERY, best match first."""
    use_on_disk_index(directory)
    listing = directory.list(query, **filters)
    if as_json:
        print_json(listing)
        return

    rows_with_id_cells = [(row.id, row) for row in listing.agents]
    if as_tree:
        rows_with_id_cells = list(_iter_tree_rows(listing.agents))
    table_rows = []
    for id_cell, row in rows_with_id_cells:
        description = row.inheritance_error or get_error_or_description(row)
        table_rows.append([id_cell, format_layer(row.source), row.extends or "", description])
    print_table(["ID", "LAYER", "EXTENDS", "DESCRIPTION"], table_rows)

    ids_with_warnings = [row.id for row in listing.agents if row.warnings]
    if ids_with_warnings:
        print_stderr(
            f"{len(ids_with_warnings)} with warnings; "
            f"see: directory check, or directory get {ids_with_warnings[0]} --explain"
        )
    print_file_diagnostics(listing.problems)
    print_next_page_hint(listing.next)
    is_whole_project = not query and not any(filters.values())
    if is_whole_project and all(row.source.kind == "builtin" for row in listing.agents):
        print_stderr("These are the built-in profiles. To start a project, run: directory init")


def _iter_tree_rows(rows: list[ProfileRow]) -> Iterator[tuple[str, ProfileRow]]:
    """Yield each of `rows` once, depth first, with its id prefixed by the tree's branch characters."""
    ids = {row.id for row in rows}
    root_rows = []
    children_by_id: dict[str, list[ProfileRow]] = defaultdict(list)
    for row in rows:
        if row.extends and row.extends in ids and row.extends != row.id:
            children_by_id[row.extends].append(row)
        else:
            root_rows.append(row)

    visited_ids = set()
    # Profiles in an `extends` cycle are not reachable from `root_rows`, so also start from each unvisited row.
    for root_row in (*root_rows, *rows):
        stack = [(root_row, "", "")]
        while stack:
            row, branch_prefix, child_indent = stack.pop()
            if row.id in visited_ids:
                continue
            visited_ids.add(row.id)
            yield branch_prefix + row.id, row

            child_indent = child_indent[:_MAX_TREE_INDENT]
            children = [child for child in children_by_id[row.id] if child.id not in visited_ids]
            for child in reversed(children):
                if child is children[-1]:
                    stack.append((child, child_indent + "└── ", child_indent + "    "))
                else:
                    stack.append((child, child_indent + "├── ", child_indent + "│   "))


@click.command("get")
@click.argument("id", default=DEFAULT_PROFILE, shell_complete=complete_id)
@mode_option
@variable_option
@ref_option
@click.option("--key", metavar="KEY", help="A user or conversation id, which picks the variant of a label's canary.")
@click.option("--raw", is_flag=True, help="Print the profile's file, even if it is invalid.")
@click.option("--explain", is_flag=True, help="Show the origin of each part and value.")
@json_option
@pass_directory
def get_profile(
    directory: Directory,
    id: str,
    mode: Mode | None,
    variables: dict[str, str],
    ref: str | None,
    key: str | None,
    raw: bool,
    explain: bool,
    as_json: bool,
) -> None:
    """Print a profile's resolved system prompt. ID@REF reads it at a label, tag, branch or commit.

    A broken chain is an error, so use it as: p=$(directory get reviewer) && my-agent --system "$p"
    """
    if (mode or variables or key) and (raw or explain or as_json):
        raise click.UsageError("--key, --mode and --var cannot be combined with --raw, --explain or --json.")
    if explain and (raw or as_json):
        raise click.UsageError("--explain cannot be combined with --raw or --json; see `parts` and `origins` in JSON.")

    if as_json:
        print_json(directory.get(id, raw=raw, ref=ref))
    elif raw:
        print_text(directory.source(id, ref=ref).content)
    elif explain:
        from directory.cli.explain import print_explanation

        print_explanation(directory.get(id, ref=ref))
    else:
        print_text(directory.prompt(id, mode=mode, variables=variables, key=key, ref=ref) + "\n")
