"""The published few-shot lists, one for each split, in CLIP-FSAR's dialect or in TRX's.

CLIP-FSAR writes `train0//videos/class/file.avi`, or for SSv2 only a class number and an id,
`train8/78687`. TRX writes `class/stem`.
"""

import re
from collections import Counter

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.class_splits import class_on_two_sides, classes_by_subset, read_class_names
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.errors import InputError

_LINE = r"(?:.*/)?(?P<label>[^/]+)/(?P<name>[^/]+)"
_NUMBERED = re.compile(r"(train|val|test)([0-9]+)")
_SSV2 = ("ssv2-small", "ssv2-full")


def parse(source: Source) -> Listing:
    files = source.annotation_files(
        r"(train|val|test).*\.txt|.*class.*\.json", "the train, val and test lists"
    )
    name_files = [file for file in files if file.name.lower().endswith(".json")]
    entries = []
    for file in files:
        if file not in name_files:
            subset = file.required_subset()
            lines = file.lines(_LINE, "class/video")
            entries += [ListedVideo(line["name"], line["label"], subset) for line in lines]
    if entries and all(_NUMBERED.fullmatch(entry.label) for entry in entries):
        names = _class_names(source, name_files, entries)
        entries = _with_names(entries, names)
    class_split = classes_by_subset(entries)
    if twice := class_on_two_sides(class_split):
        raise InputError(
            "The class {!r} is in the {} list and in the {} list, but few-shot splits share no "
            "class. Name only the three lists of one benchmark.".format(*twice)
        )
    return Listing(entries, class_split=class_split)


def _class_names(
    source: Source, name_files: list[AnnotationFile], entries: list[ListedVideo]
) -> dict[str, list[str]]:
    """The names that the class numbers stand for."""
    if name_files:
        return read_class_names(name_files[0])
    if source.name in _SSV2:
        return BENCHMARKS[source.name].class_split
    sizes = Counter(entry.subset for entry in entries)
    for name in _SSV2:
        if dict(sizes) == BENCHMARKS[name].split_videos:
            return BENCHMARKS[name].class_split
    raise InputError(
        f"The lists give class numbers, such as {entries[0].label}, and no names. Add a second "
        '--annotations with a JSON file of {"train": [names], "val": […], "test": […]}, '
        "in the order of the numbers."
    )


def _with_names(entries: list[ListedVideo], names: dict[str, list[str]]) -> list[ListedVideo]:
    name_of = {f"{split}{n}": name for split in names for n, name in enumerate(names[split])}
    if unnamed := {entry.label for entry in entries} - name_of.keys():
        sizes = ", ".join(f"{len(classes)} {split}" for split, classes in names.items())
        raise InputError(f"The lists have a class {min(unnamed)}, but there are names for {sizes}.")
    return [entry._replace(label=name_of[entry.label]) for entry in entries]
