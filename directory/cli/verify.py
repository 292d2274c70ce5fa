"""`directory verify` and `directory compare`.

A trace is a record of what an agent did, such as a transcript. A policy is the set of rules that a trace is checked
against. A baseline is an earlier `verify` report, with which `compare` compares new results.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from directory.cli.options import CommandCallback, add_directory_options, add_options, complete_id, open_directory
from directory.cli.output import clear_status_line, print_stderr, print_warning_messages
from directory.cli.report_output import add_report_options, publish_report, write_report

if TYPE_CHECKING:
    from directory.policy.baseline import Comparison, Gate
    from directory.policy.report import Report

_TRACES_PER_PROGRESS_UPDATE = 500
"""The number of traces between updates of the status line."""


def _add_verification_options(callback: CommandCallback) -> CommandCallback:
    return add_options(
        callback,
        click.option("--agent", metavar="ID", shell_complete=complete_id, help="Check against this profile's chain."),
        click.option("--policy", metavar="FILE", type=click.Path(), help="Check against this policy, in JSON or YAML."),
        click.option("--from", "kind", metavar="KIND", default="auto", help="The transcripts' format. [default: auto]"),
        click.option("--fail-under", metavar="N", default=70.0, show_default=True, help="The lowest passing score."),
        add_report_options,
        add_directory_options,
    )


@click.command("verify")
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True, type=click.UNPROCESSED)
@_add_verification_options
def verify_traces(traces: tuple[str, ...], **options: Any) -> None:
    """Check what agents did against their policies.

    A TRACE is a transcript, a directory of them, - for stdin, a run's id, or `last` for the newest run. A run needs
    neither --agent nor --policy: it is then checked against the profile as it was for that run.
    """
    report = _run_verification(traces, options)
    input_paths = (*traces, *report.sources, options["policy"] or "-")
    _publish_and_exit(report, options, input_paths)


@click.command("compare")
@click.argument("baseline", type=click.Path(dir_okay=False))
@click.argument("candidates", metavar="CANDIDATE...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--fail-on",
    type=click.Choice(["regressions", "failures", "never"]),
    default="regressions",
    show_default=True,
    help="What makes the comparison fail.",
)
@click.option("--max-score-drop", metavar="N", type=float, help="A larger drop in a trace's score is a regression.")
@click.option(
    "--candidate-json-out", metavar="FILE", type=click.Path(dir_okay=False), help="Write the candidate's report."
)
@_add_verification_options
def compare_with_baseline(
    baseline: str, candidates: tuple[str, ...], fail_on: Gate, max_score_drop: float | None, **options: Any
) -> None:
    """Gate a change: fail if behaviour is worse than in BASELINE, a report of `verify --format json`.

    CANDIDATE is another such report, or runs, or with --agent or --policy any traces that `verify` takes.
    """
    from directory.policy.loaders import read_report
    from directory.services.verify import compare, is_run_id

    baseline_report = read_report(baseline)
    has_policy = options["agent"] is not None or options["policy"] is not None
    if len(candidates) == 1 and not has_policy and not is_run_id(candidates[0]):
        candidate_report = read_report(candidates[0])
    else:
        candidate_report = _run_verification(candidates, options)
    comparison = compare(baseline_report, candidate_report, fail_on=fail_on, max_score_drop=max_score_drop)

    input_paths = (baseline, *candidates, *candidate_report.sources, options["policy"] or "-")
    if options["candidate_json_out"]:
        write_report(candidate_report, "json", options["candidate_json_out"], input_paths)
    _publish_and_exit(comparison, options, input_paths)


def _run_verification(traces: tuple[str, ...], options: dict[str, Any]) -> Report:
    from directory.services.verify import verify_traces

    profile = None
    if options["agent"] is not None:
        with open_directory(options) as directory:
            profile = directory.get(options["agent"])
    is_terminal = sys.stderr.isatty()
    trace_inputs = [sys.stdin.buffer if trace == "-" else trace for trace in traces]
    report = verify_traces(
        *trace_inputs,
        agent=profile,
        policy=options["policy"],
        kind=options["kind"],
        fail_under=options["fail_under"],
        progress=_print_progress if is_terminal else None,
    )
    if is_terminal and len(report.reports) >= _TRACES_PER_PROGRESS_UPDATE:
        clear_status_line()
    return report


def _print_progress(trace_count: int) -> None:
    if trace_count and trace_count % _TRACES_PER_PROGRESS_UPDATE == 0:
        click.echo(f"\r{trace_count:,} traces checked", err=True, nl=False)


def _publish_and_exit(result: Report | Comparison, options: dict[str, Any], input_paths: tuple[str, ...]) -> None:
    print_warning_messages(result.warnings)
    printed_format = publish_report(result, options, input_paths)
    are_errors_visible = printed_format == "text" and sys.stdout.isatty()
    if not are_errors_visible:
        for error in result.errors:
            print_stderr(error.message)
    if result.errors:
        sys.exit(2)
    sys.exit(0 if result.passed else 1)
