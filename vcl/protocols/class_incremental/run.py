"""Class-incremental training task by task, and the accuracy matrix from each task's state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from vcl.data.pools import Pool, incremental_pool
from vcl.methods.interface import Batch, IncrementalMethod, Stage, Task
from vcl.protocols import metrics
from vcl.protocols.class_incremental.tasks import split_tasks
from vcl.protocols.context import Scores, StepContext, features_table
from vcl.seeds import derive_seed
from vcl.training.loop import Draw, TaskData, call_hook

SMOKE_TASKS = 2
SMOKE_VIDEOS_PER_CLASS = 2
_PASS_BATCH = 16


class TaskSequence:
    """One subset's videos, with labels that count the classes in the order they are learned."""

    def __init__(self, assignment: StepContext, subset: str) -> None:
        settings, dataset = assignment.settings, assignment.dataset
        tasks = split_tasks(dataset, settings.tasks, assignment.step.seed)
        self.pool = incremental_pool(dataset, subset, settings.data.validation_fraction)
        self.classes = [name for task in tasks for name in task]
        self.sizes = [len(task) for task in tasks]
        order = {name: label for label, name in enumerate(self.classes)}
        self.labels = np.array([order.get(name, -1) for name in self.pool.classes])[
            self.pool.labels
        ]
        ends = np.cumsum(self.sizes).tolist()
        self.spans = [range(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        self._per_class = None
        if assignment.smoke:
            self.spans, self._per_class = self.spans[:SMOKE_TASKS], SMOKE_VIDEOS_PER_CLASS

    def members(self, classes: range) -> np.ndarray:
        """Indices into the pool."""
        return np.concatenate(
            [np.flatnonzero(self.labels == it)[: self._per_class] for it in classes]
        )


def prepare_training(assignment: StepContext) -> tuple[IncrementalMethod[Any], list[TaskData]]:
    timeline = TaskSequence(assignment, "train")
    texts = [assignment.dataset.texts[name] for name in timeline.classes]
    method = assignment.build(texts, timeline.sizes)
    lessons = []
    for index, classes in enumerate(timeline.spans):
        members = timeline.members(classes)
        videos = TaskVideos(assignment, method, timeline, index, members)
        lessons.append(TaskData(Task(index, classes, len(members), videos.batches), videos.feed))
    return method, lessons


@dataclass(frozen=True)
class TaskVideos:
    assignment: StepContext
    method: IncrementalMethod[Any]
    timeline: TaskSequence
    task: int
    members: np.ndarray

    def batches(self) -> Iterator[Batch]:
        videos = [self.timeline.pool.videos[index] for index in self.members]
        for part, clips in self.assignment.in_batches(self.method, videos, _PASS_BATCH):
            yield self.labelled(clips, self.members[part])

    def feed(self, stage: Stage) -> "VideoFeed":
        replay = np.array([int(index) for index in stage.replay], dtype=np.int64)
        return VideoFeed(self, stage.name, np.concatenate([self.members, replay]))

    def labelled(self, clips: Any, indices: np.ndarray, epoch: int = 0) -> Batch:
        on_device = partial(torch.tensor, dtype=torch.long, device=self.assignment.source.device)
        return Batch(clips, on_device(self.timeline.labels[indices]), on_device(indices), epoch)


@dataclass(frozen=True)
class VideoFeed:
    task: TaskVideos
    stage: str
    members: np.ndarray
    _orders: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def updates_per_epoch(self) -> int:
        return -(-len(self.members) // self.task.assignment.settings.train.batch_size)

    def draws(self, update: int) -> Sequence[Draw]:
        train = self.task.assignment.settings.train
        epoch, within = divmod(update, self.updates_per_epoch)
        batch = self._order(epoch)[within * train.batch_size :][: train.batch_size]
        parts = np.split(batch, range(train.micro_batch, len(batch), train.micro_batch))
        return [self._draw(part, epoch) for part in parts]

    def _order(self, epoch: int) -> np.ndarray:
        if epoch not in self._orders:
            place = (self.task.assignment.step.seed, "shuffle", self.task.task, self.stage, epoch)
            self._orders.clear()
            self._orders[epoch] = np.random.default_rng(derive_seed(*place)).permutation(
                self.members
            )
        return self._orders[epoch]

    def _draw(self, indices: np.ndarray, epoch: int) -> Draw:
        task, source = self.task, self.task.assignment.source
        videos = [task.timeline.pool.videos[index] for index in indices]
        augmentation = task.assignment.augmentation(task.task, self.stage, epoch)
        return Draw(
            len(videos),
            lambda: task.labelled(source.clips(videos, augmentation), indices, epoch),
            lambda: source.prefetch(videos, task.method.views(), augmentation),
        )


def states(assignment: StepContext) -> Iterator[tuple[IncrementalMethod[Any], Task]]:
    """The method as it stood after each task. An untrained one meets its tasks here."""
    method, lessons = prepare_training(assignment)
    for task in (lesson.task for lesson in lessons):
        if assignment.parent_weights:
            assignment.load_parent(method, task.index)
        else:
            call_hook(method, partial(method.begin_task, task), "begin", task.index)
            call_hook(method, partial(method.end_task, task), "end", task.index)
        yield method, task


def restore(assignment: StepContext) -> IncrementalMethod[Any]:
    *_, (method, _) = states(assignment)
    return method


def scored_pool(assignment: StepContext) -> Pool:
    settings = assignment.settings
    return incremental_pool(
        assignment.dataset, settings.eval.split, settings.data.validation_fraction
    )


def infer(method: IncrementalMethod[Any], clips: Any) -> None:
    """What inference costs for one batch of videos."""
    method.predict(clips, len(method.context.classes))


@torch.no_grad()
def evaluate(assignment: StepContext) -> Scores:
    timeline = TaskSequence(assignment, assignment.settings.eval.split)
    tasks, names = len(timeline.spans), np.array(timeline.classes)
    task_of_class = np.repeat(np.arange(len(timeline.sizes)), timeline.sizes)
    rows = []
    for method, task in states(assignment):
        members = timeline.members(range(task.classes.stop))
        # In the order of their hashes, so that a batch tells nothing of its videos' tasks.
        members = np.array(sorted(members, key=lambda it: timeline.pool.videos[it].content_hash))
        videos = [timeline.pool.videos[index] for index in members]
        predictions = []
        for part, clips in assignment.in_batches(
            method, videos, assignment.settings.eval.batch_size
        ):
            predictions.append(method.predict(clips, task.classes.stop))
            progress = (task.index + part.start / len(videos)) / tasks
            assignment.report(progress**2, f"after task {task.index + 1}/{tasks}")
        predicted = torch.cat([it.scores for it in predictions]).argmax(dim=1).cpu().numpy()
        labels = timeline.labels[members]
        columns = {
            "after_task": task.index,
            "task": task_of_class[labels],
            "video": [video.content_hash for video in videos],
            "class": names[labels],
            "predicted": names[predicted],
            "correct": predicted == labels,
        }
        rows.append(pl.DataFrame(columns))
    scores = Scores(summarise(pl.concat(rows)), {"videos": pl.concat(rows)})
    if assignment.settings.eval.save_features:
        features = torch.cat([it.features for it in predictions])
        scores.tables["features"] = features_table(rows[-1], features)
    return scores


def summarise(outcomes: pl.DataFrame) -> dict[str, float]:
    by_task = (
        outcomes.group_by("after_task", "task")
        .agg(accuracy=100 * pl.col("correct").mean(), videos=pl.len())
        .sort("after_task", "task")
        .partition_by("after_task")
    )
    matrix = [row["accuracy"].to_list() for row in by_task]
    summary = {
        "accuracy": metrics.final_accuracy(matrix),
        "average_incremental_accuracy": metrics.average_incremental_accuracy(
            matrix, by_task[-1]["videos"].to_list()
        ),
    }
    return summary | ({"forgetting": metrics.forgetting(matrix)} if len(matrix) > 1 else {})
