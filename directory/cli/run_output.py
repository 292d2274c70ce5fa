"""Text output for a run (one task executed by an agent): its plan, its progress and its outcome."""

from __future__ import annotations

import shlex
import time
from typing import TYPE_CHECKING

import click

from directory.cli.output import clear_status_line, print_text, to_single_line

if TYPE_CHECKING:
    from directory.models.runs import Run, RunEvent, RunPlan

_MAX_EVENT_LENGTH = 200


class ProgressPrinter:
    """Prints a run's events and a status line to a terminal's stderr."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        # The agent's last `text` event may be the run's result, which is printed to stdout. Each text is therefore
        # buffered, and is printed as progress only when another event follows.
        self._pending_text = ""

    def print_progress(self, run: Run, events: list[RunEvent], *, is_done: bool) -> None:
        clear_status_line()
        for event in events:
            if event.kind == "tool":
                self._print_line(self._pending_text)
                self._print_line(f"→ {event.text}")
                self._pending_text = ""
            elif event.kind == "text":
                self._print_line(self._pending_text)
                self._pending_text = event.text
        if is_done:
            click.echo(f"run {run.id}: {format_summary(run)}", err=True)
        else:
            elapsed_seconds = time.monotonic() - self._start_time
            status = f"{run.profile.id} on {run.harness.id}: {run.state}, {elapsed_seconds:.0f} s"
            click.echo(status, err=True, nl=False)

    def _print_line(self, text: str) -> None:
        if text:
            click.secho(to_single_line(text)[:_MAX_EVENT_LENGTH], dim=True, err=True)


def print_plan(plan: RunPlan) -> None:
    """Print the shell command of `plan`, and then its system prompt."""
    if plan.argv:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in plan.env.items()]
        command = " ".join([*assignments, shlex.join(plan.argv)])
    else:
        command = f"# {plan.harness} is not a command"
    print_text(f"{command}\n\n{plan.identity}\n")


def format_summary(run: Run) -> str:
    """Return the state, token counts and cost of `run` on one line."""
    summary_items: list[str] = [run.state]
    if run.usage.input_tokens or run.usage.output_tokens:
        summary_items.append(f"{run.usage.input_tokens or 0:,} tokens in, {run.usage.output_tokens or 0:,} out")
    if run.usage.cost_usd:
        summary_items.append(f"${run.usage.cost_usd:.4f}")
    return ", ".join(summary_items)


def format_outcome(run: Run) -> list[str]:
    """Return lines with the error of `run`, its policy violations (`findings`) and the policy check's `verdict`."""
    lines = []
    if run.error:
        subcode = f" ({run.error.hint})" if run.error.hint else ""
        lines.append(f"{run.error.code}{subcode}: {run.error.message}")
    elif run.state == "canceled":
        lines.append("canceled")
    for finding in run.findings:
        origin = f" (set by {finding.profile})" if finding.profile else ""
        lines.append(f"{finding.severity} {finding.rule}: {finding.message}{origin}")
    if run.verdict == "unverified":
        lines.append(f"verdict: unverified: {run.harness.id} recorded no transcript to check")
    elif run.verdict:
        lines.append(f"verdict: {run.verdict}")
    if run.ended and run.started_at and not run.ok:
        lines.append(f"The record is in {run.folder}")
    return lines
