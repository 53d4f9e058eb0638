"""Hands videos to a method: as pixels, or as features from the store or the node's cache.

Nothing is read until a method asks. What it asks of one batch is then begun for those that follow.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vcl.data.cache import NodeCache
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import CENTRE, Augmentation, Position, View
from vcl.devices import host_buffer
from vcl.errors import check_choice
from vcl.features.encoder import Encoder
from vcl.features.kinds import KINDS, Kind
from vcl.features.lookahead import read_ahead
from vcl.features.node_cache import Feature, FeatureCache
from vcl.features.speed import Speedometer
from vcl.features.variants import bound_values, find_variant

Function = Callable[[Tensor], Tensor]


class Upcoming(deque["StreamedClips"]):
    """Batches, in the order in which they will be used."""

    def __init__(self) -> None:
        super().__init__()
        self.variants: dict[Hashable, Feature] = {}
        """What each use of `clips.frozen` was found to give, in this pass or stage."""

    def add(self, clips: "StreamedClips") -> "StreamedClips":
        clips._upcoming = self
        self.append(clips)
        return clips


@dataclass
class ClipSource:
    stream: ClipStream
    encoder: Encoder
    cache: NodeCache | None
    """None computes features every time, even those that the store has."""
    features: FeatureCache | None = field(init=False)
    speed: Speedometer = field(init=False)

    def __post_init__(self) -> None:
        self.device = self.encoder.device
        self.features = None if self.cache is None else FeatureCache(self.cache, self.device)
        self.speed = Speedometer(self.device)

    def clips(
        self,
        videos: Sequence[Video],
        augmentation: Augmentation | None = None,
        position: Position = CENTRE,
    ) -> "StreamedClips":
        return StreamedClips(self, videos, augmentation, position)

    def in_batches(
        self, videos: Sequence[Video], size: int, position: Position = CENTRE
    ) -> Iterator[tuple[slice, "StreamedClips"]]:
        """The videos in order and without augmentation."""
        upcoming = Upcoming()
        parts = (slice(start, start + size) for start in range(0, len(videos), size))
        batches = ((part, upcoming.add(self.clips(videos[part], None, position))) for part in parts)
        yield from read_ahead(batches, lambda batch: len(batch[1]))
        upcoming.clear()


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
    to_transform: Sequence[np.ndarray] = ()
    """In place of the pixels, for clips that go through torchvision."""


class StreamedClips:
    """The `Clips` of the method interface."""

    def __init__(
        self,
        source: ClipSource,
        videos: Sequence[Video],
        augmentation: Augmentation | None,
        position: Position,
    ) -> None:
        self._source, self._encoder, self._videos = source, source.encoder, videos
        self._augmentation, self._position = augmentation, position
        self._pixels: dict[View, Tensor] = {}
        self._encoded: dict[View, dict[Kind, Tensor]] = {}
        """The kinds that a pass gave, and that have not been asked for yet."""
        self._loading: dict[_Request, Future[_Loaded]] = {}
        self._prefetched: set[_Request] = set()
        self._upcoming = Upcoming()
        self._uses: Counter[Feature] = Counter()
        self._counted = False

    def __len__(self) -> int:
        return len(self._videos)

    @property
    def keys(self) -> Sequence[str]:
        return [video.content_hash for video in self._videos]

    def pixels(self, view: View) -> Tensor:
        view = view.at(self._position)
        if view not in self._pixels:
            self._pixels[view] = self._finish(self._take(_Request(view)), view)
            self._load_next(_Request(view))
        return self._pixels[view]

    @torch.no_grad()
    def features(self, kind: Kind, view: View) -> Tensor:
        check_choice(kind, KINDS, "clips.features has no kind", "The kinds")
        view, encoder = view.at(self._position), self._encoder

        def all_kinds(pixels: Tensor) -> Tensor:
            return torch.cat([rows.flatten(1) for rows in encoder.encode(pixels)], dim=1)

        can_be_kept, stored = self._can_be_kept(view), encoder.stored
        if can_be_kept and stored and all(key in stored.of(view) for key in self.keys):
            began = self._begin_read()
            rows = torch.from_numpy(stored.of(view).read(kind, self.keys))
            self._source.speed.waited += time.monotonic() - began
            return self._on_device(rows)
        if kind not in self._encoded.get(view, ()):
            if can_be_kept:
                rows = self._cached(encoder.small_features(view), view, all_kinds)
            else:
                rows = all_kinds(self.pixels(view))
            self._encoded[view] = encoder.by_kind(rows)
        return self._encoded[view].pop(kind).contiguous()

    @torch.no_grad()
    def tokens(self, block: int, view: View) -> Tensor:
        view, tower = view.at(self._position), self._encoder.backbone.image

        def lower_blocks(pixels: Tensor) -> Tensor:
            tokens = tower.lower(tower.embed(pixels.flatten(0, 1)), block)
            return tokens.unflatten(0, pixels.shape[:2])

        if not self._can_be_kept(view):
            return lower_blocks(self.pixels(view))
        return self._cached(self._encoder.node_feature(f"tokens-{block}", view), view, lower_blocks)

    @torch.no_grad()
    def frozen(self, name: str, view: View, compute: Function) -> Tensor:
        view, encoder = view.at(self._position), self._encoder
        if not self._can_be_kept(view):
            return compute(self.pixels(view))
        feature = encoder.node_feature(f"{encoder.method}/{name}", view)
        # A name may be used twice in a batch, and a hook may change what it stands for.
        self._uses[feature] += 1
        values, checked = bound_values(compute), self._upcoming.variants
        use = feature, self._uses[feature], values
        if values is None or use not in checked:
            checked[use] = self._variant(name, feature, view, compute)
        return self._cached(checked[use], view, compute)

    def _can_be_kept(self, view: View) -> bool:
        is_augmented = self._augmentation and self._augmentation.changes(view)
        return self._source.cache is not None and not is_augmented

    def _variant(self, name: str, feature: Feature, view: View, compute: Function) -> Feature:
        assert self._source.cache
        return find_variant(
            name,
            feature,
            lambda pixels: self._encoder.compute(compute, self._on_device(pixels), feature.dtype),
            lambda: self.pixels(view)[:1],
            self._source.cache,
        )

    def _cached(self, feature: Feature, view: View, function: Function) -> Tensor:
        source, cache = self._source, self._source.features
        assert cache
        compute = partial(self._encoder.compute, function, dtype=feature.dtype)
        if feature in cache.recomputed:
            return compute(self.pixels(view)).float()

        request, waited_before = _Request(view, feature), source.speed.waited
        rows, missing, pixels, read_seconds, _ = self._take(request)
        if rows is not None:
            waited = min(source.speed.waited - waited_before, read_seconds)
            share = 1 - math.prod(pixels.shape[1:]) / max(1, rows[0].nbytes)
            cache.judge(feature, len(self) - len(missing), waited, share)
        if rows is None or missing:
            began = time.monotonic()
            computed = compute(self._on_device(pixels)).cpu()
            videos, seconds = [self._videos[row] for row in missing], time.monotonic() - began
            source.speed.caching += seconds + source.speed.waited - waited_before
            source.stream.background.submit(cache.write, feature, videos, computed, seconds)
            # Never `computed` itself, which the method might change before it is written.
            rows = torch.empty_like(computed) if rows is None else rows
            rows[missing] = computed
        self._load_next(request)
        return self._on_device(rows).float()

    def _begin_read(self) -> float:
        """Lets go of the batches before this one. Returns the time."""
        self._source.speed.count(0 if self._counted else len(self))
        self._counted, upcoming = True, self._upcoming
        while self in upcoming and upcoming[0] is not self:
            used = upcoming.popleft()
            for held in (used._pixels, used._encoded, used._loading):
                held.clear()
        return time.monotonic()

    def _take(self, request: _Request) -> _Loaded:
        began = self._begin_read()
        # Its own clips too, or the first batch would find the decoders busy with later ones.
        for batch in self._upcoming if self in self._upcoming else ():
            batch._prefetch(request)
        loading = self._loading.pop(request, None) or self._start(request)
        loaded = loading.result()
        self._source.speed.waited += time.monotonic() - began
        return loaded

    def _load_next(self, request: _Request) -> None:
        upcoming = self._upcoming
        if len(upcoming) > 1 and upcoming[0] is self and request not in upcoming[1]._loading:
            upcoming[1]._loading[request] = upcoming[1]._start(request)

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
        if self._augmentation and self._augmentation.transforms:
            clips = dict(source.stream.read_each(self._videos, view, self._augmentation))
            return _Loaded(None, missing, torch.empty(0), 0.0, [clips[row] for row in missing])
        shape = (len(missing), view.frames, view.size, view.size, 3)
        pixels = host_buffer(shape, torch.uint8, source.device)
        if videos := [self._videos[index] for index in missing]:
            source.stream.read(videos, view, self._augmentation, out=pixels.numpy())
        return _Loaded(rows, missing, pixels, read_seconds)

    def _finish(self, loaded: _Loaded, view: View) -> Tensor:
        if not (self._augmentation and loaded.to_transform):
            return self._on_device(loaded.pixels)
        from vcl.features.transforms import transform_clips  # torchvision takes a second to load.

        device = self._source.device
        return transform_clips(loaded.to_transform, self.keys, self._augmentation, view, device)

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._source.device, non_blocking=True)
