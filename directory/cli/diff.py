"""`directory diff`. A label is a name, such as `production`, for a set of released profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from directory.cli.options import pass_local_directory, use_on_disk_index
from directory.cli.output import print_text
from directory.cli.report_output import add_format_options

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.profile_diff.report import DiffFormat


@click.command("diff")
@click.argument("before", metavar="[REF]", default="HEAD")
@click.argument("after", metavar="[REF]", required=False)
@add_format_options(["text", "json", "markdown"])
@pass_local_directory
def diff_profiles(directory: Directory, before: str, after: str | None, format: DiffFormat) -> None:
    """Show how the resolved profiles differ between two labels or git refs, or from one (HEAD) to the working files."""
    use_on_disk_index(directory)
    report = directory.diff(before, after)
    print_text(report.render(format))
