"""Class-incremental training task by task, and the accuracy matrix from each task's state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
import torch

from vcl.data.pools import Pool
from vcl.data.views import scored_positions
from vcl.devices import indices_on
from vcl.features.loader import Upcoming
from vcl.methods.interface import Batch, IncrementalMethod, Stage, Task
from vcl.protocols.class_incremental.spec import ClassIncremental, IncrementalSettings
from vcl.protocols.context import EvaluationOutput, StepContext, features_table, highest
from vcl.protocols.predictions import rank_classes
from vcl.seeds import derive_seed
from vcl.store.attempt import Table
from vcl.training.loop import PendingBatch, TaskData, call_hook

IncrementalStep = StepContext[IncrementalSettings]

SMOKE_TASKS = 2
SMOKE_VIDEOS_PER_CLASS = 2
_PASS_BATCH = 16


class TaskSequence:
    """A pool's videos, with labels that count the classes in the order they are learned."""

    def __init__(self, context: IncrementalStep, pool: Pool) -> None:
        tasks = context.protocol.learned_tasks(context.step, context.dataset)
        self.pool = pool
        self.classes = [name for task in tasks for name in task]
        self.sizes = [len(task) for task in tasks]
        order = {name: label for label, name in enumerate(self.classes)}
        self.labels = np.array([order.get(name, -1) for name in self.pool.classes])[
            self.pool.labels
        ]
        ends = np.cumsum(self.sizes).tolist()
        self.spans = [range(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        self._per_class = None
        if context.smoke:
            self.spans, self._per_class = self.spans[:SMOKE_TASKS], SMOKE_VIDEOS_PER_CLASS

    def members(self, classes: range) -> np.ndarray:
        """Indices into the pool."""
        return np.concatenate(
            [np.flatnonzero(self.labels == it)[: self._per_class] for it in classes]
        )


def prepare_training(context: IncrementalStep) -> tuple[IncrementalMethod[Any], list[TaskData]]:
    sequence = TaskSequence(context, training_pool(context))
    texts = [context.dataset.texts[name] for name in sequence.classes]
    method = context.build(texts, sequence.sizes)
    tasks = []
    for index, classes in enumerate(sequence.spans):
        members = sequence.members(classes)
        videos = TaskVideos(context, sequence, index, members)
        tasks.append(TaskData(Task(index, classes, len(members), videos.batches), videos.sampler))
    return method, tasks


@dataclass(frozen=True)
class TaskVideos:
    context: IncrementalStep
    sequence: TaskSequence
    task: int
    members: np.ndarray

    def batches(self, size: int = _PASS_BATCH) -> Iterator[Batch]:
        videos = [self.sequence.pool.videos[index] for index in self.members]
        for part, clips in self.context.source.in_batches(videos, size):
            yield self.labelled(clips, self.members[part])

    def sampler(self, stage: Stage) -> "VideoSampler":
        replay = np.array([int(index) for index in stage.replay], dtype=np.int64)
        return VideoSampler(self, stage.name, np.concatenate([self.members, replay]))

    def labelled(self, clips: Any, indices: np.ndarray, epoch: int = 0) -> Batch:
        on_device = partial(indices_on, self.context.source.device)
        labels, sources = self.sequence.labels[indices], self.sequence.pool.sources[indices]
        return Batch(clips, on_device(labels), on_device(indices), epoch, sources.tolist())


@dataclass(frozen=True)
class VideoSampler:
    task: TaskVideos
    stage: str
    members: np.ndarray
    _orders: dict[int, np.ndarray] = field(default_factory=dict)
    _upcoming: Upcoming = field(default_factory=Upcoming)

    @property
    def updates_per_epoch(self) -> int:
        return -(-len(self.members) // self.task.context.settings.train.batch_size)

    def batches(self, update: int) -> Sequence[PendingBatch]:
        train = self.task.context.settings.train
        epoch, within = divmod(update, self.updates_per_epoch)
        batch = self._order(epoch)[within * train.batch_size :][: train.batch_size]
        parts = np.split(batch, range(train.micro_batch, len(batch), train.micro_batch))
        return [self._pending(part, epoch) for part in parts]

    def _order(self, epoch: int) -> np.ndarray:
        if epoch not in self._orders:
            place = (self.task.context.step.seed, "shuffle", self.task.task, self.stage, epoch)
            self._orders.clear()
            self._orders[epoch] = np.random.default_rng(derive_seed(*place)).permutation(
                self.members
            )
        return self._orders[epoch]

    def _pending(self, indices: np.ndarray, epoch: int) -> PendingBatch:
        task, source = self.task, self.task.context.source
        videos = [task.sequence.pool.videos[index] for index in indices]
        clips = source.clips(videos, task.context.augmentation(task.task, self.stage, epoch))
        return PendingBatch(
            len(videos),
            lambda: task.labelled(clips, indices, epoch),
            lambda: self._upcoming.add(clips),
        )


def states(context: IncrementalStep) -> Iterator[tuple[IncrementalMethod[Any], Task]]:
    """The method as it stood after each task. An untrained one meets its tasks here."""
    method, tasks = prepare_training(context)
    for task in (data.task for data in tasks):
        if context.parent:
            context.load_parent(method, task.index)
        else:
            call_hook(method, partial(method.begin_task, task), "begin", task.index)
            call_hook(method, partial(method.end_task, task), "end", task.index)
        yield method, task


def restore(context: IncrementalStep) -> IncrementalMethod[Any]:
    *_, (method, _) = states(context)
    return method


def training_pool(context: IncrementalStep) -> Pool:
    return cast(ClassIncremental, context.protocol).training_pool(context.step, context.dataset)


def scored_pool(context: IncrementalStep) -> Pool:
    return context.protocol.scored_pool(context.step, context.dataset)


def infer(method: IncrementalMethod[Any], clips: Any) -> None:
    method.predict(clips, len(method.context.classes))


@torch.no_grad()
def evaluate(context: IncrementalStep) -> EvaluationOutput:
    sequence = TaskSequence(context, scored_pool(context))
    tasks, names = len(sequence.spans), np.array(sequence.classes)
    task_of_class = np.repeat(np.arange(len(sequence.sizes)), sequence.sizes)
    positions, batch_size = (
        scored_positions(context.settings.eval),
        context.settings.eval.batch_size,
    )
    rows = []
    for method, task in states(context):
        members = sequence.members(range(task.classes.stop))
        # In the order of their hashes, so that a batch tells nothing of its videos' tasks.
        members = np.array(sorted(members, key=lambda it: sequence.pool.videos[it].content_hash))
        videos = [sequence.pool.videos[index] for index in members]
        by_view = []
        for number, position in enumerate(positions):
            predictions = []
            for part, clips in context.source.in_batches(videos, batch_size, position):
                prediction = method.predict(clips, task.classes.stop)
                if not context.settings.eval.save_features:
                    prediction = replace(prediction, features=torch.empty(0))
                predictions.append(prediction)
                done = (number + part.start / len(videos)) / len(positions)
                progress = (task.index + done) / tasks
                # Each task adds test videos. An untrained method's time goes to the training ones.
                progress = progress**2 if context.parent else progress
                context.report(progress, f"after task {task.index + 1}/{tasks}")
            by_view.append(predictions)
        # Features and picked tasks are those of the middle view.
        times, crops = context.settings.eval.view_counts
        predictions = by_view[times // 2 * crops + crops // 2]
        scores = torch.stack([torch.cat([it.scores for it in view]) for view in by_view]).mean(0)
        predicted = highest(scores)
        labels = sequence.labels[members]
        columns = {
            "after_task": task.index,
            "task": task_of_class[labels],
            "video": [video.content_hash for video in videos],
            "class": names[labels],
            "predicted": names[predicted],
            "correct": predicted == labels,
        }
        if picks := [it.picked_tasks for it in predictions if it.picked_tasks is not None]:
            columns["picked_task"] = torch.cat(picks).cpu().numpy()
        rows.append(pl.DataFrame(columns))
    final = scores.float().cpu().numpy()
    by_class = pl.from_numpy(final, orient="row")
    by_class.columns = sequence.classes[: by_class.width]
    kept = rows[-1].select("video", "class", by_class.to_struct("scores"))
    # Reports then need not read all the scores.
    rows[-1] = rows[-1].with_columns(**rank_classes(final, labels))
    tables: dict[Table, pl.DataFrame] = {"videos": pl.concat(rows, how="diagonal"), "scores": kept}
    if context.settings.eval.save_features:
        features = torch.cat([it.features for it in predictions])
        tables["features"] = features_table(rows[-1], features)
    return EvaluationOutput.of(context, tables)
