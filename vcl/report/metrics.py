"""What each metric is called, its unit, and which way is better."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vcl.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    unit: str = ""
    direction: int = 0
    """1 if higher is better, -1 if lower is, and 0 if that is unknown."""

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def format(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}.2f}" if self.unit == "%" else f"{value:{sign}#.3g}".rstrip(".")


METRICS = {
    metric.name: metric
    for metric in [
        Metric("accuracy", "Accuracy", "%", 1),
        Metric("forgetting", "Forgetting", "%", -1),
        Metric("average_incremental_accuracy", "Avg. incremental accuracy", "%", 1),
        Metric("backward_transfer", "Backward transfer", "%", 1),
        Metric("forward_transfer", "Forward transfer", "%", 1),
        Metric("train_batch_seconds", "Training batch", "s", -1),
        Metric("inference_batch_seconds", "Inference batch", "s", -1),
    ]
}


def describe_metric(name: str) -> Metric:
    return METRICS.get(name) or Metric(name, name)


def in_order(names: Iterable[str]) -> list[str]:
    distinct = set(names)
    return [name for name in METRICS if name in distinct] + sorted(distinct - METRICS.keys())


def check_metrics(names: Sequence[str], available: Sequence[str]) -> list[Metric]:
    for name in names:
        if name not in available:
            raise InputError(
                f"This sweep has no metric {name}.{did_you_mean(name, available)} "
                f"Its metrics are: {', '.join(available)}."
            )
    return [describe_metric(name) for name in dict.fromkeys(names)]
