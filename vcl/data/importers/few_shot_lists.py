"""The published few-shot lists, one for each split, in CLIP-FSAR's dialect or in TRX's.

CLIP-FSAR writes `train0//videos/class/file.avi`, or for SSv2 only a class number and an id,
`train8/78687`. TRX writes `class/stem`.
"""

import re
from collections import Counter
from itertools import chain

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import spelling_key
from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.class_splits import class_on_two_sides, classes_by_subset, read_class_names
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.errors import InputError

_NUMBERED = re.compile(r"(?:train|val|test)[0-9]+")
_LINE = (
    rf"(?=.*[^/]/[^/]+$|{_NUMBERED.pattern}//)(?:(?P<number>{_NUMBERED.pattern})//)?"
    r"(?:(?:.*/)?(?P<label>[^/]+)/)?(?P<name>[^/]+)"
)
_SSV2 = ("ssv2-small", "ssv2-full")


def parse(source: Source) -> Listing:
    files = source.annotation_files(
        r"(train|val|test).*\.(txt|list)|.*class.*\.json", "the train, val and test lists"
    )
    name_files = [file for file in files if file.name.lower().endswith(".json")]
    entries, numbers = [], []
    for file in files:
        if file not in name_files:
            subset = file.required_subset()
            for line in file.lines(_LINE, "class/video"):
                entries.append(ListedVideo(line["name"], line["label"] or line["number"], subset))
                numbers.append(line["number"] or line["label"])
    name_file = source.class_names or next(iter(name_files), None)
    if entries and _goes_by_number(entries, numbers, name_file):
        entries = [it._replace(label=number) for it, number in zip(entries, numbers, strict=True)]
        entries = _with_names(entries, _class_names(source, name_file, entries))
    class_split = classes_by_subset(entries)
    if twice := class_on_two_sides(class_split):
        raise InputError(
            "The class {!r} is in the {} list and in the {} list, but few-shot splits share no "
            "class. Name only the three lists of one benchmark.".format(*twice)
        )
    return Listing(entries, class_split=class_split)


def _goes_by_number(
    entries: list[ListedVideo], numbers: list[str], name_file: AnnotationFile | None
) -> bool:
    """Whether the lists number their classes, and the folders in them are not the classes."""
    if not all(map(_NUMBERED.fullmatch, numbers)):
        return False
    pairs = set(zip((entry.label for entry in entries), numbers, strict=True))
    folders = {folder for folder, _ in pairs}
    if len(folders) < len(pairs) or all(map(_NUMBERED.fullmatch, folders)):
        return True
    names = chain(*read_class_names(name_file).values()) if name_file else folders
    return set(map(spelling_key, folders)).isdisjoint(map(spelling_key, names))


def _class_names(
    source: Source, name_file: AnnotationFile | None, entries: list[ListedVideo]
) -> dict[str, list[str]]:
    """The names that the class numbers stand for."""
    if name_file:
        return read_class_names(name_file)
    if source.name in _SSV2:
        return BENCHMARKS[source.name].class_split
    sizes = Counter(entry.subset for entry in entries)
    for name in _SSV2:
        if dict(sizes) == BENCHMARKS[name].split_videos:
            return BENCHMARKS[name].class_split
    raise InputError(
        f"The lists give class numbers, such as {entries[0].label}, and no names. Give "
        '--class-names a JSON file of {"train": [names], "val": […], "test": […]}, '
        "in the order of the numbers."
    )


def _with_names(entries: list[ListedVideo], names: dict[str, list[str]]) -> list[ListedVideo]:
    name_of = {f"{split}{n}": name for split in names for n, name in enumerate(names[split])}
    if unnamed := {entry.label for entry in entries} - name_of.keys():
        sizes = ", ".join(f"{len(classes)} {split}" for split, classes in names.items())
        raise InputError(f"The lists have a class {min(unnamed)}, but there are names for {sizes}.")
    return [entry._replace(label=name_of[entry.label]) for entry in entries]
