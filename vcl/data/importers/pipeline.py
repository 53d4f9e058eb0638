"""The slow half of an import: decode every video once, then write the manifest."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from vcl.data import manifests
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.class_names import readable, spelling_key
from vcl.data.importers import reserved
from vcl.data.importers.journal import Journal
from vcl.data.importers.survey import Survey
from vcl.data.manifests import COLUMNS, Manifest
from vcl.data.video import Excluded, Video
from vcl.errors import InputError
from vcl.store.store import Store

Probe = Callable[[str, Sequence[str]], Iterator[Video | Excluded]]
"""Decodes the videos at these paths under a root, here or on a cluster."""


def import_dataset(
    store: Store,
    survey: Survey,
    probe: Probe,
    progress: Callable[[int], None] = lambda checked: None,
) -> Dataset:
    """Add the surveyed version to the store. After an interruption, a second call resumes."""
    store.initialise()
    journal = Journal(store, survey.name, survey.root, survey.stamps)
    videos, excluded = _check_videos(survey, journal, probe, progress)
    if not videos:
        raise InputError(
            f"None of the videos under {survey.root} can be used. "
            f"{excluded[0].path}, for one: {excluded[0].reason}"
        )
    rows = _rows(survey, videos)
    classes = set(rows["class"].unique())
    if survey.name in BENCHMARKS:
        reserved.check_classes(BENCHMARKS[survey.name], classes)
    manifest = _manifest(survey, classes, excluded)
    manifests.write_version(store, survey.name, survey.version, manifest, rows)
    journal.clear()
    return open_dataset(store, f"{survey.name}@{survey.version}")


def _check_videos(
    survey: Survey, journal: Journal, probe: Probe, progress: Callable[[int], None]
) -> tuple[list[Video], list[Excluded]]:
    wanted, recalled = survey.matches.found, journal.recall()
    videos = [recalled[path] for path in wanted if path in recalled]
    todo = [path for path in wanted if path not in recalled]
    excluded: list[Excluded] = []
    progress(len(videos))
    try:
        for outcome in probe(survey.root, todo) if todo else ():
            if isinstance(outcome, Video):
                videos.append(outcome)
                journal.add(outcome)
            else:
                excluded.append(outcome)
            progress(len(videos) + len(excluded))
    finally:
        journal.flush()
    return videos, excluded


def _rows(survey: Survey, videos: list[Video]) -> pl.DataFrame:
    rows = []
    for video in videos:
        entry = survey.matches.found[video.path]
        listed = video.path, entry.label, entry.subset, entry.group
        rows.append((*listed, video.content_hash, video.frames, video.size, video.decoder))
    return pl.DataFrame(rows, schema=COLUMNS, orient="row").sort("path")


def _manifest(survey: Survey, classes: set[str], excluded: list[Excluded]) -> Manifest:
    def present(names: list[str]) -> list[str]:
        return [name for name in names if name in classes]

    directional = {spelling_key(name) for name in BENCHMARKS["ssv2"].classes}
    return Manifest(
        root=survey.root,
        format=survey.format,
        texts={name: readable(name) for name in sorted(classes)},
        class_split={split: present(names) for split, names in survey.class_split.items()},
        tasks=[present(task) for task in survey.listing.tasks if present(task)],
        may_flip=survey.format != "ssv2" and directional.isdisjoint(map(spelling_key, classes)),
        excluded=sorted([*survey.listing.excluded, *excluded], key=lambda item: item.path),
        missing=survey.missing,
    )
