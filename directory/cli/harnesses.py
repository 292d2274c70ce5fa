"""`directory harnesses`. A harness is a named definition of how to run a task, such as an agent CLI's command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from directory.cli.options import DefaultListGroup, harnesses_option, json_option, pass_directory
from directory.cli.output import format_layer, print_json, print_stderr, print_warning_messages, redirect_plugin_output
from directory.cli.tables import print_table

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.models.runs import HarnessListing, HarnessRow

harnesses_group = DefaultListGroup("harnesses", help="List, suspend and resume the harnesses.")


@harnesses_group.command("list")
@json_option
@harnesses_option
@pass_directory
def list_harnesses(directory: Directory, as_json: bool) -> None:
    """Show each harness's layer, state and load."""
    with redirect_plugin_output(directory):
        listing = directory.list_harnesses()
    _print_listing(listing, as_json)


@harnesses_group.command("rescan")
@json_option
@harnesses_option
@pass_directory
def rescan_harnesses(directory: Directory, as_json: bool) -> None:
    """Reload the executor plugins. With --url, reload them in that server."""
    with redirect_plugin_output(directory):
        listing = directory.rescan_harnesses()
    _print_listing(listing, as_json)


@harnesses_group.command("suspend")
@click.argument("name")
@click.option("--reason", metavar="TEXT", default="", help="The message for rejected runs.")
@click.option("--for", "seconds", metavar="S", type=float, help="Resume automatically after this many seconds.")
@json_option
@harnesses_option
@pass_directory
def suspend_harness(directory: Directory, name: str, reason: str, seconds: float | None, as_json: bool) -> None:
    """Reject new runs on a harness."""
    with redirect_plugin_output(directory):
        harness_status = directory.suspend_harness(name, reason=reason, seconds=seconds)
    if as_json:
        print_json(harness_status)
    elif harness_status.until:
        print_stderr(f"{name} is suspended until {harness_status.until}")
    else:
        print_stderr(f"{name} is suspended")


@harnesses_group.command("resume")
@click.argument("name")
@json_option
@harnesses_option
@pass_directory
def resume_harness(directory: Directory, name: str, as_json: bool) -> None:
    """Accept runs on a harness again."""
    with redirect_plugin_output(directory):
        harness_status = directory.resume_harness(name)
    if as_json:
        print_json(harness_status)
    else:
        print_stderr(f"{name} is {harness_status.state}")


def _print_listing(listing: HarnessListing, as_json: bool) -> None:
    if as_json:
        print_json(listing)
        return
    print_warning_messages(listing.problems)
    rows = [_format_row(harness_status, listing.default) for harness_status in listing.harnesses]
    print_table(["NAME", "LAYER", "STATE", "LOAD", "ABOUT"], rows)


def _format_row(harness_status: HarnessRow, default_name: str | None) -> list[str]:
    name = f"{harness_status.name} (default)" if harness_status.name == default_name else harness_status.name
    load = f"{harness_status.inflight}/{harness_status.concurrency}"
    if harness_status.queue_len:
        load += f", {harness_status.queue_len} queued"
    description = harness_status.reason or harness_status.description
    if harness_status.premises:
        description = f"{description} (it needs: {'; '.join(harness_status.premises)})".lstrip()
    return [name, format_layer(harness_status.source), harness_status.state, load, description]
