"""The root command group. Each subcommand's module is imported on first use."""

import atexit
import gc
import pkgutil
import sys
from io import TextIOWrapper
from typing import Any

import click

from directory.cli.command_table import COMMAND_PATHS, COMMANDS_BY_GROUP
from directory.cli.output import print_stderr
from directory.errors import DirectoryError, UnavailableError


class LazyGroup(click.Group):
    """Loads commands from `COMMAND_PATHS`, and converts a `DirectoryError` to a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_PATHS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_PATHS:
            return None
        command: click.Command = pkgutil.resolve_name(COMMAND_PATHS[cmd_name])
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, COMMAND_PATHS))
        for heading, commands in COMMANDS_BY_GROUP.items():
            rows = [(name.ljust(name_width), summary) for name, (_, summary) in commands.items()]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        # Raise the error again with all command names, because click suggests only the commands that it has loaded.
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=COMMAND_PATHS, ctx=ctx) from None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = f"Options go after the command: directory COMMAND {error.option_name}"
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would expand `$NAME`, `%NAME%`, `~` and `*` in every argument, including a task's text.
        return super().main(*args, windows_expand_args=False, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DirectoryError as error:
            print_stderr(error.message)
            ctx.exit(3 if isinstance(error, UnavailableError) else 2)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agent-directory")
def main() -> None:
    """Write an agent's profile once, as Markdown. Serve the resolved prompt to any harness.

    Options go after the command. Exit status: 0 success, 1 a failed check, gate or run, 2 invalid usage or input,
    3 unavailable.
    """
    # Skip the interpreter's final garbage collection, which traverses every imported class and takes a tenth of the
    # time of `directory get`. Collection while a command runs is unchanged.
    atexit.register(gc.freeze)
    # Force UTF-8 and LF, so that a printed prompt has the same bytes in every locale and on every platform.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
