"""`ROOT/class/video`, with a subset folder above or below the class. Other layouts are refused."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from vcl.data.importers.annotations import (
    DETAILS,
    STORAGE_WORDS,
    SUBSET_WORDS,
    subset_in,
    subset_named,
    subsets_among,
)
from vcl.data.importers.class_splits import class_on_two_sides, classes_by_subset
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.notes import counted
from vcl.data.importers.walk import BROKEN_LINK
from vcl.data.video import Excluded
from vcl.errors import InputError

_LAYOUT = "The format `folders` needs ROOT/class/video or ROOT/train|val|test/class/video."
_OR_LIST = "For another layout, list the videos, and name the list with --annotations."
# `videos` and `rawframes_256`.
_WRAPPER = re.compile(rf"({STORAGE_WORDS}){DETAILS}", re.I)
_SHARD = re.compile(r"(part|split|set|fold|shard|batch|chunk)[\W_]*\d+", re.I)
# A data set of signed words has classes with these names.
_ORDINARY_WORDS = {"video", "data", "raw", *SUBSET_WORDS}
_NO_CLASS = re.compile(
    rf"(thumb(nail)?|preview|asset|doc|figure|archive)s?|{_WRAPPER.pattern}", re.I
)
_ARCHIVE = re.compile(r"\.(rar|zip|7z|tar|tgz|gz)$", re.I)
_FOLDERS_SHOWN = 12


class _Place(NamedTuple):
    path: str
    subset: str
    above: str
    """The folders down to the class, with a final slash."""
    below: list[str]
    """The class's folder, and any inside it."""

    @property
    def label(self) -> str:
        return unicodedata.normalize("NFC", self.below[0])


def parse(source: Source) -> Listing:
    if source.annotations:
        raise InputError("The format `folders` reads no annotations. Name theirs with --format.")
    folders = {path: path.split("/")[:-1] for path in source.best(source.without_flow())}
    subsets = _subset_folders(source, list(folders.values()))
    places, excluded = [], []
    for place in _places(source, folders, subsets):
        if not place.below:
            excluded.append(Excluded(place.path, "it is in no class folder"))
        elif len(place.below) > 1 and place.path.rpartition("/")[0] in folders:
            excluded.append(Excluded(place.path, "it is inside another frame folder"))
        else:
            places.append(place)
    _check_classes(source, places, bool(subsets))
    if not subsets:
        places = _with_inner_subsets(source, places)
    entries = [ListedVideo(place.path, place.label, place.subset) for place in places]
    # Subsets with no class in common are how few-shot data sets are laid out.
    split = classes_by_subset(entries)
    few_shot = split["train"] and split["test"] and not class_on_two_sides(split)
    deeper = [f"{it.path}, in the class {it.label}" for it in places if len(it.below) > 1]
    notes = [counted("Videos in folders below their class's", deeper), _no_class(source, places)]
    return Listing(
        entries, by_path=True, class_split=split if few_shot else {}, excluded=excluded, notes=notes
    )


def _subset_folders(source: Source, folders: Sequence[list[str]]) -> dict[str, str]:
    """The subset of each folder directly under the root. Empty if those are classes."""
    tops = sorted({parts[0] for parts in folders if parts})
    nested = {parts[0] for parts in folders if len(parts) > 1}
    subsets = subsets_among(tops)
    if tops and len(subsets) == len(tops) and not nested:
        _refuse(f"The videos in {source.root} are not in class folders.")
    if nested.isdisjoint(subsets):
        hinted = {it: name for name in sorted(nested) if (it := subset_in(name))}
        if len(hinted) > 1:
            _refuse(f"{' and '.join(hinted.values())} could be subsets or classes.")
        return {}
    first_of: dict[str, str] = {}
    for name, subset in subsets.items():
        if first_of.setdefault(subset, name) != name and name.lower() not in SUBSET_WORDS:
            _refuse(f"Both {first_of[subset]} and {name} in {source.root} could be {subset}.")
    return subsets


