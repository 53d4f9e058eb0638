"""`ROOT/[train|val|test/]class/video`."""

import unicodedata

from vcl.data.importers.annotations import SUBSET_WORDS
from vcl.data.importers.class_splits import class_on_two_sides, classes_by_subset
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.video import Excluded
from vcl.errors import InputError

_LAYOUT = "The format `folders` needs ROOT/class/video or ROOT/train|val|test/class/video."


def parse(source: Source) -> Listing:
    if source.annotations:
        raise InputError("The format `folders` reads no annotations. Name theirs with --format.")
    paths = [path.split("/") for path in source.paths]
    in_subsets = any(len(parts) > 2 and parts[0].lower() in SUBSET_WORDS for parts in paths)
    entries, excluded = [], []
    for path, parts in zip(source.paths, paths, strict=True):
        if len(parts) < (3 if in_subsets and parts[0].lower() in SUBSET_WORDS else 2):
            excluded.append(Excluded(path, "it is in no class folder"))
            continue
        subset = SUBSET_WORDS.get(parts[0].lower()) if in_subsets else "train"
        if subset is None:
            raise InputError(
                f"{source.root} has subset folders, but {path} is in none of them. {_LAYOUT}"
            )
        label = unicodedata.normalize("NFC", parts[1 if in_subsets else 0])
        entries.append(ListedVideo(path, label, subset))
    _check_depth(source, entries, in_subsets)
    # Subsets with no class in common are how few-shot data sets are laid out.
    split = classes_by_subset(entries)
    few_shot = split["train"] and split["test"] and not class_on_two_sides(split)
    return Listing(entries, by_path=True, class_split=split if few_shot else {}, excluded=excluded)


def _check_depth(source: Source, entries: list[ListedVideo], in_subsets: bool) -> None:
    labels = {entry.label for entry in entries}
    if not labels or (len(labels) > 1 and all(name.lower() in SUBSET_WORDS for name in labels)):
        raise InputError(
            f"The videos in {source.root} are not in class folders. {_LAYOUT} "
            "If a file lists their classes, use --format and --annotations."
        )
    if len(labels) == 1 and not in_subsets and entries[0].name.count("/") > 1:
        raise InputError(
            f"All videos are under one folder, so they would be one class. {_LAYOUT} "
            f"Use {source.root}/{entries[0].label} as ROOT."
        )
