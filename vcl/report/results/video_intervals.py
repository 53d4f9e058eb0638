"""Intervals that hold on other videos of the same classes, from the runs' bootstrap replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vcl.protocols.bootstrap import MIN_FREEDOM, REPLICATES
from vcl.report.results.measurements import Measurement
from vcl.report.results.statistics import Estimate

QUERIES_ONLY_NOTE = (
    "Some results do not record their support videos, so their videos are resampled only as "
    "queries, and the interval is too narrow. `vcl run --redo evaluate` gives the full one."
)


@dataclass(frozen=True)
class Variances:
    """Of one run's result. Only `shared` stays when more seeds are averaged."""

    mean: float
    seeds: int
    shared: float
    """From videos that are easy or hard at every seed."""
    own: float
    """From the videos and episodes that happen to suit one seed."""
    between_seeds: float
    """The sample variance, which includes `own`."""
    doubt: float
    """The variance of the estimate of `shared + own / seeds`."""
    freedom: float
    with_supports: bool

    @classmethod
    def of(cls, seeds: Sequence[Measurement]) -> Self | None:
        """None unless every seed has a bootstrap, over enough source groups."""
        values, replicates = (
            [it.value for it in seeds],
            [it.replicates for it in seeds if it.replicates],
        )
        freedom = min((it.freedom for it in replicates), default=0)
        if len(replicates) < len(values) or freedom < MIN_FREEDOM:
            return None
        count, rows = len(values), np.array([it.values for it in replicates])
        first, second = rows.mean(axis=0)
        # The relative variance of a variance that comes from so many replicates and groups.
        coarseness = 1 / REPLICATES + 1 / freedom
        noise = float(np.mean((first - second) ** 2)) / 2
        of_mean = _known_to_be_positive(float(np.mean(first * second)), noise * coarseness**0.5)
        excess = float(rows.prod(axis=1).mean()) - of_mean
        own = min(max(excess, 0) * count / max(count - 1, 1), of_mean * count)
        return cls(
            mean=sum(values) / count,
            seeds=count,
            shared=of_mean - own / count,
            own=own,
            between_seeds=float(np.var(values, ddof=1)) if count > 1 else 0.0,
            doubt=((of_mean + noise) ** 2 + of_mean**2) * coarseness,
            freedom=freedom,
            with_supports=all(it.with_supports for it in replicates),
        )

    def over_videos(self) -> Estimate:
        """For these same models, on other videos."""
        return self._estimate(self.shared + self.own / self.seeds, self.doubt)

    def over_both(self, seeds: float | None = None) -> Estimate:
        """For other seeds on other videos. With `seeds`, as if there were that many."""
        count = seeds or self.seeds
        variance = self.shared + max(self.own, self.between_seeds) / count
        doubt = self.doubt
        if self.between_seeds > self.own:
            doubt += 2 * (self.between_seeds / count) ** 2 / (count - 1)
        return self._estimate(variance, doubt)

    def no_narrower_than(self, over_seeds: Estimate) -> Estimate:
        """`over_both`. With few seeds, their own Student interval may be wider still."""
        return max(self.over_both(), over_seeds, key=lambda it: it.margin or 0)

    def _estimate(self, variance: float, doubt: float) -> Estimate:
        """With Satterthwaite's degrees of freedom."""
        if variance < 1e-12:
            return Estimate(self.mean, 0.0)
        # Below 3, Student's t has no variance. And no estimate is surer than its groups allow.
        freedom = min(max(2 * variance**2 / doubt, 3), self.freedom)
        return Estimate(self.mean, variance**0.5, freedom)


def _known_to_be_positive(estimate: float, error: float) -> float:
    """The mean of a normal that is cut off at zero. Few episodes can give a negative variance."""
    if estimate >= 5 * error:
        return estimate
    z = max(estimate / error, -5)
    return error * (
        z + math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
    )
