"""A metric: one definition, for workers, searches and reports alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Formula = Callable[[Any], Any]
"""From a protocol's accuracies, in percent, to the metric. None if they are too few for it.

It must be linear in the accuracies, and leave alone an extra last axis on them. Their bootstrap
replicates go along that axis, which gives the metric's own, and so its interval.
"""


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    unit: str = ""
    direction: int = 0
    """1 if higher is better, -1 if lower is, and 0 if that is unknown."""
    formula: Formula = field(default=lambda accuracies: None, compare=False)
    of_predictions: Callable[[Any], Any] | None = None
    """In place of a formula: from a frame of predictions to a number for each, or to one in all.

    The metric is their mean. Reports show it when it is asked for.
    """
    is_share: bool = False
    """Whether it is a share of the predictions, from 0 to 100."""
    mean_over: str = field(default="", compare=False)
    """What counts equally in it, where a reader could wrongly expect the videos to."""

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def format(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.2f}" if self.unit == "%" else f"{value:{sign}#.3g}".rstrip(".")


def accuracy(formula: Formula, mean_over: str = "") -> Metric:
    """Every protocol has an `accuracy`, so that one column serves a table that mixes them."""
    return Metric("accuracy", "Accuracy", "%", 1, formula, is_share=True, mean_over=mean_over)


PROMPT_ACCURACY = Metric("prompt_accuracy", "Right prompt", "%", 1, is_share=True)
"""The share of videos that got their own task's prompt, for a method that reports its picks."""

TRAINING_TIME = Metric("train_batch_seconds", "Training batch", "s", -1)
INFERENCE_TIME = Metric("inference_batch_seconds", "Inference batch", "s", -1)
TIMINGS = (TRAINING_TIME, INFERENCE_TIME)
"""What `eval.timing` measures, under any protocol."""
