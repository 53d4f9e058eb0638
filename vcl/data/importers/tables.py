"""CSV files as spreadsheets save them: any delimiter, any header case, and a title on top."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from vcl.data.importers.annotations import SUBSET_WORDS, AnnotationFile
from vcl.errors import InputError

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and its other headers."""

TITLE_LINES = 20
_DELIMITERS = ",;\t|"


class NoHeader(InputError):
    """No line near the top names all the columns that are needed."""

    def __init__(self, message: str, partial: bool) -> None:
        super().__init__(message)
        self.partial = partial
        """Whether a line names some of them."""


def read_table(
    file: AnnotationFile,
    columns: Columns,
    optional: Collection[str] = (),
    delimiters: str = _DELIMITERS,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. Cells of other columns come under their own headers."""
    text = file.text()
    required = [column for column in columns if column not in optional]
    start, delimiter, header = _find_header(file, text, columns, required, delimiters)
    places = _places(file, start + 1, header, columns)
    for line, cells in _rows(file, text, delimiter, start + 1):
        if not any(cells) or cells == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]):
            raise file.error(
                f"this row has {len(cells)} cells, and the header {len(header)}. "
                f"Put double quotes around a value that holds {delimiter!r}.",
                line,
            )
        cells += [""] * (len(header) - len(cells))
        row = {column: cells[place] for column, place in places.items()}
        # A note in another column may span lines, unless those lines look like rows.
        spilled = (rest for cell in cells for rest in cell.split("\n")[1:])
        if any("\n" in row.get(column, "") for column in columns) or any(
            rest.count(delimiter) >= len(header) - 1 for rest in spilled
        ):
            raise file.error("a quote that opens here takes in the next line. Close it.", line)
        yield line, _complete(file, line, row, required)


def read_records(
    file: AnnotationFile, columns: Columns, optional: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """`read_table` for a file with a JSON object on each line."""
    required = [column for column in columns if column not in optional]
    for line, record in file.json_lines():
        if not isinstance(record, dict):
            raise file.error(f"expected an object with the keys {' and '.join(required)}.", line)
        values, row = list(record.values()), {}
        for column, place in _places(file, line, list(record), columns).items():
            if isinstance(values[place], list | dict) and column in columns:
                raise file.error(f"the {column} is {values[place]}. Give one value.", line)
            row[column] = "" if values[place] is None else str(values[place]).strip()
        yield line, _complete(file, line, row, required)


def _complete(
    file: AnnotationFile, line: int, row: dict[str, str], required: list[str]
) -> dict[str, str]:
    for column in required:
        if not row.get(column):
            raise file.error(f"the {column} is empty. Fill it in, or remove the row.", line)
    return row


def subset_of(file: AnnotationFile, line: int, cell: str) -> str:
    if cell.lower() not in SUBSET_WORDS:
        raise file.error(f"the subset is {cell!r}. Use train, val, test or unused.", line)
    return SUBSET_WORDS[cell.lower()]


def _rows(
    file: AnnotationFile, text: str, delimiter: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    body = io.StringIO("".join(text.split("\n", skipped)[skipped:]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise file.error(f"{error}. Is a quote left open?", line) from error


def _find_header(
    file: AnnotationFile, text: str, columns: Columns, required: list[str], delimiters: str
) -> tuple[int, str, list[str]]:
    if not text.strip():
        raise file.error("it is empty.")
    closest: tuple[int, list[str]] = (0, required)
    for index, line in enumerate(text.split("\n", TITLE_LINES)[:TITLE_LINES]):
        for delimiter in delimiters:
            cells = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True), [])
            titles = {_title(cell) for cell in cells}
            lacking = [name for name in required if titles.isdisjoint([name, *columns[name]])]
            if not lacking and cells[0] + delimiter != "# ":
                return index, delimiter, [cell.strip() for cell in cells]
            if 0 < len(lacking) < len(closest[1]):
                closest = index + 1, lacking
    if closest[0]:
        cause = f"the header has no column {closest[1][0]}. It must name: {','.join(required)}"
    else:
        cause = f"found no header. The first row must name the columns: {','.join(required)}"
    raise NoHeader(str(file.error(cause, closest[0])), partial=bool(closest[0]))


def _places(file: AnnotationFile, line: int, header: list[str], columns: Columns) -> dict[str, int]:
    titles, places = [_title(cell) for cell in header], {}
    for column, choices in columns.items():
        # A column's own name wins over its other names.
        fitting = [column] if column in titles else choices
        found = [place for place, title in enumerate(titles) if title in fitting]
        # Beside another header for the label, this one names the classes that the other numbers.
        found = [place for place in found if titles[place] != "class_name"] or found
        if len(found) > 1:
            first, second = (header[place] for place in found[:2])
            raise file.error(
                f"both {first!r} and {second!r} could be the {column}. Keep one.", line
            )
        if found:
            places[column] = found[0]
    others = {title: place for place, title in enumerate(titles) if place not in places.values()}
    return others | places


def _title(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
