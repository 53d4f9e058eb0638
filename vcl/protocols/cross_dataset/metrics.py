"""P2A's metrics of learning one data set after another."""

from dataclasses import dataclass

import numpy as np

from vcl.protocols.metric import Metric, accuracy


@dataclass(frozen=True)
class DatasetAccuracies:
    on: np.ndarray
    """`on[i, t]` is R[i,t], the accuracy on set i after stage t. Held-out sets come last."""
    untrained: np.ndarray
    """That of `prototype` on the trained sets, from the second on."""


def average_accuracy(sets: DatasetAccuracies) -> np.ndarray:
    """AvgAcc."""
    return sets.on[:, -1].mean(axis=0)


def backward_transfer(sets: DatasetAccuracies) -> np.ndarray | None:
    """BWT: what later stages did to the sets trained before."""
    changes = [sets.on[i, -1] - sets.on[i, i] for i in range(sets.on.shape[1] - 1)]
    return np.mean(changes, axis=0) if changes else None


def forward_transfer(sets: DatasetAccuracies) -> np.ndarray | None:
    """FWT: the gain on each set, just before its stage, over `prototype`."""
    gains = [sets.on[i + 1, i] - untrained for i, untrained in enumerate(sets.untrained)]
    return np.mean(gains, axis=0) if gains else None


METRICS = (
    accuracy(average_accuracy, mean_over="data sets"),
    Metric("backward_transfer", "Backward transfer", "%", 1, backward_transfer),
    Metric("forward_transfer", "Forward transfer", "%", 1, forward_transfer),
)
