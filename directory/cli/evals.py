"""`directory eval`, which runs eval cases. A case is a task for an agent, with assertions on the result."""

from __future__ import annotations

import json
import signal
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from directory.cli.options import complete_id, harnesses_option, pass_local_directory
from directory.cli.output import clear_status_line, print_stderr, print_text, redirect_plugin_output
from directory.cli.report_output import add_report_options, publish_report
from directory.errors import UnavailableError

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.evals import CaseResult

_REPORT_OPTION_NAMES = ("format", "json_out", "md_out", "junit_out", "sarif_out", "quiet")
_TERMINAL_PROGRESS_INTERVAL_SECONDS = 0.1
_NON_TERMINAL_PROGRESS_INTERVAL_SECONDS = 5.0


class _ProgressPrinter:
    """Shows the count of results on stderr: in place on a terminal, and otherwise as a line every few seconds."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._result_count = 0
        self._failed_count = 0
        self._next_print_time = 0.0

    def record_result(self, result: CaseResult, total_count: int) -> None:
        self._result_count += 1
        self._failed_count += result.status in ("failed", "regressed", "error")
        if time.monotonic() < self._next_print_time and self._result_count < total_count:
            return
        line = f"{self._result_count}/{total_count} cases done, {self._failed_count} failed or not judged"
        self.clear_line()
        click.echo(line, err=True, nl=not self._is_terminal)
        interval = _TERMINAL_PROGRESS_INTERVAL_SECONDS if self._is_terminal else _NON_TERMINAL_PROGRESS_INTERVAL_SECONDS
        self._next_print_time = time.monotonic() + interval

    def clear_line(self) -> None:
        if self._is_terminal:
            clear_status_line()


@click.command("eval")
@click.argument("ids", metavar="[ID]...", nargs=-1, shell_complete=complete_id)
@click.option(
    "--against", metavar="REF", help="Run what differs from this ref on both sides, and fail on a regression."
)
@click.option("--harness", metavar="NAME", help="The harness. [default: each profile's, or your default]")
@click.option("--model", "models", metavar="NAME", multiple=True, help="Run every case with this model. Repeatable.")
@click.option("--judge", metavar="HARNESS", help="The harness that grades rubrics. [default: that of the case]")
@click.option("--case", "cases", metavar="ID", multiple=True, help="Run only this case. Repeatable.")
@click.option(
    "--repeat", metavar="N", type=click.IntRange(1, 1000), default=1, help="The number of times to run each case."
)
@click.option(
    "--jobs",
    metavar="N",
    type=click.IntRange(1, 256),
    help="The number of concurrent cases. [default: the harness's concurrency]",
)
@click.option("--max-cost-usd", metavar="N", type=float, help="Cap the cost of the whole eval, judge included.")
@click.option("--approve", is_flag=True, help="Let the agents write files and run commands without confirmation.")
@click.option("--bisect", is_flag=True, help="Name the changed file that causes each regression.")
@click.option("--dry-run", is_flag=True, help="Count the uncached model calls, and make none.")
@click.option("--no-cache", "cache", flag_value=False, default=True, help="Neither read nor write cached results.")
@click.option("--cache-dir", metavar="DIR", type=click.Path(file_okay=False), help="Keep the cached results here.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of an eval file, and run nothing.")
@harnesses_option
@add_report_options
@pass_local_directory
def evaluate_profiles(directory: Directory, ids: tuple[str, ...], schema: bool, **options: Any) -> None:
    """Run the eval cases of each ID and its descendants, by default of every profile.

    Exit status: 0 passed, 1 failed, 2 could not be judged.
    """
    if schema:
        from directory.evals.file_schema import build_eval_file_schema

        print_text(json.dumps(build_eval_file_schema(), indent=2) + "\n")
        return

    report_options = {name: options.pop(name) for name in _REPORT_OPTION_NAMES}
    progress = _ProgressPrinter()
    on_result = None if report_options["quiet"] or options["dry_run"] else progress.record_result
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_plugin_output(directory):
            report = directory.evaluate(*ids, on_result=on_result, **options)
    except KeyboardInterrupt:
        progress.clear_line()
        print_stderr("Interrupted." + (" Repeat the command to resume from the cache." if options["cache"] else ""))
        sys.exit(130)
    except UnavailableError as error:
        print_stderr(error.message)
        sys.exit(2)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    progress.clear_line()
    has_output_file = any(value for name, value in report_options.items() if name.endswith("_out"))
    publish_report(report, report_options, directory.list_file_paths() if has_output_file else ())
    sys.exit(report.exit_code)
