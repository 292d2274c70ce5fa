"""`directory mcp`, `directory lsp` and `directory iii`. iii is a third-party message bus."""

from __future__ import annotations

import signal
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from directory import config
from directory.cli.options import harnesses_option, pass_directory, pass_local_directory
from directory.cli.output import print_stderr
from directory.integrations.extras import require_extra

if TYPE_CHECKING:
    from directory.api import Directory
    from directory.operation import Access


@click.command("mcp")
@click.option("--allow-writes", is_flag=True, help="Offer tools that create, change and delete profiles.")
@click.option("--allow-proposals", is_flag=True, help="Offer tools that propose changes for review.")
@click.option("--allow-runs", is_flag=True, help="Offer tools that run tasks.")
@harnesses_option
@pass_directory
def serve_mcp(directory: Directory, allow_writes: bool, allow_proposals: bool, allow_runs: bool) -> None:
    """Serve the profiles to an MCP client, over standard input and output."""
    require_extra("mcp")
    import asyncio

    from directory.integrations.mcp.server import serve_stdio

    access_levels: list[Access] = ["read"]
    if allow_writes:
        access_levels.append("write")
    if allow_proposals:
        access_levels.append("propose")
    if allow_runs:
        access_levels.append("run")
    with suppress(KeyboardInterrupt):
        asyncio.run(serve_stdio(directory, access_levels))


@click.command("lsp")
# Some editors append `--stdio` to a language server's command, so accept and ignore it.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
@pass_local_directory
def serve_lsp(directory: Directory) -> None:
    """Serve a text editor as a language server, over standard input and output."""
    require_extra("lsp", "pygls")
    from directory.integrations.lsp.features import serve_stdio

    parameters = click.get_current_context().params
    has_explicit_project = bool(parameters["root"] or parameters["agents"] or config.get_root_directory())
    serve_stdio(directory.workspace.store.layers, is_single_project=has_explicit_project)


@click.command("iii")
@click.option("--engine", metavar="URL", help="The engine's URL. [default: III_URL, or ws://127.0.0.1:49134]")
@click.option(
    "--namespace", metavar="NAME", help="The namespace to register in. [default: III_NAMESPACE, or the engine's]"
)
@click.option("--read-only", is_flag=True, help="Omit the functions that write.")
@click.option(
    "--wait",
    metavar="S",
    type=click.FloatRange(min=0, min_open=True),
    default=5,
    show_default=True,
    help="The timeout for the first connection to the engine.",
)
@pass_directory
def serve_iii(directory: Directory, engine: str | None, **options: Any) -> None:
    """Serve the profiles on an iii engine, as its directory worker."""
    require_extra("iii")
    from directory.integrations.iii.worker import run_worker

    # Handle SIGTERM like Ctrl-C, so that the worker also unregisters when a supervisor stops it.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            run_worker(directory, engine, print_status=print_stderr, **options)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
