"""CSV files as spreadsheets save them: any delimiter, any header case, and a title on top."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from vcl.data.importers.annotations import MAX_LINE, SUBSET_WORDS, AnnotationFile
from vcl.errors import InputError

TITLE_LINES = 20
MAX_CELLS = 10_000_000
_DELIMITERS = ",;\t|"
_COLUMNS_SHOWN = 30


@dataclass(frozen=True)
class Columns:
    aliases: Mapping[str, Sequence[str]]
    """Each column's name, and its other headers."""
    required: Sequence[str]
    chosen: Mapping[str, str] = field(default_factory=dict)
    """The headers that `--columns` gives. An empty one says that there is no such column."""

    def fitting(self, column: str, titles: list[str]) -> list[int]:
        if column in self.chosen:
            headers = [title_of(self.chosen[column])] if self.chosen[column] else []
        else:
            headers = [column] if column in titles else list(self.aliases[column])
        return [place for place, title in enumerate(titles) if title in headers]

    @property
    def needed(self) -> list[str]:
        return [name for name in self.aliases if name in self.required or self.chosen.get(name)]

    def lacking(self, titles: list[str]) -> list[str]:
        return [column for column in self.needed if not self.fitting(column, titles)]


@dataclass(frozen=True)
class Table:
    file: AnnotationFile
    lines: list[int]
    """Where each row starts."""
    columns: dict[str, list[str]]
    others: dict[str, list[str]] = field(default_factory=dict)
    """The cells of the columns that were not asked for, by header."""
    headers: dict[str, str] = field(default_factory=dict)
    """What the file calls those that were."""

    def cells(self, column: str) -> list[str]:
        return self.columns.get(column) or [""] * len(self.lines)

    def subsets(self) -> list[str]:
        cells = self.columns["subset"]
        subsets = {cell: SUBSET_WORDS.get(cell.lower(), "") for cell in dict.fromkeys(cells)}
        for cell in (cell for cell, subset in subsets.items() if not subset):
            cause = f"the subset is {cell!r}. Use train, val, test or unused."
            raise self.file.error(cause, self.lines[cells.index(cell)])
        return [subsets[cell] for cell in cells]


class NoHeader(InputError):
    """No line near the top names all the columns that are needed."""

    def __init__(self, file: AnnotationFile, line: int, header: list[str], columns: Columns):
        lacking = columns.lacking([title_of(cell) for cell in header])
        self.header, self.partial = header, len(lacking) < len(columns.needed)
        wanted = (columns.chosen.get(column) or column for column in lacking)
        example = ",".join(f"{column}=HEADER" for column in lacking)
        found = ", ".join(cell[:40] for cell in header[:_COLUMNS_SHOWN])
        cause = (
            f"it has the columns {found}, but not {' and '.join(wanted)}. "
            f"It needs {', '.join(columns.needed)}. A csv list may name them otherwise, with "
            f"--columns {example}."
            if header
            else f"found no header. The first row must name the columns: {','.join(lacking)}"
        )
        super().__init__(str(file.error(cause, line)))


def read_table(file: AnnotationFile, columns: Columns, delimiters: str = _DELIMITERS) -> Table:
    start, delimiter, header = _find_header(file, columns, delimiters)
    return _table(file, start, header, _rows(file, start, delimiter, header), columns)


def read_records(file: AnnotationFile, columns: Columns) -> Table:
    """`read_table` for a file with a JSON object on each line."""
    records = dict(file.json_lines())
    if not records:
        raise file.error("it is empty.")
    for line in (line for line, record in records.items() if not isinstance(record, dict)):
        raise file.error(f"expected an object with the keys {' and '.join(columns.needed)}.", line)
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    if columns.lacking([title_of(key) for key in header]):
        raise NoHeader(file, min(records), header, columns)
    rows = (
        (line, ["" if record.get(key) is None else str(record[key]).strip() for key in header])
        for line, record in records.items()
    )
    return _table(file, min(records), header, rows, columns)


