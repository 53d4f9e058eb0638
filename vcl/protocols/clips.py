"""Hands videos to a method: as pixels on its device, or as features from the node's cache."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vcl.backbones.backbone import Backbone
from vcl.data.cache import NodeCache
from vcl.data.clips import PIXELS_VERSION
from vcl.data.stream import ClipStream
from vcl.data.video import Video
from vcl.data.views import Augmentation, View
from vcl.protocols.fingerprint import backbone_code, fingerprint


@dataclass(frozen=True)
class ClipSource:
    stream: ClipStream
    cache: NodeCache | None
    """For features. None computes them every time."""
    backbone: Backbone
    device: torch.device
    package: str = "vcl"
    """That of the method which asks for features."""

    def clips(
        self, videos: Sequence[Video], augmentation: Augmentation | None = None
    ) -> "StreamedClips":
        return StreamedClips(self, videos, augmentation)

    def prefetch(
        self,
        videos: Sequence[Video],
        views: Sequence[View],
        augmentation: Augmentation | None = None,
    ) -> None:
        for view in views:
            self.stream.prefetch(videos, view, augmentation)

    def cached(
        self, name: str, videos: Sequence[Video], compute: Callable[[Sequence[Video]], Tensor]
    ) -> Tensor:
        """`compute(videos)`, which is called only on those that the cache lacks under `name`."""
        if self.cache is None:
            return compute(videos)
        # Rounding depends on the device and the thread count, and must not depend on the cache.
        rounding = f"{self.device.type}/{torch.get_num_threads()}/{torch.__version__}"
        maker = f"{self.backbone.identity}/{backbone_code()}/{rounding}"
        keys = [
            f"features-{PIXELS_VERSION}/{maker}/{name}/{video.content_hash}" for video in videos
        ]
        rows = [self.cache.get(key) for key in keys]
        missing = [index for index, row in enumerate(rows) if row is None]
        if missing:
            computed = compute([videos[index] for index in missing]).cpu().numpy()
            for index, row in zip(missing, computed, strict=True):
                self.cache.put(keys[index], row)
                rows[index] = row
        return self.to_device(np.stack([row for row in rows if row is not None]))

    def to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor


class StreamedClips:
    """The `Clips` of the method interface."""

    def __init__(
        self, source: ClipSource, videos: Sequence[Video], augmentation: Augmentation | None
    ) -> None:
        self._source, self._videos, self._augmentation = source, videos, augmentation
        self._pixels: dict[View, Tensor] = {}

    def __len__(self) -> int:
        return len(self._videos)

    @property
    def keys(self) -> Sequence[str]:
        return [video.content_hash for video in self._videos]

    def pixels(self, view: View) -> Tensor:
        if view not in self._pixels:
            self._pixels[view] = self._read(self._videos, view)
        return self._pixels[view]

    def frozen(self, name: str, view: View, compute: Callable[[Tensor], Tensor]) -> Tensor:
        source = self._source
        with torch.no_grad():
            if source.cache is None or (self._augmentation and self._augmentation.changes(view)):
                return compute(self.pixels(view))
            kind = source.device.type
            precision = (
                torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else "fp32"
            )
            afresh = functools.partial(self._compute, view, compute)
            code = fingerprint(compute, source.backbone, source.package)
            return source.cached(f"{name}/{code}/{view}/{precision}", self._videos, afresh)

    def _compute(
        self, view: View, compute: Callable[[Tensor], Tensor], videos: Sequence[Video]
    ) -> Tensor:
        pixels = self._read(videos, view)
        # On a CPU each video goes alone, so its bits do not depend on which others were missed.
        batches = pixels.split(1) if self._source.device.type == "cpu" else [pixels]
        return torch.cat([compute(batch) for batch in batches]).float()

    def _read(self, videos: Sequence[Video], view: View) -> Tensor:
        return self._source.to_device(self._source.stream.read(videos, view, self._augmentation))
