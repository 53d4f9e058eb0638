"""The summary metrics of both continual protocols. Accuracies go in and come out in percent."""

from collections.abc import Sequence
from statistics import fmean

Matrix = Sequence[Sequence[float]]


def final_accuracy(after_task: Matrix) -> float:
    """CoSTEP's Eq. 10, where `after_task[i][j]` is the accuracy on task j after task i."""
    return fmean(after_task[-1])


def forgetting(after_task: Matrix) -> float:
    """CoSTEP's Eq. 11 (BWF): what the earlier tasks lost between their own end and the last."""
    return fmean(after_task[i][i] - after_task[-1][i] for i in range(len(after_task) - 1))


def average_incremental_accuracy(after_task: Matrix, videos: Sequence[int]) -> float:
    """The accuracy on all videos so far, averaged over tasks. `videos` counts each task's."""
    return fmean(fmean(row[: i + 1], videos[: i + 1]) for i, row in enumerate(after_task))


def average_accuracy(on_dataset: Matrix) -> float:
    """P2A's AvgAcc, where `on_dataset[i][t]` is R[i,t], the accuracy on set i after stage t.

    The trained sets come first, in their order, and then the held-out ones.
    """
    return fmean(row[-1] for row in on_dataset)


def backward_transfer(on_dataset: Matrix) -> float:
    """BWT: what later stages did to the sets trained before. It needs two stages."""
    stages = len(on_dataset[0])
    return fmean(on_dataset[i][-1] - on_dataset[i][i] for i in range(stages - 1))


def forward_transfer(on_dataset: Matrix, untrained: Sequence[float]) -> float:
    """FWT: the gain on each set, just before its stage, over `prototype`. It needs two stages.

    `untrained` holds the scores of `prototype` on the trained sets from the second on.
    """
    stages = range(1, len(on_dataset[0]))
    return fmean(on_dataset[i][i - 1] - score for i, score in zip(stages, untrained, strict=True))
