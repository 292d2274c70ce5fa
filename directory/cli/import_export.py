"""`directory import` and `directory export`. An export target is the file format of one agent CLI."""

from __future__ import annotations

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import click

from directory.cli.options import complete_id, harnesses_option, json_option, pass_local_directory, ref_option
from directory.cli.output import print_json, print_stderr, print_text, show_spinner, to_single_line
from directory.text.formatting import format_name_list

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.export import ExportReport, ImportReport

_DRY_RUN_TEXT_BY_IMPORT_ACTION = {"created": "would create", "merged": "would merge"}
_DRY_RUN_TEXT_BY_EXPORT_ACTION = {"written": "would write", "removed": "would remove"}


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@json_option
@pass_local_directory
def import_agent_files(directory: Directory, paths: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Create profiles and skills from other tools' agent files, skills and AGENTS.md.

    A PATH is a file or a directory of Claude Code, Copilot, OpenCode, Gemini CLI, Cursor or Codex.
    """
    with show_spinner("Importing"):
        report = directory.import_files(paths, dry_run=dry_run)
    if as_json:
        print_json(report)
    else:
        print_import_report(report, dry_run)
    sys.exit(0 if report.ok else 1)


def print_import_report(report: ImportReport, dry_run: bool) -> None:
    cwd_prefix = os.getcwd() + os.sep
    text_by_action = _DRY_RUN_TEXT_BY_IMPORT_ACTION if dry_run else {}
    changes = []
    messages = []
    for file_result in report.files:
        path = file_result.path.removeprefix(cwd_prefix)
        if file_result.action in _DRY_RUN_TEXT_BY_IMPORT_ACTION:
            suffix = f", extending {file_result.extends}" if file_result.extends else ""
            subject = f"skill {file_result.id}" if file_result.kind == "skill" else file_result.id
            changes.append(
                f"{text_by_action.get(file_result.action, file_result.action)} {subject} from {path}{suffix}"
            )
        for note in file_result.notes:
            messages.append(f"note: {path}: {note}")
        if file_result.reason:
            messages.append(f"{file_result.action}: {path}: {file_result.reason}")
    messages.append(_format_action_counts([file_result.action for file_result in report.files], text_by_action))
    for unimported in report.left:  # The files that were found but not imported.
        paths = format_name_list([path.removeprefix(cwd_prefix) for path in unimported.paths])
        messages.append(f"not imported: {unimported.kind} ({paths})")
    _print_lines(changes)
    print_stderr("\n".join(map(to_single_line, messages)))


@click.command("export")
@click.argument("targets", metavar="TARGET...", nargs=-1)
@click.option(
    "--agent",
    "profile_ids",
    metavar="ID",
    multiple=True,
    shell_complete=complete_id,
    help="Export only this profile; may be repeated.",
)
@click.option(
    "--out", metavar="DIR", type=click.Path(file_okay=False), help="The output directory. [default: the root]"
)
@ref_option
@click.option("--check", is_flag=True, help="Write nothing, and fail if the files are not up to date.")
@click.option("--watch", is_flag=True, help="Export again at each change, until interrupted.")
@click.option("--allow-commands", is_flag=True, help="Also export profiles with keys that run commands, such as hooks.")
@click.option(
    "--allow-unlisted-tools",
    is_flag=True,
    help="Also export a `tools` list to a target that has none. It never waives a denial.",
)
@click.option("--allow-wider", is_flag=True, help="Also export profiles with limits that a target cannot enforce.")
@json_option
@harnesses_option
@pass_local_directory
def export_agent_files(
    directory: Directory, profile_ids: tuple[str, ...], check: bool, watch: bool, as_json: bool, **options: Any
) -> None:
    """Write profiles as other tools' agent files.

    A TARGET is claude, copilot, opencode, gemini, codex, cursor, or a harness whose definition has `export`. The
    skills that the profiles list are copied too. The target agents-md writes one profile as AGENTS.md.
    """
    if check and watch:
        raise click.UsageError("Use either --check or --watch.")
    printer = ExportPrinter(as_json=as_json, is_check=check)
    if watch:
        with suppress(KeyboardInterrupt):
            for index, report in enumerate(directory.watch_and_export(agents=profile_ids, **options)):
                printer.print_report(report)
                if index == 0:
                    print_stderr("Watching for changes.")
        return

    with show_spinner("Exporting"):
        report = directory.export(agents=profile_ids, check=check, **options)
    printer.print_report(report)
    sys.exit(0 if report.ok else 1)


class ExportPrinter:
    """Prints export reports. With `--watch`, it omits the messages that the previous report already contained."""

    def __init__(self, *, as_json: bool, is_check: bool) -> None:
        self._as_json = as_json
        self._is_check = is_check
        self._previous_messages: set[str] = set()

    def print_report(self, report: ExportReport) -> None:
        if self._as_json:
            print_json(report)
        else:
            self._print_text_report(report)
        # Warnings come last, so that a long list of notes cannot scroll them out of view.
        for warning in _group_messages(report, "warnings"):
            print_stderr(to_single_line(f"WARNING: {warning}"))

    def _print_text_report(self, report: ExportReport) -> None:
        text_by_action = _DRY_RUN_TEXT_BY_EXPORT_ACTION if self._is_check else {}
        changed_files = [
            file_result for file_result in report.files if file_result.action in _DRY_RUN_TEXT_BY_EXPORT_ACTION
        ]
        _print_lines(
            f"{text_by_action.get(file_result.action, file_result.action)} {file_result.path}"
            for file_result in changed_files
        )

        messages = _collect_export_messages(report)
        for message in messages:
            if message not in self._previous_messages:
                print_stderr(to_single_line(message))
        self._previous_messages = set(messages)

        if report.files:
            print_stderr(_format_action_counts([file_result.action for file_result in report.files], text_by_action))
        else:
            print_stderr("The project has no profile. Hint: create one, or name one with --agent.")
        if self._is_check and (changed_files or report.manifest_changed):
            subject = "export" if changed_files else "manifest"
            print_stderr(f"The {subject} is out of date. Hint: run this without --check, and commit.")


def _collect_export_messages(report: ExportReport) -> list[str]:
    """Return a message for each note, each file with the action `kept` and each error in `report`.

    An error that several targets share appears once.
    """
    messages = [f"note: {note}" for note in _group_messages(report, "notes")]
    targets_by_error: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for file_result in report.files:
        if file_result.action == "kept":
            messages.append(f"kept {file_result.path}: {file_result.reason}")
        elif file_result.action == "refused":
            targets_by_error[file_result.id, file_result.reason].append(file_result.target)
    for (id, reason), targets in targets_by_error.items():
        messages.append(f"refused {id} for {', '.join(targets)}: {reason}")
    return messages


def _group_messages(report: ExportReport, field_name: Literal["notes", "warnings"]) -> list[str]:
    """Return each distinct message in the attribute `field_name` of `report.files`, with its targets and profiles."""
    ids_by_target_and_message: dict[tuple[str, str], list[str]] = defaultdict(list)
    for file_result in report.files:
        for message in getattr(file_result, field_name):
            ids_by_target_and_message[file_result.target, message].append(file_result.id)

    targets_by_message_and_ids: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (target, message), ids in ids_by_target_and_message.items():
        targets_by_message_and_ids[message, tuple(ids)].append(target)

    messages = []
    for (message, profile_ids), targets in targets_by_message_and_ids.items():
        messages.append(f"{', '.join(targets)}: {message} ({format_name_list(list(profile_ids))})")
    return messages


def _format_action_counts(actions: Iterable[str], planned_actions: Container[str]) -> str:
    """Return a summary such as `2 to be written, 1 kept.`"""
    counts = []
    for action, count in Counter(actions).items():
        counts.append(f"{count} to be {action}" if action in planned_actions else f"{count} {action}")
    return ", ".join(counts) + "."


def _print_lines(lines: Iterable[str]) -> None:
    print_text("".join(to_single_line(line) + "\n" for line in lines))
