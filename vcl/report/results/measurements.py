"""Each run's value of a metric, resampled over the present source groups of its test videos."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from vcl.errors import InputError
from vcl.protocols.bootstrap import Measurement, SourceGroups, average, recorded_measurement
from vcl.protocols.metric import TIMINGS, Metric
from vcl.report.results.evaluations import Evaluations, evaluations_of
from vcl.report.results.runs import RunResult, SweepResults

BySeed = Mapping[int, Measurement]

# Each holds an evaluation's scores, which may be hundreds of megabytes.
_READERS = 4


def is_old(result: RunResult) -> bool:
    """Whether the first release made any of it."""
    return not all(marker.checksums or marker.replicates for marker in result.markers)


def measure(
    sweep: SweepResults, results: Sequence[RunResult], metrics: Sequence[Metric]
) -> dict[tuple[int, str], BySeed]:
    """By cell and metric. Files are read only for what the markers cannot vouch for."""
    measurer = _Measurer(evaluations_of(sweep), metrics)
    measured: dict[tuple[int, str], dict[int, Measurement]] = defaultdict(dict)
    unread = [result for result in results if measurer.reads_files(result)]
    with ThreadPoolExecutor(_READERS) as pool:
        read = dict(zip(map(id, unread), pool.map(measurer.run, unread), strict=True))
    for result in results:
        by_metric = read[id(result)] if id(result) in read else measurer.run(result)
        for name, measurement in by_metric.items():
            measured[result.run.cell, name][result.run.seed] = measurement
    return dict(measured)


def paired_differences(ours: BySeed, theirs: BySeed) -> list[Measurement]:
    """At the seeds that both have, since a seed gives all methods the same episodes and tasks."""
    return [ours[seed] - theirs[seed] for seed in ours if seed in theirs]


class _Measurer:
    def __init__(self, evaluations: Evaluations, metrics: Sequence[Metric]) -> None:
        self._evaluations, self._sweep = evaluations, evaluations.sweep
        self._derived = [metric for metric in metrics if metric.of_predictions]
        self._own = [metric for metric in metrics if not metric.of_predictions]
        self._resamples = self._sweep.plan.table.over != "seeds" and not {*metrics} <= {*TIMINGS}

    def reads_files(self, result: RunResult) -> bool:
        stale = any(self._is_stale(evaluation.id) for evaluation in result.run.evaluations)
        recorded = result.markers[-1].metrics
        return stale or any(metric.name not in recorded for metric in self._derived)

    def run(self, result: RunResult) -> dict[str, Measurement]:
        measured = {}
        if own := [metric.name for metric in self._own if metric.name in result.metrics]:
            protocol = self._sweep.plan.cells[result.run.cell].protocol
            run = self._sweep.finished_run(result.run, result.markers)
            parts = [self._evaluation(evaluation.id) for evaluation in run.evaluations]
            of_run = protocol.measure_run(run, parts)
            measured = {name: of_run[name] for name in own}
        if self._derived:
            datasets = list(map(self._of_predictions, self._evaluations.final_ids(result)))
            for name in set.intersection(*map(set, datasets)):
                measured[name] = average([by_metric[name] for by_metric in datasets])
        return measured

    def _is_current(self, step_id: str) -> bool:
        groups, marker = self._evaluations.groups(step_id), self._evaluations.marker(step_id)
        return isinstance(groups, SourceGroups) and marker.replicates_from == groups.digest

    def _is_stale(self, step_id: str) -> bool:
        """Whether its replicates are needed, and must and can be drawn again."""
        known = self._resamples and isinstance(self._evaluations.groups(step_id), SourceGroups)
        return known and not self._is_current(step_id)

    def _evaluation(self, step_id: str) -> dict[str, Measurement]:
        marker = self._evaluations.marker(step_id)
        if self._resamples and self._is_current(step_id):
            return {name: recorded_measurement(marker, name) for name in marker.metrics}
        values = {name: Measurement(value) for name, value in marker.metrics.items()}
        return values | self._evaluations.resample(step_id) if self._is_stale(step_id) else values

    def _of_predictions(self, step_id: str) -> dict[str, Measurement]:
        """Without the metrics that need scores, if the evaluation kept none."""
        marker = self._evaluations.marker(step_id)
        recorded = marker.metrics.keys() >= {metric.name for metric in self._derived}
        if recorded and not self._is_stale(step_id):
            measured = self._evaluation(step_id)
            return {metric.name: measured[metric.name] for metric in self._derived}
        if (predictions := self._evaluations.predictions(step_id)) is None:
            return {}
        measured = {}
        for metric in self._derived:
            measurement = predictions.measure(metric)
            if math.isfinite(measurement.value):
                measured[metric.name] = measurement
            elif not predictions.frame["score"].has_nulls():
                raise InputError(
                    f"The metric {metric.name} is {measurement.value} for a run. "
                    "Keep its values finite."
                )
        return measured
