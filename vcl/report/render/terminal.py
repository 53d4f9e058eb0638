"""Tables for a terminal."""

import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from vcl.report.render.markup import notes_of, one_line, spans_of
from vcl.report.tables.table import Table
from vcl.report.tables.text import TextCell, TextTable, table_text


def print_table(table: Table) -> None:
    print_text(table_text(table))
    print_warnings(table.warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {one_line(warning)}", file=sys.stderr)


def print_text(table: TextTable) -> None:
    # Soft wrapping leaves long lines to the terminal, so no figure is ever cut short.
    Console(highlight=False).print(to_terminal(table), soft_wrap=True)


def to_terminal(table: TextTable) -> Text:
    header = [Text(one_line(name), "bold") for name in table.header]
    rows = [[_terminal_cell(entry) for entry in row] for row in table.rows]
    widths = [max(text.cell_len for text in column) for column in zip(header, *rows, strict=True)]
    lines = [Text(one_line(table.title), "bold")] if table.title else []
    above = []
    for name, first, last in spans_of(table):
        heading = Text(one_line(name), "bold")
        spare = sum(widths[first : last + 1]) + 2 * (last - first) - heading.cell_len
        widths[last] += max(0, -spare)
        heading.pad_right(max(0, spare))
        above.append(heading)
    if above:
        lines.append(Text("  ").join(above))
        lines[-1].rstrip()
    rule = [Text("─" * width, "dim") for width in widths]
    for row in [header, rule, *rows]:
        for text, width in zip(row[:-1], widths, strict=False):
            text.pad_right(width - text.cell_len)
        lines.append(Text("  ").join(row))
    lines += [Text(one_line(note), "dim") for note in notes_of(table, "*")]
    return Text("\n").join(lines)


def _terminal_cell(entry: TextCell) -> Text:
    text = one_line(entry.text)
    return Text.assemble(
        (f"{text}*", "bold") if entry.best else text,
        (f" {one_line(entry.detail)}" if entry.detail else "", "dim"),
    )
