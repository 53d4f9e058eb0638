"""The one estimate behind every interval and test, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from vcl.planning.plan import Over
from vcl.protocols.bootstrap import MIN_FREEDOM, REPLICATES, Measurement
from vcl.protocols.metric import TIMINGS, Metric
from vcl.protocols.predictions import PREDICTION_METRICS

LEVEL = 0.05
"""Intervals cover 95%, and a difference is called real below this adjusted p-value."""
NoInterval = Literal[
    "one seed",
    "too few source groups",
    "unknown source groups",
    "one number for each run",
    "nothing varies",
    "chosen on these videos",
]

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None = None
    """Half the width of the interval."""
    p_value: float | None = None
    """Two-sided, against a mean of zero."""
    over: str | None = None
    """What the interval is over: `seeds`, `videos` or `seeds and videos`."""
    no_interval: NoInterval | None = None
    """Why there is none."""
    limits: tuple[float, float] = (-math.inf, math.inf)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.margin is None:
            return None, None
        lowest, highest = self.limits
        return max(self.mean - self.margin, lowest), min(self.mean + self.margin, highest)

    def as_share(self) -> Self:
        """For a mean from 0 to 100, whose interval must stay there."""
        margin = self.margin
        if margin and self.over != "seeds" and 0 < self.mean < 100:
            # A share that is too near a limit also seems to vary too little. This is the longer
            # arm of Wilson's interval, at the sample size that the margin implies.
            ratio = margin**2 / (self.mean * (100 - self.mean))
            arm = ratio * abs(self.mean - 50) + math.hypot(margin, 50 * ratio)
            margin = max(margin, arm / (1 + ratio))
        return replace(self, margin=margin, limits=(0.0, 100.0))


def estimate(
    seeds: Sequence[Measurement], metric: Metric, over: Over | None, as_if: int | None = None
) -> Estimate:
    """The mean of the seeds' results, or of their differences from a baseline's.

    `as_if` is another number of seeds, which are taken to vary as these do.
    """
    values, count = [seed.value for seed in seeds], as_if or len(seeds)
    mean = math.fsum(values) / len(values)
    between_seeds = sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
    over_seeds = Estimate(mean, no_interval="one seed")
    if len(seeds) > 1:
        over_seeds = _student(mean, between_seeds / count, count - 1, "seeds")
    if over == "seeds" or metric in TIMINGS:
        return over_seeds

    if any(seed.replicates is None for seed in seeds):
        if metric.of_predictions and metric not in PREDICTION_METRICS:
            return Estimate(mean, no_interval="one number for each run")
        return Estimate(mean, no_interval="unknown source groups")
    if (groups := min(seed.freedom for seed in seeds)) < MIN_FREEDOM:
        return Estimate(mean, no_interval="too few source groups")
    shared, own, doubt = _video_variances(np.array([seed.replicates for seed in seeds]), groups)
    if shared + own < _ROUNDING:
        if metric.unit != "%":
            return Estimate(mean, no_interval="nothing varies")
        # As in a perfect score. So many sources could all agree, though this share would not.
        unseen = 100 * (1 - (LEVEL / 2) ** (1 / (groups + 1)))
        shared = (unseen / _quantile(groups)) ** 2

    with_seeds = over != "videos" and len(seeds) > 1
    if with_seeds and between_seeds > own:
        own, doubt = between_seeds, doubt + 2 * (between_seeds / count) ** 2 / (count - 1)
    variance = shared + own / count
    # Satterthwaite's. Below 3, Student's t has no variance. No estimate is surer than its groups.
    freedom = min(max(2 * variance**2 / max(doubt, _ROUNDING**2), 3), groups)
    found = _student(mean, variance, freedom, "seeds and videos" if with_seeds else "videos")
    if not (with_seeds and over_seeds.margin):
        return found
    # A few seeds measure their spread so poorly that they alone may claim less.
    margin = max(found.margin or 0, over_seeds.margin)
    return replace(found, margin=margin, p_value=max(found.p_value or 0, over_seeds.p_value or 0))


def _video_variances(replicates: np.ndarray, groups: float) -> tuple[float, float, float]:
    """Of one seed's result, from replicates of shape (seeds, 2, REPLICATES).

    The first part is from videos that are easy or hard at every seed. The second is from those
    that happen to suit one seed, and averages out. Last comes the variance of what they give
    for the mean over these seeds.
    """
    count, (first, second) = len(replicates), replicates.mean(axis=0)
    # The relative variance of a variance that comes from so many replicates and groups.
    coarseness = 1 / REPLICATES + 1 / groups
    noise = float((first - second) @ (first - second)) / (2 * REPLICATES)
    of_mean = _known_to_be_positive(float(first @ second) / REPLICATES, noise * coarseness**0.5)
    excess = float(np.vdot(replicates[:, 0], replicates[:, 1])) / (count * REPLICATES) - of_mean
    own = min(max(excess, 0) * count / max(count - 1, 1), of_mean * count)
    return of_mean - own / count, own, ((of_mean + noise) ** 2 + of_mean**2) * coarseness


def _known_to_be_positive(variance: float, error: float) -> float:
    """The mean of a normal that is cut off at zero. Few episodes can give a negative variance."""
    if variance >= 5 * error:
        return variance
    z = max(variance / error, -5)
    return error * (
        z + math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
    )


def _student(mean: float, variance: float, freedom: float, over: str) -> Estimate:
    from scipy.special import stdtr

    if (error := math.sqrt(variance)) < _ROUNDING:
        # Values that do not vary cannot show a difference.
        return Estimate(mean, 0.0, 1.0 if abs(mean) < _ROUNDING else None, over)
    p_value = 2 * float(stdtr(freedom, -abs(mean) / error))
    return Estimate(mean, error * _quantile(freedom), p_value, over)


def _quantile(freedom: float) -> float:
    # scipy.stats takes about a second to import.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - LEVEL / 2))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false call among them stays at `LEVEL`."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        adjusted[index] = highest = max(highest, min(1.0, p * (len(tested) - rank)))
    return adjusted
