"""Each cell's mean and interval, for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Self

from vcl.planning.plan import Over
from vcl.protocols.metric import Metric
from vcl.report.results.measurements import BySeed, measure
from vcl.report.results.runs import SweepResults, count_statuses
from vcl.report.results.statistics import Estimate, NoInterval, estimate
from vcl.store.ledger import Status


@dataclass(frozen=True)
class Summary:
    statuses: dict[Status, int]
    """How many of the cell's seeds are in each state."""
    seeds: BySeed
    """The results behind the mean."""
    estimate: Estimate | None

    @classmethod
    def of(
        cls, statuses: dict[Status, int], seeds: BySeed, metric: Metric, over: Over | None
    ) -> Self:
        if not seeds:
            return cls(statuses, seeds, None)
        found = estimate([*seeds.values()], metric, over)
        return cls(statuses, seeds, found.as_share() if metric.is_share else found)

    @property
    def n(self) -> int:
        return len(self.seeds)

    @property
    def mean(self) -> float | None:
        return self.estimate.mean if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        return self.estimate.interval if self.estimate else (None, None)

    @property
    def over(self) -> str | None:
        return self.estimate.over if self.estimate else None

    @property
    def no_interval(self) -> NoInterval | None:
        return self.estimate.no_interval if self.estimate else None

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation over seeds."""
        return stdev(seed.value for seed in self.seeds.values()) if self.n > 1 else None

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
    cells = range(len(sweep.plan.cells))
    measured = measure(sweep, [result for cell in cells for result in sweep.counted(cell)], metrics)
    return {
        (cell, metric.name): Summary.of(
            count_statuses(result.status for result in sweep.by_cell[cell]),
            measured.get((cell, metric.name), {}),
            metric,
            sweep.plan.table.over,
        )
        for cell in cells
        for metric in metrics
        if sweep.has(cell, metric)
    }
