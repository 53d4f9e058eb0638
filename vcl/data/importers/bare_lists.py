"""Lists with no header: `path label`, or `folder frames label` as TSN and MMAction2 write them."""

import csv
import re
from collections.abc import Callable
from itertools import islice, takewhile

from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.class_numbers import class_number
from vcl.data.importers.file_names import SUFFIXES, is_video
from vcl.data.importers.tables import TITLE_LINES, Table

# V-JEPA takes `::` where paths hold spaces. Whitespace comes last, since paths may hold it.
_SEPARATORS = ("\t", "::", ";", ",", "|")
_END_OF_VIDEO = re.compile(rf'\.({SUFFIXES})"?\s', re.IGNORECASE)
_LINES_TRIED = 200
_MOST_CELLS = 8


def read_bare_list(file: AnnotationFile, exists: Callable[[str], bool]) -> Table:
    """It has no rows if the file does not look like such a list.

    `exists` says whether a path is under the root, which tells `take 2 0` from `take 40 0`.
    """
    lines = dict(file.filled_lines())
    split, last = (
        _splitter(list(islice(lines.values(), _LINES_TRIED)), exists),
        max(lines, default=0),
    )
    table = Table(file, [], {"path": [], "frames": [], "label": []})
    for number, line in lines.items():
        cells = split(line)
        if table.lines or _starts_list(cells, exists, number < last and number + 1 not in lines):
            table.lines.append(number)
            for column, cell in zip(table.columns.values(), _row(file, number, cells), strict=True):
                column.append(cell)
        elif number >= TITLE_LINES:
            break
    return table


def _starts_list(cells: list[str], exists: Callable[[str], bool], set_apart: bool) -> bool:
    path = cells[0]
    if is_video(path) or exists(path) or (len(cells) > 1 and re.fullmatch(r"\S+/\S+|\d+", path)):
        return True
    # A title may end in a number too, as in "Split 1".
    return len(cells) > 1 and class_number(cells[-1]) is not None and not set_apart


def _row(file: AnnotationFile, line: int, cells: list[str]) -> list[str]:
    if len(cells) == 2:
        return [cells[0], "", cells[1]]
    if len(cells) == 3 and re.fullmatch(r"[0-9]{1,9}", cells[1]) and not is_video(cells[0]):
        return cells
    raise file.error(
        f"expected `path label` or `folder frames label`, not {' '.join(cells)[:120]!r}. A video "
        "has one label. For other columns, add a header such as path,start,end,label.",
        line,
    )


def _splitter(lines: list[str], exists: Callable[[str], bool]) -> Callable[[str], list[str]]:
    """The way of splitting lines under which most paths exist."""

    def merit(split: Callable[[str], list[str]]) -> tuple[int, int]:
        rows = [cells for cells in map(split, lines) if len(cells) > 1]
        return sum(exists(cells[0]) for cells in rows), len(rows)

    ways = [*map(_by_separator, _SEPARATORS), *map(_by_spaces, range(1, _MOST_CELLS))]
    return max(ways, key=merit)


def _by_separator(separator: str) -> Callable[[str], list[str]]:
    def split(line: str) -> list[str]:
        if '"' in line and len(separator) == 1:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(separator)
        return [cells[0].strip(), *filter(None, map(str.strip, cells[1:]))]

    return split


def _by_spaces(after_path: int) -> Callable[[str], list[str]]:
    """A path ends at a video's suffix, or else a fixed number of words before the line does."""

    def split(line: str) -> list[str]:
        if gap := _END_OF_VIDEO.search(line):
            path, words = line[: gap.end()].rstrip(), line[gap.end() :].split()
        elif is_video(line):
            return [line]
        else:
            path, *words = line.rsplit(maxsplit=after_path)
        # A name may have several words, after any numbers.
        numbers = list(takewhile(lambda word: class_number(word) is not None, words))
        cells = [path, *numbers, " ".join(words[len(numbers) :])]
        return [cell.strip('"') for cell in cells if cell]

    return split
