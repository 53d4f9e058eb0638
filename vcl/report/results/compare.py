"""Paired differences from a baseline, and whether they stand out from the noise."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import polars as pl

from vcl.protocols.metric import TIMINGS, Metric
from vcl.report.results.axes import with_axes
from vcl.report.results.baselines import Pair
from vcl.report.results.caveats import find_caveats
from vcl.report.results.measurements import Measurement, measure
from vcl.report.results.outcomes import MetricSample, read_sample
from vcl.report.results.runs import RunResult, SweepResults
from vcl.report.results.statistics import LEVEL, Estimate, estimate_mean, holm
from vcl.report.results.video_intervals import QUERIES_ONLY_NOTE, Variances

MAX_SEEDS = 1000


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
    variances: Variances | None = None
    """Over seeds and test videos, if the runs have a bootstrap."""
    wide_p_adjusted: float | None = None
    family: int = 1
    """How many differences are tested together."""
    needs_seeds: bool = False
    """There is one seed, and a training, whose luck it cannot show."""

    @property
    def p_value(self) -> float | None:
        return self.estimate.p_value if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        tested = self.p_value is not None
        return self.estimate.interval if self.estimate and tested else (None, None)

    @cached_property
    def wide(self) -> Estimate | None:
        """Over seeds and videos. It never claims more than the seeds alone do."""
        wide = self.variances and self.estimate and self.variances.no_narrower_than(self.estimate)
        return wide if wide and wide.p_value is not None else None

    @property
    def wide_interval(self) -> tuple[float, float] | tuple[None, None]:
        return self.wide.interval if self.wide else (None, None)

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "no pairs"
        tests = [self.p_adjusted, *([] if self.metric in TIMINGS else [self.wide_p_adjusted])]
        if any(p is not None and p >= LEVEL for p in tests):
            return "within noise"
        if None in tests or self.needs_seeds:
            return "not tested"
        if not self.metric.direction:
            return "higher" if self.estimate.mean > 0 else "lower"
        return "better" if self.estimate.mean * self.metric.direction > 0 else "worse"

    @cached_property
    def short_of(self) -> str | None:
        """What there are too few of to call it a difference: `seeds`, `videos` or `both`."""
        if self.verdict not in ("within noise", "not tested"):
            return None
        # No number of seeds makes up for test videos that they all share.
        short_of_videos = self.metric not in TIMINGS and not (
            _is_small(self.wide_p_adjusted)
            or (self.variances and self._holds(self.variances.over_both(MAX_SEEDS)))
        )
        if not short_of_videos:
            return "seeds"
        varies = self.needs_seeds or (self.paired_by == "seeds" and not _is_small(self.p_adjusted))
        return "both" if varies else "videos"

    @cached_property
    def seeds_needed(self) -> int | None:
        """In all, if the difference and its spread stay as they are."""
        estimate, variances = self.estimate, self.variances
        if (
            self.short_of != "seeds"
            or self.paired_by != "seeds"
            or not (estimate and estimate.error)
        ):
            return None
        deviation, settled = estimate.error * self.n**0.5, _is_small(self.wide_p_adjusted)

        def suffice(seeds: int) -> bool:
            over_seeds = self._holds(Estimate(estimate.mean, deviation / seeds**0.5, seeds - 1))
            return over_seeds and (
                settled or not variances or self._holds(variances.over_both(seeds))
            )

        seeds = bisect_left(range(MAX_SEEDS + 1), True, self.n + 1, key=suffice)
        return seeds if seeds <= MAX_SEEDS else None

    def _holds(self, estimate: Estimate) -> bool:
        return estimate.p_value is not None and estimate.p_value * self.family < LEVEL


def _is_small(p_value: float | None) -> bool:
    return p_value is not None and p_value < LEVEL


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
                *(*each.wide_interval, each.wide_p_adjusted, each.short_of, each.seeds_needed),
            )
            for each in self.differences
        ]
        schema = {
            **dict.fromkeys(["baseline", "metric"], pl.String),
            **dict.fromkeys(["difference", "low", "high", "p_value", "p_adjusted"], pl.Float64),
            "n": pl.Int64,
            **dict.fromkeys(["paired_by", "verdict"], pl.String),
            **dict.fromkeys(["wide_low", "wide_high", "wide_p_adjusted"], pl.Float64),
            "short_of": pl.String,
            "seeds_needed": pl.Int64,
        }
        cells = [each.cell for each in self.differences]
        return with_axes(self.sweep.plan, cells, pl.DataFrame(rows, schema, orient="row"))


def compare(sweep: SweepResults, pairs: Sequence[Pair], metrics: Sequence[Metric]) -> Comparison:
    """Holm's correction covers all pairs and metrics together."""

    @cache
    def samples(cell: int, seed: int) -> dict[str, MetricSample]:
        return read_sample(sweep, _done(sweep, cell)[seed])

    done = [it for cell in {*itertools.chain(*pairs)} for it in _done(sweep, cell).values()]
    measured: dict[tuple[int, str], dict[int, Measurement]] = defaultdict(dict)
    for result, by_metric in zip(done, measure(sweep, done, metrics, read_old=True), strict=True):
        for name, measurement in by_metric.items():
            measured[result.run.cell, name][result.run.seed] = measurement
    differences = [
        _difference(sweep, Difference(cell, baseline, metric), measured, samples)
        for cell, baseline in pairs
        for metric in metrics
        if sweep.has(cell, metric) and sweep.has(baseline, metric)
    ]
    adjusted = holm([it.p_value for it in differences])
    wide = holm([it.wide.p_value if it.wide else None for it in differences])
    family = max(len(differences) - wide.count(None), len(differences) - adjusted.count(None))
    differences = [
        replace(it, p_adjusted=p, wide_p_adjusted=wide_p, family=family)
        for it, p, wide_p in zip(differences, adjusted, wide, strict=True)
    ]
    warnings = find_caveats(sweep, metrics)
    if any(it.variances and not it.variances.with_supports for it in differences):
        warnings.append(QUERIES_ONLY_NOTE)
    if sweep.plan.search:
        warnings.append("Trials are compared on the validation data that chose the winner.")
    elif left := len(sweep.by_cell) - len({cell for pair in pairs for cell in pair}):
        warnings.append(f"{left} of {len(sweep.by_cell)} cells have no baseline, and are left out.")
    return Comparison(sweep, differences, warnings)


