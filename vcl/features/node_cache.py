"""Features in the node's cache, and whether they are worth reading."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import torch
from torch import Tensor

from vcl.data.cache import NodeCache
from vcl.data.video import Video
from vcl.devices import host_buffer

_BATCHES_JUDGED = 8
_NOTICEABLE_SECONDS = 0.02


@dataclass(frozen=True)
class Feature:
    key: str
    """All that it depends on, besides the video."""
    dtype: torch.dtype

    def of(self, video: Video) -> str:
        return f"{self.key}/{video.content_hash}"


class FeatureCache:
    def __init__(self, cache: NodeCache, device: torch.device) -> None:
        self._cache, self._device = cache, device
        self.recomputed: set[Feature] = set()
        """Those that take longer to read than to compute."""
        self._compute_seconds: dict[Feature, float] = {}
        self._savings: dict[Feature, deque[float]] = defaultdict(
            lambda: deque(maxlen=_BATCHES_JUDGED)
        )

    def has(self, feature: Feature, video: Video) -> bool:
        return feature.of(video) in self._cache

    def read(self, feature: Feature, videos: Sequence[Video]) -> tuple[Tensor | None, list[int]]:
        """A row for each video, or None if none was found, and the rows that are left unfilled."""
        rows, missing = None, []
        for index, video in enumerate(videos):
            found = self._cache.get(
                feature.of(video), None if rows is None else _as_array(rows)[index, ...]
            )
            if found is None:
                missing.append(index)
            elif rows is None:
                rows = host_buffer((len(videos), *found.shape), feature.dtype, self._device)
                _as_array(rows)[index] = found
        return rows, missing

    def write(
        self, feature: Feature, videos: Sequence[Video], rows: Tensor, seconds: float = math.inf
    ) -> None:
        """`seconds` is what the rows took to compute. A later, warm run needs to know."""
        for index, video in enumerate(videos):
            self._cache.put(feature.of(video), _as_array(rows)[index, ...])
        if seconds / len(videos) < self._compute_seconds.get(feature, math.inf):
            self._compute_seconds[feature] = seconds / len(videos)
            self._cache.put(f"{feature.key}/seconds", np.array([seconds / len(videos)]))

    def judge(self, feature: Feature, rows: int, waited: float, share: float) -> None:
        """After a wait for so many rows. Reading their pixels instead would save `share` of it."""
        saved = waited * share if waited > _NOTICEABLE_SECONDS else 0
        savings = self._savings[feature]
        savings.append(saved / rows)
        if len(savings) == _BATCHES_JUDGED and median(savings) > 0:
            cost = self._cache.get(f"{feature.key}/seconds")
            if cost is not None and median(savings) > cost[0]:
                self.recomputed.add(feature)


def _as_array(rows: Tensor) -> np.ndarray:
    """The same memory. NumPy has no bf16."""
    return (rows.view(torch.int16) if rows.dtype == torch.bfloat16 else rows).numpy()
