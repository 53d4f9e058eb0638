"""Lists of `path` and `label`: CSV files, lists with no header, and Hugging Face's metadata."""

import re
from collections.abc import Callable
from dataclasses import replace

from vcl.data.importers.annotations import (
    SUBSET_WORDS,
    AnnotationFile,
    subset_in,
    subset_named,
    subsets_among,
)
from vcl.data.importers.bare_lists import read_bare_list
from vcl.data.importers.class_numbers import class_number
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.matching import PathIndex
from vcl.data.importers.notes import counted
from vcl.data.importers.tables import NoHeader, read_records, read_table, subset_of
from vcl.data.importers.times import (
    TIME_COLUMNS,
    check_time_columns,
    other_numbers,
    segment_of,
    with_from_and_to,
)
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
_SUBSET_HINT = re.compile(r"(?<![a-z])(train|val|test)")


def parse(source: Source) -> Listing:
    index, files = PathIndex(source), _lists(source)
    entries, rows = [], []
    has_subset: dict[AnnotationFile, bool] = {}
    for file in files:
        locate = _locator(file, source, index)
        read = _read(file, lambda name: bool(index.find(locate(name))))  # noqa: B023
        with_from_and_to([row for _, row in read])
        check_time_columns(file, list(dict.fromkeys(title for _, row in read for title in row)))
        paths = [locate(row["path"]) for _, row in read]
        subsets = _subsets(file, paths, source.root, files)
        for (line, row), path, subset in zip(read, paths, subsets, strict=True):
            has_subset[file] = has_subset.get(file) or "subset" in row or subset is not None
            entries.append(_entry(file, line, row, path, subset or "train"))
            rows.append((file, line, row))
    _check_subsets(has_subset)
    numbers = {} if source.class_names else _names_in_column(entries, rows)
    if numbers:
        entries = [entry._replace(label=numbers[entry.label]) for entry in entries]
    entries, note = _without_variants(entries, rows)
    return Listing(entries, by_path=True, numbers=numbers, notes=[note] if note else [])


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
    file: AnnotationFile, line: int, row: dict[str, str], path: str, subset: str
) -> ListedVideo:
    frames = row.get("frames", "")
    return ListedVideo(
        path,
        " ".join(row["label"].split()),
        subset_of(file, line, row.get("subset", subset)),
        # `Anna` and `anna` as two groups would hide a leak.
        row.get("group", "").casefold() or None,
        segment := segment_of(file, line, row),
        int(frames) if re.fullmatch(r"[0-9]{1,9}", frames) and not segment else None,
    )


def _subsets(
    file: AnnotationFile, paths: list[str], root: str, files: list[AnnotationFile]
) -> list[str | None]:
    """From the list's name, else its folder under the root, else for metadata each video's."""
    folders = file.url.removeprefix(root).split("/")[:-1] if file.url.startswith(f"{root}/") else []
    above, is_metadata = file.url.split("/")[-2], _METADATA.fullmatch(file.name)
    # A folder such as `driving_test` is a subset only if it tells the lists apart.
    telling = {it for it in (*folders, above) if any(f"/{it}/" not in other.url for other in files)}
    if is_metadata and not folders and above in telling:
        folders = [above]
    named = (subset_in(it) if it in telling else subset_named(it) for it in folders)
    both = "train" if re.search(r"train[\W_]?val(?!.*test)", file.name.lower()) else None
    own = file.subset or both or next(filter(None, named), None)
    if own or not is_metadata:
        return [own] * len(paths)
    parts = [path.split("/")[:-1] for path in paths]
    known = {name: subset_named(name) for name in {name for it in parts for name in it}}
    known.update(subsets_among({it[0] for it in parts if it}))
    otherwise = SUBSET_WORDS.get(above.lower())
    return [next(filter(None, map(known.get, it)), otherwise) for it in parts]


def _check_subsets(has_subset: dict[AnnotationFile, bool]) -> None:
    """A list of unknown subset is `train` only where nothing suggests a division."""
    hints = {hint for file in has_subset for hint in _SUBSET_HINT.findall(file.name.lower())[:1]}
    divided = any(has_subset.values()) or len(hints) > 1
    for file, known in has_subset.items():
        if not known and (divided or (hints and re.fullmatch(_OTHER_LISTS, file.name, re.I))):
            raise file.error(
                "its name does not say if it is train, val or test, and the lists seem to be "
                "divided so. Rename it or its folder, or give it a column subset."
            )


def _without_variants(
    entries: list[ListedVideo], rows: list[tuple[AnnotationFile, int, dict[str, str]]]
) -> tuple[list[ListedVideo], str]:
    """Rows that differ only in numbers under unknown headers may be segments. Also a note."""
    first: dict[ListedVideo, dict[str, str]] = {}
    kept, variants = [], []
    for entry, (file, line, row) in zip(entries, rows, strict=True):
        earlier = first.setdefault(entry, row)
        columns = [] if earlier is row else other_numbers(earlier, row, _COLUMNS)
        # One column may be a score, and `id` a row's number.
        measures = [it for it in columns if not re.search(r"(^|_)(id|idx|index|unnamed_0|)$", it)]
        if len(measures) > 1 and not entry.segment:
            raise file.error(
                f"{entry.name} is listed again with another {measures[0]} and {measures[1]}. If "
                "they are times, name the columns start and end. If not, keep one row.",
                line,
            )
        if columns:
            variants.append(f"{entry.name}, in the column {(measures or columns)[0]!r}")
        else:
            kept.append(entry)
    return kept, counted("Videos listed again with other numbers, read once", variants)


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
