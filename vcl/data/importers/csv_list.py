"""Lists of `path` and `label`: CSV files, lists with no header, and Hugging Face's metadata."""

import re
from collections.abc import Callable
from dataclasses import replace

from vcl.data.importers.annotations import SUBSET_WORDS, AnnotationFile
from vcl.data.importers.bare_lists import read_bare_list
from vcl.data.importers.class_numbers import class_number
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.matching import PathIndex
from vcl.data.importers.tables import NoHeader, read_records, read_table, subset_of
from vcl.data.importers.times import TIME_COLUMNS, check_time_columns, segment_of
from vcl.store.files import absolute_url

Row = tuple[int, dict[str, str]]

_COLUMNS = {
    "path": ["video", "video_path", "file", "file_path", "filepath", "file_name", "filename"],
    "label": ["class", "class_name", "action", "category"],
    "subset": ["split"],
    "group": ["source_group"],
    **TIME_COLUMNS,
}
_OPTIONAL = ["subset", "group", *TIME_COLUMNS]
_NAME_COLUMNS = ("class_name", "classname", "label_name", "label_text", "action_name")
# These may also be something else, such as a coarser category.
_POSSIBLE_NAME_COLUMNS = ("class", "action", "category", "category_name", "name", "text")
_METADATA = re.compile(r"metadata\.(csv|jsonl)", re.IGNORECASE)
_OTHER_LISTS = r"metadata\.jsonl|(.*[\W_])?(train|val|test).*\.(txt|list|jsonl)"


def parse(source: Source) -> Listing:
    index = PathIndex(source)
    entries, rows = [], []
    for file in _lists(source):
        locate = _locator(file, source, index)
        read = _read(file, lambda name: bool(index.find(locate(name))))  # noqa: B023
        check_time_columns(file, list(dict.fromkeys(title for _, row in read for title in row)))
        for line, row in read:
            entries.append(_entry(file, line, row, locate(row["path"]), source.root))
            rows.append((file, line, row))
    numbers = {} if source.class_names else _names_in_column(entries, rows)
    if numbers:
        entries = [entry._replace(label=numbers[entry.label]) for entry in entries]
    return Listing(entries, by_path=True, numbers=numbers)


def _lists(source: Source) -> list[AnnotationFile]:
    """Hugging Face keeps a metadata file in each subset's folder, so the root stands for all."""
    found = [
        f"{source.root}/{it}" for it in source.others if _METADATA.fullmatch(it.split("/")[-1])
    ]
    if found and not source.annotations:
        source = replace(source, annotations=sorted(found))
    elif found and list(map(absolute_url, source.annotations)) == [source.root]:
        at_root = [it for it in source.others if re.fullmatch(r"[^/]*\.[ct]sv", it, re.IGNORECASE)]
        source = source if at_root else replace(source, annotations=sorted(found))
    wanted = "the CSV files that list the videos"
    return source.annotation_files(r".*\.[ct]sv", wanted, otherwise=_OTHER_LISTS)


def _read(file: AnnotationFile, exists: Callable[[str], bool]) -> list[Row]:
    if file.name.lower().endswith(".jsonl"):
        return list(read_records(file, _COLUMNS, _OPTIONAL))
    try:
        return list(read_table(file, _COLUMNS, _OPTIONAL))
    except NoHeader as no_header:
        try:
            return list(read_table(file, _COLUMNS, _OPTIONAL, delimiters=" "))
        except NoHeader:
            # A header that lacks one column is not a title above a list.
            if not no_header.partial and (rows := list(read_bare_list(file, exists))):
                return rows
        raise


def _locator(file: AnnotationFile, source: Source, index: PathIndex) -> Callable[[str], str]:
    """A path is relative to the root or to its list. A metadata file means the second."""
    folder = file.url.removeprefix(f"{source.root}/").rpartition("/")[0]
    if not folder or not file.url.startswith(f"{source.root}/"):
        return str
    is_metadata = _METADATA.fullmatch(file.name)

    def locate(name: str) -> str:
        choices = [f"{folder}/{name}", name][:: 1 if is_metadata else -1]
        return next((it for it in choices if index.find(it)), choices[0])

    return locate


def _entry(
    file: AnnotationFile, line: int, row: dict[str, str], path: str, root: str
) -> ListedVideo:
    frames = row.get("frames", "")
    return ListedVideo(
        path,
        " ".join(row["label"].split()),
        subset_of(file, line, row["subset"] if "subset" in row else _subset(file, path, root)),
        # `Anna` and `anna` as two groups would hide a leak.
        row.get("group", "").casefold() or None,
        segment := segment_of(file, line, row),
        int(frames) if re.fullmatch(r"[0-9]{1,9}", frames) and not segment else None,
    )


def _subset(file: AnnotationFile, path: str, root: str) -> str:
    """From the list's name, else its folder under the root, else for metadata the video's."""
    folders = file.url.removeprefix(root).split("/")[:-1] if file.url.startswith(f"{root}/") else []
    if _METADATA.fullmatch(file.name):
        folders += [*path.split("/")[:-1], file.url.split("/")[-2]]
    return file.subset or next((it for it in folders if it.lower() in SUBSET_WORDS), "train")


def _names_in_column(
    entries: list[ListedVideo], rows: list[tuple[AnnotationFile, int, dict[str, str]]]
) -> dict[str, str]:
    """Where labels are numbers, the name that another column gives each. Empty if none does."""
    labels = {entry.label for entry in entries}
    if any(class_number(label) is None for label in labels):
        return {}
    for column in (*_NAME_COLUMNS, *_POSSIBLE_NAME_COLUMNS):
        names: dict[str, str] = {}
        owners: dict[str, str] = {}
        for entry, (file, line, row) in zip(entries, rows, strict=True):
            if not (name := " ".join(row.get(column, "").split())):
                continue
            paired = names.setdefault(entry.label, name), owners.setdefault(name, entry.label)
            if paired == (name, entry.label):
                continue
            if column in _NAME_COLUMNS:
                raise file.error(
                    f"the label {entry.label} has the {column} {name!r}, but an earlier row pairs "
                    f"{paired[1]} with {paired[0]!r}. Correct one, or use --class-names.",
                    line,
                )
            break
        else:
            # With one video in each class, a column of captions would pair up too.
            trusted = (
                column in _NAME_COLUMNS or column not in ("name", "text") or len(labels) < len(rows)
            )
            if names.keys() == labels and trusted:
                return names
    return {}
