"""Terminal output. Data goes to stdout and messages to stderr. Control characters are escaped for a terminal."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

import click

from directory.text.formatting import format_name_list

if TYPE_CHECKING:
    from pydantic import BaseModel

    from directory.api import Directory
    from directory.models.base import SourceInfo
    from directory.models.diagnostics import FileDiagnostic, FileWarning
    from directory.models.profiles import ProfileRow
    from directory.models.prompts import SystemPromptRow
    from directory.models.skills import SkillRow

_WHITESPACE = re.compile(r"\s+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace the control and bidirectional formatting characters in `text` with Python escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def to_single_line(text: str) -> str:
    """Replace each run of whitespace in `text` that contains a line break or a tab with one space."""

    def collapse_whitespace(match: re.Match[str]) -> str:
        if "\n" in match[0] or "\t" in match[0]:
            return " "
        return match[0]

    return escape_control_characters(_WHITESPACE.sub(collapse_whitespace, text))


def print_stderr(message: str) -> None:
    click.echo(escape_control_characters(message), err=True)


def print_text(text: str) -> None:
    """Write `text` to stdout unchanged or, if stdout is a terminal, with control characters escaped."""
    if sys.stdout.isatty():
        text = escape_control_characters(text.replace("\r\n", "\n"))
    sys.stdout.write(text)
    sys.stdout.flush()


def print_json(model: BaseModel) -> None:
    indent = 2 if sys.stdout.isatty() else None
    print_text(model.model_dump_json(indent=indent) + "\n")


def print_warnings(id: str, warnings: Iterable[FileWarning]) -> None:
    for warning in warnings:
        location = f"{id}, line {warning.line}" if warning.line else id
        print_stderr(f"warning: {location}: {warning.message}")


def print_inheritance_errors(errors_by_id: dict[str, str]) -> None:
    """Print the ids of the profiles that no longer resolve after a write, and the error of the first one."""
    if errors_by_id:
        broken_ids = list(errors_by_id)
        print_stderr(f"warning: this breaks {format_name_list(broken_ids, 10)}. {errors_by_id[broken_ids[0]]}")


def print_file_diagnostics(diagnostics: Iterable[FileDiagnostic]) -> None:
    for diagnostic in diagnostics:
        print_stderr(f"warning: {diagnostic.path}: {diagnostic.cause}")


def print_next_page_hint(next_cursor: str | None) -> None:
    """Print the option that continues a truncated listing. `next_cursor` is the listing's `next` field."""
    if next_cursor:
        print_stderr(f"The list is truncated. To continue it, add --after {shlex.quote(next_cursor)}")


def print_warning_messages(messages: Iterable[str]) -> None:
    for message in messages:
        print_stderr(f"warning: {message}")


def format_layer(source: SourceInfo) -> str:
    """Return where a file comes from, such as `project` or `user`, or the name and version of its Python package."""
    if source.distribution:
        return f"{source.distribution} {source.version}"
    return source.kind


def get_error_or_description(row: ProfileRow | SystemPromptRow | SkillRow) -> str:
    """Return the error message of `row` if it is invalid, and otherwise its description."""
    return row.error.message if row.error else row.description


def clear_status_line() -> None:
    click.echo("\r\x1b[K", err=True, nl=False)


def show_spinner(status_text: str) -> AbstractContextManager[object]:
    """Return a context manager that shows a spinner with `status_text`, if stderr is a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(status_text)


@contextmanager
def redirect_plugin_output(directory: Directory) -> Iterator[None]:
    """Redirect stdout to stderr for the block, so that the output of plugins does not mix with the command's.

    `directory` is closed before the redirection ends, because a plugin may also print when it is unloaded.
    """
    with redirect_stdout(sys.stderr), directory:
        yield
