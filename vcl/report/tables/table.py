"""A sweep's table: each cell's figures, where they stand, and what to beware of."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

import polars as pl

from vcl.errors import InputError, check_choice
from vcl.planning.plan import Plan, PublishedFigure
from vcl.protocols.metric import Metric
from vcl.protocols.predictions import PREDICTION_METRICS
from vcl.protocols.registry import METRICS, describe_metric
from vcl.report.results.axes import with_axes
from vcl.report.results.baselines import Pair, pairs_with
from vcl.report.results.caveats import find_caveats
from vcl.report.results.measurements import paired_differences
from vcl.report.results.published import published_figures
from vcl.report.results.runs import SweepResults
from vcl.report.results.summary import Summary, summarise
from vcl.report.tables.layout import Layout, arrange, choose_axes

MetricChoice = str | Callable[[pl.DataFrame], Any]
"""A name, or a function of one run's predictions on one data set."""


@dataclass(frozen=True)
class Table:
    sweep: SweepResults
    layout: Layout
    metrics: list[Metric]
    summaries: dict[tuple[int, str], Summary]
    """By cell and metric, like `best` and `published`."""
    best: set[tuple[int, str]]
    published: dict[tuple[int, str], PublishedFigure] | None
    warnings: list[str]
    pairs: list[Pair]
    """Each cell with its baseline, if the `table` block names one."""
    gaps: dict[tuple[int, str], float]
    """The mean minus the published figure."""

    @cached_property
    def gains(self) -> dict[tuple[int, str], float]:
        """Over the baseline, as `compare` takes it. A cell that matches several has none."""
        means, counts = _current_means(self.summaries), Counter(cell for cell, _ in self.pairs)
        gains = {}
        for (cell, base), metric in product(self.pairs, self.metrics):
            ours, theirs = (cell, metric.name), (base, metric.name)
            if counts[cell] == 1 and ours in means and theirs in means:
                seeds = paired_differences(self.summaries[ours].seeds, self.summaries[theirs].seeds)
                if seeds:
                    gains[ours] = fmean(seed.value for seed in seeds)
        return gains

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each cell and metric."""
        rows = [
            (key[1], each.mean, *each.interval, each.n, each.over, each.status, key in self.best)
            for key, each in self.summaries.items()
        ]
        schema = {
            "metric": pl.String,
            **dict.fromkeys(["mean", "low", "high"], pl.Float64),
            "n": pl.Int64,
            "interval_over": pl.String,
            "status": pl.String,
            "best": pl.Boolean,
        }
        frame = pl.DataFrame(rows, schema, orient="row")
        reasons = [summary.no_interval for summary in self.summaries.values()]
        frame = frame.with_columns(pl.Series("no_interval", reasons, pl.String))
        if self.published is not None:
            figures = [self.published.get(key) for key in self.summaries]
            frame = frame.with_columns(
                pl.Series("published", [each and each.value for each in figures], pl.Float64),
                pl.Series("source", [each and each.source for each in figures], pl.String),
                pl.Series("gap", [self.gaps.get(key) for key in self.summaries], pl.Float64),
            )
        if (block := self.sweep.plan.table).error == "std":
            deviations = [each.deviation for each in self.summaries.values()]
            frame = frame.with_columns(pl.Series("std", deviations, pl.Float64))
        if block.baseline:
            gains = [self.gains.get(key) for key in self.summaries]
            frame = frame.with_columns(pl.Series("gain", gains, pl.Float64))
        cells = [cell for cell, _ in self.summaries]
        return with_axes(self.sweep.plan, cells, self.sweep.with_leaks(cells, frame))


def tabulate(
    sweep: SweepResults,
    *,
    rows: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    metrics: Sequence[MetricChoice] | None = None,
    published: bool = False,
) -> Table:
    chosen = choose_metrics(sweep, metrics)
    row_axes, column_axes = choose_axes(sweep.axes, sweep.plan.table, rows, columns, len(chosen))
    summaries = summarise(sweep, chosen)
    warnings = find_caveats(sweep, chosen)
    means, figures = _current_means(summaries), None
    if published:
        figures = {key: f for key, f in published_figures(sweep.plan).items() if key in summaries}
        if not figures:
            warnings.append(
                "No published figure applies to these cells. One is shown only where the data "
                "set, the backbone and its weights are the paper's."
            )
    layout = arrange(sweep.axes, row_axes, column_axes)
    gaps = {key: means[key] - it.value for key, it in (figures or {}).items() if key in means}
    pairs = []
    if baseline := sweep.plan.table.baseline:
        try:
            pairs = pairs_with(sweep, baseline)
        except InputError:
            warnings.append(
                f"No gains are shown: table.baseline is {' '.join(baseline)}, and no cell here "
                "has such a baseline."
            )
    best = _best(sweep.plan, means)
    return Table(sweep, layout, chosen, summaries, best, figures, warnings, pairs, gaps)


def choose_metrics(sweep: SweepResults, asked: Sequence[MetricChoice] | None) -> list[Metric]:
    """The user's choice, else the sweep's, else the metrics that all cells have."""
    recorded = sweep.metric_names()
    available = [*recorded, *(metric.name for metric in PREDICTION_METRICS)]
    # `--where` may have left no cell of the protocol that has one of the sweep's metrics.
    own = [name for name in sweep.plan.table.metric if name in available or name not in METRICS]
    if not (asked or own):
        cells = [sweep.metrics_of(cell) for cell in range(len(sweep.plan.cells))]
        shared = [name for name in recorded if all(name in present for present in cells)]
        return [describe_metric(name) for name in shared or ["accuracy"]]
    chosen: dict[str, Metric] = {}
    for choice in dict.fromkeys(asked or own):
        if callable(choice):
            name = getattr(choice, "__name__", type(choice).__name__)
            if name in (*METRICS, *chosen):
                raise InputError(f"Two metrics are named {name}. Give your function another name.")
            chosen[name] = Metric(name, name, of_predictions=choice)
        else:
            check_choice(str(choice), available, "This sweep has no metric", "Its metrics")
            chosen[choice] = describe_metric(choice)
    return list(chosen.values())


def _current_means(summaries: dict[tuple[int, str], Summary]) -> dict[tuple[int, str], float]:
    return {
        key: it.mean for key, it in summaries.items() if it.mean is not None and not it.outdated
    }


def _best(plan: Plan, means: dict[tuple[int, str], float]) -> set[tuple[int, str]]:
    contests: dict[Hashable, dict[tuple[int, str], float]] = defaultdict(dict)
    for (cell, name), mean in means.items():
        merit = describe_metric(name).direction * round(mean, 9)
        contests[plan.cells[cell].test_set, name][cell, name] = merit
    best = set()
    for merits in contests.values():
        highest = max(merits.values())
        if highest > min(merits.values()):
            best |= {key for key, merit in merits.items() if merit == highest}
    return best
