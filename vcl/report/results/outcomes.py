"""A run's metrics episode by episode, or video by video: what one seed's intervals rest on."""

import math
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from vcl.report.results.runs import RunResult, SweepResults
from vcl.report.results.statistics import Estimate, estimate_sum_of_means


@dataclass(frozen=True)
class MetricSample:
    unit: str
    """Episodes or videos."""
    identity: Hashable
    """Equal for two runs only if their units pair up."""
    strata: list[np.ndarray]
    """The metric is the sum of their means."""

    @property
    def count(self) -> int:
        return sum(map(len, self.strata))

    def estimate(self) -> Estimate:
        return estimate_sum_of_means(self.strata)

    def minus(self, other: Self) -> Self:
        pairs = zip(self.strata, other.strata, strict=True)
        return replace(self, strata=[ours - theirs for ours, theirs in pairs])


def read_sample(sweep: SweepResults, result: RunResult) -> dict[str, MetricSample]:
    """By metric. Each one's own formula, applied to one episode or video at a time."""
    protocol, tables = sweep.plan.cells[result.run.cell].protocol, sweep.outcome_tables(result)
    outcomes = protocol.outcomes(sweep.finished_run(result.run, result.markers), tables)
    if not outcomes:
        return {}
    strata = [protocol.measure(stratum) for stratum in outcomes.strata]
    samples = {
        name: MetricSample(protocol.outcome_table, outcomes.identity, [it[name] for it in strata])
        for name in strata[0]
    }
    for name in samples.keys() & result.metrics.keys():
        if not math.isclose(
            mean := samples[name].estimate().mean, result.metrics[name], abs_tol=1e-3
        ):
            path = sweep.attempt(result.markers[-1]).path(f"{protocol.outcome_table}.parquet")
            raise sweep.store.damaged(
                path, f"gives {name} {mean:g}, but its marker has {result.metrics[name]:g}"
            )
    return samples


def read_samples(
    sweep: SweepResults, results: Sequence[RunResult]
) -> list[dict[str, MetricSample]]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(partial(read_sample, sweep), results))