def _done(sweep: SweepResults, cell: int) -> dict[int, RunResult]:
    return {result.run.seed: result for result in sweep.by_cell[cell] if result.status == "done"}


def _difference(
    sweep: SweepResults,
    pair: Difference,
    measured: Mapping[tuple[int, str], dict[int, Measurement]],
    samples: Callable[[int, int], dict[str, MetricSample]],
) -> Difference:
    name = pair.metric.name
    ours, theirs = measured[pair.cell, name], measured[pair.baseline, name]
    gaps = {seed: ours[seed].minus(theirs[seed]) for seed in ours if seed in theirs}
    if not gaps:
        return pair
    trained = any(sweep.by_cell[cell][0].run.train_ids for cell in (pair.cell, pair.baseline))
    pair = replace(
        pair, variances=Variances.of([*gaps.values()]), needs_seeds=trained and len(gaps) == 1
    )
    estimate = estimate_mean([gap.value for gap in gaps.values()])
    by_seed = replace(pair, estimate=estimate, n=len(gaps), paired_by="seeds")
    if by_seed.estimate and by_seed.estimate.error:
        return by_seed
    # Seeds that all give the same gap say no more than one does, and would make any gap certain.
    seed = next(iter(gaps))
    first, second = samples(pair.cell, seed).get(name), samples(pair.baseline, seed).get(name)
    if pair.metric.of_predictions and pair.variances:
        return replace(by_seed, estimate=pair.variances.over_videos(), paired_by="bootstrap")
    if not first or not second or first.identity != second.identity:
        return by_seed
    paired = first.minus(second)
    return replace(pair, estimate=paired.estimate(), n=paired.count, paired_by=paired.unit)
