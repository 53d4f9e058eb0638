"""The slow half of an import: decode every video once, then write the manifest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from vcl.data import manifests
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.class_names import has_mirror_pair, prompt_texts, spelling_key
from vcl.data.importers import reserved
from vcl.data.importers.checkpoint import Checkpoint
from vcl.data.importers.plan import ImportPlan
from vcl.data.manifests import Manifest
from vcl.data.probe import Footage
from vcl.data.segments import KEYFRAME_SLACK_SECONDS
from vcl.data.video import Excluded, Video
from vcl.errors import InputError
from vcl.store.store import Store

Probe = Callable[[str, Sequence[Footage]], Iterator[Video | Excluded]]
"""Decodes these videos under a root, here or on a cluster."""


def import_dataset(
    store: Store,
    plan: ImportPlan,
    probe: Probe,
    progress: Callable[[int], None] = lambda checked: None,
) -> Dataset:
    """Add the planned version to the store. After an interruption, a second call resumes."""
    store.check_writable()
    checkpoint = Checkpoint(store, plan.name, plan.root, plan.stamps)
    videos, excluded = _check_videos(plan, checkpoint, probe, progress)
    _check_cut_alike(plan, videos, excluded)
    _check_in_seconds(plan, excluded)
    if not videos:
        raise InputError(
            f"None of the videos under {plan.root} can be used. "
            f"{excluded[0].path}, for one: {excluded[0].reason}"
        )
    rows = _rows(plan, videos)
    classes = set(rows["class"].unique())
    if plan.name in BENCHMARKS:
        reserved.check_classes(BENCHMARKS[plan.name], classes)
    manifest = _manifest(plan, classes, excluded)
    manifests.write_version(store, plan.name, plan.version, manifest, rows)
    checkpoint.clear()
    return open_dataset(store, f"{plan.name}@{plan.version}")


def _check_videos(
    plan: ImportPlan, checkpoint: Checkpoint, probe: Probe, progress: Callable[[int], None]
) -> tuple[list[Video], list[Excluded]]:
    earlier = checkpoint.load()
    counts = Counter(video.path for video in earlier)
    excluded = [Excluded(path, reason) for path, reason in plan.faults.items()]
    done = {it.path for it in plan.footage if counts[it.path] == len(it.segments)}
    videos = [video for video in earlier if video.path in done]
    done |= plan.faults.keys()
    todo = [it for it in plan.footage if it.path not in done]
    progress(len(done))
    try:
        for outcome in probe(plan.root, todo) if todo else ():
            if isinstance(outcome, Video):
                videos.append(outcome)
                checkpoint.add(outcome)
            else:
                excluded.append(outcome)
            done.add(outcome.path)
            progress(len(done))
    finally:
        checkpoint.flush()
    return videos, excluded


def _check_in_seconds(plan: ImportPlan, excluded: list[Excluded]) -> None:
    """Of times in a smaller unit, the early ones would pass for seconds."""
    segments = [entry.segment for entry in plan.matches.entries if entry.segment]
    late = [item for item in excluded if item.reason.startswith("out of range")]
    whole_numbers = all(segment.start % 1 == segment.end % 1 == 0 for segment in segments)
    if plan.format == "csv" and len(late) > len(segments) * (0.2 if whole_numbers else 0.5):
        raise InputError(
            f"{len(late):,} of the {len(segments):,} segments end after their videos do. "
            f"{late[0].path}, for one, is {late[0].reason}. Are the times frame numbers or "
            "milliseconds? Give start and end in seconds, or remove those rows."
        )


def _check_cut_alike(plan: ImportPlan, videos: list[Video], excluded: list[Excluded]) -> None:
    """Where some of a list's files are already cut, the others may be too."""
    if plan.format != "csv" or any(len(it.segments) > 1 for it in plan.footage):
        return
    cut = [it for it in videos if not it.source_hash and (it.start or 0) > KEYFRAME_SLACK_SECONDS]
    doubtful = [it.path for it in videos if it.source_hash]
    doubtful += [it.path for it in excluded if it.reason.startswith("out of range")]
    if cut and doubtful:
        raise InputError(
            f"{min(it.path for it in cut)} is already cut to its times, but {min(doubtful)} does "
            "not have its row's length. If all files are cut, pass --columns start= to read them "
            "whole. If only some are, leave their times empty."
        )


def _rows(plan: ImportPlan, videos: list[Video]) -> pl.DataFrame:
    listed = {
        (path, *(it.segment[:2] if it.segment else (None, None))): it
        for path, entries in plan.matches.found.items()
        for it in entries
    }
    pairs = ((video, listed[video.path, video.start, video.end]) for video in videos)
    # A segment's source goes by its content, so that renaming it changes no validation split.
    rows = ((video, it.label, it.subset, it.group or video.source_hash) for video, it in pairs)
    return manifests.to_rows(rows).sort("path", "start", "end")


def _manifest(plan: ImportPlan, classes: set[str], excluded: list[Excluded]) -> Manifest:
    def present(names: list[str]) -> list[str]:
        return [name for name in names if name in classes]

    texts, ssv2 = prompt_texts(classes), set(map(spelling_key, BENCHMARKS["ssv2"].classes))
    directional = plan.format == "ssv2" or not ssv2.isdisjoint(map(spelling_key, classes))
    return Manifest(
        root=plan.root,
        format=plan.format,
        texts=texts,
        class_split={split: present(names) for split, names in plan.class_split.items()},
        tasks=[present(task) for task in plan.listing.tasks if present(task)],
        may_flip=not directional and not has_mirror_pair(texts.values()),
        excluded=sorted([*plan.listing.excluded, *excluded], key=lambda item: item.path),
        missing=plan.missing,
        empty_classes=sorted({entry.label for entry in plan.listing.entries} - classes),
    )
