"""Each run's value of a metric, with its bootstrap over the test videos."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from vcl.errors import InputError
from vcl.protocols.bootstrap import Replicates, recorded_replicates
from vcl.protocols.metric import Metric
from vcl.protocols.predictions import Predictions
from vcl.report.results.evaluations import Evaluations
from vcl.report.results.runs import RunResult, SweepResults

MAX_OLD_READ = 500


@dataclass(frozen=True)
class Measurement:
    value: float
    replicates: Replicates | None = None

    def minus(self, other: "Measurement") -> "Measurement":
        ours, theirs = self.replicates, other.replicates
        return Measurement(
            self.value - other.value, ours.minus(theirs) if ours and theirs else None
        )


def is_old(result: RunResult) -> bool:
    """Whether the first release made any of it, so that its bootstrap takes reading its files."""
    return not all(marker.checksums or marker.replicates for marker in result.markers)


def reads_old_results(sweep: SweepResults) -> bool:
    """A table of thousands stays quick, unless it is asked for their intervals over videos."""
    if over := sweep.plan.table.over:
        return over != "seeds"
    return sum(len(result.markers) for result in sweep.runs if is_old(result)) <= MAX_OLD_READ


def measure(
    sweep: SweepResults, results: Sequence[RunResult], metrics: Sequence[Metric], read_old: bool
) -> list[dict[str, Measurement]]:
    """For each run, by metric."""
    evaluations = Evaluations(sweep)
    derived = [metric for metric in metrics if metric.of_predictions]

    def of_run(result: RunResult) -> dict[str, Measurement]:
        replicates = _replicates(evaluations, result) if read_old or not is_old(result) else {}
        found = {name: Measurement(it, replicates.get(name)) for name, it in result.metrics.items()}
        if derived and (predictions := evaluations.predictions(result)):
            found |= {it.name: each for it in derived if (each := _derive(it, predictions))}
        return found

    if not (derived or (read_old and any(map(is_old, results)))):
        return list(map(of_run, results))
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(of_run, results))


def _replicates(evaluations: Evaluations, result: RunResult) -> dict[str, Replicates]:
    sweep = evaluations.sweep
    protocol = sweep.plan.cells[result.run.cell].protocol
    parts = list(map(recorded_replicates, result.markers))
    if is_old(result):
        pairs = zip(parts, evaluations.of(result), strict=True)
        parts = [recorded or protocol.old_replicates(files) for recorded, files in pairs]
    if not all(parts):
        return {}
    return protocol.run_replicates(sweep.finished_run(result.run, result.markers), parts)


def _derive(metric: Metric, datasets: Sequence[Predictions]) -> Measurement | None:
    """The mean over the data sets."""
    parts = [_of_dataset(metric, predictions) for predictions in datasets]
    value = sum(part.value for part in parts) / len(parts)
    replicates = [part.replicates for part in parts if part.replicates]
    if not math.isfinite(value):
        if any(it.frame["score"].has_nulls() for it in datasets):
            return None
        raise InputError(f"The metric {metric.name} is {value} for a run. Keep its values finite.")
    if len(replicates) < len(parts):
        return Measurement(value)
    mean = np.mean([it.values for it in replicates], axis=0)
    return Measurement(value, Replicates.combined(replicates, mean))


def _of_dataset(metric: Metric, predictions: Predictions) -> Measurement:
    assert metric.of_predictions
    frame, given = predictions.frame, metric.of_predictions(predictions.frame)
    if isinstance(given, pl.Expr):
        given = frame.select(given).to_series()
    if given is None or isinstance(given, Real):
        return Measurement(math.nan if given is None else float(given))
    values = pl.Series(given).cast(pl.Float64).to_numpy()
    if values.shape == (1,):
        return Measurement(float(values[0]))
    if values.shape != (len(frame),):
        raise InputError(
            f"The metric {metric.name} gave {len(values):,} values for {len(frame):,} predictions. "
            "Return a number for each prediction, or one in all."
        )
    return Measurement(float(values.mean()), predictions.bootstrap(values))
