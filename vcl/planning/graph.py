"""Turns each cell and seed into train and evaluate steps, shared wherever they are the same."""

from dataclasses import replace
from functools import cache
from typing import Any

from vcl.config.settings import TaskSettings
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.leaks import shared_classes
from vcl.data.pools import Pool, few_shot_pool, incremental_pool
from vcl.data.summary import describe_tasks
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.planning import checks
from vcl.planning.cells import GridCell, Resolved
from vcl.planning.identity import digest, evaluate_id, train_id
from vcl.planning.plan import Evaluation, Run
from vcl.planning.schema import Schema
from vcl.protocols.class_incremental.tasks import split_tasks
from vcl.store.records import Step, StepKind
from vcl.store.store import Store


class Graph:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.steps: dict[str, Step] = {}
        self.datasets: dict[str, Dataset] = {}
        self.notes: dict[str, None] = {}
        self._store, self._registry = store, registry
        self._few_shot_pool = cache(lambda name, split: few_shot_pool(self._dataset(name), split))
        self._incremental_pool = cache(
            lambda name, subset, fraction: incremental_pool(self._dataset(name), subset, fraction)
        )
        self._tasks: dict[str, tuple[list[list[str]], str]] = {}
        self._inputs: dict[tuple[str, tuple[str, ...]], tuple[dict[str, Any], str]] = {}
        self._distinct_inputs: dict[str, dict[str, Any]] = {}

    def add(self, index: int, cell: GridCell, seed: int) -> Run:
        resolved = cell.resolved
        name = resolved.settings.data.name
        if resolved.settings.protocol == "cross_dataset":
            trainings, evaluations = self._cross_dataset(cell, seed)
        elif resolved.settings.protocol == "few_shot":
            training = self._train_few_shot(resolved, seed, None)
            trainings = [training] if training else []
            evaluations = [
                Evaluation(id=self._score_few_shot(resolved, seed, training), dataset=name)
            ]
        else:
            trainings, evaluation = self._incremental(resolved, seed)
            evaluations = [Evaluation(id=evaluation, dataset=name)]
        return Run(cell=index, seed=seed, train_ids=trainings, evaluations=evaluations)

    def _train_few_shot(self, cell: Resolved, seed: int, parent: str | None) -> str | None:
        if not cell.schema.spec.trained:
            return None
        name = cell.settings.data.name
        pool = self._few_shot_pool(name, "train")
        checks.check_episodes(cell, "train", self._dataset(name), "train", pool)
        return self._train(cell, seed, pool, {"videos": pool.digest}, parent)

    def _score_few_shot(self, cell: Resolved, seed: int, parent: str | None) -> str:
        name, split = cell.settings.data.name, cell.settings.eval.split
        pool = self._few_shot_pool(name, split)
        checks.check_episodes(cell, "eval", self._dataset(name), split, pool)
        step_id = evaluate_id(cell, seed, {"videos": pool.digest}, parent)
        # Timing repeats a few of the training's updates.
        inputs = self.steps[parent].inputs if parent and cell.settings.eval.timing else {}
        return self._record(step_id, "evaluate", cell, seed, pool, parent, inputs)

    def _incremental(self, cell: Resolved, seed: int) -> tuple[list[str], str]:
        data, split = cell.settings.data, cell.settings.eval.split
        tasks, tasks_digest = self._split_tasks(data.name, cell.settings.tasks, seed)
        training = self._incremental_pool(data.name, "train", data.validation_fraction)
        scored = self._incremental_pool(data.name, split, data.validation_fraction)
        checks.check_tasks(self._dataset(data.name), "train", training, tasks)
        checks.check_tasks(self._dataset(data.name), split, scored, tasks)
        reads, parent = {"videos": training.digest, "tasks": tasks_digest}, None
        inputs: dict[str, Any] = {}
        if cell.schema.spec.trained:
            parent = self._train(cell, seed, training, reads, None)
            inputs = self.steps[parent].inputs
        step_id = evaluate_id(cell, seed, reads | {"scored": scored.digest}, parent)
        self._record(step_id, "evaluate", cell, seed, scored, parent, inputs)
        return [parent] if parent else [], step_id

    def _cross_dataset(self, cell: GridCell, seed: int) -> tuple[list[str], list[Evaluation]]:
        tasks = cell.resolved.settings.tasks
        on = {name: cell.on_dataset(name) for name in self._datasets_of(tasks)}
        reference = Schema(self._registry.spec("prototype"), "few_shot")
        evaluations = [
            Evaluation(id=self._score_few_shot(_as(reference, on[name]), seed, None), dataset=name)
            for name in tasks.sequence[1:]
        ]
        trainings, parent = [], None
        for stage, trained in enumerate(tasks.sequence):
            checks.check_cell(on[trained])
            parent = self._train_few_shot(on[trained], seed, parent)
            trainings += [parent] if parent else []
            for name in (*tasks.held_out, *tasks.sequence):
                step_id = self._score_few_shot(_scored_on(on[trained], on[name]), seed, parent)
                evaluations.append(Evaluation(id=step_id, dataset=name, stage=stage))
        return trainings, evaluations

    def _datasets_of(self, tasks: TaskSettings) -> list[str]:
        names = [*tasks.sequence, *tasks.held_out]
        if not tasks.sequence or len(set(names)) < len(names):
            raise InputError(
                "cross_dataset needs tasks.sequence, a list of data sets to train on. "
                "No data set may stand twice in it and tasks.held_out.",
                key="tasks.sequence",
            )
        for name in names:
            try:
                self._dataset(name)
            except InputError as error:
                error.key = "tasks.sequence" if name in tasks.sequence else "tasks.held_out"
                raise
        for trained in tasks.sequence:
            for tested in names:
                shared = shared_classes(self._dataset(trained), self._dataset(tested))
                if shared:
                    note = (
                        f"{len(shared)} test classes of {tested} are training classes of {trained}"
                    )
                    self.notes[f"{note}: {'; '.join(shared)}"] = None
        return names

    def _train(
        self, cell: Resolved, seed: int, pool: Pool, reads: dict[str, str], parent: str | None
    ) -> str:
        checks.check_flip(cell, self._dataset(cell.settings.data.name))
        inputs: dict[str, Any] = {}
        if read_inputs := cell.schema.spec.inputs:
            key = (repr(cell.parts["method"].flat), pool.texts)
            if key not in self._inputs:
                read = read_inputs(cell.settings.method, pool.texts)
                mark = digest(read)
                # Most settings leave the inputs as they are, and a large grid should hold one copy.
                self._inputs[key] = self._distinct_inputs.setdefault(mark, read), mark
            inputs, inputs_digest = self._inputs[key]
            reads = reads | {"inputs": inputs_digest}
        return self._record(
            train_id(cell, seed, reads, parent), "train", cell, seed, pool, parent, inputs
        )

    def _record(
        self,
        step_id: str,
        kind: StepKind,
        cell: Resolved,
        seed: int,
        pool: Pool,
        parent: str | None,
        inputs: dict[str, Any],
    ) -> str:
        if step_id not in self.steps:
            self.steps[step_id] = Step(
                id=step_id,
                kind=kind,
                seed=seed,
                settings=cell.flat,
                dataset=self._dataset(cell.settings.data.name).reference,
                weights=cell.backbone.weights_id,
                data_hash=pool.digest,
                parent=parent,
                inputs=inputs,
            )
        return step_id

    def _dataset(self, name: str) -> Dataset:
        if name not in self.datasets:
            self.datasets[name] = open_dataset(self._store, name)
        return self.datasets[name]

    def _split_tasks(
        self, name: str, settings: TaskSettings, seed: int
    ) -> tuple[list[list[str]], str]:
        key = repr((name, settings.base_classes, settings.count, settings.order, seed))
        if key not in self._tasks:
            tasks = split_tasks(self._dataset(name), settings, seed)
            self._tasks[key] = tasks, digest(tasks)
            sizes = describe_tasks([len(task) for task in tasks])
            self.notes[f"Tasks of {name}: {sizes} classes"] = None
        return self._tasks[key]


def _scored_on(trained: Resolved, scored: Resolved) -> Resolved:
    """The model of one stage, with the data and evaluation settings of another data set."""
    parts = trained.parts | {name: scored.parts[name] for name in ("data", "eval")}
    return replace(trained, parts=parts, settings=trained.schema.settings(parts))


def _as(schema: Schema, cell: Resolved) -> Resolved:
    """The same cell under another method."""
    parts = schema.parts(schema.defaults | cell.flat | {"method.name": schema.spec.name})
    return replace(cell, schema=schema, parts=parts, settings=schema.settings(parts))
