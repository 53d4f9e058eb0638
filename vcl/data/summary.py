"""What `vcl data show` says of a data set, and `--replace` of a new version."""

import dataclasses
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import polars as pl

from vcl.data import manifests
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.catalog import Dataset
from vcl.data.leaks import Leak, find_copies, find_leaks, shared_classes
from vcl.errors import printable
from vcl.store.store import Store

_ITEMS_SHOWN = 12
_PROMPTS_SHOWN = 5


def known_names(store: Store) -> list[str]:
    """The data sets in the store, then `shapes`, then the benchmarks that are not added."""
    return list(dict.fromkeys([*manifests.stored_names(store), "shapes", *BENCHMARKS]))


def summarise(dataset: Dataset, others: Sequence[Dataset] = ()) -> dict[str, Any]:
    """Counts, splits, exclusions and leaks, as plain values."""
    counts = dict(dataset.videos["subset"].value_counts().iter_rows())
    shared = {o.name: shared_classes(o, dataset) for o in others if o.name != dataset.name}
    return {
        "name": dataset.name,
        "version": dataset.version,
        "root": dataset.root or None,
        "videos": len(dataset.videos),
        "classes": len(dataset.classes),
        "texts": {name: dataset.texts[name] for name in dataset.classes},
        "empty_classes": dataset.manifest.empty_classes,
        "subsets": {subset: counts[subset] for subset in manifests.SUBSETS if subset in counts},
        "class_split": dataset.class_split,
        "tasks": dataset.manifest.tasks,
        "may_flip": dataset.may_flip,
        "missing": dataset.manifest.missing,
        "excluded": [dataclasses.asdict(item) for item in dataset.manifest.excluded],
        "leaks": [dataclasses.asdict(leak) for leak in find_leaks(dataset)],
        "copies": find_copies(dataset),
        "shared_classes": {name: classes for name, classes in shared.items() if classes},
    }


def describe(dataset: Dataset, others: Sequence[Dataset] = ()) -> str:
    """The summary for a terminal. Long lists are cut short."""
    lines = [dataset.reference]
    for title, text in _topics(dataset, summarise(dataset, others)):
        lines.append(f"  {title:<10}" + textwrap.indent(printable(text), " " * 12).lstrip())
    return "\n".join(lines)


def describe_tasks(sizes: Sequence[int]) -> str:
    """Task sizes as papers give them: "84 + 9×10" is 84 classes, then 9 tasks of 10."""
    runs = [(len(list(run)), size) for size, run in groupby(sizes)]
    return " + ".join(f"{count}×{size}" if count > 1 else str(size) for count, size in runs)


def describe_changes(old: Dataset, new: Dataset) -> str:
    """How two versions differ. Videos are told apart by content, so a moved file is no change."""
    before, after = old.videos, new.videos
    kept = after.join(before, on="content_hash", how="semi")
    changed_videos = {
        "Videos added": after.join(before, on="content_hash", how="anti"),
        "Videos removed": before.join(after, on="content_hash", how="anti"),
        **{
            f"Videos with a new {column}": _changed(kept, before, column)
            for column in ("class", "subset", "group")
        },
    }
    changes = [
        f"{what}: {len(rows):,}, such as {rows['path'].sort()[0]}"
        for what, rows in changed_videos.items()
        if len(rows)
    ]
    if (old.class_split, old.manifest.tasks) != (new.class_split, new.manifest.tasks):
        changes.append("The class split or the tasks changed.")
    if not changes and len(before) != len(after):
        changes.append(f"Copies of the same files make {len(after):,} videos, not {len(before):,}.")
    if not changes:
        changes.append("The videos and their labels are the same, so finished results still count.")
    if old.root != new.root:
        changes.append(f"The root was {old.root}")
    return f"Since {old.reference}\n" + textwrap.indent(printable("\n".join(changes)), "  ")


def _changed(kept: pl.DataFrame, before: pl.DataFrame, column: str) -> pl.DataFrame:
    return kept.join(before, on=["content_hash", column], how="anti", nulls_equal=True)


def _topics(dataset: Dataset, summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if dataset.added:
        yield "Root", dataset.root
        yield "Videos", f"{summary['videos']:,} ({_counts(summary['subsets'])})"
        timed = dataset.videos.filter(pl.col("start").is_not_null())["source_hash"]
        if len(timed):
            cut, sources = timed.null_count(), timed.drop_nulls()
            segments = f"{len(sources):,}, of {sources.n_unique():,} longer videos"
            yield "Segments", f"{segments}. Taken whole, as already cut to their times: {cut:,}"
    else:
        yield "Videos", f"none yet. Add them with: {dataset.add_advice}"
    sizes = {split: len(names) for split, names in dataset.class_split.items()}
    few_shot = f"few-shot split: {_counts(sizes)}" if sizes else "no few-shot split"
    yield "Classes", f"{summary['classes']:,} ({few_shot})"
    prompts = (f'{name}: "{text}"' for name, text in summary["texts"].items())
    yield "Prompts", _first(prompts, shown=_PROMPTS_SHOWN)
    if empty := summary["empty_classes"]:
        yield "Left out", f"classes with no usable video: {_first(empty, ', ')}"
    if summary["tasks"]:
        yield "Tasks", describe_tasks([len(task) for task in summary["tasks"]])
    if missing := summary["missing"]:
        worst = sorted(missing, key=missing.get, reverse=True)
        by_class = _first(f"{name}: {missing[name]:,}" for name in worst)
        yield "Missing", f"{sum(missing.values()):,}, by class\n{by_class}"
    if excluded := summary["excluded"]:
        reasons = _first(f"{item['path']}: {item['reason']}" for item in excluded)
        yield "Excluded", f"{len(excluded):,}\n{reasons}"
    if dataset.added:
        yield "Leaks", "\n".join(_leaks(summary)) or "none found"
    if shared := summary["shared_classes"]:
        lines = [
            f"test classes that {name} trains on: {_first(classes, ', ')}"
            for name, classes in shared.items()
        ]
        yield "Shared", "\n".join(lines)


def _leaks(summary: dict[str, Any]) -> Iterator[str]:
    yield from (str(Leak(**leak)) for leak in summary["leaks"])
    if copies := summary["copies"]:
        yield (
            f"{len(copies):,} videos are copies of others, such as {copies[0]}. "
            "Few-shot episodes leave them out"
        )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _first(items: Iterable[str], separator: str = "\n", shown: int = _ITEMS_SHOWN) -> str:
    lines = list(items)
    if len(lines) > shown:
        lines[shown:] = [f"and {len(lines) - shown:,} more (--json lists all)"]
    return separator.join(lines)
