"""Paired differences from a baseline, and whether they stand out from the noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from vcl.protocols.metric import Metric
from vcl.report.results.axes import with_axes
from vcl.report.results.baselines import Pair
from vcl.report.results.caveats import find_caveats
from vcl.report.results.outcomes import MetricSample, read_sample
from vcl.report.results.runs import RunResult, SweepResults
from vcl.report.results.statistics import LEVEL, Estimate, estimate_mean, holm


@dataclass(frozen=True)
class Difference:
    """A cell minus its baseline."""

    cell: int
    baseline: int
    metric: Metric
    estimate: Estimate | None = None
    n: int = 0
    """The number of pairs."""
    paired_by: str | None = None
    p_adjusted: float | None = None

    @property
    def p_value(self) -> float | None:
        return self.estimate.p_value if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        tested = self.p_value is not None
        return self.estimate.interval if self.estimate and tested else (None, None)

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "no pairs"
        if self.p_adjusted is None:
            return "not tested"
        if self.p_adjusted >= LEVEL:
            return "within noise"
        if not self.metric.direction:
            return "higher" if self.estimate.mean > 0 else "lower"
        return "better" if self.estimate.mean * self.metric.direction > 0 else "worse"


@dataclass(frozen=True)
class Comparison:
    sweep: SweepResults
    differences: list[Difference]
    warnings: list[str]

    @property
    def frame(self) -> pl.DataFrame:
        rows = [
            (
                *(self.sweep.axes.describe_cell(each.baseline), each.metric.name),
                *(each.estimate and each.estimate.mean, *each.interval),
                *(each.p_value, each.p_adjusted, each.n, each.paired_by, each.verdict),
            )
            for each in self.differences
        ]
        schema = {
            **dict.fromkeys(["baseline", "metric"], pl.String),
            **dict.fromkeys(["difference", "low", "high", "p_value", "p_adjusted"], pl.Float64),
            "n": pl.Int64,
            **dict.fromkeys(["paired_by", "verdict"], pl.String),
        }
        cells = [each.cell for each in self.differences]
        return with_axes(self.sweep.plan, cells, pl.DataFrame(rows, schema, orient="row"))


def compare(sweep: SweepResults, pairs: Sequence[Pair], metrics: Sequence[Metric]) -> Comparison:
    """Holm's correction covers all pairs and metrics together."""

    @cache
    def samples(cell: int, seed: int) -> dict[str, MetricSample]:
        return read_sample(sweep, _done(sweep, cell)[seed])

    differences = [
        _difference(sweep, Difference(cell, baseline, metric), samples)
        for cell, baseline in pairs
        for metric in metrics
        if all(metric.name in sweep.metrics_of(each) for each in (cell, baseline))
    ]
    adjusted = holm([each.p_value for each in differences])
    differences = [replace(d, p_adjusted=p) for d, p in zip(differences, adjusted, strict=True)]
    warnings = find_caveats(sweep, metrics)
    if sweep.plan.search:
        warnings.append("Trials are compared on the validation data that chose the winner.")
    elif left := len(sweep.by_cell) - len({cell for pair in pairs for cell in pair}):
        warnings.append(f"{left} of {len(sweep.by_cell)} cells have no baseline, and are left out.")
    return Comparison(sweep, differences, warnings)


def _done(sweep: SweepResults, cell: int) -> dict[int, RunResult]:
    return {result.run.seed: result for result in sweep.by_cell[cell] if result.status == "done"}


def _difference(
    sweep: SweepResults, pair: Difference, samples: Callable[[int, int], dict[str, MetricSample]]
) -> Difference:
    name, ours, theirs = pair.metric.name, _done(sweep, pair.cell), _done(sweep, pair.baseline)
    gaps = {
        seed: ours[seed].metrics[name] - theirs[seed].metrics[name]
        for seed in ours
        if seed in theirs and name in ours[seed].metrics and name in theirs[seed].metrics
    }
    if not gaps:
        return pair
    by_seed = replace(
        pair, estimate=estimate_mean([*gaps.values()]), n=len(gaps), paired_by="seeds"
    )
    if by_seed.estimate and by_seed.estimate.error:
        return by_seed
    # Seeds that all give the same gap say no more than one does, and would make any gap certain.
    seed = next(iter(gaps))
    first, second = samples(pair.cell, seed).get(name), samples(pair.baseline, seed).get(name)
    if not first or not second or first.identity != second.identity:
        return by_seed
    paired = first.minus(second)
    return replace(pair, estimate=paired.estimate(), n=paired.count, paired_by=paired.unit)
