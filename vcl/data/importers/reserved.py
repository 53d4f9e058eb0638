"""An import under a benchmark's name must be that benchmark."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from vcl.data.benchmarks import SPLITS, Benchmark
from vcl.data.class_names import spelling_key
from vcl.data.importers.listing import Listing
from vcl.errors import InputError

_FIX = "Check --format and --annotations, or add these videos under another name."


def bind(benchmark: Benchmark, listing: Listing, allow_missing: bool) -> Listing:
    """The listing with the benchmark's spelling, class split and tasks, if it fits them."""
    spelling = _spellings(benchmark, {entry.label for entry in listing.entries})
    entries = [entry._replace(label=spelling[entry.label]) for entry in listing.entries]
    if benchmark.tests_on_validation and any(entry.subset == "val" for entry in entries):
        entries = [
            entry._replace(subset="test") if entry.subset == "val" else entry
            for entry in entries
            if entry.subset != "test"
        ]
    for split, names in listing.class_split.items():
        for name in names:
            if spelling[name] not in benchmark.class_split.get(split, []):
                raise InputError(
                    f"{name!r} is listed as a {split} class, which in {benchmark.name} it is not. "
                    + _FIX
                )
    tasks = [[spelling.get(name, name) for name in task] for task in listing.tasks]
    if benchmark.tasks and tasks not in ([], benchmark.tasks):
        raise InputError(
            f"These tasks are not the {len(benchmark.tasks)} of {benchmark.name}. {_FIX}"
        )
    bound = replace(
        listing, entries=entries, class_split=benchmark.class_split, tasks=benchmark.tasks
    )
    # Plain class folders and few-shot lists say nothing of the class-incremental subsets.
    plain = listing.by_path and all(entry.subset == "train" for entry in entries)
    _check_counts(benchmark, bound, not (plain or listing.class_split), allow_missing)
    return bound


def check_classes(benchmark: Benchmark, present: Iterable[str]) -> None:
    """Videos may be missing from a benchmark, but not a whole class."""
    if absent := set(benchmark.classes).difference(present):
        raise InputError(
            f"{benchmark.name} has {len(benchmark.classes)} classes, but there is no usable video "
            f"of {len(absent)} of them, such as {min(absent)!r}. Complete the copy, or add it "
            f"under another name, such as {benchmark.name}-part."
        )


def _spellings(benchmark: Benchmark, labels: set[str]) -> dict[str, str]:
    official = {spelling_key(name): name for name in benchmark.classes}
    if foreign := {label for label in labels if spelling_key(label) not in official}:
        raise InputError(
            f"The name {benchmark.name} is reserved for the benchmark, which lacks {len(foreign)} "
            f"of these classes, such as {min(foreign)!r}. {_FIX}"
        )
    return {label: official[spelling_key(label)] for label in labels}


def _check_counts(
    benchmark: Benchmark, listing: Listing, has_subsets: bool, allow_missing: bool
) -> None:
    if not benchmark.split_videos or (has_subsets and benchmark.subset_videos):
        unit, expected = "videos", benchmark.subset_videos
        counts = Counter(entry.subset for entry in listing.entries)
    else:
        unit, expected = "videos in its classes", benchmark.split_videos
        split_of = {name: split for split in SPLITS for name in benchmark.class_split[split]}
        counts = Counter(split_of[entry.label] for entry in listing.entries)
    if counts == Counter(expected):
        return
    # Lists are complete or wrong. Only where the files are the list can a copy fall short.
    short = listing.by_path and counts <= Counter(expected) and {"train", "test"} <= counts.keys()
    if short and allow_missing:
        return
    raise InputError(
        f"The name {benchmark.name} is reserved for the benchmark, which has {_join(expected)} "
        f"{unit}. This import has {_join(counts) or 'none'}. "
        + ("Complete the copy, pass --allow-missing, or use another name." if short else _FIX)
    )


def _join(counts: dict[str, int]) -> str:
    parts = [part for part in (*SPLITS, "unused") if part in counts]
    return ", ".join(f"{counts[part]:,} {part}" for part in parts)
