"""A run is a chain of ordinary few-shot steps, so this protocol needs no `run.py` of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from vcl.config.section import DefinesTest, Section
from vcl.config.settings import MethodSettings
from vcl.data.leaks import shared_classes
from vcl.errors import InputError
from vcl.protocols.bootstrap import Replicates, through_formulas
from vcl.protocols.cross_dataset.metrics import METRICS, DatasetAccuracies
from vcl.protocols.few_shot import spec as few_shot
from vcl.protocols.predictions import Predictions
from vcl.protocols.spec import (
    AccuracyMatrix,
    FinishedRun,
    Outcomes,
    ProtocolSpec,
    RunPlanner,
    StoredEvaluation,
)


class DatasetSequence(Section):
    sequence: Annotated[list[str], DefinesTest()] = Field(default_factory=list)
    """Data sets to train on, in order."""
    held_out: Annotated[list[str], DefinesTest()] = Field(default_factory=list)
    """Data sets that are only evaluated."""


@dataclass(frozen=True)
class CrossDatasetSettings(few_shot.FewShotSettings):
    tasks: DatasetSequence


class CrossDataset(ProtocolSpec[CrossDatasetSettings]):
    name = "cross_dataset"
    method_kind = "few_shot"
    settings = CrossDatasetSettings
    unused_keys = ("data.name",)
    metrics = METRICS
    outcome_table = "episodes"
    searchable = False
    continual = True

    def plan(self, run: RunPlanner, settings: CrossDatasetSettings) -> None:
        _check(run, settings)
        sequence, held_out = settings.tasks.sequence, settings.tasks.held_out
        on: dict[str, few_shot.FewShotSettings] = {
            name: run.variant({"protocol": "few_shot", "data.name": name})
            for name in (*sequence, *held_out)
        }
        for name in sequence[1:]:
            untrained = replace(on[name], method=MethodSettings(name="prototype"))
            few_shot.plan_evaluation(run, untrained, None)
        parent = None
        for stage, trained in enumerate(sequence):
            parent = few_shot.plan_training(run, on[trained], parent)
            for name in (*held_out, *sequence):
                few_shot.plan_evaluation(run, on[trained].evaluated_as(on[name]), parent, stage)

    def run_metrics(self, run: FinishedRun) -> dict[str, float]:
        measured = self.measure(_arrange(run, [it.metrics["accuracy"] for it in run.markers]))
        return {name: float(value) for name, value in measured.items()}

    def run_replicates(
        self, run: FinishedRun, evaluations: Sequence[dict[str, Replicates]]
    ) -> dict[str, Replicates]:
        accuracies = [it["accuracy"] for it in evaluations]
        return through_formulas(accuracies, lambda values: self.measure(_arrange(run, values)))

    def old_replicates(self, evaluation: StoredEvaluation) -> dict[str, Replicates]:
        return few_shot.SPEC.old_replicates(evaluation)

    def final_evaluations(self, run: FinishedRun) -> list[int]:
        return [
            at for at, it in enumerate(run.evaluations) if it.stage == run.evaluations[-1].stage
        ]

    def predictions(self, evaluation: StoredEvaluation) -> Predictions | None:
        return few_shot.SPEC.predictions(evaluation)

    def outcomes(self, run: FinishedRun, tables: Sequence[pl.DataFrame]) -> Outcomes | None:
        if len(set(map(len, tables))) > 1:
            return None
        # Episode i of all evaluations is one draw, which keeps whatever they have in common.
        by_episode = _arrange(run, [few_shot.episode_accuracies(table) for table in tables])
        return Outcomes(few_shot.episodes_identity(run), [by_episode])

    def accuracy_matrix(self, run: FinishedRun, tables: Sequence[pl.DataFrame]) -> AccuracyMatrix:
        on = _arrange(run, [marker.metrics["accuracy"] for marker in run.markers]).on
        titles = "After training on", "Tested on", "Accuracy on all data sets"
        return AccuracyMatrix(on.T, run.settings["tasks.sequence"], _datasets(run), *titles)


SPEC = CrossDataset()


def _datasets(run: FinishedRun) -> list[str]:
    return [*run.settings["tasks.sequence"], *run.settings["tasks.held_out"]]


def _arrange(run: FinishedRun, accuracies: Sequence[Any]) -> DatasetAccuracies:
    """`accuracies` has one for each of the run's evaluations."""
    at = {
        (it.dataset, it.stage): each for it, each in zip(run.evaluations, accuracies, strict=True)
    }
    sequence = run.settings["tasks.sequence"]
    return DatasetAccuracies(
        np.array([[at[name, stage] for stage in range(len(sequence))] for name in _datasets(run)]),
        np.array([at[name, None] for name in sequence[1:]]),
    )


def _check(run: RunPlanner, settings: CrossDatasetSettings) -> None:
    if settings.eval.timing:
        raise InputError(
            "eval.timing does not go with cross_dataset. Time one data set under few_shot.",
            key="eval.timing",
        )
    tasks = settings.tasks
    names = [*tasks.sequence, *tasks.held_out]
    if not tasks.sequence or len(set(names)) < len(names):
        raise InputError(
            "cross_dataset needs tasks.sequence, a list of data sets to train on. "
            "No data set may appear twice in it and tasks.held_out.",
            key="tasks.sequence",
        )
    for name in names:
        try:
            run.dataset(name)
        except InputError as error:
            error.key = "tasks.sequence" if name in tasks.sequence else "tasks.held_out"
            raise
    for trained in tasks.sequence:
        for tested in names:
            if shared := shared_classes(run.dataset(trained), run.dataset(tested)):
                run.note(
                    f"{len(shared)} test classes of {tested} are training classes of {trained}: "
                    + "; ".join(shared)
                )
