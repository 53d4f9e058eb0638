"""What a protocol's `workload.py` says of an evaluation, so that `vcl estimate` can price it.

Its function is `workload(context, method) -> Workload`, where the method is from `restore`. A
training needs none, since `prepare_training` says all that it does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """A call that can be repeated, and stands for `times` as much work in each of `eval.views`."""

    call: Callable[[], object]
    times: float = 1
    shared_as: str | None = None
    """A training's evaluations that give the same find the results in the node's cache."""
    shared_bytes: float = 0
    """What those results take there."""


@dataclass(frozen=True)
class Workload:
    samples: Sequence[Sample]
    scored_videos: float
    """How many distinct videos the samples stand for."""
    stored_numbers: float
    """In the tables that the evaluation writes."""
    learned_videos: int = 0
    """How many `restore` shows to an untrained method."""
