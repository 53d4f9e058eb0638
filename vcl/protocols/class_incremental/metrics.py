"""The metrics of class-incremental learning."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from vcl.protocols.bootstrap import VideoBootstrap
from vcl.protocols.metric import Metric, accuracy


@dataclass(frozen=True)
class TaskAccuracies:
    after: np.ndarray
    """`after[i, j]` is the accuracy on task j after task i, and 0 where j comes later."""
    videos: np.ndarray
    """The test videos of each task."""


def final_accuracy(tasks: TaskAccuracies) -> np.ndarray:
    """CoSTEP's Eq. 10."""
    return tasks.after[-1].mean(axis=0)


def forgetting(tasks: TaskAccuracies) -> np.ndarray | None:
    """CoSTEP's Eq. 11 (BWF): what the earlier tasks lost between their own end and the last."""
    lost = [tasks.after[i, i] - tasks.after[-1, i] for i in range(len(tasks.videos) - 1)]
    return np.mean(lost, axis=0) if lost else None


def average_incremental_accuracy(tasks: TaskAccuracies) -> np.ndarray:
    """The accuracy on all videos so far, averaged over tasks."""
    seen = tasks.videos.cumsum()
    return np.mean([tasks.videos @ row / seen[i] for i, row in enumerate(tasks.after)], axis=0)


METRICS = (
    accuracy(final_accuracy, mean_over="tasks"),
    Metric("forgetting", "Forgetting", "%", -1, forgetting),
    Metric(
        "average_incremental_accuracy",
        "Avg. incremental accuracy",
        "%",
        1,
        average_incremental_accuracy,
        is_share=True,
    ),
)


def task_accuracies(videos: pl.DataFrame) -> TaskAccuracies:
    """From an evaluation's table, which has a row for each test video after each task."""
    cells = videos.group_by("after_task", "task").agg(pl.col("correct").mean(), videos=pl.len())
    after, task = cells["after_task"].to_numpy(), cells["task"].to_numpy()
    matrix, counts = np.zeros((after.max() + 1,) * 2), np.zeros(after.max() + 1)
    matrix[after, task], counts[task] = 100 * cells["correct"].to_numpy(), cells["videos"]
    return TaskAccuracies(matrix, counts)


def task_replicates(videos: pl.DataFrame, bootstrap: VideoBootstrap) -> TaskAccuracies:
    """Those of `task_accuracies`, along a last axis.

    The table lists the videos in one order after every task, and the bootstrap is over the last.
    """
    task_of = videos["task"].to_numpy()[-len(bootstrap) :]
    counts = np.bincount(task_of)
    seen = task_of <= np.arange(len(counts))[:, None]
    correct = np.zeros(seen.shape)
    correct[seen] = 100 * videos["correct"].to_numpy()
    residuals = np.array(list(map(bootstrap.residuals, correct, seen))) / counts[task_of]
    by_task = [bootstrap.resample(residuals, task_of == task) for task in range(len(counts))]
    return TaskAccuracies(np.stack(by_task, axis=1), counts)