def _places(source: Source, folders: dict[str, list[str]], subsets: dict[str, str]) -> list[_Place]:
    children = defaultdict(set)
    for path, parts in folders.items():
        if subsets and parts and parts[0] not in subsets:
            _refuse(f"{source.root} has subset folders, but {path} is in none of them.")
        if subsets and len(parts) > 1:
            children[parts[0]].add(parts[1])
    depths = dict.fromkeys(subsets, 1)
    for top, [name, *others] in children.items():
        if not others and (_WRAPPER.fullmatch(name) or subset_named(name) == subsets[top]):
            depths[top] = 2  # As in `train/videos/class`.
    places = []
    for path, parts in folders.items():
        top = parts[0] if parts else ""
        depth = depths.get(top, 0)
        above = "".join(f"{name}/" for name in parts[:depth])
        places.append(_Place(path, subsets.get(top, "train"), above, parts[depth:]))
    return places


def _check_classes(source: Source, places: list[_Place], in_subsets: bool) -> None:
    labels = sorted({place.label for place in places})
    depths = [len(place.below) - 1 for place in places]
    if all(subset_named(it) or _WRAPPER.fullmatch(it) for it in labels) and not any(depths):
        _refuse(f"The videos in {source.root} are not in class folders.")
    if len(labels) == 1 and depths[0] and not in_subsets:
        raise InputError(
            f"All videos are under one folder, so they would be one class. {_LAYOUT} "
            f"Use {source.root}/{labels[0]} as ROOT."
        )
    lone = in_subsets and len({(it.above, it.label) for it in places}) == len(
        {it.above for it in places}
    )
    wrapped = (lone or all(map(_SHARD.fullmatch, labels))) and all(depths)
    suspects = {it for it in labels if _WRAPPER.fullmatch(it) or subset_named(it)}
    # A folder that wraps classes is deeper than the classes beside it.
    usual_depth = max((len(it.below) for it in places if it.label not in suspects), default=1)
    for place in places:
        ordinary = place.label.lower() in _ORDINARY_WORDS and len(place.below) <= usual_depth
        if wrapped or (place.label in suspects and not ordinary):
            _refuse(f"{place.path} would have the class {place.label!r}.")


def _with_inner_subsets(source: Source, places: list[_Place]) -> list[_Place]:
    """`ROOT/class/train/video`."""
    inner = {name: subset_named(name) for name in {name for it in places for name in it.below[1:]}}
    if not any(inner.values()):
        return places
    placed = []
    for place in places:
        if len(place.below) != 2 or not (subset := inner[place.below[1]]):
            _refuse(
                f"{source.root} has subset folders below its classes, but {place.path} is not "
                "class/subset/video."
            )
        placed.append(place._replace(subset=subset, below=place.below[:1]))
    return placed


def _no_class(source: Source, places: list[_Place]) -> str:
    """A note on the folders beside the classes. One that may be a class is not passed over."""
    parents, classes = {it.above for it in places}, {it.below[0] for it in places}
    unread = set(source.paths) - {place.path for place in places}
    unused: dict[str, str] = {}
    for path in sorted([*source.others, *unread]):
        for parent in filter(path.startswith, parents):
            name, slash, rest = path.removeprefix(parent).partition("/")
            if not slash or name in classes:
                continue
            may_be_class = path in unread or _ARCHIVE.search(rest) or rest == BROKEN_LINK
            if may_be_class and not _NO_CLASS.fullmatch(name) and not source.allow_missing:
                raise InputError(
                    f"The class {name!r} would be left out, since it has no video like the other "
                    f"classes', only {rest}. Mend it, or pass --allow-missing to import the rest."
                )
            unused.setdefault(name, parent + name)
    return counted("Folders that give no class", unused.values(), shown=_FOLDERS_SHOWN)


def _refuse(cause: str) -> NoReturn:
    raise InputError(f"{cause} {_LAYOUT} {_OR_LIST}")
