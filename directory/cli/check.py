"""`directory check`, which lints the project's files."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from directory.backends.resource_kinds import AGENTS
from directory.cli.options import pass_local_directory, use_on_disk_index
from directory.cli.output import print_stderr, print_text
from directory.cli.report_output import add_report_options, publish_report

if TYPE_CHECKING:
    from directory.api import Directory


@click.command("check")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@click.option("--fix", is_flag=True, help="First quote the values that need it.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--schema", is_flag=True, help="Print the frontmatter's JSON Schema, for editors, and check nothing.")
@add_report_options
@pass_local_directory
def check_profiles(
    directory: Directory, paths: tuple[str, ...], fix: bool, strict: bool, schema: bool, **report_options: Any
) -> None:
    """Report every error and warning in the profiles, with file and line.

    With FILE, which may be a directory, report on those files only.
    """
    if schema:
        from directory.lint.json_schema import build_frontmatter_schema

        print_text(json.dumps(build_frontmatter_schema(), indent=2) + "\n")
        return

    if not fix:  # The on-disk index would not help `--fix`, which parses every file.
        use_on_disk_index(directory)
    report = directory.check(*paths, fix=fix, strict=strict)
    for path in report.fixed:
        print_stderr(f"fixed {path}")
    has_output_file = any(value for name, value in report_options.items() if name.endswith("_out"))
    publish_report(report, report_options, directory.list_file_paths() if has_output_file else ())
    if not report.files and not paths:
        agents_directory = directory.workspace.project.get_directory(AGENTS)
        print_stderr(f"warning: {agents_directory} has no profiles; is --root or --agents missing?")
    sys.exit(0 if report.passed else 1)
