"""An evaluation's predictions, and the metrics that any protocol can compute from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from vcl.protocols.bootstrap import Replicates
from vcl.protocols.metric import Metric

CALIBRATION_BINS = 15
_CORRECT = (pl.col("class") == pl.col("predicted")).cast(pl.Float64)


@dataclass(frozen=True)
class Predictions:
    frame: pl.DataFrame
    """`episode`, `video`, `class`, and the columns of `rank_classes`."""
    bootstrap: Callable[[np.ndarray], Replicates]
    """Of the mean of a value for each row."""


def rank_classes(scores: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """`scores` is (predictions, classes). Of equal scores the first wins, as in evaluation."""
    rows = np.arange(len(scores))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    own, earlier = scores[rows, truth, None], np.arange(scores.shape[1]) < truth[:, None]
    return {
        "score": 1 / odds.sum(axis=1),
        "class_score": odds[rows, truth] / odds.sum(axis=1),
        "rank": 1 + ((scores > own) | (earlier & (scores == own))).sum(axis=1),
    }


def top5_accuracy(predictions: pl.DataFrame) -> pl.Expr:
    return 100 * (pl.col("rank") <= 5).cast(pl.Float64)


def class_mean_accuracy(predictions: pl.DataFrame) -> pl.Expr:
    weight = pl.len() / pl.col("class").n_unique() / pl.len().over("class")
    return 100 * _CORRECT * weight


def calibration_error(predictions: pl.DataFrame) -> pl.Expr:
    """The expected calibration error: the mean over bins of |accuracy - confidence|, by size."""
    gap, score_bin = _CORRECT - pl.col("score"), (pl.col("score") * CALIBRATION_BINS).ceil()
    return 100 * gap * gap.mean().over(score_bin).sign()


PREDICTION_METRICS = (
    Metric("top5_accuracy", "Top-5 accuracy", "%", 1, of_predictions=top5_accuracy),
    Metric(
        "class_mean_accuracy", "Class-mean accuracy", "%", 1, of_predictions=class_mean_accuracy
    ),
    Metric("calibration_error", "Calibration error", "%", -1, of_predictions=calibration_error),
)
