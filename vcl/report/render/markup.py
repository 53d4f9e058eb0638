"""What the text formats share. Users' text stays text in each."""

import re
from collections.abc import Callable, Iterator

from vcl.report.tables.text import TextCell, TextTable

_BEST_NOTE = "{} marks the best mean among cells with the same test set, significant or not."


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def spans_of(table: TextTable) -> Iterator[tuple[str, int, int]]:
    """Each heading above the header, with its first and last column."""
    first = 0
    for name, span in table.groups:
        yield name, first, first + span - 1
        first += span


def cell_markup(entry: TextCell, escape: Callable[[str], str], bold: str, small: str) -> str:
    text = bold % escape(entry.text) if entry.best else escape(entry.text)
    return f"{text} {small % escape(entry.detail)}" if entry.detail else text


def notes_of(table: TextTable, mark: str) -> list[str]:
    marked = any(entry.best for row in table.rows for entry in row)
    return [*table.notes, _BEST_NOTE.format(mark)] if marked else table.notes
