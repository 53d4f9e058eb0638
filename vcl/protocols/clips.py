"""Hands videos to a method: as pixels on its device, or as features from the node's cache.

Nothing is read until a method asks. What it asks of one batch is then begun for those that follow.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from vcl.backbones.backbone import Backbone
from vcl.data.cache import NodeCache
from vcl.data.clips import PIXELS_VERSION
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import Augmentation, View
from vcl.devices import host_buffer
from vcl.protocols.feature_cache import Feature, FeatureCache
from vcl.protocols.fingerprint import backbone_code, fingerprint
from vcl.protocols.speed import Speedometer


@dataclass
class ClipSource:
    stream: ClipStream
    cache: NodeCache | None
    """For features. None computes them every time."""
    backbone: Backbone
    device: torch.device
    package: str = "vcl"
    """That of the method which asks for features."""
    features: FeatureCache | None = field(init=False)
    speed: Speedometer = field(init=False)

    def __post_init__(self) -> None:
        self.features = None if self.cache is None else FeatureCache(self.cache, self.device)
        self.speed = Speedometer(self.device)

    def clips(
        self, videos: Sequence[Video], augmentation: Augmentation | None = None
    ) -> "StreamedClips":
        return StreamedClips(self, videos, augmentation)

    def feature(self, name: str, dtype: torch.dtype = torch.float32) -> Feature:
        # Rounding depends on the device and the thread count, and must not depend on the cache.
        threads = torch.get_num_threads() if self.device.type == "cpu" else ""
        rounding = f"{self.device.type}/{threads}/{torch.__version__}"
        maker = f"{self.backbone.identity}/{backbone_code()}/{rounding}"
        return Feature(f"features-{PIXELS_VERSION}/{maker}/{name}", dtype)

    def frozen_feature(self, name: str, view: View, compute: Callable[[Tensor], Tensor]) -> Feature:
        """Named by its code and the precision in force, in which it is also kept."""
        if torch.is_autocast_enabled(self.device.type):
            dtype = torch.get_autocast_dtype(self.device.type)
            precision = f"autocast {dtype}"
        else:
            dtype = self.backbone.image.precision or torch.float32
            precision = f"tower {dtype}"
        code = fingerprint(compute, self.backbone, self.package)
        return self.feature(f"{name}/{code}/{view}/{precision}", dtype)

    def passes(self, pixels: Tensor) -> Sequence[Tensor]:
        """On a CPU each video goes alone, so its bits do not depend on which others were missed."""
        return pixels.split(1) if self.device.type == "cpu" else [pixels]


class _Request(NamedTuple):
    view: View
    feature: Feature | None = None


class _Loaded(NamedTuple):
    """On the host. Pixels are those of the videos whose rows are missing."""

    rows: Tensor | None
    missing: list[int]
    pixels: Tensor
    read_seconds: float
    """What the rows took."""


class StreamedClips:
    """The `Clips` of the method interface."""

    def __init__(
        self, source: ClipSource, videos: Sequence[Video], augmentation: Augmentation | None
    ) -> None:
        self._source, self._videos, self._augmentation = source, videos, augmentation
        self._pixels: dict[View, Tensor] = {}
        self._loading: dict[_Request, Future[_Loaded]] = {}
        self._prefetched: set[_Request] = set()
        self._queue: deque[StreamedClips] = deque()
        self._counted = False

    def __len__(self) -> int:
        return len(self._videos)

    @property
    def keys(self) -> Sequence[str]:
        return [video.content_hash for video in self._videos]

    def pixels(self, view: View) -> Tensor:
        if view not in self._pixels:
            self._pixels[view] = self._on_device(self._take(_Request(view)).pixels)
            self._load_next(_Request(view))
        return self._pixels[view]

    @torch.no_grad()
    def frozen(self, name: str, view: View, compute: Callable[[Tensor], Tensor]) -> Tensor:
        source, cache = self._source, self._source.features
        if cache is None or (self._augmentation and self._augmentation.changes(view)):
            return compute(self.pixels(view))
        feature = source.frozen_feature(name, view, compute)
        dtype = feature.dtype
        if feature in cache.recomputed:
            return self._compute(compute, self.pixels(view), dtype).float()

        request, waited = _Request(view, feature), source.speed.waited
        rows, missing, pixels, read_seconds = self._take(request)
        if rows is not None:
            waited = min(source.speed.waited - waited, read_seconds)
            share = 1 - math.prod(pixels.shape[1:]) / max(1, rows[0].nbytes)
            cache.judge(feature, len(self) - len(missing), waited, share)
        if rows is None or missing:
            began = time.monotonic()
            computed = self._compute(compute, self._on_device(pixels), dtype).cpu()
            videos, seconds = [self._videos[it] for it in missing], time.monotonic() - began
            source.stream.background.submit(cache.write, feature, videos, computed, seconds)
            # Never `computed` itself, which the method might change before it is written.
            rows = torch.empty_like(computed) if rows is None else rows
            rows[missing] = computed
        self._load_next(request)
        return self._on_device(rows).float()

    def _compute(
        self, compute: Callable[[Tensor], Tensor], pixels: Tensor, dtype: torch.dtype
    ) -> Tensor:
        return torch.cat([compute(batch) for batch in self._source.passes(pixels)]).to(dtype)

    def _take(self, request: _Request) -> _Loaded:
        speed, queue = self._source.speed, self._queue
        speed.count(0 if self._counted else len(self))
        self._counted, began = True, time.monotonic()
        while self in queue and queue[0] is not self:
            used = queue.popleft()
            used._pixels.clear()
            used._loading.clear()
        loading = self._loading.pop(request, None) or self._start(request)
        for later in queue if self in queue else ():
            if later is not self:
                later._prefetch(request)
        loaded = loading.result()
        speed.waited += time.monotonic() - began
        return loaded

    def _load_next(self, request: _Request) -> None:
        queue = self._queue
        if len(queue) > 1 and queue[0] is self and request not in queue[1]._loading:
            queue[1]._loading[request] = queue[1]._start(request)

    def _start(self, request: _Request) -> Future[_Loaded]:
        return self._source.stream.background.submit(self._load, request)

    def _prefetch(self, request: _Request) -> None:
        if request not in self._prefetched:
            self._prefetched.add(request)
            videos, cache, feature = self._videos, self._source.features, request.feature
            if cache and feature:
                videos = [video for video in videos if not cache.has(feature, video)]
            self._source.stream.prefetch(videos, request.view, self._augmentation)

    def _load(self, request: _Request) -> _Loaded:
        (view, feature), source = request, self._source
        rows, missing, began = None, list(range(len(self))), time.monotonic()
        if source.features and feature:
            rows, missing = source.features.read(feature, self._videos)
        read_seconds = time.monotonic() - began
        shape = (len(missing), view.frames, view.size, view.size, 3)
        pixels = host_buffer(shape, torch.uint8, source.device)
        if videos := [self._videos[index] for index in missing]:
            source.stream.read(videos, view, self._augmentation, out=pixels.numpy())
        return _Loaded(rows, missing, pixels, read_seconds)

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._source.device, non_blocking=True)


def enqueue(clips: StreamedClips, queue: deque[StreamedClips]) -> StreamedClips:
    """`queue` has batches in the order in which they will be used."""
    clips._queue = queue
    queue.append(clips)
    return clips
