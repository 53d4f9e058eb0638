"""How far a result would move on other videos of the same classes: a wild cluster bootstrap.

A replicate is the sum of each source group's influence on the metric, under a random sign. The
signs come from the group's name, so they are the same in every evaluation. Replicates can then be
subtracted, averaged and put through a metric's formula, just as the results themselves are.
"""

import base64
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from vcl.data.pools import SOURCE, look_up
from vcl.store.records import Marker

REPLICATES = 128
MIN_FREEDOM = 2.5
"""Fewer than about four source groups cannot show how far others would differ."""


@dataclass(frozen=True)
class Replicates:
    values: np.ndarray
    """(2, REPLICATES). The mean product of the two rows is the variance.

    Few-shot has a row for each half of the episodes, so that their noise cancels. Elsewhere the
    rows are equal.
    """
    freedom: float
    """About the number of source groups, less that of classes."""
    with_supports: bool = True
    """False if a few-shot result's files say only how each video did as a query."""

    @classmethod
    def combined(cls, parts: Sequence[Self], values: np.ndarray) -> Self:
        freedom = min(part.freedom for part in parts)
        return cls(values, freedom, all(part.with_supports for part in parts))

    def minus(self, other: Self) -> Self:
        return self.combined([self, other], self.values - other.values)


def through_formulas(
    evaluations: Sequence[Replicates], measure: Callable[[list[Any]], Mapping[str, Any]]
) -> dict[str, Replicates]:
    """The replicates of metrics that are linear in the results of several evaluations."""
    measured = measure([it.values.ravel() for it in evaluations]).items()
    return {name: Replicates.combined(evaluations, it.reshape(2, -1)) for name, it in measured}


def marker_fields(replicates: Mapping[str, Replicates]) -> dict[str, Any]:
    """A marker keeps them, so that a table of thousands of steps reads no other file."""

    def packed(values: np.ndarray) -> str:
        rows = values[:1] if np.array_equal(*values) else values
        return base64.b64encode(rows.astype("<f2").tobytes()).decode()

    return {
        "replicates": {name: packed(it.values) for name, it in replicates.items()},
        "freedom": min((it.freedom for it in replicates.values()), default=None),
    }


def recorded_replicates(marker: Marker) -> dict[str, Replicates]:
    def unpacked(text: str) -> np.ndarray:
        rows = np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, REPLICATES)
        return rows[[0, -1]].astype(float)

    texts = marker.replicates.items()
    return {name: Replicates(unpacked(text), marker.freedom or 0) for name, text in texts}


def signs(names: Iterable[str]) -> np.ndarray:
    """(names, REPLICATES) of 1 and -1."""
    digests = b"".join(hashlib.shake_128(name.encode()).digest(REPLICATES // 8) for name in names)
    return np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, REPLICATES) * 2.0 - 1


class VideoBootstrap:
    def __init__(self, classes: ArrayLike, groups: ArrayLike) -> None:
        """Each video's class and source group."""
        names, self._groups = np.unique(np.asarray(groups), return_inverse=True)
        self._classes = np.unique(np.asarray(classes), return_inverse=True)[1]
        self._cells = np.unique(self._classes * len(names) + self._groups, return_inverse=True)[1]
        self._signs = signs(names.tolist())
        self.freedom = self._count_freedom()

    def _count_freedom(self) -> float:
        """Groups, less one for each set of them that classes tie together."""
        from scipy.sparse import coo_array, csgraph

        first = np.unique(self._cells, return_index=True)[1]
        first = first[np.bincount(self._classes[first])[self._classes[first]] > 1]
        sizes = np.bincount(self._groups)
        ends = self._groups[first], len(sizes) + self._classes[first]
        graph = coo_array((np.ones(len(first)), ends), (len(sizes) + self._classes.max() + 1,) * 2)
        ties = len(set(csgraph.connected_components(graph, directed=False)[1][ends[0]]))
        # By Kish's effective count, since a few large groups say less than as many equal ones.
        return float(sizes.sum() ** 2 / (sizes**2).sum() * (1 - max(ties, 1) / len(sizes)))

    def of_sums(self, sums: np.ndarray, uses: np.ndarray | None = None) -> np.ndarray:
        """(REPLICATES,). `sums` has each video's part of the metric, from that many `uses`."""
        uses = np.ones(len(sums)) if uses is None else uses

        def total(values: np.ndarray, within: np.ndarray) -> np.ndarray:
            return np.bincount(within, values)[within]

        in_class = np.maximum(total(uses, self._classes), 1)
        share = total(uses, self._cells) / in_class
        # A class of one group cannot show how groups vary, so it is set against all classes.
        alone = share == 1
        mean = np.where(
            alone, sums.sum() / max(uses.sum(), 1), total(sums, self._classes) / in_class
        )
        # A group pulls its class's mean towards itself, by its share of the class.
        residuals = (sums - uses * mean) / np.sqrt(np.where(alone, 1, 1 - share))
        return np.bincount(self._groups, residuals) @ self._signs

    def replicates(self, sums: np.ndarray, uses: np.ndarray | None = None) -> Replicates:
        return Replicates(np.tile(self.of_sums(sums, uses), (2, 1)), self.freedom)


def bootstrap_of(dataset_rows: pl.DataFrame, videos: pl.DataFrame) -> VideoBootstrap:
    """Over an evaluation's rows, with the source groups that the data set gives them."""
    return VideoBootstrap(videos["class"], look_up(dataset_rows, videos, SOURCE))
