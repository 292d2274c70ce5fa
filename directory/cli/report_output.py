"""Report output: one format on stdout, and any number of files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from directory.cli.options import CommandCallback, OptionDecorator, add_options, json_option
from directory.cli.output import print_text
from directory.errors import InvalidInputError, StorageError
from directory.filesystem.stat_signature import read_stat_signature

if TYPE_CHECKING:
    from directory.reports.formatters import ReportFormat
    from directory.reports.view import RenderableReport

_FORMATS_BY_FLAG: dict[str, ReportFormat] = {"json": "json", "md": "markdown", "junit": "junit", "sarif": "sarif"}


def add_format_options(formats: Sequence[str]) -> OptionDecorator:
    """Return a decorator that adds `--format` and `--json`, and passes the callback one parameter, `format`.

    A conflict between the two options is rejected before the command does any work.
    """

    def decorate(callback: CommandCallback) -> CommandCallback:
        @wraps(callback)
        def call_with_format(*args: Any, format: str | None, as_json: bool, **options: Any) -> Any:
            if as_json and format not in (None, "json"):
                raise click.UsageError(f"--json cannot be combined with --format {format}.")
            default_format = "json" if as_json else "text"
            return callback(*args, format=format or default_format, **options)

        format_option = click.option("--format", type=click.Choice(formats), help="The output format. [default: text]")
        return add_options(call_with_format, format_option, json_option)

    return decorate


def add_report_options(callback: CommandCallback) -> CommandCallback:
    """Add the options that `publish_report` reads."""
    formats = ["text", *_FORMATS_BY_FLAG.values(), "github"]
    options = [add_format_options(formats)]
    for flag, format in _FORMATS_BY_FLAG.items():
        options.append(
            click.option(f"--{flag}-out", metavar="FILE", type=click.Path(dir_okay=False), help=f"Also write {format}.")
        )
    options.append(click.option("--quiet", is_flag=True, help="Print no report."))
    return add_options(callback, *options)


def publish_report(
    report: RenderableReport, options: dict[str, Any], input_paths: Iterable[str] = ()
) -> ReportFormat | None:
    """Write `report` to the files that `options` name, and print it. Return the format printed, if any."""
    from directory.reports.formatters import render_report

    input_paths = list(input_paths)
    for flag, format in _FORMATS_BY_FLAG.items():
        output_path = options[f"{flag}_out"]
        if output_path:
            write_report(report, format, output_path, input_paths)

    if options["quiet"]:
        return None
    stdout_format: ReportFormat = options["format"]
    print_text(render_report(report, stdout_format))
    return stdout_format


def write_report(report: RenderableReport, format: ReportFormat, path: str, input_paths: Iterable[str]) -> None:
    """Write `report` to `path`. Raise `InvalidInputError` if `path` is the same file as one of `input_paths`."""
    from directory.reports.formatters import render_report

    stat_signature = read_stat_signature(path)
    if stat_signature and stat_signature in map(read_stat_signature, set(input_paths)):
        raise InvalidInputError(f"{path} is an input, and the report would replace it.", hint="name another file.")
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(render_report(report, format).encode())
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}.", hint="name another file.") from None
