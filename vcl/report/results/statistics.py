"""Student intervals and tests, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.05
"""Intervals cover 95%, and a difference is called real below this adjusted p-value."""

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float | None = None
    """The standard error. None where there is too little data for one."""
    freedom: float = 1.0

    @property
    def margin(self) -> float | None:
        """Half the width of the interval."""
        # scipy.stats takes about a second to import.
        from scipy.special import stdtrit

        if self.error is None:
            return None
        return self.error * float(stdtrit(self.freedom, 1 - LEVEL / 2))

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        margin = self.margin
        return (None, None) if margin is None else (self.mean - margin, self.mean + margin)

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a mean of zero. Values that do not vary cannot show a difference."""
        from scipy.special import stdtr

        if not self.error:
            return 1.0 if self.error == 0 and abs(self.mean) < _ROUNDING else None
        return 2 * float(stdtr(self.freedom, -abs(self.mean) / self.error))


def estimate_mean(values: ArrayLike) -> Estimate:
    return estimate_sum_of_means([values])


def estimate_sum_of_means(strata: Sequence[ArrayLike]) -> Estimate:
    """For independent strata, with Welch and Satterthwaite's degrees of freedom."""
    samples = [np.asarray(stratum, dtype=float) for stratum in strata]
    mean = sum(float(sample.mean()) for sample in samples)
    if min(map(len, samples)) < 2:
        return Estimate(mean)
    variances = [float(sample.var(ddof=1)) / len(sample) for sample in samples]
    error = math.sqrt(sum(variances))
    if error < _ROUNDING:
        return Estimate(mean, 0.0)
    spread = sum(v**2 / (len(sample) - 1) for v, sample in zip(variances, samples, strict=True))
    return Estimate(mean, error, sum(variances) ** 2 / spread)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false call among them stays at `LEVEL`."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        adjusted[index] = highest = max(highest, min(1.0, p * (len(tested) - rank)))
    return adjusted
