"""Paired differences from a baseline, and whether they stand out from the noise."""

import itertools
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from vcl.planning.plan import Over
from vcl.protocols.bootstrap import Measurement
from vcl.protocols.metric import TIMINGS, Metric
from vcl.report.results.axes import with_axes
from vcl.report.results.baselines import Pair
from vcl.report.results.caveats import find_caveats
from vcl.report.results.measurements import BySeed, measure, paired_differences
from vcl.report.results.runs import SweepResults
from vcl.report.results.statistics import LEVEL, Estimate, estimate, holm

MAX_SEEDS = 1000
_TOO_FEW = {"one seed": "seeds", "too few source groups": "videos"}


@dataclass(frozen=True)
class Difference:
    """A cell minus its baseline."""

    cell: int
    baseline: int
    metric: Metric
    over: Over | None
    seeds: list[Measurement]
    """At each seed that both have finished."""
    estimate: Estimate | None
    needs_seeds: bool
    """There is one seed, and a training, whose luck it cannot show."""
    p_adjusted: float | None = None
    family: int = 1
    """How many differences are tested together."""

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "no pairs"
        if self.p_adjusted is None:
            return "not tested"
        if self.p_adjusted >= LEVEL:
            return "within noise"
        if self.needs_seeds:
            return "not tested"
        if not self.metric.direction:
            return "higher" if self.estimate.mean > 0 else "lower"
        return "better" if self.estimate.mean * self.metric.direction > 0 else "worse"

    @cached_property
    def short_of(self) -> str | None:
        """What there are too few of to call it a difference: `seeds`, `videos` or `both`."""
        if self.estimate and self.estimate.no_interval:
            return _TOO_FEW.get(self.estimate.no_interval)
        if self.verdict != "within noise":
            return "seeds" if self.needs_seeds and self.verdict == "not tested" else None
        if self.over == "seeds" or self.metric in TIMINGS:
            return "seeds"
        if self.over == "videos" or len(self.seeds) == 1:
            return "both" if self.needs_seeds else "videos"
        # No number of seeds makes up for test videos that they all share.
        if self._stands_out(self.over, MAX_SEEDS):
            return "seeds"
        return "videos" if self._stands_out("seeds", len(self.seeds)) else "both"

    @cached_property
    def seeds_needed(self) -> int | None:
        """In all, if the difference and its spread stay as they are."""
        if self.short_of != "seeds" or len(self.seeds) == 1:
            return None
        counts, fewest = range(MAX_SEEDS + 1), len(self.seeds) + 1
        needed = bisect_left(counts, True, fewest, key=lambda n: self._stands_out(self.over, n))
        return needed if needed <= MAX_SEEDS else None

    def _stands_out(self, over: Over | None, seeds: int) -> bool:
        p_value = estimate(self.seeds, self.metric, over, as_if=seeds).p_value
        return p_value is None or p_value * self.family < LEVEL


@dataclass(frozen=True)
class Comparison:
    sweep: SweepResults
    differences: list[Difference]
    warnings: list[str]

    @property
    def frame(self) -> pl.DataFrame:
        schema = {
            **dict.fromkeys(["baseline", "metric"], pl.String),
            **dict.fromkeys(["difference", "low", "high", "p_value", "p_adjusted"], pl.Float64),
            "n": pl.Int64,
            **dict.fromkeys(["paired_by", "verdict", "short_of"], pl.String),
            "seeds_needed": pl.Int64,
            "no_interval": pl.String,
        }
        frame = pl.DataFrame(list(map(self._row, self.differences)), schema)
        cells = [difference.cell for difference in self.differences]
        return with_axes(self.sweep.plan, cells, self.sweep.with_leaks(cells, frame))

    def _row(self, difference: Difference) -> dict[str, object]:
        row: dict[str, object] = {
            "baseline": self.sweep.axes.describe_cell(difference.baseline),
            "metric": difference.metric.name,
            "p_adjusted": difference.p_adjusted,
            "n": len(difference.seeds),
            "verdict": difference.verdict,
            "short_of": difference.short_of,
            "seeds_needed": difference.seeds_needed,
        }
        if found := difference.estimate:
            row["low"], row["high"] = found.interval
            row |= {"difference": found.mean, "p_value": found.p_value}
            row |= {"paired_by": found.over, "no_interval": found.no_interval}
        return row


def compare(sweep: SweepResults, pairs: Sequence[Pair], metrics: Sequence[Metric]) -> Comparison:
    """Holm's correction covers all pairs and metrics together."""
    cells = set(itertools.chain(*pairs))
    done = [result for result in sweep.runs if result.status == "done" and result.run.cell in cells]
    measured = measure(sweep, done, metrics)
    differences = [
        _difference(sweep, pair, metric, measured)
        for pair, metric in itertools.product(pairs, metrics)
        if all(sweep.has(cell, metric) for cell in pair)
    ]
    estimates = [difference.estimate for difference in differences]
    adjusted = holm([found.p_value if found else None for found in estimates])
    family = len(adjusted) - adjusted.count(None)
    differences = [
        replace(difference, p_adjusted=p_value, family=family)
        for difference, p_value in zip(differences, adjusted, strict=True)
    ]
    warnings = find_caveats(sweep, metrics)
    if not sweep.plan.search and (left := len(sweep.by_cell) - len(cells)):
        warnings.append(f"{left} of {len(sweep.by_cell)} cells have no baseline, and are left out.")
    return Comparison(sweep, differences, warnings)


def _difference(
    sweep: SweepResults, pair: Pair, metric: Metric, measured: Mapping[tuple[int, str], BySeed]
) -> Difference:
    seeds = paired_differences(*(measured.get((cell, metric.name), {}) for cell in pair))
    over = sweep.plan.table.over
    found = estimate(seeds, metric, over) if seeds else None
    if found and sweep.plan.search:
        found = Estimate(found.mean, no_interval="chosen on these videos")
    trained = any(sweep.by_cell[cell][0].run.train_ids for cell in pair)
    needs_seeds = trained and len(seeds) == 1 and over != "videos"
    return Difference(*pair, metric, over, seeds, found, needs_seeds)
