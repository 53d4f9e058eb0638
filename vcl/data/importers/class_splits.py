"""Few-shot class splits: from `--class-split`, as counts or a JSON file, or from the subsets."""

import re
from collections.abc import Collection, Mapping, Sequence

from vcl.data.benchmarks import SPLITS
from vcl.data.catalog import Dataset
from vcl.data.class_names import readable
from vcl.data.importers.annotations import SUBSET_WORDS, AnnotationFile
from vcl.data.importers.listing import ListedVideo, Listing
from vcl.errors import InputError, did_you_mean
from vcl.store.files import absolute_url


def choose_class_split(
    option: str, classes: Collection[str], absent: Collection[str], numbers: Mapping[str, str]
) -> dict[str, list[str]]:
    """Put each class in one split. A file may also name classes whose videos are `absent`."""
    if re.fullmatch(r"[\d\s/,:.%-]*", option):
        return _by_counts(option, sorted(classes))
    file = AnnotationFile(absolute_url(option))
    spellings = _spellings([*classes, *absent], numbers)
    split: dict[str, list[str]] = {}
    for part, names in read_class_names(file).items():
        for name in names:
            if readable(name) not in spellings:
                raise file.error(f"the videos have no class {name!r}.{did_you_mean(name, classes)}")
        split[part] = sorted({spellings[readable(name)] for name in names})
    if twice := class_on_two_sides(split):
        raise file.error("the class {!r} is in both {} and {}. Keep one.".format(*twice))
    if left_out := set(classes).difference(*split.values()):
        raise file.error(
            f"no split has {len(left_out)} of the classes, such as {min(left_out)!r}. "
            "Put each class in one."
        )
    return split


def keep_class_split(
    old: Dataset, classes: Collection[str], listing: Listing
) -> dict[str, list[str]]:
    """The split for a version that `--replace` adds with no `--class-split`."""
    spellings = _spellings(classes, listing.numbers)
    kept = {
        part: sorted(spellings[it] for it in map(readable, names) if it in spellings)
        for part, names in old.class_split.items()
    }
    if not any(kept.values()):
        return listing.class_split
    if new := set(classes).difference(*kept.values()):
        raise InputError(
            f"The class split of {old.reference} has no place for {len(new):,} of the classes, "
            f"such as {min(new)!r}. Give a new one with --class-split."
        )
    return kept


def came_from_subsets(old: Dataset) -> bool:
    """Such a split follows the folders, when a class is moved from one to another."""
    pairs = old.videos.select("class", "subset").unique().iter_rows()
    return all(
        name in old.class_split.get(subset, []) for name, subset in pairs if subset in SPLITS
    )


def _spellings(classes: Collection[str], numbers: Mapping[str, str]) -> dict[str, str]:
    """A class may also be called by its number."""
    numbered = {number: name for number, name in numbers.items() if name in classes}
    return numbered | {readable(name): name for name in classes}


def read_class_names(file: AnnotationFile) -> dict[str, list[str]]:
    content = file.json()
    split: dict[str, list[str]] = {part: [] for part in SPLITS}
    shape = 'expected {"train": [names], "val": [names], "test": [names]}.'
    if not isinstance(content, dict):
        raise file.error(shape)
    for key, names in content.items():
        part = SUBSET_WORDS.get(key.lower(), key)
        if part not in split or not isinstance(names, list):
            raise file.error(f"{key!r} does not fit: {shape}")
        split[part] += [str(name).strip() for name in names]
    return split


def classes_by_subset(entries: Sequence[ListedVideo]) -> dict[str, list[str]]:
    pairs = sorted({(entry.label, entry.subset) for entry in entries})
    return {split: [label for label, subset in pairs if subset == split] for split in SPLITS}


def class_on_two_sides(class_split: dict[str, list[str]]) -> tuple[str, str, str] | None:
    """A class that is in two splits, and those splits."""
    split_of: dict[str, str] = {}
    for split, names in class_split.items():
        for name in names:
            if split_of.setdefault(name, split) != split:
                return name, split_of[name], split
    return None


def _by_counts(option: str, classes: list[str]) -> dict[str, list[str]]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})/(\d{1,9})", option.replace(" ", ""))
    if not match:
        raise InputError(
            f"--class-split is {option!r}. Give the numbers of train, val and test classes, "
            "such as 10/5/5, or a JSON file of their names."
        )
    train, val, test = map(int, match.groups())
    if train + val + test != len(classes):
        raise InputError(
            f"--class-split {option} adds up to {train + val + test}, but the videos have "
            f"{len(classes)} classes. Make it add up to {len(classes)}."
        )
    parts = classes[:train], classes[train : train + val], classes[train + val :]
    return dict(zip(SPLITS, parts, strict=True))
