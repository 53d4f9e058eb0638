"""The column of a list that names its classes, where the labels are ids."""

import re
from collections.abc import Iterator, Sequence

from vcl.data.class_names import are_numbers
from vcl.data.importers.tables import Table, title_of

# A `category` may be coarser than the classes, so it names them only if nothing else could.
_LIKELY = ("class", "action", "category", "category_name", "name", "display_name", "text")


def names_of_labels(tables: Sequence[Table], look_further: bool) -> dict[str, str]:
    """Empty if no column names them. Without `look_further`, only `class_name` may."""
    has_names = any(any(table.cells("class_name")) for table in tables)
    header = "class_name" if has_names else look_further and _only_fitting_column(tables)
    if not header:
        return {}
    names: dict[str, str] = {}
    labels: dict[str, str] = {}
    for (label, name), (table, line) in _pairs(tables, header).items():
        if not name:
            continue
        paired = labels.setdefault(name, label), names.setdefault(label, name)
        if paired != (label, name):
            raise table.file.error(
                f"the label {label} has the {header} {name!r}, but an earlier row pairs "
                f"{paired[0]} with {paired[1]!r}. Correct one, or pass --columns class_name= to "
                "leave the names out.",
                line,
            )
    for (label, _), (table, line) in _pairs(tables, header).items():
        if label not in names:
            raise table.file.error(f"the {header} of the label {label} is empty. Fill it in.", line)
    return {} if are_numbers(names.values()) else names


def _only_fitting_column(tables: Sequence[Table]) -> str | None:
    labels = {label for table in tables for label in table.columns["label"]}
    if not all(re.search(r"\d", label) for label in labels):
        return None
    # With one video in each class, a column of captions would pair up too.
    repeated = len(labels) < sum(len(table.lines) for table in tables)
    fitting = [
        header
        for header in dict.fromkeys(header for table in tables for header in table.others)
        if (repeated or title_of(header) in _LIKELY[:4]) and _pairs_up(tables, header, len(labels))
    ]
    if len(fitting) > 1 or (fitting and title_of(fitting[0]) not in _LIKELY and len(labels) > 1):
        raise tables[0].file.error(
            f"its labels are ids, which {' or '.join(fitting)} may name. Say which column does "
            f"with --columns class_name={fitting[0]}, or that none does with class_name="
        )
    return fitting[0] if fitting and title_of(fitting[0]) in _LIKELY else None


def _pairs_up(tables: Sequence[Table], header: str, classes: int) -> bool:
    pairs = {pair for table in tables for pair in _cells(table, header) if pair[1]}
    labels, names = {label for label, _ in pairs}, {name for _, name in pairs}
    are_words = not are_numbers(names) and all(re.search(r"[^\W\d_]", name) for name in names)
    return are_words and 2 * len(pairs) >= classes and len(pairs) == len(labels) == len(names)


def _pairs(tables: Sequence[Table], header: str) -> dict[tuple[str, str], tuple[Table, int]]:
    """Each label with each of its names, and the first row that has the two."""
    pairs: dict[tuple[str, str], tuple[Table, int]] = {}
    for table in tables:
        for line, (label, name) in zip(table.lines, _cells(table, header), strict=True):
            pairs.setdefault((label, " ".join(name.split())), (table, line))
    return pairs


def _cells(table: Table, header: str) -> Iterator[tuple[str, str]]:
    names = table.columns.get(header) or table.others.get(header) or table.cells(header)
    return zip(table.columns["label"], names, strict=True)
