"""The files of finished evaluations, joined to the data sets that they were scored on."""

import math
from dataclasses import replace
from functools import lru_cache

import polars as pl

from vcl.data.catalog import open_dataset
from vcl.data.pools import look_up
from vcl.errors import InputError
from vcl.protocols.bootstrap import Measurement, SourceGroups
from vcl.protocols.predictions import Predictions
from vcl.protocols.registry import protocol_named
from vcl.protocols.spec import EvaluationTables
from vcl.report.results.runs import RunResult, SweepResults
from vcl.store.records import Marker


class Evaluations:
    """Each is named by its id in the plan. Each data set is opened, and each resampled, once."""

    def __init__(self, sweep: SweepResults) -> None:
        self.sweep = sweep
        self._groups: dict[str, SourceGroups | InputError] = {}
        self._resampled: dict[str, dict[str, Measurement]] = {}

    def marker(self, step_id: str) -> Marker:
        marker = self.sweep.states[step_id].marker
        assert marker
        return marker

    def groups(self, step_id: str) -> SourceGroups | InputError:
        """The present ones, or why the data set does not open."""
        name = self.sweep.plan.steps[step_id].dataset
        if name not in self._groups:
            try:
                self._groups[name] = SourceGroups(open_dataset(self.sweep.store, name))
            except InputError as error:
                self._groups[name] = error
        return self._groups[name]

    def tables(self, step_id: str) -> EvaluationTables:
        if isinstance(groups := self.groups(step_id), InputError):
            raise groups
        attempt = self.sweep.attempt(self.marker(step_id))
        has_scores = attempt.path("scores.parquet") in attempt.checksums
        step = self.sweep.plan.steps[step_id]
        return EvaluationTables(step, groups, attempt.read_table, has_scores)

    def resample(self, step_id: str) -> dict[str, Measurement]:
        """From its tables, which must add up to what its marker says."""
        if step_id not in self._resampled:
            tables, marker = self.tables(step_id), self.marker(step_id)
            protocol = protocol_named(tables.step.settings["protocol"])
            measured = protocol.resample(tables)
            for name in measured.keys() & marker.metrics.keys():
                found, recorded = measured[name].value, marker.metrics[name]
                if not math.isclose(found, recorded, abs_tol=1e-3):
                    path = self.sweep.attempt(marker).path(f"{protocol.outcome_table}.parquet")
                    problem = f"gives {name} {found:g}, but its marker has {recorded:g}"
                    raise self.sweep.store.damaged(path, problem)
                measured[name] = replace(measured[name], value=recorded)
            self._resampled[step_id] = measured
        return self._resampled[step_id]

    def final_ids(self, result: RunResult) -> list[str]:
        """The evaluations of the finished model: one for each of its data sets."""
        protocol = self.sweep.plan.cells[result.run.cell].protocol
        run = self.sweep.finished_run(result.run, result.markers)
        return [run.evaluations[at].id for at in protocol.final_evaluations(run)]

    def predictions(self, step_id: str) -> Predictions | None:
        """With each video's data set and path. None if they were not kept."""
        tables = self.tables(step_id)
        predictions = protocol_named(tables.step.settings["protocol"]).predictions(tables)
        if predictions is None:
            return None
        dataset = tables.groups.dataset
        named = predictions.frame.select(
            pl.lit(dataset.name).alias("dataset"),
            "episode",
            look_up(dataset.videos, predictions.frame, pl.col("path")).alias("path"),
            pl.exclude("episode", "video"),
            "video",
        )
        return replace(predictions, frame=named)


@lru_cache(maxsize=1)
def evaluations_of(sweep: SweepResults) -> Evaluations:
    """A report's table, comparisons and plots share them."""
    return Evaluations(sweep)
