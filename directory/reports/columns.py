"""Formatting several texts as side-by-side columns for a terminal."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from directory.reports.view import ReportColumn
from directory.text.formatting import escape_unprintable

_TOTAL_WIDTH = 112
_MAX_DISPLAYED_LENGTH = 2000
_MAX_DISPLAYED_LINES = 16


def list_truncated_lines(text: str) -> list[str]:
    """Return the first lines of `text`. If `text` is truncated, append a line that indicates it."""
    lines = text[:_MAX_DISPLAYED_LENGTH].strip().expandtabs(4).splitlines()
    if len(text) > _MAX_DISPLAYED_LENGTH or len(lines) > _MAX_DISPLAYED_LINES:
        return [*lines[:_MAX_DISPLAYED_LINES], "… (--format json has more)"]
    return lines


def format_columns(columns: Sequence[ReportColumn]) -> list[str]:
    """Return the lines of a table with one column for each of `columns`."""
    if not columns:
        return []
    width = _TOTAL_WIDTH // len(columns)
    headings = [_wrap_lines([f"{column.title}: {column.caption}"], width) for column in columns]
    bodies = [_wrap_lines(list_truncated_lines(column.text), width) for column in columns]
    separator_row = ["-" * width for _ in columns]
    rows = [*zip_longest(*headings, fillvalue=""), separator_row, *zip_longest(*bodies, fillvalue="")]
    return [("| " + " | ".join(cell.ljust(width) for cell in row)).rstrip() for row in rows]


def _wrap_lines(lines: list[str], width: int) -> list[str]:
    wrapped_lines = []
    for line in lines:
        wrapped_lines += textwrap.wrap(escape_unprintable(line), width) or [""]
    return wrapped_lines
