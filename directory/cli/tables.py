"""Prints tables to stdout, with one line for each row."""

import sys
from collections.abc import Iterable, Sequence

import click

from directory.cli.output import to_single_line

_COLUMN_GAP = "  "
_MAX_PADDED_WIDTH = 72
_MIN_LAST_COLUMN_WIDTH = 20


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print `rows` under `headings`. On a terminal, truncate the last column to fit; in a pipe, truncate nothing."""
    table_rows = [list(headings)]
    for row in rows:
        table_rows.append([to_single_line(cell) for cell in row])
    if sys.stdout.isatty():
        _print_terminal_table(table_rows)
    else:
        _print_plain_table(table_rows)


def _measure_column_widths(table_rows: list[list[str]]) -> list[int]:
    """Return the width, in terminal cells, of each column but the last."""
    from rich.cells import cell_len

    columns = list(zip(*table_rows, strict=True))
    return [max(map(cell_len, column)) for column in columns[:-1]]


def _print_terminal_table(table_rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    widths = _measure_column_widths(table_rows)
    leading_width = sum(widths) + len(_COLUMN_GAP) * len(widths)
    # In a narrow terminal, render wider than the terminal and let the lines wrap, because rich would otherwise truncate
    # ids.
    console = Console(width=max(Console().width - 1, leading_width + _MIN_LAST_COLUMN_WIDTH))
    widths.append(console.width - leading_width)

    table = Table(box=None, padding=(0, len(_COLUMN_GAP), 0, 0), pad_edge=False)
    for heading, width in zip(table_rows[0], widths, strict=True):
        table.add_column(Text(heading), width=width, no_wrap=True, overflow="ellipsis")
    for row in table_rows[1:]:
        table.add_row(*map(Text, row))  # A plain `str` would be parsed as rich markup.
    console.print(table)


def _print_plain_table(table_rows: list[list[str]]) -> None:
    """Print `table_rows` without `rich.table`, which pads the last column and takes seconds for 10,000 rows."""
    from rich.cells import cell_len

    widths = [min(width, _MAX_PADDED_WIDTH) for width in _measure_column_widths(table_rows)]
    output_lines = []
    for *cells, last_cell in table_rows:
        padded_cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        output_lines.append(_COLUMN_GAP.join([*padded_cells, last_cell]).rstrip())
    click.echo("\n".join(output_lines))
