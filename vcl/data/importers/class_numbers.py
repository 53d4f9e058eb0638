"""`--class-names`: the names that numbered classes stand for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from vcl.data.class_names import NUMBER_PREFIX, spelling_key
from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.file_names import parent
from vcl.data.importers.listing import Listing
from vcl.data.importers.tables import Columns, NoHeader, read_table, title_of

_HEADERS = ["class_name", "class", "classes", "label_name", "action", "names", "key", "class_key"]
_IDS = ["index", "idx", "number", "class_id", "label_id", "verb_id", "noun_id"]
_MORE_COLUMNS = re.compile(r"[;|\t]|,\S|[a-z]:\s*\d", re.I)
_NUMBERED_LINES = (
    r'"?(?P<number>(?:PREFIX)?[0-9]{1,9})\.?"?(?P<gap>[\s,;:|]+)(?P<name>.+)',
    r'(?P<name>.+?)(?<![\s,;:|])(?P<gap>[\s,;:|]++)"?(?P<number>(?:PREFIX)?[0-9]{1,9})"?',
)
_CODE = re.compile(rf"((?:{NUMBER_PREFIX})[ _-]?)([0-9]{{1,9}})", re.I)


def class_number(label: Any) -> int | None:
    """`7`, `007`, `7.0` and NumPy's `7.0e+00` are all class 7."""
    match = re.fullmatch(r"-?[0-9]{1,9}(\.[0-9]+)?([eE]\+0?[0-9])?", str(label).strip())
    return int(float(match[0])) if match and float(match[0]).is_integer() else None


def _split_code(label: Any) -> tuple[str, int | None]:
    """`A001` is class 1 with a prefix, and `001` without."""
    match = _CODE.fullmatch(str(label).strip())
    return (match[1].lower(), int(match[2])) if match else ("", class_number(label))


def _numbers_and_names(
    file: AnnotationFile, labels: list[str], header: str
) -> tuple[dict[str, int], dict[int, str]]:
    codes = {label: _split_code(label) for label in labels}
    numbers = {label: number for label, (_, number) in codes.items() if number is not None}
    prefix, *other_prefixes = {prefix for prefix, _ in codes.values()}
    if len(numbers) == len(labels) and not other_prefixes:
        return numbers, _read_names(file, set(numbers.values()), prefix, header)
    # `A1` and `B1` have no order, so only a mapping can name them.
    content = file.json() if file.name.lower().endswith(".json") else None
    if isinstance(content, dict) and all(isinstance(content.get(it), str) for it in labels):
        rows = ((None, number, content[label]) for number, label in enumerate(labels))
        return {label: number for number, label in enumerate(labels)}, _by_number(file, rows)
    odd = next((it for it in labels if it not in numbers), None)
    cause = f"{odd!r} is no number" if odd else "the labels have different prefixes"
    raise file.error(
        f"it would name numbered classes, but {cause}. "
        "Leave out --class-names, or give it a JSON object of {label: name} for every label."
    )


def name_classes(listing: Listing, file: AnnotationFile, header: str) -> Listing:
    """`header` is that of the column of names, if the user gave it."""
    labels = sorted({entry.label for entry in listing.entries})
    numbers, names = _numbers_and_names(file, labels, header)
    if unnamed := set(numbers.values()) - names.keys():
        raise file.error(
            f"it names the classes {min(names)} to {max(names)}, but not {min(unnamed)}. "
            f"The labels run from {min(numbers.values())} to {max(numbers.values())}. "
            "Number both alike."
        )
    name_of = {label: names[number] for label, number in numbers.items()}
    if len(set(name_of.values())) < len(set(numbers.values())):
        [(repeated, _)] = Counter(names[number] for number in set(numbers.values())).most_common(1)
        raise file.error(f"it gives the name {repeated!r} to two classes. Rename one.")
    unused = [names[number] for number in sorted(names.keys() - numbers.values())]
    note = f"Class names that no label has: {len(unused):,}, such as {unused[0]}." if unused else ""
    named = replace(
        listing,
        entries=[entry._replace(label=name_of[entry.label]) for entry in listing.entries],
        class_split={
            part: sorted(name_of[it] for it in labels)
            for part, labels in listing.class_split.items()
        },
        tasks=[[name_of.get(it, it) for it in task] for task in listing.tasks],
        numbers=name_of,
        notes=[*listing.notes, note],
    )
    _check_against_folders(file, named, names.values())
    return named


