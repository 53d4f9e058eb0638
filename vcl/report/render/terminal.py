"""Tables for a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from vcl.report.render.markup import Padding, notes_of, padded_rows, spans_of
from vcl.report.results.labels import one_line
from vcl.report.tables.table import Table
from vcl.report.tables.text import TextCell, TextTable, table_text

WATCH_SECONDS = 3.0


def print_table(table: Table) -> None:
    print_text(table_text(table))
    print_warnings(table.warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {one_line(warning)}", file=sys.stderr)


def print_text(table: TextTable) -> None:
    # Soft wrapping leaves long lines to the terminal, so no figure is ever cut short.
    Console(highlight=False).print(to_terminal(table), soft_wrap=True)


def follow_tables(snapshots: Iterator[Sequence[TextTable]], watch: bool, if_none: str) -> None:
    """Print the first snapshot, or with `watch` each that differs from the last."""
    console, shown = Console(highlight=False), None
    for count, tables in enumerate(snapshots):
        text = Text("\n\n").join(map(to_terminal, tables)) or Text(if_none)
        if text != shown:
            if watch and console.is_terminal:
                console.clear()
            elif count:
                console.line()
            console.print(shown := text, soft_wrap=True)
        if not watch:
            return
        time.sleep(WATCH_SECONDS)


def to_terminal(table: TextTable) -> Text:
    header = [Text(one_line(name), "bold") for name in table.header]
    starred = {at for row in table.rows for at, entry in enumerate(row) if entry.best}
    rows = [
        [_terminal_cell(*each, at in starred) for at, each in enumerate(row)]
        for row in padded_rows(table)
    ]
    widths = [max(text.cell_len for text in column) for column in zip(header, *rows, strict=True)]
    lines = [Text(one_line(table.title), "bold")] if table.title else []
    spans = [[*spans_of(headings)] for headings in table.groups]

    def room(first: int, last: int) -> int:
        return sum(widths[first : last + 1]) + 2 * (last - first)

    for name, first, last in (span for line in reversed(spans) for span in line):
        widths[last] += max(0, cell_len(one_line(name)) - room(first, last))
    for line in spans:
        above = (set_cell_size(one_line(name), room(first, last)) for name, first, last in line)
        lines.append(Text("  ".join(above).rstrip(), "bold"))
    rule = [Text("─" * width, "dim") for width in widths]
    for row in [header, rule, *rows]:
        for text, width in zip(row[:-1], widths, strict=False):
            text.pad_right(width - text.cell_len)
        lines.append(Text("  ").join(row))
    lines += [Text(one_line(note), "dim") for note in notes_of(table, "*")]
    return Text("\n").join(lines)


def _terminal_cell(entry: TextCell, padding: Padding, starred: bool) -> Text:
    """The star follows the mean. After a gain, it would pass for a mark of significance."""
    star = "*" if entry.best else " " * (starred and bool(entry.figures))
    text = " " * len(padding.before) + one_line(entry.text) + star + " " * len(padding.after)
    for figure, pad in zip(entry.figures, padding.figures, strict=True):
        text += (figure and f" {figure}") + " " * len(pad)
    style = "bold" if entry.best else ""
    if not entry.detail:
        return Text(text.rstrip(), style)
    return Text.assemble((text, style), (f" {one_line(entry.detail)}", "dim"))
