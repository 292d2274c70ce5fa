"""`directory bundles`. A bundle is an installable Python package of profiles."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from directory.cli.options import DefaultListGroup, json_option, pass_directory
from directory.cli.output import print_json, print_stderr, print_text
from directory.cli.tables import print_table

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.bundles import BundleRow

bundles_group = DefaultListGroup("bundles", help="List and create packages of profiles and harnesses.")


@bundles_group.command("list")
@json_option
@pass_directory
def list_bundles(directory: Directory, as_json: bool) -> None:
    """List the installed bundles, and what each supplies."""
    listing = directory.list_bundles()
    if as_json:
        print_json(listing)
        return
    for bundle in listing.bundles:
        if bundle.error:
            print_stderr(f"warning: {bundle.error}")
    rows = [
        [bundle.name, bundle.distribution, bundle.version, _format_bundle_contents(bundle)]
        for bundle in listing.bundles
    ]
    print_table(["NAME", "DISTRIBUTION", "VERSION", "SUPPLIES"], rows)


def _format_bundle_contents(bundle: BundleRow) -> str:
    ids_by_kind = {
        "agents": bundle.agents,
        "prompts": bundle.prompts,
        "skills": bundle.skills,
        "harnesses": bundle.harnesses,
    }
    return "; ".join(f"{kind}: {', '.join(ids)}" for kind, ids in ids_by_kind.items() if ids)


@bundles_group.command("new")
@click.argument("name")
@click.option(
    "--out",
    "output_directory",
    metavar="DIR",
    default=".",
    type=click.Path(path_type=Path),
    help="The parent directory of the new package.",
)
@json_option
def create_bundle(name: str, output_directory: Path, as_json: bool) -> None:
    """Create an installable bundle package."""
    from directory.services.bundle_scaffold import write_bundle

    path = write_bundle(name, output_directory).absolute()
    if as_json:
        print_text(json.dumps({"path": str(path)}) + "\n")
    else:
        print_stderr(f"Wrote {path}. Add profiles, then run: pip install {shlex.quote(str(path))}")
