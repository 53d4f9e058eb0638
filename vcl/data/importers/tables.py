"""CSV files as spreadsheets save them: any delimiter, any header case, and a title on top."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from vcl.data.importers.annotations import SUBSET_WORDS, AnnotationFile

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20


def read_table(
    file: AnnotationFile, columns: Mapping[str, Sequence[str]], optional: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `columns` gives each column's other headers."""
    text = file.text()
    required = [column for column in columns if column not in optional]
    start, delimiter, header = _find_header(file, text, columns, required)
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
        if any("\n" in cell for cell in row.values()) or any(
            rest.count(delimiter) >= len(header) - 1 for rest in spilled
        ):
            raise file.error("a quote that opens here takes in the next line. Close it.", line)
        for column in required:
            if not row[column]:
                raise file.error(f"the {column} is empty. Fill it in, or remove the row.", line)
        yield line, row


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
    file: AnnotationFile, text: str, columns: Mapping[str, Sequence[str]], required: list[str]
) -> tuple[int, str, list[str]]:
    if not text.strip():
        raise file.error("it is empty.")
    closest: tuple[int, list[str]] = (0, required)
    for index, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True), [])
            titles = {_title(cell) for cell in cells}
            lacking = [name for name in required if titles.isdisjoint([name, *columns[name]])]
            if not lacking:
                return index, delimiter, [cell.strip() for cell in cells]
            if len(lacking) < len(closest[1]):
                closest = index + 1, lacking
    if closest[0]:
        raise file.error(
            f"the header has no column {closest[1][0]}. It must name: {','.join(required)}",
            closest[0],
        )
    raise file.error(f"found no header. The first row must name the columns: {','.join(required)}")


def _places(
    file: AnnotationFile, line: int, header: list[str], columns: Mapping[str, Sequence[str]]
) -> dict[str, int]:
    titles, places = [_title(cell) for cell in header], {}
    for column, choices in columns.items():
        # A column's own name wins over its other names.
        fitting = [column] if column in titles else choices
        found = [place for place, title in enumerate(titles) if title in fitting]
        if len(found) > 1:
            first, second = (header[place] for place in found[:2])
            raise file.error(
                f"both {first!r} and {second!r} could be the {column}. Keep one.", line
            )
        if found:
            places[column] = found[0]
    return places


def _title(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
