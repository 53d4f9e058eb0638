"""What the text formats share. Users' text stays text in each."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from vcl.report.tables.text import Headings, TextCell, TextTable

_BEST_NOTE = "{} marks the best mean among cells with the same test set, significant or not."
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
# Digits are all as wide as each other, and so are the two signs.
_SAME_WIDTH = str.maketrans("123456789-", "000000000+")


@dataclass(frozen=True)
class Padding:
    """The characters whose width must be left blank for a cell to line up with its column."""

    before: str = ""
    after: str = ""
    figures: tuple[str, ...] = ()
    """After each of the cell's figures."""


def spans_of(headings: Headings) -> Iterator[tuple[str, int, int]]:
    """Each heading, with its first and last column."""
    first = 0
    for name, span in headings:
        yield name, first, first + span - 1
        first += span


def is_numeric(entry: TextCell) -> bool:
    return bool(entry.figures or _NUMBER.fullmatch(entry.text))


def numeric_columns(table: TextTable) -> list[bool]:
    """Which columns hold results: some number, and no remark that would push it aside."""
    return [
        at >= table.row_axes
        and any(is_numeric(row[at]) for row in table.rows)
        and not any(row[at].detail for row in table.rows)
        for at in range(len(table.header))
    ]


def padded_rows(table: TextTable) -> list[list[tuple[TextCell, Padding]]]:
    """Numbers line up at the decimal point, and each further figure at its start."""
    columns = [zip(it, _paddings(it), strict=True) for it in zip(*table.rows, strict=True)]
    return [list(row) for row in zip(*columns, strict=True)]


def _paddings(column: Sequence[TextCell]) -> list[Padding]:
    pieces = {
        row: [*_at_point(entry.text), *(figure and f" {figure}" for figure in entry.figures)]
        for row, entry in enumerate(column)
        if is_numeric(entry)
    }
    pads = zip(*map(_missing, zip(*pieces.values(), strict=True)), strict=True)
    by_row = {row: Padding(it[0], it[1], it[2:]) for row, it in zip(pieces, pads, strict=True)}
    return [by_row.get(row, Padding()) for row in range(len(column))]


def _at_point(number: str) -> tuple[str, str]:
    whole, point, fraction = number.partition(".")
    return whole, point + fraction


def _missing(texts: Sequence[str]) -> list[str]:
    """For each text, the characters that others have and it lacks."""
    shapes = [text.translate(_SAME_WIDTH) for text in texts]
    counts = {shape: Counter(shape) for shape in dict.fromkeys(shapes)}
    widest = reduce(or_, counts.values())
    missing = {shape: "".join((widest - own).elements()) for shape, own in counts.items()}
    return [missing[shape] for shape in shapes]


@dataclass(frozen=True)
class Markup:
    """How a format sets a cell. The templates have a `%s`."""

    escape: Callable[[str], str]
    number: Callable[[str], str]
    """Escapes numbers, figures and their padding."""
    bold: str
    small: str
    blank: str

    def cell(self, entry: TextCell, padding: Padding) -> str:
        text = (self.number if is_numeric(entry) else self.escape)(entry.text)
        text = self.bold % text if entry.best else text
        text = self._blank(padding.before) + text + self._blank(padding.after)
        rest = "".join(
            (figure and self.number(f" {figure}")) + self._blank(pad)
            for figure, pad in zip(entry.figures, padding.figures, strict=True)
        )
        rest += entry.detail and self.escape(f" {entry.detail}")
        return text + (rest and self.small % rest)

    def _blank(self, characters: str) -> str:
        return self.blank % self.number(characters) if characters and self.blank else ""


def notes_of(table: TextTable, mark: str) -> list[str]:
    marked = any(entry.best for row in table.rows for entry in row)
    return [*table.notes, _BEST_NOTE.format(mark)] if marked else table.notes
