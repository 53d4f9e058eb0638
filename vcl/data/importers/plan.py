"""The quick half of an import: all that can be checked without opening a video."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vcl.data import manifests
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import readable
from vcl.data.importers import reserved
from vcl.data.importers.class_splits import choose_class_split
from vcl.data.importers.formats import FORMATS, WITH_OFFICIAL_SPLITS
from vcl.data.importers.listing import Listing, Source
from vcl.data.importers.matching import Matches, match_files
from vcl.data.importers.walk import find_videos
from vcl.data.shapes.actions import is_shapes
from vcl.errors import InputError, did_you_mean
from vcl.store.files import absolute_url
from vcl.store.store import Store, check_name

_CLASSES_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class ImportPlan:
    name: str
    version: int
    """The version that the import will add."""
    root: str
    format: str
    listing: Listing
    matches: Matches
    class_split: dict[str, list[str]]
    stamps: dict[str, str]

    @property
    def missing(self) -> dict[str, int]:
        return dict(sorted(Counter(entry.label for entry in self.matches.missing).items()))

    @property
    def notes(self) -> list[str]:
        """What was skipped, for the user to know."""
        notes = []
        used = {*self.matches.found, *(item.path for item in self.listing.excluded)}
        if unlisted := sorted(self.stamps.keys() - used):
            notes.append(f"Video files left out: {len(unlisted):,}, such as {unlisted[0]}.")
        if copies := self.matches.copies:
            notes.append(
                f"Videos that several files fit: {len(copies):,}. The first file in sorted order "
                f"is used: {copies[0][0]}, for one, and not {copies[0][1]}."
            )
        if self.matches.repeats:
            notes.append(f"Repeated lines, read once: {self.matches.repeats:,}.")
        return notes


def plan_import(
    store: Store,
    name: str,
    root: str,
    *,
    format: str | None = None,
    annotations: Sequence[str] = (),
    split: int = 1,
    class_split: str | None = None,
    allow_missing: bool = False,
    replace: bool = False,
) -> ImportPlan:
    """Read the annotations and find their videos, or say what is wrong. Nothing is written."""
    benchmark = BENCHMARKS.get(name)
    format = format or (benchmark.format if benchmark and annotations else "folders")
    _check_options(name, format, split, class_split)
    version = _next_version(store, name, replace)
    root = absolute_url(root)
    stamps = find_videos(root)
    source = Source(name=name, root=root, paths=list(stamps), annotations=annotations, split=split)
    listing = FORMATS[format](source)
    if not listing.entries:
        raise InputError(
            f"Read as {format}, {', '.join(annotations) or root} lists no labelled videos. "
            "Check --format and --annotations."
        )
    if benchmark:
        listing = reserved.bind(benchmark, listing, allow_missing)
    listed = {entry.label for entry in listing.entries}
    _check_spellings(listed)
    matches = match_files(listing, root, source.paths)
    _check_missing(source, matches, allow_missing)
    present = {entry.label for entry in matches.found.values()}
    if benchmark:
        reserved.check_classes(benchmark, present)
    if class_split is not None and format == "few-shot-lists":
        raise InputError("Few-shot lists fix the class split. Leave out --class-split.")
    return ImportPlan(
        name=name,
        version=version,
        root=root,
        format=format,
        listing=listing,
        matches=matches,
        class_split=listing.class_split
        if class_split is None
        else choose_class_split(class_split, present, listed - present),
        stamps=stamps,
    )


def _check_options(name: str, format: str, split: int, class_split: str | None) -> None:
    check_name(name, "a data set")
    if is_shapes(name):
        raise InputError(f"The name {name} is reserved for a built-in data set. Use another.")
    if format not in FORMATS:
        raise InputError(
            f"There is no format {format!r}.{did_you_mean(format, FORMATS)} "
            f"The formats are {', '.join(FORMATS)}."
        )
    if split != 1 and (format not in WITH_OFFICIAL_SPLITS or split not in (2, 3)):
        raise InputError("--split is 1, 2 or 3, and is for the formats ucf101 and hmdb51.")
    if name in BENCHMARKS and (split != 1 or class_split is not None):
        option = "--class-split" if split == 1 else "--split"
        raise InputError(
            f"The name {name} is reserved for the benchmark, whose splits are fixed. "
            f"Leave out {option}, or use another name."
        )


def _next_version(store: Store, name: str, replace: bool) -> int:
    latest = max(manifests.versions(store, name), default=0)
    if latest and not replace:
        raise InputError(
            f"The store {store.url} already has {name}. Pass --replace to add version "
            f"{latest + 1}; {name}@{latest} and its results stay."
        )
    return latest + 1


def _check_spellings(classes: set[str]) -> None:
    named: dict[str, str] = {}
    for name in sorted(classes):
        first = named.setdefault(readable(name), name)
        if first != name:
            raise InputError(
                f"The classes {first!r} and {name!r} both read as {readable(name)!r}. "
                "Spell them alike if they are one class, and rename one if not."
            )


def _check_missing(source: Source, matches: Matches, allow_missing: bool) -> None:
    missing = matches.missing
    if not matches.found:
        raise InputError(
            f"None of the {len(missing):,} listed videos is under {source.root}. The annotations "
            f"have names like {missing[0].name}, and the folder like {source.paths[0]}. "
            "Check ROOT and --annotations."
        )
    if missing and not allow_missing:
        counts = Counter(entry.label for entry in missing)
        worst = ", ".join(f"{name} {n:,}" for name, n in counts.most_common(_CLASSES_SHOWN))
        more = len(counts) - _CLASSES_SHOWN
        raise InputError(
            f"{source.root} is missing {len(missing):,} of the "
            f"{len(missing) + len(matches.found):,} listed videos, such as {missing[0].name}. "
            f"By class: {worst}{f', and {more} more classes' if more > 0 else ''}. "
            "Fetch them, or pass --allow-missing to import the rest."
        )
