"""What takes the place of videos in an estimate."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from vcl.costs.meters import Meter
from vcl.costs.work import Cached, Entries, Work
from vcl.data.video import Video
from vcl.data.views import CENTRE, Augmentation, Position, View
from vcl.features.encoder import Encoder
from vcl.features.loader import ClipSource, Function, StreamedClips
from vcl.features.node_cache import Feature
from vcl.protocols.context import StepContext
from vcl.protocols.registry import protocol_named

_FEATURE_BATCH = 16
_PASS_VIDEOS_PER_CLASS = 2


class GpuEncoder(Encoder):
    """Takes whole batches as on a GPU, though a card's tensors are counted on the CPU."""

    def passes(self, pixels: Tensor) -> Iterable[Tensor]:
        return [pixels]


@dataclass
class Reads:
    """What a step would put in the node's cache."""

    clips: set[View] = field(default_factory=set)
    features: dict[Feature, Cached] = field(default_factory=dict)
    """What each costs for one video."""


@dataclass(kw_only=True)
class WarmSource(ClipSource):
    """Every feature is at hand. What it takes to make it is kept off the meter."""

    meter: Meter
    class_of: Mapping[str, str]
    """By a video's content hash."""
    known: dict[Feature, tuple[Tensor, Cached]]
    """Some videos' values, and one video's cost."""
    stored: Feature | None
    """The one that encode steps make, and that is priced with them."""
    reads: Reads = field(default_factory=Reads)
    read_count: int = 0

    def clips(
        self,
        videos: Sequence[Video],
        augmentation: Augmentation | None = None,
        position: Position = CENTRE,
    ) -> StreamedClips:
        return RandomClips(self, videos, augmentation, position)

    def in_batches(
        self, videos: Sequence[Video], size: int, position: Position = CENTRE
    ) -> Iterator[tuple[Any, StreamedClips]]:
        """A few videos of each class, whose work the meter counts as that of all.

        A pass that reads only labels goes on to the end, since it may choose what to replay.
        """
        meter, by_class = self.meter, defaultdict(list)
        for index, video in enumerate(videos):
            by_class[self.class_of[video.content_hash]].append(index)
        first = sorted(chain(*(each[:_PASS_VIDEOS_PER_CLASS] for each in by_class.values())))
        rest = sorted(chain(*(each[_PASS_VIDEOS_PER_CLASS:] for each in by_class.values())))
        start, read_before, done = meter.reading(), self.read_count, 0
        for part in chain(_batches(first, size), _batches(rest, size)):
            if self.read_count > read_before and done >= len(first):
                break
            yield np.array(part), self.clips([videos[index] for index in part], None, position)
            done += len(part)
        meter.add((meter.reading() - start) * (len(videos) / done - 1) if done else Work())

    def read(self, rows: Tensor, count: int) -> Tensor:
        self.read_count += 1
        return self.meter.repeat(rows, count)

    def take_reads(self) -> Reads:
        """Those since the last call."""
        reads, self.reads = self.reads, Reads()
        return reads


class RandomClips(StreamedClips):
    """The loader still decides what can be kept, and under which key."""

    _source: WarmSource

    def pixels(self, view: View) -> Tensor:
        size = self._augmentation.decoded_size(view) if self._augmentation else view.size
        self._source.reads.clips.add(replace(view, size=size))
        return self._source.read(self._source.meter.pixels(view), len(self))

    def _variant(self, name: str, feature: Feature, view: View, compute: Function) -> Feature:
        return feature

    def _cached(self, feature: Feature, view: View, function: Function) -> Tensor:
        source, meter = self._source, self._source.meter

        def learn() -> None:
            pixels = meter.repeat(meter.pixels(view), min(len(self), _FEATURE_BATCH))
            compute = partial(source.encoder.compute, function, pixels, feature.dtype)
            rows = compute().cpu()
            each = Cached(meter.typical(compute), rows.nbytes) * (1 / len(rows))
            source.known[feature] = rows, each

        if feature not in source.known:
            meter.once(learn)
        rows, each = source.known[feature]
        if feature != source.stored:
            source.reads.clips.add(view)
            source.reads.features[feature] = each
        return source.read(rows, len(self)).float()


@dataclass(frozen=True, kw_only=True)
class SampledContext(StepContext[Any]):
    source: WarmSource

    def cached(
        self, reads: Reads, split: str, videos: float, position: Position = CENTRE
    ) -> Entries:
        """What these reads come to for so many videos of a split."""
        pool = self.step.dataset, protocol_named(self.settings.protocol).split_by, split
        entries: Entries = {}
        for view in reads.clips:
            # A clip is cached before it is cropped, and most videos are 4:3.
            size = view.frames * view.size**2 * 3 * (4 / 3 if view.resize == "crop" else 1)
            entries[repr([pool, view, position.time])] = Cached(Work(), size) * videos
        for feature, each in reads.features.items():
            entries[repr([pool, feature.key, position])] = each * videos
        return entries


def _batches(indices: list[int], size: int) -> Iterator[list[int]]:
    return (indices[start : start + size] for start in range(0, len(indices), size))