def _read_names(file: AnnotationFile, used: set[int], prefix: str, header: str) -> dict[int, str]:
    if file.name.lower().endswith(".json"):
        content = file.json()
        if isinstance(content, list) and content and all(isinstance(it, str) for it in content):
            return _in_order(file, content, used)
        pairs = list(content.items()) if isinstance(content, dict) else []
        for way in (pairs, [(number, name) for name, number in pairs]):
            if way and all(_split_code(n)[1] is not None and isinstance(it, str) for n, it in way):
                return _by_number(file, ((None, number, name) for number, name in way))
        raise file.error("expected [names], {number: name} or {name: number}.")
    chosen = {"name": header} if header else {}
    try:
        table = read_table(file, Columns({"id": _IDS, "name": _HEADERS}, ["id", "name"], chosen))
    except NoHeader as error:
        if header:
            raise file.error(
                f"it needs the columns id and {header}, but has {', '.join(error.header)}."
            ) from None
        return _from_lines(file, used, prefix)
    return _by_number(file, zip(table.lines, table.cells("id"), table.cells("name"), strict=True))


def _from_lines(file: AnnotationFile, used: set[int], prefix: str) -> dict[int, str]:
    lines = [(number, line.strip(" \t,;")) for number, line in file.filled_lines()]
    for template in _NUMBERED_LINES:
        form = re.compile(template.replace("PREFIX", re.escape(prefix)), re.I)
        matches = [(number, form.fullmatch(line)) for number, line in lines]
        if 2 * sum(match is not None for _, match in matches) > len(lines):
            listed = list(dropwhile(lambda it: it[1] is None, matches))
            if odd := [number for number, match in listed if match is None]:
                raise file.error("the other lines have a number and a name, but not this.", odd[0])
            rows = [(number, match) for number, match in listed if match]
            commas = all("," in match["gap"] and "," in match["name"] for _, match in rows)
            _check_plain(file, [(number, match["name"]) for number, match in rows], commas)
            return _by_number(file, ((n, match["number"], match["name"]) for n, match in rows))
    # A title stands apart from the names, which follow one another.
    gaps = [place for place in range(1, len(lines)) if lines[place][0] > lines[place - 1][0] + 1]
    named = lines[gaps == [1] and len(lines) > 2 :]
    if named and title_of(named[0][1]) in (*_HEADERS, "name", "label", "labels", "category"):
        del named[0]
    _check_plain(file, named, False)
    if min(used) == 0 and len(named) == len(lines) == max(used) + 2:
        raise file.error(
            f"it has one line more than the labels need, so {named[0][1]!r} may be a header or "
            "class 0. Remove a header, or write each class's number before its name."
        )
    return _in_order(file, [name for _, name in named], used)


def _check_plain(file: AnnotationFile, names: list[tuple[int, str]], commas: bool) -> None:
    for line, name in names:
        if (commas or _MORE_COLUMNS.search(name)) and not re.fullmatch(r'"[^"]*"', name):
            raise file.error(
                f"{name[:120]!r} has more fields than a name. Keep only each class's number and "
                "name. In a table, say which column holds the names: --columns class_name=HEADER.",
                line,
            )


def _in_order(file: AnnotationFile, names: list[str], used: set[int]) -> dict[int, str]:
    """The labels show whether the first name is class 0 or class 1."""
    if min(used) > 0 and max(used) < len(names):
        raise file.error(
            f"its {len(names)} names could be numbered from 0 or from 1, since the labels run from "
            f"{min(used)} to {max(used)}. Write each class's number before its name."
        )
    return _by_number(file, ((None, *it) for it in enumerate(names, start=int(min(used) > 0))))


def _by_number(file: AnnotationFile, rows: Iterable[tuple[int | None, Any, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for line, text, written in rows:
        number, name = _split_code(text)[1], " ".join(written.strip().strip('"').split())
        if number is None or not name:
            raise file.error(f"expected a number and a name, not {text!r} and {name!r}.", line)
        if names.setdefault(number, name) != name:
            raise file.error(f"class {number} is both {names[number]!r} and {name!r}.", line)
    if not names:
        raise file.error("it names no class.")
    return names


def _check_against_folders(file: AnnotationFile, listing: Listing, names: Collection[str]) -> None:
    """Lists that count from 0, with names that count from 1, would shift every class."""
    keys = set(map(spelling_key, names))
    folders = ((entry, spelling_key(parent(entry.name))) for entry in listing.entries)
    astray = [entry for entry, key in folders if key in keys and key != spelling_key(entry.label)]
    if 2 * len(astray) > len(listing.entries):
        raise file.error(
            f"it makes most videos another class than their folder: {astray[0].name} would be "
            f"{astray[0].label!r}. Check that its order and its first number are the list's."
        )
