"""Each cell's mean and interval, for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vcl.planning.plan import Over
from vcl.protocols.metric import Metric
from vcl.report.results.measurements import Measurement, measure, reads_old_results
from vcl.report.results.outcomes import read_samples
from vcl.report.results.runs import RunResult, SweepResults, count_statuses
from vcl.report.results.statistics import Estimate, estimate_mean
from vcl.report.results.video_intervals import Variances
from vcl.store.ledger import Status

_Margin = tuple[float | None, str]
"""Half the width of one seed's interval, and what it is over."""


@dataclass(frozen=True)
class Summary:
    statuses: dict[Status, int]
    """How many of the cell's seeds are in each state."""
    n: int = 0
    """The seeds behind the mean."""
    mean: float | None = None
    margin: float | None = None
    """Half the width of the 95% interval."""
    over: str | None = None
    """What the interval is over: seeds, episodes or videos."""
    deviation: float | None = None
    """The sample standard deviation over seeds."""
    wide_margin: float | None = None
    """`margin`, with the test videos resampled too."""
    wide_over: str | None = None

    @property
    def wide_interval(self) -> tuple[float, float] | tuple[None, None]:
        return replace(self, margin=self.wide_margin).interval

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.mean is None or self.margin is None:
            return None, None
        return self.mean - self.margin, self.mean + self.margin

    @property
    def outdated(self) -> bool:
        return self.n > 0 and "done" not in self.statuses

    @property
    def status(self) -> str:
        """A single state, or such as `2 done, 1 failed`."""
        if len(self.statuses) == 1:
            return next(iter(self.statuses))
        return ", ".join(f"{count} {status}" for status, count in self.statuses.items())


def summarise(sweep: SweepResults, metrics: Sequence[Metric]) -> dict[tuple[int, str], Summary]:
    """By cell and metric. A metric that a cell does not have is left out."""
    counted = [sweep.counted(cell) for cell in range(len(sweep.plan.cells))]
    alone = {cell: results[0] for cell, results in enumerate(counted) if len(results) == 1}
    margins = {
        cell: it for cell, result in alone.items() if (it := _recorded_margin(sweep, result))
    }
    unread = [cell for cell in alone if cell not in margins]
    read = read_samples(sweep, [alone[cell] for cell in unread])
    for cell, samples in zip(unread, read, strict=True):
        margins[cell] = {name: (it.estimate().margin, it.unit) for name, it in samples.items()}
    over, runs = sweep.plan.table.over, [result for results in counted for result in results]
    measured = iter(measure(sweep, runs, metrics, reads_old_results(sweep)))
    summaries = {}
    for cell, results in enumerate(counted):
        statuses = count_statuses(result.status for result in sweep.by_cell[cell])
        by_run = [next(measured) for _ in results]
        for name in (metric.name for metric in metrics if sweep.has(cell, metric)):
            seeds = [each[name] for each in by_run if name in each]
            within_seed = margins.get(cell, {}).get(name)
            summary = _summarise(statuses, [it.value for it in seeds], within_seed)
            summaries[cell, name] = _with_videos(summary, seeds, over)
    return summaries


def _with_videos(summary: Summary, seeds: Sequence[Measurement], over: Over | None) -> Summary:
    margin, unit = None, None
    if seeds and (variances := Variances.of(seeds)):
        unit = "videos" if variances.with_supports else "query videos"
        if over == "videos":
            margin = variances.over_videos().margin
        else:
            # With few seeds, their own Student interval may be wider still.
            margin = max(variances.over_both().margin or 0, summary.margin or 0)
            unit = f"seeds and {unit}" if len(seeds) > 1 else unit
    if not margin:
        return summary
    summary = replace(summary, wide_margin=margin, wide_over=unit)
    # One seed of a metric that comes from predictions has no other interval.
    chosen = over in ("videos", "both") or (summary.margin is None and not over)
    return replace(summary, margin=margin, over=unit) if chosen else summary


def _recorded_margin(sweep: SweepResults, result: RunResult) -> dict[str, _Margin]:
    """A lone evaluation's marker may spare reading its episodes."""
    if len(result.markers) > 1 or not (error := result.markers[0].episode_error):
        return {}
    episodes = sweep.plan.steps[result.run.evaluations[0].id].settings["eval.episodes"]
    estimate = Estimate(0, error, episodes - 1)
    return {"accuracy": (estimate.margin, "episodes")}


def _summarise(
    statuses: dict[Status, int], values: list[float], within_seed: _Margin | None
) -> Summary:
    if not values:
        return Summary(statuses)
    if len(values) > 1:
        estimate = estimate_mean(values)
        deviation = (estimate.error or 0.0) * len(values) ** 0.5
        return Summary(statuses, len(values), estimate.mean, estimate.margin, "seeds", deviation)
    # Fifty right answers out of fifty do not make an interval of no width.
    if within_seed and within_seed[0]:
        return Summary(statuses, 1, values[0], *within_seed)
    return Summary(statuses, 1, values[0])
