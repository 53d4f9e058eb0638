"""What takes the place of videos in an estimate."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vcl.costs.meters import Meter
from vcl.costs.work import Cached, Work
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.catalog import Dataset
from vcl.data.manifests import to_rows
from vcl.data.video import Video
from vcl.data.views import Augmentation, View
from vcl.errors import InputError
from vcl.features.loader import ClipSource, StreamedClips
from vcl.methods.interface import Method
from vcl.protocols.context import StepContext
from vcl.protocols.registry import PROTOCOLS

_FEATURE_BATCH = 16
_PASS_VIDEOS_PER_CLASS = 2


def with_published_sizes(dataset: Dataset, few_shot: bool) -> Dataset:
    """A benchmark that is not added, with as many videos as it would have, evenly over classes."""
    benchmark = BENCHMARKS[dataset.name]
    sizes = benchmark.split_videos if few_shot else benchmark.subset_videos
    if not sizes:
        raise InputError(
            f"The size of {dataset.name} under this protocol is not known. "
            f"Add it first: {dataset.add_advice}"
        )
    rows = [
        (Video("", f"{part}-{number}", 1, 0, "pyav"), name, part, None)
        for part, size in sizes.items()
        for number, name in zip(
            range(size),
            itertools.cycle(benchmark.class_split[part] if few_shot else benchmark.classes),
        )
    ]
    return replace(dataset, version=0, load_videos=lambda: to_rows(rows), pools={})


@dataclass
class Reads:
    count: int = 0
    """Of pixels and of features."""
    features: dict[str, Cached] = field(default_factory=dict)
    """What each costs for one video."""


@dataclass(kw_only=True)
class WarmSource(ClipSource):
    """Every feature is in the cache. What it takes to put it there is kept off the meter."""

    meter: Meter
    known: dict[str, tuple[Tensor, Cached]]
    """By a feature's key: some videos' values, and one video's cost."""
    reads: Reads = field(default_factory=Reads)

    def clips(
        self, videos: Sequence[Video], augmentation: Augmentation | None = None
    ) -> StreamedClips:
        return RandomClips(self, videos, augmentation)

    def passes(self, pixels: Tensor) -> Sequence[Tensor]:
        return [pixels] if self.meter.is_gpu else super().passes(pixels)

    def read(self, rows: Tensor, count: int) -> Tensor:
        self.reads.count += 1
        return self.meter.repeat(rows, count)


class RandomClips(StreamedClips):
    _source: WarmSource

    def pixels(self, view: View) -> Tensor:
        return self._source.read(self._source.meter.pixels(view), len(self))

    @torch.no_grad()
    def frozen(self, name: str, view: View, compute: Callable[[Tensor], Tensor]) -> Tensor:
        if self._augmentation and self._augmentation.changes(view):
            return compute(self.pixels(view))
        source, meter = self._source, self._source.meter
        feature = source.frozen_feature(name, view, compute)

        def learn() -> None:
            pixels = self.pixels(view)[:_FEATURE_BATCH]
            rows = self._compute(compute, pixels, feature.dtype).cpu()
            work = meter.typical(lambda: self._compute(compute, pixels, feature.dtype))
            source.known[feature.key] = rows, Cached(work, rows.nbytes) * (1 / len(rows))

        if feature.key not in source.known:
            meter.once(learn)
        rows, source.reads.features[feature.key] = source.known[feature.key]
        return source.read(rows, len(self)).float()


@dataclass(frozen=True, kw_only=True)
class SampledContext(StepContext[Any]):
    source: WarmSource
    class_of: dict[str, str]
    """By a video's content hash."""

    def take_cached(self, method: Method[Any], split: str, videos: float) -> dict[Hashable, Cached]:
        """The method's clips and the features read since the last call, for so many videos."""
        each: dict[Hashable, Cached] = {
            view: Cached(Work(), _clip_bytes(view)) for view in method.views()
        }
        features = self.source.reads.features
        each |= {(self.backbone.identity, name): it for name, it in features.items()}
        features.clear()
        pool = self.step.dataset, PROTOCOLS[self.settings.protocol].method_kind, split
        return {(pool, name): cost * videos for name, cost in each.items()}

    def in_batches(self, videos: Sequence[Video], size: int) -> Iterator[tuple[Any, StreamedClips]]:
        """A few videos of each class, whose work the meter counts as that of all.

        A pass that reads only labels goes on to the end, since it may choose what to replay.
        """
        source, meter, seen = self.source, self.source.meter, Counter[str]()
        first, rest = list[int](), list[int]()
        for index, video in enumerate(videos):
            seen[name := self.class_of[video.content_hash]] += 1
            (first if seen[name] <= _PASS_VIDEOS_PER_CLASS else rest).append(index)
        start, reads, done = meter.reading(), source.reads.count, 0
        for part in [*_batches(first, size), *_batches(rest, size)]:
            if source.reads.count > reads and done >= len(first):
                break
            yield np.array(part), source.clips([videos[index] for index in part])
            done += len(part)
        meter.add((meter.reading() - start) * (len(videos) / done - 1) if done else Work())


def _clip_bytes(view: View) -> float:
    """A clip is cached before it is cropped, and most videos are 4:3."""
    return view.frames * view.size**2 * 3 * (4 / 3 if view.resize == "crop" else 1)


def _batches(indices: list[int], size: int) -> list[list[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
