"""How long a step should take, from those most like it that have been timed."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from vcl.store.records import Step


def family_of(step: Step) -> Hashable:
    return step.method, step.dataset, step.weights


@dataclass(frozen=True)
class Workload:
    """All that a forecast knows of a step. Its seed and its fold make no difference."""

    kind: str
    family: Hashable
    """Within one, time is taken to be in proportion to `units`."""
    settings: str
    units: float

    @classmethod
    def of(cls, step: Step) -> Self:
        settings = step.settings
        if step.kind == "encode":
            pixels = settings["data.frames"] * settings["data.size"] ** 2
            view = repr([step.dataset, pixels])
            return cls(step.kind, step.weights, view, len(step.inputs["videos"]) * pixels)
        ignored = ("train.lr", "eval.") if step.kind == "train" else ("train.lr",)
        own = sorted(item for item in settings.items() if not item[0].startswith(ignored))
        units = settings.get("train.epochs", 1) if step.kind == "train" else 1
        return cls(step.kind, family_of(step), repr(own), units or 1)

    @cached_property
    def groups(self) -> tuple[Hashable, Hashable]:
        """Its equals, and its family."""
        return (self.kind, self.family, self.settings), (self.kind, self.family)


class Paces:
    """Later steps count for more, since the first ones meet cold caches."""

    def __init__(self) -> None:
        self._means: dict[Hashable, tuple[int, float]] = {}
        """By group: its steps, and their seconds for a unit."""

    def add(self, workload: Workload, seconds: float) -> None:
        pace = seconds / workload.units
        for group in workload.groups:
            count, mean = self._means.get(group, (0, 0.0))
            # The nth has the weight n.
            self._means[group] = count + 1, mean + (pace - mean) * 2 / (count + 2)

    def expect(self, workload: Workload) -> list[float | None]:
        """Its seconds by each of its `groups`."""
        return [
            self._means[group][1] * workload.units if group in self._means else None
            for group in workload.groups
        ]
