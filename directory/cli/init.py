"""`directory init`, which creates a starter profile with one eval case."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from directory.cli.import_export import print_import_report
from directory.cli.options import json_option, pass_local_directory
from directory.cli.output import print_json, print_stderr, print_text, to_single_line
from directory.lint.diagnostics import get_display_path
from directory.models.starter import InitReport
from directory.reports.view import format_count
from directory.services.starter import STARTER_ID
from directory.text.formatting import format_name_list

if TYPE_CHECKING:
    from directory.api import Directory


@click.command("init")
@click.option(
    "--import/--no-import",
    "should_import",
    default=None,
    help="Import the agent files of other tools in the project. [default: ask, on a terminal and without --json]",
)
@json_option
@pass_local_directory
def initialize_project(directory: Directory, should_import: bool | None, as_json: bool) -> None:
    """Start a project: create a first profile with an eval case, and offer to import existing agents."""
    root = directory.workspace.project.root
    report = InitReport(created=directory.create_starter(), importable=directory.list_importable_ids())
    if not as_json:
        _print_created_and_importable(report)
        if report.importable and should_import is None and sys.stdin.isatty():
            should_import = click.confirm("Import them? The originals are kept", default=True, err=True)
    if report.importable and should_import:
        report = report.model_copy(update={"imported": directory.import_files([root])})

    if as_json:
        print_json(report)
    else:
        _print_import_result_and_hints(report, root)
    if report.imported and not report.imported.ok:
        sys.exit(1)


def _print_created_and_importable(report: InitReport) -> None:
    for path in report.created:
        print_text(f"created {to_single_line(get_display_path(path))}\n")
    if not report.created:
        print_stderr("No profile was created, because the project already has profiles.")
    for noun, ids in report.importable.items():
        print_stderr(f"Found {format_count(len(ids), noun)}: {format_name_list(ids)}.")


def _print_import_result_and_hints(report: InitReport, root: Path) -> None:
    root_argument = shlex.quote(os.path.relpath(root))
    root_option = "" if root_argument == "." else f" --root {root_argument}"
    if report.imported:
        print_import_report(report.imported, dry_run=False)
    elif report.importable:
        print_stderr(f"To import them later: directory import {root_argument}{root_option}")
    _print_next_commands(bool(report.created), root_option)


def _print_next_commands(has_starter: bool, root_option: str) -> None:
    if has_starter:
        purposes_by_command = {
            f"get {STARTER_ID}": "print the resolved prompt",
            f"eval {STARTER_ID} --harness echo": "run its case, with no model",
        }
    else:
        purposes_by_command = {"list --tree": "list the profiles", "check": "find mistakes in them"}
    purposes_by_command["serve --open"] = "open the editor"

    width = max(map(len, purposes_by_command)) + len(root_option)
    print_text("\nNext:\n")
    for command, purpose in purposes_by_command.items():
        print_text(f"  directory {command + root_option:{width}}  # {purpose}\n")
