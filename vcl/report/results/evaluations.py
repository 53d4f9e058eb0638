"""The files of finished evaluations, joined to the data sets that they were scored on."""

from functools import cache, partial

import polars as pl

from vcl.data.catalog import open_dataset
from vcl.data.pools import look_up
from vcl.protocols.bootstrap import VideoBootstrap, bootstrap_of
from vcl.protocols.predictions import Predictions
from vcl.report.results.runs import RunResult, SweepResults
from vcl.store.attempt import Table
from vcl.store.records import Marker


def has_scores(marker: Marker) -> bool:
    return any(path.endswith("/scores.parquet") for path in marker.checksums)


class Evaluations:
    def __init__(self, sweep: SweepResults) -> None:
        self.sweep, self.dataset = sweep, cache(partial(open_dataset, sweep.store))

    def of(self, result: RunResult) -> list["EvaluationFiles"]:
        pairs = zip(result.run.evaluations, result.markers, strict=True)
        return [EvaluationFiles(self, evaluation.id, marker) for evaluation, marker in pairs]

    def predictions(self, result: RunResult) -> list[Predictions]:
        """Of the finished model, on each of its data sets. Empty if any were not kept."""
        protocol, evaluations = self.sweep.plan.cells[result.run.cell].protocol, self.of(result)
        run, found = self.sweep.finished_run(result.run, result.markers), []
        for evaluation in (evaluations[at] for at in protocol.final_evaluations(run)):
            if (predictions := protocol.predictions(evaluation)) is None:
                return []
            found.append(Predictions(evaluation.named(predictions.frame), predictions.bootstrap))
        return found


class EvaluationFiles:
    """The `StoredEvaluation` that a protocol is given."""

    def __init__(self, owner: Evaluations, step_id: str, marker: Marker) -> None:
        self.step, self.has_scores = owner.sweep.plan.steps[step_id], has_scores(marker)
        self._owner, self._attempt = owner, owner.sweep.attempt(marker)

    def table(self, name: Table) -> pl.DataFrame:
        return self._attempt.read_table(name)

    def bootstrap(self, videos: pl.DataFrame) -> VideoBootstrap:
        return bootstrap_of(self._owner.dataset(self.step.dataset).videos, videos)

    def named(self, predictions: pl.DataFrame) -> pl.DataFrame:
        """With each video's data set and path."""
        dataset = self._owner.dataset(self.step.dataset)
        return predictions.select(
            pl.lit(dataset.name).alias("dataset"),
            "episode",
            look_up(dataset.videos, predictions, pl.col("path")).alias("path"),
            pl.exclude("episode", "video"),
            "video",
        )