def title_of(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def _table(
    file: AnnotationFile,
    header_line: int,
    header: list[str],
    rows: Iterable[tuple[int, list[str]]],
    columns: Columns,
) -> Table:
    places, width = _places(file, header_line, header, columns), len(header)
    lines, cells = [], list[str]()
    for line, row in rows:
        lines.append(line)
        cells += row
        if len(cells) > MAX_CELLS:
            raise file.error(f"it has over {MAX_CELLS:,} cells, which is the limit. Split it.")
    known = {column: cells[place::width] for column, place in places.items()}
    for column, values in known.items():
        if column in columns.required and "" in values:
            cause = f"the {column} is empty. Fill it in, or remove the row."
            raise file.error(cause, lines[values.index("")])
        if len(longest := max(values, key=len, default="")) > MAX_LINE:
            cause = f"the {column} has over {MAX_LINE:,} characters, which is the limit."
            raise file.error(cause, lines[values.index(longest)])
        for line in (line for line, value in zip(lines, values, strict=True) if "\n" in value):
            raise file.error(f"the {column} has a line break. Is a quote left open?", line)
    unused = (place for place in range(width) if place not in places.values())
    others = {header[place] or f"column {place + 1}": cells[place::width] for place in unused}
    headers = {column: title_of(header[place]) for column, place in places.items()}
    return Table(file, lines, known, others, headers)


def _rows(
    file: AnnotationFile, skipped: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    body = islice(file.raw_lines(), skipped, None)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    width, last = len(header), skipped
    try:
        for row in reader:
            line, last = last + 1, skipped + reader.line_num
            cells = list(map(str.strip, row))
            if not any(cells) or cells == header or cells[0].startswith("# "):
                continue
            if len(cells) != width:
                if any(cells[width:]):
                    raise file.error(
                        f"this row has {len(cells)} cells, and the header {width}. A video has "
                        f"one label. Put double quotes around a value that holds {delimiter!r}.",
                        line,
                    )
                cells = (cells + [""] * width)[:width]
            # A note may span lines, unless those lines look like rows.
            if last > line and any(
                rest.count(delimiter) >= width - 1
                for cell in cells
                for rest in cell.split("\n")[1:]
            ):
                raise file.error("a quote that opens here takes in the next line. Close it.", line)
            yield line, cells
    except csv.Error as error:
        raise file.error(f"{error}. Is a quote left open?", last + 1) from error


def _find_header(
    file: AnnotationFile, columns: Columns, delimiters: str
) -> tuple[int, str, list[str]]:
    if not file.text or file.text.isspace():
        raise file.error("it is empty.")
    # Failing that, the error shows the line that names the most, or else the first of the widest.
    closest: tuple[tuple[int, int], int, list[str]] = ((len(columns.needed), -1), 0, [])
    for number, line in enumerate(islice(file.raw_lines(), TITLE_LINES), start=1):
        for delimiter in delimiters:
            reader = csv.reader(
                [line[:65536].rstrip("\n")], delimiter=delimiter, skipinitialspace=True
            )
            cells = [cell.strip() for cell in next(reader, [])]
            lacking = columns.lacking([title_of(cell) for cell in cells])
            if not lacking and cells[0] + delimiter != "# ":
                return number, delimiter, cells
            named = list(filter(None, cells))
            is_row = any(re.search(r"^[\d.]+$|\w[/\\.]\w", cell) for cell in named)
            if lacking and not is_row and len(named) >= 2 - (len(lacking) < len(columns.needed)):
                closest = min(closest, ((len(lacking), -len(named)), number, named))
    raise NoHeader(file, *closest[1:], columns)


def _places(file: AnnotationFile, line: int, header: list[str], columns: Columns) -> dict[str, int]:
    titles, places = [title_of(cell) for cell in header], {}
    # Beside another header for the label, `class_name` names the classes that the other numbers.
    taken = {"class_name", *map(title_of, columns.chosen.values())}
    for column in columns.aliases:
        found = columns.fitting(column, titles)
        if column in columns.required:
            found = [place for place in found if titles[place] not in taken] or found
        if len(found) > 1:
            first, second = (header[place] for place in found[:2])
            raise file.error(
                f"both {first!r} and {second!r} could be the {column}. Keep one, or use --columns.",
                line,
            )
        if found:
            places[column] = found[0]
    return places
