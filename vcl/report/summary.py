"""Each cell's mean and interval, for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass

from vcl.report.metrics import Metric
from vcl.report.runs import SweepResults, count_statuses
from vcl.report.scores import Scores, read_scores
from vcl.report.statistics import estimate_mean
from vcl.store.ledger import Status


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
    one_seed_scores = read_scores(sweep, [results[0] for results in counted if len(results) == 1])
    summaries = {}
    for cell, results in enumerate(counted):
        statuses = count_statuses(result.status for result in sweep.by_cell[cell])
        scores = next(one_seed_scores) if len(results) == 1 else {}
        present = sweep.metrics_of(cell)
        for name in (metric.name for metric in metrics if metric.name in present):
            values = [result.metrics[name] for result in results if name in result.metrics]
            summaries[cell, name] = _summarise(statuses, values, scores.get(name))
    return summaries


def _summarise(statuses: dict[Status, int], values: list[float], scores: Scores | None) -> Summary:
    if not values:
        return Summary(statuses)
    if len(values) > 1:
        estimate = estimate_mean(values)
        return Summary(statuses, len(values), estimate.mean, estimate.margin, "seeds")
    # Fifty right answers out of fifty do not make an interval of no width.
    if scores and (margin := scores.estimate().margin):
        return Summary(statuses, 1, values[0], margin, scores.unit)
    return Summary(statuses, 1, values[0])
