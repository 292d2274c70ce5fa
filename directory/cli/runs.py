"""`directory run` and `directory runs`.

A run is one task that an agent executes as a profile. A harness, such as an agent CLI, is the program that executes the
task.
"""

from __future__ import annotations

import json
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click

from directory.api import Directory
from directory.cli.options import (
    DefaultListGroup,
    add_paging_options,
    complete_id,
    harnesses_option,
    json_option,
    mode_option,
    pass_directory,
    variable_option,
)
from directory.cli.output import (
    format_layer,
    print_json,
    print_next_page_hint,
    print_stderr,
    print_text,
    print_warning_messages,
    redirect_plugin_output,
)
from directory.cli.run_output import ProgressPrinter, format_outcome, format_summary, print_plan
from directory.cli.tables import print_table
from directory.errors import DirectoryError, UnavailableError
from directory.models.runs import Attachment, Run, RunState, SnapshotRef

_MAX_INPUT_BYTES = 32 * 2**20 + 1
"""One byte more than the largest limit on a task or an attachment, so oversized input is rejected, not truncated."""


class RunCommand(click.Command):
    """The `run` command. With `--json`, it prints a `DirectoryError` as the JSON of a failed run."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DirectoryError as error:
            if ctx.params["as_json"]:
                code = "offline" if isinstance(error, UnavailableError) else "invalid_request"
                run_error = {"code": code, "message": error.message, "hint": None}
                failed_run = {"id": None, "state": "failed", "result": None, "error": run_error, "verdict": None}
                click.echo(json.dumps(failed_run))
            raise


@click.command("run", cls=RunCommand)
@click.argument("agent", metavar="ID", shell_complete=complete_id)
@click.argument("task", required=False)
@click.option("--harness", metavar="NAME", help="The harness to run on. [default: the profile's, or your default]")
@click.option("--model", metavar="NAME", help="Override the profile's model.")
@mode_option
@variable_option
@click.option("--attach", "files", metavar="FILE", multiple=True, type=click.File("rb"), help="Attach this file.")
@click.option("--timeout", metavar="S", type=float, help="Stop the run after this many seconds.")
@click.option(
    "--max-cost-usd", metavar="N", type=float, help="Stop the run at this cost, or fail if the harness cannot."
)
@click.option("--approve", is_flag=True, help="Let the agent write files and run commands without confirmation.")
@click.option(
    "--project-context", is_flag=True, help="Keep the CLI's instruction files and MCP servers. Requires --approve."
)
@click.option("--interactive", is_flag=True, help="Attach the agent to the terminal.")
@click.option("--dry-run", is_flag=True, help="Print the command and the system prompt, and start nothing.")
@json_option
@harnesses_option
@pass_directory
def run_task(
    directory: Directory,
    task: str | None,
    files: tuple[BinaryIO, ...],
    interactive: bool,
    dry_run: bool,
    as_json: bool,
    **request: Any,
) -> None:
    """Run TASK as the profile ID, and print the result. With - or no TASK, the task is read from stdin."""
    if interactive and not dry_run and not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("--interactive needs a terminal.")
    if interactive and not isinstance(directory, Directory):
        raise click.UsageError("--interactive runs on this machine, so it cannot be combined with --url.")
    if task == "-" or (task is None and not (interactive or dry_run or sys.stdin.isatty())):
        task = sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode("utf-8-sig", errors="surrogateescape")
    request["task"] = task or ""
    request["attachments"] = [_read_attachment(file) for file in files]

    plan_run = directory.plan_interactive_run if interactive else directory.plan_run
    submit_run = directory.submit_interactive_run if interactive else directory.submit_run

    with redirect_plugin_output(directory):
        plan = plan_run(**request)
        for notice in plan.notices:
            print_stderr(f"notice: {notice}")
        if not dry_run:
            with _catch_stop_signals() as stop_event:
                run = submit_run(**request)
                run = _follow_run(directory, run, stop_event, show_progress=sys.stderr.isatty() and not interactive)

    if dry_run:
        if as_json:
            print_json(plan)
        else:
            print_plan(plan)
        return

    for notice in run.notices:
        if notice not in plan.notices:
            print_stderr(f"notice: {notice}")
    if as_json:
        print_json(run)
    elif run.result:
        print_text(run.result.removesuffix("\n") + "\n")
    for line in format_outcome(run):
        print_stderr(line)
    sys.exit(0 if run.ok else 1)


def _read_attachment(file: BinaryIO) -> Attachment:
    return Attachment(name=Path(file.name).name, content=file.read(_MAX_INPUT_BYTES))


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT, SIGTERM and SIGHUP set, so that the caller can cancel the run cleanly."""
    stop_event = threading.Event()
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP"):
        signal_numbers.append(signal.SIGHUP)
    previous_handlers = {}
    for signal_number in signal_numbers:
        # A signal that is ignored, such as SIGHUP under nohup, stays ignored.
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            previous_handlers[signal_number] = signal.signal(signal_number, lambda *_: stop_event.set())
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _follow_run(directory: Directory, run: Run, stop_event: threading.Event, *, show_progress: bool) -> Run:
    """Poll `run` until it ends, and return its final record. Cancel the run when `stop_event` is set."""
    printer = ProgressPrinter()
    cursor = 0
    while True:
        if stop_event.is_set():
            directory.cancel_run(run.id)
        progress = directory.follow_run(run.id, cursor=cursor, wait=0.2)
        cursor = progress.cursor
        if show_progress:
            printer.print_progress(progress.run, progress.events, is_done=progress.done)
        if progress.done:
            return progress.run


