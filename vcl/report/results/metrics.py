"""Metrics by name, as users and stored results give them."""

from collections.abc import Iterable, Sequence

from vcl.errors import InputError, did_you_mean
from vcl.protocols.metric import Metric
from vcl.protocols.registry import METRICS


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