runs_group = DefaultListGroup("runs", help="List, show, cancel and prune runs. The id `last` is the newest.")


@runs_group.command("list")
@click.option("--agent", metavar="ID", help="List only this profile's runs.")
@click.option(
    "--state",
    type=click.Choice([*get_args(RunState), "active"]),
    help="List only the runs in this state. `active` is queued or running.",
)
@add_paging_options(default_limit=50)
@json_option
@pass_directory
def list_runs(directory: Directory, as_json: bool, **filters: Any) -> None:
    """List the runs, newest first."""
    listing = directory.list_runs(**filters)
    if as_json:
        print_json(listing)
        return
    print_warning_messages(listing.problems)
    print_table(["ID", "PROFILE", "HARNESS", "STATE", "VERDICT", "TASK"], map(_format_row, listing.runs))
    print_next_page_hint(listing.next)


def _format_row(run: Run) -> list[str]:
    state = f"{run.state} ({run.error.code})" if run.error else run.state
    return [run.id, run.profile.id, run.harness.id, state, run.verdict or "", run.title]


@runs_group.command("show")
@click.argument("id")
@json_option
@pass_directory
def show_run(directory: Directory, id: str, as_json: bool) -> None:
    """Show a run's record and its result."""
    run = directory.get_run(id)
    if as_json:
        print_json(run)
        return
    fields = {
        "state": format_summary(run),
        "task": run.title,
        "profile": _format_snapshot_ref(run.profile),
        "harness": _format_snapshot_ref(run.harness),
        "program": run.program_version,
        "model": run.model,
        "exit code": run.exit_code,
        "started": run.started_at,
        "ended": run.ended_at,
        "folder": run.folder,
    }
    print_table(["RUN", run.id], [[name, str(value)] for name, value in fields.items() if value is not None])

    paragraphs = [f"notice: {notice}" for notice in run.notices]
    paragraphs += format_outcome(run)
    if run.result:
        paragraphs.append(run.result)
    print_text("".join(f"\n{paragraph.rstrip()}\n" for paragraph in paragraphs))


def _format_snapshot_ref(snapshot: SnapshotRef) -> str:
    return f"{snapshot.id} ({format_layer(snapshot.source)}, digest {snapshot.digest[:12]})"


@runs_group.command("cancel")
@click.argument("id")
@json_option
@pass_directory
def cancel_run(directory: Directory, id: str, as_json: bool) -> None:
    """Stop a run and all its processes."""
    run = directory.cancel_run(id)
    if as_json:
        print_json(run)
    else:
        print_stderr(f"{run.id} is {run.state}")


@runs_group.command("prune")
@click.option(
    "--older-than", metavar="DAYS", default=30.0, show_default=True, help="Delete only runs that ended this long ago."
)
@click.option("--keep", metavar="N", default=0, help="Keep the newest N, however old.")
@json_option
@pass_directory
def prune_runs(directory: Directory, older_than: float, keep: int, as_json: bool) -> None:
    """Delete the records of old runs."""
    result = directory.prune_runs(older_than_days=older_than, keep=keep)
    if as_json:
        print_json(result)
    else:
        print_stderr(f"Runs deleted: {len(result.removed)}")
